//! Summarizes a project's status as a category and as a delay in workdays.

use super::analysis::{MilestoneStatus, PlanAnalysis};
use super::history::baseline::BaselineComparison;

/// The first variant that applies is used.
#[derive(Clone, Copy)]
pub enum ProjectHealth {
    /// The delay in workdays.
    Late(i64),
    MilestoneAtRisk,
    Slipped(i64),
    /// The variants below describe the entire project, so they require `IssueCoverage::Complete`.
    IssuesHidden,
    OnScheduleWithOverdueTasks,
    DueDateRemoved,
    NoWork,
    RemainingWorkMovedOut,
    Done,
    NoDueDates,
    ScheduledPartOnTime,
    OnSchedule,
}

#[derive(Clone, Copy, PartialEq)]
pub enum IssueCoverage {
    Complete,
    Partial,
}

impl ProjectHealth {
    pub fn classify_project(
        analysis: &PlanAnalysis,
        baseline: &BaselineComparison,
        coverage: IssueCoverage,
    ) -> Self {
        let selection = &analysis.selection;
        let is_done = selection.iter_tasks().all(|task| !task.is_open());
        if let Some(days @ 1..) = analysis.compute_forecast_delay_workdays() {
            Self::Late(days)
        } else if analysis.milestones.iter().any(MilestoneStatus::is_late) {
            Self::MilestoneAtRisk
        } else if let Some(days @ 1..) = baseline.slip_days {
            Self::Slipped(days)
        } else if coverage == IssueCoverage::Partial {
            Self::IssuesHidden
        } else if selection.list_overdue_tasks().iter().any(|(task, _)| task.has_direct_work()) {
            Self::OnScheduleWithOverdueTasks
        } else if !baseline.due_date_removed.is_empty() {
            Self::DueDateRemoved
        } else if selection.indexes.is_empty() {
            Self::NoWork
        } else if is_done && baseline.moved_out.iter().any(|task| task.is_open()) {
            Self::RemainingWorkMovedOut
        } else if is_done {
            Self::Done
        } else if analysis.compute_planned_finish().is_none() {
            Self::NoDueDates
        } else if !selection.list_undated_open_work_items().is_empty() {
            Self::ScheduledPartOnTime
        } else {
            Self::OnSchedule
        }
    }
}

/// Returns the sort key of a portfolio: the sum of the forecast delay, the slip and the maximum milestone
/// delay.
pub fn compute_total_delay_workdays(analysis: &PlanAnalysis, baseline: Option<&BaselineComparison>) -> i64 {
    let milestone_delay_days = analysis
        .milestones
        .iter()
        .filter_map(|status| analysis.compute_milestone_delay_workdays(status))
        .max();
    let slip_days = baseline.and_then(|baseline| baseline.slip_days);
    let delays = [analysis.compute_forecast_delay_workdays(), slip_days, milestone_delay_days];
    delays.into_iter().flatten().filter(|&days| days > 0).sum()
}
