//! The tools. `registry` declares them, `dispatcher` runs them, and each family has its own module.

mod attachments;
mod dispatcher;
pub mod framework;
mod issues;
mod lychee;
mod memory_bank;
mod planning;
mod projects;
mod raw;
mod registry;
mod time_entries;
mod users;
mod wiki;

pub use self::dispatcher::ToolDispatcher;
use self::framework::context::{FilesystemContext, ToolContext};
pub use self::framework::tool::{Tool, ToolEffect};
pub use self::registry::TOOLS;
