//! Translates a `ListSchedule` back into the dates and assignees of a plan.

use jiff::civil::Date;

use super::input::SchedulerInput;
use super::job::WorkdaySpan;
use super::list_scheduling::ListSchedule;
use super::problem::{SchedulingNodeKind, SchedulingProblem};
use crate::planning::model::parent_dates::derive_parent_dates;
use crate::planning::{Plan, Task};

pub fn build_plan_from_schedule(
    plan: &Plan,
    input: &SchedulerInput,
    problem: &SchedulingProblem,
    schedule: &ListSchedule,
) -> Plan {
    let mut new_plan = plan.clone();
    for index in plan.list_indexes_top_down().into_iter().rev() {
        let node = &problem.nodes[index];
        let old_task = &plan.tasks[index];
        let (start_date, due_date) = match (&node.kind, schedule.spans[index]) {
            (SchedulingNodeKind::DerivedParent, _) if has_moved_subtask(plan, &new_plan, old_task.id) => {
                compute_parent_dates(plan, &new_plan, old_task)
            }
            (SchedulingNodeKind::Floating, Some(span)) if Some(span) != node.planned_span => {
                let (start, due) = convert_span_to_dates(plan, input, old_task, span);
                (Some(start), old_task.due_date.and(Some(due)))
            }
            (
                SchedulingNodeKind::Job(_)
                | SchedulingNodeKind::InProgress(_)
                | SchedulingNodeKind::IndependentParent(_),
                Some(span),
            ) => {
                let (start, due) = convert_span_to_dates(plan, input, old_task, span);
                let omits_start_date = node.is_job()
                    && old_task.start_date.is_none()
                    && span.end - span.start == 1
                    && Some(span) == node.planned_span;
                (if omits_start_date { None } else { Some(start) }, Some(due))
            }
            _ => continue,
        };
        let new_task = &mut new_plan.tasks[index];
        new_task.start_date = start_date;
        new_task.due_date = due_date;
        if let Some(worker_index) = schedule.worker_indexes[index]
            && new_task.assignee.is_none()
        {
            let user_id = problem.workers[worker_index].user_id;
            new_task.assignee = input.candidate_assignees.iter().find(|(id, _)| *id == user_id).cloned();
        }
    }
    new_plan.recompute_rollups()
}

fn has_moved_subtask(old_plan: &Plan, new_plan: &Plan, parent_id: u64) -> bool {
    old_plan
        .iter_subtask_indexes(parent_id)
        .any(|index| old_plan.tasks[index].has_different_dates(&new_plan.tasks[index]))
}

/// An old date that the visible subtasks do not explain comes from a hidden subtask, so the new range
/// includes it.
fn compute_parent_dates(old_plan: &Plan, new_plan: &Plan, old_parent: &Task) -> (Option<Date>, Option<Date>) {
    let (old_start, old_due) = derive_parent_dates(old_plan.iter_subtasks(old_parent.id));
    let (new_start, new_due) = derive_parent_dates(new_plan.iter_subtasks(old_parent.id));
    let hidden_start = old_parent.start_date.filter(|&date| Some(date) != old_start);
    let hidden_due = old_parent.due_date.filter(|&date| Some(date) != old_due);
    (new_start.into_iter().chain(hidden_start).min(), new_due.max(hidden_due))
}

/// A planned date on a weekend is retained if its workday index is unchanged.
/// The exception is the start of a successor, which Redmine never puts on a weekend.
fn convert_span_to_dates(
    plan: &Plan,
    input: &SchedulerInput,
    task: &Task,
    span: WorkdaySpan,
) -> (Date, Date) {
    let calendar = plan.get_calendar();
    let start = match task.start_date {
        Some(date)
            if calendar.get_workday_index(date) == span.start
                && !is_upcoming_holiday(plan, input, date)
                && !plan.has_dependencies(task) =>
        {
            date
        }
        _ => calendar.get_workday_date(span.start),
    };
    let due = match task.due_date {
        Some(date)
            if calendar.get_finish_workday_index(date) == span.end - 1
                && !is_upcoming_holiday(plan, input, date)
                && date >= start =>
        {
            date
        }
        _ => calendar.get_workday_date(span.end - 1),
    };
    (start, due)
}

fn is_upcoming_holiday(plan: &Plan, input: &SchedulerInput, date: Date) -> bool {
    date >= input.start_date && plan.get_calendar().is_holiday(date)
}
