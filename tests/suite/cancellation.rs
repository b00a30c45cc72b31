//! Cancellation, deadlines, and client behaviour that must not block the server.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::Mutex;
use std::sync::mpsc::channel;

use serde_json::{Value, json};

use crate::support::http::{MockServer, Response, ServerAction};
use crate::support::process::{McpClient, ProcessOutput, build_binary_command};
use crate::support::redmine::build_command_for_url;

fn build_tool_call_frame(id: u64, tool: &str, arguments: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": tool, "arguments": arguments}})
}

fn build_current_user_response() -> ServerAction {
    Response::from_json(&json!({"user": {"id": 1}})).into()
}

#[test]
fn queued_call_is_not_started_when_deadline_has_passed() {
    let server = MockServer::start_http(|request| {
        if request.starts_with("GET /users/current") {
            build_current_user_response()
        } else {
            ServerAction::Stall(None)
        }
    });
    let mut mcp = McpClient::start_server(
        build_command_for_url(&server.get_url(), "manager").env("LYCHEE_REDMINE_CALL_TIMEOUT", "1000"),
    );
    // A batch gives both calls the same arrival time.
    mcp.send_frame(&json!([
        build_tool_call_frame(11, "redmine_get", json!({"path": "/news.json"})),
        build_tool_call_frame(12, "update_issue", json!({"id": 3, "notes": "Late"}))
    ]));
    let error_text = mcp.receive_frame()[1]["result"]["content"][0]["text"].take();
    assert!(error_text.as_str().unwrap().contains("not started"), "{error_text}");
    assert_eq!(server.count_requests("GET /issues") + server.count_requests("PUT"), 0);
}

#[test]
fn cancelled_read_unblocks_queue_without_waiting_for_response() {
    let (request_sender, request_receiver) = channel();
    let request_sender = Mutex::new(request_sender);
    let server = MockServer::start_http(move |request| {
        if !request.starts_with("GET /news") {
            return build_current_user_response();
        }
        request_sender.lock().unwrap().send(()).unwrap();
        ServerAction::Stall(None)
    });
    // The server stalls, and without the cancellation the call would wait for an hour.
    let timeout_settings =
        ["LYCHEE_REDMINE_TIMEOUT", "LYCHEE_REDMINE_CALL_TIMEOUT"].map(|name| (name, "3600000"));
    let mut mcp =
        McpClient::start_server(build_command_for_url(&server.get_url(), "manager").envs(timeout_settings));
    mcp.send_frame(&build_tool_call_frame(11, "redmine_get", json!({"path": "/news.json"})));
    request_receiver.recv().unwrap();
    mcp.send_frame(
        &json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 11}}),
    );
    assert!(mcp.try_call_tool("redmine_get", json!({"path": "/users/current.json"})).is_ok());
}

#[test]
fn cancelled_write_is_logged_and_not_sent_to_next_caller() {
    let (request_sender, request_receiver) = channel();
    let (resume_sender, resume_receiver) = channel();
    let resume_receiver = Mutex::new(resume_receiver);
    let server = MockServer::start_http(move |request| {
        if !request.starts_with("POST /news") {
            return build_current_user_response();
        }
        request_sender.send(()).unwrap();
        resume_receiver.lock().unwrap().recv().unwrap();
        Response::from_json(&json!({"news": {"title": "Confidential"}})).into()
    });
    let mut mcp = McpClient::start_server(
        build_command_for_url(&server.get_url(), "manager").args(["--tools", "raw,raw-write"]),
    );
    mcp.send_frame(&build_tool_call_frame(
        11,
        "redmine_write",
        json!({"method": "POST", "path": "/news.json"}),
    ));
    request_receiver.recv().unwrap();
    mcp.send_frame(
        &json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 11}}),
    );
    // Frames are read in order, so the response to this ping shows that the cancellation was read.
    mcp.send_request("ping", json!({}));
    resume_sender.send(()).unwrap();

    let stateless_meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    for meta in [stateless_meta, json!({})] {
        let params =
            json!({"name": "redmine_get", "arguments": {"path": "/users/current.json"}, "_meta": meta});
        let response = mcp.send_request("tools/call", params);
        assert_eq!(response["result"]["content"], json!([{"type": "text", "text": r#"{"user":{"id":1}}"#}]));
    }
    assert_eq!(json!(mcp.notifications), json!([]));
    let log_entries = mcp.find_log_entries("Interrupted after it had begun to write");
    assert_eq!(log_entries.len(), 1);
    assert!(log_entries[0]["answer"].as_str().unwrap().contains("Confidential"));
}

#[test]
fn server_responds_when_client_never_reads_stderr() {
    let server = MockServer::start_http(|_| build_current_user_response());
    let mut command = build_command_for_url(&server.get_url(), "manager");
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let mut stdout_lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let initialize_frame = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": "2025-11-25"}});
    for frame in std::iter::once(initialize_frame)
        .chain((1..400).map(|id| build_tool_call_frame(id, "redmine_get", json!({"path": "/news.json"}))))
    {
        writeln!(stdin, "{frame}").unwrap();
        assert_eq!(
            serde_json::from_str::<Value>(&stdout_lines.next().unwrap().unwrap()).unwrap()["id"],
            frame["id"]
        );
    }
    drop(stdin);
    assert!(child.wait().unwrap().success());
}

#[test]
fn parse_error_includes_request_id_when_frame_is_malformed() {
    let oversized_text = "x".repeat(17 << 20);
    let frames: [(&[u8], Value); 6] = [
        (br#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"\ud83d"}}"#, json!(1)),
        (
            br#"{"method":"tools/call","params":{"arguments":{"id":9,"a":"\q"}},"jsonrpc":"2.0","id":2}"#,
            json!(2),
        ),
        (
            b"{\"jsonrpc\":\"2.0\",\"method\":\"x\",\"params\":{\"a\":\"\x93\xfa\"},\"id\":\"three\"}",
            json!("three"),
        ),
        (br#"{"jsonrpc":"2.0","id":4,"method":"tools/call","params":{"na"#, json!(4)),
        (
            &format!(r#"{{"method":"x","params":{{"a":"{oversized_text}"}},"jsonrpc":"2.0","id":5}}"#)
                .into_bytes(),
            json!(5),
        ),
        (br#"{"jsonrpc":"2.0","method":"tools/call","params":{"arguments":{"id":9}"#, json!(null)),
    ];
    let input: Vec<u8> = frames.iter().flat_map(|(frame, _)| [frame, &b"\n"[..]].concat()).collect();
    let docs = tempfile::tempdir().unwrap();
    let responses =
        ProcessOutput::run_with_stdin(build_binary_command().arg("--docs").arg(docs.path()), &input)
            .parse_json_lines();
    assert_eq!(
        Vec::from_iter(responses.iter().map(|response| &response["id"])),
        Vec::from_iter(frames.iter().map(|(_, id)| id))
    );
}
