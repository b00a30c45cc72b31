//! Requests with a user-supplied path. They are confined to the base URL, and credentials are removed from responses.

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use crate::redmine::http::HttpRequest;
use crate::redmine::write::{Idempotency, WriteOperation};
use crate::redmine::{Method, RedmineClient, RequestTarget, encode_url_component};
use crate::util::error::{Result, build_validation_error};
use crate::util::text::{normalize_key, truncate_with_ellipsis};

const MAX_QUOTED_PATH_BYTES: usize = 120;
const SECRET_KEY_SUFFIXES: [&str; 14] = [
    "apikey",
    "rsskey",
    "atomkey",
    "totpkey",
    "accesskey",
    "privatekey",
    "credential",
    "credentials",
    "cookie",
    "jwt",
    "password",
    "secret",
    "token",
    "salt",
];

pub struct RawResponse {
    pub status: u16,
    pub body: Option<Value>,
}

pub fn fetch_raw_json(redmine: RedmineClient, path: &str, params: &Map<String, Value>) -> Result<Value> {
    Ok(remove_secret_fields(redmine.fetch_json(build_validated_target(redmine, path, params)?)?))
}

pub fn send_raw_write(
    redmine: RedmineClient,
    method: Method,
    path: &str,
    body: Option<&Value>,
) -> Result<RawResponse> {
    let target = build_validated_target(redmine, path, &Map::new())?;
    let request = match body {
        Some(body) => HttpRequest::from_json(method, target.build_path_and_query(), body),
        None => HttpRequest::new(method, target),
    };
    let write = WriteOperation::new(request, Idempotency::NonIdempotent, redmine.get_tool_hints().raw);
    let result = redmine.execute_write(write, |response| {
        Ok(response.map(|response| RawResponse {
            status: response.status,
            body: response.parse_json().ok().map(remove_secret_fields),
        }))
    });
    redmine.clear_cache();
    result
}

fn build_validated_target(
    redmine: RedmineClient,
    raw_path: &str,
    params: &Map<String, Value>,
) -> Result<RequestTarget> {
    let relative_url = raw_path.strip_prefix(&redmine.build_url("/")).unwrap_or(raw_path);
    let (path, query) = relative_url.split_once('?').unwrap_or((relative_url, ""));
    let mut target = RequestTarget::new(validate_and_encode_path(path)?);

    let flattened_params = params.iter().flat_map(|(name, value)| flatten_query_parameter(name, value));
    for (name, value) in parse_query(query).chain(flattened_params) {
        if name == "key" {
            return Err(build_validation_error(
                "The `key` parameter is not allowed: requests use the configured API key.",
            ));
        }
        target = target.with_param(&name, value);
    }
    Ok(target)
}

/// Decodes, validates and re-encodes each segment, so that no encoding of `..` or `//` reaches the server.
fn validate_and_encode_path(path: &str) -> Result<String> {
    let stem = path.strip_prefix('/').unwrap_or(path).strip_suffix(".json").unwrap_or_default();
    let segments: Vec<String> = stem.split('/').map(decode_url_component).collect();
    if !segments.iter().all(|segment| is_safe_segment(segment)) {
        return Err(build_validation_error(format!(
            "`path` \"{}\" must be under Redmine's base URL and end in .json, as in /trackers.json.",
            truncate_with_ellipsis(path, MAX_QUOTED_PATH_BYTES)
        )));
    }
    let encoded_stem: String =
        segments.iter().map(|segment| format!("/{}", encode_url_component(segment))).collect();
    Ok(format!("{encoded_stem}.json"))
}

fn is_safe_segment(segment: &str) -> bool {
    !segment.trim_matches(['.', ' ']).is_empty()
        && !segment.contains(['/', '\\', '%', ';', ':'])
        && !segment.contains(char::is_control)
}

fn parse_query(query: &str) -> impl Iterator<Item = (String, String)> {
    query.split('&').filter(|pair| !pair.is_empty()).map(|pair| {
        let pair = pair.replace('+', " ");
        let (name, value) = pair.split_once('=').unwrap_or((&pair, ""));
        (decode_url_component(name), decode_url_component(value))
    })
}

fn decode_url_component(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Converts nested values to the bracket notation of Rails.
fn flatten_query_parameter(name: &str, value: &Value) -> Vec<(String, String)> {
    match value {
        Value::Null => vec![],
        Value::String(text) => vec![(name.to_owned(), text.clone())],
        Value::Array(items) => items
            .iter()
            .flat_map(|item| flatten_query_parameter(&format!("{}[]", name.trim_end_matches("[]")), item))
            .collect(),
        Value::Object(entries) => entries
            .iter()
            .flat_map(|(key, value)| flatten_query_parameter(&format!("{name}[{key}]"), value))
            .collect(),
        other => vec![(name.to_owned(), other.to_string())],
    }
}

fn remove_secret_fields(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(remove_secret_fields).collect(),
        Value::Object(entries) => entries
            .into_iter()
            .filter(|(key, _)| !is_secret_key(key))
            .map(|(key, value)| (key, remove_secret_fields(value)))
            .collect(),
        other => other,
    }
}

fn is_secret_key(key: &str) -> bool {
    let normalized_key = normalize_key(key);
    SECRET_KEY_SUFFIXES.iter().any(|suffix| normalized_key.ends_with(suffix))
}
