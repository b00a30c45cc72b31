//! Makes Redmine validate a record without storing it.
//!
//! Redmine has no dry run, but it reports all validation errors of a write at once. So a probe sends the record
//! with one attribute deliberately invalid, which prevents the write, and any other error is the record's own.

use serde_json::Value;

use crate::redmine::http::{HttpRequest, HttpResponse, RetryBackoff};
use crate::redmine::{Method, RedmineClient};
use crate::util::error::Result;

pub struct ValidationProbe {
    pub method: Method,
    pub path: String,
    pub failure_policy: FailurePolicy,
    /// Handles a 2xx response, which means that a plugin may have stored the invalid record.
    pub handle_acceptance: fn(RedmineClient, &HttpRequest, &HttpResponse) -> Result<()>,
}

/// What a probe does when its request fails.
#[derive(Clone, Copy, PartialEq)]
pub enum FailurePolicy {
    /// Sends the request once, and reports no validation errors.
    Ignore,
    /// Retries a transient failure, and then returns the error.
    RetryThenFail,
}

impl ValidationProbe {
    /// Returns Redmine's messages about the record itself, in the account's language.
    ///
    /// Messages are localized, so their text does not identify the deliberate error. `body` and `control_body`
    /// are therefore invalid in different ways, and only the messages that both cause are returned.
    pub fn probe_record_errors(
        &self,
        redmine: RedmineClient,
        body: &Value,
        control_body: &Value,
    ) -> Result<Vec<String>> {
        redmine.require_write_access()?;
        let mut errors = self.send_probe_and_parse_errors(redmine, body)?;
        if errors.len() <= 1 {
            return Ok(vec![]);
        }
        let control_errors = self.send_probe_and_parse_errors(redmine, control_body)?;
        errors.retain(|message| control_errors.contains(message));
        Ok(errors)
    }

    fn send_probe_and_parse_errors(&self, redmine: RedmineClient, body: &Value) -> Result<Vec<String>> {
        redmine.call.check_cancellation_and_deadline()?;
        let request = HttpRequest::from_json(self.method.clone(), &self.path, body);
        let result = match self.send_request(redmine, &request) {
            Ok(response) if response.is_success() => {
                (self.handle_acceptance)(redmine, &request, &response)?;
                Ok(vec![])
            }
            Ok(response) if response.status == 422 => response.parse_json_field("errors"),
            // A plugin's validation may raise an exception on the invalid attribute, which is not the record's error.
            Ok(response) if response.status == 500 => Ok(vec![]),
            Ok(response) => {
                Err(request.attach_endpoint(response.build_status_error(&request, redmine.get_tool_hints())))
            }
            Err(error) => Err(error),
        };
        match self.failure_policy {
            FailurePolicy::Ignore => Ok(result.unwrap_or_default()),
            FailurePolicy::RetryThenFail => result,
        }
    }

    fn send_request(&self, redmine: RedmineClient, request: &HttpRequest) -> Result<HttpResponse> {
        if self.failure_policy == FailurePolicy::Ignore {
            let timeout = redmine.call.get_remaining_write_time();
            return redmine.execute_request(request, timeout).map_err(|failure| failure.error);
        }
        // A probe stores nothing, so it is safe to repeat.
        let mut backoff = RetryBackoff::new(redmine);
        loop {
            let result = redmine.execute_request(request, redmine.call.get_remaining_time());
            let (is_transient, retry_after) = match &result {
                Ok(response) => (matches!(response.status, 429 | 502..=504), response.parse_retry_after()),
                Err(failure) => (failure.is_transient, None),
            };
            if !is_transient || !backoff.wait_before_retry(&request.format_endpoint(), retry_after) {
                return result.map_err(|failure| failure.error);
            }
        }
    }
}
