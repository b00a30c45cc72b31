//! Detects whether Redmine derives a parent's dates from its subtasks. The API does not expose that setting.

use super::tasks::convert_issue_to_task;
use crate::config::Settings;
use crate::planning::{ParentDateMode, Plan};
use crate::redmine::fields::{DUE_DATE, START_DATE, SUBJECT};
use crate::redmine::model::Issue;
use crate::redmine::{RedmineClient, html_pages};
use crate::services::calendar::build_team_without_holidays;
use crate::util::error::Result;

/// If the dates in `plan` are inconclusive, a parent's edit form decides, provided that the current user has one.
pub fn fetch_parent_date_mode(redmine: RedmineClient, plan: &Plan) -> Result<ParentDateMode> {
    if plan.has_provably_independent_parents() {
        return Ok(ParentDateMode::Independent);
    }
    // A form without a subject input allows only notes.
    if let Some(parent) =
        plan.tasks.iter().find(|task| !task.is_leaf() && task.is_open() && !task.is_external)
        && let Some(form) = html_pages::fetch_issue_form(redmine, parent.id)?
        && form.find_standard_input(SUBJECT.key).is_some()
    {
        let has_date_input =
            [START_DATE.key, DUE_DATE.key].iter().any(|key| form.find_standard_input(key).is_some());
        return Ok(if has_date_input { ParentDateMode::Independent } else { ParentDateMode::Derived });
    }
    Ok(plan.infer_parent_date_mode())
}

/// Like `fetch_parent_date_mode`, for issues that are not in a plan.
pub fn fetch_issues_parent_date_mode<'a>(
    redmine: RedmineClient,
    settings: &Settings,
    issues: impl Iterator<Item = &'a Issue>,
) -> Result<ParentDateMode> {
    let tasks = issues.map(convert_issue_to_task).collect();
    let plan = Plan::new(tasks, vec![], build_team_without_holidays(settings), settings.clock.get_today());
    fetch_parent_date_mode(redmine, &plan)
}
