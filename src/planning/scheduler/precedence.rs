//! Translates the edges of the `EventGraph` into the scheduler's precedence constraints.

use super::problem::{
    PrecedenceConstraint, PrecedenceKind, SchedulingNode, SchedulingNodeKind, SchedulingProblem,
};
use crate::planning::dependency_graph::events::{EdgeKind, EventGraph};
use crate::planning::{ParentDateMode, Plan, Task, graph};

/// Adds the gate nodes and the constraints, and sets `problem.edges`.
/// `problem.nodes` must have one node per task.
pub fn add_precedence_constraints(
    problem: &mut SchedulingProblem,
    plan: &Plan,
    parent_date_mode: ParentDateMode,
) {
    let nodes = &mut problem.nodes;
    let gate_indexes = add_gate_nodes(nodes);
    for edge in EventGraph::from_plan(plan).group_edges_by_task().edges {
        let source = edge.get_source_index();
        let target = edge.get_target_index();
        match edge.kind {
            EdgeKind::SubtaskFinish if gate_indexes[target] != target => {
                add_constraint(&mut nodes[target], source, PrecedenceKind::Subtask);
            }
            EdgeKind::ParentStart if gate_indexes[source] != source => {
                // Redmine does not reschedule the subtasks of an independent parent, so they can keep their
                // dates.
                let keeps_dates = plan.tasks[target].done_ratio > 0
                    || matches!(
                        nodes[target].kind,
                        SchedulingNodeKind::Fixed(_) | SchedulingNodeKind::Floating
                    );
                if parent_date_mode == ParentDateMode::Derived || !keeps_dates {
                    add_constraint(
                        &mut nodes[gate_indexes[target]],
                        gate_indexes[source],
                        PrecedenceKind::Lag(0),
                    );
                }
            }
            EdgeKind::Precedes(delay) => {
                let lag_days = compute_lag_days(plan, &plan.tasks[source], delay);
                add_constraint(&mut nodes[gate_indexes[target]], source, PrecedenceKind::Lag(lag_days));
            }
            EdgeKind::Blocks if plan.tasks[source].is_open() && plan.tasks[target].is_open() => {
                add_constraint(
                    &mut nodes[find_latest_due_leaf(plan, target)],
                    source,
                    PrecedenceKind::Blocker,
                );
            }
            _ => {}
        }
    }
    // Removing the `blocks` relations may suffice to break a cycle, so they are removed first.
    remove_cyclic_constraints(nodes, |kind| kind == PrecedenceKind::Blocker);
    remove_cyclic_constraints(nodes, |_| true);
    problem.edges = collect_edges(nodes);
}

/// Appends a gate for each parent node.
/// Returns each task's gate index, which is the task's index if it has no gate.
fn add_gate_nodes(nodes: &mut Vec<SchedulingNode>) -> Vec<usize> {
    let mut gate_indexes: Vec<usize> = (0..nodes.len()).collect();
    for (index, gate_index) in gate_indexes.iter_mut().enumerate() {
        if matches!(
            nodes[index].kind,
            SchedulingNodeKind::DerivedParent | SchedulingNodeKind::IndependentParent(_)
        ) {
            *gate_index = nodes.len();
            add_constraint(&mut nodes[index], *gate_index, PrecedenceKind::Lag(0));
            nodes.push(SchedulingNode {
                kind: SchedulingNodeKind::PassThrough,
                planned_span: None,
                constraints: vec![],
                priority_rank: 0,
            });
        }
    }
    gate_indexes
}

fn add_constraint(node: &mut SchedulingNode, predecessor_index: usize, kind: PrecedenceKind) {
    node.constraints.push(PrecedenceConstraint { predecessor_index, kind });
}

fn remove_cyclic_constraints(nodes: &mut [SchedulingNode], is_removable: fn(PrecedenceKind) -> bool) {
    let (_, component_ids) = graph::sort_into_components(nodes.len(), &collect_edges(nodes));
    for (index, node) in nodes.iter_mut().enumerate() {
        node.constraints.retain(|constraint| {
            component_ids[constraint.predecessor_index] != component_ids[index]
                || !is_removable(constraint.kind)
        });
    }
}

fn collect_edges(nodes: &[SchedulingNode]) -> Vec<(usize, usize)> {
    let mut edges = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        edges.extend(node.constraints.iter().map(|constraint| (constraint.predecessor_index, index)));
    }
    edges
}

/// The result can exceed `delay` by one, because Redmine adds a day when it counts from a non-working day.
fn compute_lag_days(plan: &Plan, predecessor: &Task, delay: i32) -> i64 {
    let Some(finish_date) = predecessor.due_date.or(predecessor.start_date) else {
        return i64::from(delay).max(-1);
    };
    let calendar = plan.get_calendar();
    let successor_start = calendar.compute_successor_start(finish_date, delay);
    calendar.get_workday_index(successor_start) - calendar.get_finish_workday_index(finish_date) - 1
}

/// Returns the open leaf with the latest due date in the subtree of `index`, or `index` if there is none.
fn find_latest_due_leaf(plan: &Plan, index: usize) -> usize {
    plan.iter_leaf_indexes(index)
        .filter(|&leaf_index| plan.tasks[leaf_index].is_open())
        .max_by_key(|&leaf_index| (plan.tasks[leaf_index].due_date, leaf_index))
        .unwrap_or(index)
}
