//! Projects and their hierarchy.

use std::collections::HashMap;
use std::fmt::Display;
use std::iter::successors;
use std::sync::Arc;

use crate::redmine::model::{NamedRef, Project, get_optional_id};
use crate::redmine::{ProjectScope, RedmineClient, RequestTarget};
use crate::util::error::{Result, build_validation_error, ignore_access_denied_or_not_found};
use crate::util::paging::{PageParams, PageResult};

/// The maximum number of projects that one name lookup searches.
pub const MAX_SEARCHED_PROJECTS: usize = 200;
pub const STATUS_ACTIVE: u8 = 1;
pub const STATUS_CLOSED: u8 = 5;
/// Redmine never lists archived projects.
const LISTED_STATUSES: &[u8] = &[STATUS_ACTIVE, STATUS_CLOSED];
const MAX_FILTER_NAMES: usize = 5;

/// Returns the active and closed projects.
pub fn fetch_all_projects(redmine: RedmineClient) -> Result<Arc<Vec<Project>>> {
    redmine.caches.all_projects.get_or_fetch(redmine, (), || {
        redmine.scan_rows(&build_projects_target(LISTED_STATUSES), |project| project)
    })
}

pub fn fetch_project_page(
    redmine: RedmineClient,
    statuses: &[u8],
    page: PageParams,
) -> Result<PageResult<Project>> {
    redmine.fetch_page(&build_projects_target(statuses), page)
}

pub fn fetch_project(redmine: RedmineClient, id: u64) -> Result<Arc<Project>> {
    redmine.caches.projects.get_or_fetch(redmine, id, || fetch_project_uncached(redmine, id))
}

fn fetch_project_uncached(redmine: RedmineClient, id_or_identifier: impl Display) -> Result<Project> {
    let includes = "trackers,issue_categories,enabled_modules,time_entry_activities,issue_custom_fields";
    let target =
        RequestTarget::new(format!("/projects/{id_or_identifier}.json")).with_param("include", includes);
    redmine.fetch_record(target.set_resource_label(format!("Project {id_or_identifier}")), "project")
}

/// Returns `None` if `text` is not the identifier of a visible project.
/// It needs one request, whereas the list of all projects may need several.
pub fn fetch_project_by_identifier(redmine: RedmineClient, text: &str) -> Result<Option<NamedRef>> {
    if !is_valid_identifier(text) {
        return Ok(None);
    }
    let reference = redmine.caches.projects_by_identifier.get_or_fetch(redmine, text.to_owned(), || {
        let Some(project) = ignore_access_denied_or_not_found(fetch_project_uncached(redmine, text))? else {
            return Ok(None);
        };
        // The response also serves a later `fetch_project`.
        let project = redmine.caches.projects.get_or_fetch(redmine, project.id, || Ok(project))?;
        Ok(Some(project.build_named_ref()))
    })?;
    Ok(Arc::unwrap_or_clone(reference))
}

fn is_valid_identifier(text: &str) -> bool {
    text.starts_with(|character: char| character.is_ascii_lowercase())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'))
        && text != "new"
}

/// Returns the `names` that do not identify exactly one visible project in the subtree of `root_id`.
pub fn fetch_ambiguous_project_names(
    redmine: RedmineClient,
    root_id: Option<u64>,
    names: &[&String],
) -> Result<Vec<String>> {
    let redmine = redmine.bypass_cache();
    let mut projects = match names.len() {
        0 => vec![],
        1..=MAX_FILTER_NAMES => {
            let target = build_projects_target(LISTED_STATUSES).with_filter("name", "=", names);
            redmine.scan_rows(&target, |project: Project| project)?
        }
        _ => fetch_all_projects(redmine)?.to_vec(),
    };
    if !filter_ambiguous_names(names, &projects).is_empty() {
        let subtree_ids = fetch_subtree_project_ids(redmine, root_id)?;
        projects.retain(|project| subtree_ids.contains(&project.id));
    }
    Ok(filter_ambiguous_names(names, &projects))
}

fn filter_ambiguous_names(names: &[&String], projects: &[Project]) -> Vec<String> {
    names
        .iter()
        .map(|name| name.to_string())
        .filter(|name| projects.iter().filter(|project| project.name == *name).count() != 1)
        .collect()
}

/// Fails if the project is closed or lacks `module`. Redmine would reject the write with a misleading 422,
/// or with a 403 that has no message.
pub fn require_writable_project(redmine: RedmineClient, id: u64, module: &str) -> Result<Arc<Project>> {
    redmine.retry_uncached_on_validation_error(|redmine| {
        let project = fetch_project(redmine, id)?;
        let name = &project.name;
        if project.status == STATUS_CLOSED {
            return Err(build_validation_error(format!(
                "Project \"{name}\" is closed, so it cannot be changed."
            )));
        }
        if project.is_module_disabled(module) {
            return Err(build_validation_error(format!("The {module} module is off in project \"{name}\".")));
        }
        Ok(project)
    })
}

/// Returns the ids of the visible projects in the subtree of `root_id`, or of all visible projects.
pub fn fetch_subtree_project_ids(redmine: RedmineClient, root_id: Option<u64>) -> Result<Vec<u64>> {
    let projects = fetch_all_projects(redmine)?;
    let mut ids: Vec<u64> = projects.iter().map(|project| project.id).collect();
    if let Some(root_id) = root_id {
        let parent_ids: HashMap<u64, Option<u64>> =
            projects.iter().map(|project| (project.id, get_optional_id(&project.parent))).collect();
        ids.retain(|&id| {
            successors(Some(id), |id| parent_ids.get(id).copied().flatten())
                .take(parent_ids.len())
                .any(|ancestor_id| ancestor_id == root_id)
        });
    }
    Ok(ids)
}

/// Returns the descendants of `root_id` that are reachable through visible projects, without fetching
/// the list of all projects.
pub fn fetch_descendant_ids(redmine: RedmineClient, root_id: u64) -> Result<Vec<u64>> {
    let descendant_ids = redmine.caches.descendant_ids.get_or_fetch(redmine, root_id, || {
        let mut descendant_ids = Vec::new();
        let mut parent_ids = vec![root_id];
        while !parent_ids.is_empty() {
            parent_ids = fetch_child_ids(redmine, &parent_ids)?;
            parent_ids.retain(|id| !descendant_ids.contains(id));
            descendant_ids.extend(&parent_ids);
        }
        Ok(descendant_ids)
    })?;
    Ok(descendant_ids.to_vec())
}

fn fetch_child_ids(redmine: RedmineClient, parent_ids: &[u64]) -> Result<Vec<u64>> {
    let batches: Vec<&[u64]> = parent_ids.chunks(ProjectScope::MAX_PROJECTS_PER_URL).collect();
    let id_lists = redmine.map_concurrently(&batches, |batch| {
        let target = build_projects_target(LISTED_STATUSES).with_filter("parent_id", "=", batch);
        redmine.scan_rows(&target, |project: Project| {
            // Redmine ignores the filter before 4.1.
            let is_child = project.parent.is_some_and(|parent| parent_ids.contains(&parent.id));
            is_child.then_some(project.id)
        })
    })?;
    Ok(id_lists.into_iter().flatten().flatten().collect())
}

fn build_projects_target(statuses: &[u8]) -> RequestTarget {
    RequestTarget::new("/projects.json").with_filter("status", "=", statuses)
}
