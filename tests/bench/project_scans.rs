//! Analyses in a new process, compared with the time that the faster peer needs to fetch the same issues.

use serde_json::{Value, json};

use crate::generated_projects::{BIG_PROJECT_ID, HUGE_PROJECT_ID};
use crate::measure::{
    LatencyProxy, get_redmine_url, measure_elapsed_ms, measure_interleaved_medians, measure_output_bytes,
    read_child_cpu_ms, read_memory_mib,
};
use crate::report::{print_result_row, print_size_comparison, print_time_comparison};
use crate::servers::{PEER_NAMES, build_peer_command, start_manager_mcp};
use crate::support::live;
use crate::support::process::{McpClient, ProcessOutput};
use crate::support::redmine::build_command_for_url;

pub fn run_benchmarks() {
    println!("| Work on Redmine {} | Measured | Target | |\n|---|---|---|---|", live::get_major_version());
    let mut peers =
        PEER_NAMES.map(|name| McpClient::start_server(&mut build_peer_command(name, &get_redmine_url())));
    let faster_index = benchmark_1000_issues(&mut peers);
    benchmark_10000_issues(&mut peers[faster_index], faster_index);
    benchmark_10_issues();
    benchmark_50000_issues();
    live::reset_redmine();
}

fn fetch_page_via_peer(peer: &mut McpClient, peer_index: usize, project_id: u64, offset: usize) -> usize {
    let raw_params = json!({"project_id": project_id, "status_id": "*", "limit": 100, "offset": offset});
    let list_arguments = json!({"project_id": project_id, "limit": 100, "offset": offset, "include_relations": true, "filters": {"status_id": "*"}});
    match peer_index {
        0 => measure_output_bytes(peer, "list_redmine_issues", list_arguments),
        _ => measure_output_bytes(
            peer,
            "redmine_request",
            json!({"path": "/issues.json?include=relations", "params": raw_params}),
        ),
    }
}

/// Returns the total bytes of all pages.
fn fetch_issues_via_peer(
    peer: &mut McpClient,
    peer_index: usize,
    project_id: u64,
    issue_count: usize,
) -> usize {
    (0..issue_count)
        .step_by(100)
        .map(|offset| fetch_page_via_peer(peer, peer_index, project_id, offset))
        .sum()
}

/// Returns the index of the faster peer.
fn benchmark_1000_issues([first, second]: &mut [McpClient; 2]) -> usize {
    let mut bytes = [0; 3];
    let [server_bytes, first_bytes, second_bytes] = &mut bytes;
    let [server_ms, first_peer_ms, second_peer_ms] = measure_interleaved_medians(
        3,
        [
            &mut || {
                *server_bytes = measure_output_bytes(
                    &mut start_manager_mcp(&get_redmine_url()),
                    "get_schedule",
                    json!({"project_id": BIG_PROJECT_ID}),
                )
            },
            &mut || *first_bytes = fetch_issues_via_peer(first, 0, BIG_PROJECT_ID, 1000),
            &mut || *second_bytes = fetch_issues_via_peer(second, 1, BIG_PROJECT_ID, 1000),
        ],
    );
    print_time_comparison("1,000-issue schedule", server_ms, first_peer_ms.min(second_peer_ms), 0.2, "");
    print_size_comparison("1,000-issue schedule", bytes[0], bytes[1].min(bytes[2]), 100);
    if first_peer_ms < second_peer_ms { 0 } else { 1 }
}

/// The peer is timed once, and each analysis three times.
fn benchmark_10000_issues(peer: &mut McpClient, peer_index: usize) {
    let peer_ms =
        measure_elapsed_ms(|| assert!(fetch_issues_via_peer(peer, peer_index, HUGE_PROJECT_ID, 10_000) > 0));
    for (work, tool, arguments) in [
        ("schedule", "get_schedule", json!({"project_id": HUGE_PROJECT_ID})),
        ("workload", "get_workload", json!({"project_id": HUGE_PROJECT_ID})),
        ("earned value", "get_evm", json!({"project_id": HUGE_PROJECT_ID})),
        (
            "`group_by`",
            "search_issues",
            json!({"project_id": HUGE_PROJECT_ID, "status_id": "all", "group_by": "assigned_to"}),
        ),
    ] {
        let mut peak_mib = 0.0;
        let [server_ms] =
            measure_interleaved_medians(3, [&mut || peak_mib = measure_peak_memory(tool, &arguments).1]);
        print_time_comparison(
            &format!("10,000-issue {work}"),
            server_ms,
            peer_ms,
            0.12,
            &format!("; {peak_mib:.1} MiB"),
        );
    }
}

/// Returns the tool result, and the peak memory in MiB.
fn measure_peak_memory(tool: &str, arguments: &Value) -> (Result<Value, Value>, f64) {
    let mut mcp = start_manager_mcp(&get_redmine_url());
    let result = mcp.try_call_tool(tool, arguments.clone());
    assert!(result.is_ok() || arguments["project_id"] != HUGE_PROJECT_ID, "{result:?}");
    (result, read_memory_mib(&mcp, "VmHWM"))
}

fn run_on_small_project(tool: &str, url: &str) {
    drop(ProcessOutput::run_command(build_command_for_url(url, "manager").args([tool, "small"])).parse_json())
}

fn benchmark_10_issues() {
    let mut warm_server = start_manager_mcp(&get_redmine_url());
    let delayed_proxy = LatencyProxy::start_with_delay(50);
    for tool in ["get_schedule", "get_evm"] {
        let [mcp_ms, cli_ms] = measure_interleaved_medians(
            15,
            [&mut || drop(warm_server.call_tool(tool, json!({"project_id": "small"}))), &mut || {
                run_on_small_project(tool, &get_redmine_url())
            }],
        );
        let (request_count, round_trip_count) = delayed_proxy
            .count_requests_and_round_trips(|| run_on_small_project(tool, &delayed_proxy.server.get_url()));
        let measured = format!(
            "{mcp_ms:.0} ms warm, {cli_ms:.0} ms from a shell; {request_count} requests, {round_trip_count} in series"
        );
        print_result_row(&format!("10-issue `{tool}`"), measured, "2 in series", round_trip_count <= 2);
    }
}

/// Adds four copies of the 10,000 issues and their relations.
fn benchmark_50000_issues() {
    let small_project_cpu = measure_analysis_cpu();
    live::evaluate_ruby(&format!(
"issues = Issue.where(project_id: {HUGE_PROJECT_ID}).map(&:attributes)
         links = IssueRelation.where(issue_from_id: 4001..).map {{ |link| link.attributes.except('id') }}
         (1..4).each do |copy|
           offset_ids = ->(row, *keys) {{ row.merge(keys.to_h {{ |key| [key, row[key] + (copy * 20_000)] }}) }}
           issues.each_slice(500) {{ |rows| Issue.insert_all(rows.map {{ |row| offset_ids.call(row, 'id', 'root_id') }}) }}
           links.each_slice(500) {{ |rows| IssueRelation.insert_all(rows.map {{ |row| offset_ids.call(row, 'issue_from_id', 'issue_to_id') }}) }}
         end
         nil"
));
    let mut outcome = (Err(Value::Null), 0.0);
    let seconds =
        measure_elapsed_ms(|| outcome = measure_peak_memory("get_schedule", &json!({"project_id": "huge"})))
            / 1000.0;
    let is_complete = outcome.0.is_ok_and(|schedule| schedule["total_issues"] == 50_000);
    let measured = if is_complete {
        format!("{seconds:.1} s; {:.0} MiB", outcome.1)
    } else {
        format!("refused after {seconds:.1} s")
    };
    print_result_row("50,000-issue schedule", measured, "one MCP call", is_complete);
    for ((work, small_cpu_ms), (_, large_cpu_ms)) in small_project_cpu.into_iter().zip(measure_analysis_cpu())
    {
        let measured = format!(
            "{small_cpu_ms:.0} ms at 10,000 issues, {large_cpu_ms:.0} ms at 50,000; {:.1}x",
            large_cpu_ms / small_cpu_ms
        );
        print_result_row(&format!("CPU of {work}"), measured, "7x", large_cpu_ms <= 7.0 * small_cpu_ms);
    }
}

fn measure_command_cpu_ms(arguments: &str) -> f64 {
    let start_cpu_ms = read_child_cpu_ms();
    assert_eq!(
        ProcessOutput::run_command(
            build_command_for_url(&get_redmine_url(), "manager").args(arguments.split(' '))
        )
        .exit_code,
        0
    );
    read_child_cpu_ms() - start_cpu_ms
}

fn measure_analysis_cpu() -> [(&'static str, f64); 2] {
    [
        ("a schedule", measure_command_cpu_ms("get_schedule huge")),
        (
            "a daily earned-value series",
            measure_command_cpu_ms("get_evm huge --view=series --unit=daily --all"),
        ),
    ]
}
