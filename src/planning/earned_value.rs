//! Earned value in hours, over the tasks that have an estimate.

use std::collections::HashMap;

use jiff::civil::Date;

use super::history::TaskInterval;
use super::history::prefix_sum::PrefixSum;
use super::model::task::merge_spans;
use super::{Calendar, Plan, Task, TaskState};
use crate::util::dates::{add_days, get_week_start};
use crate::util::sort::IndirectSort;

/// The values at the end of `date`. A future date has only `planned_value`.
#[derive(Clone, Copy)]
pub struct EarnedValuePoint {
    pub date: Date,
    pub planned_value: Option<f64>,
    pub earned_value: Option<f64>,
    pub actual_cost: Option<f64>,
}

impl EarnedValuePoint {
    pub fn compute_spi(self) -> Option<f64> {
        compute_ratio(self.earned_value?, self.planned_value?)
    }

    pub fn compute_cpi(self) -> Option<f64> {
        compute_ratio(self.earned_value?, self.actual_cost?)
    }

    /// Returns the estimate at completion, assuming a constant CPI.
    pub fn compute_eac(self, budget: f64) -> Option<f64> {
        compute_ratio(budget, self.compute_cpi()?)
    }
}

fn compute_ratio(numerator: f64, denominator: f64) -> Option<f64> {
    if denominator > 1e-6 { Some(numerator / denominator) } else { None }
}

pub struct EarnedValueSeries {
    calendar: Calendar,
    today: Date,
    budget: PrefixSum,
    /// The planned value is piecewise linear in the workday index, with a breakpoint where a task starts,
    /// ends or changes.
    planned_intercept: PrefixSum,
    planned_slope: PrefixSum,
    earned_value: PrefixSum,
    actual_cost: PrefixSum,
    /// The number of tasks whose time entries the current user may not view.
    hidden_time_count: PrefixSum,
}

/// The date and hours of each time entry, by issue id.
pub type LoggedHoursByIssue = HashMap<u64, Vec<(Date, f64)>>;

impl EarnedValueSeries {
    /// Each date is evaluated against the task states of that date.
    /// A date's actual cost is correct only if `logged_hours` contains every later time entry.
    pub fn new(plan: &Plan, intervals: &[TaskInterval], logged_hours: &LoggedHoursByIssue) -> Self {
        let calendar = plan.get_calendar().clone();
        let mut budget = Vec::new();
        let mut planned_intercept = Vec::new();
        let mut planned_slope = Vec::new();
        let mut earned_value = Vec::new();
        let mut actual_cost = Vec::new();
        let mut hidden_time_count = Vec::new();
        for interval in intervals {
            let task = &interval.task;
            let Some(hours) = task.estimated_hours else { continue };
            if task.state == TaskState::Dropped {
                continue;
            }
            push_delta(&mut budget, interval, Date::MIN, hours);
            push_delta(&mut earned_value, interval, Date::MIN, hours * task.rollup.done_fraction);
            if let Some((start, due)) = task.get_span_with_due_date() {
                let hours_per_day = hours / calendar.count_workdays(start, due).max(1) as f64;
                let offset = hours_per_day * (calendar.get_workday_index(start) - 1) as f64;
                push_delta(&mut planned_intercept, interval, start, -offset);
                push_delta(&mut planned_intercept, interval, due, offset + hours);
                push_delta(&mut planned_slope, interval, start, hours_per_day);
                push_delta(&mut planned_slope, interval, due, -hours_per_day);
            }
            if task.spent_hours.is_none() {
                push_delta(&mut hidden_time_count, interval, Date::MIN, 1.0);
            }
            let entries = logged_hours.get(&task.id).map_or(&[][..], Vec::as_slice);
            let initial_hours =
                task.spent_hours.unwrap_or(0.0) - entries.iter().map(|(_, hours)| hours).sum::<f64>();
            push_delta(&mut actual_cost, interval, Date::MIN, initial_hours);
            for &(date, entry_hours) in entries {
                push_delta(&mut actual_cost, interval, date, entry_hours);
            }
        }
        Self {
            calendar,
            today: plan.today,
            budget: PrefixSum::from_deltas(budget),
            planned_intercept: PrefixSum::from_deltas(planned_intercept),
            planned_slope: PrefixSum::from_deltas(planned_slope),
            earned_value: PrefixSum::from_deltas(earned_value),
            actual_cost: PrefixSum::from_deltas(actual_cost),
            hidden_time_count: PrefixSum::from_deltas(hidden_time_count),
        }
    }

    pub fn get_budget_hours(&self) -> f64 {
        self.budget.sum_through_date(self.today)
    }

    pub fn compute_point(&self, date: Date) -> EarnedValuePoint {
        let workday_index = self.calendar.get_finish_workday_index(date) as f64;
        let planned_value = self.planned_intercept.sum_through_date(date)
            + self.planned_slope.sum_through_date(date) * workday_index;
        let mut point = EarnedValuePoint {
            date,
            planned_value: Some(round_and_clamp_hours(planned_value)),
            earned_value: None,
            actual_cost: None,
        };
        if date <= self.today {
            point.earned_value = Some(round_and_clamp_hours(self.earned_value.sum_through_date(date)));
            if self.hidden_time_count.sum_through_date(date) <= 0.0 {
                point.actual_cost = Some(round_and_clamp_hours(self.actual_cost.sum_through_date(date)));
            }
        }
        point
    }
}

/// Appends the deltas that make `amount` count from `date` on, but only inside `interval`.
fn push_delta(deltas: &mut Vec<(Date, f64)>, interval: &TaskInterval, date: Date, amount: f64) {
    if date >= interval.valid_until {
        return;
    }
    deltas.push((date.max(interval.valid_from), amount));
    if interval.valid_until < Date::MAX {
        deltas.push((interval.valid_until, -amount));
    }
}

/// Removes floating-point error, which depends on the order of the additions and would decide how 0.125 is
/// rounded.
fn round_and_clamp_hours(hours: f64) -> f64 {
    ((hours * 1e6).round() / 1e6).max(0.0)
}

/// Returns the smallest date range that contains `today` and the committed spans of the estimated `tasks`.
pub fn compute_planned_period<'a>(tasks: impl Iterator<Item = &'a Task>, today: Date) -> (Date, Date) {
    let spans = tasks.filter(|task| task.estimated_hours.is_some()).filter_map(Task::get_span_with_due_date);
    spans.fold((today, today), merge_spans)
}

#[derive(Clone, Copy, PartialEq)]
pub enum SeriesInterval {
    Day,
    Week,
    Month,
}

impl SeriesInterval {
    /// Returns the last date of the day, week or month that contains `date`.
    fn get_end_date(self, date: Date) -> Date {
        match self {
            Self::Day => date,
            Self::Week => add_days(get_week_start(date), 6),
            Self::Month => date.last_of_month(),
        }
    }
}

/// Returns approximately `max_count` or fewer evenly spaced `dates`, including `today` and the last date.
pub fn downsample_dates(dates: &[Date], today: Date, max_count: usize) -> Vec<Date> {
    let stride = dates.len().div_ceil(max_count);
    let today_index = dates.iter().position(|&date| date == today).unwrap_or(0);
    (0..dates.len())
        .filter(|index| index % stride == today_index % stride || index + 1 == dates.len())
        .map(|index| dates[index])
        .collect()
}

/// Returns `today` and the last date of each `interval` in the period, in ascending order.
pub fn build_series_dates(
    (first_date, last_date): (Date, Date),
    interval: SeriesInterval,
    today: Date,
) -> Vec<Date> {
    let mut date = interval.get_end_date(first_date);
    let mut dates = vec![today, last_date];
    while date < last_date {
        dates.push(date);
        date = interval.get_end_date(add_days(date, 1));
    }
    dates.sort_indirectly();
    dates.dedup();
    dates
}
