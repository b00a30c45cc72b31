//! `create_issue` stores the requested values, and reports Redmine's side effects.

use serde_json::{Value, json};

use crate::planning::metrics::{RUBY_PLAN_HELPERS, start_with_plan};
use crate::support::http::Request;
use crate::support::redmine::TestRedmine;
use crate::{extract_column, select_fields};

#[test]
fn create_issue_reports_old_parent_dates_when_first_subtask_replaces_them() {
    let redmine =
        start_with_plan("3.times { add[3, 14] }; Setting.default_issue_start_date_to_creation_date = '0'");
    let mut mcp = redmine.start_mcp("manager");
    let preview =
        mcp.call_tool("create_issue", json!({"parent_id": 14_001, "subject": "Step", "dry_run": true}));
    assert_eq!(preview["may_also_change"], json!([14_001]));
    for arguments in [
        json!({"parent_id": 14_001, "subject": "Step"}),
        json!({"parent_id": 14_002, "children": [{"subject": "Step"}]}),
        json!({"parent_id": 14_003, "copy_from": 14_004}),
    ] {
        let expected = json!([{"id": arguments["parent_id"], "old_start_date": "2031-03-03", "old_due_date": "2031-03-14"}]);
        assert_eq!(mcp.call_tool("create_issue", arguments)["rescheduled"], expected);
    }
}

/// Simulates two settings of Redmine 7: a default due date, and a tracker that is private by default.
fn add_redmine_7_defaults(request: &Request) -> Request {
    let mut body: Value = serde_json::from_slice(&request.body).unwrap();
    let issue = body["issue"].as_object_mut().unwrap();
    issue.entry("due_date").or_insert("2031-01-10".into());
    issue.entry("is_private").or_insert(true.into());
    Request { body: body.to_string().into(), ..request.clone() }
}

#[test]
fn create_issue_stores_requested_values_when_site_has_defaults() {
    let redmine = TestRedmine::start_with_interceptor(|request, upstream| {
        if request.starts_with("POST /issues.json") {
            upstream(&add_redmine_7_defaults(request))
        } else {
            upstream(request)
        }
        .into()
    });
    redmine.run_ruby(&format!(
        "{RUBY_PLAN_HELPERS} add[nil, nil, parent_issue_id: add[nil, nil].id]; add[nil, nil, is_private: true]"
    ));
    let mut mcp = redmine.start_mcp("manager");
    let created = mcp.call_tool(
        "create_issue",
        json!({"project_id": "plans", "subject": "Late", "start_date": "2031-03-03"}),
    );
    assert_eq!(
        select_fields(&created, ["start_date", "due_date", "is_private"]),
        json!(["2031-03-03", null, true])
    );
    mcp.call_tool("create_issue", json!({"copy_from": 14_001}));
    mcp.call_tool("create_issue", json!({"copy_from": 14_001, "parent_id": 14_003}));
    let copies = mcp.call_tool(
        "search_issues",
        json!({"ids": [14_005, 14_006, 14_007, 14_008], "sort": "id", "fields": "is_private,due_date"}),
    );
    assert_eq!(extract_column(&copies["data"], "is_private"), json!([false, false, true, true]));
    assert_eq!(extract_column(&copies["data"], "due_date"), json!([null, null, null, null]));
}
