//! Renders a tool output as JSON, as text for a terminal, or as CSV for a spreadsheet.

mod cells;
mod csv;
mod terminal;

use serde_json::Value;

use self::csv::render_csv;
pub use self::terminal::{render_terminal_text, sanitize_terminal_text};
use crate::tools::framework::output::ToolOutput;

#[derive(Clone, Copy, PartialEq)]
pub enum OutputFormat {
    Json,
    JsonLines,
    Table,
    Csv,
}

pub fn render_output(output: ToolOutput, format: OutputFormat) -> String {
    match output {
        ToolOutput::Record(record) | ToolOutput::Image { record, .. } => match format {
            OutputFormat::Json | OutputFormat::JsonLines => render_json_line(&record),
            OutputFormat::Table => render_terminal_text(&record),
            OutputFormat::Csv => render_csv(&[record], &[]),
        },
        ToolOutput::Table(table) => match format {
            OutputFormat::Json => render_json_line(table.get_json()),
            OutputFormat::JsonLines => table.get_rows().iter().map(render_json_line).collect(),
            OutputFormat::Table => render_terminal_text(table.get_json()),
            OutputFormat::Csv => render_csv(table.get_csv_rows(), table.get_csv_columns()),
        },
        // The text is not parsed, so every format prints it as JSON.
        ToolOutput::RawJson(mut raw) => {
            if format == OutputFormat::Table {
                raw.text = sanitize_terminal_text(&raw.text);
            }
            raw.to_json_text() + "\n"
        }
    }
}

/// Returns the warnings of a table as one line of JSON, if `format` prints only the rows.
pub fn render_warnings(output: &ToolOutput, format: OutputFormat) -> Option<String> {
    let ToolOutput::Table(table) = output else { return None };
    if !matches!(format, OutputFormat::Csv | OutputFormat::JsonLines) {
        return None;
    }
    let warnings = table.collect_warnings();
    if warnings.is_empty() { None } else { Some(render_json_line(&warnings.into())) }
}

fn render_json_line(value: &Value) -> String {
    format!("{value}\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn build_table(json: Value) -> ToolOutput {
        ToolOutput::Record(json).into_table("data")
    }

    #[test]
    fn render_table_aligns_wide_characters_and_replaces_control_characters() {
        let rows = json!([{"subject": "設計", "id": 1}, {"subject": "a\u{1b}[2J", "due": "x", "id": 22}]);
        let table = build_table(json!({"data": rows, "total_count": 2}));
        let expected = "subject  due  id\n設計          1\na\u{fffd}[2J    x    22\n\ntotal_count  2\n";
        assert_eq!(render_output(table, OutputFormat::Table), expected);
    }

    #[test]
    fn render_csv_escapes_cells_that_start_with_formula_prefix() {
        let rows = json!([{"subject": "=cmd|x", "days": -2}, {"subject": "言った \"a, b\""}]);
        assert_eq!(
            render_output(build_table(json!({"data": rows})), OutputFormat::Csv),
            "\u{feff}subject,days\r\n'=cmd|x,-2\r\n\"言った \"\"a, b\"\"\",\r\n"
        );
    }

    #[test]
    fn render_warnings_reports_next_page_when_format_prints_only_rows() {
        let table = build_table(json!({"data": [{"id": 1}], "total_count": 2, "limit": 1, "next_offset": 1}));
        let expected = "{\"total_count\":2,\"next_offset\":1}\n";
        assert_eq!(render_warnings(&table, OutputFormat::Csv).as_deref(), Some(expected));
        assert_eq!(render_warnings(&table, OutputFormat::Json), None);
    }
}
