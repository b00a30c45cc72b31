//! Tests of the slack and the critical path, including a comparison with a brute-force implementation.

use std::collections::BTreeMap;

use jiff::civil::Date;

use super::builders::*;
use crate::planning::dependency_graph::DependencyGraph;
use crate::planning::dependency_graph::critical_path::SlackAnalysis;
use crate::planning::{Plan, Task, TaskRelationKind, TaskState};
use crate::util::dates::add_days;

/// Inclusive workday indexes.
#[derive(Clone, Copy, PartialEq)]
struct Span {
    start: i64,
    finish: i64,
}

type SpansById = BTreeMap<u64, Span>;

fn list_critical_path_ids(plan: &Plan) -> Vec<u64> {
    analyze_plan(plan).get_critical_path().iter().map(|task| task.id).collect()
}

/// Without progress or assignees, the forecast equals the latest early finish.
fn compute_latest_finish(plan: &Plan) -> Option<Date> {
    analyze_plan(plan).compute_forecast_finish()
}

fn build_planned_spans(plan: &Plan) -> SpansById {
    let calendar = plan.get_calendar();
    let mut spans = SpansById::new();
    for task in &plan.tasks {
        // A parent has a separate finish, because a blocker delays it without moving its subtasks.
        let mut span = Span { start: 0, finish: i64::MIN };
        if task.is_leaf() {
            span.start = calendar.get_workday_index(task.start_date.unwrap());
            span.finish = calendar.get_workday_index(task.due_date.unwrap());
        }
        spans.insert(task.id, span);
    }
    spans
}

/// Relaxes every relation and hierarchy edge until `spans` reaches a fixed point.
fn relax_spans(plan: &Plan, mut spans: SpansById) -> SpansById {
    let planned_spans = build_planned_spans(plan);
    loop {
        let previous_spans = spans.clone();
        for task in &plan.tasks {
            if let Some(parent_id) = task.parent_id {
                raise_finish(&mut spans, parent_id, previous_spans[&task.id].finish);
            }
        }
        for relation in &plan.relations {
            let successor_id = relation.successor_id;
            let predecessor_finish = previous_spans[&relation.predecessor_id].finish;
            let TaskRelationKind::Precedes(delay) = relation.kind else {
                raise_finish(&mut spans, successor_id, predecessor_finish);
                continue;
            };
            for task in &plan.tasks {
                if task.is_leaf() && (task.id == successor_id || task.parent_id == Some(successor_id)) {
                    let planned_span = planned_spans[&task.id];
                    let span = spans.get_mut(&task.id).unwrap();
                    span.start = span.start.max(predecessor_finish + (1 + i64::from(delay)).max(0));
                    span.finish = span.finish.max(span.start + planned_span.finish - planned_span.start);
                }
            }
        }
        if spans == previous_spans {
            return spans;
        }
    }
}

fn raise_finish(spans: &mut SpansById, id: u64, min_finish: i64) {
    let span = spans.get_mut(&id).unwrap();
    span.finish = span.finish.max(min_finish);
}

fn get_max_finish(spans: &SpansById) -> i64 {
    spans.values().map(|span| span.finish).max().unwrap()
}

struct BruteForceSolver<'a> {
    plan: &'a Plan,
    early_spans: SpansById,
}

impl<'a> BruteForceSolver<'a> {
    fn new(plan: &'a Plan) -> Self {
        Self { plan, early_spans: relax_spans(plan, build_planned_spans(plan)) }
    }

    /// Returns the spans if issue `id` finishes `delay_days` after its early finish.
    fn simulate_delay(&self, id: u64, delay_days: i64) -> SpansById {
        let mut spans = build_planned_spans(self.plan);
        raise_finish(&mut spans, id, self.early_spans[&id].finish + delay_days);
        relax_spans(self.plan, spans)
    }

    fn delays_project(&self, id: u64, delay_days: i64) -> bool {
        get_max_finish(&self.simulate_delay(id, delay_days)) > get_max_finish(&self.early_spans)
    }

    /// Whether a one-day delay of `source_id` delays `target_id`.
    fn delays_task(&self, source_id: u64, target_id: u64) -> bool {
        source_id != target_id
            && self.simulate_delay(source_id, 1)[&target_id].finish > self.early_spans[&target_id].finish
    }

    /// Returns the ids of the leaves that delay `target_id` without an intermediate leaf.
    fn list_driving_leaves(&self, target_id: u64) -> Vec<u64> {
        let leaf_ids = self.plan.tasks.iter().filter(|task| task.is_leaf()).map(|task| task.id);
        let delaying_ids: Vec<u64> = leaf_ids.filter(|&id| self.delays_task(id, target_id)).collect();
        let mut driving_ids = delaying_ids.clone();
        driving_ids.retain(|&id| !delaying_ids.iter().any(|&other_id| self.delays_task(id, other_id)));
        driving_ids
    }
}

#[test]
fn slack_and_critical_path_match_brute_force() {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut max_path_length = 0;
    for round in 0..400 {
        let plan = generate_random_plan(&mut rng);
        let analysis = SlackAnalysis::from_graph(&DependencyGraph::new(&plan));
        let solver = BruteForceSolver::new(&plan);
        let expected_finish = get_max_finish(&solver.early_spans);
        let actual_finish = plan.get_calendar().get_workday_index(compute_latest_finish(&plan).unwrap());
        assert_eq!(actual_finish, expected_finish, "round {round}");

        for (index, task) in plan.tasks.iter().enumerate() {
            let slack_days = analysis.slack_days[index].unwrap();
            assert!(!solver.delays_project(task.id, slack_days), "round {round}, issue {}", task.id);
            assert!(solver.delays_project(task.id, slack_days + 1), "round {round}, issue {}", task.id);
        }

        let path = list_critical_path_ids(&plan);
        max_path_length = max_path_length.max(path.len());
        assert!(
            analysis.critical_path.iter().all(|&index| analysis.slack_days[index] == Some(0)),
            "round {round}"
        );
        let last_leaf = plan
            .tasks
            .iter()
            .find(|task| task.is_leaf() && solver.early_spans[&task.id].finish == expected_finish);
        assert_eq!(path.last(), last_leaf.map(|task| &task.id), "round {round}");
        assert!(
            !plan.tasks.iter().any(|task| task.is_leaf() && solver.delays_task(task.id, path[0])),
            "round {round}: the path starts too late"
        );
        // Each task on the path delays the next one, and no leaf with a lower id delays that one directly.
        for &[predecessor_id, successor_id] in path.array_windows() {
            let context = format!("round {round}, issues {predecessor_id} and {successor_id}");
            assert!(solver.delays_task(predecessor_id, successor_id), "{context}");
            assert!(
                solver.list_driving_leaves(successor_id).iter().all(|&id| id >= predecessor_id),
                "{context}"
            );
        }
    }
    assert!(max_path_length >= 5);
}

#[test]
fn critical_path_avoids_stack_overflow_on_chain_of_10000_tasks() {
    let tasks = (1..=10_000).map(|id| build_task(id, 3, 3)).collect();
    let plan = build_plan(tasks, (1..10_000).map(|id| build_precedes_relation(id, id + 1, 0)).collect());
    assert_eq!(list_critical_path_ids(&plan), (1..=10_000).collect::<Vec<_>>());
    assert_eq!(compute_latest_finish(&plan), Some(add_days(build_march_date(3), 1999 * 7 + 4)));
}

#[test]
fn graph_reports_and_breaks_cycle_containing_blocks_relation() {
    let plan = build_plan(
        vec![build_task(1, 3, 4), build_task(2, 5, 6), build_task(3, 3, 3)],
        vec![build_precedes_relation(1, 2, 0), build_blocks_relation(2, 1)],
    );
    assert_eq!(DependencyGraph::new(&plan).cycles, [[1, 2]]);
    assert_eq!(list_critical_path_ids(&plan), [1, 2]);
}

#[test]
fn analysis_returns_no_finish_date_when_plan_is_empty() {
    let plan = build_plan(vec![], vec![]);
    assert_eq!(compute_latest_finish(&plan), None);
    assert_eq!(select_all_tasks(&plan).compute_progress().percent, 0.0);
}

#[test]
fn slack_analysis_excludes_closed_undated_and_unknown_issues() {
    let tasks = vec![
        Task { state: TaskState::Done, ..build_task(1, 3, 28) },
        build_undated_task(2),
        Task { start_date: None, ..build_task(3, 5, 5) },
        Task { due_date: None, estimated_hours: Some(8.0), ..build_task(4, 6, 6) },
    ];
    let plan = build_plan(
        tasks,
        vec![
            build_precedes_relation(1, 3, 0),
            build_precedes_relation(2, 3, 0),
            build_precedes_relation(3, 4, 0),
            build_precedes_relation(99, 4, 0),
        ],
    );
    assert_eq!(
        SlackAnalysis::from_graph(&DependencyGraph::new(&plan)).slack_days,
        [None, None, Some(0), Some(0)]
    );
}

#[test]
fn forecast_applies_external_predecessor_but_excludes_its_finish() {
    let tasks = vec![
        Task { is_external: true, ..build_task(1, 3, 7) },
        Task { is_external: true, ..build_task(2, 3, 28) },
        build_task(3, 3, 4),
    ];
    let plan = build_plan(tasks, vec![build_precedes_relation(1, 3, 0)]);
    assert_eq!(compute_latest_finish(&plan), Some(build_march_date(11)));
}
