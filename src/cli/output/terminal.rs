//! Aligned text for a terminal.

use serde_json::{Map, Value};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::cells::{build_cell_grid, format_cell, format_display_values};

/// The display width at which a table cell is truncated. The fields of a record are not truncated.
const MAX_CELL_WIDTH: usize = 60;
/// Fields that contain the main content of an output, and are printed without a heading.
const BODY_KEYS: [&str; 3] = ["data", "results", "document"];

pub fn render_terminal_text(value: &Value) -> String {
    render_record(&format_display_values(value))
}

fn render_record(record: &Value) -> String {
    let Value::Object(fields) = record else { return render_line(&format_cell(record)) };
    let key_width = fields.keys().map(|key| key.width()).max().unwrap_or(0);
    let mut text = String::new();
    for (key, value) in fields {
        match render_block(key, value) {
            Some(block) if BODY_KEYS.contains(&key.as_str()) => text += &(block + "\n"),
            Some(block) => {
                text += &render_line(key);
                text.extend(block.lines().map(|line| format!("  {line}\n")));
            }
            None => {
                let label = pad_or_truncate_text(&sanitize_terminal_text(key), key_width);
                text += &format!("{label}  {}", render_line(&format_cell(value)));
            }
        }
    }
    text
}

/// Returns `None` if `value` is printed on the same line as `key`.
fn render_block(key: &str, value: &Value) -> Option<String> {
    Some(match value {
        Value::Array(rows) if rows.is_empty() && matches!(key, "data" | "results") => "No rows.\n".to_owned(),
        Value::Array(rows) if rows.iter().any(requires_block_layout) => {
            rows.iter().map(render_record).collect::<Vec<_>>().join("\n")
        }
        Value::Array(rows) if rows.iter().any(Value::is_object) => render_table(rows),
        Value::Object(_) if key == "content" => format!("{value:#}").lines().map(render_line).collect(),
        Value::Object(fields) if is_nested_record(fields) => render_record(value),
        Value::String(text) if text.contains('\n') => text.lines().map(render_line).collect(),
        _ => return None,
    })
}

/// Returns whether `row` contains a note or a nested table.
fn requires_block_layout(row: &Value) -> bool {
    row["notes"].is_string()
        || row.as_object().is_some_and(|fields| fields.values().any(|value| value[0].is_object()))
}

/// A named reference or a set of numbers fits on one line.
fn is_nested_record(fields: &Map<String, Value>) -> bool {
    !fields.contains_key("name")
        && fields.values().any(|value| value.is_array() || value.is_object() || value.is_string())
}

fn render_table(rows: &[Value]) -> String {
    let mut grid = build_cell_grid(rows, &[]);
    let mut column_widths = vec![0; grid[0].len()];
    for row in &mut grid {
        for (cell, width) in row.iter_mut().zip(&mut column_widths) {
            *cell = sanitize_terminal_text(cell);
            *width = cell.width().min(MAX_CELL_WIDTH).max(*width);
        }
    }
    grid.iter().map(|row| render_table_row(row, &column_widths)).collect()
}

fn render_table_row(cells: &[String], column_widths: &[usize]) -> String {
    let mut line = String::new();
    for (index, cell) in cells.iter().enumerate() {
        // The last column cannot misalign another, so it is never truncated.
        if index + 1 == cells.len() {
            line += cell;
        } else {
            line += &pad_or_truncate_text(cell, column_widths[index]);
            line += "  ";
        }
    }
    line.trim_end().to_owned() + "\n"
}

fn render_line(text: &str) -> String {
    sanitize_terminal_text(text) + "\n"
}

/// Replaces the characters with which untrusted text could move the cursor, set the window title or
/// reverse the text direction.
pub fn sanitize_terminal_text(text: &str) -> String {
    text.chars().map(sanitize_character).collect()
}

fn sanitize_character(character: char) -> char {
    match character {
        '\t' | '\n' | '\r' => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => '\u{fffd}',
        _ if character.is_control() => '\u{fffd}',
        _ => character,
    }
}

fn pad_or_truncate_text(text: &str, width: usize) -> String {
    let text = if text.width() > width { truncate_to_width(text, width) } else { text.to_owned() };
    format!("{text}{}", " ".repeat(width.saturating_sub(text.width())))
}

fn truncate_to_width(text: &str, width: usize) -> String {
    let mut truncated = String::new();
    let mut used_width = 0;
    for character in text.chars() {
        used_width += character.width().unwrap_or(0);
        if used_width >= width {
            break;
        }
        truncated.push(character);
    }
    truncated + "…"
}
