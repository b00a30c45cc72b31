//! Loads one issue with its journals, subtasks and custom value labels.

use std::collections::HashMap;

use crate::redmine::issue_writes::ISSUE_INCLUDES_WITH_JOURNALS;
use crate::redmine::model::Issue;
use crate::redmine::{RedmineClient, issues};
use crate::services::custom_fields::LabelResolver;
use crate::services::visibility;
use crate::util::error::Result;
use crate::util::parallel::run_concurrently;

/// An issue whose custom values are replaced with their labels.
pub struct LabeledIssue {
    pub issue: Issue,
    /// The subtasks that were fetched, by ID. `issue.children` has only their trackers and subjects.
    pub subtasks: HashMap<u64, Issue>,
    pub has_missing_labels: bool,
    pub is_other_users_time_hidden: bool,
}

pub fn fetch_issue_details(
    redmine: RedmineClient,
    issue_id: u64,
    max_subtasks: usize,
) -> Result<LabeledIssue> {
    let issue = visibility::run_with_account_prefetch(redmine, || {
        issues::fetch_issue(redmine, issue_id, ISSUE_INCLUDES_WITH_JOURNALS)
    })?;
    let subtask_ids: Vec<u64> = issue.children.iter().take(max_subtasks).map(|child| child.id).collect();
    let (mut labeled_issue, subtasks) = run_concurrently(
        || LabeledIssue::new(redmine, issue),
        || issues::fetch_issues_with_includes(redmine, "issue_id", &subtask_ids, ""),
    );
    labeled_issue.subtasks = subtasks?.into_iter().map(|subtask| (subtask.id, subtask)).collect();
    Ok(labeled_issue)
}

impl LabeledIssue {
    /// Never fails, because it also builds the output of a write that Redmine has already stored.
    pub fn new(redmine: RedmineClient, mut issue: Issue) -> Self {
        let project_id = issue.project.id;
        let has_spent_hours = issue.spent_hours.is_some();
        let (has_missing_labels, is_other_users_time_hidden) = run_concurrently(
            || resolve_all_labels(redmine, &mut issue),
            || {
                has_spent_hours
                    && matches!(visibility::can_view_all_time_entries(redmine, project_id), Ok(false))
            },
        );
        Self { issue, subtasks: HashMap::new(), has_missing_labels, is_other_users_time_hidden }
    }
}

/// Returns whether any label is missing.
fn resolve_all_labels(redmine: RedmineClient, issue: &mut Issue) -> bool {
    let mut label_resolver = LabelResolver::new(redmine);
    label_resolver.resolve_journal_labels(issue);
    label_resolver.resolve_issue_labels(issue, |_| true);
    label_resolver.is_incomplete
}
