//! Blank values on the command line, as an unset shell variable produces them.

use serde_json::json;

use crate::select_fields;
use crate::support::http::{MockServer, Response};
use crate::support::process::{ProcessOutput, build_binary_command};
use crate::support::redmine::build_command_for_url;

#[track_caller]
fn assert_rejected(process: &ProcessOutput, name: &str) {
    let error = process.expect_error(2);
    let message = error["message"].as_str().unwrap();
    assert!(message.contains(name) && message.contains("blank value"), "{name}: {message}");
}

#[test]
fn command_exits_2_without_request_when_argument_is_blank() {
    let server = MockServer::start_http(|_| Response::new(500, "").into());
    for (arguments, name) in [
        (&["search_issues", "--project_id", ""][..], "project_id"),
        (&["search_issues", "--project_id="], "project_id"),
        (&["search_issues", "--project", " \u{3000}"], "project_id"),
        (&["search_issues", ""], "project_id"),
        (&["search_issues", "--project_id", "null"], "project_id"),
        (&["search_issues", "--project_id", ","], "project_id"),
        (&["search_issues", "--query", ""], "query"),
        (&["search_issues", "--ids", "[]"], "ids"),
        (&["search_issues", "--ids", "1", "--ids", ""], "ids"),
        (&["search_issues", "--assignee", "[]"], "assigned_to_id"),
        (&["search_issues", "--status", "!"], "status_id"),
        (&["search_issues", "--custom_fields", r#"{"Customer":""}"#], "Customer"),
        (&["search_documents_by_tags", "--tags", "[]"], "tags"),
        (&["get_time_entries", "--from", ""], "from"),
        (&["log_time", "3", "--hours=1", "--user_id="], "user_id"),
        (&["update_issue", "1", "--notes=x", "--dry_run="], "dry_run"),
        (&["update_issue", "1", "--notes=x", "--private_notes="], "private_notes"),
        (&["update_issue", "1", "--notes=x", "--assignee="], "`clear`"),
        (&["update_issue", "1", "--custom_fields", r#"{"Customer":""}"#], "Customer"),
        (&["update_issue", "--updates", r#"[{"id":1,"due_date":""}]"#], "due_date"),
        (&["delete_document", "branch", "--path=a.md", "--branch="], "branch"),
    ] {
        assert_rejected(
            &ProcessOutput::run_command(build_command_for_url(&server.get_url(), "manager").args(arguments)),
            name,
        );
    }
    let mut command = build_command_for_url(&server.get_url(), "manager");
    let process = ProcessOutput::run_with_stdin(
        command.args(["search_issues", "--json", "-"]),
        br#"{"project_id": ""}"#,
    );
    assert_rejected(&process, "project_id");
    assert_eq!(server.count_requests(""), 0);
}

#[test]
fn command_exits_2_when_global_flag_is_blank() {
    for flag in
        ["config", "profile", "docs", "tools", "files", "json", "format", "all", "read-only", "verbose"]
    {
        for command in [&["read_context"][..], &[]] {
            assert_rejected(
                &ProcessOutput::run_command(build_binary_command().args(command).arg(format!("--{flag}="))),
                flag,
            );
        }
    }
    assert_rejected(
        &ProcessOutput::run_command(build_binary_command().args(["read_context", "-d", " "])),
        "docs",
    );
    assert_rejected(&ProcessOutput::run_command(build_binary_command().args(["--tools", ","])), "tools");
}

#[test]
fn command_accepts_empty_value_when_it_is_meaningful() {
    let docs = tempfile::tempdir().unwrap();
    for arguments in [
        &["--content", ""][..],
        &["--content", "one two", "--tags", "t"],
        &["--edits", r#"[{"find":" two","replace":""}]"#],
        &["--tags", "[]"],
    ] {
        let mut command = build_binary_command();
        command.args(["write_document", "global", "--path=a.md", "--docs"]).arg(docs.path());
        assert_eq!(ProcessOutput::run_command(command.args(arguments)).parse_json()["path"], "a.md");
    }
    let mut command = build_binary_command();
    command
        .args(["read_document", "global", "--path=a.md", "--pointer=", "--json=-", "--docs"])
        .arg(docs.path());
    let result = ProcessOutput::run_with_stdin(&mut command, br#"{"offset": null}"#).parse_json();
    assert_eq!(select_fields(&result["document"], ["content", "tags"]), json!(["one", []]));
}
