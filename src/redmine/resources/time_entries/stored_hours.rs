//! Reading time entries with the hours that Redmine stores, which are what its totals add up.
//!
//! Redmine 5 displays an entry's hours to two decimal places, and Redmine 6 rounds them to minutes first. So a
//! displayed 0.33 may be 0:20, 0.33, 0.34 or 0.334. Only the `hours` filter and sort order use the stored value.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::iter::repeat_n;

use super::reads::build_oldest_first_target;
use crate::redmine::csv_export::time_entries::TimeEntryIssueColumn;
use crate::redmine::html_pages::time_entry_list;
use crate::redmine::model::TimeEntry;
use crate::redmine::paging::{MAX_PAGE_SIZE, concatenate_lists};
use crate::redmine::{RedmineClient, RequestTarget, csv_export};
use crate::util::error::Result;
use crate::util::paging::{PageParams, PageResult};
use crate::util::parallel::run_concurrently;
use crate::util::sort::IndirectSort;

/// The largest difference between displayed and stored hours: half a minute plus half a hundredth, rounded up.
const MAX_DISPLAY_ERROR_HOURS: f64 = 0.014;
/// Redmine rounds the total on its page to hundredths, then to minutes, then to hundredths again.
const MAX_TOTAL_ERROR_HOURS: f64 = 0.02;
/// A binary search stops when it has the sum of an interval's entries to within this many hours.
const SEARCH_PRECISION_HOURS: f64 = 0.002;
/// Matching one bucket costs up to three requests.
const MAX_MATCHED_BUCKETS: usize = 200;
/// A binary search costs about ten requests for each stored value.
const MAX_SEARCHED_BUCKETS: usize = 12;

/// The entries that display the same hours.
struct HoursBucket {
    displayed_hours: f64,
    /// The number of entries with fewer hours, which is this bucket's offset in a list sorted by hours.
    offset: usize,
    entry_count: usize,
    /// One value for each entry, in ascending order. `None` until they are known.
    stored_hours: Option<Vec<f64>>,
}

/// Returns every entry of `target`, converted by `map_entry`, with hours that add up to Redmine's own totals.
pub fn scan_entries_with_stored_hours<R: Send>(
    redmine: RedmineClient,
    target: RequestTarget,
    issue_column: TimeEntryIssueColumn,
    map_entry: impl Fn(&TimeEntry) -> R + Sync,
) -> Result<Vec<(R, f64)>> {
    // A list of excluded users that is too long for a URL is applied here.
    let (target, excluded_user_ids) = match target.split_oversized_exclusion_filter() {
        Some((unfiltered, excluded)) => {
            (unfiltered, redmine.scan_rows(&excluded, |entry: TimeEntry| entry.user.id)?)
        }
        None => (target, vec![]),
    };
    let excluded_user_ids = BTreeSet::from_iter(excluded_user_ids);
    let lists = redmine.fetch_with_split_targets(&target, |parts| {
        redmine.map_concurrently(parts, |part| {
            scan_unsplit_target(redmine, part, issue_column, &|entry: &TimeEntry| {
                (entry.user.id, map_entry(entry))
            })
        })
    })?;
    let mut entries = concatenate_lists(lists);
    entries.retain(|((user_id, _), _)| !excluded_user_ids.contains(user_id));
    Ok(entries.into_iter().map(|((_, row), hours)| (row, hours)).collect())
}

fn scan_unsplit_target<R: Send>(
    redmine: RedmineClient,
    target: &RequestTarget,
    issue_column: TimeEntryIssueColumn,
    map_entry: &(impl Fn(&TimeEntry) -> R + Sync),
) -> Result<Vec<(R, f64)>> {
    let first_page = redmine.fetch_unsplit_page::<TimeEntry>(
        &build_oldest_first_target(target),
        PageParams::from_limit(MAX_PAGE_SIZE),
    )?;
    if first_page.total_count == 0 {
        return Ok(vec![]);
    }
    let (rows, total_hours) = run_concurrently(
        || fetch_rows(redmine, target, &first_page, issue_column, map_entry),
        || time_entry_list::fetch_total_hours(redmine, target),
    );
    let rows = rows?;

    let mut buckets = build_buckets(rows.iter().map(|(_, hours)| *hours));
    populate_stored_hours(redmine, target, &mut buckets, HoursBucket::is_rounded_minutes)?;
    if total_hours.is_none_or(|total| (total - sum_buckets(&buckets)).abs() > MAX_TOTAL_ERROR_HOURS) {
        populate_stored_hours(redmine, target, &mut buckets, |bucket| !bucket.is_rounded_minutes())?;
    }
    if let Some(total) = total_hours {
        distribute_remainder(&mut buckets, total);
    }

    let mut rows_by_hours: BTreeMap<i64, Vec<R>> = BTreeMap::new();
    for (row, hours) in rows {
        rows_by_hours.entry(to_hundredths(hours)).or_default().push(row);
    }
    let mut entries = Vec::new();
    for (bucket, rows) in buckets.iter().zip(rows_by_hours.into_values()) {
        if let Some(stored_hours) = &bucket.stored_hours
            && stored_hours.first() != stored_hours.last()
            && let Some(sorted_rows) = fetch_sorted_rows(redmine, target, bucket, map_entry)?
        {
            entries.extend(sorted_rows.into_iter().zip(stored_hours.iter().copied()));
        } else {
            let mean_hours = bucket.sum_hours() / bucket.entry_count as f64;
            entries.extend(rows.into_iter().map(|row| (row, mean_hours)));
        }
    }
    Ok(entries)
}

/// Returns each row with its displayed hours.
fn fetch_rows<R: Send>(
    redmine: RedmineClient,
    target: &RequestTarget,
    first_page: &PageResult<TimeEntry>,
    issue_column: TimeEntryIssueColumn,
    map_entry: &(impl Fn(&TimeEntry) -> R + Sync),
) -> Result<Vec<(R, f64)>> {
    match csv_export::time_entries::scan_time_entries(redmine, target, first_page, issue_column, |entry| {
        (map_entry(&entry), entry.hours.0)
    })? {
        Some(rows) => Ok(rows),
        None => redmine.scan_from_first_page(&build_oldest_first_target(target), first_page, |entry| {
            (map_entry(&entry), entry.hours.0)
        }),
    }
}

/// Returns the bucket's rows in the order of their stored hours. `None` if entries have changed since it was counted.
fn fetch_sorted_rows<R: Send>(
    redmine: RedmineClient,
    target: &RequestTarget,
    bucket: &HoursBucket,
    map_entry: &(impl Fn(&TimeEntry) -> R + Sync),
) -> Result<Option<Vec<R>>> {
    let sorted_target = target.clone().with_param("sort", "hours");
    let end = bucket.offset + bucket.entry_count;
    let offsets: Vec<usize> = (bucket.offset..end).step_by(MAX_PAGE_SIZE).collect();
    let pages = redmine.map_concurrently(&offsets, |&offset| {
        let page = PageParams { limit: MAX_PAGE_SIZE.min(end - offset), offset };
        let entries = redmine.fetch_unsplit_page::<TimeEntry>(&sorted_target, page)?.rows;
        Ok(Vec::from_iter(entries.iter().filter(|entry| bucket.contains_entry(entry)).map(map_entry)))
    })?;
    let rows = concatenate_lists(pages);
    Ok((rows.len() == bucket.entry_count).then_some(rows))
}

/// Returns the buckets in ascending order of hours.
fn build_buckets(displayed_hours: impl Iterator<Item = f64>) -> Vec<HoursBucket> {
    let mut counts: BTreeMap<i64, usize> = BTreeMap::new();
    for hours in displayed_hours {
        *counts.entry(to_hundredths(hours)).or_default() += 1;
    }
    let mut buckets = Vec::new();
    let mut offset = 0;
    for (hundredths, entry_count) in counts {
        let displayed_hours = hundredths as f64 / 100.0;
        buckets.push(HoursBucket { displayed_hours, offset, entry_count, stored_hours: None });
        offset += entry_count;
    }
    buckets
}

/// Finds the stored hours of the selected buckets. The largest come first, because they affect a total most.
fn populate_stored_hours(
    redmine: RedmineClient,
    target: &RequestTarget,
    buckets: &mut [HoursBucket],
    is_selected: fn(&HoursBucket) -> bool,
) -> Result<()> {
    let mut selected_buckets: Vec<&mut HoursBucket> =
        buckets.iter_mut().filter(|bucket| is_selected(bucket)).collect();
    selected_buckets.sort_indirectly_by_key(|bucket| Reverse(bucket.entry_count));
    selected_buckets.truncate(MAX_MATCHED_BUCKETS);
    let matches = redmine
        .map_concurrently(&selected_buckets, |bucket| bucket.fetch_common_stored_hours(redmine, target))?;
    for (bucket, stored_hours) in selected_buckets.iter_mut().zip(matches) {
        bucket.stored_hours = stored_hours;
    }

    selected_buckets.retain(|bucket| bucket.stored_hours.is_none());
    selected_buckets.truncate(MAX_SEARCHED_BUCKETS);
    let results = redmine
        .map_concurrently(&selected_buckets, |bucket| bucket.binary_search_stored_hours(redmine, target))?;
    for (bucket, stored_hours) in selected_buckets.iter_mut().zip(results) {
        bucket.stored_hours = Some(stored_hours);
    }
    Ok(())
}

/// A timer may store more distinct values than can be searched for. The unresolved entries then share what is
/// missing from `total_hours` equally.
fn distribute_remainder(buckets: &mut [HoursBucket], total_hours: f64) {
    let remainder = total_hours - sum_buckets(buckets);
    let unresolved_buckets =
        Vec::from_iter(buckets.iter_mut().filter(|bucket| bucket.stored_hours.is_none()));
    let entry_count: usize = unresolved_buckets.iter().map(|bucket| bucket.entry_count).sum();
    // More than rounding can explain means that an entry changed between the requests.
    if remainder.abs() <= MAX_TOTAL_ERROR_HOURS
        || remainder.abs() > MAX_DISPLAY_ERROR_HOURS * entry_count as f64
    {
        return;
    }
    for bucket in unresolved_buckets {
        let hours = bucket.displayed_hours + remainder / entry_count as f64;
        bucket.stored_hours = Some(vec![hours; bucket.entry_count]);
    }
}

fn sum_buckets(buckets: &[HoursBucket]) -> f64 {
    buckets.iter().map(HoursBucket::sum_hours).sum()
}

impl HoursBucket {
    fn contains_entry(&self, entry: &TimeEntry) -> bool {
        to_hundredths(entry.hours.0) == to_hundredths(self.displayed_hours)
    }

    fn sum_hours(&self) -> f64 {
        match &self.stored_hours {
            Some(stored_hours) => stored_hours.iter().sum(),
            None => self.displayed_hours * self.entry_count as f64,
        }
    }

    /// Whether whole minutes are displayed like this, with a rounding error: true for 0.33, false for 0.34 and 0.5.
    fn is_rounded_minutes(&self) -> bool {
        let hundredths = to_hundredths(self.displayed_hours);
        hundredths % 5 != 0 && to_hundredths(round_to_minutes(self.displayed_hours)) == hundredths
    }

    /// Returns the stored hours, if all of them are whole minutes or hundredths.
    fn fetch_common_stored_hours(
        &self,
        redmine: RedmineClient,
        target: &RequestTarget,
    ) -> Result<Option<Vec<f64>>> {
        let mut candidates = vec![self.displayed_hours];
        if self.is_rounded_minutes() {
            let minutes = round_to_minutes(self.displayed_hours);
            // The hundredth on the other side of the minute, which Redmine 6 displays identically.
            let adjacent = self.displayed_hours + 0.01_f64.copysign(minutes - self.displayed_hours);
            candidates = vec![minutes, self.displayed_hours, adjacent];
        }
        let mut stored_hours = Vec::new();
        for hours in candidates {
            let page = fetch_page_by_hours(redmine, target, "=", hours)?;
            if page.rows.iter().all(|entry| self.contains_entry(entry)) {
                stored_hours.extend(repeat_n(hours, page.total_count));
            }
            if stored_hours.len() == self.entry_count {
                stored_hours.sort_indirectly_by(f64::total_cmp);
                return Ok(Some(stored_hours));
            }
        }
        Ok(None)
    }

    /// Finds any stored hours by a binary search on the number of entries up to a value.
    fn binary_search_stored_hours(&self, redmine: RedmineClient, target: &RequestTarget) -> Result<Vec<f64>> {
        let mut stored_hours = Vec::new();
        let mut intervals = vec![(
            self.displayed_hours - MAX_DISPLAY_ERROR_HOURS..self.displayed_hours + MAX_DISPLAY_ERROR_HOURS,
            self.offset..self.offset + self.entry_count,
        )];
        while let Some((hours, offsets)) = intervals.pop() {
            let middle = hours.start.midpoint(hours.end);
            if (hours.end - hours.start) * offsets.len() as f64 <= SEARCH_PRECISION_HOURS {
                // A manually entered value such as 0.125 is more likely than the middle of the interval.
                let thousandths = (middle * 1000.0).round() / 1000.0;
                let is_inside = (hours.start..=hours.end).contains(&thousandths);
                stored_hours.extend(repeat_n(if is_inside { thousandths } else { middle }, offsets.len()));
                continue;
            }
            let boundary = fetch_page_by_hours(redmine, target, "<=", middle)?
                .total_count
                .clamp(offsets.start, offsets.end);
            intervals.push((middle..hours.end, boundary..offsets.end));
            intervals.push((hours.start..middle, offsets.start..boundary));
        }
        Ok(stored_hours)
    }
}

/// Returns the number of matching entries, and the first of them.
fn fetch_page_by_hours(
    redmine: RedmineClient,
    target: &RequestTarget,
    operator: &str,
    hours: f64,
) -> Result<PageResult<TimeEntry>> {
    redmine.fetch_unsplit_page(
        &target.clone().with_filter("hours", operator, &[format!("{hours:.6}")]),
        PageParams::from_limit(1),
    )
}

fn to_hundredths(hours: f64) -> i64 {
    (hours * 100.0).round() as i64
}

fn round_to_minutes(hours: f64) -> f64 {
    (hours * 60.0).round() / 60.0
}
