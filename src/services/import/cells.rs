//! Parses dates, effort and references as they are written in a sheet. Each error completes a sentence about the cell.

use jiff::civil::{Date, Time};

use super::columns::EffortUnit;
use crate::util::dates::{Clock, WEEKDAY_NAMES, parse_date, parse_hours};
use crate::util::text::may_have_thousands_comma;
use crate::util::text::{normalize_text, parse_boolean};

const MONTH_NAMES: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const YEAR_BEFORE_REIWA: i16 = 2018;

/// The order of month and day in a date that ends in its year.
#[derive(Clone, Copy, PartialEq)]
pub enum DateOrder {
    MonthFirst,
    DayFirst,
}

/// Whether the cell only marks the absence of a value.
pub fn is_placeholder(cell: &str) -> bool {
    ["", "-", "--", "ー", "―", "—", "–", "未定", "なし", "tbd", "n/a"]
        .contains(&normalize_text(cell).as_str())
}

pub fn is_ditto(cell: &str) -> bool {
    ["〃", "同上"].contains(&cell)
}

/// The form in which subjects are compared.
pub fn normalize_subject(subject: &str) -> String {
    normalize_text(subject).split_whitespace().collect::<Vec<_>>().join(" ")
}

#[derive(Default)]
struct DateParts {
    numbers: Vec<String>,
    /// From 1, if the cell has a month's name.
    month: Option<usize>,
    /// From 0 for Monday.
    weekday: Option<usize>,
}

/// A time of day is ignored.
fn split_date_parts(cell: &str) -> Option<DateParts> {
    let text = normalize_text(cell).replace("令和", "r");
    // ISO 8601's separator is between digits, unlike the `t` in "Oct" or "Sat".
    let text = match text.split_once('t') {
        Some((date, time)) if date.ends_with(char::is_numeric) && time.starts_with(char::is_numeric) => date,
        _ => &text,
    };
    let mut parts = DateParts::default();
    for word in text.split([' ', '(', ')', ',']) {
        if word.contains(':') || ["", "am", "pm", "午前", "午後"].contains(&word) {
            continue;
        }
        if let Some(weekday) = find_weekday(word) {
            parts.weekday = Some(weekday);
            continue;
        }
        for part in word.split(['-', '/', '.', '年', '月', '日']).filter(|part| !part.is_empty()) {
            if let Some(year) = part.strip_prefix('r').and_then(|digits| digits.parse::<u8>().ok()) {
                parts.numbers.push((YEAR_BEFORE_REIWA + i16::from(year)).to_string());
            } else if part.bytes().all(|byte| byte.is_ascii_digit()) {
                parts.numbers.push(part.to_owned());
            } else {
                parts.month =
                    Some(1 + MONTH_NAMES.iter().position(|name| part.len() >= 3 && name.starts_with(part))?);
            }
        }
    }
    Some(parts)
}

fn find_weekday(word: &str) -> Option<usize> {
    let prefix = word.trim_end_matches('.');
    WEEKDAY_NAMES
        .iter()
        .position(|names| word.len() >= 3 && names.iter().any(|name| name.starts_with(prefix)))
}

/// Whether the cell has the form 03/04/2031.
pub fn is_date_order_ambiguous(cell: &str) -> bool {
    split_date_parts(cell)
        .is_some_and(|parts| parts.month.is_none() && parts.numbers.len() == 3 && parts.numbers[2].len() == 4)
}

pub fn parse_date_cell(cell: &str, order: Option<DateOrder>) -> Result<Date, String> {
    let DateParts { numbers, month, weekday } =
        split_date_parts(cell).ok_or("is not a date; write 2031-03-07")?;
    let text = match (&numbers[..], month) {
        ([year, day] | [day, year], Some(month)) if year.len() == 4 => format!("{year}-{month}-{day}"),
        ([first, second, year], None) if year.len() == 4 => match order {
            _ if first == second => format!("{year}-{first}-{second}"),
            Some(DateOrder::MonthFirst) => format!("{year}-{first}-{second}"),
            Some(DateOrder::DayFirst) => format!("{year}-{second}-{first}"),
            None => {
                return Err("may have the month or the day first; give `date_order`, or put the year first"
                    .to_owned());
            }
        },
        ([serial], None) if serial.len() == 5 => {
            return Err("is a spreadsheet's serial number for a date; format the column as dates".to_owned());
        }
        ([_, _], None) | ([_], Some(_)) => {
            return Err("has no year; format the column as 2031/3/7".to_owned());
        }
        _ => numbers.join("-"),
    };
    let date = parse_date(&text, Clock::default())?;
    if weekday.is_some_and(|weekday| weekday != date.weekday().to_monday_zero_offset() as usize) {
        return Err(format!("is a {:?}, so its date or its weekday is wrong", date.weekday()));
    }
    Ok(date)
}

/// Every date that the cell can mean, also with a two-digit year. The caller must have other data to choose by.
pub fn list_possible_dates(cell: &str) -> Vec<Date> {
    let texts = match split_date_parts(cell) {
        Some(DateParts { numbers, month, .. }) if numbers.iter().all(|number| number.len() <= 2) => {
            match (&numbers[..], month) {
                ([a, b, c], None) => vec![format!("{a}/{b}/20{c:0>2}"), format!("20{a:0>2}/{b}/{c}")],
                ([day, year], Some(month)) => vec![format!("20{year:0>2}/{month}/{day}")],
                _ => vec![],
            }
        }
        _ => vec![cell.to_owned()],
    };
    let mut dates = Vec::new();
    for text in &texts {
        for order in [DateOrder::MonthFirst, DateOrder::DayFirst] {
            dates.extend(parse_date_cell(text, Some(order)));
        }
    }
    dates
}

/// The hour and minute in a cell such as `03/07/2031 01:05 PM` or `2031-03-07T13:05:00Z`.
pub fn parse_time_of_day(cell: &str) -> Option<Time> {
    let text = normalize_text(cell);
    let (before_colon, after_colon) = text.split_once(':')?;
    let hour: i8 = before_colon.rsplit(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
    let minute: i8 = after_colon.get(..2)?.parse().ok()?;
    let hour = if after_colon.contains("pm") || text.contains("午後") {
        hour % 12 + 12
    } else if after_colon.contains("am") || text.contains("午前") {
        hour % 12
    } else {
        hour
    };
    Time::new(hour, minute, 0, 0).ok()
}

pub fn parse_hours_cell(cell: &str, unit: EffortUnit, hours_per_day: f64) -> Result<f64, String> {
    let text = normalize_text(cell);
    if may_have_thousands_comma(&text) {
        return Err("is ambiguous; write it without a comma".to_owned());
    }
    let text = text.replace(',', ".");
    let (number, cell_unit) =
        text.split_at(text.rfind(|c: char| c.is_ascii_digit()).map_or(0, |last| last + 1));
    match (
        number.parse::<f64>().ok().filter(|number| (0.0..=1e6).contains(number)),
        if cell_unit.is_empty() { Some(unit) } else { EffortUnit::from_name(cell_unit) },
    ) {
        (Some(number), Some(EffortUnit::Hours)) => Ok(number),
        (Some(number), Some(EffortUnit::PersonDays)) => Ok(number * hours_per_day),
        (Some(_), Some(EffortUnit::Unknown)) => {
            Err("may be hours or person-days; set this column to estimated_hours or person_days in `columns`"
                .to_owned())
        }
        _ => parse_hours(&text).map_err(|_| "is not an effort; write 1.5, 1:30, 12h or 2人日".to_owned()),
    }
}

pub fn parse_percent_cell(cell: &str) -> Result<u8, String> {
    let text = normalize_text(cell);
    let number = text.trim_end_matches('%').trim().parse::<f64>().ok();
    match number.filter(|number| (0.0..=100.0).contains(number) && number.fract() == 0.0) {
        Some(number) => Ok(number as u8),
        None => Err("is not a whole percent; write 50 or 50%".to_owned()),
    }
}

pub fn parse_boolean_cell(cell: &str) -> Result<bool, String> {
    parse_boolean(cell).ok_or_else(|| "must be yes or no".to_owned())
}

/// The form in which row keys are compared: 1.2., 1-2 and １．２ are equal, and 1.0 is 1.
pub fn normalize_row_key(cell: &str) -> String {
    let text = normalize_text(cell);
    let is_outline = text.chars().all(|c| c.is_ascii_digit() || ".-".contains(c));
    if !is_outline {
        return text;
    }
    let mut parts: Vec<&str> = text.split(['.', '-']).map(|part| part.trim_start_matches('0')).collect();
    parts.truncate(parts.iter().rposition(|part| !part.is_empty()).map_or(1, |last| last + 1));
    parts.into_iter().map(|part| if part.is_empty() { "0" } else { part }).collect::<Vec<_>>().join(".")
}

/// One predecessor, with its delay if it has one, as in `1.2FS+3d`.
pub fn parse_predecessor(text: &str) -> Result<(String, Option<i32>), String> {
    let text = normalize_text(text);
    if ["ss", "ff", "sf"]
        .into_iter()
        .any(|relation_type| split_at_relation_type(&text, relation_type).is_some())
    {
        return Err("is a relation type that Redmine lacks; it has only finish-to-start".to_owned());
    }
    let Some((key, delay)) = split_at_relation_type(&text, "fs") else { return Ok((text, None)) };
    let days = delay.replace(' ', "");
    match days.trim_end_matches(|c: char| "days日".contains(c)) {
        "" => Ok((key.to_owned(), Some(0))),
        days => days
            .parse::<i16>()
            .map(|days| (key.to_owned(), Some(days.into())))
            .map_err(|_| "has a delay that is not in days".to_owned()),
    }
}

fn split_at_relation_type<'a>(text: &'a str, relation_type: &str) -> Option<(&'a str, &'a str)> {
    text.rsplit_once(relation_type).filter(|(key, _)| key.trim_end().ends_with(|c: char| c.is_ascii_digit()))
}

/// The predecessors in a cell of Redmine's Related issues column, such as `Follows (2 days) #12, Related to #3`.
pub fn parse_relation_predecessors(cell: &str) -> Vec<(String, Option<i32>)> {
    let mut predecessors = Vec::new();
    for relation in normalize_text(cell).split(',') {
        if let Some((label, id)) = relation.rsplit_once('#')
            && (label.contains("follows") || label.contains("後続"))
        {
            let delay = label.split_once('(').and_then(|(_, rest)| {
                rest.split(|c: char| !c.is_ascii_digit() && c != '-').next()?.parse().ok()
            });
            predecessors.push((format!("#{}", id.trim()), Some(delay.unwrap_or(0))));
        }
    }
    predecessors
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_date_cell_accepts_spreadsheet_formats_and_rejects_ambiguous_dates() {
        let spellings = "2031/3/7(金)|２０３１年３月７日 金曜日|Fri 2031-03-07|2031/03/07 0:00|7 Mar 2031|March 7, 2031|7-Mar-2031|\
                         R13.3.7|令和13年3月7日|2031-03-07T00:00:00|20310307|07.03.2031";
        for cell in spellings.split('|') {
            assert_eq!(
                parse_date_cell(cell, Some(DateOrder::DayFirst)),
                Ok(jiff::civil::date(2031, 3, 7)),
                "{cell}"
            );
        }
        for (cell, reason) in [
            ("3/7", "no year"),
            ("2031/3/7(月)", "Friday"),
            ("03/07/2031", "date_order"),
            ("47914", "format"),
            ("3/7/31", "ambiguous"),
        ] {
            assert!(parse_date_cell(cell, None).unwrap_err().contains(reason), "{cell}");
        }
    }

    #[test]
    fn parse_date_cell_ignores_time_when_month_or_weekday_name_contains_t() {
        for cell in ["04-Oct-2031 10:00", "2031-10-04 (Sat) 10:00", "Sat 4-October-2031 10:00"] {
            assert_eq!(parse_date_cell(cell, None), Ok(jiff::civil::date(2031, 10, 4)), "{cell}");
        }
    }

    #[test]
    fn parse_hours_cell_converts_hours_and_person_days() {
        for (cell, unit) in [
            ("１２", EffortUnit::Hours),
            ("1,5", EffortUnit::PersonDays),
            ("1.5人日", EffortUnit::Hours),
            ("12 h", EffortUnit::Unknown),
            ("12:00", EffortUnit::Hours),
            ("1.5E+00", EffortUnit::PersonDays),
        ] {
            assert_eq!(parse_hours_cell(cell, unit, 8.0), Ok(12.0), "{cell}");
        }
        for (cell, unit) in [
            ("12", EffortUnit::Unknown),
            ("1,200", EffortUnit::Hours),
            ("2人月", EffortUnit::Hours),
            ("-1", EffortUnit::Hours),
        ] {
            assert!(parse_hours_cell(cell, unit, 8.0).is_err(), "{cell}");
        }
    }

    #[test]
    fn parse_cells_normalizes_row_keys_and_extracts_predecessor_delays() {
        assert_eq!(
            ["1.2.", "１－２", "01.02", "1.0", "1.10", "A-1", "0"].map(normalize_row_key),
            ["1.2", "1.2", "1.2", "1", "1.10", "a-1", "0"]
        );
        assert_eq!(parse_predecessor("1.2FS+3 days"), Ok(("1.2".into(), Some(3))));
        assert!(parse_predecessor("4SS").is_err());
        assert_eq!(
            parse_relation_predecessors("Precedes #1, Follows (-2 days) #12, 次のチケットに後続 #3"),
            [("#12".into(), Some(-2)), ("#3".into(), Some(0))]
        );
    }
}
