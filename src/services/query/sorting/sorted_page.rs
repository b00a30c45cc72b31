//! One page of a sorted issue list with empty values last, without a scan.
//!
//! Redmine leaves the position of NULL to its database: PostgreSQL sorts it as the largest value, the others as the smallest.

use super::issue_sort::IssueSort;
use super::sort_key::{SortKey, format_sort_keys, has_nullable_key};
use super::sorted_list;
use crate::redmine::model::Issue;
use crate::redmine::paging::MAX_PAGE_SIZE;
use crate::redmine::{RedmineClient, issues};
use crate::services::query::search::IssueSearch;
use crate::util::error::Result;
use crate::util::paging::{PageParams, PageResult};

/// Beyond this many pages, a scan is faster.
const MAX_FILTERED_PAGES: usize = 5;

/// Returns `None` if the caller must scan.
pub fn fetch_sorted_page(
    redmine: RedmineClient,
    search: &IssueSearch,
    sort: &IssueSort,
    page: PageParams,
) -> Result<Option<PageResult<Issue>>> {
    if !search.can_fetch_page(page) {
        return Ok(None);
    }
    let Some(mut keys) = sort.resolve_redmine_sort_keys(redmine, search.project)? else { return Ok(None) };
    keys.retain(|key| search.get_operator(&key.filter_name) != Some("!*"));
    for key in &mut keys {
        // Every other operator excludes the empty values.
        key.is_nullable &= matches!(search.get_operator(&key.filter_name), None | Some("!"));
    }
    if !can_locate_empty_values(search, &keys) {
        return Ok(None);
    }
    fetch_page(redmine, search, &keys, page)
}

fn can_locate_empty_values(search: &IssueSearch, keys: &[SortKey]) -> bool {
    keys.iter().enumerate().filter(|(_, key)| key.is_nullable).all(|(index, key)| {
        let can_partition = index == 0 && search.get_operator(&key.filter_name).is_none();
        let can_search =
            key.has_adjacent_empty_values && keys[..index].iter().all(|key| key.has_exact_equality);
        can_partition || can_search
    })
}

fn fetch_page(
    redmine: RedmineClient,
    search: &IssueSearch,
    keys: &[SortKey],
    page: PageParams,
) -> Result<Option<PageResult<Issue>>> {
    let Some(result) = search.fetch_page(redmine, &format_sort_keys(keys), page)? else { return Ok(None) };
    if result.rows.iter().any(|issue| keys.iter().any(|key| key.is_multi_valued_in(issue))) {
        return Ok(None);
    }
    let has_empty_value =
        result.rows.iter().any(|issue| keys.iter().any(|key| key.is_nullable && key.is_empty_in(issue)));
    // Moving empty values towards the end cannot change a first page that has none.
    if !has_nullable_key(keys) || (page.offset == 0 && !has_empty_value) || page.offset >= result.total_count
    {
        return Ok(Some(result));
    }
    let first_key = &keys[0];
    if first_key.is_nullable
        && (result.rows.len() < result.total_count || !first_key.has_adjacent_empty_values)
        && search.get_operator(&first_key.filter_name).is_none()
        && issues::is_filter_available(redmine, search.project, &first_key.filter_name)?
    {
        let rows = fetch_partitions(redmine, search, keys, page, result.total_count)?;
        return Ok(rows.map(|rows| PageResult { rows, total_count: result.total_count }));
    }
    sorted_list::fetch_page_with_empty_last(redmine, search, keys, page, result)
}

/// The issues that have a value for the first key, and then those that have none.
fn fetch_partitions(
    redmine: RedmineClient,
    search: &IssueSearch,
    keys: &[SortKey],
    page: PageParams,
    total_count: usize,
) -> Result<Option<Vec<Issue>>> {
    let mut non_empty_keys = keys.to_vec();
    non_empty_keys[0].is_nullable = false;
    let non_empty_search = clone_with_presence_filter(search, &keys[0], "*");
    let Some(mut non_empty) = fetch_page(redmine, &non_empty_search, &non_empty_keys, page)? else {
        return Ok(None);
    };
    let empty_count = total_count.saturating_sub(non_empty.total_count);
    let offset = page.offset.saturating_sub(non_empty.total_count);
    let limit = page.limit.saturating_sub(non_empty.rows.len()).min(empty_count.saturating_sub(offset));
    if limit == 0 {
        return Ok(Some(non_empty.rows));
    }

    let remainder = PageParams { limit, offset };
    let empty_search = clone_with_presence_filter(search, &keys[0], "!*");
    let empty_rows = match fetch_page(redmine, &empty_search, &keys[1..], remainder)? {
        Some(empty) if empty.total_count == empty_count => Some(empty.rows),
        // An issue whose tracker or project lacks a custom field matches neither operator.
        _ => fetch_rows_with_empty_key(redmine, search, keys, remainder)?,
    };
    let Some(empty_rows) = empty_rows else { return Ok(None) };
    non_empty.rows.extend(empty_rows);
    Ok(Some(non_empty.rows))
}

/// `operator` is `*` or `!*`.
fn clone_with_presence_filter(search: &IssueSearch, key: &SortKey, operator: &str) -> IssueSearch {
    let expects_empty = operator == "!*";
    let tested_key = key.clone();
    let mut search = search.clone();
    search.add_unary_filter(&key.filter_name, operator, move |issue| {
        tested_key.is_empty_in(issue) == expects_empty
    });
    search
}

/// Reads the first pages in the order of the remaining keys, and selects `page` of the rows whose first key is empty.
fn fetch_rows_with_empty_key(
    redmine: RedmineClient,
    search: &IssueSearch,
    keys: &[SortKey],
    page: PageParams,
) -> Result<Option<Vec<Issue>>> {
    let required_count = page.offset + page.limit;
    if required_count > MAX_FILTERED_PAGES * MAX_PAGE_SIZE {
        return Ok(None);
    }
    let mut rows = Vec::new();
    for index in 0..MAX_FILTERED_PAGES {
        let next_page = PageParams { limit: MAX_PAGE_SIZE, offset: index * MAX_PAGE_SIZE };
        let Some(result) = fetch_page(redmine, search, &keys[1..], next_page)? else { break };
        rows.extend(result.rows.into_iter().filter(|issue| keys[0].is_empty_in(issue)));
        if rows.len() >= required_count {
            return Ok(Some(page.paginate_rows(rows).rows));
        }
    }
    Ok(None)
}
