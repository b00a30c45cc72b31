//! Places nodes one at a time, each as early as its constraints and its worker's availability allow.

use super::job::{SchedulingJob, WorkdaySpan};
use super::problem::{
    PrecedenceKind, SchedulingNode, SchedulingNodeKind, SchedulingProblem, UNASSIGNED_WORKER_INDEX,
};
use crate::planning::calendar::interval_set::IntervalSet;

#[derive(Clone)]
pub struct ListSchedule {
    /// `None` for a node that has no dates or is not placed yet.
    pub spans: Vec<Option<WorkdaySpan>>,
    /// The worker of each job, or `None` if it is unassigned.
    pub worker_indexes: Vec<Option<usize>>,
    busy_days_by_worker: Vec<IntervalSet>,
}

/// A candidate span and worker for a node.
#[derive(Clone, Copy)]
pub struct Placement {
    pub span: Option<WorkdaySpan>,
    worker_index: Option<usize>,
}

/// The bounds that the placed predecessors impose on a node.
#[derive(Default)]
struct NodeBounds {
    min_start: Option<i64>,
    min_end: Option<i64>,
    first_subtask_start: Option<i64>,
}

impl ListSchedule {
    pub fn new(problem: &SchedulingProblem) -> Self {
        let mut busy_days_by_worker: Vec<IntervalSet> =
            problem.workers.iter().map(|worker| worker.busy_days.clone()).collect();
        busy_days_by_worker[UNASSIGNED_WORKER_INDEX] = IntervalSet::default();
        Self {
            spans: vec![None; problem.nodes.len()],
            worker_indexes: vec![None; problem.nodes.len()],
            busy_days_by_worker,
        }
    }

    /// `order` must be topological. `worker_indexes` optionally fixes the worker of each job.
    pub fn from_node_order(
        problem: &SchedulingProblem,
        order: &[usize],
        worker_indexes: Option<&[Option<usize>]>,
    ) -> Self {
        let mut schedule = Self::new(problem);
        for &index in order {
            let worker_index = worker_indexes.and_then(|worker_indexes| worker_indexes[index]);
            schedule.assign_placement(index, schedule.find_earliest_placement(problem, index, worker_index));
        }
        schedule
    }

    pub fn assign_placement(&mut self, index: usize, placement: Placement) {
        self.spans[index] = placement.span;
        self.worker_indexes[index] = placement.worker_index;
        if let Placement { span: Some(span), worker_index: Some(worker_index) } = placement {
            self.busy_days_by_worker[worker_index].insert_interval(span.start, span.end);
        }
    }

    /// If `worker_index` is `None`, a job is placed on the candidate worker that finishes it first.
    pub fn find_earliest_placement(
        &self,
        problem: &SchedulingProblem,
        index: usize,
        worker_index: Option<usize>,
    ) -> Placement {
        let node = &problem.nodes[index];
        let bounds = self.compute_bounds(problem, node);
        let span = match &node.kind {
            SchedulingNodeKind::Job(job) => {
                return self.find_job_placement(problem, job, &bounds, worker_index);
            }
            SchedulingNodeKind::InProgress(span) => {
                Some(WorkdaySpan { end: apply_lower_bound(span.end, bounds.min_end), ..*span })
            }
            SchedulingNodeKind::Fixed(end) => node.planned_span.map(|span| WorkdaySpan { end: *end, ..span }),
            SchedulingNodeKind::Floating => node.planned_span.map(|span| bounds.postpone_span(span)),
            SchedulingNodeKind::PassThrough => {
                bounds.min_start.map(|day| WorkdaySpan { start: day, end: day })
            }
            SchedulingNodeKind::DerivedParent => bounds.compute_derived_parent_span(),
            SchedulingNodeKind::IndependentParent(None) if bounds.first_subtask_start.is_none() => {
                bounds.compute_independent_parent_span(node.planned_span)
            }
            SchedulingNodeKind::IndependentParent(min_span) => {
                bounds.compute_independent_parent_span(*min_span)
            }
        };
        Placement { span, worker_index: None }
    }

    fn compute_bounds(&self, problem: &SchedulingProblem, node: &SchedulingNode) -> NodeBounds {
        let mut bounds = NodeBounds::default();
        for constraint in &node.constraints {
            let Some(span) = self.spans[constraint.predecessor_index] else { continue };
            match constraint.kind {
                PrecedenceKind::Lag(days) => bounds.min_start = bounds.min_start.max(Some(span.end + days)),
                PrecedenceKind::Blocker => bounds.min_end = bounds.min_end.max(Some(span.end)),
                PrecedenceKind::Subtask => {
                    let subtask = &problem.nodes[constraint.predecessor_index];
                    if !matches!(subtask.kind, SchedulingNodeKind::PassThrough) {
                        bounds.min_end = bounds.min_end.max(Some(span.end));
                        bounds.first_subtask_start =
                            Some(span.start.min(bounds.first_subtask_start.unwrap_or(i64::MAX)));
                    }
                }
            }
        }
        bounds
    }

    fn find_job_placement(
        &self,
        problem: &SchedulingProblem,
        job: &SchedulingJob,
        bounds: &NodeBounds,
        worker_index: Option<usize>,
    ) -> Placement {
        let min_start = apply_lower_bound(job.earliest_start, bounds.min_start);
        let min_end = bounds.min_end.unwrap_or(i64::MIN);
        let candidates =
            if worker_index.is_some() { worker_index.as_slice() } else { &job.candidate_workers };
        let best_fit = candidates
            .iter()
            .map(|&index| {
                let busy_days = &self.busy_days_by_worker[index];
                (problem.workers[index].find_first_fit(busy_days, job, min_start, min_end), index)
            })
            .min_by_key(|(span, _)| (span.end, span.start));
        Placement {
            span: best_fit.map(|(span, _)| span),
            worker_index: best_fit.map(|(_, index)| index).filter(|&index| index != UNASSIGNED_WORKER_INDEX),
        }
    }

    /// Returns the latest exclusive end among the placed jobs and the tasks in progress.
    pub fn compute_end_day(&self, problem: &SchedulingProblem) -> Option<i64> {
        std::iter::zip(&problem.nodes, &self.spans)
            .filter(|(node, _)| {
                matches!(node.kind, SchedulingNodeKind::Job(_) | SchedulingNodeKind::InProgress(_))
            })
            .filter_map(|(_, span)| Some((*span)?.end))
            .max()
    }

    /// Returns the indexes of the fixed nodes that Redmine would postpone if this schedule were written.
    pub fn find_violated_fixed_nodes(&self, problem: &SchedulingProblem) -> Vec<usize> {
        (0..problem.nodes.len()).filter(|&index| self.is_violated_fixed_node(problem, index)).collect()
    }

    fn is_violated_fixed_node(&self, problem: &SchedulingProblem, index: usize) -> bool {
        let node = &problem.nodes[index];
        let SchedulingNode { kind: SchedulingNodeKind::Fixed(_), planned_span: Some(planned_span), .. } =
            node
        else {
            return false;
        };
        self.compute_bounds(problem, node).min_start > Some(planned_span.start)
            && problem.find_movable_predecessors(&[index]).iter().any(|&(predecessor_index, _)| {
                self.spans[predecessor_index] != problem.nodes[predecessor_index].planned_span
            })
    }
}

impl NodeBounds {
    fn postpone_span(&self, span: WorkdaySpan) -> WorkdaySpan {
        match self.min_start {
            Some(start) if start > span.start => {
                WorkdaySpan { start, end: start + (span.end - span.start).max(1) }
            }
            _ => span,
        }
    }

    fn compute_derived_parent_span(&self) -> Option<WorkdaySpan> {
        Some(WorkdaySpan {
            start: self.first_subtask_start.or(self.min_start)?,
            end: self.min_end.or(self.min_start)?,
        })
    }

    fn compute_independent_parent_span(&self, min_span: Option<WorkdaySpan>) -> Option<WorkdaySpan> {
        let unconstrained_start = min_span.map(|span| span.start).or(self.first_subtask_start)?;
        let start = apply_lower_bound(unconstrained_start, self.min_start);
        let min_end = self.min_end.max(min_span.map(|span| span.end));
        Some(WorkdaySpan { start, end: apply_lower_bound(start + 1, min_end) })
    }
}

fn apply_lower_bound(day: i64, lower_bound: Option<i64>) -> i64 {
    lower_bound.map_or(day, |bound| bound.max(day))
}
