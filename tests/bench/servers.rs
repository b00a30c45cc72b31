//! Starts the MCP servers that the benchmark compares: this one and its two peers.

use std::process::Command;

use crate::support::process::McpClient;
use crate::support::recording::get_api_key;
use crate::support::redmine::build_command_for_url;

pub const PEER_NAMES: [&str; 2] = ["redmine-mcp-server", "mcp-redmine"];

pub fn get_tool_path(path: &str) -> String {
    format!("{}/target/tools/{path}", env!("CARGO_MANIFEST_DIR"))
}

pub fn build_peer_command(name: &str, url: &str) -> Command {
    let mut command = Command::new(get_tool_path(&format!("{name}/bin/{name}")));
    command.env("REDMINE_URL", url).env("REDMINE_API_KEY", get_api_key("manager"));
    command.env("REDMINE_MCP_TRANSPORT", "stdio").env("FASTMCP_CHECK_FOR_UPDATES", "off");
    command
}

pub fn start_manager_mcp(url: &str) -> McpClient {
    McpClient::start_server(&mut build_command_for_url(url, "manager"))
}
