//! Characters that Redmine's database rejects. They are in `reads` so that CI also runs them on PostgreSQL.

use serde_json::json;

use crate::support::http::{Request, Response};
use crate::support::live;
use crate::support::redmine::TestRedmine;
use crate::{create_issue, select_fields};

fn has_four_byte_character(request: &Request) -> bool {
    let text = request.format_line() + &String::from_utf8_lossy(&request.body);
    text.chars().any(|character| character.len_utf8() == 4)
}

fn build_server_error() -> Response {
    Response::new(500, r#"{"status":500,"error":"Internal Server Error"}"#)
        .with_header("content-type", "application/json")
}

#[test]
fn call_names_character_and_parameter_when_database_is_utf8mb3() {
    let redmine = TestRedmine::start_with_interceptor(|request, upstream| {
        if has_four_byte_character(request) { build_server_error() } else { upstream(request) }.into()
    });
    let mcp = &mut redmine.start_mcp("manager");
    let cases = [
        ("create_issue", json!({"project_id": 3, "subject": "Ship 🚀"}), "subject"),
        ("update_issue", json!({"id": 7, "custom_fields": {"顧客": "🚀"}}), "cf_2"),
        ("log_time", json!({"issue_id": 7, "hours": 1, "activity": "design", "comments": "🚀"}), "comments"),
        ("search", json!({"query": "ship🚀"}), "query"),
        ("search_issues", json!({"project_id": 1, "query": "ship🚀"}), "query"),
    ];
    for (tool, arguments, parameter) in cases {
        let error = mcp.expect_tool_error(
            tool,
            arguments,
            &format!("`{parameter}` contains the character U+1F680 (🚀)"),
        );
        assert_eq!(
            select_fields(&error, ["category", "details/outcome"]),
            json!(["validation", null]),
            "{error}"
        );
    }
    for request in
        ["POST /issues", "PUT /issues", "POST /time_entries", "GET /search", "GET /projects/1/search"]
    {
        assert_eq!(redmine.count_requests(request), 1, "{request}");
    }
}

#[test]
fn write_names_character_as_possible_cause_when_only_writes_fail() {
    let redmine = TestRedmine::start_with_interceptor(|request, upstream| {
        if request.method == "POST" { build_server_error() } else { upstream(request) }.into()
    });
    let arguments = json!({"project_id": 3, "subject": "Ship 🚀"});
    let error = redmine.start_mcp("manager").expect_tool_error(
        "create_issue",
        arguments,
        "`subject` contains the character U+1F680",
    );
    assert_eq!((&error["details"]["outcome"], redmine.count_requests("POST")), (&json!("unknown"), 1));
}

#[test]
fn write_retries_transient_500_when_database_accepts_four_byte_characters() {
    let redmine = TestRedmine::start_with_single_failure("PUT", 500);
    let mcp = &mut redmine.start_mcp("manager");
    let id = create_issue(mcp, "Ship 🚀", json!({}));
    mcp.call_tool("update_issue", json!({"id": id, "subject": "Shipped🎉"}));
    assert_eq!(redmine.count_requests("PUT"), 2);
    assert_eq!(super::search_issue_ids(mcp, json!({"project_id": 3, "query": "Shipped🎉"})), json!([id]));
}

#[test]
fn call_names_nul_and_parameter_when_database_is_postgresql() {
    let is_simulated = !live::is_postgresql();
    let redmine = TestRedmine::start_with_interceptor(move |request, upstream| {
        let has_nul = request.format_line().contains('\0')
            || String::from_utf8_lossy(&request.body).contains("\\u0000");
        if is_simulated && has_nul { build_server_error() } else { upstream(request) }.into()
    });
    let mcp = &mut redmine.start_mcp("manager");
    let cases = [
        ("create_issue", json!({"project_id": 3, "subject": "Log", "description": "a\0b"}), "description"),
        ("update_issue", json!({"id": 7, "notes": "a\0b"}), "notes"),
        ("search", json!({"query": "a\0b"}), "query"),
    ];
    for (tool, arguments, parameter) in cases {
        let error = mcp.expect_tool_error(
            tool,
            arguments,
            &format!("`{parameter}` contains the character U+0000 (NUL)"),
        );
        assert_eq!(
            select_fields(&error, ["category", "details/outcome"]),
            json!(["validation", null]),
            "{error}"
        );
    }
    assert_eq!(["POST", "PUT", "GET /search"].map(|request| redmine.count_requests(request)), [1, 1, 1]);
}
