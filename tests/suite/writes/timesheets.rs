//! A timesheet is validated completely before its first entry is stored.

use serde_json::{Value, json};

use super::count_write_requests;
use crate::support::http::{Request, Response, ServerAction};
use crate::support::process::McpClient;
use crate::support::redmine::{TestRedmine, Upstream};
use crate::{extract_column, merge_json, select_fields};

fn build_timesheet(entries: Value) -> Value {
    json!({"project_id": 3, "activity_id": "Design", "spent_on": "2026-05-11", "hours": 1, "entries": entries})
}

fn list_stored_hours(redmine: &TestRedmine) -> Value {
    extract_column(
        &redmine.start_mcp("manager").call_tool("get_time_entries", json!({"project_id": 3}))["data"],
        "hours",
    )
}

/// Asserts that only the entry at `index` is refused, and returns Redmine's messages.
#[track_caller]
fn assert_entry_rejected(mcp: &mut McpClient, timesheet: Value, index: usize) -> Value {
    mcp.expect_tool_error("log_time", timesheet, &format!("entries[{index}] (nothing was written)"))["details"]["errors"]
        .take()
}

#[test]
fn log_time_sends_no_write_when_a_comment_is_too_long() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    let timesheet = build_timesheet(json!([{}, {"comments": "あ".repeat(1025)}]));
    mcp.expect_tool_error(
        "log_time",
        timesheet,
        "entries[1] (nothing was written): `comments` has 1025 characters",
    );
    assert_eq!(count_write_requests(&redmine), 0);
    mcp.call_tool("log_time", build_timesheet(json!([{}, {"comments": "あ".repeat(1024)}])));
    assert_eq!(list_stored_hours(&redmine), json!([1, 1]));
}

#[test]
fn log_time_stores_nothing_when_an_entry_violates_a_site_setting() {
    let redmine = TestRedmine::new();
    redmine.run_ruby(
        "issue(Project.find(3), 'Timed')
         Setting.timelog_required_fields = %w[issue_id comments]
         Setting.timelog_accept_0_hours = Setting.timelog_accept_future_dates = '0'",
    );
    let mut mcp = redmine.start_mcp("developer");
    let valid = json!({"issue_id": 14_001, "comments": "Work"});
    for (entry, expected) in [
        (json!({"issue_id": 14_001}), "Comment cannot be blank"),
        (json!({"comments": "Work"}), "Issue cannot be blank"),
        (merge_json(valid.clone(), json!({"hours": 0})), "Hours is invalid"),
        (merge_json(valid.clone(), json!({"spent_on": "2099-01-01"})), "Cannot log time on a future date"),
    ] {
        assert_eq!(
            assert_entry_rejected(&mut mcp, build_timesheet(json!([valid, entry])), 1),
            json!([expected])
        );
    }
    assert_eq!(list_stored_hours(&redmine), json!([]));
}

#[test]
fn log_time_stores_nothing_when_a_custom_field_is_invalid_in_any_language() {
    let redmine = TestRedmine::new();
    redmine.run_ruby(
        "TimeEntryCustomField.create!(id: 90, name: 'Site', field_format: 'list', possible_values: %w[Home Office], is_required: true)
         TimeEntryCustomField.create!(id: 91, name: 'Order', field_format: 'string', regexp: '^PO')
         User.find(6).update_columns(language: 'ja')",
    );
    let mut mcp = redmine.start_mcp("developer");
    let valid = json!({"custom_fields": {"Site": "Home"}});
    for (fields, name) in [
        (json!({}), "Site"),
        (json!({"Site": "Moon"}), "Site"),
        (json!({"Site": "Home", "Order": "12"}), "Order"),
    ] {
        let errors =
            assert_entry_rejected(&mut mcp, build_timesheet(json!([valid, {"custom_fields": fields}])), 1);
        assert!(errors[0].as_str().unwrap().starts_with(name) && errors[1].is_null(), "{errors}");
    }
    assert_eq!(list_stored_hours(&redmine), json!([]));
    mcp.call_tool("log_time", build_timesheet(json!([valid, valid])));
    assert_eq!(list_stored_hours(&redmine), json!([1, 1]));
}

#[test]
fn log_time_counts_earlier_entries_and_corrections_against_the_daily_maximum() {
    let redmine = TestRedmine::new();
    redmine.run_ruby("Setting.timelog_max_hours_per_day = '10'");
    let mut mcp = redmine.start_mcp("manager");
    let id = mcp.call_tool("log_time", build_timesheet(json!([{"hours": 6}])))["data"][0]["id"].take();
    assert_entry_rejected(&mut mcp, build_timesheet(json!([{"hours": 2}, {"hours": 2}, {"hours": 0.5}])), 2);
    assert_entry_rejected(&mut mcp, build_timesheet(json!([{"hours": 2}, {"entry_id": id, "hours": 9}])), 1);
    assert_eq!(list_stored_hours(&redmine), json!([6]));

    let entries = json!([{"entry_id": id, "hours": 1}, {"hours": 5}, {"hours": 4}, {"hours": 10, "date": "2026-05-12"}]);
    mcp.call_tool("log_time", build_timesheet(entries));
    assert_eq!(list_stored_hours(&redmine), json!([10, 4, 5, 1]));
}

#[test]
fn log_time_repeats_validation_after_a_gateway_error() {
    let redmine = TestRedmine::start_with_single_failure("POST /time_entries", 502);
    redmine.run_ruby("Setting.timelog_required_fields = %w[comments]");
    redmine.start_mcp("developer").expect_tool_error(
        "log_time",
        build_timesheet(json!([{}, {}])),
        "2 faults, so nothing was written",
    );
}

/// Responds as recent Redmine versions do for a role without `view_time_entries`.
fn omit_project_activities(request: &Request, upstream: Upstream) -> ServerAction {
    let response = upstream(request);
    if !request.starts_with("GET /projects/3.json") {
        return response.into();
    }
    response
        .edit_json(|body| {
            body["project"].as_object_mut().unwrap().remove("time_entry_activities");
        })
        .into()
}

const RUBY_REMOVE_VIEW_PERMISSION: &str =
    "Role.all.each { |role| role.remove_permission!(:view_time_entries) if role.name != 'Manager' }";

#[test]
fn log_time_uses_global_activities_when_the_project_omits_them() {
    let redmine = TestRedmine::start_with_interceptor(omit_project_activities);
    redmine.run_ruby(RUBY_REMOVE_VIEW_PERMISSION);
    let mut mcp = redmine.start_mcp("developer");
    // The project overrides Development, so Redmine refuses its global id.
    assert_entry_rejected(&mut mcp, build_timesheet(json!([{}, {"activity_id": "Development"}])), 1);
    let entry = mcp.call_tool("log_time", json!({"project_id": 3, "hours": 2, "activity_id": "design"}));
    assert_eq!(select_fields(&entry, ["activity/id", "hours"]), json!([8, 2]));
    assert_eq!(list_stored_hours(&redmine), json!([2]));
}

#[test]
fn log_time_finds_an_overridden_activity_in_the_issue_form_when_the_project_omits_it() {
    let redmine = TestRedmine::start_with_interceptor(omit_project_activities);
    redmine.run_ruby(&format!("issue(Project.find(3), 'Timed'); {RUBY_REMOVE_VIEW_PERMISSION}"));
    let arguments = json!({"issue_id": 14_001, "hours": 2, "activity_id": "development"});
    assert_eq!(
        redmine.start_mcp("developer").call_tool("log_time", arguments)["activity"]["name"],
        "Development"
    );
}

#[test]
fn log_time_stores_a_timesheet_when_a_plugin_fails_on_the_validation_request() {
    let redmine = TestRedmine::start_with_interceptor(|request, upstream| {
        if request.starts_with("POST") && request.parse_json()["time_entry"]["activity_id"] == "0" {
            return Response::new(500, "").into();
        }
        upstream(request).into()
    });
    redmine.start_mcp("developer").call_tool("log_time", build_timesheet(json!([{}, {"hours": 2}])));
    assert_eq!(list_stored_hours(&redmine), json!([2, 1]));
}
