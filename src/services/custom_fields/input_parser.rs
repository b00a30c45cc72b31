//! Converts the input for a custom field to the text that Redmine stores.

use std::collections::BTreeMap;

use serde_json::Value;

use super::labels::LabelResolver;
use crate::redmine::custom_fields::{CustomFieldDefinition, CustomFieldFormat};
use crate::redmine::html_pages::issue_form::SelectOption;
use crate::redmine::issues::{self, build_issues_target};
use crate::redmine::model::{Issue, NamedRef, format_custom_values};
use crate::redmine::name_resolution::{self, EntityKind, NameOrId};
use crate::redmine::{ProjectScope, RedmineClient};
use crate::util::dates::{Clock, parse_date};
use crate::util::error::{Error, ErrorCategory, Result, build_validation_error};
use crate::util::sort::IndirectSort;
use crate::util::text::{
    compute_fuzzy_match_distance, may_have_thousands_comma, normalize_text, parse_boolean, split_list,
    truncate_with_ellipsis,
};

const MAX_LISTED_CANDIDATES: usize = 25;

pub struct CustomFieldParser<'a> {
    pub field: &'a NamedRef,
    pub definition: CustomFieldDefinition,
    /// The scope in which users and versions are resolved.
    pub scope: &'a ProjectScope,
    pub clock: Clock,
}

impl CustomFieldParser<'_> {
    /// A value in `stored_values` is accepted even if it is no longer selectable.
    pub fn resolve_write_value(
        &self,
        redmine: RedmineClient,
        value: &Value,
        stored_values: &[String],
    ) -> Result<Value> {
        let inputs = match value.as_str() {
            Some(text) if self.definition.is_multiple && !self.is_single_value(redmine, text)? => {
                split_list(text).map(String::from).collect()
            }
            _ => format_custom_values(value),
        };
        let mut texts = Vec::new();
        for input in inputs {
            texts.push(match self.resolve_single_value(redmine, &input) {
                Err(error)
                    if error.category == ErrorCategory::Validation && stored_values.contains(&input) =>
                {
                    input
                }
                result => result?,
            });
        }
        Ok(if value.is_array() || texts.len() > 1 { texts.into() } else { texts.concat().into() })
    }

    /// Returns whether `text` is one value instead of a comma list. Free text and names can contain commas.
    pub fn is_single_value(&self, redmine: RedmineClient, text: &str) -> Result<bool> {
        Ok(match self.definition.format {
            CustomFieldFormat::Other(_) | CustomFieldFormat::Unknown => true,
            CustomFieldFormat::User => {
                text.contains(',')
                    && name_resolution::has_candidate_with_name(redmine, EntityKind::User, text, self.scope)?
            }
            CustomFieldFormat::Version => {
                text.contains(',')
                    && name_resolution::has_candidate_with_name(
                        redmine,
                        EntityKind::Version,
                        text,
                        self.scope,
                    )?
            }
            _ => self.definition.has_option_label(text),
        })
    }

    pub fn resolve_single_value(&self, redmine: RedmineClient, input: &str) -> Result<String> {
        match (&self.definition.format, &self.definition.options) {
            (CustomFieldFormat::User, _) => self.resolve_reference_id(redmine, EntityKind::User, input),
            (CustomFieldFormat::Version, _) => self.resolve_reference_id(redmine, EntityKind::Version, input),
            (CustomFieldFormat::Date, _) => parse_date(input, self.clock)
                .map(|date| date.to_string())
                .map_err(|reason| self.build_value_error(input, &reason)),
            (CustomFieldFormat::Int, _) => self.parse_integer(input),
            (CustomFieldFormat::Float, _) => self.parse_float(input),
            (CustomFieldFormat::Bool, _) => match parse_boolean(input) {
                Some(boolean) => Ok(u8::from(boolean).to_string()),
                None => Err(self.build_value_error(input, "must be true or false")),
            },
            (CustomFieldFormat::List | CustomFieldFormat::Enumeration, Some(options)) => {
                self.select_option(input, options)
            }
            (CustomFieldFormat::Enumeration, None) => {
                Ok(NameOrId(input.to_owned()).parse_id().map_or(input.to_owned(), |id| id.to_string()))
            }
            _ => Ok(input.to_owned()),
        }
    }

    fn resolve_reference_id(&self, redmine: RedmineClient, kind: EntityKind, input: &str) -> Result<String> {
        match name_resolution::resolve_name(redmine, kind, &NameOrId(input.to_owned()), self.scope) {
            Ok(reference) => Ok(reference.id.to_string()),
            Err(error) => Err(error.add_context(&self.field.name)),
        }
    }

    fn parse_integer(&self, input: &str) -> Result<String> {
        let text = normalize_text(input);
        if text.parse::<i128>().is_err() {
            return Err(self.build_value_error(input, "must be a whole number"));
        }
        Ok(text)
    }

    fn parse_float(&self, input: &str) -> Result<String> {
        let text = normalize_text(input);
        if may_have_thousands_comma(&text) {
            return Err(self.build_value_error(input, "is ambiguous; write it without a comma"));
        }
        let text = text.replace(',', ".");
        if !text.parse::<f64>().is_ok_and(f64::is_finite) {
            return Err(self.build_value_error(input, "must be a number"));
        }
        Ok(text)
    }

    pub fn build_value_error(&self, input: &str, reason: &str) -> Error {
        build_validation_error(format!(
            "{}: \"{}\" {reason}.",
            self.field.name,
            truncate_with_ellipsis(input, 80)
        ))
    }

    fn select_option(&self, input: &str, options: &[SelectOption]) -> Result<String> {
        if let Some(option) = self.find_option(input, options) {
            return Ok(option.value.clone());
        }
        let mut labels: Vec<String> =
            options.iter().map(|option| truncate_with_ellipsis(&option.label, 120)).collect();
        if labels.len() > MAX_LISTED_CANDIDATES {
            labels.sort_indirectly_by_cached_key(|label| compute_fuzzy_match_distance(input, label));
            labels.truncate(MAX_LISTED_CANDIDATES);
        }
        let message = format!(
            "{} cannot be \"{}\". Use one of the candidates.",
            self.field.name,
            truncate_with_ellipsis(input, 80)
        );
        Err(build_validation_error(message).add_detail("candidates", labels))
    }

    /// Matches by exact label, then by normalized label, then by the ID of a key/value option.
    fn find_option<'o>(&self, input: &str, options: &'o [SelectOption]) -> Option<&'o SelectOption> {
        let by_label = find_unique_option(options, |option| option.label == input).or_else(|| {
            find_unique_option(options, |option| normalize_text(&option.label) == normalize_text(input))
        });
        if by_label.is_some() || self.definition.format != CustomFieldFormat::Enumeration {
            return by_label;
        }
        let id = NameOrId(input.to_owned()).parse_id()?.to_string();
        find_unique_option(options, |option| option.value == id)
    }

    /// Returns the values that issues use, for a user without a form that lists the options, or for a removed option.
    pub fn fetch_options_in_use(&self, redmine: RedmineClient) -> Result<Vec<SelectOption>> {
        let field_id = self.field.id;
        let target = build_issues_target(self.scope.get_project_id())
            .with_unary_filter(&format!("cf_{field_id}"), "*");
        let mut issues =
            issues::scan_issues_as_json(redmine, target, |issue| reduce_to_custom_value(issue, field_id))?;
        // Issues with one value come first, because an issue page joins several labels into one text.
        issues.sort_indirectly_by_key(|issue| format_custom_values(&issue.custom_fields[0].value).len());
        let mut label_resolver = LabelResolver::new(redmine);
        let mut labels = BTreeMap::new();
        for issue in &issues {
            for value in format_custom_values(&issue.custom_fields[0].value) {
                let label = label_resolver.resolve_labels(
                    field_id,
                    &value.as_str().into(),
                    issue.project.id,
                    Some(issue),
                );
                labels.insert(value, format_custom_values(&label).concat());
            }
        }
        Ok(labels.into_iter().map(|(value, label)| SelectOption { value, label }).collect())
    }

    /// Like `resolve_single_value`, but also accepts a removed option that issues still use.
    pub fn parse_filter_value(&self, redmine: RedmineClient, input: &str) -> Result<String> {
        let error = match self.resolve_single_value(redmine, input) {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let project_id = self.scope.get_project_id();
        let filter = format!("cf_{}", self.field.id);
        match self.definition.format {
            CustomFieldFormat::List if issues::is_filter_available(redmine, project_id, &filter)? => {
                let target = build_issues_target(project_id).with_filter(&filter, "=", &[input]);
                if issues::count_issues(redmine, &target)? > 0 { Ok(input.to_owned()) } else { Err(error) }
            }
            CustomFieldFormat::List | CustomFieldFormat::Enumeration => {
                self.select_option(input, &self.fetch_options_in_use(redmine)?).map_err(|_| error)
            }
            _ => Err(error),
        }
    }
}

fn find_unique_option(
    options: &[SelectOption],
    is_match: impl Fn(&SelectOption) -> bool,
) -> Option<&SelectOption> {
    let mut matches = options.iter().filter(|option| is_match(option));
    match (matches.next(), matches.next()) {
        (Some(option), None) => Some(option),
        _ => None,
    }
}

/// Retains only what is needed to resolve the labels of `field_id`. Returns `None` if that field is empty.
fn reduce_to_custom_value(issue: Issue, field_id: u64) -> Option<Issue> {
    let stored =
        issue.get_custom_value(field_id).filter(|stored| !format_custom_values(&stored.value).is_empty())?;
    Some(Issue {
        id: issue.id,
        custom_fields: vec![stored.clone()],
        project: issue.project,
        tracker: issue.tracker,
        ..Issue::default()
    })
}
