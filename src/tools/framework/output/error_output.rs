//! The output of a failed call.

use serde::Serialize;
use serde_json::{Map, Value};

use super::tool_output::ToolOutput;
use super::validation_failures::build_error_details;
use crate::util::call_context::CallContext;
use crate::util::dates::format_current_timestamp;
use crate::util::error::Error;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ErrorOutput<'a> {
    category: &'a str,
    code: u16,
    message: &'a str,
    details: Map<String, Value>,
    endpoint: Option<&'a str>,
    timestamp: String,
    request_id: &'a str,
}

impl ToolOutput {
    pub fn from_error(error: &Error, call: &CallContext) -> Self {
        Self::serialize_pruned(ErrorOutput {
            category: error.category.as_str(),
            code: error.code,
            message: &error.message,
            details: build_error_details(error, call),
            endpoint: error.endpoint.as_deref(),
            timestamp: format_current_timestamp(),
            request_id: &call.id,
        })
    }
}
