//! Custom fields addressed by label, without admin permissions.

use serde_json::{Value, json};

use super::search_issue_ids;
use crate::support::http::Response;
use crate::support::process::{McpClient, ProcessOutput};
use crate::support::redmine::TestRedmine;
use crate::{count_json_bytes, create_issue, extract_column, select_fields};

const RUBY_ADD_PHASE_FIELD: &str = "
  phase = IssueCustomField.create!(name: 'Phase', field_format: 'enumeration', trackers: Tracker.all, is_for_all: true, is_filter: true)
  ['設計', 'Build, then test', 'Old'].each { |name| phase.enumerations.create!(name: name) }";

/// Creates three issues, of which the last has no custom values.
fn create_custom_field_issues(redmine: &TestRedmine) -> [u64; 3] {
    redmine.run_ruby(RUBY_ADD_PHASE_FIELD);
    let mut mcp = redmine.start_mcp("manager");
    let values = [
        json!({"Reviewer": "山田太郎", "Found in": "sprint 1", "Phase": "設計", "Review date": "2031年3月5日", "Points": "３", "Severity": "major", "Approved": "はい"}),
        json!({"Reviewer": "me", "Found in": "Sprint 2", "Phase": "build, then test", "Review date": "tomorrow", "Points": 8, "Severity": "Minor", "Cost": 2.5}),
        json!({}),
    ];
    values.map(|values| create_issue(&mut mcp, "Fields", json!({"custom_fields": values})))
}

fn get_custom_value(issue: &Value, name: &str) -> Value {
    issue["custom_fields"].as_array().unwrap().iter().find(|field| field["name"] == name).unwrap()["value"]
        .clone()
}

#[test]
fn custom_values_are_written_and_displayed_by_label() {
    let redmine = TestRedmine::new();
    let [first_id, ..] = create_custom_field_issues(&redmine);
    // The reporter cannot read the edit form, and only the admin can read the field definitions.
    for user in ["manager", "reporter", "admin"] {
        let mut mcp = redmine.start_mcp(user);
        let issue = mcp.call_tool("get_issue", json!({"id": first_id}));
        let displayed_values =
            ["Reviewer", "Found in", "Phase", "Review date", "Points", "Severity", "Approved"]
                .map(|name| get_custom_value(&issue, name));
        assert_eq!(
            json!(displayed_values),
            json!(["太郎 山田", "Sprint 1", "設計", "2031-03-05", "3", "Major", "1"]),
            "{user}"
        );
        let rows = mcp.call_tool(
            "search_issues",
            json!({"project_id": 3, "fields": "Reviewer,Phase", "sort": "Reviewer"}),
        );
        assert_eq!(
            extract_column(&rows["data"], "Reviewer"),
            json!(["Hanako Sato", "太郎 山田", null]),
            "{user}"
        );
        let groups = mcp.call_tool("search_issues", json!({"project_id": 3, "group_by": "Phase"}));
        assert_eq!(
            extract_column(&groups["data"], "name"),
            json!(["Build, then test", "none", "設計"]),
            "{user}"
        );
    }

    let mut mcp = redmine.start_mcp("developer");
    let change = json!({"id": first_id, "custom_fields": {"Reviewer": "Rita Okafor", "Phase": "Old"}});
    let changed = json!({"Reviewer": {"from": "太郎 山田", "to": "Rita Okafor"}, "Phase": {"from": "設計", "to": "Old"}});
    assert_eq!(
        mcp.call_tool("update_issue", crate::merge_json(change.clone(), json!({"dry_run": true})))["changed"],
        changed
    );
    assert_eq!(mcp.call_tool("update_issue", change)["changed"], changed);
    assert_eq!(mcp.call_tool("get_issue", json!({"id": first_id}))["changes"][0]["changes"], changed);

    redmine
        .run_ruby("CustomFieldEnumeration.find_by!(name: 'Old').update!(active: false); User.find(7).lock!");
    let mut mcp = redmine.start_mcp("developer");
    let issue = mcp.call_tool("get_issue", json!({"id": first_id}));
    assert_eq!(
        [get_custom_value(&issue, "Phase"), get_custom_value(&issue, "Reviewer")],
        ["Old", "Rita Okafor"]
    );
}

#[test]
fn custom_field_filters_accept_labels_lists_none_negation_and_ranges() {
    let redmine = TestRedmine::new();
    let [first_id, second_id, empty_id] = create_custom_field_issues(&redmine);
    let cases = [
        (json!({"Reviewer": "山田 太郎"}), vec![first_id]),
        (json!({"Reviewer": "Hanako Sato,none"}), vec![empty_id, second_id]),
        (json!({"Found in": ["Sprint 1", "Sprint 2"]}), vec![second_id, first_id]),
        (json!({"Phase": "設計"}), vec![first_id]),
        (json!({"Phase": "Build, then test"}), vec![second_id]),
        (json!({"Severity": "!major"}), vec![empty_id, second_id]),
        (json!({"Severity": "Major,Minor"}), vec![second_id, first_id]),
        (json!({"Points": "5.."}), vec![second_id]),
        (json!({"Points": "3,8"}), vec![second_id, first_id]),
        (json!({"Points": "!3"}), vec![empty_id, second_id]),
        (json!({"Cost": "2.5..3"}), vec![second_id]),
        (json!({"Review date": "this_week"}), vec![second_id]),
        (json!({"Review date": "none"}), vec![empty_id]),
        (json!({"Approved": true}), vec![first_id]),
    ];
    for are_filters in [true, false] {
        redmine.run_ruby(&format!("IssueCustomField.update_all(is_filter: {are_filters})"));
        for user in ["manager", "reporter"] {
            let mut mcp = redmine.start_mcp(user);
            for (filter, ids) in &cases {
                assert_eq!(
                    search_issue_ids(&mut mcp, json!({"project_id": 3, "custom_fields": filter})),
                    json!(ids),
                    "{user}: {filter}"
                );
            }
        }
    }
}

fn expect_value_error(
    mcp: &mut McpClient,
    tool: &str,
    target: &Value,
    values: Value,
    expected_message: &str,
) -> Value {
    mcp.expect_tool_error(
        tool,
        crate::merge_json(target.clone(), json!({"custom_fields": values})),
        expected_message,
    )
}

#[test]
fn call_lists_candidates_and_writes_nothing_when_value_is_invalid() {
    let redmine = TestRedmine::new();
    let [first_id, ..] = create_custom_field_issues(&redmine);
    let mut mcp = redmine.start_mcp("developer");
    for (tool, target) in [
        ("search_issues", json!({"project_id": 3})),
        ("update_issue", json!({"id": first_id})),
        ("create_issue", json!({"project_id": 3, "subject": "New"})),
    ] {
        assert_eq!(
            expect_value_error(&mut mcp, tool, &target, json!({"Severity": "Huge"}), "cannot be")["details"]
                ["candidates"],
            json!(["Minor", "Major", "Critical"])
        );
        assert_eq!(
            expect_value_error(&mut mcp, tool, &target, json!({"Phase": "Ship"}), "cannot be")["details"]["candidates"]
                [0],
            "設計"
        );
        assert_eq!(
            expect_value_error(&mut mcp, tool, &target, json!({"Found in": "Sprint 9"}), "No version")["details"]
                ["candidates"][0]["name"],
            "Sprint 1"
        );
        expect_value_error(
            &mut mcp,
            tool,
            &target,
            json!({"Review date": "2031-02-30"}),
            "not a valid calendar date",
        );
        expect_value_error(&mut mcp, tool, &target, json!({"Points": "many"}), "number");
    }
    assert_eq!(
        redmine.count_user_requests("developer", "PUT") + redmine.count_user_requests("developer", "POST"),
        0
    );
}

#[test]
fn get_project_returns_field_formats_values_and_markup() {
    let redmine = TestRedmine::new();
    create_custom_field_issues(&redmine);
    redmine.run_ruby("CustomField.find_by!(name: 'Phase').update!(is_required: true)");
    for (setting, markup) in [("textile", "textile"), ("common_mark", "markdown")] {
        redmine.run_ruby(&format!("Setting.text_formatting = '{setting}'"));
        assert_eq!(
            redmine.start_mcp("reporter").call_tool("get_project", json!({"id": 3}))["markup"],
            markup
        );
    }
    for user in ["developer", "admin"] {
        let fields =
            redmine.start_mcp(user).call_tool("get_project", json!({"id": 3}))["custom_fields"].take();
        let formats = [
            "list",
            "string",
            "list",
            "int",
            "float",
            "bool",
            "date",
            "text",
            "link",
            "user",
            "version",
            "enumeration",
        ];
        assert_eq!(extract_column(&fields, "format"), json!(formats), "{user}");
        assert_eq!(
            select_fields(&fields[2], ["multiple", "required", "values"]),
            json!([true, false, ["Web", "iOS", "Android"]])
        );
        assert_eq!(select_fields(&fields[11], ["required", "values/0"]), json!([true, "設計"]));
    }
}

#[test]
fn output_reports_unavailable_data_when_gateway_blocks_html_pages() {
    let redmine =
        TestRedmine::start_with_interceptor(|request, upstream| match request.target.contains(".json") {
            true => upstream(request).into(),
            false => Response::new(302, "").with_header("location", "/sign-in").into(),
        });
    let mut mcp = redmine.start_mcp("manager");
    let id = create_issue(&mut mcp, "By id", json!({"custom_fields": {"Reviewer": 6}}));
    let issue = mcp.call_tool("get_issue", json!({"id": id}));
    assert_eq!(
        (get_custom_value(&issue, "Reviewer"), &issue["unavailable"]),
        (json!("6"), &json!(["labels of custom values"]))
    );
    let project = mcp.call_tool("get_project", json!({"id": 3}));
    assert_eq!(
        select_fields(&project, ["unavailable", "custom_fields/0/unavailable"]),
        json!([["markup"], ["format"]])
    );

    let config = crate::support::certificates::write_temp_file("lycheeRedmine: {markup: Textile}");
    let mut command = redmine.build_command("manager");
    assert_eq!(
        ProcessOutput::run_command(command.arg("--config").arg(&config).args(["get_project", "3"]))
            .parse_json()["markup"],
        "textile"
    );
}

#[test]
fn log_time_accepts_custom_field_labels() {
    let redmine = TestRedmine::new();
    redmine.run_ruby("{ 'Ordered by' => 'user', 'Billed on' => 'date' }.each { |name, format| TimeEntryCustomField.create!(name: name, field_format: format) }");
    let values = json!({"Ordered by": "Rita Okafor", "Billed on": "2031/3/5"});
    let entry = redmine.start_mcp("developer").call_tool(
        "log_time",
        json!({"issue_id": 3, "hours": 1, "activity": "design", "custom_fields": values}),
    );
    assert_eq!(
        [get_custom_value(&entry, "Ordered by"), get_custom_value(&entry, "Billed on")],
        ["Rita Okafor", "2031-03-05"]
    );
}

#[test]
#[ignore = "needs a live Redmine, since the fixture would be large"]
fn outputs_fit_budget_when_journal_changes_200_fields() {
    let redmine = TestRedmine::new();
    redmine.run_ruby(
        "fields = (1..200).map { |n| IssueCustomField.create!(name: \"確認項目 #{n}\", field_format: 'string', tracker_ids: [2], is_for_all: true) }
         created = issue(Project.find(3), 'Wide', custom_field_values: fields.to_h { |field| [field.id, 'The value that it had'] })
         created.reload.init_journal(User.current, 'All at once')
         created.update!(custom_field_values: fields.to_h { |field| [field.id, 'The value that it has now'] })",
    );
    let mut mcp: McpClient = redmine.start_mcp("manager");
    let issue = mcp.call_tool("get_issue", json!({"id": 14001}));
    assert_eq!(
        select_fields(&issue, ["notes/0/changes_count", "more/shortened"]),
        json!([200, "get_issue whole=true"])
    );
    let cleared: Vec<String> = (1..=200).map(|n| format!("確認項目 {n}")).collect();
    for output in [
        issue,
        mcp.call_tool("search_issues", json!({"project_id": 3, "changes_since": "2026-01-01"})),
        mcp.call_tool("search_issues", json!({"project_id": 3, "fields": "custom_fields"})),
        mcp.call_tool("get_project", json!({"id": 3})),
        mcp.call_tool("update_issue", json!({"id": 14001, "clear": cleared})),
    ] {
        assert!(count_json_bytes(&output) <= 10_000, "{}: {output}", count_json_bytes(&output));
    }
}

#[test]
fn search_issues_accepts_reserved_labels_and_keeps_requested_csv_columns() {
    let redmine = TestRedmine::new();
    redmine.run_ruby(
"add = ->(name, format, **more) { IssueCustomField.create!(name: name, field_format: format, trackers: Tracker.all, is_for_all: true, is_filter: true, **more) }
         add.call('status', 'float')
         stage = add.call('Stage', 'enumeration', multiple: true)
         ['!urgent', 'none', 'Old', 'New'].each { |name| stage.enumerations.create!(name: name) }",
);
    let mut mcp = redmine.start_mcp("manager");
    let [old, urgent, unset] = [json!("Old, New"), json!("!urgent"), json!(["none"])].map(|stage| {
        create_issue(&mut mcp, "Staged", json!({"custom_fields": {"Stage": stage, "status": -1.5}}))
    });
    redmine.run_ruby("CustomFieldEnumeration.find_by!(name: 'Old').update!(active: false)");
    let mut mcp = redmine.start_mcp("manager");
    for (label, id) in [("Old", old), ("!urgent", urgent), ("none", unset)] {
        assert_eq!(
            search_issue_ids(&mut mcp, json!({"project_id": 3, "custom_fields": {"Stage": label}})),
            json!([id])
        );
    }
    let csv = ProcessOutput::run_command(redmine.build_command("manager").args([
        "search_issues",
        "3",
        "--ids=14001",
        "--fields=Points,cf_13,status",
        "--format=csv",
    ]));
    assert_eq!(csv.stdout, "\u{feff}id,Points,cf_13,status\r\n14001,,-1.5,New\r\n");
}

#[test]
fn update_issue_distinguishes_numeric_label_from_stored_id() {
    let redmine = TestRedmine::new();
    redmine.run_ruby(
        "size = IssueCustomField.create!(name: 'Size', field_format: 'enumeration', trackers: Tracker.all, is_for_all: true)
         %w[8 1].each { |name| size.enumerations.create!(name: name) }",
    );
    let mut mcp = redmine.start_mcp("manager");
    let id = create_issue(&mut mcp, "Sized", json!({"custom_fields": {"Size": "8"}}));
    assert_eq!(
        get_custom_value(
            &mcp.call_tool("update_issue", json!({"id": id, "custom_fields": {"Size": "1"}})),
            "Size"
        ),
        "1"
    );
}

#[test]
fn html_page_is_refetched_on_next_call_after_failure() {
    let redmine = TestRedmine::start_with_single_failure("GET /time_entries?", 502);
    let mut mcp = redmine.start_mcp("manager");
    let entry = json!({"issue_id": 3, "hours": 1, "activity_id": "Design", "custom_fields": {"Billable": "yes"}, "dry_run": true});
    let billable =
        [0; 2].map(|_| mcp.call_tool("log_time", entry.clone())["changed"]["Billable"]["to"].take());
    assert_eq!(billable, ["yes", "1"]);
}
