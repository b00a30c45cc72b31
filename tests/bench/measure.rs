//! Timing, memory measurement, and proxies that add latency.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::http::{MockServer, Request, Response, forward_request};
use crate::support::live;
use crate::support::process::McpClient;

pub fn get_redmine_url() -> String {
    live::get_url().expect("run this with `make bench`")
}

pub fn measure_elapsed_ms(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1000.0
}

pub fn compute_median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Returns the median milliseconds of each workload. Runs are interleaved, so that noise affects all equally.
pub fn measure_interleaved_medians<const N: usize>(
    round_count: usize,
    mut workloads: [&mut dyn FnMut(); N],
) -> [f64; N] {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..round_count {
        workloads.iter_mut().zip(&mut times).for_each(|(work, times)| times.push(measure_elapsed_ms(work)));
    }
    times.map(compute_median)
}

/// Returns the size of the text that a model would receive.
pub fn measure_output_bytes(mcp: &mut McpClient, tool: &str, arguments: Value) -> usize {
    let response = mcp.send_request("tools/call", json!({"name": tool, "arguments": arguments}));
    let text = response["result"]["content"][0]["text"].as_str().unwrap_or_default();
    assert!(response["result"]["isError"] != true && text.len() > 1000, "{tool}: {response}");
    text.len()
}

/// Returns the value of `field` in `/proc/PID/status`, such as `VmHWM`, in MiB.
pub fn read_memory_mib(mcp: &McpClient, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", mcp.child.id())).unwrap();
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1)?.parse::<f64>().ok());
    kib.unwrap() / 1024.0
}

/// Returns the CPU time of all terminated child processes.
pub fn read_child_cpu_ms() -> f64 {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    stat.split(' ').skip(15).take(2).map(|ticks| ticks.parse::<f64>().unwrap() * 10.0).sum()
}

/// A proxy in front of Redmine that delays each request.
pub struct LatencyProxy {
    pub server: MockServer,
    request_spans: Arc<Mutex<Vec<(Instant, Instant)>>>,
}

impl LatencyProxy {
    pub fn start_with_delay(delay_ms: u64) -> Self {
        Self::start_with_handler(delay_ms, |request| forward_request(&get_redmine_url(), request))
    }

    /// Forwards each distinct request once, and serves repetitions from a cache.
    pub fn start_with_cache(delay_ms: u64) -> Self {
        let response_cache: Mutex<HashMap<String, Response>> = Mutex::default();
        Self::start_with_handler(delay_ms, move |request| {
            let cached_response = response_cache.lock().unwrap().get(&request.target).cloned();
            let response = cached_response.unwrap_or_else(|| forward_request(&get_redmine_url(), request));
            response_cache.lock().unwrap().insert(request.target.clone(), response.clone());
            response
        })
    }

    pub fn start_with_handler(
        delay_ms: u64,
        handler: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Self {
        let spans: Arc<Mutex<Vec<_>>> = Arc::default();
        let recorded_spans = spans.clone();
        let server = MockServer::start_http(move |request| {
            let start = Instant::now();
            std::thread::sleep(Duration::from_millis(delay_ms));
            let response = handler(request);
            recorded_spans.lock().unwrap().push((start, Instant::now()));
            response.into()
        });
        Self { server, request_spans: spans }
    }

    /// Returns the number of requests that `work` sends, and the length of their longest non-overlapping
    /// sequence.
    pub fn count_requests_and_round_trips(&self, work: impl FnOnce()) -> (usize, usize) {
        self.request_spans.lock().unwrap().clear();
        self.server.take_request_count();
        work();
        let mut spans = self.request_spans.lock().unwrap().clone();
        spans.sort_by_key(|span| span.1);
        let mut previous_end = None;
        let mut round_trip_count = 0;
        for &(start, end) in &spans {
            if previous_end <= Some(start) {
                previous_end = Some(end);
                round_trip_count += 1;
            }
        }
        (spans.len(), round_trip_count)
    }
}
