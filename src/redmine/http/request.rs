//! Requests and their targets. User input is percent-encoded, so it cannot alter the structure of a URL.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::fs::File;

use jiff::civil::Date;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::redmine::ProjectScope;
use crate::util::error::Error;
pub use ureq::http::Method;

/// The dot is encoded too: Rails would parse the rest of a path segment as a format suffix.
const PERCENT_ENCODE_SET: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

pub fn encode_url_component(text: &str) -> impl Display {
    utf8_percent_encode(text, PERCENT_ENCODE_SET)
}

/// An encoded path under the base URL, with its query.
#[derive(Clone)]
pub struct RequestTarget {
    path_and_query: String,
    /// Names the resource in the error message for a 404.
    pub(super) resource_label: Option<String>,
    pub(super) project_scope: ProjectScope,
    /// The operator and values by field. Redmine accepts one filter per field.
    pub(super) filters: BTreeMap<String, (String, Vec<String>)>,
}

/// Returns the operator and values for an inclusive range, or `None` if both bounds are open.
pub fn build_range_filter(
    from: Option<impl Display>,
    to: Option<impl Display>,
) -> Option<(&'static str, Vec<String>)> {
    match (from, to) {
        (Some(from), Some(to)) => Some(("><", vec![from.to_string(), to.to_string()])),
        (Some(from), None) => Some((">=", vec![from.to_string()])),
        (None, Some(to)) => Some(("<=", vec![to.to_string()])),
        (None, None) => None,
    }
}

/// Redmine interprets a bare date in the account's time zone, and matches the next day if that is west of the server's.
/// A time without a zone is interpreted in the server's time zone.
pub fn build_date_range_filter(from: Option<Date>, to: Option<Date>) -> Option<(&'static str, Vec<String>)> {
    build_range_filter(from.map(|day| format!("{day}T00:00:00")), to.map(|day| format!("{day}T23:59:59")))
}

impl RequestTarget {
    pub fn new(encoded_path: impl Into<String>) -> Self {
        Self {
            path_and_query: encoded_path.into(),
            resource_label: None,
            project_scope: ProjectScope::All,
            filters: BTreeMap::new(),
        }
    }

    pub fn set_resource_label(self, label: impl Into<String>) -> Self {
        Self { resource_label: Some(label.into()), ..self }
    }

    pub fn set_project_scope(self, project_scope: ProjectScope) -> Self {
        Self { project_scope, ..self }
    }

    pub fn get_root_project_id(&self) -> Option<u64> {
        if let ProjectScope::Subtree(id) = self.project_scope { Some(id) } else { None }
    }

    pub fn with_param(mut self, name: &str, value: impl Display) -> Self {
        let separator = if self.path_and_query.contains('?') { '&' } else { '?' };
        // Writing to a `String` cannot fail.
        let _ = write!(
            self.path_and_query,
            "{separator}{}={}",
            encode_url_component(name),
            encode_url_component(&value.to_string())
        );
        self
    }

    /// Replaces any earlier filter on `field`.
    pub fn with_filter(mut self, field: &str, operator: &str, values: &[impl Display]) -> Self {
        self.filters.insert(
            field.to_owned(),
            (operator.to_owned(), values.iter().map(ToString::to_string).collect()),
        );
        self
    }

    pub fn get_operator(&self, field: &str) -> Option<&str> {
        self.filters.get(field).map(|(operator, _)| operator.as_str())
    }

    pub fn has_issue_id_filter(&self) -> bool {
        self.filters.get("issue_id").is_some_and(|(operator, _)| operator == "=")
    }

    /// Replaces the `.json` suffix of the path.
    pub fn with_format(self, format: &str) -> Self {
        Self { path_and_query: self.path_and_query.replacen(".json", &format!(".{format}"), 1), ..self }
    }

    /// Adds a filter whose operator takes no value.
    pub fn with_unary_filter(self, field: &str, operator: &str) -> Self {
        self.with_filter(field, operator, &[""; 0])
    }

    /// Sends `ids` as one comma-separated value, because Redmine reads only the first value of an issue id filter.
    pub fn with_id_filter(self, field: &str, ids: &[u64]) -> Self {
        self.with_filter(field, "=", &[ids.iter().map(u64::to_string).collect::<Vec<_>>().join(",")])
    }

    pub fn get_path(&self) -> &str {
        self.path_and_query.split('?').next().unwrap_or_default()
    }

    /// Expresses `project_scope` as parameters and filters.
    pub(super) fn with_project_filter(&self) -> Self {
        match &self.project_scope {
            ProjectScope::All => self.clone(),
            ProjectScope::Project(id) => self.clone().with_filter("project_id", "=", &[id]),
            ProjectScope::Subtree(id) => {
                self.clone().with_param("project_id", id).with_unary_filter("subproject_id", "*")
            }
            ProjectScope::Ids(ids) => self.clone().with_filter("project_id", "=", ids),
        }
    }

    /// Uses the long filter syntax, because the short syntax infers the operator from the value's first characters.
    pub fn build_path_and_query(&self) -> String {
        let mut target = self.with_project_filter();
        for (field, (operator, values)) in std::mem::take(&mut target.filters) {
            target = target.with_param("f[]", &field).with_param(&format!("op[{field}]"), operator);
            for value in values {
                target = target.with_param(&format!("v[{field}][]"), value);
            }
        }
        target.path_and_query
    }
}

/// The content of a file to upload.
pub enum UploadContent {
    OnDisk(File),
    InMemory(Vec<u8>),
}

pub enum RequestBody<'a> {
    Empty,
    Json(Vec<u8>),
    /// The content to stream, and its length in bytes.
    Upload(&'a UploadContent, u64),
}

pub struct HttpRequest<'a> {
    pub method: Method,
    pub target: RequestTarget,
    pub body: RequestBody<'a>,
    /// A file and the expected length in bytes. A successful response is streamed to the file instead of into memory.
    pub output_file: Option<(&'a File, u64)>,
}

impl HttpRequest<'_> {
    pub fn new(method: Method, target: RequestTarget) -> Self {
        Self { method, target, body: RequestBody::Empty, output_file: None }
    }

    pub fn from_json(method: Method, path: impl Into<String>, body: &Value) -> Self {
        Self {
            body: RequestBody::Json(body.to_string().into_bytes()),
            ..Self::new(method, RequestTarget::new(path))
        }
    }

    /// Records this request's endpoint in `error`.
    pub fn attach_endpoint(&self, mut error: Error) -> Error {
        error.endpoint = Some(self.format_endpoint());
        error
    }

    /// For logs and errors. The query string is omitted, because it contains search terms.
    pub fn format_endpoint(&self) -> String {
        format!("{} {}", self.method, self.target.get_path())
    }
}
