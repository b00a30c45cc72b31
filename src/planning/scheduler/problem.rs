//! The scheduling problem: nodes, precedence constraints and workers.

use std::collections::{BTreeMap, HashSet};

use super::job::{SchedulingJob, WorkdaySpan};
use super::worker::Worker;
use crate::planning::graph;

/// The worker of unassigned jobs. It has unlimited capacity.
pub const UNASSIGNED_WORKER_INDEX: usize = 0;
/// The `priority_rank` of a job that must finish before a fixed task starts.
pub const URGENT_PRIORITY_RANK: usize = usize::MAX;

pub struct SchedulingProblem {
    /// One node per task, at the task's index, followed by one gate node per parent.
    /// A gate forwards the parent's incoming relations to its subtasks.
    pub nodes: Vec<SchedulingNode>,
    /// Every constraint as `(predecessor_index, node_index)`. Acyclic.
    pub edges: Vec<(usize, usize)>,
    pub workers: Vec<Worker>,
    pub unscheduled_reasons: BTreeMap<usize, UnscheduledReason>,
}

/// The reason that a selected task did not receive the dates that it needs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UnscheduledReason {
    NoEstimateOrDuration,
    BehindWithoutEstimate,
    ParentWithEstimate,
    /// Redmine would reschedule the issue with this id, which is closed or not selected.
    PinnedBy(u64),
}

pub struct SchedulingNode {
    pub kind: SchedulingNodeKind,
    pub planned_span: Option<WorkdaySpan>,
    pub constraints: Vec<PrecedenceConstraint>,
    /// A higher rank is scheduled first.
    pub priority_rank: usize,
}

pub enum SchedulingNodeKind {
    Job(SchedulingJob),
    /// Keeps its start. Its worker's time is reserved before any job is placed.
    InProgress(WorkdaySpan),
    /// Must not move.
    /// The value is the end day for its successors, which is later than planned if it is overdue.
    Fixed(i64),
    /// Consumes no capacity, and moves only if a predecessor requires it.
    Floating,
    /// Has no dates, and only propagates constraints.
    PassThrough,
    DerivedParent,
    /// The value is the minimum span that it retains.
    IndependentParent(Option<WorkdaySpan>),
}

#[derive(Clone, Copy)]
pub struct PrecedenceConstraint {
    pub predecessor_index: usize,
    pub kind: PrecedenceKind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum PrecedenceKind {
    /// The node starts at least this many days after the predecessor's end.
    /// -1 allows the predecessor's last day.
    Lag(i64),
    /// The node ends no earlier than the predecessor.
    Blocker,
    Subtask,
}

impl PrecedenceKind {
    pub fn get_lag_days(self) -> Option<i64> {
        match self {
            Self::Lag(days) => Some(days),
            Self::Blocker | Self::Subtask => None,
        }
    }
}

impl SchedulingNode {
    pub fn get_job(&self) -> Option<&SchedulingJob> {
        match &self.kind {
            SchedulingNodeKind::Job(job) => Some(job),
            _ => None,
        }
    }

    pub fn is_job(&self) -> bool {
        self.get_job().is_some()
    }
}

impl SchedulingProblem {
    pub fn list_indexes_topologically(&self) -> Vec<usize> {
        graph::sort_into_components(self.nodes.len(), &self.edges).0
    }

    /// Returns `(predecessor_index, target_index)` for each movable transitive predecessor of
    /// `target_indexes`.
    pub fn find_movable_predecessors(&self, target_indexes: &[usize]) -> Vec<(usize, usize)> {
        let mut predecessors = Vec::new();
        let mut seen_indexes = HashSet::new();
        let mut stack: Vec<(usize, usize)> = target_indexes.iter().map(|&index| (index, index)).collect();
        while let Some((index, target_index)) = stack.pop() {
            for &PrecedenceConstraint { predecessor_index, .. } in &self.nodes[index].constraints {
                if !seen_indexes.insert(predecessor_index) {
                    continue;
                }
                match self.nodes[predecessor_index].kind {
                    SchedulingNodeKind::Fixed(_) => continue,
                    SchedulingNodeKind::PassThrough | SchedulingNodeKind::DerivedParent => {}
                    _ => predecessors.push((predecessor_index, target_index)),
                }
                stack.push((predecessor_index, target_index));
            }
        }
        predecessors
    }
}
