//! JSON serialization helpers.

use serde::{Serialize, Serializer};
use serde_json::Value;

pub fn to_json(value: impl Serialize) -> Value {
    // Serialization fails only for a map with non-string keys, and this crate serializes none.
    serde_json::to_value(value).unwrap_or_default()
}

/// Serializes with at most two decimal places, and as an integer if the fraction is zero.
#[derive(Clone, Copy, Default)]
pub struct RoundedNumber(pub f64);

impl Serialize for RoundedNumber {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let rounded = (self.0 * 100.0).round() / 100.0;
        if rounded.fract() == 0.0 {
            serializer.serialize_i64(rounded as i64)
        } else {
            serializer.serialize_f64(rounded)
        }
    }
}

/// For `skip_serializing_if`, to omit a flag that is not set.
pub fn is_false(flag: &bool) -> bool {
    !flag
}
