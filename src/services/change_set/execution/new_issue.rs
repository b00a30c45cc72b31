//! Creates one issue. If Redmine might not store it as private, its text is sent in a second request.

use std::collections::HashSet;

use super::result::StepResult;
use super::verify::{WatcherChange, compare_stored_fields, compare_watchers, fetch_issue_if_visible};
use crate::redmine::attachments::Upload;
use crate::redmine::compare::WriteComparison;
use crate::redmine::fields::{self as field, FieldUpdates};
use crate::redmine::issue_writes::{self, ISSUE_INCLUDES, IssuePostRequest, IssuePutRequest, JournalCursor};
use crate::redmine::model::Issue;
use crate::redmine::{RedmineClient, permissions};
use crate::services::change_set::steps::NewIssue;
use crate::services::change_set::validation::privacy::{self, PrivacyStrategy};
use crate::util::error::{Error, Result, WriteState, build_validation_error};

/// The subject of a private issue until its text is sent.
const PLACEHOLDER_SUBJECT: &str = "(private)";

/// The state that the creation steps of one change set share.
#[derive(Default)]
pub struct IssueCreator {
    /// An exclusive lower bound for the id of the next issue.
    watermark: Option<u64>,
    /// The workflows in which Redmine has already stored a new issue as private.
    verified_private_workflows: HashSet<NewIssueWorkflowKey>,
}

/// The requested values that determine the workflow rules of a new issue.
#[derive(PartialEq, Eq, Hash)]
struct NewIssueWorkflowKey {
    project_id: u64,
    tracker_id: Option<u64>,
    status_id: Option<u64>,
    /// Redmine may select a different default tracker for a subtask.
    is_subtask_without_tracker: bool,
}

impl NewIssueWorkflowKey {
    fn from_new_issue(new_issue: &NewIssue) -> Self {
        let tracker_id = new_issue.updates.get_id(&field::TRACKER);
        Self {
            project_id: new_issue.project,
            tracker_id,
            status_id: new_issue.updates.get_id(&field::STATUS),
            is_subtask_without_tracker: tracker_id.is_none() && new_issue.updates.has_field(&field::PARENT),
        }
    }
}

impl IssueCreator {
    pub fn from_watermark(watermark: Option<u64>) -> Self {
        Self { watermark, ..Self::default() }
    }

    pub fn create_issue(
        &mut self,
        redmine: RedmineClient,
        new_issue: &NewIssue,
        uploads: &[Upload],
    ) -> Result<StepResult> {
        let watermark = match self.watermark {
            Some(watermark) => watermark,
            None => issue_writes::fetch_latest_authored_issue_id(redmine, new_issue.project)?,
        };
        let request = IssuePostRequest {
            project_id: new_issue.project,
            updates: &new_issue.updates,
            watchers: &new_issue.watchers,
            checklist: new_issue.checklist,
            uploads,
            watermark,
        };
        let workflow = NewIssueWorkflowKey::from_new_issue(new_issue);
        let result = if !self.verified_private_workflows.contains(&workflow)
            && privacy::require_creation_privacy_strategy(redmine, new_issue)?
                == PrivacyStrategy::PrivateFlagFirst
        {
            create_private_issue(redmine, request)
        } else {
            issue_writes::post_issue(redmine, request)
        };
        // Without this permission, Redmine reports only that the project and tracker are blank.
        if result.as_ref().is_err_and(|error| error.code == 422) {
            permissions::require_permission(redmine, new_issue.project, "add_issues")?;
        }
        let (id, issue) = result?;
        self.watermark = Some(id);
        if issue.as_ref().is_some_and(|issue| issue.is_private) {
            self.verified_private_workflows.insert(workflow);
        }
        let mut comparison = compare_new_issue(redmine, new_issue, uploads, issue.as_ref());
        if !new_issue.checklist.is_empty() {
            // Lychee documents no endpoint that returns a checklist.
            comparison.unverified.push("checklist".into());
        }
        Ok(StepResult { id, issue, differences: vec![], comparison })
    }
}

/// `stored` is `None` if the new issue is not visible to the current user.
fn compare_new_issue(
    redmine: RedmineClient,
    new_issue: &NewIssue,
    uploads: &[Upload],
    stored: Option<&Issue>,
) -> WriteComparison {
    let updates = &new_issue.updates;
    let Some(stored) = stored else {
        let mut comparison = WriteComparison::default();
        comparison.unverified = updates.list_field_names();
        comparison.unverified.extend(uploads.iter().map(|upload| upload.filename.clone()));
        return comparison;
    };
    // The issue exists, so a failure to fetch its journals must not be reported as a failure to create it.
    let mut comparison =
        compare_stored_fields(redmine, updates, uploads, JournalCursor::JournalId(0), None, stored)
            .unwrap_or_else(|_| updates.compare_with_stored(stored));
    compare_watchers(&mut comparison, WatcherChange::Add, &new_issue.watchers, stored);
    comparison
}

/// Creates a placeholder without text, and sends the text after the placeholder is verified to be private.
fn create_private_issue(redmine: RedmineClient, request: IssuePostRequest) -> Result<(u64, Option<Issue>)> {
    let mut placeholder_updates = request.updates.clone();
    let mut text_updates = FieldUpdates {
        custom_fields: std::mem::take(&mut placeholder_updates.custom_fields),
        ..FieldUpdates::default()
    };
    for field in [&field::SUBJECT, &field::DESCRIPTION] {
        text_updates.set_optional_value(field, placeholder_updates.remove_field(field));
    }
    placeholder_updates.set_value(&field::SUBJECT, PLACEHOLDER_SUBJECT);
    let placeholder_request = IssuePostRequest { updates: &placeholder_updates, uploads: &[], ..request };
    let (id, placeholder) = match issue_writes::post_issue(redmine, placeholder_request) {
        // An omitted field may be required at creation.
        Err(error)
            if error.code == 422
                && !error.is_outcome_unknown()
                && text_updates.list_field_names().len() > 1 =>
        {
            return Err(privacy::build_unknown_privacy_error()
                .add_context(format!("Without its text, {}", error.message.trim_end_matches('.'))));
        }
        result => result?,
    };
    let Some(placeholder) = placeholder.filter(|issue| issue.is_private) else {
        let error = build_validation_error(
            "Redmine did not make the issue private: the workflow may lock `is_private`. Its text was not sent.",
        );
        return Err(roll_back_placeholder(redmine, id, error));
    };
    let text_request = IssuePutRequest {
        original_issue: &placeholder,
        journal_cursor: JournalCursor::JournalId(0),
        updates: &text_updates,
        note: None,
        uploads: request.uploads,
        lock_version: None,
    };
    redmine
        .retry_on_collision(|| issue_writes::put_issue(redmine, text_request))
        .map_err(|error| roll_back_placeholder(redmine, id, error))?;
    let issue = fetch_issue_if_visible(redmine, id, ISSUE_INCLUDES).map_err(|error| {
        error
            .add_context(format!("Issue #{id} was created, but reading it back failed"))
            .set_write_state(WriteState::Unknown)
            .add_detail("id", id)
    })?;
    Ok((id, issue))
}

/// Deletes the placeholder issue, or adds to `error` that it still exists.
fn roll_back_placeholder(redmine: RedmineClient, id: u64, error: Error) -> Error {
    if !error.is_outcome_unknown() && issue_writes::delete_issue(redmine, id).is_ok() {
        return error;
    }
    let message = format!(
        "{}. Issue #{id} still exists, with the subject \"{PLACEHOLDER_SUBJECT}\"; update or close it, and do not create it again.",
        error.message.trim_end_matches('.')
    );
    let write_state = if error.is_outcome_unknown() { WriteState::Unknown } else { WriteState::Partial };
    error.with_message(message).set_write_state(write_state).add_detail("id", id)
}
