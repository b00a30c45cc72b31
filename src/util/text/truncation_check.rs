//! Detects a write whose new text is a truncated copy of the stored text, as a tool output displayed it.

use std::collections::HashMap;

use super::truncate_to_json_escaped_bytes;
use crate::util::error::{Result, build_validation_error};
use crate::util::secret::mask_secrets;

/// The number of characters that is assumed to identify a position in a text.
const MATCH_WINDOW_CHARS: usize = 32;
/// The bytes at each end of the old text that are searched for in the new text, as n-grams of `NGRAM_BYTES`.
const BOUNDARY_SAMPLE_BYTES: usize = 2000;
const NGRAM_BYTES: usize = 8;

/// The byte limits that tool outputs apply to one kind of text.
#[derive(Clone, Copy)]
pub struct TruncationLimits {
    /// A longer text is returned in pages.
    pub max_unpaged_bytes: usize,
    /// The offsets at which other tool outputs truncate the text.
    pub truncation_offsets: &'static [usize],
}

impl TruncationLimits {
    /// Rejects `new_text` if it appears to be `old_text` without the parts that the caller has not read.
    pub fn require_untruncated_text(self, label: &str, old_text: &str, new_text: &str) -> Result<()> {
        if !self.is_truncated_copy(&mask_secrets(old_text), new_text) {
            return Ok(());
        }
        Err(build_validation_error(format!(
            "{label} has {} characters, and the new text of {} lacks its later parts, so nothing was written. \
             One tool output shows only a part. Change spans with edits, or give allow_shorter=true to drop the rest.",
            old_text.chars().count(),
            new_text.chars().count()
        )))
    }

    fn is_truncated_copy(self, old_text: &str, new_text: &str) -> bool {
        let texts = CompactTexts { old: remove_whitespace(old_text), new: remove_whitespace(new_text) };
        let first_page = truncate_to_json_escaped_bytes(old_text, self.max_unpaged_bytes);
        if first_page != old_text {
            return texts.is_missing_later_pages(remove_whitespace(first_page).len())
                || new_text.len() + self.max_unpaged_bytes < old_text.len();
        }
        self.truncation_offsets.iter().any(|&offset| {
            texts.is_truncated_after(&remove_whitespace(truncate_to_json_escaped_bytes(old_text, offset)))
        })
    }
}

/// The old and the new text, without whitespace.
struct CompactTexts {
    old: String,
    new: String,
}

impl CompactTexts {
    fn is_missing_later_pages(&self, first_page_bytes: usize) -> bool {
        let old_bytes = self.old.as_bytes();
        // The start must be unchanged, because a global replacement of a word also alters the end.
        let is_shortened = self.has_lost_occurrence(get_trailing_window(&self.old))
            && self.new.len() + MATCH_WINDOW_CHARS < self.old.len()
            && self.new.as_bytes().starts_with(&old_bytes[..first_page_bytes.min(BOUNDARY_SAMPLE_BYTES)]);
        let tail_start = first_page_bytes
            .saturating_sub(NGRAM_BYTES - 1)
            .max(old_bytes.len().saturating_sub(BOUNDARY_SAMPLE_BYTES));
        is_shortened || self.compute_missing_ratio(&old_bytes[tail_start..]) > 0.8
    }

    /// `displayed_prefix` is a prefix of `self.old`.
    fn is_truncated_after(&self, displayed_prefix: &str) -> bool {
        let continuation: String =
            self.old[displayed_prefix.len()..].chars().take(MATCH_WINDOW_CHARS / 4).collect();
        let displayed_end = get_trailing_window(displayed_prefix);
        !continuation.is_empty()
            && self.new.contains(displayed_end)
            && self.has_lost_occurrence(&format!("{displayed_end}{continuation}"))
            && self.has_lost_occurrence(get_trailing_window(&self.old))
    }

    /// Compares occurrence counts, because logs and tables are repetitive.
    fn has_lost_occurrence(&self, span: &str) -> bool {
        self.new.matches(span).count() < self.old.matches(span).count()
    }

    /// Returns the fraction of the n-grams in `sample`, a slice of `self.old`, that are missing from `self.new`.
    fn compute_missing_ratio(&self, sample: &[u8]) -> f64 {
        let mut surplus_by_ngram: HashMap<&[u8], isize> =
            sample.windows(NGRAM_BYTES).map(|ngram| (ngram, 0)).collect();
        for (text, increment) in [(&self.old, 1), (&self.new, -1)] {
            for ngram in text.as_bytes().windows(NGRAM_BYTES) {
                surplus_by_ngram.entry(ngram).and_modify(|surplus| *surplus += increment);
            }
        }
        let mut missing_count = 0;
        for ngram in sample.windows(NGRAM_BYTES) {
            if let Some(surplus) = surplus_by_ngram.get_mut(ngram)
                && *surplus > 0
            {
                *surplus -= 1;
                missing_count += 1;
            }
        }
        f64::from(missing_count) / sample.windows(NGRAM_BYTES).len().max(1) as f64
    }
}

/// Returns whether `new_text` is `old_text` as a row or report displays it: truncated, with an ellipsis.
pub fn is_truncated_with_ellipsis(old_text: &str, new_text: &str) -> bool {
    let old_text = remove_whitespace(&mask_secrets(old_text));
    let new_text = remove_whitespace(new_text);
    new_text.match_indices('…').any(|(offset, _)| {
        let displayed_end = get_trailing_window(&new_text[..offset]);
        displayed_end.chars().count() == MATCH_WINDOW_CHARS
            && old_text.contains(displayed_end)
            && !old_text.ends_with(displayed_end)
            && !old_text.contains(&format!("{displayed_end}…"))
            && !new_text.contains(get_trailing_window(&old_text))
    })
}

/// Whitespace is ignored in comparisons, because the caller may have reformatted the text.
fn remove_whitespace(text: &str) -> String {
    text.split_whitespace().collect()
}

fn get_trailing_window(text: &str) -> &str {
    &text[text.char_indices().rev().nth(MATCH_WINDOW_CHARS - 1).map_or(0, |(offset, _)| offset)..]
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: TruncationLimits = TruncationLimits { max_unpaged_bytes: 5000, truncation_offsets: &[600] };

    fn build_numbered_lines(count: usize) -> String {
        (0..count).map(|index| format!("手順 {index}: check the value.\r\n")).collect()
    }

    #[test]
    fn is_truncated_copy_detects_prefix_even_with_appended_text() {
        for old in [build_numbered_lines(1500), "filler\n".repeat(900), "x".repeat(6000)] {
            assert!(LIMITS.is_truncated_copy(&old, truncate_to_json_escaped_bytes(&old, old.len() - 100)));
            for bytes in [600, 5000] {
                let prefix = truncate_to_json_escaped_bytes(&old, bytes);
                assert!(LIMITS.is_truncated_copy(&old, prefix), "{bytes}");
                assert!(
                    LIMITS.is_truncated_copy(&old, &format!("{prefix}{}", "More. ".repeat(9000))),
                    "{bytes}"
                );
            }
        }
        assert!(LIMITS.is_truncated_copy(
            &build_numbered_lines(60),
            &format!("{}\nMore", truncate_to_json_escaped_bytes(&build_numbered_lines(60), 600))
        ));
    }

    #[test]
    fn is_truncated_copy_accepts_edited_full_text_and_replaced_short_text() {
        let old = build_numbered_lines(1500);
        let edited = old.replace("\r\n", "\n").replace("手順 700: check the value.", "") + "One more.";
        assert!(!LIMITS.is_truncated_copy(&old, &edited));
        assert!(
            !LIMITS.is_truncated_copy(&old, &old.replace("1499: check the value.", "1499: done.\nOne more."))
        );
        assert!(!LIMITS.is_truncated_copy(&old, &old.replace("check", "test")));
        assert!(!LIMITS.is_truncated_copy(&build_numbered_lines(60), "Something else"));
        assert!(!LIMITS.is_truncated_copy(&build_numbered_lines(60), &build_numbered_lines(50)));
    }

    #[test]
    fn is_truncated_with_ellipsis_ignores_user_written_ellipsis() {
        let old = build_numbered_lines(20);
        assert!(is_truncated_with_ellipsis(&old, &crate::util::text::truncate_with_ellipsis(&old, 120)));
        assert!(
            !is_truncated_with_ellipsis(&old, &format!("{old}…"))
                && !is_truncated_with_ellipsis("Wait for it", "Wait…")
        );
    }
}
