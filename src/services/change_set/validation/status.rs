//! Validates a status transition. Redmine would drop a forbidden one silently, and store the accompanying note.

use super::context::{SampleKey, ValidationContext, ValidationStatus};
use crate::redmine::fields::{self as field, FieldUpdates};
use crate::redmine::issues::sample_forms::WorkflowKey;
use crate::redmine::model::{Issue, IssueStatus, get_optional_id};
use crate::redmine::{RedmineClient, enumerations, issues, users};
use crate::services::change_set::steps::IssueUpdate;
use crate::util::error::{Error, Result, build_validation_error};

const MAX_LISTED_BLOCKERS: usize = 10;
const STATUS_INCLUDES: &str = "relations,children,allowed_statuses";

/// Issues that prevent a status transition of another issue.
struct StatusBlocker {
    reason: &'static str,
    issue_ids: Vec<u64>,
}

pub(super) fn validate_status_change(
    context: &ValidationContext,
    update: &IssueUpdate,
    updates: &FieldUpdates,
) -> Result<ValidationStatus> {
    let redmine = context.redmine;
    if !updates.has_field(&field::STATUS) {
        return Ok(ValidationStatus::Complete);
    }
    let issue = &update.before;
    if !update.fetched.is_complete && !may_be_blocked(context, issue) {
        let sample_id = context.find_sample_issue_id(issue, &|other| build_transition_key(context, other))?;
        let sample = redmine
            .caches
            .status_samples
            .get_or_fetch(redmine, sample_id, || issues::fetch_issue(redmine, sample_id, STATUS_INCLUDES))?;
        if is_status_allowed(&sample, updates) {
            return Ok(ValidationStatus::Complete);
        }
    }
    let issue = if update.fetched.is_complete {
        issue
    } else {
        &issues::fetch_issue(redmine, issue.id, STATUS_INCLUDES)?
    };
    if is_status_allowed(issue, updates) {
        return Ok(ValidationStatus::Complete);
    }
    let mut blockers = fetch_status_blockers(redmine, issue, updates)?;
    if !blockers.is_empty() {
        remove_resolved_blockers(context, updates, &mut blockers)?;
        if blockers.is_empty() {
            return Ok(ValidationStatus::Deferred);
        }
    }
    Err(build_forbidden_status_error(issue, updates, &blockers))
}

/// `issue` must include its relations, children and allowed statuses.
pub fn require_allowed_status(redmine: RedmineClient, issue: &Issue, updates: &FieldUpdates) -> Result<()> {
    if is_status_allowed(issue, updates) {
        return Ok(());
    }
    Err(build_forbidden_status_error(issue, updates, &fetch_status_blockers(redmine, issue, updates)?))
}

pub fn is_closing_issue(redmine: RedmineClient, issue: &Issue, updates: &FieldUpdates) -> Result<bool> {
    Ok(!issue.is_closed() && is_target_status_closed(redmine, updates)?)
}

pub fn is_target_status_closed(redmine: RedmineClient, updates: &FieldUpdates) -> Result<bool> {
    Ok(fetch_target_status(redmine, updates)?.is_some_and(|status| status.is_closed == Some(true)))
}

fn fetch_target_status(redmine: RedmineClient, updates: &FieldUpdates) -> Result<Option<IssueStatus>> {
    let Some(id) = updates.get_id(&field::STATUS) else { return Ok(None) };
    Ok(enumerations::fetch_statuses(redmine)?.iter().find(|status| status.id == id).cloned())
}

fn may_be_blocked(context: &ValidationContext, issue: &Issue) -> bool {
    context.parent_ids.contains(&issue.id)
        || issue.iter_incoming_relations("blocks").next().is_some()
        || (issue.is_closed() && issue.parent.is_some())
}

fn build_transition_key(context: &ValidationContext, issue: &Issue) -> Result<SampleKey> {
    let current_user_id = context.redmine.fetch_current_user()?.id;
    let assignee_id = match get_optional_id(&issue.assigned_to) {
        Some(id)
            if id == current_user_id || users::is_project_group(context.redmine, issue.project.id, id)? =>
        {
            Some(id)
        }
        _ => None,
    };
    Ok(SampleKey::Transition {
        workflow: WorkflowKey::from_issue(issue),
        may_be_blocked: may_be_blocked(context, issue),
        is_current_user_author: get_optional_id(&issue.author) == Some(current_user_id),
        assignee_id,
    })
}

fn is_status_allowed(issue: &Issue, updates: &FieldUpdates) -> bool {
    // Another tracker or project has another workflow, so only the read-back can verify the status.
    let changes_workflow = updates.has_field(&field::TRACKER) || updates.has_field(&field::PROJECT);
    match (updates.get_id(&field::STATUS), &issue.allowed_statuses) {
        (Some(id), Some(allowed_statuses)) if !changes_workflow => {
            allowed_statuses.iter().any(|status| status.id == id)
        }
        _ => true,
    }
}

fn fetch_status_blockers(
    redmine: RedmineClient,
    issue: &Issue,
    updates: &FieldUpdates,
) -> Result<Vec<StatusBlocker>> {
    let is_closing = is_target_status_closed(redmine, updates)?;
    let candidates: Vec<(&str, Vec<u64>)> = if is_closing {
        vec![
            (
                "it is blocked by",
                issue.iter_incoming_relations("blocks").map(|relation| relation.issue_id).collect(),
            ),
            ("it has the open subtasks", issue.children.iter().map(|child| child.id).collect()),
        ]
    } else {
        vec![("it is under the closed parent", issue.get_parent_id().into_iter().collect())]
    };
    let mut blockers = Vec::new();
    for (reason, candidate_ids) in candidates {
        let issue_ids: Vec<u64> = issues::fetch_issues_by_id_filter(redmine, "issue_id", &candidate_ids)?
            .iter()
            .filter(|other| other.is_closed() != is_closing)
            .map(|other| other.id)
            .collect();
        if !issue_ids.is_empty() {
            blockers.push(StatusBlocker { reason, issue_ids });
        }
    }
    Ok(blockers)
}

/// Removes the blocking issues that the change set closes or reopens together with the issue of `updates`.
fn remove_resolved_blockers(
    context: &ValidationContext,
    updates: &FieldUpdates,
    blockers: &mut Vec<StatusBlocker>,
) -> Result<()> {
    let is_closing = is_target_status_closed(context.redmine, updates)?;
    for blocker in blockers.iter_mut() {
        for id in std::mem::take(&mut blocker.issue_ids) {
            let new_status = match context.updates_by_id.get(&id) {
                Some(update) => fetch_target_status(context.redmine, &update.change.updates)?,
                None => None,
            };
            if new_status.is_none_or(|status| status.is_closed != Some(is_closing)) {
                blocker.issue_ids.push(id);
            }
        }
    }
    blockers.retain(|blocker| !blocker.issue_ids.is_empty());
    Ok(())
}

fn build_forbidden_status_error(issue: &Issue, updates: &FieldUpdates, blockers: &[StatusBlocker]) -> Error {
    let reason = if blockers.is_empty() {
        "the workflow does not let your role make that change, or an issue hidden from you blocks it".into()
    } else {
        blockers.iter().map(format_blocker).collect::<Vec<_>>().join(" and ")
    };
    let target_status = updates.get_value(&field::STATUS).and_then(|status| status.as_reference());
    let allowed_names: Vec<&str> =
        issue.allowed_statuses.iter().flatten().map(|status| status.name.as_str()).collect();
    let message = format!(
        "Issue #{} cannot go from {} to {}: {reason}. Nothing was written, not even a note. Allowed: {}.",
        issue.id,
        issue.status.name,
        target_status.map_or("", |status| &status.name),
        if allowed_names.is_empty() { "none".into() } else { allowed_names.join(", ") }
    );
    build_validation_error(message).add_detail("allowed_statuses", allowed_names)
}

fn format_blocker(blocker: &StatusBlocker) -> String {
    let ids: Vec<String> =
        blocker.issue_ids.iter().take(MAX_LISTED_BLOCKERS).map(|id| format!("#{id}")).collect();
    format!("{} {}", blocker.reason, ids.join(", "))
}
