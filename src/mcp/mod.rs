//! MCP over stdio. Requests run one at a time, in arrival order. Meanwhile a reader thread responds
//! to `ping` and records cancellations.

mod frames;
mod pending_requests;
mod prompts;
mod protocol_version;
mod request_id;
mod resources;
mod server;
mod session;
mod tools;

pub use self::server::serve_stdio;
