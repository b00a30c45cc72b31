//! The tasks that match a filter, and their metrics: progress, overdue work and conflicts.

use std::cmp::Reverse;

use jiff::civil::Date;

use super::model::rollup::is_date_typo;
use super::{HierarchyKind, Plan, Task, TaskRelation, TaskRelationKind, TaskState};
use crate::util::dates::add_days;
use crate::util::sort::IndirectSort;

/// Restricts an analysis to part of a project.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct TaskFilter {
    pub version_id: Option<u64>,
    pub parent_id: Option<u64>,
    pub tracker_id: Option<u64>,
}

impl TaskFilter {
    /// Does not check that `task` is a descendant of `parent_id`.
    fn matches_task(&self, task: &Task) -> bool {
        !task.is_external
            && self.version_id.is_none_or(|id| task.rollup.version_id == Some(id))
            && self.tracker_id.is_none_or(|id| task.tracker_id == id)
            && (self.parent_id != Some(task.id) || task.has_direct_work())
    }
}

pub struct TaskSelection<'a> {
    pub plan: &'a Plan,
    pub filter: TaskFilter,
    /// Ascending task indexes. Excludes `dropped_tasks`.
    pub indexes: Vec<usize>,
    pub dropped_tasks: Vec<&'a Task>,
}

pub struct WeightedProgress {
    pub percent: f64,
    /// The number of work items without an estimate, which receive a default weight.
    pub unestimated_count: usize,
    /// Their percentage of the total weight.
    pub unestimated_percent: f64,
}

impl<'a> TaskSelection<'a> {
    pub fn new(plan: &'a Plan, filter: TaskFilter) -> Self {
        let mut indexes = match filter.parent_id {
            Some(id) => plan.expand_to_descendants(Vec::from_iter(plan.find_task_index(id))),
            None => (0..plan.tasks.len()).collect(),
        };
        indexes.retain(|&index| filter.matches_task(&plan.tasks[index]));
        indexes.sort_indirectly();
        let dropped_tasks = indexes
            .extract_if(.., |index| plan.tasks[*index].state == TaskState::Dropped)
            .map(|index| &plan.tasks[index])
            .collect();
        Self { plan, filter, indexes, dropped_tasks }
    }

    pub fn iter_tasks(&self) -> impl Iterator<Item = &'a Task> {
        self.indexes.iter().map(|&index| &self.plan.tasks[index])
    }

    /// Yields the tasks that count in aggregates: those with direct work, and those without a selected
    /// subtask.
    pub fn iter_work_items(&self) -> impl Iterator<Item = &'a Task> {
        self.iter_tasks().filter(|task| {
            task.has_direct_work()
                || !self.plan.iter_subtask_indexes(task.id).any(|index| self.contains_index(index))
        })
    }

    pub fn is_filtered(&self) -> bool {
        self.filter != TaskFilter::default()
    }

    pub fn contains_issue(&self, id: u64) -> bool {
        self.plan.find_task_index(id).is_some_and(|index| self.contains_index(index))
    }

    pub(super) fn contains_index(&self, index: usize) -> bool {
        self.indexes.binary_search(&index).is_ok()
    }

    /// Returns the latest due date of the selected open tasks.
    pub fn compute_planned_finish(&self) -> Option<Date> {
        let mut indexes = self.indexes.clone();
        indexes.retain(|&index| self.plan.tasks[index].is_open());
        // A selected parent represents its subtasks, even if the tracker filter excludes them.
        if self.is_filtered() {
            indexes = self.plan.expand_to_descendants(indexes);
        }
        let tasks = indexes.into_iter().map(|index| &self.plan.tasks[index]);
        tasks.filter(|task| task.is_open_with_own_duration()).filter_map(|task| task.rollup.due_date).max()
    }

    /// Weights each work item by its estimate. A missing estimate defaults to the mean of the others.
    pub fn compute_progress(&self) -> WeightedProgress {
        let estimates: Vec<f64> = self.iter_work_items().filter_map(|task| task.estimated_hours).collect();
        let total_hours: f64 = estimates.iter().sum();
        let mean_hours = total_hours / estimates.len() as f64;
        let weighted_tasks: Vec<(&Task, f64)> = self
            .iter_work_items()
            .map(|task| {
                (task, if total_hours > 0.0 { task.estimated_hours.unwrap_or(mean_hours) } else { 1.0 })
            })
            .collect();
        let total_weight = weighted_tasks.iter().map(|(_, weight)| weight).sum();
        let done_weight =
            weighted_tasks.iter().map(|(task, weight)| weight * task.rollup.done_fraction).sum();
        let unestimated_weights = weighted_tasks
            .iter()
            .filter(|(task, _)| task.estimated_hours.is_none())
            .map(|(_, weight)| weight);
        WeightedProgress {
            percent: compute_percent(done_weight, total_weight),
            unestimated_count: weighted_tasks.len() - estimates.len(),
            unestimated_percent: compute_percent(unestimated_weights.sum(), total_weight),
        }
    }

    /// Returns the open tasks that were due before today, each with its workdays overdue, earliest due date
    /// first.
    pub fn list_overdue_tasks(&self) -> Vec<(&'a Task, i64)> {
        let today = self.plan.today;
        let mut overdue_tasks = Vec::new();
        for task in self.iter_tasks() {
            if let Some(due) = task.rollup.due_date
                && due < today
                && task.is_open()
            {
                overdue_tasks.push((task, self.plan.get_calendar().count_workdays(add_days(due, 1), today)));
            }
        }
        overdue_tasks.sort_indirectly_by_key(|(task, _)| (task.rollup.due_date, task.id));
        overdue_tasks
    }

    /// Returns the work items whose done fraction is below the elapsed fraction of their span.
    /// Each is paired with the elapsed fraction, in descending order of the difference.
    pub fn list_tasks_behind_schedule(&self) -> Vec<(&'a Task, f64)> {
        let yesterday = add_days(self.plan.today, -1);
        let mut tasks = Vec::new();
        for task in self.iter_work_items() {
            let Some(span) = task.get_span_with_due_date() else { continue };
            let elapsed_fraction = self.plan.get_calendar().compute_elapsed_fraction(span, yesterday);
            if task.rollup.done_fraction + 1e-9 < elapsed_fraction {
                tasks.push((task, elapsed_fraction));
            }
        }
        tasks.sort_indirectly_by_key(|(task, elapsed_fraction)| {
            (Reverse(((elapsed_fraction - task.rollup.done_fraction) * 1e4).round() as i64), task.id)
        });
        tasks
    }

    /// Returns the estimated hours that were planned before today and are not done.
    pub fn sum_hours_behind_schedule(&self) -> f64 {
        self.list_tasks_behind_schedule()
            .iter()
            .filter_map(|(task, elapsed_fraction)| {
                Some(task.estimated_hours? * (elapsed_fraction - task.rollup.done_fraction))
            })
            .sum()
    }

    pub fn sum_overdue_hours(&self) -> f64 {
        self.list_overdue_tasks().iter().filter_map(|(task, _)| task.get_remaining_hours()).sum()
    }

    /// Returns the remaining hours that consume no capacity: those unassigned, or assigned to a locked user.
    pub fn sum_unassigned_or_locked_hours(&self) -> f64 {
        self.iter_work_items()
            .filter(|task| task.get_assignee_id().is_none_or(|id| self.plan.team.is_locked(id)))
            .filter_map(Task::get_remaining_hours)
            .sum()
    }

    pub fn sum_dropped_hours(&self) -> f64 {
        self.dropped_tasks.iter().filter_map(|task| task.estimated_hours).sum()
    }

    /// Returns the open work items without a span, in descending order of estimate.
    pub fn list_undated_open_work_items(&self) -> Vec<&'a Task> {
        let mut tasks: Vec<_> =
            self.iter_work_items().filter(|task| task.is_open() && task.get_span().is_none()).collect();
        tasks.sort_indirectly_by_key(|task| {
            (Reverse(task.estimated_hours.map(|hours| (hours * 100.0) as i64)), task.id)
        });
        tasks
    }

    /// Returns the first mistyped date of each task that has one. All metrics ignore mistyped dates.
    pub fn list_mistyped_dates(&self) -> Vec<(&'a Task, Date)> {
        self.iter_tasks()
            .filter(|task| task.rollup.hierarchy_kind != HierarchyKind::Summary)
            .filter_map(|task| {
                let mut dates = task.start_date.into_iter().chain(task.due_date);
                Some((task, dates.find(|&date| is_date_typo(date, self.plan.today))?))
            })
            .collect()
    }

    /// Returns the open tasks that start or end on a holiday, today or later.
    pub fn list_holiday_conflicts(&self) -> Vec<(&'a Task, Date)> {
        let calendar = self.plan.get_calendar();
        let mut conflicts = Vec::new();
        for task in self.iter_tasks() {
            let mut dates = task.rollup.start_date.into_iter().chain(task.rollup.due_date);
            if task.is_open_with_own_duration()
                && task.rollup.done_fraction < 1.0
                && task.rollup.hierarchy_kind != HierarchyKind::Summary
                && let Some(holiday) =
                    dates.find(|&date| date >= self.plan.today && calendar.is_holiday(date))
            {
                conflicts.push((task, holiday));
            }
        }
        conflicts.sort_indirectly_by_key(|(task, holiday)| (*holiday, task.id));
        conflicts
    }

    /// Returns the relations between open tasks that the planned dates violate.
    /// Each is paired with the violation in workdays, in descending order.
    pub fn list_violated_relations(&self) -> Vec<(TaskRelation, i64)> {
        let mut violations = Vec::new();
        for relation in &self.plan.relations {
            if let Some(days @ 1..) = compute_violation_days(self.plan, relation)
                && (self.contains_issue(relation.predecessor_id)
                    || self.contains_issue(relation.successor_id))
            {
                violations.push((*relation, days));
            }
        }
        violations.sort_indirectly_by_key(|(relation, days)| (Reverse(*days), *relation));
        violations
    }
}

fn compute_percent(value: f64, total: f64) -> f64 {
    if total > 0.0 { 100.0 * value / total } else { 0.0 }
}

/// Returns the workdays by which the successor is too early, or `None` unless both tasks are open and dated.
fn compute_violation_days(plan: &Plan, relation: &TaskRelation) -> Option<i64> {
    let calendar = plan.get_calendar();
    let (_, predecessor_finish) = get_open_span(plan, relation.predecessor_id)?;
    let (successor_start, successor_finish) = get_open_span(plan, relation.successor_id)?;
    Some(match relation.kind {
        TaskRelationKind::Precedes(delay) => {
            let earliest_start = calendar.compute_successor_start(predecessor_finish, delay);
            calendar.get_workday_index(earliest_start) - calendar.get_workday_index(successor_start)
        }
        TaskRelationKind::Blocks => {
            calendar.get_finish_workday_index(predecessor_finish)
                - calendar.get_finish_workday_index(successor_finish)
        }
    })
}

fn get_open_span(plan: &Plan, id: u64) -> Option<(Date, Date)> {
    plan.get_task(id).filter(|task| task.is_open())?.get_span()
}
