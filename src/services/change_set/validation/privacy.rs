//! Prevents the publication of private text. A workflow can make `is_private` read-only, which only a form shows.

use super::status;
use crate::redmine::fields::{self as field, FieldUpdates};
use crate::redmine::issue_writes::NewNote;
use crate::redmine::issues::sample_forms::{self, WorkflowKey};
use crate::redmine::model::{Issue, get_optional_id};
use crate::redmine::{RedmineClient, enumerations, permissions, projects};
use crate::services::change_set::side_effects::fetch_duplicates;
use crate::services::change_set::steps::{IssueChange, NewIssue};
use crate::util::error::{Error, Result, build_validation_error};

/// How text is written to an issue that becomes private.
#[derive(Clone, Copy, PartialEq)]
pub enum PrivacyStrategy {
    /// A form has shown that Redmine will store `is_private`.
    SingleRequest,
    /// The text is sent only after `is_private` has been read back.
    PrivateFlagFirst,
}

/// Whether the current user can set `is_private` in a workflow.
#[derive(Clone, Copy, PartialEq)]
enum PrivacyAccess {
    Settable,
    Locked,
    /// No form shows it.
    Unknown,
}

pub fn validate_update_privacy(
    redmine: RedmineClient,
    issue: &Issue,
    change: &IssueChange,
    updates: &FieldUpdates,
) -> Result<()> {
    match change.note {
        Some(NewNote { is_private: true, .. }) => validate_private_note(redmine, issue, change, updates)?,
        Some(_) => validate_public_note(redmine, issue, updates)?,
        None => {}
    }
    if updates.sets_private_flag() {
        let is_author = get_optional_id(&issue.author) == Some(redmine.fetch_current_user()?.id);
        let permissions: &[&str] = if is_author {
            &["set_issues_private", "set_own_issues_private"]
        } else {
            &["set_issues_private"]
        };
        permissions::require_privacy_permission(redmine, issue.project.id, "issue", permissions)?;
    }
    require_update_privacy_strategy(redmine, issue, change, updates)?;
    Ok(())
}

fn validate_private_note(
    redmine: RedmineClient,
    issue: &Issue,
    change: &IssueChange,
    updates: &FieldUpdates,
) -> Result<()> {
    if !change.files.is_empty() {
        return Err(build_validation_error(
            "Redmine shows a file to everyone who sees the issue, even with private_notes=true, so nothing was \
             written. Send the note alone, and `attachments` only if they may be seen.",
        ));
    }
    // Redmine may drop a project move, so the permission is required in both projects.
    for project_id in [Some(issue.project.id), updates.get_id(&field::PROJECT)].into_iter().flatten() {
        permissions::require_privacy_permission(redmine, project_id, "note", &["set_notes_private"])?;
    }
    Ok(())
}

fn validate_public_note(redmine: RedmineClient, issue: &Issue, updates: &FieldUpdates) -> Result<()> {
    let is_private = issue.is_private || updates.sets_private_flag();
    if !is_private || !status::is_closing_issue(redmine, issue, updates)? {
        return Ok(());
    }
    let duplicates = fetch_duplicates(redmine, &[issue])?;
    match duplicates.iter().find(|duplicate| !duplicate.is_private && !duplicate.is_closed()) {
        Some(duplicate) => Err(build_validation_error(format!(
            "Closing the private issue #{} closes its duplicate #{}, which is public, and copies the note there. \
             Nothing was written. Send the note in a separate call, or with private_notes.",
            issue.id, duplicate.id
        ))),
        None => Ok(()),
    }
}

/// `updates` contains only the values that differ from `issue`.
pub fn require_update_privacy_strategy(
    redmine: RedmineClient,
    issue: &Issue,
    change: &IssueChange,
    updates: &FieldUpdates,
) -> Result<PrivacyStrategy> {
    let part_count = updates.list_field_names().len() + change.list_non_field_changes().len();
    if !updates.sets_private_flag() || part_count == 1 {
        return Ok(PrivacyStrategy::SingleRequest);
    }
    let workflow = WorkflowKey::from_issue(issue);
    let current_access = fetch_privacy_access(redmine, workflow, Some(issue))?;
    // Redmine applies the rules of the new status, and may drop the new status itself.
    let new_access = match updates.get_id(&field::STATUS) {
        _ if updates.has_field(&field::TRACKER) || updates.has_field(&field::PROJECT) => {
            PrivacyAccess::Unknown
        }
        Some(status) => fetch_privacy_access(redmine, WorkflowKey { status, ..workflow }, None)?,
        None => current_access,
    };
    match (current_access, new_access) {
        (PrivacyAccess::Settable, PrivacyAccess::Settable) => Ok(PrivacyStrategy::SingleRequest),
        (PrivacyAccess::Locked, _) => {
            Err(build_privacy_locked_error(&format!("while #{} is {}", issue.id, issue.status.name)))
        }
        _ if can_view_when_private(redmine, issue)? => Ok(PrivacyStrategy::PrivateFlagFirst),
        _ => Err(build_validation_error(format!(
            "#{} must be private before the rest is sent, and then you could no longer see it, so nothing was written. \
             Assign it to yourself first, or send its new status, tracker or project in a separate call.",
            issue.id
        ))),
    }
}

fn can_view_when_private(redmine: RedmineClient, issue: &Issue) -> Result<bool> {
    let current_user_id = Some(redmine.fetch_current_user()?.id);
    Ok(get_optional_id(&issue.author) == current_user_id
        || get_optional_id(&issue.assigned_to) == current_user_id
        || permissions::has_matching_member_role(redmine, issue.project.id, |role| {
            role.issues_visibility == "all"
        })? == Some(true))
}

pub fn require_creation_privacy_strategy(
    redmine: RedmineClient,
    new_issue: &NewIssue,
) -> Result<PrivacyStrategy> {
    if !new_issue.updates.sets_private_flag() {
        return Ok(PrivacyStrategy::SingleRequest);
    }
    permissions::require_privacy_permission(
        redmine,
        new_issue.project,
        "issue",
        &["set_issues_private", "set_own_issues_private"],
    )?;
    // Without a tracker, Redmine selects the first one that the user may add, which no endpoint shows.
    let tracker_ids = match new_issue.updates.get_id(&field::TRACKER) {
        Some(id) => vec![id],
        None => {
            let project = projects::fetch_project(redmine, new_issue.project)?;
            project.trackers.iter().flatten().map(|tracker| tracker.id).collect()
        }
    };
    let access_by_tracker = redmine.map_concurrently(&tracker_ids, |&tracker| {
        fetch_new_issue_privacy_access(redmine, new_issue, tracker)
    })?;
    match access_by_tracker.first() {
        Some(access) if access.contains(&PrivacyAccess::Locked) => {
            Err(build_privacy_locked_error("on a new issue of that tracker"))
        }
        Some(_) if access_by_tracker.iter().flatten().all(|&access| access == PrivacyAccess::Settable) => {
            Ok(PrivacyStrategy::SingleRequest)
        }
        _ if can_add_text_later(redmine, new_issue)? => Ok(PrivacyStrategy::PrivateFlagFirst),
        _ => Err(build_unknown_privacy_error()),
    }
}

/// Returns the access in the requested status and in the default status, because Redmine may drop the requested one.
fn fetch_new_issue_privacy_access(
    redmine: RedmineClient,
    new_issue: &NewIssue,
    tracker: u64,
) -> Result<[PrivacyAccess; 2]> {
    let default_status =
        enumerations::fetch_default_status_ids(redmine)?.get(&tracker).copied().unwrap_or_default();
    let default_workflow = WorkflowKey { project: new_issue.project, tracker, status: default_status };
    let status = new_issue.updates.get_id(&field::STATUS).unwrap_or(default_status);
    Ok([
        fetch_privacy_access(redmine, WorkflowKey { status, ..default_workflow }, None)?,
        fetch_privacy_access(redmine, default_workflow, None)?,
    ])
}

/// An update can add neither a checklist nor the text "none".
fn can_add_text_later(redmine: RedmineClient, new_issue: &NewIssue) -> Result<bool> {
    let can_edit = permissions::has_matching_member_role(redmine, new_issue.project, |role| {
        role.has_permission("edit_issues") || role.has_permission("edit_own_issues")
    })?;
    Ok(can_edit == Some(true)
        && new_issue.checklist.is_empty()
        && new_issue.updates.standard_fields.iter().all(|(_, value)| value.as_text() != Some("none")))
}

fn fetch_privacy_access(
    redmine: RedmineClient,
    workflow: WorkflowKey,
    sample_issue: Option<&Issue>,
) -> Result<PrivacyAccess> {
    let sample = sample_forms::fetch_sample_form(redmine.bypass_cache(), workflow, sample_issue)?;
    let Some(sample) = sample.as_ref() else { return Ok(PrivacyAccess::Unknown) };
    if sample.form.find_standard_input(field::IS_PRIVATE.key).is_some() {
        return Ok(PrivacyAccess::Settable);
    }
    // The input is also missing for a user who may only add notes, or may make only their own issues private.
    let has_permission = sample.is_current_user_author
        || permissions::has_matching_member_role(redmine, workflow.project, |role| {
            role.has_permission("set_issues_private")
        })? == Some(true);
    let is_editable = sample.form.find_standard_input(field::SUBJECT.key).is_some();
    Ok(if has_permission && is_editable { PrivacyAccess::Locked } else { PrivacyAccess::Unknown })
}

pub fn build_unknown_privacy_error() -> Error {
    build_validation_error(
        "It cannot be known beforehand whether the workflow lets this issue be private, and its text cannot be sent \
         in a second request, so nothing was written. Give `tracker_id`, or create it in the browser.",
    )
}

fn build_privacy_locked_error(condition: &str) -> Error {
    build_validation_error(format!(
        "The workflow locks Private {condition}, and the text would be public, so nothing was written."
    ))
    .add_detail("locked", [field::IS_PRIVATE.name])
}
