//! Algorithms on directed graphs whose nodes are indexes. They are iterative, because paths can be very long.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Returns the nodes in topological order, and the id of each node's strongly connected component.
/// Nodes in the same component are on a cycle, and their relative order is unspecified.
pub fn sort_into_components(node_count: usize, edges: &[(usize, usize)]) -> (Vec<usize>, Vec<usize>) {
    let mut successors = vec![Vec::new(); node_count];
    let mut predecessors = vec![Vec::new(); node_count];
    for &(source, target) in edges {
        successors[source].push(target);
        predecessors[target].push(source);
    }

    // Kosaraju's algorithm. Starting from the last node keeps unrelated nodes in index order.
    let mut postorder = Vec::with_capacity(node_count);
    let mut is_visited = vec![false; node_count];
    for root in (0..node_count).rev() {
        if is_visited[root] {
            continue;
        }
        is_visited[root] = true;
        let mut path = vec![root];
        while let Some(&node) = path.last() {
            match successors[node].pop() {
                Some(successor) if !is_visited[successor] => {
                    is_visited[successor] = true;
                    path.push(successor);
                }
                Some(_) => {}
                None => postorder.extend(path.pop()),
            }
        }
    }

    let mut order = Vec::with_capacity(node_count);
    let mut component_ids = vec![usize::MAX; node_count];
    for &root in postorder.iter().rev() {
        let mut stack = vec![root];
        while let Some(node) = stack.pop() {
            if component_ids[node] == usize::MAX {
                component_ids[node] = root;
                order.push(node);
                stack.append(&mut predecessors[node]);
            }
        }
    }
    (order, component_ids)
}

/// Returns the nodes in topological order, taking the ready node with the lowest of `priority_keys` first.
/// `edges` must be acyclic.
pub fn sort_topologically_by_priority<K: Ord + Copy>(
    edges: &[(usize, usize)],
    priority_keys: &[K],
) -> Vec<usize> {
    let node_count = priority_keys.len();
    let mut in_degrees = vec![0; node_count];
    let mut successors = vec![Vec::new(); node_count];
    for &(source, target) in edges {
        in_degrees[target] += 1;
        successors[source].push(target);
    }
    let mut ready_nodes: BinaryHeap<_> = (0..node_count)
        .filter(|&node| in_degrees[node] == 0)
        .map(|node| Reverse((priority_keys[node], node)))
        .collect();
    let mut order = Vec::with_capacity(node_count);
    while let Some(Reverse((_, node))) = ready_nodes.pop() {
        order.push(node);
        for &successor in &successors[node] {
            in_degrees[successor] -= 1;
            if in_degrees[successor] == 0 {
                ready_nodes.push(Reverse((priority_keys[successor], successor)));
            }
        }
    }
    order
}
