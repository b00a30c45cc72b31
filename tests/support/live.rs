//! The real Redmine that `tests/live/redmine.sh` serves.

use std::cell::Cell;
use std::path::PathBuf;

use serde_json::Value;

use super::http::{Request, forward_request};

/// Returns the live server's URL, or `None` when replaying.
pub fn get_url() -> Option<String> {
    std::env::var("LIVE_HTTP").ok()
}

/// Returns 5 or 6. A replay returns 5, because the fixtures are recorded from Redmine 5.
pub fn get_major_version() -> u8 {
    std::env::var("LIVE_REDMINE").map_or(5, |version| version.parse().unwrap())
}

pub fn is_postgresql() -> bool {
    std::env::var("LIVE_DATABASE").is_ok_and(|database| database == "postgresql")
}

pub fn is_recording() -> bool {
    get_url().is_some() && std::env::var("RECORD").is_ok_and(|value| !value.is_empty())
}

/// Returns the temporary directory of the current `redmine.sh` run.
pub fn get_run_directory() -> PathBuf {
    std::env::var("LIVE_DIR").expect("LIVE_DIR is not set; run the test under tests/live/redmine.sh").into()
}

/// Resets at most once per test, because a test may start several servers in front of Redmine.
pub fn reset_redmine_once() {
    // Each test runs on its own thread.
    thread_local!(static IS_RESET: Cell<bool> = const { Cell::new(false) });
    if !IS_RESET.replace(true) {
        reset_redmine();
    }
}

/// Restores the seeded database and files.
pub fn reset_redmine() {
    send_control_request("reset", "");
}

/// Runs Ruby inside Redmine, and returns its value.
#[track_caller]
pub fn evaluate_ruby(ruby: &str) -> Value {
    send_control_request("evaluate", ruby)
}

#[track_caller]
fn send_control_request(action: &str, body: &str) -> Value {
    let token = std::fs::read_to_string(get_run_directory().join("token")).unwrap();
    let request = Request {
        method: "POST".into(),
        target: format!("/test/{action}"),
        headers: vec![("x-test-token".into(), token.trim().into())],
        body: body.into(),
    };
    let response = forward_request(&get_url().unwrap(), &request);
    assert!(response.status == 200, "{action} failed: {}", String::from_utf8_lossy(&response.body));
    serde_json::from_slice(&response.body).unwrap()
}

/// The number of random plans that a slow property test generates.
pub fn get_plan_count(default_count: u64) -> u64 {
    std::env::var("RANDOM_PLAN_COUNT").map_or(default_count, |count| count.parse().unwrap())
}
