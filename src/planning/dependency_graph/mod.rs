//! The acyclic graph of the dated tasks, and the early dates that follow from their planned dates.

pub mod critical_path;
pub(super) mod events;
pub mod forecast;
pub mod graph;

use std::collections::BTreeMap;

use jiff::civil::Date;

use self::events::{DependencyEdge, EdgeKind, EventGraph, get_task_index, is_finish_event};
use super::{HierarchyKind, Plan, Task};
use crate::util::sort::IndirectSort;

#[derive(Clone, Copy, PartialEq)]
enum TaskRole {
    /// Open, with a duration defined by its dates.
    Active,
    /// An open parent whose duration is defined by its subtasks.
    Summary,
    /// No work remains, but Redmine still propagates a delay through it.
    Finished,
    Undated,
}

impl TaskRole {
    fn from_task(task: &Task) -> Self {
        if task.is_open_with_own_duration() {
            Self::Active
        } else if task.is_open() && task.rollup.has_open_dated_subtask {
            Self::Summary
        } else if task.get_span().is_some() {
            Self::Finished
        } else {
            Self::Undated
        }
    }

    fn is_open(self) -> bool {
        matches!(self, Self::Active | Self::Summary)
    }
}

pub struct DependencyGraph<'a> {
    pub plan: &'a Plan,
    roles: Vec<TaskRole>,
    /// Its edges are sorted by `target_event`.
    event_graph: EventGraph,
    topological_order: Vec<usize>,
    /// The issue ids on each cycle. The relations that close a cycle are removed from the graph.
    pub cycles: Vec<Vec<u64>>,
}

impl<'a> DependencyGraph<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let roles: Vec<TaskRole> = plan.tasks.iter().map(TaskRole::from_task).collect();
        let mut event_graph =
            EventGraph::from_plan(plan).filter_edges(|edge| is_binding_edge(plan, &roles, edge));
        event_graph.edges.sort_indirectly_by_key(|edge| edge.target_event);
        let mut graph = Self { plan, roles, event_graph, topological_order: vec![], cycles: vec![] };
        graph.sort_events_and_break_cycles();
        graph
    }

    /// Redmine rejects cycles of `precedes` relations but accepts mixed cycles, so `blocks` edges are removed
    /// first.
    fn sort_events_and_break_cycles(&mut self) {
        let removal_passes: [fn(EdgeKind) -> bool; 3] =
            [|kind| kind == EdgeKind::Blocks, EdgeKind::is_relation, |_| false];
        for is_removable in removal_passes {
            let (order, component_ids) = self.event_graph.sort_events_into_components();
            self.topological_order = order;
            if !self.event_graph.edges.iter().any(|edge| is_on_cycle(edge, &component_ids)) {
                return;
            }
            if self.cycles.is_empty() {
                self.cycles = self.list_cycles(&component_ids);
            }
            self.event_graph
                .edges
                .retain(|edge| !(is_on_cycle(edge, &component_ids) && is_removable(edge.kind)));
        }
    }

    fn list_cycles(&self, component_ids: &[usize]) -> Vec<Vec<u64>> {
        let mut ids_by_component: BTreeMap<usize, Vec<u64>> = BTreeMap::new();
        for edge in self.event_graph.edges.iter().filter(|edge| is_on_cycle(edge, component_ids)) {
            let issue_id = self.plan.tasks[edge.get_target_index()].id;
            ids_by_component.entry(component_ids[edge.target_event]).or_default().push(issue_id);
        }
        ids_by_component.values_mut().for_each(Vec::dedup);
        ids_by_component.into_values().collect()
    }

    fn iter_incoming_edges(&self, event: usize) -> impl Iterator<Item = &DependencyEdge> + Clone {
        let edges = &self.event_graph.edges;
        let offset = edges.partition_point(|edge| edge.target_event < event);
        edges[offset..].iter().take_while(move |edge| edge.target_event == event)
    }

    /// Yields the edges in the reverse topological order of their target events.
    fn iter_edges_backward(&self) -> impl Iterator<Item = &DependencyEdge> {
        self.topological_order.iter().rev().flat_map(|&event| self.iter_incoming_edges(event))
    }

    /// Returns the index of the workday to which `event` is attributed if it occurs on `date`.
    fn get_event_workday_index(&self, event: usize, date: Date) -> i64 {
        let calendar = self.plan.get_calendar();
        if is_finish_event(event) {
            calendar.get_finish_workday_index(date)
        } else {
            calendar.get_workday_index(date)
        }
    }

    /// Returns each event's date if tasks move only where a relation requires it.
    /// A finished task has dates only if it follows an open task.
    fn compute_early_dates(&self) -> Vec<Option<Date>> {
        let mut early_dates: Vec<Option<Date>> = vec![None; self.event_graph.event_count];
        for &event in &self.topological_order {
            let earliest_allowed = self
                .iter_incoming_edges(event)
                .filter_map(|edge| self.compute_earliest_target_date(edge, early_dates[edge.source_event]?))
                .max();
            let index = get_task_index(event);
            let role = self.roles[index];
            let uses_planned_start =
                role == TaskRole::Active || (role == TaskRole::Finished && earliest_allowed.is_some());
            early_dates[event] = match self.plan.tasks[index].get_span() {
                Some((planned_start, _)) if uses_planned_start && !is_finish_event(event) => {
                    Some(self.compute_constrained_start(planned_start, earliest_allowed))
                }
                _ => earliest_allowed,
            };
        }
        early_dates
    }

    /// Returns `planned_start`, or the first workday from `earliest_allowed` if that is later.
    fn compute_constrained_start(&self, planned_start: Date, earliest_allowed: Option<Date>) -> Date {
        let calendar = self.plan.get_calendar();
        match earliest_allowed.map(|date| calendar.get_workday_index(date)) {
            Some(index) if index > calendar.get_workday_index(planned_start) => {
                calendar.get_workday_date(index)
            }
            _ => planned_start,
        }
    }

    /// Returns the earliest date of the target event of `edge` if its source event occurs on `source_date`.
    fn compute_earliest_target_date(&self, edge: &DependencyEdge, source_date: Date) -> Option<Date> {
        let calendar = self.plan.get_calendar();
        match edge.kind {
            EdgeKind::Duration if self.roles[edge.get_target_index()] == TaskRole::Summary => None,
            EdgeKind::Duration => {
                let (planned_start, due) = self.plan.tasks[edge.get_target_index()].get_span()?;
                if planned_start == source_date {
                    return Some(due);
                }
                Some(calendar.compute_finish_date(source_date, calendar.count_workdays(planned_start, due)))
            }
            EdgeKind::Precedes(delay) => Some(calendar.compute_successor_start(source_date, delay)),
            EdgeKind::ParentStart | EdgeKind::SubtaskFinish | EdgeKind::Blocks => Some(source_date),
        }
    }
}

/// Whether `edge` constrains the forecast and the slack.
fn is_binding_edge(plan: &Plan, roles: &[TaskRole], edge: &DependencyEdge) -> bool {
    let source_index = edge.get_source_index();
    let target_index = edge.get_target_index();
    let are_both_open = roles[source_index].is_open() && roles[target_index].is_open();
    match edge.kind {
        EdgeKind::Duration | EdgeKind::Precedes(_) => {
            roles[source_index] != TaskRole::Undated && roles[target_index] != TaskRole::Undated
        }
        EdgeKind::ParentStart => {
            are_both_open
                && inherits_parent_predecessors(&plan.tasks[target_index], &plan.tasks[source_index])
        }
        EdgeKind::SubtaskFinish | EdgeKind::Blocks => are_both_open,
    }
}

/// A subtask that is planned to start before its independent parent does not inherit the parent's
/// predecessors.
fn inherits_parent_predecessors(subtask: &Task, parent: &Task) -> bool {
    parent.rollup.hierarchy_kind == HierarchyKind::Summary
        || subtask.get_span().map(|(start, _)| start) >= parent.get_span().map(|(start, _)| start)
}

fn is_on_cycle(edge: &DependencyEdge, component_ids: &[usize]) -> bool {
    component_ids[edge.source_event] == component_ids[edge.target_event]
}
