//! Replaces the IDs in user, version and key/value custom fields with their labels.

use std::collections::HashMap;

use serde_json::Value;

use crate::redmine::custom_fields::{self, CustomFieldDefinition, CustomFieldFormat};
use crate::redmine::html_pages;
use crate::redmine::model::{Issue, NamedRef, format_custom_values};
use crate::redmine::name_resolution::EntityKind;
use crate::redmine::{ProjectScope, RedmineClient, name_candidates, name_resolution, users};
use crate::util::error::Result;

/// Never fails, because it also builds the output of a write that Redmine has already stored.
pub struct LabelResolver<'a> {
    redmine: RedmineClient<'a>,
    definitions: HashMap<u64, CustomFieldDefinition>,
    /// Keyed by field ID and value ID.
    labels: HashMap<(u64, u64), String>,
    /// Whether a number that may be an ID could not be resolved to a label.
    pub is_incomplete: bool,
}

impl<'a> LabelResolver<'a> {
    pub fn new(redmine: RedmineClient<'a>) -> Self {
        Self { redmine, definitions: HashMap::new(), labels: HashMap::new(), is_incomplete: false }
    }

    /// For a custom field of an entity other than an issue.
    pub fn from_definition(
        redmine: RedmineClient<'a>,
        field_id: u64,
        definition: CustomFieldDefinition,
    ) -> Self {
        Self { definitions: [(field_id, definition)].into(), ..Self::new(redmine) }
    }

    pub fn resolve_journal_labels(&mut self, issue: &mut Issue) {
        let mut journals = std::mem::take(&mut issue.journals);
        let details = journals.iter_mut().flat_map(|journal| &mut journal.details);
        for detail in details.filter(|detail| detail.property == "cf") {
            let Some(field_id) = detail.name.parse().ok().filter(|&id| issue.get_custom_value(id).is_some())
            else {
                continue;
            };
            for value in [&mut detail.old_value, &mut detail.new_value] {
                *value = self.resolve_labels(field_id, value, issue.project.id, Some(issue));
            }
        }
        issue.journals = journals;
    }

    pub fn resolve_issue_labels(&mut self, issue: &mut Issue, is_selected: impl Fn(u64) -> bool) {
        for index in 0..issue.custom_fields.len() {
            let stored = &issue.custom_fields[index];
            if is_selected(stored.id) {
                issue.custom_fields[index].value =
                    self.resolve_labels(stored.id, &stored.value, issue.project.id, Some(issue));
            }
        }
    }

    pub fn resolve_labels(
        &mut self,
        field_id: u64,
        value: &Value,
        project_id: u64,
        issue: Option<&Issue>,
    ) -> Value {
        if let Value::Array(items) = value {
            return items.iter().map(|item| self.resolve_labels(field_id, item, project_id, issue)).collect();
        }
        let Ok(id) = format_custom_values(value).concat().parse::<u64>() else { return value.clone() };
        let redmine = self.redmine;
        let definition = self.definitions.entry(field_id).or_insert_with(|| {
            custom_fields::fetch_issue_field_definition(redmine, field_id, Some(project_id), issue)
                .unwrap_or_default()
        });
        self.is_incomplete |= definition.format == CustomFieldFormat::Unknown;
        if !definition.format.stores_ids() {
            return value.clone();
        }
        let label = self.labels.entry((field_id, id)).or_insert_with(|| {
            let candidate_label =
                fetch_label_from_candidates(redmine, definition, id, project_id).ok().flatten();
            let label = candidate_label
                .or_else(|| fetch_label_from_issue_page(redmine, field_id, id, issue?).ok()?);
            self.is_incomplete |= label.is_none();
            label.unwrap_or(NamedRef::from_id(id).name)
        });
        label.as_str().into()
    }
}

fn fetch_label_from_candidates(
    redmine: RedmineClient,
    definition: &CustomFieldDefinition,
    id: u64,
    project_id: u64,
) -> Result<Option<String>> {
    Ok(match definition.format {
        CustomFieldFormat::Version => fetch_candidate_name(redmine, EntityKind::Version, id, project_id)?,
        CustomFieldFormat::User => match fetch_candidate_name(redmine, EntityKind::User, id, project_id)? {
            None => users::fetch_user(redmine, id)?.map(|user| user.build_named_ref().name),
            member => member,
        },
        _ => definition
            .options
            .iter()
            .flatten()
            .find(|option| option.value == id.to_string())
            .map(|option| option.label.clone()),
    })
}

fn fetch_candidate_name(
    redmine: RedmineClient,
    kind: EntityKind,
    id: u64,
    project_id: u64,
) -> Result<Option<String>> {
    let candidates =
        name_candidates::fetch_default_candidates(redmine, kind, &ProjectScope::Project(project_id))?;
    let Some(candidate) = candidates.iter().find(|candidate| candidate.reference.id == id) else {
        return Ok(None);
    };
    if kind == EntityKind::User {
        return Ok(Some(name_resolution::format_unambiguous_name(&candidate.reference, &candidates)));
    }
    Ok(Some(candidate.reference.name.clone()))
}

/// The fallback for a locked user, a removed option, or a current user without a form that lists the options.
fn fetch_label_from_issue_page(
    redmine: RedmineClient,
    field_id: u64,
    id: u64,
    issue: &Issue,
) -> Result<Option<String>> {
    let stored_values = issue
        .get_custom_value(field_id)
        .map(|stored| format_custom_values(&stored.value))
        .unwrap_or_default();
    if !stored_values.contains(&id.to_string()) {
        return Ok(None);
    }
    let value_count = stored_values.len();
    let label =
        redmine.caches.custom_value_labels.get_or_fetch(redmine, (field_id, id, value_count), || {
            let page = html_pages::fetch_issue_html_page(redmine, issue.id)?;
            let options = page
                .form
                .iter()
                .filter_map(|form| form.find_custom_input(field_id)?.options.as_ref())
                .flatten();
            if let Some(option) = options.rev().find(|option| option.value == id.to_string()) {
                return Ok(Some(option.label.clone()));
            }
            // The page joins several labels into one text, so only a single value can be identified.
            match page.find_custom_field(field_id) {
                Some(displayed_field) if value_count == 1 => Ok(Some(displayed_field.text.trim().to_owned())),
                _ => Ok(None),
            }
        })?;
    Ok(label.as_ref().clone().filter(|label| !label.is_empty()))
}
