//! Collects the errors of all steps, so that one response reports them together.

use std::collections::HashMap;

use serde_json::Value;

use crate::util::error::{Error, Result, ValidationFailure};

/// Each error with the label of its step. The label is empty if the change set has one step.
#[derive(Default)]
pub struct ValidationErrors(Vec<(String, Error)>);

impl ValidationErrors {
    pub fn add_error(&mut self, label: String, error: Error) {
        self.0.push((label, error));
    }

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Returns the value of `result`, or records its error and returns `None`.
    pub fn collect_error<T>(&mut self, label: &str, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.add_error(label.to_owned(), error)).ok()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the first error, with all errors in its `validation_failures`.
    pub fn into_result(self) -> Result<()> {
        let Some((label, first_error)) = self.0.first() else { return Ok(()) };
        let context = match (label.as_str(), self.0.len()) {
            ("", 1) => return Err(first_error.clone()),
            (_, 1) => format!("{label} (nothing was written)"),
            (_, count) => format!(
                "{count} faults, so nothing was written. details.faults has them. The first, {}",
                if label.is_empty() { "on the issue itself" } else { label }
            ),
        };
        Err(first_error.clone().add_context(context).with_validation_failures(self.group_by_message()))
    }

    fn group_by_message(&self) -> Vec<ValidationFailure> {
        let mut failures = Vec::new();
        let mut indexes_by_message = HashMap::new();
        for (label, error) in &self.0 {
            let index = *indexes_by_message.entry(&error.message).or_insert(failures.len());
            if index == failures.len() {
                failures.push(ValidationFailure {
                    locations: vec![],
                    message: error.message.clone(),
                    candidates: list_candidate_names(error),
                });
            }
            failures[index].locations.push(label.clone());
        }
        failures
    }
}

fn list_candidate_names(error: &Error) -> Vec<Value> {
    let details = error.build_details();
    let candidates = details.get("candidates").and_then(Value::as_array).into_iter().flatten();
    candidates.map(|candidate| candidate.get("name").unwrap_or(candidate).clone()).collect()
}
