//! Describes what a query's result covers, and what the current user's roles hide from it.

use super::columns::IssueColumn;
use super::request::IssueQuery;
use super::status::StatusScope;
use crate::redmine::RedmineClient;
use crate::redmine::custom_fields::CustomFieldFormat;
use crate::redmine::fields::SPENT;
use crate::redmine::model::NamedRef;
use crate::services::visibility;
use crate::util::error::Result;
use crate::util::parallel::run_concurrently;

#[derive(Default)]
pub struct QueryCoverage {
    pub status: StatusScope,
    /// The names of the projects in which the filtered watchers are hidden.
    pub watchers_hidden_in: Vec<String>,
    pub issues_hidden_in: Vec<String>,
    /// Empty unless the result includes spent hours.
    pub time_hidden_in: Vec<String>,
    pub has_unresolved_labels: bool,
    pub filtered_custom_fields: Vec<(NamedRef, CustomFieldFormat)>,
    /// The field name and project name of each requested custom field that a project's issues do not include.
    pub hidden_fields: Vec<(String, String)>,
}

#[derive(Default)]
struct RestrictedProjects {
    issues_hidden_in: Vec<String>,
    time_hidden_in: Vec<String>,
}

impl QueryCoverage {
    /// Returns whether a filtered custom field may be a text field.
    pub fn has_text_field_filter(&self) -> bool {
        self.filtered_custom_fields
            .iter()
            .any(|(_, format)| matches!(format, CustomFieldFormat::Other(_) | CustomFieldFormat::Unknown))
    }
}

/// Runs `fetch_result`, and adds to its coverage the data that the current user's roles hide.
pub fn run_with_visibility_coverage<T>(
    redmine: RedmineClient,
    query: &IssueQuery,
    columns: &[&IssueColumn],
    fetch_result: impl FnOnce() -> Result<(T, QueryCoverage)>,
) -> Result<(T, QueryCoverage)> {
    let (result, restricted_projects) =
        run_concurrently(fetch_result, || list_restricted_projects(redmine, query, columns));
    let (result, coverage) = result?;
    let RestrictedProjects { issues_hidden_in, time_hidden_in } = restricted_projects?;
    let mut custom_fields: Vec<&NamedRef> =
        coverage.filtered_custom_fields.iter().map(|(field, _)| field).collect();
    custom_fields.extend(columns.iter().filter_map(|column| column.get_custom_field()));
    let hidden_fields = visibility::fetch_hidden_custom_fields(
        redmine,
        query.resolve_single_project(redmine)?,
        &custom_fields,
    )?;
    Ok((result, QueryCoverage { issues_hidden_in, time_hidden_in, hidden_fields, ..coverage }))
}

fn list_restricted_projects(
    redmine: RedmineClient,
    query: &IssueQuery,
    columns: &[&IssueColumn],
) -> Result<RestrictedProjects> {
    let project = query.resolve_single_project(redmine)?;
    let mut projects = RestrictedProjects::default();
    if !query.is_limited_to_current_user() {
        projects.issues_hidden_in = visibility::fetch_projects_with_hidden_issues(redmine, project)?;
    }
    if columns.iter().any(|column| column.is_field(&SPENT)) {
        projects.time_hidden_in = visibility::fetch_projects_with_hidden_time(redmine, project)?;
    }
    Ok(projects)
}
