//! The time entry activities that a project accepts.

use serde::Deserialize;

use crate::redmine::html_pages::time_entry_form;
use crate::redmine::model::NamedRef;
use crate::redmine::{RedmineClient, RequestTarget, issues, projects};
use crate::util::error::Result;

#[derive(Deserialize)]
struct ActivityResponse {
    id: u64,
    name: String,
    active: Option<bool>,
    is_default: Option<bool>,
}

/// Recent Redmine versions omit a project's activities for a role that may log time but not view it.
/// They are then read from the time entry form, or else from the global list.
pub fn fetch_project_activities(redmine: RedmineClient, project_id: u64) -> Result<Vec<NamedRef>> {
    if let Some(project_activities) = &projects::fetch_project(redmine, project_id)?.time_entry_activities {
        return Ok(project_activities.clone());
    }
    // Where a project overrides an activity, Redmine refuses the global id, and only the form has the project's id.
    let form_activities = fetch_form_activities(redmine, project_id)?;
    if form_activities.is_empty() { fetch_active_activities(redmine) } else { Ok(form_activities) }
}

pub fn has_default_activity(redmine: RedmineClient) -> Result<bool> {
    Ok(fetch_global_activities(redmine)?.iter().any(|activity| activity.is_default == Some(true)))
}

fn fetch_form_activities(redmine: RedmineClient, project_id: u64) -> Result<Vec<NamedRef>> {
    let activities = redmine.caches.form_activities.get_or_fetch(redmine, project_id, || {
        let open_issues = issues::build_project_issues_target(project_id).with_unary_filter("status_id", "o");
        match issues::fetch_first_visible_issue(redmine, &open_issues)? {
            Some(issue) => time_entry_form::fetch_form_activities(redmine, issue.id),
            None => Ok(vec![]),
        }
    })?;
    Ok(activities.to_vec())
}

fn fetch_active_activities(redmine: RedmineClient) -> Result<Vec<NamedRef>> {
    let activities = redmine.caches.active_activities.get_or_fetch(redmine, (), || {
        Ok(fetch_global_activities(redmine)?
            .into_iter()
            .filter(|activity| activity.active != Some(false))
            .map(|activity| NamedRef { id: activity.id, name: activity.name })
            .collect())
    })?;
    Ok(activities.to_vec())
}

fn fetch_global_activities(redmine: RedmineClient) -> Result<Vec<ActivityResponse>> {
    let target = RequestTarget::new("/enumerations/time_entry_activities.json");
    redmine.fetch_record(target, "time_entry_activities")
}
