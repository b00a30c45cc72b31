//! Writes whose response is lost: no duplicate is created, and no wrong outcome is reported.

use std::collections::VecDeque;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::build_concurrent_request;
use crate::support::http::{Request, Response, ServerAction};
use crate::support::process::{McpClient, ProcessOutput};
use crate::support::redmine::{TestRedmine, Upstream};
use crate::{create_issue, link_issues, merge_json, select_fields};

type FailureInjector = fn(&Request, Upstream) -> ServerAction;

const STORED_THEN_502: FailureInjector = |request, upstream| {
    upstream(request);
    Response::new(502, "<html>Bad gateway").into()
};
const STORED_THEN_DISCONNECTED: FailureInjector = |request, upstream| {
    upstream(request);
    ServerAction::Disconnect
};
const STORED_THEN_TRUNCATED: FailureInjector = |request, upstream| ServerAction::Truncate(upstream(request));
const STORED_THEN_STALLED: FailureInjector = |request, upstream| {
    upstream(request);
    ServerAction::Stall(None)
};
const DROPPED: FailureInjector = |_, _| ServerAction::Disconnect;
const THROTTLED: FailureInjector = |_, _| Response::new(429, "").with_header("retry-after", "0").into();

/// Applies `injectors`, in order, to the first requests that start with `prefix`.
fn start_with_failures(prefix: &'static str, injectors: &[FailureInjector]) -> TestRedmine {
    let pending_injectors = Mutex::new(VecDeque::from(injectors.to_vec()));
    TestRedmine::start_with_interceptor(move |request, upstream| {
        if !request.starts_with(prefix) {
            return upstream(request).into();
        }
        let next_injector = pending_injectors.lock().unwrap().pop_front();
        match next_injector {
            Some(inject_failure) => inject_failure(request, upstream),
            None => upstream(request).into(),
        }
    })
}

fn assert_outcome_unknown(error: &Value) {
    assert_eq!(error["details"]["outcome"], "unknown", "{error}");
}

#[test]
fn create_issue_finds_stored_issue_without_resending() {
    let redmine = start_with_failures(
        "POST",
        &[STORED_THEN_502, STORED_THEN_DISCONNECTED, STORED_THEN_TRUNCATED, STORED_THEN_STALLED],
    );
    let mut mcp =
        McpClient::start_server(redmine.build_command("developer").env("LYCHEE_REDMINE_TIMEOUT", "2000"));
    // All issues have the same subject, so only the id watermark distinguishes them.
    let ids: Vec<u64> = (0..4).map(|_| create_issue(&mut mcp, "Sent once", json!({}))).collect();
    assert!(ids.windows(2).all(|pair| pair[0] < pair[1]), "{ids:?}");
    assert_eq!(redmine.count_requests("POST"), 4);
}

#[test]
fn create_issue_exits_3_with_unknown_outcome_when_issue_is_not_found() {
    let redmine = start_with_failures("POST", &[DROPPED]);
    let error = ProcessOutput::run_command(redmine.build_command("developer").args([
        "create_issue",
        "3",
        "--subject",
        "Lost",
    ]))
    .expect_error(3);
    assert_outcome_unknown(&error);
    assert!(error["message"].as_str().unwrap().contains("Check with search_issues"));
    assert_eq!(redmine.count_requests("POST"), 1);
}

#[test]
fn create_issue_reports_unknown_outcome_when_two_issues_match() {
    let redmine = start_with_failures(
        "POST",
        &[|request, upstream| {
            upstream(request);
            STORED_THEN_502(request, upstream)
        }],
    );
    assert_outcome_unknown(&redmine.start_mcp("developer").expect_tool_error(
        "create_issue",
        json!({"project_id": 3, "subject": "Twins"}),
        "may still be stored",
    ));
}

#[test]
fn write_retries_then_fails_as_not_written_when_throttled() {
    let redmine = start_with_failures("POST", &[THROTTLED; 6]);
    let mut mcp = redmine.start_mcp("developer");
    let error = mcp.expect_tool_error(
        "create_issue",
        json!({"project_id": 3, "subject": "Throttled"}),
        "Nothing was written",
    );
    assert_eq!(select_fields(&error, ["code", "details/outcome"]), json!([429, null]));
    create_issue(&mut mcp, "Throttled", json!({}));
    assert_eq!(redmine.count_requests("POST"), 7);
}

#[test]
fn update_issue_resends_fields_but_never_notes() {
    let redmine = start_with_failures("PUT", &[STORED_THEN_502, DROPPED, DROPPED, STORED_THEN_DISCONNECTED]);
    let mut mcp = redmine.start_mcp("developer");
    let id = create_issue(&mut mcp, "Notes", json!({}));
    let note = json!({"id": id, "notes": "Same words"});
    mcp.call_tool("update_issue", note.clone());
    // The first note's id is below the watermark, so it is not mistaken for the second note.
    assert_outcome_unknown(&mcp.expect_tool_error("update_issue", note, "Check with get_issue"));
    assert_eq!(mcp.call_tool("update_issue", json!({"id": id, "done_ratio": 70}))["done_ratio"], 70);
    assert_eq!(redmine.count_requests("PUT"), 4);
    assert_eq!(mcp.call_tool("get_issue", json!({"id": id}))["notes_total"], 1);
}

#[test]
fn write_outcome_stays_unknown_when_retry_is_rejected() {
    let redmine = start_with_failures("PUT", &[DROPPED, |_, _| Response::new(403, "").into()]);
    let mut mcp = redmine.start_mcp("developer");
    let id = create_issue(&mut mcp, "In doubt", json!({}));
    assert_outcome_unknown(&mcp.expect_tool_error(
        "update_issue",
        json!({"id": id, "done_ratio": 70}),
        "may still be stored",
    ));
}

#[test]
fn write_outcome_is_unknown_when_read_back_fails() {
    let redmine =
        start_with_failures("GET /issues/", &[(|_, _| Response::new(500, "").into()) as FailureInjector; 4]);
    let error = redmine.start_mcp("developer").expect_tool_error(
        "create_issue",
        json!({"project_id": 3, "subject": "Unread"}),
        "Redmine accepted",
    );
    assert_outcome_unknown(&error);
    assert!(error["details"]["id"].is_u64());
}

#[test]
fn write_outcome_is_unknown_when_response_is_maintenance_page() {
    let redmine = start_with_failures("POST", &[|_, _| Response::new(200, "<html>Back soon").into()]);
    assert_outcome_unknown(&redmine.start_mcp("developer").expect_tool_error(
        "create_issue",
        json!({"project_id": 3, "subject": "Maintenance"}),
        "HTML page",
    ));
}

#[test]
fn log_time_creates_no_duplicate_when_response_is_lost() {
    let redmine =
        start_with_failures("POST /time_entries", &[STORED_THEN_502, DROPPED, STORED_THEN_DISCONNECTED]);
    let mut mcp = redmine.start_mcp("developer");
    let id = create_issue(&mut mcp, "Timed", json!({}));
    let entry = json!({"issue_id": id, "hours": "0:20", "activity": "design", "spent_on": "2026-04-02"});
    mcp.call_tool("log_time", entry.clone());
    assert_outcome_unknown(&mcp.expect_tool_error("log_time", entry.clone(), "get_time_entries"));
    mcp.call_tool("log_time", entry);
    assert_eq!(mcp.call_tool("get_time_entries", json!({"issue_id": id}))["total_count"], 2);
}

#[test]
fn relation_version_and_wiki_writes_are_verified_when_response_is_lost() {
    let redmine = TestRedmine::start_with_interceptor(|request, upstream| {
        match request.method == "GET" || request.starts_with("POST /issues.json") {
            true => upstream(request).into(),
            false => STORED_THEN_502(request, upstream),
        }
    });
    let mut mcp = redmine.start_mcp("developer");
    let first_id = create_issue(&mut mcp, "A", json!({}));
    let second_id = create_issue(&mut mcp, "B", json!({}));
    assert_eq!(link_issues(&mut mcp, first_id, "relates", second_id)["issue_to_id"], second_id);
    assert_eq!(
        mcp.call_tool(
            "link_issues",
            json!({"issue_id": second_id, "type": "relates", "to_id": first_id, "remove": true})
        )["removed"],
        true
    );
    assert_eq!(
        mcp.call_tool("save_version", json!({"project_id": 3, "name": "Lost reply"}))["created"],
        true
    );
    assert_eq!(
        mcp.call_tool("write_wiki_page", json!({"project_id": 3, "title": "Lost reply", "text": "x"}))["version"],
        1
    );
    assert_eq!(
        redmine.count_requests("POST") + redmine.count_requests("PUT") + redmine.count_requests("DELETE"),
        6
    );
}

#[test]
fn stalled_write_is_verified_before_call_deadline() {
    let redmine = start_with_failures("POST", &[STORED_THEN_STALLED]);
    let mut mcp = McpClient::start_server(
        redmine.build_command("developer").env("LYCHEE_REDMINE_CALL_TIMEOUT", "8000"),
    );
    assert_eq!(
        mcp.call_tool("create_issue", json!({"project_id": 3, "subject": "Stalled"}))["subject"],
        "Stalled"
    );
}

#[test]
fn create_issue_ignores_concurrent_issue_with_same_subject() {
    let redmine = start_with_failures(
        "POST",
        &[|request, upstream| {
            let mut concurrent_body = request.parse_json();
            concurrent_body["issue"]["description"] = "Theirs".into();
            upstream(&Request { body: concurrent_body.to_string().into(), ..request.clone() });
            ServerAction::Disconnect
        }],
    );
    let arguments = json!({"project_id": 3, "subject": "Nightly build failed", "description": "Ours"});
    assert_outcome_unknown(&redmine.start_mcp("developer").expect_tool_error(
        "create_issue",
        arguments,
        "may still be stored",
    ));
}

#[test]
fn update_issue_does_not_resend_over_newer_concurrent_change() {
    let redmine = start_with_failures(
        "PUT",
        &[|request, upstream| {
            upstream(request);
            upstream(&build_concurrent_request(request, json!({"issue": {"done_ratio": 90}})));
            ServerAction::Disconnect
        }],
    );
    let mut mcp = redmine.start_mcp("developer");
    let id = create_issue(&mut mcp, "Contended", json!({}));
    let output = mcp.call_tool("update_issue", json!({"id": id, "done_ratio": 70}));
    assert_eq!(select_fields(&output, ["done_ratio", "overwritten"]), json!([90, ["done_ratio"]]));
    assert_eq!(redmine.count_requests("PUT"), 1);
}

#[test]
fn write_wiki_page_succeeds_when_other_user_edits_immediately_after() {
    fn forward_then_edit_concurrently(request: &Request, upstream: Upstream) -> Response {
        let response = upstream(request);
        upstream(&build_concurrent_request(request, json!({"wiki_page": {"text": "Theirs"}})));
        response
    }
    let redmine = start_with_failures(
        "PUT",
        &[
            |request, upstream| forward_then_edit_concurrently(request, upstream).into(),
            |request, upstream| {
                forward_then_edit_concurrently(request, upstream);
                ServerAction::Disconnect
            },
        ],
    );
    let mut mcp = redmine.start_mcp("developer");
    for title in ["Answered", "Reply lost"] {
        let page = json!({"project_id": 3, "title": title});
        assert_eq!(
            mcp.call_tool("write_wiki_page", merge_json(page.clone(), json!({"text": "Ours"})))["version"],
            1
        );
        assert_eq!(mcp.call_tool("get_wiki_page", page)["text"], "Theirs");
    }
    assert_eq!(redmine.count_requests("PUT"), 2);
}
