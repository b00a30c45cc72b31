//! Diagnoses a 500 that is caused by a character that the database rejects: NUL, or one with four bytes in UTF-8.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::request::{HttpRequest, Method, RequestBody, RequestTarget};
use crate::redmine::RedmineClient;
use crate::util::error::{Error, ErrorCategory};

struct CharacterOccurrence {
    character: char,
    parameter: String,
}

impl RedmineClient<'_> {
    /// Returns the error for a `request` that received a 500, if a probe shows that Redmine fails on one of its characters.
    /// The status alone proves nothing, since most sites accept four-byte characters.
    pub(in crate::redmine) fn probe_for_unsupported_character(self, request: &HttpRequest) -> Option<Error> {
        let occurrences = find_occurrences(request);
        let rejected =
            occurrences.iter().find(|occurrence| self.probe_character(occurrence.character) == Some(500))?;
        if self.probe_character('a') != Some(200) {
            return None;
        }
        let message = format!("{} Remove the character.", rejected.format_message("cannot process"));
        // Not 422: callers treat that as Redmine's validation, and resend the other fields.
        let error = ErrorCategory::Validation.build_error(message).with_code(400);
        Some(
            error
                .add_detail("parameter", &rejected.parameter)
                .add_detail("character", rejected.format_code_point()),
        )
    }

    /// Returns the status of a GET that passes `character` to the database and matches no issue.
    fn probe_character(self, character: char) -> Option<u16> {
        // Ruby's `strip` would remove a NUL at either end.
        let text = format!("a{character}a");
        let target = RequestTarget::new("/issues.json")
            .with_param("f[]", "")
            .with_id_filter("issue_id", &[0])
            .with_filter("subject", "~", &[text]);
        let response = self
            .execute_request(&HttpRequest::new(Method::GET, target), self.call.get_remaining_time())
            .ok()?;
        Some(response.status)
    }
}

/// Adds the possible cause to a 500 that the probe did not explain: a database may reject a character only in writes.
pub fn add_character_hint(request: &HttpRequest, error: Error) -> Error {
    if error.code == 500
        && let Some(occurrence) = find_occurrences(request).first()
    {
        let message = format!("{} {}", error.message, occurrence.format_message("may be unable to process"));
        return error.with_message(message);
    }
    error
}

impl CharacterOccurrence {
    fn format_code_point(&self) -> String {
        format!("U+{:04X}", u32::from(self.character))
    }

    fn format_message(&self, verb: &str) -> String {
        let (name, reason) = match self.character {
            '\0' => ("NUL".to_owned(), "PostgreSQL does not support NUL in text"),
            other => (other.to_string(), "MySQL's utf8mb3 does not support 4-byte characters"),
        };
        format!(
            "`{}` contains the character {} ({name}), which this Redmine's database {verb}: {reason}.",
            self.parameter,
            self.format_code_point()
        )
    }
}

/// Returns the first NUL and the first four-byte character in `request`.
fn find_occurrences(request: &HttpRequest) -> Vec<CharacterOccurrence> {
    let parameters = list_parameters(request);
    let nul = find_first_occurrence(&parameters, |character| *character == '\0');
    let four_byte = find_first_occurrence(&parameters, |character| character.len_utf8() == 4);
    nul.into_iter().chain(four_byte).collect()
}

fn find_first_occurrence(
    parameters: &[(String, String)],
    is_match: fn(&char) -> bool,
) -> Option<CharacterOccurrence> {
    parameters.iter().find_map(|(name, text)| {
        Some(CharacterOccurrence { character: text.chars().find(is_match)?, parameter: name.clone() })
    })
}

/// Returns the name and value of each string in the path, the query and the JSON body.
fn list_parameters(request: &HttpRequest) -> Vec<(String, String)> {
    let path_and_query = request.target.build_path_and_query();
    let (path, query) = path_and_query.split_once('?').unwrap_or((&path_and_query, ""));
    let path_name = if path.contains("/wiki/") { "title" } else { "path" };
    let mut parameters = vec![(path_name.to_owned(), decode_component(path))];
    for (name, value) in query.split('&').filter_map(|pair| pair.split_once('=')) {
        let name = decode_component(name);
        let name = match name.as_str() {
            "q" | "v[notes][]" => "query",
            name => name.strip_prefix("v[").and_then(|name| name.strip_suffix("][]")).unwrap_or(name),
        };
        parameters.push((name.to_owned(), decode_component(value)));
    }
    if let RequestBody::Json(bytes) = &request.body
        && let Ok(body) = serde_json::from_slice(bytes)
    {
        collect_strings("body", &body, &mut parameters);
    }
    parameters
}

fn collect_strings(name: &str, value: &Value, parameters: &mut Vec<(String, String)>) {
    match value {
        Value::String(text) => parameters.push((name.to_owned(), text.clone())),
        Value::Array(items) => items.iter().for_each(|item| collect_strings(name, item, parameters)),
        Value::Object(entries) => {
            for (key, entry) in entries {
                match entries.get("id") {
                    Some(id) if name == "custom_fields" => {
                        collect_strings(&format!("cf_{id}"), entry, parameters)
                    }
                    _ => collect_strings(key, entry, parameters),
                }
            }
        }
        _ => {}
    }
}

fn decode_component(encoded: &str) -> String {
    percent_decode_str(encoded).decode_utf8_lossy().into_owned()
}
