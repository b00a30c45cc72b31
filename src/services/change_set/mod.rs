//! The change set: computes every write as a value, validates all of them, applies them and reports each result.
//!
//! `create` and `update` build a `ChangeSet`, `validation` turns it into a `ValidatedChangeSet`, and `execution`
//! turns that into an `AppliedChangeSet`. A preview stops after validation.

pub mod create;
mod execution;
mod model;
pub mod notes;
pub mod precondition;
mod preview;
pub mod relations;
pub mod side_effects;
mod steps;
mod successors;
pub mod unresolved_fields;
pub mod update;
mod validation;
mod validation_errors;

pub use self::execution::{AppliedChangeSet, StepResult};
pub use self::model::{ChangeSet, ExecutionMode};
pub use self::steps::{ChangeStep, IssueUpdate, NewIssue, NewRelation, RelationEndpoint};
pub use self::validation::ValidatedChangeSet;
pub use self::validation_errors::ValidationErrors;
