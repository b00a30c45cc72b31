//! Reserves the workers' time for tasks in progress, before any job is placed.

use std::collections::BTreeMap;

use super::input::{SchedulerInput, SchedulingGoal};
use super::job::{WorkdaySpan, compute_forecast_end};
use super::problem::{
    PrecedenceKind, SchedulingNodeKind, SchedulingProblem, UNASSIGNED_WORKER_INDEX, UnscheduledReason,
};
use super::worker::Worker;
use crate::planning::Plan;
use crate::planning::calendar::availability::convert_hours_to_minutes;

/// Halved, so that adding a lag cannot overflow.
const NEGATIVE_INFINITY: i64 = i64::MIN / 2;
const POSITIVE_INFINITY: i64 = i64::MAX / 2;
const MAX_RESERVATION_DAYS: i64 = 1 << 20;

/// The remaining work of an estimated task in progress.
struct Reservation {
    node_index: usize,
    minutes: f64,
    min_span: WorkdaySpan,
}

impl Reservation {
    /// Extends `min_span` to at least `day_count` available days of `worker`.
    fn compute_span(&self, worker: &Worker, day_count: i64) -> WorkdaySpan {
        let WorkdaySpan { start, end } = self.min_span;
        WorkdaySpan { start, end: end.max(worker.compute_end_day(start, day_count)) }
    }

    /// Returns the fraction of the free daily minutes of `worker` that the task uses over `compute_span`.
    fn compute_utilization(&self, worker: &Worker, day_count: i64) -> f64 {
        let span = self.compute_span(worker, day_count);
        self.minutes / worker.count_available_days(span) as f64 / worker.compute_free_minutes_per_day(span)
    }
}

/// A task in progress keeps its start, unless a relation requires a later one: Redmine would reject the
/// earlier date.
pub fn reserve_in_progress_work(problem: &mut SchedulingProblem, plan: &Plan, input: &SchedulerInput) {
    for (worker_index, indexes) in group_started_jobs_by_worker(problem, plan, input) {
        // Unassigned tasks do not share capacity.
        let batch_size = if worker_index == UNASSIGNED_WORKER_INDEX { 1 } else { indexes.len() };
        for batch in indexes.chunks(batch_size) {
            reserve_worker_time(problem, plan, input.goal, worker_index, batch);
        }
    }
}

/// Returns, by worker index, the indexes of the jobs that are in progress and can keep their start.
fn group_started_jobs_by_worker(
    problem: &SchedulingProblem,
    plan: &Plan,
    input: &SchedulerInput,
) -> BTreeMap<usize, Vec<usize>> {
    let mut end_days = vec![NEGATIVE_INFINITY; problem.nodes.len()];
    let mut indexes_by_worker: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for index in problem.list_indexes_topologically() {
        let node = &problem.nodes[index];
        let lower_bounds = node.constraints.iter().filter_map(|constraint| match constraint.kind {
            PrecedenceKind::Lag(days) => Some(end_days[constraint.predecessor_index] + days),
            PrecedenceKind::Subtask => Some(end_days[constraint.predecessor_index]),
            PrecedenceKind::Blocker => None,
        });
        let lower_bound = lower_bounds.max().unwrap_or(NEGATIVE_INFINITY);
        end_days[index] = match (&node.kind, node.planned_span) {
            // The end of a job is not determined yet.
            (SchedulingNodeKind::Job(_), _) => POSITIVE_INFINITY,
            (SchedulingNodeKind::Fixed(_), Some(span)) => span.end,
            (_, Some(span)) => span.end.max(lower_bound),
            (_, None) => lower_bound,
        };
        if let Some(job) = node.get_job()
            && input.is_in_progress(&plan.tasks[index], plan.today)
            && node.planned_span.is_some_and(|span| lower_bound <= span.start)
        {
            // An unassigned task stays unassigned. A group's tasks are distributed over its members.
            let candidates =
                if plan.tasks[index].assignee.is_some() { &job.candidate_workers[..] } else { &[] };
            let worker_index = candidates
                .iter()
                .copied()
                .min_by_key(|worker_index| indexes_by_worker.get(worker_index).map_or(0, Vec::len))
                .unwrap_or(UNASSIGNED_WORKER_INDEX);
            indexes_by_worker.entry(worker_index).or_default().push(index);
        }
    }
    indexes_by_worker
}

/// The tasks at `indexes` already overlap, so they share the worker's days until each is finished.
fn reserve_worker_time(
    problem: &mut SchedulingProblem,
    plan: &Plan,
    goal: SchedulingGoal,
    worker_index: usize,
    indexes: &[usize],
) {
    let worker = &mut problem.workers[worker_index];
    let mut reservations = Vec::new();
    for &index in indexes {
        let task = &plan.tasks[index];
        let node = &mut problem.nodes[index];
        let Some(job) = node.get_job() else { continue };
        let Some(planned_span) = node.planned_span else { continue };
        let start = job.earliest_start;
        if let Some(hours) = task.get_remaining_hours()
            && hours > 0.0
        {
            let end = match goal {
                SchedulingGoal::Level => job.earliest_end.max(planned_span.end),
                SchedulingGoal::Earliest => start,
            };
            let minutes = convert_hours_to_minutes(hours) as f64;
            reservations.push(Reservation {
                node_index: index,
                minutes,
                min_span: WorkdaySpan { start, end },
            });
            continue;
        }
        let end = compute_forecast_end(plan, task).max(planned_span.end);
        if end > planned_span.end {
            problem.unscheduled_reasons.insert(index, UnscheduledReason::BehindWithoutEstimate);
            node.kind = SchedulingNodeKind::Fixed(end);
        } else {
            node.kind = SchedulingNodeKind::InProgress(planned_span);
        }
        worker.busy_days.insert_interval(start.min(end), end);
    }

    let day_count = find_min_shared_duration(worker, &reservations);
    for reservation in reservations {
        let span = reservation.compute_span(worker, day_count);
        let node = &mut problem.nodes[reservation.node_index];
        let start = node.planned_span.unwrap_or(span).start;
        node.kind = SchedulingNodeKind::InProgress(WorkdaySpan { start, end: span.end });
        worker.busy_days.insert_interval(span.start, span.end);
    }
}

/// Returns the minimum number of days for which the total utilization of `reservations` is at most 1, by
/// bisection.
fn find_min_shared_duration(worker: &Worker, reservations: &[Reservation]) -> i64 {
    let mut infeasible_days = 0;
    let mut feasible_days = MAX_RESERVATION_DAYS;
    while feasible_days - infeasible_days > 1 {
        let day_count = i64::midpoint(infeasible_days, feasible_days);
        let utilization: f64 =
            reservations.iter().map(|reservation| reservation.compute_utilization(worker, day_count)).sum();
        if utilization <= 1.0 + 1e-9 {
            feasible_days = day_count;
        } else {
            infeasible_days = day_count;
        }
    }
    feasible_days
}
