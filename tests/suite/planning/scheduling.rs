//! `schedule_issues` stores exactly the dates that it previews.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::metrics::{RUBY_PLAN_HELPERS, RUBY_TEAM_SETUP, start_with_plan};
use crate::support::http::Response;
use crate::support::live;
use crate::support::process::McpClient;
use crate::support::redmine::TestRedmine;
use crate::{extract_column, merge_json, select_fields};

pub fn start_mcp_on_march_3(redmine: &TestRedmine, user: &str) -> McpClient {
    McpClient::start_server(redmine.build_command(user).env("LYCHEE_REDMINE_TODAY", "2031-03-03"))
}

fn extract_scheduled_fields(row: &Value) -> (u64, Value) {
    (row["id"].as_u64().unwrap(), select_fields(row, ["start_date", "due_date", "assigned_to"]))
}

fn fetch_stored_schedule(mcp: &mut McpClient) -> BTreeMap<u64, Value> {
    let rows = mcp.call_tool("search_issues", json!({"project_id": "plans", "status": "all", "fields": "start_date,due_date,assigned_to", "limit": 100}));
    rows["data"].as_array().unwrap().iter().map(extract_scheduled_fields).collect()
}

/// Asserts that applying the schedule stores the previewed values. Returns the preview.
#[track_caller]
fn assert_apply_matches_preview(mcp: &mut McpClient, overrides: Value, case: &str) -> Value {
    let arguments = merge_json(json!({"project_id": "plans", "limit": 100}), overrides);
    let mut expected = fetch_stored_schedule(mcp);
    let preview = mcp.call_tool("schedule_issues", arguments.clone());
    for row in preview["data"].as_array().unwrap() {
        let issue = expected.get_mut(&row["id"].as_u64().unwrap()).unwrap();
        *issue = json!([row["start_date"], row["due_date"], row.get("assigned_to").unwrap_or(&issue[2])]);
    }
    let applied = mcp
        .try_call_tool("schedule_issues", merge_json(arguments, json!({"apply": true})))
        .unwrap_or_else(|error| panic!("{case}: {error}"));
    assert_eq!(applied, merge_json(preview.clone(), json!({"applied": true})), "{case}");
    assert_eq!(fetch_stored_schedule(mcp), expected, "{case}");
    preview
}

#[test]
fn schedule_issues_levels_overload_around_other_project_work() {
    let redmine = start_with_plan(
        "phase = add[nil, nil].id
         a = add[3, 7, 40, assigned_to_id: 6, parent_issue_id: phase]
         add[3, 7, 40, assigned_to_id: 6, priority_id: 4]
         gap, unknown = add[10, 10, 8], add[nil, nil]
         link(a, 'precedes', gap); link(gap, 'precedes', unknown)
         gap.reload.update!(start_date: day[28], due_date: day[28])
         unknown.reload.update!(start_date: nil, due_date: nil)
         add[10, 14, 40, home: Project.find(3), assigned_to_id: 6]",
    );
    let mut mcp = start_mcp_on_march_3(&redmine, "developer");
    let preview = assert_apply_matches_preview(&mut mcp, json!({"team": "Rita Okafor"}), "");
    let expected_row = json!({"id": 14_004, "start_date": "2031-03-28", "due_date": "2031-03-28", "assigned_to": "Rita Okafor", "old_due_date": "2031-03-28", "subject": "Work"});
    assert_eq!(
        (extract_column(&preview["data"], "id"), &preview["data"][2]),
        (json!([14_001, 14_002, 14_004]), &expected_row)
    );
    assert_eq!(
        select_fields(&preview, ["data/1/start_date", "finish_after", "not_scheduled/0/id"]),
        json!(["2031-03-17", "2031-03-28", 14_005])
    );
    let workload = mcp.call_tool("get_workload", json!({"user_id": "me", "from": "2031-03-10"}));
    assert_eq!(select_fields(&workload["data"][0], ["hours", "overloaded"]), json!([80, null]));

    let earliest = assert_apply_matches_preview(&mut mcp, json!({"goal": "earliest"}), "");
    assert_eq!(
        select_fields(&earliest, ["finish_before", "finish_after"]),
        json!(["2031-03-28", "2031-03-21"])
    );
    start_mcp_on_march_3(&redmine, "reporter").expect_tool_error(
        "schedule_issues",
        json!({"project_id": "atlas"}),
        "Your role may not set it",
    );
}

#[test]
fn schedule_issues_keeps_successor_dates_in_other_project() {
    let redmine = start_with_plan(
        "late, early = add[3, 3, 40, assigned_to_id: 6], add[17, 17, 8, assigned_to_id: 7]
         [late, early].each { |first| link(first, 'precedes', add[3, 3, home: Project.find(3)]) }",
    );
    let mut mcp = start_mcp_on_march_3(&redmine, "developer");
    let output = assert_apply_matches_preview(&mut mcp, json!({"goal": "earliest"}), "");
    assert_eq!(
        (extract_column(&output["data"], "id"), extract_column(&output["not_scheduled"], "id")),
        (json!([14_002]), json!([14_001]))
    );
    let successors = mcp.call_tool("search_issues", json!({"ids": [14_003, 14_004]}));
    assert_eq!(extract_column(&successors["data"], "due_date"), json!(["2031-03-18", "2031-03-04"]));
}

#[test]
fn schedule_issues_returns_resume_arguments_when_write_is_rejected() {
    let has_failed = std::sync::atomic::AtomicBool::new(false);
    let redmine = TestRedmine::start_with_interceptor(move |request, upstream| {
        let should_fail = request.starts_with("PUT /issues/14003")
            && !has_failed.swap(true, std::sync::atomic::Ordering::SeqCst);
        if should_fail { Response::new(403, "") } else { upstream(request) }.into()
    });
    redmine.run_ruby(&format!(
        "{RUBY_PLAN_HELPERS}{RUBY_TEAM_SETUP} 3.times {{ add[3, 3, 8, assigned_to_id: 6] }}"
    ));
    let mut mcp = start_mcp_on_march_3(&redmine, "developer");
    let error = mcp.expect_tool_error(
        "schedule_issues",
        json!({"project_id": "plans", "apply": true}),
        "details.finish",
    );
    mcp.call_tool("update_issue", error["details"]["finish"].clone());
    assert_eq!(mcp.call_tool("schedule_issues", json!({"project_id": "plans"}))["total_count"], 0);
}

#[test]
fn shift_days_reports_no_conflict_when_redmine_changes_only_successor_due_date() {
    let redmine = start_with_plan(
        "early, late, weekend, open_ended = add[3, 3], add[10, 10], add[11, 16], add[11, 11]
         [early, late].product([weekend, open_ended]) { |from, to| link(from, 'precedes', to) }
         Issue.where(id: weekend.id).update_all(start_date: day[11], due_date: day[16])
         Issue.where(id: open_ended.id).update_all(start_date: day[11], due_date: nil)",
    );
    let mut mcp = start_mcp_on_march_3(&redmine, "developer");
    mcp.call_tool("update_issue", json!({"ids": [14_001, 14_003, 14_004], "shift_days": 1}));
    let rows = mcp.call_tool("search_issues", json!({"ids": [14_003, 14_004], "fields": "start_date"}));
    assert_eq!(extract_column(&rows["data"], "start_date"), json!(["2031-03-12", "2031-03-12"]));
}

#[test]
fn shift_days_reports_no_conflict_when_earlier_journal_is_later_than_updated_on() {
    let redmine = start_with_plan(
        "first, second = add[3, 3], add[4, 4]
         link(first, 'precedes', second)
         journal = second.reload.init_journal(User.find(6))
         second.update!(due_date: day[5])
         journal.update_columns(created_on: second.reload.updated_on + 1)",
    );
    let mut mcp = start_mcp_on_march_3(&redmine, "developer");
    mcp.call_tool("update_issue", json!({"ids": [14_001, 14_002], "shift_days": 2}));
    let rows = mcp.call_tool("search_issues", json!({"ids": [14_002], "fields": "due_date"}));
    assert_eq!(extract_column(&rows["data"], "due_date"), json!(["2031-03-07"]));
}

#[test]
#[ignore = "needs a live Redmine"]
fn schedule_issues_stores_previewed_dates_for_random_plans() {
    let redmine = TestRedmine::start_direct();
    let mut moved_count = 0;
    let mut fully_scheduled_count = 0;
    let plan_count = live::get_plan_count(30);
    for seed in 0..plan_count {
        live::reset_redmine();
        redmine.run_ruby(&format!(
            "{RUBY_PLAN_HELPERS}{RUBY_TEAM_SETUP}
             rng = Random.new({seed})
             Setting.parent_issue_dates = {seed} % 3 == 0 ? 'independent' : 'derived'
             created = Array.new(9) do
               first, hours = rng.rand(-4..16), [nil, 4, 12, 30].sample(random: rng)
               dates = [[nil, nil], [first, nil], [nil, first], *[[first, first + rng.rand(6)]] * 5].sample(random: rng)
               add[*dates, hours, assigned_to_id: [nil, 6, 7].sample(random: rng), priority_id: rng.rand(1..3), done_ratio: rng.rand(6) == 0 ? 30 : 0]
             end
             created[3].reload.update!(estimated_hours: nil)
             created[4, 2].each {{ |subtask| subtask.reload.update!(parent_issue_id: created[3].id) }}
             created.combination(2).select {{ rng.rand(6) == 0 }}.each do |from, to|
               IssueRelation.create(issue_from: Issue.find(from.id), issue_to: Issue.find(to.id), relation_type: rng.rand(5) == 0 ? 'blocks' : 'precedes', delay: rng.rand(-1..2))
             end
             Issue.find(created[[0, 1, 7].sample(random: rng)].id).update!(status_id: 5)"
        ));
        let mut command = redmine.build_command("manager");
        let mut mcp = McpClient::start_server(
            command.env("LYCHEE_REDMINE_TODAY", "2031-03-03").env("LYCHEE_REDMINE_HOLIDAYS", "jp,2031-03-11"),
        );
        let arguments = json!({"goal": if seed % 2 == 0 { "level" } else { "earliest" }, "team": if seed % 4 < 2 { "6,7" } else { "" }});
        let preview = assert_apply_matches_preview(&mut mcp, arguments, &format!("seed {seed}"));
        moved_count += preview["total_count"].as_u64().unwrap();
        let reasons = preview["not_scheduled"].as_array().cloned().unwrap_or_default();
        if reasons.iter().all(|row| row["why"].as_str().unwrap().contains("neither")) {
            fully_scheduled_count += 1;
            let schedule = mcp.call_tool("get_schedule", json!({"project_id": "plans"}));
            let workload = mcp.call_tool("get_workload", json!({"project_id": "plans"}));
            assert_eq!(
                select_fields(&schedule, ["late_days", "conflicts"]),
                json!([0, {"count": 0}]),
                "seed {seed}"
            );
            assert!(
                workload["data"].as_array().unwrap().iter().all(|row| row["overloaded"].is_null()),
                "seed {seed}: {workload}"
            );
        }
    }
    assert!(
        moved_count > plan_count * 10 / 3 && fully_scheduled_count > plan_count / 2,
        "{moved_count} {fully_scheduled_count}"
    );
}

#[test]
fn resume_arguments_use_user_id_when_name_is_ambiguous() {
    let redmine = TestRedmine::start_with_single_failure("PUT", 403);
    redmine.run_ruby(&format!("{RUBY_PLAN_HELPERS}{RUBY_TEAM_SETUP}add[nil, nil, 8, home: Project.find(3)]"));
    let mut mcp = start_mcp_on_march_3(&redmine, "manager");
    let error = mcp.expect_tool_error(
        "schedule_issues",
        json!({"project_id": 3, "team": "#10", "apply": true}),
        "details.finish",
    );
    mcp.call_tool("update_issue", error["details"]["finish"].clone());
    assert_eq!(mcp.call_tool("get_issue", json!({"id": 14_001}))["assigned_to"]["id"], 10);
}
