//! Validation precedes the first write, and `dry_run` stops after validation.

use serde_json::{Value, json};

use super::{count_write_requests, create_issue_tree, fetch_issue_dates};
use crate::support::process::McpClient;
use crate::support::redmine::TestRedmine;
use crate::{build_march_dates, create_issue, extract_column, link_issues, merge_json, select_fields};

fn build_shift_arguments(parent_id: u64, overrides: Value) -> Value {
    merge_json(json!({"id": parent_id, "shift_days": 2}), overrides)
}

#[test]
fn shift_days_moves_no_subtask_when_validation_fails() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let (parent_id, leaf_ids) = create_issue_tree(&mut mcp, 2);
    mcp.expect_tool_error(
        "update_issue",
        build_shift_arguments(parent_id, json!({"expected_updated_on": "2020-01-01T00:00:00Z"})),
        "has changed",
    );
    mcp.expect_tool_error(
        "update_issue",
        build_shift_arguments(parent_id, json!({"assignee": "Hanko Sato"})),
        "No user matches",
    );
    mcp.expect_tool_error(
        "update_issue",
        build_shift_arguments(parent_id, json!({"custom_fields": {"Severity": "Huge"}})),
        "Severity cannot be",
    );
    mcp.expect_tool_error(
        "update_issue",
        build_shift_arguments(parent_id, json!({"status": "closed"})),
        "open subtasks",
    );
    assert_eq!(redmine.count_requests("PUT"), 0);

    let updated_on = mcp.call_tool("get_issue", json!({"id": parent_id}))["updated_on"].take();
    mcp.call_tool(
        "update_issue",
        build_shift_arguments(parent_id, json!({"expected_updated_on": updated_on, "assignee": "me"})),
    );
    assert_eq!(
        [fetch_issue_dates(&mut mcp, parent_id), fetch_issue_dates(&mut mcp, leaf_ids[1])],
        [build_march_dates(5, 6), build_march_dates(5, 6)]
    );
}

fn count_attachments(mcp: &mut McpClient, id: u64) -> usize {
    mcp.call_tool("get_issue", json!({"id": id}))["attachments"].as_array().map_or(0, Vec::len)
}

#[test]
fn shift_days_attaches_file_only_to_parent() {
    let redmine = TestRedmine::new();
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("why.txt");
    std::fs::write(&file, "The customer asked").unwrap();
    let mut mcp =
        McpClient::start_server(redmine.build_command("manager").arg("--files").arg(directory.path()));
    let (parent_id, leaf_ids) = create_issue_tree(&mut mcp, 2);
    mcp.call_tool("update_issue", json!({"id": parent_id, "shift_days": 2, "attachments": [file]}));
    assert_eq!([parent_id, leaf_ids[0], leaf_ids[1]].map(|id| count_attachments(&mut mcp, id)), [1, 0, 0]);
}

#[test]
fn shift_days_moves_parent_when_its_dates_are_independent() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let (parent_id, leaf_ids) = create_issue_tree(&mut mcp, 1);
    redmine.run_ruby("Setting.parent_issue_dates = 'independent'");
    mcp.call_tool("update_issue", merge_json(build_march_dates(3, 12), json!({"id": parent_id})));
    mcp.call_tool("update_issue", json!({"id": parent_id, "shift_days": 2}));
    assert_eq!(
        [fetch_issue_dates(&mut mcp, parent_id), fetch_issue_dates(&mut mcp, leaf_ids[0])],
        [build_march_dates(5, 14), build_march_dates(5, 6)]
    );
}

#[test]
fn batch_reports_all_validation_errors_together() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    let [first_id, second_id, third_id] =
        ["A", "B", "C"].map(|subject| create_issue(&mut mcp, subject, build_march_dates(3, 4)));
    let updates = json!([
        {"id": first_id, "due_date": "2031-03-01"}, {"id": second_id, "priority": "high"}, {"id": third_id, "assignee": "Nobody Here"},
        {"id": 999, "subject": "Gone"},
    ]);
    let error = mcp.expect_tool_error(
        "update_issue",
        json!({"updates": updates}),
        "3 faults, so nothing was written",
    );
    let mut locations = extract_column(&error["details"]["faults"], "at").as_array().unwrap().clone();
    locations.sort_by_key(ToString::to_string);
    assert_eq!(json!(locations), json!([[format!("#{first_id}")], [format!("#{third_id}")], ["#999"]]));
    assert_eq!(redmine.count_requests("PUT"), 0);
}

#[test]
fn updates_apply_per_issue_values_and_output_allows_undo() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let initial_values = merge_json(
        build_march_dates(3, 4),
        json!({"assignee": "me", "custom_fields": {"Severity": "Minor"}}),
    );
    let [first_id, second_id] =
        ["First", "Second"].map(|subject| create_issue(&mut mcp, subject, initial_values.clone()));
    let updates = json!([
        {"id": first_id, "due_date": "2031-03-07", "assignee": "Rita Okafor", "priority": "high"},
        {"id": second_id, "subject": "Renamed", "custom_fields": {"Severity": "Major"}},
    ]);
    let updated = mcp.call_tool("update_issue", json!({"updates": updates}));
    let [first_changes, second_changes] = [0, 1].map(|row| &updated["data"][row]["changed"]);
    let undo = json!([
        {"id": first_id, "due_date": first_changes["due_date"]["from"], "assigned_to": first_changes["assigned_to"]["from"], "priority": first_changes["priority"]["from"]},
        {"id": second_id, "subject": second_changes["subject"]["from"], "custom_fields": {"Severity": second_changes["Severity"]["from"]}},
    ]);
    mcp.call_tool("update_issue", json!({"updates": undo}));
    let compared_fields =
        ["subject", "due_date", "assigned_to/name", "priority/name", "custom_fields/0/value"];
    for (id, subject) in [(first_id, "First"), (second_id, "Second")] {
        let issue = mcp.call_tool("get_issue", json!({"id": id}));
        assert_eq!(
            select_fields(&issue, compared_fields),
            json!([subject, "2031-03-04", "Hanako Sato", "Normal", "Minor"])
        );
    }
}

fn call_with_dry_run(mcp: &mut McpClient, tool: &str, arguments: Value) -> Value {
    let output = mcp.call_tool(tool, merge_json(arguments, json!({"dry_run": true})));
    assert_eq!(output["dry_run"], true, "{tool}");
    output
}

#[test]
fn dry_run_reports_changes_and_writes_nothing_for_each_tool() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let [first_id, second_id, third_id] =
        ["A", "B", "C"].map(|subject| create_issue(&mut mcp, subject, build_march_dates(3, 4)));
    link_issues(&mut mcp, first_id, "precedes", second_id);
    let write_count = count_write_requests(&redmine);
    assert_eq!(
        select_fields(
            &call_with_dry_run(&mut mcp, "update_issue", json!({"id": first_id, "due_date": "2031-03-07"})),
            ["changed", "may_also_change"]
        ),
        json!([{"due_date": {"from": "2031-03-04", "to": "2031-03-07"}}, [second_id]])
    );
    let feature =
        json!({"project_id": 3, "subject": "New", "assignee": "me", "children": [{"subject": "Part"}]});
    assert_eq!(
        call_with_dry_run(&mut mcp, "create_issue", feature)["changed"]["assigned_to"]["to"],
        "Hanako Sato"
    );
    let linked = call_with_dry_run(
        &mut mcp,
        "link_issues",
        json!({"issue_id": second_id, "type": "precedes", "to_id": third_id}),
    );
    assert_eq!(linked["may_also_change"], json!([third_id]));
    call_with_dry_run(
        &mut mcp,
        "link_issues",
        json!({"issue_id": first_id, "type": "precedes", "to_id": second_id, "remove": true}),
    );
    let time = call_with_dry_run(
        &mut mcp,
        "log_time",
        json!({"issue_id": first_id, "hours": "1h30m", "activity": "design"}),
    );
    assert_eq!(time["changed"]["hours"]["to"], 1.5);
    call_with_dry_run(
        &mut mcp,
        "write_wiki_page",
        json!({"project_id": 3, "title": "Notes", "text": "Hello"}),
    );

    let cyclic_relation =
        json!({"issue_id": second_id, "type": "precedes", "to_id": first_id, "dry_run": true});
    mcp.expect_tool_error("link_issues", cyclic_relation, "circular");
    let mut reporter = redmine.start_mcp("reporter");
    reporter.expect_tool_error(
        "update_issue",
        json!({"id": first_id, "subject": "Mine", "dry_run": true}),
        "would not store subject",
    );
    reporter.expect_tool_error(
        "log_time",
        json!({"issue_id": 12, "hours": 1, "activity": "design", "dry_run": true}),
        "is closed",
    );
    assert_eq!(count_write_requests(&redmine), write_count);
}

fn build_tree_arguments(child: Value) -> Value {
    json!({"project_id": 3, "subject": "Tree", "description": "Text", "custom_fields": {"顧客": "ACME"}, "children": [child]})
}

#[test]
fn batch_writes_nothing_when_redmine_would_reject_later_issue() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    let [first_id, second_id] =
        ["A", "B"].map(|subject| create_issue(&mut mcp, subject, json!({"description": subject})));
    let blank_id = create_issue(&mut mcp, "Blank", json!({}));
    let shipped_id = create_issue(&mut mcp, "Shipped", json!({"version": "Sprint 1", "description": "Done"}));
    redmine.run_ruby(&format!(
        "Issue.where(id: {shipped_id}).update_all(status_id: 5)
         Version.where(name: 'Sprint 1').update_all(status: 'closed')
         Version.where(name: 'Sprint 2').update_all(status: 'locked')
         CustomField.find_by!(name: '顧客').update!(is_required: true)
         WorkflowPermission.create!(tracker_id: 1, role: Role.find_by!(name: 'Developer'), old_status_id: 1, field_name: 'description', rule: 'required')"
    ));
    let write_count = count_write_requests(&redmine);
    let mut mcp = redmine.start_mcp("developer");
    mcp.expect_tool_error(
        "update_issue",
        json!({"ids": [first_id, second_id], "version": "Sprint 2"}),
        "is locked",
    );
    mcp.expect_tool_error(
        "update_issue",
        json!({"updates": [{"id": first_id, "parent_id": second_id}, {"id": second_id, "parent_id": first_id}]}),
        "its own subtask",
    );
    mcp.expect_tool_error(
        "update_issue",
        json!({"ids": [first_id, blank_id], "notes": "Hello"}),
        "Description is required",
    );
    let reopen =
        json!({"updates": [{"id": first_id, "notes": "Hello"}, {"id": shipped_id, "status": "new"}]});
    redmine.start_mcp("manager").expect_tool_error("update_issue", reopen, "cannot be reopened");
    mcp.expect_tool_error(
        "create_issue",
        build_tree_arguments(json!({"subject": "Part", "description": "Text"})),
        "顧客 is required",
    );
    mcp.expect_tool_error(
        "create_issue",
        build_tree_arguments(json!({"subject": "Part", "custom_fields": {"顧客": "ACME"}})),
        "Description is required",
    );
    mcp.expect_tool_error(
        "create_issue",
        build_tree_arguments(json!({"subject": "Part", "version": "Sprint 2"})),
        "is locked",
    );
    let preview = mcp.call_tool(
        "create_issue",
        json!({"project_id": 3, "subject": "Alone", "description": "Text", "dry_run": true}),
    );
    assert_eq!(preview["required_unless_default"], json!(["顧客"]));
    assert_eq!(count_write_requests(&redmine), write_count);
}

#[test]
fn dry_run_reports_cleared_fields_when_project_changes() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let values =
        json!({"version": "Sprint 1", "category": "UI", "custom_fields": {"Points": 5, "Severity": "Minor"}});
    let id = create_issue(&mut mcp, "To move", values);
    let preview = mcp.call_tool("update_issue", json!({"id": id, "project_id": "helpdesk", "dry_run": true}));
    assert_eq!(preview["changed"]["Points"], json!({"from": "5"}));
    assert_eq!(
        mcp.call_tool("update_issue", json!({"id": id, "project_id": "helpdesk"}))["changed"],
        preview["changed"]
    );
}

#[test]
fn update_issue_reports_old_value_only_in_writable_form() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let id = create_issue(
        &mut mcp,
        "Undo",
        json!({"assignee": "#10", "custom_fields": {"Steps": "step ".repeat(99)}}),
    );
    let changed = mcp.call_tool(
        "update_issue",
        json!({"id": id, "assignee": "Lena Novak", "custom_fields": {"Steps": "oops"}}),
    )["changed"]
        .take();
    assert_eq!(
        changed,
        json!({"assigned_to": {"from": "Ken Tanaka #10", "to": "Lena Novak"}, "Steps": true})
    );

    redmine.run_ruby("Member.where(user_id: 9).destroy_all; Issue.where(id: 14001).update_all(assigned_to_id: 9); User.find(9).lock!");
    let mut mcp = redmine.start_mcp("manager");
    mcp.call_tool("update_issue", json!({"id": id, "assignee": "Lena Novak", "notes": "As it is"}));
    assert_eq!(
        mcp.call_tool("update_issue", json!({"id": id, "assignee": changed["assigned_to"]["from"]}))["assigned_to"]
            ["id"],
        10
    );
}

#[test]
fn duplicate_receives_note_once_when_closed_with_original() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let ids = ["Original", "Duplicate"].map(|subject| create_issue(&mut mcp, subject, json!({})));
    link_issues(&mut mcp, ids[1], "duplicates", ids[0]);
    mcp.call_tool("update_issue", json!({"ids": ids, "status": "closed", "notes": "Once"}));
    assert_eq!(mcp.call_tool("get_issue", json!({"id": ids[1]}))["notes_total"], 1);
}
