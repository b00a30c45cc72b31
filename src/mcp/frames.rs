//! Reads and writes JSON-RPC frames, one per line.

use std::io::{self, BufRead, Read, Write};

use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::request_id::{is_valid_id, recover_request_id};
use crate::util::text::strip_bom;

const MAX_FRAME_BYTES: usize = 16 << 20;
const MAX_BATCH_MESSAGES: usize = 1000;
/// The suffix of an oversized frame that is retained, because it may contain the id.
const RETAINED_TAIL_BYTES: usize = 1024;

pub const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;
pub const METHOD_NOT_FOUND: i32 = -32601;
pub const INVALID_PARAMS: i32 = -32602;
pub const INTERNAL_ERROR: i32 = -32603;
/// Before 2026-07-28.
pub const RESOURCE_NOT_FOUND: i32 = -32002;
pub const UNSUPPORTED_VERSION: i32 = -32022;

pub type JsonRpcParams = Map<String, Value>;

pub struct JsonRpcError {
    pub code: i32,
    pub message: String,
    pub data: Option<Value>,
}

impl JsonRpcError {
    pub fn new(code: i32, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    pub fn build_invalid_params(message: impl Into<String>) -> Self {
        Self::new(INVALID_PARAMS, message)
    }

    pub fn to_json(&self) -> Value {
        let mut error = json!({"code": self.code, "message": self.message});
        if let Some(data) = &self.data {
            error["data"] = data.clone();
        }
        error
    }
}

pub enum JsonRpcMessage {
    Request {
        id: Value,
        method: String,
        params: JsonRpcParams,
    },
    Notification {
        method: String,
        params: JsonRpcParams,
    },
    /// `id` is `None` if it cannot be parsed.
    Invalid {
        id: Option<Value>,
        error: JsonRpcError,
    },
    /// A response, which is unsolicited because the server sends no requests, or a malformed notification.
    Ignored,
}

pub enum Frame {
    Single(JsonRpcMessage),
    Batch(Vec<JsonRpcMessage>),
}

impl Frame {
    pub fn get_messages(&self) -> &[JsonRpcMessage] {
        match self {
            Self::Single(message) => std::slice::from_ref(message),
            Self::Batch(messages) => messages,
        }
    }
}

pub fn send_frame(frame: &Value) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all((frame.to_string() + "\n").as_bytes())?;
    stdout.flush()
}

pub fn send_notification(method: &str, params: Value) {
    // If the client has disconnected, sending the response reports the error.
    let _ = send_frame(&json!({"jsonrpc": "2.0", "method": method, "params": params}));
}

/// Skips blank lines. Returns `None` at the end of input.
pub fn read_frame(input: &mut impl BufRead) -> io::Result<Option<Frame>> {
    loop {
        let mut line = Vec::new();
        if input.by_ref().take(MAX_FRAME_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        if line.len() > MAX_FRAME_BYTES && !line.ends_with(b"\n") {
            drain_oversized_line(input, &mut line)?;
            let message = format!("The frame exceeds the limit of {} MiB.", MAX_FRAME_BYTES >> 20);
            return Ok(Some(build_invalid_frame(&String::from_utf8_lossy(&line), INVALID_REQUEST, message)));
        }
        if let Some(frame) = parse_frame(&line) {
            return Ok(Some(frame));
        }
    }
}

/// Consumes the rest of an oversized line, and appends only its last `RETAINED_TAIL_BYTES` to `line`.
fn drain_oversized_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<()> {
    while !line.ends_with(b"\n") && input.by_ref().take(1 << 16).read_until(b'\n', line)? > 0 {
        line.drain(MAX_FRAME_BYTES..line.len().saturating_sub(RETAINED_TAIL_BYTES).max(MAX_FRAME_BYTES));
    }
    Ok(())
}

/// Returns `None` if `line` is blank.
fn parse_frame(line: &[u8]) -> Option<Frame> {
    let text = match std::str::from_utf8(line) {
        Ok(text) => strip_bom(text).trim_ascii(),
        Err(error) => return Some(build_parse_error_frame(line, &error)),
    };
    if text.is_empty() {
        return None;
    }
    Some(match serde_json::from_str(text) {
        Ok(Value::Array(items)) if items.len() > MAX_BATCH_MESSAGES => {
            let message =
                format!("The batch has {} messages, but the maximum is {MAX_BATCH_MESSAGES}.", items.len());
            Frame::Single(build_invalid_message(None, INVALID_REQUEST, message))
        }
        Ok(Value::Array(items)) if !items.is_empty() => {
            Frame::Batch(items.into_iter().map(parse_message).collect())
        }
        Ok(value) => Frame::Single(parse_message(value)),
        Err(error) if exceeds_nesting_limit(text, &error) => build_invalid_frame(
            text,
            INVALID_REQUEST,
            "The frame is nested more than 128 levels deep.".into(),
        ),
        Err(error) => build_parse_error_frame(line, &error),
    })
}

/// Returns whether the parser failed at an opening bracket of well-formed JSON. `IgnoredAny` has no depth limit.
fn exceeds_nesting_limit(text: &str, error: &serde_json::Error) -> bool {
    let failing_byte = text.as_bytes().get(error.column().saturating_sub(1));
    matches!(failing_byte, Some(b'[' | b'{')) && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

fn build_parse_error_frame(line: &[u8], error: &dyn std::fmt::Display) -> Frame {
    build_invalid_frame(
        &String::from_utf8_lossy(line),
        PARSE_ERROR,
        format!("The frame is not valid JSON: {error}."),
    )
}

/// Includes the id from `text` if possible, so that the client does not wait for the response indefinitely.
fn build_invalid_frame(text: &str, code: i32, message: String) -> Frame {
    Frame::Single(build_invalid_message(recover_request_id(text), code, message))
}

fn build_invalid_message(id: Option<Value>, code: i32, message: impl Into<String>) -> JsonRpcMessage {
    JsonRpcMessage::Invalid { id: id.filter(is_valid_id), error: JsonRpcError::new(code, message) }
}

fn parse_message(value: Value) -> JsonRpcMessage {
    let Value::Object(mut envelope) = value else {
        return build_invalid_message(None, INVALID_REQUEST, "A message must be a JSON object.");
    };
    let id = envelope.shift_remove("id");
    let is_response = !envelope.contains_key("method")
        && (envelope.contains_key("result") || envelope.contains_key("error"));
    if is_response {
        return JsonRpcMessage::Ignored;
    }
    if envelope.get("jsonrpc").is_none_or(|version| version != "2.0") {
        return build_invalid_message(id, INVALID_REQUEST, "`jsonrpc` must be \"2.0\".");
    }
    if id.as_ref().is_some_and(|id| !is_valid_id(id)) {
        return build_invalid_message(None, INVALID_REQUEST, "`id` must be a string or an integer.");
    }
    let Some(Value::String(method)) = envelope.shift_remove("method") else {
        return build_invalid_message(id, INVALID_REQUEST, "`method` must be a string.");
    };
    let params = match envelope.shift_remove("params") {
        Some(Value::Object(params)) => params,
        None | Some(Value::Null) => Map::new(),
        Some(_) if id.is_none() => return JsonRpcMessage::Ignored,
        Some(_) => return build_invalid_message(id, INVALID_PARAMS, "`params` must be an object."),
    };
    match id {
        Some(id) => JsonRpcMessage::Request { id, method, params },
        None => JsonRpcMessage::Notification { method, params },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn read_frame_parses_next_frame_after_corrupted_frame() {
        const VALID_FRAME: &[u8] = br#"{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"x","arguments":{"a":[1,"\u00e9"]}}}"#;
        let mut rng = fastrand::Rng::with_seed(6);
        for _ in 0..std::env::var("FUZZ_ROUNDS").map_or(600, |rounds| rounds.parse().unwrap()) * 30 {
            let mut line = VALID_FRAME.to_vec();
            for _ in 0..rng.usize(1..6) {
                let index = rng.usize(..line.len());
                match rng.u8(..4) {
                    0 => line[index] = rng.u8(..),
                    1 => {
                        drop(line.splice(
                            index..index,
                            vec![*rng.choice(b"[{\"\\-e.0").unwrap(); rng.usize(..200)],
                        ))
                    }
                    2 => drop(
                        line.splice(index..index, VALID_FRAME[rng.usize(..VALID_FRAME.len())..].to_vec()),
                    ),
                    _ => line.truncate(index + 1),
                }
            }
            let input = [&line[..], b"\n", VALID_FRAME].concat();
            let mut input = input.as_slice();
            let last_frame = std::iter::from_fn(|| read_frame(&mut input).unwrap()).last();
            assert!(matches!(last_frame, Some(Frame::Single(JsonRpcMessage::Request { id, .. })) if id == 7));
        }
    }
}
