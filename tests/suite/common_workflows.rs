//! Ten common tasks, each in one call, by a non-admin user who passes names instead of ids.

use serde_json::{Value, json};

use crate::reads::attachments::{PNG_BYTES, create_directory_with_file};
use crate::support::process::McpClient;
use crate::support::redmine::TestRedmine;
use crate::{build_march_dates, create_issue, extract_column, merge_json, select_fields};

fn call_tool_as_developer(tool: &str, arguments: Value) -> Value {
    TestRedmine::start_direct().start_mcp("developer").call_tool(tool, arguments)
}

#[test]
fn search_issues_lists_overdue_issues_of_current_user() {
    assert_eq!(
        extract_column(
            &call_tool_as_developer("search_issues", json!({"assigned_to_id": "me", "due": "..yesterday"}))["data"],
            "id"
        ),
        json!([7, 3])
    );
}

#[test]
fn search_issues_counts_open_bugs_per_assignee() {
    let groups = call_tool_as_developer(
        "search_issues",
        json!({"project_id": "atlas", "tracker_id": "Bug", "group_by": "assignee"}),
    );
    assert_eq!(extract_column(&groups["data"], "name"), json!(["Hanako Sato", "none", "太郎 山田"]));
    assert_eq!(extract_column(&groups["data"], "count"), json!([1, 1, 1]));
}

#[test]
fn search_issues_lists_changes_since_last_week() {
    let rows =
        call_tool_as_developer("search_issues", json!({"project_id": "atlas", "changes_since": "last_week"}))
            ["data"]
            .take();
    assert_eq!(extract_column(&rows, "id"), json!([7, 6, 3, 1]));
    assert_eq!(
        select_fields(&rows[3], ["changes/status", "notes/0/notes"]),
        json!([{"from": "New", "to": "Closed"}, "Approved by the customer"])
    );
}

fn build_step_arguments(index: usize) -> Value {
    merge_json(
        build_march_dates(3, 4),
        json!({"subject": format!("Step {index}"), "assignee": "me", "after": Vec::from_iter(index.checked_sub(1))}),
    )
}

#[test]
fn create_issue_creates_eight_subtasks_with_relations() {
    let children: Vec<Value> = (0..8).map(build_step_arguments).collect();
    let feature = call_tool_as_developer(
        "create_issue",
        json!({"project_id": "Sandbox", "subject": "SSO", "tracker_id": "Feature", "children": children}),
    );
    assert_eq!(extract_column(&feature["children"], "outcome"), json!(vec!["stored"; 8]));
    assert_eq!(
        select_fields(&feature, ["start_date", "due_date", "rescheduled/7/start_date"]),
        json!(["2031-03-03", "2031-03-24", "2031-03-21"])
    );
}

#[test]
fn get_issue_returns_recent_notes() {
    assert_eq!(
        call_tool_as_developer("get_issue", json!({"id": "#7"}))["notes"][0]["notes"],
        "Also with plan X on the staging server"
    );
}

#[test]
fn update_issue_resolves_with_note_and_attachment_before_log_time() {
    let redmine = TestRedmine::start_direct();
    let directory = create_directory_with_file("画面 1.png", PNG_BYTES);
    let mut mcp =
        McpClient::start_server(redmine.build_command("developer").arg("--files").arg(directory.path()));
    let id = create_issue(&mut mcp, "Fix me", json!({}));
    let resolved = mcp.call_tool(
        "update_issue",
        json!({"id": id, "status_id": "Resolved", "notes": "Fixed", "attachments": ["画面 1.png"]}),
    );
    assert_eq!(
        select_fields(&resolved, ["status/name", "attachments/0/filename", "changed/notes"]),
        json!(["Resolved", "画面 1.png", true])
    );
    // The sandbox project overrides this activity, so it has a different id.
    let entry =
        mcp.call_tool("log_time", json!({"issue_id": id, "hours": "1:30", "activity_id": "Development"}));
    assert_eq!(
        select_fields(&entry, ["hours", "spent_on", "activity"]),
        json!([1.5, "2026-06-17", {"id": 10, "name": "Development"}])
    );
}

#[test]
fn get_time_entries_totals_last_month_per_user() {
    let totals = call_tool_as_developer(
        "get_time_entries",
        json!({"project_id": "atlas", "from": "last_month", "group_by": "user"}),
    );
    assert_eq!(extract_column(&totals["data"], "hours"), json!([6, 2.5, 0, 0]));
    assert_eq!(
        select_fields(&totals, ["total_hours", "from", "to", "users"]),
        json!([8.5, "2026-05-01", "2026-05-31", "all"])
    );
}

#[test]
fn update_issue_moves_ten_issues_to_next_version() {
    let redmine = TestRedmine::start_direct();
    let mut mcp = redmine.start_mcp("developer");
    let ids: Vec<u64> =
        (0..10).map(|_| create_issue(&mut mcp, "Unfinished", json!({"version_id": "Sprint 1"}))).collect();
    let moved = mcp.call_tool("update_issue", json!({"ids": ids, "version_id": "Sprint 2"}));
    assert_eq!(
        extract_column(&moved["data"], "changed"),
        json!(vec![json!({"version": {"from": "Sprint 1", "to": "Sprint 2"}}); 10])
    );
}

fn build_page_arguments(overrides: Value) -> Value {
    merge_json(json!({"project_id": "sandbox", "title": "Release steps"}), overrides)
}

#[test]
fn write_wiki_page_replaces_single_sentence() {
    let redmine = TestRedmine::start_direct();
    let mut mcp = redmine.start_mcp("developer");
    mcp.call_tool(
        "write_wiki_page",
        build_page_arguments(json!({"text": "Tag it.\r\nDeploy on Friday.\r\nTell everyone."})),
    );
    let edited = mcp.call_tool(
        "write_wiki_page",
        build_page_arguments(json!({"edits": [{"find": "on Friday.\nTell", "replace": "on Monday.\nTell"}]})),
    );
    assert_eq!(select_fields(&edited, ["title", "version"]), json!(["Release_steps", 2]));
    assert_eq!(
        mcp.call_tool("get_wiki_page", build_page_arguments(json!({})))["text"],
        "Tag it.\r\nDeploy on Monday.\r\nTell everyone."
    );
}
