//! Manually calculated schedules.

use super::builders::*;
use crate::planning::scheduler::{SchedulingGoal, UnscheduledReason};
use crate::planning::{Plan, Task, TaskState};

/// Levels `plan`, and returns the result of `list_task_days`.
fn list_leveled_days(plan: &Plan) -> Vec<(i8, i8)> {
    list_task_days(&run_scheduler(plan, SchedulingGoal::Level, &[], &[]).plan)
}

#[test]
fn leveling_moves_lower_priority_task_and_minimizes_changes() {
    let urgent_task = Task { priority_id: 1, ..assign_work(1, 40.0, build_task(2, 3, 7)) };
    let plan = build_plan(
        vec![
            assign_work(1, 40.0, build_task(1, 3, 7)),
            urgent_task,
            assign_work(1, 40.0, build_task(3, 10, 14)),
        ],
        vec![],
    );
    assert_eq!(list_leveled_days(&plan), [(17, 21), (3, 7), (10, 14)]);
}

#[test]
fn earliest_goal_starts_critical_chain_first_and_assigns_unassigned_tasks() {
    let unassigned_task = Task { estimated_hours: Some(8.0), ..build_undated_task(4) };
    let tasks = vec![
        assign_work(1, 16.0, build_task(1, 3, 4)),
        assign_work(1, 8.0, build_task(2, 20, 28)),
        assign_work(2, 16.0, build_undated_task(3)),
        unassigned_task,
        build_undated_task(5),
    ];
    let proposal = run_scheduler(
        &build_plan(tasks, vec![build_precedes_relation(2, 3, 0)]),
        SchedulingGoal::Earliest,
        &[build_assignee(1), build_assignee(2)],
        &[],
    );
    assert_eq!(list_task_days(&proposal.plan), [(4, 5), (3, 3), (4, 5), (3, 3), (0, 0)]);
    assert_eq!(
        (proposal.plan.tasks[3].get_assignee_id(), proposal.unscheduled_reasons[&4]),
        (Some(2), UnscheduledReason::NoEstimateOrDuration)
    );
}

#[test]
fn leveling_pins_task_when_moving_it_would_reschedule_closed_issue() {
    let closed_task = Task { state: TaskState::Done, ..build_task(3, 10, 11) };
    let tasks = vec![
        Task { priority_id: 1, ..assign_work(1, 40.0, build_task(1, 3, 7)) },
        assign_work(1, 40.0, build_task(2, 3, 7)),
        closed_task,
    ];
    let relations = vec![build_precedes_relation(2, 3, 0)];
    assert_eq!(
        list_leveled_days(&build_plan(tasks.clone(), relations.clone())),
        [(10, 14), (3, 7), (10, 11)]
    );
    let proposal = run_scheduler(&build_plan_on_day(5, tasks, relations), SchedulingGoal::Level, &[], &[]);
    assert_eq!(
        (list_task_days(&proposal.plan), proposal.unscheduled_reasons[&1]),
        (vec![(12, 18), (3, 7), (10, 11)], UnscheduledReason::PinnedBy(3))
    );
}

#[test]
fn leveling_extends_task_for_low_external_load_and_defers_it_for_high_load() {
    let plan = build_plan(vec![assign_work(1, 24.0, build_undated_task(1))], vec![]);
    for (external_hours, expected_days) in [(20.0, (3, 6)), (60.0, (17, 19))] {
        let external_plan = build_plan(vec![assign_work(1, external_hours, build_task(9, 3, 14))], vec![]);
        let proposal = run_scheduler(&plan, SchedulingGoal::Level, &[], &external_plan.tasks);
        assert_eq!(list_task_days(&proposal.plan), [expected_days]);
    }
}

#[test]
fn leveling_changes_nothing_when_task_overlaps_background_task() {
    let plan = build_plan(
        vec![assign_work(1, 20.0, build_task(1, 3, 31)), assign_work(1, 6.0, build_task(2, 10, 10))],
        vec![],
    );
    assert_eq!(run_scheduler(&plan, SchedulingGoal::Level, &[], &[]).changed_indexes, [0; 0]);
}

#[test]
fn leveling_distributes_in_progress_group_tasks_and_adds_no_assignee() {
    let mut team = build_team();
    team.add_group(9, vec![1, 2, 3]);
    let tasks =
        (1..=3).map(|id| Task { done_ratio: 50, ..assign_work(9, 80.0, build_task(id, 3, 7)) }).collect();
    assert_eq!(list_leveled_days(&Plan::new(tasks, vec![], team, build_march_date(3))), [(3, 7); 3]);

    let unassigned_task = Task { done_ratio: 50, estimated_hours: Some(80.0), ..build_task(1, 3, 7) };
    let plan = build_plan_on_day(3, vec![unassigned_task, assign_work(1, 40.0, build_task(2, 3, 7))], vec![]);
    let proposal = run_scheduler(&plan, SchedulingGoal::Level, &[build_assignee(1)], &[]);
    assert_eq!(list_task_days(&proposal.plan), [(3, 7); 2]);
}
