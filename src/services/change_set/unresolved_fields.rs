//! The field values of a write before name resolution, which depends on the project.

use serde_json::{Map, Value};

use crate::redmine::field_value::FieldValue;
use crate::redmine::fields::{FieldUpdates, IssueField};
use crate::redmine::model::{CustomValue, Issue, NamedRef, format_custom_values};
use crate::redmine::name_resolution::{self, EntityKind, NameCandidate, NameOrId, select_candidate};
use crate::redmine::{ProjectScope, RedmineClient, custom_fields};
use crate::services::custom_fields::CustomFieldParser;
use crate::util::dates::Clock;
use crate::util::error::Result;

#[derive(Clone, Default)]
pub struct UnresolvedFields {
    pub references: Vec<(&'static IssueField, NameOrId)>,
    /// The values that need no lookup.
    pub resolved: FieldUpdates,
    pub custom_fields: Map<String, Value>,
    /// Resolves relative dates in `custom_fields`.
    pub clock: Clock,
}

impl UnresolvedFields {
    /// Returns these values, with each field that `overrides` sets replaced.
    pub fn merge_overrides(&self, overrides: Self) -> Self {
        let mut values = self.clone();
        values.references.retain(|(field, _)| !overrides.has_field(field));
        values.resolved.standard_fields.retain(|(field, _)| !overrides.has_field(field));
        values.references.extend(overrides.references);
        for (field, value) in overrides.resolved.standard_fields {
            values.resolved.set_value(field, value);
        }
        if !overrides.custom_fields.is_empty() {
            values.clock = overrides.clock;
        }
        values.custom_fields.extend(overrides.custom_fields);
        values
    }

    pub fn has_field(&self, field: &IssueField) -> bool {
        self.resolved.has_field(field) || self.get_reference_name(field).is_some()
    }

    pub fn get_reference_name(&self, field: &IssueField) -> Option<&NameOrId> {
        self.references.iter().find(|(other_field, _)| *other_field == field).map(|(_, name)| name)
    }

    /// `issue` is `None` for a new issue.
    pub fn resolve_fields(
        &self,
        redmine: RedmineClient,
        project_id: u64,
        issue: Option<&Issue>,
    ) -> Result<FieldUpdates> {
        let references: Vec<_> = self
            .references
            .iter()
            .filter_map(|(field, name)| Some((*field, field.entity_kind?, name)))
            .collect();
        let mut standard_fields = redmine.map_concurrently(&references, |&(field, kind, name)| {
            Ok((field, resolve_reference(redmine, project_id, issue, field, kind, name)?))
        })?;
        standard_fields.extend(self.resolved.standard_fields.iter().cloned());

        let mut custom_fields = Vec::new();
        for (key, value) in &self.custom_fields {
            let stored_values: &[CustomValue] = issue.map_or(&[], |issue| &issue.custom_fields);
            let field = resolve_custom_field(redmine, key, project_id, stored_values)?;
            let value = self.resolve_custom_value(redmine, project_id, issue, &field, value)?;
            custom_fields.push((field, value));
        }
        let overridden_ids: Vec<u64> = custom_fields.iter().map(|(field, _)| field.id).collect();
        custom_fields.extend(
            self.resolved
                .custom_fields
                .iter()
                .filter(|(field, _)| !overridden_ids.contains(&field.id))
                .cloned(),
        );
        Ok(FieldUpdates { standard_fields, custom_fields })
    }

    fn resolve_custom_value(
        &self,
        redmine: RedmineClient,
        project_id: u64,
        issue: Option<&Issue>,
        field: &NamedRef,
        value: &Value,
    ) -> Result<Value> {
        if format_custom_values(value).is_empty() {
            return Ok(value.clone());
        }
        let stored_texts = issue
            .and_then(|issue| issue.get_custom_value(field.id))
            .map(|stored| format_custom_values(&stored.value))
            .unwrap_or_default();
        redmine.retry_uncached_on_validation_error(|redmine| {
            let definition =
                custom_fields::fetch_issue_field_definition(redmine, field.id, Some(project_id), issue)?;
            let scope = &ProjectScope::Project(project_id);
            let parser = CustomFieldParser { field, definition, scope, clock: self.clock };
            parser.resolve_write_value(redmine, value, &stored_texts)
        })
    }
}

fn resolve_reference(
    redmine: RedmineClient,
    project_id: u64,
    issue: Option<&Issue>,
    field: &IssueField,
    kind: EntityKind,
    name: &NameOrId,
) -> Result<FieldValue> {
    let lookup_error =
        match name_resolution::resolve_name(redmine, kind, name, &ProjectScope::Project(project_id)) {
            Ok(reference) => return Ok(reference.into()),
            Err(error) => error,
        };
    if name.matches_keyword("none") {
        return Err(lookup_error.add_context(format!("To empty {}, use `clear`", field.name)));
    }
    // The stored value may be in no candidate list, for example a former member.
    let stored = issue.and_then(|issue| (field.get_value)(issue).as_reference().cloned());
    match select_candidate(kind, name, stored.map(NameCandidate::from).as_slice()) {
        Ok(reference) => Ok(reference.into()),
        Err(_) => Err(lookup_error),
    }
}

/// Looks `key` up among the fields of `stored_values` first, which needs no request.
pub fn resolve_custom_field(
    redmine: RedmineClient,
    key: &str,
    project_id: u64,
    stored_values: &[CustomValue],
) -> Result<NamedRef> {
    let name = NameOrId::from_custom_field_key(key);
    let candidates: Vec<NameCandidate> =
        stored_values.iter().map(|field| field.build_named_ref().into()).collect();
    select_candidate(EntityKind::CustomField, &name, &candidates).or_else(|_| {
        name_resolution::resolve_name(
            redmine,
            EntityKind::CustomField,
            &name,
            &ProjectScope::Project(project_id),
        )
    })
}

pub fn resolve_users(redmine: RedmineClient, names: &[NameOrId], project_id: u64) -> Result<Vec<NamedRef>> {
    redmine.map_concurrently(names, |name| {
        name_resolution::resolve_name(redmine, EntityKind::User, name, &ProjectScope::Project(project_id))
    })
}
