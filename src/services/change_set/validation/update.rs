//! Validates the update of an existing issue.

use jiff::civil::Date;

use super::context::{ValidationContext, ValidationStatus};
use super::{fields, privacy, status, version};
use crate::redmine::fields::{self as field, FieldUpdates, IssueField};
use crate::redmine::model::{Issue, format_custom_values};
use crate::redmine::{RedmineClient, issues, permissions, projects, users};
use crate::services::change_set::steps::{IssueChange, IssueUpdate};
use crate::util::ancestors::iter_ancestors;
use crate::util::error::{ErrorCategory, Result, build_validation_error};
use crate::util::text::truncation_check::is_truncated_with_ellipsis;

pub(super) fn validate_update(context: &ValidationContext, update: &IssueUpdate) -> Result<ValidationStatus> {
    let redmine = context.redmine;
    let issue = &update.before;
    let change = &update.change;
    let updates = validate_and_compute_changed_fields(issue, change)?;
    let project_id = updates.get_id(&field::PROJECT).unwrap_or(issue.project.id);
    if updates.has_field(&field::PROJECT) || context.is_strict {
        projects::require_writable_project(redmine, project_id, "issue_tracking")?;
    }
    privacy::validate_update_privacy(redmine, issue, change, &updates)?;
    version::validate_version(redmine, project_id, Some(issue), &updates)?;
    let status_result = status::validate_status_change(context, update, &updates)?;
    let fields_result = fields::validate_field_updates(context, update, &updates)?;
    validate_parent(context, issue, &updates)?;
    validate_subtask_trackers(context, issue, &updates)?;
    let has_other_parts = !updates.is_empty() || change.list_non_field_changes().len() > 1;
    if context.is_strict || has_other_parts {
        validate_watchers(redmine, issue, change)?;
    }
    Ok(if status_result == ValidationStatus::Deferred { status_result } else { fields_result })
}

/// Runs the validations that need no request, which are repeated whenever `issue` is refetched.
/// Returns the updates that differ from `issue`.
pub fn validate_and_compute_changed_fields(issue: &Issue, change: &IssueChange) -> Result<FieldUpdates> {
    if let Some(expected) = change.expected_updated_on
        && Some(expected) != issue.updated_on
    {
        let message = format!(
            "Issue #{} has changed since `expected_updated_on` {expected}, so this write was stopped. Read it again.",
            issue.id
        );
        return Err(ErrorCategory::Conflict.build_error(message).add_detail("updated_on", issue.updated_on));
    }
    let updates = change.build_updates_applying_text_edits(issue)?.filter_changed_fields(issue);
    if updates.standard_fields.iter().any(|(_, value)| value.as_text() == Some("none"))
        || change.note.as_ref().is_some_and(|note| note.text == "none")
    {
        return Err(build_validation_error(
            "Redmine reads the exact text \"none\" as \"blank this field\", so nothing was written. \
             Write \"None\" or \"none.\" instead; to blank a field, use `clear`.",
        ));
    }
    for (field, value) in &updates.custom_fields {
        let stored_text = issue
            .get_custom_value(field.id)
            .map(|stored| format_custom_values(&stored.value).concat())
            .unwrap_or_default();
        if is_truncated_with_ellipsis(&stored_text, &format_custom_values(value).concat()) {
            return Err(build_validation_error(format!(
                "The new value of {} is the old one as an output shortened it, so nothing was written. Read the full value first.",
                field.name
            )));
        }
    }
    if (updates.has_field(&field::START_DATE) || updates.has_field(&field::DUE_DATE))
        && let Some(start_date) = get_date_after_update(issue, &updates, &field::START_DATE)
        && let Some(due_date) = get_date_after_update(issue, &updates, &field::DUE_DATE)
        && due_date < start_date
    {
        return Err(build_validation_error(format!(
            "It would be due on {due_date}, before its start on {start_date}, so nothing was written."
        )));
    }
    Ok(updates)
}

fn get_date_after_update(issue: &Issue, updates: &FieldUpdates, field: &IssueField) -> Option<Date> {
    match updates.get_value(field) {
        Some(value) => value.as_date(),
        None => (field.get_value)(issue).as_date(),
    }
}

fn validate_parent(context: &ValidationContext, issue: &Issue, updates: &FieldUpdates) -> Result<()> {
    let Some(parent_id) = updates.get_id(&field::PARENT) else { return Ok(()) };
    let Some(parent) = context.issues_by_id.get(&parent_id) else {
        return Err(issues::build_issue_not_found_error(parent_id));
    };
    let max_depth = context.issues_by_id.len() + 1;
    if iter_ancestors(parent_id, max_depth, |&id| get_parent_id_after_updates(context, id))
        .any(|id| id == issue.id)
    {
        return Err(build_validation_error(format!(
            "`parent_id` is #{parent_id}, but #{} cannot be a subtask of itself or of its own subtask.",
            issue.id
        )));
    }
    if parent.is_closed()
        && !issue.is_closed()
        && !has_status_update(context, parent.id)
        && !has_status_update(context, issue.id)
    {
        return Err(build_validation_error(format!(
            "`parent_id` #{parent_id} is closed, so it cannot have an open subtask."
        )));
    }
    Ok(())
}

fn get_parent_id_after_updates(context: &ValidationContext, id: u64) -> Option<u64> {
    match context.updates_by_id.get(&id).and_then(|update| update.change.updates.get_value(&field::PARENT)) {
        Some(new_parent) => new_parent.as_id(),
        None => context.issues_by_id.get(&id)?.get_parent_id(),
    }
}

fn has_status_update(context: &ValidationContext, id: u64) -> bool {
    context.updates_by_id.get(&id).is_some_and(|update| update.change.updates.has_field(&field::STATUS))
}

/// Redmine moves subtasks to another project with their parent, and does not change their trackers.
fn validate_subtask_trackers(
    context: &ValidationContext,
    issue: &Issue,
    updates: &FieldUpdates,
) -> Result<()> {
    let Some(project_id) = updates.get_id(&field::PROJECT) else { return Ok(()) };
    let project = projects::fetch_project(context.redmine, project_id)?;
    let Some(trackers) = &project.trackers else { return Ok(()) };
    for subtask in context.issues_by_id.values() {
        if !trackers.contains(&subtask.tracker)
            && !context.updates_by_id.contains_key(&subtask.id)
            && is_moved_with_ancestor(context, subtask, issue)
        {
            return Err(build_validation_error(format!(
                "{} lacks the tracker {}, so the subtask #{} cannot move with it. Nothing was written.",
                project.name, subtask.tracker.name, subtask.id
            )));
        }
    }
    Ok(())
}

/// A subtask in a different project stays there, with all its descendants.
fn is_moved_with_ancestor(context: &ValidationContext, subtask: &Issue, moved_issue: &Issue) -> bool {
    context
        .iter_ancestors(subtask)
        .take_while(|ancestor| ancestor.project.id == moved_issue.project.id)
        .any(|ancestor| ancestor.id == moved_issue.id)
}

fn validate_watchers(redmine: RedmineClient, issue: &Issue, change: &IssueChange) -> Result<()> {
    if !change.add_watchers.is_empty() {
        permissions::require_permission(redmine, issue.project.id, "add_issue_watchers")?;
    }
    if !change.remove_watchers.is_empty() {
        permissions::require_permission(redmine, issue.project.id, "delete_issue_watchers")?;
    }
    for user in &change.add_watchers {
        if user.has_placeholder_name() && users::fetch_user(redmine, user.id)?.is_none() {
            return Err(build_validation_error(format!(
                "`watchers` contains #{}, but there is no such user.",
                user.id
            )));
        }
    }
    Ok(())
}
