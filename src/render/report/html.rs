//! HTML elements.
//! The `render_*` functions do not escape, so user input must first pass through `escape_html`.

use std::fmt::Display;

use crate::util::secret::mask_secrets;

/// Escapes `text` and masks the secrets in it.
pub fn escape_html(text: &str) -> String {
    let mut escaped = String::new();
    for character in mask_secrets(text).chars() {
        match character {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '"' => escaped += "&quot;",
            // Bidirectional control characters would reverse the rest of the line.
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {}
            _ if character.is_control() && character != '\n' => escaped.push(' '),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// Rounds `value` to one decimal, or to an integer if its magnitude is at least 100.
pub fn format_number(value: f64) -> String {
    let scale = if value.abs() < 100.0 { 10.0 } else { 1.0 };
    // Adding zero converts -0 to 0.
    ((value * scale).round() / scale + 0.0).to_string()
}

pub fn format_optional_number(value: Option<f64>) -> String {
    value.map_or("–".to_owned(), format_number)
}

pub fn render_html_cell(content_html: impl Display) -> String {
    format!("<td>{content_html}</td>")
}

pub fn render_late_highlight(content_html: impl Display) -> String {
    format!("<span class=\"late\">{content_html}</span>")
}

/// Each of `rows` is a concatenation of `<td>` elements.
pub fn render_table(class: &str, headers: &[impl AsRef<str>], rows: impl Iterator<Item = String>) -> String {
    let headers: String = headers.iter().map(|header| format!("<th>{}</th>", header.as_ref())).collect();
    let rows: String = rows.map(|row| format!("<tr>{row}</tr>\n")).collect();
    format!("<table class=\"{class}\"><thead><tr>{headers}</tr></thead><tbody>\n{rows}</tbody></table>\n")
}

pub fn render_muted_paragraph(content_html: impl Display) -> String {
    format!("<p class=\"quiet\">{content_html}</p>\n")
}

/// Each of `entries` is a color and its label.
pub fn render_legend(entries: &[(&str, &str)]) -> String {
    let mut items = String::new();
    for (color, label) in entries {
        items +=
            &format!("<span><svg><rect width=\"18\" height=\"8\" fill=\"{color}\"/></svg>{label}</span>");
    }
    format!("<p class=\"quiet legend\">{items}</p>\n")
}
