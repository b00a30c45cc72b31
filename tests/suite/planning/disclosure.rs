//! Which data of private issues and of other projects a report discloses.

use serde_json::{Value, json};

use super::history::{start_mcp_on_march_31, start_with_history};
use crate::support::process::McpClient;
use crate::support::redmine::TestRedmine;
use crate::{merge_json, select_fields};

/// Returns the tool output and the saved HTML.
fn save_report(redmine: &TestRedmine, user: &str, arguments: Value) -> (Value, String) {
    let output_directory = tempfile::tempdir().unwrap();
    let mut command = redmine.build_command(user);
    command.env("LYCHEE_REDMINE_TODAY", "2031-03-31").arg("--files").arg(output_directory.path());
    let arguments = merge_json(json!({"project_id": "plans", "save_to": "report.html"}), arguments);
    let output = McpClient::start_server(&mut command).call_tool("save_report", arguments);
    (output, std::fs::read_to_string(output_directory.path().join("report.html")).unwrap())
}

/// Returns the tool output and the uploaded HTML.
fn attach_report(redmine: &TestRedmine, arguments: Value) -> (Value, String) {
    let output = start_mcp_on_march_31(redmine, "manager")
        .call_tool("save_report", merge_json(json!({"project_id": "plans"}), arguments));
    let requests = redmine.server.get_received_requests();
    let upload = requests.iter().rfind(|request| request.format_line().starts_with("POST /uploads")).unwrap();
    (output, String::from_utf8(upload.body.clone()).unwrap())
}

#[track_caller]
fn assert_page_texts(page: &str, expected: &[&str], forbidden: &[&str]) {
    for text in expected {
        assert!(page.contains(text), "{text} is missing from {page}");
    }
    for text in forbidden {
        assert!(!page.contains(text), "{text} is in {page}");
    }
}

/// #14002 and #14003 are private, belong to Rita Okafor, and set the planned finish and the forecast.
const RUBY_PRIVATE_ISSUES: &str = "
  release = version[40]
  add[3, 32, 16, assigned_to_id: 6, fixed_version: release, subject: 'Public work']
  secret = add[4, 19, 377, assigned_to_id: 7, fixed_version: release, subject: 'Layoffs']
  edit[27, secret, due_date: day[53]]
  at[26]; later = add[26, 27, 61.5, assigned_to_id: 7, subject: 'Severance']
  [secret, later].each { |issue| edit[30, issue, is_private: true] }";

const PRIVATE_TEXTS: [&str; 12] = [
    "Layoffs",
    "Severance",
    "Okafor",
    "377",
    "61.5 h",
    ">61.5<",
    "455 h",
    "19 Mar",
    "27 Mar",
    "22 Apr",
    "Jun 2031",
    "overloaded",
];

#[test]
fn save_report_shows_only_number_when_issue_is_private() {
    let redmine = start_with_history(RUBY_PRIVATE_ISSUES);
    for arguments in [json!({}), json!({"today": "2031-03-28"})] {
        let (output, page) = save_report(&redmine, "manager", arguments);
        assert_eq!(
            select_fields(&output, ["verdict", "private_issues_unnamed"]),
            json!(["Forecast to finish late", 2])
        );
        let expected = [
            "#14002 (private)</span></td><td>–</td><td>–</td><td>–</td><td>–</td></tr>",
            "#14003 (private)</span></td><td>–</td><td>–</td></tr>",
            "Added: 1 issue</h3>",
            "Public work",
            "山田",
            "BAC 16 h",
            "V40",
        ];
        assert_page_texts(&page, &expected, &PRIVATE_TEXTS);
    }
}

#[test]
fn save_report_hides_private_issues_when_author_has_no_private_filter() {
    let redmine = start_with_history(&format!(
        "{RUBY_PRIVATE_ISSUES}
         Role.find_each {{ |role| role.remove_permission!(:set_issues_private, :set_own_issues_private) }}"
    ));
    // The manager sees all private issues, and the reporter those assigned to her.
    for user in ["manager", "reporter"] {
        let (output, page) = save_report(&redmine, user, json!({}));
        assert_eq!(output["private_issues_unnamed"], 2);
        assert_page_texts(&page, &["#14002 (private)", "BAC 16 h"], &PRIVATE_TEXTS);
    }
}

#[test]
fn save_report_shows_no_totals_when_all_work_is_private() {
    let redmine = start_with_history("add[3, 53, 77, assigned_to_id: 7, done_ratio: 30, is_private: true]");
    let (_, page) = save_report(&redmine, "manager", json!({}));
    assert_page_texts(&page, &["(private) → (private)"], &["Okafor", "30%", "22 Apr", "BAC", "<svg"]);
}

#[test]
fn save_report_names_only_target_project_when_attached() {
    let redmine = start_with_history(
        "developer = Role.find_by!(name: 'Developer')
         members = { User.current => Role.find_by!(name: 'Manager'), User.find(7) => developer }
         child = project('merger', 'Merger', members, parent: plans)
         shared = Version.create!(project: child, name: 'Signing', effective_date: day[45], sharing: 'tree')
         own = add[3, 14, 8, assigned_to_id: 6, fixed_version: version[40], subject: 'Own work']
         hidden = add[3, 14, 400, home: child.reload, assigned_to_id: 7, fixed_version: shared, subject: 'Due diligence']
         outside = add[3, 14, 8, home: Project.find('empty'), assigned_to_id: 8, subject: 'Outside predecessor']
         add[3, 35, 8, home: plans.reload, fixed_version: shared, subject: 'Shared work']
         link(outside, 'blocks', own)",
    );
    let subproject_texts = ["Due diligence", "Signing", "Okafor"];
    let parent_project_texts = ["Plans", "Own work", "Shared work", "V40", "山田"];
    let (_, page) = save_report(&redmine, "manager", json!({}));
    assert_page_texts(
        &page,
        &[&subproject_texts[..], &parent_project_texts].concat(),
        &["(another project)"],
    );

    let (output, page) = attach_report(&redmine, json!({"attach_to": 14_001}));
    assert_eq!(
        select_fields(&output, ["filename", "other_project_issues_unnamed"]),
        json!(["plans-2031-03-31.html", 1])
    );
    assert_page_texts(&page, &parent_project_texts, &subproject_texts);
    assert_page_texts(
        &page,
        &["#14002 (another project)</span></td><td>–</td>"],
        &["Merger", "Outside", "Weber"],
    );

    let (_, page) = attach_report(&redmine, json!({"attach_to": 14_001, "version_id": "Signing"}));
    assert_page_texts(&page, &["<h1>Plans / Version ", "Shared work"], &subproject_texts);

    let (_, page) = attach_report(&redmine, json!({"attach_to": 14_002}));
    assert_page_texts(&page, &subproject_texts, &parent_project_texts);

    // Issue 1 is in a public project.
    let (output, page) = attach_report(&redmine, json!({"attach_to": 1}));
    assert!(output["filename"].as_str().unwrap().starts_with("project-"), "{output}");
    assert_page_texts(
        &page,
        &["<h1>Project ", "#14001 (another project)"],
        &[&subproject_texts[..], &parent_project_texts].concat(),
    );
}
