//! Latency of every tool, through MCP and the command line, for three sizes of project or Memory Bank.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::generated_projects::{BIG_PROJECT_ID, HUGE_PROJECT_ID, seed_issue_history};
use crate::measure::{LatencyProxy, compute_median, get_redmine_url, measure_elapsed_ms};
use crate::memory_bank::generate_documents;
use crate::support::http::{Request, Response, forward_request};
use crate::support::live;
use crate::support::process::{McpClient, ProcessOutput};
use crate::support::redmine::build_command_for_url;
use crate::support::registry::ALL_TOOLSETS;
use crate::support::sample_calls::{BenchmarkCase, BenchmarkProject, Stage, list_sample_calls};

const PROJECTS: [BenchmarkProject; 3] = [
    BenchmarkProject { id: 10, first_issue_id: 1001, issue_count: 10 },
    BenchmarkProject { id: BIG_PROJECT_ID, first_issue_id: 2001, issue_count: 1000 },
    BenchmarkProject { id: HUGE_PROJECT_ID, first_issue_id: 4001, issue_count: 10_000 },
];

/// Stubs Lychee's endpoints without delay, so that only the binary and Redmine are timed.
fn start_lychee_stub() -> LatencyProxy {
    let milestones: Mutex<Vec<Value>> = Mutex::default();
    LatencyProxy::start_with_handler(0, move |request: &Request| {
        let mut milestones = milestones.lock().unwrap();
        match (request.method.as_str(), request.target.ends_with("/milestones.json")) {
            ("GET", true) => Response::from_json(&json!(*milestones)),
            ("GET", false) => {
                drop(milestones);
                forward_request(&get_redmine_url(), request)
            }
            (_, true) => {
                let mut milestone = request.parse_json()["milestone"].take();
                milestone["id"] = json!(milestones.len() + 1);
                milestones.push(milestone.clone());
                Response::from_json(&milestone)
            }
            (_, false) => Response::from_json(&json!({})),
        }
    })
}

fn build_bench_command(url: &str, directory: &Path) -> Command {
    let mut command = build_command_for_url(url, "manager");
    command.current_dir(directory).args(["--tools", ALL_TOOLSETS, "--files", ".", "--docs", "."]);
    command
}

pub fn run_benchmarks() {
    let directories = PROJECTS.map(|project| {
        let directory = tempfile::tempdir().unwrap();
        generate_documents(directory.path(), project.issue_count);
        directory
    });
    let tool_list =
        McpClient::start_server(&mut build_bench_command(&get_redmine_url(), directories[0].path()))
            .send_request("tools/list", json!({}));
    let listed_tools =
        tool_list["result"]["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap());
    let mut cases: Vec<BenchmarkCase> =
        list_sample_calls().into_iter().flat_map(|sample| sample.benchmark_cases).collect();
    cases.sort_by_key(|case| case.stage);
    assert_eq!(BTreeSet::from_iter(cases.iter().map(|case| case.tool)), BTreeSet::from_iter(listed_tools));

    seed_issue_history(&json!(PROJECTS.map(|project| project.id)));
    ProcessOutput::run_command(build_command_for_url(&get_redmine_url(), "manager").args([
        "create_issue",
        "sandbox",
        "--subject=File",
        "--attachments=Cargo.toml",
    ]))
    .parse_json();
    println!(
        "| Tool, in ms through MCP / the shell | 10 | 1,000 | 10,000 | Round trips at 10 | Bytes at 10,000 |"
    );
    println!("|---|---|---|---|---|---|");
    let delayed_proxy = LatencyProxy::start_with_delay(50);
    let lychee_stub = start_lychee_stub();
    for case in cases {
        let (url, round_trip_proxy) = match case.stage {
            Stage::LycheeWrite | Stage::LycheeRead => (lychee_stub.server.get_url(), &lychee_stub),
            _ => (get_redmine_url(), &delayed_proxy),
        };
        let mut callers =
            [0, 1, 2].map(|index| ToolCaller::new(case, PROJECTS[index], &url, directories[index].path()));
        let latencies = callers.each_mut().map(ToolCaller::measure_latencies).join(" | ");
        let [small, _, large] = &mut callers;
        let round_trips = small.measure_round_trips(round_trip_proxy);
        let label = format!("{} {}", case.tool, case.variant);
        println!("| `{}` | {latencies} | {round_trips} | {} |", label.trim_end(), large.output_bytes);
    }
    live::reset_redmine();
}

struct ToolCaller<'a> {
    case: BenchmarkCase,
    project: BenchmarkProject,
    url: String,
    working_directory: &'a Path,
    call_count: usize,
    output_bytes: usize,
}

impl<'a> ToolCaller<'a> {
    fn new(case: BenchmarkCase, project: BenchmarkProject, url: &str, directory: &'a Path) -> Self {
        Self {
            case,
            project,
            url: url.to_owned(),
            working_directory: directory,
            call_count: 0,
            output_bytes: 0,
        }
    }

    fn build_next_arguments(&mut self) -> Value {
        self.call_count += 1;
        (self.case.build_arguments)(self.project, self.call_count - 1)
    }

    fn call_via_mcp(&mut self, server: &mut McpClient) {
        self.output_bytes = server.call_tool(self.case.tool, self.build_next_arguments()).to_string().len();
    }

    fn call_via_cli(&mut self) {
        let mut command = build_bench_command(&self.url, self.working_directory);
        let arguments = self.build_next_arguments().to_string();
        ProcessOutput::run_with_stdin(command.args([self.case.tool, "--json", "-"]), arguments.as_bytes())
            .parse_json();
    }

    fn measure_latencies(&mut self) -> String {
        let mut server = McpClient::start_server(&mut build_bench_command(&self.url, self.working_directory));
        let mcp_latency = measure_median_latency(|| self.call_via_mcp(&mut server));
        format!("{mcp_latency} / {}", measure_median_latency(|| self.call_via_cli()))
    }

    fn measure_round_trips(&mut self, proxy: &LatencyProxy) -> String {
        self.url = proxy.server.get_url();
        let mut server = McpClient::start_server(&mut build_bench_command(&self.url, self.working_directory));
        self.call_via_mcp(&mut server);
        let (_, warm_round_trips) = proxy.count_requests_and_round_trips(|| self.call_via_mcp(&mut server));
        format!("{warm_round_trips} / {}", proxy.count_requests_and_round_trips(|| self.call_via_cli()).1)
    }
}

/// Returns the median of five calls, or the time of the first call if it exceeds one second.
fn measure_median_latency(mut call: impl FnMut()) -> String {
    let first_ms = measure_elapsed_ms(&mut call);
    let median_ms = if first_ms > 1000.0 {
        first_ms
    } else {
        compute_median((0..4).map(|_| measure_elapsed_ms(&mut call)).chain([first_ms]).collect())
    };
    format!("{median_ms:.*}", usize::from(median_ms < 10.0))
}
