//! Validates a new issue.

use super::context::ValidationContext;
use super::privacy;
use super::version::validate_version;
use crate::redmine::fields::{self as field, IssueField};
use crate::redmine::issue_form::{FormInput, FormInputKey};
use crate::redmine::issues::sample_forms::{self, WorkflowKey};
use crate::redmine::{RedmineClient, enumerations, lychee, permissions, projects};
use crate::services::change_set::steps::{ChangeStep, NewIssue};
use crate::util::error::{Result, build_validation_error};

static FIELDS_WITHOUT_DEFAULT: [&IssueField; 3] = [&field::DESCRIPTION, &field::ESTIMATE, &field::CATEGORY];

pub fn validate_new_issue(context: &ValidationContext, new_issue: &NewIssue) -> Result<()> {
    let redmine = context.redmine;
    let project = projects::require_writable_project(redmine, new_issue.project, "issue_tracking")?;
    if !new_issue.checklist.is_empty() && !lychee::may_be_lychee(redmine, &project) {
        return Err(lychee::build_missing_plugin_error("checklists").add_context("Nothing was written"));
    }
    privacy::require_creation_privacy_strategy(redmine, new_issue)?;
    if context.is_strict {
        permissions::require_permission(redmine, new_issue.project, "add_issues")?;
    }
    if new_issue.updates.has_field(&field::PARENT) || new_issue.parent_step_index.is_some() {
        permissions::require_permission(redmine, new_issue.project, "manage_subtasks")?;
    }
    if !new_issue.watchers.is_empty() {
        permissions::require_permission(redmine, new_issue.project, "add_issue_watchers")?;
    }
    validate_version(redmine, new_issue.project, None, &new_issue.updates)?;
    if context.is_strict {
        validate_required_fields(context, new_issue)?;
    }
    Ok(())
}

fn validate_required_fields(context: &ValidationContext, new_issue: &NewIssue) -> Result<()> {
    let parent = new_issue.parent_step_index.and_then(|index| context.steps[index].get_new_issue());
    for input in fetch_missing_required_inputs(context.redmine, new_issue)? {
        // If the parent omits the field too, its creation fails first unless there is a default. If the parent sets
        // it, its success proves nothing about the subtask.
        if FIELDS_WITHOUT_DEFAULT.iter().any(|field| input.key.matches_field(field))
            || parent.is_some_and(|parent| has_field_value(parent, &input.key))
        {
            return Err(build_validation_error(format!(
                "{} is required here, so nothing was written.",
                input.label
            )));
        }
    }
    Ok(())
}

impl ChangeStep<'_> {
    /// Returns the labels of the required fields that a new issue omits. Redmine rejects it unless they have defaults.
    pub fn fetch_missing_required_field_labels(&self, redmine: RedmineClient) -> Result<Vec<String>> {
        let Self::Create(new_issue) = self else { return Ok(vec![]) };
        Ok(fetch_missing_required_inputs(redmine, new_issue)?.into_iter().map(|input| input.label).collect())
    }
}

/// Returns the required inputs of a sample issue's form that `new_issue` omits. Some may have a default.
fn fetch_missing_required_inputs(redmine: RedmineClient, new_issue: &NewIssue) -> Result<Vec<FormInput>> {
    let project = projects::fetch_project(redmine, new_issue.project)?;
    let default_tracker = project.trackers.iter().flatten().next().map(|tracker| tracker.id);
    let Some(tracker) = new_issue.updates.get_id(&field::TRACKER).or(default_tracker) else {
        return Ok(vec![]);
    };
    let default_status = enumerations::fetch_default_status_ids(redmine)?.get(&tracker).copied();
    let Some(status) = new_issue.updates.get_id(&field::STATUS).or(default_status) else { return Ok(vec![]) };
    let workflow = WorkflowKey { project: new_issue.project, tracker, status };
    let sample = sample_forms::fetch_sample_form(redmine.bypass_cache(), workflow, None)?;
    Ok(sample
        .iter()
        .flat_map(|sample| sample.form.iter_required_inputs())
        .filter(|input| !input.key.is_non_nullable_field() && !has_field_value(new_issue, &input.key))
        .cloned()
        .collect())
}

fn has_field_value(new_issue: &NewIssue, key: &FormInputKey) -> bool {
    let updates = &new_issue.updates;
    match key {
        FormInputKey::Custom(id) => updates.custom_fields.iter().any(|(field, _)| field.id == *id),
        FormInputKey::Standard(_) => {
            updates.standard_fields.iter().any(|(field, _)| key.matches_field(field))
        }
    }
}
