//! Resolves the names of a time entry request, and validates it without writing.

use jiff::civil::Date;
use serde_json::{Map, Value};

use crate::redmine::field_diff::FieldDiff;
use crate::redmine::model::NamedRef;
use crate::redmine::name_resolution::{self, EntityKind, NameOrId, select_candidate};
use crate::redmine::time_entries::{self, TimeEntry, TimeEntryChange};
use crate::redmine::{ProjectScope, RedmineClient, activities, custom_fields, issues, permissions, projects};
use crate::services::change_set::ExecutionMode;
use crate::services::custom_fields::CustomFieldParser;
use crate::util::dates::Clock;
use crate::util::error::{Result, build_usage_error, build_validation_error};

const MAX_COMMENT_CHARS: usize = 1024;
/// Exclusive.
const MAX_ENTRY_HOURS: f64 = 1000.0;

/// A new entry, or a correction of `entry_id`.
pub struct TimeEntryRequest {
    pub entry_id: Option<u64>,
    pub issue_id: Option<u64>,
    pub project: Option<NameOrId>,
    pub user: Option<NameOrId>,
    pub hours: Option<f64>,
    pub activity: Option<NameOrId>,
    /// For a new entry, the default is today.
    pub spent_on: Option<Date>,
    pub comments: Option<String>,
    pub custom_fields: Map<String, Value>,
    pub clock: Clock,
}

pub struct ValidatedTimeEntry {
    /// `None` for a new entry.
    pub existing: Option<TimeEntry>,
    pub change: TimeEntryChange,
    /// The activities of the entry's project.
    pub activities: Vec<NamedRef>,
    pub today: Date,
}

impl ValidatedTimeEntry {
    pub fn get_existing_id(&self) -> Option<u64> {
        self.existing.as_ref().map(|entry| entry.id)
    }

    pub fn get_resulting_hours(&self) -> Option<f64> {
        self.change.hours.or(self.existing.as_ref().map(|entry| entry.hours.0))
    }

    /// Returns the entry after the write. A new entry has the id 0.
    pub fn predict_entry(&self, current_user: &NamedRef) -> TimeEntry {
        self.change.apply_to_entry(match &self.existing {
            Some(existing) => existing.clone(),
            None => TimeEntry { user: current_user.clone(), ..TimeEntry::default() },
        })
    }

    pub fn list_differences(&self) -> Vec<FieldDiff> {
        let mut diffs = self.change.build_attribute_updates().list_differences(self.existing.as_ref());
        for (field, value) in &self.change.custom_fields {
            let stored = self
                .existing
                .iter()
                .flat_map(|entry| &entry.custom_fields)
                .find(|stored| stored.id == field.id);
            let old_value = stored.map(|stored| stored.value.clone());
            diffs.push(FieldDiff::from_values(&field.name, old_value.into(), value.clone().into()));
        }
        diffs
    }
}

/// `ExecutionMode::Preview` also predicts Redmine's validation.
pub fn resolve_and_validate_entry(
    redmine: RedmineClient,
    request: &TimeEntryRequest,
    mode: ExecutionMode,
) -> Result<ValidatedTimeEntry> {
    let is_new = request.entry_id.is_none();
    if is_new && (request.hours.is_none() || (request.issue_id.is_none() && request.project.is_none())) {
        return Err(build_usage_error(
            "Give `hours`, and `issue_id` or `project_id`. To correct an entry, give `entry_id`.",
        ));
    }
    let existing = request.entry_id.map(|id| time_entries::fetch_time_entry(redmine, id)).transpose()?;
    let target_project_id = resolve_target_project_id(redmine, request, existing.as_ref())?;
    let project_id =
        target_project_id.or(existing.as_ref().map(|entry| entry.project.id)).unwrap_or_default();
    projects::require_writable_project(redmine, project_id, "time_tracking")?;
    let activities = activities::fetch_project_activities(redmine, project_id)?;
    let scope = &ProjectScope::Project(project_id);
    let activity =
        name_resolution::resolve_optional_name(redmine, EntityKind::Activity, &request.activity, scope)?;
    let user = name_resolution::resolve_optional_name(redmine, EntityKind::User, &request.user, scope)?;
    if let Some(user) = &user
        && user.id != redmine.fetch_current_user()?.id
        && existing.as_ref().is_none_or(|entry| entry.user.id != user.id)
    {
        permissions::require_permission(redmine, project_id, "log_time_for_other_users")?;
    }
    let today = request.clock.get_today();
    let change = TimeEntryChange {
        user,
        project_id: target_project_id,
        issue_id: request.issue_id,
        hours: request.hours,
        activity,
        comments: request.comments.clone(),
        spent_on: if is_new { request.spent_on.or(Some(today)) } else { request.spent_on },
        custom_fields: resolve_custom_values(redmine, request, existing.as_ref(), scope)?,
    };
    if change == TimeEntryChange::default() {
        return Err(build_usage_error("There is nothing to correct. Give `hours` or another field."));
    }
    let entry = ValidatedTimeEntry { existing, change, activities, today };
    if mode == ExecutionMode::Preview {
        reject_predictably_invalid_entry(redmine, &entry, project_id)?;
    }
    Ok(entry)
}

pub fn require_edit_permission(redmine: RedmineClient, entry: &TimeEntry) -> Result<()> {
    let is_owner = entry.user.id == redmine.fetch_current_user()?.id;
    permissions::require_any_permission(
        redmine,
        entry.project.id,
        if is_owner { &["edit_time_entries", "edit_own_time_entries"] } else { &["edit_time_entries"] },
    )
}

/// Returns `None` if `request` has neither an issue nor a project.
fn resolve_target_project_id(
    redmine: RedmineClient,
    request: &TimeEntryRequest,
    existing: Option<&TimeEntry>,
) -> Result<Option<u64>> {
    let issue = request.issue_id.map(|id| issues::fetch_issue(redmine, id, "")).transpose()?;
    let Some(project_id) = name_resolution::resolve_optional_project_id(redmine, &request.project)? else {
        return Ok(issue.map(|issue| issue.project.id));
    };
    if let Some(issue) = &issue
        && issue.project.id != project_id
    {
        return Err(build_validation_error(format!(
            "`issue_id` {} belongs to project \"{}\", but `project_id` names project #{project_id}. Omit `project_id`.",
            issue.id, issue.project.name
        )));
    }
    if issue.is_none()
        && let Some(entry) = existing
        && let Some(current_issue) = &entry.issue
        && entry.project.id != project_id
    {
        return Err(build_validation_error(format!(
            "Entry {} is on issue #{}, which is not in project {project_id}. Give an `issue_id` of the new project.",
            entry.id, current_issue.id
        )));
    }
    Ok(Some(project_id))
}

fn resolve_custom_values(
    redmine: RedmineClient,
    request: &TimeEntryRequest,
    existing: Option<&TimeEntry>,
    scope: &ProjectScope,
) -> Result<Vec<(NamedRef, Value)>> {
    if request.custom_fields.is_empty() {
        return Ok(vec![]);
    }
    let candidates = match existing {
        Some(entry) => entry.custom_fields.iter().map(|field| field.build_named_ref().into()).collect(),
        None => time_entries::fetch_custom_field_candidates(redmine)?,
    };
    let mut values = Vec::new();
    for (key, value) in &request.custom_fields {
        let name = NameOrId::from_custom_field_key(key);
        let field = select_candidate(EntityKind::CustomField, &name, &candidates)
            .or_else(|lookup_error| name.parse_id().map(NamedRef::from_id).ok_or(lookup_error))?;
        let definition = custom_fields::fetch_time_entry_field_definition(redmine, field.id)?;
        let parser = CustomFieldParser { field: &field, definition, scope, clock: request.clock };
        let value = parser.resolve_write_value(redmine, value, &[])?;
        values.push((field, value));
    }
    Ok(values)
}

fn reject_predictably_invalid_entry(
    redmine: RedmineClient,
    entry: &ValidatedTimeEntry,
    project_id: u64,
) -> Result<()> {
    if let Some(hours) = entry.change.hours
        && hours >= MAX_ENTRY_HOURS
    {
        return Err(build_validation_error(format!(
            "`hours` is {hours}, and Redmine accepts under 1,000 in one entry."
        )));
    }
    let comment_length = entry.change.comments.as_ref().map_or(0, |comments| comments.chars().count());
    if comment_length > MAX_COMMENT_CHARS {
        return Err(build_validation_error(format!(
            "`comments` has {comment_length} characters, and Redmine's maximum is {MAX_COMMENT_CHARS}."
        )));
    }
    if let Some(existing) = &entry.existing {
        return require_edit_permission(redmine, existing);
    }
    permissions::require_permission(redmine, project_id, "log_time")?;
    if entry.change.activity.is_none()
        && entry.activities.len() > 1
        && !activities::has_default_activity(redmine)?
    {
        return Err(build_validation_error("No activity is the default, so give `activity_id`.")
            .add_detail("activities", &entry.activities));
    }
    Ok(())
}
