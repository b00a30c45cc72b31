//! Changing whether an existing note is private.

use serde_json::{Value, json};

use crate::support::process::McpClient;
use crate::support::redmine::TestRedmine;
use crate::{build_march_dates, create_issue, merge_json, select_fields};

fn get_first_note(mcp: &mut McpClient, id: u64) -> Value {
    mcp.call_tool("get_issue", json!({"id": id}))["notes"][0].take()
}

#[test]
fn update_issue_publishes_private_note_only_when_private_notes_is_in_clear() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let id = create_issue(&mut mcp, "Noted", json!({}));
    mcp.call_tool("update_issue", json!({"id": id, "notes": "Draft", "private_notes": true}));
    let correction = json!({"id": id, "note_id": get_first_note(&mut mcp, id)["id"], "notes": "Final"});

    let result =
        mcp.call_tool("update_issue", merge_json(correction.clone(), json!({"private_notes": null})));
    assert_eq!(select_fields(&result, ["private", "ignored"]), json!([true, null]));
    let result =
        mcp.call_tool("update_issue", merge_json(correction.clone(), json!({"private_notes": false})));
    assert!(result["ignored"].as_str().unwrap().contains(r#"add clear=["private_notes"]"#), "{result}");
    assert_eq!(get_first_note(&mut mcp, id)["private"], true);

    mcp.expect_tool_error(
        "update_issue",
        merge_json(correction.clone(), json!({"clear": ["due_date"]})),
        "no other change",
    );
    let publication = merge_json(correction, json!({"clear": ["private_notes"], "private_notes": false}));
    mcp.expect_tool_error(
        "update_issue",
        merge_json(publication.clone(), json!({"private_notes": true})),
        "contradicts",
    );
    let result = mcp.call_tool("update_issue", publication);
    assert_eq!(
        select_fields(&result, ["private", "changed/private_notes", "ignored"]),
        json!([false, {"from": true, "to": false}, null])
    );
    assert_eq!(get_first_note(&mut redmine.start_mcp("reporter"), id)["notes"], "Final");
}

#[test]
fn update_issue_refuses_to_make_note_private_when_journal_has_field_changes() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let id = create_issue(&mut mcp, "Delayed", build_march_dates(3, 4));
    mcp.call_tool("update_issue", json!({"id": id, "due_date": "2031-03-18", "notes": "Supplier is late"}));
    let correction = json!({"id": id, "note_id": get_first_note(&mut mcp, id)["id"], "notes": "Delayed"});
    for dry_run in [true, false] {
        let arguments = merge_json(correction.clone(), json!({"private_notes": true, "dry_run": dry_run}));
        mcp.expect_tool_error("update_issue", arguments, "its journal also records changes (due_date)");
    }
    assert_eq!(redmine.count_requests("PUT /journals"), 0);
    assert_eq!(mcp.call_tool("update_issue", correction)["private"], false);
}
