//! Selects the enabled tools and runs them.

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::{Map, Value};

use super::framework::output::ToolOutput;
use super::framework::parameter::ParseContext;
use super::framework::tool::{Tool, ToolRunner, build_redmine_not_configured_error};
use super::registry::{TOOL_HINTS, TOOLS};
use crate::config::Settings;
use crate::redmine::SharedClient;
use crate::services::project_data::ProjectDataCache;
use crate::util::call_context::{CallContext, Interface};
use crate::util::error::{
    Error, ErrorCategory, Result, WriteState, build_usage_error, build_validation_error,
};
use crate::util::secret::MASK;
use crate::util::text::{format_unknown_name_error, normalize_key};

pub struct ToolDispatcher<'a> {
    pub settings: &'a Settings,
    pub client: Option<SharedClient<'a>>,
    pub enabled_tools: Vec<&'static Tool>,
    project_data_cache: ProjectDataCache,
}

impl<'a> ToolDispatcher<'a> {
    pub fn new(settings: &'a Settings, interface: Interface) -> Result<Self> {
        let enabled_tools = select_enabled_tools(settings, interface)?;
        let client = settings
            .connection
            .as_ref()
            .map(|connection| SharedClient::new(settings, connection, &TOOL_HINTS));
        Ok(Self { settings, client, enabled_tools, project_data_cache: ProjectDataCache::default() })
    }

    pub fn find_tool(&self, name: &str) -> Result<&'static Tool> {
        if let Some(tool) = self.enabled_tools.iter().find(|tool| tool.name == name) {
            return Ok(tool);
        }
        Err(build_usage_error(match TOOLS.iter().find(|tool| tool.name == name) {
            Some(tool) if is_blocked_by_read_only_mode(tool, self.settings) => {
                format!("{name} writes, and read-only mode is on.")
            }
            Some(tool) => {
                format!("{name} is disabled. Add it, or the toolset {}, to --tools.", tool.toolset.get_name())
            }
            None => format_unknown_name_error("tool", name, self.enabled_tools.iter().map(|tool| tool.name)),
        }))
    }

    pub fn run_tool(
        &self,
        tool: &Tool,
        arguments: &Map<String, Value>,
        call: &CallContext,
    ) -> Result<ToolOutput> {
        call.require_unexpired_deadline()?;
        if tool.effect.is_write() && has_field_with_secret_mask(arguments) {
            return Err(build_validation_error(format!(
                "An argument contains {MASK}, which replaces a credential in tool output. Writing it would \
                 overwrite the stored text, so nothing was written. Use `edits` to change only other spans."
            )));
        }
        let parse_context = ParseContext { clock: self.settings.clock, interface: call.interface };
        let runner = ToolRunner {
            settings: self.settings,
            client: self.client.as_ref(),
            project_data_cache: &self.project_data_cache,
            call,
            effect: tool.effect,
        };
        catch_unwind(AssertUnwindSafe(|| (tool.prepare_call)(arguments, parse_context)?(runner)))
            .unwrap_or_else(|_| Err(build_panic_error(tool)))
    }
}

fn select_enabled_tools(settings: &Settings, interface: Interface) -> Result<Vec<&'static Tool>> {
    for selector in &settings.enabled_tools {
        if !TOOLS.iter().any(|tool| matches_selector(tool, selector)) {
            let selectors = TOOLS.iter().flat_map(list_selectors);
            return Err(build_usage_error(format_unknown_name_error("toolset or tool", selector, selectors)));
        }
    }
    let tools: Vec<&Tool> = TOOLS
        .iter()
        .filter(|tool| interface != Interface::Mcp || is_served_over_mcp(tool, settings))
        .filter(|tool| !is_blocked_by_read_only_mode(tool, settings))
        .collect();
    if tools.is_empty() && !settings.enabled_tools.is_empty() {
        return Err(build_usage_error("Every tool in the `tools` setting writes, and read-only mode is on."));
    }
    if tools.is_empty() {
        return Err(build_usage_error(
            "Nothing is set up. For Redmine, set LYCHEE_REDMINE_URL and LYCHEE_REDMINE_API_KEY. \
             For the Memory Bank, pass --docs DIRECTORY or set MEMORY_BANK_ROOT.",
        ));
    }
    let requires_redmine = tools.iter().any(|tool| tool.toolset.requires_redmine());
    if interface == Interface::Mcp && requires_redmine && settings.connection.is_none() {
        return Err(build_redmine_not_configured_error());
    }
    Ok(tools)
}

/// Returns the values of the `tools` setting that select `tool`.
fn list_selectors(tool: &Tool) -> [&'static str; 2] {
    [tool.name, tool.toolset.get_name()]
}

fn matches_selector(tool: &Tool, selector: &str) -> bool {
    list_selectors(tool).iter().any(|name| normalize_key(name) == normalize_key(selector))
}

fn is_served_over_mcp(tool: &Tool, settings: &Settings) -> bool {
    if !settings.enabled_tools.is_empty() {
        settings.enabled_tools.iter().any(|selector| matches_selector(tool, selector))
    } else if tool.toolset.is_opt_in() {
        false
    } else if tool.toolset.requires_redmine() {
        settings.connection.is_some()
    } else {
        settings.docs_directory.is_some()
    }
}

fn is_blocked_by_read_only_mode(tool: &Tool, settings: &Settings) -> bool {
    settings.is_read_only && tool.effect.is_write()
}

/// The `find` field of an edit is exempt, because it is not written.
fn has_field_with_secret_mask(fields: &Map<String, Value>) -> bool {
    let is_edit = fields.contains_key("replace");
    fields.iter().any(|(key, value)| !(is_edit && key == "find") && contains_secret_mask(value))
}

fn contains_secret_mask(value: &Value) -> bool {
    match value {
        // An array or object may arrive as JSON inside a string.
        Value::String(text) if text.contains(MASK) => match serde_json::from_str(text) {
            Ok(decoded @ (Value::Array(_) | Value::Object(_))) => contains_secret_mask(&decoded),
            _ => true,
        },
        Value::Array(items) => items.iter().any(contains_secret_mask),
        Value::Object(fields) => has_field_with_secret_mask(fields),
        _ => false,
    }
}

fn build_panic_error(tool: &Tool) -> Error {
    let message = format!("{} failed with an internal error. The log has its source location.", tool.name);
    let error = ErrorCategory::Internal.build_error(message);
    if tool.effect.is_write() { error.set_write_state(WriteState::Unknown) } else { error }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::framework::tool::ToolEffect;

    #[test]
    fn run_tool_returns_unknown_outcome_error_when_write_tool_panics() {
        let settings = Settings::default();
        let dispatcher = ToolDispatcher::new(&settings, Interface::CommandLine).unwrap();
        let tool = Tool { effect: ToolEffect::Adds, prepare_call: |_, _| panic!("test panic"), ..TOOLS[0] };
        let error = dispatcher.run_tool(&tool, &Map::new(), &CallContext::new(Interface::Mcp)).err().unwrap();
        assert!(error.category == ErrorCategory::Internal && error.is_outcome_unknown());
    }
}
