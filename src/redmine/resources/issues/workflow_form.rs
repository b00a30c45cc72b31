//! A sampled edit form, and the keys that determine which issues it applies to.

use crate::redmine::issue_form::IssueForm;
use crate::redmine::model::Issue;

/// The ids that determine which fields are read-only or required.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WorkflowKey {
    pub project: u64,
    pub tracker: u64,
    pub status: u64,
}

/// Issues with equal keys have the same inputs on their edit forms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FormKey {
    pub workflow: WorkflowKey,
    pub is_current_user_author: bool,
    pub has_subtasks: bool,
}

pub struct SampleForm {
    pub form: IssueForm,
    pub is_current_user_author: bool,
}

impl WorkflowKey {
    pub fn from_issue(issue: &Issue) -> Self {
        Self { project: issue.project.id, tracker: issue.tracker.id, status: issue.status.id }
    }
}
