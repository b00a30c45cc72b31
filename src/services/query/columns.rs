//! The columns of an issue list.

use serde_json::Value;

use crate::redmine::csv_export::FieldSelection;
use crate::redmine::field_value::FieldValue;
use crate::redmine::fields::{FIELDS, IssueField};
use crate::redmine::model::{Issue, NamedRef, format_custom_values};
use crate::redmine::name_resolution::{self, EntityKind, NameOrId};
use crate::redmine::{ProjectScope, RedmineClient, custom_fields};
use crate::util::error::{ErrorCategory, Result};
use crate::util::json::to_json;
use crate::util::text::{format_unknown_name_error, normalize_key, truncate_with_ellipsis};

const CUSTOM_FIELDS_COLUMN: &str = "custom_fields";
const URL_COLUMN: &str = "url";
const MAX_GROUP_NAME_BYTES: usize = 300;

#[derive(Clone)]
pub enum IssueColumn {
    Standard(&'static IssueField),
    Custom(NamedRef),
    AllCustom,
    /// Contains the URL prefix that the issue ID is appended to.
    Url(String),
}

impl IssueColumn {
    /// Resolves `name` to a standard column, in any of its spellings, or to a custom field.
    pub fn from_name(redmine: RedmineClient, name: &str, project: Option<u64>) -> Result<Self> {
        if let Some(field) = IssueField::find_by_name(name) {
            return Ok(Self::Standard(field));
        }
        if normalize_key(name) == normalize_key(CUSTOM_FIELDS_COLUMN) {
            return Ok(Self::AllCustom);
        }
        if normalize_key(name) == URL_COLUMN {
            return Ok(Self::Url(redmine.build_url("/issues/")));
        }
        match name_resolution::resolve_name_strictly(
            redmine,
            EntityKind::CustomField,
            &NameOrId::from_custom_field_key(name),
            &ProjectScope::from_optional_root(project),
        ) {
            // The custom field's name would collide with a standard column's key.
            Ok(field) if FIELDS.iter().any(|standard_field| standard_field.name == field.name) => {
                Ok(Self::Custom(NamedRef { name: format!("cf_{}", field.id), ..field }))
            }
            Ok(field) => Ok(Self::Custom(field)),
            Err(error) if error.category == ErrorCategory::Validation => {
                let names: Vec<&str> =
                    FIELDS.iter().map(|field| field.name).chain([CUSTOM_FIELDS_COLUMN, URL_COLUMN]).collect();
                Err(error
                    .with_message(format_unknown_name_error("field", name, names.iter().copied()))
                    .add_detail("fields", names))
            }
            Err(error) => Err(error),
        }
    }

    pub fn get_name(&self) -> &str {
        match self {
            Self::Standard(field) => field.name,
            Self::Custom(field) => &field.name,
            Self::AllCustom => CUSTOM_FIELDS_COLUMN,
            Self::Url(_) => URL_COLUMN,
        }
    }

    pub fn get_standard_field(&self) -> Option<&'static IssueField> {
        if let Self::Standard(field) = self { Some(field) } else { None }
    }

    pub fn is_field(&self, field: &IssueField) -> bool {
        self.get_standard_field() == Some(field)
    }

    /// Returns the fields that a scan must read for this column.
    pub fn build_field_selection(
        &self,
        redmine: RedmineClient,
        project: Option<u64>,
    ) -> Result<FieldSelection> {
        Ok(match self {
            Self::Standard(field) => FieldSelection::from_fields(&[field]),
            Self::Custom(field) => {
                custom_fields::fetch_issue_field_definition(redmine, field.id, project, None)?
                    .build_field_selection(field.id)
            }
            Self::AllCustom => FieldSelection::select_all_fields(),
            Self::Url(_) => FieldSelection::default(),
        })
    }

    pub fn get_custom_field(&self) -> Option<&NamedRef> {
        if let Self::Custom(field) = self { Some(field) } else { None }
    }

    pub fn includes_custom_field(&self, id: u64) -> bool {
        match self {
            Self::Custom(field) => field.id == id,
            Self::AllCustom => true,
            Self::Standard(_) | Self::Url(_) => false,
        }
    }

    pub fn get_value(&self, issue: &Issue) -> FieldValue {
        match self {
            Self::Standard(field) => (field.get_value)(issue),
            Self::Custom(field) => issue
                .get_custom_value(field.id)
                .map(|stored| format_custom_values(&stored.value).join(", "))
                .into(),
            Self::AllCustom => FieldValue::Custom(
                issue
                    .custom_fields
                    .iter()
                    .map(|stored| (stored.name.clone(), stored.value.clone()))
                    .collect(),
            ),
            Self::Url(prefix) => format!("{prefix}{}", issue.id).into(),
        }
    }

    /// Returns the group's name, with the ID for users, versions and projects, whose names are not unique.
    pub fn compute_group_key(&self, issue: &Issue) -> (String, Option<u64>) {
        let value = self.get_value(issue);
        let name = match to_json(&value) {
            Value::String(name) if !name.is_empty() => truncate_with_ellipsis(&name, MAX_GROUP_NAME_BYTES),
            Value::String(_) | Value::Null => "none".to_owned(),
            other => other.to_string(),
        };
        let kind = self.get_standard_field().and_then(|field| field.entity_kind);
        let may_have_duplicate_name =
            matches!(kind, Some(EntityKind::User | EntityKind::Version | EntityKind::Project));
        if may_have_duplicate_name { (name, value.as_id()) } else { (name, None) }
    }
}
