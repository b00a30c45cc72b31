//! Every filter is applied, and a scan is either complete or fails.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::process::McpClient;
use crate::support::redmine::TestRedmine;
use crate::{create_issue, merge_json, select_fields};

#[track_caller]
fn assert_search_ids(mcp: &mut McpClient, filters: Value, ids: &[u64]) {
    assert_eq!(
        super::search_issue_ids(mcp, merge_json(json!({"project_id": 1, "sort": "id"}), filters.clone())),
        json!(ids),
        "{filters}"
    );
}

#[test]
fn search_issues_accepts_multiple_values_none_and_negation() {
    let redmine = TestRedmine::new();
    let mcp = &mut redmine.start_mcp("developer");
    assert_search_ids(mcp, json!({"tracker_id": "bug,support"}), &[7, 8, 9, 10]);
    assert_search_ids(mcp, json!({"tracker_id": ["!feature", "!bug"]}), &[9]);
    assert_search_ids(mcp, json!({"tracker_id": "none"}), &[]);
    assert_search_ids(mcp, json!({"assignee": "none"}), &[2, 8, 9]);
    assert_search_ids(mcp, json!({"assignee": "me,none"}), &[2, 3, 4, 7, 8, 9]);
    assert_search_ids(mcp, json!({"assignee": "!me,!none"}), &[5, 6, 10]);
    assert_search_ids(mcp, json!({"status": "open,!new"}), &[3]);
    assert_search_ids(mcp, json!({"status": "closed"}), &[1]);
    assert_search_ids(mcp, json!({"version": "store release"}), &[10]);
    assert_search_ids(mcp, json!({"ids": "#1, 3,999"}), &[1, 3]);
    assert_search_ids(mcp, json!({"parent_id": 2}), &[3, 4]);
    assert_search_ids(mcp, json!({"parent_id": "!2", "tracker": "feature"}), &[1, 2, 5, 6]);
    assert_search_ids(
        mcp,
        json!({"project_id": "atlas,chores,!atlas-mobile", "tracker": "bug,chore"}),
        &[7, 8, 11],
    );
    mcp.expect_tool_error("search_issues", json!({"parent_id": 999}), "does not exist");
}

#[test]
fn search_issues_filters_by_date_and_time() {
    let redmine = TestRedmine::new();
    let mcp = &mut redmine.start_mcp("developer");
    assert_search_ids(mcp, json!({"due": "this_week"}), &[2, 4, 6]);
    assert_search_ids(mcp, json!({"due": "tomorrow"}), &[6]);
    assert_search_ids(mcp, json!({"due": "none"}), &[8, 9]);
    assert_search_ids(mcp, json!({"due": ["2026年6月10日", "2026/6/24.."]}), &[5, 7]);
    assert_search_ids(mcp, json!({"updated": "2026-06-16T17:59:59.5+09:00.."}), &[7]);
    assert_search_ids(mcp, json!({"closed": "2026-06-09"}), &[1]);
    // It was closed at 09:00 UTC, which is the 8th in Honolulu.
    let mcp = &mut McpClient::start_server(redmine.build_command("developer").env("TZ", "HST10"));
    assert_search_ids(mcp, json!({"closed": "2026-06-08"}), &[1]);
}

#[test]
fn search_issues_applies_filters_locally_when_redmine_ignores_them() {
    let redmine = TestRedmine::new();
    let mcp = &mut redmine.start_mcp("developer");
    assert_search_ids(mcp, json!({"custom_fields": {"顧客": "ACME"}}), &[7]);
    assert_search_ids(mcp, json!({"custom_fields": {"cf_1": "Minor"}}), &[8]);
    assert_search_ids(mcp, json!({"custom_fields": {"Severity": ["Minor", "Critical"]}}), &[7, 8]);
    assert_search_ids(mcp, json!({"project_id": null, "category_id": 1}), &[4]);
    // The project's only tracker has no due date, so Redmine offers no such filter.
    assert_search_ids(mcp, json!({"project_id": "chores", "due": "..today"}), &[]);
    assert_search_ids(mcp, json!({"saved_query_id": "open bugs", "priority": "high"}), &[8]);
    assert_search_ids(mcp, json!({"tracker": "bug", "sort": "severity:desc"}), &[8, 7, 10]);
    assert_search_ids(mcp, json!({"tracker": "bug", "sort": "-spent_hours,priority:desc,id"}), &[8, 7, 10]);
    assert_eq!(mcp.call_tool("search_issues", json!({"saved_query_id": "Open bugs"}))["total_count"], 3);
    mcp.expect_tool_error("search_issues", json!({"project_id": 1, "sort": "urgency"}), "Unknown field");
    mcp.expect_tool_error(
        "search_issues",
        json!({"project_id": 1, "custom_fields": {"Colour": "red"}}),
        "No custom field",
    );
    mcp.expect_tool_error(
        "search_issues",
        json!({"project_id": 1, "custom_fields": {"cf_99": "!red"}}),
        "No custom field",
    );
    mcp.expect_tool_error(
        "search_issues",
        json!({"project_id": 1, "watcher_id": "Rita Okafor"}),
        "view_issue_watchers",
    );
    assert_search_ids(&mut redmine.start_mcp("manager"), json!({"watcher_id": "Rita Okafor"}), &[7]);
}

#[test]
fn search_issues_matches_query_terms_literally() {
    let redmine = TestRedmine::new();
    let mcp = &mut redmine.start_mcp("developer");
    assert_search_ids(mcp, json!({"query": "*~"}), &[8]);
    assert_search_ids(mcp, json!({"query": "| subject!"}), &[8]);
    assert_search_ids(mcp, json!({"query": "100%"}), &[7]);
    assert_search_ids(mcp, json!({"query": "1_0"}), &[]);
    assert_search_ids(mcp, json!({"query": "ログイン　画面"}), &[4]);
    assert_search_ids(mcp, json!({"query": "ﾛｸﾞｲﾝ"}), &[4]);
    assert_search_ids(mcp, json!({"query": "harder", "tracker": "feature"}), &[3]);
    assert_search_ids(mcp, json!({"query": "harder", "tracker": "bug"}), &[]);
    assert_search_ids(mcp, json!({"query": "staging X"}), &[7]);
    assert_search_ids(mcp, json!({"query": "staging Z"}), &[]);
    assert_search_ids(mcp, json!({"query": "2"}), &[5, 9]);
    assert_search_ids(mcp, json!({"query": "crash when the password is empty"}), &[7]);
    assert_search_ids(mcp, json!({"query": "crash when the password is wrong"}), &[]);
    assert_eq!(
        mcp.expect_tool_error("search", json!({"query": "plan X"}), "would ignore")["details"]["ignored_words"],
        json!(["X"])
    );
}

#[test]
fn search_issues_group_totals_count_hours_once() {
    let redmine = TestRedmine::new();
    let totals = redmine
        .start_mcp("manager")
        .call_tool("search_issues", json!({"project_id": 1, "status": "all", "group_by": "version"}));
    assert_eq!(
        totals["data"][0],
        json!({"name": "Beta", "count": 5, "estimated_hours": 100, "spent_hours": 49})
    );
    assert_eq!(totals["total_issues"], 10);
}

/// Counts the first 150 issues of the project `big`, while `modify_page` edits the second page of each scan.
fn scan_with_modified_page(
    modify_page: impl Fn(usize, &mut Value) + Send + Sync + 'static,
) -> (Result<Value, Value>, usize) {
    let scan_count = AtomicUsize::new(0);
    let redmine = TestRedmine::start_with_interceptor(move |request, upstream| {
        match request.format_line().contains("offset=99&") {
            true => upstream(request)
                .edit_json(|page| modify_page(scan_count.fetch_add(1, Ordering::SeqCst), page))
                .into(),
            false => upstream(request).into(),
        }
    });
    let mut mcp = redmine.start_mcp("manager");
    let ids: Vec<u64> = (2001..=2150).collect();
    (
        mcp.try_call_tool("search_issues", json!({"ids": ids, "group_by": "project"})),
        redmine.count_requests("GET /issues.json"),
    )
}

/// One issue of the first page is deleted and a new one is added, so the count stays the same.
fn shift_page_rows(page: &mut Value) {
    let rows = page["issues"].as_array_mut().unwrap();
    let mut added = rows.remove(0);
    added["id"] = json!(99_999);
    rows.push(added);
}

#[test]
fn scan_restarts_when_rows_shift_between_pages() {
    let (result, request_count) = scan_with_modified_page(|scan_index, page| {
        if scan_index == 0 {
            shift_page_rows(page)
        }
    });
    assert_eq!((&result.unwrap()["total_issues"], request_count), (&json!(150), 4));
}

#[test]
fn scan_returns_conflict_when_rows_keep_shifting() {
    assert_eq!(
        scan_with_modified_page(|_, page| shift_page_rows(page)).0.unwrap_err()["category"],
        "conflict"
    );
}

#[test]
fn scan_returns_conflict_when_page_is_incomplete() {
    let (result, _) = scan_with_modified_page(|_, page| page["issues"].as_array_mut().unwrap().truncate(1));
    assert_eq!(result.unwrap_err()["category"], "conflict");
}

#[test]
fn scan_fails_after_first_page_when_count_exceeds_limit() {
    let redmine = TestRedmine::start_with_interceptor(|request, upstream| {
        match request.starts_with("GET /issues.json") {
            true => upstream(request).edit_json(|page| page["total_count"] = json!(50_001)).into(),
            false => upstream(request).into(),
        }
    });
    let mut mcp = redmine.start_mcp("manager");
    mcp.expect_tool_error("search_issues", json!({"project_id": 1, "group_by": "status"}), "at most 50000");
    assert_eq!(redmine.count_requests("GET /issues.json"), 2, "the count, and one page");
}

#[test]
fn scan_fails_early_when_it_would_exceed_deadline() {
    let redmine = TestRedmine::start_with_interceptor(|request, upstream| {
        match request.starts_with("GET /issues.json") {
            true => {
                std::thread::sleep(std::time::Duration::from_millis(100));
                upstream(request).edit_json(|page| page["total_count"] = json!(50_000)).into()
            }
            false => upstream(request).into(),
        }
    });
    let mut mcp = redmine.start_mcp("manager");
    let error = mcp.expect_tool_error(
        "search_issues",
        json!({"project_id": 1, "group_by": "created_on"}),
        "command line",
    );
    assert_eq!((&error["category"], redmine.count_requests("GET /issues.json")), (&json!("timeout"), 1));
}

#[test]
fn update_issue_detects_ignored_status_on_redmine_before_5_0() {
    let redmine = TestRedmine::start_with_interceptor(|request, upstream| {
        match request.starts_with("GET /issues/") {
            true => upstream(request).edit_json(|body| {
                body["issue"]["status"].as_object_mut().unwrap().remove("is_closed");
                body["issue"].as_object_mut().unwrap().remove("allowed_statuses");
            }),
            false => upstream(request),
        }
        .into()
    });
    let mut mcp = redmine.start_mcp("manager");
    let blocker_id = create_issue(&mut mcp, "Old blocker", json!({}));
    let blocked_id = create_issue(&mut mcp, "Old blocked", json!({}));
    crate::link_issues(&mut mcp, blocker_id, "blocks", blocked_id);
    // Without `allowed_statuses`, only the read-back can detect the ignored status.
    let error = mcp.expect_tool_error(
        "update_issue",
        json!({"id": blocked_id, "status": "closed"}),
        "did not store status",
    );
    assert_eq!(
        select_fields(&error, ["details/not_applied/status"]),
        json!([{"wanted": "Closed", "stored": "New"}])
    );
}
