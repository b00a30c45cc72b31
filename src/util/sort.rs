//! Stable sorting with a single instantiation of the standard sort.
//!
//! `slice::sort_by` is monomorphized for each element type and closure, at several kilobytes each.
//! These methods sort indexes through a `dyn` comparator, and then permute the slice.

use std::cmp::Ordering;

/// Each method gives the same result as the `slice` method without `indirectly` in its name.
pub trait IndirectSort<T> {
    fn sort_indirectly_by(&mut self, compare: impl Fn(&T, &T) -> Ordering);

    fn sort_indirectly_by_key<K: Ord>(&mut self, get_key: impl Fn(&T) -> K) {
        self.sort_indirectly_by(|a, b| get_key(a).cmp(&get_key(b)));
    }

    fn sort_indirectly_by_cached_key<K: Ord>(&mut self, get_key: impl FnMut(&T) -> K);

    fn sort_indirectly(&mut self)
    where
        T: Ord,
    {
        self.sort_indirectly_by(T::cmp);
    }
}

impl<T> IndirectSort<T> for [T] {
    fn sort_indirectly_by(&mut self, compare: impl Fn(&T, &T) -> Ordering) {
        let order = sort_indexes(self.len(), &|a, b| compare(&self[a], &self[b]));
        reorder_items(self, &order);
    }

    fn sort_indirectly_by_cached_key<K: Ord>(&mut self, get_key: impl FnMut(&T) -> K) {
        let keys: Vec<K> = self.iter().map(get_key).collect();
        let order = sort_indexes(keys.len(), &|a, b| keys[a].cmp(&keys[b]));
        reorder_items(self, &order);
    }
}

fn sort_indexes(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut indexes: Vec<usize> = (0..count).collect();
    indexes.sort_by(|&a, &b| compare(a, b));
    indexes
}

/// Moves the item at index `order[i]` to index `i`. `order` must not repeat an index.
/// Items that `order` omits end up after the others.
pub fn reorder_items<T>(items: &mut [T], order: &[usize]) {
    for (index, other_index) in compute_swap_indexes(items.len(), order).into_iter().enumerate() {
        items.swap(index, other_index);
    }
}

/// Returns, for each index of `order` in turn, the index to swap it with.
fn compute_swap_indexes(item_count: usize, order: &[usize]) -> Vec<usize> {
    let mut current_by_original: Vec<usize> = (0..item_count).collect();
    let mut original_by_current = current_by_original.clone();
    let mut swaps = Vec::with_capacity(order.len());
    for (destination, &original) in order.iter().enumerate() {
        let source = current_by_original[original];
        let displaced = original_by_current[destination];
        current_by_original[displaced] = source;
        original_by_current[source] = displaced;
        swaps.push(source);
    }
    swaps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sort_indirectly_by_key_matches_standard_stable_sort() {
        let mut random = fastrand::Rng::with_seed(1);
        for item_count in 0..200 {
            let mut actual: Vec<(u8, usize)> =
                (0..item_count).map(|index| (random.u8(..10), index)).collect();
            let mut expected = actual.clone();
            let mut actual_with_cache = actual.clone();
            actual.sort_indirectly_by_key(|item| item.0);
            actual_with_cache.sort_indirectly_by_cached_key(|item| item.0);
            expected.sort_by_key(|item| item.0);
            assert_eq!(actual, expected);
            assert_eq!(actual_with_cache, expected);
        }
    }

    #[test]
    fn reorder_items_moves_omitted_items_to_the_end() {
        let mut items = ['a', 'b', 'c', 'd', 'e'];
        reorder_items(&mut items, &[3, 0, 4]);
        assert_eq!(items[..3], ['d', 'a', 'e']);
    }
}
