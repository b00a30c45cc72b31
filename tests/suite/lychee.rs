//! Lychee's endpoints, stubbed from the vendor's documented responses in front of a standard Redmine.

use std::sync::Mutex;

use serde_json::{Value, json};

use crate::support::http::{Request, Response};
use crate::support::process::McpClient;
use crate::support::recording::get_fixture_path;
use crate::support::redmine::TestRedmine;
use crate::{extract_column, select_fields};

fn load_documented_response(name: &str) -> Value {
    serde_json::from_slice(
        &std::fs::read(get_fixture_path(&format!("lychee-documented-shapes/{name}.json"))).unwrap(),
    )
    .unwrap()
}

fn is_lychee_request(request: &Request) -> bool {
    ["lychee", "/levm/", "/rest_days", "/project_reports/"].iter().any(|part| request.target.contains(part))
}

fn start_with_lychee_stub() -> TestRedmine {
    let milestones = Mutex::new(load_documented_response("milestones"));
    TestRedmine::start_with_interceptor(move |request, upstream| {
        let mut milestones = milestones.lock().unwrap();
        let body = match request.format_line().as_str() {
            _ if !is_lychee_request(request) => return upstream(request).into(),
            "GET /lychee/api/v1/projects/atlas/milestones.json" => milestones.clone(),
            "GET /lychee/api/v1/projects/sandbox/milestones.json" => json!([]),
            "GET /rest_days.json" => load_documented_response("rest_days"),
            "GET /projects/atlas/lychee_cost_expenses.json?month=2026-05&x_months=2" => {
                load_documented_response("expenses")
            }
            "GET /projects/atlas/project_reports/histories.json?start_date=2025-06-17&end_date=2026-06-17" => {
                load_documented_response("report_history")
            }
            line if line.starts_with(
                "GET /levm/api/projects/atlas/csv_data/line_chart.json?evm_date2=2026-06-17&",
            ) =>
            {
                load_documented_response("evm")
            }
            "POST /lychee/api/v1/projects/atlas/milestones.json" => {
                milestones
                    .as_array_mut()
                    .unwrap()
                    .push(crate::merge_json(request.parse_json()["milestone"].take(), json!({"id": 9})));
                milestones[2].clone()
            }
            // The colour stays unchanged, to simulate a server that discards a value.
            "PUT /lychee/api/v1/milestones/1.json" => {
                milestones[0] = crate::merge_json(
                    request.parse_json()["milestone"].take(),
                    json!({"id": 1, "color": "#ff0000"}),
                );
                milestones[0].clone()
            }
            "POST /lychee/api/v1/projects/atlas/baselines.json"
            | "POST /lychee_time_management/api/v1/working_hours.json" => json!({}),
            _ => return Response::new(418, "").into(),
        };
        Response::from_json(&body).into()
    })
}

#[test]
fn get_schedule_uses_lychee_milestones_and_holidays() {
    let redmine = start_with_lychee_stub();
    let summary = redmine.start_mcp("developer").call_tool("get_schedule", json!({"project_id": "atlas"}));
    assert_eq!(
        extract_column(&summary["milestones"], "source"),
        json!(["lychee", "version", "lychee", "version"])
    );
    assert_eq!(extract_column(&summary["milestones"], "at_risk"), json!([true, true, null, false]));
    // The company holiday on 25 June delays the forecast by one day.
    assert_eq!(summary["forecast_end_date"], "2026-07-02");
}

fn fetch_lychee_rows(mcp: &mut McpClient, arguments: Value) -> Value {
    mcp.call_tool("get_lychee_data", arguments)["data"].take()
}

#[test]
fn read_tools_return_lychee_metrics_and_lists() {
    let redmine = start_with_lychee_stub();
    let mut mcp = redmine.start_mcp("developer");
    let earned_value = mcp.call_tool("get_evm", json!({"project_id": 1}));
    assert_eq!(
        select_fields(&earned_value, ["source", "bac", "pv", "ev", "ac", "spi", "eac"]),
        json!(["lychee", 200, 100, 80, 160, 0.8, 400])
    );
    assert_eq!(
        extract_column(&mcp.call_tool("get_evm", json!({"project_id": 1, "view": "series"}))["data"], "pv"),
        json!([50, 100, 200])
    );
    assert_eq!(mcp.call_tool("get_evm", json!({"project_id": 1, "parent_id": 2}))["source"], "computed");
    assert_eq!(
        extract_column(
            &fetch_lychee_rows(&mut mcp, json!({"kind": "milestones", "project_id": 1, "to": "this_month"})),
            "name"
        ),
        json!(["顧客レビュー"])
    );
    assert_eq!(
        extract_column(
            &fetch_lychee_rows(&mut mcp, json!({"kind": "expenses", "project_id": 1, "from": "2026-05-15"})),
            "amount"
        ),
        json!([30000])
    );
    assert_eq!(
        fetch_lychee_rows(&mut mcp, json!({"kind": "report_history", "project_id": 1}))[0]["indice_settings"]
            [0]["result"],
        32
    );
    assert_eq!(fetch_lychee_rows(&mut mcp, json!({"kind": "rest_days"}))[0]["day"], "2026-06-25");
}

#[test]
fn lychee_writes_are_read_back_or_marked_unverified() {
    let redmine = start_with_lychee_stub();
    let mut mcp =
        McpClient::start_server(redmine.build_command("manager").args(["--tools", "core,lychee-write"]));
    assert_eq!(
        mcp.call_tool("save_milestone", json!({"project_id": 1, "name": "Go live", "date": "2026/8/1"}))["id"],
        9
    );
    let moved = mcp.call_tool("save_milestone", json!({"project_id": 1, "id": 1, "date": "2026-06-23"}));
    assert_eq!(select_fields(&moved, ["name", "date", "issue_id"]), json!(["顧客レビュー", "2026-06-23", 4]));
    mcp.expect_tool_error(
        "save_milestone",
        json!({"project_id": 1, "id": 1, "color": "00ff00"}),
        "did not store color",
    );
    assert_eq!(
        mcp.call_tool("create_baseline", json!({"project_id": 1, "name": "June"}))["unverified"],
        json!(["baseline"])
    );
    mcp.call_tool(
        "import_working_hours",
        json!({"entries": [{"login": "manager", "values": [{"date": "today", "hours": "7:30"}]}]}),
    );
    let created = mcp.call_tool(
        "create_issue",
        json!({"project_id": "sandbox", "subject": "Checked", "checklist": ["One, two"]}),
    );
    assert_eq!(created["unverified"], json!(["checklist"]));

    let posted_bodies: Vec<Value> = redmine
        .server
        .get_received_requests()
        .iter()
        .filter(|request| request.starts_with("POST"))
        .map(Request::parse_json)
        .collect();
    assert_eq!(posted_bodies[1], json!({"baseline": {"name": "June"}}));
    assert_eq!(
        posted_bodies[2],
        json!([{"login": "manager", "values": [{"date": "2026-06-17", "hours": 7.5}]}])
    );
    assert_eq!(posted_bodies[3]["issue"]["checklist_items"], json!([{"content": "One, two"}]));
}

#[test]
fn read_tools_report_unavailable_data_when_lychee_fails() {
    let redmine = TestRedmine::start_with_interceptor(|request, upstream| match request.target.as_str() {
        "/rest_days.json" => Response::new(403, "").into(),
        _ if is_lychee_request(request) => Response::new(500, "").into(),
        _ => upstream(request).into(),
    });
    let mut mcp = redmine.start_mcp("developer");
    let summary = mcp.call_tool("get_schedule", json!({"project_id": 1}));
    assert_eq!(
        summary["unavailable"].as_object().unwrap().keys().collect::<Vec<_>>(),
        ["lychee_holidays", "lychee_milestones"]
    );
    let earned_value = mcp.call_tool("get_evm", json!({"project_id": 1}));
    assert!(
        earned_value["source"] == "computed"
            && earned_value["unavailable"]["lychee_evm"].as_str().unwrap().contains("500")
    );
    mcp.expect_tool_error("get_lychee_data", json!({"kind": "rest_days"}), "permission");
}

fn build_milestone_query(project_id: u64) -> Value {
    json!({"kind": "milestones", "project_id": project_id})
}

#[test]
fn get_lychee_data_distinguishes_missing_plugin_from_missing_project() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    assert_eq!(
        mcp.expect_tool_error("get_lychee_data", build_milestone_query(1), "no Lychee plugin")["details"]["plugin"],
        "absent"
    );
    mcp.expect_tool_error(
        "create_issue",
        json!({"project_id": 3, "subject": "x", "checklist": "a"}),
        "Nothing was written",
    );
    mcp.expect_tool_error("get_lychee_data", build_milestone_query(999), "Project 999 does not exist");
    mcp.expect_tool_error("get_lychee_data", build_milestone_query(11), "permission");
}
