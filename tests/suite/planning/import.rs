//! `import_issues`, into the project Plans.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::metrics::{RUBY_PLAN_HELPERS, RUBY_TEAM_SETUP, start_with_plan};
use super::scheduling::start_mcp_on_march_3;
use crate::support::http::{Request, Response, forward_request};
use crate::support::process::{McpClient, ProcessOutput};
use crate::support::recording::get_api_key;
use crate::support::redmine::TestRedmine;
use crate::{extract_column, merge_json, select_fields};

const WBS_CSV: &str = "\
WBS,作業名,担当,工数(人日),先行,備考
1,準備,,2.5,,
1.1,調査,山田 太郎,2,,急ぎ
1.2,報告,Rita Okafor,0.5,1.1,
2,移行,山田 太郎,3,1FS+1,
";

pub fn build_import_arguments(text: &str) -> Value {
    json!({"project_id": "plans", "text": text})
}

pub fn add_apply_flag(arguments: Value) -> Value {
    merge_json(arguments, json!({"apply": true}))
}

pub fn extract_import_counts(output: &Value) -> Value {
    select_fields(output, ["created", "changed", "unchanged", "missing"])
}

pub fn fetch_stored_issues(mcp: &mut McpClient, fields: &str) -> Value {
    mcp.call_tool(
        "search_issues",
        json!({"project_id": "plans", "status": "all", "sort": "id", "fields": fields}),
    )["data"]
        .take()
}

fn build_keyed_arguments(text: &str) -> Value {
    let key_arguments = json!({"columns": {"Code": "顧客"}, "key": "顧客", "parent_id": 14_001});
    add_apply_flag(merge_json(build_import_arguments(text), key_arguments))
}

fn preview_file(redmine: &TestRedmine, bytes: &[u8]) -> ProcessOutput {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("wbs.csv");
    std::fs::write(&path, bytes).unwrap();
    ProcessOutput::run_command(
        redmine.build_command("manager").args(["import_issues", "plans", "--file"]).arg(path),
    )
}

/// Some values of each previewed issue, and whether it has a parent.
fn preview_issue_values(redmine: &TestRedmine, bytes: &[u8]) -> Value {
    let output = preview_file(redmine, bytes).parse_json();
    let rows = output["data"].as_array().unwrap().iter();
    rows.map(|row| {
        json!([
            select_fields(row, ["subject", "assigned_to", "estimated_hours", "due_date"]),
            row["under"].is_string()
        ])
    })
    .collect()
}

#[test]
fn import_and_schedule_issues_build_leveled_plan_from_wbs() {
    let redmine = start_with_plan("");
    let mut mcp = start_mcp_on_march_3(&redmine, "developer");
    let preview = mcp.call_tool("import_issues", build_import_arguments(WBS_CSV));
    let columns = json!({"WBS": "row_key", "作業名": "subject", "担当": "assigned_to", "工数(人日)": "person_days", "先行": "predecessors", "備考": "ignored"});
    assert_eq!(
        select_fields(&preview, ["columns", "created", "links_added", "subtotal_rows"]),
        json!([columns, 4, 2, [2]])
    );
    assert_eq!(
        preview["data"][2],
        json!({"row": 4, "action": "create", "subject": "報告", "assigned_to": "Rita Okafor", "estimated_hours": 4, "under": "row 2", "after": ["row 3"]})
    );
    assert_eq!(redmine.count_requests("POST"), 0);
    assert_eq!(
        extract_column(
            &mcp.call_tool("import_issues", add_apply_flag(build_import_arguments(WBS_CSV)))["data"],
            "id"
        ),
        json!([14_001, 14_002, 14_003, 14_004])
    );
    assert_eq!(
        extract_column(&fetch_stored_issues(&mut mcp, "start_date"), "start_date"),
        json!([null, null, null, null])
    );

    assert_eq!(
        mcp.call_tool("schedule_issues", add_apply_flag(json!({"project_id": "plans"})))["finish_after"],
        "2031-03-11"
    );
    let writes = redmine.count_requests("P");
    assert_eq!(
        extract_import_counts(
            &mcp.call_tool("import_issues", add_apply_flag(build_import_arguments(WBS_CSV)))
        ),
        json!([0, 0, 4, 0])
    );
    assert_eq!(redmine.count_requests("P"), writes);

    // One estimate changes, one assignee is blank, a row goes and a row comes.
    let revised = WBS_CSV
        .replace("調査,山田 太郎,2", "調査,,1")
        .replace("2.5", "")
        .replace("2,移行,山田 太郎,3,1FS+1", "1.3,承認,,,");
    let output = mcp.call_tool("import_issues", add_apply_flag(build_import_arguments(&revised)));
    assert_eq!(
        (extract_import_counts(&output), &output["data"][0]["changed"]),
        (json!([1, 1, 2, 1]), &json!({"estimated_hours": {"from": 16, "to": 8}}))
    );
    assert_eq!(
        fetch_stored_issues(&mut mcp, "assigned_to,due_date")[1],
        json!({"id": 14_002, "assigned_to": "太郎 山田", "due_date": "2031-03-04"})
    );
}

#[test]
fn import_parses_same_issues_from_all_encodings_and_layouts() {
    let redmine = start_with_plan("");
    let csv = "No,題名,担当者,予定工数,期日\n1,設計,,,\n1.1,画面の設計,山田 太郎,12,2031-03-07\n1.2,帳票,Rita Okafor,4,2031-03-14\n";
    let expected = preview_issue_values(&redmine, csv.as_bytes());
    assert_eq!(expected[1], json!([["画面の設計", "太郎 山田", 12, "2031-03-07"], true]));
    let utf16: Vec<u8> =
        format!("\u{feff}{}", csv.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [
        encoding_rs::SHIFT_JIS.encode(&csv.replace('\n', "\r\n")).0.to_vec(),
        utf16,
        format!("\u{feff}工程表,,\n\n,,\n{csv},合計,,16,\n※ 仮の予定\n").into(),
        format!("sep=;\r{}", csv.replace(',', ";").replace('\n', "\r").replace(";12;", ";12,0;")).into(),
        csv.replace("12", "１２ｈ").replace("2031-03-07", "2031/3/7(金)").replace("山田 太郎", "山田太郎").replace(",,,", ",-,-,未定").into(),
        "Task,Parent,Owner,Effort (days),Due\n設計,,,,\n画面の設計,設計,developer,1.5,03/07/2031\n帳票,設計,reporter,0.5,03/14/2031".into(),
        "Level,Task,Owner,Hours,Finish\n1,設計\n2,画面の設計,developer,12,7 Mar 2031\n2,帳票,reporter,4:00,\"March 14, 2031\"".into(),
        "中項目,大項目,担当,予定工数,期日\n,設計\n画面の設計,,developer,1.2E+01,2031/3/7\n帳票,,reporter,4,2031/3/14\n```".into(),
        "単位：人日\nNo,題名,担当,実績,,予定,\n,,,工数,終了日,工数,終了日\n1,設計\n1.1,画面の設計,developer,9,2031/4/1,1.5,2031/3/7\n\
         1.2,帳票,reporter,,,0.5,2031/3/14\n,設計 計,,,,2\n3,以上".into(),
        "単　位：人日換算\nNo,題名,担当,予定工数,期日\n1,設計\n1.1,画面の設計,developer,1.5,2031/3/7\n1.2,帳票,reporter,0.5,2031/3/14".into(),
        format!("Business Unit: Design\n単位：日本円\n{csv}").into(),
        "大項目,中項目,小項目,担当,予定工数,期日\n設計,画面の設計,-,developer,12,2031/3/7\n,-,帳票,reporter,4,2031/3/14".into(),
        "大項目,中項目,担当,予定工数(h),終了日\n設計,,,,\n設計,画面の設計,developer,12,2031/3/7\n〃,帳票,reporter,4,2031/3/14".into(),
    ] {
        assert_eq!(preview_issue_values(&redmine, &bytes), expected, "{}", String::from_utf8_lossy(&bytes));
    }
    for (bytes, expected_message) in [
        (&b"PK\x03\x04"[..], "workbook"),
        (b"a,b\n1,2", "No row names"),
        (b"Task,Hours\n\"Open,1\nNext,2\n", "never closed"),
        (b"Task,Title\na,b", "both mean subject"),
        (format!("Task\n{}", "a\n".repeat(10_001)).as_bytes(), "10000 rows"),
        (format!("Task\na{}x", ",".repeat(200_000)).as_bytes(), "500 columns"),
    ] {
        assert!(
            preview_file(&redmine, bytes).expect_error(1)["message"]
                .as_str()
                .unwrap()
                .contains(expected_message),
            "{expected_message}"
        );
    }
}

#[test]
fn import_reports_all_errors_with_row_and_column() {
    let redmine = start_with_plan("version[7, status: 'locked']");
    let text = "Title\n\nWBS,Task,Owner,Effort,Start,Due,After,Version\n\
                1,A,Yamada,3,2031-03-03,2031-03-07,,\n\
                2,B,,,2031-03-05,03/04/2031,1,\n\
                3,C,,,,,9,V7\n\
                3,D,,,2031-03-05,2031-03-04,,\n\
                4.1,,Rita Okafor,,,,,\n";
    let mut mcp = redmine.start_mcp("manager");
    let error = mcp.expect_tool_error(
        "import_issues",
        add_apply_flag(build_import_arguments(text)),
        "nothing was written",
    );
    let locations: Vec<&str> = error["details"]["faults"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["at"][0].as_str().unwrap())
        .collect();
    let expected = "row 4, Owner|row 4, Effort|row 5, Start|row 5, Due|row 6, After|row 7, WBS|row 7, Due|row 8, WBS|row 8, Task|row 6";
    assert_eq!(locations.join("|"), expected);
    mcp.expect_tool_error("import_issues", build_import_arguments("No,Task,After\n1,A,2\n2,B,1"), "cycle");
    mcp.expect_tool_error("import_issues", build_import_arguments("Task\nTwin\ntwin"), "same subject");
    mcp.expect_tool_error(
        "import_issues",
        merge_json(build_import_arguments("Task\nA"), json!({"columns": {"Tsak": "subject"}})),
        "Did you mean \"Task\"",
    );
    mcp.expect_tool_error(
        "import_issues",
        merge_json(build_import_arguments("Task,Cost\nA,1"), json!({"columns": {"Cost": 12}})),
        "field in `columns`",
    );
    mcp.expect_tool_error(
        "import_issues",
        json!({"project_id": 1, "text": "#,Task\n1,Mine\n2,Own"}),
        "id or row_key",
    );
    mcp.expect_tool_error("import_issues", json!({"project_id": 1, "file": "/etc/hostname"}), "--files");
    redmine.start_mcp("reporter").expect_tool_error(
        "import_issues",
        json!({"project_id": 3, "text": WBS_CSV}),
        "manage_subtasks",
    );
    assert_eq!(redmine.count_requests("P"), 0);
}

#[test]
fn import_keeps_dates_statuses_and_keys_despite_redmine_side_effects() {
    let redmine = start_with_plan("add[nil, nil, is_private: true]");
    let mut mcp = redmine.start_mcp("manager");
    let text = "Code,Task,Start,Due,After,Status\nK1,A,2031-03-03,2031-03-04,,Resolved\nK2,B,2031-03-17,2031-03-18,K1,In Progress\nK3,C,,,K2,Closed\n";
    mcp.call_tool("import_issues", build_keyed_arguments(text));
    let rows = fetch_stored_issues(&mut mcp, "start_date,status,is_private");
    assert_eq!(extract_column(&rows, "start_date"), json!(["2031-03-03", "2031-03-03", "2031-03-17", null]));
    assert_eq!(extract_column(&rows, "status"), json!(["New", "Resolved", "In Progress", "Closed"]));
    assert_eq!(extract_column(&rows, "is_private"), json!([true, true, true, true]));

    let output = mcp.call_tool(
        "import_issues",
        build_keyed_arguments(&text.replace("A,2031-03-03,2031-03-04", "Renamed,2031-03-03,2031-03-05")),
    );
    assert_eq!(extract_import_counts(&output), json!([0, 1, 2, 0]));
    assert_eq!(
        extract_column(&fetch_stored_issues(&mut mcp, "due_date"), "due_date"),
        json!(["2031-03-18", "2031-03-05", "2031-03-18", null])
    );
}

#[test]
fn reimport_validates_dates_of_rescheduled_successors() {
    let redmine = start_with_plan("Setting.parent_issue_dates = 'independent'");
    let mut mcp = redmine.start_mcp("manager");
    let text = "WBS,Task,Start,Due,After,Hours\n1,A,2031-03-03,2031-03-04,,8\n2,B,2031-03-05,2031-03-06,1,\n3,C,2031-03-10,2031-03-14,2,\n3.1,D\n";
    mcp.call_tool("import_issues", add_apply_flag(build_import_arguments(text)));
    assert_eq!(fetch_stored_issues(&mut mcp, "start_date")[2]["start_date"], "2031-03-10");
    let delayed = text.replace("2031-03-05,2031-03-06,1", ",,1FS+2");
    mcp.expect_tool_error(
        "import_issues",
        build_import_arguments(&delayed),
        "row 4, Start (nothing was written): Redmine would refuse this start",
    );

    let split = format!("{}1.1,A1,,,,6\n1.2,A2,,,,6\n", text.replace(",,8", ",,12"));
    mcp.call_tool("import_issues", add_apply_flag(build_import_arguments(&split)));
    assert_eq!(
        extract_column(&fetch_stored_issues(&mut mcp, "estimated_hours"), "estimated_hours"),
        json!([null, null, null, null, 6, 6])
    );
    mcp.expect_tool_error("import_issues", build_import_arguments("Task,Progress\nE,1\nF,0"), "1% or 100%");
}

#[test]
fn import_completes_when_repeated_after_interruption() {
    let posts = AtomicUsize::new(0);
    let redmine = TestRedmine::start_with_interceptor(move |request, upstream| {
        let is_refused = request.starts_with("POST") && posts.fetch_add(1, Ordering::SeqCst) == 2;
        if is_refused { Response::new(403, "") } else { upstream(request) }.into()
    });
    redmine.run_ruby(&format!("{RUBY_PLAN_HELPERS}{RUBY_TEAM_SETUP}"));
    let mut mcp = redmine.start_mcp("manager");
    mcp.expect_tool_error(
        "import_issues",
        add_apply_flag(build_import_arguments(WBS_CSV)),
        "2 of 4 issues were created, and 0 links or changes stored. Row 4",
    );
    assert_eq!(
        extract_import_counts(
            &mcp.call_tool("import_issues", add_apply_flag(build_import_arguments(WBS_CSV)))
        ),
        json!([2, 0, 2, 0])
    );
    assert_eq!(
        extract_import_counts(&mcp.call_tool("import_issues", build_import_arguments(WBS_CSV))),
        json!([0, 0, 4, 0])
    );
}

#[test]
fn import_of_redmine_export_changes_nothing_or_copies_to_other_project() {
    let redmine = start_with_plan("");
    let mut mcp = redmine.start_mcp("manager");
    for language in ["en", "ja"] {
        redmine.run_ruby(&format!("User.find(5).update_columns(language: '{language}')"));
        let target =
            "/projects/atlas/issues.csv?set_filter=1&f[]=&c[]=all_inline&c[]=description&encoding=UTF-8"
                .into();
        let headers = vec![("x-redmine-api-key".into(), get_api_key("manager"))];
        let export = forward_request(
            &redmine.server.get_url(),
            &Request { method: "GET".into(), target, headers, body: vec![] },
        );
        let text = String::from_utf8(export.body).unwrap();
        assert_eq!(
            extract_import_counts(&mcp.call_tool("import_issues", json!({"project_id": 1, "text": text}))),
            json!([0, 0, 10, 0]),
            "{language}"
        );

        let lacking = if language == "en" {
            json!({"Target version": null, "Category": null})
        } else {
            json!({"対象バージョン": null, "カテゴリ": null})
        };
        let copy = mcp.call_tool(
            "import_issues",
            add_apply_flag(merge_json(build_import_arguments(&text), json!({"columns": lacking}))),
        );
        let expected = if language == "en" { json!([10, 0, 3]) } else { json!([0, 0, 0]) };
        assert_eq!(select_fields(&copy, ["created", "changed", "links_added"]), expected, "{copy}");
    }
}

#[test]
fn import_keeps_cells_that_resemble_totals_blanks_or_numbers() {
    let redmine = start_with_plan(
        "IssueCustomField.find_by!(name: 'Severity').update!(possible_values: %w[なし あり])",
    );
    let mut mcp = redmine.start_mcp("manager");
    let text = "大項目,中項目,Severity,顧客\n調査,,,\n設　計,,,\n,画面,なし,1.1\n合　計,,,\n";
    mcp.call_tool("import_issues", add_apply_flag(build_import_arguments(text)));
    assert_eq!(
        extract_import_counts(&mcp.call_tool(
            "import_issues",
            add_apply_flag(build_import_arguments(&text.replace("1.1", "1.10")))
        )),
        json!([0, 1, 2, 0])
    );
    assert_eq!(
        fetch_stored_issues(&mut mcp, "parent_id,Severity,顧客")[2],
        json!({"id": 14_003, "parent_id": 14_002, "Severity": "なし", "顧客": "1.10"})
    );
}

#[test]
fn reimport_accepts_renumbered_rows_and_predicts_redmine_errors() {
    let redmine = start_with_plan(
        "a, b = add[3, 7, subject: 'A', custom_field_values: { 2 => '1.2' }], add[3, 4, subject: 'B']
         link(a, 'relates', b); add[3, 4, subject: 'Over', status_id: 5]; add[3, 4, subject: 'C']",
    );
    let mut mcp = redmine.start_mcp("manager");
    let renumbered = merge_json(
        build_import_arguments("id,WBS,Task\n,1.2,New\n14001,1.3,A"),
        json!({"columns": {"WBS": "顧客", "id": "id"}, "key": "顧客"}),
    );
    let copied_row =
        merge_json(renumbered.clone(), build_import_arguments("id,WBS,Task\n14001,,A\n,1.2,New"));
    mcp.expect_tool_error("import_issues", copied_row, "which another row is");
    assert_eq!(extract_import_counts(&mcp.call_tool("import_issues", renumbered)), json!([1, 1, 0, 3]));
    let with_ids = merge_json(
        build_import_arguments("id,WBS,Task\n14001,1.1,A\n14002,1.2,B"),
        json!({"columns": {"id": "id"}}),
    );
    assert_eq!(extract_import_counts(&mcp.call_tool("import_issues", with_ids)), json!([0, 0, 2, 2]));
    mcp.expect_tool_error(
        "import_issues",
        build_import_arguments("Task,After\nA,\nB,A"),
        "already has a relates link",
    );
    mcp.expect_tool_error(
        "import_issues",
        build_import_arguments("Task,Parent\nOver,\nLate,Over"),
        "#14003 is closed",
    );
    assert_eq!(redmine.count_requests("P"), 0);

    let output = mcp.call_tool(
        "import_issues",
        add_apply_flag(build_import_arguments("Task,After,Owner\nA,,\nC,A,developer")),
    );
    assert_eq!(select_fields(&output["rescheduled"][0], ["id", "start_date"]), json!([14_004, "2031-03-10"]));
}

#[test]
fn import_preview_reports_fields_that_it_cannot_validate() {
    let redmine =
        start_with_plan("plans.issue_custom_fields << IssueCustomField.find_by!(name: 'Platforms')");
    let preview = redmine
        .start_mcp("manager")
        .call_tool("import_issues", build_import_arguments("Task,Platforms,Severity\nA,Web,Minor"));
    assert_eq!(
        preview["unavailable"],
        json!(["the format of Platforms, whose cells are checked only by `apply`, before its first write"])
    );
}
