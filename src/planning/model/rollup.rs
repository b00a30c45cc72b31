//! Computes `Task::rollup` from each task's ancestors and subtasks.
//!
//! Redmine's values for a parent count a rejected subtask as done and include its dates, so they are
//! recomputed.

use jiff::civil::Date;

use super::parent_dates::{ParentDateMode, derive_parent_dates};
use super::plan::Plan;
use super::task::{HierarchyKind, Rollup, Task, TaskRelation, TaskState, merge_spans};
use crate::planning::Team;

/// A date further than this from today is treated as a typo, such as the year 0203 or 2062.
const MAX_DATE_DISTANCE_YEARS: i16 = 30;

impl Plan {
    pub fn new(tasks: Vec<Task>, relations: Vec<TaskRelation>, team: Team, today: Date) -> Self {
        let mut plan = Self::build_indexed_plan(tasks, relations, team, today);
        update_task_rollups(&mut plan);
        plan
    }

    /// Must be called after `tasks` or `team` is modified.
    pub fn recompute_rollups(self) -> Self {
        Self::new(self.tasks, self.relations, self.team, self.today)
    }
}

pub fn is_date_typo(date: Date, today: Date) -> bool {
    (date.year() - today.year()).abs() > MAX_DATE_DISTANCE_YEARS
}

/// Returns `date` unless it is a typo.
pub fn discard_date_typo(date: Option<Date>, today: Date) -> Option<Date> {
    date.filter(|&date| !is_date_typo(date, today))
}

/// Totals over a task and its descendants.
#[derive(Clone, Copy, Default)]
struct SubtreeTotals {
    /// The weight that Redmine uses.
    hours_including_dropped: f64,
    hours: f64,
    done_fraction: f64,
}

fn update_task_rollups(plan: &mut Plan) {
    let top_down_indexes = plan.list_indexes_top_down();
    let mut totals = vec![SubtreeTotals::default(); plan.tasks.len()];
    for &index in top_down_indexes.iter().rev() {
        let task = &plan.tasks[index];
        let subtasks: Vec<(&Task, SubtreeTotals)> = plan
            .iter_subtask_indexes(task.id)
            .map(|subtask_index| (&plan.tasks[subtask_index], totals[subtask_index]))
            .collect();
        let (done_fraction, subtree_totals) = compute_progress_rollup(task, &subtasks);
        plan.tasks[index].rollup = Rollup {
            done_fraction,
            has_independent_percent: subtasks.is_empty() || !has_derived_percent(task, &subtasks),
            ..compute_date_rollup(plan, task, &subtasks)
        };
        totals[index] = subtree_totals;
    }
    for index in top_down_indexes {
        let inherited_id = plan.get_parent(&plan.tasks[index]).and_then(|parent| parent.rollup.version_id);
        plan.tasks[index].rollup.version_id = plan.tasks[index].version_id.or(inherited_id);
    }
}

fn compute_date_rollup(plan: &Plan, task: &Task, subtasks: &[(&Task, SubtreeTotals)]) -> Rollup {
    let mut subtasks = subtasks.iter().map(|(subtask, _)| *subtask);
    let mut rollup =
        Rollup { hierarchy_kind: classify_hierarchy(task, subtasks.clone()), ..Rollup::default() };
    let mut subtask_span = None;
    if rollup.hierarchy_kind == HierarchyKind::Summary {
        let retained = subtasks.clone().filter(|subtask| subtask.state != TaskState::Dropped);
        rollup.start_date = retained.clone().filter_map(|subtask| subtask.rollup.start_date).min();
        rollup.due_date = retained.clone().filter_map(|subtask| subtask.rollup.due_date).max();
        subtask_span = retained.filter_map(Task::get_span).reduce(merge_spans);
    } else {
        rollup.start_date = discard_date_typo(task.start_date, plan.today);
        rollup.due_date = discard_date_typo(task.due_date, plan.today);
    }
    let direct_span = match (rollup.start_date, rollup.due_date, task.estimated_hours) {
        (start, Some(due), _) => Some((start.unwrap_or(due).min(due), due)),
        // Redmine sets a start date on every new issue, so a start date without an estimate defines no
        // duration.
        (Some(start), None, Some(hours)) => {
            let availability = plan.team.get_availability(task.get_assignee_id());
            let days = availability.convert_hours_to_workdays(hours);
            Some((start, availability.planned_calendar.compute_finish_date(start, days)))
        }
        _ => None,
    };
    rollup.span = subtask_span.into_iter().chain(direct_span).reduce(merge_spans);
    rollup.has_open_dated_subtask = subtasks.any(|subtask| {
        subtask.is_open_with_own_duration() || (subtask.is_open() && subtask.rollup.has_open_dated_subtask)
    });
    rollup
}

fn classify_hierarchy<'a>(task: &Task, subtasks: impl Iterator<Item = &'a Task> + Clone) -> HierarchyKind {
    let dates = (task.start_date, task.due_date);
    if subtasks.clone().next().is_none() {
        HierarchyKind::Leaf
    } else if dates == derive_parent_dates(subtasks) || dates == (None, None) {
        HierarchyKind::Summary
    } else {
        HierarchyKind::IndependentParent
    }
}

/// Returns the completed fraction of `task.estimated_hours`, and the totals of the subtree.
fn compute_progress_rollup(task: &Task, subtasks: &[(&Task, SubtreeTotals)]) -> (f64, SubtreeTotals) {
    let subtask_progress: Vec<(f64, f64)> = subtasks
        .iter()
        .filter(|(subtask, _)| subtask.state != TaskState::Dropped)
        .map(|(_, totals)| (totals.hours, totals.done_fraction))
        .collect();
    let direct_hours = task.estimated_hours.unwrap_or(0.0);
    let subtask_hours: f64 = subtask_progress.iter().map(|(hours, _)| hours).sum();
    let subtask_done_fraction = compute_weighted_mean(&subtask_progress);
    let done_fraction = if !task.is_open() {
        1.0
    } else if subtasks.is_empty() || (direct_hours > 0.0 && !has_derived_percent(task, subtasks)) {
        f64::from(task.done_ratio.min(100)) / 100.0
    } else if subtask_hours > 0.0 && subtask_hours < direct_hours {
        // Completing a 2 h subtask does not indicate progress on the parent's 80 h estimate.
        0.0
    } else {
        subtask_done_fraction
    };
    let hours = direct_hours + subtask_hours;
    let totals = SubtreeTotals {
        hours_including_dropped: direct_hours
            + subtasks.iter().map(|(_, totals)| totals.hours_including_dropped).sum::<f64>(),
        hours,
        done_fraction: if direct_hours > 0.0 {
            (direct_hours * done_fraction + subtask_hours * subtask_done_fraction) / hours
        } else {
            done_fraction
        },
    };
    (done_fraction, totals)
}

fn has_derived_percent(task: &Task, subtasks: &[(&Task, SubtreeTotals)]) -> bool {
    let weighted_subtasks =
        subtasks.iter().map(|(subtask, totals)| (*subtask, totals.hours_including_dropped));
    derive_parent_percent(weighted_subtasks).abs_diff(task.done_ratio) <= 1
}

/// Returns the `done_ratio` that Redmine derives from `subtasks`, each paired with its total hours.
fn derive_parent_percent<'a>(subtasks: impl Iterator<Item = (&'a Task, f64)>) -> u8 {
    let pairs = subtasks.map(|(subtask, hours)| {
        (hours, if subtask.is_open() { f64::from(subtask.done_ratio) } else { 100.0 })
    });
    (compute_weighted_mean(&Vec::from_iter(pairs)) + 1e-9) as u8
}

/// Derives the dates and `done_ratio` of each parent in `past_plan` that satisfies `has_changed`,
/// because Redmine does not journal derived values. Returns whether there was such a parent.
pub fn update_derived_parents(
    past_plan: &mut Plan,
    current_plan: &Plan,
    parent_date_mode: ParentDateMode,
    has_changed: impl Fn(&Task) -> bool,
) -> bool {
    let mut subtree_hours = vec![0.0; past_plan.tasks.len()];
    let mut has_updates = false;
    for index in past_plan.list_indexes_top_down().into_iter().rev() {
        let task = &past_plan.tasks[index];
        let subtask_indexes = past_plan.iter_subtask_indexes(task.id);
        subtree_hours[index] = task.estimated_hours.unwrap_or(0.0)
            + subtask_indexes.clone().map(|subtask_index| subtree_hours[subtask_index]).sum::<f64>();
        if task.is_leaf() || !has_changed(task) {
            continue;
        }
        let dates = derive_parent_dates(past_plan.iter_subtasks(task.id));
        let percent = derive_parent_percent(
            subtask_indexes
                .map(|subtask_index| (&past_plan.tasks[subtask_index], subtree_hours[subtask_index])),
        );
        let has_independent_percent = current_plan.get_task(task.id).is_some_and(|current_task| {
            current_task.rollup.has_independent_percent && !current_task.is_leaf()
        });
        let task = &mut past_plan.tasks[index];
        if parent_date_mode == ParentDateMode::Derived {
            (task.start_date, task.due_date) = dates;
        }
        if !has_independent_percent {
            task.done_ratio = percent;
        }
        has_updates = true;
    }
    has_updates
}

/// `pairs` contains `(hours, value)`. A pair with zero hours is weighted by the mean hours of the others.
fn compute_weighted_mean(pairs: &[(f64, f64)]) -> f64 {
    let estimated_count = pairs.iter().filter(|(hours, _)| *hours > 0.0).count();
    let default_weight = if estimated_count > 0 {
        pairs.iter().map(|(hours, _)| hours).sum::<f64>() / estimated_count as f64
    } else {
        1.0
    };
    let weighted_sum: f64 =
        pairs.iter().map(|&(hours, value)| value * if hours > 0.0 { hours } else { default_weight }).sum();
    weighted_sum / (default_weight * pairs.len().max(1) as f64)
}
