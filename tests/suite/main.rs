//! End-to-end tests of the binary. A scenario runs against its recorded fixture, or against a live Redmine
//! under `tests/live/redmine.sh`, where the data is that of `tests/live/seed.rb`.

#[path = "../support/mod.rs"]
mod support;

mod blank_arguments;
mod cancellation;
mod command_line;
mod common_workflows;
mod connection;
mod harness;
mod live_only;
mod lychee;
mod memory_bank;
mod planning;
mod protocol;
mod reads;
mod timesheets_and_templates;
mod writes;

use serde_json::{Value, json};

use support::process::McpClient;

/// Returns the value of `key` in each row.
fn extract_column(rows: &Value, key: &str) -> Value {
    rows.as_array()
        .unwrap_or_else(|| panic!("`rows` is not an array: {rows}"))
        .iter()
        .map(|row| row[key].clone())
        .collect()
}

/// Returns the values at the slash-separated paths in `keys`, with null for a missing one.
fn select_fields<const N: usize>(object: &Value, keys: [&str; N]) -> Value {
    keys.iter().map(|key| object.pointer(&format!("/{key}")).cloned().unwrap_or_default()).collect()
}

fn count_json_bytes(value: &Value) -> usize {
    value.to_string().len()
}

fn merge_json(mut base: Value, overrides: Value) -> Value {
    base.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    base
}

/// Creates an issue in the sandbox and returns its id.
#[track_caller]
fn create_issue(mcp: &mut McpClient, subject: &str, overrides: Value) -> u64 {
    mcp.call_tool("create_issue", merge_json(json!({"project_id": 3, "subject": subject}), overrides))["id"]
        .as_u64()
        .unwrap()
}

/// Builds `start_date` and `due_date` from days of March 2031. March 3 is a Monday.
fn build_march_dates(start_day: u8, due_day: u8) -> Value {
    json!({"start_date": format!("2031-03-{start_day:02}"), "due_date": format!("2031-03-{due_day:02}")})
}

#[track_caller]
fn link_issues(mcp: &mut McpClient, from_id: u64, relation_type: &str, to_id: u64) -> Value {
    mcp.call_tool("link_issues", json!({"issue_id": from_id, "type": relation_type, "to_id": to_id}))
}
