//! Reads a complete issue export by id ranges. An export has no pages, and is silently truncated at a configured row limit.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use csv::StringRecord;

use super::rows::fetch_csv_rows;
use crate::redmine::{RedmineClient, RequestTarget};
use crate::util::error::Result;
use crate::util::sort::IndirectSort;

/// If Redmine's export limit is lower than this, JSON is faster.
const MIN_EXPORT_LIMIT_ROWS: usize = 30;

type IdRange = RangeInclusive<u64>;

pub struct RangeScan<'a> {
    pub target: &'a RequestTarget,
    pub column_names: &'a [String],
    pub id_range: IdRange,
    pub total_count: usize,
    pub rows_per_request: usize,
}

pub fn parse_row_id(row: &StringRecord) -> u64 {
    row[0].parse().unwrap_or(0)
}

impl RangeScan<'_> {
    /// Returns the rows sorted by id, or `None` if the export is unusable.
    /// Unlike pages, id ranges do not shift when issues are created or deleted.
    pub fn fetch_all_rows(&self, redmine: RedmineClient) -> Result<Option<Vec<StringRecord>>> {
        let mut rows = Vec::new();
        let mut max_row_count = 0;
        let mut pending_ranges =
            split_id_range(&self.id_range, self.total_count.div_ceil(self.rows_per_request).max(2));
        while !pending_ranges.is_empty() {
            let Some(responses) = self.fetch_ranges(redmine, &pending_ranges)? else { return Ok(None) };
            max_row_count = responses.iter().map(Vec::len).fold(max_row_count, usize::max);
            let mut unread_ranges = Vec::new();
            for (range, range_rows) in pending_ranges.iter().zip(responses) {
                // A response with fewer rows than another cannot have reached the export limit.
                if range_rows.len() == max_row_count
                    && let Some(last_id) = range_rows.last().map(parse_row_id)
                    && last_id < *range.end()
                {
                    unread_ranges.push(last_id + 1..=*range.end());
                }
                rows.extend(range_rows);
            }
            let missing_count = self.total_count.saturating_sub(rows.len());
            if missing_count > max_row_count && max_row_count < MIN_EXPORT_LIMIT_ROWS {
                return Ok(None);
            }
            let rows_per_request = self.rows_per_request.min(max_row_count).max(1);
            let part_count = missing_count.div_ceil(rows_per_request * unread_ranges.len().max(1)).max(1);
            pending_ranges =
                unread_ranges.iter().flat_map(|range| split_id_range(range, part_count)).collect();
        }
        rows.sort_indirectly_by_key(parse_row_id);
        Ok(Some(rows))
    }

    fn fetch_ranges(
        &self,
        redmine: RedmineClient,
        ranges: &[IdRange],
    ) -> Result<Option<Vec<Vec<StringRecord>>>> {
        let steps = redmine.call.track_steps(ranges.len(), Instant::now(), "Reading issues from Redmine");
        let has_failed = AtomicBool::new(false);
        let responses = redmine.map_concurrently(ranges, |range| {
            if has_failed.load(Ordering::Relaxed) {
                return Ok(None);
            }
            redmine.require_time_to_finish(&steps, self.total_count)?;
            let rows = self.fetch_range(redmine, range)?;
            has_failed.fetch_or(rows.is_none(), Ordering::Relaxed);
            steps.complete_step();
            Ok(rows)
        })?;
        Ok(responses.into_iter().collect())
    }

    /// Returns `None` unless the ids are within `range` and strictly ascending.
    fn fetch_range(&self, redmine: RedmineClient, range: &IdRange) -> Result<Option<Vec<StringRecord>>> {
        let target = self
            .target
            .clone()
            .with_filter("issue_id", "><", &[range.start(), range.end()])
            .with_param("sort", "id");
        Ok(fetch_csv_rows(redmine, &target, self.column_names)?.filter(|rows| {
            rows.iter().all(|row| range.contains(&parse_row_id(row)))
                && rows.is_sorted_by(|a, b| parse_row_id(a) < parse_row_id(b))
        }))
    }
}

fn split_id_range(range: &IdRange, part_count: usize) -> Vec<IdRange> {
    let width = (range.end() - range.start() + 1).div_ceil(part_count as u64);
    range.clone().step_by(width as usize).map(|start| start..=(start + width - 1).min(*range.end())).collect()
}
