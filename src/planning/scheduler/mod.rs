//! Proposes new dates from the remaining effort, the relations and each user's availability.
//!
//! A day is a workday index of the company calendar. Relations are interpreted as Redmine enforces them, so
//! that it accepts every proposed date. `problem_builder` translates the plan, `list_scheduling` places the
//! nodes in a fixed order, `resource_leveling` and `makespan` select that order, and `date_mapping`
//! translates the result back.

mod date_mapping;
mod input;
mod job;
mod list_scheduling;
mod makespan;
mod precedence;
mod problem;
mod problem_builder;
mod reservations;
mod resource_leveling;
mod tabu;
mod worker;

use std::collections::BTreeMap;

pub use self::input::{SchedulerInput, SchedulingGoal};
use self::list_scheduling::ListSchedule;
use self::problem::SchedulingProblem;
pub use self::problem::UnscheduledReason;
use self::problem_builder::{SchedulingOverrides, build_problem};
use super::Plan;
use super::selection::TaskSelection;
use crate::util::sort::IndirectSort;

pub struct ScheduleProposal {
    /// The plan with the proposed dates. Task indexes equal those of the input plan.
    pub plan: Plan,
    /// The indexes of the changed tasks, including parents, sorted by new start date.
    pub changed_indexes: Vec<usize>,
    /// By task index.
    pub unscheduled_reasons: BTreeMap<usize, UnscheduledReason>,
}

pub fn propose_schedule(plan: &Plan, input: &SchedulerInput) -> ScheduleProposal {
    let (problem, initial_schedule) = schedule_preserving_fixed_tasks(plan, input);
    let schedule = match input.goal {
        SchedulingGoal::Level => initial_schedule,
        SchedulingGoal::Earliest => makespan::minimize_makespan(&problem, initial_schedule),
    };
    let new_plan = date_mapping::build_plan_from_schedule(plan, input, &problem, &schedule);
    let mut changed_indexes = Vec::new();
    for (index, new_task) in new_plan.tasks.iter().enumerate() {
        let old_task = &plan.tasks[index];
        if old_task.has_different_dates(new_task) || old_task.assignee != new_task.assignee {
            changed_indexes.push(index);
        }
    }
    changed_indexes.sort_indirectly_by_key(|&index| (new_plan.tasks[index].start_date, index));
    ScheduleProposal { plan: new_plan, changed_indexes, unscheduled_reasons: problem.unscheduled_reasons }
}

/// Redmine postpones any successor, and rejects moving it back. So the predecessors of a violated fixed task
/// first get the highest priority and, if it is still violated, are pinned to their planned dates.
fn schedule_preserving_fixed_tasks(plan: &Plan, input: &SchedulerInput) -> (SchedulingProblem, ListSchedule) {
    let selection = TaskSelection::new(plan, input.filter);
    let mut overrides = SchedulingOverrides::default();
    loop {
        let problem = build_problem(&selection, input, &overrides);
        let schedule = match input.goal {
            SchedulingGoal::Level => resource_leveling::build_leveled_schedule(&problem),
            SchedulingGoal::Earliest => makespan::build_initial_schedule(&problem),
        };
        let conflicts = problem.find_movable_predecessors(&schedule.find_violated_fixed_nodes(&problem));
        if conflicts.is_empty() {
            return (problem, schedule);
        }
        let are_all_urgent = conflicts.iter().all(|(index, _)| overrides.urgent_indexes.contains(index));
        for (index, fixed_index) in conflicts {
            if are_all_urgent {
                overrides.pinning_ids_by_index.insert(index, plan.tasks[fixed_index].id);
            } else {
                overrides.urgent_indexes.insert(index);
            }
        }
    }
}
