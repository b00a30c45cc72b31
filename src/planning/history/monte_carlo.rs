//! Forecasts the finish date by sampling future weekly throughput from past weeks.

use jiff::civil::Date;

use crate::util::dates::add_days;
use crate::util::sort::IndirectSort;

pub const THROUGHPUT_WINDOW_WEEKS: i64 = 12;
pub const MIN_HISTORY_WEEKS: usize = 4;
pub const MIN_CLOSED_ISSUES: usize = 5;
const TRIAL_COUNT: usize = 4000;
const MAX_FORECAST_WEEKS: usize = 520;

/// A percentile is `None` if it exceeds `MAX_FORECAST_WEEKS`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FinishPercentiles {
    pub p50: Date,
    pub p85: Option<Date>,
    pub p95: Option<Date>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ThroughputForecastError {
    NoRemainingWork,
    InsufficientHistory,
    HorizonExceeded,
}

/// `weekly_throughput` is the work completed in each past week, and `closed_count` the issues closed in those
/// weeks.
pub fn simulate_finish_dates(
    weekly_throughput: &[f64],
    closed_count: usize,
    remaining_work: f64,
    today: Date,
) -> Result<FinishPercentiles, ThroughputForecastError> {
    if remaining_work < 1e-6 {
        return Err(ThroughputForecastError::NoRemainingWork);
    }
    if weekly_throughput.len() < MIN_HISTORY_WEEKS || closed_count < MIN_CLOSED_ISSUES {
        return Err(ThroughputForecastError::InsufficientHistory);
    }
    let mut rng = fastrand::Rng::with_seed(1);
    let mut week_counts: Vec<usize> =
        (0..TRIAL_COUNT).map(|_| run_trial(&mut rng, weekly_throughput, remaining_work)).collect();
    week_counts.sort_indirectly();
    Ok(FinishPercentiles {
        p50: get_percentile_date(&week_counts, 50, today).ok_or(ThroughputForecastError::HorizonExceeded)?,
        p85: get_percentile_date(&week_counts, 85, today),
        p95: get_percentile_date(&week_counts, 95, today),
    })
}

/// Returns the number of weeks that `remaining_work` takes, or `usize::MAX` if it exceeds
/// `MAX_FORECAST_WEEKS`.
fn run_trial(rng: &mut fastrand::Rng, weekly_throughput: &[f64], mut remaining_work: f64) -> usize {
    // The past weeks are only a sample of the team's throughput, so each trial uses a bootstrap resample of
    // them.
    let resample: Vec<f64> = weekly_throughput.iter().map(|_| sample_value(rng, weekly_throughput)).collect();
    for week_count in 1..=MAX_FORECAST_WEEKS {
        remaining_work -= sample_value(rng, &resample);
        if remaining_work < 1e-6 {
            return week_count;
        }
    }
    usize::MAX
}

fn sample_value(rng: &mut fastrand::Rng, values: &[f64]) -> f64 {
    values[rng.u32(..values.len() as u32) as usize]
}

fn get_percentile_date(sorted_week_counts: &[usize], percentile: usize, today: Date) -> Option<Date> {
    let week_count = sorted_week_counts[sorted_week_counts.len() * percentile / 100];
    if week_count <= MAX_FORECAST_WEEKS { Some(add_days(today, 7 * week_count as i64)) } else { None }
}
