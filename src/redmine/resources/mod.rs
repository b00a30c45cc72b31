//! One module for each resource of Redmine's API.

pub mod activities;
pub mod attachments;
pub mod custom_fields;
pub mod enumerations;
pub mod issues;
pub mod lychee;
pub mod permissions;
pub mod projects;
pub mod raw;
pub mod search;
pub mod time_entries;
pub mod users;
pub mod versions;
pub mod wiki;

pub use self::issues::{issue_validation, issue_writes, journals, relations};
