//! Totals of logged time equal Redmine's own, which add up the stored hours and not the displayed ones.

use serde_json::{Value, json};

use crate::support::http::{Request, Response, ServerAction};
use crate::support::process::McpClient;
use crate::support::redmine::TestRedmine;
use crate::{extract_column, select_fields};

/// `hours_by_day` is Ruby for an array that has, for each day from 1 June 2026, an array of stored hours.
fn insert_entries(redmine: &TestRedmine, hours_by_day: &str) {
    redmine.run_ruby(&format!(
        "travel_to Time.utc(2026, 5, 29, 9)
         timed = issue(Project.find(3), 'Timed', estimated_hours: 40, start_date: '2026-06-01', due_date: '2026-06-05')
         rows = ({hours_by_day}).each_with_index.flat_map do |values, index|
           values.map do |hours|
             {{ project_id: 3, issue_id: timed.id, user_id: 5, author_id: 5, activity_id: 8, hours: hours, tyear: 2026, tmonth: 6,
               spent_on: Date.new(2026, 6, 1) + index, tweek: 23, created_on: Time.now, updated_on: Time.now }}
           end
         end
         TimeEntry.insert_all(rows.reverse)"
    ));
}

fn get_daily_totals(mcp: &mut McpClient) -> Value {
    let totals = mcp.call_tool("get_time_entries", json!({"project_id": 3, "group_by": "day"}));
    json!([extract_column(&totals["data"], "hours"), totals["total_hours"]])
}

#[test]
fn totals_use_stored_hours_when_redmine_displays_minutes() {
    let redmine = TestRedmine::new();
    insert_entries(&redmine, "[[0.34] * 100, [0.33] * 10, [1 / 3.0] * 3, [0.49, 1.66, 2.01]]");
    let mut mcp = redmine.start_mcp("manager");
    assert_eq!(get_daily_totals(&mut mcp), json!([[34, 3.3, 1, 4.16], 42.46]));
    let series =
        mcp.call_tool("get_evm", json!({"project_id": 3, "view": "series", "unit": "daily", "limit": 4}));
    assert_eq!(extract_column(&series["data"], "ac"), json!([34, 37.3, 38.3, 42.46]));
    let missing = json!({"user_id": "me", "view": "missing", "from": "2026-06-01", "to": "2026-06-01"});
    assert_eq!(select_fields(&mcp.call_tool("get_time_entries", missing), ["total_hours"]), json!([34]));
}

#[test]
fn totals_use_stored_hours_when_they_are_neither_minutes_nor_hundredths() {
    let redmine = TestRedmine::new();
    insert_entries(&redmine, "[[0.125] * 16, [1.004] * 25, [1] * 5, [1 / 7.0] * 7]");
    assert_eq!(get_daily_totals(&mut redmine.start_mcp("manager")), json!([[2, 25.1, 5, 1], 33.1]));
}

#[test]
fn totals_use_stored_hours_when_a_gateway_refuses_web_pages() {
    let redmine = TestRedmine::start_with_interceptor(|request, upstream| {
        if request.starts_with("GET /time_entries.html") { Response::new(403, "") } else { upstream(request) }
            .into()
    });
    insert_entries(&redmine, "[[1.004] * 25]");
    assert_eq!(get_daily_totals(&mut redmine.start_mcp("manager")), json!([[25.1], 25.1]));
}

#[test]
#[ignore = "needs a live Redmine"]
fn total_matches_redmine_to_the_minute_when_a_timer_stores_many_distinct_values() {
    let redmine = TestRedmine::new();
    insert_entries(&redmine, "[(1..80).map { |index| (index * 0.05) + 0.004 }]");
    let total = get_daily_totals(&mut redmine.start_mcp("manager"))[1].as_f64().unwrap();
    assert!((total - 162.32).abs() < 1.0 / 60.0, "{total}");
}

/// Reads 320 entries while each export that matches `times_out` stalls. Returns the number of JSON scans.
fn count_json_scans_with_timeouts(times_out: fn(&Request) -> bool) -> usize {
    let redmine = TestRedmine::start_with_interceptor(move |request, upstream| {
        if request.starts_with("GET /time_entries.csv") && times_out(request) {
            return ServerAction::Stall(None);
        }
        upstream(request).into()
    });
    insert_entries(&redmine, "[0.5, 1, 1.5, 2].map { |hours| [hours] * 80 }");
    let mut mcp =
        McpClient::start_server(redmine.build_command("manager").env("LYCHEE_REDMINE_TIMEOUT", "4000"));
    assert_eq!(get_daily_totals(&mut mcp), json!([[40, 80, 120, 160], 400]));
    assert_eq!(
        redmine.count_requests("GET /time_entries.csv"),
        5,
        "one for all entries, then one for each day"
    );
    redmine
        .server
        .get_received_requests()
        .iter()
        .filter(|request| request.format_line().contains("limit=100&offset=99"))
        .count()
}

#[test]
fn export_is_read_in_date_ranges_when_it_times_out() {
    assert_eq!(
        count_json_scans_with_timeouts(|request| !request.format_line().contains("op[spent_on]=><")),
        0
    );
}

#[test]
fn export_falls_back_to_json_when_a_date_range_times_out() {
    assert_eq!(
        count_json_scans_with_timeouts(|request| !request.format_line().contains("v[spent_on][]=2026-06-01")),
        1
    );
}

#[test]
#[ignore = "needs a live Redmine"]
fn export_is_read_in_date_ranges_when_it_is_large() {
    let redmine = TestRedmine::new();
    insert_entries(&redmine, "[[0.34] * 1300, [0.5] * 1200, [1] * 100]");
    assert_eq!(get_daily_totals(&mut redmine.start_mcp("manager")), json!([[442, 600, 100], 1142]));
    assert_eq!(redmine.count_requests("GET /time_entries.csv"), 2);
}

#[test]
#[ignore = "needs a live Redmine"]
fn save_report_shows_stored_hours_as_actual_cost() {
    let redmine = TestRedmine::new();
    insert_entries(&redmine, "[[0.34] * 100]");
    redmine.run_ruby(
        "Issue.last.update_columns(created_on: '2026-05-01', updated_on: '2026-05-01')
         TimeEntry.last.dup.update!(spent_on: '2026-07-01', hours: 0.34)
         TimeEntry.insert_all([TimeEntry.last.attributes.except('id')] * 99)",
    );
    let output_directory = tempfile::tempdir().unwrap();
    let mut mcp =
        McpClient::start_server(redmine.build_command("manager").arg("--files").arg(output_directory.path()));
    mcp.call_tool("save_report", json!({"project_id": 3, "save_to": "report.html"}));
    let report = std::fs::read_to_string(output_directory.path().join("report.html")).unwrap();
    assert!(report.contains("· AC 34 h"), "{report}");
}
