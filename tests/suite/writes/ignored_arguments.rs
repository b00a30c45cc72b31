//! Null and blank values in `update_issue`: they erase nothing, and the result names them.

use serde_json::{Value, json};

use crate::support::process::ProcessOutput;
use crate::support::redmine::TestRedmine;
use crate::{build_march_dates, count_json_bytes, create_issue, merge_json, select_fields};

const CLEARABLE_FIELDS: [&str; 8] = [
    "assigned_to",
    "version",
    "category",
    "parent_id",
    "start_date",
    "due_date",
    "estimated_hours",
    "description",
];

fn get_clearable_values(issue: &Value) -> Value {
    select_fields(issue, CLEARABLE_FIELDS.map(|name| if name == "parent_id" { "parent/id" } else { name }))
}

fn format_notice(fields: &str) -> String {
    format!(
        "Null or blank values were ignored for {fields}. If you meant to empty a field, name it in `clear`."
    )
}

/// Sets every argument of `update_issue` to `blank`, as some clients do for unset ones.
fn build_blank_arguments(blank: &Value) -> Value {
    let tool: Value = serde_json::from_str(include_str!("../../snapshots/update_issue.json")).unwrap();
    tool["inputSchema"]["properties"].as_object().unwrap().keys().map(|name| (name, blank.clone())).collect()
}

#[test]
fn update_issue_keeps_and_names_clearable_fields_when_values_are_blank() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let parent_id = create_issue(&mut mcp, "Parent", json!({}));
    let values = json!({
        "assigned_to_id": "me", "version_id": "Sprint 1", "category_id": "UI", "parent_id": parent_id,
        "estimated_hours": 2, "description": "Text",
    });
    let id = create_issue(&mut mcp, "Populated", merge_json(values, build_march_dates(3, 4)));
    let expected_values = get_clearable_values(&mcp.call_tool("get_issue", json!({"id": id})));
    assert!(!expected_values.as_array().unwrap().contains(&Value::Null), "{expected_values}");

    for blank in [json!(null), json!("")] {
        let arguments =
            merge_json(build_blank_arguments(&blank), json!({"id": id, "notes": format!("With {blank}")}));
        let result = mcp.call_tool("update_issue", arguments);
        assert_eq!(result["ignored"], format_notice(&CLEARABLE_FIELDS.join(", ")));
        assert!(count_json_bytes(&result["ignored"]) <= 200);
        assert_eq!(get_clearable_values(&result), expected_values);
    }

    let arguments = json!({"id": id, "assignee": null, "due_date": null, "clear": ["assigned_to"]});
    let preview = mcp.call_tool("update_issue", merge_json(arguments.clone(), json!({"dry_run": true})));
    assert_eq!(preview["ignored"], format_notice("due_date"));
    let result = mcp.call_tool("update_issue", arguments);
    assert_eq!(select_fields(&result, ["ignored", "assigned_to"]), json!([format_notice("due_date"), null]));
    let result = mcp.call_tool("update_issue", json!({"id": id, "assignee": null, "notes": "Already empty"}));
    assert_eq!(result["ignored"], Value::Null);

    let words = ["update_issue", &id.to_string(), "--done_ratio=10", "--notes=", "--description="];
    assert_eq!(
        ProcessOutput::run_command(redmine.build_command("manager").args(words)).parse_json()["ignored"],
        format_notice("description")
    );
}

#[test]
fn update_issue_names_blank_fields_once_when_they_are_in_updates() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let values = merge_json(build_march_dates(3, 4), json!({"assigned_to_id": "me"}));
    let [first_id, second_id] = ["A", "B"].map(|subject| create_issue(&mut mcp, subject, values.clone()));
    let updates = json!([
        {"id": first_id, "notes": "One", "assigned_to_id": null},
        {"id": second_id, "notes": "Two", "assigned_to_id": "", "due_date": "null", "version_id": null},
    ]);
    for dry_run in [true, false] {
        let result = mcp.call_tool("update_issue", json!({"updates": updates, "dry_run": dry_run}));
        assert_eq!(result["ignored"], format_notice("assigned_to, due_date"));
    }
    assert_eq!(mcp.call_tool("get_issue", json!({"id": second_id}))["due_date"], "2031-03-04");
}
