//! The filter definitions on the issue list page. They require neither a sample issue nor the permission to edit.

use serde::Deserialize;
use serde_json::Value;

use super::issue_form::SelectOption;
use crate::redmine::deserializers::deserialize_null_as_default;

#[derive(Deserialize)]
pub struct FilterDefinition {
    #[serde(rename = "type")]
    kind: String,
    /// Strings for a list field. Otherwise arrays of a label, a value and, for a user or version, a status.
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    values: Vec<Value>,
}

pub(super) fn parse_filter_definition(html: &str, key: &str) -> Option<FilterDefinition> {
    let (_, script) = html.split_once("var availableFilters = ")?;
    let filters: Value = serde_json::Deserializer::from_str(script).into_iter().next()?.ok()?;
    FilterDefinition::deserialize(&filters[key]).ok()
}

impl FilterDefinition {
    /// Returns Redmine's name for the field's format.
    pub fn infer_field_format(&self) -> Option<&str> {
        if !self.kind.starts_with("list") {
            return Some(if self.kind == "integer" { "int" } else { &self.kind });
        }
        Some(match self.values.first()? {
            Value::String(_) => "list",
            first_entry if first_entry[1] == "me" => "user",
            first_entry if !first_entry[2].is_null() => "version",
            _ if self.values.iter().any(|entry| entry[1] == "0") => "bool",
            _ => "enumeration",
        })
    }

    pub fn list_options(&self) -> Vec<SelectOption> {
        self.values.iter().filter_map(parse_option).collect()
    }
}

fn parse_option(entry: &Value) -> Option<SelectOption> {
    let (label, value) = match entry.as_str() {
        Some(text) => (text, text),
        None => (entry[0].as_str()?, entry[1].as_str()?),
    };
    Some(SelectOption { label: label.to_owned(), value: value.to_owned() })
}
