//! Rejecting blank arguments on the command line.
//!
//! Over MCP a blank value means that the argument is unset. In a shell it usually comes from an
//! unset variable, and ignoring it would remove a filter or select a default.

use serde_json::Value;

use super::parameter::ParseContext;
use crate::util::call_context::Interface;

/// Optional free text, for which an empty value and no value have the same effect.
const OPTIONAL_TEXT_PARAMETERS: [&str; 4] = ["notes", "comments", "description", "summary"];
/// Lists that select what a tool operates on, and default to something else when they are empty.
const SELECTION_PARAMETERS: [&str; 6] = ["ids", "project_id", "types", "tags", "team", "entries"];

pub fn should_reject_blank_values(context: ParseContext) -> bool {
    context.interface != Interface::Mcp
}

pub fn is_optional_text_parameter(name: &str) -> bool {
    OPTIONAL_TEXT_PARAMETERS.contains(&name)
}

/// Whether `value` is `[]` for a parameter that would treat it as omitted.
pub fn is_empty_selection(name: &str, value: &Value) -> bool {
    if !SELECTION_PARAMETERS.contains(&name) {
        return false;
    }
    match value {
        Value::Array(items) => items.is_empty(),
        Value::String(text) => serde_json::from_str::<[Value; 0]>(text).is_ok(),
        _ => false,
    }
}

/// On the command line, rejects a `value` that is a blank string or an array that contains one.
/// `label` identifies the value, and the error completes the sentence "`name` …".
pub fn reject_blank_strings_on_cli(label: &str, value: &Value, context: ParseContext) -> Result<(), String> {
    match value {
        Value::String(text) if should_reject_blank_values(context) && text.trim().is_empty() => {
            Err(format!("has the blank value {value} for {label}"))
        }
        Value::Array(items) => {
            items.iter().try_for_each(|item| reject_blank_strings_on_cli(label, item, context))
        }
        _ => Ok(()),
    }
}
