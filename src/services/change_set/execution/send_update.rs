//! Sends one update, in an order that publishes no private text and overwrites no concurrent edit.

use crate::redmine::RedmineClient;
use crate::redmine::attachments::Upload;
use crate::redmine::compare::WriteComparison;
use crate::redmine::fields::{self as field, FieldUpdates};
use crate::redmine::issue_writes::{self, IssuePutRequest, JournalCursor, NewNote};
use crate::services::change_set::precondition::{DATE_FIELDS, format_field_values};
use crate::services::change_set::steps::{FetchedIssue, IssueUpdate};
use crate::services::change_set::successors::PendingSuccessors;
use crate::services::change_set::validation::privacy::PrivacyStrategy;
use crate::services::change_set::validation::{privacy, status, validate_and_compute_changed_fields};
use crate::util::error::{Result, WriteState, build_validation_error};

/// An update that Redmine has accepted, and that has not been read back yet.
pub struct SentUpdate {
    /// With the description edits applied.
    pub updates: FieldUpdates,
    pub uploads: Vec<Upload>,
    /// From before the first request.
    pub since: JournalCursor,
    /// The failures of the parts that have requests of their own.
    pub failures: WriteComparison,
    pub is_noop: bool,
}

pub fn send_update(
    redmine: RedmineClient,
    update: &mut IssueUpdate,
    uploads: Vec<Upload>,
    successors: &PendingSuccessors,
) -> Result<SentUpdate> {
    if requires_refetch(update) {
        refetch_and_validate_issue(redmine, update)?;
    } else {
        enforce_precondition_restoring_dates(redmine, update)?;
    }
    let since = update.fetched.since;
    let changed_fields = validate_and_compute_changed_fields(&update.fetched.issue, &update.change)?;
    if DATE_FIELDS.iter().any(|field| changed_fields.has_field(field)) {
        successors.require_successor_dates_unedited(redmine, update.before.id)?;
    }
    let strategy = privacy::require_update_privacy_strategy(
        redmine,
        &update.fetched.issue,
        &update.change,
        &changed_fields,
    )?;
    let is_made_private_first = strategy == PrivacyStrategy::PrivateFlagFirst;
    if is_made_private_first {
        make_issue_private(redmine, update)?;
    }
    let mut note = update.change.note.clone();
    let mut deferred_note = None;
    // Redmine copies a closing note to each duplicate, including a public one that this user cannot see.
    if note.as_ref().is_some_and(|note| !note.is_private)
        && (update.fetched.issue.is_private || changed_fields.sets_private_flag())
        && status::is_closing_issue(redmine, &update.fetched.issue, &changed_fields)?
    {
        deferred_note = note.take();
    }
    let (updates, has_sent_request) = match put_fields(redmine, update, note.as_ref(), &uploads) {
        Err(error) if is_made_private_first && !error.is_outcome_unknown() => {
            return Err(error
                .add_context("The issue was made private. For the rest")
                .set_write_state(WriteState::Partial)
                .add_detail("applied", [field::IS_PRIVATE.name]));
        }
        result => result?,
    };
    let mut failures = WriteComparison::default();
    if let Some(note) = &deferred_note {
        let request = IssuePutRequest {
            original_issue: &update.fetched.issue,
            journal_cursor: since,
            updates: &FieldUpdates::default(),
            note: Some(note),
            uploads: &[],
            lock_version: None,
        };
        if let Err(error) = redmine.retry_on_collision(|| issue_writes::put_issue(redmine, request)) {
            failures.record_failure("notes", &error);
        }
    }
    update_watchers(redmine, update, &mut failures);
    let is_noop =
        !has_sent_request && !is_made_private_first && update.change.list_non_field_changes().is_empty();
    Ok(SentUpdate { updates, uploads, since, failures, is_noop })
}

fn requires_refetch(update: &IssueUpdate) -> bool {
    let lacks_lock_version =
        update.change.get_fetch_options().includes_lock_version && !update.fetched.is_complete;
    update.depends_on_earlier_steps
        || lacks_lock_version
        || (update.may_be_rescheduled && update.change.precondition.is_some())
}

fn refetch_and_enforce_precondition(redmine: RedmineClient, update: &mut IssueUpdate) -> Result<()> {
    update.fetched = FetchedIssue::fetch_issue(redmine, update.before.id, update.change.get_fetch_options())?;
    enforce_precondition_restoring_dates(redmine, update)
}

fn refetch_and_validate_issue(redmine: RedmineClient, update: &mut IssueUpdate) -> Result<()> {
    refetch_and_enforce_precondition(redmine, update)?;
    let changed_fields = validate_and_compute_changed_fields(&update.fetched.issue, &update.change)?;
    status::require_allowed_status(redmine, &update.fetched.issue, &changed_fields)
}

/// If an earlier step has rescheduled the issue over a concurrent edit, that edit is restored.
fn enforce_precondition_restoring_dates(redmine: RedmineClient, update: &IssueUpdate) -> Result<()> {
    let Some(precondition) = &update.change.precondition else { return Ok(()) };
    let issue = &update.fetched.issue;
    let Err(conflict) = precondition.validate_before_write(redmine, issue) else { return Ok(()) };
    if precondition.may_be_rescheduled
        && let Some(dates) = precondition.find_concurrently_edited_dates(redmine, issue)?
        && !dates.filter_changed_fields(issue).is_empty()
        && let Err(error) = issue_writes::put_issue(redmine, build_put_request(update, &dates))
    {
        let message = format!(
            "Issue #{} was edited during this call ({}), and Redmine then rescheduled it after a predecessor. \
             The edit could not be restored: {}",
            issue.id,
            format_field_values(&dates),
            error.message
        );
        return Err(conflict.with_message(message).set_write_state(WriteState::Partial));
    }
    Err(conflict)
}

/// A workflow may make Private read-only, so the other fields are sent only after the flag has been read back.
fn make_issue_private(redmine: RedmineClient, update: &mut IssueUpdate) -> Result<()> {
    let mut updates = FieldUpdates::default();
    updates.set_value(&field::IS_PRIVATE, true);
    retry_write_on_conflict(redmine, update, |update| {
        issue_writes::put_issue(redmine, build_put_request(update, &updates))
    })?;
    // That write has passed these guards, and has itself invalidated them.
    update.change.expected_updated_on = None;
    if let Some(precondition) = &mut update.change.precondition {
        precondition.expected.remove_field(&field::IS_PRIVATE);
    }
    refetch_and_enforce_precondition(redmine, update).map_err(|error| {
        error.add_context("Only is_private was sent").set_write_state(WriteState::Partial)
    })?;
    if update.fetched.issue.is_private {
        return Ok(());
    }
    Err(build_validation_error(format!(
        "Redmine did not make #{} private: the workflow may lock that field. The rest would be public, so nothing was written.",
        update.before.id
    )))
}

/// Returns all requested values, and whether a request had to be sent.
fn put_fields(
    redmine: RedmineClient,
    update: &mut IssueUpdate,
    note: Option<&NewNote>,
    uploads: &[Upload],
) -> Result<(FieldUpdates, bool)> {
    retry_write_on_conflict(redmine, update, |update| {
        let updates = update.change.build_updates_applying_text_edits(&update.fetched.issue)?;
        let mut sent_fields = updates.filter_changed_fields(&update.fetched.issue);
        // Without a refetch, dates that look correct may have been rescheduled by an earlier step.
        if update.may_be_rescheduled
            && !update.depends_on_earlier_steps
            && update.change.precondition.is_none()
        {
            for field in DATE_FIELDS {
                sent_fields.set_optional_value(field, updates.get_value(field).cloned());
            }
        }
        let has_content = !sent_fields.is_empty() || note.is_some() || !uploads.is_empty();
        if has_content {
            let request = IssuePutRequest { note, uploads, ..build_put_request(update, &sent_fields) };
            issue_writes::put_issue(redmine, request)?;
        }
        Ok((updates, has_content))
    })
}

fn build_put_request<'a>(update: &'a IssueUpdate, updates: &'a FieldUpdates) -> IssuePutRequest<'a> {
    IssuePutRequest {
        original_issue: &update.fetched.issue,
        journal_cursor: update.fetched.since,
        updates,
        note: None,
        uploads: &[],
        lock_version: update.fetched.form.as_ref().map(|form| form.lock_version),
    }
}

/// After a collision with another write, the issue is fetched and validated again.
fn retry_write_on_conflict<T>(
    redmine: RedmineClient,
    update: &mut IssueUpdate,
    write: impl Fn(&IssueUpdate) -> Result<T>,
) -> Result<T> {
    let mut is_first_attempt = true;
    redmine.retry_on_collision(|| {
        if !is_first_attempt {
            refetch_and_validate_issue(redmine, update)?;
        }
        is_first_attempt = false;
        write(update)
    })
}

fn update_watchers(redmine: RedmineClient, update: &IssueUpdate, failures: &mut WriteComparison) {
    let id = update.before.id;
    let change = &update.change;
    if !change.add_watchers.is_empty()
        && let Err(error) = issue_writes::add_watchers(redmine, id, &change.add_watchers)
    {
        failures.record_failure("watchers", &error);
    }
    for user in &change.remove_watchers {
        if let Err(error) = issue_writes::remove_watcher(redmine, id, user) {
            failures.record_failure("remove_watchers", &error);
        }
    }
}
