//! Tests of the forecast and of what-if scenarios.

use jiff::civil::Date;

use super::builders::*;
use crate::planning::analysis::PlanAnalysis;
use crate::planning::what_if::{ScenarioChange, apply_scenario};
use crate::planning::{ParentDateMode, Plan, Task, TaskRelationKind, TaskState};

fn list_forecast_days(plan: &Plan) -> Vec<i8> {
    let analysis = analyze_plan(plan);
    plan.tasks.iter().map(|task| analysis.get_task_forecast_finish(task).map_or(0, Date::day)).collect()
}

#[test]
fn forecast_schedules_unfinished_work_from_today() {
    // Issue 1 has 5 days and is half done: ceil(2.5) = 3 remain, Wed 12 to Fri 14.
    // Issue 2 then starts on Mon 17 and needs its 2 days. Issue 3 is not due yet and keeps its date.
    let tasks = vec![
        Task { done_ratio: 50, ..build_task(1, 3, 7) },
        build_task(2, 10, 11),
        Task { done_ratio: 90, ..build_task(3, 3, 21) },
    ];
    assert_eq!(
        list_forecast_days(&build_plan_on_day(12, tasks, vec![build_precedes_relation(1, 2, 0)])),
        [14, 18, 21]
    );
}

#[test]
fn forecast_uses_remaining_hours_when_task_is_in_progress() {
    let tasks = vec![assign_work(1, 8.0, build_task(1, 3, 14)), assign_work(2, 16.0, build_task(2, 3, 7))];
    assert_eq!(list_forecast_days(&build_plan_on_day(12, tasks, vec![])), [14, 13]);
}

#[test]
fn forecast_books_earliest_deadline_first_and_backfills_other_tasks() {
    let task_without_due_date = Task { due_date: None, ..build_task(3, 3, 3) };
    let tasks = vec![
        assign_work(1, 64.0, build_task(1, 3, 14)),
        assign_work(1, 16.0, build_task(2, 5, 6)),
        assign_work(1, 8.0, task_without_due_date),
    ];
    assert_eq!(list_forecast_days(&build_plan(tasks, vec![])), [14, 6, 17]);
}

#[test]
fn forecast_uses_member_capacity_when_assignee_is_group() {
    let mut plan = build_plan(
        vec![assign_work(9, 100.0, build_task(1, 3, 7)), assign_work(1, 40.0, build_task(2, 3, 6))],
        vec![],
    );
    plan.team.add_group(9, vec![1, 2, 3]);
    // Two members are free from the 3rd and have 80 h that week. The remainder is booked on Monday the 10th.
    assert_eq!(list_forecast_days(&plan), [10, 7]);
}

#[test]
fn forecast_never_exceeds_user_capacity() {
    let mut rng = fastrand::Rng::with_seed(3);
    let mut capacity_limited_count = 0;
    for round in 0..400 {
        let mut plan = generate_random_plan(&mut rng);
        plan.today = build_march_date(rng.i8(1..15));
        for task in &mut plan.tasks {
            *task = assign_work(rng.u64(1..4), f64::from(rng.u8(..120)) / 3.0, task.clone());
            task.done_ratio = rng.u8(..4) * 30;
            if task.due_date.is_some() && rng.u8(..6) == 0 {
                task.due_date = None;
            }
        }
        plan.team.override_user_availability(
            2,
            Some(4.5),
            (0..rng.usize(..9)).map(|_| build_march_date(rng.i8(1..30))),
        );
        let plan = plan.recompute_rollups();
        let analysis = analyze_plan(&plan);
        capacity_limited_count += usize::from(analysis.find_limiting_assignee().is_some());
        for user_id in 1..4 {
            assert_user_capacity_suffices(&analysis, user_id, round);
        }
    }
    assert!(capacity_limited_count > 200, "capacity_limited_count is {capacity_limited_count}");
}

/// The inclusive date range in which `hours` must be worked.
struct WorkWindow {
    first_date: Date,
    last_date: Date,
    hours: f64,
}

fn build_work_window(analysis: &PlanAnalysis, task: &Task) -> WorkWindow {
    let plan = analysis.get_plan();
    let mut first_date = task.rollup.start_date.unwrap_or(plan.today).max(plan.today);
    for relation in plan.iter_ancestors(task).flat_map(|ancestor| plan.iter_incoming_relations(ancestor.id)) {
        if let TaskRelationKind::Precedes(delay) = relation.kind
            && let Some(finish_date) =
                analysis.get_task_forecast_finish(plan.get_task(relation.predecessor_id).unwrap())
        {
            first_date = first_date.max(plan.get_calendar().add_workdays(finish_date, 1 + i64::from(delay)));
        }
    }
    WorkWindow {
        first_date,
        last_date: analysis.get_task_forecast_finish(task).unwrap(),
        hours: task.get_remaining_hours().unwrap(),
    }
}

/// The windows are feasible if and only if no date range contains more hours than its capacity.
fn assert_user_capacity_suffices(analysis: &PlanAnalysis, user_id: u64, round: usize) {
    let plan = analysis.get_plan();
    let availability = plan.team.get_availability(Some(user_id));
    let windows: Vec<WorkWindow> = plan
        .tasks
        .iter()
        .filter(|task| task.get_assignee_id() == Some(user_id))
        .map(|task| build_work_window(analysis, task))
        .filter(|window| window.hours > 0.0)
        .collect();
    for &WorkWindow { first_date, .. } in &windows {
        for &WorkWindow { last_date, .. } in &windows {
            let contained_hours: Vec<f64> = windows
                .iter()
                .filter(|window| first_date <= window.first_date && window.last_date <= last_date)
                .map(|window| window.hours)
                .collect();
            // Each booking is rounded to the minute.
            let tolerance = contained_hours.len() as f64 / 120.0;
            let capacity = availability.compute_capacity_hours(first_date, last_date);
            assert!(
                contained_hours.iter().sum::<f64>() <= capacity + tolerance,
                "round {round}, user {user_id}"
            );
        }
    }
}

#[test]
fn slip_moves_subtasks_only_when_parent_dates_are_derived() {
    let tasks = vec![
        build_task(1, 3, 4),
        build_task(2, 5, 14),
        set_parent(2, build_task(3, 5, 6)),
        set_parent(2, build_task(4, 13, 14)),
    ];
    let plan = build_plan(tasks, vec![build_precedes_relation(1, 2, 0)]);
    for (parent_date_mode, expected_days) in [
        (ParentDateMode::Derived, [(3, 6), (7, 14), (7, 10), (13, 14)]),
        (ParentDateMode::Independent, [(3, 6), (7, 18), (5, 6), (13, 14)]),
    ] {
        let scenario =
            apply_scenario(&plan, &[ScenarioChange::Slip { issue_id: 1, days: 2 }], parent_date_mode)
                .unwrap();
        assert_eq!(list_task_days(&scenario), expected_days);
    }
}

#[test]
fn absence_delays_forecast_when_task_has_no_estimate() {
    let plan =
        build_plan(vec![Task { estimated_hours: None, ..assign_work(1, 0.0, build_task(1, 3, 7)) }], vec![]);
    let absence =
        ScenarioChange::Absence { user_id: 1, dates: vec![build_march_date(4), build_march_date(5)] };
    assert_eq!(
        list_forecast_days(&apply_scenario(&plan, &[absence], ParentDateMode::Derived).unwrap()),
        [11]
    );
}

#[test]
fn leave_delays_unestimated_task_when_it_covers_entire_span() {
    let mut plan =
        build_plan(vec![Task { estimated_hours: None, ..assign_work(1, 0.0, build_task(1, 3, 7)) }], vec![]);
    plan.team.override_user_availability(1, None, (3..=7).map(build_march_date));
    assert_eq!(
        (list_forecast_days(&plan), analyze_plan(&plan).find_limiting_assignee()),
        (vec![14], Some("P1"))
    );
}

#[test]
fn slip_applies_to_last_open_subtask_when_parent_is_derived() {
    let rejected = Task { state: TaskState::Dropped, ..set_parent(1, build_task(3, 3, 28)) };
    let plan = build_plan(vec![build_task(1, 3, 28), set_parent(1, build_task(2, 3, 4)), rejected], vec![]);
    let scenario =
        apply_scenario(&plan, &[ScenarioChange::Slip { issue_id: 1, days: 3 }], ParentDateMode::Derived)
            .unwrap();
    assert_eq!(Vec::from_iter(scenario.tasks.iter().map(|task| task.due_date.unwrap().day())), [28, 7, 28]);
}
