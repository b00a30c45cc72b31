//! Formats an error's validation failures, and truncates them to the output budget.

use serde::Serialize;
use serde_json::{Map, Value};

use super::budget::get_byte_budget;
use crate::util::byte_budget::ByteBudget;
use crate::util::call_context::CallContext;
use crate::util::error::{Error, ValidationFailure};
use crate::util::json::to_json;
use crate::util::text::truncate_with_ellipsis;

/// Failures with the same message share a row, so these two MCP budgets are enough to correct a call.
const MAX_ROWS_BYTES: usize = 4500;
const MAX_LOCATIONS_BYTES: usize = 3000;
const MAX_MESSAGE_BYTES: usize = 400;
const MAX_LISTED_CANDIDATES: usize = 3;
/// The estimated size of a row's keys, and of one candidate.
const ITEM_OVERHEAD_BYTES: usize = 40;
/// Two quotes and a comma.
const LOCATION_OVERHEAD_BYTES: usize = 3;

#[derive(Serialize)]
struct FailureRow<'a> {
    #[serde(rename = "at")]
    locations: Vec<&'a str>,
    /// Present only if `locations` is truncated.
    #[serde(rename = "at_count")]
    location_count: Option<usize>,
    error: String,
    candidates: &'a [Value],
}

/// Returns the details of `error`, including its validation failures.
pub fn build_error_details(error: &Error, call: &CallContext) -> Map<String, Value> {
    let mut details = error.build_details();
    if error.validation_failures.is_empty() {
        return details;
    }
    let mut rows: Vec<FailureRow> = error.validation_failures.iter().map(FailureRow::new).collect();
    let omitted_locations =
        if get_byte_budget(call).is_some() { truncate_failure_rows(&mut rows) } else { vec![] };
    details.insert(ValidationFailure::ROWS_KEY.into(), to_json(rows));
    details.insert(ValidationFailure::OMITTED_LOCATIONS_KEY.into(), to_json(omitted_locations));
    details
}

impl<'a> FailureRow<'a> {
    fn new(failure: &'a ValidationFailure) -> Self {
        Self {
            locations: failure.locations.iter().map(String::as_str).collect(),
            location_count: None,
            error: truncate_with_ellipsis(&failure.message, MAX_MESSAGE_BYTES),
            candidates: &failure.candidates[..failure.candidates.len().min(MAX_LISTED_CANDIDATES)],
        }
    }

    fn estimate_byte_size(&self) -> usize {
        self.error.len() + self.locations[0].len() + ITEM_OVERHEAD_BYTES * (1 + self.candidates.len())
    }
}

/// Returns the locations of the removed rows.
fn truncate_failure_rows<'a>(rows: &mut Vec<FailureRow<'a>>) -> Vec<&'a str> {
    let row_count =
        ByteBudget::new(MAX_ROWS_BYTES).count_fitting_items(rows.iter().map(FailureRow::estimate_byte_size));
    let mut omitted_locations = rows.drain(row_count..).flat_map(|row| row.locations).collect();
    let mut budget = ByteBudget::new(MAX_LOCATIONS_BYTES);
    for row in rows {
        let location_count = row.locations.len();
        truncate_locations(&mut row.locations, &mut budget);
        if row.locations.len() < location_count {
            row.location_count = Some(location_count);
        }
    }
    truncate_locations(&mut omitted_locations, &mut budget);
    omitted_locations
}

/// Retains at least one location.
fn truncate_locations(locations: &mut Vec<&str>, budget: &mut ByteBudget) {
    locations.truncate(budget.count_fitting_items(iter_location_sizes(locations)).max(1));
    budget.allocate_bytes(iter_location_sizes(locations).sum());
}

fn iter_location_sizes(locations: &[&str]) -> impl Iterator<Item = usize> {
    locations.iter().map(|location| location.len() + LOCATION_OVERHEAD_BYTES)
}
