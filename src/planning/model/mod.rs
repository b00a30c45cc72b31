//! The data that every planning algorithm reads: tasks, relations and the values derived from the hierarchy.

pub mod parent_dates;
pub mod plan;
pub mod rollup;
pub mod task;
