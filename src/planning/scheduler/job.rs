//! Jobs, and the conversion of a task's dates to workday indexes and durations.

use crate::planning::model::rollup::discard_date_typo;
use crate::planning::{Plan, Task};

/// The half-open range `start..end` of workday indexes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WorkdaySpan {
    pub start: i64,
    pub end: i64,
}

pub struct SchedulingJob {
    pub size: JobSize,
    /// Indexes into `SchedulingProblem::workers`. Exactly one of them executes the job.
    pub candidate_workers: Vec<usize>,
    pub earliest_start: i64,
    pub earliest_end: i64,
}

#[derive(Clone, Copy)]
pub enum JobSize {
    Minutes(i64),
    Days(i64),
}

/// Returns the span of the dates stored in Redmine, ignoring a mistyped date.
pub fn compute_planned_span(plan: &Plan, task: &Task) -> Option<WorkdaySpan> {
    let start = discard_date_typo(task.start_date, plan.today);
    let due = discard_date_typo(task.due_date, plan.today);
    let calendar = plan.get_calendar();
    Some(WorkdaySpan {
        start: calendar.get_workday_index(start.or(due)?),
        end: calendar.get_finish_workday_index(due.or(start)?) + 1,
    })
}

/// Returns the number of workdays in the span of `task`, and at least 1.
pub fn compute_planned_duration(plan: &Plan, task: &Task) -> i64 {
    let Some((start, due)) = task.get_span() else { return 1 };
    match plan.team.get_availability(task.get_assignee_id()).calendar.count_workdays(start, due) {
        0 => plan.get_calendar().count_workdays(start, due).max(1),
        workday_count => workday_count,
    }
}

/// Returns the exclusive end day that the forecast predicts for `task` if its dates do not change.
pub fn compute_forecast_end(plan: &Plan, task: &Task) -> i64 {
    let availability = plan.team.get_availability(task.get_assignee_id());
    let remaining_days = match task.get_remaining_hours() {
        Some(hours) => availability.convert_hours_to_workdays(hours),
        None => task.compute_remaining_days(compute_planned_duration(plan, task)),
    };
    let start = task.rollup.start_date.unwrap_or(plan.today).max(plan.today);
    plan.get_calendar().get_workday_index(availability.calendar.compute_finish_date(start, remaining_days))
        + 1
}
