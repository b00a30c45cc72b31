//! Private text is never public, not even between two requests.

use serde_json::json;

use super::count_write_requests;
use crate::support::process::McpClient;
use crate::support::redmine::TestRedmine;
use crate::{create_issue, link_issues};

const RUBY_LOCK_PRIVATE_FIELD: &str = "WorkflowPermission.create!(tracker_id: 1, role: Role.find_by!(name: 'Manager'), \
                            old_status_id: 1, field_name: 'is_private', rule: 'readonly')";

fn was_text_sent(redmine: &TestRedmine, text: &str) -> bool {
    redmine
        .server
        .get_received_requests()
        .iter()
        .any(|request| String::from_utf8_lossy(&request.body).contains(text))
}

#[test]
fn create_issue_makes_subtasks_private_when_parent_is_private() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let arguments = json!({"project_id": 3, "subject": "Merger", "is_private": true, "children": [{"subject": "Lawyers"}]});
    let parent = mcp.call_tool("create_issue", arguments);
    let later_id = create_issue(&mut mcp, "Bankers", json!({"parent_id": parent["id"]}));
    for id in [parent["children"][0]["id"].clone(), later_id.into()] {
        assert_eq!(mcp.call_tool("get_issue", json!({"id": id}))["is_private"], true);
    }
    let public_arguments =
        json!({"project_id": 3, "subject": "Press release", "parent_id": parent["id"], "is_private": false});
    assert_ne!(mcp.call_tool("create_issue", public_arguments)["is_private"], true);
}

#[test]
fn create_issue_makes_subtasks_private_when_tracker_defaults_to_private() {
    // Simulates that setting, which exists from Redmine 6.1.
    let redmine = TestRedmine::start_with_interceptor(|request, upstream| {
        let mut request = request.clone();
        if request.starts_with("POST /issues.json") && request.parse_json()["issue"]["subject"] == "Merger" {
            let mut body = request.parse_json();
            body["issue"]["is_private"] = true.into();
            request.body = body.to_string().into();
        }
        upstream(&request).into()
    });
    let mut mcp = redmine.start_mcp("manager");
    let children = json!([{"subject": "Lawyers"}, {"subject": "Bankers", "tracker": "support"}]);
    let parent = create_issue(&mut mcp, "Merger", json!({"children": children}));
    for id in [parent + 1, parent + 2] {
        assert_eq!(mcp.call_tool("get_issue", json!({"id": id}))["is_private"], true);
    }
}

#[test]
fn closing_note_is_not_copied_to_public_duplicate() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let private_id = create_issue(&mut mcp, "Leak", json!({"is_private": true}));
    let public_id = create_issue(&mut mcp, "Odd behaviour", json!({}));
    link_issues(&mut mcp, public_id, "duplicates", private_id);
    let close = json!({"id": private_id, "status": "closed", "notes": "The root password was in the log"});
    mcp.expect_tool_error("update_issue", close.clone(), &format!("duplicate #{public_id}, which is public"));
    assert!(!was_text_sent(&redmine, "root password"));

    // A duplicate in a project that the manager cannot see.
    redmine.run_ruby(&format!(
        "Issue.find({public_id}).update_columns(project_id: Project.find('filler-1').id)"
    ));
    mcp.call_tool("update_issue", close);
    redmine.run_ruby(&format!("Issue.find({public_id}).update_columns(project_id: 3)"));
    let duplicate = mcp.call_tool("get_issue", json!({"id": public_id}));
    assert_eq!((&duplicate["status"]["name"], &duplicate["notes_total"]), (&json!("Closed"), &json!(0)));
    assert_eq!(mcp.call_tool("get_issue", json!({"id": private_id}))["notes_total"], 1);
}

#[test]
fn update_issue_rejects_attachment_with_private_note() {
    let redmine = TestRedmine::new();
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("salaries.csv");
    std::fs::write(&file, "name,salary").unwrap();
    let mut mcp =
        McpClient::start_server(redmine.build_command("manager").arg("--files").arg(directory.path()));
    let note = json!({"id": 3, "notes": "See the file", "private_notes": true, "attachments": [file]});
    mcp.expect_tool_error("update_issue", note, "shows a file to everyone");
    assert_eq!(count_write_requests(&redmine), 0);
}

#[test]
fn write_sends_no_text_when_workflow_locks_private_field() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    redmine.run_ruby(RUBY_LOCK_PRIVATE_FIELD);
    let private_arguments = json!({"project_id": 3, "tracker": "bug", "subject": "Salary cut", "description": "Salary", "is_private": true});
    // No issue exists whose edit form could show the lock, so only an attempted write detects it.
    mcp.expect_tool_error("create_issue", private_arguments.clone(), "did not make the issue private");
    mcp.expect_tool_error("get_issue", json!({"id": 14001}), "does not exist");

    let id = create_issue(&mut mcp, "Open", json!({"tracker": "bug"}));
    let write_count = count_write_requests(&redmine);
    mcp.expect_tool_error("create_issue", private_arguments.clone(), "The workflow locks Private");
    mcp.expect_tool_error(
        "create_issue",
        crate::merge_json(private_arguments, json!({"status": "resolved"})),
        "The workflow locks Private",
    );
    let privacy_update = json!({"id": id, "is_private": true, "description": "Salary", "notes": "Salary"});
    mcp.expect_tool_error("update_issue", privacy_update.clone(), "The workflow locks Private");
    mcp.expect_tool_error(
        "update_issue",
        crate::merge_json(privacy_update, json!({"status": "in progress"})),
        "The workflow locks Private",
    );
    assert!(!was_text_sent(&redmine, "Salary") && count_write_requests(&redmine) == write_count);
}

#[test]
fn update_issue_never_partially_applies_when_privacy_revokes_access() {
    let redmine = TestRedmine::new();
    redmine.run_ruby("Role.find_by!(name: 'Developer').add_permission!(:set_issues_private)");
    let [assigned_id, resolved_id] = ["Taken", "Moved on"]
        .map(|subject| create_issue(&mut redmine.start_mcp("manager"), subject, json!({})));
    let mut mcp = redmine.start_mcp("developer");
    mcp.expect_tool_error(
        "update_issue",
        json!({"id": resolved_id, "is_private": true, "status": "resolved", "notes": "Secret"}),
        "no longer see it",
    );
    mcp.expect_tool_error(
        "update_issue",
        json!({"id": assigned_id, "is_private": true, "custom_fields": {"Points": "abc"}}),
        "whole number",
    );
    let updated = mcp.call_tool(
        "update_issue",
        json!({"id": assigned_id, "is_private": true, "assignee": "me", "notes": "Secret"}),
    );
    assert_eq!(
        (&updated["is_private"], &updated["changed"]["notes"], redmine.count_requests("PUT")),
        (&json!(true), &json!(true), 1)
    );
}

#[test]
fn placeholder_is_not_reported_as_remaining_when_delete_response_is_lost() {
    let redmine = TestRedmine::start_with_interceptor(|request, upstream| {
        let response = upstream(request);
        if request.starts_with("DELETE") { crate::support::http::Response::new(502, "") } else { response }
            .into()
    });
    redmine.run_ruby(RUBY_LOCK_PRIVATE_FIELD);
    let private_arguments =
        json!({"project_id": 3, "tracker": "bug", "subject": "Salary cut", "is_private": true});
    let error = redmine.start_mcp("manager").expect_tool_error(
        "create_issue",
        private_arguments,
        "did not make the issue private",
    );
    assert!(!error.to_string().contains("is left"), "{error}");
}
