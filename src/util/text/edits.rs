//! Find-and-replace in a user's text.

use std::ops::Range;

use aho_corasick::automaton::Automaton;
use aho_corasick::nfa::noncontiguous::NFA;

use super::truncate_with_ellipsis;
use crate::util::error::{Error, Result, build_validation_error};
use crate::util::secret::unmask_span;
use crate::util::sort::IndirectSort;

#[derive(Clone)]
pub struct TextEdit {
    pub find: String,
    pub replace: String,
}

/// Replaces the single occurrence of each edit's `find`, leaving all other bytes unchanged.
/// Independent edits share one pass over `text`. An edit that depends on an earlier one starts a new pass.
pub fn apply_edits(text: &str, edits: &[TextEdit]) -> Result<String> {
    let mut text = text.to_owned();
    let mut applied_count = 0;
    let mut batch_size = edits.len();
    while applied_count < edits.len() {
        // Models send LF and browsers store CRLF, so matching uses LF and the offsets are mapped back.
        let lf_text = text.replace("\r\n", "\n");
        let batch = &edits[applied_count..edits.len().min(applied_count + batch_size)];
        let patterns: Vec<String> =
            batch.iter().map(|edit| unmask_span(&edit.find.replace("\r\n", "\n"), &lf_text)).collect();
        let spans = find_unique_spans(&lf_text, &patterns)
            .map_err(|error| error.add_context(format_args!("Edit {}", applied_count + 1)))?;
        applied_count += spans.len();
        batch_size = 2 * spans.len();
        text = replace_spans(&text, spans.into_iter().zip(batch).collect());
    }
    Ok(text)
}

/// Returns the spans of the longest prefix of `patterns` that occur exactly once and do not overlap.
/// Fails if the first pattern does not qualify.
fn find_unique_spans(text: &str, patterns: &[String]) -> Result<Vec<Range<usize>>> {
    let patterns = &patterns[..patterns.iter().take_while(|pattern| !pattern.is_empty()).count()];
    if patterns.is_empty() {
        return Err(build_validation_error("`find` is empty. Give the text to replace."));
    }
    let mut occurrences: Vec<Option<Range<usize>>> = vec![None; patterns.len()];
    let searcher = NFA::new(patterns).map_err(build_search_error)?;
    for occurrence in searcher.try_find_overlapping_iter(text.into()).map_err(build_search_error)? {
        let index = occurrence.pattern().as_usize();
        if occurrences[index].replace(occurrence.range()).is_none() {
            continue;
        }
        if index == 0 {
            return Err(build_match_error(
                &patterns[0],
                "occurs more than once",
                "Add surrounding text to `find`.",
            ));
        }
        return find_unique_spans(text, &patterns[..index]);
    }
    let mut is_covered = vec![false; text.len()];
    let mut spans = Vec::new();
    for span in occurrences.into_iter().map_while(|span| span) {
        if is_covered[span.clone()].contains(&true) {
            break;
        }
        is_covered[span.clone()].fill(true);
        spans.push(span);
    }
    if spans.is_empty() {
        let hint = "Read the text again and copy the span exactly.";
        return Err(build_match_error(&patterns[0], "is not in the text", hint));
    }
    Ok(spans)
}

fn build_match_error(pattern: &str, reason: &str, hint: &str) -> Error {
    let pattern = truncate_with_ellipsis(pattern, 120);
    build_validation_error(format!("`find` \"{pattern}\" {reason}, so nothing was written. {hint}"))
}

fn build_search_error(error: impl std::fmt::Display) -> Error {
    build_validation_error(format!("Cannot search for the `find` values of `edits`: {error}."))
}

/// The spans in `edits` count a CRLF as one byte.
fn replace_spans(text: &str, mut edits: Vec<(Range<usize>, &TextEdit)>) -> String {
    let crlf_offsets: Vec<usize> =
        text.match_indices("\r\n").enumerate().map(|(index, (offset, _))| offset - index).collect();
    edits.sort_indirectly_by_key(|(span, _)| span.start);
    let mut new_text = String::with_capacity(text.len());
    let mut copy_start = 0;
    for (span, edit) in edits {
        let replacement = edit.replace.replace("\r\n", "\n");
        new_text += &text[copy_start..convert_lf_to_crlf_offset(span.start, &crlf_offsets)];
        new_text += &if crlf_offsets.is_empty() { replacement } else { replacement.replace('\n', "\r\n") };
        copy_start = convert_lf_to_crlf_offset(span.end, &crlf_offsets);
    }
    new_text + &text[copy_start..]
}

/// `lf_offset` and `crlf_offsets` count a CRLF as one byte. The result counts it as two.
fn convert_lf_to_crlf_offset(lf_offset: usize, crlf_offsets: &[usize]) -> usize {
    lf_offset + crlf_offsets.partition_point(|&offset| offset < lf_offset)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply_single_edit(text: &str, find: &str, replace: &str) -> Result<String> {
        apply_edits(text, &[TextEdit { find: find.into(), replace: replace.into() }])
    }

    #[test]
    fn apply_edits_matches_lf_against_crlf_and_preserves_other_bytes() {
        assert_eq!(apply_single_edit("a\r\nb\r\nc\nd", "b\nc", "x\ny").unwrap(), "a\r\nx\r\ny\nd");
        assert_eq!(apply_single_edit("a\r\nb\r\n", "\nb", "").unwrap(), "a\r\n");
        assert_eq!(apply_single_edit("a\r\nb", "a", "あ").unwrap(), "あ\r\nb");
    }

    #[test]
    fn apply_edits_matches_the_result_of_earlier_edits() {
        let edits = [("c", "C"), ("a x", "A"), ("x", "y"), ("y C", "z"), ("b", "B")];
        let edits = edits.map(|(find, replace)| TextEdit { find: find.into(), replace: replace.into() });
        assert_eq!(apply_edits("a x b x c", &edits).unwrap(), "A B z");
        assert!(apply_edits("a x b c", &edits).unwrap_err().message.starts_with("Edit 3"));
    }

    #[test]
    fn apply_edits_fails_unless_find_matches_exactly_once() {
        assert!(apply_single_edit("abc", "x", "").unwrap_err().message.contains("not in the text"));
        assert!(apply_single_edit("aaa", "aa", "").unwrap_err().message.contains("more than once"));
    }
}
