//! Memory Bank workflows: reading, writing, moving, deleting and searching documents.

pub mod context;
pub mod move_delete;
pub mod search;
pub mod write;

mod bank;

pub use self::bank::{DocumentScope, MemoryBank, ScopeWarnings};
