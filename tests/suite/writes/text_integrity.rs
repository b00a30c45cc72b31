//! Truncation, credential masking and concurrent edits do not corrupt stored text.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::{build_concurrent_request, count_write_requests};
use crate::support::process::{McpClient, ProcessOutput};
use crate::support::recording::get_api_key;
use crate::support::redmine::TestRedmine;
use crate::{create_issue, merge_json};

const CREDENTIAL_MASK: &str = "***credential***";

fn build_long_text() -> String {
    (0..400).map(|index| format!("手順 {index}: check the value.\n")).collect()
}

#[test]
fn update_issue_rejects_truncated_description() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    let id = create_issue(&mut mcp, "Long", json!({"description": build_long_text()}));
    let read_output = mcp.call_tool("get_issue", json!({"id": id}));
    let first_part = format!("{}\nOne more line", read_output["description"].as_str().unwrap());
    let write_arguments =
        json!({"id": id, "description": first_part, "expected_updated_on": read_output["updated_on"]});
    mcp.expect_tool_error("update_issue", write_arguments.clone(), "allow_shorter");
    mcp.expect_tool_error(
        "update_issue",
        json!({"updates": [{"id": id, "description": first_part}]}),
        "allow_shorter",
    );
    assert_eq!(redmine.count_requests("PUT"), 0);

    mcp.call_tool("update_issue", json!({"id": id, "description": build_long_text() + "One more line"}));
    let write_arguments = json!({"id": id, "description": "Short", "allow_shorter": true});
    assert_eq!(mcp.call_tool("update_issue", write_arguments)["description"], "Short");
}

#[test]
fn write_wiki_page_rejects_truncated_text() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let page = json!({"project_id": 1, "title": "運用手順"});
    let read_output = mcp.call_tool("get_wiki_page", page.clone());
    let write_arguments =
        merge_json(page, json!({"text": read_output["text"], "version": read_output["version"]}));
    mcp.expect_tool_error("write_wiki_page", write_arguments.clone(), "allow_shorter");
    assert_eq!(count_write_requests(&redmine), 0);
    assert_eq!(
        mcp.call_tool("write_wiki_page", merge_json(write_arguments, json!({"allow_shorter": true})))["version"],
        2
    );
}

#[test]
fn description_edit_preserves_concurrent_edit() {
    let is_first = AtomicBool::new(true);
    let redmine = TestRedmine::start_with_interceptor(move |request, upstream| {
        if request.starts_with("PUT") && is_first.swap(false, Ordering::SeqCst) {
            upstream(&build_concurrent_request(
                request,
                json!({"issue": {"description": "[x] one [ ] two"}}),
            ));
        }
        upstream(request).into()
    });
    let mut mcp = redmine.start_mcp("developer");
    let id = create_issue(&mut mcp, "Checklist", json!({"description": "[ ] one [ ] two"}));
    let arguments = json!({"id": id, "description_edits": [{"find": "[ ] two", "replace": "[x] two"}]});
    assert_eq!(mcp.call_tool("update_issue", arguments)["description"], "[x] one [x] two");
}

#[test]
#[ignore = "needs a live Redmine"]
fn description_edits_all_apply_when_four_processes_write_concurrently() {
    let redmine = &TestRedmine::start_direct();
    let mut mcp = redmine.start_mcp("manager");
    for _ in 0..5 {
        let id = create_issue(&mut mcp, "Checklist", json!({"description": "[ ] 0 [ ] 1 [ ] 2 [ ] 3"}));
        std::thread::scope(|scope| {
            for index in 0..4 {
                scope.spawn(move || {
                    let edits = json!([{"find": format!("[ ] {index}"), "replace": format!("[x] {index}")}]);
                    let mut command = redmine.build_command("developer");
                    command.env_remove("LYCHEE_REDMINE_RETRY_BASE_DELAY");
                    ProcessOutput::run_command(command.args([
                        "update_issue",
                        &id.to_string(),
                        "--description_edits",
                        &edits.to_string(),
                    ]))
                    .parse_json();
                });
            }
        });
        assert_eq!(mcp.call_tool("get_issue", json!({"id": id}))["description"], "[x] 0 [x] 1 [x] 2 [x] 3");
    }
}

#[test]
fn output_masks_only_credentials_and_writes_reject_mask() {
    const HEADER_TOKEN: &str = "gateway-token-value";
    let redmine = TestRedmine::new();
    let description = format!("deploy to production with {HEADER_TOKEN}, build 20310303");
    let id = create_issue(
        &mut redmine.start_mcp("developer"),
        "Deploy",
        json!({"description": description, "custom_fields": {"Points": 20310303}}),
    );
    let headers = json!({"X-Env": "production", "X-Token": HEADER_TOKEN, "X-Build": "20310303"});
    let mut mcp = McpClient::start_server(
        redmine.build_command("developer").env("LYCHEE_REDMINE_HEADERS", headers.to_string()),
    );
    let masked_description = mcp.call_tool("get_issue", json!({"id": id}))["description"].take();
    assert_eq!(masked_description, description.replace(HEADER_TOKEN, CREDENTIAL_MASK));
    mcp.expect_tool_error(
        "update_issue",
        json!({"id": id, "description": masked_description}),
        "replaces a credential in tool output",
    );
    mcp.expect_tool_error(
        "create_issue",
        json!({"project_id": 3, "subject": "Copy", "description": masked_description}),
        CREDENTIAL_MASK,
    );

    let arguments = json!({"id": id, "description_edits": [{"find": format!("with {CREDENTIAL_MASK}"), "replace": "by hand"}]});
    assert_eq!(
        mcp.call_tool("update_issue", arguments)["description"],
        "deploy to production by hand, build 20310303"
    );
}

#[test]
fn masking_keeps_json_valid_when_credential_is_numeric() {
    let redmine = TestRedmine::new();
    let mut command = redmine.build_command("manager");
    command.env("LYCHEE_REDMINE_HEADERS", json!({"X-Token": "12345678"}).to_string());
    redmine.run_ruby("Issue.find(3).update_columns(estimated_hours: 12345678)");
    let issue: Value = ProcessOutput::run_command(command.args(["get_issue", "3"])).parse_json();
    assert_eq!(issue["estimated_hours"], 12_345_678);
}

#[test]
#[ignore = "needs a live Redmine, since fixtures hold no keys"]
fn output_contains_no_key_prefix_when_text_is_truncated() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    for padding_length in 0..41 {
        // The text consists of keys, so that every truncation point falls inside one.
        let text = format!("{}{}", "-".repeat(padding_length), get_api_key("developer").repeat(400));
        let subject: String = text.chars().take(padding_length + 200).collect();
        let created = mcp.call_tool("create_issue", json!({"project_id": 3, "subject": subject, "description": text, "custom_fields": {"Steps": text}}));
        let id = &created["id"];
        let outputs = json!([
            mcp.call_tool("update_issue", json!({"id": id, "notes": text, "subject": format!("{subject}!")})),
            mcp.call_tool("get_issue", json!({"id": id})),
            mcp.call_tool("search_issues", json!({"ids": [id], "fields": "subject,description,Steps"})),
            created,
        ]);
        assert!(!outputs.to_string().contains("developerTest"), "{padding_length}: {outputs}");
    }
}

#[test]
fn update_issue_parses_decimal_comma_as_redmine_does() {
    let redmine = TestRedmine::new();
    redmine.run_ruby("User.find_by!(login: 'developer').update!(language: 'de')");
    let mut mcp = redmine.start_mcp("developer");
    let id = create_issue(&mut mcp, "Kosten", json!({}));
    let issue = mcp.call_tool("update_issue", json!({"id": id, "custom_fields": {"Cost": "1,5"}}));
    assert_eq!(issue["changed"]["Cost"]["to"], "1.5");
    mcp.expect_tool_error("update_issue", json!({"id": id, "custom_fields": {"Cost": "1,000"}}), "ambiguous");
}

#[test]
fn write_keeps_text_when_argument_is_string_null() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    mcp.call_tool("save_version", json!({"project_id": 3, "name": "Sprint 1", "description": "Kept"}));
    let change = json!({"project_id": 3, "id": "Sprint 1", "due_date": "2031-03-14", "name": "null", "description": "null"});
    assert_eq!(
        crate::select_fields(&mcp.call_tool("save_version", change), ["name", "description"]),
        json!(["Sprint 1", "Kept"])
    );
    assert_eq!(
        mcp.call_tool("log_time", json!({"entry_id": 1, "hours": 2, "comments": "null"}))["comments"],
        json!(null)
    );
    mcp.call_tool("update_issue", json!({"id": 8, "done_ratio": 10, "notes": "null"}));
    assert_eq!(mcp.call_tool("get_issue", json!({"id": 8}))["notes"], json!(null));
}

#[test]
fn get_project_reports_truncation_of_long_custom_value() {
    let redmine = TestRedmine::new();
    redmine.run_ruby(
        "terms = ProjectCustomField.create!(name: 'Terms', field_format: 'text')
         Project.find('empty').update!(custom_field_values: { terms.id => 'Long. ' * 1000 })",
    );
    assert_eq!(
        redmine.start_mcp("manager").call_tool("get_project", json!({"id": "empty"}))["more"]["shortened"],
        "whole=true"
    );
}
