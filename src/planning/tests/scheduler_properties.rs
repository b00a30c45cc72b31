//! The invariants of every proposed schedule, checked on random plans and calendars.

use super::builders::*;
use crate::planning::model::parent_dates::derive_parent_dates;
use crate::planning::rescheduling::compute_earliest_starts;
use crate::planning::scheduler::{ScheduleProposal, SchedulingGoal, UnscheduledReason};
use crate::planning::workload::compute_workload;
use crate::planning::{ParentDateMode, Plan, Task, TaskRelationKind, TaskState};
use crate::util::dates::add_days;

#[test]
fn propose_schedule_satisfies_all_constraints_for_random_plans() {
    let mut rng = fastrand::Rng::with_seed(8);
    let mut moved_count = 0;
    let mut shortened_count = 0;
    for round in 0..600 {
        let case = TestCase::generate_random_case(&mut rng, round);
        let proposal = case.schedule_plan(&case.plan, case.goal);
        if proposal
            .unscheduled_reasons
            .values()
            .any(|reason| matches!(reason, UnscheduledReason::PinnedBy(_)))
        {
            continue;
        }
        moved_count += proposal.changed_indexes.len();
        let new_plan = &proposal.plan;
        for index in (0..new_plan.tasks.len()).filter(|&index| case.plan.tasks[index].is_leaf()) {
            case.assert_leaf_is_valid(new_plan, index);
        }
        case.assert_plan_is_feasible(new_plan);

        let second_proposal = case.schedule_plan(new_plan, SchedulingGoal::Level);
        assert_eq!(second_proposal.changed_indexes, [0; 0], "round {round}: leveling changed the result");
        if case.goal == SchedulingGoal::Earliest {
            let repeated_plan = case.schedule_plan(&case.plan, case.goal).plan;
            assert_eq!(repeated_plan.tasks, new_plan.tasks, "round {round}: the result is not deterministic");
            let leveled_plan = case.schedule_plan(&case.plan, SchedulingGoal::Level).plan;
            let leveled_finish = select_all_tasks(&leveled_plan).compute_planned_finish();
            shortened_count +=
                usize::from(select_all_tasks(new_plan).compute_planned_finish() < leveled_finish);
        }
    }
    assert!(moved_count > 3000, "moved_count is {moved_count}");
    assert!(shortened_count > 50, "shortened_count is {shortened_count}");
}

struct TestCase {
    round: usize,
    plan: Plan,
    external_tasks: Vec<Task>,
    candidate_assignees: Vec<(u64, String)>,
    goal: SchedulingGoal,
}

impl TestCase {
    fn generate_random_case(rng: &mut fastrand::Rng, round: usize) -> Self {
        let plan = generate_schedulable_plan(rng);
        let workday_count = plan.get_calendar().count_workdays(build_march_date(25), build_march_date(28));
        let external_task = assign_work(1, (workday_count * rng.i64(1..=8)) as f64, build_task(99, 25, 28));
        Self {
            round,
            external_tasks: Plan::new(vec![external_task], vec![], plan.team.clone(), plan.today).tasks,
            plan,
            candidate_assignees: if rng.bool() { vec![build_assignee(2), build_assignee(3)] } else { vec![] },
            goal: if round.is_multiple_of(6) { SchedulingGoal::Earliest } else { SchedulingGoal::Level },
        }
    }

    fn schedule_plan(&self, plan: &Plan, goal: SchedulingGoal) -> ScheduleProposal {
        run_scheduler(plan, goal, &self.candidate_assignees, &self.external_tasks)
    }

    fn assert_leaf_is_valid(&self, new_plan: &Plan, index: usize) {
        let old_task = &self.plan.tasks[index];
        let new_task = &new_plan.tasks[index];
        let context = format!("round {}, issue {}", self.round, old_task.id);
        if !old_task.is_open() {
            assert_eq!(
                (old_task.start_date, old_task.due_date),
                (new_task.start_date, new_task.due_date),
                "{context}"
            );
            return;
        }
        let (new_start, new_due) = new_task.get_span().unwrap();
        if old_task.done_ratio > 0 {
            assert_eq!(old_task.start_date, new_task.start_date, "{context}");
        } else {
            assert!(new_start >= self.plan.today, "{context}");
            assert!(self.candidate_assignees.is_empty() || new_task.assignee.is_some(), "{context}");
        }
        assert!(old_task.assignee.is_none() || old_task.assignee == new_task.assignee, "{context}");
        if self.goal == SchedulingGoal::Level {
            assert!(
                old_task.start_date <= new_task.start_date && old_task.due_date <= new_task.due_date,
                "{context}"
            );
        }
        if old_task.estimated_hours.is_none() {
            let (old_start, old_due) = old_task.get_span().unwrap();
            let old_calendar = &self.plan.team.get_availability(old_task.get_assignee_id()).calendar;
            let new_calendar = &new_plan.team.get_availability(new_task.get_assignee_id()).calendar;
            let old_duration = old_calendar.count_workdays(old_start, old_due);
            assert!(
                old_duration == 0 || old_duration == new_calendar.count_workdays(new_start, new_due),
                "{context}"
            );
        }
        for other_task in new_plan.tasks.iter().filter(|other_task| must_not_overlap(new_task, other_task)) {
            assert!(
                other_task.due_date < new_task.start_date || new_task.due_date < other_task.start_date,
                "{context} overlaps issue {}",
                other_task.id
            );
        }
    }

    fn assert_plan_is_feasible(&self, plan: &Plan) {
        let round = self.round;
        for (task, earliest_start) in
            plan.tasks.iter().zip(compute_earliest_starts(plan, ParentDateMode::Derived))
        {
            assert!(
                task.start_date >= earliest_start,
                "round {round}: Redmine would reject issue {}",
                task.id
            );
        }
        let analysis = analyze_plan(plan);
        assert_eq!(analysis.compute_forecast_delay_workdays().unwrap_or(0), 0, "round {round}");
        assert_eq!(analysis.selection.list_holiday_conflicts(), [], "round {round}");
        assert_eq!(analysis.selection.list_violated_relations(), [], "round {round}");
        let tasks = plan.tasks.iter().chain(&self.external_tasks);
        let workload =
            compute_workload(plan, tasks, std::iter::empty(), (plan.today, add_days(plan.today, 400)));
        assert!(
            workload.assignee_loads.iter().all(|load| load.find_peak_overload().is_none()),
            "round {round}"
        );
    }
}

/// Two open leaves of one assignee may overlap only if both are in progress.
fn must_not_overlap(task: &Task, other_task: &Task) -> bool {
    other_task.id != task.id
        && other_task.is_leaf()
        && other_task.is_open()
        && task.assignee.is_some()
        && other_task.assignee == task.assignee
        && (task.done_ratio == 0 || other_task.done_ratio == 0)
}

/// Generates a plan that is valid in Redmine.
/// Closed and started tasks have no predecessors, because a predecessor could force them to move.
fn generate_schedulable_plan(rng: &mut fastrand::Rng) -> Plan {
    let mut plan = generate_random_plan(rng);
    plan.today = build_march_date(rng.i8(1..12));
    plan.team.override_user_availability(
        2,
        Some(5.5),
        (0..rng.usize(..9)).map(|_| build_march_date(rng.i8(1..30))),
    );
    for index in 0..plan.tasks.len() {
        let is_independent = !plan.has_dependencies(&plan.tasks[index]);
        let task = &mut plan.tasks[index];
        if !task.is_leaf() {
            continue;
        }
        task.priority_id = rng.u64(..2);
        task.assignee = match rng.u64(..4) {
            0 => None,
            user_id => Some(build_assignee(user_id)),
        };
        let has_estimate = rng.u8(..5) > 0;
        if has_estimate {
            task.estimated_hours = Some(f64::from(rng.u8(1..150)) / 3.0);
        }
        match rng.u8(..8) {
            0 if is_independent => task.state = TaskState::Done,
            1 | 2 if is_independent && has_estimate && task.start_date < Some(plan.today) => {
                task.done_ratio = 40
            }
            3 if has_estimate => {
                task.start_date = None;
                task.due_date = None;
            }
            4 if has_estimate => task.due_date = None,
            _ => {}
        }
    }
    for index in 0..plan.tasks.len() {
        if !plan.tasks[index].is_leaf() {
            let dates = derive_parent_dates(plan.iter_subtasks(plan.tasks[index].id));
            (plan.tasks[index].start_date, plan.tasks[index].due_date) = dates;
        }
    }
    // A `blocks` relation is satisfiable only if the blocked subtree has a leaf that can be postponed.
    let mut relations = plan.relations.clone();
    relations.retain(|relation| {
        relation.kind != TaskRelationKind::Blocks || has_unstarted_leaf(&plan, relation.successor_id)
    });
    Plan::new(plan.tasks, relations, plan.team, plan.today)
}

fn has_unstarted_leaf(plan: &Plan, id: u64) -> bool {
    plan.iter_leaf_indexes(plan.find_task_index(id).unwrap())
        .any(|index| plan.tasks[index].is_open() && plan.tasks[index].done_ratio == 0)
}
