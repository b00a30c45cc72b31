//! `import_issues` publishes nothing, overwrites nothing by accident, and doubles nothing.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::import::{add_apply_flag, build_import_arguments, extract_import_counts, fetch_stored_issues};
use super::metrics::{RUBY_PLAN_HELPERS, RUBY_TEAM_SETUP, start_with_plan};
use crate::support::http::{Request, Response, forward_request};
use crate::support::recording::get_api_key;
use crate::support::redmine::TestRedmine;
use crate::{extract_column, merge_json, select_fields};

fn export_csv(redmine: &TestRedmine) -> String {
    let columns = "c[]=tracker&c[]=subject&c[]=estimated_hours&c[]=is_private&c[]=updated_on";
    let target = format!("/projects/plans/issues.csv?set_filter=1&f[]=&sort=id&{columns}&encoding=UTF-8");
    let headers = vec![("x-redmine-api-key".into(), get_api_key("manager"))];
    let response = forward_request(
        &redmine.server.get_url(),
        &Request { method: "GET".into(), target, headers, body: vec![] },
    );
    String::from_utf8(response.body).unwrap()
}

fn get_error_locations(error: &Value) -> Vec<Value> {
    let rows = error["details"]["faults"].as_array().unwrap();
    rows.iter().flat_map(|row| row["at"].as_array().unwrap().clone()).collect()
}

#[test]
fn import_creates_private_subtasks_when_parent_becomes_private() {
    let redmine = start_with_plan("add[nil, nil, subject: 'Audit']");
    let mut mcp = redmine.start_mcp("manager");
    let text = "WBS,Task,Private\n1,Audit,yes\n1.1,Interview,\n1.1.1,Minutes,\n2,Launch,\n";
    assert_eq!(
        extract_column(&mcp.call_tool("import_issues", build_import_arguments(text))["data"], "is_private"),
        json!([null, true, true, null])
    );
    mcp.call_tool("import_issues", add_apply_flag(build_import_arguments(text)));
    assert_eq!(
        extract_column(&fetch_stored_issues(&mut mcp, "is_private"), "is_private"),
        json!([true, true, true, false])
    );

    let error = mcp.expect_tool_error(
        "import_issues",
        add_apply_flag(build_import_arguments("Task,Private\nAudit,no")),
        "makes no issue public",
    );
    assert_eq!(error["category"], "conflict");
}

#[test]
fn import_reports_conflict_when_exported_row_is_older_than_issue() {
    let redmine = start_with_plan(
        "User.find(5).pref.update!(time_zone: 'Kathmandu')
         travel_to Time.utc(2026, 6, 10, 9, 7, 5)
         %w[A B C D E].each { |name| add[nil, nil, 8, subject: name] }",
    );
    let csv = export_csv(&redmine);
    // B changes in the minute that its row shows, and C a whole number of hours later.
    redmine.run_ruby(
        "change(Issue.find(14_001), User.find(6), Time.utc(2026, 6, 11, 9, 30), estimated_hours: 12, is_private: true)
         change(Issue.find(14_002), User.find(6), Time.utc(2026, 6, 10, 9, 7, 50), estimated_hours: 12)
         change(Issue.find(14_003), User.find(5), Time.utc(2026, 6, 10, 11, 7), estimated_hours: 12)
         change(Issue.find(14_004), User.find(6), Time.utc(2026, 6, 10, 9, 20), 'Only a note')",
    );
    let mut mcp = redmine.start_mcp("manager");
    let error = mcp.expect_tool_error(
        "import_issues",
        add_apply_flag(build_import_arguments(&csv)),
        "nothing was written",
    );
    assert_eq!(error["category"], "conflict");
    assert_eq!(get_error_locations(&error), ["row 2", "row 3", "row 4"]);
    let edited = csv.replace("D,8.00", "D,9.00");
    assert_eq!(
        get_error_locations(&mcp.expect_tool_error(
            "import_issues",
            build_import_arguments(&edited),
            "faults"
        ))
        .len(),
        4
    );
    assert_eq!(redmine.count_requests("P"), 0);

    let current = export_csv(&redmine).replace("12.00", "16.00").replace("E,8.00", "E,2.00");
    let current = current.replace("B,16.00", "B,8.50");
    assert_eq!(
        extract_import_counts(
            &mcp.call_tool("import_issues", add_apply_flag(build_import_arguments(&current)))
        ),
        json!([0, 4, 1, 0])
    );
    assert_eq!(
        extract_import_counts(
            &mcp.call_tool("import_issues", add_apply_flag(build_import_arguments(&current)))
        ),
        json!([0, 0, 5, 0])
    );
}

#[test]
fn import_refuses_id_column_when_subjects_differ() {
    let redmine = start_with_plan("add[nil, nil, subject: 'Payroll']");
    let mut mcp = redmine.start_mcp("manager");
    for header in ["Issue id", "Ticket ID", "チケット番号", "ID"] {
        mcp.expect_tool_error(
            "import_issues",
            add_apply_flag(build_import_arguments(&format!("Summary,{header}\nFix login,14001"))),
            "id or row_key",
        );
    }
    assert_eq!(redmine.count_requests("P"), 0);
    for (role, expected) in [("row_key", [1, 0, 0, 1]), ("id", [0, 1, 0, 0])] {
        let arguments = merge_json(
            build_import_arguments("Summary,Issue id\nFix login,14001"),
            json!({"columns": {"Issue id": role}}),
        );
        assert_eq!(extract_import_counts(&mcp.call_tool("import_issues", arguments)), json!(expected));
    }
}

#[test]
fn import_changes_neither_subproject_issues_nor_closed_issues_without_id() {
    let redmine = start_with_plan(
        "child = project('plans-child', 'Child', { User.find(5) => Role.find_by!(name: 'Manager') }, parent: plans)
         add[nil, nil, 8, subject: 'Design', home: child, custom_field_values: { 2 => 'K1' }]
         add[nil, nil, 8, subject: 'Review', status_id: 5]; add[nil, nil, 8, subject: 'Pilot', status_id: 6]",
    );
    let mut mcp = redmine.start_mcp("manager");
    let error = mcp.expect_tool_error(
        "import_issues",
        add_apply_flag(build_import_arguments("Task,Hours\nReview,4\nPilot,4")),
        "give the row its id",
    );
    assert_eq!(get_error_locations(&error), ["row 2", "row 3"]);
    let keyed = merge_json(build_import_arguments("顧客,Task\nK1,Other work"), json!({"key": "顧客"}));
    assert_eq!(extract_import_counts(&mcp.call_tool("import_issues", keyed)), json!([1, 0, 0, 2]));
    let text = "Issue ID,Task,Hours\n,Design,40\n14002,Review,4\n,Pilot,8";
    assert_eq!(
        extract_import_counts(&mcp.call_tool("import_issues", add_apply_flag(build_import_arguments(text)))),
        json!([1, 1, 1, 0])
    );
    assert_eq!(
        extract_column(&fetch_stored_issues(&mut mcp, "estimated_hours"), "estimated_hours"),
        json!([8, 4, 8, 40])
    );
}

#[test]
fn import_requires_confirmation_when_row_is_probably_renamed_or_moved() {
    let redmine = start_with_plan("");
    let mut mcp = redmine.start_mcp("manager");
    mcp.call_tool(
        "import_issues",
        add_apply_flag(build_import_arguments(
            "WBS,Task,Hours\n1,Design,40\n2,Build,\n2.1,API,8\n2.2,画面,16\n2.3,Manual,3",
        )),
    );
    let writes = redmine.count_requests("P");
    let text = "WBS,Task,Hours\n1,Detailed design,40\n2,Implementation,\n2.1,API,8\n2.2,画面の実装,20\n3,Manual,3\n4,Launch,1";
    let error = mcp.expect_tool_error(
        "import_issues",
        add_apply_flag(build_import_arguments(text)),
        "is probably #14001 \"Design\"",
    );
    assert_eq!(redmine.count_requests("P"), writes);
    let renames = &error["details"]["renames"];
    assert_eq!(*renames, json!({"14001": true, "14002": true, "14004": true, "14005": true}));

    let rejected = merge_json(renames.clone(), json!({"14001": false}));
    assert_eq!(
        extract_import_counts(&mcp.call_tool(
            "import_issues",
            merge_json(build_import_arguments(text), json!({"renames": rejected}))
        )),
        json!([2, 3, 1, 1])
    );
    let result = mcp.call_tool(
        "import_issues",
        add_apply_flag(merge_json(build_import_arguments(text), json!({"renames": renames}))),
    );
    assert_eq!(extract_import_counts(&result), json!([1, 4, 1, 0]));
    assert_eq!(
        extract_column(&fetch_stored_issues(&mut mcp, "parent_id"), "parent_id"),
        json!([null, null, 14_002, 14_002, null, null])
    );
    assert_eq!(
        extract_import_counts(&mcp.call_tool("import_issues", build_import_arguments(text))),
        json!([0, 0, 6, 0])
    );

    // One row beside many other issues is an addition, although its estimate equals another's.
    assert_eq!(
        mcp.call_tool("import_issues", build_import_arguments("Task,Hours\nTraining,40"))["created"],
        1
    );
    mcp.expect_tool_error(
        "import_issues",
        merge_json(build_import_arguments(text), json!({"renames": {"Design": true}})),
        "`renames` maps",
    );
}

#[test]
fn import_reports_old_dates_when_first_subtask_erases_them() {
    let redmine = start_with_plan("add[3, 14, subject: 'Phase']");
    let mut mcp = redmine.start_mcp("manager");
    let text =
        "WBS,Task,Start,Due\n1,Phase,,\n1.1,Step,,\n2,Later,2031-04-01,2031-04-30\n2.1,Part,2031-04-01,";
    let expected = json!([
        {"row": 2, "id": 14_001, "start_date": "2031-03-03", "due_date": "2031-03-14"},
        {"row": 4, "due_date": "2031-04-30"},
    ]);
    assert_eq!(mcp.call_tool("import_issues", build_import_arguments(text))["erased_parent_dates"], expected);
    let result = mcp.call_tool("import_issues", add_apply_flag(build_import_arguments(text)));
    assert_eq!(result["erased_parent_dates"], expected);
    assert_eq!(
        result["rescheduled"],
        json!([{"id": 14_001, "old_start_date": "2031-03-03", "old_due_date": "2031-03-14"}])
    );
}

#[test]
fn import_clears_link_dates_when_repeated_after_interruption() {
    // Every write after the first, the second and the third link fails once.
    let link_count = AtomicUsize::new(0);
    let failed_at = AtomicUsize::new(0);
    let redmine = TestRedmine::start_with_interceptor(move |request, upstream| {
        let links = link_count.load(Ordering::SeqCst);
        if request.method != "GET" && failed_at.swap(links, Ordering::SeqCst) < links {
            return Response::new(403, "").into();
        }
        link_count.fetch_add(usize::from(request.target.ends_with("/relations.json")), Ordering::SeqCst);
        upstream(request).into()
    });
    redmine.run_ruby(&format!("{RUBY_PLAN_HELPERS}{RUBY_TEAM_SETUP}"));
    let mut mcp = redmine.start_mcp("manager");
    let text =
        "WBS,Task,Start,Due,After\n1,A,2031-03-03,2031-03-04,\n2,B,,,1\n3,C,,,2\n3.1,D,,,\n4,E,,2031-03-28,3";
    for _ in 0..3 {
        let error = mcp.expect_tool_error(
            "import_issues",
            add_apply_flag(build_import_arguments(text)),
            "import again",
        );
        assert!(!error.to_string().contains("othing was written"), "{error}");
    }
    mcp.call_tool("import_issues", add_apply_flag(build_import_arguments(text)));
    let rows = fetch_stored_issues(&mut mcp, "start_date,due_date");
    assert_eq!(extract_column(&rows, "start_date"), json!(["2031-03-03", null, null, null, null]));
    assert_eq!(extract_column(&rows, "due_date"), json!(["2031-03-04", null, null, null, "2031-03-28"]));

    // A one-day task that a user has dated keeps its dates.
    mcp.call_tool(
        "update_issue",
        json!({"id": 14_002, "start_date": "2031-03-05", "due_date": "2031-03-05"}),
    );
    let preview = mcp.call_tool("import_issues", build_import_arguments(text));
    assert!(
        !extract_column(&preview["data"], "id").as_array().unwrap().contains(&json!(14_002)),
        "{preview}"
    );
}

#[test]
fn import_writes_nothing_when_redmine_would_refuse_a_later_row() {
    let redmine = start_with_plan(
        "plans.issue_custom_fields << IssueCustomField.find_by!(name: 'Platforms')
         IssueCustomField.find(2).update!(regexp: '^[A-Z]+$')
         WorkflowPermission.create!(tracker_id: 2, role_id: 3, old_status_id: 1, field_name: 'parent_issue_id', rule: 'required')",
    );
    let mut mcp = redmine.start_mcp("manager");
    let text = "WBS,Task,Tracker,Platforms,顧客\n1,A,Bug,Web,ACME\n1.1,B,Feature,iOS,\n2,C,Bug,Symbian,\n3,D,Bug,,acme\n4,E,Feature,,";
    let error = mcp.expect_tool_error(
        "import_issues",
        add_apply_flag(build_import_arguments(text)),
        "Platforms is not included in the list.",
    );
    assert_eq!(get_error_locations(&error), ["row 4", "row 5", "row 6"]);
    assert_eq!(mcp.call_tool("search_issues", json!({"project_id": "plans"}))["total_count"], 0);
}

#[test]
fn import_message_does_not_deny_stored_rows_when_later_step_is_refused() {
    let redmine = start_with_plan("WorkflowTransition.where(new_status_id: 3).delete_all");
    let mut mcp = redmine.start_mcp("manager");
    let error = mcp.expect_tool_error(
        "import_issues",
        add_apply_flag(build_import_arguments("Task,Status\nA,Resolved\nB,Resolved")),
        "2 of 2 issues were created",
    );
    assert!(!error.to_string().to_lowercase().contains("nothing was written"), "{error}");
}

#[test]
fn apply_writes_nothing_when_plan_hash_differs() {
    let redmine = start_with_plan("2.times { |n| add[3, 7, 40, assigned_to_id: 6, subject: \"Work #{n}\"] }");
    let mut mcp = super::scheduling::start_mcp_on_march_3(&redmine, "manager");
    for (tool, arguments, edit) in [
        ("schedule_issues", json!({"project_id": "plans"}), "due_date: '2031-03-10'"),
        ("import_issues", build_import_arguments("Task,Hours\nWork 1,8"), "estimated_hours: 30"),
    ] {
        let old_hash = mcp.call_tool(tool, arguments.clone())["plan_hash"].take();
        redmine.run_ruby(&format!("Issue.find(14_002).update!({edit})"));
        let write_count = redmine.count_requests("P");
        let arguments = add_apply_flag(arguments);
        let error = mcp.expect_tool_error(
            tool,
            merge_json(arguments.clone(), json!({"expected_plan_hash": old_hash})),
            "Preview again",
        );
        assert_eq!(
            (select_fields(&error, ["category"]), redmine.count_requests("P")),
            (json!(["conflict"]), write_count)
        );
        let hash =
            mcp.call_tool(tool, merge_json(arguments.clone(), json!({"apply": false})))["plan_hash"].take();
        assert_eq!(
            mcp.call_tool(tool, merge_json(arguments, json!({"expected_plan_hash": hash})))["plan_hash"],
            hash
        );
        assert_eq!(redmine.count_requests("P"), write_count + 1);
    }
}

#[test]
fn import_writes_no_question_marks_when_export_encoding_lacks_characters() {
    let redmine = start_with_plan(
        "add[nil, nil, 8, subject: '画面設計', description: \"café\\r\\n10〜20\"]; %w[Login Logout].each { |name| add[nil, nil, subject: name] }",
    );
    let mut mcp = redmine.start_mcp("manager");
    let text = "#,Subject,Hours,Description\n14001,????,12,\"café\n10?20\"\n14002,Login,,\n14003,Logout,,";
    let preview = mcp.call_tool("import_issues", build_import_arguments(text));
    assert_eq!(preview["data"][0]["changed"], json!({"estimated_hours": {"from": 8, "to": 12}}));
    mcp.expect_tool_error(
        "import_issues",
        build_import_arguments(&text.replace("????", "???? v2")),
        "as UTF-8",
    );
}

#[test]
fn import_reports_conflict_when_row_would_undo_change_without_journal_or_update() {
    let redmine = start_with_plan(
        "travel_to Time.utc(2026, 6, 10, 9, 7)
         parent = add[nil, nil, subject: 'Phase']
         subtask = add[3, 7, subject: 'Step', parent_issue_id: parent.id]
         link(parent, 'precedes', add[10, 10, subject: 'Moved'])
         Issue.find(14_003).init_journal(User.find(5), 'Planned').save!
         relation = link(add[3, 3, subject: 'First'], 'precedes', add[4, 4, subject: 'Detached'])
         travel_to Time.utc(2026, 6, 13, 9, 30)
         Issue.find(subtask.id).update!(due_date: day[4])
         IssueRelation.find(relation.id).tap { |stored| stored.init_journals(User.find(6)) }.destroy",
    );
    let text = "#,Subject,Start,Due,After,Updated\n14003,Moved,2031-03-10,2031-03-10,,6/10/26 18:07\n\
                14005,Detached,,,#14004,26/06/10 18:07";
    let error = redmine.start_mcp("manager").expect_tool_error(
        "import_issues",
        build_import_arguments(text),
        "after this row",
    );
    assert_eq!(get_error_locations(&error), ["row 2", "row 3"]);
}

#[test]
fn import_distinguishes_issue_moved_in_redmine_from_unrelated_row() {
    let redmine = start_with_plan(
        "add[nil, nil, 8, subject: 'Salary review', is_private: true, parent_issue_id: add[nil, nil, subject: 'HR'].id]
         add[nil, nil, 8, subject: 'Office']",
    );
    let mut mcp = redmine.start_mcp("manager");
    let text = "Subject,Parent,Hours\nOffice,,\nSalary review,Office,8";
    mcp.expect_tool_error("import_issues", build_import_arguments(text), "is probably #14002");
    let unrelated = build_import_arguments("Subject,Hours\nBuy a printer,8\nOrder paper,1");
    assert_eq!(mcp.call_tool("import_issues", unrelated)["created"], 2);
}

#[test]
fn import_creates_private_issue_when_its_grandparent_becomes_private() {
    let redmine =
        start_with_plan("add[nil, nil, subject: 'Old', parent_issue_id: add[nil, nil, subject: 'Audit'].id]");
    let text = "WBS,Task,Private\n1,Audit,yes\n1.1,Old,\n1.1.1,New,";
    let preview = redmine.start_mcp("manager").call_tool("import_issues", build_import_arguments(text));
    assert_eq!(select_fields(&preview["data"][1], ["subject", "is_private"]), json!(["New", true]));
}
