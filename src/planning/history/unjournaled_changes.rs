//! Redmine reschedules some issues without a journal. This module finds them and estimates their past dates.

use std::collections::HashMap;

use jiff::civil::Date;

use super::model::{IssueHistory, PlanHistory};
use crate::planning::dependency_graph::events::{
    EventGraph, get_finish_event, get_start_event, is_finish_event,
};
use crate::planning::rescheduling::{compute_earliest_starts, has_writable_dates};
use crate::planning::what_if::enforce_relations;
use crate::planning::{ParentDateMode, Plan, TaskRelationKind};
use crate::util::dates::add_days;

/// Subtracting this many days gives a date that is earlier than any relation requires.
const LOWER_BOUND_OFFSET_DAYS: i64 = 3650;

/// The changes to `current_plan` after `date`. All indexes refer to `current_plan`.
struct ChangeAnalysis<'a> {
    history: &'a PlanHistory,
    current_plan: &'a Plan,
    date: Date,
}

impl ChangeAnalysis<'_> {
    fn get_history_if_updated(&self, index: usize) -> Option<&IssueHistory> {
        self.history.get_history_if_updated_after(self.current_plan.tasks[index].id, self.date)
    }

    fn has_been_parent(&self, index: usize) -> bool {
        !self.current_plan.tasks[index].is_leaf()
            || self
                .get_history_if_updated(index)
                .is_some_and(|issue_history| issue_history.last_subtask_change_date > Some(self.date))
    }

    fn has_derived_dates(&self, index: usize) -> bool {
        self.history.parent_date_mode == ParentDateMode::Derived && self.has_been_parent(index)
    }

    fn has_relation_on_derived_parent(&self) -> bool {
        self.current_plan
            .relations
            .iter()
            .filter(|relation| relation.kind != TaskRelationKind::Blocks)
            .flat_map(|relation| [relation.predecessor_id, relation.successor_id])
            .filter_map(|id| self.current_plan.find_task_index(id))
            .any(|index| self.has_derived_dates(index))
    }

    /// Returns, for each event, whether it may have moved without a journal.
    /// That applies to a move that originates at or passes through a derived parent, and to every move that
    /// it causes.
    fn detect_possible_unjournaled_date_changes(&self) -> Vec<bool> {
        let graph = EventGraph::build_rescheduling_graph(self.current_plan, self.history.parent_date_mode);
        let has_parent_relation = self.has_relation_on_derived_parent();
        let mut is_rescheduled = vec![false; graph.event_count];
        let mut is_unjournaled = vec![false; graph.event_count];
        for index in 0..self.current_plan.tasks.len() {
            let Some(issue_history) = self.get_history_if_updated(index) else { continue };
            is_rescheduled[get_start_event(index)] =
                issue_history.added_predecessors.iter().any(|&(added_date, _)| added_date > self.date);
            is_unjournaled[get_start_event(index)] = issue_history.last_detached_date > Some(self.date)
                && (has_parent_relation || self.has_derived_dates(index));
            is_unjournaled[get_finish_event(index)] = self.has_derived_dates(index);
        }
        for edge in graph.into_sorted_edges() {
            let may_source_have_moved = self.get_history_if_updated(edge.get_source_index()).is_some()
                || self.current_plan.tasks[edge.get_source_index()].is_external;
            if may_source_have_moved && self.get_history_if_updated(edge.get_target_index()).is_some() {
                let is_target_start = !is_finish_event(edge.target_event);
                is_rescheduled[edge.target_event] |= is_finish_event(edge.source_event) && is_target_start;
                is_unjournaled[edge.target_event] |= is_unjournaled[edge.source_event]
                    || (is_rescheduled[edge.source_event] && is_target_start);
            }
        }
        is_unjournaled
    }
}

impl PlanHistory {
    /// Returns the ids of the issues whose state in `past_plan` may be incorrect because of unjournaled
    /// changes.
    pub fn find_possibly_unjournaled_issue_ids(&self, current_plan: &Plan, past_plan: &Plan) -> Vec<u64> {
        let date = past_plan.today;
        let analysis = ChangeAnalysis { history: self, current_plan, date };
        let is_unjournaled = analysis.detect_possible_unjournaled_date_changes();
        let mut uncertain_ids = Vec::new();
        for (index, task) in current_plan.tasks.iter().enumerate() {
            let Some(issue_history) = analysis.get_history_if_updated(index) else { continue };
            let Some(past_task) = past_plan.get_task(task.id) else { continue };
            // Adding the first subtask overwrites the dates and the progress.
            let became_parent = past_task.is_leaf() && analysis.has_been_parent(index);
            let may_have_moved =
                is_unjournaled[get_start_event(index)] || issue_history.unjournaled_change_date > Some(date);
            if became_parent || (may_have_moved && has_writable_dates(past_task, self.parent_date_mode)) {
                uncertain_ids.push(task.id);
            }
        }
        uncertain_ids
    }

    /// Redmine moves a successor to the earliest start that its relations allow. A task that is at its
    /// earliest start in `current_plan` is assumed to have been at its earliest start in `past_plan`, unless
    /// a journal set a later one.
    /// Without this, a phase that delayed the next phase would show no slip.
    pub(super) fn revert_unjournaled_changes(&self, current_plan: &Plan, past_plan: Plan) -> Plan {
        let journaled_starts = self.find_rescheduled_task_journaled_starts(current_plan, &past_plan);
        if journaled_starts.is_empty() {
            return past_plan;
        }
        let min_date = add_days(past_plan.today, -LOWER_BOUND_OFFSET_DAYS);
        let min_bounds = journaled_starts.keys().map(|&id| (id, min_date)).collect();
        let earliest_plan = self.reschedule_from_lower_bounds(current_plan, past_plan.clone(), &min_bounds);
        // A task whose earliest start is the same in both plans has not been moved.
        let lower_bounds = journaled_starts
            .into_iter()
            .filter(|&(id, _)| get_start_date(&earliest_plan, id) != get_start_date(current_plan, id))
            .map(|(id, journaled_start)| (id, journaled_start.unwrap_or(min_date)))
            .collect();
        self.reschedule_from_lower_bounds(current_plan, past_plan, &lower_bounds)
    }

    /// Moves each issue in `lower_bounds` to the earliest start, on or after its bound, that its relations
    /// allow.
    fn reschedule_from_lower_bounds(
        &self,
        current_plan: &Plan,
        mut past_plan: Plan,
        lower_bounds: &HashMap<u64, Date>,
    ) -> Plan {
        let calendar = past_plan.get_calendar().to_calendar_without_holidays();
        let mut shifted_plan = past_plan.clone();
        for task in &mut shifted_plan.tasks {
            if let Some(&lower_bound) = lower_bounds.get(&task.id)
                && let Some(start) = task.start_date
            {
                let workday_count =
                    calendar.get_workday_index(lower_bound) - calendar.get_workday_index(start);
                (task.start_date, task.due_date) =
                    calendar.shift_dates(task.start_date, task.due_date, workday_count);
            }
        }
        let shifted_plan = self.recompute_derived_parents(current_plan, shifted_plan);
        let rescheduled_plan = enforce_relations(&shifted_plan, self.parent_date_mode, |task| {
            lower_bounds.contains_key(&task.id)
        });
        for (task, rescheduled_task) in past_plan.tasks.iter_mut().zip(rescheduled_plan.tasks) {
            if lower_bounds.contains_key(&task.id) {
                task.start_date = rescheduled_task.start_date;
                task.due_date = rescheduled_task.due_date;
            }
        }
        self.recompute_derived_parents(current_plan, past_plan).recompute_rollups()
    }

    /// Returns the issues that Redmine may have rescheduled since `past_plan`, each with its last journaled
    /// start.
    fn find_rescheduled_task_journaled_starts(
        &self,
        current_plan: &Plan,
        past_plan: &Plan,
    ) -> HashMap<u64, Option<Date>> {
        let uncertain_ids = self.find_possibly_unjournaled_issue_ids(current_plan, past_plan);
        let mut journaled_starts = HashMap::new();
        if uncertain_ids.is_empty() {
            return journaled_starts;
        }
        let current_earliest_starts = compute_earliest_starts(current_plan, self.parent_date_mode);
        let past_earliest_starts = compute_earliest_starts(past_plan, self.parent_date_mode);
        for id in uncertain_ids {
            let Some(current_index) = current_plan.find_task_index(id) else { continue };
            let Some(past_index) = past_plan.find_task_index(id) else { continue };
            let Some(issue_history) = self.issue_histories.get(&id) else { continue };
            let current_task = &current_plan.tasks[current_index];
            let Some(start) = current_task.start_date else { continue };
            let is_set_by_relations = current_earliest_starts[current_index] == Some(start)
                && past_earliest_starts[past_index].is_some();
            // A journal explains the current start if `past_plan` has a different one, or if the journal set
            // it.
            let is_unexplained = past_plan.tasks[past_index].start_date == Some(start)
                && issue_history.journaled_start_date != Some(start);
            if current_task.is_leaf() && is_set_by_relations && is_unexplained {
                journaled_starts.insert(id, issue_history.journaled_start_date);
            }
        }
        journaled_starts
    }
}

fn get_start_date(plan: &Plan, id: u64) -> Option<Date> {
    plan.get_task(id)?.start_date
}
