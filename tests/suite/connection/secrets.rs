//! For every tool: no output contains a secret, and read-only mode sends only GET.

use serde_json::{Value, json};

use crate::extract_column;
use crate::support::http::{MockServer, Response, ServerAction};
use crate::support::process::{McpClient, ProcessOutput, build_binary_command};
use crate::support::recording::get_api_key;
use crate::support::redmine::{TestRedmine, build_command_for_url};
use crate::support::registry::{ALL_TOOLSETS, fetch_tool_catalog};
use crate::support::sample_calls::list_sample_calls;

const GATEWAY_PASSWORD: &str = "gateway\"password";
const HEADER_TOKEN: &str = "header-token-value";

/// Returns the sample calls of the Redmine tools, and asserts that every such tool has one.
fn list_redmine_tool_calls() -> Vec<(&'static str, Value)> {
    let mut calls = Vec::new();
    for sample in list_sample_calls() {
        calls.extend(sample.seed_arguments.into_iter().map(|arguments| (sample.tool, arguments)));
    }
    for tool in fetch_tool_catalog() {
        let is_memory_bank_tool = tool["toolset"].as_str().unwrap().starts_with("memory");
        let has_call = calls.iter().any(|(name, _)| tool["name"] == *name);
        assert!(
            is_memory_bank_tool || has_call,
            "{} has no seed arguments in tests/support/sample_calls.rs",
            tool["name"]
        );
    }
    calls
}

/// Calls every Redmine tool, and returns all outputs, errors and log lines.
fn capture_transcript(mut command: std::process::Command) -> String {
    command
        .args(["--tools", ALL_TOOLSETS])
        .env("LOG_LEVEL", "debug")
        .env("LYCHEE_REDMINE_RETRY_MAX_ATTEMPTS", "1");
    command
        .env("LYCHEE_REDMINE_BASIC_AUTH", format!("gate:{GATEWAY_PASSWORD}"))
        .env("LYCHEE_REDMINE_HEADERS", json!({"X-Token": HEADER_TOKEN}).to_string());
    let mut mcp = McpClient::start_server(&mut command);
    let outputs: String = list_redmine_tool_calls()
        .into_iter()
        .map(|(tool, arguments)| mcp.try_call_tool(tool, arguments).unwrap_or_else(|error| error).to_string())
        .collect();
    assert!(mcp.read_log().contains("\"DEBUG\""));
    outputs + &mcp.read_log()
}

#[track_caller]
fn assert_no_secrets(transcript: &str) {
    for secret in ["TestKey", "password", HEADER_TOKEN, "Z2F0ZTpnYXRld2F5"] {
        let leak = transcript
            .match_indices(secret)
            .find(|(index, _)| secret != "password" || transcript[..*index].ends_with('"'));
        assert_eq!(leak.map(|(index, _)| &transcript[index.saturating_sub(80)..index]), None, "{secret}");
    }
}

#[test]
fn output_omits_api_keys_when_redmine_returns_them() {
    let redmine = TestRedmine::new();
    let transcript = capture_transcript(redmine.build_command("admin"));
    assert!(transcript.contains("manager@example.com"), "the other user's record was read");
    assert_no_secrets(&transcript);
}

#[test]
fn output_omits_secrets_when_server_echoes_them_in_errors() {
    for status in [200, 302, 401, 422, 500, 0] {
        let server = MockServer::start_http(move |request| {
            let echo = format!("{:?} {GATEWAY_PASSWORD}", request.headers);
            match status {
                _ if request.starts_with("GET /users/current") && status != 401 => {
                    Response::from_json(&json!({"user": {"id": 1, "login": echo}})).into()
                }
                0 => ServerAction::Disconnect,
                _ => {
                    let location = format!("/{}", request.get_header("x-redmine-api-key"));
                    Response::new(status, json!({"errors": [echo], "issue": {"id": echo}}).to_string())
                        .with_header("location", &location)
                        .into()
                }
            }
        });
        assert_no_secrets(&capture_transcript(build_command_for_url(&server.get_url(), "admin")));
    }
}

#[test]
fn error_omits_value_when_setting_is_invalid() {
    let key = get_api_key("admin");
    for (name, value) in [
        ("LYCHEE_REDMINE_API_KEY", format!("{key} x")),
        ("LYCHEE_REDMINE_URL", format!("https://me:{key}@localhost")),
        ("LYCHEE_REDMINE_HEADERS", key.clone()),
        ("LYCHEE_REDMINE_BASIC_AUTH", key.clone()),
    ] {
        let process = ProcessOutput::run_command(
            build_command_for_url("https://localhost", "manager").env(name, value).arg("doctor"),
        );
        assert!(process.expect_error(2)["message"].as_str().unwrap().starts_with(name));
        assert_no_secrets(&process.stderr);
    }
}

#[test]
fn read_only_mode_lists_no_write_tools_and_sends_only_get() {
    let redmine = TestRedmine::new();
    let mut mcp = McpClient::start_server(redmine.build_command("admin").args([
        "--read-only",
        "--tools",
        ALL_TOOLSETS,
    ]));
    let tools = mcp.send_request("tools/list", json!({}))["result"]["tools"].take();
    // `get_attachment` can save a local file, but writes nothing to Redmine.
    let not_read_only =
        tools.as_array().unwrap().iter().filter(|tool| tool["annotations"]["readOnlyHint"] != true);
    assert_eq!(Vec::from_iter(not_read_only.map(|tool| &tool["name"])), ["get_attachment"]);
    for (tool, arguments) in list_redmine_tool_calls() {
        let is_listed = extract_column(&tools, "name").as_array().unwrap().contains(&json!(tool));
        let response = mcp.send_request("tools/call", json!({"name": tool, "arguments": arguments}));
        assert_eq!(
            response["error"]["message"].as_str().is_some_and(|message| message.contains("read-only")),
            !is_listed,
            "{tool}"
        );
    }
    ProcessOutput::run_command(redmine.build_command("admin").env("LYCHEE_REDMINE_READ_ONLY", "1").args([
        "update_issue",
        "3",
        "--notes=x",
    ]))
    .expect_error(2);
    assert!(redmine.count_requests("GET") > 20);
    assert_eq!(redmine.count_requests("GET"), redmine.server.get_received_requests().len());
}

fn build_command_with_config(text: &str) -> (tempfile::TempDir, std::process::Command) {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("config.yaml");
    std::fs::write(&file, text).unwrap();
    let mut command = build_binary_command();
    command.arg("--config").arg(file);
    (directory, command)
}

#[test]
fn error_omits_credential_when_config_file_is_malformed() {
    for malformed_yaml in
        ["{apiKey:SECRET}", "{apiKey SECRET}", "{apiKeyFile: SECRET}", "\n  apiKey=SECRET: 1", "SECRET"]
    {
        for secret in [get_api_key("admin").as_str(), "hunter-TestKey"] {
            let (_directory, mut command) = build_command_with_config(&format!(
                "lycheeRedmine: {}",
                malformed_yaml.replace("SECRET", secret)
            ));
            let process = ProcessOutput::run_command(
                command.env("LYCHEE_REDMINE_URL", "https://localhost").args(["get_issue", "1"]),
            );
            process.expect_error(2);
            assert_no_secrets(&process.stderr);
        }
    }
}

#[test]
fn config_credentials_are_sent_only_to_url_in_same_file() {
    let server = MockServer::start_http(|_| Response::new(404, "").into());
    let settings = json!({"url": "https://localhost", "apiKey": get_api_key("admin"), "basicAuth": "gate:password", "headers": {"X-Token": HEADER_TOKEN}});
    let (_directory, mut command) =
        build_command_with_config(&json!({"lycheeRedmine": settings}).to_string());
    command.env("LYCHEE_REDMINE_URL", server.get_url()).args(["get_issue", "1"]);
    assert!(
        ProcessOutput::run_command(&mut command).expect_error(2)["message"]
            .as_str()
            .unwrap()
            .contains("only to the URL in that file")
    );
    ProcessOutput::run_command(command.env("LYCHEE_REDMINE_API_KEY", get_api_key("manager")));
    let request = &server.get_received_requests()[0];
    assert_eq!(["authorization", "x-token"].map(|name| request.get_header(name)), ["", ""]);
}
