//! Diff-friendly JSON formatting: one line per object field and per array element.

use serde_json::Value;

/// A value whose compact form is shorter than this stays on one line.
const MAX_INLINE_BYTES: usize = 100;

pub fn format_json(value: &Value, indent: &str) -> String {
    let compact = value.to_string();
    if compact.len() < MAX_INLINE_BYTES {
        return compact;
    }
    let inner_indent = format!("{indent}  ");
    match value {
        Value::Object(fields) => {
            let lines: Vec<String> = fields
                .iter()
                .map(|(name, field)| {
                    format!(
                        "{inner_indent}{}: {}",
                        Value::from(name.as_str()),
                        format_json(field, &inner_indent)
                    )
                })
                .collect();
            format!("{{\n{}\n{indent}}}", lines.join(",\n"))
        }
        Value::Array(rows) => {
            let lines: Vec<String> = rows.iter().map(|row| format!("{inner_indent}{row}")).collect();
            format!("[\n{}\n{indent}]", lines.join(",\n"))
        }
        _ => compact,
    }
}
