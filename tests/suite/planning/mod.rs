//! Schedules, workload, earned value, relations and versions.

mod disclosure;
mod earned_value_series;
mod history;
mod import;
mod import_conflicts;
mod locked_users;
pub mod metrics;
mod relation_history;
mod report;
pub mod scheduling;

use serde_json::{Value, json};

use crate::support::process::{McpClient, ProcessOutput};
use crate::support::redmine::TestRedmine;
use crate::{
    build_march_dates, count_json_bytes, create_issue, extract_column, link_issues, merge_json, select_fields,
};

fn extract_worst_ids(summary: &Value, list: &str) -> Value {
    extract_column(&summary[list]["worst"], "id")
}

#[test]
fn get_schedule_summary_reports_delay_and_causes() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("reporter");
    // On Wed 17 June, #3 has 3 days left, to the 19th. #4 then takes the next week, and #5 ends on 1 July.
    let summary = mcp.call_tool("get_schedule", json!({"project_id": "atlas"}));
    let dates = ["start_date", "end_date", "planned_finish", "forecast_end_date", "late_days"];
    assert_eq!(
        select_fields(&summary, dates),
        json!(["2026-06-01", "2026-07-31", "2026-06-24", "2026-07-01", 5])
    );
    // Six leaves total 112 h, so each of three unestimated ones weighs 112/6. (20 + 20 + 0.8 × 112/6) / 168.
    assert_eq!(summary["progress"], 32.7);
    assert_eq!(
        select_fields(&summary["milestones"][0], ["name", "source", "at_risk", "late_days"]),
        json!(["Beta", "version", true, 3])
    );
    assert_eq!(
        select_fields(&summary["milestones"][1], ["name", "at_risk"]),
        json!(["Store release", false])
    );
    assert_eq!(summary["dependencies"][1], json!({"issue_id": 5, "depends_on": [2, 7]}));
    assert_eq!(
        [
            extract_worst_ids(&summary, "overdue"),
            extract_worst_ids(&summary, "behind"),
            extract_worst_ids(&summary, "unscheduled")
        ],
        [json!([7, 3]), json!([7, 3, 4]), json!([8, 9])]
    );
    assert_eq!(select_fields(&summary, ["conflicts", "unavailable"]), json!([{"count": 0}, null]));

    let version_summary =
        mcp.call_tool("get_schedule", json!({"project_id": 1, "version_id": "beta", "today": "2026-05-01"}));
    assert_eq!(
        select_fields(&version_summary, ["total_issues", "late_days", "end_date", "milestones/0/at_risk"]),
        json!([5, 0, "2026-06-26", false])
    );
    let subtree_summary = mcp.call_tool("get_schedule", json!({"project_id": 1, "parent_id": 2}));
    assert_eq!(select_fields(&subtree_summary, ["total_issues", "critical_path"]), json!([2, [3, 4]]));
    mcp.expect_tool_error("get_schedule", json!({"project_id": 1, "version_id": 999}), "No version");
    assert_eq!(
        select_fields(
            &mcp.call_tool("get_schedule", json!({"project_id": "empty"})),
            ["total_issues", "progress"]
        ),
        json!([0, 0])
    );
}

#[test]
fn get_schedule_views_paginate_over_cached_project_data() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("reporter");
    let first_page = mcp.call_tool("get_schedule", json!({"project_id": 1, "view": "issues", "limit": 5}));
    let second_page = mcp.call_tool(
        "get_schedule",
        json!({"project_id": 1, "view": "issues", "offset": first_page["next_offset"]}),
    );
    assert_eq!((redmine.count_requests("GET /issues"), &first_page["as_of"]), (1, &second_page["as_of"]));
    assert_eq!(extract_column(&first_page["data"], "id"), json!([1, 3, 2, 7, 6]));
    assert_eq!(extract_column(&first_page["data"], "slack_days"), json!([null, 0, 0, 10, 4]));
    for (view, count) in [
        ("critical_path", 3),
        ("overdue", 2),
        ("behind", 3),
        ("unscheduled", 2),
        ("conflicts", 0),
        ("milestones", 2),
    ] {
        assert_eq!(
            mcp.call_tool("get_schedule", json!({"project_id": 1, "view": view}))["total_count"],
            count,
            "{view}"
        );
    }
    let chart = mcp.call_tool("get_schedule", json!({"project_id": 1, "view": "gantt"}));
    let bar = "\n5 Acceptance test： ＂login＂； phase 2 ＃％％ ＜b＞ :crit, i5, 2026-06-22, 2026-06-25\n";
    assert!(chart["mermaid"].as_str().unwrap().contains(bar), "{chart}");
}

fn build_delay_simulation(id: u64) -> Value {
    json!({"project_id": 1, "today": "2026-05-01", "what_if": [{"issue_id": id, "delay_days": 3}]})
}

#[test]
fn simulation_lists_moved_issues_and_writes_nothing() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("reporter");
    let simulation = mcp.call_tool("get_schedule", build_delay_simulation(3))["what_if"].take();
    assert_eq!(extract_column(&simulation["moved"], "id"), json!([3, 2, 4, 5]));
    assert_eq!(
        select_fields(&simulation, ["forecast_end_date", "end_moves_days", "milestones/0/late_days"]),
        json!(["2026-06-29", 3, 1])
    );
    assert_eq!(
        select_fields(
            &mcp.call_tool("get_schedule", build_delay_simulation(6))["what_if"],
            ["moved_count", "end_moves_days"]
        ),
        json!([1, 0])
    );
    mcp.expect_tool_error(
        "get_schedule",
        merge_json(build_delay_simulation(1), json!({"today": "2026-06-17"})),
        "closed or has no dates",
    );
    assert_eq!(redmine.count_requests("GET"), redmine.count_requests(""));
}

#[test]
fn get_schedule_counts_1000_issues_within_request_limit() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let summary = mcp.call_tool("get_schedule", json!({"project_id": "big"}));
    assert_eq!(
        select_fields(&summary, ["total_issues", "completed_issues", "dependencies_count"]),
        json!([1000, 200, 720])
    );
    assert!(
        count_json_bytes(&summary) <= 10_000 && redmine.count_requests("") <= 24,
        "{} bytes, {} requests",
        count_json_bytes(&summary),
        redmine.count_requests("")
    );
    let progress = extract_column(&extract_column(&mcp.notifications.clone().into(), "params"), "progress");
    assert_eq!(progress, json!((1..=7).collect::<Vec<_>>()));
}

#[test]
fn get_schedule_includes_external_predecessors_and_reports_cycles() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let parent = create_issue(&mut mcp, "Scope", json!({}));
    let [first_id, second_id] = [build_march_dates(10, 11), build_march_dates(12, 13)]
        .map(|dates| create_issue(&mut mcp, "Inside", merge_json(dates, json!({"parent_id": parent}))));
    let external_id = create_issue(
        &mut mcp,
        "Outside",
        merge_json(build_march_dates(3, 7), json!({"project_id": "helpdesk"})),
    );
    link_issues(&mut mcp, external_id, "precedes", first_id);
    link_issues(&mut mcp, first_id, "precedes", second_id);
    link_issues(&mut mcp, second_id, "blocks", first_id);
    // No work has started, so on the 10th the external issue still needs five days.
    let summary =
        mcp.call_tool("get_schedule", json!({"project_id": 3, "parent_id": parent, "today": "2031-03-10"}));
    assert_eq!(select_fields(&summary, ["total_issues", "forecast_end_date"]), json!([2, "2031-03-20"]));
    let conflicts = json!([{"type": "cycle", "issue_ids": [first_id, second_id]}, {"type": "blocks", "issue_id": first_id, "depends_on": second_id, "short_by_days": 2}]);
    assert_eq!(summary["conflicts"]["worst"], conflicts);
}

#[test]
fn get_workload_and_get_evm_compute_metrics_for_seed_project() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    // Overdue #3 has 20 h left, which fall on today, and #4 has 30 h for Wednesday to Friday.
    let workload = mcp.call_tool("get_workload", json!({"project_id": "atlas"}));
    assert_eq!(
        select_fields(&workload["data"][0], ["user", "overloaded", "weeks/0"]),
        json!(["太郎 山田", true, {"start": "2026-06-15", "hours": 50, "capacity": 24}])
    );
    assert_eq!(
        select_fields(&workload, ["unassigned", "unestimated"]),
        json!([{"count": 2, "hours": 4}, {"count": 2}])
    );
    let next_week = mcp
        .call_tool("get_workload", json!({"project_id": 1, "user_id": "Rita Okafor", "from": "next_week"}));
    assert_eq!(
        next_week["data"],
        json!([{"user": "Rita Okafor", "hours": 10, "weeks": [{"start": "2026-06-22", "hours": 10, "capacity": 40}]}])
    );

    // PV is #1 and #3 in full and 3 of #4's 5 days. EV is #1 and half of #3. AC excludes the parent's hour.
    let earned_value = mcp.call_tool("get_evm", json!({"project_id": "atlas"}));
    assert_eq!(
        select_fields(&earned_value, ["bac", "pv", "ev", "ac", "spi", "cpi", "eac", "source"]),
        json!([112, 78, 40, 48, 0.51, 0.83, 134.4, "computed"])
    );
    assert_eq!(mcp.call_tool("get_evm", json!({"project_id": 1, "today": "2026-06-05"}))["ac"], 26.5);
    let series = mcp.call_tool("get_evm", json!({"project_id": 1, "view": "series"}));
    assert_eq!(extract_column(&series["data"], "ac"), json!([26.5, 48, 48, null, null]));
    assert!(
        mcp.call_tool("get_evm", json!({"project_id": 1, "view": "chart"}))["mermaid"]
            .as_str()
            .unwrap()
            .contains("line [20.0, 40.0, 40.0]")
    );
}

#[test]
fn get_workload_uses_configured_calendar() {
    let redmine = TestRedmine::new();
    let calendar = "calendar:\n  nonWorkingDays: [日]\n  holidays: [2026/6/18]\n  hoursPerDay: 7.5\n";
    let mut mcp = metrics::start_mcp_with_config(&redmine, "developer", calendar);
    assert_eq!(
        mcp.call_tool("get_workload", json!({"project_id": 1}))["data"][0]["weeks"][0]["capacity"],
        22.5
    );
}

fn build_relation_arguments(chain: &[u64], overrides: Value) -> Value {
    merge_json(json!({"issue_id": chain[0], "type": "precedes", "to_id": chain[1]}), overrides)
}

#[test]
fn writes_report_issues_rescheduled_by_redmine() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    let chain: Vec<u64> = (0..6).map(|_| create_issue(&mut mcp, "Step", build_march_dates(3, 3))).collect();
    let linked = link_issues(&mut mcp, chain[1], "follows", chain[0]);
    assert_eq!(select_fields(&linked, ["issue_id", "relation_type"]), json!([chain[0], "precedes"]));
    let moved = json!({"id": chain[1], "old_start_date": "2031-03-03", "old_due_date": "2031-03-03", "start_date": "2031-03-04", "due_date": "2031-03-04"});
    assert_eq!(linked["rescheduled"], json!([moved]));
    chain[1..].windows(2).for_each(|pair| drop(link_issues(&mut mcp, pair[0], "precedes", pair[1])));
    let child = create_issue(
        &mut mcp,
        "Last step's child",
        merge_json(build_march_dates(10, 10), json!({"parent_id": chain[5]})),
    );

    let updated = mcp.call_tool("update_issue", json!({"id": chain[0], "due_date": "2031-03-04"}));
    assert_eq!(extract_column(&updated["rescheduled"], "id"), json!([&chain[1..], &[child]].concat()));
    assert_eq!(
        mcp.call_tool("link_issues", build_relation_arguments(&chain, json!({})))["already_linked"],
        true
    );
    assert_eq!(
        select_fields(
            &mcp.call_tool("link_issues", build_relation_arguments(&chain, json!({"delay": 2}))),
            ["delay", "rescheduled/0/start_date"]
        ),
        json!([2, "2031-03-07"])
    );
    mcp.expect_tool_error(
        "link_issues",
        build_relation_arguments(&chain, json!({"type": "blocks"})),
        "one for a pair",
    );
    mcp.expect_tool_error(
        "link_issues",
        build_relation_arguments(&chain, json!({"type": "blocks", "delay": 1})),
        "only on precedes",
    );
    mcp.expect_tool_error(
        "link_issues",
        json!({"issue_id": chain[2], "type": "precedes", "to_id": chain[0]}),
        "circular",
    );
}

fn update_and_fetch_due_dates(mcp: &mut McpClient, ids: &[u64], arguments: Value) -> Value {
    mcp.call_tool("update_issue", arguments);
    extract_column(&mcp.call_tool("search_issues", json!({"ids": ids}))["data"], "due_date")
}

#[test]
fn shift_days_moves_each_issue_exactly_once() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    let parent = create_issue(&mut mcp, "Phase", json!({}));
    // The id order is the reverse of the dependency order, so writing in id order would fail.
    let ids = [build_march_dates(7, 7), build_march_dates(5, 6), build_march_dates(3, 4)]
        .map(|dates| create_issue(&mut mcp, "Step", merge_json(dates, json!({"parent_id": parent}))));
    link_issues(&mut mcp, ids[2], "precedes", ids[1]);
    link_issues(&mut mcp, ids[1], "precedes", ids[0]);
    assert_eq!(
        update_and_fetch_due_dates(&mut mcp, &ids, json!({"ids": ids, "shift_days": 5})),
        json!(["2031-03-11", "2031-03-13", "2031-03-14"])
    );
    assert_eq!(
        update_and_fetch_due_dates(&mut mcp, &ids, json!({"id": parent, "shift_days": -6})),
        json!(["2031-03-03", "2031-03-05", "2031-03-06"])
    );
    assert_eq!(
        update_and_fetch_due_dates(&mut mcp, &ids, json!({"id": ids[0], "shift_days": "2"})),
        json!(["2031-03-03", "2031-03-05", "2031-03-10"])
    );
}

#[test]
fn save_version_creates_and_updates_version() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    let created = mcp.call_tool(
        "save_version",
        json!({"project_id": "sandbox", "name": "Sprint 9", "due_date": "2031-03-14"}),
    );
    assert_eq!(select_fields(&created, ["created", "open_issues", "status"]), json!([true, 0, "open"]));
    create_issue(&mut mcp, "In the sprint", json!({"version": "sprint 9"}));
    let closed = mcp.call_tool(
        "save_version",
        json!({"project_id": 3, "name": "SPRINT 9", "status": "closed", "clear": "due_date"}),
    );
    assert_eq!(
        select_fields(&closed, ["id", "name", "open_issues", "due_date"]),
        json!([created["id"], "Sprint 9", 1, null])
    );
    assert_eq!(
        mcp.call_tool("save_version", json!({"project_id": 3, "id": "sprint 9", "name": "S9"}))["name"],
        "S9"
    );
    redmine.start_mcp("reporter").expect_tool_error(
        "save_version",
        json!({"project_id": 3, "name": "Mine"}),
        "permission",
    );
}

#[test]
fn planning_output_shows_parent_done_ratio_and_unassigned_hours() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let rows = mcp.call_tool("get_schedule", json!({"project_id": 1, "view": "issues"}))["data"].take();
    let parent = rows.as_array().unwrap().iter().find(|row| row["id"] == 2).unwrap();
    assert_eq!(
        [&parent["done_ratio"], &mcp.call_tool("get_issue", json!({"id": 2}))["done_ratio"]],
        [28, 28]
    );
    let csv = ProcessOutput::run_command(redmine.build_command("manager").args([
        "get_workload",
        "atlas",
        "--format=csv",
    ]))
    .stdout;
    assert!(csv.lines().last().unwrap().starts_with("(unassigned),4,"), "{csv}");
}
