//! CSV for a spreadsheet.

use serde_json::Value;

use super::cells::{build_cell_grid, format_display_values};

const FORMULA_PREFIXES: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// The header has `required_columns`, in their order, even if no row has those keys.
pub fn render_csv(rows: &[Value], required_columns: &[String]) -> String {
    let rows: Vec<Value> = rows.iter().map(format_display_values).collect();
    // Without the byte order mark, Excel decodes the file with the system's code page.
    let mut bytes = Vec::from("\u{feff}");
    let mut writer = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(&mut bytes);
    for row in build_cell_grid(&rows, required_columns).iter().filter(|row| !row.is_empty()) {
        // Writing records of equal length to memory cannot fail.
        let _ = writer.write_record(row.iter().map(|cell| escape_cell(cell)));
    }
    drop(writer);
    String::from_utf8(bytes).unwrap_or_default()
}

/// Prefixes a quote to text that a spreadsheet would evaluate as a formula.
fn escape_cell(cell: &str) -> String {
    let text = cell.replace(|c: char| c.is_control() && !"\t\r\n".contains(c), "\u{fffd}");
    let is_formula = text.trim_start().starts_with(FORMULA_PREFIXES) || text.starts_with(['\t', '\r']);
    let is_negative_number = text.starts_with('-') && text.parse::<f64>().is_ok_and(f64::is_finite);
    if is_formula && !is_negative_number { format!("'{text}") } else { text }
}
