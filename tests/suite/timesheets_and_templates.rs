//! Timesheets, issue templates, corrections and grouping by two keys.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::http::Response;
use crate::support::process::{McpClient, ProcessOutput};
use crate::support::redmine::TestRedmine;
use crate::{build_march_dates, create_issue, extract_column, link_issues, merge_json, select_fields};

fn build_timesheet(id: u64, entries: Value) -> Value {
    json!({"issue_id": id, "activity_id": "Design", "spent_on": "2026-05-11", "entries": entries})
}

fn build_correction(logged: &Value, overrides: Value) -> Value {
    merge_json(json!({"entry_id": logged["data"][2]["id"], "dry_run": true}), overrides)
}

#[test]
fn log_time_validates_all_entries_and_reports_anomalies() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let id = create_issue(&mut mcp, "Timed", json!({}));
    let invalid_timesheet =
        build_timesheet(id, json!([{"hours": 1}, {"hours": 1, "activity_id": "Dozing"}, {}]));
    assert!(
        mcp.expect_tool_error("log_time", invalid_timesheet, "entries[1]").to_string().contains("entries[2]")
    );
    mcp.expect_tool_error("log_time", build_timesheet(id, json!([{"hours": 1}, {"hours": 2000}])), "1,000");
    assert_eq!(redmine.count_requests("POST /time_entries"), 0);

    let entries =
        build_timesheet(id, json!([{"hours": 13}, {"hours": "13:00"}, {"hours": 8, "date": "2026/5/12"}]));
    let preview = mcp.call_tool("log_time", merge_json(entries.clone(), json!({"dry_run": true})));
    let logged = mcp.call_tool("log_time", entries);
    for output in [&preview, &logged] {
        assert_eq!(select_fields(output, ["total_hours", "warnings/2"]), json!([34, null]));
        assert!(output["warnings"][0].as_str().unwrap().contains("is the same"));
        assert!(
            output["warnings"][1]
                .as_str()
                .unwrap()
                .starts_with("entries[1]: That makes 26.0 hours on 2026-05-11")
        );
    }
    mcp.expect_tool_error(
        "log_time",
        build_correction(&logged, json!({"project_id": "atlas"})),
        "Give an `issue_id` of the new project",
    );
    assert_eq!(
        mcp.call_tool("log_time", build_correction(&logged, json!({"spent_on": "2027-05-12"})))["warnings"],
        json!(["2027-05-12 is still to come."])
    );
    let corrected =
        mcp.call_tool("log_time", json!({"entry_id": logged["data"][2]["id"], "comments": "Review"}));
    assert_eq!(corrected["changed"], json!({"comments": {"to": "Review"}}));
    let removal = json!({"entry_id": logged["data"][1]["id"], "remove": true});
    redmine.start_mcp("reporter").expect_tool_error("log_time", removal.clone(), "edit_time_entries");
    assert_eq!(select_fields(&mcp.call_tool("log_time", removal), ["removed", "hours"]), json!([true, 13]));
    let totals = mcp.call_tool(
        "get_time_entries",
        json!({"issue_id": id, "group_by": "tracker,version", "activity_id": "design"}),
    );
    assert_eq!(select_fields(&totals["data"][0], ["name", "hours"]), json!(["Bug / none", 21]));
    assert_eq!(
        mcp.call_tool("get_time_entries", json!({"issue_id": id, "activity_id": "!design"}))["total_count"],
        0
    );
}

fn build_may_entry(project_id: u64, day: u8, hours: u8) -> Value {
    json!({"project_id": project_id, "spent_on": format!("2026-05-{day}"), "hours": hours})
}

#[test]
fn get_time_entries_reports_missing_hours_after_logging_for_other_user() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let entries = json!({"user_id": "山田太郎", "activity_id": "Design", "entries": [build_may_entry(1, 14, 5), build_may_entry(3, 14, 3), build_may_entry(3, 15, 6)]});
    redmine.start_mcp("reporter").expect_tool_error("log_time", entries.clone(), "log_time_for_other_users");
    mcp.call_tool("log_time", entries);
    let query = json!({"project_id": 3, "view": "missing", "from": "2026-05-14", "to": "2026-05-18"});
    let output = mcp.call_tool("get_time_entries", query.clone());
    assert_eq!(output["data"][0]["missing_hours"], 24);
    assert_eq!(
        select_fields(
            output["data"].as_array().unwrap().last().unwrap(),
            ["name", "hours", "expected_hours", "short_days"]
        ),
        json!(["太郎 山田", 14, 24, {"2026-05-15": 2, "2026-05-18": 8}])
    );
    redmine.run_ruby("User.find(9).lock!");
    let output_after_lock = redmine.start_mcp("manager").call_tool("get_time_entries", query.clone());
    assert_eq!([&output["total_count"], &output_after_lock["total_count"]], [7, 6]);
    redmine.start_mcp("contractor").expect_tool_error("get_time_entries", query, "would seem to be missing");
}

#[test]
fn create_issue_copies_subtasks_and_relations_from_template() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let template_id = create_issue(&mut mcp, "Release", json!({"description": "Steps"}));
    let children = json!([
        merge_json(build_march_dates(3, 4), json!({"subject": "Build"})),
        merge_json(
            build_march_dates(5, 5),
            json!({"subject": "Test", "after": [0], "assigned_to_id": "山田太郎"})
        )
    ]);
    let added = mcp.call_tool(
        "create_issue",
        json!({"parent_id": template_id, "children": children, "estimated_hours": 2}),
    );
    assert_eq!(select_fields(&added, ["id", "total_estimated_hours"]), json!([template_id, 4]));
    let pack_id = create_issue(
        &mut mcp,
        "Pack",
        merge_json(build_march_dates(3, 4), json!({"parent_id": template_id + 1})),
    );
    link_issues(&mut mcp, pack_id, "blocks", template_id + 2);
    mcp.call_tool("update_issue", json!({"id": pack_id, "status_id": "Closed"}));

    let preview = mcp.call_tool("create_issue", json!({"copy_from": template_id, "dry_run": true}));
    assert_eq!(extract_column(&preview["children"], "under"), json!([null, null, 0]));
    let copy = mcp.call_tool("create_issue", json!({"copy_from": template_id, "project_id": "plans", "subject": "Release 2", "start_date": "2031-03-14"}));
    assert_eq!(
        select_fields(&copy, ["subject", "description", "start_date", "due_date", "not_copied"]),
        json!(["Release 2", "Steps", "2031-03-14", "2031-03-18", ["assigned_to 太郎 山田"]])
    );
    let ids = extract_column(&copy["children"], "id");
    let rows = mcp.call_tool(
        "search_issues",
        json!({"ids": ids, "sort": "id", "fields": "subject,parent_id,status,blocked_by,predecessors"}),
    )["data"]
        .take();
    assert_eq!(
        select_fields(&rows, ["1/blocked_by", "1/predecessors", "2/parent_id", "2/status"]),
        json!([[ids[2]], [ids[0]], ids[0], "New"])
    );
    let original = mcp.call_tool("search_issues", json!({"ids": [template_id + 2], "fields": "blocked_by"}));
    assert_eq!(original["data"], json!([{"id": template_id + 2}]), "a closed issue blocks nothing");
    let subtask = mcp.call_tool("get_issue", json!({"id": template_id}))["children"][1].take();
    assert_eq!(
        select_fields(&subtask, ["status", "assigned_to", "due_date"]),
        json!(["New", "太郎 山田", "2031-03-05"])
    );
}

fn fetch_first_note(mcp: &mut McpClient, id: u64) -> Value {
    mcp.call_tool("get_issue", json!({"id": id}))["notes"][0].take()
}

#[test]
fn update_issue_edits_note_and_formats_changes_in_table() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let id = create_issue(&mut mcp, "Noted", json!({}));
    mcp.call_tool("update_issue", json!({"id": id, "notes": "Frist", "private_notes": true}));
    let correction = json!({"id": id, "note_id": fetch_first_note(&mut mcp, id)["id"], "notes": "First"});
    mcp.expect_tool_error("update_issue", merge_json(correction.clone(), json!({"id": 1})), "has no note");
    mcp.expect_tool_error(
        "update_issue",
        merge_json(correction.clone(), json!({"status_id": 2})),
        "no other change",
    );
    assert_eq!(mcp.call_tool("update_issue", correction)["changed"]["notes"]["from"], "Frist");
    assert_eq!(select_fields(&fetch_first_note(&mut mcp, id), ["notes", "private"]), json!(["First", true]));

    let arguments = ["update_issue", &id.to_string(), "--status=Closed"].map(String::from);
    let table = ProcessOutput::run_command(
        redmine.build_command("manager").env("TZ", "Asia/Tokyo").args(&arguments).arg("--format=table"),
    )
    .stdout;
    let utc: jiff::Timestamp =
        mcp.call_tool("get_issue", json!({"id": id}))["created_on"].as_str().unwrap().parse().unwrap();
    let local = (utc + jiff::SignedDuration::from_hours(9)).strftime("%F %T").to_string();
    assert!(table.contains("New → Closed") && table.contains(&local), "{table}");
}

#[test]
fn search_issues_groups_by_week_and_status_with_sum() {
    let redmine = TestRedmine::new();
    redmine.run_ruby(
        "points = IssueCustomField.find_by!(name: 'Points'); plans = Project.find('plans'); plans.issue_custom_fields << points
         [[9, 1, 3], [3, 1, 5], [4, 2, nil], [10, 1, 1]].each do |day, status, value|
           issue(plans, 'Story', due_date: Date.new(2031, 3, day), status_id: status, custom_field_values: { points.id => value.to_s })
         end",
    );
    let mut mcp = redmine.start_mcp("manager");
    let query = json!({"project_id": "plans", "group_by": "due_date:week,status", "sum": "points"});
    let rows = mcp.call_tool("search_issues", query.clone())["data"].take();
    assert_eq!(
        json!(
            rows.as_array()
                .unwrap()
                .iter()
                .map(|row| select_fields(row, ["due_date", "status", "count", "sum"]))
                .collect::<Vec<_>>()
        ),
        json!([
            ["2031-03-03", "In Progress", 1, 0],
            ["2031-03-03", "New", 2, 8],
            ["2031-03-10", "New", 1, 1]
        ])
    );
    mcp.expect_tool_error(
        "search_issues",
        merge_json(query.clone(), json!({"group_by": "status:month"})),
        "does not hold dates",
    );
    mcp.expect_tool_error(
        "search_issues",
        merge_json(query.clone(), json!({"group_by": "blocked_by"})),
        "in `fields`",
    );
    mcp.expect_tool_error("search_issues", merge_json(query, json!({"sum": "subject"})), "holds numbers");
    for (login, expected_count) in [("contractor", 7), ("admin", 0)] {
        let projects = redmine.start_mcp(login).call_tool("get_projects", json!({"mine": true}));
        assert_eq!(projects["total_count"], expected_count, "{login}");
    }
    let tools = mcp.send_request("tools/list", json!({}))["result"]["tools"].take();
    let saving_tools = tools
        .as_array()
        .unwrap()
        .iter()
        .filter(|tool| tool["inputSchema"]["properties"].get("save_to").is_some());
    assert_eq!(Vec::from_iter(saving_tools.map(|tool| &tool["annotations"]["readOnlyHint"])), [false, false]);
}

#[test]
fn copy_omits_custom_fields_unavailable_in_target_project() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let id =
        create_issue(&mut mcp, "Alone", json!({"due_date": "2031-03-08", "custom_fields": {"Points": 3}}));
    mcp.call_tool("update_issue", json!({"id": id, "clear": "start_date"}));
    mcp.expect_tool_error(
        "create_issue",
        json!({"copy_from": id, "project_id": "chores"}),
        "lacks the tracker Bug",
    );
    let copy = mcp.call_tool(
        "create_issue",
        json!({"copy_from": id, "project_id": "atlas", "start_date": "2031-04-07"}),
    );
    assert_eq!(select_fields(&copy, ["due_date", "not_copied"]), json!(["2031-04-07", ["Points"]]));
}

#[test]
fn update_issue_makes_note_private_after_gateway_error() {
    let redmine = TestRedmine::start_with_single_failure("PUT /journals", 502);
    let mut mcp = redmine.start_mcp("manager");
    let old_note = fetch_first_note(&mut mcp, 7);
    let arguments =
        json!({"id": 7, "note_id": old_note["id"], "notes": old_note["notes"], "private_notes": true});
    assert_eq!(mcp.call_tool("update_issue", arguments)["changed"]["private_notes"]["to"], true);
    assert_eq!(fetch_first_note(&mut mcp, 7)["private"], true);
}

#[test]
fn log_time_keeps_warnings_when_timesheet_partially_fails() {
    let stored_count = AtomicUsize::new(0);
    let redmine = TestRedmine::start_with_interceptor(move |request, upstream| {
        if request.starts_with("POST") && stored_count.load(Ordering::SeqCst) == 2 {
            return Response::new(403, "").into();
        }
        let response = upstream(request);
        stored_count.fetch_add(usize::from(response.status == 201), Ordering::SeqCst);
        response.into()
    });
    let entries = json!({"issue_id": 3, "activity_id": "Design", "hours": 4, "entries": [{}, {}, {}]});
    let error = redmine.start_mcp("manager").expect_tool_error("log_time", entries, "Only 2 of 3");
    assert!(error["details"]["warnings"][0].as_str().unwrap().starts_with("entries[1]: Entry"), "{error}");
}

#[test]
fn copy_keeps_date_gaps_and_omits_unavailable_users_and_versions() {
    let redmine = TestRedmine::new();
    redmine.run_ruby(
        "sandbox = Project.find(3); Project.find('plans').issue_custom_fields = sandbox.issue_custom_fields
         field = ->(name) { IssueCustomField.find_by!(name: name).id }
         values = { field['Reviewer'] => '9', field['Found in'] => sandbox.versions.find_by!(name: 'Sprint 1').id.to_s, field['Points'] => '3' }
         top = issue(sandbox, 'Template')
         a, b = [3, 10].map { |day| issue(sandbox, 'Step', parent_issue_id: top.id, start_date: Date.new(2031, 3, day), custom_field_values: values) }
         link(a, 'precedes', b); b.reload.update!(start_date: Date.new(2031, 3, 10), due_date: Date.new(2031, 3, 11))
         User.find(9).lock!",
    );
    let mut mcp = redmine.start_mcp("manager");
    let copy = mcp.call_tool(
        "create_issue",
        json!({"copy_from": 14_001, "project_id": "plans", "start_date": "2031-04-07"}),
    );
    assert_eq!(
        select_fields(&copy, ["due_date", "rescheduled", "not_copied"]),
        json!(["2031-04-15", null, ["Found in Sprint 1", "Reviewer Lena Novak"]])
    );
    assert_eq!(
        mcp.call_tool("create_issue", json!({"copy_from": 14_001}))["not_copied"],
        json!(["Reviewer Lena Novak"])
    );
}

#[test]
fn update_issue_reports_subtask_changes_when_project_changes() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    mcp.expect_tool_error(
        "update_issue",
        json!({"id": 2, "project_id": "helpdesk", "dry_run": true}),
        "the subtask #3 cannot move",
    );
    let moved = mcp.call_tool("update_issue", json!({"id": 2, "project_id": "empty"}))["also_moved"].take();
    assert_eq!(
        select_fields(&moved, ["0/id", "0/changed/version", "1/changed/category"]),
        json!([3, {"from": "Beta"}, {"from": "UI"}])
    );
}

fn build_copy_arguments(overrides: Value) -> Value {
    merge_json(json!({"copy_from": 2, "start_date": "2031-03-03"}), overrides)
}

#[test]
fn copy_keeps_independent_parent_fields_and_reports_derived_ones() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    mcp.expect_tool_error(
        "create_issue",
        build_copy_arguments(json!({"due_date": "2031-04-30", "dry_run": true})),
        "takes no `due_date`",
    );
    let derived = mcp.call_tool("create_issue", build_copy_arguments(json!({"priority_id": "High"})));
    assert_eq!(
        select_fields(&derived, ["due_date", "taken_from_subtasks"]),
        json!(["2031-03-14", ["priority"]])
    );

    redmine.run_ruby(
        "Setting.parent_issue_dates = Setting.parent_issue_priority = 'independent'
         Issue.find(2).update_columns(due_date: Date.new(2026, 6, 30), priority_id: 4)",
    );
    let independent = redmine
        .start_mcp("manager")
        .call_tool("create_issue", build_copy_arguments(json!({"subject": "null", "description": "null"})));
    assert_eq!(select_fields(&independent, ["subject", "description"]), json!(["Build the portal", null]));
    assert_eq!(
        select_fields(&independent, ["start_date", "due_date", "priority/name"]),
        json!(["2031-03-03", "2031-03-25", "Urgent"])
    );
}

#[test]
fn missing_view_keeps_users_when_gateway_blocks_user_lookup() {
    let redmine = TestRedmine::start_with_single_failure("GET /users/7.json", 403);
    let query = json!({"project_id": "empty", "view": "missing"});
    assert_eq!(redmine.start_mcp("manager").call_tool("get_time_entries", query)["total_count"], 4);
}
