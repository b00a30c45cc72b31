//! Extracts the lines that contain a search term, with context lines.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::Range;

use super::{normalize_text, truncate_with_ellipsis};

const CONTEXT_LINE_COUNT: usize = 2;
const MAX_LINE_BYTES: usize = 400;
/// Keeps the match in the first half of a truncated line, even with 3-byte characters.
const BYTES_PER_CHARACTER_BEFORE_MATCH: usize = 6;

pub struct Excerpts {
    pub text: String,
    pub matching_line_count: usize,
}

/// Ignores case and character width. The format is grep's: `12:` for a match, `13-` for context, `--` for a gap.
pub fn find_excerpts(text: &str, search_term: &str) -> Excerpts {
    let lines: Vec<&str> = text.lines().collect();
    let search_term = normalize_text(search_term);
    let matching_indexes: BTreeSet<usize> =
        (0..lines.len()).filter(|&index| normalize_text(lines[index]).contains(&search_term)).collect();
    let displayed_indexes: BTreeSet<usize> =
        matching_indexes.iter().flat_map(|&index| get_context_range(index, lines.len())).collect();
    let mut excerpts = String::new();
    let mut next_index = None;
    for index in displayed_indexes {
        if next_index.is_some_and(|next_index| next_index != index) {
            excerpts += "--\n";
        }
        next_index = Some(index + 1);
        let separator = if matching_indexes.contains(&index) { ':' } else { '-' };
        let line = truncate_around_match(lines[index], &search_term, MAX_LINE_BYTES);
        // Writing to a `String` cannot fail.
        let _ = writeln!(excerpts, "{}{separator}{line}", index + 1);
    }
    Excerpts { text: excerpts, matching_line_count: matching_indexes.len() }
}

fn get_context_range(line_index: usize, line_count: usize) -> Range<usize> {
    line_index.saturating_sub(CONTEXT_LINE_COUNT)..line_count.min(line_index + CONTEXT_LINE_COUNT + 1)
}

/// `search_term` must be a result of `normalize_text`.
pub fn truncate_around_match(line: &str, search_term: &str, max_bytes: usize) -> String {
    if line.len() <= max_bytes {
        return line.to_owned();
    }
    if !normalize_text(line).contains(search_term) {
        return truncate_with_ellipsis(line, max_bytes);
    }
    // Normalization can change the length, so the match is located as the shortest prefix of `line` that contains it.
    let offsets: Vec<usize> = line.char_indices().map(|(offset, _)| offset).collect();
    let match_end = offsets.partition_point(|&offset| !normalize_text(&line[..offset]).contains(search_term));
    match match_end.saturating_sub(search_term.chars().count() + max_bytes / BYTES_PER_CHARACTER_BEFORE_MATCH)
    {
        0 => truncate_with_ellipsis(line, max_bytes),
        start => format!("…{}", truncate_with_ellipsis(&line[offsets[start]..], max_bytes)),
    }
}
