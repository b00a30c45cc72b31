//! Reconstructs past states of a project from its journals, and computes metrics over them.

pub mod baseline;
mod intervals;
mod model;
pub mod monte_carlo;
pub(super) mod prefix_sum;
mod reconstruction;
pub mod relations;
pub mod sprints;
pub mod trend;
mod unjournaled_changes;

pub use self::intervals::TaskInterval;
pub use self::model::{IssueHistory, PlanHistory, StatusChange};
