//! An MCP server and command line for Redmine and Lychee Redmine. `docs/architecture.md` maps the code.

#![forbid(unsafe_code)]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used))]

mod cli;
mod config;
mod formats;
mod mcp;
mod memory_bank;
mod planning;
mod redmine;
mod render;
mod services;
mod tools;
mod util;

fn main() -> std::process::ExitCode {
    cli::run_cli()
}
