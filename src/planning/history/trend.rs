//! Daily time series of opened, closed and remaining work.

use jiff::civil::Date;

use super::monte_carlo::{self, FinishPercentiles, THROUGHPUT_WINDOW_WEEKS, ThroughputForecastError};
use super::prefix_sum::PrefixSum;
use super::{IssueHistory, PlanHistory, TaskInterval};
use crate::planning::{Task, TaskState};
use crate::util::dates::{add_days, count_days_between};

#[derive(Clone, Copy, PartialEq)]
pub enum TrendMeasure {
    Count,
    Hours,
    /// A numeric custom field.
    Points,
}

impl TrendMeasure {
    pub fn measure_task(self, task: &Task) -> Option<f64> {
        match self {
            Self::Count => Some(1.0),
            Self::Hours => task.estimated_hours,
            Self::Points => task.points,
        }
    }
}

pub struct TrendSeries {
    opened: PrefixSum,
    reopened: PrefixSum,
    closed: PrefixSum,
    dropped: PrefixSum,
    /// The number of closed issues, regardless of the measure.
    closed_count: PrefixSum,
    remaining: PrefixSum,
    done: PrefixSum,
    /// The date on which the first task appeared, or `None` if that was before the loaded period.
    pub first_activity_date: Option<Date>,
}

/// The changes in one period.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PeriodFlow {
    /// Created, moved into the selection, or reopened.
    pub opened: f64,
    pub reopened: f64,
    pub closed: f64,
    pub dropped: f64,
    /// `remaining` and `done` are the totals at the end of the period.
    pub remaining: f64,
    pub done: f64,
    /// The other changes to `remaining`: changed estimates, and tasks that left the selection.
    pub adjusted: f64,
}

/// The input of each `PrefixSum` in `TrendSeries`.
#[derive(Default)]
struct TrendDeltas {
    opened: Vec<(Date, f64)>,
    reopened: Vec<(Date, f64)>,
    closed: Vec<(Date, f64)>,
    dropped: Vec<(Date, f64)>,
    closed_count: Vec<(Date, f64)>,
    remaining: Vec<(Date, f64)>,
    done: Vec<(Date, f64)>,
}

impl TrendDeltas {
    fn add_interval(&mut self, interval: &TaskInterval, issue_history: Option<&IssueHistory>, size: f64) {
        let deltas = [(interval.valid_from, size), (interval.valid_until, -size)];
        match interval.task.state {
            TaskState::Open => self.remaining.extend(deltas),
            TaskState::Done => self.done.extend(deltas),
            TaskState::Dropped => {}
        }
        for change in issue_history.into_iter().flat_map(|issue_history| &issue_history.status_changes) {
            if interval.contains_date(change.date) {
                self.add_transition(change.date, change.old_state, change.new_state, size);
            }
        }
    }

    /// Records that the task entered the selection at the start of `interval`.
    fn record_entry_into_selection(
        &mut self,
        interval: &TaskInterval,
        issue_history: Option<&IssueHistory>,
        size: f64,
    ) {
        let date = interval.valid_from;
        let mut changes = issue_history.into_iter().flat_map(|issue_history| &issue_history.status_changes);
        let initial_state = match changes.find(|change| interval.contains_date(change.date)) {
            Some(change) if change.date == date => change.old_state,
            _ => interval.task.state,
        };
        let is_new = issue_history.is_some_and(|issue_history| issue_history.created_date == date);
        if initial_state == TaskState::Open || is_new {
            self.opened.push((date, size));
            self.add_transition(date, TaskState::Open, initial_state, size);
        }
    }

    fn add_transition(&mut self, date: Date, old_state: TaskState, new_state: TaskState, size: f64) {
        match (old_state, new_state) {
            (TaskState::Done | TaskState::Dropped, TaskState::Open) => {
                self.opened.push((date, size));
                self.reopened.push((date, size));
            }
            (TaskState::Open, TaskState::Done) => {
                self.closed.push((date, size));
                self.closed_count.push((date, 1.0));
            }
            (TaskState::Open, TaskState::Dropped) => self.dropped.push((date, size)),
            _ => {}
        }
    }
}

impl TrendSeries {
    pub fn new(history: &PlanHistory, intervals: &[TaskInterval], measure: TrendMeasure) -> Self {
        let mut deltas = TrendDeltas::default();
        for (index, interval) in intervals.iter().enumerate() {
            let size = measure.measure_task(&interval.task).unwrap_or(0.0);
            let issue_history = history.issue_histories.get(&interval.task.id);
            let is_continuation = intervals[..index].last().is_some_and(|previous| {
                previous.task.id == interval.task.id && previous.valid_until == interval.valid_from
            });
            if !is_continuation && interval.valid_from > Date::MIN {
                deltas.record_entry_into_selection(interval, issue_history, size);
            }
            deltas.add_interval(interval, issue_history, size);
        }
        let min_valid_from = intervals.iter().map(|interval| interval.valid_from).min();
        Self {
            opened: PrefixSum::from_deltas(deltas.opened),
            reopened: PrefixSum::from_deltas(deltas.reopened),
            closed: PrefixSum::from_deltas(deltas.closed),
            dropped: PrefixSum::from_deltas(deltas.dropped),
            closed_count: PrefixSum::from_deltas(deltas.closed_count),
            remaining: PrefixSum::from_deltas(deltas.remaining),
            done: PrefixSum::from_deltas(deltas.done),
            first_activity_date: min_valid_from.filter(|&date| date > Date::MIN),
        }
    }

    /// Returns the flow from `first_date` to `last_date`, inclusive.
    pub fn compute_flow(&self, first_date: Date, last_date: Date) -> PeriodFlow {
        let opened = self.opened.sum_date_range(first_date, last_date);
        let closed = self.closed.sum_date_range(first_date, last_date);
        let dropped = self.dropped.sum_date_range(first_date, last_date);
        PeriodFlow {
            opened,
            reopened: self.reopened.sum_date_range(first_date, last_date),
            closed,
            dropped,
            remaining: self.remaining.sum_through_date(last_date),
            done: self.done.sum_through_date(last_date),
            adjusted: self.remaining.sum_date_range(first_date, last_date) - (opened - closed - dropped),
        }
    }

    /// Returns the denominator of the weekly rates. Weeks before `first_activity_date` would understate them.
    pub fn count_weeks_since_first_activity(&self, first_date: Date, last_date: Date) -> f64 {
        let start_date = first_date.max(self.first_activity_date.unwrap_or(first_date));
        let day_count = count_days_between(start_date, last_date) + 1;
        (day_count as f64 / 7.0).max(1.0)
    }

    /// Forecasts the completion of the work that remains at the end of `today` from the recent weekly
    /// throughput.
    pub fn forecast_finish_dates(&self, today: Date) -> Result<FinishPercentiles, ThroughputForecastError> {
        let mut weekly_throughput = Vec::new();
        let mut closed_count = 0.0;
        for week_offset in 0..THROUGHPUT_WINDOW_WEEKS {
            let last_date = add_days(today, -7 * week_offset);
            if self.first_activity_date > Some(last_date) {
                break;
            }
            let first_date = add_days(last_date, -6);
            let flow = self.compute_flow(first_date, last_date);
            weekly_throughput.push(flow.closed - flow.reopened);
            closed_count += self.closed_count.sum_date_range(first_date, last_date);
        }
        let remaining_work = self.remaining.sum_through_date(today);
        monte_carlo::simulate_finish_dates(
            &weekly_throughput,
            closed_count.round() as usize,
            remaining_work,
            today,
        )
    }
}
