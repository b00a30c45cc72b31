//! Validates that the current user may set each part of a change. Redmine would drop a forbidden part silently.

use super::context::{DERIVED_FIELDS, SampleKey, ValidationContext, ValidationStatus};
use crate::redmine::field_value::FieldValue;
use crate::redmine::fields::{self as field, FieldUpdates, IssueField};
use crate::redmine::html_pages;
use crate::redmine::issue_form::{FormInput, FormInputKey, IssueForm};
use crate::redmine::issues::sample_forms::{self, FormKey, WorkflowKey};
use crate::redmine::model::{Issue, format_custom_values, get_optional_id};
use crate::redmine::permissions;
use crate::services::change_set::steps::IssueUpdate;
use crate::util::error::{Result, build_validation_error};

const MAX_LISTED_OPTIONS: usize = 25;

struct FieldValidator<'a> {
    context: &'a ValidationContext<'a>,
    update: &'a IssueUpdate<'a>,
    /// The changed fields, except those that Redmine may derive from the updates of subtasks.
    updates: FieldUpdates,
}

pub fn validate_field_updates(
    context: &ValidationContext,
    update: &IssueUpdate,
    updates: &FieldUpdates,
) -> Result<ValidationStatus> {
    let mut validator = FieldValidator { context, update, updates: updates.clone() };
    let mut status = ValidationStatus::Complete;
    for field in DERIVED_FIELDS {
        if updates.has_field(field) && is_field_updated_on_descendant(context, &update.before, field) {
            validator.updates.remove_field(field);
            status = ValidationStatus::Deferred;
        }
    }
    validator.validate_change_is_permitted()?;
    Ok(status)
}

fn is_field_updated_on_descendant(context: &ValidationContext, parent: &Issue, field: &IssueField) -> bool {
    context.parent_ids.contains(&parent.id)
        && context.updates_by_id.values().any(|update| {
            update.change.updates.has_field(field)
                && context
                    .iter_ancestors(&update.before)
                    .any(|issue| issue.get_parent_id() == Some(parent.id))
        })
}

impl FieldValidator<'_> {
    fn validate_change_is_permitted(&self) -> Result<()> {
        let Self { context, update, updates } = self;
        let part_count = updates.standard_fields.len()
            + updates.custom_fields.len()
            + update.change.list_non_field_changes().len();
        // A single part cannot be stored partially, and the read-back detects whether it was dropped.
        if part_count == 0 || (part_count == 1 && !context.is_strict && update.fetched.form.is_none()) {
            return Ok(());
        }
        // A form shows only the rules of the issue's current status, tracker and project.
        if [&field::STATUS, &field::TRACKER, &field::PROJECT]
            .into_iter()
            .any(|field| updates.has_field(field))
            || (updates.is_empty() && (!context.is_strict || update.change.note.is_none()))
        {
            return self.require_edit_permissions();
        }
        match &update.fetched.form {
            Some(form) => self.validate_against_form(form),
            None => self.validate_against_sample_form(),
        }
    }

    /// The form of another issue with the same `FormKey` can accept the update. Only the issue's form can reject it.
    fn validate_against_sample_form(&self) -> Result<()> {
        let redmine = self.context.redmine;
        let issue = &self.update.before;
        let current_user_id = redmine.fetch_current_user()?.id;
        let key = self.build_form_key(issue, current_user_id);
        let sample_id = self.context.find_sample_issue_id(issue, &|other| {
            Ok(SampleKey::Form(self.build_form_key(other, current_user_id)))
        })?;
        if let (_, Some(cached_form)) = &*sample_forms::fetch_shared_form(redmine, key, sample_id)?
            && self.validate_against_form(cached_form).is_ok()
        {
            return Ok(());
        }
        let (form_issue_id, form) =
            &*sample_forms::fetch_shared_form(redmine.bypass_cache(), key, sample_id)?;
        let Some(form) = form else { return self.require_edit_permissions() };
        let result = self.validate_against_form(form);
        if result.is_ok() || *form_issue_id == issue.id {
            return result;
        }
        match html_pages::fetch_issue_form(redmine, issue.id)? {
            Some(form) => self.validate_against_form(&form),
            None => Ok(()),
        }
    }

    fn build_form_key(&self, issue: &Issue, current_user_id: u64) -> FormKey {
        FormKey {
            workflow: WorkflowKey::from_issue(issue),
            is_current_user_author: get_optional_id(&issue.author) == Some(current_user_id),
            has_subtasks: self.context.parent_ids.contains(&issue.id),
        }
    }

    fn require_edit_permissions(&self) -> Result<()> {
        let redmine = self.context.redmine;
        let issue = &self.update.before;
        // `is_private` has separate permissions.
        if !self.updates.custom_fields.is_empty()
            || self.updates.standard_fields.iter().any(|(field, _)| **field != field::IS_PRIVATE)
        {
            let is_author = get_optional_id(&issue.author) == Some(redmine.fetch_current_user()?.id);
            permissions::require_any_permission(
                redmine,
                issue.project.id,
                if is_author { &["edit_issues", "edit_own_issues"] } else { &["edit_issues"] },
            )?;
        }
        if self.updates.has_field(&field::PARENT) {
            permissions::require_permission(redmine, issue.project.id, "manage_subtasks")?;
        }
        if self.update.change.note.is_some() {
            permissions::require_permission(redmine, issue.project.id, "add_issue_notes")?;
        }
        Ok(())
    }

    fn validate_against_form(&self, form: &IssueForm) -> Result<()> {
        self.validate_inputs(form)?;
        // Redmine rejects any update of an issue in which a required field is empty.
        match form.iter_required_inputs().find(|input| self.remains_empty(&input.key)) {
            Some(input) => Err(build_validation_error(format!(
                "{} is required here, and is empty, so nothing was written. Give it too.",
                input.label
            ))),
            None => Ok(()),
        }
    }

    fn validate_inputs(&self, form: &IssueForm) -> Result<()> {
        let is_parent = self.context.parent_ids.contains(&self.update.before.id);
        let is_editable = form.find_standard_input("subject").is_some();
        let mut locked_names: Vec<&str> = Vec::new();
        for (field, value) in &self.updates.standard_fields {
            match form.find_standard_input(field.get_write_key()) {
                // The form offers progress in steps of ten, or not at all if statuses set it. The API accepts any value.
                _ if **field == field::DONE_RATIO && !is_parent && is_editable => {}
                Some(_) if **field == field::DONE_RATIO => {}
                // The form of a user who may only add notes has no fields, but the user may have this permission.
                None if **field == field::IS_PRIVATE && !is_editable => {}
                Some(input) => validate_field_value(field.name, input, value)?,
                None => locked_names.push(field.name),
            }
        }
        for (field, value) in &self.updates.custom_fields {
            match form.find_custom_input(field.id) {
                Some(input) => validate_field_value(&field.name, input, &value.clone().into())?,
                None => locked_names.push(&field.name),
            }
        }
        if self.update.change.note.is_some() && form.find_standard_input("notes").is_none() {
            locked_names.push("notes");
        }
        if locked_names.is_empty() {
            return Ok(());
        }
        let message = format!(
            "Redmine would not store {}, so nothing was written. Your role may not set it, the workflow or tracker may lock it, \
             or Redmine may derive it from subtasks.",
            locked_names.join(", ")
        );
        Err(build_validation_error(message).add_detail("locked", locked_names))
    }

    fn remains_empty(&self, key: &FormInputKey) -> bool {
        let issue = &self.update.before;
        match *key {
            // Redmine may validate custom fields only if one of them changes.
            FormInputKey::Custom(id) => {
                !self.updates.custom_fields.is_empty()
                    && self.updates.custom_fields.iter().all(|(field, _)| field.id != id)
                    && issue
                        .get_custom_value(id)
                        .is_some_and(|stored| format_custom_values(&stored.value).is_empty())
            }
            FormInputKey::Standard(_) => IssueField::iter_writable_fields().any(|field| {
                key.matches_field(field)
                    && !self.updates.has_field(field)
                    && (field.get_value)(issue).matches_after_normalization(&FieldValue::Empty)
            }),
        }
    }
}

fn validate_field_value(name: &str, input: &FormInput, value: &FieldValue) -> Result<()> {
    let texts = format_custom_values(&value.build_request_json());
    if texts.is_empty() && input.is_required {
        return Err(build_validation_error(format!("{name} is required here, so nothing was written.")));
    }
    let Some(options) = &input.options else { return Ok(()) };
    if texts.iter().all(|text| options.iter().any(|option| option.value == *text)) {
        return Ok(());
    }
    let labels: Vec<&str> = options
        .iter()
        .filter(|option| !option.label.starts_with("<<"))
        .take(MAX_LISTED_OPTIONS)
        .map(|option| option.label.as_str())
        .collect();
    Err(build_validation_error(format!(
        "{name} cannot be {} here, so nothing was written. Use one of the candidates.",
        value.format_truncated_json()
    ))
    .add_detail("candidates", labels))
}
