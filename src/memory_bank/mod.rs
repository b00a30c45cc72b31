//! The Memory Bank: documents stored in the repository, per branch or globally. It does not use Redmine.

mod atomic_write;
pub mod branch;
pub mod document;
pub mod document_file;
pub mod format;
pub mod json;
pub mod limits;
pub mod metadata;
pub mod patch;
mod paths;
pub mod query;
pub mod search;
mod sidecar;
pub mod store;
