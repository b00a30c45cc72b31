//! Moves empty values last where no filter can separate them, as for the second key of `priority,due_date`.
//!
//! In Redmine's order, the issues that tie on the earlier keys are adjacent, and so are the empty values among them.
//! Binary search finds those ranges, which maps each index of the result to an index of Redmine's list.

use std::collections::BTreeMap;
use std::ops::Range;

use super::sort_key::{SortKey, format_sort_keys, has_nullable_key};
use crate::redmine::fields::VERSION;
use crate::redmine::model::Issue;
use crate::redmine::paging::MAX_PAGE_SIZE;
use crate::redmine::{RedmineClient, versions};
use crate::services::query::search::IssueSearch;
use crate::util::error::{Error, Result, ignore_access_denied_or_not_found};
use crate::util::paging::{PageParams, PageResult};
use crate::util::sort::IndirectSort;

/// One request for this many rows is faster than bisecting them.
const MAX_ROWS_PER_PROBE: usize = 32;

/// Redmine's list, fetched on demand.
struct SortedList<'a> {
    redmine: RedmineClient<'a>,
    search: &'a IssueSearch,
    sort: String,
    total_count: usize,
    rows: BTreeMap<usize, Issue>,
}

enum ReorderError {
    /// The list changed between two requests, or Redmine's pages are not the true result.
    NeedsScan,
    Failed(Error),
}

impl From<Error> for ReorderError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// The values of one class are adjacent in Redmine's order.
#[derive(PartialEq)]
enum ValueClass {
    Empty,
    Present,
    /// Redmine can sort the issues without a version between the dated and the undated versions.
    UndatedVersion,
}

/// `result` contains `page` in Redmine's order. Returns `None` if the caller must scan.
pub fn fetch_page_with_empty_last(
    redmine: RedmineClient,
    search: &IssueSearch,
    keys: &[SortKey],
    page: PageParams,
    result: PageResult<Issue>,
) -> Result<Option<PageResult<Issue>>> {
    let total_count = result.total_count;
    let window = page.offset..page.offset + result.rows.len();
    let rows = window.clone().zip(result.rows).collect();
    let mut list = SortedList { redmine, search, sort: format_sort_keys(keys), total_count, rows };
    match list.fetch_window_indices(0..total_count, keys, window) {
        Ok(indices) => {
            let rows: Option<Vec<Issue>> = indices.iter().map(|index| list.rows.remove(index)).collect();
            Ok(rows.map(|rows| PageResult { rows, total_count }))
        }
        Err(ReorderError::NeedsScan) => Ok(None),
        Err(ReorderError::Failed(error)) => Err(error),
    }
}

impl SortedList<'_> {
    /// Fetches the rows that belong at `window` once `group` is ordered by `keys`, and returns their indices.
    fn fetch_window_indices(
        &mut self,
        group: Range<usize>,
        keys: &[SortKey],
        window: Range<usize>,
    ) -> Result<Vec<usize>, ReorderError> {
        if !has_nullable_key(keys) {
            return Ok(window.collect());
        }
        let key = &keys[0];
        let mut indices = Vec::new();
        let mut output_start = group.start;
        for section in self.split_by_class(group, key)? {
            let mut index = section.start + window.start.saturating_sub(output_start);
            let end = section.end.min(section.start + window.end.saturating_sub(output_start));
            output_start += section.len();
            self.fetch_rows(index..end)?;
            if !has_nullable_key(&keys[1..]) {
                indices.extend(index..end);
                continue;
            }
            while index < end {
                let ties = self.find_equal_range(index, &section, |issue| Ok(key.get_value(issue)))?;
                let ties_window = index..ties.end.min(end);
                index = ties.end;
                indices.extend(self.fetch_window_indices(ties, &keys[1..], ties_window)?);
            }
        }
        Ok(indices)
    }

    /// The ranges of `group` in their final order, in which the empty values are last.
    fn split_by_class(
        &mut self,
        group: Range<usize>,
        key: &SortKey,
    ) -> Result<Vec<Range<usize>>, ReorderError> {
        if !key.is_nullable {
            return Ok(vec![group]);
        }
        let redmine = self.redmine;
        // Most groups have a single class, which fetching the last row confirms without a binary search.
        self.fetch_rows(group.end - 1..group.end)?;
        let mut sections = Vec::new();
        let mut start = group.start;
        while start < group.end {
            self.fetch_rows(start..start + 1)?;
            let section = self.find_equal_range(start, &(start..group.end), |issue| {
                fetch_value_class(redmine, key, issue)
            })?;
            start = section.end;
            sections.push(section);
        }
        sections.sort_indirectly_by_key(|section| key.is_empty_in(&self.rows[&section.start]));
        Ok(sections)
    }

    /// The range within `bounds` whose rows have the same value as the fetched row at `index`.
    fn find_equal_range<T: PartialEq>(
        &mut self,
        index: usize,
        bounds: &Range<usize>,
        get_value: impl Fn(&Issue) -> Result<T, ReorderError>,
    ) -> Result<Range<usize>, ReorderError> {
        let value = get_value(&self.rows[&index])?;
        let start = self.find_partition_point(bounds.start..index, |issue| Ok(get_value(issue)? != value))?;
        let end = self.find_partition_point(index + 1..bounds.end, |issue| Ok(get_value(issue)? == value))?;
        Ok(start..end)
    }

    /// The first index in `range` whose row fails `predicate`, or the end of `range`.
    fn find_partition_point(
        &mut self,
        mut range: Range<usize>,
        predicate: impl Fn(&Issue) -> Result<bool, ReorderError>,
    ) -> Result<usize, ReorderError> {
        loop {
            for (&index, issue) in self.rows.range(range.clone()) {
                if !predicate(issue)? {
                    range.end = index;
                    break;
                }
                range.start = index + 1;
            }
            if range.is_empty() {
                return Ok(range.start);
            }
            let middle = range.start.midpoint(range.end);
            self.fetch_rows(if range.len() <= MAX_ROWS_PER_PROBE {
                range.clone()
            } else {
                middle..middle + 1
            })?;
        }
    }

    fn fetch_rows(&mut self, range: Range<usize>) -> Result<(), ReorderError> {
        while let Some(offset) = range.clone().find(|index| !self.rows.contains_key(index)) {
            let page = PageParams { limit: MAX_PAGE_SIZE.min(range.end - offset), offset };
            let result =
                self.search.fetch_page(self.redmine, &self.sort, page)?.ok_or(ReorderError::NeedsScan)?;
            if result.total_count != self.total_count || result.rows.len() != page.limit {
                return Err(ReorderError::NeedsScan);
            }
            for (index, issue) in (offset..).zip(result.rows) {
                let has_moved = self.rows.iter().any(|(&cached_index, cached_issue)| {
                    (cached_index == index) != (cached_issue.id == issue.id)
                });
                if has_moved {
                    return Err(ReorderError::NeedsScan);
                }
                self.rows.insert(index, issue);
            }
        }
        Ok(())
    }
}

fn fetch_value_class(
    redmine: RedmineClient,
    key: &SortKey,
    issue: &Issue,
) -> Result<ValueClass, ReorderError> {
    let value = key.get_value(issue);
    if key.is_empty_in(issue) {
        return Ok(ValueClass::Empty);
    }
    if !key.column.is_field(&VERSION) {
        return Ok(ValueClass::Present);
    }
    let versions = ignore_access_denied_or_not_found(versions::fetch_project_versions(
        redmine.bypass_cache(),
        issue.project.id,
    ))?
    .ok_or(ReorderError::NeedsScan)?;
    let version =
        versions.iter().find(|version| Some(version.id) == value.as_id()).ok_or(ReorderError::NeedsScan)?;
    Ok(if version.due_date.is_some() { ValueClass::Present } else { ValueClass::UndatedVersion })
}
