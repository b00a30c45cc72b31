//! The tools for issues.

pub mod batch_results;
mod create;
mod fields;
mod filters;
mod get;
mod ignored_arguments;
pub mod issue_output;
pub mod notes;
mod relations;
mod search;
pub mod side_effects;
mod update;
mod update_arguments;
mod update_retry;

pub use self::create::{CreateIssueArguments, create_issue};
pub use self::get::{GetIssueArguments, get_issue};
pub use self::relations::{LinkIssuesArguments, link_issues};
pub use self::search::{SearchIssuesArguments, search_issues};
pub use self::update::update_issue;
pub use self::update_arguments::{MAX_UPDATE_ITEMS, UpdateIssueArguments};
