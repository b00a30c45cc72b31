//! Compares the values of a write with those that Redmine stored.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::field_diff::FieldDiff;
use super::field_value::FieldValue;
use crate::redmine::model::{CustomValue, NamedRef, format_custom_values};
use crate::util::error::{Error, ErrorCategory, Result, WriteState, build_validation_error};
use crate::util::json::to_json;
use crate::util::text::are_texts_equivalent;

#[derive(Default)]
pub struct WriteComparison {
    pub applied: Vec<String>,
    not_applied: IndexMap<String, UnappliedChange>,
    /// The parts that the current user cannot read back.
    pub unverified: Vec<String>,
    /// The parts that were stored, and that a later edit replaced.
    pub overwritten: Vec<String>,
    is_outcome_unknown: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
enum UnappliedChange {
    Differs {
        #[serde(rename = "wanted")]
        expected: Value,
        stored: Value,
    },
    Failed {
        reason: String,
        outcome: Option<&'static str>,
    },
}

impl WriteComparison {
    pub fn compare_field(&mut self, name: &str, expected: &FieldValue, stored: &FieldValue) {
        self.record_result(name, expected.matches_after_normalization(stored), expected, stored);
    }

    pub fn compare_custom_fields(&mut self, updates: &[(NamedRef, Value)], stored_values: &[CustomValue]) {
        for (field, expected) in updates {
            let stored = stored_values.iter().find(|stored| stored.id == field.id);
            let stored = stored.map_or(&Value::Null, |stored| &stored.value);
            self.record_result(&field.name, is_custom_value_stored_as(expected, stored), expected, stored);
        }
    }

    pub fn record_result(
        &mut self,
        name: &str,
        is_stored: bool,
        expected: impl Serialize,
        stored: impl Serialize,
    ) {
        if is_stored {
            self.applied.push(name.to_owned());
        } else {
            self.record_mismatch(name, to_json(expected), to_json(stored));
        }
    }

    fn record_mismatch(&mut self, name: &str, expected: Value, stored: Value) {
        let expected = FieldValue::Custom(expected).format_truncated_json();
        let stored = FieldValue::Custom(stored).format_truncated_json();
        self.not_applied.insert(name.to_owned(), UnappliedChange::Differs { expected, stored });
    }

    /// For a part that was sent in a separate request.
    pub fn record_failure(&mut self, name: &str, error: &Error) {
        self.is_outcome_unknown |= error.is_outcome_unknown();
        let outcome = error.is_outcome_unknown().then_some("unknown");
        self.not_applied
            .insert(name.to_owned(), UnappliedChange::Failed { reason: error.message.clone(), outcome });
    }

    /// For a part that differs from the stored value, but whose write the journals confirm.
    pub fn mark_overwritten(&mut self, name: &str) {
        self.not_applied.shift_remove(name);
        self.applied.push(name.to_owned());
        self.overwritten.push(name.to_owned());
    }

    /// Adds the unapplied parts of `other`, which replace the results for the same names.
    pub fn merge_failures(&mut self, other: Self) {
        self.applied.retain(|name| !other.is_unapplied(name));
        self.unverified.retain(|name| !other.is_unapplied(name));
        self.not_applied.retain(|name, _| !other.is_unapplied(name));
        self.not_applied.extend(other.not_applied);
        self.is_outcome_unknown |= other.is_outcome_unknown;
    }

    pub fn is_unapplied(&self, name: &str) -> bool {
        self.not_applied.contains_key(name)
    }

    pub fn is_complete(&self) -> bool {
        self.not_applied.is_empty()
    }

    /// Fails if Redmine dropped any part. `record` names the record in the message.
    pub fn require_complete(&self, record: &str) -> Result<()> {
        if self.is_complete() {
            return Ok(());
        }
        let dropped_names: Vec<&str> = self.not_applied.keys().map(String::as_str).collect();
        let (write_state, advice) = match self.applied.as_slice() {
            [] => (WriteState::NotWritten, "Nothing else was stored.".to_owned()),
            applied => (
                WriteState::Partial,
                format!("It did store {}; do not send those again.", applied.join(", ")),
            ),
        };
        let message = format!(
            "Redmine did not store {} on {record}. Your role may not set it, the workflow or tracker may lock it, \
             or Redmine may derive it. {advice}",
            dropped_names.join(", ")
        );
        Err(build_validation_error(message)
            .set_write_state(if self.is_outcome_unknown { WriteState::Unknown } else { write_state })
            .add_detail("applied", &self.applied)
            .add_detail("not_applied", &self.not_applied)
            .add_detail("unverified", &self.unverified))
    }
}

/// The standard attributes to write on a record of type `R`, each with a function that reads its stored value.
pub struct AttributeUpdates<R>(Vec<AttributeUpdate<R>>);

struct AttributeUpdate<R> {
    name: &'static str,
    new_value: FieldValue,
    get_value: fn(&R) -> FieldValue,
}

impl<R> AttributeUpdates<R> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    /// The attribute is not written if `new_value` is `None`.
    pub fn with_attribute(
        mut self,
        name: &'static str,
        new_value: Option<impl Into<FieldValue>>,
        get_value: fn(&R) -> FieldValue,
    ) -> Self {
        if let Some(new_value) = new_value {
            self.0.push(AttributeUpdate { name, new_value: new_value.into(), get_value });
        }
        self
    }

    /// Returns the attributes whose new value differs from `before`, which is `None` for a new record.
    pub fn list_differences(&self, before: Option<&R>) -> Vec<FieldDiff> {
        let mut diffs = Vec::new();
        for update in &self.0 {
            let old_value = before.map_or(FieldValue::Empty, update.get_value);
            if !update.new_value.matches_stored_value(&old_value) {
                diffs.push(FieldDiff::from_values(update.name, old_value, update.new_value.clone()));
            }
        }
        diffs
    }

    pub fn build_request_body(&self) -> Map<String, Value> {
        self.0.iter().map(|update| (update.name.to_owned(), update.new_value.build_request_json())).collect()
    }

    pub fn compare_with_stored(&self, stored: &R) -> WriteComparison {
        self.compare_with_baseline(None, stored)
    }

    /// For a record without journals. A stored value that is neither the old nor the new one is a concurrent edit,
    /// so the attribute is reported as unverified.
    pub fn compare_with_baseline(&self, before: Option<&R>, stored: &R) -> WriteComparison {
        let mut comparison = WriteComparison::default();
        for AttributeUpdate { name, new_value, get_value } in &self.0 {
            let stored_value = get_value(stored);
            if !new_value.matches_after_normalization(&stored_value)
                && before.is_some_and(|before| get_value(before) != stored_value)
            {
                comparison.unverified.push((*name).to_owned());
            } else {
                comparison.compare_field(name, new_value, &stored_value);
            }
        }
        comparison
    }

    /// After a lost response, returns `stored` if it contains this write, or `None` if it equals `before`.
    /// Any other value is a conflict, because repeating the write would overwrite a concurrent edit.
    pub fn verify_unacknowledged_write(&self, before: Option<&R>, stored: R) -> Result<Option<R>> {
        if self.compare_with_stored(&stored).is_complete() {
            return Ok(Some(stored));
        }
        if let Some(before) = before
            && self.0.iter().all(|update| (update.get_value)(before) == (update.get_value)(&stored))
        {
            return Ok(None);
        }
        Err(build_concurrent_change_error())
    }
}

pub fn build_concurrent_change_error() -> Error {
    ErrorCategory::Conflict
        .build_error("Someone has changed the record since, so the write was not sent again.")
}

pub fn build_custom_fields_json(updates: &[(NamedRef, Value)]) -> Value {
    updates
        .iter()
        .map(|(field, value)| {
            let texts = format_custom_values(value);
            let value = if texts.len() > 1 { json!(texts) } else { json!(texts.concat()) };
            json!({"id": field.id, "value": value})
        })
        .collect()
}

/// Redmine returns custom values as text, in any order, and an empty value as null, `""` or `[]`.
pub fn are_custom_values_equal(expected: &Value, stored: &Value) -> bool {
    let expected = format_custom_values(expected);
    let stored = format_custom_values(stored);
    is_subset(&expected, &stored) && is_subset(&stored, &expected)
}

fn is_subset(texts: &[String], other_texts: &[String]) -> bool {
    texts.iter().all(|text| other_texts.iter().any(|other| are_texts_equivalent(text, other)))
}

/// Like `are_custom_values_equal`, but Redmine stores a number with a point if the account uses a decimal comma.
pub fn is_custom_value_stored_as(expected: &Value, stored: &Value) -> bool {
    if are_custom_values_equal(expected, stored) {
        return true;
    }
    let Some(text) = expected.as_str() else { return false };
    let number = text.replace(',', ".");
    number.trim().parse::<f64>().is_ok() && are_custom_values_equal(&number.into(), stored)
}
