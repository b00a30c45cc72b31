//! Arguments whose value is a JSON object.

use serde_json::{Map, Value, json};

use super::scalars::RawText;
use crate::tools::framework::arguments::{Argument, Arguments, ParseContext, arguments};
use crate::tools::framework::blank_values::reject_blank_strings_on_cli;
use crate::tools::framework::parameter::build_object_schema;
use crate::util::dates::Clock;
use crate::util::error::Error;
use crate::util::text::edits::TextEdit;

/// An array or object may arrive as JSON inside a string.
pub fn decode_embedded_json(value: &Value) -> Result<Value, String> {
    match value.as_str().map(str::trim_start) {
        Some(text) if text.starts_with(['[', '{']) => {
            serde_json::from_str(text).map_err(|error| format!("is not valid JSON: {error}"))
        }
        _ => Ok(value.clone()),
    }
}

/// An object with arbitrary keys.
impl Argument for Map<String, Value> {
    const DEFAULT_FACTORY: Option<fn() -> Self> = Some(Map::new);

    fn build_schema() -> Value {
        json!({"type": "object", "properties": {}})
    }

    fn parse_value(value: &Value, _: ParseContext) -> Result<Self, String> {
        match decode_embedded_json(value)? {
            Value::Object(entries) => Ok(entries),
            _ => Err("must be a JSON object".to_owned()),
        }
    }
}

/// Any JSON array or object.
pub struct JsonContainer(pub Value);

impl Argument for JsonContainer {
    fn build_schema() -> Value {
        Map::build_schema()
    }

    fn parse_value(value: &Value, _: ParseContext) -> Result<Self, String> {
        match decode_embedded_json(value)? {
            container @ (Value::Object(_) | Value::Array(_)) => Ok(Self(container)),
            _ => Err("must be a JSON object".to_owned()),
        }
    }
}

/// Custom field values, as `{name: value}` or in Redmine's form `[{id, value}]`.
/// The clock is kept because dates can be parsed only after the field formats are fetched.
#[derive(Default)]
pub struct CustomFieldInput(pub Map<String, Value>, pub Clock);

impl Argument for CustomFieldInput {
    const DEFAULT_FACTORY: Option<fn() -> Self> = Some(Self::default);

    fn build_schema() -> Value {
        Map::build_schema()
    }

    fn parse_value(value: &Value, context: ParseContext) -> Result<Self, String> {
        let values: Option<Map<String, Value>> = match JsonContainer::parse_value(value, context)?.0 {
            Value::Array(entries) => entries.iter().map(parse_custom_field_entry).collect(),
            object => object.as_object().cloned(),
        };
        let Some(values) = values.filter(|values| !values.values().any(contains_object)) else {
            return Err("must be an object that maps field names to scalars or lists of scalars".to_owned());
        };
        for (name, value) in &values {
            reject_blank_strings_on_cli(name, value, context)
                .map_err(|reason| reason + ". To empty the field, give null")?;
        }
        Ok(Self(values, context.clock))
    }
}

/// Converts `{id, value}` or `{name, value}` to a key and a value.
fn parse_custom_field_entry(entry: &Value) -> Option<(String, Value)> {
    let key = match entry.get("id") {
        Some(Value::String(id)) => format!("#{id}"),
        Some(id) => format!("#{id}"),
        None => entry.get("name")?.as_str()?.to_owned(),
    };
    Some((key, entry.get("value")?.clone()))
}

fn contains_object(value: &Value) -> bool {
    value.is_object() || value.as_array().is_some_and(|items| items.iter().any(Value::is_object))
}

/// An object with declared keys.
pub struct NestedObject<T>(pub T);

impl<T: Arguments> Argument for NestedObject<T> {
    fn build_schema() -> Value {
        let mut parameters = T::list_parameters();
        for parameter in &mut parameters {
            parameter.description = "";
        }
        build_object_schema(&parameters)
    }

    fn parse_value(value: &Value, context: ParseContext) -> Result<Self, String> {
        T::from_json(&Map::parse_value(value, context)?, context).map(Self).map_err(Error::into_message)
    }
}

arguments! {
    struct EditArguments {
        find: RawText,
        replace: RawText,
    }
}

impl Argument for TextEdit {
    fn build_schema() -> Value {
        NestedObject::<EditArguments>::build_schema()
    }

    fn parse_value(value: &Value, context: ParseContext) -> Result<Self, String> {
        let NestedObject(EditArguments { find, replace }) = NestedObject::parse_value(value, context)?;
        Ok(Self { find: find.0, replace: replace.0 })
    }
}
