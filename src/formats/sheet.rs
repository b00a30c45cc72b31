//! Parses a table as a spreadsheet saves it. It finds the header below any titles, and keeps the sheet's row numbers.

use std::cmp::Reverse;

use csv::{ReaderBuilder, StringRecord};

use crate::util::error::{Result, build_validation_error};
use crate::util::text::{normalize_text, strip_bom, truncate_with_ellipsis};

pub const MAX_IMPORT_ROWS: usize = 10_000;
pub const MAX_IMPORT_BYTES: u64 = 16 << 20;
const MAX_IMPORT_COLUMNS: usize = 500;
const MAX_HEADER_SEARCH_ROWS: usize = 50;
const SEPARATORS: [u8; 3] = *b",\t;";

pub struct Sheet {
    /// The text above the header.
    pub title: String,
    pub header: SourceRow,
    /// Blank rows are omitted.
    pub rows: Vec<SourceRow>,
}

pub struct SourceRow {
    /// As the spreadsheet shows it, from 1.
    pub number: usize,
    pub cells: Vec<String>,
}

impl SourceRow {
    pub fn get_cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }
}

/// Rates how much a row looks like the header. 0 means that it cannot be the header.
pub type HeaderScorer<'a> = &'a dyn Fn(&[String]) -> usize;

impl Sheet {
    pub fn parse_csv(text: &str, score_header: HeaderScorer) -> Result<Self> {
        let text = strip_bom(text).replace("\r\n", "\n").replace('\r', "\n");
        let (separator, header) = detect_separator_and_header(&text, score_header)?;
        let mut title_cells = Vec::new();
        let mut rows = Vec::new();
        for (row, has_unclosed_quote) in iter_rows(&text, separator) {
            if row.number < header.number {
                title_cells.extend(row.cells);
            } else if row.number == header.number {
                continue;
            } else if has_unclosed_quote {
                return Err(build_validation_error(format!(
                    "Row {} opens a quote (\") that is never closed.",
                    row.number
                )));
            } else if rows.len() == MAX_IMPORT_ROWS {
                return Err(build_validation_error(format!(
                    "The table may have {MAX_IMPORT_ROWS} rows at most. Split it, and use `parent_id`."
                )));
            } else if row.cells != header.cells {
                // A sheet that is laid out for printing may repeat its header.
                rows.push(row);
            }
        }
        if let Some(row) = rows.iter().chain([&header]).find(|row| row.cells.len() > MAX_IMPORT_COLUMNS) {
            return Err(build_validation_error(format!(
                "Row {} has {} cells, but the table may have {MAX_IMPORT_COLUMNS} columns at most.",
                row.number,
                row.cells.len()
            )));
        }
        Ok(Self { title: title_cells.join(" "), header, rows })
    }
}

/// Returns the separator and the row with the best score. Of equal rows, the first is used.
fn detect_separator_and_header(text: &str, score_header: HeaderScorer) -> Result<(u8, SourceRow)> {
    let mut candidates = Vec::new();
    for separator in SEPARATORS {
        let rows: Vec<SourceRow> =
            iter_rows(text, separator).take(MAX_HEADER_SEARCH_ROWS).map(|(row, _)| row).collect();
        for (index, row) in rows.iter().enumerate() {
            let header = merge_header_rows(rows[..index].last(), row);
            candidates.push((score_header(&header.cells), separator, header));
        }
    }
    match candidates.into_iter().min_by_key(|(score, _, header)| (Reverse(*score), header.number)) {
        Some((score, separator, header)) if score > 0 => Ok((separator, header)),
        _ => {
            let cells = iter_rows(text, b',').next().map(|(row, _)| row.cells).unwrap_or_default();
            let first_row: Vec<String> =
                cells.iter().take(20).map(|cell| truncate_with_ellipsis(cell, 60)).collect();
            Err(build_validation_error(
                "No row names a column for the subject, such as Subject, Task, 題名 or タスク名. \
                 Name it in `columns`, as in {\"My header\": \"subject\"}.",
            )
            .add_detail("first_row", first_row))
        }
    }
}

/// If `upper_row` groups the columns of `row` into plan and actuals, both rows form the header.
fn merge_header_rows(upper_row: Option<&SourceRow>, row: &SourceRow) -> SourceRow {
    let Some(upper_row) = upper_row.filter(|upper_row| {
        upper_row.number + 1 == row.number
            && upper_row.cells.iter().any(|cell| is_plan_label(cell) || is_actual_label(cell))
    }) else {
        return SourceRow { number: row.number, cells: row.cells.clone() };
    };
    let mut cells = Vec::new();
    let mut group = "";
    for index in 0..row.cells.len().max(upper_row.cells.len()) {
        // A merged range is saved with its text in the first cell.
        if !upper_row.get_cell(index).is_empty() {
            group = upper_row.get_cell(index);
        }
        cells.push(match row.get_cell(index) {
            "" => upper_row.get_cell(index).to_owned(),
            cell if is_actual_label(group) => format!("{group} {cell}"),
            cell => cell.to_owned(),
        });
    }
    SourceRow { number: row.number, cells }
}

fn is_plan_label(cell: &str) -> bool {
    ["予定", "計画", "plan", "planned"].contains(&normalize_text(cell).as_str())
}

fn is_actual_label(cell: &str) -> bool {
    ["実績", "actual", "actuals"].contains(&normalize_text(cell).as_str())
}

/// The non-empty rows, each with whether an unclosed quote has made it consume the rest of `text`.
fn iter_rows(text: &str, separator: u8) -> impl Iterator<Item = (SourceRow, bool)> {
    let mut reader = ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let mut record = StringRecord::new();
    let mut number = 0;
    std::iter::from_fn(move || {
        let start = reader.position().byte() as usize;
        // Reading valid UTF-8 from memory with flexible columns cannot fail.
        if !reader.read_record(&mut record).ok()? {
            return None;
        }
        let raw_text = &text[start..reader.position().byte() as usize];
        // The reader skips empty lines.
        number += 1 + raw_text.bytes().take_while(|&byte| byte == b'\n').count();
        let has_unclosed_quote = start + raw_text.len() == text.len()
            && record.iter().next_back().is_some_and(|cell| cell.contains('\n'))
            && raw_text.matches('"').count() % 2 == 1;
        let mut cells: Vec<String> =
            record.iter().map(|cell| trim_and_unescape_cell(cell).to_owned()).collect();
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
        Some((SourceRow { number, cells }, has_unclosed_quote))
    })
    .filter(|(row, _)| !row.cells.is_empty())
}

/// Also removes the quote that keeps a spreadsheet from running a cell as a formula.
fn trim_and_unescape_cell(cell: &str) -> &str {
    let cell = cell.trim_matches(|c: char| c.is_whitespace() || c == '\u{200b}' || c == '\u{feff}');
    cell.strip_prefix('\'').filter(|rest| rest.starts_with(['=', '+', '-', '@'])).unwrap_or(cell)
}
