//! Lenient deserializers, so that one invalid value does not fail the response that contains it.

use jiff::civil::Date;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// Reads a null as the type's default.
pub fn deserialize_null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// Reads an invalid value as the type's default. A database may store a number or timestamp that is out of range.
pub fn deserialize_invalid_as_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(serde_json::from_str(Box::<RawValue>::deserialize(deserializer)?.get()).unwrap_or_default())
}

/// Redmine can reschedule an issue past the year 9999. Such a date is clamped to `Date::MAX`, so it still sorts last.
pub fn deserialize_optional_date<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Date>, D::Error> {
    let text: String = deserialize_invalid_as_default(deserializer)?;
    let year = text.split('-').next().and_then(|year| year.parse::<i64>().ok());
    Ok(if year > Some(Date::MAX.year().into()) { Some(Date::MAX) } else { text.parse().ok() })
}

/// Like `deserialize_optional_date`, for a record that always has a date.
pub fn deserialize_required_date<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Date, D::Error> {
    Ok(deserialize_optional_date(deserializer)?.unwrap_or_default())
}

pub fn deserialize_percentage<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u8, D::Error> {
    Ok(deserialize_invalid_as_default::<D, f64>(deserializer)?.clamp(0.0, 100.0) as u8)
}
