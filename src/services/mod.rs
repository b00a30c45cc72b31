//! The use cases. They take and return typed values, and do not depend on tools or their output formats.

pub mod analysis;
pub mod batch;
pub mod calendar;
pub mod change_set;
pub mod custom_fields;
pub mod documents;
pub mod import;
pub mod issue_diff;
pub mod journal_diff;
pub mod project_data;
pub mod query;
pub mod resources;
pub mod time_entries;
pub mod visibility;
