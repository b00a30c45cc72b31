//! Fetches an export and parses it into rows.

use csv::{ReaderBuilder, StringRecord};

use crate::redmine::http::HttpRequest;
use crate::redmine::{Method, RedmineClient, RequestTarget};
use crate::util::error::{ErrorCategory, Result};

/// The delimiter depends on the account's language.
const CSV_DELIMITERS: [u8; 3] = *b",;.";

/// Returns `None` if Redmine rejects the export, or if its column count differs from that of `column_names`.
pub fn fetch_csv_rows(
    redmine: RedmineClient,
    target: &RequestTarget,
    column_names: &[String],
) -> Result<Option<Vec<StringRecord>>> {
    // Without `set_filter`, a default query may apply.
    let mut target =
        target.clone().with_format("csv").with_param("set_filter", 1).with_param("encoding", "UTF-8");
    for name in column_names {
        target = target.with_param("c[]", name);
    }
    match redmine.fetch_response_without_backoff(&HttpRequest::new(Method::GET, target)) {
        Ok(response) if response.is_html() => Ok(None),
        Ok(response) => Ok(CSV_DELIMITERS
            .into_iter()
            .find_map(|delimiter| parse_csv_rows(&response.body, delimiter, column_names.len()))),
        Err(error) if error.category == ErrorCategory::Timeout => Err(error),
        Err(_) => Ok(None),
    }
}

fn parse_csv_rows(body: &[u8], delimiter: u8, column_count: usize) -> Option<Vec<StringRecord>> {
    let mut reader = ReaderBuilder::new().delimiter(delimiter).from_reader(body);
    // A truncated body may still parse.
    if reader.headers().ok()?.len() != column_count || !body.ends_with(b"\n") {
        return None;
    }
    reader.records().collect::<Result<_, _>>().ok()
}

/// Accepts a decimal point or a decimal comma.
pub fn parse_hours_cell(cell: &str) -> Option<f64> {
    cell.replace(',', ".").parse().ok()
}
