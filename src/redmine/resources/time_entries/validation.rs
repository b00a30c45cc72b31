//! Validates a time entry with a probe, because the API shows neither the site's time tracking settings nor,
//! to a non-admin, the rules of custom fields.

use super::change::TimeEntryChange;
use crate::redmine::http::{HttpRequest, HttpResponse};
use crate::redmine::write::validation_probe::{FailurePolicy, ValidationProbe};
use crate::redmine::{Method, RedmineClient};
use crate::util::error::{ErrorCategory, Result, WriteState, build_validation_error};
use crate::util::text::truncate_with_ellipsis;

const MAX_LISTED_ERRORS: usize = 10;
const MAX_ERROR_BYTES: usize = 300;

/// The attribute that a probe makes invalid, and therefore cannot validate.
#[derive(Clone, Copy)]
pub enum InvalidAttribute {
    Activity,
    Hours,
}

/// Fails with Redmine's own messages if it would refuse `change`. `entry_id` is `None` for a new entry.
pub fn validate_entry_with_probe(
    redmine: RedmineClient,
    entry_id: Option<u64>,
    change: &TimeEntryChange,
    attribute: InvalidAttribute,
) -> Result<()> {
    // The invalid value and the empty one each cause exactly one error, with different messages.
    // No activity has the id 0.
    let (key, invalid_value) = match attribute {
        InvalidAttribute::Activity => ("activity_id", "0"),
        InvalidAttribute::Hours => ("hours", "-1"),
    };
    let mut body = change.build_request_body();
    body["time_entry"][key] = invalid_value.into();
    let mut control_body = body.clone();
    control_body["time_entry"][key] = "".into();

    let (method, path) = match entry_id {
        Some(id) => (Method::PUT, format!("/time_entries/{id}.json")),
        None => (Method::POST, "/time_entries.json".into()),
    };
    let probe = ValidationProbe {
        method,
        path,
        failure_policy: FailurePolicy::RetryThenFail,
        handle_acceptance: fail_on_accepted_probe,
    };
    let errors: Vec<String> = probe
        .probe_record_errors(redmine, &body, &control_body)?
        .iter()
        .take(MAX_LISTED_ERRORS)
        .map(|message| truncate_with_ellipsis(message, MAX_ERROR_BYTES))
        .collect();
    if errors.is_empty() {
        return Ok(());
    }
    Err(build_validation_error(format!("Redmine would refuse the entry: {}", errors.join("; ")))
        .add_detail("errors", errors))
}

fn fail_on_accepted_probe(
    redmine: RedmineClient,
    request: &HttpRequest,
    response: &HttpResponse,
) -> Result<()> {
    let message = format!(
        "The server returned {} for a validation request with an invalid `activity_id` or `hours`, \
         which Redmine refuses. Check with {} whether a plugin stored it.",
        response.status,
        redmine.get_tool_hints().time_entries
    );
    Err(request
        .attach_endpoint(ErrorCategory::Server.build_error(message).set_write_state(WriteState::Unknown)))
}
