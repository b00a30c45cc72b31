//! Builders of the tasks and plans that the tests share.

use std::collections::HashMap;

use jiff::civil::{Date, date};

use crate::planning::analysis::PlanAnalysis;
use crate::planning::scheduler::{ScheduleProposal, SchedulerInput, SchedulingGoal, propose_schedule};
use crate::planning::selection::{TaskFilter, TaskSelection};
use crate::planning::{Calendar, ParentDateMode, Plan, Task, TaskRelation, TaskRelationKind, Team};
use crate::util::dates::add_days;

pub const MONDAY_TO_FRIDAY: [bool; 7] = [true, true, true, true, true, false, false];

/// Returns a date in March 2031. Day 3 is a Monday.
pub fn build_march_date(day: i8) -> Date {
    date(2031, 3, day)
}

pub fn build_undated_task(id: u64) -> Task {
    Task { id, ..Task::default() }
}

pub fn build_task(id: u64, start_day: i8, due_day: i8) -> Task {
    Task {
        start_date: Some(build_march_date(start_day)),
        due_date: Some(build_march_date(due_day)),
        ..build_undated_task(id)
    }
}

pub fn build_precedes_relation(predecessor_id: u64, successor_id: u64, delay: i32) -> TaskRelation {
    TaskRelation { predecessor_id, successor_id, kind: TaskRelationKind::Precedes(delay) }
}

pub fn build_blocks_relation(predecessor_id: u64, successor_id: u64) -> TaskRelation {
    TaskRelation { predecessor_id, successor_id, kind: TaskRelationKind::Blocks }
}

/// The name of user 1 is "P1", and so on.
pub fn build_assignee(user_id: u64) -> (u64, String) {
    (user_id, format!("P{user_id}"))
}

pub fn assign_work(user_id: u64, hours: f64, task: Task) -> Task {
    Task { assignee: Some(build_assignee(user_id)), estimated_hours: Some(hours), ..task }
}

pub fn set_parent(parent_id: u64, task: Task) -> Task {
    Task { parent_id: Some(parent_id), ..task }
}

pub fn build_team() -> Team {
    Team::new(Calendar::new(MONDAY_TO_FRIDAY, []), 8.0)
}

pub fn build_plan(tasks: Vec<Task>, relations: Vec<TaskRelation>) -> Plan {
    build_plan_on_day(1, tasks, relations)
}

pub fn build_plan_on_day(day: i8, tasks: Vec<Task>, relations: Vec<TaskRelation>) -> Plan {
    Plan::new(tasks, relations, build_team(), build_march_date(day))
}

pub fn select_all_tasks(plan: &Plan) -> TaskSelection<'_> {
    TaskSelection::new(plan, TaskFilter::default())
}

pub fn analyze_plan(plan: &Plan) -> PlanAnalysis<'_> {
    PlanAnalysis::new(plan, TaskFilter::default(), &[])
}

pub fn run_scheduler(
    plan: &Plan,
    goal: SchedulingGoal,
    candidate_assignees: &[(u64, String)],
    external_tasks: &[Task],
) -> ScheduleProposal {
    let input = SchedulerInput {
        goal,
        filter: TaskFilter::default(),
        start_date: plan.today,
        candidate_assignees,
        priority_ids: &[0, 1],
        initial_status_by_tracker: &HashMap::new(),
        external_tasks,
        parent_date_mode: ParentDateMode::Derived,
    };
    propose_schedule(plan, &input)
}

/// The plan is acyclic: relations lead from earlier to later generated tasks, and each subtree is generated
/// contiguously.
pub fn generate_random_plan(rng: &mut fastrand::Rng) -> Plan {
    let holidays = (0..rng.usize(..4)).map(|_| add_days(build_march_date(3), rng.i64(0..30)));
    let calendar = Calendar::new(MONDAY_TO_FRIDAY, holidays);
    let mut ids: Vec<u64> = (1..=rng.u64(2..16)).collect();
    rng.shuffle(&mut ids);
    let mut tasks: Vec<Task> = Vec::new();
    for id in ids {
        let start_index = calendar.get_workday_index(build_march_date(3)) + rng.i64(0..8);
        let parent_id = match tasks.last() {
            Some(previous) if rng.u8(..3) == 0 => Some(previous.parent_id.unwrap_or(previous.id)),
            _ => None,
        };
        let start_date = Some(calendar.get_workday_date(start_index));
        let due_date = Some(calendar.get_workday_date(start_index + rng.i64(0..5)));
        tasks.push(Task { id, parent_id, start_date, due_date, ..Task::default() });
    }
    let parent_ids: Vec<u64> = tasks.iter().filter_map(|task| task.parent_id).collect();
    for parent in tasks.iter_mut().filter(|task| parent_ids.contains(&task.id)) {
        parent.start_date = None;
        parent.due_date = None;
    }
    let mut relations = Vec::new();
    for (index, predecessor) in tasks.iter().enumerate() {
        for successor in tasks[index + 1..].iter().filter(|task| task.parent_id != Some(predecessor.id)) {
            match rng.u8(..12) {
                0 | 1 => {
                    relations.push(build_precedes_relation(predecessor.id, successor.id, rng.i32(-2..4)))
                }
                2 => relations.push(build_blocks_relation(predecessor.id, successor.id)),
                _ => {}
            }
        }
    }
    Plan::new(tasks, relations, Team::new(calendar, 8.0), build_march_date(1))
}

/// Returns the day of the month of each task's start date and due date, or 0 for a missing date.
pub fn list_task_days(plan: &Plan) -> Vec<(i8, i8)> {
    plan.tasks
        .iter()
        .map(|task| (task.start_date.map_or(0, Date::day), task.due_date.map_or(0, Date::day)))
        .collect()
}
