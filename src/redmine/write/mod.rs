//! Executes a write: sends it and reads it back. After a lost response, it looks for the record before any retry.

pub(super) mod validation_probe;

use std::time::Duration;

use crate::redmine::RedmineClient;
use crate::redmine::http::{
    HttpRequest, HttpResponse, RequestBody, RetryBackoff, add_character_hint, build_html_response_error,
};
use crate::util::error::{Error, ErrorCategory, ErrorCause, Result, WriteState};

/// Each collision means that another writer has succeeded, so contention decreases and many retries are reasonable.
const MAX_COLLISION_RETRIES: u32 = 12;

#[derive(Clone, Copy, PartialEq)]
pub enum Idempotency {
    /// Sending the request twice stores the same data as sending it once.
    Idempotent,
    NonIdempotent,
}

pub(super) struct WriteOperation<'a> {
    request: HttpRequest<'a>,
    idempotency: Idempotency,
    /// The tool or page that shows whether the write was stored.
    verification_hint: &'a str,
}

enum SendOutcome {
    Acknowledged(HttpResponse),
    /// Certainly not stored, and retryable after the optional `Retry-After` delay.
    NotStored(Error, Option<Duration>),
    Rejected(Error),
    /// A 500 from a database that is confirmed to fail on a character of the request.
    UnsupportedCharacter(Error),
    /// The write may or may not have been stored.
    Indeterminate(Error),
}

impl<'a> WriteOperation<'a> {
    pub fn new(request: HttpRequest<'a>, idempotency: Idempotency, verification_hint: &'a str) -> Self {
        Self { request, idempotency, verification_hint }
    }

    fn build_unknown_outcome_error(&self, summary: &str, cause: Error) -> Error {
        let message = format!(
            "{summary} Check with {} before sending it again. Cause: {}",
            self.verification_hint, cause.message
        );
        self.request.attach_endpoint(cause.with_message(message)).set_write_state(WriteState::Unknown)
    }

    fn build_not_written_error(&self, cause: Error) -> Error {
        self.request.attach_endpoint(cause.add_context("Nothing was written"))
    }
}

impl RedmineClient<'_> {
    /// Sends `write` and returns the record from `read_back`.
    ///
    /// `read_back` receives Redmine's 2xx response and returns the stored record. If the response was lost,
    /// it receives `None`, and returns the record only if the record shows this write.
    pub(super) fn execute_write<T>(
        self,
        write: WriteOperation,
        read_back: impl Fn(Option<&HttpResponse>) -> Result<Option<T>>,
    ) -> Result<T> {
        self.require_write_access()?;
        // An upload is invisible until another write uses its token.
        if !matches!(write.request.body, RequestBody::Upload(..)) {
            self.call.begin_writing()?;
            self.shared.cache_events.record_write();
        }
        self.send_until_resolved(&write, &read_back)
    }

    /// Sends a write that has no read-back, so only Redmine's response confirms it.
    pub(super) fn execute_write_without_read_back(self, write: WriteOperation) -> Result<()> {
        self.execute_write(write, |response| Ok(response.map(|_| ())))
    }

    /// Fails in read-only mode, and with an invalid API key, for which Redmine would use the anonymous user.
    pub(super) fn require_write_access(self) -> Result<()> {
        if self.shared.settings.is_read_only {
            return Err(ErrorCategory::Authentication.build_error("The server is read-only."));
        }
        self.fetch_current_user()?;
        Ok(())
    }

    fn send_until_resolved<T>(
        self,
        write: &WriteOperation,
        read_back: &dyn Fn(Option<&HttpResponse>) -> Result<Option<T>>,
    ) -> Result<T> {
        let mut backoff = RetryBackoff::new(self);
        // A request whose response was lost may still be processed, so no later failure is conclusive.
        let mut is_indeterminate = false;
        let mut may_send = true;
        let mut last_error = ErrorCategory::Internal.build_error("No request was sent.");
        loop {
            let mut retry_after = None;
            if may_send {
                match self.send_write_request(&write.request) {
                    SendOutcome::Acknowledged(response) => {
                        let result = self.retry_on_timeout(|| read_back(Some(&response)));
                        return require_stored_record(write, result);
                    }
                    SendOutcome::Rejected(error) if !is_indeterminate => {
                        return Err(write.request.attach_endpoint(error));
                    }
                    // SQLite fails on a NUL in the probe but stores one, so the 500 may have another cause.
                    SendOutcome::UnsupportedCharacter(error) if !is_indeterminate => {
                        return match read_back(None) {
                            Ok(Some(record)) => Ok(record),
                            _ => Err(write.build_not_written_error(error)),
                        };
                    }
                    SendOutcome::Rejected(error) | SendOutcome::UnsupportedCharacter(error) => {
                        last_error = error;
                        may_send = false;
                    }
                    SendOutcome::NotStored(error, delay) => {
                        last_error = error;
                        retry_after = delay;
                    }
                    SendOutcome::Indeterminate(error) => {
                        last_error = error;
                        is_indeterminate = true;
                        may_send = write.idempotency == Idempotency::Idempotent;
                    }
                }
            }
            if is_indeterminate {
                match read_back(None) {
                    Ok(Some(record)) => return Ok(record),
                    Err(error) if error.category == ErrorCategory::Conflict => {
                        last_error = error;
                        may_send = false;
                    }
                    _ => {}
                }
            }
            if !backoff.wait_before_retry(&write.request.format_endpoint(), retry_after) {
                break;
            }
        }
        if is_indeterminate {
            let summary = "The response was lost and the write was not found, but it may still be stored.";
            Err(write.build_unknown_outcome_error(summary, last_error))
        } else {
            Err(write.build_not_written_error(last_error))
        }
    }

    fn send_write_request(self, request: &HttpRequest) -> SendOutcome {
        let timeout = self.call.get_remaining_write_time();
        if timeout.is_zero() {
            let message = "The call ran out of time before the write was sent.";
            return SendOutcome::Rejected(ErrorCategory::Timeout.build_error(message));
        }
        match self.execute_request(request, timeout) {
            Ok(response) if !response.is_success() => self.diagnose_error_response(request, &response),
            Ok(response) if response.is_html() => SendOutcome::Indeterminate(build_html_response_error()),
            Ok(response) => SendOutcome::Acknowledged(response),
            Err(failure) if failure.may_have_been_received => SendOutcome::Indeterminate(failure.error),
            Err(failure) => SendOutcome::NotStored(failure.error, None),
        }
    }

    fn diagnose_error_response(self, request: &HttpRequest, response: &HttpResponse) -> SendOutcome {
        let error = response.build_status_error(request, self.get_tool_hints());
        match response.status {
            429 => SendOutcome::NotStored(error, response.parse_retry_after()),
            500 => match self.probe_for_unsupported_character(request) {
                Some(character_error) => SendOutcome::UnsupportedCharacter(character_error),
                None => SendOutcome::Indeterminate(add_character_hint(request, error)),
            },
            408 | 501.. => SendOutcome::Indeterminate(error),
            _ => SendOutcome::Rejected(error),
        }
    }

    /// Retries `read` after a timeout. Use it only for a read that determines the result of a write:
    /// other reads fail on their first timeout.
    pub fn retry_on_timeout<T>(self, read: impl Fn() -> Result<T>) -> Result<T> {
        let mut backoff = RetryBackoff::new(self);
        loop {
            let result = read();
            if let Err(error) = &result
                && error.category == ErrorCategory::Timeout
                && backoff.wait_before_retry(error.endpoint.as_deref().unwrap_or_default(), None)
            {
                continue;
            }
            return result;
        }
    }

    /// Repeats `attempt`, which reads and then writes, while Redmine reports a collision with another write.
    pub fn retry_on_collision<T>(self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        for retry_number in 1..=MAX_COLLISION_RETRIES {
            let result = attempt();
            let is_collision = result
                .as_ref()
                .is_err_and(|error| error.cause == ErrorCause::Collision && !error.is_outcome_unknown());
            if !is_collision
                || !self.call.sleep_unless_interrupted(self.compute_collision_delay(retry_number))
            {
                return result;
            }
        }
        attempt()
    }

    /// Exponential backoff with jitter, which keeps two writers from retrying simultaneously.
    fn compute_collision_delay(self, retry_number: u32) -> Duration {
        self.shared.settings.retry_delay / 1000 * fastrand::u32(..20 * 2_u32.pow(retry_number.min(5)))
    }
}

/// Converts the read-back of an acknowledged write. Without the record, the outcome is unknown.
fn require_stored_record<T>(write: &WriteOperation, read_back_result: Result<Option<T>>) -> Result<T> {
    let cause = match read_back_result {
        Ok(Some(record)) => return Ok(record),
        Ok(None) => ErrorCategory::Server.build_error("The read-back does not show the written record."),
        Err(error) => error,
    };
    Err(write.build_unknown_outcome_error("Redmine accepted the write, but reading it back failed.", cause))
}

/// Returns the only item of `matches`. Two records that match a lost write do not prove that it was stored.
pub(super) fn find_unique_match<T>(matches: impl IntoIterator<Item = T>) -> Option<T> {
    let mut matches = matches.into_iter();
    let first = matches.next()?;
    matches.next().is_none().then_some(first)
}
