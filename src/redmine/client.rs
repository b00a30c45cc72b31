//! The state that all calls share, and the client for one call.

use std::sync::OnceLock;

use serde::de::DeserializeOwned;

use super::cache::{CacheContext, CacheEvents, RedmineCaches};
use super::http::{HttpRequest, HttpTransport, Method, RequestTarget};
use super::model::User;
use super::tool_hints::ToolHints;
use crate::config::{ConnectionSettings, Settings};
use crate::util::call_context::CallContext;
use crate::util::error::{Error, ErrorCategory, Result};
use crate::util::parallel;

/// The state that all calls share. Creating it sends no request.
pub struct SharedClient<'a> {
    pub(super) settings: &'a Settings,
    pub(super) connection: &'a ConnectionSettings,
    tool_hints: &'static ToolHints,
    pub(super) transport: HttpTransport<'a>,
    caches: RedmineCaches,
    pub(super) cache_events: CacheEvents,
}

/// The client for one tool call.
#[derive(Clone, Copy)]
pub struct RedmineClient<'a> {
    pub call: &'a CallContext,
    pub caches: &'a RedmineCaches,
    pub(super) shared: &'a SharedClient<'a>,
    pub(super) key_check: &'a OnceLock<Result<User>>,
    /// Whether the cache entries of earlier calls are ignored.
    bypasses_cache: bool,
}

impl<'a> SharedClient<'a> {
    pub fn new(
        settings: &'a Settings,
        connection: &'a ConnectionSettings,
        tool_hints: &'static ToolHints,
    ) -> Self {
        let transport = HttpTransport::new(connection, settings.max_parallel_requests);
        Self {
            settings,
            connection,
            tool_hints,
            transport,
            caches: RedmineCaches::default(),
            cache_events: CacheEvents::default(),
        }
    }

    /// Runs `operation` concurrently with a check of the API key, because Redmine treats an invalid key as anonymous.
    pub fn run_with_key_check<T>(
        &self,
        call: &CallContext,
        operation: impl FnOnce(RedmineClient) -> Result<T>,
    ) -> Result<T> {
        let key_check = OnceLock::new();
        let redmine = RedmineClient {
            call,
            caches: &self.caches,
            shared: self,
            key_check: &key_check,
            bypasses_cache: false,
        };
        let (result, current_user) =
            parallel::run_concurrently(|| operation(redmine), || redmine.fetch_current_user());
        if current_user.is_err() || result.as_ref().is_err_and(|error| error.code == 401) {
            // The caches may contain the anonymous user's data.
            self.cache_events.invalidate_all();
            self.caches.journals.clear();
        }
        current_user.and(result)
    }
}

impl<'a> RedmineClient<'a> {
    /// From Monday. The API does not expose Redmine's setting, so this is the configured one.
    pub fn get_working_weekdays(self) -> [bool; 7] {
        self.shared.settings.calendar.working_weekdays
    }

    /// Returns the API key's owner. Blocks on this call's key check.
    pub fn fetch_current_user(self) -> Result<&'a User> {
        self.key_check.get_or_init(|| self.verify_api_key()).as_ref().map_err(Error::clone)
    }

    pub(super) fn verify_api_key(self) -> Result<User> {
        self.fetch_record(RequestTarget::new("/users/current.json"), "user").map_err(|error| {
            match error.code {
                403 => error.with_message(
                    "Redmine's REST API is switched off, or a gateway refuses this client. \
                     An administrator can enable it under Administration > Settings > API.",
                ),
                404 => error.with_message(
                    "There is no Redmine at LYCHEE_REDMINE_URL. Check the URL and its sub-path.",
                ),
                _ => error,
            }
        })
    }

    /// Returns the absolute URL of `path`.
    pub fn build_url(self, path: impl std::fmt::Display) -> String {
        format!("{}{path}", self.shared.connection.url)
    }

    pub fn map_concurrently<T: Sync, R: Send>(
        self,
        items: &[T],
        operation: impl Fn(&T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        parallel::map_in_parallel(self.shared.settings.max_parallel_requests, items, operation)
    }

    /// Returns a client that uses only the cache entries fetched during this call.
    pub fn bypass_cache(self) -> Self {
        Self { bypasses_cache: true, ..self }
    }

    /// Returns a client that also uses the cache entries of earlier calls.
    pub fn enable_cache(self) -> Self {
        Self { bypasses_cache: false, ..self }
    }

    /// Runs `lookup` on cached data, and again on fresh data if it fails with a validation error.
    pub fn retry_uncached_on_validation_error<T>(self, lookup: impl Fn(Self) -> Result<T>) -> Result<T> {
        match lookup(self) {
            Err(error) if error.category == ErrorCategory::Validation && !self.bypasses_cache => {
                lookup(self.bypass_cache())
            }
            result => result,
        }
    }

    /// Invalidates the caches after a write that may change a list of names.
    pub(super) fn clear_cache(self) {
        self.shared.cache_events.invalidate_all();
    }

    pub fn get_tool_hints(self) -> &'static ToolHints {
        self.shared.tool_hints
    }

    /// Returns the value of `key`. Redmine wraps each record in an object with a single key.
    pub(super) fn fetch_record<T: DeserializeOwned>(self, target: RequestTarget, key: &str) -> Result<T> {
        let request = HttpRequest::new(Method::GET, target);
        self.fetch_response(&request)?.parse_json_field(key).map_err(|error| request.attach_endpoint(error))
    }

    pub(super) fn fetch_json<T: DeserializeOwned>(self, target: RequestTarget) -> Result<T> {
        let request = HttpRequest::new(Method::GET, target);
        self.fetch_response(&request)?.parse_json().map_err(|error| request.attach_endpoint(error))
    }
}

impl<'a> From<RedmineClient<'a>> for CacheContext<'a> {
    fn from(redmine: RedmineClient<'a>) -> Self {
        Self {
            events: &redmine.shared.cache_events,
            call_started_at: redmine.call.started_at,
            bypasses_cache: redmine.bypasses_cache,
        }
    }
}
