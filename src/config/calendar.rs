//! The settings for working days, holidays and user schedules.

use jiff::civil::Date;
use serde_json::{Map, Value};

use super::keys;
use super::sources::SettingSources;
use super::value::SettingValue;
use crate::util::dates::{Clock, DateTimeRange, WEEKDAY_NAMES, is_japan_time_zone};
use crate::util::error::Result;
use crate::util::text::{normalize_key, normalize_text};

#[cfg_attr(test, derive(Default))]
pub struct CalendarSettings {
    /// Monday first.
    pub working_weekdays: [bool; 7],
    /// `None` if the setting is unset.
    holidays: Option<HolidaySettings>,
    pub hours_per_day: f64,
    pub user_schedules: Vec<UserScheduleSettings>,
}

#[derive(Default)]
struct HolidaySettings {
    includes_japanese_holidays: bool,
    dates: Vec<Date>,
}

pub struct UserScheduleSettings {
    /// A name, login or id.
    pub name: String,
    pub hours_per_day: Option<f64>,
    pub absence_dates: Vec<Date>,
}

impl CalendarSettings {
    pub(super) fn from_sources(sources: &SettingSources) -> Result<Self> {
        Ok(Self {
            working_weekdays: sources
                .parse_setting(keys::NON_WORKING_DAYS, parse_working_weekdays)?
                .unwrap_or([true, true, true, true, true, false, false]),
            holidays: sources.parse_setting(keys::HOLIDAYS, parse_holidays)?,
            hours_per_day: sources.parse_setting(keys::HOURS_PER_DAY, parse_hours_per_day)?.unwrap_or(8.0),
            user_schedules: sources
                .parse_setting(keys::USER_SCHEDULES, parse_user_schedules)?
                .unwrap_or_default(),
        })
    }

    /// The default depends on the time zone, whose lookup is too slow for start-up.
    pub fn includes_japanese_holidays(&self) -> bool {
        self.holidays.as_ref().map_or_else(is_japan_time_zone, |holidays| holidays.includes_japanese_holidays)
    }

    pub fn get_configured_holiday_dates(&self) -> &[Date] {
        self.holidays.as_ref().map_or(&[], |holidays| &holidays.dates)
    }
}

/// `setting` lists the non-working weekdays.
fn parse_working_weekdays(setting: &SettingValue) -> Result<[bool; 7]> {
    let mut is_working_day = [true; 7];
    for item in setting.parse_list()? {
        let name = normalize_text(&item);
        let Some(index) = find_weekday_index(&name) else {
            return Err(setting.build_setting_error(format!("contains \"{name}\"; write Mon, Tue, … Sun")));
        };
        is_working_day[index] = false;
    }
    if !is_working_day.contains(&true) {
        return Err(setting.build_setting_error("leaves no working day"));
    }
    Ok(is_working_day)
}

/// `prefix` needs 3 bytes: three Latin letters or one kanji.
fn find_weekday_index(prefix: &str) -> Option<usize> {
    if prefix.len() < 3 {
        return None;
    }
    WEEKDAY_NAMES.iter().position(|names| names.iter().any(|name| name.starts_with(prefix)))
}

fn parse_holidays(setting: &SettingValue) -> Result<HolidaySettings> {
    let items = setting.parse_list()?;
    let mut holidays = HolidaySettings::default();
    for item in &items {
        match normalize_text(item).as_str() {
            "jp" | "japan" | "日本" => holidays.includes_japanese_holidays = true,
            "none" if items.len() == 1 => {}
            "none" => return Err(setting.build_setting_error("combines \"none\" with other values")),
            _ => holidays.dates.extend(parse_range_dates(setting, item)?),
        }
    }
    Ok(holidays)
}

fn parse_range_dates(setting: &SettingValue, text: &str) -> Result<Vec<Date>> {
    DateTimeRange::parse_text(text, Clock::default())
        .and_then(DateTimeRange::list_dates)
        .map_err(|reason| setting.build_setting_error(format!("contains \"{text}\", which {reason}")))
}

fn parse_hours_per_day(setting: &SettingValue) -> Result<f64> {
    match setting.normalize_scalar().parse() {
        Ok(hours) if (0.5..=24.0).contains(&hours) => Ok(hours),
        _ => Err(setting.build_setting_error("must be a number from 0.5 to 24")),
    }
}

fn parse_user_schedules(setting: &SettingValue) -> Result<Vec<UserScheduleSettings>> {
    let users = require_schedule_mapping(setting, &setting.value)?;
    users.iter().map(|(name, entries)| parse_user_schedule(setting, name, entries)).collect()
}

fn parse_user_schedule(parent: &SettingValue, name: &str, entries: &Value) -> Result<UserScheduleSettings> {
    let mut schedule =
        UserScheduleSettings { name: name.to_owned(), hours_per_day: None, absence_dates: vec![] };
    for (key, value) in require_schedule_mapping(parent, entries)? {
        let setting =
            SettingValue::new(format!("{key} of {name} under {}", parent.source_name), value.clone());
        match normalize_key(key).as_str() {
            "hoursperday" | "away" if value.is_null() => {}
            "hoursperday" => schedule.hours_per_day = Some(parse_hours_per_day(&setting)?),
            "away" => {
                for range in setting.parse_list()? {
                    schedule.absence_dates.extend(parse_range_dates(&setting, &range)?);
                }
            }
            _ => return Err(setting.build_setting_error("is neither hoursPerDay nor away")),
        }
    }
    Ok(schedule)
}

fn require_schedule_mapping<'a>(setting: &SettingValue, value: &'a Value) -> Result<&'a Map<String, Value>> {
    value
        .as_object()
        .ok_or_else(|| setting.build_setting_error("must contain names, each with hoursPerDay, away or both"))
}
