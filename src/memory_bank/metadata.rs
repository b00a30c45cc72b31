//! A document's title and tags.

use std::ops::Range;

use serde::Deserialize;
use serde_json::Value;

use super::format::{detect_line_ending, has_extension, is_json_path};
use super::json::parse_json;
use crate::util::error::{Result, build_validation_error};
use crate::util::text::{normalize_text, split_list, truncate_with_ellipsis};

const MAX_TAG_CHARS: usize = 50;

/// Returns the form in which tags are compared.
pub fn normalize_tag(tag: &str) -> String {
    normalize_text(tag).trim_start_matches('#').to_owned()
}

/// Normalizes, validates and deduplicates `tags`.
/// memory-bank-mcp-server discards all the tags of a file if one ASCII tag is invalid.
pub fn normalize_and_validate_tags(tags: &[String]) -> Result<Vec<String>> {
    let mut valid_tags = Vec::new();
    for tag in tags.iter().map(|tag| normalize_tag(tag)) {
        if !(1..=MAX_TAG_CHARS).contains(&tag.chars().count())
            || !tag.chars().all(is_tag_character)
            || tag.trim_matches('-') != tag
        {
            return Err(build_validation_error(format!(
                "The tag \"{}\" must be 1 to {MAX_TAG_CHARS} letters or digits, with hyphens only inside.",
                truncate_with_ellipsis(&tag, 80)
            )));
        }
        if !valid_tags.contains(&tag) {
            valid_tags.push(tag);
        }
    }
    Ok(valid_tags)
}

fn is_tag_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || !(c.is_ascii() || c.is_whitespace() || c.is_control())
}

#[derive(Default)]
pub struct DocumentMetadata {
    pub title: Option<String>,
    pub tags: Vec<String>,
}

/// Fails if a JSON document is invalid. Only its `metadata` member is deserialized.
pub fn parse_metadata(path: &str, text: &str) -> Result<DocumentMetadata> {
    #[derive(Deserialize)]
    struct JsonEnvelope {
        metadata: Option<JsonMetadata>,
    }
    #[derive(Deserialize, Default)]
    #[serde(default)]
    struct JsonMetadata {
        title: Value,
        tags: Value,
    }
    if !is_json_path(path) {
        return Ok(DocumentLines::from_text(text).extract_metadata());
    }
    if !text.trim_start().starts_with('{') {
        return parse_untagged_json(text);
    }
    let Ok(envelope) = parse_json::<JsonEnvelope>(text) else { return parse_untagged_json(text) };
    let JsonMetadata { title, tags } = envelope.metadata.unwrap_or_default();
    let tags = tags.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect();
    Ok(DocumentMetadata { title: title.as_str().map(str::to_owned), tags })
}

/// Valid JSON of any other shape is a document without metadata.
fn parse_untagged_json(text: &str) -> Result<DocumentMetadata> {
    parse_json::<serde::de::IgnoredAny>(text).map(|_| DocumentMetadata::default())
}

/// Parses `tags: #a #b`. A `tags:` line of any other shape is ordinary text.
fn parse_tag_line(line: &str) -> Option<Vec<String>> {
    if !line.starts_with(['t', 'T', 'ｔ', 'Ｔ']) {
        return None;
    }
    let (label, words) = line.split_once([':', '：'])?;
    let words = words.split(|c: char| c.is_whitespace() || c == ',').filter(|word| !word.is_empty());
    let tags: Vec<String> =
        words.map(|word| word.strip_prefix(['#', '＃']).map(str::to_owned)).collect::<Option<_>>()?;
    if normalize_text(label) != "tags" || tags.is_empty() || tags.iter().any(String::is_empty) {
        return None;
    }
    Some(tags)
}

/// The lines of a text document, including their line endings.
struct DocumentLines<'a> {
    lines: Vec<&'a str>,
    /// The number of lines that must remain first: front matter with its delimiters, or a shebang line.
    preamble_line_count: usize,
}

impl<'a> DocumentLines<'a> {
    fn from_text(text: &'a str) -> Self {
        let separator = if detect_line_ending(text) == "\r" { '\r' } else { '\n' };
        let lines: Vec<&str> = text.split_inclusive(separator).collect();
        if text.starts_with("#!") {
            return Self { preamble_line_count: 1, lines };
        }
        // TOML front matter is delimited by `+++`.
        let delimiter = if text.starts_with("+++") { "+++" } else { "---" };
        if let Some((first, rest)) = lines.split_first()
            && is_delimiter_line(first, delimiter)
            && let Some(index) = rest.iter().position(|line| is_delimiter_line(line, delimiter))
        {
            return Self { preamble_line_count: index + 2, lines };
        }
        Self { preamble_line_count: 0, lines }
    }

    /// Returns the index and value of the first line that `parse_line` accepts, skipping the preamble and code fences.
    fn find_body_line<T>(&self, parse_line: impl Fn(&'a str) -> Option<T>) -> Option<(usize, T)> {
        let mut open_fence: Option<&str> = None;
        for (index, &line) in self.lines.iter().enumerate().skip(self.preamble_line_count) {
            let trimmed = line.trim_ascii();
            let (fence, rest) =
                trimmed.split_at(trimmed.len() - trimmed.trim_start_matches(['`', '~']).len());
            match open_fence {
                Some(open) if fence.starts_with(open) && rest.is_empty() => open_fence = None,
                Some(_) => {}
                None if fence.len() >= 3 && !rest.contains('`') => open_fence = Some(fence),
                None => {
                    if let Some(value) = parse_line(line) {
                        return Some((index, value));
                    }
                }
            }
        }
        None
    }

    /// Returns the line range of the front matter entry `key`, and the text of its value on each line.
    fn find_front_matter_entry(&self, key: &str) -> Option<(Range<usize>, Vec<&'a str>)> {
        let front_matter = &self.lines[..self.preamble_line_count.saturating_sub(1)];
        let (start, first_value) = front_matter
            .iter()
            .enumerate()
            .find_map(|(index, line)| Some((index, parse_entry_value(line, key)?)))?;
        let mut value_lines: Vec<&str> = front_matter[start + 1..]
            .iter()
            .copied()
            .take_while(|line| is_blank_or_comment(line) || line.starts_with([' ', '\t', '-', ']']))
            .collect();
        // Blank lines and comments after the last item belong to the next entry.
        while value_lines.pop_if(|line| is_blank_or_comment(line)).is_some() {}
        let range = start..start + 1 + value_lines.len();
        value_lines.retain(|line| !is_blank_or_comment(line));
        value_lines.insert(0, first_value);
        Some((range, value_lines))
    }

    fn extract_metadata(&self) -> DocumentMetadata {
        let mut tags = Vec::new();
        if let Some((_, value_lines)) = self.find_front_matter_entry("tags") {
            tags.extend(value_lines.into_iter().flat_map(parse_front_matter_tags));
        }
        if let Some((_, mut line_tags)) = self.find_body_line(parse_tag_line) {
            line_tags.retain(|tag| !tags.contains(tag));
            tags.extend(line_tags);
        }
        DocumentMetadata { title: self.find_title(), tags }
    }

    fn find_title(&self) -> Option<String> {
        if let Some((_, heading)) = self.find_body_line(|line| line.strip_prefix("# ")) {
            return Some(heading.trim().to_owned());
        }
        let (_, value_lines) = self.find_front_matter_entry("title")?;
        Some(trim_quotes(value_lines[0]).to_owned())
    }
}

fn is_delimiter_line(line: &str, delimiter: &str) -> bool {
    line.trim_end() == delimiter && !line.ends_with('\r')
}

fn is_blank_or_comment(line: &str) -> bool {
    line.trim().is_empty() || line.starts_with('#')
}

fn parse_entry_value<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    let (name, value) = line.split_once(':')?;
    name.eq_ignore_ascii_case(key).then_some(value)
}

/// Parses one line of the value of a front matter `tags` entry.
fn parse_front_matter_tags(line: &str) -> Vec<String> {
    let items = line.trim().trim_start_matches(['-', '[']).trim_end_matches(']');
    // If the first tag has no `#`, a later `#` starts a comment.
    let items = if items.trim_start().starts_with('#') {
        items.replace('#', ",")
    } else {
        items.split(" #").take(1).collect()
    };
    split_list(&items)
        .map(|tag| trim_quotes(tag.trim_end_matches(']')).trim_start_matches('#').to_owned())
        .collect()
}

fn trim_quotes(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || "\"'".contains(c))
}

/// Returns the byte range of a tag line that has the position and format that `replace_tags` generates.
pub fn find_generated_tag_line(path: &str, text: &str) -> Option<Range<usize>> {
    let lines = DocumentLines::from_text(text);
    let line = lines.lines.get(lines.preamble_line_count)?;
    let tags = parse_tag_line(line)?;
    // In YAML, `tags: #comment` followed by a nested value is the user's own key.
    let has_nested_value = has_extension(path, &["yaml", "yml"])
        && lines.lines.get(lines.preamble_line_count + 1).is_some_and(|next| is_nested_yaml_item(next));
    if has_nested_value || line.trim_end_matches(['\r', '\n']) != format!("tags: #{}", tags.join(" #")) {
        return None;
    }
    let start = lines.lines[..lines.preamble_line_count].iter().map(|line| line.len()).sum();
    Some(start..start + line.len())
}

fn is_nested_yaml_item(line: &str) -> bool {
    line.starts_with(' ') || line.starts_with("- ")
}

/// Replaces the existing tag line or front matter entry. If there is neither, inserts a tag line after the preamble.
pub fn replace_tags(text: &str, tags: &[String]) -> String {
    let line_ending = detect_line_ending(text);
    let mut document = DocumentLines::from_text(text);
    let is_preamble_only =
        document.preamble_line_count > 0 && document.preamble_line_count == document.lines.len();
    if is_preamble_only && !text.ends_with('\n') {
        document.lines.push(line_ending);
        document.preamble_line_count += 1;
    }
    let hashtags: String =
        tags.iter().map(|tag| format!(" #{}", tag.replace(char::is_whitespace, "-"))).collect();
    let tag_line = format!("tags:{hashtags}{line_ending}");
    let tag_entry = format!("tags: {}{line_ending}", Value::from(tags));
    let line_range = match document.find_body_line(parse_tag_line) {
        Some((index, _)) => index..index + 1,
        None => document.preamble_line_count..document.preamble_line_count,
    };
    let front_matter_entry = document.find_front_matter_entry("tags");
    document.lines.drain(line_range.clone());
    if let Some((entry_range, _)) = front_matter_entry {
        document.lines.splice(entry_range, [tag_entry.as_str()]);
    } else if !tags.is_empty() {
        document.lines.insert(line_range.start, &tag_line);
    }
    document.lines.concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replace_tags_changes_only_the_tag_line() {
        let tags = ["a".to_owned(), "設計".to_owned()];
        assert_eq!(replace_tags("# T\r\ntags: #old\r\nx", &tags), "# T\r\ntags: #a #設計\r\nx");
        assert_eq!(replace_tags("tags:\n  - docker\n", &tags), "tags: #a #設計\ntags:\n  - docker\n");
        assert_eq!(replace_tags("---\nk: v\n---\nx", &tags), "---\nk: v\n---\ntags: #a #設計\nx");
        assert_eq!(replace_tags("---\nk: v\n---", &tags), "---\nk: v\n---\ntags: #a #設計\n");
        assert_eq!(replace_tags("tags: #old\nx", &[]), "x");
        assert_eq!(replace_tags("# T\rtags: #old\rx", &tags), "# T\rtags: #a #設計\rx");
        assert_eq!(parse_metadata("a.md", "# T\rtags: #old\rx").unwrap().tags, ["old"]);
        let fenced = "````\n```\ntags: #code\n# Comment\n````\n# Title\n";
        assert_eq!(replace_tags(fenced, &tags), format!("tags: #a #設計\n{fenced}"));
        assert_eq!(parse_metadata("a.md", fenced).unwrap().title.unwrap(), "Title");
    }

    #[test]
    fn replace_tags_updates_front_matter_when_it_contains_tags() {
        for entry in [
            " [a, '設計'] # two",
            " a、設計",
            "\n  - a\n  - \"#設計\"",
            "\n- a\n- 設計",
            " #a #設計",
            "\n  - a\n# old\n\n  - 設計",
            " [\n  a,\n  設計\n]",
        ] {
            let text = format!("---\ntitle: \"T\"\ntags:{entry}\nk: v\n---\nx");
            let metadata = parse_metadata("a.md", &text).unwrap();
            assert_eq!(
                (metadata.title.unwrap(), metadata.tags.join(" ")),
                ("T".into(), "a 設計".into()),
                "{entry}"
            );
            assert_eq!(replace_tags(&text, &["b".into()]), "---\ntitle: \"T\"\ntags: [\"b\"]\nk: v\n---\nx");
        }
    }
}
