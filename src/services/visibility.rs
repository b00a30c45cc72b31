//! Detects data that the current user's roles hide. Redmine omits it silently, so a result would look complete.

use crate::redmine::model::{NamedRef, Role};
use crate::redmine::{RedmineClient, custom_fields, permissions, projects, users};
use crate::util::error::Result;
use crate::util::parallel::run_concurrently;
use crate::util::sort::IndirectSort;

/// Each project costs one request per tracker.
const MAX_CHECKED_PROJECTS: usize = 10;

/// Runs `work` while the account is fetched, so that its roles can be requested as soon as the project is known.
pub fn run_with_account_prefetch<T>(redmine: RedmineClient, work: impl FnOnce() -> T) -> T {
    run_concurrently(work, || users::fetch_current_account(redmine)).0
}

/// Runs `work` while the current user's roles in `project_id` are fetched for a later check.
pub fn run_with_roles_prefetch<T>(
    redmine: RedmineClient,
    project_id: Option<u64>,
    work: impl FnOnce() -> T,
) -> T {
    run_concurrently(work, || project_id.map(|id| can_view_all_time_entries(redmine, id))).0
}

/// The names of the projects in the subtree of `root_id` in which the current user sees only their own issues, or none.
pub fn fetch_projects_with_hidden_issues(
    redmine: RedmineClient,
    root_id: Option<u64>,
) -> Result<Vec<String>> {
    permissions::fetch_project_names_without_role(redmine, root_id, |role| {
        role.has_permission("view_issues") && role.issues_visibility != "own"
    })
}

/// Like `fetch_projects_with_hidden_issues`, for time entries.
pub fn fetch_projects_with_hidden_time(redmine: RedmineClient, root_id: Option<u64>) -> Result<Vec<String>> {
    permissions::fetch_project_names_without_role(redmine, root_id, has_full_time_visibility)
}

/// Like `fetch_projects_with_hidden_issues`, for a result type of Redmine's search. Its permission is `view_{kind}`.
pub fn fetch_projects_with_hidden_results(
    redmine: RedmineClient,
    root_id: Option<u64>,
    kind: &str,
) -> Result<Vec<String>> {
    match kind {
        "issues" => fetch_projects_with_hidden_issues(redmine, root_id),
        "projects" => Ok(vec![]),
        _ => permissions::fetch_project_names_without_role(redmine, root_id, |role| {
            role.has_permission(&format!("view_{kind}"))
        }),
    }
}

/// Whether an issue's spent hours in `project_id` include those of all users.
pub fn can_view_all_time_entries(redmine: RedmineClient, project_id: u64) -> Result<bool> {
    permissions::has_matching_effective_role(redmine, project_id, has_full_time_visibility)
}

/// The pairs of field name and project name for which issues in the subtree of `root_id` do not show one of `fields`.
/// Redmine does not distinguish a field that is restricted to other roles from one that the project does not use.
pub fn fetch_hidden_custom_fields(
    redmine: RedmineClient,
    root_id: Option<u64>,
    fields: &[&NamedRef],
) -> Result<Vec<(String, String)>> {
    if root_id.is_none() || fields.is_empty() || redmine.fetch_current_user()?.admin {
        return Ok(vec![]);
    }
    let mut project_ids = projects::fetch_subtree_project_ids(redmine, root_id)?;
    project_ids.truncate(MAX_CHECKED_PROJECTS);
    let mut hidden_fields = redmine
        .map_concurrently(&project_ids, |&id| fetch_hidden_fields_in_project(redmine, id, fields))?
        .concat();
    hidden_fields.sort_indirectly();
    hidden_fields.dedup();
    Ok(hidden_fields)
}

fn fetch_hidden_fields_in_project(
    redmine: RedmineClient,
    project_id: u64,
    fields: &[&NamedRef],
) -> Result<Vec<(String, String)>> {
    let Some(visible_ids) = custom_fields::fetch_visible_field_ids(redmine, project_id)? else {
        return Ok(vec![]);
    };
    let project_name = &projects::fetch_project(redmine, project_id)?.name;
    let hidden_fields = fields.iter().filter(|field| !visible_ids.contains(&field.id));
    Ok(hidden_fields.map(|field| (field.name.clone(), project_name.clone())).collect())
}

fn has_full_time_visibility(role: &Role) -> bool {
    role.has_permission("view_time_entries") && role.time_entries_visibility != "own"
}
