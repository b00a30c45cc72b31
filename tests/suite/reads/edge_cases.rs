//! Unusual data and settings of real sites, which must not cause an error.

use serde_json::json;

use super::search_issue_ids;
use crate::support::redmine::TestRedmine;
use crate::{build_march_dates, create_issue, extract_column, link_issues, select_fields};

#[test]
fn issue_can_be_listed_and_updated_when_year_is_10000() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let [first_id, next_id] =
        ["First", "Next"].map(|subject| create_issue(&mut mcp, subject, build_march_dates(3, 4)));
    link_issues(&mut mcp, first_id, "precedes", next_id);
    redmine.run_ruby(&format!(
        "Issue.where(id: {next_id}).update_all(start_date: Date.new(10000, 1, 3), due_date: Date.new(10000, 1, 4), done_ratio: 300)"
    ));
    assert_eq!(
        search_issue_ids(&mut mcp, json!({"project_id": 3, "due": "..2031-12-31"})),
        json!([first_id])
    );
    assert_eq!(
        select_fields(&mcp.call_tool("get_issue", json!({"id": next_id})), ["due_date", "done_ratio"]),
        json!(["9999-12-31", 100])
    );
    for tool in ["search_issues", "get_schedule", "get_workload", "get_evm"] {
        mcp.call_tool(tool, json!({"project_id": 3}));
    }
    assert_eq!(
        mcp.call_tool(
            "update_issue",
            crate::merge_json(build_march_dates(5, 6), json!({"id": next_id, "done_ratio": 0}))
        )["due_date"],
        "2031-03-06"
    );
}

#[test]
fn search_issues_tolerates_invalid_field_values() {
    let redmine = TestRedmine::start_with_interceptor(|request, upstream| {
        let response = upstream(request);
        if request.starts_with("GET /issues.json") {
            let invalid_values = json!({"start_date": "0000-00-00", "created_on": "12345-01-01T00:00:00Z", "estimated_hours": "NaN", "done_ratio": -5});
            response
                .edit_json(|list| {
                    list["issues"][0] = crate::merge_json(list["issues"][0].take(), invalid_values)
                })
                .into()
        } else {
            response.into()
        }
    });
    let rows = redmine
        .start_mcp("manager")
        .call_tool("search_issues", json!({"ids": [3, 4], "fields": "start_date,done_ratio"}));
    assert_eq!(
        rows["data"],
        json!([{"id": 4, "done_ratio": 0}, {"id": 3, "start_date": "2026-06-08", "done_ratio": 50}])
    );
}

#[test]
fn reads_include_subprojects_when_parent_modules_are_disabled() {
    let redmine = TestRedmine::new();
    redmine.run_ruby(
        "TimeEntry.create!(issue_id: 10, user: User.current, spent_on: '2026-06-01', hours: 2, activity_id: 8)
         Project.find(1).enabled_module_names = %w[wiki]",
    );
    let mut mcp = redmine.start_mcp("manager");
    assert_eq!(search_issue_ids(&mut mcp, json!({"project_id": "atlas"})), json!([10]));
    assert_eq!(
        search_issue_ids(&mut mcp, json!({"project_id": "atlas", "query": "push", "assignee": "me"})),
        json!([10])
    );
    assert_eq!(mcp.call_tool("get_schedule", json!({"project_id": 1}))["total_issues"], 1);
    assert_eq!(
        select_fields(&mcp.call_tool("get_evm", json!({"project_id": 1})), ["bac", "ac"]),
        json!([8, 2])
    );
    assert_eq!(mcp.call_tool("get_workload", json!({"project_id": 1}))["data"][0]["hours"], 8);
    assert_eq!(mcp.call_tool("get_time_entries", json!({"project_id": 1}))["total_count"], 1);
    mcp.expect_tool_error("search_issues", json!({"project_id": "wiki-only"}), "module is off");
}

#[test]
#[ignore = "needs a live Redmine, since the fixture would be large"]
fn reads_succeed_when_project_has_400_subprojects() {
    let redmine = TestRedmine::new();
    redmine.run_ruby(
        "root = project('group', 'Group', {}, is_public: true, enabled_module_names: [])
         Project.where('lft > ?', root.rgt).update_all('lft = lft + 800, rgt = rgt + 800')
         Project.insert_all((1..400).map do |n|
           { id: 1000 + n, name: \"Unit #{n}\", identifier: \"unit-#{n}\", parent_id: root.id, is_public: true, status: 1,
             lft: root.lft + 2 * n - 1, rgt: root.lft + 2 * n }
         end)
         Project.where(id: root.id).update_all(rgt: root.rgt + 800)
         EnabledModule.insert_all((1..400).flat_map { |n| %w[issue_tracking time_tracking].map { |name| { project_id: 1000 + n, name: name } } })
         [1001, 1400].each do |id|
           unit = Project.find(id).tap { |found| found.trackers = Tracker.first(3) }
           TimeEntry.create!(issue: issue(unit, 'Far apart'), user: User.current, spent_on: '2026-06-01', hours: 2, activity_id: 8)
         end",
    );
    let mut mcp = redmine.start_mcp("manager");
    assert_eq!(
        search_issue_ids(&mut mcp, json!({"project_id": "group,atlas-mobile"})),
        json!([14002, 14001, 10])
    );
    assert_eq!(
        search_issue_ids(&mut mcp, json!({"project_id": "group", "due": "none"})),
        json!([14002, 14001])
    );
    assert_eq!(search_issue_ids(&mut mcp, json!({"project_id": "!group", "ids": [3, 14001]})), json!([3]));
    assert_eq!(mcp.call_tool("get_time_entries", json!({"project_id": "group"}))["total_count"], 2);
    assert!(redmine.server.get_received_requests().iter().all(|request| request.target.len() < 8000));
}

#[test]
fn search_finds_issue_when_query_is_issue_number() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    for query in ["#6", "＃６"] {
        assert_eq!(search_issue_ids(&mut mcp, json!({"project_id": 1, "query": query})), json!([6]));
        assert_eq!(
            extract_column(&mcp.call_tool("search", json!({"project_id": 1, "query": query}))["data"], "id"),
            json!([6])
        );
    }
    assert_eq!(search_issue_ids(&mut mcp, json!({"project_id": 3, "query": "#6"})), json!([]));
}

#[test]
fn user_resolves_by_full_name_when_site_displays_logins() {
    let redmine = TestRedmine::new();
    redmine.run_ruby("Setting.user_format = 'username'");
    let mut mcp = redmine.start_mcp("manager");
    assert_eq!(
        search_issue_ids(&mut mcp, json!({"project_id": 1, "assignee": "Rita Okafor"})),
        json!([6, 5])
    );
    assert_eq!(
        mcp.call_tool("update_issue", json!({"id": 3, "assignee": "Okafor Rita"}))["assigned_to"]["name"],
        "reporter"
    );
}

#[test]
fn user_lookup_limits_requests_when_name_is_misspelled() {
    let redmine = TestRedmine::new();
    for (name, max_requests) in [("Hanko Sato", 45), ("okafr", 75)] {
        let initial_count = redmine.count_requests("");
        let error = redmine.start_mcp("manager").expect_tool_error(
            "search_issues",
            json!({"assignee": name}),
            "No user matches",
        );
        assert!(
            ["Hanako Sato", "Rita Okafor"]
                .contains(&error["details"]["candidates"][0]["name"].as_str().unwrap()),
            "{error}"
        );
        assert!(
            redmine.count_requests("") - initial_count <= max_requests,
            "{name}: {}",
            redmine.count_requests("") - initial_count
        );
    }
}

#[test]
fn user_resolves_when_display_name_contains_comma() {
    let redmine = TestRedmine::new();
    redmine.run_ruby("Setting.user_format = 'lastname_comma_firstname'");
    let mut mcp = redmine.start_mcp("manager");
    assert_eq!(
        search_issue_ids(&mut mcp, json!({"project_id": 1, "assignee": "Okafor, Rita, Sato, Hanako"})),
        json!([10, 6, 5])
    );
    assert_eq!(
        mcp.call_tool("get_time_entries", json!({"project_id": 1, "user_id": "Sato, Hanako"}))["total_count"],
        3
    );
}
