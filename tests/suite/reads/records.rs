//! Projects, users and single issues.

use serde_json::{Value, json};

use crate::support::redmine::TestRedmine;
use crate::{count_json_bytes, create_issue, extract_column, select_fields};

#[test]
fn core_tools_succeed_for_admin_and_non_admin() {
    let redmine = TestRedmine::start_direct();
    for user in ["admin", "developer"] {
        let mut mcp = redmine.start_mcp(user);
        assert_eq!(
            extract_column(
                &mcp.call_tool("get_projects", json!({"query": "ＡＴＬＡＳ"}))["data"],
                "identifier"
            ),
            json!(["atlas", "atlas-mobile"])
        );

        let project = mcp.call_tool("get_project", json!({"id": "atlas 顧客ポータル"}));
        assert_eq!(
            select_fields(&project, ["id", "status", "members_count", "categories/0/name"]),
            json!([1, 1, 4, "UI"])
        );
        assert_eq!(extract_column(&project["custom_fields"], "name"), json!(["Severity", "顧客"]));

        let search_output = mcp.call_tool(
            "search_issues",
            json!({"project_id": "atlas", "assigned_to_id": "山田 太郎", "limit": "2"}),
        );
        assert_eq!(extract_column(&search_output["data"], "id"), json!([7, 4]));
        assert_eq!(
            select_fields(&search_output, ["total_count", "next_offset", "status"]),
            json!([3, 2, "open"])
        );

        let id = create_issue(
            &mut mcp,
            "請求書を直す",
            json!({"assigned_to_id": "sato hanako", "priority_id": "ＨＩＧＨ"}),
        );
        let updated = mcp.call_tool(
            "update_issue",
            json!({"id": format!("#{id}"), "status": "in progress", "notes": "着手"}),
        );
        assert_eq!(
            updated["changed"],
            json!({"status": {"from": "New", "to": "In Progress"}, "notes": true})
        );

        let issue = mcp.call_tool("get_issue", json!({"issue_id": id}));
        assert_eq!(
            select_fields(&issue, ["priority/name", "assigned_to/id", "notes/0/notes"]),
            json!(["High", 5, "着手"])
        );
        assert!(issue["url"].as_str().unwrap().ends_with(&format!("/issues/{id}")));

        let users = mcp.call_tool("get_users", json!({"query": "山田太郎"}));
        assert_eq!(select_fields(&users, ["data/0/id", "total_count"]), json!([6, 1]));
        assert_eq!(users["source"], if user == "admin" { json!(null) } else { json!("memberships") });

        let members = mcp.call_tool("get_project_members", json!({"project_id": 1}));
        assert_eq!(members["data"][1], json!({"id": 6, "user": "太郎 山田", "roles": ["Developer"]}));

        let schedule = mcp.call_tool("get_schedule", json!({"project_id": 1}));
        assert_eq!(
            select_fields(&schedule, ["total_issues", "completed_issues", "critical_path"]),
            json!([10, 1, [3, 4, 5]])
        );
    }
}

#[test]
fn list_tools_cover_all_rows_when_list_exceeds_one_page() {
    let redmine = TestRedmine::new();
    let mut admin = redmine.start_mcp("admin");
    let last_page = admin.call_tool("get_projects", json!({"status": "all", "offset": 110}));
    assert_eq!(select_fields(&last_page, ["total_count", "next_offset"]), json!([113, null]));
    assert_eq!(
        extract_column(&admin.call_tool("get_projects", json!({"status": "closed"}))["data"], "name"),
        json!(["Finished"])
    );
    assert_eq!(
        extract_column(&admin.call_tool("get_users", json!({"status": "locked"}))["data"], "login"),
        json!(["gone"])
    );
    assert_eq!(admin.call_tool("get_users", json!({"status": "all"}))["total_count"], 119);

    let mut manager = redmine.start_mcp("manager");
    assert_eq!(
        manager
            .call_tool("search_issues", json!({"project_id": "crowd", "assigned_to_id": "Member110 Crowd"}))
            ["data"],
        json!([])
    );
    let crowd = manager.call_tool("get_project", json!({"id": "crowd"}));
    assert_eq!(select_fields(&crowd, ["members_count", "more/members"]), json!([111, "get_project_members"]));
    manager.expect_tool_error("get_users", json!({"status": "locked"}), "administrator");
}

#[test]
fn search_issues_fits_25_issues_in_6000_bytes() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let page = mcp.call_tool("search_issues", json!({"project_id": 11}));
    assert_eq!(page["data"].as_array().unwrap().len(), 25);
    assert!(count_json_bytes(&page) <= 6000, "{}", count_json_bytes(&page));
    let cold_request_count = redmine.count_requests("");

    let long_rows =
        mcp.call_tool("search_issues", json!({"project_id": 11, "fields": "subject,description"}));
    assert_eq!(
        (cold_request_count, redmine.count_requests("") - cold_request_count),
        (5, 2),
        "the account and two roles are read once"
    );
    assert!(count_json_bytes(&long_rows) <= 10_000);
    assert_eq!(long_rows["next_offset"], long_rows["data"].as_array().unwrap().len());
}

#[test]
fn get_issue_fits_budget_and_returns_offsets_when_issue_is_long() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("reporter");
    let issue = mcp.call_tool("get_issue", json!({"id": 9}));
    assert!(count_json_bytes(&issue) <= 10_000);
    let notes = issue["notes"].as_array().unwrap();
    assert!(notes.last().unwrap()["notes"].as_str().unwrap().starts_with("Note 300. "));
    assert_eq!(
        select_fields(&issue, ["notes_total", "more/older_notes"]),
        json!([300, format!("notes_offset={}", notes.len())])
    );

    let older_page = mcp.call_tool("get_issue", json!({"id": 9, "notes_offset": 298, "notes_limit": 5}));
    assert_eq!(older_page["notes"].as_array().unwrap().len(), 2);

    let mut text = issue["description"].as_str().unwrap().to_owned();
    assert_eq!(
        issue["more"]["description"],
        format!("get_issue description_offset={}", text.chars().count())
    );
    while text.chars().count() < issue["description_total_chars"].as_u64().unwrap() as usize {
        let part = mcp.call_tool("get_issue", json!({"id": 9, "description_offset": text.chars().count()}));
        assert!(count_json_bytes(&part) <= 10_000 && part["partial"] == true);
        text += part["description"].as_str().unwrap();
    }
    assert_eq!(text, "長い説明です。\r\n".repeat(700));
}

#[test]
fn get_issue_resolves_journal_names_and_reports_hidden_data() {
    let redmine = TestRedmine::new();
    let manual = redmine.start_mcp("developer").call_tool("get_issue", json!({"id": 6}));
    assert_eq!(
        manual["changes"][0]["changes"],
        json!({"description": true, "assigned_to": {"from": "Hanako Sato", "to": "Rita Okafor"}})
    );
    assert_eq!(manual["unavailable"], json!(["watchers"]));
    let crash = redmine.start_mcp("manager").call_tool("get_issue", json!({"id": 7}));
    assert_eq!(
        select_fields(&crash, ["watchers/0/name", "relations/0", "unavailable"]),
        json!(["Rita Okafor", {"type": "blocks", "issue_id": 5}, null])
    );
}

fn build_assignee_filter(name: &str) -> Value {
    json!({"project_id": "sandbox", "assigned_to_id": name, "ids": [1]})
}

#[test]
fn name_resolution_fails_when_name_is_ambiguous_or_unknown() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    let ambiguity_error =
        mcp.expect_tool_error("search_issues", build_assignee_filter("Tanaka Ken"), "More than one user");
    assert_eq!(extract_column(&ambiguity_error["details"]["candidates"], "id"), json!([10, 11]));
    assert_eq!(
        mcp.expect_tool_error("search_issues", build_assignee_filter("Sato"), "No user")["details"]["candidates"]
            [0]["name"],
        "Hanako Sato"
    );
    assert_eq!(mcp.call_tool("search_issues", build_assignee_filter("ktanaka2"))["total_count"], 0);
    assert_eq!(
        mcp.expect_tool_error("search_issues", json!({"tracker_id": "Bgu"}), "No tracker")["details"]["candidates"]
            [0]["name"],
        "Bug"
    );
    mcp.expect_tool_error("search_issues", json!({"status_id": 99}), "No status");
    mcp.expect_tool_error("get_project", json!({"id": "shelved"}), "No project");
    mcp.expect_tool_error("search_issues", json!({"project_id": 999}), "That project does not exist");
    let not_found_error = mcp.expect_tool_error("get_issue", json!({"id": 999}), "Issue #999 does not exist");
    assert_eq!(
        select_fields(&not_found_error, ["category", "code", "endpoint"]),
        json!(["not_found", 404, "GET /issues/999.json"])
    );
}

#[test]
fn name_resolution_uses_cache_and_refetches_on_miss() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    for _ in 0..2 {
        mcp.call_tool("search_issues", json!({"project_id": 4, "priority": "high"}));
    }
    assert_eq!(redmine.count_requests("GET /enumerations/issue_priorities"), 1);
    redmine.run_ruby("IssuePriority.create!(name: 'Blocker')");
    assert_eq!(
        mcp.call_tool("search_issues", json!({"project_id": 4, "priority": "blocker"}))["total_count"],
        0
    );
}

#[test]
fn raw_requests_reject_paths_outside_base_url() {
    let redmine = TestRedmine::new();
    let mut mcp = crate::support::process::McpClient::start_server(
        redmine.build_command("manager").args(["--tools", "core,raw,raw-write"]),
    );
    let search_output = mcp.call_tool("redmine_get", json!({"path": "issues.json?limit=1", "params": {"f": ["issue_id"], "op": {"issue_id": "="}, "v": {"issue_id": [3]}}}));
    assert_eq!(search_output["issues"][0]["subject"], "Login API");

    let part = mcp.call_tool("redmine_get", json!({"path": "/issues/9.json"}));
    assert!(
        count_json_bytes(&part) <= 10_000
            && part["partial"] == true
            && part["json"].as_str().unwrap().starts_with("{\"issue\"")
    );

    let initial_count = redmine.count_requests("");
    for path in [
        "https://127.0.0.1:1/x.json",
        "//127.0.0.1/x.json",
        "/../x.json",
        "/%2e%2e/x.json",
        "/a/..%2fx.json",
        "/%252e%252e/x.json",
        "/a\\b.json",
        "/issues/1",
    ] {
        mcp.expect_tool_error("redmine_get", json!({"path": path}), "must be under");
    }
    assert_eq!(redmine.count_requests("") - initial_count, 8, "only the key checks");

    let id = create_issue(&mut mcp, "To be deleted", json!({}));
    assert_eq!(
        mcp.call_tool("redmine_write", json!({"method": "delete", "path": format!("/issues/{id}.json")}))["status"],
        204
    );
    mcp.expect_tool_error("get_issue", json!({"id": id}), "does not exist");
}

#[test]
fn server_provides_resources_prompts_and_completion() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    assert_eq!(
        mcp.send_request("resources/list", json!({}))["result"]["resources"][0]["uri"],
        "redmine://projects"
    );
    assert_eq!(
        mcp.send_request("resources/templates/list", json!({}))["result"]["resourceTemplates"]
            .as_array()
            .unwrap()
            .len(),
        4
    );
    let prompt = mcp.send_request(
        "prompts/get",
        json!({"name": "plan_feature", "arguments": {"project": "{feature}", "feature": "SSO"}}),
    );
    assert!(
        prompt["result"]["messages"][0]["content"]["text"]
            .as_str()
            .unwrap()
            .starts_with(r#"Plan the feature "SSO" in the project "{feature}"."#)
    );
    assert_eq!(mcp.send_request("prompts/get", json!({"name": "triage"}))["error"]["code"], -32602);
    assert_eq!(redmine.count_requests(""), 0);

    for (uri, expected_text) in [
        ("issues/3", "Login API"),
        ("projects/atlas/wiki/New%20name", "Renamed"),
        ("projects/atlas/schedule", "critical_path"),
    ] {
        let response = mcp.send_request("resources/read", json!({"uri": format!("redmine://{uri}")}));
        assert!(
            response["result"]["contents"][0]["text"].as_str().unwrap().contains(expected_text),
            "{response}"
        );
    }
    assert_eq!(
        mcp.send_request("resources/read", json!({"uri": "redmine://issues/999"}))["error"]["code"],
        -32002
    );
    let completion_params = json!({"ref": {"type": "ref/prompt", "name": "triage"}, "argument": {"name": "project", "value": "顧客"}});
    assert_eq!(
        mcp.send_request("completion/complete", completion_params)["result"]["completion"]["values"],
        json!(["atlas"])
    );
}
