//! A write that was computed from a value is stored only if that value still holds.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use serde_json::{Value, json};

use super::fetch_issue_dates;
use crate::planning::metrics::{RUBY_PLAN_HELPERS, RUBY_TEAM_SETUP};
use crate::planning::scheduling::start_mcp_on_march_3;
use crate::support::http::Request;
use crate::support::live;
use crate::support::recording::get_api_key;
use crate::support::redmine::TestRedmine;
use crate::{build_march_dates, merge_json};

fn build_edit(user: &str, issue_id: u64, values: &Value) -> Request {
    let headers = vec![
        ("x-redmine-api-key".into(), get_api_key(user)),
        ("content-type".into(), "application/json".into()),
    ];
    let body = json!({"issue": values}).to_string().into();
    Request { method: "PUT".into(), target: format!("/issues/{issue_id}.json"), headers, body }
}

/// Sends `edit` immediately before the first request that starts with `trigger`.
fn start_with_edit(trigger: &'static str, edit: Request, ruby: &str) -> TestRedmine {
    let is_sent = AtomicBool::new(false);
    let redmine = TestRedmine::start_with_interceptor(move |request, upstream| {
        if request.starts_with(trigger) && !is_sent.swap(true, Ordering::SeqCst) {
            assert_eq!(upstream(&edit).status, 204);
        }
        upstream(request).into()
    });
    redmine.run_ruby(&format!("{RUBY_PLAN_HELPERS}{RUBY_TEAM_SETUP}{ruby}"));
    redmine
}

#[test]
fn shift_days_reports_conflict_when_issue_is_edited_before_its_write() {
    let redmine =
        start_with_edit("PUT", build_edit("manager", 14_001, &build_march_dates(17, 18)), "add[3, 4]");
    let mut mcp = redmine.start_mcp("manager");
    let error = mcp.expect_tool_error(
        "update_issue",
        json!({"id": 14_001, "shift_days": 2}),
        "start_date is \"2031-03-17\"",
    );
    assert_eq!(error["category"], "conflict");
    assert_eq!(fetch_issue_dates(&mut mcp, 14_001), build_march_dates(17, 18));
}

#[test]
fn shift_days_restores_edit_when_redmine_reschedules_successor_over_it() {
    let ruby = "link(add[3, 4], 'precedes', add[5, 6]); add[3, 4]";
    let redmine = start_with_edit(
        "PUT /issues/14001",
        build_edit("developer", 14_002, &build_march_dates(24, 26)),
        ruby,
    );
    let mut mcp = redmine.start_mcp("manager");
    let error = mcp.expect_tool_error(
        "update_issue",
        json!({"ids": [14_001, 14_002, 14_003], "shift_days": 2}),
        "was edited",
    );
    assert_eq!(error["details"]["not_applied"], json!([14_002]));
    assert_eq!(error["details"]["finish"], Value::Null);
    assert_eq!(
        [14_001, 14_002, 14_003].map(|id| fetch_issue_dates(&mut mcp, id)),
        [build_march_dates(5, 6), build_march_dates(24, 26), build_march_dates(5, 6)]
    );
}

#[test]
fn shift_days_restores_edit_when_successor_is_not_written() {
    let edit = build_edit("developer", 14_002, &build_march_dates(24, 26));
    let redmine = start_with_edit("PUT", edit, "link(add[3, 4], 'precedes', add[5, 6])");
    let mut mcp = redmine.start_mcp("manager");
    assert_eq!(
        mcp.call_tool("update_issue", json!({"id": 14_001, "shift_days": 2}))["rescheduled"],
        Value::Null
    );
    assert_eq!(fetch_issue_dates(&mut mcp, 14_002), build_march_dates(24, 26));
}

#[test]
fn shift_days_keeps_predecessor_when_successor_was_edited_earlier() {
    let ruby = "first = add[3, 3]; second = add[4, 4]; link(first, 'precedes', second); link(second, 'precedes', add[5, 5])";
    let redmine = start_with_edit(
        "GET /issues/14001.json",
        build_edit("developer", 14_003, &build_march_dates(6, 7)),
        ruby,
    );
    let mut mcp = redmine.start_mcp("manager");
    mcp.expect_tool_error(
        "update_issue",
        json!({"ids": [14_001, 14_002, 14_003], "shift_days": 10}),
        "its successor #14003",
    );
    assert_eq!(
        [14_001, 14_002, 14_003].map(|id| fetch_issue_dates(&mut mcp, id)),
        [build_march_dates(3, 3), build_march_dates(4, 4), build_march_dates(6, 7)]
    );
}

#[test]
fn schedule_issues_reports_conflict_when_later_issue_is_edited() {
    let ruby = "3.times { add[3, 3, 8, assigned_to_id: 6] }";
    let redmine = start_with_edit("PUT", build_edit("developer", 14_003, &build_march_dates(24, 25)), ruby);
    let mut mcp = start_mcp_on_march_3(&redmine, "manager");
    let error = mcp.expect_tool_error(
        "schedule_issues",
        json!({"project_id": "plans", "apply": true}),
        "Preview again",
    );
    assert_eq!((&error["category"], &error["details"]["finish"]), (&json!("conflict"), &Value::Null));
    assert_eq!(fetch_issue_dates(&mut mcp, 14_003), build_march_dates(24, 25));
}

#[test]
fn import_keeps_edit_when_it_arrives_during_creation() {
    let edit = build_edit("developer", 14_001, &json!({"estimated_hours": 5, "due_date": "2031-03-21"}));
    let redmine = start_with_edit("POST", edit, "add[3, 4, 8, subject: 'A']");
    let mut mcp = redmine.start_mcp("manager");
    let text = "Task,Hours,Due,Progress\nA,8,2031-03-04,50\nB,,,";
    mcp.call_tool("import_issues", json!({"project_id": "plans", "text": text, "apply": true}));
    let issue = mcp.call_tool("get_issue", json!({"id": 14_001}));
    assert_eq!(
        crate::select_fields(&issue, ["estimated_hours", "due_date", "done_ratio"]),
        json!([5, "2031-03-21", 50])
    );
}

const FIRST_ISSUE_ID: u64 = 14_001;
const ISSUE_COUNT: u64 = 6;
/// A chain of three, a chain of two and a single issue, all of one assignee. The second is private.
const RUBY_CREATE_ISSUES: &str = "
  issues = Array.new(6) { |n| add[3, 4, 16, assigned_to_id: 6, subject: \"Task #{(65 + n).chr}\", is_private: n == 1] }
  [[0, 1], [1, 2], [3, 4]].each { |from, to| link(issues[from], 'precedes', issues[to]) }
  Role.find_by!(name: 'Developer').add_permission!(:set_issues_private)";

/// A colleague's edit, and the number of the product's requests that pass before it is sent.
#[derive(Default)]
struct ScheduledEdit {
    edit: Option<Request>,
    remaining_requests: usize,
    is_stored: bool,
}

fn generate_call(rng: &mut Rng) -> (&'static str, Value) {
    let ids: Vec<u64> = (FIRST_ISSUE_ID..FIRST_ISSUE_ID + ISSUE_COUNT).collect();
    match rng.u8(..4) {
        0 => ("schedule_issues", json!({"project_id": "plans", "apply": true})),
        1 => ("update_issue", json!({"ids": ids, "shift_days": rng.i8(1..6)})),
        2 => ("update_issue", json!({"ids": ids, "priority": "High", "notes": "Reviewed"})),
        _ => {
            let text = "Task,Parent,Start,Due,Hours,After\nTask A,,2031-03-04,2031-03-05,16,\nTask B,,2031-03-10,2031-03-11,12,\n\
                        Task C,,2031-03-12,2031-03-13,16,\nTask D,,2031-03-03,2031-03-04,12,\nTask E,,2031-03-05,2031-03-06,16,\n\
                        Task F,,2031-03-17,2031-03-18,16,Task E\nSecret step,#14007,,,,";
            ("import_issues", json!({"project_id": "plans", "text": text, "apply": true}))
        }
    }
}

fn generate_edit(rng: &mut Rng) -> Value {
    match rng.u8(..4) {
        0 => json!({"estimated_hours": 99.0}),
        1 => json!({"is_private": true}),
        _ => json!({"start_date": "2031-06-02", "due_date": format!("2031-06-{}", rng.u8(16..=20))}),
    }
}

#[test]
#[ignore = "needs a live Redmine"]
fn concurrent_edits_survive_import_scheduling_and_bulk_updates() {
    let scheduled: Arc<Mutex<ScheduledEdit>> = Arc::default();
    let shared = scheduled.clone();
    let redmine = TestRedmine::start_with_interceptor(move |request, upstream| {
        // From a write, or from the read of its lock version, the call has computed its changes.
        if request.method != "GET" || request.target.starts_with("/issues/1400") {
            let mut scheduled = shared.lock().unwrap();
            if scheduled.remaining_requests > 0 {
                scheduled.remaining_requests -= 1;
            } else if request.method != "GET"
                && let Some(edit) = scheduled.edit.take()
            {
                scheduled.is_stored = upstream(&edit).status == 204;
            }
        }
        upstream(request).into()
    });
    let mut edit_count = 0;
    let mut conflict_count = 0;
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(24, |rounds| rounds.parse().unwrap());
    for seed in 0..rounds {
        live::reset_redmine();
        redmine
            .run_ruby(&format!("{RUBY_PLAN_HELPERS}{RUBY_TEAM_SETUP}{RUBY_CREATE_ISSUES}\nadd[nil, nil, subject: 'Secret', is_private: true]"));
        let mut rng = Rng::with_seed(seed);
        let (tool, arguments) = generate_call(&mut rng);
        let issue_id = FIRST_ISSUE_ID + rng.u64(..ISSUE_COUNT);
        let values = generate_edit(&mut rng);
        *scheduled.lock().unwrap() = ScheduledEdit {
            edit: Some(build_edit("developer", issue_id, &values)),
            remaining_requests: rng.usize(..10),
            is_stored: false,
        };
        let result = start_mcp_on_march_3(&redmine, "manager").try_call_tool(tool, arguments.clone());
        let case = format!("seed {seed}: {tool} {arguments}; #{issue_id} {values}; {}", json!(result));
        if let Err(error) = &result {
            assert!(
                error.to_string().contains("edited during this call")
                    || error.to_string().contains("Start date"),
                "{case}"
            );
            conflict_count += 1;
        }
        if scheduled.lock().unwrap().is_stored {
            edit_count += 1;
            let issue = redmine.evaluate_ruby(&format!("Issue.find({issue_id}).attributes"));
            assert_eq!(merge_json(issue.clone(), values), issue, "{case}");
        }
        let public_secrets =
            "Issue.where(is_private: false).where('id = 14002 OR subject LIKE ?', 'Secret%').count";
        assert_eq!(redmine.evaluate_ruby(public_secrets), 0, "{case}");
    }
    assert!(
        edit_count >= rounds / 2 && conflict_count >= rounds / 6,
        "{edit_count} edits, {conflict_count} conflicts"
    );
}
