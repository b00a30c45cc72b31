//! Minimizes the makespan: takes the best of several randomized list schedules, then runs a tabu search on
//! it.
//!
//! The search budget is counted in steps rather than seconds, so the result is the same on every machine.

use std::cmp::Reverse;

use super::list_scheduling::ListSchedule;
use super::problem::{SchedulingNodeKind, SchedulingProblem, URGENT_PRIORITY_RANK};
use super::tabu::{self, JobShopOperation};
use crate::planning::graph;

/// The total budget of the randomized schedules.
const MAX_EVALUATED_PLACEMENTS: usize = 200_000;
const MAX_RANDOMIZED_SCHEDULES: usize = 200;

/// Places the urgent jobs first, then the others in descending order of tail length.
pub fn build_initial_schedule(problem: &SchedulingProblem) -> ListSchedule {
    build_schedule_by_priority(problem, &compute_tail_lengths(problem), None)
}

/// A node with a higher value in `priorities` is placed first.
fn build_schedule_by_priority(
    problem: &SchedulingProblem,
    priorities: &[i64],
    worker_indexes: Option<&[Option<usize>]>,
) -> ListSchedule {
    let priority_keys: Vec<_> = std::iter::zip(&problem.nodes, priorities)
        .map(|(node, &priority)| {
            Reverse((node.priority_rank == URGENT_PRIORITY_RANK || !node.is_job(), priority))
        })
        .collect();
    let order = graph::sort_topologically_by_priority(&problem.edges, &priority_keys);
    ListSchedule::from_node_order(problem, &order, worker_indexes)
}

pub fn minimize_makespan(problem: &SchedulingProblem, initial_schedule: ListSchedule) -> ListSchedule {
    let mut best_schedule = initial_schedule;
    let mut rng = fastrand::Rng::with_seed(1);
    let tail_lengths = compute_tail_lengths(problem);
    let placements_per_schedule: usize =
        problem.nodes.iter().map(|node| node.get_job().map_or(1, |job| job.candidate_workers.len())).sum();
    for _ in 0..(MAX_EVALUATED_PLACEMENTS / placements_per_schedule.max(1)).min(MAX_RANDOMIZED_SCHEDULES) {
        let priorities: Vec<i64> = tail_lengths.iter().map(|days| days * rng.i64(70..130)).collect();
        replace_if_shorter(
            problem,
            &mut best_schedule,
            build_schedule_by_priority(problem, &priorities, None),
        );
    }

    // The tabu search ignores leave and fixed work. List scheduling in the resulting order restores them.
    let start_times = tabu::run_tabu_search(&build_operations(problem, &best_schedule));
    let priorities = Vec::from_iter(start_times.iter().map(|start| -start));
    let tabu_schedule = build_schedule_by_priority(problem, &priorities, Some(&best_schedule.worker_indexes));
    replace_if_shorter(problem, &mut best_schedule, tabu_schedule);

    // The planned order is a candidate too.
    let priorities = Vec::from_iter(
        problem.nodes.iter().map(|node| node.planned_span.map_or(i64::MIN, |span| -span.start)),
    );
    replace_if_shorter(problem, &mut best_schedule, build_schedule_by_priority(problem, &priorities, None));
    best_schedule
}

/// Rejects a `candidate` that violates a fixed node.
fn replace_if_shorter(
    problem: &SchedulingProblem,
    best_schedule: &mut ListSchedule,
    candidate: ListSchedule,
) {
    if candidate.compute_end_day(problem) < best_schedule.compute_end_day(problem)
        && candidate.find_violated_fixed_nodes(problem).is_empty()
    {
        *best_schedule = candidate;
    }
}

/// Returns, for each node, the length in days of the longest path that starts at it.
pub fn compute_tail_lengths(problem: &SchedulingProblem) -> Vec<i64> {
    let mut tail_lengths = vec![0; problem.nodes.len()];
    for index in problem.list_indexes_topologically().into_iter().rev() {
        let node = &problem.nodes[index];
        if let Some(job) = node.get_job() {
            tail_lengths[index] += problem.workers[job.candidate_workers[0]].compute_min_duration(job.size);
        }
        for constraint in &node.constraints {
            let length = tail_lengths[index] + constraint.kind.get_lag_days().unwrap_or(0);
            tail_lengths[constraint.predecessor_index] =
                tail_lengths[constraint.predecessor_index].max(length);
        }
    }
    tail_lengths
}

/// Returns one operation per node, with the workers and the order of `schedule`.
fn build_operations(problem: &SchedulingProblem, schedule: &ListSchedule) -> Vec<JobShopOperation> {
    let origin_day = schedule.spans.iter().flatten().map(|span| span.start).min().unwrap_or(0);
    (0..problem.nodes.len()).map(|index| build_operation(problem, schedule, index, origin_day)).collect()
}

/// The times of the operation are relative to `origin_day`.
fn build_operation(
    problem: &SchedulingProblem,
    schedule: &ListSchedule,
    index: usize,
    origin_day: i64,
) -> JobShopOperation {
    let node = &problem.nodes[index];
    let span = schedule.spans[index];
    let worker_index = schedule.worker_indexes[index];
    let (release_day, duration) = match (&node.kind, span, node.planned_span) {
        (SchedulingNodeKind::Job(job), ..) => {
            let worker = &problem.workers[worker_index.unwrap_or(job.candidate_workers[0])];
            let first_free_day = worker.busy_days.find_first_free(job.earliest_start);
            (
                first_free_day.min(span.map_or(i64::MAX, |span| span.start)),
                worker.compute_min_duration(job.size),
            )
        }
        (SchedulingNodeKind::InProgress(_) | SchedulingNodeKind::Fixed(_), Some(span), Some(_)) => {
            (span.end, 0)
        }
        (SchedulingNodeKind::Floating, Some(span), Some(planned_span)) => {
            (planned_span.start, span.end - span.start)
        }
        _ => (origin_day, 0),
    };
    // A finish-to-finish constraint is equivalent to a lag of `-duration`.
    let predecessors = match node.kind {
        SchedulingNodeKind::Fixed(_) => vec![],
        _ => node
            .constraints
            .iter()
            .map(|constraint| {
                (constraint.predecessor_index, constraint.kind.get_lag_days().unwrap_or(-duration))
            })
            .collect(),
    };
    JobShopOperation {
        release_time: (release_day - origin_day).max(0),
        duration,
        machine: worker_index,
        affects_makespan: node.is_job(),
        predecessors,
        initial_start: span.map_or(0, |span| span.start - origin_day),
    }
}
