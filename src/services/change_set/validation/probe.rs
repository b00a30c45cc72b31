//! Asks Redmine to validate the new issues of a batch before the first one is stored.
//!
//! A non-admin cannot read every rule: a custom field's pattern, or the values of a list that no issue has yet.

use std::collections::{BTreeSet, HashSet};

use crate::redmine::field_value::FieldValue;
use crate::redmine::fields::{self as field, FieldAccess, IssueField};
use crate::redmine::issue_validation::ParentSource;
use crate::redmine::model::format_custom_values;
use crate::redmine::{RedmineClient, issue_validation};
use crate::services::change_set::model::ChangeSet;
use crate::services::change_set::steps::{ChangeStep, NewIssue};
use crate::services::change_set::validation_errors::ValidationErrors;
use crate::util::error::{Result, build_validation_error};

/// A property of a new issue that can decide whether Redmine accepts it.
#[derive(PartialEq, Eq, Hash)]
enum ValidationFeature {
    /// A standard field that it leaves empty, and that the workflow may require.
    EmptyField(&'static str),
    CustomValue(u64, Vec<String>),
}

/// Probes each new issue that has a feature which no earlier one has.
pub fn validate_new_issues_on_server(redmine: RedmineClient, change_set: &ChangeSet) -> Result<()> {
    let new_issues: Vec<&NewIssue> = change_set.steps.iter().filter_map(ChangeStep::get_new_issue).collect();
    let custom_field_ids: BTreeSet<u64> = new_issues
        .iter()
        .flat_map(|new_issue| &new_issue.updates.custom_fields)
        .map(|(field, _)| field.id)
        .collect();
    // If the first write fails and ends the batch, nothing is stored, so it is its own probe.
    let is_first_decisive = change_set.stops_on_failure
        || new_issues.iter().skip(1).all(|new_issue| new_issue.parent_step_index.is_some());
    if is_first_decisive && new_issues.len() < 2 {
        return Ok(());
    }
    let mut seen_features = HashSet::new();
    let mut samples = Vec::new();
    for (index, new_issue) in new_issues.into_iter().enumerate() {
        let seen_count = seen_features.len();
        let tracker_id = new_issue.updates.get_id(&field::TRACKER);
        for feature in list_features(new_issue, &custom_field_ids) {
            seen_features.insert((tracker_id, feature));
        }
        if seen_features.len() > seen_count && (index > 0 || !is_first_decisive) {
            samples.push(new_issue);
        }
    }
    let results = redmine.map_concurrently(&samples, |new_issue| {
        let parent_source = if new_issue.parent_step_index.is_some() {
            ParentSource::EarlierWrite
        } else {
            ParentSource::Values
        };
        issue_validation::probe_new_issue_errors(
            redmine,
            new_issue.project,
            &new_issue.updates,
            parent_source,
        )
    })?;
    let mut errors = ValidationErrors::default();
    for (new_issue, messages) in samples.into_iter().zip(results) {
        if !messages.is_empty() {
            errors.add_error(
                new_issue.label.clone(),
                build_validation_error(format!("Redmine refuses it: {}.", messages.join("; "))),
            );
        }
    }
    errors.into_result()
}

fn list_features(new_issue: &NewIssue, custom_field_ids: &BTreeSet<u64>) -> Vec<ValidationFeature> {
    let mut features = Vec::new();
    for field in IssueField::iter_writable_fields().filter(|field| field.access == FieldAccess::Optional) {
        let has_value = new_issue.updates.get_value(field).is_some_and(|value| *value != FieldValue::Empty);
        let gets_parent = *field == field::PARENT && new_issue.parent_step_index.is_some();
        if !has_value && !gets_parent {
            features.push(ValidationFeature::EmptyField(field.name));
        }
    }
    for &id in custom_field_ids {
        let texts = match new_issue.updates.custom_fields.iter().find(|(field, _)| field.id == id) {
            Some((_, value)) => format_custom_values(value),
            None => vec![],
        };
        features.push(ValidationFeature::CustomValue(id, texts));
    }
    features
}
