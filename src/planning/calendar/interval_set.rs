//! Allocated time, in minutes for the forecast and in days for the scheduler.

use std::collections::BTreeMap;

/// A set of half-open intervals `start..end`, stored as a map from `start` to `end`.
/// Overlapping and adjacent intervals are merged on insertion.
#[derive(Clone, Default)]
pub struct IntervalSet(BTreeMap<i64, i64>);

impl IntervalSet {
    /// Returns the smallest value that is at least `lower_bound` and is not in the set.
    pub fn find_first_free(&self, lower_bound: i64) -> i64 {
        self.0.range(..=lower_bound).next_back().map_or(lower_bound, |(_, &end)| end.max(lower_bound))
    }

    /// Yields the intervals that start at or after `lower_bound`.
    pub fn iter_intervals_from(&self, lower_bound: i64) -> impl Iterator<Item = (i64, i64)> {
        self.0.range(lower_bound..).map(|(&start, &end)| (start, end))
    }

    /// Inserts the first `unit_count` free values from `lower_bound` on. Returns the exclusive end.
    pub fn allocate_units(&mut self, lower_bound: i64, unit_count: i64) -> i64 {
        let start = self.find_first_free(lower_bound);
        let mut end = start + unit_count;
        for (other_start, other_end) in self.iter_intervals_from(start) {
            if other_start >= end {
                break;
            }
            end += other_end - other_start;
        }
        self.insert_interval(start, end);
        end
    }

    pub fn insert_interval(&mut self, mut start: i64, mut end: i64) {
        while let Some((&other_start, &other_end)) = self.0.range(..=end).next_back()
            && other_end >= start
        {
            start = start.min(other_start);
            end = end.max(other_end);
            self.0.remove(&other_start);
        }
        self.0.insert(start, end);
    }
}
