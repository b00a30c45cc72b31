//! JSON processed as text, because the tree of a large document takes a hundred times its size in memory.

use std::borrow::Cow;
use std::collections::VecDeque;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::limits::MAX_DOCUMENT_BYTES;
use crate::util::error::{Error, Result, build_validation_error};

/// Below serde_json's limit of 128, so that every stored document can be parsed and embedded in a tool output.
pub const MAX_NESTING_DEPTH: usize = 100;

pub fn parse_json<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text)
        .map_err(|error| build_validation_error(format!("A .json document must be valid JSON: {error}.")))
}

/// A JSON value that remains unparsed text until one of its children is accessed.
#[derive(Clone)]
pub enum LazyJsonNode<'a> {
    Raw(&'a str),
    Parsed(Box<LazyJsonContainer<'a>>),
}

#[derive(Clone)]
pub enum LazyJsonContainer<'a> {
    Array(VecDeque<LazyJsonNode<'a>>),
    Object(JsonMembers<'a>),
}

pub type JsonMembers<'a> = IndexMap<Box<str>, JsonMember<'a>>;

/// `None` marks a removed member, which avoids shifting the members after it.
#[derive(Clone)]
pub struct JsonMember<'a>(pub Option<LazyJsonNode<'a>>);

impl<'de> Deserialize<'de> for LazyJsonNode<'de> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(|raw| Self::Raw(raw.get()))
    }
}

impl<'de> Deserialize<'de> for JsonMember<'de> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        LazyJsonNode::deserialize(deserializer).map(|node| Self(Some(node)))
    }
}

impl<'a> LazyJsonNode<'a> {
    /// Parses one level of an array or object. Returns `None` for a scalar.
    pub fn parse_container(&mut self) -> Option<&mut LazyJsonContainer<'a>> {
        if let Self::Raw(text) = *self {
            let container = match text.as_bytes().first()? {
                b'[' => {
                    // The items are counted first, because each reallocation would raise peak memory.
                    let mut items = VecDeque::with_capacity(parse_json::<Vec<IgnoredAny>>(text).ok()?.len());
                    Deserialize::deserialize_in_place(
                        &mut serde_json::Deserializer::from_str(text),
                        &mut items,
                    )
                    .ok()?;
                    LazyJsonContainer::Array(items)
                }
                b'{' => LazyJsonContainer::Object(parse_json(text).ok()?),
                _ => return None,
            };
            *self = Self::Parsed(container.into());
        }
        match self {
            Self::Parsed(container) => Some(container),
            Self::Raw(_) => None,
        }
    }

    pub fn get_members_mut(&mut self) -> Option<&mut JsonMembers<'a>> {
        match self.parse_container()? {
            LazyJsonContainer::Object(members) => Some(members),
            LazyJsonContainer::Array(_) => None,
        }
    }

    pub fn get_member_mut(&mut self, key: &str) -> Option<&mut Self> {
        self.get_members_mut()?.get_mut(key)?.0.as_mut()
    }

    /// Serializes the node. Its whitespace is unspecified.
    pub fn to_json_text(&self) -> Cow<'a, str> {
        if let Self::Raw(text) = self {
            return Cow::Borrowed(text);
        }
        let mut text = String::new();
        self.write_json(&mut text);
        text.into()
    }

    fn write_json(&self, output: &mut String) {
        let container = match self {
            Self::Raw(text) => return output.push_str(text),
            Self::Parsed(container) => container,
        };
        match &**container {
            LazyJsonContainer::Array(items) => {
                output.push('[');
                for (index, item) in items.iter().enumerate() {
                    if index > 0 {
                        output.push(',');
                    }
                    item.write_json(output);
                }
                output.push(']');
            }
            LazyJsonContainer::Object(members) => {
                output.push('{');
                let present = members.iter().filter_map(|(key, member)| Some((key, member.0.as_ref()?)));
                for (index, (key, value)) in present.enumerate() {
                    if index > 0 {
                        output.push(',');
                    }
                    output.extend([&quote_string(key), ":"]);
                    value.write_json(output);
                }
                output.push('}');
            }
        }
    }
}

pub fn quote_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Splits valid JSON into punctuation, strings, numbers and literals.
fn iter_tokens(json: &str) -> impl Iterator<Item = &str> {
    let mut rest = json;
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let length = match rest.as_bytes().first()? {
            b'{' | b'}' | b'[' | b']' | b',' | b':' => 1,
            b'"' => rest.match_indices('"').skip(1).find(|&(index, _)| !is_escaped(rest, index))?.0 + 1,
            _ => rest.bytes().take_while(|byte| !b",]} \t\r\n".contains(byte)).count(),
        };
        let token;
        (token, rest) = rest.split_at(length);
        Some(token)
    })
}

fn is_escaped(text: &str, index: usize) -> bool {
    text[..index].bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1
}

pub fn compute_nesting_depth(json: &str) -> usize {
    let mut depth = 0;
    let mut max_depth = 0;
    for token in iter_tokens(json) {
        match token {
            "{" | "[" => depth += 1,
            "}" | "]" => depth -= 1,
            _ => {}
        }
        max_depth = max_depth.max(depth);
    }
    max_depth
}

pub fn build_nesting_error() -> Error {
    build_validation_error(format!("A document may be nested at most {MAX_NESTING_DEPTH} levels deep."))
}

/// Rejects JSON that could not be embedded in a tool output.
pub fn parse_and_validate_json(json: &str) -> Result<LazyJsonNode<'_>> {
    let node = parse_json(json)?;
    if compute_nesting_depth(json) > MAX_NESTING_DEPTH {
        return Err(build_nesting_error());
    }
    // serde_json detects a lone surrogate only when it decodes the string.
    iter_tokens(json)
        .filter(|token| token.contains("\\u"))
        .try_for_each(|token| parse_json::<String>(token).map(drop))?;
    Ok(node)
}

/// Some tools save Japanese as `\uXXXX`.
fn minimize_escapes(token: &str) -> Cow<'_, str> {
    if token.contains('\\')
        && let Ok(text) = parse_json::<String>(token)
    {
        return quote_string(&text).into();
    }
    token.into()
}

pub fn format_compact_json(json: &str) -> String {
    iter_tokens(json).map(minimize_escapes).collect()
}

/// Indents by two spaces. Falls back to the compact format if the result would exceed `MAX_DOCUMENT_BYTES`.
pub fn format_pretty_json(json: &str, line_ending: &str) -> String {
    let mut output = String::new();
    let mut depth = 0;
    let mut previous = "";
    for token in iter_tokens(json) {
        let follows_opening = matches!(previous, "{" | "[");
        let is_closing = matches!(token, "}" | "]");
        depth = depth + usize::from(follows_opening) - usize::from(is_closing);
        if previous == "," || follows_opening != is_closing {
            output += line_ending;
            output.extend(std::iter::repeat_n("  ", depth));
        }
        output.extend([&*minimize_escapes(token), if token == ":" { " " } else { "" }]);
        if output.len() + line_ending.len() > MAX_DOCUMENT_BYTES {
            drop(output);
            return format_compact_json(json);
        }
        previous = token;
    }
    output
}

/// Returns the string and number values of `json`, one per line, without the keys.
pub fn extract_strings_and_numbers(json: &str) -> String {
    let mut output = String::with_capacity(json.len());
    let mut tokens = iter_tokens(json).peekable();
    while let Some(token) = tokens.next() {
        match token.as_bytes()[0] {
            b'"' if tokens.peek() == Some(&":") => continue,
            b'"' if token.contains('\\') => output += &parse_json::<String>(token).unwrap_or_default(),
            b'"' => output += &token[1..token.len() - 1],
            b'-' | b'0'..=b'9' => output += token,
            _ => continue,
        }
        output.push('\n');
    }
    output
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNFORMATTED_JSON: &str =
        r#" {"a" : [ ], "b\"":{ },"c":[1.50, {"d":null,"e":"\u8a8d\\"},[[true]]],"":"x:\n"} "#;

    #[test]
    fn format_json_matches_serde_json_output() {
        let value: serde_json::Value = parse_json(UNFORMATTED_JSON).unwrap();
        assert_eq!(
            (format_pretty_json(UNFORMATTED_JSON, "\n"), format_compact_json(UNFORMATTED_JSON)),
            (format!("{value:#}"), value.to_string())
        );
        assert_eq!(
            (compute_nesting_depth(UNFORMATTED_JSON), extract_strings_and_numbers(UNFORMATTED_JSON).as_str()),
            (4, "1.50\n認\\\nx:\n\n")
        );
        assert!(parse_and_validate_json(r#"["\ud800"]"#).is_err());
    }
}
