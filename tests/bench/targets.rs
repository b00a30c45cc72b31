//! Startup time, memory and common calls, each compared with its target.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::generated_projects::BIG_PROJECT_ID;
use crate::measure::{
    LatencyProxy, compute_median, get_redmine_url, measure_elapsed_ms, measure_interleaved_medians,
    measure_output_bytes, read_child_cpu_ms, read_memory_mib,
};
use crate::report::{print_result_row, print_size_comparison};
use crate::servers::{PEER_NAMES, build_peer_command, get_tool_path, start_manager_mcp};
use crate::support::certificates::{TlsIdentity, write_temp_file};
use crate::support::http::{MockServer, Request, forward_request};
use crate::support::live;
use crate::support::process::{McpClient, ProcessOutput};
use crate::support::recording::get_api_key;
use crate::support::redmine::{build_command_for_url, build_https_command};

pub fn run_benchmarks() {
    println!("| Work | Measured | Target | |\n|---|---|---|---|");
    benchmark_startup();
    benchmark_peak_memory();
    benchmark_warm_reads();
    benchmark_cli_calls();
    benchmark_update();
    benchmark_bulk_edit();
    benchmark_output_sizes();
    let size = std::fs::metadata(std::env::var("BINARY").unwrap()).unwrap().len() as f64 / 1e6;
    print_result_row("Static binary", format!("{size:.2} MB"), "8 MB", size <= 8.0);
}

/// Measures from process spawn to the `tools/list` response, or to process exit if there is none.
fn measure_startup_ms(command: &mut Command) -> f64 {
    let initialize_params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}});
    let frames = format!(
        "{}\n{}\n{}\n",
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": initialize_params}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/list"}),
    );
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut process = None;
    let elapsed = measure_elapsed_ms(|| {
        let child = process.insert(command.spawn().unwrap());
        let _ = child.stdin.as_mut().unwrap().write_all(frames.as_bytes());
        BufReader::new(child.stdout.as_mut().unwrap()).lines().take(2).for_each(drop);
    });
    process.unwrap().wait().unwrap();
    elapsed
}

fn benchmark_startup() {
    let mut empty = Command::new(get_tool_path("empty"));
    let pairs: Vec<_> = (0..500)
        .map(|_| {
            (
                measure_startup_ms(&mut build_command_for_url(&get_redmine_url(), "manager")),
                measure_startup_ms(empty.env_clear()),
            )
        })
        .collect();
    let (server_ms, empty): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
    let [server_ms, empty] = [server_ms, empty].map(compute_median);
    let peer_ms = PEER_NAMES.map(|name| {
        compute_median(
            (0..5).map(|_| measure_startup_ms(&mut build_peer_command(name, &get_redmine_url()))).collect(),
        )
    });
    let fastest_peer_ms = peer_ms[0].min(peer_ms[1]);
    let work = "Start to `tools/list`";
    print_result_row(
        work,
        format!("{server_ms:.2} ms; {:.1}x an empty program ({empty:.2} ms)", server_ms / empty),
        "3x",
        server_ms <= 3.0 * empty,
    );
    print_result_row(
        work,
        format!(
            "{:.0}x faster than the peers ({:.0} and {:.0} ms)",
            fastest_peer_ms / server_ms,
            peer_ms[0],
            peer_ms[1]
        ),
        "300x",
        fastest_peer_ms >= 300.0 * server_ms,
    );
}

fn measure_rss_after_calls(mcp: &mut McpClient, caching_proxy: &LatencyProxy, call_count: usize) -> f64 {
    for index in 0..call_count {
        let (tool, arguments) =
            [("get_issue", json!({"id": 3})), ("search_issues", json!({"project_id": "atlas"}))][index % 2]
                .clone();
        mcp.call_tool(tool, arguments);
        caching_proxy.server.take_request_count();
    }
    read_memory_mib(mcp, "VmRSS")
}

fn benchmark_peak_memory() {
    let mut mcp = McpClient::start_server(&mut build_https_command("manager"));
    mcp.send_request("tools/list", json!({}));
    mcp.call_tool("search_issues", json!({"project_id": "big", "assigned_to_id": "Member1 Crowd"}));
    mcp.call_tool("get_issue", json!({"id": 3}));
    let id =
        mcp.call_tool("create_issue", json!({"project_id": "sandbox", "subject": "Everyday"}))["id"].take();
    mcp.call_tool("update_issue", json!({"id": id, "status_id": "Resolved", "notes": "Done"}));
    mcp.call_tool("log_time", json!({"issue_id": id, "hours": 1, "activity_id": "Design"}));
    let peak_mib = read_memory_mib(&mcp, "VmHWM");
    print_result_row(
        "Peak memory, everyday calls over HTTPS",
        format!("{peak_mib:.1} MiB"),
        "6 MiB",
        peak_mib <= 6.0,
    );

    let caching_proxy = LatencyProxy::start_with_cache(0);
    let mut mcp = start_manager_mcp(&caching_proxy.server.get_url());
    let initial_mib = measure_rss_after_calls(&mut mcp, &caching_proxy, 1000);
    let final_mib = measure_rss_after_calls(&mut mcp, &caching_proxy, 10_000);
    print_result_row(
        "Memory over 10,000 further calls",
        format!("{initial_mib:.2} to {final_mib:.2} MiB"),
        "no growth",
        final_mib <= initial_mib + 0.1,
    );
}

/// Sends the same GET requests directly, in parallel.
fn fetch_concurrently(agent: &ureq::Agent, base_url: &str, requests: &[Request]) {
    std::thread::scope(|scope| {
        for request in requests {
            scope.spawn(move || {
                let get = agent
                    .get(format!("{base_url}{}", request.target))
                    .header("x-redmine-api-key", get_api_key("manager"));
                get.call().unwrap().body_mut().read_to_vec().unwrap()
            });
        }
    });
}

fn benchmark_warm_reads() {
    // A keep-alive connection stays on one arbitrary Puma worker. The proxy removes that bias from both sides.
    let undelayed_proxy = LatencyProxy::start_with_delay(0);
    let agent = ureq::Agent::new_with_config(ureq::Agent::config_builder().proxy(None).build());
    let delayed_proxy = LatencyProxy::start_with_delay(50);
    for (work, tool, arguments) in [
        ("One issue", "get_issue", json!({"id": 3})),
        ("One page", "search_issues", json!({"project_id": "big"})),
    ] {
        let mut delayed_mcp = start_manager_mcp(&delayed_proxy.server.get_url());
        delayed_mcp.call_tool(tool, arguments.clone());
        let (_, round_trips) = delayed_proxy
            .count_requests_and_round_trips(|| drop(delayed_mcp.call_tool(tool, arguments.clone())));
        let requests = delayed_proxy.server.get_received_requests();

        let mut undelayed_mcp = start_manager_mcp(&undelayed_proxy.server.get_url());
        let [server_ms, direct_ms] = measure_interleaved_medians(
            151,
            [&mut || drop(undelayed_mcp.call_tool(tool, arguments.clone())), &mut || {
                fetch_concurrently(&agent, &undelayed_proxy.server.get_url(), &requests)
            }],
        );
        let measured = format!(
            "{server_ms:.1} ms; {:.2}x the same {} requests made bare; {round_trips} round trip",
            server_ms / direct_ms,
            requests.len()
        );
        print_result_row(
            &format!("{work}, warm"),
            measured,
            "1.15x; 1",
            server_ms <= 1.15 * direct_ms && round_trips == 1,
        );
    }
}

fn benchmark_cli_calls() {
    const RUN_COUNT: usize = 200;
    // A TLS server that the system trust store accepts after the test CA is added to it.
    let authority = TlsIdentity::build_self_signed(&["company-ca"]);
    let tls = TlsIdentity::new(&["localhost"], Some(&authority), |_| {}).build_server_config(None);
    let tls_proxy = MockServer::start_with_optional_tls(Some(tls), |request| {
        forward_request(&get_redmine_url(), request).into()
    });
    let bundle = write_temp_file(
        &(std::fs::read_to_string("/etc/ssl/certs/ca-certificates.crt").unwrap()
            + &authority.certificate.pem()),
    );
    let mut system_store_command =
        build_command_for_url(&format!("https://localhost:{}", tls_proxy.port), "manager");
    system_store_command.env("SSL_CERT_FILE", &bundle).env("SSL_CERT_DIR", "/etc/ssl/certs");
    for (trust, mut command) in
        [("a CA file", build_https_command("manager")), ("the system's store", system_store_command)]
    {
        command.args(["get_issue", "3"]);
        let start_cpu_ms = read_child_cpu_ms();
        (0..RUN_COUNT).for_each(|_| drop(ProcessOutput::run_command(&mut command).parse_json()));
        let cpu_ms = (read_child_cpu_ms() - start_cpu_ms) / RUN_COUNT as f64;
        print_result_row(
            &format!("One HTTPS call from the shell, with {trust}"),
            format!("{cpu_ms:.1} ms of CPU"),
            "10 ms",
            cpu_ms <= 10.0,
        );
    }

    let delayed_proxy = LatencyProxy::start_with_delay(50);
    let reads = [
        "get_issue 1",
        "get_project 1",
        "search_issues 1 --status_id=1 --tracker_id=2 --assigned_to_id=6 --version_id=1",
        "get_project_members 1",
    ];
    let round_trips = reads.map(|arguments| {
        delayed_proxy
            .count_requests_and_round_trips(|| {
                drop(
                    ProcessOutput::run_command(
                        build_command_for_url(&delayed_proxy.server.get_url(), "manager")
                            .args(arguments.split(' ')),
                    )
                    .parse_json(),
                )
            })
            .1
    });
    let max_round_trips = round_trips.into_iter().max().unwrap();
    print_result_row(
        "A read from the shell, given ids",
        format!("{max_round_trips} round trips at most ({round_trips:?})"),
        "2",
        max_round_trips <= 2,
    );
}

fn build_update_arguments(id: &Value, status: &str, assignee: &str, due: &str) -> Value {
    json!({"id": id, "status_id": status, "assigned_to_id": assignee, "due_date": due, "notes": "Now"})
}

fn benchmark_update() {
    let delayed_proxy = LatencyProxy::start_with_delay(50);
    let mut mcp = start_manager_mcp(&delayed_proxy.server.get_url());
    let id =
        mcp.call_tool("create_issue", json!({"project_id": "sandbox", "subject": "To update"}))["id"].take();
    mcp.call_tool("update_issue", build_update_arguments(&id, "In Progress", "Rita Okafor", "2099-01-05"));
    let (request_count, round_trips) = delayed_proxy.count_requests_and_round_trips(|| {
        drop(mcp.call_tool("update_issue", build_update_arguments(&id, "Resolved", "山田太郎", "2099-01-06")))
    });
    print_result_row(
        "Update by names, warm",
        format!("{round_trips} round trips, {request_count} requests"),
        "3",
        round_trips <= 3,
    );
}

/// Reverts the edit with direct PUT requests, so that both workloads always have a change to store.
fn revert_bulk_edit(agent: &ureq::Agent, url: &str, ids: &Value) {
    for id in ids.as_array().unwrap() {
        let put =
            agent.put(format!("{url}/issues/{id}.json")).header("x-redmine-api-key", get_api_key("manager"));
        let body = json!({"issue": {"priority_id": 2, "assigned_to_id": ""}});
        put.content_type("application/json").send(body.to_string()).unwrap();
    }
}

fn benchmark_bulk_edit() {
    const ISSUE_COUNT: usize = 100;
    let issue_ids = live::evaluate_ruby(&format!(
        "(1..{ISSUE_COUNT}).map {{ issue(Project.find('plans'), 'In bulk').id }}"
    ));
    let undelayed_proxy = LatencyProxy::start_with_delay(0);
    let url = undelayed_proxy.server.get_url();
    let agent = ureq::Agent::new_with_config(ureq::Agent::config_builder().proxy(None).build());
    let mut request_count = 0;
    let arguments = json!({"ids": issue_ids, "priority": "High", "assignee": "me"});
    let [server_ms, direct_ms] = measure_interleaved_medians(
        3,
        [
            &mut || {
                (request_count, _) = undelayed_proxy.count_requests_and_round_trips(|| {
                    drop(start_manager_mcp(&url).call_tool("update_issue", arguments.clone()))
                });
            },
            &mut || revert_bulk_edit(&agent, &url, &issue_ids),
        ],
    );
    print_result_row(
        &format!("A bulk edit of {ISSUE_COUNT} issues, cold"),
        format!("{server_ms:.0} ms; {:.2}x the bare PUTs; {request_count} requests", server_ms / direct_ms),
        "1.3x; 115",
        server_ms <= 1.3 * direct_ms && request_count <= ISSUE_COUNT + 15,
    );
}

fn benchmark_output_sizes() {
    let mut mcp = start_manager_mcp(&get_redmine_url());
    let [mut first_peer, mut second_peer] =
        PEER_NAMES.map(|name| McpClient::start_server(&mut build_peer_command(name, &get_redmine_url())));
    let peer_page =
        measure_output_bytes(&mut first_peer, "list_redmine_issues", json!({"project_id": BIG_PROJECT_ID}))
            .min(measure_output_bytes(
                &mut second_peer,
                "redmine_request",
                json!({"path": "/issues.json", "params": {"project_id": BIG_PROJECT_ID}}),
            ));
    print_size_comparison(
        "25 issues",
        measure_output_bytes(&mut mcp, "search_issues", json!({"project_id": BIG_PROJECT_ID})),
        peer_page,
        5,
    );
    let peer_issue = measure_output_bytes(&mut first_peer, "get_redmine_issue", json!({"issue_id": 9})).min(
        measure_output_bytes(
            &mut second_peer,
            "redmine_request",
            json!({"path": "/issues/9.json", "params": {"include": "journals"}}),
        ),
    );
    print_size_comparison(
        "An issue with 300 notes",
        measure_output_bytes(&mut mcp, "get_issue", json!({"id": 9})),
        peer_issue,
        20,
    );
}
