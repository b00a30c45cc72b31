//! Declares a tool's arguments once. The schema, the flags, the help and the parser derive from the declaration.

use serde_json::{Map, Value};

use super::blank_values::{is_empty_selection, is_optional_text_parameter, should_reject_blank_values};
use super::parameter::find_parameter;
pub use super::parameter::{Argument, Parameter, ParseContext, is_blank};
use crate::util::error::{Error, Result, build_usage_error};
use crate::util::text::{alias_lookup, truncate_with_ellipsis};

const MAX_QUOTED_VALUE_BYTES: usize = 120;

/// A struct of arguments. `arguments!` implements this trait.
pub trait Arguments: Sized {
    fn declare_parameters(parameters: &mut Vec<Parameter>);
    fn from_input(input: &ArgumentInput) -> Result<Self>;

    fn list_parameters() -> Vec<Parameter> {
        let mut parameters = Vec::new();
        Self::declare_parameters(&mut parameters);
        parameters
    }

    fn from_json(raw_arguments: &Map<String, Value>, context: ParseContext) -> Result<Self> {
        Self::from_input(&ArgumentInput::new(&Self::list_parameters(), raw_arguments, context)?)
    }
}

/// The unparsed values of a call, keyed by their declared names.
pub struct ArgumentInput<'a> {
    values: Vec<(&'static str, &'a Value)>,
    /// The parameters whose value is null or a blank string.
    pub blank_names: Vec<&'static str>,
    has_clear_parameter: bool,
    pub parse_context: ParseContext,
}

impl<'a> ArgumentInput<'a> {
    fn new(
        parameters: &[Parameter],
        raw_arguments: &'a Map<String, Value>,
        parse_context: ParseContext,
    ) -> Result<Self> {
        let mut values: Vec<(&str, &Value)> = Vec::new();
        for (key, value) in raw_arguments.iter().filter(|(_, value)| !value.is_null()) {
            let name = find_parameter(parameters, key)?.name;
            if values.iter().any(|&(other_name, other_value)| other_name == name && other_value != value) {
                return Err(build_usage_error(format!(
                    "`{name}` is given twice with different values, the second time as `{key}`."
                )));
            }
            values.push((name, value));
        }
        let blank_names = raw_arguments
            .iter()
            .filter(|(_, value)| value.is_null() || is_blank(value))
            .filter_map(|(key, _)| alias_lookup::find_by_name_or_alias(parameters, key))
            .map(|parameter| parameter.name)
            .collect();
        let has_clear_parameter = parameters.iter().any(|parameter| parameter.name == "clear");
        Ok(Self { values, blank_names, has_clear_parameter, parse_context })
    }

    pub fn parse_argument<T: Argument>(&self, name: &str) -> Result<T> {
        if should_reject_blank_values(self.parse_context) {
            self.reject_blank_value::<T>(name)?;
        }
        match (self.find_non_blank_value(name, T::BLANK_STRINGS), T::DEFAULT_FACTORY) {
            (Some(value), _) => T::parse_value(value, self.parse_context)
                .map_err(|reason| build_argument_error(name, value, &reason)),
            (None, Some(create_default)) => Ok(create_default()),
            (None, None) => Err(build_missing_argument_error(name)),
        }
    }

    /// Fails if `name` has a value that would be treated as omitted.
    fn reject_blank_value<T: Argument>(&self, name: &str) -> Result<()> {
        let Some(value) = self.find_non_blank_value(name, &[]) else { return Ok(()) };
        let is_ignored_string =
            self.find_non_blank_value(name, T::BLANK_STRINGS).is_none() && !is_optional_text_parameter(name);
        let is_ignored_list = !T::DETECTS_EMPTY_LIST && is_empty_selection(name, value);
        if is_ignored_string || is_ignored_list {
            return Err(self.build_blank_value_error(name, value));
        }
        Ok(())
    }

    fn build_blank_value_error(&self, name: &str, value: &Value) -> Error {
        let hint = if self.has_clear_parameter { " To empty a field, name it in `clear`." } else { "" };
        build_usage_error(format!(
            "`{name}` has the blank value {value}. Give a value, or omit the argument.{hint}"
        ))
    }

    pub fn to_json_map(&self) -> Map<String, Value> {
        self.values.iter().map(|&(name, value)| (name.to_owned(), value.clone())).collect()
    }

    fn find_non_blank_value(&self, name: &str, blank_strings: &[&str]) -> Option<&'a Value> {
        let &(_, value) = self.values.iter().find(|(declared_name, _)| *declared_name == name)?;
        match value {
            Value::String(text) if blank_strings.contains(&text.trim()) => None,
            _ => Some(value),
        }
    }
}

fn build_missing_argument_error(name: &str) -> Error {
    build_usage_error(format!("`{name}` is required."))
}

fn build_argument_error(name: &str, value: &Value, reason: &str) -> Error {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    build_usage_error(format!("`{name}` {}.", reason.trim_end_matches('.')))
        .add_detail("given", truncate_with_ellipsis(&text, MAX_QUOTED_VALUE_BYTES))
}

/// Declares structs of arguments. A doc comment is the description, `name | alias` adds an alias,
/// and `..field: Type` includes another struct's arguments.
macro_rules! arguments {
    ($(
        struct $name:ident {
            $($(#[doc = $doc:literal])* $field:ident $(| $alias:ident)*: $type:ty,)*
            $(..$group:ident: $group_type:ty,)*
        }
    )*) => {$(
        // The Memory Bank's arguments are in camel case, for compatibility with memory-bank-mcp-server.
        #[allow(non_snake_case)]
        pub struct $name {
            $(pub $field: $type,)*
            $(pub $group: $group_type,)*
        }

        // The anonymous constant scopes the import.
        const _: () = {
            use $crate::tools::framework::arguments as support;

            impl support::Arguments for $name {
                fn declare_parameters(parameters: &mut Vec<support::Parameter>) {
                    const PARAMETERS: &[support::Parameter] = &[$(support::Parameter {
                        name: support::strip_field_prefix(stringify!($field)),
                        aliases: &[$(stringify!($alias)),*],
                        description: concat!($($doc),*),
                        build_schema: <$type as support::Argument>::build_schema,
                        is_required: <$type as support::Argument>::DEFAULT_FACTORY.is_none(),
                    }),*];
                    parameters.extend_from_slice(PARAMETERS);
                    $(<$group_type as support::Arguments>::declare_parameters(parameters);)*
                }

                fn from_input(input: &support::ArgumentInput) -> $crate::util::error::Result<Self> {
                    Ok(Self {
                        $($field: input.parse_argument(const { support::strip_field_prefix(stringify!($field)) })?,)*
                        $($group: support::Arguments::from_input(input)?,)*
                    })
                }
            }
        };
    )*};
}
pub(crate) use arguments;

/// Returns the argument name of `field`. `r#type` is `type`, and `_language` is accepted but unused.
pub const fn strip_field_prefix(field: &'static str) -> &'static str {
    match field.as_bytes() {
        [b'r', b'#', ..] => field.split_at(2).1,
        [b'_', ..] => field.split_at(1).1,
        _ => field,
    }
}

/// An argument with a fixed set of values. `choices!` implements this trait.
pub trait EnumArgument: Copy + PartialEq + 'static {
    /// Each variant with its names. The schema lists the first name, and the others are aliases.
    const OPTIONS: &[(Self, &[&str])];

    fn as_str(self) -> &'static str {
        Self::OPTIONS.iter().find(|(option, _)| *option == self).map_or("", |(_, names)| names[0])
    }

    fn list_option_names() -> Vec<&'static str> {
        Self::OPTIONS.iter().map(|(_, names)| names[0]).collect()
    }
}

/// Implements `EnumArgument` for a new enum or, with `impl`, for an existing one.
macro_rules! choices {
    ($(enum $name:ident { $($variant:ident = $value:literal $(| $alias:literal)*),* $(,)? })*) => {$(
        #[derive(Clone, Copy, PartialEq)]
        pub enum $name {
            $($variant),*
        }

        choices! { impl $name { $($variant = $value $(| $alias)*),* } }
    )*};
    (impl $name:ident { $($variant:ident = $value:literal $(| $alias:literal)*),* $(,)? }) => {
        impl $crate::tools::framework::arguments::EnumArgument for $name {
            const OPTIONS: &[(Self, &[&str])] = &[$((Self::$variant, &[$value $(, $alias)*])),*];
        }
    };
}
pub(crate) use choices;
