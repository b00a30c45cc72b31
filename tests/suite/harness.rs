//! Tests of the harness: resets, Ruby snippets and deterministic recordings.

use serde_json::json;

use crate::support::http::{Request, Response, forward_request};
use crate::support::live;
use crate::support::recording::get_api_key;
use crate::support::redmine::TestRedmine;
use crate::{create_issue, select_fields};

fn build_request(method: &str, target: &str, header: (&str, &str), body: &str) -> Request {
    let headers = vec![(header.0.into(), header.1.into())];
    Request { method: method.into(), target: target.into(), headers, body: body.into() }
}

fn send_get_request(base_url: &str, target: &str) -> Response {
    forward_request(
        base_url,
        &build_request("GET", target, ("x-redmine-api-key", &get_api_key("manager")), ""),
    )
}

/// Sends enough concurrent requests to reach both Puma workers.
fn fetch_worker_statuses() -> Vec<u16> {
    let threads: Vec<_> = (0..24)
        .map(|_| {
            std::thread::spawn(|| send_get_request(&live::get_url().unwrap(), "/users/current.json").status)
        })
        .collect();
    threads.into_iter().map(|thread| thread.join().unwrap()).collect()
}

#[test]
fn ruby_snippet_can_use_seed_helpers_during_scenario() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    assert_eq!(create_issue(&mut mcp, "First after the seed", json!({})), 14_001);
    redmine.run_ruby(
        "owner = user('newcomer', '花子', '鈴木')
         annex = project('annex', 'Annex', { User.current => Role.find_by!(name: 'Manager') })
         created = issue(annex, '手配')
         link(created, 'relates', Issue.find(14_001))
         change(created, owner, Time.utc(2026, 6, 1), 'Arranged')",
    );
    let issue = mcp.call_tool("get_issue", json!({"id": 14_002}));
    assert_eq!(
        select_fields(&issue, ["subject", "relations/0/issue_id", "notes/0/notes"]),
        json!(["手配", 14_001, "Arranged"])
    );
}

/// The fixture would change with each recording if it contained random tokens or the port.
#[test]
fn recording_is_stable_when_page_has_csrf_token() {
    let redmine = TestRedmine::new();
    let page = send_get_request(&redmine.server.get_url(), "/login?back_url=/issues");
    assert!(String::from_utf8(page.body).unwrap().contains("name=\"authenticity_token\""));
    assert_eq!(send_get_request(&redmine.server.get_url(), "/my/page").status, 302);
}

#[test]
#[ignore = "needs a live Redmine"]
fn ruby_snippet_and_reset_apply_to_both_workers() {
    let redmine = TestRedmine::start_direct();
    assert_eq!(redmine.evaluate_ruby("Redmine::VERSION::MAJOR"), live::get_major_version());
    assert_eq!(fetch_worker_statuses(), [200; 24]);
    redmine.run_ruby(
        "Setting.rest_api_enabled = '0'
         Issue.find(8).destroy
         File.write(File.join(Attachment.storage_path, 'left-over'), '')",
    );
    assert_eq!(fetch_worker_statuses(), [403; 24]);

    live::reset_redmine();
    assert_eq!(fetch_worker_statuses(), [200; 24]);
    assert_eq!(
        redmine.evaluate_ruby("[Issue.exists?(8), Dir.children(Attachment.storage_path)]"),
        json!([true, []])
    );
}

#[test]
#[ignore = "needs a live Redmine"]
fn ruby_snippet_is_rejected_without_run_token() {
    let redmine = TestRedmine::start_direct();
    for token in ["", "wrong"] {
        let request =
            build_request("POST", "/test/evaluate", ("x-test-token", token), "Issue.find(8).destroy");
        assert_eq!(forward_request(&live::get_url().unwrap(), &request).status, 403);
    }
    assert_eq!(redmine.evaluate_ruby("Issue.exists?(8)"), true);
}
