//! The content, file name and destination of `save_report`.

use serde_json::json;

use super::history::start_with_history;
use crate::select_fields;
use crate::support::process::{McpClient, ProcessOutput};
use crate::support::redmine::TestRedmine;

#[test]
fn save_report_writes_escaped_standalone_html_without_private_text() {
    let redmine = start_with_history(
        "open = add[3, 14, 80, assigned_to_id: 6, subject: '<script>alert(1)</script> & \"co\"']
         secret = add[3, 14, 8, is_private: true, subject: 'Layoffs']
         [open, secret].each { |issue| edit[27, issue, due_date: day[35]] }
         Issue.find(open.id).tap { |edited| edited.init_journal(User.current, 'Off the record').private_notes = true }.save!",
    );
    let output_directory = tempfile::tempdir().unwrap();
    let mut mcp = McpClient::start_server(
        redmine
            .build_command("manager")
            .env("LYCHEE_REDMINE_TODAY", "2031-03-31")
            .arg("--files")
            .arg(output_directory.path()),
    );
    let arguments =
        json!({"project_id": "plans", "save_to": ".", "summary": "Our <b>words</b>\nSecond line"});
    let saved = mcp.call_tool("save_report", arguments.clone());
    assert_eq!(
        select_fields(&saved, ["verdict", "baseline", "private_issues_unnamed"]),
        json!(["Forecast to finish 5 working days late", "2031-03-24", 1])
    );
    let page = std::fs::read_to_string(output_directory.path().join("plans-2031-03-31.html")).unwrap();
    for expected in [
        "&lt;script&gt;alert(1)&lt;/script&gt; &amp; &quot;co&quot;",
        "Our &lt;b&gt;words",
        "#14002 (private)",
        "Slipped: 2 issues",
        "<svg",
    ] {
        assert!(page.contains(expected), "{expected}");
    }
    assert!(
        !["<script", "Layoffs", "Off the record", "http:", "https:", "url("]
            .iter()
            .any(|forbidden| page.contains(forbidden))
    );
    mcp.expect_tool_error("save_report", arguments, "nothing is overwritten");
    mcp.expect_tool_error(
        "save_report",
        json!({"project_id": "plans", "save_to": "/etc/report.html"}),
        "--files",
    );

    mcp.call_tool("save_report", json!({"project_id": "empty", "language": "ja", "attach_to": 14_001}));
    let file = mcp.call_tool("get_issue", json!({"id": 14_001}))["attachments"][0].take();
    assert_eq!(file["filename"], "project-6-2031-03-31.html");
    assert!(
        mcp.call_tool("get_attachment", json!({"id": file["id"], "find": "対象の作業がありません"}))
            .to_string()
            .contains("verdict open")
    );
}

#[test]
fn save_report_omits_verdict_when_author_cannot_see_all_issues() {
    let redmine = start_with_history(
        "Member.find_by(project: plans, user_id: 8).update!(roles: [Role.find_by!(name: 'Contractor')])
         add[3, 7, 1, assigned_to_id: 8]; add[45, 49, 8, assigned_to_id: 8]",
    );
    let output_directory = tempfile::tempdir().unwrap();
    let mut command = redmine.build_command("contractor");
    command
        .env("LYCHEE_REDMINE_TODAY", "2031-03-31")
        .args(["save_report", "plans", "--save_to"])
        .arg(output_directory.path());
    assert_eq!(
        ProcessOutput::run_command(&mut command).parse_json()["verdict"],
        "The author may not see all issues, so there is no verdict"
    );
}

#[test]
fn save_report_matches_extension_to_format_when_saving_to_file() {
    let redmine = TestRedmine::new();
    let output_directory = tempfile::tempdir().unwrap();
    let mut mcp =
        McpClient::start_server(redmine.build_command("manager").arg("--files").arg(output_directory.path()));
    for (save_to, message) in [
        ("report.xlsx", "the report is HTML"),
        ("report.html.PDF", "the report is HTML"),
        ("missing/", "that directory does not exist"),
    ] {
        mcp.expect_tool_error("save_report", json!({"project_id": "empty", "save_to": save_to}), message);
    }
    assert_eq!(redmine.count_requests("GET /projects") + redmine.count_requests("GET /issues"), 0);
    assert_eq!(output_directory.path().read_dir().unwrap().count(), 0);

    std::fs::create_dir(output_directory.path().join("v1.2")).unwrap();
    for (save_to, expected) in [
        ("UPPER.HTML", "UPPER.HTML"),
        ("short.htm", "short.htm"),
        ("weekly", "weekly.html"),
        ("v1.2", "v1.2/empty-2026-06-17.html"),
    ] {
        let output = mcp.call_tool("save_report", json!({"project_id": "empty", "save_to": save_to}));
        assert!(output["path"].as_str().unwrap().ends_with(expected), "{output}");
        let page = std::fs::read_to_string(output_directory.path().join(expected)).unwrap();
        assert!(page.starts_with("<!DOCTYPE html>"));
    }
}
