//! The history of a plan, as read from the journals.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use jiff::civil::Date;

use super::relations::RelationEvent;
use crate::planning::model::rollup::update_derived_parents;
use crate::planning::{ParentDateMode, Plan, Task, TaskState};

/// The histories of the issues that changed in the loaded period. All other issues are unchanged.
pub struct PlanHistory {
    pub issue_histories: HashMap<u64, IssueHistory>,
    pub parent_date_mode: ParentDateMode,
    /// Chronological events by `(predecessor_id, successor_id)`.
    /// A relation without events has always existed.
    pub relation_events: HashMap<(u64, u64), Vec<(Date, RelationEvent)>>,
}

#[derive(Clone, Default)]
pub struct IssueHistory {
    pub created_date: Date,
    pub updated_date: Date,
    /// Each change date, ascending, with the state before it.
    /// The state is `None` if the issue was in another project.
    pub previous_states: Vec<(Date, Option<Task>)>,
    /// A change without a journal occurred on or before this date.
    pub unjournaled_change_date: Option<Date>,
    /// The new value in the last journal that changed the start date.
    pub journaled_start_date: Option<Date>,
    /// The date and the predecessor id of each added relation.
    pub added_predecessors: Vec<(Date, u64)>,
    /// The last date on which a predecessor was removed or the parent changed.
    pub last_detached_date: Option<Date>,
    /// The last date on which a subtask was added or removed.
    pub last_subtask_change_date: Option<Date>,
    /// All status changes, in chronological order.
    pub status_changes: Vec<StatusChange>,
    pub created_at: Timestamp,
}

#[derive(Clone, Copy)]
pub struct StatusChange {
    pub changed_at: Timestamp,
    pub date: Date,
    pub old_status_id: u64,
    pub old_state: TaskState,
    pub new_state: TaskState,
}

impl IssueHistory {
    /// Whether the issue existed on `date` and its `TaskState` has not changed since.
    fn has_constant_state_since(&self, date: Date) -> bool {
        self.created_date <= date
            && self
                .status_changes
                .iter()
                .all(|change| change.date <= date || change.old_state == change.new_state)
    }
}

impl PlanHistory {
    /// Returns the history of the `tasks` in `project_ids`.
    /// An issue counts as absent while it was in another project.
    pub fn filter_by_projects(&self, project_ids: &HashSet<u64>, tasks: &[Task]) -> Self {
        let mut issue_histories = HashMap::new();
        for task in tasks.iter().filter(|task| project_ids.contains(&task.project_id)) {
            let Some(mut issue_history) = self.issue_histories.get(&task.id).cloned() else { continue };
            for (_, state) in &mut issue_history.previous_states {
                state.take_if(|past_task| !project_ids.contains(&past_task.project_id));
            }
            issue_histories.insert(task.id, issue_history);
        }
        Self {
            issue_histories,
            parent_date_mode: self.parent_date_mode,
            relation_events: self.relation_events.clone(),
        }
    }

    /// Returns the issues that existed on `date`, possibly in another project, and whose state has not
    /// changed since.
    pub fn find_ids_with_unchanged_state(&self, date: Date) -> HashSet<u64> {
        self.issue_histories
            .iter()
            .filter(|(_, issue_history)| issue_history.has_constant_state_since(date))
            .map(|(&id, _)| id)
            .collect()
    }

    /// Whether the predecessor or the successor was created after `date`.
    pub fn has_relation_issue_created_after(
        &self,
        (predecessor_id, successor_id): (u64, u64),
        date: Date,
    ) -> bool {
        [predecessor_id, successor_id]
            .iter()
            .filter_map(|id| self.issue_histories.get(id))
            .any(|issue_history| issue_history.created_date > date)
    }

    /// Returns the history of issue `id` if the issue was updated after `date`.
    pub(super) fn get_history_if_updated_after(&self, id: u64, date: Date) -> Option<&IssueHistory> {
        self.issue_histories.get(&id).filter(|issue_history| issue_history.updated_date > date)
    }

    /// Derives the dates and progress of the parents in `past_plan` that were updated after its date.
    pub(super) fn recompute_derived_parents(&self, current_plan: &Plan, mut past_plan: Plan) -> Plan {
        let date = past_plan.today;
        let has_updates =
            update_derived_parents(&mut past_plan, current_plan, self.parent_date_mode, |task| {
                self.get_history_if_updated_after(task.id, date).is_some()
            });
        if has_updates { past_plan.recompute_rollups() } else { past_plan }
    }
}
