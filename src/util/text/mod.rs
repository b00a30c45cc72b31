//! Normalization, fuzzy matching and truncation of text.

pub mod alias_lookup;
pub mod edits;
pub mod encoding;
pub mod excerpts;
pub mod truncation_check;

use unicode_normalization::{UnicodeNormalization, is_nfkc};

use crate::util::secret::mask_secrets;

/// Bounds the cost of computing an edit distance to user input.
const MAX_COMPARED_BYTES: usize = 200;

/// Applies NFKC: Latin letters, digits and spaces become half-width, and kana become full-width and composed.
pub fn normalize_width(text: &str) -> String {
    if text.is_ascii() {
        return text.to_owned();
    }
    let normalized: String = if is_nfkc(text) { text.to_owned() } else { text.nfkc().collect() };
    // Japanese input methods produce U+2212 for a hyphen, and the wave dash has two code points.
    normalized.replace('\u{2212}', "-").replace('\u{301c}', "~")
}

/// Normalizes case, character width and surrounding whitespace, for comparing names.
pub fn normalize_text(text: &str) -> String {
    normalize_width(text.trim()).to_lowercase()
}

/// Normalizes a key for comparison, so that `returnContent`, `return_content` and `return-content` are equal.
pub fn normalize_key(key: &str) -> String {
    normalize_text(key).replace(['_', '-', ' '], "")
}

/// Splits at ASCII and Japanese commas, and skips empty items.
pub fn split_list(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', '，', '、']).map(str::trim).filter(|item| !item.is_empty())
}

pub fn parse_boolean(text: &str) -> Option<bool> {
    match normalize_text(text).as_str() {
        "true" | "yes" | "on" | "1" | "はい" => Some(true),
        "false" | "no" | "off" | "0" | "いいえ" => Some(false),
        _ => None,
    }
}

/// Detects an ambiguous number: `1,500` can mean 1500 or 1.5.
pub fn may_have_thousands_comma(number: &str) -> bool {
    number
        .split_once(',')
        .is_some_and(|(_, suffix)| suffix.bytes().take_while(u8::is_ascii_digit).count() == 3)
}

pub fn strip_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

/// Ignores the differences that Redmine normalizes: line endings and surrounding whitespace.
pub fn are_texts_equivalent(a: &str, b: &str) -> bool {
    normalize_line_endings(a.trim()) == normalize_line_endings(b.trim())
}

fn normalize_line_endings(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Returns the Levenshtein distance of the normalized texts, or 0 if one contains the other.
pub fn compute_fuzzy_match_distance(input: &str, candidate: &str) -> usize {
    let input = normalize_key(&truncate_with_ellipsis(input, MAX_COMPARED_BYTES));
    let candidate = normalize_key(candidate);
    if candidate.contains(&input) || contains_significant_substring(&input, &candidate) {
        return 0;
    }
    strsim::levenshtein(&input, &candidate)
}

/// Sums the distance from each word of `input` to the nearest word of `candidate`.
/// This suits names of which `input` may contain only some words, in any order.
pub fn compute_word_match_distance(input: &str, candidate: &str) -> usize {
    let mut total_distance = 0;
    for input_word in input.split_whitespace().take(10) {
        let candidate_words = candidate.split_whitespace().chain([candidate]);
        total_distance +=
            candidate_words.map(|word| compute_fuzzy_match_distance(input_word, word)).min().unwrap_or(0);
    }
    total_distance
}

/// Returns whether `input` is a likely typo of `name`, or one contains the other.
fn is_similar_name(input: &str, name: &str) -> bool {
    let input = normalize_key(&truncate_with_ellipsis(input, MAX_COMPARED_BYTES));
    let name = normalize_key(name);
    contains_significant_substring(&name, &input)
        || contains_significant_substring(&input, &name)
        || is_likely_typo(&input, &name)
        || name.strip_suffix("id").is_some_and(|stem| is_likely_typo(&input, stem))
}

fn contains_significant_substring(text: &str, substring: &str) -> bool {
    substring.len() > 3 && text.contains(substring)
}

fn is_likely_typo(input: &str, name: &str) -> bool {
    strsim::osa_distance(input, name) <= input.chars().count().div_ceil(5)
}

/// Formats a message such as `Unknown flag "x". Did you mean "y"?`
pub fn format_unknown_name_error<'a>(
    kind: &str,
    input: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> String {
    let nearest = candidates
        .into_iter()
        .filter(|name| is_similar_name(input, name))
        .min_by_key(|name| (compute_fuzzy_match_distance(input, name), name.len().abs_diff(input.len())));
    let hint = nearest.map(|name| format!(" Did you mean \"{name}\"?")).unwrap_or_default();
    format!("Unknown {kind} \"{}\".{hint}", truncate_with_ellipsis(input, 80))
}

/// Returns the longest prefix of `text` that takes at most `max_bytes` when escaped as a JSON string.
pub fn truncate_to_json_escaped_bytes(text: &str, max_bytes: usize) -> &str {
    let mut escaped_bytes = 0;
    for (offset, character) in text.char_indices() {
        escaped_bytes += match character {
            '"' | '\\' | '\n' | '\r' | '\t' => 2,
            '\0'..='\u{1f}' => 6,
            _ => character.len_utf8(),
        };
        if escaped_bytes > max_bytes {
            return &text[..offset];
        }
    }
    text
}

/// Masks credentials, applies `truncate_to_json_escaped_bytes`, and appends an ellipsis if the text was truncated.
pub fn truncate_with_ellipsis(text: &str, max_bytes: usize) -> String {
    let text = mask_secrets(text);
    let prefix = truncate_to_json_escaped_bytes(&text, max_bytes);
    if prefix.len() == text.len() { prefix.to_owned() } else { format!("{prefix}…") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalize_text_ignores_case_and_width() {
        assert_eq!(normalize_text("　Ｉｎ　ＰＲＯＧＲＥＳＳ "), "in progress");
        assert_eq!(normalize_text("ﾊﾞｸﾞ ｻﾎﾟｰﾄ ｳﾞｧﾝ"), "バグ サポート ヴァン");
        assert_eq!(normalize_text("ÉЖ漢字 −3"), "éж漢字 -3");
        assert_eq!(normalize_text("ハ\u{3099}ク\u{3099}"), "バグ");
    }

    #[test]
    fn format_unknown_name_error_suggests_only_similar_names() {
        assert!(["due_dat", "stauts_id", "ntoes", "status", "notes_text"].into_iter().all(has_suggestion));
        assert!(!["dry_run", "delete", "to", "votes_up"].into_iter().any(has_suggestion));
    }

    fn has_suggestion(input: &str) -> bool {
        format_unknown_name_error("argument", input, ["due_date", "status_id", "notes"])
            .contains("Did you mean")
    }

    #[test]
    fn truncate_to_bytes_counts_json_bytes_and_respects_char_boundaries() {
        assert_eq!(truncate_to_json_escaped_bytes("あいう", 7), "あい");
        assert_eq!(truncate_to_json_escaped_bytes("\"\"\"", 4), "\"\"");
    }
}
