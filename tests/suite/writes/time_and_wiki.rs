//! Logged time, wiki pages and search.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::live;
use crate::support::redmine::TestRedmine;
use crate::{count_json_bytes, create_issue, extract_column, merge_json, select_fields};

#[test]
fn time_totals_include_all_pages_and_descendants() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let weekly_totals =
        mcp.call_tool("get_time_entries", json!({"project_id": "small", "group_by": "week,activity"}));
    assert_eq!(select_fields(&weekly_totals, ["total_hours", "period"]), json!([65, "all"]));
    assert_eq!(
        weekly_totals["data"][0],
        json!({"name": "2026-06-08 / Design", "hours": 19.5, "week": "2026-06-08", "activity": "Design"})
    );
    assert_eq!(
        extract_column(
            &mcp.call_tool("get_time_entries", json!({"issue_id": 2, "group_by": "issue"}))["data"],
            "hours"
        ),
        json!([24, 1])
    );
    let current_user_entries =
        mcp.call_tool("get_time_entries", json!({"project_id": 1, "user_id": "me", "from": "2026-06-01"}));
    assert_eq!(
        (extract_column(&current_user_entries["data"], "hours"), &current_user_entries["users"]),
        (json!([1, 18]), &json!("Hanako Sato"))
    );
    mcp.expect_tool_error("get_time_entries", json!({"issue_id": 999}), "does not exist");
}

#[test]
fn get_time_entries_reports_unavailable_when_role_hides_time() {
    let totals = TestRedmine::new()
        .start_mcp("contractor")
        .call_tool("get_time_entries", json!({"project_id": "atlas-mobile", "group_by": "user"}));
    assert_eq!(
        select_fields(&totals, ["data", "unavailable"]),
        json!([[], ["some or all time in Atlas Mobile"]])
    );
}

#[test]
fn log_time_creates_and_updates_entry() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let id = create_issue(&mut mcp, "Timed", json!({}));
    let activity_error = mcp.expect_tool_error("log_time", json!({"issue_id": id, "hours": 1}), "Activity");
    assert_eq!(
        extract_column(&activity_error["details"]["activities"], "name"),
        json!(["Design", "Development"])
    );
    let entry = mcp.call_tool("log_time", json!({"project_id": "sandbox", "hours": "20m", "activity": "design", "custom_fields": {"billable": true}}));
    assert_eq!(select_fields(&entry, ["hours", "custom_fields/0/value"]), json!([0.33, "1"]));
    let corrected = mcp.call_tool(
        "log_time",
        json!({"entry_id": entry["id"], "issue_id": id, "hours": 2, "comments": "会議"}),
    );
    assert_eq!(
        select_fields(&corrected, ["id", "hours", "issue/id", "comments"]),
        json!([entry["id"], 2, id, "会議"])
    );
    mcp.expect_tool_error("log_time", json!({"project_id": "wiki-only", "hours": 1}), "module is off");
}

#[test]
fn log_time_accepts_hours_with_fractional_minutes() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    let entry =
        mcp.call_tool("log_time", json!({"project_id": "sandbox", "hours": 1.66, "activity": "design"}));
    // Redmine 6 rounds logged time to whole minutes.
    assert_eq!(entry["hours"], if live::get_major_version() >= 6 { 1.67 } else { 1.66 });
    assert_eq!(redmine.count_requests("POST"), 1);
}

#[test]
fn issue_writes_store_estimate_with_fractional_minutes() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    let created = mcp
        .call_tool("create_issue", json!({"project_id": 3, "subject": "Estimated", "estimated_hours": 1.66}));
    assert_eq!(created["estimated_hours"], 1.66);
    let id = create_issue(&mut mcp, "Estimated later", json!({}));
    assert_eq!(
        mcp.call_tool("update_issue", json!({"id": id, "estimated_hours": 1.66}))["estimated_hours"],
        1.66
    );
}

#[test]
fn wiki_page_is_stored_and_found_when_title_has_special_characters() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    for (input_title, stored_title) in [
        ("v1.2 notes", "V12_notes"),
        ("C# + C++", "C#_+_C++"),
        ("議事録 6/17", "議事録_617"),
        ("index", "Index"),
        ("100% & more?", "100%_&_more"),
    ] {
        let page = json!({"project_id": 3, "title": input_title});
        assert_eq!(
            mcp.call_tool("write_wiki_page", merge_json(page.clone(), json!({"text": input_title})))["title"],
            stored_title
        );
        assert_eq!(mcp.call_tool("get_wiki_page", page)["text"], input_title);
    }
    assert_eq!(
        mcp.call_tool("get_wiki_page", json!({"project_id": 1, "title": "old name"}))["title"],
        "New_name"
    );
    assert_eq!(
        extract_column(&mcp.call_tool("get_wiki_page", json!({"project_id": 1}))["data"], "parent"),
        json!([null, null, "Wiki"])
    );
    mcp.expect_tool_error("get_wiki_page", json!({"project_id": 1, "title": "Nowhere"}), "does not exist");
}

fn build_page_arguments(title: &str, overrides: Value) -> Value {
    merge_json(json!({"project_id": 3, "title": title}), overrides)
}

#[test]
fn write_wiki_page_keeps_parent_and_rejects_stale_version() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    for title in ["Mother", "Aunt"] {
        mcp.call_tool("write_wiki_page", build_page_arguments(title, json!({"text": "x"})));
    }
    mcp.call_tool(
        "write_wiki_page",
        build_page_arguments("Daughter", json!({"text": "one", "parent": "mother"})),
    );
    mcp.expect_tool_error(
        "write_wiki_page",
        build_page_arguments("Daughter", json!({"text": "two"})),
        "give its `version`",
    );
    let replaced = mcp.call_tool(
        "write_wiki_page",
        build_page_arguments("daughter", json!({"text": "two", "version": 1, "comments": "Why"})),
    );
    assert_eq!(select_fields(&replaced, ["version", "parent", "comments"]), json!([2, "Mother", "Why"]));
    assert_eq!(
        mcp.expect_tool_error(
            "write_wiki_page",
            build_page_arguments("Daughter", json!({"text": "three", "version": 1})),
            "now at version 2"
        )["code"],
        409
    );
    // A developer lacks `rename_wiki_pages`, so Redmine discards the new parent.
    mcp.expect_tool_error(
        "write_wiki_page",
        build_page_arguments("Daughter", json!({"parent": "Aunt"})),
        "rename_wiki_pages",
    );
    assert_eq!(
        mcp.call_tool("get_wiki_page", build_page_arguments("Daughter", json!({"version": 1})))["text"],
        "one"
    );
}

#[test]
fn write_wiki_page_reports_conflict_when_edited_concurrently() {
    let is_first = AtomicBool::new(true);
    let redmine = TestRedmine::start_with_interceptor(move |request, upstream| {
        if request.starts_with("PUT") && !is_first.swap(false, Ordering::SeqCst) {
            let mut concurrent_request = request.clone();
            concurrent_request.body = json!({"wiki_page": {"text": "Theirs"}}).to_string().into();
            upstream(&concurrent_request);
        }
        upstream(request).into()
    });
    let mut mcp = redmine.start_mcp("developer");
    mcp.call_tool("write_wiki_page", build_page_arguments("Race", json!({"text": "Old"})));
    assert_eq!(
        mcp.expect_tool_error(
            "write_wiki_page",
            build_page_arguments("Race", json!({"edits": [{"find": "Old", "replace": "Mine"}]})),
            "Someone else"
        )["category"],
        "conflict"
    );
    assert_eq!(mcp.call_tool("get_wiki_page", build_page_arguments("Race", json!({})))["text"], "Theirs");
}

#[test]
fn long_wiki_page_is_paginated_and_searchable() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("reporter");
    let mut text = String::new();
    let mut offset = json!(0);
    while !offset.is_null() {
        let mut part =
            mcp.call_tool("get_wiki_page", json!({"project_id": 1, "title": "運用手順", "offset": offset}));
        assert!(count_json_bytes(&part) <= 10_000 && part["partial"] == true);
        text += part["text"].as_str().unwrap();
        offset = part["next_offset"].take();
    }
    assert_eq!(text.lines().count(), 602);

    let hits = mcp.call_tool("search", json!({"query": "staging　server", "project_id": "atlas"}));
    assert_eq!(extract_column(&hits["data"], "type"), json!(["wiki", "news", "issue"]));
    assert_eq!(select_fields(&hits["data"][0], ["project", "title"]), json!(["atlas", "運用手順"]));
    assert_eq!(
        mcp.call_tool("search", json!({"query": "ｓｔａｇｉｎｇ", "types": "news"}))["total_count"],
        1
    );
}
