//! `tools/list` and `tools/call`.

use std::sync::atomic::Ordering;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use super::frames::JsonRpcError;
use super::protocol_version::{ProtocolVersion, VERSION_2025_03_26};
use crate::tools::framework::output::ToolOutput;
use crate::tools::framework::parameter::build_object_schema;
use crate::tools::{Tool, ToolDispatcher, ToolEffect};
use crate::util::call_context::CallContext;

pub fn list_tools(dispatcher: &ToolDispatcher, version: ProtocolVersion) -> Value {
    let definitions: Value =
        dispatcher.enabled_tools.iter().map(|tool| build_tool_definition(tool, version)).collect();
    json!({"tools": definitions})
}

fn build_tool_definition(tool: &Tool, version: ProtocolVersion) -> Value {
    let mut definition = json!({"name": tool.name, "description": tool.description});
    definition["inputSchema"] = build_object_schema(&(tool.list_parameters)());
    if version >= VERSION_2025_03_26 {
        definition["annotations"] = match tool.effect {
            ToolEffect::Reads | ToolEffect::Analyzes => json!({"readOnlyHint": true}),
            effect => json!({"readOnlyHint": false, "destructiveHint": effect == ToolEffect::Changes}),
        };
        if !tool.toolset.requires_redmine() {
            definition["annotations"]["openWorldHint"] = false.into();
        }
    }
    definition
}

pub fn find_tool(dispatcher: &ToolDispatcher, name: &str) -> Result<&'static Tool, JsonRpcError> {
    dispatcher.find_tool(name).map_err(|error| JsonRpcError::build_invalid_params(error.into_message()))
}

/// Returns `None` if the call was cancelled. A cancelled write's result goes only to the log:
/// one process may serve several conversations, and a request does not identify its conversation.
pub fn call_tool(
    dispatcher: &ToolDispatcher,
    tool: &Tool,
    arguments: &Map<String, Value>,
    call: &CallContext,
) -> Option<Value> {
    let result = dispatcher.run_tool(tool, arguments, call);
    let request_id = call.id.as_str();
    let duration = call.started_at.elapsed().as_millis() as u64;
    let is_error = result.is_err();
    let output = match result {
        Ok(output) => {
            log::debug!(tool = tool.name, requestId = request_id, duration; "Tool call");
            output
        }
        Err(error) => {
            log::error!(tool = tool.name, code = error.code, requestId = request_id, duration; "{}", error.message);
            ToolOutput::from_error(&error, call)
        }
    };
    let text = output.to_json_text();
    let is_cancelled = call.cancellation_flag.load(Ordering::Relaxed);
    // Only writes to Redmine set `is_writing`. A write to disk has happened if its tool succeeded.
    let has_written = call.is_writing() || (tool.effect != ToolEffect::Reads && !is_error);
    if has_written && (is_cancelled || call.is_interrupted()) {
        log::warn!(
            tool = tool.name, requestId = request_id, answer = text.as_str();
            "Interrupted after it had begun to write"
        );
    }
    if is_cancelled {
        return None;
    }
    let mut content = vec![json!({"type": "text", "text": text})];
    if let ToolOutput::Image { image, .. } = output {
        let data = BASE64_STANDARD.encode(image.bytes);
        content.push(json!({"type": "image", "mimeType": image.mime_type, "data": data}));
    }
    let mut result = json!({"content": content});
    if is_error {
        result["isError"] = true.into();
    }
    Some(result)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mcp::protocol_version::STATELESS_VERSION;
    use crate::tools::TOOLS;
    use crate::tools::framework::snapshots::assert_snapshot_matches;

    #[test]
    fn build_tool_definition_matches_snapshots_for_every_tool() {
        for tool in TOOLS {
            let definition = build_tool_definition(tool, STATELESS_VERSION);
            assert_snapshot_matches(
                &format!("tests/snapshots/{}.json", tool.name),
                &format!("{definition:#}\n"),
            );
        }
    }
}
