//! The names that a report may disclose to its readers.

use std::collections::HashMap;

use jiff::civil::Date;

use crate::planning::disclosure::DisclosurePolicy;
use crate::redmine::model::Project;
use crate::redmine::{RedmineClient, issues, versions};
use crate::services::project_data::TaskFilterInput;
use crate::util::error::{Result, ignore_access_denied_or_not_found};

/// The current, untruncated subjects. Each issue is checked again, because it may have become private or been moved.
pub fn fetch_public_subjects(
    redmine: RedmineClient,
    issue_ids: &[u64],
    disclosure: &DisclosurePolicy,
) -> Result<HashMap<u64, String>> {
    let mut issues = issues::fetch_issues_by_id_filter(redmine, "issue_id", issue_ids)?;
    issues.retain(|issue| !issue.is_private && disclosure.can_disclose_project(issue.project.id));
    Ok(issues.into_iter().map(|issue| (issue.id, issue.subject)).collect())
}

/// Uses ids for an undisclosed project or version, and for the parent issue, whose subject may be private.
pub fn fetch_report_title(
    redmine: RedmineClient,
    project: &Project,
    task_filter: &TaskFilterInput,
    disclosure: &DisclosurePolicy,
) -> Result<String> {
    let mut parts = Vec::new();
    if disclosure.can_disclose_project(project.id) {
        parts.push(project.name.clone());
    } else {
        parts.push(format!("Project {}", project.id));
    }
    if let Some(version) = task_filter.resolve_version(redmine, Some(project.id))? {
        if is_version_disclosed(redmine, version.id, disclosure)? {
            parts.push(version.name);
        } else {
            parts.push(format!("Version {}", version.id));
        }
    }
    parts.extend(task_filter.resolve_tracker(redmine, Some(project.id))?.map(|tracker| tracker.name));
    parts.extend(task_filter.parent_id.map(|id| format!("#{id}")));
    Ok(parts.join(" / "))
}

pub fn build_report_filename(project: &Project, date: Date, disclosure: &DisclosurePolicy) -> String {
    if disclosure.can_disclose_project(project.id) {
        format!("{}-{date}.html", project.identifier)
    } else {
        format!("project-{}-{date}.html", project.id)
    }
}

fn is_version_disclosed(
    redmine: RedmineClient,
    version_id: u64,
    disclosure: &DisclosurePolicy,
) -> Result<bool> {
    let Some(project_id) = disclosure.audience_project_id else { return Ok(true) };
    let versions = ignore_access_denied_or_not_found(versions::fetch_project_versions(redmine, project_id))?
        .unwrap_or_default();
    Ok(versions.iter().any(|version| version.id == version_id && version.project.id == project_id))
}
