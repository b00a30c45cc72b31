//! The value of one field.

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::redmine::model::{NamedRef, format_custom_values};
use crate::util::json::{RoundedNumber, to_json};
use crate::util::text::{are_texts_equivalent, parse_boolean, truncate_with_ellipsis};

/// Redmine reports hours to two decimal places.
const HOURS_TOLERANCE: f64 = 0.006;
pub const MAX_SUBJECT_CHARS: usize = 255;
const MAX_TRUNCATED_TEXT_BYTES: usize = 120;

#[derive(Clone, Debug, PartialEq)]
pub enum FieldValue {
    Empty,
    Reference(NamedRef),
    Number(u64),
    Hours(f64),
    Text(String),
    Date(Date),
    Timestamp(Timestamp),
    Boolean(bool),
    /// A custom field's value, in the JSON shape of the input.
    Custom(Value),
}

impl FieldValue {
    pub fn as_reference(&self) -> Option<&NamedRef> {
        if let Self::Reference(reference) = self { Some(reference) } else { None }
    }

    pub fn as_id(&self) -> Option<u64> {
        match self {
            Self::Reference(reference) => Some(reference.id),
            Self::Number(id) => Some(*id),
            _ => None,
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn as_date(&self) -> Option<Date> {
        if let Self::Date(date) = self { Some(*date) } else { None }
    }

    pub fn as_timestamp(&self) -> Option<Timestamp> {
        if let Self::Timestamp(timestamp) = self { Some(*timestamp) } else { None }
    }

    /// Returns the value for a write request.
    pub fn build_request_json(&self) -> Value {
        match self {
            // Redmine ignores a null assignee.
            Self::Empty => "".into(),
            Self::Reference(reference) => reference.id.into(),
            // Not rounded, so that three entries of 0:20 add up to one hour.
            Self::Hours(hours) => (*hours).into(),
            other => to_json(other),
        }
    }

    /// Returns the value for a change report, with a long text truncated.
    pub fn format_truncated_json(&self) -> Value {
        match to_json(self) {
            // A subject is never truncated, so that it can be written back to undo a change.
            Value::String(text) if text.chars().count() > MAX_SUBJECT_CHARS => {
                truncate_with_ellipsis(&text, MAX_TRUNCATED_TEXT_BYTES).into()
            }
            other => other,
        }
    }

    /// Whether writing this value over `stored` would change nothing. A whitespace difference is a change.
    pub fn matches_stored_value(&self, stored: &Self) -> bool {
        match (self, stored) {
            (Self::Text(expected), Self::Text(stored)) => {
                expected.replace("\r\n", "\n") == stored.replace("\r\n", "\n")
            }
            (Self::Hours(expected), Self::Hours(stored)) => (expected - stored).abs() < HOURS_TOLERANCE,
            _ => self.matches_after_normalization(stored),
        }
    }

    /// Whether `value` from a journal, which stores every value as text, equals this value.
    pub fn matches_journal_value(&self, value: &Value) -> bool {
        let text = format_custom_values(value).concat();
        match self {
            Self::Hours(_) => {
                text.parse().is_ok_and(|hours| self.matches_after_normalization(&Self::Hours(hours)))
            }
            Self::Boolean(flag) => parse_boolean(&text) == Some(*flag),
            other => are_texts_equivalent(&format_custom_values(&other.build_request_json()).concat(), &text),
        }
    }

    /// Whether `stored` equals this value after Redmine's normalization.
    pub fn matches_after_normalization(&self, stored: &Self) -> bool {
        match (self, stored) {
            (Self::Hours(expected), Self::Hours(stored)) => {
                // From 6.0, Redmine rounds logged time to whole minutes.
                let rounded_hours = (expected * 60.0).round() / 60.0;
                (expected - stored).abs() < HOURS_TOLERANCE
                    || (rounded_hours - stored).abs() < HOURS_TOLERANCE
            }
            (Self::Text(expected), Self::Text(stored)) => are_texts_equivalent(expected, stored),
            (Self::Text(text), Self::Empty) | (Self::Empty, Self::Text(text)) => text.trim().is_empty(),
            (Self::Reference(expected), Self::Reference(stored)) => expected.id == stored.id,
            _ => self == stored,
        }
    }
}

/// Serializes the value for an output row. A reference becomes its name.
impl Serialize for FieldValue {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Empty => serializer.serialize_none(),
            Self::Reference(reference) => reference.name.serialize(serializer),
            Self::Number(number) => number.serialize(serializer),
            Self::Hours(hours) => RoundedNumber(*hours).serialize(serializer),
            Self::Text(text) => text.serialize(serializer),
            Self::Date(date) => date.serialize(serializer),
            Self::Timestamp(timestamp) => timestamp.serialize(serializer),
            Self::Boolean(flag) => flag.serialize(serializer),
            Self::Custom(value) => value.serialize(serializer),
        }
    }
}

macro_rules! impl_from_for_field_value {
    ($($variant:ident($type:ty)),*) => {$(
        impl From<$type> for FieldValue {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}
impl_from_for_field_value!(
    Reference(NamedRef),
    Number(u64),
    Number(u8),
    Hours(f64),
    Text(String),
    Text(&str)
);
impl_from_for_field_value!(Date(Date), Timestamp(Timestamp), Boolean(bool), Custom(Value));

impl<T: Into<Self>> From<Option<T>> for FieldValue {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Empty, Into::into)
    }
}
