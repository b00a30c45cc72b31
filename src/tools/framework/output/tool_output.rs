//! The result of a tool call. Its variant tells a front end how to present it.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::util::json::to_json;
use crate::util::secret::{mask_json, mask_secrets};

/// The key of the rows in a list. It is kept even if there are no rows.
pub(super) const DATA_KEY: &str = "data";
/// The fields with which a table reports that its rows are incomplete or only a preview.
const WARNING_KEYS: [&str; 6] = ["unavailable", "next_offset", "more", "note", "closed_left_out", "dry_run"];

pub enum ToolOutput {
    Record(Value),
    Table(TableOutput),
    /// Only on the command line.
    RawJson(RawJsonOutput),
    /// Only over MCP.
    Image {
        record: Value,
        image: ImageContent,
    },
}

/// Rows and their metadata.
pub struct TableOutput {
    /// The rows and the metadata, in the key order of the JSON output.
    json: Value,
    rows_key: &'static str,
    /// The columns that CSV has even if they are empty in every row.
    csv_columns: Vec<String>,
    /// Replaces the rows in CSV, for rows that contain lists.
    csv_rows: Option<Vec<Value>>,
}

/// A record with one field whose value is JSON text that is too large to parse into a `Value`.
pub struct RawJsonOutput {
    record: Value,
    key: &'static str,
    pub text: String,
}

pub struct ImageContent {
    pub mime_type: &'static str,
    pub bytes: Vec<u8>,
}

impl ToolOutput {
    /// Returns a record without its null and empty fields. `data`, `0` and `false` are kept.
    pub fn serialize_pruned(output: impl Serialize) -> Self {
        Self::from_json_masked_and_pruned(to_json(output))
    }

    /// Returns a record with all its fields, for user data in which an empty value is significant.
    pub fn serialize_unpruned(output: impl Serialize) -> Self {
        let mut json = to_json(output);
        mask_json(&mut json);
        Self::Record(json)
    }

    pub(super) fn from_json_masked_and_pruned(mut json: Value) -> Self {
        mask_json(&mut json);
        prune_empty_values(&mut json);
        Self::Record(json)
    }

    /// Declares that the field `rows_key` contains the rows. CSV and JSON Lines print only those.
    pub fn into_table(self, rows_key: &'static str) -> Self {
        Self::Table(TableOutput { json: self.into_json(), rows_key, csv_columns: Vec::new(), csv_rows: None })
    }

    /// Sets the columns that the CSV of a table always has.
    pub fn with_csv_columns(mut self, columns: Vec<String>) -> Self {
        if let Self::Table(table) = &mut self {
            table.csv_columns = columns;
        }
        self
    }

    /// Sets the rows that the CSV of a table has instead of its JSON rows.
    pub fn with_csv_rows(mut self, rows: Vec<Value>) -> Self {
        if let Self::Table(table) = &mut self {
            table.csv_rows = Some(rows);
        }
        self
    }

    /// Replaces the value of the field `key`, which may be in a nested object, with the JSON `text`.
    pub fn with_raw_json(self, key: &'static str, text: &str) -> Self {
        Self::RawJson(RawJsonOutput { record: self.into_json(), key, text: mask_secrets(text).into_owned() })
    }

    pub fn with_image(self, image: ImageContent) -> Self {
        Self::Image { record: self.into_json(), image }
    }

    /// Returns the JSON value, without an image or raw JSON text.
    pub fn into_json(self) -> Value {
        match self {
            Self::Record(record) | Self::Image { record, .. } => record,
            Self::Table(table) => table.json,
            Self::RawJson(raw) => raw.record,
        }
    }

    /// Returns the output as compact JSON.
    pub fn to_json_text(&self) -> String {
        match self {
            Self::Record(record) | Self::Image { record, .. } => record.to_string(),
            Self::Table(table) => table.json.to_string(),
            Self::RawJson(raw) => raw.to_json_text(),
        }
    }
}

impl TableOutput {
    pub fn get_json(&self) -> &Value {
        &self.json
    }

    pub fn get_rows(&self) -> &[Value] {
        self.json[self.rows_key].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn get_csv_columns(&self) -> &[String] {
        &self.csv_columns
    }

    pub fn get_csv_rows(&self) -> &[Value] {
        self.csv_rows.as_deref().unwrap_or(self.get_rows())
    }

    /// Returns the metadata that must be reported even by a format that prints only the rows.
    pub fn collect_warnings(&self) -> Map<String, Value> {
        let has_next_page = self.json.get("next_offset").is_some();
        let mut warnings = Map::new();
        for (key, value) in self.json.as_object().into_iter().flatten() {
            if WARNING_KEYS.contains(&key.as_str()) || (has_next_page && key == "total_count") {
                warnings.insert(key.clone(), value.clone());
            }
        }
        warnings
    }
}

impl RawJsonOutput {
    pub fn to_json_text(&self) -> String {
        let mut buffer = String::new();
        self.write_value(&self.record, &mut buffer);
        buffer
    }

    fn write_value(&self, value: &Value, buffer: &mut String) {
        let Value::Object(fields) = value else { return buffer.push_str(&value.to_string()) };
        buffer.push('{');
        for (index, (key, field)) in fields.iter().enumerate() {
            if index > 0 {
                buffer.push(',');
            }
            buffer.push_str(&format!("{}:", Value::from(key.as_str())));
            if key == self.key { buffer.push_str(&self.text) } else { self.write_value(field, buffer) }
        }
        buffer.push('}');
    }
}

/// Returns whether `value` is non-empty after pruning.
fn prune_empty_values(value: &mut Value) -> bool {
    match value {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => {
            for item in items.iter_mut() {
                prune_empty_values(item);
            }
            !items.is_empty()
        }
        Value::Object(entries) => {
            entries.retain(|key, value| prune_empty_values(value) || key == DATA_KEY);
            !entries.is_empty()
        }
        Value::Bool(_) | Value::Number(_) => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn to_json_text_embeds_raw_json_in_nested_field() {
        let record = json!({"document": {"path": "a\".json", "content": null, "tags": ["content"]}});
        let output = ToolOutput::serialize_unpruned(record).with_raw_json("content", "[1.50,{}]");
        assert_eq!(
            output.to_json_text(),
            r#"{"document":{"path":"a\".json","content":[1.50,{}],"tags":["content"]}}"#
        );
    }
}
