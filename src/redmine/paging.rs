//! Fetches one page of a list, or scans all of its pages.

use std::collections::HashSet;
use std::time::Instant;

use serde::de::DeserializeOwned;

use crate::redmine::http::{HttpRequest, HttpResponse, Method, RawJsonObject};
use crate::redmine::model::{Issue, Membership, Project, SavedQuery, User};
use crate::redmine::{ProjectScope, RedmineClient, RequestTarget, projects};
use crate::util::call_context::StepTracker;
use crate::util::error::{Error, ErrorCategory, ErrorCause, Result, build_validation_error};
use crate::util::paging::{PageParams, PageResult};
use crate::util::row_store::{RowIndex, RowStore};

/// Redmine silently caps `limit` at this value.
pub const MAX_PAGE_SIZE: usize = 100;
pub const MAX_SCAN_ROWS: usize = 50_000;
const MAX_SCAN_ATTEMPTS: usize = 3;

pub trait PagedResource: DeserializeOwned + Send {
    /// The JSON key of the array of rows in a response.
    const LIST_KEY: &str;

    /// Returns a key that is unique among the rows of one list.
    fn get_unique_key(&self) -> u64;
}

macro_rules! rows_keyed_by_id {
    ($($type:ty => $list_key:literal),*) => {$(
        impl PagedResource for $type {
            const LIST_KEY: &str = $list_key;

            fn get_unique_key(&self) -> u64 {
                self.id
            }
        }
    )*};
}
rows_keyed_by_id!(Issue => "issues", Membership => "memberships", Project => "projects");
rows_keyed_by_id!(SavedQuery => "queries", User => "users");

/// A scanned row: its `PagedResource::get_unique_key`, and the index of its converted form in a `RowStore`.
#[derive(Clone, Copy)]
struct ScannedRow {
    key: u64,
    index: RowIndex,
}

/// Converts a row, stores the result and returns its index.
type RowConsumer<'a, T> = &'a (dyn Fn(T) -> RowIndex + Sync);

/// Fetches the page of a target at an offset, and stores its rows.
type PageScanner<'a> = &'a (dyn Fn(&RequestTarget, usize) -> Result<PageResult<ScannedRow>> + Sync);

impl RedmineClient<'_> {
    pub(super) fn fetch_page<T: PagedResource>(
        self,
        target: &RequestTarget,
        page: PageParams,
    ) -> Result<PageResult<T>> {
        if page.is_unlimited() {
            return Ok(page.paginate_rows(self.scan_rows(target, |row| row)?));
        }
        self.fetch_with_split_targets(target, |parts| match parts {
            [] => Ok(page.paginate_rows(vec![])),
            [part] if part.split_oversized_exclusion_filter().is_none() => {
                self.fetch_unsplit_page(part, page)
            }
            _ => Err(build_validation_error(
                "The request has too many projects or filter values for one page. Narrow it.",
            )
            .with_cause(ErrorCause::TooManyProjects)),
        })
    }

    /// Calls `fetch` with the result of `target.split_into_requests()`. Redmine rejects a project tree
    /// whose root lacks the module or the permission, so after a 403 the subprojects are requested by id.
    pub(super) fn fetch_with_split_targets<R>(
        self,
        target: &RequestTarget,
        fetch: impl Fn(&[RequestTarget]) -> Result<R>,
    ) -> Result<R> {
        fetch(&target.split_into_requests())
            .or_else(|error| fetch(&self.fetch_subproject_targets_if_forbidden(target, error)?))
    }

    /// Returns `error` unless it is a 403 for a project tree that has subprojects.
    fn fetch_subproject_targets_if_forbidden(
        self,
        target: &RequestTarget,
        error: Error,
    ) -> Result<Vec<RequestTarget>> {
        let root_id = match target.get_root_project_id() {
            Some(root_id) if error.code == 403 => root_id,
            _ => return Err(error),
        };
        let mut subproject_ids = projects::fetch_subtree_project_ids(self, Some(root_id))?;
        subproject_ids.retain(|&id| id != root_id);
        if subproject_ids.is_empty() {
            return Err(error);
        }
        Ok(target.clone().set_project_scope(ProjectScope::Ids(subproject_ids)).split_into_requests())
    }

    pub(super) fn fetch_unsplit_page<T: PagedResource>(
        self,
        target: &RequestTarget,
        page: PageParams,
    ) -> Result<PageResult<T>> {
        let request = build_page_request(target, page);
        parse_page(&self.fetch_response(&request)?, page.offset)
            .map_err(|error| request.attach_endpoint(error))
    }

    /// Returns every row exactly once, or an error. `convert` runs as each page arrives, which bounds memory use.
    pub(super) fn scan_rows<T: PagedResource, R: Send>(
        self,
        target: &RequestTarget,
        convert: impl Fn(T) -> R + Sync,
    ) -> Result<Vec<R>> {
        let store = RowStore::new();
        let rows = self.scan_resources(target, &|row| store.insert_row(convert(row)))?;
        Ok(store.into_selected_rows(&list_row_indexes(rows)))
    }

    /// Like `scan_rows`, but reuses `first_page`, which must be the first page of `target`.
    pub(super) fn scan_from_first_page<T: PagedResource + Clone + Sync, R: Send>(
        self,
        target: &RequestTarget,
        first_page: &PageResult<T>,
        convert: impl Fn(T) -> R + Sync,
    ) -> Result<Vec<R>> {
        let store = RowStore::new();
        let rows = self.fetch_overlapping_pages(target, &|target, offset| {
            let page = match offset {
                0 => PageResult { rows: first_page.rows.clone(), total_count: first_page.total_count },
                _ => self.fetch_page(target, PageParams { limit: MAX_PAGE_SIZE, offset })?,
            };
            Ok(consume_page(page, &|row| store.insert_row(convert(row))))
        })?;
        match rows {
            Some(rows) => Ok(store.into_selected_rows(&list_row_indexes(rows))),
            None => self.scan_rows(target, convert),
        }
    }

    fn scan_resources<T: PagedResource>(
        self,
        target: &RequestTarget,
        consume: RowConsumer<T>,
    ) -> Result<Vec<ScannedRow>> {
        let Some((unfiltered, excluded)) = target.split_oversized_exclusion_filter() else {
            return self.scan_resource_pages(target, consume);
        };
        let rows = self.scan_resource_pages(&unfiltered, consume)?;
        // Only the keys of the excluded rows are used, so these rows are not stored.
        let excluded_rows = self.scan_resource_pages::<T>(&excluded, &|_| RowIndex::MAX)?;
        Ok(remove_excluded_rows(rows, &excluded_rows))
    }

    fn scan_resource_pages<T: PagedResource>(
        self,
        target: &RequestTarget,
        consume: RowConsumer<T>,
    ) -> Result<Vec<ScannedRow>> {
        self.scan_split_targets(target, &|part, offset| {
            Ok(consume_page(
                self.fetch_unsplit_page(part, PageParams { limit: MAX_PAGE_SIZE, offset })?,
                consume,
            ))
        })
    }

    fn scan_split_targets(self, target: &RequestTarget, scan_page: PageScanner) -> Result<Vec<ScannedRow>> {
        self.fetch_with_split_targets(target, |parts| {
            Ok(concatenate_lists(
                self.map_concurrently(parts, |part| self.scan_unsplit_target(part, scan_page))?,
            ))
        })
    }

    fn scan_unsplit_target(self, target: &RequestTarget, scan_page: PageScanner) -> Result<Vec<ScannedRow>> {
        for _ in 0..MAX_SCAN_ATTEMPTS {
            if let Some(rows) = self.fetch_overlapping_pages(target, scan_page)? {
                return Ok(rows);
            }
            // Revoking the API key during a scan also shrinks the list.
            self.verify_api_key()?;
        }
        Err(ErrorCategory::Conflict.build_error(format!(
            "Rows of {} were added or deleted during each of {MAX_SCAN_ATTEMPTS} attempts to read the list. Try again.",
            target.get_path()
        )))
    }

    /// Each page starts with the last row of the previous page. If it does not, rows have shifted, and the result is `None`.
    /// Comparing counts alone would miss one insertion combined with one deletion.
    fn fetch_overlapping_pages(
        self,
        target: &RequestTarget,
        scan_page: PageScanner,
    ) -> Result<Option<Vec<ScannedRow>>> {
        let started_at = Instant::now();
        let PageResult { mut rows, mut total_count } = scan_page(target, 0)?;
        let stride = rows.len().saturating_sub(1);
        while rows.len() < total_count {
            if total_count > MAX_SCAN_ROWS {
                return Err(build_validation_error(format!(
                    "{total_count} rows match, and one analysis reads at most {MAX_SCAN_ROWS}. \
                     Narrow it, for example to a subproject."
                )));
            }
            if stride == 0 {
                return Ok(None);
            }
            let offsets: Vec<usize> = (rows.len() - 1..total_count - 1).step_by(stride).collect();
            let steps = self.call.track_steps(offsets.len(), started_at, "Reading pages from Redmine");
            let pages = self.map_concurrently(&offsets, |&offset| {
                self.require_time_to_finish(&steps, total_count)?;
                let page = scan_page(target, offset)?;
                steps.complete_step();
                Ok(page)
            })?;
            for page in pages {
                let is_contiguous =
                    page.rows.len() > 1 && rows.last().is_some_and(|last| last.key == page.rows[0].key);
                if !is_contiguous {
                    return Ok(None);
                }
                total_count = page.total_count;
                rows.extend(&page.rows[1..]);
            }
        }
        let is_complete = rows.len() == total_count && collect_keys(&rows).len() == total_count;
        Ok(is_complete.then_some(rows))
    }

    /// Fails early if the remaining `steps` of a scan of `row_count` rows would exceed the call's deadline.
    pub(super) fn require_time_to_finish(self, steps: &StepTracker, row_count: usize) -> Result<()> {
        let Some(estimate) = steps.predict_overrun(self.shared.settings.max_parallel_requests) else {
            return Ok(());
        };
        Err(ErrorCategory::Timeout.build_error(format!(
            "Reading all {row_count} rows would take over {} s more, longer than an MCP call may last. \
             Narrow it, for example to a subproject, or run it from the command line, which has no deadline.",
            estimate.as_secs()
        )))
    }
}

fn build_page_request(target: &RequestTarget, page: PageParams) -> HttpRequest<'static> {
    HttpRequest::new(
        Method::GET,
        target.clone().with_param("limit", page.limit).with_param("offset", page.offset),
    )
}

fn parse_page<T: PagedResource>(response: &HttpResponse, offset: usize) -> Result<PageResult<T>> {
    let body: RawJsonObject = response.parse_json()?;
    let rows: Vec<T> = body.parse_required_field(T::LIST_KEY)?;
    let total_count = body.parse_optional_field("total_count")?.unwrap_or(offset + rows.len());
    Ok(PageResult { rows, total_count })
}

fn consume_page<T: PagedResource>(page: PageResult<T>, consume: RowConsumer<T>) -> PageResult<ScannedRow> {
    // `PageResult::map_rows` would collect in place, and keep the page's much larger allocation until the scan ends.
    let mut rows = Vec::with_capacity(page.rows.len());
    rows.extend(
        page.rows.into_iter().map(|row| ScannedRow { key: row.get_unique_key(), index: consume(row) }),
    );
    PageResult { rows, total_count: page.total_count }
}

fn remove_excluded_rows(mut rows: Vec<ScannedRow>, excluded_rows: &[ScannedRow]) -> Vec<ScannedRow> {
    let excluded_keys = collect_keys(excluded_rows);
    rows.retain(|row| !excluded_keys.contains(&row.key));
    rows
}

fn collect_keys(rows: &[ScannedRow]) -> HashSet<u64> {
    rows.iter().map(|row| row.key).collect()
}

fn list_row_indexes(rows: Vec<ScannedRow>) -> Vec<RowIndex> {
    rows.into_iter().map(|row| row.index).collect()
}

/// Does not copy the first list, which is usually the only one and may be large.
pub(super) fn concatenate_lists<R>(lists: Vec<Vec<R>>) -> Vec<R> {
    let mut lists = lists.into_iter();
    let mut rows = lists.next().unwrap_or_default();
    rows.extend(lists.flatten());
    rows
}
