//! Fixtures: recorded exchanges with a real Redmine, with the API keys redacted.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::http::{Request, Response};
use super::json_format::format_json;

const SEED_USERS: [&str; 6] = ["admin", "manager", "developer", "reporter", "contractor", "leaver"];

/// Returns the API key that `tests/live/seed.rb` assigns to `user`.
pub fn get_api_key(user: &str) -> String {
    format!("{:0<40}", format!("{user}TestKey"))
}

pub fn get_fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

/// Returns the path of a scenario's recording, relative to `fixtures`.
pub fn format_recording_path(name: &str) -> String {
    format!("redmine/{name}.json")
}

/// The responses to each distinct request, in recorded order.
#[derive(Default)]
pub struct Recording(Vec<(Value, Vec<Response>)>);

impl Recording {
    pub fn load_fixture(name: &str) -> Self {
        let text = std::fs::read_to_string(get_fixture_path(&format_recording_path(name)));
        let text = text.unwrap_or_else(|_| panic!("{name} has no fixture. Run `make record`."));
        let text = SEED_USERS
            .iter()
            .fold(text, |text, user| text.replace(&format!("<key of {user}>"), &get_api_key(user)));
        let mut recording = Self::default();
        for exchange in serde_json::from_str::<Vec<Value>>(&text).unwrap() {
            let headers = exchange["headers"].as_object().into_iter().flatten();
            let headers =
                headers.map(|(name, value)| (name.clone(), value.as_str().unwrap().to_owned())).collect();
            let response = Response {
                status: exchange["status"].as_u64().unwrap() as u16,
                headers,
                body: decode_body(&exchange["reply"]),
            };
            recording.push_response(exchange["request"].clone(), response);
        }
        recording
    }

    pub fn record_exchange(&mut self, request: &Request, response: Response) {
        self.push_response(build_request_key(request), response);
    }

    fn push_response(&mut self, request_key: Value, response: Response) {
        match self.0.iter_mut().find(|(recorded_key, _)| *recorded_key == request_key) {
            Some((_, responses)) => responses.push(response),
            None => self.0.push((request_key, vec![response])),
        }
    }

    /// The last response to a GET is reused for further requests. Each response to a write is replayed once.
    pub fn replay_response(&mut self, request: &Request) -> Option<Response> {
        let request_key = build_request_key(request);
        match &mut self.0.iter_mut().find(|(recorded_key, _)| *recorded_key == request_key)?.1 {
            responses if responses.len() == 1 && request.method == "GET" => responses.first().cloned(),
            responses if responses.is_empty() => None,
            responses => Some(responses.remove(0)),
        }
    }

    pub fn list_unreplayed_writes(&self) -> Vec<String> {
        let unreplayed_writes = self
            .0
            .iter()
            .filter(|(request_key, responses)| !is_read_request(request_key) && !responses.is_empty());
        unreplayed_writes.map(|(request_key, _)| request_key.to_string()).collect()
    }

    /// `origin` is the live server's URL, which is redacted from the responses.
    pub fn save_fixture(&mut self, name: &str, origin: &str) {
        // Parallel requests arrive in any order.
        self.0.sort_by_key(|(request_key, _)| request_key.to_string());
        let mut exchanges = vec![];
        for (request_key, responses) in &mut self.0 {
            while is_read_request(request_key)
                && let [.., previous, last] = responses.as_slice()
                && previous == last
            {
                responses.pop();
            }
            for response in responses {
                let headers: Value = response.headers.iter().cloned().collect();
                let exchange = json!({"request": request_key, "status": response.status, "headers": headers, "reply": encode_body(&response.body)});
                exchanges.push(format_json(&redact_exchange(&exchange, origin), ""));
            }
        }
        let path = get_fixture_path(&format_recording_path(name));
        let text = format!("[\n{}\n]\n", exchanges.join(",\n"));
        if std::fs::read_to_string(&path).ok().as_ref() != Some(&text) {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
    }
}

/// Redacts the API keys, and the port, which differs in each run.
fn redact_exchange(exchange: &Value, origin: &str) -> Value {
    let host = origin.trim_start_matches("http://");
    let mut text = exchange.to_string();
    // HTML pages also contain the host percent-encoded, inside query parameters.
    for host_variant in [host.to_owned(), host.replace(':', "%3A")] {
        text = text.replace(&host_variant, "redmine.test");
    }
    for user in SEED_USERS {
        text = text.replace(&get_api_key(user), &format!("<key of {user}>"));
    }
    // Redmine generates a random key for a user who has none.
    let mut segments: Vec<String> = text.split("\"api_key\":\"").map(str::to_owned).collect();
    for segment in segments.iter_mut().skip(1).filter(|segment| !segment.starts_with('<')) {
        segment.replace_range(..40, "<a key>");
    }
    serde_json::from_str(&segments.join("\"api_key\":\"")).unwrap()
}

fn build_request_key(request: &Request) -> Value {
    let api_key = request.get_header("x-redmine-api-key");
    let user = SEED_USERS.iter().find(|user| get_api_key(user) == api_key).unwrap_or(&"a wrong key");
    let mut request_key = json!({"line": request.format_line(), "as": user});
    if !request.body.is_empty() {
        request_key["type"] = request.get_header("content-type").into();
        request_key["body"] = encode_body(&request.body);
    }
    request_key
}

fn is_read_request(request_key: &Value) -> bool {
    request_key["line"].as_str().unwrap().starts_with("GET ")
}

fn encode_body(bytes: &[u8]) -> Value {
    match (serde_json::from_slice(bytes), std::str::from_utf8(bytes)) {
        (Ok(json @ Value::Object(_)), _) => json!({"json": json}),
        (_, Ok(text)) => json!({"lines": text.split_inclusive('\n').collect::<Vec<_>>()}),
        _ => json!({"base64": BASE64_STANDARD.encode(bytes)}),
    }
}

fn decode_body(stored: &Value) -> Vec<u8> {
    match (stored["lines"].as_array(), stored["base64"].as_str()) {
        (Some(lines), _) => lines.iter().map(|line| line.as_str().unwrap()).collect::<String>().into(),
        (_, Some(encoded)) => BASE64_STANDARD.decode(encoded).unwrap(),
        _ => stored["json"].to_string().into(),
    }
}
