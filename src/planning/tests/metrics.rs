//! Manually calculated examples of progress, workload and earned value.

use super::builders::*;
use crate::planning::earned_value::{
    EarnedValueSeries, SeriesInterval, build_series_dates, compute_planned_period,
};
use crate::planning::history::TaskInterval;
use crate::planning::workload::compute_workload;
use crate::planning::{Calendar, Plan, Task, TaskState, Team};

#[test]
fn selection_reports_progress_overdue_tasks_and_violated_relations() {
    let tasks = vec![
        Task { estimated_hours: Some(10.0), state: TaskState::Done, ..build_task(1, 3, 4) },
        Task { estimated_hours: Some(30.0), done_ratio: 50, ..build_task(2, 3, 7) },
        Task { done_ratio: 20, ..build_task(3, 6, 19) },
        Task { id: 4, estimated_hours: Some(20.0), ..Task::default() },
    ];
    let plan = build_plan_on_day(12, tasks, vec![build_precedes_relation(2, 3, 0)]);
    let selection = select_all_tasks(&plan);
    // The weight of issue 3 is the mean, 20. (10 + 15 + 4 + 0) / 80 = 36.25%.
    assert_eq!(
        (selection.compute_progress().percent, selection.compute_progress().unestimated_percent),
        (36.25, 25.0)
    );
    assert_eq!(
        selection.list_overdue_tasks().iter().map(|(task, days)| (task.id, *days)).collect::<Vec<_>>(),
        [(2, 3)]
    );
    // Before Wed 12, 4 of the 10 days of issue 3 have elapsed.
    assert_eq!(
        selection
            .list_tasks_behind_schedule()
            .iter()
            .map(|(task, fraction)| (task.id, *fraction))
            .collect::<Vec<_>>(),
        [(2, 1.0), (3, 0.4)]
    );
    assert_eq!((selection.sum_overdue_hours(), selection.sum_hours_behind_schedule()), (15.0, 15.0));
    assert_eq!(selection.list_undated_open_work_items()[0].id, 4);
    assert_eq!(selection.list_violated_relations(), [(build_precedes_relation(2, 3, 0), 2)]);
}

#[test]
fn rollup_keeps_parent_hours_when_closed_subtask_is_small_or_dropped() {
    for (parent_done_ratio, subtask_state, subtask_hours, expected_hours) in [
        (100, TaskState::Done, 2.0, 80.0),
        (100, TaskState::Dropped, 200.0, 80.0),
        (100, TaskState::Done, 200.0, 0.0),
        // Redmine would derive 100, so 25 was set on the parent.
        (25, TaskState::Done, 2.0, 60.0),
    ] {
        let parent = Task { done_ratio: parent_done_ratio, ..assign_work(1, 80.0, build_task(1, 3, 7)) };
        let subtask = Task {
            state: subtask_state,
            ..assign_work(2, subtask_hours, set_parent(1, build_task(2, 3, 7)))
        };
        let plan = build_plan(vec![parent, subtask], vec![]);
        assert_eq!(plan.tasks[0].get_remaining_hours(), Some(expected_hours));
    }
}

#[test]
fn compute_workload_matches_manual_calculation() {
    // Today is Wed 12. P1's issue 1 has 40 h × 50% left for 12 to 18 March, 5 days: 12 h this week
    // and 8 h the next. The overdue issue 2 puts its 6 h on today.
    // P2 is on leave on the 14th, so the 17th has 10 h.
    let tasks = vec![
        assign_work(1, 40.0, Task { done_ratio: 50, ..build_task(1, 3, 18) }),
        assign_work(1, 6.0, build_task(2, 3, 4)),
        assign_work(2, 10.0, build_task(3, 14, 17)),
        Task { estimated_hours: None, ..assign_work(2, 0.0, build_task(4, 17, 17)) },
        assign_work(2, 3.0, Task { id: 5, ..Task::default() }),
        Task { estimated_hours: Some(5.0), ..build_task(6, 17, 17) },
    ];
    let mut team = Team::new(Calendar::new(MONDAY_TO_FRIDAY, [build_march_date(21)]), 8.0);
    team.override_user_availability(2, Some(2.0), [build_march_date(14)]);
    let plan = Plan::new(tasks, vec![], team, build_march_date(12));
    let workload = compute_workload(
        &plan,
        plan.tasks.iter(),
        [(3, "P3")].into_iter(),
        (build_march_date(12), build_march_date(23)),
    );
    let hours_and_capacities: Vec<Vec<(f64, f64)>> = workload
        .assignee_loads
        .iter()
        .map(|load| load.weeks.iter().map(|week| (week.sum_hours(), week.capacity_hours.unwrap())).collect())
        .collect();
    assert_eq!(
        hours_and_capacities,
        [[(18.0, 24.0), (8.0, 32.0)], [(0.0, 4.0), (10.0, 8.0)], [(0.0, 24.0), (0.0, 32.0)]]
    );
    assert_eq!(
        Vec::from_iter(
            workload.assignee_loads.iter().map(|load| load.find_peak_overload().map(|week| week.start_date))
        ),
        [None, Some(build_march_date(17)), None]
    );
    assert_eq!(
        [&workload.unassigned, &workload.undated, &workload.unestimated]
            .map(|work| (work.issue_count, work.hours)),
        [(1, 5.0), (1, 3.0), (1, 0.0)]
    );
}

#[test]
fn earned_value_matches_manual_calculation() {
    // Through Wed 12. Issue 1: 20 h, closed, 25 h logged. Issue 2: 40 h over 10 days, 3 of them elapsed,
    // 25% done, 9 h logged, 4 of those tomorrow. PV = 20 + 12, EV = 20 + 10, AC = 25 + 5, BAC = 60.
    let closed_task =
        Task { spent_hours: Some(25.0), state: TaskState::Done, ..assign_work(1, 20.0, build_task(1, 3, 7)) };
    let open_task =
        Task { spent_hours: Some(9.0), done_ratio: 25, ..assign_work(1, 40.0, build_task(2, 10, 21)) };
    let plan = build_plan_on_day(12, vec![closed_task, open_task], vec![]);
    let entries = [
        (1, vec![(build_march_date(7), 25.0)]),
        (2, vec![(build_march_date(11), 5.0), (build_march_date(13), 4.0)]),
    ]
    .into();
    let mut intervals = Vec::from_iter(plan.tasks.iter().map(TaskInterval::build_unbounded_interval));
    // Issue 2 was created on Monday the 10th.
    intervals[1].valid_from = build_march_date(10);
    let series = EarnedValueSeries::new(&plan, &intervals, &entries);
    let point = series.compute_point(build_march_date(12));
    assert_eq!(
        (point.planned_value, point.earned_value, point.actual_cost),
        (Some(32.0), Some(30.0), Some(30.0))
    );
    assert_eq!(
        (point.compute_spi(), point.compute_cpi(), point.compute_eac(series.get_budget_hours())),
        (Some(0.9375), Some(1.0), Some(60.0))
    );
    let sunday_point = series.compute_point(build_march_date(9));
    assert_eq!(
        (sunday_point.planned_value, sunday_point.earned_value, sunday_point.actual_cost),
        (Some(20.0), Some(20.0), Some(25.0))
    );
    assert_eq!(
        build_series_dates(
            compute_planned_period(select_all_tasks(&plan).iter_work_items(), plan.today),
            SeriesInterval::Week,
            build_march_date(12)
        ),
        [9, 12, 16, 21].map(build_march_date)
    );
}

#[test]
fn planned_value_equals_sum_of_elapsed_estimates() {
    let mut rng = fastrand::Rng::with_seed(6);
    let mut tasks = Vec::new();
    for id in 1..200 {
        let start_day = rng.i8(1..20);
        tasks.push(assign_work(
            1,
            f64::from(rng.u8(..)),
            build_task(id, start_day, start_day + rng.i8(0..10)),
        ));
    }
    let plan = Plan::new(
        tasks,
        vec![],
        Team::new(Calendar::new(MONDAY_TO_FRIDAY, [build_march_date(10)]), 8.0),
        build_march_date(1),
    );
    let series = EarnedValueSeries::new(
        &plan,
        &Vec::from_iter(plan.tasks.iter().map(TaskInterval::build_unbounded_interval)),
        &[].into(),
    );
    for date in (1..=31).map(build_march_date) {
        let mut expected_value = 0.0;
        for task in &plan.tasks {
            let elapsed_fraction =
                plan.get_calendar().compute_elapsed_fraction(task.get_span().unwrap(), date);
            expected_value += task.estimated_hours.unwrap() * elapsed_fraction;
        }
        assert!((series.compute_point(date).planned_value.unwrap() - expected_value).abs() < 1e-4, "{date}");
    }
}
