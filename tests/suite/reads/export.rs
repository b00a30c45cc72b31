//! A scan through Redmine's CSV export produces the same output as a scan through JSON.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::http::{Request, Response};
use crate::support::live;
use crate::support::process::ProcessOutput;
use crate::support::redmine::TestRedmine;

/// 90 issues and 400 time entries in the sandbox and two subprojects.
const RUBY_EDGE_CASE_DATA: &str = r#"
  team = { User.current => Role.find_by!(name: 'Manager'), User.find(6) => Role.find_by!(name: 'Developer') }
  sandbox = Project.find(3)
  hidden = project('no-time', 'No "time", here', team, parent: sandbox, enabled_module_names: %w[issue_tracking])
  bare = project('bare', 'Bare; 子', team, parent: sandbox, trackers: [Tracker.find_by!(name: 'Chore')])
  User.find(7).update_columns(firstname: "Rita\n\"R\",", lastname: "O'Kafor; Jr.")
  versions = [sandbox, hidden].map { |owner| Version.create!(project: owner, name: '1.0, "final"', effective_date: '2026-07-01').id }
  categories = [sandbox, hidden].map { |owner| IssueCategory.create!(project: owner, name: 'Same').id }
  subjects = ['Plain', 'a, "b"; c.d', '=1+1', "'quoted", ' 日本語 #12, Follows #3']
  Issue.insert_all((0...90).map do |n|
    project_index = n % 15 == 14 ? 2 : (n % 5 == 4 ? 1 : 0)
    day = Date.new(2026, 1, 1) + (n * 5)
    id = 14_001 + n + (n / 30 * 1000)
    { id: id, root_id: id, lft: 1, rgt: 2, project_id: [sandbox, hidden, bare][project_index].id, tracker_id: project_index == 2 ? 4 : 1 + (n % 3),
      status_id: [1, 2, 5][n % 3], priority_id: 1 + (n % 4), author_id: 5, subject: subjects[n % 5], done_ratio: n % 11 * 10,
      assigned_to_id: [5, 7, 10, nil, 10, 123, n == 62 ? 11 : 6][n % 7], fixed_version_id: n.even? ? versions[project_index] : nil,
      category_id: n % 4 == 0 ? categories[project_index] : nil, start_date: n % 9 == 0 ? nil : day, due_date: n % 8 == 0 ? nil : day + 3,
      estimated_hours: [nil, 8, 1 / 3.0, 1 / 3.0, 2.5, n == 71 ? 0.33 : 100 / 60.0][n % 6], created_on: Time.now, updated_on: Time.now,
      closed_on: n % 3 == 2 ? Time.utc(2026, 6, 1 + (n % 20), 23) : nil }
  end)
  ids = Issue.where('id > 14000').order(:id).ids
  Issue.where(id: ids[1..3]).update_all(parent_id: ids[0])
  kinds = [['precedes', 0], ['blocks', nil], ['precedes', 1], ['relates', nil], ['precedes', -2], ['duplicates', nil], ['precedes', 11], ['copied_to', nil]]
  links = (5...80).map { |n| { issue_from_id: ids[n], issue_to_id: ids[n + 1 + (n % 3)], relation_type: kinds[n % 8][0], delay: kinds[n % 8][1] } }
  IssueRelation.insert_all(links + [[ids[19], ids[16], 'blocks'], [5, ids[85], 'blocks']].map { |from, to, kind| { issue_from_id: from, issue_to_id: to, relation_type: kind, delay: nil } })
  CustomValue.insert_all(ids.each_slice(2).map { |id, _| { customized_type: 'Issue', customized_id: id, custom_field_id: 2, value: ['A, "B"', "C\nD", '-1'][id % 3] } })
  TimeEntry.insert_all((0...400).map do |n|
    logged_issue = Issue.find(ids[n % 40])
    { project_id: logged_issue.project_id, issue_id: n % 10 == 9 ? nil : logged_issue.id, user_id: n > 380 ? 10 : [5, 6, 7][n % 3], author_id: 5, activity_id: 8 + (n % 2),
      hours: n % 40 < 4 ? 1 / 3.0 : 1.5, spent_on: Date.new(2026, 6, 17) - n, tyear: 2026, tmonth: 6, tweek: 24, created_on: Time.now + n, updated_on: Time.now }
  end)"#;

/// Together, these commands output every exported column.
const ALL_COLUMN_COMMANDS: [&str; 3] = [
    "search_issues 3 --status=all --all --fields=project,tracker,status,priority,subject,assignee,author,version,category,parent_id,\
     start_date,due_date,estimated_hours,done_ratio,spent_hours,顧客",
    "get_schedule 3 --view=issues --all",
    "get_time_entries 3 --group_by=day,issue --all",
];
const METRIC_COMMANDS: [&str; 9] = [
    "get_schedule 3",
    "get_workload 3",
    "get_evm 3",
    "get_evm 3 --view=series --unit=monthly",
    "search_issues 3 --status=all --group_by=assignee",
    "search_issues 3 --status=all --group_by=version",
    "search_issues 3 --status=all --group_by=顧客",
    "search_issues 3 --status=all --assignee=me,none --sort=spent_hours",
    "get_time_entries 3 --group_by=user,project --all",
];

fn is_export_request(request: &Request) -> bool {
    request.target.contains(".csv")
}

fn start_with_export_blocked() -> TestRedmine {
    TestRedmine::start_with_interceptor(|request, upstream| {
        if is_export_request(request) { Response::new(403, "") } else { upstream(request) }.into()
    })
}

fn collect_output_lines(redmine: &TestRedmine, user: &str, arguments: &str) -> Vec<Value> {
    let process = ProcessOutput::run_command(redmine.build_command(user).args(arguments.split(' ')));
    assert_eq!(process.exit_code, 0, "{arguments}: {}", process.stderr);
    let mut lines = process.parse_json_lines();
    lines
        .iter_mut()
        .filter_map(Value::as_object_mut)
        .for_each(|line| line.retain(|key, _| key != "as_of" && key != "url"));
    lines
}

fn collect_outputs(redmine: &TestRedmine, user: &str, commands: &[&str]) -> Vec<Vec<Value>> {
    commands.iter().map(|arguments| collect_output_lines(redmine, user, arguments)).collect()
}

#[track_caller]
fn assert_outputs_equal(exported: &[Vec<Value>], expected_outputs: &[Vec<Value>], case: &str) {
    for (actual, expected) in exported.iter().zip(expected_outputs) {
        assert_eq!(actual.len(), expected.len(), "{case}");
        actual.iter().zip(expected).for_each(|(actual, expected)| assert_eq!(actual, expected, "{case}"));
    }
}

fn is_json_scan_request(line: &str) -> bool {
    (line.contains("sort=id&limit=100") && !line.contains("issue_id"))
        || line.contains("sort=created_on&limit=100&offset=99")
}

/// Returns the requests of scans that fell back to JSON: sorted pages without an `issue_id` filter.
fn list_json_scan_requests(redmine: &TestRedmine) -> Vec<String> {
    redmine
        .server
        .get_received_requests()
        .iter()
        .map(Request::format_line)
        .filter(|line| is_json_scan_request(line))
        .collect()
}

#[test]
#[ignore = "needs a live Redmine"]
fn csv_scan_matches_json_scan_in_every_language_and_date_format() {
    let redmine = TestRedmine::new();
    let json_only_redmine = start_with_export_blocked();
    redmine.run_ruby(RUBY_EDGE_CASE_DATA);
    let expected = collect_outputs(&json_only_redmine, "manager", &ALL_COLUMN_COMMANDS);
    assert_eq!(expected[0].len(), 90);
    let languages = redmine.evaluate_ruby(
        "I18n.available_locales.map { |name| \"User.find(5).update_columns(language: '#{name}')\" }",
    );
    let formats = redmine.evaluate_ruby(
        "Setting::DATE_FORMATS.zip(%w[ja de fr ru vi ko fi he th]).map do |format, name|
           \"Setting.date_format = '#{format}'; User.find(5).update_columns(language: '#{name}')\"
         end",
    );
    let cases: Vec<String> =
        serde_json::from_value::<Vec<Vec<String>>>(json!([languages, formats])).unwrap().concat();
    assert!(cases.len() >= 49 + 9);
    for case in cases {
        redmine.run_ruby(&case);
        assert_outputs_equal(&collect_outputs(&redmine, "manager", &ALL_COLUMN_COMMANDS), &expected, &case);
        assert_eq!(list_json_scan_requests(&redmine), [""; 0], "{case}");
    }
}

#[test]
#[ignore = "needs a live Redmine"]
fn csv_scan_matches_json_scan_across_roles_limits_and_duplicate_names() {
    let redmine = TestRedmine::new();
    let json_only_redmine = start_with_export_blocked();
    redmine.run_ruby(RUBY_EDGE_CASE_DATA);
    let all_commands = [&ALL_COLUMN_COMMANDS[..], &METRIC_COMMANDS].concat();
    for (user, case, commands) in [
        ("manager", "", &METRIC_COMMANDS[..]),
        ("manager", "Setting.issues_export_limit = '7'", &ALL_COLUMN_COMMANDS),
        ("manager", "Setting.issues_export_limit = '31'", &ALL_COLUMN_COMMANDS),
        (
            "developer",
            "Role.find_by!(name: 'Developer').update!(time_entries_visibility: 'own')",
            &all_commands[..6],
        ),
        (
            "developer",
            "Role.all.each { |role| role.remove_permission!(:view_time_entries) if role.name != 'Manager' }",
            &ALL_COLUMN_COMMANDS[..2],
        ),
        (
            "manager",
            "TimeEntry.last.update_columns(user_id: 11); Issue.find(14_002).update_columns(estimated_hours: 1 / 7.0)",
            &all_commands,
        ),
        (
            "manager",
            "TimeEntry.last.update_columns(user_id: 5, hours: 0.33); Project.find('bare').update_columns(name: 'Sandbox')",
            &ALL_COLUMN_COMMANDS,
        ),
        (
            "manager",
            "Tracker.all.each { |tracker| tracker.update!(core_fields: %w[description due_date]) }",
            &all_commands[..6],
        ),
    ] {
        redmine.run_ruby(case);
        assert_outputs_equal(
            &collect_outputs(&redmine, user, commands),
            &collect_outputs(&json_only_redmine, user, commands),
            case,
        );
    }
}

#[test]
#[ignore = "needs a live Redmine"]
fn csv_scan_stays_correct_when_export_is_altered_or_stale() {
    let json_only_redmine = start_with_export_blocked();
    json_only_redmine.run_ruby(RUBY_EDGE_CASE_DATA);
    let commands = &ALL_COLUMN_COMMANDS[..2];
    let expected = collect_outputs(&json_only_redmine, "manager", commands);
    let changes: [fn(String) -> String; 4] = [
        |text| text.replace(",8.00,", ",1.00,").replace(",2.50,", ",0.30,"),
        |text| text.replace('\n', ",extra\n"),
        |text| text.lines().take(20).map(|line| format!("{line}\n")).collect(),
        |_| "<html>Sign in".into(),
    ];
    for (index, change) in changes.into_iter().enumerate() {
        let altered_redmine = TestRedmine::start_with_interceptor(move |request, upstream| {
            let response = upstream(request);
            if is_export_request(request) {
                Response { body: change(String::from_utf8_lossy(&response.body).into()).into(), ..response }
            } else {
                response
            }
            .into()
        });
        assert_outputs_equal(
            &collect_outputs(&altered_redmine, "manager", commands),
            &expected,
            &format!("change {index}"),
        );
    }

    // Between the export and the read of its JSON samples, one issue is added, one is deleted, and every
    // sample changes.
    let is_first = AtomicBool::new(true);
    let changing_redmine = TestRedmine::start_with_interceptor(move |request, upstream| {
        if request.format_line().contains("op[issue_id]==") && is_first.swap(false, Ordering::SeqCst) {
            live::evaluate_ruby(
                "issue(Project.find(3), 'New'); Issue.where(id: 14_005).delete_all
                 Issue.where(id: 14_001..14_004).update_all(assigned_to_id: 9, start_date: '2025-03-04', status_id: 3)",
            );
        }
        upstream(request).into()
    });
    let actual_rows = collect_outputs(&changing_redmine, "manager", &commands[..1]).concat();
    let valid_rows =
        [expected[0].clone(), collect_outputs(&json_only_redmine, "manager", &commands[..1]).concat()]
            .concat();
    assert!(actual_rows.len() >= 89, "{}", actual_rows.len());
    actual_rows
        .iter()
        .for_each(|row| assert!(valid_rows.contains(row), "{row} matches neither the old nor the new state"));
}

#[test]
fn get_workload_exports_only_issues_that_can_overlap_date_range() {
    let redmine = TestRedmine::new();
    let workload =
        redmine.start_mcp("manager").call_tool("get_workload", json!({"project_id": 11, "to": "2026-06-19"}));
    assert_eq!(workload["total_count"], 13);
    let exports: Vec<Request> =
        redmine.server.get_received_requests().into_iter().filter(is_export_request).collect();
    assert!(
        !exports.is_empty()
            && exports
                .iter()
                .all(|request| request.format_line().contains("v[start_date][]=2026-06-19T23:59:59"))
    );
    assert_eq!(list_json_scan_requests(&redmine).len(), 0);
}

#[test]
#[ignore = "needs a live Redmine"]
fn csv_scan_rechecks_rows_when_json_reveals_ambiguous_names_or_hours() {
    let redmine = TestRedmine::new();
    let json_only_redmine = start_with_export_blocked();
    // Issue 2040 is not a sample, but is read as JSON for its hours. The hours of 2050 to 2059 are exported
    // as 1.45.
    redmine.run_ruby(
"Issue.where(id: 2001..2090).update_all(project_id: 3, assigned_to_id: 10)
         Issue.where(id: [2040, 2070, 2071]).update_all(assigned_to_id: 11)
         log = ->(id, hours) { TimeEntry.create!(issue_id: id, user: User.current, spent_on: '2026-06-01', hours: hours, activity_id: 8) }
         log.call(2001, 1)
         [1.33, 1 / 3.0].each { |hours| log.call(2040, hours) }
         (2050..2059).each { |id| [1.33, 7 / 60.0].each { |hours| log.call(id, hours) } }",
);
    let commands = ["search_issues 3 --status=all --group_by=assignee"];
    let groups = collect_outputs(&redmine, "manager", &commands);
    assert_eq!(groups[0][0]["data"][1]["count"], 3);
    assert_outputs_equal(&groups, &collect_outputs(&json_only_redmine, "manager", &commands), "");
}

#[test]
#[ignore = "needs a live Redmine"]
fn scan_does_not_overflow_session_cookie_with_many_long_ids() {
    let redmine = TestRedmine::start_direct();
    redmine.run_ruby(
        "home = Project.find('plans').id
         Issue.insert_all((1_000_001..1_000_450).map do |id|
           { id: id, root_id: id, lft: 1, rgt: 2, project_id: home, tracker_id: 1, status_id: 1, priority_id: 2, author_id: 5,
             subject: 'Needle', assigned_to_id: 5, estimated_hours: 8, created_on: Time.now, updated_on: Time.now }
         end)",
    );
    let mut mcp = redmine.start_mcp("manager");
    assert_eq!(
        mcp.call_tool("search_issues", json!({"project_id": "plans", "query": "Needle"}))["total_count"],
        450
    );
    assert_eq!(mcp.call_tool("schedule_issues", json!({"project_id": "plans"}))["total_count"], 450);
}
