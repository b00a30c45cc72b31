//! Writes and verdicts do not depend on stale cached data.

use serde_json::json;

use crate::planning::metrics::start_with_plan;
use crate::planning::scheduling::start_mcp_on_march_3;
use crate::{extract_column, select_fields};

#[test]
fn write_uses_current_version_when_its_name_was_reused() {
    let redmine = start_with_plan("version[7, name: 'Next']; 2.times { add[3, 4] }");
    let mut mcp = redmine.start_mcp("manager");
    mcp.call_tool("update_issue", json!({"id": 14_001, "version": "Next"}));
    redmine.run_ruby(
        "Version.find_by!(name: 'Next').update!(name: '1.0'); Version.create!(project: Project.find('plans'), name: 'Next')",
    );
    assert_eq!(
        mcp.call_tool("update_issue", json!({"id": 14_002, "version": "Next"}))["version"]["name"],
        "Next"
    );
    redmine.run_ruby("Version.find_by!(name: 'Next').update!(name: '2.0'); Version.find_by!(name: '1.0').update!(name: 'Next')");
    let rows = mcp.call_tool("search_issues", json!({"project_id": "plans", "version": "Next"}));
    assert_eq!(extract_column(&rows["data"], "id"), json!([14_001]));
}

#[test]
fn verdicts_report_hidden_issues_when_role_was_narrowed() {
    let redmine = start_with_plan("add[3, 28, 8, assigned_to_id: 6]; add[-9, -3, 8]");
    let mut mcp = start_mcp_on_march_3(&redmine, "developer");
    let calls = [
        ("get_schedule", json!({"project_id": "plans"})),
        ("get_evm", json!({"project_id": "plans"})),
        ("get_workload", json!({"project_id": "plans"})),
        ("search_issues", json!({"project_id": "plans", "group_by": "status"})),
    ];
    for (tool, arguments) in &calls {
        assert_eq!(
            select_fields(&mcp.call_tool(tool, arguments.clone()), ["unavailable"]),
            json!([null]),
            "{tool}"
        );
    }
    for (tool, arguments) in calls {
        redmine.run_ruby("Role.find_by!(name: 'Developer').update!(issues_visibility: 'own')");
        assert!(
            mcp.call_tool(tool, arguments.clone())["unavailable"].to_string().contains("Plans"),
            "{tool}"
        );
        redmine.run_ruby("Role.find_by!(name: 'Developer').update!(issues_visibility: 'default')");
        assert!(mcp.call_tool(tool, arguments)["unavailable"].is_null(), "{tool}");
    }
}
