//! Adds and removes one relation between two issues.

use super::model::ExecutionMode;
use super::side_effects::{AffectedIssues, SideEffect, fetch_downstream_issues, fetch_side_effects};
use crate::config::Settings;
use crate::redmine::model::{Issue, Relation};
use crate::redmine::relations::{self, CanonicalRelation};
use crate::redmine::{RedmineClient, issues, permissions, projects};
use crate::util::error::{ErrorCategory, Result, WriteState, build_validation_error};

pub(super) const MANAGE_RELATIONS_PERMISSION: &str = "manage_issue_relations";

pub enum AddRelationResult {
    AlreadyExists(Relation),
    Created(Relation, Result<Vec<SideEffect>>),
    Preview {
        /// The existing relation with a different delay.
        replaced_relation: Option<Relation>,
        /// The issues that Redmine may reschedule.
        affected_ids: Vec<u64>,
    },
}

pub fn add_relation(
    redmine: RedmineClient,
    settings: &Settings,
    relation: &CanonicalRelation,
    delay: Option<i32>,
    mode: ExecutionMode,
) -> Result<AddRelationResult> {
    let endpoints = fetch_endpoints(redmine, relation)?;
    let source = &endpoints[0];
    let target = &endpoints[1];
    let existing = relation.find_matching_relation(&source.relations);
    match &existing {
        Some(existing) if delay.is_none_or(|delay| delay == existing.delay.unwrap_or(0)) => {
            return Ok(AddRelationResult::AlreadyExists(existing.clone()));
        }
        Some(_) => {}
        None => require_no_conflicting_relation(&source.relations, relation)?,
    }

    let affected_issues = if relation.can_reschedule_issues() {
        fetch_downstream_issues(redmine, &[target], &[])?
    } else {
        AffectedIssues::default()
    };
    if mode == ExecutionMode::Preview {
        validate_relation(redmine, relation, source, target, &affected_issues)?;
        return Ok(AddRelationResult::Preview {
            replaced_relation: existing,
            affected_ids: affected_issues.before.into_keys().collect(),
        });
    }
    let stored = match &existing {
        Some(existing) => replace_relation(redmine, existing, relation, delay)?,
        None => relations::create_relation(redmine, relation, delay)?,
    };
    Ok(AddRelationResult::Created(stored, fetch_side_effects(redmine, settings, &affected_issues, &[])))
}

/// Returns the removed relation, or `None` if it does not exist.
pub fn remove_relation(
    redmine: RedmineClient,
    relation: &CanonicalRelation,
    mode: ExecutionMode,
) -> Result<Option<Relation>> {
    let source = &fetch_endpoints(redmine, relation)?[0];
    let Some(existing) = relation.find_matching_relation(&source.relations) else { return Ok(None) };
    match mode {
        ExecutionMode::Preview => {
            permissions::require_permission(redmine, source.project.id, MANAGE_RELATIONS_PERMISSION)?
        }
        ExecutionMode::Write => relations::delete_relation(redmine, &existing)?,
    }
    Ok(Some(existing))
}

/// `existing_relations` are those of either endpoint.
pub fn require_no_conflicting_relation(
    existing_relations: &[Relation],
    relation: &CanonicalRelation,
) -> Result<()> {
    for existing in existing_relations {
        if existing.issue_id == relation.source_id
            && existing.issue_to_id == relation.target_id
            && existing.relation_type != relation.relation_type
        {
            return Err(build_validation_error(format!(
                "#{} already has a {} link to #{}, and Redmine allows only one for a pair. Remove it first.",
                relation.source_id, existing.relation_type, relation.target_id
            )));
        }
    }
    Ok(())
}

/// Redmine cannot update a relation, so a new `delay` requires deleting and creating it.
/// If the creation fails, `existing` is restored.
pub(super) fn replace_relation(
    redmine: RedmineClient,
    existing: &Relation,
    relation: &CanonicalRelation,
    delay: Option<i32>,
) -> Result<Relation> {
    if !redmine.call.can_start_write() {
        return Err(ErrorCategory::Timeout.build_error(format!(
            "The call ended before the link from #{} to #{} was changed, so nothing was written.",
            relation.source_id, relation.target_id
        )));
    }
    relations::delete_relation(redmine, existing)?;
    relations::create_relation(redmine, relation, delay).map_err(|error| {
        if error.write_state == WriteState::NotWritten
            && relations::create_relation(redmine, relation, existing.delay).is_ok()
        {
            return error.add_context("The new link failed, so the old one was restored");
        }
        let write_state = if error.is_outcome_unknown() { WriteState::Unknown } else { WriteState::Partial };
        error
            .add_context("The old link was removed, but the new one failed")
            .set_write_state(write_state)
            .add_detail("removed", existing)
    })
}

/// Returns the source issue, then the target issue.
fn fetch_endpoints(redmine: RedmineClient, relation: &CanonicalRelation) -> Result<Vec<Issue>> {
    redmine.map_concurrently(&[relation.source_id, relation.target_id], |&id| {
        issues::fetch_issue(redmine, id, "relations,children")
    })
}

/// Predicts Redmine's validation for a preview. A write needs none, because Redmine rejects it atomically.
fn validate_relation(
    redmine: RedmineClient,
    relation: &CanonicalRelation,
    source: &Issue,
    target: &Issue,
    downstream: &AffectedIssues,
) -> Result<()> {
    projects::require_writable_project(redmine, source.project.id, "issue_tracking")?;
    permissions::require_permission(redmine, source.project.id, MANAGE_RELATIONS_PERMISSION)?;
    if source.id == target.id {
        return Err(build_validation_error(format!("#{} cannot be linked to itself.", source.id)));
    }
    if source.get_parent_id() == Some(target.id) || target.get_parent_id() == Some(source.id) {
        return Err(build_validation_error(format!(
            "#{} cannot be linked to #{}: an issue cannot be linked to its own subtask.",
            source.id, target.id
        )));
    }
    if relation.can_reschedule_issues()
        && let Some(source) = downstream.before.get(&source.id)
        && source
            .iter_incoming_relations("precedes")
            .any(|other| downstream.before.contains_key(&other.issue_id))
    {
        return Err(build_validation_error(format!(
            "#{} already follows #{}, so the link would be circular.",
            source.id, target.id
        )));
    }
    Ok(())
}
