//! A custom field's format and properties.

use serde::{Deserialize, Serialize};

use crate::redmine::csv_export::FieldSelection;
use crate::redmine::deserializers::deserialize_null_as_default;
use crate::redmine::html_pages::issue_form::SelectOption;
use crate::util::text::normalize_text;

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CustomFieldFormat {
    User,
    Version,
    /// A key/value list.
    Enumeration,
    List,
    Bool,
    Date,
    Int,
    Float,
    /// The format could not be determined.
    #[default]
    #[serde(skip)]
    Unknown,
    #[serde(untagged)]
    Other(String),
}

/// The properties of a field, as far as they could be determined.
#[derive(Clone, Default, Deserialize)]
pub struct CustomFieldDefinition {
    pub(super) id: u64,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub(super) name: String,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub(super) customized_type: String,
    #[serde(rename = "field_format", default, deserialize_with = "deserialize_null_as_default")]
    pub format: CustomFieldFormat,
    #[serde(rename = "multiple", default, deserialize_with = "deserialize_null_as_default")]
    pub is_multiple: bool,
    pub is_required: Option<bool>,
    #[serde(rename = "possible_values")]
    pub options: Option<Vec<SelectOption>>,
}

impl CustomFieldFormat {
    pub(super) fn from_name(name: &str) -> Self {
        serde_json::from_value(name.into()).unwrap_or_default()
    }

    pub fn is_list(&self) -> bool {
        matches!(self, Self::List | Self::Enumeration)
    }

    /// Whether the API returns an id where the web interface shows a name.
    pub fn stores_ids(&self) -> bool {
        matches!(self, Self::User | Self::Version | Self::Enumeration)
    }
}

impl CustomFieldDefinition {
    pub fn has_option_label(&self, text: &str) -> bool {
        self.options.iter().flatten().any(|option| normalize_text(&option.label) == normalize_text(text))
    }

    /// Only a single text value can be read from the CSV export, which has labels instead of ids, rounds numbers,
    /// and joins multiple values with commas.
    pub fn build_field_selection(&self, field_id: u64) -> FieldSelection {
        let is_text = self.format == CustomFieldFormat::List
            || self.format == CustomFieldFormat::Other("string".into());
        if is_text && !self.is_multiple {
            FieldSelection::from_text_custom_field(field_id)
        } else {
            FieldSelection::select_all_fields()
        }
    }
}
