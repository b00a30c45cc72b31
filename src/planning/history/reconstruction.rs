//! Reconstructs the plan of a past date.

use jiff::civil::Date;

use super::model::PlanHistory;
use super::relations::has_relation_on_date;
use crate::planning::{Plan, Task};

impl PlanHistory {
    /// Returns the plan at the end of `date`.
    /// Version dates have no history, and deleted relations are not restored.
    pub fn reconstruct_plan(&self, current_plan: &Plan, date: Date) -> Plan {
        let mut past_plan =
            self.reconstruct_plan_without_relations(current_plan, current_plan.tasks.iter(), date);
        for relation in &current_plan.relations {
            let events = self.relation_events.get(&(relation.predecessor_id, relation.successor_id));
            if events.is_none_or(|events| has_relation_on_date(events, date))
                && past_plan.get_task(relation.predecessor_id).is_some()
                && past_plan.get_task(relation.successor_id).is_some()
            {
                past_plan.relations.push(*relation);
            }
        }
        self.revert_unjournaled_changes(current_plan, past_plan)
    }

    pub(super) fn reconstruct_plan_without_relations<'a>(
        &self,
        current_plan: &Plan,
        tasks: impl Iterator<Item = &'a Task>,
        date: Date,
    ) -> Plan {
        let past_tasks = tasks.filter_map(|task| self.reconstruct_task(task, date)).collect();
        self.recompute_derived_parents(
            current_plan,
            Plan::new(past_tasks, vec![], current_plan.team.clone(), date),
        )
    }

    fn reconstruct_task(&self, current_task: &Task, date: Date) -> Option<Task> {
        let Some(issue_history) = self.issue_histories.get(&current_task.id) else {
            return Some(current_task.clone());
        };
        if issue_history.created_date > date {
            return None;
        }
        match issue_history.previous_states.iter().find(|(change_date, _)| *change_date > date) {
            Some((_, past_task)) => Some(Task {
                spent_hours: current_task.spent_hours,
                is_external: current_task.is_external,
                ..past_task.clone()?
            }),
            None => Some(current_task.clone()),
        }
    }
}
