//! Read tools: correct for any role, time zone and site, and explicit about hidden data.

pub mod attachments;
mod characters;
mod custom_fields;
mod edge_cases;
mod export;
mod filters;
mod long_filters;
mod records;
mod result_accuracy;
mod sorting;
mod time_totals;
mod visibility;

use serde_json::Value;

use crate::extract_column;
use crate::support::process::McpClient;

/// Returns the ids that `search_issues` finds, in result order.
#[track_caller]
fn search_issue_ids(mcp: &mut McpClient, filters: Value) -> Value {
    let output = mcp.call_tool("search_issues", filters);
    assert_eq!(output["total_count"], output["data"].as_array().unwrap().len(), "{output}");
    extract_column(&output["data"], "id")
}
