//! Models Redmine's rescheduling for bulk updates: shifted dates, affected issues and write order.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::civil::Date;

use super::dependency_graph::events::{
    EdgeKind, EventGraph, get_finish_event, get_start_event, get_task_index, is_finish_event,
};
use super::model::parent_dates::derive_parent_dates;
use super::{ParentDateMode, Plan, Task, TaskRelation, TaskRelationKind};
use crate::util::error::{Result, build_validation_error};
use crate::util::sort::IndirectSort;

/// Includes subtasks.
pub const MAX_SHIFTED_ISSUES: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TaskDates {
    pub start_date: Option<Date>,
    pub due_date: Option<Date>,
}

impl TaskDates {
    fn merge_range(self, other: Self) -> Self {
        Self {
            start_date: self.start_date.into_iter().chain(other.start_date).min(),
            due_date: self.due_date.max(other.due_date),
        }
    }
}

/// Returns the dates of `issue_ids` and their dated descendants, shifted by `workday_count`.
/// All are computed from `plan`: Redmine reschedules successors on each write, so refetched dates would shift
/// twice.
pub fn validate_and_compute_shifted_dates(
    plan: &Plan,
    issue_ids: &[u64],
    workday_count: i64,
) -> Result<BTreeMap<u64, TaskDates>> {
    let mut tasks = select_and_validate_shifted_tasks(plan, issue_ids)?;
    // Deepest first, so that the subtasks of a parent are shifted before the parent.
    tasks.sort_indirectly_by_cached_key(|task| Reverse(plan.iter_ancestors(task).count()));
    let mut shifted_dates = BTreeMap::new();
    // By parent id: the date range of its subtasks before and after the shift.
    let mut subtask_ranges: BTreeMap<u64, (TaskDates, TaskDates)> = BTreeMap::new();
    for task in tasks {
        let old_dates = TaskDates { start_date: task.start_date, due_date: task.due_date };
        let (start_date, due_date) =
            plan.get_calendar().shift_dates(task.start_date, task.due_date, workday_count);
        let new_dates = match subtask_ranges.get(&task.id) {
            // Dates that equal the subtasks' range may be derived, in which case Redmine accepts no other
            // value.
            Some(&(old_range, new_range)) if old_range == old_dates => new_range,
            _ => TaskDates { start_date, due_date },
        };
        if let Some(parent_id) = task.parent_id {
            let (old_range, new_range) = subtask_ranges.entry(parent_id).or_insert((old_dates, new_dates));
            *old_range = old_range.merge_range(old_dates);
            *new_range = new_range.merge_range(new_dates);
        }
        shifted_dates.insert(task.id, new_dates);
    }
    Ok(shifted_dates)
}

/// Returns the dated tasks among `issue_ids` and their descendants.
fn select_and_validate_shifted_tasks<'a>(plan: &'a Plan, issue_ids: &[u64]) -> Result<Vec<&'a Task>> {
    let (dated_tasks, undated_tasks): (Vec<&Task>, Vec<&Task>) = plan
        .tasks
        .iter()
        .filter(|task| plan.iter_ancestors(task).any(|ancestor| issue_ids.contains(&ancestor.id)))
        .partition(|task| task.start_date.or(task.due_date).is_some());
    for task in undated_tasks {
        if issue_ids.contains(&task.id) && (task.is_leaf() || dated_tasks.is_empty()) {
            return Err(build_validation_error(format!(
                "Issue #{} has no dates to shift, so nothing was written.",
                task.id
            )));
        }
    }
    let leaf_count = dated_tasks.iter().filter(|task| task.is_leaf()).count();
    if leaf_count > MAX_SHIFTED_ISSUES {
        return Err(build_validation_error(format!(
            "The shift would move {leaf_count} issues, including subtasks, and the limit is {MAX_SHIFTED_ISSUES}."
        )));
    }
    Ok(dated_tasks)
}

/// Returns the indexes of the tasks with writable dates that may move when `changed_indexes` are written.
/// The result includes `changed_indexes`.
pub fn find_affected_tasks(
    plan: &Plan,
    changed_indexes: &[usize],
    parent_date_mode: ParentDateMode,
) -> Vec<usize> {
    let source_indexes = changed_indexes
        .iter()
        .copied()
        .filter(|&index| has_writable_dates(&plan.tasks[index], parent_date_mode));
    let is_reachable = mark_reachable_events(plan, source_indexes, parent_date_mode);
    (0..plan.tasks.len())
        .filter(|&index| is_reachable[get_finish_event(index)])
        .filter(|&index| has_writable_dates(&plan.tasks[index], parent_date_mode))
        .collect()
}

pub(super) fn has_writable_dates(task: &Task, parent_date_mode: ParentDateMode) -> bool {
    parent_date_mode == ParentDateMode::Independent || task.is_leaf()
}

/// Returns the ids among `written_ids` whose dates Redmine may change when another of them is written.
pub fn find_reschedulable_ids(plan: &Plan, written_ids: &BTreeSet<u64>) -> BTreeSet<u64> {
    let source_indexes = written_ids.iter().filter_map(|&id| plan.find_task_index(id));
    let is_reachable = mark_reachable_events(plan, source_indexes, ParentDateMode::Derived);
    let mut ids = written_ids.clone();
    ids.retain(|&id| {
        plan.find_task_index(id)
            .is_some_and(|index| is_reachable[get_start_event(index)] || !plan.tasks[index].is_leaf())
    });
    ids
}

/// Returns, for each event, whether rescheduling can reach it from the finish of one of `source_indexes`.
fn mark_reachable_events(
    plan: &Plan,
    source_indexes: impl Iterator<Item = usize>,
    parent_date_mode: ParentDateMode,
) -> Vec<bool> {
    let graph = EventGraph::build_rescheduling_graph(plan, parent_date_mode);
    let mut is_reachable = vec![false; graph.event_count];
    for index in source_indexes {
        is_reachable[get_finish_event(index)] = true;
    }
    for edge in graph.into_sorted_edges() {
        is_reachable[edge.target_event] |= is_reachable[edge.source_event];
    }
    is_reachable
}

/// Returns, for each task, the earliest start date that Redmine accepts after its predecessors' current
/// dates.
pub fn compute_earliest_starts(plan: &Plan, parent_date_mode: ParentDateMode) -> Vec<Option<Date>> {
    let weekday_calendar = plan.get_calendar().to_calendar_without_holidays();
    let mut earliest_starts = vec![None; plan.tasks.len()];
    let mut finish_date_cache: HashMap<usize, Option<Date>> = HashMap::new();
    for index in plan.list_indexes_top_down() {
        let mut earliest_start = match parent_date_mode {
            ParentDateMode::Derived => {
                plan.find_parent_index(index).and_then(|parent_index| earliest_starts[parent_index])
            }
            ParentDateMode::Independent => None,
        };
        for relation in plan.iter_incoming_relations(plan.tasks[index].id) {
            if let TaskRelationKind::Precedes(delay) = relation.kind
                && let Some(predecessor_index) = plan.find_task_index(relation.predecessor_id)
                && let Some(finish_date) = *finish_date_cache.entry(predecessor_index).or_insert_with(|| {
                    compute_predecessor_finish_date(plan, predecessor_index, parent_date_mode)
                })
            {
                earliest_start =
                    earliest_start.max(Some(weekday_calendar.compute_successor_start(finish_date, delay)));
            }
        }
        earliest_starts[index] = earliest_start;
    }
    earliest_starts
}

/// Returns the date from which Redmine schedules the successors of the task at `index`.
fn compute_predecessor_finish_date(
    plan: &Plan,
    index: usize,
    parent_date_mode: ParentDateMode,
) -> Option<Date> {
    let (start, due) = match parent_date_mode {
        ParentDateMode::Derived => {
            derive_parent_dates(plan.iter_leaf_indexes(index).map(|leaf_index| &plan.tasks[leaf_index]))
        }
        ParentDateMode::Independent => derive_parent_dates(std::iter::once(&plan.tasks[index])),
    };
    due.or(start)
}

/// Returns the `precedes` relations that Redmine would reject: those on a cycle, or between a task and its
/// ancestor.
pub fn find_circular_relations(plan: &Plan) -> Vec<TaskRelation> {
    let (_, component_ids) =
        EventGraph::build_rescheduling_graph(plan, ParentDateMode::Derived).sort_events_into_components();
    let mut circular_relations = Vec::new();
    for relation in &plan.relations {
        if relation.kind != TaskRelationKind::Blocks
            && let Some(predecessor_index) = plan.find_task_index(relation.predecessor_id)
            && let Some(successor_index) = plan.find_task_index(relation.successor_id)
            && component_ids[get_finish_event(predecessor_index)]
                == component_ids[get_start_event(successor_index)]
        {
            circular_relations.push(*relation);
        }
    }
    circular_relations
}

/// The effects of a batch of writes that determine their order.
#[derive(Clone, Copy, Default)]
pub struct WriteEffects {
    pub changes_dates: bool,
    pub closes_issues: bool,
    pub reopens_issues: bool,
}

/// Sorts `ids` with predecessors, blockers and subtasks first.
/// For a batch that only reopens, parents come first.
pub fn compute_write_order(plan: &Plan, ids: &BTreeSet<u64>, effects: WriteEffects) -> Vec<u64> {
    let all_ids: BTreeSet<u64> = ids.iter().copied().chain(plan.tasks.iter().map(|task| task.id)).collect();
    let sorted_ids = Vec::from_iter(all_ids);
    let graph = EventGraph::from_issue_ids(plan, &sorted_ids).filter_edges(|edge| match edge.kind {
        EdgeKind::Precedes(_) => effects.changes_dates,
        EdgeKind::Blocks => effects.closes_issues,
        EdgeKind::Duration | EdgeKind::ParentStart | EdgeKind::SubtaskFinish => true,
    });
    // Start events put a parent before its subtasks, and finish events put it after them.
    let uses_finish_events = effects.changes_dates || effects.closes_issues || !effects.reopens_issues;
    let (events, _) = graph.sort_events_into_components();
    events
        .into_iter()
        .filter(|&event| is_finish_event(event) == uses_finish_events)
        .map(|event| sorted_ids[get_task_index(event)])
        .filter(|id| ids.contains(id))
        .collect()
}
