//! Rejects predictable failures before the first write.

mod context;
mod creation;
mod dates;
mod fields;
pub mod privacy;
mod probe;
pub mod status;
mod update;
mod version;

use std::collections::HashSet;

use self::context::{ValidationContext, ValidationStatus};
use self::dates::StartDateValidator;
pub use self::update::validate_and_compute_changed_fields;
use super::model::{ChangeSet, ExecutionMode};
use super::relations::MANAGE_RELATIONS_PERMISSION;
use super::steps::ChangeStep;
use super::validation_errors::ValidationErrors;
use crate::redmine::{RedmineClient, permissions};
use crate::util::error::Result;

/// A change set that passed validation. Only this type can be applied.
pub struct ValidatedChangeSet<'a>(ChangeSet<'a>);

impl<'a> ChangeSet<'a> {
    /// Rejects the entire change set, and reports every error, if any step is predicted to fail.
    pub fn validate_steps(
        mut self,
        redmine: RedmineClient,
        mode: ExecutionMode,
    ) -> Result<ValidatedChangeSet<'a>> {
        validate_change_set(redmine, &mut self, mode)?;
        std::mem::take(&mut self.validation_errors).into_result()?;
        if mode == ExecutionMode::Write {
            probe::validate_new_issues_on_server(redmine, &self)?;
        }
        Ok(ValidatedChangeSet(self))
    }

    /// Returns the errors of all steps, for a caller that reports them together with other errors.
    pub fn collect_validation_errors(
        mut self,
        redmine: RedmineClient,
        mode: ExecutionMode,
    ) -> Result<ValidationErrors> {
        validate_change_set(redmine, &mut self, mode)?;
        Ok(self.validation_errors)
    }
}

impl<'a> ValidatedChangeSet<'a> {
    pub fn get_steps(&self) -> &[ChangeStep<'a>] {
        &self.0.steps
    }

    /// Returns the ids of the issues that no step writes, but that Redmine may reschedule or close.
    pub fn list_other_affected_ids(&self) -> Vec<u64> {
        let written_ids: HashSet<u64> = self.0.iter_updates().map(|update| update.before.id).collect();
        self.0.affected_issues.before.keys().copied().filter(|id| !written_ids.contains(id)).collect()
    }

    pub(super) fn into_change_set(self) -> ChangeSet<'a> {
        self.0
    }
}

/// Adds the errors of the steps to `change_set.validation_errors`, and marks the updates that must be validated again.
fn validate_change_set(
    redmine: RedmineClient,
    change_set: &mut ChangeSet,
    mode: ExecutionMode,
) -> Result<()> {
    let context = ValidationContext::new(redmine, change_set, mode)?;
    let date_validator = StartDateValidator::new(&context, change_set.settings)?;
    let results = redmine
        .map_concurrently(&change_set.steps, |step| Ok(validate_step(&context, &date_validator, step)))?;

    let needs_labels = change_set.steps.len() > 1 || !change_set.validation_errors.is_empty();
    for (step, result) in change_set.steps.iter_mut().zip(results) {
        let label = match &*step {
            ChangeStep::Create(new_issue) => new_issue.label.clone(),
            ChangeStep::AddRelation(relation) => relation.label.clone(),
            ChangeStep::Update(update) => match &update.label {
                Some(label) => label.clone(),
                None if needs_labels => format!("#{}", update.before.id),
                None => String::new(),
            },
        };
        let status = change_set.validation_errors.collect_error(&label, result);
        let ChangeStep::Update(update) = step else { continue };
        if status == Some(ValidationStatus::Deferred) {
            update.depends_on_earlier_steps = true;
        }
        // `expected_updated_on` has just been validated, and the earlier steps change `updated_on` themselves.
        if (update.depends_on_earlier_steps || update.may_be_rescheduled)
            && update.change.expected_updated_on.take().is_some()
        {
            update.depends_on_earlier_steps = true;
        }
    }
    Ok(())
}

fn validate_step(
    context: &ValidationContext,
    date_validator: &StartDateValidator,
    step: &ChangeStep,
) -> Result<ValidationStatus> {
    match step {
        ChangeStep::Create(new_issue) => creation::validate_new_issue(context, new_issue)?,
        ChangeStep::AddRelation(relation) => {
            permissions::require_permission(context.redmine, relation.project, MANAGE_RELATIONS_PERMISSION)?
        }
        ChangeStep::Update(update) => {
            let status = update::validate_update(context, update)?;
            date_validator.validate_start_date(context, update)?;
            return Ok(status);
        }
    }
    Ok(ValidationStatus::Complete)
}
