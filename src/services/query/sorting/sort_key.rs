//! A sort key that Redmine can apply, and how its database orders the key's empty values.

use crate::redmine::custom_fields::{self, CustomFieldDefinition, CustomFieldFormat};
use crate::redmine::field_value::FieldValue;
use crate::redmine::fields::{CATEGORY, CLOSED_ON, CREATED_ON, FieldAccess, PROJECT, SUBJECT, UPDATED_ON};
use crate::redmine::model::Issue;
use crate::redmine::{RedmineClient, issues};
use crate::services::query::columns::IssueColumn;
use crate::util::error::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum SortDirection {
    Ascending,
    Descending,
}

#[derive(Clone)]
pub struct SortKey {
    pub column: IssueColumn,
    /// As in Redmine's `sort` parameter, such as `due_date:desc`.
    parameter: String,
    pub filter_name: String,
    pub is_nullable: bool,
    /// False for a numeric custom field, whose empty values Redmine mixes with the zeros.
    pub has_adjacent_empty_values: bool,
    /// Whether values are equal in JSON exactly when they are equal in the database.
    /// A collation may ignore case, and JSON omits the fraction of a second.
    pub has_exact_equality: bool,
}

impl SortKey {
    /// Returns `None` if Redmine would ignore `column`, or order it differently.
    pub fn from_column(
        redmine: RedmineClient,
        column: &IssueColumn,
        direction: SortDirection,
        project: Option<u64>,
    ) -> Result<Option<Self>> {
        let suffix = if direction == SortDirection::Descending { ":desc" } else { "" };
        match column {
            IssueColumn::Standard(field) => Ok(field.sort_column.map(|name| Self {
                column: column.clone(),
                parameter: format!("{name}{suffix}"),
                filter_name: field.key.to_owned(),
                is_nullable: field.access == FieldAccess::Optional || **field == CLOSED_ON,
                has_adjacent_empty_values: true,
                has_exact_equality: ![&SUBJECT, &CREATED_ON, &UPDATED_ON, &CLOSED_ON].contains(field),
            })),
            IssueColumn::Custom(field) => {
                let name = format!("cf_{}", field.id);
                let definition =
                    custom_fields::fetch_issue_field_definition(redmine, field.id, project, None)?;
                // Redmine ignores an unknown sort key. A field that is a filter is also a column.
                if !is_sortable(&definition)
                    || !issues::is_filter_available(redmine.bypass_cache(), project, &name)?
                {
                    return Ok(None);
                }
                let format = definition.format;
                Ok(Some(Self {
                    column: column.clone(),
                    parameter: format!("{name}{suffix}"),
                    filter_name: name,
                    is_nullable: true,
                    has_adjacent_empty_values: !matches!(
                        format,
                        CustomFieldFormat::Int | CustomFieldFormat::Float | CustomFieldFormat::User
                    ),
                    has_exact_equality: matches!(
                        format,
                        CustomFieldFormat::Date | CustomFieldFormat::Bool | CustomFieldFormat::List
                    ),
                }))
            }
            IssueColumn::AllCustom | IssueColumn::Url(_) => Ok(None),
        }
    }

    /// The value by which the database compares `issue`.
    pub fn get_value(&self, issue: &Issue) -> FieldValue {
        match self.column.get_value(issue) {
            FieldValue::Text(text) if text.is_empty() => FieldValue::Empty,
            FieldValue::Reference(reference)
                if self.column.is_field(&PROJECT) || self.column.is_field(&CATEGORY) =>
            {
                FieldValue::Text(reference.name)
            }
            value => value,
        }
    }

    /// Redmine cannot sort by a multi-value field. The definition reveals one only if a sampled issue had the field.
    pub fn is_multi_valued_in(&self, issue: &Issue) -> bool {
        self.column
            .get_custom_field()
            .and_then(|field| issue.get_custom_value(field.id))
            .is_some_and(|value| value.multiple)
    }

    pub fn is_empty_in(&self, issue: &Issue) -> bool {
        self.get_value(issue) == FieldValue::Empty
    }
}

/// The value of Redmine's `sort` parameter.
pub fn format_sort_keys(keys: &[SortKey]) -> String {
    if keys.is_empty() {
        return "id:desc".to_owned();
    }
    Vec::from_iter(keys.iter().map(|key| key.parameter.as_str())).join(",")
}

pub fn has_nullable_key(keys: &[SortKey]) -> bool {
    keys.iter().any(|key| key.is_nullable)
}

/// Redmine sorts versions and key/value lists by something other than their labels, and a list's numbers as text.
fn is_sortable(definition: &CustomFieldDefinition) -> bool {
    if definition.is_multiple {
        return false;
    }
    match &definition.format {
        CustomFieldFormat::Int
        | CustomFieldFormat::Float
        | CustomFieldFormat::Date
        | CustomFieldFormat::Bool
        | CustomFieldFormat::User => true,
        CustomFieldFormat::List => definition
            .options
            .as_ref()
            .is_some_and(|options| options.iter().all(|option| option.label.parse::<f64>().is_err())),
        CustomFieldFormat::Other(name) => matches!(name.as_str(), "string" | "text" | "link"),
        CustomFieldFormat::Version | CustomFieldFormat::Enumeration | CustomFieldFormat::Unknown => false,
    }
}
