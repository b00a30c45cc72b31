//! The Redmine that a scenario runs against: replayed, live, or live and being recorded.

use std::io::Write;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;

use super::http::{MockServer, Request, Response, ServerAction, forward_request};
use super::live;
use super::process::{McpClient, build_binary_command};
use super::recording::{Recording, format_recording_path, get_api_key};

/// The reference date of the data in `tests/live/seed.rb`.
pub const SEED_DATE: &str = "2026-06-17";

/// Builds a command for the Redmine at `url`, with a retry base delay of 1 ms.
pub fn build_command_for_url(url: &str, user: &str) -> Command {
    let mut command = build_binary_command();
    command.env("LYCHEE_REDMINE_URL", url).env("LYCHEE_REDMINE_API_KEY", get_api_key(user));
    command.env("LYCHEE_REDMINE_TODAY", SEED_DATE).env("LYCHEE_REDMINE_RETRY_BASE_DELAY", "1");
    command
}

/// Builds a command that connects directly to Puma over HTTPS.
pub fn build_https_command(user: &str) -> Command {
    let mut command = build_command_for_url(&std::env::var("LIVE_HTTPS").unwrap(), user);
    command.env("LYCHEE_REDMINE_CA_FILE", std::env::var("LIVE_CA_FILE").unwrap());
    command
}

/// Forwards a request to the live Redmine, or replays its recorded response.
pub type Upstream<'a> = &'a dyn Fn(&Request) -> Response;

/// The source of responses: the live Redmine, or its recording.
struct Backend {
    recording: Mutex<Recording>,
    unrecorded_requests: Mutex<Vec<String>>,
}

impl Backend {
    fn fetch_response(&self, request: &Request) -> Response {
        match live::get_url() {
            Some(url) => self.forward_and_record(&url, request),
            None => self.replay_response(request),
        }
    }

    fn forward_and_record(&self, url: &str, request: &Request) -> Response {
        let response = forward_request(url, request);
        if live::is_recording() {
            self.recording.lock().unwrap().record_exchange(request, response.clone());
            // A failed key check cancels concurrent reads. The delay ensures that they are always recorded.
            if request.starts_with("GET /users/current") && response.status != 200 {
                std::thread::sleep(Duration::from_millis(500));
            }
        }
        response
    }

    fn replay_response(&self, request: &Request) -> Response {
        if let Some(response) = self.recording.lock().unwrap().replay_response(request) {
            return response;
        }
        let description = format!("{} {}", request.format_line(), String::from_utf8_lossy(&request.body));
        self.unrecorded_requests.lock().unwrap().push(description);
        Response::new(418, "")
    }
}

pub struct TestRedmine {
    pub server: MockServer,
    fixture_name: String,
    backend: Arc<Backend>,
    is_direct: bool,
}

impl TestRedmine {
    /// Uses the fixture named after the running test. A live Redmine is first reset to the seeded state.
    pub fn new() -> Self {
        Self::from_fixture(&get_test_name())
    }

    pub fn from_fixture(name: &str) -> Self {
        Self::start_server(name, None, |request, upstream| upstream(request).into())
    }

    /// In a live run the binary connects directly to Puma over HTTPS, so requests cannot be counted.
    pub fn start_direct() -> Self {
        let mut redmine = Self::new();
        redmine.is_direct = true;
        redmine
    }

    /// `interceptor` may fail, delay or modify any exchange.
    pub fn start_with_interceptor(
        interceptor: impl Fn(&Request, Upstream) -> ServerAction + Send + Sync + 'static,
    ) -> Self {
        Self::start_server(&get_test_name(), None, interceptor)
    }

    /// Responds with `status` to the first request that starts with `prefix`, without forwarding it.
    pub fn start_with_single_failure(prefix: &'static str, status: u16) -> Self {
        let has_failed = AtomicBool::new(false);
        Self::start_with_interceptor(move |request, upstream| {
            let should_fail = request.starts_with(prefix) && !has_failed.swap(true, Ordering::SeqCst);
            if should_fail { Response::new(status, "") } else { upstream(request) }.into()
        })
    }

    pub fn start_with_tls(tls: Arc<rustls::ServerConfig>, case: &str) -> Self {
        Self::start_server(&format!("{}_{case}", get_test_name()), Some(tls), |request, upstream| {
            upstream(request).into()
        })
    }

    fn start_server(
        name: &str,
        tls: Option<Arc<rustls::ServerConfig>>,
        interceptor: impl Fn(&Request, Upstream) -> ServerAction + Send + Sync + 'static,
    ) -> Self {
        let recording = if live::get_url().is_some() {
            live::reset_redmine_once();
            Recording::default()
        } else {
            Recording::load_fixture(name)
        };
        let backend =
            Arc::new(Backend { recording: Mutex::new(recording), unrecorded_requests: Mutex::default() });
        let server_backend = backend.clone();
        let server = MockServer::start_with_optional_tls(tls, move |request| {
            interceptor(request, &|request| server_backend.fetch_response(request))
        });
        Self { server, fixture_name: name.to_owned(), backend, is_direct: false }
    }

    pub fn build_command(&self, user: &str) -> Command {
        if self.is_direct && live::get_url().is_some() && !live::is_recording() {
            build_https_command(user)
        } else {
            build_command_for_url(&self.server.get_url(), user)
        }
    }

    pub fn start_mcp(&self, user: &str) -> McpClient {
        McpClient::start_server(&mut self.build_command(user))
    }

    /// Runs `ruby` in the live Redmine, with `tests/live/helpers.rb`. A fixture already contains its effects.
    #[track_caller]
    pub fn run_ruby(&self, ruby: &str) {
        if live::get_url().is_some() {
            // The value is discarded, because it may not be convertible to JSON.
            live::evaluate_ruby(&format!("{ruby}\nnil"));
        }
    }

    /// Like `run_ruby`, but returns the snippet's value. Only for tests that are never replayed.
    #[track_caller]
    pub fn evaluate_ruby(&self, ruby: &str) -> Value {
        assert!(
            live::get_url().is_some() && !live::is_recording(),
            "evaluate_ruby requires a live run without RECORD, because a fixture cannot store a snippet's value"
        );
        live::evaluate_ruby(ruby)
    }

    /// Counts the received requests whose method and target start with `prefix`.
    #[track_caller]
    pub fn count_requests(&self, prefix: &str) -> usize {
        self.list_matching_requests(prefix).len()
    }

    /// Like `count_requests`, but counts only requests with the API key of `user`.
    #[track_caller]
    pub fn count_user_requests(&self, user: &str, prefix: &str) -> usize {
        self.list_matching_requests(prefix)
            .iter()
            .filter(|request| request.get_header("x-redmine-api-key") == get_api_key(user))
            .count()
    }

    #[track_caller]
    fn list_matching_requests(&self, prefix: &str) -> Vec<Request> {
        assert!(!self.is_direct, "counting requests requires TestRedmine::new(), not start_direct()");
        self.server
            .get_received_requests()
            .into_iter()
            .filter(|request| request.starts_with(prefix))
            .collect()
    }

    /// A failed key check cancels concurrent reads, so whether they are sent is nondeterministic.
    pub fn allow_unrecorded_reads(&self) {
        self.backend.unrecorded_requests.lock().unwrap().retain(|request| !request.starts_with("GET "));
    }
}

impl Drop for TestRedmine {
    fn drop(&mut self) {
        let unrecorded_requests = self.backend.unrecorded_requests.lock().unwrap();
        let mut recording = self.backend.recording.lock().unwrap();
        if std::thread::panicking() {
            unrecorded_requests.iter().for_each(|request| eprintln!("not in the fixture: {request}"));
        } else if let Some(url) = live::get_url() {
            if live::is_recording() {
                recording.save_fixture(&self.fixture_name, &url);
                register_recorded_fixture(&self.fixture_name);
            }
        } else {
            assert!(unrecorded_requests.is_empty(), "not in the fixture: {unrecorded_requests:#?}");
            assert!(
                recording.list_unreplayed_writes().is_empty(),
                "recorded writes that were not sent: {:#?}",
                recording.list_unreplayed_writes()
            );
        }
    }
}

/// `tests/live/record.sh` removes the fixtures that are not on this list.
fn register_recorded_fixture(name: &str) {
    let list_file =
        std::fs::File::options().create(true).append(true).open(live::get_run_directory().join("recorded"));
    writeln!(list_file.unwrap(), "fixtures/{}", format_recording_path(name)).unwrap();
}

fn get_test_name() -> String {
    std::thread::current().name().unwrap().replace("::", "/")
}
