//! Tokenizes an HTML page.

use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};

pub fn tokenize_html(html: &str) -> impl Iterator<Item = Token> {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    Tokenizer::new_with_emitter(html, emitter).flatten()
}

/// Returns an empty string if the attribute is missing.
pub fn get_attribute(tag: &StartTag<()>, name: &str) -> String {
    tag.attributes
        .get(name.as_bytes())
        .map(|value| String::from_utf8_lossy(value).into_owned())
        .unwrap_or_default()
}
