//! Two weekly tasks of a manager. This server completes them; a peer only fetches the minimal input data.

use serde_json::{Value, json};

use crate::generated_projects::{create_projects_from_huge, seed_issue_history};
use crate::measure::{get_redmine_url, measure_interleaved_medians};
use crate::servers::{PEER_NAMES, build_peer_command};
use crate::support::live;
use crate::support::process::McpClient;
use crate::support::redmine::build_command_for_url;

const ISSUES_PER_PROJECT: usize = 300;
const BASELINE_DATE: &str = "2026-06-10";
/// The fields required for a forecast, slippage, a burn-up chart and earned value.
const REPORT_FIELDS: &str = "id,subject,status,assigned_to,fixed_version,parent,start_date,due_date,done_ratio,\
                      estimated_hours,spent_hours,created_on,closed_on,updated_on,relations";

/// An MCP session that counts its calls and output bytes.
struct MeteredSession {
    mcp: McpClient,
    call_count: usize,
    output_bytes: usize,
}

impl MeteredSession {
    fn from_command(command: &mut std::process::Command) -> Self {
        Self { mcp: McpClient::start_server(command), call_count: 0, output_bytes: 0 }
    }

    fn call_tool(&mut self, tool: &str, arguments: Value) {
        let response = self.mcp.send_request("tools/call", json!({"name": tool, "arguments": arguments}));
        assert!(response["result"]["isError"] != true, "{tool}: {response}");
        let blocks = response["result"]["content"].as_array().unwrap_or_else(|| panic!("{tool}: {response}"));
        let text: String = blocks.iter().filter_map(|block| block["text"].as_str()).collect();
        assert!(!text.starts_with("{\"error\"") && !text.starts_with("status_code: 4"), "{tool}: {text}");
        self.call_count += 1;
        self.output_bytes += text.len();
    }
}

/// A project id, and the ids of its issues that changed in the last week.
type ProjectChanges = (u64, Vec<u64>);

pub fn run_benchmarks() {
    let project_ids = create_projects_from_huge(6, ISSUES_PER_PROJECT);
    seed_issue_history(&project_ids);
    let project_changes: Vec<ProjectChanges> = serde_json::from_value(live::evaluate_ruby(&format!(
        "{project_ids}.map {{ |id| [id, Issue.where(project_id: id, updated_on: Date.parse('{BASELINE_DATE}').next_day..).ids] }}"
    )))
    .unwrap();

    println!("| Task | Server | Calls | Bytes | Seconds |\n|---|---|---|---|---|");
    compare_with_peers("The weekly report", &project_changes[..1], |session| {
        session.call_tool("get_schedule", json!({"project_id": project_ids[0], "baseline": "-7d"}));
        session.call_tool(
            "save_report",
            json!({"project_id": project_ids[0], "summary": "As planned.", "save_to": "."}),
        );
    });
    compare_with_peers("A review of six projects", &project_changes, |session| {
        session.call_tool("get_portfolio", json!({"project_id": project_ids, "baseline": "-7d"}));
    });
    live::reset_redmine();
}

/// This server restarts for each round, so its caches are empty. The peers' startup is not timed.
fn compare_with_peers(
    task: &str,
    project_changes: &[ProjectChanges],
    run_task: impl Fn(&mut MeteredSession),
) {
    const ROUND_COUNT: usize = 3;
    let [mut first_peer, mut second_peer] = PEER_NAMES
        .map(|name| MeteredSession::from_command(&mut build_peer_command(name, &get_redmine_url())));
    let mut server_cost = (0, 0);
    let medians_ms = measure_interleaved_medians(
        ROUND_COUNT,
        [
            &mut || {
                let directory = tempfile::tempdir().unwrap();
                let mut command = build_command_for_url(&get_redmine_url(), "manager");
                let mut session = MeteredSession::from_command(
                    command.current_dir(directory.path()).args(["--files", "."]),
                );
                run_task(&mut session);
                server_cost = (session.call_count, session.output_bytes);
            },
            &mut || {
                project_changes.iter().for_each(|changes| fetch_via_named_tools(&mut first_peer, changes))
            },
            &mut || {
                project_changes.iter().for_each(|changes| fetch_via_raw_requests(&mut second_peer, changes))
            },
        ],
    );
    let [first_peer, second_peer] = [first_peer, second_peer]
        .map(|peer| (peer.call_count / ROUND_COUNT, peer.output_bytes / ROUND_COUNT));
    let names = ["This one", PEER_NAMES[0], PEER_NAMES[1]];
    for ((name, (calls, bytes)), median_ms) in
        names.into_iter().zip([server_cost, first_peer, second_peer]).zip(medians_ms)
    {
        println!("| {task} | {name} | {calls} | {bytes} | {:.1} |", median_ms / 1000.0);
    }
}

fn fetch_via_named_tools(peer: &mut MeteredSession, (project_id, changed_ids): &ProjectChanges) {
    let fields = Vec::from_iter(REPORT_FIELDS.split(','));
    peer.call_tool(
        "list_redmine_issues",
        json!({"project_id": project_id, "status_id": "*", "limit": ISSUES_PER_PROJECT, "fields": fields}),
    );
    peer.call_tool("list_redmine_versions", json!({"project_id": project_id}));
    for id in changed_ids {
        peer.call_tool("get_redmine_issue", json!({"issue_id": id, "fields": ["id", "journals"]}));
    }
}

fn send_raw_request(peer: &mut MeteredSession, path: String, params: Value) {
    peer.call_tool("redmine_request", json!({"path": path, "params": params}))
}

fn fetch_via_raw_requests(peer: &mut MeteredSession, (project_id, changed_ids): &ProjectChanges) {
    for offset in (0..ISSUES_PER_PROJECT).step_by(100) {
        send_raw_request(
            peer,
            "/issues.json".into(),
            json!({"project_id": project_id, "status_id": "*", "include": "relations", "limit": 100, "offset": offset}),
        );
    }
    send_raw_request(peer, format!("/projects/{project_id}/versions.json"), json!({}));
    changed_ids
        .iter()
        .for_each(|id| send_raw_request(peer, format!("/issues/{id}.json"), json!({"include": "journals"})));
}
