//! Validates request ids, and recovers the id of a frame that cannot be parsed.

use serde::Deserializer as _;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::{Map, Value};

use crate::util::text::strip_bom;

pub fn is_valid_id(id: &Value) -> bool {
    id.is_string() || id.as_number().is_some_and(|number| !number.as_str().contains(['.', 'e', 'E']))
}

/// `text` is a frame that is malformed, truncated or nested too deeply.
pub fn recover_request_id(text: &str) -> Option<Value> {
    let text = strip_bom(text);
    find_id_before_error(text).or_else(|| find_trailing_id(text)).filter(is_valid_id)
}

fn find_id_before_error(text: &str) -> Option<Value> {
    let mut id = None;
    // Parsing fails at the syntax error, but `id` keeps a value that precedes it.
    let _ = serde_json::Deserializer::from_str(text).deserialize_map(RequestIdVisitor(&mut id));
    id
}

/// Some clients send `id` last. An `id` inside the arguments is followed by several closing braces,
/// so the suffix that starts there does not parse.
fn find_trailing_id(text: &str) -> Option<Value> {
    let (prefix, suffix) = text.split_at(text.rfind("\"id\"")?);
    let mut envelope: Map<String, Value> = serde_json::from_str(&format!("{{{suffix}")).ok()?;
    // A frame that is truncated inside its arguments can also end with a single brace.
    let follows_params = prefix.trim_end().trim_end_matches(',').trim_end().ends_with('}');
    let is_top_level = follows_params || text.rfind("\"jsonrpc\"") > text.rfind("\"params\"");
    if is_top_level { envelope.shift_remove("id") } else { None }
}

struct RequestIdVisitor<'a>(&'a mut Option<Value>);

impl<'de> Visitor<'de> for RequestIdVisitor<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a request")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut entries: M) -> Result<(), M::Error> {
        while let Some(key) = entries.next_key::<String>()? {
            if key == "id" {
                *self.0 = Some(entries.next_value()?);
            } else {
                entries.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
