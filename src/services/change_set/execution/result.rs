//! The results of applying a change set.

use crate::redmine::compare::WriteComparison;
use crate::redmine::field_diff::FieldDiff;
use crate::redmine::model::Issue;
use crate::services::batch::WriteResult;
use crate::services::change_set::side_effects::{AffectedIssues, SideEffect};
use crate::services::change_set::steps::ChangeStep;
use crate::util::error::Result;

pub struct AppliedChangeSet<'a> {
    /// Each step with its result.
    pub steps: Vec<(ChangeStep<'a>, WriteResult<StepResult>)>,
    pub side_effects: Result<Vec<SideEffect>>,
    /// The affected issues without those that the change set created.
    pub(in crate::services::change_set) existing_affected_issues: AffectedIssues,
}

/// The result of a step that Redmine stored fully or partially.
pub struct StepResult {
    /// The id of the issue or the relation.
    pub id: u64,
    /// `None` for a relation, or if the issue is no longer visible to the current user.
    pub issue: Option<Issue>,
    pub differences: Vec<FieldDiff>,
    pub comparison: WriteComparison,
}

impl StepResult {
    pub fn from_id(id: u64) -> Self {
        Self { id, issue: None, differences: vec![], comparison: WriteComparison::default() }
    }
}
