//! Values that Redmine discards although it responds with 2xx.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::http::Response;
use crate::support::live;
use crate::support::redmine::TestRedmine;
use crate::{build_march_dates, create_issue, extract_column, link_issues, merge_json, select_fields};

#[test]
fn issue_writes_store_all_fields_and_clear_optional_ones() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let parent = create_issue(&mut mcp, "Parent", json!({}));
    let custom_values = json!({
        "severity": "Major", "顧客": "none", "Platforms": ["iOS", "Web"], "Points": 3, "Cost": 1.50, "Approved": true,
        "Review date": "2031-03-07", "Steps": "one\ntwo", "Spec": "https://example.com/a?b=c", "Reviewer": 6, "Found in": 4,
    });
    let created = mcp.call_tool("create_issue", json!({
        "project_id": "Sandbox", "subject": "Everything", "description": "a\nb ", "tracker": "feature", "priority": "urgent",
        "assignee": "QA team", "fixed_version_id": "sprint 1", "category": "ui", "parent_issue_id": parent,
        "start_date": "2031/3/3", "due_date": "2031年3月7日", "estimated_hours": "1h20m", "done_ratio": "30%",
        "is_private": "true", "watchers": "developer,me", "custom_fields": custom_values.to_string(),
    }));
    let compared_fields = [
        "description",
        "assigned_to/name",
        "version/name",
        "parent/id",
        "estimated_hours",
        "done_ratio",
        "is_private",
    ];
    assert_eq!(
        select_fields(&created, compared_fields),
        json!(["a\r\nb ", "QA Team", "Sprint 1", parent, 1.33, 30, true])
    );
    assert_eq!(
        (created["custom_fields"].as_array().unwrap().len(), created["watchers"].as_array().unwrap().len()),
        (11, 2)
    );

    let standard_fields = [
        "description",
        "assignee",
        "version_id",
        "category",
        "parent",
        "start_date",
        "due_date",
        "estimated_hours",
    ];
    let clear: Vec<&str> = standard_fields
        .into_iter()
        .chain(custom_values.as_object().unwrap().keys().map(String::as_str))
        .collect();
    let cleared = mcp.call_tool(
        "update_issue",
        json!({"id": created["id"], "clear": clear, "is_private": false, "remove_watchers": ["me"], "watchers": ["Rita Okafor"]}),
    );
    let keys = [
        "description",
        "assigned_to",
        "version",
        "category",
        "parent",
        "start_date",
        "due_date",
        "estimated_hours",
        "custom_fields",
    ];
    assert_eq!(select_fields(&cleared, keys), json!(vec![json!(null); 9]));
    assert_eq!(cleared["watchers"].as_array().unwrap().len(), 2);
    mcp.expect_tool_error(
        "update_issue",
        json!({"id": created["id"], "clear": "subject"}),
        "cannot be empty",
    );
    mcp.expect_tool_error(
        "update_issue",
        json!({"id": created["id"], "description": ""}),
        "nothing to change",
    );
}

#[test]
fn update_issue_fails_when_redmine_discards_watcher_without_access() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let id = create_issue(&mut mcp, "Hidden from reporters", json!({"is_private": true}));
    let watch = json!({"id": id, "watchers": ["Rita Okafor"]});
    // Redmine 6 adds only watchers who can see the issue, but still responds with 204.
    if live::get_major_version() >= 6 {
        mcp.expect_tool_error("update_issue", watch, "did not store watchers");
    } else {
        assert_eq!(
            extract_column(&mcp.call_tool("update_issue", watch)["watchers"], "name")[1],
            "Rita Okafor"
        );
    }
}

fn build_close_arguments(id: u64) -> Value {
    json!({"id": id, "status_id": "closed", "notes": "Done"})
}

#[test]
fn update_issue_reports_reason_and_saves_no_note_when_status_is_forbidden() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("admin");
    let parent = create_issue(&mut mcp, "Parent", json!({}));
    let child = create_issue(&mut mcp, "Child", json!({"parent_id": parent}));
    let blocker = create_issue(&mut mcp, "Blocker", json!({}));
    link_issues(&mut mcp, child, "blocked", blocker);
    let blocked_error = mcp.expect_tool_error(
        "update_issue",
        build_close_arguments(child),
        &format!("blocked by #{blocker}"),
    );
    assert_eq!(
        blocked_error["details"]["allowed_statuses"],
        json!(["New", "In Progress", "Resolved", "Feedback"])
    );
    mcp.expect_tool_error("update_issue", build_close_arguments(parent), &format!("open subtasks #{child}"));
    assert_eq!(redmine.count_requests("PUT"), 0);

    mcp.call_tool("update_issue", json!({"ids": [parent, child, blocker], "status_id": "closed"}));
    mcp.expect_tool_error(
        "update_issue",
        json!({"id": child, "status_id": "new"}),
        &format!("closed parent #{parent}"),
    );
    let open_id = create_issue(&mut mcp, "Not for developers to reject", json!({}));
    redmine.start_mcp("developer").expect_tool_error(
        "update_issue",
        json!({"id": open_id, "status_id": "rejected"}),
        "workflow",
    );
}

#[test]
fn write_is_rejected_when_private_text_would_become_public() {
    let redmine = TestRedmine::new();
    let mut reporter = redmine.start_mcp("reporter");
    let mut developer = redmine.start_mcp("developer");
    let id = create_issue(&mut developer, "Public", json!({}));
    reporter.expect_tool_error(
        "update_issue",
        json!({"id": id, "notes": "salary", "private_notes": true}),
        "openly",
    );
    reporter.expect_tool_error(
        "create_issue",
        json!({"project_id": 3, "subject": "salary", "is_private": true}),
        "openly",
    );
    assert_eq!(
        redmine.count_user_requests("reporter", "PUT") + redmine.count_user_requests("reporter", "POST"),
        0
    );
    developer.expect_tool_error(
        "update_issue",
        json!({"id": id, "description": "salary", "is_private": true}),
        "openly",
    );

    developer.call_tool(
        "update_issue",
        json!({"id": id, "notes": "salary", "private_notes": true, "done_ratio": 10}),
    );
    assert_eq!(developer.call_tool("get_issue", json!({"id": id}))["notes"][0]["private"], true);
    assert_eq!(reporter.call_tool("get_issue", json!({"id": id}))["notes_total"], 0);
}

fn build_progress_arguments(id: u64, ratio: u8) -> Value {
    json!({"id": id, "done_ratio": ratio, "notes": "Hello"})
}

#[test]
fn write_fails_when_role_cannot_set_field() {
    let redmine = TestRedmine::new();
    let mut developer = redmine.start_mcp("developer");
    let id = create_issue(&mut developer, "Roles", json!({"assignee": "Carl Weber"}));
    let reporter_error = redmine.start_mcp("reporter").expect_tool_error(
        "update_issue",
        build_progress_arguments(id, 40),
        "would not store done_ratio",
    );
    assert_eq!(reporter_error["details"]["locked"], json!(["done_ratio"]));
    let mut contractor = redmine.start_mcp("contractor");
    contractor.expect_tool_error("update_issue", build_progress_arguments(id, 50), "would not store notes");
    assert_eq!(redmine.count_requests("PUT"), 0);
    contractor.expect_tool_error(
        "update_issue",
        json!({"id": id, "parent_id": create_issue(&mut developer, "Other", json!({"assignee": "Carl Weber"}))}),
        "did not store parent_id",
    );
    contractor.expect_tool_error(
        "create_issue",
        json!({"project_id": 3, "subject": "Orphan", "parent_id": id}),
        "manage_subtasks",
    );
    developer.expect_tool_error(
        "update_issue",
        json!({"id": id, "watchers": "me"}),
        "did not store watchers",
    );
    developer.expect_tool_error(
        "create_issue",
        json!({"project_id": 3, "subject": "Watched", "watchers": "me"}),
        "add_issue_watchers",
    );

    // The contractor sees only their own issues.
    let reassigned = contractor.call_tool("update_issue", json!({"id": id, "assignee": "Hanako Sato"}));
    assert_eq!(reassigned["unverified"], json!(["assigned_to"]));
}

#[test]
fn write_fails_when_field_is_locked_derived_or_disabled() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    let locked_id = create_issue(&mut mcp, "Locked", json!({"tracker": "support"}));
    mcp.expect_tool_error(
        "update_issue",
        json!({"id": locked_id, "priority": "high"}),
        "did not store priority",
    );
    create_issue(&mut mcp, "Child", merge_json(build_march_dates(3, 4), json!({"parent_id": locked_id})));
    mcp.expect_tool_error(
        "update_issue",
        json!({"id": locked_id, "due_date": "2031-03-20", "done_ratio": 50}),
        "would not store due_date, done_ratio",
    );
    mcp.expect_tool_error(
        "update_issue",
        json!({"id": 11, "due_date": "2031-03-20"}),
        "did not store due_date",
    );
    mcp.expect_tool_error(
        "update_issue",
        json!({"id": locked_id, "custom_fields": {"cf_99": "x"}}),
        "did not store #99",
    );
    redmine.start_mcp("manager").expect_tool_error(
        "update_issue",
        json!({"id": locked_id, "watchers": [9999]}),
        "did not store watchers",
    );

    let partial_error = mcp.expect_tool_error(
        "create_issue",
        json!({"project_id": 3, "subject": "Born resolved", "status": "resolved"}),
        "do not create it again",
    );
    assert_eq!(
        mcp.call_tool("get_issue", json!({"id": partial_error["details"]["id"]}))["status"]["name"],
        "New"
    );
    mcp.expect_tool_error(
        "create_issue",
        json!({"project_id": "helpdesk", "subject": "x", "tracker": "bug"}),
        "No tracker",
    );
    mcp.expect_tool_error(
        "create_issue",
        json!({"project_id": "helpdesk", "subject": "x", "custom_fields": {"Points": 1}}),
        "did not store Points",
    );
}

#[test]
fn create_issue_relays_redmine_errors_and_explains_misleading_ones() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    let validation_error = mcp.expect_tool_error(
        "create_issue",
        json!({"project_id": 3, "subject": "x", "custom_fields": {"Reviewer": "#13"}}),
        "saved nothing",
    );
    assert_eq!(validation_error["details"]["errors"], json!(["Reviewer is not included in the list"]));
    mcp.expect_tool_error("create_issue", json!({"project_id": "finished", "subject": "x"}), "is closed");
    mcp.expect_tool_error(
        "create_issue",
        json!({"project_id": "wiki-only", "subject": "x"}),
        "module is off",
    );
    mcp.expect_tool_error(
        "create_issue",
        json!({"project_id": 999, "subject": "x"}),
        "Project 999 does not exist",
    );
    mcp.expect_tool_error("create_issue", json!({"project_id": 3, "subject": "x".repeat(256)}), "255");
    let overdue_issue =
        mcp.call_tool("create_issue", json!({"project_id": 3, "subject": "Was due", "due_date": "-7d"}));
    assert_eq!(select_fields(&overdue_issue, ["start_date", "due_date"]), json!([null, "2026-06-10"]));
}

#[test]
fn custom_text_values_differ_when_only_numerically_equal() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    let id = create_issue(&mut mcp, "Release", json!({"custom_fields": {"顧客": "1.1", "Cost": "2.50"}}));
    let change = json!({"id": id, "custom_fields": {"顧客": "1.10"}});
    redmine.start_mcp("reporter").expect_tool_error("update_issue", change.clone(), "did not store 顧客");
    assert_eq!(
        mcp.call_tool("update_issue", change)["changed"],
        json!({"顧客": {"from": "1.1", "to": "1.10"}})
    );
    for (filter, expected_count) in [(json!({"顧客": "1.1"}), 0), (json!({"Cost": 2.5}), 1)] {
        let output =
            mcp.call_tool("search_issues", json!({"project_id": 3, "ids": [id], "custom_fields": filter}));
        assert_eq!(output["total_count"], expected_count, "{filter}");
    }
}

#[test]
fn update_issue_rejects_literal_none_instead_of_clearing_field() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    let id = create_issue(&mut mcp, "none", json!({"description": "Keep me"}));
    for field in ["description", "notes"] {
        mcp.expect_tool_error("update_issue", json!({"id": id, field: "none"}), "\"none\"");
    }
    mcp.expect_tool_error(
        "update_issue",
        json!({"id": id, "description_edits": [{"find": "Keep me", "replace": "none"}]}),
        "\"none\"",
    );
    mcp.expect_tool_error("update_issue", json!({"id": id, "description": "null"}), "not set");
    mcp.expect_tool_error("update_issue", json!({"id": id, "assignee": "none"}), "use `clear`");
    assert_eq!(redmine.count_requests("PUT"), 0);
}

#[test]
fn update_issue_reports_field_resets_and_closed_duplicates() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let id =
        create_issue(&mut mcp, "To move", json!({"version": "Sprint 1", "custom_fields": {"Points": 5}}));
    mcp.expect_tool_error("update_issue", json!({"id": id, "project_id": "finished"}), "is closed");
    let moved = mcp.call_tool("update_issue", json!({"id": id, "project_id": "helpdesk"}));
    assert_eq!(
        select_fields(&moved["changed"], ["tracker/to", "version", "Points"]),
        json!(["Support", {"from": "Sprint 1"}, {"from": "5"}])
    );

    let duplicate = create_issue(&mut mcp, "The same again", json!({}));
    link_issues(&mut mcp, duplicate, "duplicates", id);
    assert_eq!(
        mcp.call_tool("update_issue", json!({"id": id, "status": "closed"}))["also_closed"],
        json!([duplicate])
    );
}

fn build_description_edit(id: u64, find: &str) -> Value {
    json!({"id": id, "description_edits": [{"find": find, "replace": "1\n2"}]})
}

#[test]
fn update_issue_rejects_stale_timestamp_and_non_unique_edit() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    let id = create_issue(
        &mut mcp,
        "Long",
        json!({"description": format!("first\nsecond\n{}", "filler\n".repeat(900))}),
    );
    let conflict_error = mcp.expect_tool_error(
        "update_issue",
        json!({"id": id, "notes": "x", "expected_updated_on": "2020-01-01T00:00:00Z"}),
        "has changed",
    );
    assert_eq!(select_fields(&conflict_error, ["category", "code"]), json!(["conflict", 409]));

    mcp.expect_tool_error("update_issue", build_description_edit(id, "filler"), "more than once");
    mcp.expect_tool_error("update_issue", build_description_edit(id, "third"), "not in the text");
    assert_eq!(redmine.count_requests("PUT"), 0);

    let edited = mcp.call_tool("update_issue", build_description_edit(id, "first\nsecond"));
    assert!(edited["description"].as_str().unwrap().starts_with("1\r\n2\r\nfiller"));
    mcp.call_tool(
        "update_issue",
        json!({"id": id, "notes": "x", "expected_updated_on": edited["updated_on"]}),
    );
}

#[test]
fn update_issue_fetches_each_list_once_and_skips_unchanged_values() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    let id = create_issue(
        &mut mcp,
        "Warm",
        json!({"assignee": "me", "priority": "low", "status": "new", "version": "sprint 1"}),
    );
    mcp.call_tool("update_issue", json!({"id": id, "assignee": "Rita Okafor", "status": "in progress"}));
    let initial_count = redmine.count_requests("");
    mcp.call_tool(
        "update_issue",
        merge_json(
            build_march_dates(3, 4),
            json!({"id": id, "assignee": "Hanako Sato", "priority": "high", "status": "resolved"}),
        ),
    );
    assert_eq!(
        redmine.count_requests("") - initial_count,
        9,
        "a read, a write, a read-back, the key check, and five lists of names and roles"
    );
    assert_eq!(mcp.call_tool("update_issue", json!({"id": id, "priority": "high"}))["changed"], json!(null));
    assert_eq!(redmine.count_requests("PUT"), 2);
}

#[test]
fn update_issue_refetches_and_retries_after_lock_conflict() {
    let should_conflict = AtomicBool::new(true);
    let redmine = TestRedmine::start_with_interceptor(move |request, upstream| {
        if !request.starts_with("PUT") || !should_conflict.swap(false, Ordering::SeqCst) {
            return upstream(request).into();
        }
        let mut concurrent_request = request.clone();
        concurrent_request.body = json!({"issue": {"description": "Theirs. Old."}}).to_string().into();
        upstream(&concurrent_request);
        Response::new(422, r#"{"errors":[]}"#).into()
    });
    let mut mcp = redmine.start_mcp("developer");
    let id = create_issue(&mut mcp, "Contended", json!({"description": "Old."}));
    let updated = mcp.call_tool(
        "update_issue",
        json!({"id": id, "notes": "Mine", "description_edits": [{"find": "Old", "replace": "New"}]}),
    );
    assert_eq!(updated["description"], "Theirs. New.");
    assert_eq!(
        extract_column(&mcp.call_tool("get_issue", json!({"id": id}))["notes"], "notes"),
        json!(["Mine"])
    );
}
