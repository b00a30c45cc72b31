//! HTTP-level failures: gateways, redirects, transient errors and invalid API keys.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::select_fields;
use crate::support::http::{MockServer, Request, Response, ServerAction};
use crate::support::process::{McpClient, ProcessOutput};
use crate::support::redmine::{TestRedmine, build_command_for_url};

fn fetch_issue_subject(mcp: &mut McpClient) -> Value {
    mcp.call_tool("get_issue", json!({"id": 8}))["subject"].take()
}

fn assert_read_succeeds(command: &mut std::process::Command) {
    assert_eq!(ProcessOutput::run_command(command.args(["get_issue", "8"])).parse_json()["id"], 8);
}

/// Returns the error of a `get_issue` call to a server that responds with `handler`.
#[track_caller]
fn expect_read_error(
    handler: impl Fn(&Request) -> ServerAction + Send + Sync + 'static,
    expected_message: &str,
) -> Value {
    let server = MockServer::start_http(handler);
    McpClient::start_server(
        build_command_for_url(&server.get_url(), "developer").env("LYCHEE_REDMINE_TIMEOUT", "1500"),
    )
    .expect_tool_error("get_issue", json!({"id": 8}), expected_message)
}

#[test]
fn call_fails_with_401_and_sends_no_write_when_key_is_invalid() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("nobody");
    for (tool, arguments) in [
        ("search_issues", json!({"project_id": 1})),
        ("get_issue", json!({"id": 8})),
        ("get_projects", json!({})),
        ("update_issue", json!({"id": 8, "notes": "x"})),
    ] {
        assert_eq!(
            select_fields(&mcp.expect_tool_error(tool, arguments, "API key"), ["category", "code"]),
            json!(["authentication", 401])
        );
    }
    assert_eq!(redmine.count_requests("PUT"), 0);
    redmine.allow_unrecorded_reads();
}

fn set_leaver_status(admin: &mut McpClient, status: u8) -> Value {
    admin.call_tool(
        "redmine_write",
        json!({"method": "PUT", "path": "/users/9.json", "body": {"user": {"status": status}}}),
    )
}

#[test]
fn call_fails_while_key_is_revoked_or_rest_api_is_disabled() {
    let redmine = TestRedmine::new();
    let mut leaver = redmine.start_mcp("leaver");
    let mut admin = McpClient::start_server(redmine.build_command("admin").args(["--tools", "raw-write"]));
    fetch_issue_subject(&mut leaver);
    set_leaver_status(&mut admin, 3);
    let revoked_result = leaver.try_call_tool("get_issue", json!({"id": 8}));
    set_leaver_status(&mut admin, 1);
    assert_eq!(revoked_result.unwrap_err()["code"], 401);
    redmine.run_ruby("Setting.rest_api_enabled = '0'");
    let disabled_result = leaver.try_call_tool("get_issue", json!({"id": 8}));
    redmine.run_ruby("Setting.rest_api_enabled = '1'");
    assert!(disabled_result.unwrap_err()["message"].as_str().unwrap().contains("REST API is switched off"));
    assert_eq!(fetch_issue_subject(&mut leaver), "*~ odd | subject!");
}

#[test]
fn read_retries_with_exponential_backoff_on_503() {
    let attempt_count = AtomicUsize::new(0);
    let redmine = TestRedmine::start_with_interceptor(move |request, upstream| {
        match request.starts_with("GET /issues") {
            true if attempt_count.fetch_add(1, Ordering::SeqCst) < 7 => {
                Response::new(503, "<html>Maintenance").into()
            }
            _ => upstream(request).into(),
        }
    });
    let mut mcp = redmine.start_mcp("developer");
    assert_eq!(
        select_fields(
            &mcp.expect_tool_error("get_issue", json!({"id": 8}), "maintenance"),
            ["category", "code"]
        ),
        json!(["server", 503])
    );
    fetch_issue_subject(&mut mcp);
    assert_eq!(
        crate::extract_column(&mcp.find_log_entries("Retrying").into(), "waitMs"),
        json!([1, 2, 4, 1, 2, 4])
    );
}

#[test]
fn read_honors_retry_after_unless_it_exceeds_deadline() {
    let attempt_count = AtomicUsize::new(0);
    let redmine = TestRedmine::start_with_interceptor(move |request, upstream| {
        if !request.starts_with("GET /issues") {
            return upstream(request).into();
        }
        match attempt_count.fetch_add(1, Ordering::SeqCst) {
            0 => Response::new(429, "").with_header("retry-after", "0").into(),
            1 => Response::new(429, "").with_header("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT").into(),
            3 => Response::new(429, "").with_header("retry-after", "100").into(),
            _ => upstream(request).into(),
        }
    });
    let mut mcp = redmine.start_mcp("developer");
    fetch_issue_subject(&mut mcp);
    assert_eq!(crate::extract_column(&mcp.find_log_entries("Retrying").into(), "waitMs"), json!([0, 0]));
    assert_eq!(
        mcp.expect_tool_error("get_issue", json!({"id": 8}), "limiting")["details"]["retry_after_seconds"],
        100
    );
}

fn build_subpath_command(redmine: &TestRedmine, path: &str) -> std::process::Command {
    build_command_for_url(&format!("{}{path}", redmine.server.get_url()), "developer")
}

#[test]
fn read_succeeds_through_gateway_with_subpath_and_gzip() {
    let redmine = TestRedmine::start_with_interceptor(|request, upstream| {
        let Some(target) = request.target.strip_prefix("/tools/redmine") else {
            return Response::new(404, "<html>").into();
        };
        if request.get_header("authorization") != "Basic Z2F0ZTpwYXNzOndvcmQ="
            || request.get_header("x-token") != "open sesame"
        {
            return Response::new(401, "<html>")
                .with_header("www-authenticate", "Basic realm=\"Gate\"")
                .into();
        }
        let response = upstream(&Request { target: target.into(), ..request.clone() });
        Response { body: compress_gzip(&response.body), ..response }
            .with_header("content-encoding", "gzip")
            .into()
    });
    let gateway_settings = [
        ("LYCHEE_REDMINE_BASIC_AUTH", "gate:pass:word"),
        ("LYCHEE_REDMINE_HEADERS", r#"{"X-Token":"open sesame"}"#),
    ];
    assert_read_succeeds(build_subpath_command(&redmine, "/tools/redmine").envs(gateway_settings));
    assert_read_succeeds(build_subpath_command(&redmine, "/tools/redmine/").envs(gateway_settings));
    McpClient::start_server(&mut build_subpath_command(&redmine, "/tools/redmine")).expect_tool_error(
        "get_issue",
        json!({"id": 8}),
        "A gateway in front",
    );
    McpClient::start_server(&mut build_subpath_command(&redmine, "")).expect_tool_error(
        "get_issue",
        json!({"id": 8}),
        "sub-path",
    );
}

fn compress_gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn read_reports_target_url_instead_of_following_redirect() {
    let redirect_target = MockServer::start_http(|_| Response::new(200, "{}").into());
    let target_url = format!("{}/redmine", redirect_target.get_url());
    let expected_message = format!("redirects to {target_url}. ");
    expect_read_error(
        move |request| {
            Response::new(301, "").with_header("location", &format!("{target_url}{}", request.target)).into()
        },
        &expected_message,
    );
    let login_error = expect_read_error(
        |_| Response::new(302, "").with_header("location", "/login?token=abc").into(),
        "login page",
    );
    assert_eq!(
        select_fields(&login_error, ["category", "details/location"]),
        json!(["authentication", "/login"])
    );
    assert_eq!(redirect_target.get_connection_count(), 0);
}

#[test]
fn write_is_not_converted_to_get_when_redirected() {
    let redmine =
        TestRedmine::start_with_interceptor(|request, upstream| match request.starts_with("POST") {
            true => Response::new(302, "").with_header("location", "/moved/issues.json").into(),
            false => upstream(request).into(),
        });
    redmine.start_mcp("developer").expect_tool_error(
        "create_issue",
        json!({"project_id": 3, "subject": "x"}),
        "LYCHEE_REDMINE_URL",
    );
    assert_eq!(redmine.count_requests("GET /moved"), 0);
}

fn build_user_response() -> Response {
    Response::new(200, r#"{"user":{"id":1,"login":"x"}}"#)
}

#[test]
fn read_reports_distinct_error_for_each_malformed_response() {
    expect_read_error(|_| Response::new(200, "\n<!DOCTYPE html><title>Sign in").into(), "HTML page");
    assert_eq!(
        expect_read_error(|_| ServerAction::Truncate(build_user_response()), "cut off")["category"],
        "network"
    );
    assert_eq!(
        expect_read_error(|_| ServerAction::Stall(Some(build_user_response())), "stalled")["category"],
        "timeout"
    );
    expect_read_error(|_| ServerAction::Disconnect, "closed before a response");
    expect_read_error(|_| Response::new(200, "{\"user\":").into(), "is cut off");
    expect_read_error(|_| Response::new(200, "{}").into(), "shape");
    let closed_port_url = MockServer::start_http(|_| ServerAction::Disconnect).get_url();
    let error = ProcessOutput::run_command(
        build_command_for_url(&closed_port_url, "developer").args(["get_issue", "8"]),
    )
    .expect_error(1);
    assert_eq!(error["category"], "network");
}

#[test]
fn read_fails_when_decompressed_response_exceeds_limit() {
    let compressed_body = compress_gzip(&[b' '; 1 << 20]).repeat(65);
    let server = MockServer::start_http(move |_| {
        Response::new(200, compressed_body.clone()).with_header("content-encoding", "gzip").into()
    });
    McpClient::start_server(&mut build_command_for_url(&server.get_url(), "developer")).expect_tool_error(
        "get_issue",
        json!({"id": 8}),
        "64 MiB",
    );
}

#[test]
fn call_ends_at_deadline_when_request_timeout_is_longer() {
    let server = MockServer::start_http(|_| ServerAction::Stall(None));
    let mut command = build_command_for_url(&server.get_url(), "developer");
    command.env("LYCHEE_REDMINE_TIMEOUT", "3600000").env("LYCHEE_REDMINE_CALL_TIMEOUT", "200");
    assert_eq!(
        McpClient::start_server(&mut command).try_call_tool("get_issue", json!({"id": 8})).unwrap_err()["category"],
        "timeout"
    );
}

#[test]
fn client_reuses_connections_across_calls() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("developer");
    (0..5).for_each(|_| drop(fetch_issue_subject(&mut mcp)));
    assert!(redmine.server.get_connection_count() <= 3);
}

#[test]
fn call_succeeds_when_server_closes_pooled_connection() {
    let read_count = AtomicUsize::new(0);
    let redmine = TestRedmine::start_with_interceptor(move |request, upstream| {
        match request.starts_with("GET /issues/8") {
            // The connection closes at the moment of reuse, which no earlier liveness check can detect.
            true if read_count.fetch_add(1, Ordering::SeqCst).is_multiple_of(2) => ServerAction::Disconnect,
            true => ServerAction::RespondAndClose(upstream(request)),
            false => upstream(request).into(),
        }
    });
    let mut mcp = McpClient::start_server(
        redmine.build_command("developer").env("LYCHEE_REDMINE_RETRY_MAX_ATTEMPTS", "0"),
    );
    for _ in 0..3 {
        assert_eq!(fetch_issue_subject(&mut mcp), "*~ odd | subject!");
    }
}

#[test]
fn read_retries_when_compressed_response_is_truncated() {
    let is_first = std::sync::atomic::AtomicBool::new(true);
    let redmine = TestRedmine::start_with_interceptor(move |request, upstream| {
        let response = upstream(request);
        let mut body = compress_gzip(&response.body);
        if request.starts_with("GET /issues") && is_first.swap(false, Ordering::SeqCst) {
            body.truncate(body.len() / 2);
        }
        Response { body, ..response }.with_header("content-encoding", "gzip").into()
    });
    assert_read_succeeds(&mut redmine.build_command("developer"));
    assert_eq!(redmine.count_requests("GET /issues"), 2);
}
