//! A change set before validation.

use super::side_effects::AffectedIssues;
use super::steps::{ChangeStep, IssueUpdate};
use super::successors::PendingSuccessors;
use super::validation_errors::ValidationErrors;
use crate::config::Settings;

/// A preview has no read-back that could detect a dropped value, so it skips no validation.
#[derive(Clone, Copy, PartialEq)]
pub enum ExecutionMode {
    Preview,
    Write,
}

pub struct ChangeSet<'a> {
    /// In execution order.
    pub(super) steps: Vec<ChangeStep<'a>>,
    pub(super) affected_issues: AffectedIssues,
    pub(super) successors: PendingSuccessors,
    /// The errors found while `steps` were built.
    pub(super) validation_errors: ValidationErrors,
    pub(super) settings: &'a Settings,
    /// An exclusive lower bound for the id of the first new issue, if it has been fetched.
    pub(super) watermark: Option<u64>,
    /// Set for steps so similar that the remaining ones would probably fail too.
    pub(super) stops_on_failure: bool,
}

impl<'a> ChangeSet<'a> {
    pub fn build_fail_fast(steps: Vec<ChangeStep<'a>>, settings: &'a Settings) -> Self {
        Self {
            steps,
            affected_issues: AffectedIssues::default(),
            successors: PendingSuccessors::default(),
            validation_errors: ValidationErrors::default(),
            settings,
            watermark: None,
            stops_on_failure: true,
        }
    }

    pub(super) fn iter_updates(&self) -> impl Iterator<Item = &IssueUpdate<'a>> {
        self.steps.iter().filter_map(ChangeStep::as_update)
    }
}
