//! The typed edges of a plan.
//! The forecast, rescheduling, write order and the scheduler each filter this graph.
//!
//! Each task has two nodes: its start event and its finish event. A parent starts before its subtasks and
//! finishes after them, so one edge applies a parent's relation to all of its descendants.

use super::graph::sort_into_components;
use crate::planning::{ParentDateMode, Plan, TaskRelationKind};
use crate::util::sort::IndirectSort;

pub fn get_start_event(task_index: usize) -> usize {
    task_index * 2
}

pub fn get_finish_event(task_index: usize) -> usize {
    task_index * 2 + 1
}

pub fn get_task_index(event: usize) -> usize {
    event / 2
}

pub fn is_finish_event(event: usize) -> bool {
    event % 2 == 1
}

#[derive(Clone, Copy, PartialEq)]
pub enum EdgeKind {
    /// From a task's start to its finish.
    Duration,
    /// From a parent's start to a subtask's start.
    ParentStart,
    /// From a subtask's finish to its parent's finish.
    SubtaskFinish,
    /// From a predecessor's finish to its successor's start, with a delay in workdays.
    Precedes(i32),
    /// From a blocker's finish to the blocked task's finish.
    Blocks,
}

impl EdgeKind {
    pub fn is_relation(self) -> bool {
        matches!(self, Self::Precedes(_) | Self::Blocks)
    }
}

#[derive(Clone, Copy)]
pub struct DependencyEdge {
    pub source_event: usize,
    pub target_event: usize,
    pub kind: EdgeKind,
}

impl DependencyEdge {
    fn new(kind: EdgeKind, source_index: usize, target_index: usize) -> Self {
        let source_event = match kind {
            EdgeKind::Duration | EdgeKind::ParentStart => get_start_event(source_index),
            _ => get_finish_event(source_index),
        };
        let target_event = match kind {
            EdgeKind::ParentStart | EdgeKind::Precedes(_) => get_start_event(target_index),
            _ => get_finish_event(target_index),
        };
        Self { source_event, target_event, kind }
    }

    pub fn get_source_index(&self) -> usize {
        get_task_index(self.source_event)
    }

    pub fn get_target_index(&self) -> usize {
        get_task_index(self.target_event)
    }
}

pub struct EventGraph {
    pub event_count: usize,
    /// The order is significant: it breaks ties in topological sorts.
    pub edges: Vec<DependencyEdge>,
}

impl EventGraph {
    /// Builds every edge of `plan`: first the duration and hierarchy edges of each task, then the relations.
    pub fn from_plan(plan: &Plan) -> Self {
        Self::from_issue_ids(plan, &Vec::from_iter(plan.tasks.iter().map(|task| task.id)))
    }

    /// Like `from_plan`, but task indexes refer to `sorted_ids`, which may include issues that are not in
    /// `plan`.
    pub fn from_issue_ids(plan: &Plan, sorted_ids: &[u64]) -> Self {
        let mut edges = Vec::new();
        for task in &plan.tasks {
            let Ok(index) = sorted_ids.binary_search(&task.id) else { continue };
            edges.push(DependencyEdge::new(EdgeKind::Duration, index, index));
            if let Some(parent_id) = task.parent_id
                && let Ok(parent_index) = sorted_ids.binary_search(&parent_id)
            {
                edges.push(DependencyEdge::new(EdgeKind::ParentStart, parent_index, index));
                edges.push(DependencyEdge::new(EdgeKind::SubtaskFinish, index, parent_index));
            }
        }
        for relation in &plan.relations {
            if let Ok(source_index) = sorted_ids.binary_search(&relation.predecessor_id)
                && let Ok(target_index) = sorted_ids.binary_search(&relation.successor_id)
            {
                let kind = match relation.kind {
                    TaskRelationKind::Precedes(delay) => EdgeKind::Precedes(delay),
                    TaskRelationKind::Blocks => EdgeKind::Blocks,
                };
                edges.push(DependencyEdge::new(kind, source_index, target_index));
            }
        }
        Self { event_count: sorted_ids.len() * 2, edges }
    }

    /// Builds the edges along which Redmine propagates a date change.
    pub fn build_rescheduling_graph(plan: &Plan, parent_date_mode: ParentDateMode) -> Self {
        let graph = Self::from_plan(plan).filter_edges(|edge| match edge.kind {
            EdgeKind::Duration | EdgeKind::Precedes(_) => true,
            EdgeKind::ParentStart | EdgeKind::SubtaskFinish => parent_date_mode == ParentDateMode::Derived,
            EdgeKind::Blocks => false,
        });
        graph.group_edges_by_task()
    }

    pub fn filter_edges(mut self, predicate: impl Fn(&DependencyEdge) -> bool) -> Self {
        self.edges.retain(predicate);
        self
    }

    /// Orders the edges by task: its duration, the two edges to its parent, then its incoming relations.
    pub fn group_edges_by_task(mut self) -> Self {
        self.edges.sort_indirectly_by_key(|edge| match edge.kind {
            EdgeKind::SubtaskFinish => edge.get_source_index(),
            _ => edge.get_target_index(),
        });
        self
    }

    /// Returns each edge as `(source_event, target_event)`.
    pub fn list_event_pairs(&self) -> Vec<(usize, usize)> {
        self.edges.iter().map(|edge| (edge.source_event, edge.target_event)).collect()
    }

    /// Returns the events in topological order, and the id of each event's strongly connected component.
    pub fn sort_events_into_components(&self) -> (Vec<usize>, Vec<usize>) {
        sort_into_components(self.event_count, &self.list_event_pairs())
    }

    /// Returns the edges in the topological order of their source events.
    pub fn into_sorted_edges(mut self) -> Vec<DependencyEdge> {
        let (order, _) = self.sort_events_into_components();
        let mut ranks = vec![0; self.event_count];
        for (rank, event) in order.into_iter().enumerate() {
            ranks[event] = rank;
        }
        self.edges.sort_indirectly_by_key(|edge| ranks[edge.source_event]);
        self.edges
    }
}
