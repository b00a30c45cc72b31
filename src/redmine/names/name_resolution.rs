//! Resolves a name or id to one entity: fetches the candidates, and selects one with `names`.

use crate::redmine::model::NamedRef;
use crate::redmine::names::has_matching_candidate;
pub use crate::redmine::names::{
    EntityKind, NameCandidate, NameOrId, format_unambiguous_name, select_candidate, select_optional_candidate,
};
use crate::redmine::{ProjectScope, RedmineClient, name_candidates, projects, users};
use crate::util::error::Result;
use crate::util::text::normalize_text;

/// Accepts an id that is not among the candidates, such as a former member's, and lets Redmine validate it.
pub fn resolve_name(
    redmine: RedmineClient,
    kind: EntityKind,
    name: &NameOrId,
    scope: &ProjectScope,
) -> Result<NamedRef> {
    if kind == EntityKind::User && name.matches_keyword("me") {
        return users::fetch_current_user_reference(redmine);
    }
    if kind == EntityKind::Project
        && let Some(project) = projects::fetch_project_by_identifier(redmine, &name.0)?
    {
        return Ok(project);
    }
    let id = match name.parse_id() {
        Some(id) if !kind.is_enumerable() => id,
        _ => return resolve_name_strictly(redmine, kind, name, scope),
    };
    let placeholder = NamedRef::from_id(id);
    // Fetching the candidates of every project is too expensive just to confirm an id.
    let is_global = scope.get_project_id().is_none();
    if kind == EntityKind::Project || (is_global && normalize_text(&name.0).starts_with('#')) {
        return Ok(placeholder);
    }
    if kind == EntityKind::User
        && is_global
        && let Some(user) = users::fetch_user(redmine, id)?
    {
        return Ok(user.build_named_ref());
    }
    resolve_from_candidates(redmine, kind, name, scope, Some(placeholder))
}

/// Rejects an id that is not among the candidates. Use it where an invalid id would cause an empty result
/// instead of an error.
pub fn resolve_name_strictly(
    redmine: RedmineClient,
    kind: EntityKind,
    name: &NameOrId,
    scope: &ProjectScope,
) -> Result<NamedRef> {
    resolve_from_candidates(redmine, kind, name, scope, None)
}

/// Resolves a prospective assignee, who must be `me` or one of the candidates.
pub fn resolve_user_strictly(
    redmine: RedmineClient,
    name: &NameOrId,
    scope: &ProjectScope,
) -> Result<NamedRef> {
    if name.matches_keyword("me") {
        users::fetch_current_user_reference(redmine)
    } else {
        resolve_name_strictly(redmine, EntityKind::User, name, scope)
    }
}

pub fn resolve_optional_name(
    redmine: RedmineClient,
    kind: EntityKind,
    name: &Option<NameOrId>,
    scope: &ProjectScope,
) -> Result<Option<NamedRef>> {
    name.as_ref().map(|name| resolve_name(redmine, kind, name, scope)).transpose()
}

pub fn resolve_project_id(redmine: RedmineClient, name: &NameOrId) -> Result<u64> {
    Ok(resolve_name(redmine, EntityKind::Project, name, &ProjectScope::All)?.id)
}

pub fn resolve_optional_project_id(redmine: RedmineClient, name: &Option<NameOrId>) -> Result<Option<u64>> {
    name.as_ref().map(|name| resolve_project_id(redmine, name)).transpose()
}

/// Returns `fallback`, if it is set, when no candidate matches.
fn resolve_from_candidates(
    redmine: RedmineClient,
    kind: EntityKind,
    name: &NameOrId,
    scope: &ProjectScope,
    fallback: Option<NamedRef>,
) -> Result<NamedRef> {
    redmine.retry_uncached_on_validation_error(|redmine| {
        let mut candidates = name_candidates::fetch_default_candidates(redmine, kind, scope)?;
        if !has_matching_candidate(kind, name, &candidates) {
            candidates.extend(name_candidates::fetch_fallback_candidates(redmine, kind, name, scope)?);
        }
        let has_match = has_matching_candidate(kind, name, &candidates);
        if !has_match && let Some(reference) = &fallback {
            return Ok(reference.clone());
        }
        select_candidate(kind, name, &candidates).map_err(|mut error| {
            if !has_match && kind == EntityKind::User && scope.get_project_id().is_none() {
                error.message += " With project_id, more logins are tried.";
            }
            error
        })
    })
}

/// Whether `text` is the display name of a candidate.
pub fn has_candidate_with_name(
    redmine: RedmineClient,
    kind: EntityKind,
    text: &str,
    scope: &ProjectScope,
) -> Result<bool> {
    let normalized_text = normalize_display_name(text);
    let candidates = name_candidates::fetch_default_candidates(redmine, kind, scope)?;
    Ok(candidates
        .iter()
        .any(|candidate| normalize_display_name(&candidate.reference.name) == normalized_text))
}

fn normalize_display_name(name: &str) -> String {
    normalize_text(name).replace(", ", ",")
}
