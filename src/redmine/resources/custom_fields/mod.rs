//! Discovers custom fields and their definitions. Only admins may list them, so for other accounts they are
//! inferred from sample issues and HTML pages.

mod definition;

use std::sync::Arc;

pub use self::definition::{CustomFieldDefinition, CustomFieldFormat};
use crate::config::Markup;
use crate::redmine::html_pages::issue_page::IssueHtmlPage;
use crate::redmine::html_pages::{self, time_entry_list};
use crate::redmine::issues::{
    self, build_issues_target, build_project_issues_target, fetch_first_visible_issue,
};
use crate::redmine::model::{CustomValue, Issue, NamedRef, Project};
use crate::redmine::projects::MAX_SEARCHED_PROJECTS;
use crate::redmine::{RedmineClient, RequestTarget, enumerations, projects, users};
use crate::util::error::Result;
use crate::util::paging::PageParams;
use crate::util::sort::IndirectSort;

/// The maximum number of projects whose issues are searched for a field's name.
const MAX_SAMPLED_PROJECTS: usize = 20;
const SAMPLED_ISSUES_PER_PROJECT: usize = 10;

/// Before Redmine 5.1, a project omits the fields that apply to all projects, so sample issues are read too.
pub fn fetch_issue_custom_fields(redmine: RedmineClient, project_id: Option<u64>) -> Result<Vec<NamedRef>> {
    let mut fields = list_custom_fields(&fetch_tracker_samples(redmine, project_id)?);
    if let Some(id) = project_id {
        fields.extend(fetch_project_fields(redmine, id)?);
    }
    fields.sort_indirectly_by_key(|field| field.id);
    fields.dedup();
    Ok(fields)
}

/// Returns the ids of the fields on the project's own sample issues, or `None` if it has no issue.
pub fn fetch_visible_field_ids(redmine: RedmineClient, project_id: u64) -> Result<Option<Vec<u64>>> {
    let samples = fetch_tracker_samples(redmine, Some(project_id))?;
    let project_samples: Vec<&Issue> =
        samples.iter().filter(|issue| issue.project.id == project_id).collect();
    if project_samples.is_empty() {
        return Ok(None);
    }
    Ok(Some(project_samples.iter().flat_map(|issue| &issue.custom_fields).map(|field| field.id).collect()))
}

/// Returns the ids of the fields of an issue with this project and tracker, or `None` if there is no sample issue.
pub fn fetch_tracker_field_ids(
    redmine: RedmineClient,
    project_id: u64,
    tracker_id: u64,
) -> Result<Option<Vec<u64>>> {
    let samples = fetch_tracker_samples(redmine, Some(project_id))?;
    let Some(sample) = samples.iter().find(|issue| issue.tracker.id == tracker_id) else { return Ok(None) };
    let mut field_ids: Vec<u64> = sample.custom_fields.iter().map(|field| field.id).collect();
    if sample.project.id != project_id {
        field_ids.extend(fetch_project_fields(redmine, project_id)?.iter().map(|field| field.id));
    }
    Ok(Some(field_ids))
}

/// Searches more widely than `fetch_issue_custom_fields`, for a field that no issue of the project has yet.
pub fn fetch_fallback_issue_custom_fields(
    redmine: RedmineClient,
    root_id: Option<u64>,
) -> Result<Vec<NamedRef>> {
    let admin_fields = fetch_admin_fields_by_type(redmine, "issue")?;
    if !admin_fields.is_empty() {
        return Ok(admin_fields);
    }
    let mut fields = fetch_issue_custom_fields(redmine, None)?;
    let subtree_ids = projects::fetch_subtree_project_ids(redmine, root_id)?;
    let searched_ids = &subtree_ids[..subtree_ids.len().min(MAX_SEARCHED_PROJECTS)];
    fields.extend(redmine.map_concurrently(searched_ids, |&id| fetch_project_fields(redmine, id))?.concat());

    // A field that is restricted to some roles is visible only in projects where the current user has one of them.
    let mut sampled_ids = users::fetch_member_project_ids(redmine)?;
    sampled_ids.retain(|id| subtree_ids.contains(id));
    sampled_ids.truncate(MAX_SAMPLED_PROJECTS);
    let field_lists = redmine.map_concurrently(&sampled_ids, |&id| {
        let page = PageParams::from_limit(SAMPLED_ISSUES_PER_PROJECT);
        Ok(list_custom_fields(
            &issues::fetch_issue_page(redmine, &build_project_issues_target(id), page)?.rows,
        ))
    })?;
    fields.extend(field_lists.concat());
    Ok(fields)
}

/// Returns an empty list unless the current user is an admin.
pub fn fetch_admin_fields_by_type(redmine: RedmineClient, customized_type: &str) -> Result<Vec<NamedRef>> {
    Ok(fetch_admin_definitions(redmine)?
        .iter()
        .filter(|field| field.customized_type == customized_type)
        .map(|field| NamedRef { id: field.id, name: field.name.clone() })
        .collect())
}

/// For a non-admin, the definition comes from the page of an issue that has the field, preferably
/// `preferred_issue`. The field's filter supplies what that page lacks.
pub fn fetch_issue_field_definition(
    redmine: RedmineClient,
    field_id: u64,
    project_id: Option<u64>,
    preferred_issue: Option<&Issue>,
) -> Result<CustomFieldDefinition> {
    if let Some(definition) = fetch_admin_definition_by_id(redmine, field_id)? {
        return Ok(definition);
    }
    let mut definition = match fetch_issue_with_custom_field(redmine, field_id, project_id, preferred_issue)?
    {
        Some(issue) => scrape_definition(redmine, field_id, &issue)?,
        None => CustomFieldDefinition::default(),
    };
    let is_format_unknown = definition.format == CustomFieldFormat::Unknown;
    let are_options_missing = definition.format.is_list() && definition.options.is_none();
    if !is_format_unknown && !are_options_missing {
        return Ok(definition);
    }
    let filter = redmine.caches.custom_field_filters.get_or_fetch(redmine, (project_id, field_id), || {
        html_pages::fetch_custom_field_filter(redmine, project_id, field_id)
    })?;
    if let Some(filter) = filter.as_ref() {
        if is_format_unknown {
            definition.format =
                filter.infer_field_format().map(CustomFieldFormat::from_name).unwrap_or_default();
        }
        if definition.format.is_list() {
            definition.options = Some(filter.list_options());
        }
    }
    Ok(definition)
}

pub fn fetch_time_entry_field_definition(
    redmine: RedmineClient,
    field_id: u64,
) -> Result<CustomFieldDefinition> {
    if let Some(definition) = fetch_admin_definition_by_id(redmine, field_id)? {
        return Ok(definition);
    }
    let cache = &redmine.caches.time_entry_field_formats;
    let format_name = cache
        .get_or_fetch(redmine, field_id, || time_entry_list::fetch_custom_field_format(redmine, field_id))?;
    Ok(CustomFieldDefinition {
        format: format_name.as_deref().map(CustomFieldFormat::from_name).unwrap_or_default(),
        ..CustomFieldDefinition::default()
    })
}

/// The markup is detectable only on an issue page that has an edit form.
pub fn detect_site_markup(redmine: RedmineClient, project_id: u64) -> Result<Option<Markup>> {
    for project_id in [Some(project_id), None] {
        if let Some(issue) = fetch_tracker_samples(redmine, project_id)?.first()
            && let Some(markup) = fetch_sample_page(redmine, issue)?.markup
        {
            return Ok(Some(markup));
        }
    }
    Ok(None)
}

fn list_custom_fields(issues: &[Issue]) -> Vec<NamedRef> {
    issues.iter().flat_map(|issue| &issue.custom_fields).map(CustomValue::build_named_ref).collect()
}

fn fetch_project_fields(redmine: RedmineClient, project_id: u64) -> Result<Vec<NamedRef>> {
    Ok(projects::fetch_project(redmine, project_id)?.issue_custom_fields.clone())
}

fn fetch_admin_definitions(redmine: RedmineClient) -> Result<Arc<Vec<CustomFieldDefinition>>> {
    if !redmine.fetch_current_user()?.admin {
        return Ok(Arc::default());
    }
    redmine.caches.custom_field_definitions.get_or_fetch(redmine, (), || {
        redmine.fetch_record(RequestTarget::new("/custom_fields.json"), "custom_fields")
    })
}

fn fetch_admin_definition_by_id(
    redmine: RedmineClient,
    field_id: u64,
) -> Result<Option<CustomFieldDefinition>> {
    Ok(fetch_admin_definitions(redmine)?.iter().find(|definition| definition.id == field_id).cloned())
}

/// Returns one issue for each tracker that has any.
fn fetch_tracker_samples(redmine: RedmineClient, project_id: Option<u64>) -> Result<Arc<Vec<Issue>>> {
    redmine.caches.tracker_samples.get_or_fetch(redmine, project_id, || {
        let trackers = match project_id {
            Some(id) => projects::fetch_project(redmine, id)?.trackers.clone().unwrap_or_default(),
            None => enumerations::fetch_trackers(redmine)?,
        };
        let samples = redmine
            .map_concurrently(&trackers, |tracker| fetch_tracker_sample(redmine, project_id, tracker.id))?;
        Ok(samples.into_iter().flatten().collect())
    })
}

/// If the project has no issue with the tracker, returns an issue of another project, without the fields
/// that are specific to that project.
fn fetch_tracker_sample(
    redmine: RedmineClient,
    project_id: Option<u64>,
    tracker_id: u64,
) -> Result<Option<Issue>> {
    let global_target = build_issues_target(None).with_filter("tracker_id", "=", &[tracker_id]);
    let Some(project_id) = project_id else { return fetch_first_visible_issue(redmine, &global_target) };
    let project_target =
        build_project_issues_target(project_id).with_filter("tracker_id", "=", &[tracker_id]);
    if let Some(issue) = fetch_first_visible_issue(redmine, &project_target)? {
        return Ok(Some(issue));
    }
    let Some(mut issue) = fetch_first_visible_issue(redmine, &global_target)? else { return Ok(None) };
    let project = projects::fetch_project(redmine, project_id)?;
    let other_project = projects::fetch_project(redmine, issue.project.id)?;
    issue.custom_fields.retain(|field| has_field(&project, field.id) || !has_field(&other_project, field.id));
    Ok(Some(issue))
}

fn has_field(project: &Project, field_id: u64) -> bool {
    project.issue_custom_fields.iter().any(|field| field.id == field_id)
}

fn fetch_issue_with_custom_field(
    redmine: RedmineClient,
    field_id: u64,
    project_id: Option<u64>,
    preferred_issue: Option<&Issue>,
) -> Result<Option<Issue>> {
    if let Some(issue) = select_issue_with_field(preferred_issue, field_id) {
        return Ok(Some(issue));
    }
    // The project's first issue may have been created since the samples were cached.
    for redmine in [redmine, redmine.bypass_cache()] {
        if let Some(issue) =
            select_issue_with_field(fetch_tracker_samples(redmine, project_id)?.iter(), field_id)
        {
            return Ok(Some(issue));
        }
    }
    // If the field is not a filter, this returns the newest issue, which may still have the field.
    let sample = redmine.caches.custom_field_samples.get_or_fetch(redmine, (project_id, field_id), || {
        let target = build_issues_target(project_id).with_unary_filter(&format!("cf_{field_id}"), "*");
        fetch_first_visible_issue(redmine, &target)
    })?;
    Ok(select_issue_with_field(sample.iter(), field_id))
}

fn select_issue_with_field<'a>(issues: impl IntoIterator<Item = &'a Issue>, field_id: u64) -> Option<Issue> {
    issues.into_iter().find(|issue| issue.get_custom_value(field_id).is_some()).cloned()
}

fn scrape_definition(redmine: RedmineClient, field_id: u64, issue: &Issue) -> Result<CustomFieldDefinition> {
    let page = fetch_sample_page(redmine, issue)?;
    let input = page.form.as_ref().and_then(|form| form.find_custom_input(field_id));
    let format = match (page.find_custom_field(field_id), input) {
        (Some(rendered_field), _) => CustomFieldFormat::from_name(&rendered_field.format),
        (None, Some(input)) => CustomFieldFormat::from_name(&input.format),
        (None, None) => CustomFieldFormat::Unknown,
    };
    let options = match input {
        Some(input) if format.is_list() => input.options.clone(),
        _ => None,
    };
    Ok(CustomFieldDefinition {
        format,
        is_multiple: issue.get_custom_value(field_id).is_some_and(|stored| stored.multiple),
        is_required: input.map(|input| input.is_required),
        options,
        ..CustomFieldDefinition::default()
    })
}

/// Returns the page of `issue`, or the cached page of another issue with the same project and tracker.
fn fetch_sample_page(redmine: RedmineClient, issue: &Issue) -> Result<Arc<IssueHtmlPage>> {
    let key = (issue.project.id, issue.tracker.id);
    redmine
        .caches
        .sample_pages
        .get_or_fetch(redmine, key, || html_pages::fetch_issue_html_page(redmine, issue.id))
}
