//! Arguments with a single value: strings, numbers, dates, booleans and enums.

use std::ops::{Deref, RangeInclusive};

use encoding_rs::Encoding;
use jiff::Timestamp;
use jiff::civil::Date;
use serde_json::{Value, json};

use crate::redmine::name_resolution::NameOrId;
use crate::tools::framework::arguments::{Argument, EnumArgument, ParseContext};
use crate::util::dates::{DateOrTimestamp, DateTimeRange, parse_date, parse_hours};
use crate::util::text::{normalize_key, normalize_text, parse_boolean};

const MAX_NAME_BYTES: usize = 4096;

/// Text that may be empty or blank.
pub struct RawText(pub String);
/// Text that will be stored. The string "null" is treated as an omitted argument.
#[derive(Clone)]
pub struct FreeText(pub String);
/// Any JSON value, unmodified.
pub struct RawJsonValue(pub Value);
/// An identifier such as a path or a branch. The string "null" is treated as an omitted argument.
pub struct TrimmedString(pub String);
pub struct HoursArgument(pub f64);
pub struct PercentArgument(pub u8);
pub struct DayCount(pub i32);

/// Implements `Argument` for types whose schema is only a JSON type.
macro_rules! scalar_arguments {
    ($(
        $(#[$doc:meta])* $type:ty: $json_type:literal $(, blank_strings $blank_strings:expr)? => $parse:expr;
    )*) => {$(
        $(#[$doc])*
        impl Argument for $type {
            $(const BLANK_STRINGS: &[&str] = &$blank_strings;)?

            fn build_schema() -> Value {
                json!({"type": $json_type})
            }

            fn parse_value(value: &Value, context: ParseContext) -> Result<Self, String> {
                const PARSE: fn(&Value, ParseContext) -> Result<$type, String> = $parse;
                PARSE(value, context)
            }
        }
    )*};
}

scalar_arguments! {
    /// Unmodified text, in which "null" is a valid value.
    String: "string", blank_strings [""] => |value, _| parse_scalar(value);
    FreeText: "string" => |value, _| parse_scalar(value).map(FreeText);
    RawText: "string", blank_strings [] => |value, _| parse_scalar(value).map(RawText);
    RawJsonValue: "string", blank_strings [] => |value, _| Ok(RawJsonValue(value.clone()));
    TrimmedString: "string" => |value, _| parse_trimmed_string(value).map(TrimmedString);
    NameOrId: "string" => parse_name_or_id;
    /// An id.
    u64: "integer" => |value, _| parse_integer(value, '#', 1..=i32::MAX.into()).map(|id| id as u64);
    /// A count or an offset.
    usize: "integer" => |value, _| parse_integer(value, ' ', 0..=1_000_000_000).map(|count| count as usize);
    DayCount: "integer" => |value, _| parse_integer(value, 'd', -3650..=3650).map(|days| DayCount(days as i32));
    PercentArgument: "integer" => |value, _| {
        parse_integer(value, '%', 0..=100).map(|percent| PercentArgument(percent as u8))
    };
    HoursArgument: "string" => |value, _| parse_hours(&parse_scalar(value)?).map(HoursArgument);
    &'static Encoding: "string" => |value, _| parse_encoding(value);
    Date: "string" => |value, context| parse_date(&parse_scalar(value)?, context.clock);
    DateOrTimestamp: "string" => |value, context| DateOrTimestamp::parse_text(&parse_scalar(value)?, context.clock);
    DateTimeRange: "string" => |value, context| DateTimeRange::parse_text(&parse_scalar(value)?, context.clock);
    Timestamp: "string" => |value, _| parse_timestamp(value);
}

impl Deref for FreeText {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Argument for bool {
    const DEFAULT_FACTORY: Option<fn() -> Self> = Some(|| false);

    fn build_schema() -> Value {
        json!({"type": "boolean"})
    }

    fn parse_value(value: &Value, _: ParseContext) -> Result<Self, String> {
        parse_boolean(&parse_scalar(value)?).ok_or_else(|| "must be true or false".to_owned())
    }
}

impl<T: EnumArgument> Argument for T {
    fn build_schema() -> Value {
        json!({"type": "string", "enum": T::list_option_names()})
    }

    fn parse_value(value: &Value, _: ParseContext) -> Result<Self, String> {
        let key = normalize_key(&parse_scalar(value)?);
        for (option, names) in T::OPTIONS {
            if names.iter().any(|name| normalize_key(name) == key) {
                return Ok(*option);
            }
        }
        Err(format!("must be one of {}", T::list_option_names().join(", ")))
    }
}

fn parse_scalar(value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err("must be a single value".to_owned()),
    }
}

fn parse_trimmed_string(value: &Value) -> Result<String, String> {
    match parse_scalar(value)?.trim() {
        text if text.len() > MAX_NAME_BYTES => {
            Err(format!("has {} bytes, but the maximum is {MAX_NAME_BYTES}", text.len()))
        }
        text => Ok(text.to_owned()),
    }
}

/// Also accepts a reference `{id, name}` that was copied from a tool output.
fn parse_name_or_id(value: &Value, context: ParseContext) -> Result<NameOrId, String> {
    match value.get("id") {
        Some(id) => Ok(NameOrId(format!("#{}", u64::parse_value(id, context)?))),
        None => parse_trimmed_string(value).map(NameOrId),
    }
}

/// `unit` may precede or follow the digits, as in "#42" and "3d".
fn parse_integer(value: &Value, unit: char, range: RangeInclusive<i64>) -> Result<i64, String> {
    let text = normalize_text(&parse_scalar(value)?);
    let digits = text.trim_matches(unit);
    match digits.strip_suffix(".0").unwrap_or(digits).parse() {
        Ok(number) if range.contains(&number) => Ok(number),
        _ => Err(format!("must be a whole number from {} to {}", range.start(), range.end())),
    }
}

fn parse_encoding(value: &Value) -> Result<&'static Encoding, String> {
    let label = normalize_text(&parse_scalar(value)?).replace("cp932", "windows-31j");
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or_else(|| "must be an encoding such as utf-8, shift_jis or euc-jp".to_owned())
}

fn parse_timestamp(value: &Value) -> Result<Timestamp, String> {
    parse_scalar(value)?.trim().parse().map_err(|_| "must be the timestamp exactly as it was read".to_owned())
}
