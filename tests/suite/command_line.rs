//! Every tool as a subcommand.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::process::{ProcessOutput, build_binary_command};
use crate::support::redmine::TestRedmine;
use crate::support::registry::{ALL_TOOLSETS, fetch_tool_catalog, list_tool_names};
use crate::{extract_column, select_fields};

fn run_with_invalid_settings(arguments: &[&str]) -> ProcessOutput {
    ProcessOutput::run_command(build_binary_command().env("LOG_LEVEL", "broken").args(arguments))
}

/// `make docs` generates one snapshot for each tool in the registry.
fn list_snapshot_names() -> BTreeSet<String> {
    std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/snapshots"))
        .unwrap()
        .map(|entry| entry.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned())
        .collect()
}

#[test]
fn help_succeeds_without_valid_settings() {
    assert!(run_with_invalid_settings(&["--help"]).stdout.contains("get_schedule"));
    assert!(
        run_with_invalid_settings(&["get-wiki-page", "-h"])
            .stdout
            .contains("--project_id <string>             (required)")
    );
    assert_eq!(
        run_with_invalid_settings(&["--version"]).stdout,
        format!("lychee-redmine-mcp {}\n", env!("CARGO_PKG_VERSION"))
    );
    assert_eq!(BTreeSet::from_iter(list_tool_names(ALL_TOOLSETS)), list_snapshot_names());
    assert_eq!(fetch_tool_catalog().len(), list_snapshot_names().len());
}

#[test]
fn command_exits_2_with_suggestion_when_usage_is_invalid() {
    for (arguments, expected_message) in [
        (&["get_isue"][..], "\\\"get_issue\\\"?"),
        (&["get_issue", "--idd=1"], "\\\"id\\\"?"),
        (&["get_issue", "--id"], "needs a value"),
        (&["get_issue", "1", "2"], "Unexpected"),
        (&["get_issue", "1", "--format", "xml"], "json, table or csv"),
        (&["get_issue", "1"], "LYCHEE_REDMINE_URL"),
        (&["--api-key=x"], "Unknown flag"),
    ] {
        let process = ProcessOutput::run_command(build_binary_command().args(arguments));
        assert!(
            process.exit_code == 2 && process.stdout.is_empty() && process.stderr.contains(expected_message),
            "{arguments:?}: {}",
            process.stderr
        );
    }
}

fn run_as_developer(redmine: &TestRedmine, arguments: &str) -> ProcessOutput {
    ProcessOutput::run_command(redmine.build_command("developer").args(arguments.split(' ')))
}

#[test]
fn command_accepts_flags_and_json_input_and_prints_each_format() {
    let redmine = TestRedmine::new();
    let search_command =
        "search_issues --project-id atlas --ids=4 --ids 8 --start -7d..,none --fields subject,assignee";
    let search_process = run_as_developer(&redmine, search_command);
    assert_eq!(
        (extract_column(&search_process.parse_json()["data"], "id"), search_process.stderr.as_str()),
        (json!([8, 4]), "")
    );
    assert_eq!(
        run_as_developer(&redmine, &format!("{search_command} --format=csv")).stdout,
        "\u{feff}id,subject,assigned_to\r\n8,*~ odd | subject!,\r\n4,ログイン画面,太郎 山田\r\n"
    );
    assert!(run_as_developer(&redmine, &format!("{search_command} --format table")).stdout.starts_with(
        "id  subject            assigned_to\n8   *~ odd | subject!\n4   ログイン画面       太郎 山田\n"
    ));

    let stdin_process = ProcessOutput::run_with_stdin(
        redmine.build_command("developer").args(["get_issue", "--json", "-"]),
        "\u{feff}{\"id\": 9}\r\n".as_bytes(),
    );
    assert_eq!(stdin_process.parse_json()["description"], "長い説明です。\r\n".repeat(700));
    assert_eq!(stdin_process.parse_json()["notes"].as_array().unwrap().len(), 300);
    assert!(
        run_as_developer(&redmine, "get_issue 3 --format table").stdout.contains("Token refresh is harder")
    );
    assert_eq!(
        run_as_developer(&redmine, "get_wiki_page atlas --title Wiki --version 1").parse_json()["text"],
        "Start"
    );
    assert_eq!(run_as_developer(&redmine, "get_issue 999").expect_error(1)["category"], "not_found");
}

#[test]
fn all_flag_prints_every_row_as_json_line() {
    let redmine = TestRedmine::new();
    let rows = ProcessOutput::run_command(redmine.build_command("manager").args([
        "search_issues",
        "--project=big",
        "--status=closed",
        "--all",
    ]))
    .parse_json_lines();
    assert_eq!((rows.len(), &rows[0]["id"]), (200, &json!(3000)));
    assert_eq!(
        ProcessOutput::run_command(redmine.build_command("manager").args([
            "get_project_members",
            "crowd",
            "--all"
        ]))
        .parse_json_lines()
        .len(),
        111
    );
}

#[test]
fn command_logs_api_calls_as_json_lines() {
    let redmine = TestRedmine::new();
    let process = ProcessOutput::run_command(
        redmine.build_command("developer").env("LOG_LEVEL", "info").args(["get_issue", "8"]),
    );
    let entries: Vec<Value> =
        process.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let log_entry = entries.iter().find(|entry| entry["meta"]["endpoint"] == "GET /issues/8.json").unwrap();
    assert_eq!(
        select_fields(log_entry, ["level", "message", "meta/status"]),
        json!(["INFO", "API call", 200])
    );
    assert!(
        log_entry["timestamp"].is_string()
            && log_entry["duration"].is_u64()
            && log_entry["meta"]["requestId"].is_string()
    );
}

#[test]
fn doctor_reports_check_results_and_exits_1_on_failure() {
    let redmine = TestRedmine::start_direct();
    let directory = tempfile::tempdir().unwrap();
    let report = ProcessOutput::run_command(
        redmine.build_command("developer").arg("doctor").arg("--docs").arg(directory.path()),
    )
    .parse_json();
    assert_eq!(
        extract_column(&report["data"], "check"),
        json!(["url", "tls", "rest_api", "key", "lychee", "calendar", "docs"])
    );
    assert_eq!(extract_column(&report["data"], "result"), json!(["ok", "ok", "ok", "ok", "off", "ok", "ok"]));
    let invalid_key_process = ProcessOutput::run_command(redmine.build_command("nobody").arg("doctor"));
    assert_eq!(
        (
            invalid_key_process.exit_code,
            select_fields(&invalid_key_process.parse_json_lines()[0], ["data/2/check", "data/2/result"])
        ),
        (1, json!(["key", "failed"]))
    );
    assert_eq!(ProcessOutput::run_command(build_binary_command().arg("doctor")).exit_code, 1);
}
