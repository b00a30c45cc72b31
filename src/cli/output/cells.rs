//! Converts JSON values to the cells of a terminal table or a CSV file.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

/// Separates the old and the new value of a changed field.
const CHANGE_ARROW: &str = " → ";

/// Converts timestamps to local time and field changes to `old → new`. Document content is not converted.
pub fn format_display_values(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields.iter().map(|(key, field)| (key, format_field(key, field))).collect(),
        Value::Array(items) => items.iter().map(format_display_values).collect(),
        _ => value.clone(),
    }
}

fn format_field(key: &str, value: &Value) -> Value {
    match (key, value) {
        ("content" | "coreFiles", _) => value.clone(),
        ("changed" | "changes", Value::Object(changes)) => {
            changes.iter().map(|(name, change)| (name, format_field_change(change))).collect()
        }
        (_, Value::String(text)) if key.ends_with("_on") || key == "as_of" => format_local_time(text).into(),
        _ => format_display_values(value),
    }
}

fn format_local_time(text: &str) -> String {
    match text.parse::<Timestamp>() {
        Ok(timestamp) => TimeZone::system().to_datetime(timestamp).strftime("%F %T").to_string(),
        Err(_) => text.to_owned(),
    }
}

fn format_field_change(change: &Value) -> Value {
    let is_replacement =
        change.as_object().is_some_and(|fields| fields.keys().all(|key| key == "from" || key == "to"));
    if !is_replacement {
        return change.clone();
    }
    [format_changed_value(&change["from"]), format_changed_value(&change["to"])].join(CHANGE_ARROW).into()
}

fn format_changed_value(value: &Value) -> String {
    let text = format_cell(value);
    if text.is_empty() { "(none)".to_owned() } else { text }
}

/// Returns the header followed by the rows. A key that is not in `required_columns` becomes a column
/// after the key that precedes it in its row.
pub fn build_cell_grid(rows: &[Value], required_columns: &[String]) -> Vec<Vec<String>> {
    let mut columns = required_columns.to_vec();
    for row in rows.iter().filter_map(Value::as_object) {
        let mut next_index = 0;
        for key in row.keys() {
            match columns.iter().position(|column| column == key) {
                Some(index) => next_index = index,
                None => columns.insert(next_index, key.clone()),
            }
            next_index += 1;
        }
    }
    let mut grid = vec![columns.clone()];
    for row in rows {
        grid.push(columns.iter().map(|column| format_cell(&row[column])).collect());
    }
    grid
}

pub fn format_cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(format_cell).collect::<Vec<_>>().join(", "),
        Value::Object(fields) => {
            if fields.len() == 2 && fields.contains_key("id") && fields.contains_key("name") {
                return format_cell(&value["name"]);
            }
            let has_changes =
                fields.values().filter_map(Value::as_str).any(|text| text.contains(CHANGE_ARROW));
            let (key_separator, field_separator) = if has_changes { (": ", "; ") } else { ("=", " ") };
            let pairs =
                fields.iter().map(|(key, field)| format!("{key}{key_separator}{}", format_cell(field)));
            pairs.collect::<Vec<_>>().join(field_separator)
        }
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}
