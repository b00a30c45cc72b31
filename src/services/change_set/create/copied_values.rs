//! Copies an issue's field values to a target project, and omits those that the project does not allow.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::redmine::custom_fields::CustomFieldFormat;
use crate::redmine::field_value::FieldValue;
use crate::redmine::fields as field;
use crate::redmine::model::{CustomValue, Issue, NamedRef, format_custom_values};
use crate::redmine::name_resolution::{self, EntityKind, NameOrId};
use crate::redmine::{ProjectScope, RedmineClient, custom_fields, users, versions};
use crate::services::change_set::unresolved_fields::UnresolvedFields;
use crate::services::custom_fields::LabelResolver;
use crate::util::error::{ErrorCategory, Result, build_validation_error};

pub struct ValueCopier<'a> {
    redmine: RedmineClient<'a>,
    /// The target project.
    project_id: u64,
    pub omitted_values: BTreeSet<String>,
}

impl<'a> ValueCopier<'a> {
    pub fn new(redmine: RedmineClient<'a>, project_id: u64) -> Self {
        Self { redmine, project_id, omitted_values: BTreeSet::new() }
    }

    pub fn copy_field_values(&mut self, issue: &Issue) -> Result<UnresolvedFields> {
        let mut values = UnresolvedFields::default();
        for field in [&field::SUBJECT, &field::DESCRIPTION, &field::ESTIMATE] {
            let value = (field.get_value)(issue);
            if !value.matches_after_normalization(&FieldValue::Empty) {
                values.resolved.set_value(field, value);
            }
        }
        if issue.is_private {
            values.resolved.set_value(&field::IS_PRIVATE, true);
        }
        for field in [&field::TRACKER, &field::ASSIGNEE, &field::VERSION, &field::CATEGORY] {
            let Some(kind) = field.entity_kind else { continue };
            let FieldValue::Reference(reference) = (field.get_value)(issue) else { continue };
            match self.resolve_in_target_project(kind, &reference)? {
                Some(reference) => values.resolved.set_value(field, reference),
                // Another tracker may have other fields, or no parent field.
                None if kind == EntityKind::Tracker => {
                    return Err(build_validation_error(format!(
                        "Project {} lacks the tracker {}, which #{} uses.",
                        self.project_id, reference.name, issue.id
                    )));
                }
                None => {
                    self.omitted_values.insert(format!("{} {}", field.name, reference.name));
                }
            }
        }
        for stored in &issue.custom_fields {
            values.resolved.custom_fields.extend(self.copy_custom_value(issue, stored)?);
        }
        Ok(values)
    }

    /// Returns `None` if `stored` is empty or none of its values is available.
    fn copy_custom_value(
        &mut self,
        issue: &Issue,
        stored: &CustomValue,
    ) -> Result<Option<(NamedRef, Value)>> {
        let texts = format_custom_values(&stored.value);
        if texts.is_empty() {
            return Ok(None);
        }
        let target_fields = custom_fields::fetch_issue_custom_fields(self.redmine, Some(self.project_id))?;
        let Some(field) = target_fields.into_iter().find(|field| field.id == stored.id) else {
            self.omitted_values.insert(stored.name.clone());
            return Ok(None);
        };
        let mut available_texts = Vec::new();
        for text in texts {
            if self.is_custom_value_available(issue, stored.id, &text)? {
                available_texts.push(text);
                continue;
            }
            let label = LabelResolver::new(self.redmine).resolve_labels(
                stored.id,
                &text.into(),
                issue.project.id,
                Some(issue),
            );
            self.omitted_values.insert(format!("{} {}", stored.name, format_custom_values(&label).concat()));
        }
        if available_texts.is_empty() {
            return Ok(None);
        }
        let value = if stored.multiple { available_texts.into() } else { available_texts.concat().into() };
        Ok(Some((field, value)))
    }

    fn is_custom_value_available(&self, issue: &Issue, field_id: u64, text: &str) -> Result<bool> {
        let definition = custom_fields::fetch_issue_field_definition(
            self.redmine,
            field_id,
            Some(issue.project.id),
            Some(issue),
        )?;
        Ok(match (definition.format, text.parse()) {
            (CustomFieldFormat::User, Ok(id)) => {
                self.resolve_in_target_project(EntityKind::User, &NamedRef::from_id(id))?.is_some()
            }
            (CustomFieldFormat::Version, Ok(id)) => {
                versions::fetch_project_versions(self.redmine, self.project_id)?
                    .iter()
                    .any(|version| version.id == id)
            }
            _ => true,
        })
    }

    /// Returns the equivalent of `reference` if a new issue of the target project can have it.
    fn resolve_in_target_project(&self, kind: EntityKind, reference: &NamedRef) -> Result<Option<NamedRef>> {
        let redmine = self.redmine;
        if kind == EntityKind::Version {
            let is_open = versions::fetch_project_versions(redmine, self.project_id)?
                .iter()
                .any(|version| version.id == reference.id && version.status == "open");
            return Ok(if is_open { Some(reference.clone()) } else { None });
        }
        // A project still lists a member whose account is locked.
        if kind == EntityKind::User
            && users::is_user_locked(redmine, reference.id)?
            && !users::is_project_group(redmine, self.project_id, reference.id)?
        {
            return Ok(None);
        }
        // Categories belong to one project, so they are matched by name.
        let name =
            if kind == EntityKind::Category { reference.name.clone() } else { format!("#{}", reference.id) };
        let scope = &ProjectScope::Project(self.project_id);
        match name_resolution::resolve_name_strictly(redmine, kind, &NameOrId(name), scope) {
            Err(error) if error.category == ErrorCategory::Validation => Ok(None),
            result => result.map(Some),
        }
    }
}
