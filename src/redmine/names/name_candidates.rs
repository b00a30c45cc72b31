//! Fetches the candidates for each `EntityKind` in a `ProjectScope`.

use std::collections::HashSet;

use crate::redmine::model::{IssueStatus, Membership, NamedRef, SavedQuery, Version};
use crate::redmine::names::{EntityKind, NameCandidate, NameOrId, are_user_names_equal};
use crate::redmine::projects::MAX_SEARCHED_PROJECTS;
use crate::redmine::users::{STATUS_ACTIVE, STATUS_LOCKED};
use crate::redmine::{
    ProjectScope, RedmineClient, activities, custom_fields, enumerations, projects, users, versions,
};
use crate::util::error::{Result, build_validation_error, ignore_access_denied_or_not_found};
use crate::util::parallel::run_concurrently;
use crate::util::sort::IndirectSort;
use crate::util::text::compute_word_match_distance;

/// A non-admin needs one request for each login.
const MAX_PROJECT_LOGIN_LOOKUPS: usize = 200;
/// Without a project, the search for a mistyped name would be unbounded.
const MAX_GLOBAL_LOGIN_LOOKUPS: usize = 30;
const MAX_NON_MEMBER_PROJECTS: usize = 20;

/// Returns the candidates that are cheap to fetch and usually contain the match.
pub fn fetch_default_candidates(
    redmine: RedmineClient,
    kind: EntityKind,
    scope: &ProjectScope,
) -> Result<Vec<NameCandidate>> {
    let references = match (kind, scope.get_project_id()) {
        (EntityKind::Project, _) => return fetch_project_candidates(redmine),
        (EntityKind::User, None) => return fetch_all_principal_candidates(redmine),
        (EntityKind::Status, _) => {
            enumerations::fetch_statuses(redmine)?.iter().map(IssueStatus::build_named_ref).collect()
        }
        (EntityKind::Priority, _) => enumerations::fetch_priorities(redmine)?,
        (EntityKind::SavedQuery, _) => {
            enumerations::fetch_saved_queries(redmine)?.iter().map(SavedQuery::build_named_ref).collect()
        }
        (EntityKind::Tracker, _) => match scope {
            ProjectScope::Project(id) => {
                projects::fetch_project(redmine, *id)?.trackers.clone().unwrap_or_default()
            }
            _ => enumerations::fetch_trackers(redmine)?,
        },
        (EntityKind::Activity, None) => enumerations::fetch_activities(redmine)?,
        (EntityKind::CustomField, project_id) => {
            custom_fields::fetch_issue_custom_fields(redmine, project_id)?
        }
        (_, None) => fetch_subtree_entities(redmine, kind, None)?,
        (_, Some(project_id)) => fetch_project_entities(redmine, kind, project_id)?,
    };
    Ok(convert_to_candidates(references))
}

/// Returns the more expensive candidates, for a `name` that matches no default candidate.
pub fn fetch_fallback_candidates(
    redmine: RedmineClient,
    kind: EntityKind,
    name: &NameOrId,
    scope: &ProjectScope,
) -> Result<Vec<NameCandidate>> {
    let references = match (kind, scope) {
        (EntityKind::User, _) => return fetch_user_candidates_with_logins(redmine, name, scope),
        (EntityKind::CustomField, _) => {
            custom_fields::fetch_fallback_issue_custom_fields(redmine, scope.get_project_id())?
        }
        (EntityKind::Version | EntityKind::Category, ProjectScope::Subtree(root_id)) => {
            fetch_subtree_entities(redmine, kind, Some(*root_id))?
        }
        _ => vec![],
    };
    Ok(convert_to_candidates(references))
}

fn convert_to_candidates(references: Vec<NamedRef>) -> Vec<NameCandidate> {
    references.into_iter().map(NameCandidate::from).collect()
}

fn fetch_project_candidates(redmine: RedmineClient) -> Result<Vec<NameCandidate>> {
    Ok(projects::fetch_all_projects(redmine)?
        .iter()
        .map(|project| NameCandidate {
            reference: project.build_named_ref(),
            alias: project.identifier.clone(),
        })
        .collect())
}

fn fetch_project_entities(
    redmine: RedmineClient,
    kind: EntityKind,
    project_id: u64,
) -> Result<Vec<NamedRef>> {
    Ok(match kind {
        EntityKind::User => {
            let memberships = users::fetch_memberships_or_empty(redmine, project_id)?;
            memberships.iter().filter_map(Membership::get_principal).cloned().collect()
        }
        EntityKind::Version => {
            // A cached list may be stale: a name such as "Next release" moves from one version to another.
            let result = versions::fetch_project_versions(redmine.bypass_cache(), project_id);
            let versions = ignore_access_denied_or_not_found(result)?.unwrap_or_default();
            versions.iter().map(Version::build_named_ref).collect()
        }
        EntityKind::Activity => activities::fetch_project_activities(redmine, project_id)?,
        _ => projects::fetch_project(redmine, project_id)?.issue_categories.clone().unwrap_or_default(),
    })
}

fn fetch_subtree_entities(
    redmine: RedmineClient,
    kind: EntityKind,
    root_id: Option<u64>,
) -> Result<Vec<NamedRef>> {
    fetch_entities_in_projects(redmine, kind, &projects::fetch_subtree_project_ids(redmine, root_id)?)
}

fn fetch_entities_in_projects(
    redmine: RedmineClient,
    kind: EntityKind,
    project_ids: &[u64],
) -> Result<Vec<NamedRef>> {
    if project_ids.len() > MAX_SEARCHED_PROJECTS {
        return Err(build_validation_error(format!(
            "The name lookup covers {} projects, and the limit is {MAX_SEARCHED_PROJECTS}. \
             Pass `project_id`, or an id as in \"#12\".",
            project_ids.len()
        )));
    }
    Ok(redmine.map_concurrently(project_ids, |&id| fetch_project_entities(redmine, kind, id))?.concat())
}

fn fetch_all_principal_candidates(redmine: RedmineClient) -> Result<Vec<NameCandidate>> {
    if !redmine.fetch_current_user()?.admin {
        let project_ids = users::fetch_member_project_ids(redmine)?;
        return fetch_entities_in_projects(redmine, EntityKind::User, &project_ids)
            .map(convert_to_candidates);
    }
    let (users, groups) = run_concurrently(
        || users::fetch_users(redmine, &[STATUS_ACTIVE, STATUS_LOCKED]),
        || users::fetch_groups(redmine),
    );
    let mut candidates: Vec<NameCandidate> = users?.iter().map(NameCandidate::from).collect();
    candidates.extend(convert_to_candidates(groups?.to_vec()));
    Ok(candidates)
}

/// Returns every principal that the current user can find, and the logins and full names of those
/// most similar to `name`.
fn fetch_user_candidates_with_logins(
    redmine: RedmineClient,
    name: &NameOrId,
    scope: &ProjectScope,
) -> Result<Vec<NameCandidate>> {
    let current_user = redmine.fetch_current_user()?;
    if current_user.admin {
        return fetch_all_principal_candidates(redmine);
    }
    let mut principals = fetch_reachable_principals(redmine, scope)?;

    let full_name = current_user.build_named_ref().name;
    let displays_full_names = principals.iter().any(|principal| {
        principal.id == current_user.id && are_user_names_equal(&principal.name, &full_name)
    });
    let may_be_login =
        name.0.chars().all(|character| character.is_ascii_graphic() || ('！'..='～').contains(&character));
    let max_lookups = match scope.get_project_id() {
        _ if displays_full_names && !may_be_login => 0,
        Some(_) => MAX_PROJECT_LOGIN_LOOKUPS,
        None => MAX_GLOBAL_LOGIN_LOOKUPS,
    };

    principals
        .sort_indirectly_by_cached_key(|principal| compute_word_match_distance(&name.0, &principal.name));
    let closest_principals = &principals[..principals.len().min(max_lookups)];
    let users =
        redmine.map_concurrently(closest_principals, |principal| users::fetch_user(redmine, principal.id))?;
    let mut candidates = convert_to_candidates(principals);
    candidates.extend(users.iter().flatten().map(NameCandidate::from));
    Ok(candidates)
}

/// Extends the default candidates with the members of subprojects or, without a project, with those of
/// projects where the current user is not a member.
fn fetch_reachable_principals(redmine: RedmineClient, scope: &ProjectScope) -> Result<Vec<NamedRef>> {
    let project_ids = match scope.get_project_id() {
        Some(root_id) => projects::fetch_subtree_project_ids(redmine, Some(root_id))?,
        None => {
            let member_project_ids = users::fetch_member_project_ids(redmine)?;
            let mut project_ids = projects::fetch_subtree_project_ids(redmine, None)?;
            project_ids.retain(|id| !member_project_ids.contains(id));
            project_ids.truncate(MAX_NON_MEMBER_PROJECTS);
            project_ids
        }
    };
    let mut principals: Vec<NamedRef> = fetch_default_candidates(redmine, EntityKind::User, scope)?
        .into_iter()
        .map(|candidate| candidate.reference)
        .collect();
    principals.extend(fetch_entities_in_projects(redmine, EntityKind::User, &project_ids)?);
    let mut seen_ids = HashSet::new();
    principals.retain(|principal| seen_ids.insert(principal.id));
    Ok(principals)
}
