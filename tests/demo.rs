//! `make demo`: an MCP session with the binary, against a recorded Redmine.

mod support;

use std::path::Path;

use serde_json::{Value, json};

use support::process::McpClient;
use support::redmine::TestRedmine;

const SPREADSHEET: &str = "\
移行プロジェクト 工程表
WBS,作業名,担当,工数(人日),先行
1,準備,,,
1.1,現状調査,Hanako Sato,2,
1.2,移行手順書,Hanako Sato,3,1.1
2,リハーサル,Carl Weber,1,1";

fn main() {
    let redmine = TestRedmine::from_fixture("demo");
    redmine.run_ruby(
        "Issue.find(5).update_columns(subject: 'Acceptance test')
         change(Issue.find(4), User.current, Time.utc(2026, 6, 15), due_date: Date.new(2026, 6, 24))",
    );
    // The directory is not deleted, so that the user can open the report.
    let output_directory =
        tempfile::TempDir::with_prefix_in("demo-", env!("CARGO_TARGET_TMPDIR")).unwrap().keep();
    let mcp =
        &mut McpClient::start_server(redmine.build_command("manager").arg("--files").arg(&output_directory));
    println!("Today is 17 June 2026. Each question is one call, and only a part of its answer is shown.");

    println!("\n# Which of my projects is in trouble, and what slipped since last week?");
    let projects = json!({"project_id": ["Chores", "Atlas Mobile", "atlas"], "baseline": "-7d"});
    let portfolio_paths =
        ["data/0/name", "data/0/late_days", "data/0/slip_days", "data/0/slipped/worst", "data/0/spi"];
    assert_eq!(
        call_and_print_tool(mcp, "get_portfolio", projects, &portfolio_paths)["data"][0]["slip_days"],
        3
    );

    println!("\n# Will we make the release? What if Rita is away from 1 to 10 July?");
    let absence = json!({"project_id": "atlas", "what_if": [{"user_id": "Rita Okafor", "away": "2026-07-01..2026-07-10"}]});
    let schedule_paths = [
        "planned_finish",
        "forecast_end_date",
        "critical_issues",
        "milestones/0",
        "what_if/forecast_end_date",
    ];
    let schedule = call_and_print_tool(mcp, "get_schedule", absence, &schedule_paths);
    assert!(schedule["what_if"]["forecast_end_date"].as_str() > schedule["forecast_end_date"].as_str());

    println!("\n# Put this spreadsheet into Redmine.\n{SPREADSHEET}");
    let table = json!({"project_id": "sandbox", "text": SPREADSHEET, "apply": true});
    assert_eq!(
        call_and_print_tool(mcp, "import_issues", table, &["columns", "created", "links_added"])["created"],
        4
    );

    println!("\n# Give it dates that overload nobody.");
    let levelled = call_and_print_tool(
        mcp,
        "schedule_issues",
        json!({"project_id": "sandbox", "apply": true}),
        &["data", "finish_after"],
    );
    assert!(levelled["applied"] == true && levelled["still_overloaded"].is_null());

    println!("\n# Write the weekly report for the customer.");
    let report =
        json!({"project_id": "atlas", "summary": "The login screen takes three days more.", "save_to": "."});
    assert!(
        Path::new(
            call_and_print_tool(mcp, "save_report", report, &["verdict", "path"])["path"].as_str().unwrap()
        )
        .is_file()
    );

    println!("\n# Close the acceptance test. (Redmine would answer 204, and do nothing.)");
    assert_eq!(
        call_and_print_tool(mcp, "update_issue", json!({"id": 5, "status_id": "Closed"}), &["message"])["code"],
        422
    );
}

/// Prints the call and the output values at `displayed_paths`. Returns the output or the error.
fn call_and_print_tool(mcp: &mut McpClient, tool: &str, arguments: Value, displayed_paths: &[&str]) -> Value {
    println!("> {tool} {}", arguments.to_string().replace(&json!(SPREADSHEET).to_string(), "\"…\""));
    let outcome = mcp.try_call_tool(tool, arguments);
    let status_label = if outcome.is_ok() { "ok" } else { "refused" };
    let output = outcome.unwrap_or_else(|error| error);
    println!("< {status_label}, {} bytes", output.to_string().len());
    for path in displayed_paths {
        let name = path.trim_start_matches("data/0/");
        match output.pointer(&format!("/{path}")).unwrap_or_else(|| panic!("no {path} in {output}")) {
            Value::Array(rows) => rows.iter().for_each(|row| println!("  {name}: {row}")),
            value => println!("  {name}: {value}"),
        }
    }
    output
}
