//! Metrics of projects with incomplete or inconsistent data.
//! The scenarios use the project Plans in March 2031; March 3 is a Monday.

use serde_json::{Value, json};

use crate::support::certificates::write_temp_file;
use crate::support::process::{McpClient, ProcessOutput};
use crate::support::redmine::TestRedmine;
use crate::{extract_column, merge_json, select_fields};

/// Ruby helpers: `add` creates an issue from its first and last day of March. The first issue has the id 14001.
pub const RUBY_PLAN_HELPERS: &str = "
  plans = Project.find('plans')
  day = ->(number) { number && Date.new(2031, 3, 1) + (number - 1) }
  add = lambda do |first, last, hours = nil, home: plans, **attributes|
    issue(home, 'Work', start_date: day[first], due_date: day[last], estimated_hours: hours, **attributes)
  end
  version = ->(last, **attributes) { Version.create!(project: plans, name: \"V#{last}\", effective_date: day[last], **attributes) }
";

/// Adds three developers without other assignments to the project.
pub const RUBY_TEAM_SETUP: &str = "
  Issue.where(id: 1..12).update_all(assigned_to_id: nil)
  [6, 7, 8].each { |id| Member.create!(project: plans, user_id: id, roles: [Role.find_by!(name: 'Developer')]) }
";

pub fn start_with_plan(ruby: &str) -> TestRedmine {
    let redmine = TestRedmine::new();
    redmine.run_ruby(&format!("{RUBY_PLAN_HELPERS}{RUBY_TEAM_SETUP}{ruby}"));
    redmine
}

fn build_day_arguments(day: u8, overrides: Value) -> Value {
    merge_json(json!({"project_id": "plans", "today": format!("2031-03-{day:02}")}), overrides)
}

fn fetch_schedule(mcp: &mut McpClient, day: u8) -> Value {
    mcp.call_tool("get_schedule", build_day_arguments(day, json!({})))
}

pub fn start_mcp_with_config(redmine: &TestRedmine, user: &str, yaml: &str) -> McpClient {
    let config = write_temp_file(yaml);
    McpClient::start_server(redmine.build_command(user).arg("--config").arg(&config))
}

fn start_mcp_with_dropped_statuses(redmine: &TestRedmine, value: &str) -> McpClient {
    McpClient::start_server(redmine.build_command("manager").env("LYCHEE_REDMINE_DROPPED_STATUSES", value))
}

#[test]
fn metrics_exclude_dropped_issues_from_scope_and_dates() {
    let redmine = start_with_plan("add[3, 28, 90, status_id: 6]; add[3, 7, 10]");
    let mut mcp = redmine.start_mcp("manager");
    let dropped = json!({"count": 1, "hours": 90, "statuses": ["Rejected"]});
    assert_eq!(
        select_fields(
            &fetch_schedule(&mut mcp, 7),
            ["progress", "total_issues", "completed_issues", "end_date", "dropped"]
        ),
        json!([0, 1, 0, "2031-03-07", dropped])
    );
    assert_eq!(
        select_fields(
            &mcp.call_tool("get_evm", build_day_arguments(7, json!({}))),
            ["bac", "spi", "dropped"]
        ),
        json!([10, 0, dropped])
    );

    assert_eq!(fetch_schedule(&mut start_mcp_with_dropped_statuses(&redmine, "none"), 7)["progress"], 90);
    assert_eq!(fetch_schedule(&mut start_mcp_with_dropped_statuses(&redmine, "ｎｅｗ"), 7)["progress"], 100);
    start_mcp_with_dropped_statuses(&redmine, "Rejcted").expect_tool_error(
        "get_schedule",
        build_day_arguments(7, json!({})),
        "planning.droppedStatuses",
    );
}

fn simulate_changes(mcp: &mut McpClient, changes: Value) -> Value {
    let output = mcp.call_tool("get_schedule", build_day_arguments(3, json!({"what_if": changes})));
    select_fields(&output["what_if"], ["forecast_end_date", "end_moves_days", "limited_by"])
}

#[test]
fn forecast_limits_work_to_assignee_capacity() {
    let redmine = start_with_plan("3.times { add[3, 7, 40, assigned_to_id: 6] }");
    let mut mcp = redmine.start_mcp("manager");
    let forecast_keys = ["forecast_end_date", "late_days", "limited_by"];
    assert_eq!(
        select_fields(&fetch_schedule(&mut mcp, 3), forecast_keys),
        json!(["2031-03-21", 10, "太郎 山田"])
    );
    let reassignment = json!({"issue_id": 14_001, "assigned_to_id": "Rita Okafor"});
    assert_eq!(simulate_changes(&mut mcp, json!([reassignment])), json!(["2031-03-14", -5, "太郎 山田"]));
    assert_eq!(
        simulate_changes(&mut mcp, json!([reassignment, {"issue_id": 14_002, "drop": true}])),
        json!(["2031-03-07", -10, "links"])
    );
    assert_eq!(
        simulate_changes(&mut mcp, json!([{"user_id": "山田太郎", "away": "2031/3/6..2031/3/10"}])),
        json!(["2031-03-26", 3, "太郎 山田"])
    );
    mcp.expect_tool_error(
        "get_schedule",
        build_day_arguments(3, json!({"what_if": [{"issue_id": 14_001, "away": "today"}]})),
        "user_id with away",
    );
    mcp.expect_tool_error(
        "get_schedule",
        build_day_arguments(3, json!({"what_if": [{"user_id": 6, "away": "today.."}]})),
        "a last day",
    );

    // The calendar names the user by login. 120 h at 6 h a day take 20 days, plus one day of absence.
    let mut mcp = start_mcp_with_config(
        &redmine,
        "manager",
        "calendar:\n  people:\n    developer: {hoursPerDay: 6, away: [2031-03-04]}\n",
    );
    assert_eq!(fetch_schedule(&mut mcp, 3)["forecast_end_date"], "2031-03-31");
    let workload = mcp.call_tool("get_workload", build_day_arguments(3, json!({})));
    assert_eq!(
        select_fields(&workload["data"][0], ["weeks/0/capacity", "peak/start", "peak/issues/0"]),
        json!([24, "2031-03-03", {"id": 14_001, "subject": "Work", "hours": 40}])
    );
    let csv_process = ProcessOutput::run_command(redmine.build_command("manager").args([
        "get_workload",
        "plans",
        "--today=2031-03-03",
        "--format=csv",
    ]));
    let expected = "\u{feff}user,hours,overloaded,2031-03-03,2031-03-10,2031-03-17,2031-03-24,capacity,undated_hours\r\n\
                    太郎 山田,120,true,120,0,0,0,160,0\r\nHanako Sato,0,false,0,0,0,0,160,0\r\n";
    assert!(csv_process.stdout.starts_with(expected), "{}", csv_process.stdout);
}

#[test]
fn metrics_include_parent_estimate_when_it_has_subtasks() {
    let redmine = start_with_plan("add[3, 14, 2, parent_issue_id: add[3, 14, 80, assigned_to_id: 6].id]");
    let mut mcp = redmine.start_mcp("manager");
    assert_eq!(mcp.call_tool("get_evm", build_day_arguments(3, json!({})))["bac"], 82);
    assert_eq!(mcp.call_tool("get_evm", build_day_arguments(3, json!({"parent_id": 14_001})))["bac"], 82);
    let workload = mcp.call_tool("get_workload", build_day_arguments(3, json!({})));
    assert_eq!(
        select_fields(&workload, ["data/0/user", "data/0/hours", "unassigned/hours"]),
        json!(["太郎 山田", 80, 2])
    );
    assert_eq!(fetch_schedule(&mut mcp, 10)["forecast_end_date"], "2031-03-21");
}

#[test]
fn milestone_risk_includes_undated_and_cross_project_issues() {
    let redmine = start_with_plan(
        "add[3, nil, 100, fixed_version: version[4]]
         add[3, nil, fixed_version: version[5]]
         add[nil, nil, fixed_version: version[2]]
         add[nil, nil, 100, fixed_version: version[6], assigned_to_id: 6]
         shared = version[7, sharing: 'system']
         add[3, 4, fixed_version: shared]
         add[3, 68, home: Project.find('helpdesk'), tracker: 'Support', fixed_version: shared]
         subproject = project('below', 'Below', { User.current => Role.find_by!(name: 'Manager') }, parent: plans)
         Version.create!(project: subproject, name: 'Empty', effective_date: day[10])
         Version.create!(project: Project.find(3), name: 'Not ours', effective_date: day[11], sharing: 'system')",
    );
    let summary = fetch_schedule(&mut redmine.start_mcp("manager"), 3);
    assert_eq!(
        extract_column(&summary["milestones"], "name"),
        json!(["V2", "V4", "V5", "V6", "V7", "Empty"])
    );
    assert_eq!(
        extract_column(&summary["milestones"], "at_risk"),
        json!([true, true, null, true, true, false])
    );
    assert_eq!(extract_column(&summary["milestones"], "late_days"), json!([1, 11, null, 9, 43, null]));
    assert_eq!(extract_column(&summary["unscheduled"]["worst"], "id"), json!([14_004, 14_002, 14_003]));
    assert_eq!(select_fields(&summary, ["total_issues", "forecast_end_date"]), json!([5, "2031-03-19"]));
}

#[test]
fn milestone_risk_is_unknown_when_predecessor_has_no_dates() {
    let redmine =
        start_with_plan("link(add[nil, nil, 160], 'precedes', add[3, 7, 8, fixed_version: version[7]])");
    let summary = fetch_schedule(&mut redmine.start_mcp("manager"), 3);
    assert_eq!(
        select_fields(&summary, ["milestones/0/at_risk", "milestones/0/note", "unassigned_hours"]),
        json!([null, "waits for work without dates", 168])
    );
}

#[test]
fn metrics_include_subtasks_in_parent_version() {
    let redmine = start_with_plan(
        "epic = add[nil, nil, tracker: 'Support', fixed_version: version[28]]
         2.times { add[3, 7, 10, parent_issue_id: epic.id, done_ratio: 80] }
         add[3, 7, 10]",
    );
    let mut mcp = redmine.start_mcp("manager");
    let version_arguments = build_day_arguments(3, json!({"version_id": "V28"}));
    assert_eq!(mcp.call_tool("get_schedule", version_arguments.clone())["progress"], 80);
    assert_eq!(select_fields(&mcp.call_tool("get_evm", version_arguments), ["bac", "ev"]), json!([20, 16]));
    let epics = mcp.call_tool("get_schedule", build_day_arguments(3, json!({"tracker_id": "Support"})));
    assert_eq!(
        select_fields(&epics, ["total_issues", "progress", "planned_finish"]),
        json!([1, 80, "2031-03-07"])
    );
}

#[test]
fn get_schedule_excludes_rejected_subtask_from_parent_dates() {
    let redmine = start_with_plan(
        "phase = add[nil, nil].id; add[3, 7, parent_issue_id: phase]; add[3, 100, parent_issue_id: phase, status_id: 6]",
    );
    let summary = fetch_schedule(&mut redmine.start_mcp("manager"), 3);
    assert_eq!(
        select_fields(
            &summary,
            [
                "planned_finish",
                "forecast_end_date",
                "end_date",
                "late_days",
                "critical_path",
                "critical_issues"
            ]
        ),
        json!(["2031-03-07", "2031-03-07", "2031-03-07", 0, [14_002], [{"id": 14_002, "subject": "Work"}]])
    );
}

#[test]
fn get_workload_sums_member_capacity_when_assignee_is_group() {
    let redmine = start_with_plan(
        "trio = Group.create!(lastname: 'Trio', user_ids: [6, 7, 8])
         Member.create!(project: plans, principal: trio, roles: [Role.find_by!(name: 'Developer')])
         add[3, 7, 60, assigned_to: trio]; add[3, 7, 10, assigned_to_id: 6]",
    );
    let mut mcp = redmine.start_mcp("developer");
    let workload = mcp.call_tool("get_workload", build_day_arguments(3, json!({})));
    assert_eq!(
        select_fields(&workload["data"][0], ["user", "overloaded", "group_of", "weeks/0/capacity"]),
        json!(["Trio", null, 3, 110])
    );
    assert_eq!(fetch_schedule(&mut mcp, 3)["late_days"], 0);
}

#[test]
fn simulation_propagates_delay_through_closed_issue() {
    let redmine = start_with_plan(
        "a, b, c = add[3, 4], add[5, 6, status_id: 5], add[7, 7]; link(a, 'precedes', b); link(b, 'precedes', c)",
    );
    let output = redmine.start_mcp("manager").call_tool(
        "get_schedule",
        build_day_arguments(3, json!({"what_if": [{"issue_id": 14_001, "delay_days": 2}]})),
    );
    assert_eq!(
        extract_column(&output["what_if"]["moved"], "due_date"),
        json!(["2031-03-06", "2031-03-10", "2031-03-11"])
    );
    assert_eq!(select_fields(&output, ["critical_path", "dependencies"]), json!([[14_001, 14_003], null]));
}

#[test]
fn predecessor_has_no_slack_when_parent_dates_are_independent() {
    let redmine = start_with_plan(
        "Setting.parent_issue_dates = 'independent'
         a, phase = add[3, 4], add[5, 180]
         add[5, 6, parent_issue_id: phase.id]
         link(a, 'precedes', phase)",
    );
    let mut mcp = redmine.start_mcp("manager");
    assert_eq!(
        select_fields(
            &mcp.call_tool("get_schedule", build_day_arguments(3, json!({"view": "issues"})))["data"][0],
            ["id", "slack_days"]
        ),
        json!([14_001, 0])
    );
    // The parent's dates now equal its subtask's, so only the edit form shows that they are independent.
    redmine.run_ruby("Issue.find(14_002).update!(due_date: '2031-03-06')");
    let moved = mcp.call_tool(
        "get_schedule",
        build_day_arguments(3, json!({"view": "moved", "what_if": [{"issue_id": 14_001, "delay_days": 1}]})),
    );
    assert_eq!(extract_column(&moved["data"], "id"), json!([14_001, 14_002]));
}

fn start_mcp_in_time_zone(redmine: &TestRedmine, zone: &str, holidays: &str) -> McpClient {
    McpClient::start_server(
        redmine.build_command("manager").env("TZ", zone).env("LYCHEE_REDMINE_HOLIDAYS", holidays),
    )
}

#[test]
fn calendar_uses_japanese_holidays_when_time_zone_is_tokyo() {
    // From Monday 28 April. The 29th, and 5 and 6 May, are holidays.
    let redmine =
        start_with_plan("add[59, 70, 80, assigned_to_id: 6]; link(add[62, 62], 'precedes', add[63, 63])");
    for (zone, holidays, late_days) in [
        ("Asia/Tokyo", "", 3),
        ("JST-9", "", 3),
        ("Asia/Tokyo", "none", 0),
        ("UTC", "", 0),
        ("UTC", "ＪＰ, 2031/4/30〜2031/5/2", 6),
    ] {
        assert_eq!(
            fetch_schedule(&mut start_mcp_in_time_zone(&redmine, zone, holidays), 3)["late_days"],
            late_days,
            "{zone} {holidays}"
        );
    }

    let mut mcp = start_mcp_in_time_zone(&redmine, "Asia/Tokyo", "");
    let simulation = mcp.call_tool(
        "get_schedule",
        build_day_arguments(3, json!({"what_if": [{"issue_id": 14_002, "delay_days": 1}]})),
    );
    assert_eq!(
        select_fields(&simulation["what_if"]["moved"][1], ["due_date", "on_holidays"]),
        json!(["2031-05-05", ["2031-05-05"]])
    );
    let updated = mcp.call_tool("update_issue", json!({"id": 14_002, "due_date": "2031-05-02"}));
    assert_eq!(updated["rescheduled"][0]["on_holidays"], json!(["2031-05-05"]));
    let summary = fetch_schedule(&mut mcp, 3);
    assert_eq!(
        summary["conflicts"]["worst"],
        json!([{"type": "holiday", "issue_id": 14_003, "date": "2031-05-05"}])
    );
    assert_eq!(summary["source"], "computed; working days, Japan's public holidays");
    let doctor =
        ProcessOutput::run_command(redmine.build_command("manager").env("TZ", "Asia/Tokyo").arg("doctor"))
            .parse_json();
    assert_eq!(
        doctor["data"][5]["detail"],
        "Mon Tue Wed Thu Fri, 8 h a day; Japan's public holidays, the next on 2026-07-20. Dropped: Rejected."
    );
}

#[test]
fn metrics_report_unestimated_issues_invalid_dates_and_project_time() {
    let redmine = start_with_plan(
        "add[3, 4, 30]; add[3, 28, 10]; add[3, 28]
         add[3, 7, 20].reload.update_columns(start_date: '0203-03-03')
         TimeEntry.create!(project: plans, user_id: 5, hours: 3, activity_id: 9, spent_on: '2031-03-03')",
    );
    let mut mcp = redmine.start_mcp("manager");
    let summary = fetch_schedule(&mut mcp, 10);
    assert_eq!(
        select_fields(&summary, ["start_date", "late_days", "unestimated", "overdue/hours", "behind/hours"]),
        json!(["2031-03-03", 5, {"count": 1, "percent_of_weight": 25}, 50, 52.5])
    );
    assert_eq!(
        select_fields(&summary["conflicts"]["worst"][0], ["type", "issue_id"]),
        json!(["mistyped_date", 14_004])
    );
    assert_eq!(
        select_fields(
            &mcp.call_tool("get_evm", build_day_arguments(10, json!({}))),
            ["hours_on_no_issue", "mistyped_dates"]
        ),
        json!([3, [14_004]])
    );
}
