//! Data that a role hides is reported as unavailable, not as empty.

use serde_json::{Value, json};

use crate::support::process::ProcessOutput;
use crate::support::redmine::TestRedmine;
use crate::{extract_column, select_fields};

const ATLAS_PROJECT_NAME: &str = "Atlas 顧客ポータル";

#[track_caller]
fn assert_unavailable_contains(output: &Value, expected_text: &str) {
    assert!(output["unavailable"].to_string().contains(expected_text), "{expected_text} in {output}");
}

#[test]
fn output_reports_hidden_time_when_role_restricts_time_visibility() {
    let redmine = TestRedmine::new();
    redmine.run_ruby("Role.find_by!(name: 'Developer').update!(time_entries_visibility: 'own')");
    let mut mcp = redmine.start_mcp("developer");
    for view in ["summary", "series"] {
        let earned_value = mcp.call_tool("get_evm", json!({"project_id": 1, "view": view}));
        assert_eq!(
            select_fields(&earned_value, ["ac", "cpi", "eac", "data/0/ac", "hours_on_other_issues"]),
            json!([null, null, null, null, null])
        );
        assert_unavailable_contains(&earned_value, "only your own logged time");
    }
    let groups = mcp.call_tool("search_issues", json!({"project_id": 1, "group_by": "tracker"}));
    assert_eq!(groups["data"][0]["spent_hours"], json!(null));
    assert_unavailable_contains(&groups, "spent_hours");
    assert_unavailable_contains(
        &mcp.call_tool("search_issues", json!({"project_id": 1, "fields": "spent_hours"})),
        "others' spent_hours",
    );
    assert_unavailable_contains(&mcp.call_tool("get_issue", json!({"id": 1})), "others' spent_hours");
    assert_unavailable_contains(
        &mcp.call_tool("update_issue", json!({"id": 3, "notes": "Seen"})),
        "others' spent_hours",
    );
}

#[test]
fn output_reports_hidden_issues_when_role_restricts_issue_visibility() {
    let redmine = TestRedmine::new();
    let mut contractor = redmine.start_mcp("contractor");
    let mut manager = redmine.start_mcp("manager");
    for tool in ["search_issues", "get_schedule", "get_workload", "get_evm"] {
        assert_unavailable_contains(
            &contractor.call_tool(tool, json!({"project_id": 1})),
            ATLAS_PROJECT_NAME,
        );
        assert_eq!(manager.call_tool(tool, json!({"project_id": 1}))["unavailable"], json!(null), "{tool}");
    }
    assert_eq!(contractor.call_tool("search_issues", json!({"assignee": "me"}))["unavailable"], json!(null));
}

#[test]
fn output_reports_hidden_data_when_user_is_non_member() {
    let redmine = TestRedmine::new();
    let time_query = json!({"project_id": 1, "group_by": "user"});
    assert_eq!(
        redmine.start_mcp("leaver").call_tool("get_time_entries", time_query.clone())["unavailable"],
        json!(null)
    );
    let watcher_filter = json!({"watcher_id": "#7"});
    assert_unavailable_contains(
        &redmine.start_mcp("leaver").call_tool("search_issues", watcher_filter),
        &format!("watchers in {ATLAS_PROJECT_NAME}"),
    );

    redmine.run_ruby("Role.non_member.update!(time_entries_visibility: 'own')");
    let mut mcp = redmine.start_mcp("leaver");
    assert_unavailable_contains(&mcp.call_tool("get_time_entries", time_query), ATLAS_PROJECT_NAME);
    assert_unavailable_contains(&mcp.call_tool("get_time_entries", json!({})), ATLAS_PROJECT_NAME);
    assert_unavailable_contains(&mcp.call_tool("get_evm", json!({"project_id": 1})), ATLAS_PROJECT_NAME);

    redmine.run_ruby("Member.create!(project_id: 1, principal: Group.non_member, roles: [Role.find_by!(name: 'Contractor')])");
    assert_unavailable_contains(
        &redmine.start_mcp("leaver").call_tool("get_schedule", json!({"project_id": 1})),
        "only your own issues",
    );
}

fn run_as_user(redmine: &TestRedmine, user: &str, arguments: &str) -> ProcessOutput {
    ProcessOutput::run_command(redmine.build_command(user).args(arguments.split(' ')))
}

#[test]
fn row_formats_print_warnings_to_stderr_and_csv_includes_all_pages() {
    let redmine = TestRedmine::new();
    for format in ["--format=csv", "--all"] {
        assert!(
            run_as_user(&redmine, "contractor", &format!("get_time_entries 1 {format}"))
                .stderr
                .contains("some or all time")
        );
    }
    let complete_export = run_as_user(&redmine, "manager", "get_time_entries small --format=csv");
    assert_eq!((complete_export.stdout.lines().count(), complete_export.stderr.as_str()), (131, ""));
    let truncated_export = run_as_user(&redmine, "manager", "get_time_entries small --format=csv --limit=5");
    assert_eq!(
        serde_json::from_str::<Value>(&truncated_export.stderr).unwrap(),
        json!({"total_count": 130, "next_offset": 5})
    );
}

#[test]
fn get_projects_counts_omitted_closed_projects() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    assert_eq!(mcp.call_tool("get_projects", json!({}))["closed_left_out"], 1);
    assert_eq!(
        select_fields(
            &mcp.call_tool("get_projects", json!({"query": "finish"})),
            ["total_count", "closed_left_out"]
        ),
        json!([0, 1])
    );
    assert_eq!(mcp.call_tool("get_projects", json!({"status": "all"}))["closed_left_out"], json!(null));
}

#[test]
fn get_project_lists_global_custom_fields_when_it_has_no_issues() {
    let redmine = TestRedmine::new();
    redmine.run_ruby("issue(Project.find(3), 'With fields of its own')");
    let project = redmine.start_mcp("developer").call_tool("get_project", json!({"id": "empty"}));
    assert_eq!(extract_column(&project["custom_fields"], "name"), json!(["Severity", "顧客"]));
    assert_eq!(project["custom_fields"][0]["values"], json!(["Minor", "Major", "Critical"]));
}

#[test]
fn search_issues_reports_projects_where_role_hides_custom_field() {
    let redmine = TestRedmine::new();
    redmine.run_ruby(
"manager_role = Role.find_by!(name: 'Manager')
         secret = IssueCustomField.create!(name: 'Secret', field_format: 'string', trackers: Tracker.all, is_for_all: true, visible: false, roles: [manager_role])
         Member.find_by!(project_id: 2, user_id: 6).update!(roles: [manager_role])
         [3, 10].each { |id| Issue.find(id).update!(custom_field_values: { secret.id => 'x' }) }
         %w[Bug Feature Support].each { |tracker| issue(Project.find(3), 'Newer', tracker: tracker) }",
);
    let mut mcp = redmine.start_mcp("developer");
    for arguments in [
        json!({"group_by": "Secret"}),
        json!({"fields": "Secret"}),
        json!({"custom_fields": {"Secret": "x"}}),
    ] {
        let output = mcp.call_tool("search_issues", crate::merge_json(arguments, json!({"project_id": 1})));
        assert_eq!(
            output["unavailable"],
            json!([format!("Secret, which is hidden or not used in {ATLAS_PROJECT_NAME}")])
        );
    }
}

#[test]
fn output_reports_data_hidden_by_disabled_module_or_search_permissions() {
    let redmine = TestRedmine::new();
    redmine.run_ruby("Project.find(1).disable_module!(:time_tracking)");
    for arguments in [json!({"project_id": 1, "group_by": "user"}), json!({"issue_id": 3})] {
        assert_unavailable_contains(
            &redmine.start_mcp("manager").call_tool("get_time_entries", arguments),
            ATLAS_PROJECT_NAME,
        );
    }
    let hits =
        redmine.start_mcp("contractor").call_tool("search", json!({"query": "staging", "project_id": 1}));
    assert_unavailable_contains(&hits, &format!("some or all wiki_pages in {ATLAS_PROJECT_NAME}"));
    assert_unavailable_contains(&hits, &format!("some or all issues in {ATLAS_PROJECT_NAME}"));
}
