//! Issues, with their journals and relations.

mod id_scans;
pub mod issue_validation;
pub mod issue_writes;
mod journal_cursor;
pub mod journals;
mod reads;
pub mod relations;
pub mod sample_forms;
pub(in crate::redmine) mod workflow_form;

pub use self::id_scans::*;
pub use self::reads::*;
