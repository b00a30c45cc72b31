//! The MCP protocol, in all five revisions.

use std::sync::{Mutex, mpsc};

use serde_json::{Value, json};

use crate::support::http::{MockServer, Response, ServerAction};
use crate::support::process::{McpClient, ProcessOutput};
use crate::support::redmine::build_command_for_url;
use crate::support::registry::{ALL_TOOLSETS, DEFAULT_TOOLSETS, list_tool_names};
use crate::{count_json_bytes, extract_column, select_fields};

/// Sends `lines` to a new server and returns its responses. Asserts that it opened no connection.
fn exchange_frames(flags: &[&str], lines: &[String]) -> Vec<Value> {
    let server = MockServer::start_http(|_| ServerAction::Disconnect);
    let process = ProcessOutput::run_with_stdin(
        build_command_for_url(&server.get_url(), "developer").args(flags),
        lines.join("\n").as_bytes(),
    );
    assert_eq!((process.exit_code, server.get_connection_count()), (0, 0), "{}", process.stderr);
    process.parse_json_lines()
}

fn build_request_frame(id: impl Into<Value>, method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params}).to_string()
}

fn build_initialize_frame(revision: &str) -> String {
    build_request_frame(
        0,
        "initialize",
        json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}),
    )
}

fn build_stateless_params(version: &str) -> Value {
    json!({"_meta": {"io.modelcontextprotocol/protocolVersion": version, "io.modelcontextprotocol/clientCapabilities": {}}})
}

fn fetch_tool_list(flags: &[&str]) -> Value {
    exchange_frames(
        flags,
        &[build_initialize_frame("2025-11-25"), build_request_frame(1, "tools/list", json!({}))],
    )
    .remove(1)
}

#[test]
fn initialize_negotiates_protocol_version_and_its_fields() {
    for (requested_version, negotiated_version) in [
        ("2024-11-05", "2024-11-05"),
        ("2025-03-26", "2025-03-26"),
        ("2025-06-18", "2025-06-18"),
        ("2099-01-01", "2025-11-25"),
    ] {
        let responses = exchange_frames(
            &[],
            &[
                build_initialize_frame(requested_version),
                build_request_frame("a", "tools/list", json!(null)),
                build_request_frame(2, "ping", json!({})),
            ],
        );
        assert_eq!(
            select_fields(&responses[0], ["id", "result/protocolVersion"]),
            json!([0, negotiated_version])
        );
        assert!(count_json_bytes(&responses[0]["result"]["instructions"]) < 2048);
        assert_eq!(
            responses[1]["result"]["tools"][0]["annotations"].is_object(),
            requested_version != "2024-11-05"
        );
        assert_eq!(select_fields(&responses[1], ["id", "result/resultType"]), json!(["a", null]));
        assert_eq!(responses[2]["result"], json!({}));
    }
}

#[test]
fn server_selects_stateless_protocol_per_request() {
    let params = build_stateless_params("2026-07-28");
    let responses = exchange_frames(
        &[],
        &[
            build_request_frame(1, "tools/list", json!({})),
            build_request_frame(2, "server/discover", params.clone()),
            build_request_frame(3, "tools/list", build_stateless_params("2099-01-01")),
            build_request_frame(
                4,
                "tools/list",
                json!({"_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}}),
            ),
            build_request_frame(5, "ping", params.clone()),
            build_request_frame(6, "subscriptions/listen", params.clone()),
            build_initialize_frame("2025-06-18"),
            build_request_frame(7, "prompts/list", params.clone()),
            build_request_frame(8, "prompts/list", json!({})),
        ],
    );
    assert_eq!(
        extract_column(&extract_column(&responses.clone().into(), "error"), "code"),
        json!([-32602, null, -32022, -32602, -32601, null, null, null, null])
    );
    assert_eq!(responses[1]["result"]["supportedVersions"], json!(["2026-07-28"]));
    assert_eq!(
        responses[2]["error"]["data"],
        json!({"supported": ["2026-07-28"], "requested": "2099-01-01"})
    );
    assert_eq!(responses[5]["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"], 6);
    assert_eq!(
        select_fields(&responses[7]["result"], ["resultType", "ttlMs", "cacheScope"]),
        json!(["complete", 0, "private"])
    );
    assert_eq!(responses[8]["result"]["resultType"], json!(null));
}

#[test]
fn server_returns_error_and_continues_when_frame_is_invalid() {
    let invalid_frames = [
        ("{not json".to_owned(), json!([null, -32700])),
        ("[]".into(), json!([null, -32600])),
        (r#"{"id":1,"method":"ping"}"#.into(), json!([1, -32600])),
        (r#"{"jsonrpc":"2.0","id":1.5,"method":"ping"}"#.into(), json!([null, -32600])),
        (r#"{"jsonrpc":"2.0","id":2,"method":7}"#.into(), json!([2, -32600])),
        (build_request_frame(3, "no/such", json!({})), json!([3, -32601])),
        (build_request_frame(4, "tools/call", json!([1])), json!([4, -32602])),
        (build_request_frame(5, "tools/call", json!({"name": "get_isue"})), json!([5, -32602])),
        (build_request_frame(6, "tools/list", json!({"cursor": "x"})), json!([6, -32602])),
        (
            format!(r#"{{"jsonrpc":"2.0","params":{}1{},"id":7}}"#, "[".repeat(100_000), "]".repeat(100_000)),
            json!([7, -32600]),
        ),
        (format!(r#"{{"jsonrpc":"2.0","id":8,"params":"{}"}}"#, "x".repeat(17 << 20)), json!([8, -32600])),
    ];
    let ignored_frames = [
        r#"{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}"#,
        "",
        r#"{"jsonrpc":"2.0","id":9,"result":{}}"#,
    ];
    let mut lines = vec![format!("\u{feff}{}\r", build_initialize_frame("2025-03-26"))];
    lines
        .extend(invalid_frames.iter().map(|(line, _)| line.clone()).chain(ignored_frames.map(str::to_owned)));
    lines.push(format!(
        "[{},{},{}]",
        build_request_frame(10, "ping", json!({})),
        ignored_frames[0],
        build_request_frame(11, "prompts/list", json!({}))
    ));
    let responses = exchange_frames(&[], &lines);
    for ((_, expected), response) in invalid_frames.iter().zip(&responses[1..]) {
        assert_eq!(&json!([response.get("id").unwrap(), response["error"]["code"]]), expected);
    }
    assert_eq!(
        (responses.len(), extract_column(responses.last().unwrap(), "id")),
        (invalid_frames.len() + 2, json!([10, 11]))
    );
    assert_eq!(exchange_frames(&[], &[build_initialize_frame("2025-11-25"), "{".into()])[1].get("id"), None);
}

#[test]
fn tool_call_returns_descriptive_error_when_arguments_are_invalid() {
    let server = MockServer::start_http(|_| ServerAction::Disconnect);
    let mut mcp = McpClient::start_server(&mut build_command_for_url(&server.get_url(), "developer"));
    let error = mcp.expect_tool_error(
        "search_issues",
        json!({"asigned_to": "me"}),
        "Did you mean \"assigned_to_id\"?",
    );
    assert_eq!(select_fields(&error, ["category", "code"]), json!(["validation", 400]));
    assert!(error["timestamp"].is_string() && error["requestId"].is_string());
    mcp.expect_tool_error("get_issue", json!({"id": null}), "`id` is required");
    mcp.expect_tool_error("get_issue", json!({"id": 1, "issue_id": 2}), "twice");
    mcp.expect_tool_error("get_projects", json!({"limit": 101}), "1 to 100");
    mcp.expect_tool_error("search_issues", json!({"due": "03/04/2031"}), "ambiguous");
    mcp.expect_tool_error(
        "get_schedule",
        json!({"project_id": 1, "what_if": [{"issue_id": 1, "delay_days": "soon"}]}),
        "`delay_days` must be",
    );
    assert_eq!(server.get_connection_count(), 0);
}

#[test]
fn server_responds_to_ping_during_call_but_not_to_cancelled_call() {
    let (release_sender, release_receiver) = mpsc::channel::<()>();
    let (arrival_sender, arrival_receiver) = mpsc::channel();
    let release_receiver = Mutex::new(release_receiver);
    let server = MockServer::start_http(move |_| {
        let _ = (arrival_sender.send(()), release_receiver.lock().unwrap().recv());
        Response::new(500, "").into()
    });
    // The backoff is 50 s, so the test finishes in time only if the cancellation interrupts it.
    let mut mcp = McpClient::start_server(
        build_command_for_url(&server.get_url(), "developer").env("LYCHEE_REDMINE_RETRY_BASE_DELAY", "50000"),
    );
    mcp.send_frame(&json!({"jsonrpc": "2.0", "id": "slow", "method": "tools/call", "params": {"name": "redmine_get", "arguments": {"path": "/news.json"}}}));
    (0..2).for_each(|_| arrival_receiver.recv().unwrap());
    mcp.send_frame(
        &json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "slow"}}),
    );
    assert_eq!(mcp.send_request("ping", json!({}))["result"], json!({}));
    drop(release_sender);
    assert!(mcp.send_request("prompts/list", json!({}))["result"].is_object());
    assert_eq!((mcp.notifications.len(), server.get_received_requests().len()), (0, 2));
}

fn extract_tool_names(list: &Value) -> Value {
    extract_column(&list["result"]["tools"], "name")
}

#[test]
fn tools_list_matches_selected_toolsets_within_size_limits() {
    let default_list = fetch_tool_list(&[]);
    let core_list = fetch_tool_list(&["--tools", "Core"]);
    assert_eq!(extract_tool_names(&default_list), json!(list_tool_names(DEFAULT_TOOLSETS)));
    assert!(
        count_json_bytes(&default_list) <= 24_000 && count_json_bytes(&core_list) <= 12_000,
        "{} {}",
        count_json_bytes(&default_list),
        count_json_bytes(&core_list)
    );
    assert_eq!(
        extract_tool_names(&fetch_tool_list(&["--tools", "time,get_issue", "--read-only"])),
        json!(["get_issue", "get_time_entries"])
    );
    assert_eq!(
        extract_tool_names(&fetch_tool_list(&["--docs", "docs"])),
        json!(list_tool_names(&format!("{DEFAULT_TOOLSETS},memory")))
    );
}

#[test]
fn tool_schemas_fit_size_limit_and_use_only_portable_keywords() {
    fn assert_portable_schema(schema: &Value) {
        let portable_keywords = ["type", "description", "properties", "required", "items", "enum"];
        assert!(
            schema.as_object().unwrap().keys().all(|key| portable_keywords.contains(&key.as_str())),
            "{schema}"
        );
        match schema["type"].as_str().unwrap() {
            "array" => assert_portable_schema(&schema["items"]),
            "object" => schema["properties"].as_object().unwrap().values().for_each(assert_portable_schema),
            _ => {}
        }
    }
    let tool_list = fetch_tool_list(&["--tools", ALL_TOOLSETS]);
    for tool in tool_list["result"]["tools"].as_array().unwrap() {
        assert!(count_json_bytes(&tool["inputSchema"]) <= 5000, "{}", tool["name"]);
        assert_portable_schema(&tool["inputSchema"]);
    }
}
