//! The description of one parameter, and the trait that parses its value.

use serde_json::{Value, json};

use crate::util::call_context::Interface;
use crate::util::dates::Clock;
use crate::util::error::{Result, build_usage_error};
use crate::util::text::alias_lookup::{self, Aliased};
use crate::util::text::format_unknown_name_error;

/// Clients send these strings, as well as null, for an argument that they intend to omit.
const BLANK_STRINGS: &[&str] = &["", "null"];

#[derive(Clone, Copy)]
pub struct Parameter {
    pub name: &'static str,
    /// Accepted, but not listed in the schema.
    pub aliases: &'static [&'static str],
    pub description: &'static str,
    pub build_schema: fn() -> Value,
    pub is_required: bool,
}

#[derive(Clone, Copy)]
pub struct ParseContext {
    pub clock: Clock,
    pub interface: Interface,
}

/// The type of one argument.
pub trait Argument: Sized {
    /// The strings that are treated as an omitted argument.
    const BLANK_STRINGS: &[&str] = BLANK_STRINGS;

    /// Creates the value of an omitted argument. `None` if the argument is required.
    const DEFAULT_FACTORY: Option<fn() -> Self> = None;

    /// Whether the tool can distinguish `[]` from an omitted argument.
    const DETECTS_EMPTY_LIST: bool = false;

    /// Uses only `type`, `enum`, `items` and `properties`, which every client supports.
    fn build_schema() -> Value {
        json!({"type": "string"})
    }

    /// The error completes the sentence "`name` …".
    fn parse_value(value: &Value, context: ParseContext) -> Result<Self, String>;
}

impl Aliased for Parameter {
    fn get_name(&self) -> &str {
        self.name
    }

    fn get_aliases(&self) -> &[&str] {
        self.aliases
    }
}

pub fn is_blank(value: &Value) -> bool {
    value.as_str().is_some_and(|text| BLANK_STRINGS.contains(&text.trim()))
}

pub fn find_parameter<'a>(parameters: &'a [Parameter], key: &str) -> Result<&'a Parameter> {
    alias_lookup::find_by_name_or_alias(parameters, key).ok_or_else(|| {
        let names: Vec<&str> = parameters.iter().map(|parameter| parameter.name).collect();
        build_usage_error(format_unknown_name_error("argument", key, names.iter().copied()))
            .add_detail("arguments", names)
    })
}

pub fn build_object_schema(parameters: &[Parameter]) -> Value {
    let mut schema = json!({"type": "object", "properties": {}});
    let mut required_names = Vec::new();
    for parameter in parameters {
        let mut property = (parameter.build_schema)();
        if !parameter.description.is_empty() {
            property["description"] = parameter.description.trim().into();
        }
        schema["properties"][parameter.name] = property;
        if parameter.is_required {
            required_names.push(parameter.name);
        }
    }
    if !required_names.is_empty() {
        schema["required"] = required_names.into();
    }
    schema
}
