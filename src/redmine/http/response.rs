//! Parses a response, and maps its status to an error.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use ureq::http::HeaderMap;

use super::request::HttpRequest;
use crate::redmine::ToolHints;
use crate::util::error::{Error, ErrorCategory, ErrorCause, Result};
use crate::util::text::truncate_with_ellipsis;

/// The limit applies after decompression.
pub const MAX_RESPONSE_BYTES: u64 = 64 << 20;

pub struct HttpResponse {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// A response's top-level keys, with their values still unparsed.
#[derive(Deserialize)]
pub struct RawJsonObject(HashMap<String, Box<RawValue>>);

impl RawJsonObject {
    pub fn parse_optional_field<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let text = self.0.get(key).map_or("null", |value| value.get());
        // serde's message is omitted, because it may quote an API key from the response.
        serde_json::from_str(text)
            .map_err(|_| build_malformed_response_error(format_args!("its `{key}` cannot be read")))
    }

    pub fn parse_required_field<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.parse_optional_field(key)?
            .ok_or_else(|| build_malformed_response_error(format_args!("it lacks `{key}`")))
    }
}

impl HttpResponse {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn get_header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub fn is_html(&self) -> bool {
        self.body.trim_ascii_start().starts_with(b"<")
    }

    pub fn parse_json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&String::from_utf8_lossy(&self.body))
            .map_err(|error| self.build_parse_error(&error))
    }

    /// Parses the value of one top-level `key`.
    pub fn parse_json_field<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.parse_json::<RawJsonObject>()?.parse_required_field(key)
    }

    fn build_parse_error(&self, error: &serde_json::Error) -> Error {
        if self.is_html() {
            return build_html_response_error();
        }
        // serde's message is omitted, because it may quote an API key from the response.
        let reason = match error.classify() {
            serde_json::error::Category::Eof => "is cut off",
            serde_json::error::Category::Data => "does not have the shape of Redmine's API",
            _ => "is not JSON, or is nested more than 128 deep",
        };
        ErrorCategory::Server.build_error(format!("The response {reason} (at column {}).", error.column()))
    }

    /// The messages are in the account's language, so never match on their text.
    fn parse_validation_errors(&self) -> Option<Vec<String>> {
        #[derive(Deserialize)]
        struct ErrorResponseBody {
            errors: Vec<String>,
        }
        let errors = self.parse_json::<ErrorResponseBody>().ok()?.errors;
        Some(errors.iter().take(10).map(|error| truncate_with_ellipsis(error, 300)).collect())
    }

    /// Redmine sends a 422 without messages when a concurrent write committed first. Nothing was saved.
    fn is_stale_write(&self) -> bool {
        self.status == 422 && self.parse_validation_errors().is_some_and(|messages| messages.is_empty())
    }

    pub fn parse_retry_after(&self) -> Option<Duration> {
        let value = self.get_header("retry-after").trim();
        value.parse().ok().map(Duration::from_secs).or_else(|| {
            let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
            Some(Timestamp::now().duration_until(time).try_into().unwrap_or_default())
        })
    }

    /// Builds the error for a status that is not 2xx.
    pub fn build_status_error(&self, request: &HttpRequest, hints: &ToolHints) -> Error {
        let path = request.target.get_path();
        let error = match self.status {
            300..=399 => return self.build_redirect_error(path),
            401 if self.is_from_gateway() => ErrorCategory::Authentication.build_error(
                "A gateway in front of Redmine wants credentials. \
                 Check LYCHEE_REDMINE_BASIC_AUTH or LYCHEE_REDMINE_HEADERS.",
            ),
            401 => ErrorCategory::Authentication.build_error(
                "Redmine does not accept the API key. Copy it again from Redmine's \"My account\" page.",
            ),
            403 => ErrorCategory::Authentication.build_error(format!(
                "Redmine refused: your role lacks the permission, the project is closed or archived, \
                 or the module is off in it ({} lists the modules).",
                hints.project
            )),
            407 => {
                ErrorCategory::Authentication.build_error("The proxy wants credentials. Put them in its URL.")
            }
            404 => ErrorCategory::NotFound.build_error(match &request.target.resource_label {
                Some(label) => format!("{label} does not exist, or you may not see it."),
                None => format!("{path} does not exist, or you may not see it. Check the id."),
            }),
            409 => build_conflict_error(),
            422 if self.is_stale_write() => {
                return build_conflict_error().with_cause(ErrorCause::Collision).add_detail("collided", true);
            }
            422 => {
                let messages = self.parse_validation_errors().unwrap_or_default();
                let effect = if request.method == "GET" { "" } else { ", and saved nothing" };
                let message = format!("Redmine refused{effect}: {}", messages.join("; "));
                ErrorCategory::Validation.build_error(message).add_detail("errors", messages)
            }
            413 => ErrorCategory::Validation.build_error("The request is larger than the server accepts."),
            429 => ErrorCategory::Server
                .build_error("The server is limiting requests. Try again later.")
                .add_detail("retry_after_seconds", self.parse_retry_after().map(|delay| delay.as_secs())),
            500.. => {
                let page = if self.is_html() { " with an HTML error or maintenance page" } else { "" };
                ErrorCategory::Server.build_error(format!(
                    "The server responded with status {}{page}. Try again later.",
                    self.status
                ))
            }
            status => ErrorCategory::Validation
                .build_error(format!("The server refused the request with status {status}.")),
        };
        error.with_code(self.status)
    }

    /// A 401 from Redmine itself has no body, and names its realm.
    fn is_from_gateway(&self) -> bool {
        let challenge = self.get_header("www-authenticate");
        self.is_html() || !(challenge.is_empty() || challenge.contains("Redmine"))
    }

    /// Omits the query string, which may contain a token.
    pub fn get_redirect_location(&self) -> &str {
        self.get_header("location").split(['?', '#']).next().unwrap_or_default()
    }

    fn build_redirect_error(&self, path: &str) -> Error {
        let location = self.get_redirect_location();
        let error = match location.strip_suffix(path) {
            Some(base) => ErrorCategory::Network.build_error(format!(
                "The server redirects to {base}. Redirects are not followed, because they would forward the API key. \
                 If that is your Redmine, set LYCHEE_REDMINE_URL to it."
            )),
            None => ErrorCategory::Authentication.build_error(format!(
                "The server redirects to {location}, probably a login page. Redirects are not followed. \
                 Check LYCHEE_REDMINE_URL; a gateway may need LYCHEE_REDMINE_BASIC_AUTH or LYCHEE_REDMINE_HEADERS."
            )),
        };
        error
            .with_code(self.status)
            .with_cause(ErrorCause::Redirect(location.into()))
            .add_detail("location", location)
    }
}

pub fn build_html_response_error() -> Error {
    ErrorCategory::Server.build_error(
        "The server sent an HTML page, probably a login or maintenance page, instead of Redmine's data. \
         Check LYCHEE_REDMINE_URL; a gateway may need LYCHEE_REDMINE_BASIC_AUTH or LYCHEE_REDMINE_HEADERS.",
    )
}

fn build_malformed_response_error(reason: impl std::fmt::Display) -> Error {
    ErrorCategory::Server
        .build_error(format!("The response does not have the shape of Redmine's API: {reason}."))
}

fn build_conflict_error() -> Error {
    ErrorCategory::Conflict
        .build_error("Someone else changed the record at the same time, so nothing was saved. Read it again.")
}
