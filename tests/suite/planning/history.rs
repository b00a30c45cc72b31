//! Baselines, trends and portfolios. The scenarios use the project Plans in March 2031; March 3 is a Monday.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::metrics::{RUBY_PLAN_HELPERS, RUBY_TEAM_SETUP};
use crate::support::live;
use crate::support::process::{McpClient, ProcessOutput};
use crate::support::redmine::TestRedmine;
use crate::{count_json_bytes, extract_column, merge_json, select_fields};

/// Ruby helpers: `at` sets the clock to noon on a day of March, and `edit` changes an issue on such a day.
pub const RUBY_CLOCK_HELPERS: &str = "
  at = ->(number) { travel_to day[number].to_time(:utc) + 12.hours }
  edit = ->(number, issue, **values) { change(issue, User.current, day[number].to_time(:utc) + 13.hours, **values) }
  at[1]
";

pub fn start_with_history(ruby: &str) -> TestRedmine {
    let redmine = TestRedmine::new();
    redmine.run_ruby(&format!("{RUBY_PLAN_HELPERS}{RUBY_TEAM_SETUP}{RUBY_CLOCK_HELPERS}{ruby}"));
    redmine
}

pub fn start_mcp_on_march_31(redmine: &TestRedmine, user: &str) -> McpClient {
    McpClient::start_server(redmine.build_command(user).env("LYCHEE_REDMINE_TODAY", "2031-03-31"))
}

fn build_plans_arguments(overrides: Value) -> Value {
    merge_json(json!({"project_id": "plans"}), overrides)
}

const RUBY_SLIPPED_PLAN: &str = "
  a, b, c, rejected = add[3, 14, 80, assigned_to_id: 6], add[17, 35, 40], add[3, 7, 20, assigned_to_id: 7], add[3, 28, 10]
  link(a, 'precedes', b)
  TimeEntry.create!(issue: c.reload, user_id: 5, hours: 25, activity_id: 9, spent_on: day[5])
  edit[6, a, done_ratio: 30]; edit[7, c, status_id: 5]
  edit[25, a, due_date: day[26], status_id: 5]; edit[26, rejected, status_id: 6]
  at[27]; add[31, 32, 5]";

fn count_journal_requests(redmine: &TestRedmine) -> usize {
    redmine
        .server
        .get_received_requests()
        .iter()
        .filter(|request| request.format_line().contains("include=journals"))
        .count()
}

#[test]
fn baseline_reports_slipped_added_and_dropped_issues() {
    let redmine = start_with_history(RUBY_SLIPPED_PLAN);
    let mut mcp = start_mcp_on_march_31(&redmine, "developer");
    let output = mcp.call_tool("get_schedule", build_plans_arguments(json!({"baseline": "2031-03-24"})));
    assert_eq!(
        select_fields(&output["baseline"], ["date", "planned_finish", "slip_days", "progress"]),
        json!(["2031-03-24", "2031-04-04", 8, 29.33])
    );
    assert_eq!(
        select_fields(
            &output["baseline"],
            ["added/hours", "dropped/worst/0/id", "finished/count", "slipped/count"]
        ),
        json!([5, 14_004, 1, 2])
    );
    assert_eq!(output["past"]["unknown"], Value::Null);
    assert_eq!(count_journal_requests(&redmine), 3);

    let slipped = mcp.call_tool(
        "get_schedule",
        build_plans_arguments(json!({"baseline": "2031-03-24", "view": "slipped"})),
    );
    assert_eq!(
        select_fields(&slipped["data"][0], ["id", "old_due_date", "due_date", "days"]),
        json!([14_002, "2031-04-04", "2031-04-16", 8])
    );
    assert_eq!(count_journal_requests(&redmine), 3, "the journals must be cached");
    mcp.expect_tool_error(
        "get_schedule",
        build_plans_arguments(json!({"baseline": "2031-03-31"})),
        "in the past",
    );

    let portfolio = mcp.call_tool(
        "get_portfolio",
        json!({"project_id": "empty,plans,wiki-only,nonesuch", "baseline": "-7d"}),
    );
    assert_eq!(
        extract_column(&portfolio["data"], "name"),
        json!(["Plans", "Empty", "nonesuch", "Wiki only"])
    );
    assert_eq!(
        select_fields(&portfolio["data"][0], ["slip_days", "slipped/count", "cpi", "planned_finish"]),
        json!([8, 2, 4, "2031-04-16"])
    );
    assert_eq!(portfolio["data"][3]["error"], "Its issue tracking is off.");
    let default_portfolio = mcp.call_tool("get_portfolio", json!({"baseline": "-7d"}));
    assert!(
        default_portfolio["total_count"] == 8 && count_json_bytes(&default_portfolio) <= 4000,
        "{default_portfolio}"
    );
}

#[test]
fn planning_tools_reconstruct_project_when_today_is_in_past() {
    let redmine = start_with_history(RUBY_SLIPPED_PLAN);
    let mut mcp = start_mcp_on_march_31(&redmine, "manager");
    // By the 7th: 40 of 80, all 20, and 2.5 of 10 were planned. 24 and 20 were earned.
    let past_metrics = mcp.call_tool("get_evm", build_plans_arguments(json!({"today": "2031-03-07"})));
    assert_eq!(select_fields(&past_metrics, ["bac", "pv", "ev", "ac"]), json!([150, 62.5, 44, 25]));
    let series = mcp.call_tool(
        "get_evm",
        build_plans_arguments(json!({"view": "series", "unit": "daily", "limit": 100})),
    );
    for day in ["2031-03-04", "2031-03-07", "2031-03-25", "2031-03-27"] {
        let row = series["data"].as_array().unwrap().iter().find(|row| row["date"] == day).unwrap();
        assert_eq!(
            select_fields(row, ["pv", "ev", "ac"]),
            select_fields(
                &mcp.call_tool("get_evm", build_plans_arguments(json!({"today": day}))),
                ["pv", "ev", "ac"]
            ),
            "{day}"
        );
    }
    assert_eq!(
        select_fields(
            &mcp.call_tool("get_schedule", build_plans_arguments(json!({"today": "2031-03-17"}))),
            ["total_issues", "overdue/worst/0/id"]
        ),
        json!([4, 14_001])
    );
    let workload =
        mcp.call_tool("get_workload", build_plans_arguments(json!({"today": "2031-03-10", "user_id": 6})));
    assert_eq!(select_fields(&workload, ["total_count", "data/0/hours"]), json!([1, 56]));
}

#[test]
fn baseline_marks_issue_unknown_when_date_change_has_no_journal() {
    let redmine = start_with_history(
        "first, phase, other = add[3, 4], add[nil, nil], add[3, 4]
         add[5, 6, parent_issue_id: phase.id]
         link(first, 'precedes', phase)
         edit[10, first, due_date: day[11]]; edit[10, other, due_date: day[11]]",
    );
    let output = start_mcp_on_march_31(&redmine, "manager")
        .call_tool("get_schedule", build_plans_arguments(json!({"baseline": "2031-03-05"})));
    assert_eq!(output["past"]["unknown"], json!([14_004]));
}

fn extract_sprint_totals(velocity: &Value, index: usize) -> Value {
    select_fields(&velocity["data"][index], ["committed", "completed", "carried_over"])
}

#[test]
fn get_trend_counts_closed_and_carried_over_issues() {
    let redmine = start_with_history(
        "first, second = version[14], version[28]
         at[-30]; created = Array.new(9) { add[nil, nil, 2, fixed_version: first] }
         created.first(7).each_with_index { |issue, n| edit[3 + n, issue, status_id: 2]; edit[5 + n, issue, status_id: 5] }
         created.last(2).each { |issue| edit[14, issue, fixed_version: second] }
         edit[18, created[7], status_id: 5]; edit[18, created[7], status_id: 4]; edit[20, created[8], status_id: 6]",
    );
    let mut mcp = start_mcp_on_march_31(&redmine, "manager");
    let summary = mcp.call_tool("get_trend", build_plans_arguments(json!({})));
    assert_eq!(
        select_fields(&summary, ["opened", "reopened", "closed", "dropped", "remaining", "adjusted"]),
        json!([10, 1, 8, 1, 1, null])
    );
    assert!(
        summary["forecast"]["p50"].as_str() <= summary["forecast"]["p85"].as_str()
            && summary["forecast"]["p50"].as_str() > Some("2031-03-31")
    );
    assert_eq!(summary, mcp.call_tool("get_trend", build_plans_arguments(json!({}))));
    let early_trend =
        mcp.call_tool("get_trend", build_plans_arguments(json!({"today": "2031-03-06", "measure": "hours"})));
    assert!(
        early_trend["remaining"] == 14 && early_trend["no_forecast"].as_str().unwrap().contains("Too little"),
        "{early_trend}"
    );

    let series = mcp.call_tool(
        "get_trend",
        build_plans_arguments(json!({"view": "series", "from": "2031-03-10", "to": "2031-03-23"})),
    );
    assert_eq!(
        series["data"],
        json!([{"date": "2031-03-16", "opened": 0, "closed": 2, "remaining": 2}, {"date": "2031-03-23", "opened": 1, "closed": 1, "dropped": 1, "remaining": 1}])
    );
    let velocity = mcp.call_tool("get_trend", build_plans_arguments(json!({"view": "velocity"})));
    assert_eq!(
        [extract_sprint_totals(&velocity, 0), extract_sprint_totals(&velocity, 1)],
        [json!([9, 7, 2]), json!([1, 0, 1])]
    );
    let time_in_status = mcp.call_tool("get_trend", build_plans_arguments(json!({"view": "time_in_status"})));
    assert_eq!(
        select_fields(&time_in_status["data"][1], ["status", "count", "median_days"]),
        json!(["In Progress", 7, 2])
    );
    assert!(
        mcp.call_tool("get_trend", build_plans_arguments(json!({"view": "chart"})))["mermaid"]
            .as_str()
            .unwrap()
            .contains("Remaining (red)")
    );
    mcp.expect_tool_error(
        "get_trend",
        build_plans_arguments(json!({"measure": "顧客"})),
        "does not hold numbers",
    );

    let changes = mcp.call_tool("search_issues", json!({"ids": [14_008], "changes_since": "2031-03-17"}));
    assert_eq!(changes["data"][0]["statuses"], json!(["New", "Closed", "Feedback"]));
}

#[test]
fn get_trend_uses_custom_field_as_measure() {
    let redmine = start_with_history(
        "points = IssueCustomField.find_by!(name: 'Points'); plans.issue_custom_fields << points
         story = add[nil, nil, custom_field_values: { points.id => '3' }]; add[nil, nil]
         edit[10, story, custom_field_values: { points.id => '8' }]",
    );
    let output = start_mcp_on_march_31(&redmine, "manager")
        .call_tool("get_trend", build_plans_arguments(json!({"measure": "points", "from": "2031-03-05"})));
    assert_eq!(
        select_fields(&output, ["measure", "adjusted", "remaining", "unmeasured"]),
        json!(["Points", 5, 8, 1])
    );
}

#[test]
#[ignore = "needs a live Redmine"]
fn history_loading_resumes_when_call_is_repeated_after_timeout() {
    let redmine = TestRedmine::start_with_interceptor(|request, upstream| {
        if request.format_line().contains("include=journals") {
            std::thread::sleep(Duration::from_millis(700));
        }
        upstream(request).into()
    });
    redmine.run_ruby(&format!(
        "{RUBY_PLAN_HELPERS}{RUBY_TEAM_SETUP}{RUBY_CLOCK_HELPERS} Array.new(50) {{ add[3, 4] }}.each {{ |issue| edit[25, issue, due_date: day[5]] }}"
    ));
    let mut mcp = McpClient::start_server(
        redmine
            .build_command("manager")
            .env("LYCHEE_REDMINE_TODAY", "2031-03-31")
            .env("LYCHEE_REDMINE_CALL_TIMEOUT", "5000"),
    );
    let arguments = build_plans_arguments(json!({"baseline": "-7d"}));
    mcp.expect_tool_error("get_schedule", arguments.clone(), "it goes on from there");
    let output = (0..8).find_map(|_| mcp.try_call_tool("get_schedule", arguments.clone()).ok()).unwrap();
    assert_eq!(output["baseline"]["slipped"]["count"], 50);
    assert!(count_journal_requests(&redmine) <= 56);
}

const RUBY_RANDOM_EDITS: &str = "
  12.times do
    issue, other = Array.new(2) { Issue.where(project: plans).order(:id).to_a.sample(random: rng) }
    first = rng.rand(1..40)
    values = [{ start_date: day[first], due_date: day[first + rng.rand(9)] }, { due_date: day[first + 30] }, { done_ratio: rng.rand(10) * 10 },
              { estimated_hours: rng.rand(60) / 3.0 }, { status_id: rng.rand(1..6) }, { assigned_to_id: [nil, 6, 7].sample(random: rng) },
              { subject: \"Renamed #{rng.rand(99)}\" }, { fixed_version_id: [nil, *plans.versions.ids].sample(random: rng) },
              { parent_issue_id: rng.rand(3) > 0 ? nil : other&.id }].sample(random: rng)
    case issue ? rng.rand(14) : 0
    when 0, 1 then add[first, first + 2, 8]
    when 2 then IssueRelation.new(issue_from: issue, issue_to: other, relation_type: 'precedes').tap { |link| link.init_journals(User.current) }.save
    else issue.tap { |edited| edited.init_journal(User.current) }.tap { |edited| edited.safe_attributes = values.transform_keys(&:to_s) }.save
    end
  end";

fn run_as_of(redmine: &TestRedmine, today: &str, day: &str, arguments: &[&str]) -> ProcessOutput {
    ProcessOutput::run_command(
        redmine
            .build_command("manager")
            .env("LYCHEE_REDMINE_TODAY", today)
            .args(arguments)
            .args(["--today", day]),
    )
}

/// Returns the fields of each issue by id, and `past` with the totals of version V40.
/// Slack and forecasts are omitted, because the history of relations is incomplete.
fn fetch_issues_as_of(redmine: &TestRedmine, today: &str, day: &str) -> (BTreeMap<u64, Value>, Value) {
    let fields = ["subject", "assigned_to", "start_date", "due_date", "done_ratio", "closed", "parent_id"];
    let output = run_as_of(redmine, today, day, &["get_schedule", "plans", "--view=issues", "--limit=100"])
        .parse_json();
    let rows = output["data"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| (row["id"].as_u64().unwrap(), select_fields(row, fields)));
    let version_totals = select_fields(
        &run_as_of(redmine, today, day, &["get_evm", "plans", "--version_id=V40"]).parse_json(),
        ["bac", "dropped/count"],
    );
    (rows.collect(), json!([output["past"], version_totals]))
}

#[test]
#[ignore = "needs a live Redmine"]
fn reconstructed_issues_match_actual_state_or_are_marked_unknown() {
    let redmine = TestRedmine::start_direct();
    let mut equal_count = 0;
    let mut unknown_count = 0;
    for setting in ["derived", "independent"] {
        live::reset_redmine();
        redmine.run_ruby(&format!(
            "{RUBY_PLAN_HELPERS}{RUBY_TEAM_SETUP} version[40]; Setting.parent_issue_dates = '{setting}'"
        ));
        let days = (3..=17).map(|number| {
            redmine
                .run_ruby(&format!("{RUBY_PLAN_HELPERS}{RUBY_CLOCK_HELPERS} at[{number}]; rng = Random.new({number}); {RUBY_RANDOM_EDITS}"));
            let day = format!("2031-03-{number:02}");
            (fetch_issues_as_of(&redmine, &day, &day), day)
        });
        for ((actual_issues, actual_metadata), day) in Vec::from_iter(days) {
            let (reconstructed_issues, metadata) = fetch_issues_as_of(&redmine, "2031-03-31", &day);
            assert_eq!(
                (Vec::from_iter(reconstructed_issues.keys()), &metadata[1]),
                (Vec::from_iter(actual_issues.keys()), &actual_metadata[1]),
                "{setting} {day}"
            );
            assert_eq!(metadata[0]["unknown_count"], Value::Null);
            let unknown_ids: Vec<u64> =
                serde_json::from_value(metadata[0]["unknown"].clone()).unwrap_or_default();
            // If a subtask's dates are unknown, so are those of its ancestors.
            let unknown_ids: Vec<u64> = unknown_ids
                .iter()
                .flat_map(|id| std::iter::successors(Some(*id), |id| actual_issues.get(id)?[6].as_u64()))
                .collect();
            for (id, actual_row) in &actual_issues {
                assert!(
                    unknown_ids.contains(id) || reconstructed_issues[id] == *actual_row,
                    "{setting} {day} #{id}: {} was {actual_row}",
                    reconstructed_issues[id]
                );
                if unknown_ids.contains(id) {
                    unknown_count += 1;
                } else {
                    equal_count += 1;
                }
            }
        }
    }
    // Marking everything unknown must not pass.
    assert!(
        equal_count > 300 && equal_count > 2 * unknown_count,
        "{equal_count} equal, {unknown_count} unknown"
    );
}

#[test]
fn baseline_distinguishes_reopened_carried_over_and_undated_issues() {
    let redmine = start_with_history(
        "first, second = version[28], version[42]
         undated, reopened, carried, rejected = Array.new(4) { add[3, 10, 10, fixed_version: first] }
         edit[10, reopened, status_id: 5]; edit[27, reopened, status_id: 4]; edit[27, undated, due_date: nil]
         edit[27, carried, fixed_version_id: second.id]; edit[27, rejected, status_id: 6]",
    );
    let mut mcp = start_mcp_on_march_31(&redmine, "manager");
    let output =
        mcp.call_tool("get_schedule", build_plans_arguments(json!({"version_id": "V28", "baseline": "-7d"})));
    let lists = ["due_removed/worst", "reopened/worst", "moved_out/worst", "dropped/worst"];
    let ids = lists
        .map(|list| crate::extract_column(output["baseline"].pointer(&format!("/{list}")).unwrap(), "id"));
    assert_eq!(ids, [json!([14_001]), json!([14_002]), json!([14_003]), json!([14_004])]);
    let portfolio = mcp.call_tool("get_portfolio", build_plans_arguments(json!({"baseline": "-7d"})));
    assert_eq!(portfolio["data"][0]["due_removed"], 1);
    let series = mcp.call_tool(
        "get_trend",
        build_plans_arguments(json!({"version_id": "V28", "view": "series", "from": "2031-03-24"})),
    );
    assert_eq!(
        select_fields(&series["data"][0], ["opened", "dropped", "adjusted", "remaining"]),
        json!([1, 1, -1, 2])
    );
    mcp.expect_tool_error(
        "get_trend",
        json!({"project_id": 1, "measure": "Severity"}),
        "cannot be a `measure`",
    );
}

#[test]
fn baseline_excludes_issue_moved_in_from_other_portfolio_project() {
    let redmine = start_with_history(
        "add[3, 35, 8]; edit[27, add[3, 49, 8, home: Project.find('empty')], project: plans]",
    );
    let mut mcp = start_mcp_on_march_31(&redmine, "manager");
    let rows =
        mcp.call_tool("get_portfolio", json!({"project_id": "plans,empty", "baseline": "-7d"}))["data"]
            .take();
    assert_eq!(select_fields(&rows[0], ["name", "slip_days"]), json!(["Plans", 10]));
    assert_eq!(
        mcp.call_tool("get_schedule", build_plans_arguments(json!({"baseline": "-7d"})))["baseline"]["slip_days"],
        10
    );
}

#[test]
fn velocity_uses_same_start_when_versions_share_due_date() {
    let redmine = start_with_history("version[3]; version[28]; version[28, name: 'Twin']");
    let rows = start_mcp_on_march_31(&redmine, "manager")
        .call_tool("get_trend", build_plans_arguments(json!({"view": "velocity"})))["data"]
        .take();
    assert_eq!(extract_column(&rows, "start_date"), json!(["2031-02-18", "2031-03-04", "2031-03-04"]));
}

#[test]
fn baseline_reports_slip_when_successor_phase_moved_without_journal() {
    let redmine = start_with_history(
        "design, build, test = Array.new(3) { add[nil, nil] }
         a, b, c, d = [design, build, build, test].map { |phase| add[24, 28, parent_issue_id: phase.id] }
         link(b, 'precedes', c); link(design, 'precedes', build); link(build, 'precedes', test)
         edit[2, d, start_date: day[52], due_date: day[56]]
         edit[27, a, due_date: day[42]]",
    );
    let output = start_mcp_on_march_31(&redmine, "manager")
        .call_tool("get_schedule", build_plans_arguments(json!({"baseline": "-7d", "view": "slipped"})));
    let rows = output["data"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| select_fields(row, ["id", "old_due_date", "days"]));
    // The last issue had a gap of one week, which absorbs part of the delay.
    assert_eq!(
        Value::from_iter(rows),
        json!([
            [14_004, "2031-03-28", 10],
            [14_005, "2031-04-04", 10],
            [14_006, "2031-04-11", 10],
            [14_007, "2031-04-25", 5]
        ])
    );
    assert_eq!(output["past"]["unknown"], json!([14_005, 14_006, 14_007]));
}

#[test]
#[ignore = "needs a live Redmine"]
fn reconstruction_of_related_phases_is_at_least_80_percent_accurate() {
    let redmine = TestRedmine::start_direct();
    redmine.run_ruby(&format!(
        "{RUBY_PLAN_HELPERS}{RUBY_TEAM_SETUP}{RUBY_CLOCK_HELPERS} version[40]
         phases = Array.new(4) {{ add[nil, nil] }}
         phases.each do |phase|
           a, b, _beside = [[3, 5], [3, 4], [4, 6]].map {{ |first, last| add[first, last, 8, parent_issue_id: phase.id] }}
           link(a, 'precedes', b)
         end
         phases.each_cons(2) {{ |before, after| link(before, 'precedes', after) }}"
    ));
    let days = (3..=17).map(|number| {
        redmine.run_ruby(&format!(
            "{RUBY_PLAN_HELPERS}{RUBY_CLOCK_HELPERS} rng = Random.new({number})
             leaf = Issue.where(project: plans).where.not(parent_id: nil).order(:id).to_a.sample(random: rng)
             later = rng.rand(4).zero? ? {{ start_date: leaf.start_date + 7 }} : {{}}
             edit[{number}, leaf, due_date: leaf.due_date + 7, **later]"
        ));
        let day = format!("2031-03-{number:02}");
        (fetch_issues_as_of(&redmine, &day, &day).0, day)
    });
    let mut correct_count = 0;
    let mut total_count = 0;
    for (actual_issues, day) in Vec::from_iter(days) {
        let reconstructed_issues = fetch_issues_as_of(&redmine, "2031-03-31", &day).0;
        correct_count += actual_issues.iter().filter(|(id, row)| reconstructed_issues[id] == **row).count();
        total_count += actual_issues.len();
    }
    // Reconstruction from journals alone is correct for two thirds of the issues.
    assert!(correct_count * 100 >= total_count * 80, "{correct_count} of {total_count}");
}

fn fetch_baseline(mcp: &mut McpClient, project: &str) -> Value {
    mcp.call_tool("get_schedule", json!({"project_id": project, "baseline": "-7d"}))["baseline"].take()
}

#[test]
fn baselines_are_unchanged_when_phase_moves_to_other_project() {
    let redmine = start_with_history(
        "first, moved, last = Array.new(3) { add[nil, nil] }
         a, _b, _c = [first, moved, last].map { |phase| add[24, 28, 16, parent_issue_id: phase.id] }
         link(first, 'precedes', moved); link(moved, 'precedes', last)
         edit[3, add[31, 31, 4, parent_issue_id: moved.id], status_id: 5]
         edit[27, a, due_date: day[35]]
         edit[28, moved, project: Project.find('empty')]",
    );
    let mut mcp = start_mcp_on_march_31(&redmine, "manager");
    assert_eq!(
        select_fields(&fetch_baseline(&mut mcp, "plans"), ["planned_finish", "slip_days"]),
        json!(["2031-04-11", 5])
    );
    assert_eq!(
        select_fields(
            &fetch_baseline(&mut mcp, "empty"),
            ["planned_finish", "added/hours", "finished/count"]
        ),
        json!([null, 20, 0])
    );
    let rows =
        mcp.call_tool("get_portfolio", json!({"project_id": "plans,empty", "baseline": "-7d"}))["data"]
            .take();
    assert_eq!(extract_column(&rows, "slip_days"), json!([5, null]));
}

#[test]
fn baseline_keeps_date_change_that_precedes_it() {
    let redmine = start_with_history(
        "first, second = Array.new(2) { add[nil, nil] }
         a, b = [first, second].map { |phase| add[24, 28, parent_issue_id: phase.id] }
         link(first, 'precedes', second)
         edit[2, b, start_date: day[52], due_date: day[56]]; edit[3, a, due_date: day[35]]
         change(b, User.current, day[27].to_time(:utc), 'Seen')",
    );
    let baseline = start_mcp_on_march_31(&redmine, "manager")
        .call_tool("get_schedule", build_plans_arguments(json!({"baseline": "-7d"})))["baseline"]
        .take();
    assert_eq!(select_fields(&baseline, ["planned_finish", "slip_days"]), json!(["2031-04-11", 0]));
}
