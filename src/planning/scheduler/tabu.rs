//! Tabu search for the order of operations on each machine that minimizes the makespan.
//!
//! A block is a run of one machine's operations on the critical path. Only a move to or from the end of a
//! block can reduce the makespan (Nowicki and Smutnicki, 1996). Each move is evaluated by the longest paths
//! through it (Balas and Vazacopoulos, 1998), and the best move that does not reverse a recent one is
//! applied.

use std::collections::HashMap;
use std::ops::Range;

/// Takes less than one second. A step is one visit of an operation or an edge.
const MAX_SEARCH_STEPS: usize = 80_000_000;
/// Per operation. This limit terminates the search on small problems.
const MAX_NON_IMPROVING_MOVES: usize = 1000;
/// The number of non-improving moves after which the search restarts from the best order.
const RESTART_INTERVAL_MOVES: usize = 6000;
const MAX_MOVE_DISTANCE: usize = 24;
const TABU_TENURE_MOVES: Range<u32> = 5..12;
const TABU_TABLE_SIZE: usize = 1 << 16;
const NO_OPERATION: usize = usize::MAX;
const NEGATIVE_INFINITY: i64 = i64::MIN / 4;

pub struct JobShopOperation {
    pub release_time: i64,
    pub duration: i64,
    pub machine: Option<usize>,
    pub affects_makespan: bool,
    /// Pairs of an operation index and a lag.
    /// This operation starts no earlier than that one's end plus the lag.
    pub predecessors: Vec<(usize, i64)>,
    /// The start time in the initial schedule.
    pub initial_start: i64,
}

/// Returns the start times of the best schedule found.
pub fn run_tabu_search(operations: &[JobShopOperation]) -> Vec<i64> {
    let mut search = TabuSearch::new(operations);
    let Some(mut makespan) = search.update_paths_and_compute_makespan() else {
        return operations.iter().map(|operation| operation.initial_start).collect();
    };
    let mut best_makespan = makespan;
    let mut best_start_times = search.start_times.clone();
    let mut best_order = search.order.clone();
    let lower_bound = search.compute_lower_bound();
    let mut non_improving_count = 0;
    while best_makespan > lower_bound
        && search.step_count < MAX_SEARCH_STEPS
        && non_improving_count < MAX_NON_IMPROVING_MOVES * operations.len()
    {
        non_improving_count += 1;
        let Some(tabu_move) = search.select_move(makespan, best_makespan) else { break };
        search.apply_move(tabu_move);
        match search.update_paths_and_compute_makespan() {
            Some(new_makespan) if new_makespan <= best_makespan => {
                if new_makespan < best_makespan {
                    non_improving_count = 0;
                }
                makespan = new_makespan;
                best_makespan = new_makespan;
                best_start_times.clone_from(&search.start_times);
                best_order.clone_from(&search.order);
            }
            Some(new_makespan) if non_improving_count % RESTART_INTERVAL_MOVES != 0 => {
                makespan = new_makespan
            }
            // A restart is due, or the move created a cycle, which a negative lag makes possible.
            _ => {
                search.order.clone_from(&best_order);
                makespan = search.update_paths_and_compute_makespan().unwrap_or(best_makespan);
            }
        }
    }
    best_start_times
}

/// A doubly linked list of the operations on each machine.
#[derive(Clone)]
struct MachineOrder {
    previous: Vec<usize>,
    next: Vec<usize>,
}

/// Moves an operation between two indexes of `TabuSearch::critical_path`.
#[derive(Clone, Copy)]
struct TabuMove {
    source_index: usize,
    target_index: usize,
}

struct TabuSearch<'a> {
    operations: &'a [JobShopOperation],
    successors: Vec<Vec<(usize, i64)>>,
    order: MachineOrder,
    /// The length of the longest path to each operation's start.
    start_times: Vec<i64>,
    /// The length of the longest path from each operation's start.
    tail_lengths: Vec<i64>,
    /// Like `start_times`, but ignoring the previous operation on the machine.
    ready_times: Vec<i64>,
    /// The length of the longest path from each operation's end, ignoring the next operation on the machine.
    successor_tail_lengths: Vec<i64>,
    critical_path: Vec<usize>,
    /// Indexed by `compute_tabu_slot(first, second)`: the `move_count` until which `first` may not precede
    /// `second`.
    tabu_until: Vec<u32>,
    move_count: u32,
    step_count: usize,
    rng: fastrand::Rng,
    // Scratch buffers, reused between moves to avoid allocations.
    in_degrees: Vec<usize>,
    topological_order: Vec<usize>,
}

impl<'a> TabuSearch<'a> {
    fn new(operations: &'a [JobShopOperation]) -> Self {
        let operation_count = operations.len();
        let mut successors = vec![Vec::new(); operation_count];
        for (index, operation) in operations.iter().enumerate() {
            for &(predecessor, lag) in &operation.predecessors {
                successors[predecessor].push((index, lag));
            }
        }
        Self {
            operations,
            successors,
            order: MachineOrder::from_initial_starts(operations),
            start_times: vec![0; operation_count],
            tail_lengths: vec![0; operation_count],
            ready_times: vec![0; operation_count],
            successor_tail_lengths: vec![0; operation_count],
            critical_path: vec![],
            tabu_until: vec![0; TABU_TABLE_SIZE],
            move_count: 0,
            step_count: 0,
            rng: fastrand::Rng::with_seed(1),
            in_degrees: vec![0; operation_count],
            topological_order: Vec::with_capacity(operation_count),
        }
    }

    /// Returns the maximum, over all machines, of the earliest release time plus the total duration.
    fn compute_lower_bound(&self) -> i64 {
        let mut totals_by_machine = HashMap::new();
        for operation in self.operations {
            if let Some(machine) = operation.machine {
                let (release_time, duration) = totals_by_machine.entry(machine).or_insert((i64::MAX, 0));
                *release_time = operation.release_time.min(*release_time);
                *duration += operation.duration;
            }
        }
        totals_by_machine
            .values()
            .map(|(release_time, duration)| release_time + duration)
            .max()
            .unwrap_or(i64::MAX)
    }

    fn get_end_time(&self, index: usize) -> i64 {
        if index == NO_OPERATION { 0 } else { self.start_times[index] + self.operations[index].duration }
    }

    fn get_tail_length(&self, index: usize) -> i64 {
        if index == NO_OPERATION { NEGATIVE_INFINITY } else { self.tail_lengths[index] }
    }

    /// Recomputes the longest paths and returns the makespan, or `None` if `order` creates a cycle.
    fn update_paths_and_compute_makespan(&mut self) -> Option<i64> {
        self.topological_order.clear();
        for (index, operation) in self.operations.iter().enumerate() {
            self.ready_times[index] = operation.release_time;
            self.in_degrees[index] =
                operation.predecessors.len() + usize::from(self.order.previous[index] != NO_OPERATION);
            if self.in_degrees[index] == 0 {
                self.topological_order.push(index);
            }
            self.step_count += 1 + operation.predecessors.len();
        }
        let mut visited_count = 0;
        while let Some(&index) = self.topological_order.get(visited_count) {
            visited_count += 1;
            self.start_times[index] =
                self.ready_times[index].max(self.get_end_time(self.order.previous[index]));
            let end_time = self.get_end_time(index);
            for &(successor, lag) in &self.successors[index] {
                self.ready_times[successor] = self.ready_times[successor].max(end_time + lag);
                decrement_in_degree(successor, &mut self.in_degrees, &mut self.topological_order);
            }
            if self.order.next[index] != NO_OPERATION {
                decrement_in_degree(
                    self.order.next[index],
                    &mut self.in_degrees,
                    &mut self.topological_order,
                );
            }
        }
        let mut makespan = 0;
        for &index in self.topological_order.iter().rev() {
            let operation = &self.operations[index];
            let mut successor_tail = if operation.affects_makespan { 0 } else { NEGATIVE_INFINITY };
            for &(successor, lag) in &self.successors[index] {
                successor_tail = successor_tail.max(lag + self.tail_lengths[successor]);
            }
            self.successor_tail_lengths[index] = successor_tail;
            self.tail_lengths[index] =
                operation.duration + successor_tail.max(self.get_tail_length(self.order.next[index]));
            makespan = makespan.max(self.start_times[index] + self.tail_lengths[index]);
        }
        if visited_count == self.operations.len() { Some(makespan) } else { None }
    }

    /// Sets `critical_path` to a randomly selected critical path.
    fn sample_critical_path(&mut self, makespan: i64) {
        self.critical_path.clear();
        let operations = self.operations;
        let tail_lengths = &self.tail_lengths;
        let first_operations = (0..operations.len())
            .filter(|&index| tail_lengths[index] + operations[index].release_time == makespan);
        let mut current = sample_random_item(&mut self.rng, first_operations);
        while let Some(index) = current {
            self.critical_path.push(index);
            let end_time = self.start_times[index] + operations[index].duration;
            let machine_successor = match self.order.next[index] {
                NO_OPERATION => None,
                successor => Some((successor, 0)),
            };
            let critical_successors = self.successors[index]
                .iter()
                .copied()
                .chain(machine_successor)
                .filter(|&(successor, lag)| end_time + lag + tail_lengths[successor] == makespan)
                .map(|(successor, _)| successor);
            current = sample_random_item(&mut self.rng, critical_successors);
        }
    }

    /// Returns the best admissible move, or a random one if all are tabu.
    /// Returns `None` if the critical path consists only of precedence edges, so that no move can shorten it.
    fn select_move(&mut self, makespan: i64, best_makespan: i64) -> Option<TabuMove> {
        self.sample_critical_path(makespan);
        let mut best_move = None;
        let mut tie_count = 0;
        let mut random_move = None;
        for (offset, candidate) in self.list_candidate_moves().into_iter().enumerate() {
            self.step_count += 2 * candidate.source_index.abs_diff(candidate.target_index);
            if self.rng.u32(..offset as u32 + 1) == 0 {
                random_move = Some(candidate);
            }
            let estimate = self.estimate_makespan(candidate);
            if estimate >= best_makespan && self.is_tabu(candidate) {
                continue;
            }
            match best_move {
                Some((best_estimate, _)) if estimate > best_estimate => continue,
                Some((best_estimate, _)) if estimate == best_estimate => tie_count += 1,
                _ => tie_count = 1,
            }
            if self.rng.u32(..tie_count) == 0 {
                best_move = Some((estimate, candidate));
            }
        }
        best_move.map(|(_, tabu_move)| tabu_move).or(random_move)
    }

    fn is_tabu(&self, tabu_move: TabuMove) -> bool {
        self.iter_reversed_pairs(tabu_move)
            .any(|(first, second)| self.tabu_until[compute_tabu_slot(first, second)] > self.move_count)
    }

    /// Returns the moves to and from the ends of each block that preserve the precedence constraints.
    fn list_candidate_moves(&self) -> Vec<TabuMove> {
        let mut moves = Vec::new();
        let mut first_index = 0;
        for block in self.critical_path.chunk_by(|&left, &right| self.order.next[left] == right) {
            let last_index = first_index + block.len() - 1;
            // Changing the start of the first block or the end of the last block cannot reduce the makespan.
            if self.start_times[block[0]] > 0 {
                for index in first_index + 1..=last_index.min(first_index + MAX_MOVE_DISTANCE) {
                    moves.push(TabuMove { source_index: index, target_index: first_index });
                    if index > first_index + 1 {
                        moves.push(TabuMove { source_index: first_index, target_index: index });
                    }
                }
            }
            if last_index + 1 < self.critical_path.len() {
                for index in last_index.saturating_sub(MAX_MOVE_DISTANCE).max(first_index)..last_index {
                    moves.push(TabuMove { source_index: index, target_index: last_index });
                    if index + 1 < last_index {
                        moves.push(TabuMove { source_index: last_index, target_index: index });
                    }
                }
            }
            first_index = last_index + 1;
        }
        moves.retain(|&TabuMove { source_index, target_index }| {
            let moved_operation = self.critical_path[source_index];
            let target_operation = self.critical_path[target_index];
            if source_index < target_index {
                self.successor_tail_lengths[moved_operation] < self.tail_lengths[target_operation]
            } else {
                self.ready_times[moved_operation] < self.get_end_time(target_operation)
            }
        });
        moves
    }

    /// Yields the operations from `source_index` to `target_index`, in their order after the move.
    fn iter_reordered_operations(
        &self,
        TabuMove { source_index, target_index }: TabuMove,
    ) -> impl Iterator<Item = usize> + use<'_> {
        let moved_operation = self.critical_path[source_index];
        let (prefix, range, suffix) = if source_index < target_index {
            (None, source_index + 1..target_index + 1, Some(moved_operation))
        } else {
            (Some(moved_operation), target_index..source_index, None)
        };
        prefix.into_iter().chain(self.critical_path[range].iter().copied()).chain(suffix)
    }

    /// Yields the pairs of operations that `tabu_move` reverses, in their new order.
    fn iter_reversed_pairs(&self, tabu_move: TabuMove) -> impl Iterator<Item = (usize, usize)> + use<'_> {
        let moved_operation = self.critical_path[tabu_move.source_index];
        let is_forward = tabu_move.source_index < tabu_move.target_index;
        self.iter_reordered_operations(tabu_move).filter(move |&operation| operation != moved_operation).map(
            move |operation| {
                if is_forward { (operation, moved_operation) } else { (moved_operation, operation) }
            },
        )
    }

    /// Returns the machine's operations immediately before and after the reordered range.
    fn get_adjacent_operations(&self, TabuMove { source_index, target_index }: TabuMove) -> (usize, usize) {
        (
            self.order.previous[self.critical_path[source_index.min(target_index)]],
            self.order.next[self.critical_path[source_index.max(target_index)]],
        )
    }

    /// Returns the longest path through the reordered operations, assuming that no other time changes.
    fn estimate_makespan(&self, tabu_move: TabuMove) -> i64 {
        let (previous, next) = self.get_adjacent_operations(tabu_move);
        let mut end_time = self.get_end_time(previous);
        let mut max_length = 0;
        for index in self.iter_reordered_operations(tabu_move) {
            end_time = end_time.max(self.ready_times[index]) + self.operations[index].duration;
            max_length = max_length.max(end_time + self.successor_tail_lengths[index]);
        }
        max_length.max(end_time + self.get_tail_length(next))
    }

    fn apply_move(&mut self, tabu_move: TabuMove) {
        self.move_count += 1;
        let expiry = self.move_count + self.rng.u32(TABU_TENURE_MOVES);
        for (first, second) in Vec::from_iter(self.iter_reversed_pairs(tabu_move)) {
            self.tabu_until[compute_tabu_slot(second, first)] = expiry;
        }
        let (mut previous, next) = self.get_adjacent_operations(tabu_move);
        for index in Vec::from_iter(self.iter_reordered_operations(tabu_move).chain([next])) {
            self.order.link_operations(previous, index);
            previous = index;
        }
    }
}

impl MachineOrder {
    fn from_initial_starts(operations: &[JobShopOperation]) -> Self {
        let mut indexes: Vec<usize> =
            (0..operations.len()).filter(|&index| operations[index].machine.is_some()).collect();
        indexes.sort_by_key(|&index| (operations[index].machine, operations[index].initial_start));
        let mut order = Self {
            previous: vec![NO_OPERATION; operations.len()],
            next: vec![NO_OPERATION; operations.len()],
        };
        for &[first, second] in indexes.array_windows() {
            if operations[first].machine == operations[second].machine {
                order.link_operations(first, second);
            }
        }
        order
    }

    fn link_operations(&mut self, first: usize, second: usize) {
        if first != NO_OPERATION {
            self.next[first] = second;
        }
        if second != NO_OPERATION {
            self.previous[second] = first;
        }
    }
}

/// Appends `index` to `topological_order` when its in-degree reaches zero.
/// Inlining is forced because this is the innermost loop and release builds optimize for size.
#[inline(always)]
fn decrement_in_degree(index: usize, in_degrees: &mut [usize], topological_order: &mut Vec<usize>) {
    in_degrees[index] -= 1;
    if in_degrees[index] == 0 {
        topological_order.push(index);
    }
}

fn compute_tabu_slot(first: usize, second: usize) -> usize {
    (first * 7919 + second) % TABU_TABLE_SIZE
}

/// Selects one of `items` uniformly, by reservoir sampling.
fn sample_random_item(rng: &mut fastrand::Rng, items: impl Iterator<Item = usize>) -> Option<usize> {
    let mut sample = None;
    for (offset, item) in items.enumerate() {
        if rng.u32(..offset as u32 + 1) == 0 {
            sample = Some(item);
        }
    }
    sample
}
