//! Searches projects, and fetches the values that a project's issues can have.

use std::sync::Arc;
use std::thread;

use crate::config::{Markup, Settings};
use crate::redmine::custom_fields::CustomFieldDefinition;
use crate::redmine::model::{Membership, NamedRef, Project, Version};
use crate::redmine::name_resolution::EntityKind;
use crate::redmine::projects::{STATUS_ACTIVE, STATUS_CLOSED};
use crate::redmine::{
    ProjectScope, RedmineClient, custom_fields, name_candidates, projects, users, versions,
};
use crate::util::error::{Result, ignore_access_denied_or_not_found};
use crate::util::paging::{PageParams, PageResult};
use crate::util::parallel::{join_thread, run_concurrently};
use crate::util::sort::IndirectSort;
use crate::util::text::normalize_text;

pub struct ProjectSearch<'a> {
    /// `None` selects the active projects and counts the closed ones.
    pub statuses: Option<&'a [u8]>,
    /// Part of a name or identifier.
    pub search_term: Option<&'a str>,
    pub requires_membership: bool,
    pub page: PageParams,
}

pub struct ProjectSearchResults {
    pub projects: PageResult<Project>,
    /// The number of matching closed projects, if the search has no `statuses`. Otherwise 0.
    pub omitted_closed_count: usize,
}

/// A list is `None` if the user may not see it.
pub struct ProjectOverview {
    pub project: Arc<Project>,
    pub statuses: Option<Vec<NamedRef>>,
    pub priorities: Option<Vec<NamedRef>>,
    pub custom_fields: Option<Vec<(NamedRef, CustomFieldDefinition)>>,
    pub markup: Option<Markup>,
    pub members: Option<PageResult<Membership>>,
    /// Open versions come first.
    pub versions: Option<Vec<Version>>,
}

pub fn search_projects(redmine: RedmineClient, search: &ProjectSearch) -> Result<ProjectSearchResults> {
    let redmine = redmine.bypass_cache();
    let member_project_ids: Option<Vec<u64>> = if search.requires_membership {
        Some(users::fetch_member_project_ids(redmine)?.into_iter().collect())
    } else {
        None
    };
    let filter =
        ProjectFilter { search_term: search.search_term.map(normalize_text), ids: member_project_ids };
    if let Some(statuses) = search.statuses {
        let projects = filter.fetch_page(redmine, statuses, search.page)?;
        return Ok(ProjectSearchResults { projects, omitted_closed_count: 0 });
    }
    let (active_projects, closed_projects) = run_concurrently(
        || filter.fetch_page(redmine, &[STATUS_ACTIVE], search.page),
        || filter.fetch_page(redmine, &[STATUS_CLOSED], PageParams::from_limit(1)),
    );
    Ok(ProjectSearchResults {
        omitted_closed_count: closed_projects?.total_count,
        projects: active_projects?,
    })
}

/// The conditions that are applied locally. Redmine can neither filter on identifiers nor ignore character width.
struct ProjectFilter {
    /// Normalized.
    search_term: Option<String>,
    ids: Option<Vec<u64>>,
}

impl ProjectFilter {
    fn fetch_page(
        &self,
        redmine: RedmineClient,
        statuses: &[u8],
        page: PageParams,
    ) -> Result<PageResult<Project>> {
        let mut matches = match (&self.search_term, &self.ids) {
            (None, None) => return projects::fetch_project_page(redmine, statuses, page),
            (None, Some(_)) => {
                projects::fetch_project_page(
                    redmine,
                    statuses,
                    PageParams::from_limit(PageParams::UNLIMITED),
                )?
                .rows
            }
            (Some(search_term), _) => projects::fetch_all_projects(redmine)?
                .iter()
                .filter(|project| statuses.contains(&project.status) && matches_project(search_term, project))
                .cloned()
                .collect(),
        };
        if let Some(ids) = &self.ids {
            matches.retain(|project| ids.contains(&project.id));
        }
        Ok(page.paginate_rows(matches))
    }
}

fn matches_project(search_term: &str, project: &Project) -> bool {
    let text = normalize_text(&format!("{} {}", project.name, project.identifier));
    search_term.split_whitespace().all(|word| text.contains(word))
}

pub fn fetch_overview(
    redmine: RedmineClient,
    settings: &Settings,
    project_id: u64,
    member_page: PageParams,
) -> Result<ProjectOverview> {
    let redmine = redmine.bypass_cache();
    thread::scope(|scope| {
        let custom_fields = scope.spawn(|| fetch_custom_field_definitions(redmine, project_id));
        let markup = scope.spawn(|| match settings.markup {
            Some(markup) => Ok(Some(markup)),
            None => custom_fields::detect_site_markup(redmine, project_id),
        });
        let statuses = scope.spawn(|| fetch_named_refs(redmine, EntityKind::Status, project_id));
        let priorities = scope.spawn(|| fetch_named_refs(redmine, EntityKind::Priority, project_id));
        let members = scope.spawn(|| users::fetch_membership_page(redmine, project_id, member_page));
        let versions = scope.spawn(|| fetch_sorted_versions(redmine, project_id));
        Ok(ProjectOverview {
            project: projects::fetch_project(redmine, project_id)?,
            statuses: ignore_access_denied_or_not_found(join_thread(statuses))?,
            priorities: ignore_access_denied_or_not_found(join_thread(priorities))?,
            custom_fields: ignore_access_denied_or_not_found(join_thread(custom_fields))?,
            markup: ignore_access_denied_or_not_found(join_thread(markup))?.flatten(),
            members: ignore_access_denied_or_not_found(join_thread(members))?,
            versions: ignore_access_denied_or_not_found(join_thread(versions))?,
        })
    })
}

fn fetch_named_refs(redmine: RedmineClient, kind: EntityKind, project_id: u64) -> Result<Vec<NamedRef>> {
    let candidates =
        name_candidates::fetch_default_candidates(redmine, kind, &ProjectScope::Project(project_id))?;
    Ok(candidates.into_iter().map(|candidate| candidate.reference).collect())
}

fn fetch_sorted_versions(redmine: RedmineClient, project_id: u64) -> Result<Vec<Version>> {
    let mut versions = versions::fetch_project_versions(redmine, project_id)?.to_vec();
    versions.sort_indirectly_by_key(|version| version.status != "open");
    Ok(versions)
}

fn fetch_custom_field_definitions(
    redmine: RedmineClient,
    project_id: u64,
) -> Result<Vec<(NamedRef, CustomFieldDefinition)>> {
    let mut definitions = Vec::new();
    for field in custom_fields::fetch_issue_custom_fields(redmine, Some(project_id))? {
        let definition =
            custom_fields::fetch_issue_field_definition(redmine, field.id, Some(project_id), None)?;
        definitions.push((field, definition));
    }
    Ok(definitions)
}
