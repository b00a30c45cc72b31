//! The notice about null or blank `update_issue` arguments.
//!
//! Some clients send null or "" for every unset argument, so such a value never clears a field.
//! A caller that did intend to clear the field must be told that it is unchanged.

use super::update_arguments::UpdateIssueArguments;
use crate::redmine::field_value::FieldValue;
use crate::redmine::fields::{DESCRIPTION, FieldAccess, IssueField};
use crate::redmine::model::Issue;
use crate::services::change_set::{ChangeStep, IssueUpdate};
use crate::tools::framework::argument_types::BlankArguments;

/// Names each clearable field that received a blank value and keeps its value in any of `steps`.
pub fn describe_ignored_blanks(args: &UpdateIssueArguments, steps: &[ChangeStep]) -> Option<String> {
    let shared_ids = args.list_ids_for_shared_values();
    let mut fields = Vec::new();
    for update in steps.iter().filter_map(ChangeStep::as_update) {
        let issue = &update.before;
        if shared_ids.contains(&issue.id) {
            fields.extend(find_ignored_fields(&args.blank_arguments, update));
        }
        if let Some(item) = args.find_update_item(issue.id) {
            fields.extend(find_ignored_fields(&item.blank_arguments, update));
        }
    }
    if !args.description_edits.is_empty() {
        fields.retain(|field| **field != DESCRIPTION);
    }
    format_ignored_fields_notice(&fields)
}

/// Returns the clearable fields among `blank_arguments` that have a value in `issue`.
pub fn find_populated_clearable_fields(
    blank_arguments: &BlankArguments,
    issue: &Issue,
) -> Vec<&'static IssueField> {
    let fields = blank_arguments.0.iter().filter_map(|name| IssueField::find_by_name(name));
    fields
        .filter(|field| {
            field.access == FieldAccess::Optional
                && !FieldValue::Empty.matches_after_normalization(&(field.get_value)(issue))
        })
        .collect()
}

fn find_ignored_fields(blank_arguments: &BlankArguments, update: &IssueUpdate) -> Vec<&'static IssueField> {
    let mut fields = find_populated_clearable_fields(blank_arguments, &update.before);
    fields.retain(|field| !update.change.updates.has_field(field));
    fields
}

/// Lists each field once, so that the notice's size does not depend on the issue count.
pub fn format_ignored_fields_notice(fields: &[&IssueField]) -> Option<String> {
    let names: Vec<&str> = IssueField::iter_writable_fields()
        .filter(|field| fields.contains(field))
        .map(|field| field.name)
        .collect();
    if names.is_empty() {
        return None;
    }
    Some(format!(
        "Null or blank values were ignored for {}. If you meant to empty a field, name it in `clear`.",
        names.join(", ")
    ))
}
