//! The cost of a portfolio and of a baseline, and the calibration of the forecast percentiles.

use std::collections::BTreeMap;

use jiff::ToSpan;
use jiff::civil::Date;
use serde_json::{Value, json};

use crate::generated_projects::{HUGE_PROJECT_ID, create_projects_from_huge};
use crate::measure::{get_redmine_url, measure_interleaved_medians};
use crate::report::print_result_row;
use crate::servers::start_manager_mcp;
use crate::support::http::{Request, forward_request};
use crate::support::live;
use crate::support::process::McpClient;
use crate::support::recording::get_api_key;
use crate::support::redmine::build_command_for_url;

pub fn run_benchmarks() {
    println!("| Work | Measured | Target | |\n|---|---|---|---|");
    benchmark_portfolio();
    benchmark_baseline();
    match std::env::var("TASK_HISTORY") {
        Ok(file) => backtest_forecasts(&std::fs::read_to_string(file).unwrap()),
        Err(_) => {
            println!("| Back-test | Set TASK_HISTORY to a CSV file of project, created and closed | | |")
        }
    }
    live::reset_redmine();
}

fn call_tool_in_new_process(tool: &str, arguments: Value) -> Value {
    start_manager_mcp(&get_redmine_url()).call_tool(tool, arguments)
}

fn benchmark_portfolio() {
    let ids = create_projects_from_huge(20, 500);
    let [portfolio_ms, schedule_ms] = measure_interleaved_medians(
        3,
        [
            &mut || {
                assert_eq!(
                    call_tool_in_new_process("get_portfolio", json!({"project_id": ids}))["total_count"],
                    20
                )
            },
            &mut || drop(call_tool_in_new_process("get_schedule", json!({"project_id": HUGE_PROJECT_ID}))),
        ],
    );
    let measured = format!(
        "{:.1} s; {:.2}x the schedule of one project of 10,000",
        portfolio_ms / 1000.0,
        portfolio_ms / schedule_ms
    );
    print_result_row(
        "A portfolio of 20 projects of 500 issues",
        measured,
        "1.5x",
        portfolio_ms <= 1.5 * schedule_ms,
    );
    live::reset_redmine();
}

fn fetch_journals(id: u64) {
    let headers = vec![("x-redmine-api-key".into(), get_api_key("manager"))];
    forward_request(
        &get_redmine_url(),
        &Request {
            method: "GET".into(),
            target: format!("/issues/{id}.json?include=journals"),
            headers,
            body: vec![],
        },
    );
}

/// Sends the journal requests directly, on six threads.
fn fetch_journals_concurrently(ids: std::ops::Range<u64>) {
    std::thread::scope(|scope| {
        for thread_index in 0..6 {
            let thread_ids = ids.clone().skip(thread_index).step_by(6);
            scope.spawn(move || thread_ids.for_each(fetch_journals));
        }
    });
}

fn benchmark_baseline() {
    const CHANGED_ISSUE_IDS: std::ops::Range<u64> = 2001..2301;
    live::evaluate_ruby(&format!(
        "Issue.where(project: Project.find('big')).update_all(created_on: Time.utc(2026, 5, 1), updated_on: Time.utc(2026, 5, 1))
         ({}...{}).each {{ |id| change(Issue.find(id), User.current, Time.utc(2026, 6, 15), 'Seen') }}; nil",
        CHANGED_ISSUE_IDS.start, CHANGED_ISSUE_IDS.end
    ));

    let [schedule_ms, baseline_ms, direct_ms] = measure_interleaved_medians(
        5,
        [
            &mut || drop(call_tool_in_new_process("get_schedule", json!({"project_id": "big"}))),
            &mut || {
                assert_eq!(
                    call_tool_in_new_process("get_schedule", json!({"project_id": "big", "baseline": "-7d"}))
                        ["baseline"]["added"]["count"],
                    0
                )
            },
            &mut || fetch_journals_concurrently(CHANGED_ISSUE_IDS),
        ],
    );
    let measured = format!(
        "{:.1} s; {:.2}x the bare journal requests",
        (baseline_ms - schedule_ms) / 1000.0,
        (baseline_ms - schedule_ms) / direct_ms
    );
    print_result_row(
        "What a baseline adds, with 300 of 1,000 issues changed",
        measured,
        "1.3x",
        baseline_ms - schedule_ms <= 1.3 * direct_ms,
    );
    live::reset_redmine();
}

fn count_closed_by(closed_dates: &[Date], day: Date) -> usize {
    closed_dates.partition_point(|&closed| closed <= day)
}

/// Every 30 days, if N ≥ 10 tasks are open and at least 12 closed in the last 12 weeks, compares the
/// forecast with the date on which N more tasks had closed.
fn backtest_forecasts(csv: &str) {
    let mut projects: BTreeMap<&str, Vec<(Date, Date)>> = BTreeMap::new();
    for cells in csv.lines().skip(1).map(|line| Vec::from_iter(line.split(','))) {
        projects.entry(cells[0]).or_default().push((cells[1].parse().unwrap(), cells[2].parse().unwrap()));
    }
    let mut forecast_count = 0;
    let mut hit_counts = [0; 3];
    for tasks in projects.values() {
        let mut mcp = seed_task_history(tasks);
        let mut closed_dates = Vec::from_iter(tasks.iter().map(|task| task.1));
        closed_dates.sort();
        for day in tasks
            .iter()
            .map(|task| task.0)
            .min()
            .unwrap()
            .series(30.days())
            .take_while(|day| day <= closed_dates.last().unwrap())
        {
            let open_count =
                tasks.iter().filter(|(created, closed)| *created <= day && day < *closed).count();
            if open_count < 10
                || count_closed_by(&closed_dates, day) - count_closed_by(&closed_dates, day - 84.days()) < 12
            {
                continue;
            }
            let output = mcp.call_tool("get_trend", json!({"project_id": "plans", "today": day}));
            assert_eq!(output["remaining"], open_count, "{day}");
            forecast_count += 1;
            for (count, name) in hit_counts.iter_mut().zip(["p50", "p85", "p95"]) {
                let forecast: Date =
                    output["forecast"][name].as_str().map_or(Date::MAX, |text| text.parse().unwrap());
                *count += usize::from(
                    closed_dates[count_closed_by(&closed_dates, day) + open_count - 1] <= forecast,
                );
            }
        }
    }
    let [p50, p85, p95] = hit_counts.map(|count| 100.0 * count as f64 / f64::from(forecast_count));
    let is_met = (40.0..=65.0).contains(&p50) && (80.0..=92.0).contains(&p85);
    print_result_row(
        &format!("{forecast_count} forecasts of real projects"),
        format!("p50 held in {p50:.0}%, p85 in {p85:.0}%, p95 in {p95:.0}%"),
        "40 to 65%; 80 to 92%",
        is_met,
    );
}

fn seed_task_history(tasks: &[(Date, Date)]) -> McpClient {
    live::reset_redmine();
    live::evaluate_ruby(&format!(
        "project_id = Project.find('plans').id
         {}.each_with_index.each_slice(500) do |rows|
           Issue.insert_all(rows.map do |(created, closed), n|
             {{ id: 14_001 + n, root_id: 14_001 + n, lft: 1, rgt: 2, project_id: project_id, tracker_id: 1, status_id: 5, priority_id: 2, author_id: 5,
               subject: 'Task', created_on: \"#{{created}} 09:00\", updated_on: \"#{{closed}} 17:00\", closed_on: \"#{{closed}} 17:00\" }}
           end)
         end
         nil",
        json!(tasks)
    ));
    McpClient::start_server(&mut build_command_for_url(&get_redmine_url(), "manager"))
}
