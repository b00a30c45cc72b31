//! The clock, date arithmetic, and parsers for dates, ranges and hours in user input.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::util::error::{Result, build_usage_error};
use crate::util::text::normalize_text;

/// Provides the current date. The time zone is read only when a date is needed.
#[derive(Clone, Copy, Default)]
pub struct Clock {
    pub pinned_today: Option<Date>,
}

impl Clock {
    pub fn get_today(self) -> Date {
        self.pinned_today.unwrap_or_else(|| to_local_date(Timestamp::now()))
    }
}

pub const WEEKDAY_NAMES: [[&str; 2]; 7] = [
    ["monday", "月曜日"],
    ["tuesday", "火曜日"],
    ["wednesday", "水曜日"],
    ["thursday", "木曜日"],
    ["friday", "金曜日"],
    ["saturday", "土曜日"],
    ["sunday", "日曜日"],
];

/// An unknown `TZ` would silently fall back to UTC, which can give the wrong date.
/// The lookup takes milliseconds, so it does not run at start-up.
pub fn validate_time_zone() -> Result<()> {
    match std::env::var("TZ") {
        Ok(zone) if !zone.ends_with("UTC") && TimeZone::try_system().is_err() => {
            Err(build_usage_error(format!(
                "TZ names \"{zone}\", which is not in the time zone database. Correct it, or write an offset such as JST-9."
            )))
        }
        _ => Ok(()),
    }
}

/// Compares the zone's abbreviation, so that both `JST-9` and `Asia/Tokyo` match.
pub fn is_japan_time_zone() -> bool {
    TimeZone::system().to_offset_info(Timestamp::now()).abbreviation() == "JST"
}

pub fn format_current_timestamp() -> String {
    format!("{:.3}", Timestamp::now())
}

pub fn to_local_date(time: Timestamp) -> Date {
    TimeZone::system().to_datetime(time).date()
}

pub fn add_days(date: Date, days: i64) -> Date {
    date.saturating_add(SignedDuration::from_hours(days.clamp(-8_000_000, 8_000_000) * 24))
}

pub fn count_days_between(from: Date, to: Date) -> i64 {
    to.duration_since(from).as_hours() / 24
}

#[derive(Clone, Copy)]
pub enum CalendarUnit {
    Day,
    Week,
    Month,
}

impl CalendarUnit {
    /// Labels the period that contains `date`, and a week by its Monday. Labels sort chronologically.
    pub fn format_period_label(self, date: Date) -> String {
        match self {
            Self::Day => date.to_string(),
            Self::Week => get_week_start(date).to_string(),
            Self::Month => date.strftime("%Y-%m").to_string(),
        }
    }
}

pub fn get_week_start(date: Date) -> Date {
    add_days(date, -i64::from(date.weekday().to_monday_zero_offset()))
}

/// Parses `2031-03-07`, `2031/3/7`, `2031年3月7日`, `today`, `yesterday`, `-7d` and similar forms.
/// Like the other parsers here, it returns an error that completes a sentence whose subject is the value.
pub fn parse_date(text: &str, clock: Clock) -> Result<Date, String> {
    let text = normalize_text(text);
    if let Some(day_offset) = parse_day_offset(&text) {
        return Ok(add_days(clock.get_today(), day_offset));
    }
    let components: Vec<&str> = match text.len() {
        8 if text.bytes().all(|byte| byte.is_ascii_digit()) => vec![&text[..4], &text[4..6], &text[6..]],
        _ => text.trim_end_matches('日').split(['-', '/', '.', '年', '月']).map(str::trim).collect(),
    };
    match components[..] {
        [year, month, day] if year.len() == 4 => parse_date_components(year, month, day)
            .ok_or_else(|| "is not a valid calendar date; write it as 2031-03-07".to_owned()),
        [_, _, _] => Err("is ambiguous; put a four-digit year first, as in 2031-03-07".to_owned()),
        _ => Err("is not a date; write 2031-03-07, today, yesterday or -7d".to_owned()),
    }
}

/// Parses a date that is relative to today into its offset in days.
fn parse_day_offset(text: &str) -> Option<i64> {
    match text {
        "today" | "今日" => Some(0),
        "yesterday" | "昨日" => Some(-1),
        "tomorrow" | "明日" => Some(1),
        _ if text.starts_with(['-', '+']) => {
            let (count, days_per_unit) = match text.strip_suffix('w') {
                Some(weeks) => (weeks, 7),
                None => (text.strip_suffix('d')?, 1),
            };
            Some(i64::from(count.parse::<i16>().ok()?) * days_per_unit)
        }
        _ => None,
    }
}

fn parse_date_components(year: &str, month: &str, day: &str) -> Option<Date> {
    Date::new(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?).ok()
}

/// Parses a date and a time without an offset, in the system time zone.
fn parse_local_timestamp(text: &str, clock: Clock) -> Option<Timestamp> {
    let (date, time) = text.split_once([' ', 't'])?;
    let time = if time.find(':') == Some(1) { format!("0{time}") } else { time.to_owned() };
    let datetime = parse_date(date, clock).ok()?.to_datetime(time.parse().ok()?);
    TimeZone::system().to_timestamp(datetime).ok()
}

/// One bound of a range: a full day in the local time zone, or an instant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DateOrTimestamp {
    Date(Date),
    Timestamp(Timestamp),
}

impl DateOrTimestamp {
    pub fn parse_text(text: &str, clock: Clock) -> Result<Self, String> {
        if !text.contains([':', '：']) {
            return parse_date(text, clock).map(Self::Date);
        }
        let text = normalize_text(text);
        match text.parse().ok().or_else(|| parse_local_timestamp(&text, clock)) {
            Some(timestamp) => Ok(Self::Timestamp(timestamp)),
            None => Err("is not a time; write 2031-03-07T09:00:00+09:00".to_owned()),
        }
    }

    pub fn to_date(self) -> Date {
        match self {
            Self::Date(date) => date,
            Self::Timestamp(time) => to_local_date(time),
        }
    }

    /// Truncates to seconds, because Redmine rejects fractions.
    pub fn to_start_timestamp(self) -> Timestamp {
        match self {
            Self::Date(date) => TimeZone::system().to_timestamp(date.into()).unwrap_or(Timestamp::MAX),
            Self::Timestamp(time) => Timestamp::from_second(time.as_second()).unwrap_or(time),
        }
    }

    pub fn to_end_timestamp(self) -> Timestamp {
        match self {
            Self::Date(date) => {
                let next_day = Self::Date(add_days(date, 1)).to_start_timestamp();
                Timestamp::from_second(next_day.as_second() - 1).unwrap_or(next_day)
            }
            Self::Timestamp(_) => self.to_start_timestamp(),
        }
    }
}

/// An inclusive range.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DateTimeRange {
    pub from: Option<DateOrTimestamp>,
    pub to: Option<DateOrTimestamp>,
    /// The input was one date or timestamp, not `A..B` or a named period.
    is_single_value: bool,
}

impl DateTimeRange {
    /// Parses `DATE`, `A..B`, `A..`, `..B`, or a named period. Weeks start on Monday.
    pub fn parse_text(text: &str, clock: Clock) -> Result<Self, String> {
        let text = normalize_text(text).replace('~', "..");
        let (from, to) = text.split_once("..").unwrap_or((&text, &text));
        let range = Self {
            from: parse_range_bound(from, clock, |(first_date, _)| first_date)?,
            to: parse_range_bound(to, clock, |(_, last_date)| last_date)?,
            is_single_value: !text.contains("..") && parse_named_period(&text, clock).is_none(),
        };
        match (range.from, range.to) {
            (None, None) => Err("has no date; write DATE, A..B, A.., ..B or last_week".to_owned()),
            (Some(from), Some(to)) if from.to_start_timestamp() > to.to_end_timestamp() => {
                Err("ends before it starts".to_owned())
            }
            _ => Ok(range),
        }
    }

    /// Returns every date in the range, which must be bounded.
    pub fn list_dates(self) -> Result<Vec<Date>, String> {
        const MAX_RANGE_DAYS: i64 = 3660;
        let (Some(from), Some(to)) = (self.from, self.to) else {
            return Err("needs a first and a last day, as in 2031-03-03..2031-03-07".to_owned());
        };
        let last_offset = count_days_between(from.to_date(), to.to_date());
        if last_offset >= MAX_RANGE_DAYS {
            return Err("is longer than ten years".to_owned());
        }
        Ok((0..=last_offset).map(|offset| add_days(from.to_date(), offset)).collect())
    }
}

/// Returns `None` for an open bound. `select_date` selects the first or last date of a named period.
fn parse_range_bound(
    text: &str,
    clock: Clock,
    select_date: fn((Date, Date)) -> Date,
) -> Result<Option<DateOrTimestamp>, String> {
    match parse_named_period(text, clock) {
        Some(period) => Ok(Some(DateOrTimestamp::Date(select_date(period)))),
        None if text.trim().is_empty() => Ok(None),
        None => DateOrTimestamp::parse_text(text, clock).map(Some),
    }
}

/// An inclusive range of dates.
#[derive(Clone, Copy)]
pub struct DatePeriod {
    pub from: Option<Date>,
    pub to: Option<Date>,
}

impl DatePeriod {
    /// Without `to`, a `from` such as `last_month` sets both bounds, and a single date leaves the end open.
    pub fn from_bounds(from: Option<DateTimeRange>, to: Option<DateTimeRange>) -> Result<Self> {
        let end = match (from, to) {
            (_, Some(to)) => to.to,
            (Some(from), None) if !from.is_single_value => from.to,
            _ => None,
        };
        let from = from.and_then(|range| range.from).map(DateOrTimestamp::to_date);
        let to = end.map(DateOrTimestamp::to_date);
        if let Some(from) = from
            && let Some(to) = to
            && to < from
        {
            return Err(build_usage_error(format!("`to` is before `from`: {to} is earlier than {from}.")));
        }
        Ok(Self { from, to })
    }

    pub fn contains_date(self, date: Date) -> bool {
        self.from.is_none_or(|from| from <= date) && self.to.is_none_or(|to| date <= to)
    }
}

/// Returns the first and last date of a period such as `last_week`.
fn parse_named_period(name: &str, clock: Clock) -> Option<(Date, Date)> {
    Some(match name.trim().replace([' ', '-'], "_").as_str() {
        "this_week" | "今週" => get_week_bounds(clock.get_today()),
        "last_week" | "先週" => get_week_bounds(add_days(clock.get_today(), -7)),
        "next_week" | "来週" => get_week_bounds(add_days(clock.get_today(), 7)),
        "this_month" | "今月" => get_month_bounds(clock.get_today()),
        "last_month" | "先月" => get_month_bounds(add_days(clock.get_today().first_of_month(), -1)),
        "next_month" | "来月" => get_month_bounds(add_days(clock.get_today().last_of_month(), 1)),
        _ => return None,
    })
}

fn get_week_bounds(date: Date) -> (Date, Date) {
    let monday = get_week_start(date);
    (monday, add_days(monday, 6))
}

fn get_month_bounds(date: Date) -> (Date, Date) {
    (date.first_of_month(), date.last_of_month())
}

/// Parses `1.5`, `1:30`, `1h30m`, `90m` or `1時間30分`.
pub fn parse_hours(text: &str) -> Result<f64, String> {
    let text = normalize_text(text);
    let words = Vec::from_iter(text.split_whitespace());
    if words.array_windows().any(|[first, second]| first.ends_with(is_digit) && second.starts_with(is_digit))
    {
        return Err("has a space between its digits; write 1.5, 1:30 or 1h30m".to_owned());
    }
    let text = words.concat().replace("時間", "h").replace('分', "m").replace("min", "m");
    parse_normalized_hours(&text)
        .ok_or_else(|| "is not a non-negative number of hours; write 1.5, 1:30 or 1h30m".to_owned())
}

fn is_digit(character: char) -> bool {
    character.is_ascii_digit()
}

fn parse_normalized_hours(text: &str) -> Option<f64> {
    match text.split_once([':', 'h']) {
        Some((hours, "" | "r" | "rs" | "our" | "ours")) => parse_non_negative_number(hours),
        Some((hours, minutes)) => {
            let minutes =
                parse_non_negative_number(minutes.trim_end_matches('m')).filter(|minutes| *minutes < 60.0)?;
            Some(parse_non_negative_number(hours)? + minutes / 60.0)
        }
        None => match text.strip_suffix('m') {
            Some(minutes) => Some(parse_non_negative_number(minutes)? / 60.0),
            None => parse_non_negative_number(text),
        },
    }
}

fn parse_non_negative_number(text: &str) -> Option<f64> {
    text.parse::<f64>().ok().filter(|number| number.is_sign_positive() && *number <= 1e6)
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    const CLOCK: Clock = Clock { pinned_today: Some(date(2031, 3, 12)) };

    fn parse_range_dates(text: &str) -> Result<(Option<Date>, Option<Date>), String> {
        let range = DateTimeRange::parse_text(text, CLOCK)?;
        Ok((range.from.map(DateOrTimestamp::to_date), range.to.map(DateOrTimestamp::to_date)))
    }

    fn parse_period_end(from: &str) -> Option<Date> {
        DatePeriod::from_bounds(DateTimeRange::parse_text(from, CLOCK).ok(), None).unwrap().to
    }

    #[test]
    fn parse_date_accepts_supported_formats_and_rejects_invalid_dates() {
        for text in ["2031-03-07", "2031/3/7", "２０３１年３月７日", "2031.3.7", "20310307", " -5d"]
        {
            assert_eq!(parse_date(text, CLOCK), Ok(date(2031, 3, 7)), "{text}");
        }
        assert!(parse_date("03/07/2031", CLOCK).unwrap_err().contains("ambiguous"));
        assert!(parse_date("2031-02-30", CLOCK).is_err());
    }

    #[test]
    fn parse_range_accepts_named_periods_and_open_bounds() {
        assert_eq!(parse_range_dates("last_week"), Ok((Some(date(2031, 3, 3)), Some(date(2031, 3, 9)))));
        assert_eq!(parse_range_dates("Last Month"), Ok((Some(date(2031, 2, 1)), Some(date(2031, 2, 28)))));
        assert_eq!(parse_range_dates("..yesterday"), Ok((None, Some(date(2031, 3, 11)))));
        assert_eq!(parse_range_dates("2031/3/1〜"), Ok((Some(date(2031, 3, 1)), None)));
        assert!(parse_range_dates("today..yesterday").is_err());
        assert_eq!(parse_period_end("2031-03-07"), None);
        assert_eq!(parse_period_end("2031-03-07..2031-03-07"), Some(date(2031, 3, 7)));
        let from = DateTimeRange::parse_text("2031-03-07T09:00:00.5+09:00..", CLOCK).unwrap().from.unwrap();
        assert_eq!(from.to_start_timestamp().to_string(), "2031-03-07T00:00:00Z");
    }

    #[test]
    fn parse_hours_accepts_supported_formats_and_rejects_invalid_values() {
        for text in ["1.5", "1:30", "1h30m", "1h 30", "90m", "１時間３０分", "1.5h"] {
            assert_eq!(parse_hours(text), Ok(1.5), "{text}");
        }
        for text in ["-1", "nan", "inf", "1:75", "1,5", "-0:30", "1 30", "１　３０m"] {
            assert!(parse_hours(text).is_err(), "{text}");
        }
    }
}
