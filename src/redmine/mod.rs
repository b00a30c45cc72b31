//! The Redmine client. `RedmineClient` is the handle for one tool call, and each resource is a module of functions.

mod cache;
mod client;
pub mod csv_export;
mod deserializers;
pub mod fields;
pub mod html_pages;
mod http;
pub mod model;
mod names;
pub mod paging;
mod project_scope;
mod resources;
mod tool_hints;
mod write;

pub use self::cache::{Cache, UntilWrite};
pub use self::client::{RedmineClient, SharedClient};
pub use self::fields::{compare, field_diff, field_value};
pub use self::html_pages::issue_form;
pub use self::http::{
    Method, RequestTarget, build_date_range_filter, build_range_filter, encode_url_component,
    estimate_filter_bytes,
};
pub use self::names::{name_candidates, name_resolution};
pub use self::project_scope::ProjectScope;
pub use self::resources::*;
pub use self::tool_hints::ToolHints;
