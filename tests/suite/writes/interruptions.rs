//! On cancellation, a signal or the deadline, the current write completes and the stored changes are reported.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Mutex, atomic::AtomicUsize, atomic::Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use super::{create_issue_tree, fetch_issue_dates};
use crate::support::process::McpClient;
use crate::support::redmine::TestRedmine;
use crate::{build_march_dates, count_json_bytes, create_issue, link_issues, select_fields};

/// Blocks one request while a test interrupts the call.
struct RequestBarrier {
    arrival_receiver: Receiver<()>,
    release_sender: Sender<()>,
}

impl RequestBarrier {
    /// Blocks the request that starts with `prefix` and follows `skip_count` such requests.
    fn start_before_request(prefix: &'static str, skip_count: usize) -> (TestRedmine, Self) {
        let (arrival_sender, arrival_receiver) = channel();
        let (release_sender, release_receiver) = channel();
        let release_receiver = Mutex::new(release_receiver);
        let match_count = AtomicUsize::new(0);
        let redmine = TestRedmine::start_with_interceptor(move |request, upstream| {
            if request.starts_with(prefix) && match_count.fetch_add(1, Ordering::SeqCst) == skip_count {
                arrival_sender.send(()).unwrap();
                release_receiver.lock().unwrap().recv().unwrap();
            }
            upstream(request).into()
        });
        (redmine, Self { arrival_receiver, release_sender })
    }

    fn run_while_blocked(&self, interrupt: impl FnOnce()) {
        self.arrival_receiver.recv().unwrap();
        interrupt();
        self.release_sender.send(()).unwrap();
    }

    /// Starts the call and cancels it. Returns its logged result, and asserts that the next call does not
    /// receive it.
    fn call_and_cancel(&self, mcp: &mut McpClient, tool: &str, arguments: Value) -> Value {
        let params = json!({"name": tool, "arguments": arguments});
        mcp.send_frame(&json!({"jsonrpc": "2.0", "id": "held", "method": "tools/call", "params": params}));
        self.run_while_blocked(|| {
            mcp.send_frame(&json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "held"}}));
            // Frames are read in order, so the response to this ping shows that the cancellation was read.
            mcp.send_request("ping", json!({}));
        });
        let next_response =
            mcp.send_request("tools/call", json!({"name": "get_issue", "arguments": {"id": 1}}));
        assert_eq!(next_response["result"]["content"].as_array().unwrap().len(), 1, "{next_response}");
        assert!(mcp.notifications.iter().all(|frame| frame["id"] != "held"));
        let log_entry = &mcp.find_log_entries("Interrupted after it had begun to write")[0];
        serde_json::from_str(log_entry["answer"].as_str().unwrap()).unwrap()
    }
}

#[test]
fn shift_days_logs_resume_arguments_when_cancelled() {
    let (redmine, barrier) = RequestBarrier::start_before_request("PUT", 1);
    let mut mcp = redmine.start_mcp("manager");
    let (parent_id, leaf_ids) = create_issue_tree(&mut mcp, 4);
    let error = barrier.call_and_cancel(
        &mut mcp,
        "update_issue",
        json!({"id": parent_id, "shift_days": 2, "notes": "Moved"}),
    );
    assert_eq!(error["details"]["applied"].as_array().unwrap().len(), 2, "{error}");
    assert_eq!(mcp.find_log_entries("Interrupted after it had begun to write").len(), 1);

    mcp.call_tool("update_issue", error["details"]["finish"].clone());
    for id in leaf_ids.into_iter().chain([parent_id]) {
        assert_eq!(fetch_issue_dates(&mut mcp, id), build_march_dates(5, 6));
    }
    assert_eq!(mcp.call_tool("get_issue", json!({"id": parent_id}))["notes_total"], 1);
}

#[test]
fn link_issues_recreates_relation_when_cancelled_during_delete() {
    let (redmine, barrier) = RequestBarrier::start_before_request("DELETE", 0);
    let mut mcp = redmine.start_mcp("manager");
    let [first_id, second_id] =
        ["A", "B"].map(|subject| create_issue(&mut mcp, subject, build_march_dates(3, 4)));
    link_issues(&mut mcp, first_id, "precedes", second_id);
    let output = barrier.call_and_cancel(
        &mut mcp,
        "link_issues",
        json!({"issue_id": first_id, "type": "precedes", "to_id": second_id, "delay": 1}),
    );
    assert_eq!(select_fields(&output, ["issue_to_id", "delay"]), json!([second_id, 1]));
    assert_eq!(fetch_issue_dates(&mut mcp, second_id), build_march_dates(6, 7));
}

#[test]
#[cfg(unix)]
fn batch_stops_after_current_write_and_reports_on_signal() {
    use std::process::{Command, Stdio};

    for signal in ["-INT", "-TERM"] {
        let (redmine, barrier) = RequestBarrier::start_before_request("PUT", 0);
        let ids = ["A", "B", "C"]
            .map(|subject| create_issue(&mut redmine.start_mcp("manager"), subject, json!({})));
        let mut command = redmine.build_command("manager");
        command.args(["update_issue", "--ids", &json!(ids).to_string(), "--notes", "Hello"]);
        let child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        barrier.run_while_blocked(|| {
            let kill = format!("kill {signal} {}", child.id());
            assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        });
        let output = child.wait_with_output().unwrap();
        let error: Value =
            serde_json::from_str(String::from_utf8_lossy(&output.stderr).lines().last().unwrap()).unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_eq!(
            select_fields(&error["details"], ["applied", "finish"]),
            json!([[ids[0]], {"ids": [ids[1], ids[2]], "notes": "Hello"}])
        );
    }
}

#[test]
#[ignore = "needs a live Redmine"]
fn shift_days_resumes_in_one_call_when_300_subtasks_exceed_deadline() {
    let is_slow = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(true));
    let interceptor_is_slow = is_slow.clone();
    let redmine = TestRedmine::start_with_interceptor(move |request, upstream| {
        if request.starts_with("PUT") && interceptor_is_slow.load(Ordering::SeqCst) {
            std::thread::sleep(Duration::from_secs(1));
        }
        upstream(request).into()
    });
    redmine.run_ruby(
        "parent = issue(Project.find(3), 'Parent')
         leaves = (1..300).map do |n|
           { id: parent.id + n, parent_id: parent.id, root_id: parent.id, lft: 2 * n, rgt: 2 * n + 1, project_id: 3,
             tracker_id: 2, status_id: 1, priority_id: 2, author_id: parent.author_id, subject: 'Leaf',
             start_date: '2031-03-03', due_date: '2031-03-04', created_on: Time.now, updated_on: Time.now }
         end
         Issue.insert_all(leaves)
         Issue.where(id: parent.id).update_all(rgt: 602, start_date: '2031-03-03', due_date: '2031-03-04')",
    );
    let mut short_deadline_mcp =
        McpClient::start_server(redmine.build_command("manager").env("LYCHEE_REDMINE_CALL_TIMEOUT", "20000"));
    let error = short_deadline_mcp.expect_tool_error(
        "update_issue",
        json!({"id": 14001, "shift_days": 2}),
        "Do not shift again",
    );
    let remaining_count = error["details"]["finish"]["updates"].as_array().unwrap().len();
    assert!(
        (280..=300).contains(&remaining_count),
        "{remaining_count} in {} bytes",
        count_json_bytes(&error)
    );

    is_slow.store(false, Ordering::SeqCst);
    let mut mcp = McpClient::start_server(
        redmine.build_command("manager").env("LYCHEE_REDMINE_CALL_TIMEOUT", "600000"),
    );
    mcp.call_tool("update_issue", error["details"]["finish"].clone());
    let days = redmine.evaluate_ruby("Issue.where(root_id: 14001).distinct.pluck(:start_date, :due_date)");
    assert_eq!(days, json!([["2031-03-05", "2031-03-06"]]));
}
