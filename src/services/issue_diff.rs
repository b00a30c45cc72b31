//! Computes the field differences between two states of an issue.

use serde_json::Value;

use super::custom_fields::LabelResolver;
use crate::redmine::compare::are_custom_values_equal;
use crate::redmine::field_diff::FieldDiff;
use crate::redmine::field_value::FieldValue;
use crate::redmine::fields::{DESCRIPTION, FieldUpdates, IssueField};
use crate::redmine::model::{Issue, NamedRef, format_custom_values};
use crate::redmine::name_resolution::EntityKind;
use crate::redmine::{ProjectScope, RedmineClient, name_candidates, name_resolution};
use crate::util::json::to_json;

/// Includes fields that no write requested: a project move can replace the tracker and drop custom fields.
pub fn compute_differences(redmine: RedmineClient, before: &Issue, after: &Issue) -> Vec<FieldDiff> {
    let mut diffs = Vec::new();
    for field in IssueField::iter_writable_fields() {
        let from = (field.get_value)(before);
        let to = (field.get_value)(after);
        if from != to {
            diffs.push(build_standard_diff(redmine, after.project.id, field, from, to));
        }
    }
    let mut label_resolver = LabelResolver::new(redmine);
    let added_fields = after.custom_fields.iter().filter(|field| before.get_custom_value(field.id).is_none());
    for field in before.custom_fields.iter().chain(added_fields) {
        let from = get_custom_json(before, field.id);
        let to = get_custom_json(after, field.id);
        if !are_custom_values_equal(from, to) {
            let from = label_resolver.resolve_labels(field.id, from, before.project.id, Some(before));
            let to = label_resolver.resolve_labels(field.id, to, after.project.id, Some(after));
            diffs.push(build_custom_diff(&field.name, from.into(), to.into()));
        }
    }
    diffs
}

/// Predicts the result of `compute_differences` after `updates` is stored. `before` is `None` for a new issue.
pub fn predict_differences(
    redmine: RedmineClient,
    project_id: u64,
    before: Option<&Issue>,
    updates: &FieldUpdates,
) -> Vec<FieldDiff> {
    let mut diffs = Vec::new();
    for field in IssueField::iter_writable_fields() {
        if let Some(to) = updates.get_value(field) {
            let from = before.map_or(FieldValue::Empty, field.get_value);
            diffs.push(build_standard_diff(redmine, project_id, field, from, to.clone()));
        }
    }
    let mut label_resolver = LabelResolver::new(redmine);
    for (field, value) in &updates.custom_fields {
        let stored = before.and_then(|issue| issue.get_custom_value(field.id));
        let texts = format_custom_values(value);
        let is_multiple = texts.len() > 1 || stored.is_some_and(|stored| stored.multiple);
        let to: Value = if is_multiple { texts.into() } else { texts.concat().into() };
        let to = label_resolver.resolve_labels(field.id, &to, project_id, before);
        let from =
            stored.map(|stored| label_resolver.resolve_labels(field.id, &stored.value, project_id, before));
        diffs.push(build_custom_diff(&field.name, from.into(), to.into()));
    }
    diffs
}

fn get_custom_json(issue: &Issue, field_id: u64) -> &Value {
    issue.get_custom_value(field_id).map_or(&Value::Null, |stored| &stored.value)
}

fn build_standard_diff(
    redmine: RedmineClient,
    project_id: u64,
    field: &IssueField,
    from: FieldValue,
    to: FieldValue,
) -> FieldDiff {
    if *field == DESCRIPTION {
        return FieldDiff::from_name(field.name);
    }
    if field.entity_kind != Some(EntityKind::User) {
        return FieldDiff::from_values(field.name, from, to);
    }
    let from = disambiguate_user_name(redmine, project_id, from);
    let to = disambiguate_user_name(redmine, project_id, to);
    FieldDiff::from_values(field.name, from, to)
}

/// Omits an old value that the output would truncate, because a caller may write it back to undo the change.
fn build_custom_diff(name: &str, from: FieldValue, to: FieldValue) -> FieldDiff {
    if from.format_truncated_json() == to_json(&from) {
        FieldDiff::from_values(name, from, to)
    } else {
        FieldDiff::from_name(name)
    }
}

fn disambiguate_user_name(redmine: RedmineClient, project_id: u64, value: FieldValue) -> FieldValue {
    let FieldValue::Reference(user) = value else { return value };
    let scope = &ProjectScope::Project(project_id);
    let members =
        name_candidates::fetch_default_candidates(redmine, EntityKind::User, scope).unwrap_or_default();
    NamedRef { name: name_resolution::format_unambiguous_name(&user, &members), ..user }.into()
}
