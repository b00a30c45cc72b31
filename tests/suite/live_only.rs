//! Tests that need a live Redmine, because a fixture cannot reproduce their size or timing.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use jiff::ToSpan;
use serde_json::{Value, json};

use crate::support::http::{Response, ServerAction};
use crate::support::live;
use crate::support::process::{McpClient, ProcessOutput};
use crate::support::redmine::TestRedmine;
use crate::{count_json_bytes, create_issue};

fn fetch_note_texts(redmine: &TestRedmine, id: u64) -> Vec<String> {
    let issue = redmine.start_mcp("manager").call_tool("get_issue", json!({"id": id, "whole": true}));
    issue["notes"].as_array().unwrap().iter().map(|note| note["notes"].as_str().unwrap().to_owned()).collect()
}

#[test]
#[ignore = "needs a live Redmine"]
fn update_issue_stores_all_notes_when_two_processes_write_concurrently() {
    let redmine = &TestRedmine::start_direct();
    let id = create_issue(&mut redmine.start_mcp("manager"), "Busy", json!({}));
    std::thread::scope(|scope| {
        for writer in 0..2 {
            scope.spawn(move || {
                let mut mcp = McpClient::start_server(
                    redmine.build_command("developer").env_remove("LYCHEE_REDMINE_RETRY_BASE_DELAY"),
                );
                (0..20).for_each(|index| {
                    drop(
                        mcp.call_tool(
                            "update_issue",
                            json!({"id": id, "notes": format!("{writer}/{index}")}),
                        ),
                    )
                });
            });
        }
    });
    let notes = fetch_note_texts(redmine, id);
    assert_eq!((notes.len(), notes.iter().collect::<std::collections::BTreeSet<_>>().len()), (40, 40));
}

#[test]
#[ignore = "needs a live Redmine"]
fn writes_report_accurate_outcomes_when_proxy_injects_failures() {
    const REQUEST_TIMEOUT: Duration = Duration::from_millis(700);
    // Whether a write of the current call was delayed beyond the request timeout.
    static IS_WRITE_DELAYED: Mutex<bool> = Mutex::new(false);
    let rng = Mutex::new(fastrand::Rng::with_seed(7));
    let redmine = TestRedmine::start_direct();
    let proxy = TestRedmine::start_with_interceptor(move |request, upstream| {
        let percentile = rng.lock().unwrap().u8(..100);
        match percentile {
            0..4 => ServerAction::Disconnect,
            4..8 => Response::new(503, "").into(),
            8..12 => {
                upstream(request);
                ServerAction::Disconnect
            }
            12..16 => {
                upstream(request);
                Response::new(502, "").into()
            }
            16 | 17 => {
                std::thread::sleep(REQUEST_TIMEOUT / 10);
                upstream(request).into()
            }
            18 => {
                upstream(request);
                ServerAction::Stall(None)
            }
            19 => {
                *IS_WRITE_DELAYED.lock().unwrap() |= request.method != "GET";
                std::thread::sleep(REQUEST_TIMEOUT * 2);
                upstream(request).into()
            }
            _ => upstream(request).into(),
        }
    });
    let issue_ids: Vec<u64> =
        (0..10).map(|_| create_issue(&mut redmine.start_mcp("manager"), "Thread", json!({}))).collect();
    let mut mcp = McpClient::start_server(
        proxy
            .build_command("developer")
            .env("LYCHEE_REDMINE_TIMEOUT", REQUEST_TIMEOUT.as_millis().to_string()),
    );
    let mut results = Vec::new();
    for index in 0..500 {
        let text = format!("Faulty {index}");
        let result = match index % 2 {
            0 => mcp.try_call_tool("create_issue", json!({"project_id": "helpdesk", "subject": text})),
            _ => mcp.try_call_tool("update_issue", json!({"id": issue_ids[index / 2 % 10], "notes": text})),
        };
        results.push((text, result, std::mem::take(&mut *IS_WRITE_DELAYED.lock().unwrap())));
    }
    std::thread::sleep(REQUEST_TIMEOUT * 3);

    let created = ProcessOutput::run_command(redmine.build_command("manager").args([
        "search_issues",
        "helpdesk",
        "--all",
    ]))
    .parse_json_lines();
    let mut stored: Vec<String> =
        created.iter().map(|row| row["subject"].as_str().unwrap().to_owned()).collect();
    stored.extend(issue_ids.iter().flat_map(|&id| fetch_note_texts(&redmine, id)));
    let mut outcome_counts = BTreeMap::new();
    for (text, result, was_delayed) in results {
        let copy_count = stored.iter().filter(|stored| **stored == text).count();
        let outcome = match &result {
            Ok(_) => "success",
            Err(error) if error["details"]["outcome"] == "unknown" => "unknown",
            Err(_) => "failure",
        };
        // A stored write may have an unknown outcome only if it arrived after the verification reads.
        let is_accurate = matches!((outcome, copy_count), ("success", 1) | ("failure" | "unknown", 0))
            || (outcome, copy_count, was_delayed) == ("unknown", 1, true);
        assert!(is_accurate, "{text}: {copy_count} copies after {result:?}");
        *outcome_counts.entry((outcome, copy_count)).or_insert(0) += 1;
    }
    println!("(outcome, copies in Redmine): {outcome_counts:?}");
    assert!(outcome_counts[&("success", 1)] > 400 && outcome_counts[&("unknown", 0)] > 10);
}

/// Returns the start and due date of each subtask of `parent`.
fn fetch_subtask_dates(mcp: &mut McpClient, parent: &Value) -> BTreeMap<u64, [Value; 2]> {
    index_dates_by_id(
        &mcp.call_tool("search_issues", json!({"parent_id": parent, "fields": "start_date,due_date"}))["data"],
    )
}

fn extract_id_and_dates(row: &Value) -> (u64, [Value; 2]) {
    (row["id"].as_u64().unwrap(), [row["start_date"].clone(), row["due_date"].clone()])
}

fn index_dates_by_id(rows: &Value) -> BTreeMap<u64, [Value; 2]> {
    rows.as_array().unwrap().iter().map(extract_id_and_dates).collect()
}

/// Iterates day by day, to stay independent of the product's calendar arithmetic.
fn add_working_days(date: &Value, days: i32) -> Value {
    let following_days =
        date.as_str().unwrap().parse::<jiff::civil::Date>().unwrap().series(days.signum().days()).skip(1);
    json!(
        following_days
            .filter(|day| day.weekday().to_monday_one_offset() <= 5)
            .nth(days.unsigned_abs() as usize - 1)
    )
}

fn generate_task(rng: &mut fastrand::Rng) -> Value {
    let start = add_working_days(&json!("2031-03-02"), rng.i32(1..6));
    json!({"subject": "Task", "start_date": start, "due_date": add_working_days(&add_working_days(&start, -1), rng.i32(1..8))})
}

#[test]
#[ignore = "needs a live Redmine"]
fn simulation_and_shift_days_match_redmine_for_random_plans() {
    let redmine = TestRedmine::start_direct();
    let mut mcp =
        McpClient::start_server(redmine.build_command("manager").args(["--tools", "core,plan,raw-write"]));
    let mut rescheduled_count = 0;
    let plan_count = live::get_plan_count(50);
    for seed in 0..plan_count {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut children: Vec<Value> = (0..6).map(|_| generate_task(&mut rng)).collect();
        children.truncate(rng.usize(3..=6));
        let root_id = mcp.call_tool(
            "create_issue",
            json!({"project_id": "plans", "subject": format!("Plan {seed}"), "children": children}),
        )["id"]
            .take();
        let mut ids: Vec<u64> = fetch_subtask_dates(&mut mcp, &root_id).into_keys().collect();
        rng.shuffle(&mut ids);
        // The last issue may get two subtasks, and the third may be closed.
        let phase_id = ids[ids.len() - 1];
        let closed_id = if ids.len() > 3 && rng.bool() { Some(ids[2]) } else { None };
        let has_phase = seed % 3 > 0;
        redmine.run_ruby(&format!(
            "Setting.parent_issue_dates = '{}'",
            if seed % 3 == 2 { "independent" } else { "derived" }
        ));
        if has_phase {
            for start in [2, 5] {
                let start = add_working_days(&json!("2031-03-02"), start);
                mcp.call_tool("create_issue", json!({"project_id": "plans", "subject": "Part", "parent_id": phase_id, "start_date": start, "due_date": start}));
            }
        }
        if let Some(id) = closed_id {
            mcp.call_tool("update_issue", json!({"id": id, "status_id": "Closed"}));
        }
        for (rank, to_id) in ids.iter().enumerate() {
            let mut predecessor_ids = ids[..rank].to_vec();
            predecessor_ids.retain(|_| rng.u8(..5) < 2);
            for from_id in predecessor_ids {
                mcp.call_tool(
                    "link_issues",
                    json!({"issue_id": from_id, "type": "precedes", "to_id": to_id, "delay": rng.i32(-2..5)}),
                );
            }
        }

        let mut expected = fetch_subtask_dates(&mut mcp, &root_id);
        let delayed_id = ids[rng.usize(..2)];
        let days = rng.i32(1..12);
        let new_due = add_working_days(&expected[&delayed_id][1], days);
        let simulation = json!({"project_id": "plans", "view": "moved", "what_if": [{"issue_id": delayed_id, "delay_days": days}]});
        let mut predicted = index_dates_by_id(&mcp.call_tool("get_schedule", simulation)["data"]);
        predicted.remove(&root_id.as_u64().unwrap());
        rescheduled_count += predicted.len() - 1;
        expected.extend(predicted);
        mcp.call_tool("update_issue", json!({"id": delayed_id, "due_date": new_due}));
        assert_eq!(fetch_subtask_dates(&mut mcp, &root_id), expected, "what_if, seed {seed}");

        let days = if rng.bool() { rng.i32(1..12) } else { rng.i32(-11..0) };
        expected.values_mut().flatten().for_each(|date| *date = add_working_days(date, days));
        mcp.call_tool(
            "update_issue",
            if rng.bool() {
                json!({"ids": ids, "shift_days": days})
            } else {
                json!({"id": root_id, "shift_days": days})
            },
        );
        assert_eq!(fetch_subtask_dates(&mut mcp, &root_id), expected, "shift_days, seed {seed}");
        mcp.call_tool(
            "redmine_write",
            json!({"method": "DELETE", "path": format!("/issues/{root_id}.json")}),
        );
    }
    assert!(
        rescheduled_count as u64 >= plan_count * 4 / 5,
        "only {rescheduled_count} successors were rescheduled"
    );
}

#[test]
#[ignore = "needs a live Redmine"]
fn summaries_fit_output_budget_when_project_has_10000_issues() {
    let redmine = TestRedmine::start_direct();
    let mut mcp = McpClient::start_server(
        redmine.build_command("manager").env("LYCHEE_REDMINE_CALL_TIMEOUT", "600000"),
    );
    let simulation = json!([{"issue_id": 4001, "delay_days": 30}]);
    let schedule = mcp.call_tool(
        "get_schedule",
        json!({"project_id": "huge", "today": "2026-12-01", "what_if": simulation}),
    );
    assert_eq!(schedule["total_issues"], 10_000);
    assert!(mcp.notifications.len() >= 40);
    for output in [
        schedule,
        mcp.call_tool("get_workload", json!({"project_id": "huge"})),
        mcp.call_tool("get_evm", json!({"project_id": "huge", "view": "chart"})),
    ] {
        assert!(count_json_bytes(&output) <= 10_000, "{}", count_json_bytes(&output));
    }
}
