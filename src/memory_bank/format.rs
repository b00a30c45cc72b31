//! A document's format: its file type, BOM and line ending.

use std::path::Path;

pub const BOM: &str = "\u{feff}";

pub fn is_json_path(path: &str) -> bool {
    has_extension(path, &["json"])
}

/// Only JSON and Markdown have a syntax for tags. A tag line would corrupt any other format, even `requirements.txt`.
pub fn supports_inline_tags(path: &str) -> bool {
    has_extension(path, &["json", "md", "markdown"])
}

pub fn has_extension(path: &str, extensions: &[&str]) -> bool {
    let extension = Path::new(path).extension().unwrap_or_default();
    extensions.iter().any(|expected| extension.eq_ignore_ascii_case(expected))
}

pub fn detect_line_ending(text: &str) -> &'static str {
    ["\r\n", "\n", "\r"].into_iter().find(|line_ending| text.contains(line_ending)).unwrap_or("\n")
}
