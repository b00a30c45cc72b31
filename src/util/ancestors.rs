//! Traversal of a parent chain.

/// Yields `start`, its parent, and so on up to the root, but at most `max_count` items.
/// The limit guarantees termination: records that were fetched at different times can form a parent cycle.
pub fn iter_ancestors<T>(
    start: T,
    max_count: usize,
    get_parent: impl FnMut(&T) -> Option<T>,
) -> impl Iterator<Item = T> {
    std::iter::successors(Some(start), get_parent).take(max_count)
}
