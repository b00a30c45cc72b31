//! Compares a plan with its state on an earlier date.

use std::cmp::Reverse;
use std::collections::HashSet;

use jiff::civil::Date;

use crate::planning::analysis::PlanAnalysis;
use crate::planning::selection::TaskSelection;
use crate::planning::{Plan, Task, TaskState};
use crate::util::sort::IndirectSort;

/// The plan on the baseline date.
pub struct BaselinePlan {
    pub plan: Plan,
    /// The result of `PlanHistory::find_ids_with_unchanged_state`.
    pub unchanged_status_ids: HashSet<u64>,
}

impl BaselinePlan {
    fn is_newly_finished(&self, current_task: &Task) -> bool {
        let was_unfinished = match self.plan.get_task(current_task.id) {
            Some(old_task) => old_task.is_open(),
            None => !self.unchanged_status_ids.contains(&current_task.id),
        };
        current_task.state == TaskState::Done && was_unfinished
    }

    fn is_reopened(&self, current_task: &Task) -> bool {
        current_task.is_open() && has_task_state(&self.plan, current_task.id, TaskState::Done)
    }
}

pub struct BaselineComparison<'a> {
    pub baseline_plan: &'a Plan,
    pub planned_finish: Option<Date>,
    /// The workdays from `planned_finish` to the current planned finish.
    pub slip_days: Option<i64>,
    pub progress_percent: f64,
    /// The lists from `added` to `due_date_removed` are in descending order of estimate.
    pub added: Vec<&'a Task>,
    pub dropped: Vec<&'a Task>,
    /// Moved to another version, tracker or parent.
    pub moved_out: Vec<&'a Task>,
    pub finished: Vec<&'a Task>,
    pub reopened: Vec<&'a Task>,
    /// The baseline state of each open task whose due date was removed, so that it can no longer be late.
    pub due_date_removed: Vec<&'a Task>,
    /// In descending order of `slip_days`.
    pub slipped: Vec<TaskSlip<'a>>,
}

#[derive(Clone, Copy)]
pub struct TaskSlip<'a> {
    pub task: &'a Task,
    pub old_due_date: Date,
    pub slip_days: i64,
}

impl<'a> BaselineComparison<'a> {
    pub fn new(baseline: &'a BaselinePlan, analysis: &PlanAnalysis<'a>) -> Self {
        let selection = &analysis.selection;
        let old_selection = TaskSelection::new(&baseline.plan, selection.filter);
        let planned_finish = old_selection.compute_planned_finish();
        let (dropped, moved_out) =
            list_work_items_by_estimate(&old_selection, |task| !selection.contains_issue(task.id))
                .into_iter()
                .partition(|task| has_task_state(selection.plan, task.id, TaskState::Dropped));
        Self {
            baseline_plan: &baseline.plan,
            planned_finish,
            slip_days: analysis
                .compute_finish_delay_workdays(planned_finish, analysis.compute_planned_finish()),
            progress_percent: old_selection.compute_progress().percent,
            added: list_work_items_by_estimate(selection, |task| !old_selection.contains_issue(task.id)),
            dropped,
            moved_out,
            finished: list_work_items_by_estimate(selection, |task| baseline.is_newly_finished(task)),
            reopened: list_work_items_by_estimate(selection, |task| baseline.is_reopened(task)),
            due_date_removed: list_work_items_by_estimate(&old_selection, |task| {
                is_due_date_removed(task, selection)
            }),
            slipped: list_slips(&baseline.plan, analysis),
        }
    }
}

fn list_slips<'a>(baseline_plan: &Plan, analysis: &PlanAnalysis<'a>) -> Vec<TaskSlip<'a>> {
    let mut slips = Vec::new();
    for task in analysis.selection.iter_work_items() {
        if let Some(old_task) = baseline_plan.get_task(task.id)
            && old_task.is_open()
            && let Some(old_due_date) = old_task.rollup.due_date
            && let Some(slip_days @ 1..) =
                analysis.compute_finish_delay_workdays(Some(old_due_date), task.rollup.due_date)
        {
            slips.push(TaskSlip { task, old_due_date, slip_days });
        }
    }
    slips.sort_indirectly_by_key(|slip| {
        (Reverse(slip.slip_days), analysis.get_slack_days(slip.task).unwrap_or(i64::MAX), slip.task.id)
    });
    slips
}

fn has_task_state(plan: &Plan, id: u64, state: TaskState) -> bool {
    plan.get_task(id).is_some_and(|task| task.state == state)
}

fn is_due_date_removed(old_task: &Task, current_selection: &TaskSelection) -> bool {
    let current_task = current_selection.plan.get_task(old_task.id);
    old_task.is_open()
        && old_task.rollup.due_date.is_some()
        && current_selection.contains_issue(old_task.id)
        && current_task.is_some_and(|task| task.is_open() && task.rollup.due_date.is_none())
}

/// Returns the work items of `selection` that satisfy `predicate`, in descending order of estimate.
fn list_work_items_by_estimate<'a>(
    selection: &TaskSelection<'a>,
    predicate: impl Fn(&Task) -> bool,
) -> Vec<&'a Task> {
    let mut tasks: Vec<&Task> = selection.iter_work_items().filter(|task| predicate(task)).collect();
    tasks.sort_indirectly_by(compare_estimates_descending);
    tasks
}

fn compare_estimates_descending(left: &&Task, right: &&Task) -> std::cmp::Ordering {
    right.estimated_hours.unwrap_or(0.0).total_cmp(&left.estimated_hours.unwrap_or(0.0))
}

pub fn sum_estimated_hours(tasks: &[&Task]) -> f64 {
    tasks.iter().filter_map(|task| task.estimated_hours).sum()
}
