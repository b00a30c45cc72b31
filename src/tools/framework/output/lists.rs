//! Paginated and truncated lists.

use serde::Serialize;
use serde_json::{Map, Value};

use super::budget::{fit_to_budget, get_byte_budget};
use super::tool_output::{DATA_KEY, ToolOutput};
use crate::util::call_context::CallContext;
use crate::util::json::to_json;
use crate::util::paging::{PageParams, PageResult};

/// The default of `limit`. A page of this size gets the default byte budget.
pub const DEFAULT_LIMIT: usize = 25;
const MAX_LISTED_PROJECTS: usize = 3;

#[derive(Serialize)]
pub struct CountOutput {
    pub count: usize,
}

/// The part of a `PageResult` that does not depend on the row type. The functions that take it are not
/// generic, so that the binary contains one copy of them.
#[derive(Clone, Copy)]
struct PageExtent {
    params: PageParams,
    row_count: usize,
    total_count: usize,
}

/// Returns a table of the rows that fit in the budget, followed by the paging fields and those of `metadata`.
pub fn build_list_output<R: Serialize>(
    call: &CallContext,
    page: PageParams,
    result: PageResult<R>,
    metadata: impl Serialize,
) -> ToolOutput {
    let extent = PageExtent::new(page, &result);
    extent.build_table(call, &to_json(metadata), &|row_count| to_json(&result.rows[..row_count]))
}

/// Calls `build` with the rows that fit in the budget and the offset of the next page.
pub fn fit_rows_to_budget<R>(
    call: &CallContext,
    page: PageParams,
    result: &PageResult<R>,
    build: impl Fn(&[R], Option<usize>) -> ToolOutput,
) -> ToolOutput {
    let extent = PageExtent::new(page, result);
    extent.fit_rows(call, &|row_count, next_offset| build(&result.rows[..row_count], next_offset))
}

impl PageExtent {
    fn new<R>(params: PageParams, result: &PageResult<R>) -> Self {
        Self { params, row_count: result.rows.len(), total_count: result.total_count }
    }

    fn build_table(
        self,
        call: &CallContext,
        metadata: &Value,
        serialize_rows: &dyn Fn(usize) -> Value,
    ) -> ToolOutput {
        let limit = if self.params.is_unlimited() { self.total_count } else { self.params.limit };
        self.fit_rows(call, &|row_count, next_offset| {
            let mut fields = Map::new();
            fields.insert(DATA_KEY.into(), serialize_rows(row_count));
            fields.insert("total_count".into(), self.total_count.into());
            fields.insert("limit".into(), limit.into());
            fields.insert("offset".into(), self.params.offset.into());
            fields.insert("next_offset".into(), next_offset.into());
            fields.extend(metadata.as_object().cloned().unwrap_or_default());
            ToolOutput::from_json_masked_and_pruned(fields.into()).into_table(DATA_KEY)
        })
    }

    /// The budget grows with `limit`. The first row is included even if it exceeds the budget.
    fn fit_rows(self, call: &CallContext, build: &dyn Fn(usize, Option<usize>) -> ToolOutput) -> ToolOutput {
        let max_bytes = get_byte_budget(call).map(|bytes| bytes * self.params.limit.div_ceil(DEFAULT_LIMIT));
        fit_to_budget(max_bytes, self.row_count, |count| {
            let row_count = count.max(1).min(self.row_count);
            let next_offset = self.params.offset + row_count;
            let has_next_page = row_count > 0 && next_offset < self.total_count;
            build(row_count, has_next_page.then_some(next_offset))
        })
    }
}

pub fn take_first_items<T>(items: &[T], max_count: usize) -> &[T] {
    &items[..items.len().min(max_count)]
}

pub fn take_last_items<T>(items: &[T], max_count: usize) -> &[T] {
    &items[items.len().saturating_sub(max_count)..]
}

/// Returns the length of `items` if it exceeds `max_count`.
pub fn get_count_if_truncated<T>(items: &[T], max_count: usize) -> Option<usize> {
    (items.len() > max_count).then_some(items.len())
}

/// Returns a text such as "`subject` in Atlas, Mobile, Web and 3 more", or `None` if `projects` is empty.
pub fn format_project_list_notice(subject: &str, projects: &[String]) -> Option<String> {
    if projects.is_empty() {
        return None;
    }
    let mut notice = format!("{subject} in {}", take_first_items(projects, MAX_LISTED_PROJECTS).join(", "));
    if projects.len() > MAX_LISTED_PROJECTS {
        notice += &format!(" and {} more", projects.len() - MAX_LISTED_PROJECTS);
    }
    Some(notice)
}
