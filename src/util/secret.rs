//! Credentials that cannot be printed, and masking that removes them from all output.

use std::borrow::Cow;
use std::sync::{PoisonError, RwLock};

use serde_json::Value;

use super::sort::IndirectSort;

/// Distinct from ordinary text, so that a write that contains it can be rejected.
pub const MASK: &str = "***credential***";
/// Masking a shorter value would corrupt ordinary words.
const MIN_SECRET_BYTES: usize = 8;
const MIN_TOKEN_BYTES: usize = 20;

/// Sorted by descending length, because one secret may contain another.
static REGISTERED_SECRETS: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// Has no `Display`, `Debug` or `Serialize`.
#[derive(Clone, PartialEq)]
pub struct Secret(String);

impl Secret {
    pub fn new(value: String) -> Self {
        Self(value)
    }

    /// Only for the transport, which sends the value in a header.
    pub fn expose_secret(&self) -> &str {
        &self.0
    }
}

/// Makes `mask_secrets` replace `value`, in both its literal and its JSON-escaped form.
pub fn register_secret(value: &str) {
    if value.len() >= MIN_SECRET_BYTES {
        let quoted = Value::from(value).to_string();
        let mut secrets = REGISTERED_SECRETS.write().unwrap_or_else(PoisonError::into_inner);
        secrets.extend([quoted[1..quoted.len() - 1].to_owned(), value.to_owned()]);
        secrets.sort_indirectly_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets.dedup();
    }
}

/// Replaces registered credentials, which may have been pasted into an issue or echoed by a gateway.
/// Text must be masked before it is truncated, or a prefix of a credential could remain.
pub fn mask_secrets(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    for secret in REGISTERED_SECRETS.read().unwrap_or_else(PoisonError::into_inner).iter() {
        if text.contains(secret) {
            text = text.replace(secret, MASK).into();
        }
    }
    text
}

/// Only strings and keys are masked, so the JSON stays valid.
pub fn mask_json(value: &mut Value) {
    match value {
        Value::String(text) => {
            if let Cow::Owned(masked) = mask_secrets(text) {
                *text = masked;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(mask_json),
        Value::Object(entries) => {
            if entries.keys().any(|key| mask_secrets(key) != key.as_str()) {
                *entries = std::mem::take(entries)
                    .into_iter()
                    .map(|(key, value)| (mask_secrets(&key).into_owned(), value))
                    .collect();
            }
            entries.values_mut().for_each(mask_json);
        }
        _ => {}
    }
}

/// Restores the credential in `span`, which was copied from a masked tool output, so that it matches `text`.
pub fn unmask_span(span: &str, text: &str) -> String {
    if !span.contains(MASK) {
        return span.to_owned();
    }
    let secrets = REGISTERED_SECRETS.read().unwrap_or_else(PoisonError::into_inner);
    let mut candidates = secrets.iter().map(|secret| span.replace(MASK, secret));
    candidates.find(|candidate| text.contains(candidate)).unwrap_or_else(|| span.to_owned())
}

/// Unlike natural words, keys and tokens are long and contain digits.
pub fn is_probable_token(word: &str) -> bool {
    word.len() >= MIN_TOKEN_BYTES && word.contains(|character: char| character.is_ascii_digit())
}

/// For a message that may quote an unregistered credential, such as one passed in the wrong argument.
pub fn mask_probable_tokens(message: &str) -> String {
    let runs = message.as_bytes().chunk_by(|a, b| a.is_ascii_alphanumeric() == b.is_ascii_alphanumeric());
    let mut masked = String::with_capacity(message.len());
    for run in runs.map(String::from_utf8_lossy) {
        let is_token =
            run.starts_with(|character: char| character.is_ascii_alphanumeric()) && is_probable_token(&run);
        masked += if is_token { MASK } else { &run };
    }
    masked
}
