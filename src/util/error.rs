//! The crate's error type. It becomes an `isError` result over MCP and an exit code in a shell.

use serde::Serialize;
use serde_json::{Map, Value};

use super::json::to_json;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorCategory {
    /// The command line, an argument or a setting is malformed, so no request was sent.
    Usage,
    /// Well formed, but rejected by Redmine or by local validation.
    Validation,
    /// An invalid API key, a disabled REST API, or a missing permission.
    Authentication,
    NotFound,
    /// The data changed during the call.
    Conflict,
    /// Redmine or a gateway failed, or sent a malformed response.
    Server,
    Timeout,
    Network,
    /// A bug in this program, or a local I/O error.
    Internal,
}

impl ErrorCategory {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Usage | Self::Validation => "validation",
            Self::Authentication => "authentication",
            Self::NotFound => "not_found",
            Self::Conflict => "conflict",
            Self::Server => "server",
            Self::Timeout => "timeout",
            Self::Network => "network",
            Self::Internal => "internal",
        }
    }

    fn get_default_code(self) -> u16 {
        match self {
            Self::Usage => 400,
            Self::Validation => 422,
            Self::Authentication => 403,
            Self::NotFound => 404,
            Self::Conflict => 409,
            Self::Server => 502,
            Self::Timeout => 408,
            Self::Network => 503,
            Self::Internal => 500,
        }
    }

    pub fn build_error(self, message: impl Into<String>) -> Error {
        Error(Box::new(ErrorData {
            category: self,
            code: self.get_default_code(),
            message: message.into(),
            cause: ErrorCause::Other,
            write_state: WriteState::NotWritten,
            endpoint: None,
            validation_failures: Vec::new(),
            details: Map::new(),
        }))
    }
}

/// The causes that callers handle specifically.
#[derive(Clone, Debug, PartialEq)]
pub enum ErrorCause {
    Tls,
    /// Contains the redirect location, without its query string.
    Redirect(String),
    /// A concurrent write committed first, and nothing was saved.
    Collision,
    /// The projects or filter values do not fit in one request, so the list can be scanned but not paginated.
    TooManyProjects,
    Other,
}

/// What a failed call has stored in Redmine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriteState {
    NotWritten,
    Partial,
    /// A response was lost, so the write may or may not have been stored.
    Unknown,
}

/// Boxed, so that a `Result` stays small.
#[derive(Clone, Debug)]
pub struct Error(Box<ErrorData>);

#[derive(Clone, Debug)]
pub struct ErrorData {
    pub category: ErrorCategory,
    pub code: u16,
    /// Names the cause and says what to do next.
    pub message: String,
    pub cause: ErrorCause,
    pub write_state: WriteState,
    pub endpoint: Option<String>,
    /// All errors of a batch that failed validation. The output layer truncates them.
    pub validation_failures: Vec<ValidationFailure>,
    /// For display only. Control flow must not depend on them.
    details: Map<String, Value>,
}

/// One error message, with every step of a batch that it applies to.
#[derive(Clone, Debug)]
pub struct ValidationFailure {
    pub locations: Vec<String>,
    pub message: String,
    pub candidates: Vec<Value>,
}

impl ValidationFailure {
    pub const ROWS_KEY: &str = "faults";
    pub const OMITTED_LOCATIONS_KEY: &str = "more_faults_at";
}

impl std::ops::Deref for Error {
    type Target = ErrorData;

    fn deref(&self) -> &ErrorData {
        &self.0
    }
}

impl std::ops::DerefMut for Error {
    fn deref_mut(&mut self) -> &mut ErrorData {
        &mut self.0
    }
}

pub fn build_validation_error(message: impl Into<String>) -> Error {
    ErrorCategory::Validation.build_error(message)
}

pub fn build_usage_error(message: impl Into<String>) -> Error {
    ErrorCategory::Usage.build_error(message)
}

impl Error {
    pub fn into_message(self) -> String {
        self.0.message
    }

    pub fn with_code(mut self, code: u16) -> Self {
        self.code = code;
        self
    }

    pub fn with_message(mut self, message: impl Into<String>) -> Self {
        self.message = message.into();
        self
    }

    /// Prefixes the message with the `location` of the error.
    pub fn add_context(mut self, location: impl std::fmt::Display) -> Self {
        self.message = format!("{location}: {}", self.message);
        self
    }

    /// Rewords the error of one step in a batch, because other steps may have been stored.
    pub fn scope_message_to_step(mut self) -> Self {
        self.message = self
            .message
            .replace("Nothing was written", "This step was skipped")
            .replace("nothing was written", "this step was skipped");
        self
    }

    pub fn with_cause(mut self, cause: ErrorCause) -> Self {
        self.cause = cause;
        self
    }

    pub fn set_write_state(mut self, write_state: WriteState) -> Self {
        self.write_state = write_state;
        self
    }

    pub fn add_detail(mut self, key: &str, value: impl Serialize) -> Self {
        self.details.insert(key.to_owned(), to_json(value));
        self
    }

    /// Reserves the detail keys that the output layer fills, so that they precede details added later.
    pub fn with_validation_failures(mut self, failures: Vec<ValidationFailure>) -> Self {
        self.validation_failures = failures;
        self.add_detail(ValidationFailure::ROWS_KEY, ())
            .add_detail(ValidationFailure::OMITTED_LOCATIONS_KEY, ())
    }

    /// Adds each field of a struct as a detail.
    pub fn with_details(mut self, details: impl Serialize) -> Self {
        if let Value::Object(details) = to_json(details) {
            self.details.extend(details);
        }
        self
    }

    pub fn build_details(&self) -> Map<String, Value> {
        let mut details = self.details.clone();
        if self.is_outcome_unknown() {
            details.insert("outcome".into(), "unknown".into());
        }
        details
    }

    pub fn is_outcome_unknown(&self) -> bool {
        self.write_state == WriteState::Unknown
    }

    /// Redmine responds with 403 or 404 for a resource that this user may not view.
    pub fn is_access_denied_or_not_found(&self) -> bool {
        matches!(self.code, 403 | 404)
    }
}

/// Converts a 403 or 404 error to `None`.
pub fn ignore_access_denied_or_not_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_access_denied_or_not_found() => Ok(None),
        other => other.map(Some),
    }
}
