//! Predicts the field changes of a step without writing.

use serde_json::Value;

use super::steps::ChangeStep;
use crate::redmine::field_diff::FieldDiff;
use crate::redmine::field_value::FieldValue;
use crate::redmine::fields::{self as field, FieldUpdates};
use crate::redmine::model::{Issue, format_custom_values};
use crate::redmine::{RedmineClient, custom_fields, projects, versions};
use crate::services::issue_diff::predict_differences;
use crate::util::error::{Result, ignore_access_denied_or_not_found};

impl ChangeStep<'_> {
    /// Returns the changes of this step alone, without side effects on other issues.
    pub fn preview_differences(&self, redmine: RedmineClient) -> Result<Vec<FieldDiff>> {
        match self {
            Self::Create(new_issue) => {
                let mut diffs = predict_differences(redmine, new_issue.project, None, &new_issue.updates);
                diffs.extend(new_issue.list_non_field_changes().into_iter().map(FieldDiff::from_name));
                Ok(diffs)
            }
            Self::Update(update) => {
                let issue = &update.before;
                let mut updates =
                    update.change.build_updates_applying_text_edits(issue)?.filter_changed_fields(issue);
                fetch_and_add_field_resets(redmine, issue, &mut updates)?;
                let mut diffs = predict_differences(redmine, issue.project.id, Some(issue), &updates);
                diffs.extend(update.change.list_non_field_changes().into_iter().map(FieldDiff::from_name));
                Ok(diffs)
            }
            Self::AddRelation(_) => Ok(vec![]),
        }
    }
}

/// Adds the values that Redmine replaces or clears when `updates` changes the project or tracker of `issue`.
fn fetch_and_add_field_resets(
    redmine: RedmineClient,
    issue: &Issue,
    updates: &mut FieldUpdates,
) -> Result<()> {
    if !updates.has_field(&field::PROJECT) && !updates.has_field(&field::TRACKER) {
        return Ok(());
    }
    let project_id = updates.get_id(&field::PROJECT).unwrap_or(issue.project.id);
    let project = projects::fetch_project(redmine, project_id)?;
    if project.id != issue.project.id {
        let trackers = project.trackers.as_deref().unwrap_or_default();
        if !updates.has_field(&field::TRACKER) && !trackers.contains(&issue.tracker) {
            updates.set_optional_value(&field::TRACKER, trackers.first().cloned());
        }
        if !updates.has_field(&field::CATEGORY)
            && let Some(category) = &issue.category
            && project.issue_categories.iter().flatten().all(|other| other.name != category.name)
        {
            updates.set_value(&field::CATEGORY, FieldValue::Empty);
        }
        if !updates.has_field(&field::VERSION)
            && let Some(version) = &issue.fixed_version
            && let Some(shared_versions) =
                ignore_access_denied_or_not_found(versions::fetch_project_versions(redmine, project.id))?
            && shared_versions.iter().all(|other| other.id != version.id)
        {
            updates.set_value(&field::VERSION, FieldValue::Empty);
        }
    }
    let tracker_id = updates.get_id(&field::TRACKER).unwrap_or(issue.tracker.id);
    if let Some(field_ids) = custom_fields::fetch_tracker_field_ids(redmine, project.id, tracker_id)? {
        for stored in &issue.custom_fields {
            if !field_ids.contains(&stored.id) && !format_custom_values(&stored.value).is_empty() {
                updates.custom_fields.push((stored.build_named_ref(), Value::Null));
            }
        }
    }
    Ok(())
}
