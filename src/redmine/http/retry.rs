//! Retries reads with exponential backoff.

use std::time::Duration;

use super::characters::add_character_hint;
use super::request::HttpRequest;
use super::response::HttpResponse;
use crate::redmine::RedmineClient;
use crate::util::error::Result;

/// A longer `Retry-After` is reported to the caller instead of being waited for.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(120);

impl RedmineClient<'_> {
    /// Like `fetch_response`, but without backoff. For optional data, which is not worth a delay.
    pub(in crate::redmine) fn fetch_response_without_backoff(
        self,
        request: &HttpRequest,
    ) -> Result<HttpResponse> {
        self.fetch_with_retries(request, RetryBackoff::build_exhausted(self))
    }

    /// Returns a 2xx response. Any other status becomes an error.
    pub(in crate::redmine) fn fetch_response(self, request: &HttpRequest) -> Result<HttpResponse> {
        self.fetch_with_retries(request, RetryBackoff::new(self))
    }

    fn fetch_with_retries(self, request: &HttpRequest, mut backoff: RetryBackoff) -> Result<HttpResponse> {
        // One immediate retry is allowed, because the server may have closed a pooled connection just as it was reused.
        let mut may_reconnect = true;
        let mut is_diagnosed = false;
        loop {
            let (error, retry_after) = match self.execute_request(request, self.call.get_remaining_time()) {
                Ok(response) if response.is_success() => return Ok(response),
                Ok(response) => {
                    let error = response.build_status_error(request, self.get_tool_hints());
                    if response.status != 429 && response.status < 500 {
                        return Err(request.attach_endpoint(error));
                    }
                    if response.status == 500 && !is_diagnosed {
                        is_diagnosed = true;
                        if let Some(character_error) = self.probe_for_unsupported_character(request) {
                            return Err(request.attach_endpoint(character_error));
                        }
                    }
                    (error, response.parse_retry_after())
                }
                Err(failure) if !failure.is_transient => return Err(failure.error),
                Err(failure) if failure.may_have_been_received && may_reconnect => {
                    may_reconnect = false;
                    continue;
                }
                Err(failure) => (failure.error, None),
            };
            if !backoff.wait_before_retry(&request.format_endpoint(), retry_after) {
                return Err(request.attach_endpoint(add_character_hint(request, error)));
            }
        }
    }
}

/// Counts one request's retries and sleeps between them.
pub struct RetryBackoff<'a> {
    redmine: RedmineClient<'a>,
    retry_count: u32,
}

impl<'a> RetryBackoff<'a> {
    pub fn new(redmine: RedmineClient<'a>) -> Self {
        Self { redmine, retry_count: 0 }
    }

    fn build_exhausted(redmine: RedmineClient<'a>) -> Self {
        Self { redmine, retry_count: redmine.shared.settings.max_retries }
    }

    /// Sleeps for `retry_after` or the backoff delay. Returns whether to retry.
    pub fn wait_before_retry(&mut self, endpoint: &str, retry_after: Option<Duration>) -> bool {
        let settings = self.redmine.shared.settings;
        let call = self.redmine.call;
        let delay = retry_after.unwrap_or(settings.retry_delay * 2_u32.pow(self.retry_count));
        if self.retry_count >= settings.max_retries || delay > MAX_RETRY_DELAY {
            return false;
        }
        self.retry_count += 1;
        log::info!(
            endpoint,
            waitMs = delay.as_millis() as u64,
            requestId = call.id.as_str();
            "Retrying"
        );
        call.sleep_unless_interrupted(delay)
    }
}
