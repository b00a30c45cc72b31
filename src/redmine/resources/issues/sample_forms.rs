//! Infers the workflow rules for one issue from the edit form of a similar issue.

use std::sync::Arc;

use super::reads::{build_project_issues_target, fetch_issue_page};
pub use super::workflow_form::{FormKey, SampleForm, WorkflowKey};
use crate::redmine::RedmineClient;
use crate::redmine::html_pages;
use crate::redmine::issue_form::IssueForm;
use crate::redmine::model::{Issue, get_optional_id};
use crate::util::error::Result;
use crate::util::paging::PageParams;

/// Returns the form of `preferred_issue` if it is set, and otherwise that of any issue that matches `workflow`.
pub fn fetch_sample_form(
    redmine: RedmineClient,
    workflow: WorkflowKey,
    preferred_issue: Option<&Issue>,
) -> Result<Arc<Option<SampleForm>>> {
    let key = (workflow, preferred_issue.map(|issue| issue.id));
    redmine.caches.workflow_forms.get_or_fetch(redmine, key, || {
        let issue = match preferred_issue {
            Some(issue) => Some(issue.clone()),
            None => fetch_workflow_sample_issue(redmine, workflow)?,
        };
        let Some(issue) = issue else { return Ok(None) };
        let is_current_user_author = get_optional_id(&issue.author) == Some(redmine.fetch_current_user()?.id);
        let form = html_pages::fetch_issue_form(redmine, issue.id)?;
        Ok(form.map(|form| SampleForm { form, is_current_user_author }))
    })
}

/// Returns the form that issues with `key` share, and the id of the issue that it was fetched from.
/// On a cache miss, that issue is `issue_id`.
pub fn fetch_shared_form(
    redmine: RedmineClient,
    key: FormKey,
    issue_id: u64,
) -> Result<Arc<(u64, Option<IssueForm>)>> {
    redmine
        .caches
        .shared_forms
        .get_or_fetch(redmine, key, || Ok((issue_id, html_pages::fetch_issue_form(redmine, issue_id)?)))
}

/// Prefers an issue by the current user, because some permissions apply only to its author.
fn fetch_workflow_sample_issue(redmine: RedmineClient, workflow: WorkflowKey) -> Result<Option<Issue>> {
    let any_author = build_project_issues_target(workflow.project)
        .with_filter("tracker_id", "=", &[workflow.tracker])
        .with_filter("status_id", "=", &[workflow.status]);
    for target in [any_author.clone().with_filter("author_id", "=", &["me"]), any_author] {
        if let Some(issue) = fetch_issue_page(redmine, &target, PageParams::from_limit(1))?.rows.pop() {
            return Ok(Some(issue));
        }
    }
    Ok(None)
}
