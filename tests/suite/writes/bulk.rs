//! Batch writes: each item has its own outcome, and a failure does not hide the others.

use serde_json::{Value, json};

use crate::support::http::{Response, ServerAction};
use crate::support::process::McpClient;
use crate::support::redmine::TestRedmine;
use crate::{count_json_bytes, create_issue, extract_column, link_issues, merge_json, select_fields};

#[test]
fn batch_writes_nothing_when_validation_fails() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    let [blocked_id, unblocked_id, blocker_id] =
        ["Blocked", "Free", "Blocker"].map(|subject| create_issue(&mut mcp, subject, json!({})));
    link_issues(&mut mcp, blocker_id, "blocks", blocked_id);
    let error = mcp.expect_tool_error(
        "update_issue",
        json!({"ids": [blocked_id, unblocked_id, 999], "status": "closed"}),
        "2 faults",
    );
    assert_eq!(
        extract_column(&error["details"]["faults"], "at"),
        json!([["#999"], [format!("#{blocked_id}")]])
    );
    assert_eq!(redmine.count_requests("PUT"), 0);
}

#[test]
fn batch_continues_and_reports_all_results_when_one_write_fails() {
    let redmine = TestRedmine::start_with_interceptor(|request, upstream| {
        match request.starts_with("PUT /issues/14001") {
            true => Response::new(422, r#"{"errors": ["A plugin says no"]}"#).into(),
            false => upstream(request).into(),
        }
    });
    let mut mcp = redmine.start_mcp("developer");
    let ids = ["Refused", "Taken"].map(|subject| create_issue(&mut mcp, subject, json!({})));
    let error = mcp.expect_tool_error("update_issue", json!({"ids": ids, "status": "closed"}), "Only 1 of 2");
    assert_eq!(extract_column(&error["details"]["results"], "outcome"), json!(["failed", "stored"]));
    assert_eq!(select_fields(&error["details"], ["applied", "not_applied"]), json!([[ids[1]], [ids[0]]]));
}

#[test]
fn batch_error_fits_output_budget_with_100_failures() {
    let redmine = TestRedmine::new();
    let arguments = json!({"ids": (800..900).collect::<Vec<_>>(), "notes": "x"});
    let error = redmine.start_mcp("developer").expect_tool_error("update_issue", arguments, "100 faults");
    assert!(count_json_bytes(&error) <= 10_000, "{}", count_json_bytes(&error));
    let listed_count = error["details"]["faults"].as_array().unwrap().len();
    assert_eq!(listed_count + error["details"]["more_faults_at"].as_array().unwrap().len(), 100);
}

#[test]
#[ignore = "needs a live Redmine"]
fn bulk_edit_sends_fixed_request_count_per_issue_plus_overhead() {
    let redmine = TestRedmine::new();
    redmine.run_ruby("IssueRelation.where(issue_from_id: 2001..2100).delete_all");
    let ids: Vec<u64> = (2001..=2040).collect();
    for (change, requests_per_issue) in [
        (json!({"assignee": "me", "priority": "immediate"}), 1),
        (json!({"notes": "Seen", "version": null, "done_ratio": 90}), 1),
        // A conditional write first reads the lock version and the current values.
        (json!({"shift_days": 3}), 3),
        (json!({"status": "resolved"}), 1),
    ] {
        let initial_count = redmine.count_requests("");
        redmine
            .start_mcp("manager")
            .call_tool("update_issue", merge_json(change.clone(), json!({"ids": ids})));
        let lines: Vec<String> = redmine.server.get_received_requests()[initial_count..]
            .iter()
            .map(|request| request.format_line())
            .collect();
        assert!(lines.len() <= requests_per_issue * ids.len() + 15, "{change}: {lines:#?}");
    }
}

#[test]
fn create_issue_reports_every_error_of_subtask() {
    let redmine = TestRedmine::start_with_interceptor(|request, upstream| {
        match request.format_line().contains("/relations") {
            true => Response::new(422, r#"{"errors": ["No links today"]}"#).into(),
            false => upstream(request).into(),
        }
    });
    let children =
        json!([{"subject": "A"}, {"subject": "B"}, {"subject": "C", "after": [0, 1], "status": "resolved"}]);
    let feature = json!({"project_id": 3, "subject": "Feature", "children": children});
    let error = redmine.start_mcp("developer").expect_tool_error("create_issue", feature, "Only 2 of 3");
    let third_result = &error["details"]["results"][2];
    assert!(third_result["error"].as_str().unwrap().contains("status"), "{third_result}");
    assert_eq!(third_result["further_errors"].as_array().unwrap().len(), 2);
}

#[test]
fn batch_stops_before_deadline_and_lists_unattempted_issues() {
    let redmine = TestRedmine::start_with_interceptor(|request, upstream| {
        if request.starts_with("PUT") { ServerAction::Stall(None) } else { upstream(request).into() }
    });
    let mut mcp = redmine.start_mcp("developer");
    let ids = ["First", "Second"].map(|subject| create_issue(&mut mcp, subject, json!({})));
    let mut short_deadline_mcp = McpClient::start_server(
        redmine.build_command("developer").env("LYCHEE_REDMINE_CALL_TIMEOUT", "3000"),
    );
    let error = short_deadline_mcp.expect_tool_error(
        "update_issue",
        json!({"ids": ids, "notes": "x"}),
        "Only 0 of 2",
    );
    assert_eq!(
        select_fields(&error["details"], ["unknown", "not_attempted", "outcome"]),
        json!([[ids[0]], [ids[1]], "unknown"])
    );
    // The reads for side effects are sent only if they start before the deadline.
    redmine.allow_unrecorded_reads();
}

fn build_feature_arguments(second_child: Value) -> Value {
    json!({"project_id": 3, "subject": "Feature", "children": [{"subject": "A"}, second_child, {"subject": "C", "after": [1]}]})
}

#[test]
fn create_issue_validates_all_subtasks_before_first_write() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    mcp.expect_tool_error(
        "create_issue",
        build_feature_arguments(json!({"subject": "B", "tracker": "Epic"})),
        "children[1]",
    );
    mcp.expect_tool_error(
        "create_issue",
        build_feature_arguments(json!({"subject": "B", "after": [3]})),
        "indexes run from 0 to 2",
    );
    mcp.expect_tool_error(
        "create_issue",
        build_feature_arguments(json!({"subject": "B", "after": [2]})),
        "cycle",
    );
    redmine.start_mcp("reporter").expect_tool_error(
        "create_issue",
        build_feature_arguments(json!({"subject": "B"})),
        "manage_subtasks",
    );
    assert_eq!(redmine.count_requests("POST"), 0);

    // Only Redmine can validate the assignee, so this error occurs after the first write.
    let error = mcp.expect_tool_error(
        "create_issue",
        build_feature_arguments(json!({"subject": "B", "assignee": "#13"})),
        "do not create them again",
    );
    assert_eq!(
        extract_column(&error["details"]["results"], "outcome"),
        json!(["stored", "failed", "partly_stored"])
    );
    assert_eq!(
        extract_column(
            &mcp.call_tool("get_issue", json!({"id": error["details"]["id"]}))["children"],
            "subject"
        ),
        json!(["A", "C"])
    );
}

#[test]
fn resume_arguments_omit_private_notes_when_no_note_remains() {
    let redmine = TestRedmine::start_with_single_failure("PUT /issues/8", 403);
    let mut mcp = redmine.start_mcp("manager");
    let change = json!({"updates": [{"id": 6, "notes": "Ours"}, {"id": 8}], "priority_id": "Low", "private_notes": true});
    let error = mcp.expect_tool_error("update_issue", change, "details.finish");
    assert_eq!(
        mcp.call_tool("update_issue", error["details"]["finish"].clone())["data"][0]["outcome"],
        "stored"
    );
}
