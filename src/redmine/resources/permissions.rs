//! Checks the current user's permissions, for values that Redmine would silently ignore or hide.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::redmine::model::{NamedRef, Role};
use crate::redmine::{RedmineClient, RequestTarget, projects, users};
use crate::util::error::{ErrorCategory, Result, ignore_access_denied_or_not_found};
use crate::util::parallel::run_concurrently;

/// Redmine's installer creates the "Non member" role first. The list of roles omits it.
const NON_MEMBER_ROLE_ID: u64 = 1;

/// Whether one of the current user's roles in the project satisfies `predicate`. Returns `None` for a non-member,
/// whose permissions the API does not show.
pub fn has_matching_member_role(
    redmine: RedmineClient,
    project_id: u64,
    predicate: impl Fn(&Role) -> bool,
) -> Result<Option<bool>> {
    let account = users::fetch_current_account(redmine)?;
    if account.admin {
        return Ok(Some(true));
    }
    match account.memberships.iter().find(|membership| membership.project.id == project_id) {
        Some(membership) => matches_any_role(redmine, &membership.roles, predicate).map(Some),
        None => Ok(None),
    }
}

/// Like `has_matching_member_role`, with an estimate for a non-member. The estimate may explain missing data,
/// but must not authorize a write.
pub fn has_matching_effective_role(
    redmine: RedmineClient,
    project_id: u64,
    predicate: impl Fn(&Role) -> bool,
) -> Result<bool> {
    if let Some(has_match) = has_matching_member_role(redmine, project_id, &predicate)? {
        return Ok(has_match);
    }
    let memberships = users::fetch_memberships_or_empty(redmine, project_id)?;
    match memberships.iter().find(|membership| membership.group_non_member.is_some()) {
        Some(membership) => matches_any_role(redmine, &membership.roles, predicate),
        None => matches_non_member_role(redmine, predicate),
    }
}

/// Returns the names of the visible projects in the subtree of `root_id` where no role of the current user
/// satisfies `predicate`.
pub fn fetch_project_names_without_role(
    redmine: RedmineClient,
    root_id: Option<u64>,
    predicate: impl Fn(&Role) -> bool + Sync,
) -> Result<Vec<String>> {
    let account = users::fetch_current_account(redmine)?;
    if account.admin {
        return Ok(vec![]);
    }
    let (member_results, non_member_result) = run_concurrently(
        || {
            redmine.map_concurrently(&account.memberships, |membership| {
                Ok((membership.project.id, matches_any_role(redmine, &membership.roles, &predicate)?))
            })
        },
        || matches_non_member_role(redmine, &predicate),
    );
    let mut has_match_by_project: HashMap<u64, bool> = member_results?.into_iter().collect();
    let has_non_member_match = non_member_result?;
    if let Some(id) = root_id {
        has_match_by_project.insert(id, has_matching_effective_role(redmine, id, &predicate)?);
    }
    if has_non_member_match && has_match_by_project.values().all(|&has_match| has_match) {
        return Ok(vec![]);
    }
    let subtree_ids: HashSet<u64> =
        projects::fetch_subtree_project_ids(redmine, root_id)?.into_iter().collect();
    Ok(projects::fetch_all_projects(redmine)?
        .iter()
        .filter(|project| subtree_ids.contains(&project.id))
        .filter(|project| !has_match_by_project.get(&project.id).unwrap_or(&has_non_member_match))
        .map(|project| project.name.clone())
        .collect())
}

/// Fails unless uncached roles confirm one of `permissions`, because Redmine would otherwise store
/// the private text as public. `record_kind` names that text in the error.
pub fn require_privacy_permission(
    redmine: RedmineClient,
    project_id: u64,
    record_kind: &str,
    permissions: &[&str],
) -> Result<()> {
    if has_any_permission(redmine.bypass_cache(), project_id, permissions)? == Some(true) {
        return Ok(());
    }
    Err(ErrorCategory::Authentication.build_error(format!(
        "Your role in project {project_id} lacks the permission {}, so Redmine would publish the private \
         {record_kind} openly. Nothing was written.",
        permissions.join(" or ")
    )))
}

/// Fails only if `permission` is certainly missing.
pub fn require_permission(redmine: RedmineClient, project_id: u64, permission: &str) -> Result<()> {
    require_any_permission(redmine, project_id, &[permission])
}

/// Fails only if all `permissions` are certainly missing. A cached denial is confirmed with uncached roles.
pub fn require_any_permission(redmine: RedmineClient, project_id: u64, permissions: &[&str]) -> Result<()> {
    for redmine in [redmine, redmine.bypass_cache()] {
        if has_any_permission(redmine, project_id, permissions)? != Some(false) {
            return Ok(());
        }
    }
    Err(ErrorCategory::Authentication.build_error(format!(
        "Your role in project {project_id} lacks the permission {}, so nothing was done.",
        permissions.join(" or ")
    )))
}

/// Returns `None` for a non-member.
fn has_any_permission(redmine: RedmineClient, project_id: u64, permissions: &[&str]) -> Result<Option<bool>> {
    has_matching_member_role(redmine, project_id, |role| {
        permissions.iter().any(|permission| role.has_permission(permission))
    })
}

fn matches_any_role(
    redmine: RedmineClient,
    references: &[NamedRef],
    predicate: impl Fn(&Role) -> bool,
) -> Result<bool> {
    let roles = redmine.map_concurrently(references, |reference| fetch_role(redmine, reference.id))?;
    Ok(roles.iter().any(|role| predicate(role)))
}

/// Returns true if the role cannot be read.
fn matches_non_member_role(redmine: RedmineClient, predicate: impl Fn(&Role) -> bool) -> Result<bool> {
    let role = ignore_access_denied_or_not_found(fetch_role(redmine, NON_MEMBER_ROLE_ID))?;
    Ok(role.is_none_or(|role| predicate(&role)))
}

fn fetch_role(redmine: RedmineClient, id: u64) -> Result<Arc<Role>> {
    let target = RequestTarget::new(format!("/roles/{id}.json"));
    redmine.caches.roles.get_or_fetch(redmine, id, || redmine.fetch_record(target, "role"))
}
