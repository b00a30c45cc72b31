//! The binary's tool registry, so that no test repeats a list or a count of tools.

use serde_json::Value;

use super::process::{ProcessOutput, build_binary_command};

pub const ALL_TOOLSETS: &str = "core,plan,time,wiki,lychee,raw,memory,lychee-write,raw-write,memory-scoped";
/// The toolsets that are enabled when Redmine is configured and `--tools` is omitted.
pub const DEFAULT_TOOLSETS: &str = "core,plan,time,wiki,lychee,raw";

/// Returns the rows of the `tools` command, in registry order.
pub fn fetch_tool_catalog() -> Vec<Value> {
    let mut output = ProcessOutput::run_command(build_binary_command().arg("tools")).parse_json();
    serde_json::from_value(output["data"].take()).unwrap()
}

/// Returns the names of the tools in the comma-separated `toolsets`, in registry order.
pub fn list_tool_names(toolsets: &str) -> Vec<String> {
    fetch_tool_catalog()
        .iter()
        .filter(|tool| toolsets.split(',').any(|toolset| tool["toolset"] == toolset))
        .map(|tool| tool["name"].as_str().unwrap().to_owned())
        .collect()
}
