//! Infers an export's date format from sample cells whose dates are known.

use std::collections::HashMap;

use jiff::civil::Date;

#[derive(Default)]
pub struct DateDecoder {
    /// For each pattern, the formats that are consistent with all of its samples.
    formats_by_pattern: HashMap<String, Vec<DateFormat>>,
    /// The samples themselves, for a pattern that no format matches, such as one with another calendar's years.
    dates_by_cell: HashMap<String, Date>,
}

/// The indexes of the year, month and day among a cell's numbers.
#[derive(Clone, Copy)]
struct DateFormat {
    year_index: usize,
    month: MonthFormat,
    day_index: usize,
}

#[derive(Clone, Copy)]
enum MonthFormat {
    Numeric(usize),
    /// The month's name is part of the pattern, so the pattern determines the month.
    Named(i8),
}

/// Returns `cell` with each number replaced by `#`, and the numbers.
fn extract_pattern_and_numbers(cell: &str) -> (String, Vec<i16>) {
    let mut pattern = Vec::new();
    let mut numbers = Vec::new();
    for run in cell.trim().as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            pattern.push(b'#');
            numbers.push(String::from_utf8_lossy(run).parse().unwrap_or(i16::MAX));
        } else {
            pattern.extend(run);
        }
    }
    (String::from_utf8_lossy(&pattern).into_owned(), numbers)
}

impl DateFormat {
    fn build_date(self, numbers: &[i16]) -> Option<Date> {
        let month = match self.month {
            MonthFormat::Numeric(index) => i8::try_from(*numbers.get(index)?).ok()?,
            MonthFormat::Named(month) => month,
        };
        let day = i8::try_from(*numbers.get(self.day_index)?).ok()?;
        Date::new(*numbers.get(self.year_index)?, month, day).ok()
    }

    /// Lists the formats that a cell with `number_count` numbers can have. `month` is the sample's month.
    fn list_candidates(number_count: usize, month: i8) -> Vec<Self> {
        match number_count {
            3 => [[0, 1, 2], [0, 2, 1], [2, 0, 1], [2, 1, 0]]
                .map(|[year_index, month_index, day_index]| Self {
                    year_index,
                    month: MonthFormat::Numeric(month_index),
                    day_index,
                })
                .to_vec(),
            2 => [[0, 1], [1, 0]]
                .map(|[year_index, day_index]| Self {
                    year_index,
                    month: MonthFormat::Named(month),
                    day_index,
                })
                .to_vec(),
            _ => vec![],
        }
    }
}

impl DateDecoder {
    /// The error is a key for the missing sample. One sample resolves all cells with the same key.
    pub fn decode_date(&self, cell: &str) -> Result<Date, String> {
        if let Some(&date) = self.dates_by_cell.get(cell) {
            return Ok(date);
        }
        let (pattern, numbers) = extract_pattern_and_numbers(cell);
        let Some(formats) = self.formats_by_pattern.get(&pattern) else {
            // A sample whose day equals its month does not determine their order.
            let has_distinct_numbers =
                (1..numbers.len()).all(|index| !numbers[..index].contains(&numbers[index]));
            return Err(format!("{pattern} {has_distinct_numbers}"));
        };
        let mut candidate_dates = formats.iter().map(|format| format.build_date(&numbers));
        match candidate_dates.next().flatten() {
            Some(date) if candidate_dates.all(|other| other == Some(date)) => Ok(date),
            _ if formats.len() > 1 => Err(pattern),
            _ => Err(cell.to_owned()),
        }
    }

    pub fn add_sample(&mut self, cell: &str, date: Date) {
        self.dates_by_cell.insert(cell.to_owned(), date);
        // Later dates are clamped to `Date::MAX`, so that value does not determine the format.
        if date != Date::MAX {
            let (pattern, numbers) = extract_pattern_and_numbers(cell);
            let formats = self
                .formats_by_pattern
                .entry(pattern)
                .or_insert_with(|| DateFormat::list_candidates(numbers.len(), date.month()));
            formats.retain(|format| format.build_date(&numbers) == Some(date));
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn decode_date_fails_until_samples_determine_the_format() {
        let mut decoder = DateDecoder::default();
        decoder.add_sample("03/03/2031", date(2031, 3, 3));
        assert_eq!(decoder.decode_date("04/04/2031"), Ok(date(2031, 4, 4)));
        assert!(decoder.decode_date("04/05/2031").is_err());
        decoder.add_sample("01/02/2031", date(2031, 2, 1));
        assert_eq!(decoder.decode_date("04/05/2031"), Ok(date(2031, 5, 4)));

        decoder.add_sample("07 März 2031", date(2031, 3, 7));
        assert_eq!(decoder.decode_date("31 März 2032"), Ok(date(2032, 3, 31)));
        assert!(decoder.decode_date("07 Mai 2031").is_err());

        decoder.add_sample("07.03.31", date(2031, 3, 7));
        assert!(decoder.decode_date("07.03.31").is_ok() && decoder.decode_date("08.03.31").is_err());
    }
}
