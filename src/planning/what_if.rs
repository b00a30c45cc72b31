//! Applies hypothetical changes to a plan, and reschedules successors as Redmine would.

use jiff::civil::Date;

use super::dependency_graph::events::{EventGraph, get_task_index, is_finish_event};
use super::model::parent_dates::derive_parent_dates;
use super::rescheduling::has_writable_dates;
use super::{Calendar, ParentDateMode, Plan, Task, TaskRelationKind, TaskState};
use crate::util::error::{Result, build_validation_error};

pub enum ScenarioChange {
    /// Delays the due date by `days` workdays.
    Slip {
        issue_id: u64,
        days: i64,
    },
    Reassignment {
        issue_id: u64,
        assignee: (u64, String),
    },
    /// Drops the issue and its descendants.
    Drop {
        issue_id: u64,
    },
    Absence {
        user_id: u64,
        dates: Vec<Date>,
    },
}

pub fn apply_scenario(
    plan: &Plan,
    changes: &[ScenarioChange],
    parent_date_mode: ParentDateMode,
) -> Result<Plan> {
    let mut scenario = plan.clone();
    let mut slipped_indexes = Vec::new();
    for change in changes {
        match change {
            &ScenarioChange::Slip { issue_id, days } => {
                let (index, mut finish_date) = require_slip_target(plan, issue_id, parent_date_mode)?;
                let task = &mut scenario.tasks[index];
                // Repeated slips of one task accumulate.
                if slipped_indexes.contains(&index) {
                    finish_date = task.due_date.unwrap_or(finish_date);
                }
                task.due_date = Some(plan.get_calendar().add_workdays(finish_date, days));
                slipped_indexes.push(index);
            }
            ScenarioChange::Reassignment { issue_id, assignee } => {
                scenario.tasks[require_open_task_index(plan, *issue_id)?].assignee = Some(assignee.clone());
            }
            ScenarioChange::Drop { issue_id } => {
                for index in plan.expand_to_descendants(vec![require_open_task_index(plan, *issue_id)?]) {
                    if plan.tasks[index].is_open() {
                        scenario.tasks[index].state = TaskState::Dropped;
                    }
                }
            }
            ScenarioChange::Absence { user_id, dates } => scenario.team.add_scenario_absence(*user_id, dates),
        }
    }
    let rescheduler = Rescheduler {
        plan,
        parent_date_mode,
        has_moved: &|tasks, index| tasks[index].has_different_dates(&plan.tasks[index]),
        is_movable: &|_| true,
    };
    rescheduler.reschedule_successors(&mut scenario.tasks);
    Ok(scenario.recompute_rollups())
}

/// Returns a copy of `plan` in which each task that satisfies `is_movable` starts no earlier than its
/// relations allow.
pub fn enforce_relations(
    plan: &Plan,
    parent_date_mode: ParentDateMode,
    is_movable: impl Fn(&Task) -> bool,
) -> Plan {
    let mut rescheduled_plan = plan.clone();
    let rescheduler =
        Rescheduler { plan, parent_date_mode, has_moved: &|_, _| true, is_movable: &is_movable };
    rescheduler.reschedule_successors(&mut rescheduled_plan.tasks);
    rescheduled_plan.recompute_rollups()
}

/// Returns the index and the finish date of the task that a slip of `issue_id` delays.
fn require_slip_target(
    plan: &Plan,
    issue_id: u64,
    parent_date_mode: ParentDateMode,
) -> Result<(usize, Date)> {
    let mut index = require_task_index(plan, issue_id)?;
    if parent_date_mode == ParentDateMode::Derived {
        // A derived parent finishes later only if its last subtask does.
        index = plan
            .iter_leaf_indexes(index)
            .filter(|&leaf_index| plan.tasks[leaf_index].is_open_with_own_duration())
            .max_by_key(|&leaf_index| plan.tasks[leaf_index].get_span().map(|(_, due)| due))
            .unwrap_or(index);
    }
    match plan.tasks[index].get_span() {
        Some((_, finish_date)) if plan.tasks[index].is_open() => Ok((index, finish_date)),
        _ => Err(build_validation_error(format!(
            "`what_if` names issue #{issue_id}, which is closed or has no dates, so it cannot slip."
        ))),
    }
}

fn require_open_task_index(plan: &Plan, issue_id: u64) -> Result<usize> {
    let index = require_task_index(plan, issue_id)?;
    if !plan.tasks[index].is_open() {
        return Err(build_validation_error(format!(
            "`what_if` names issue #{issue_id}, which is already closed."
        )));
    }
    Ok(index)
}

fn require_task_index(plan: &Plan, issue_id: u64) -> Result<usize> {
    plan.find_task_index(issue_id).ok_or_else(|| {
        build_validation_error(format!(
            "`what_if` names issue #{issue_id}, which is not in this project's schedule."
        ))
    })
}

struct Rescheduler<'a> {
    plan: &'a Plan,
    parent_date_mode: ParentDateMode,
    /// Whether the task at an index triggers the rescheduling of its successors and its parent.
    has_moved: &'a dyn Fn(&[Task], usize) -> bool,
    is_movable: &'a dyn Fn(&Task) -> bool,
}

impl Rescheduler<'_> {
    /// Postpones the successors of each moved task.
    /// Like Redmine, it also moves closed tasks and ignores holidays.
    /// Unlike Redmine, it never moves a task earlier to close a gap.
    fn reschedule_successors(&self, tasks: &mut [Task]) {
        let plan = self.plan;
        let weekday_calendar = plan.get_calendar().to_calendar_without_holidays();
        let mut earliest_starts: Vec<Option<Date>> = vec![None; tasks.len()];
        let (events, _) =
            EventGraph::build_rescheduling_graph(plan, self.parent_date_mode).sort_events_into_components();
        for event in events {
            let index = get_task_index(event);
            if !is_finish_event(event) {
                let inherited_start = plan
                    .find_parent_index(index)
                    .filter(|&parent_index| self.has_derived_dates(parent_index))
                    .and_then(|parent_index| earliest_starts[parent_index]);
                earliest_starts[index] =
                    self.compute_earliest_start(tasks, index, &weekday_calendar).max(inherited_start);
            } else if self.has_derived_dates(index) {
                self.update_parent_dates(tasks, index);
            } else if let Some(earliest_start) = earliest_starts[index]
                && (self.is_movable)(&tasks[index])
            {
                postpone_task(&mut tasks[index], earliest_start, &weekday_calendar);
            }
        }
    }

    fn has_derived_dates(&self, index: usize) -> bool {
        !has_writable_dates(&self.plan.tasks[index], self.parent_date_mode)
    }

    /// Considers only the predecessors that have moved.
    fn compute_earliest_start(
        &self,
        tasks: &[Task],
        index: usize,
        weekday_calendar: &Calendar,
    ) -> Option<Date> {
        let mut earliest_start = None;
        for relation in self.plan.iter_incoming_relations(tasks[index].id) {
            if let TaskRelationKind::Precedes(delay) = relation.kind
                && let Some(predecessor_index) = self.plan.find_task_index(relation.predecessor_id)
                && (self.has_moved)(tasks, predecessor_index)
                && let Some(finish_date) =
                    tasks[predecessor_index].due_date.or(tasks[predecessor_index].start_date)
            {
                earliest_start =
                    earliest_start.max(Some(weekday_calendar.compute_successor_start(finish_date, delay)));
            }
        }
        earliest_start
    }

    fn update_parent_dates(&self, tasks: &mut [Task], index: usize) {
        let subtask_indexes = self.plan.iter_subtask_indexes(tasks[index].id);
        if subtask_indexes.clone().any(|subtask_index| (self.has_moved)(tasks, subtask_index)) {
            let (start, due) =
                derive_parent_dates(subtask_indexes.map(|subtask_index| &tasks[subtask_index]));
            tasks[index].start_date = start;
            tasks[index].due_date = due.max(tasks[index].due_date);
        }
    }
}

fn postpone_task(task: &mut Task, earliest_start: Date, calendar: &Calendar) {
    let due_offset = match (task.start_date, task.due_date) {
        (Some(start), _) if start >= earliest_start => return,
        (Some(start), Some(due)) => calendar.get_workday_index(due) - calendar.get_workday_index(start),
        _ => 0,
    };
    let start = calendar.get_workday_date(calendar.get_workday_index(earliest_start));
    task.start_date = Some(start);
    task.due_date = Some(calendar.add_workdays(start, due_offset));
}
