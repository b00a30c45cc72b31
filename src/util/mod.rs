//! Utilities for every layer. They import no other layer.

pub mod ancestors;
pub mod byte_budget;
pub mod call_context;
pub mod dates;
pub mod error;
pub mod files;
pub mod json;
pub mod logging;
pub mod paging;
pub mod parallel;
pub mod plan_hash;
pub mod row_store;
pub mod secret;
pub mod signals;
pub mod sort;
pub mod text;
