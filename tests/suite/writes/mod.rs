//! Write tools: validation before the first write, verification after it, and accurate outcomes.

mod bulk;
mod concurrent_edits;
mod creation;
mod dry_run;
mod fields;
mod ignored_arguments;
mod interruptions;
mod lost_responses;
mod note_privacy;
mod privacy;
mod randomized_updates;
mod stale_cache;
mod text_integrity;
mod time_and_wiki;
mod timesheets;

use serde_json::{Value, json};

use crate::support::http::Request;
use crate::support::process::McpClient;
use crate::support::recording::get_api_key;
use crate::support::redmine::TestRedmine;
use crate::{build_march_dates, merge_json, select_fields};

fn count_write_requests(redmine: &TestRedmine) -> usize {
    redmine.count_requests("") - redmine.count_requests("GET")
}

/// Returns a copy of `request` with the manager's API key and `body`.
fn build_concurrent_request(request: &Request, body: Value) -> Request {
    let headers =
        [("x-redmine-api-key", get_api_key("manager")), ("content-type", "application/json".into())];
    let headers = headers.map(|(name, value)| (name.to_owned(), value)).to_vec();
    Request { headers, body: body.to_string().into(), ..request.clone() }
}

/// Creates a parent and its subtasks, each from Monday 3 to Tuesday 4 March 2031. Returns their ids.
fn create_issue_tree(mcp: &mut McpClient, subtask_count: usize) -> (u64, Vec<u64>) {
    let children = vec![merge_json(build_march_dates(3, 4), json!({"subject": "Leaf"})); subtask_count];
    let parent =
        mcp.call_tool("create_issue", json!({"project_id": 3, "subject": "Parent", "children": children}));
    let id = parent["id"].as_u64().unwrap();
    (id, (id + 1..).take(subtask_count).collect())
}

fn fetch_issue_dates(mcp: &mut McpClient, id: u64) -> Value {
    let [start, due]: [Value; 2] = serde_json::from_value(select_fields(
        &mcp.call_tool("get_issue", json!({"id": id})),
        ["start_date", "due_date"],
    ))
    .unwrap();
    json!({"start_date": start, "due_date": due})
}
