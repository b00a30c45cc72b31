//! Sends one request, without retries, within the call's deadline.

use std::time::{Duration, Instant};

use super::cancellation::set_cancellation_flag;
use super::request::HttpRequest;
use super::response::HttpResponse;
use super::transport_error::TransportError;
use crate::redmine::RedmineClient;
use crate::util::error::Result;

impl RedmineClient<'_> {
    /// Returns the response whatever its status. Waiting for a permit counts against `remaining_time`.
    pub(in crate::redmine) fn execute_request(
        self,
        request: &HttpRequest,
        remaining_time: Duration,
    ) -> Result<HttpResponse, TransportError> {
        let queued_at = Instant::now();
        let permit = self.shared.transport.acquire_permit();
        self.require_active_call().map_err(TransportError::from_unsent)?;
        set_cancellation_flag(if self.call.is_writing() {
            None
        } else {
            Some(self.call.cancellation_flag.clone())
        });
        let started_at = Instant::now();
        let timeout =
            self.shared.settings.request_timeout.min(remaining_time.saturating_sub(started_at - queued_at));
        let result = permit.execute_request(request, timeout);
        log::info!(
            endpoint = request.format_endpoint().as_str(),
            status = result.as_ref().map_or(0, |response| response.status),
            duration = started_at.elapsed().as_millis() as u64,
            requestId = self.call.id.as_str();
            "API call"
        );
        result.map_err(|failure| TransportError { error: request.attach_endpoint(failure.error), ..failure })
    }

    /// Fails if the API key check has failed, the call is cancelled, or its deadline has passed.
    fn require_active_call(self) -> Result<()> {
        if let Some(Err(error)) = self.key_check.get() {
            return Err(error.clone());
        }
        self.call.check_cancellation_and_deadline()
    }
}
