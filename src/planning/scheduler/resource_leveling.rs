//! Resource leveling.
//! Jobs are placed in descending order of priority, and in planned order for equal priorities.

use std::cmp::Reverse;

use super::list_scheduling::ListSchedule;
use super::makespan::compute_tail_lengths;
use super::problem::SchedulingProblem;
use crate::planning::graph;

/// The node with the lowest key is placed first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PriorityKey {
    rank: Reverse<usize>,
    planned_start: i64,
    tail_length: Reverse<i64>,
}

/// A displaced job either postpones its worker's later jobs or fills the first gap between them.
/// Postponing gives shorter delays and gap filling moves fewer issues, so both are evaluated.
pub fn build_leveled_schedule(problem: &SchedulingProblem) -> ListSchedule {
    let priority_keys = compute_priority_keys(problem);
    let order = graph::sort_topologically_by_priority(&problem.edges, &priority_keys);
    let postponing_schedule = ListSchedule::from_node_order(problem, &order, None);
    let gap_filling_schedule = build_gap_filling_schedule(problem, &order, &priority_keys);
    if compute_schedule_cost(problem, &gap_filling_schedule)
        < compute_schedule_cost(problem, &postponing_schedule)
    {
        gap_filling_schedule
    } else {
        postponing_schedule
    }
}

/// For each rank, first places the jobs that can keep their planned span, then the remaining ones.
fn build_gap_filling_schedule(
    problem: &SchedulingProblem,
    order: &[usize],
    priority_keys: &[PriorityKey],
) -> ListSchedule {
    let mut schedule = ListSchedule::new(problem);
    let mut is_placed = vec![false; order.len()];
    for indexes in order.chunk_by(|&left, &right| priority_keys[left].rank == priority_keys[right].rank) {
        for &index in indexes {
            let node = &problem.nodes[index];
            if node.constraints.iter().all(|constraint| is_placed[constraint.predecessor_index]) {
                let placement = schedule.find_earliest_placement(problem, index, None);
                if !node.is_job() || placement.span == node.planned_span {
                    schedule.assign_placement(index, placement);
                    is_placed[index] = true;
                }
            }
        }
        for &index in indexes {
            if !is_placed[index] {
                schedule.assign_placement(index, schedule.find_earliest_placement(problem, index, None));
                is_placed[index] = true;
            }
        }
    }
    schedule
}

/// A predecessor inherits the highest rank and the earliest planned start of its successors.
fn compute_priority_keys(problem: &SchedulingProblem) -> Vec<PriorityKey> {
    let mut keys = Vec::with_capacity(problem.nodes.len());
    for (node, tail_length) in problem.nodes.iter().zip(compute_tail_lengths(problem)) {
        let mut key =
            PriorityKey { rank: Reverse(0), planned_start: i64::MAX, tail_length: Reverse(tail_length) };
        if node.is_job() {
            key.rank = Reverse(node.priority_rank);
            key.planned_start = node.planned_span.map_or(i64::MAX, |span| span.start);
        }
        keys.push(key);
    }
    for index in problem.list_indexes_topologically().into_iter().rev() {
        let successor_key = keys[index];
        for constraint in &problem.nodes[index].constraints {
            let key = &mut keys[constraint.predecessor_index];
            key.rank = key.rank.min(successor_key.rank);
            key.planned_start = key.planned_start.min(successor_key.planned_start);
        }
    }
    keys
}

/// Returns the end day, the number of moved jobs, and their total delay in days.
fn compute_schedule_cost(problem: &SchedulingProblem, schedule: &ListSchedule) -> (Option<i64>, usize, i64) {
    let delays: Vec<i64> = std::iter::zip(&problem.nodes, &schedule.spans)
        .filter(|(node, span)| node.is_job() && node.planned_span != **span)
        .filter_map(|(node, span)| Some((*span)?.end - node.planned_span?.end))
        .collect();
    (schedule.compute_end_day(problem), delays.len(), delays.iter().sum())
}
