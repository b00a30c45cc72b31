//! The holidays from the settings, and Lychee's company holidays if they can be read.

use crate::config::Settings;
use crate::planning::Calendar;
use crate::planning::calendar::japanese_holidays;
use crate::redmine::{RedmineClient, lychee};
use crate::util::error::{Error, Result};

#[derive(Clone)]
pub struct CompanyCalendar {
    pub calendar: Calendar,
    /// Such as "Japan's public holidays and 3 more".
    pub holidays_description: String,
    /// Why Lychee's holidays are missing, if the plugin is installed.
    pub holidays_error: Option<Error>,
}

impl CompanyCalendar {
    pub fn fetch_calendar(redmine: RedmineClient, settings: &Settings) -> Self {
        let (rest_days, holidays_error) = match lychee::fetch_rest_days(redmine) {
            Ok(rest_days) => (rest_days.unwrap_or_default(), None),
            Err(error) => (vec![], Some(error)),
        };
        let includes_japanese_holidays = settings.calendar.includes_japanese_holidays();
        let public_calendar = if includes_japanese_holidays {
            Calendar::new(settings.calendar.working_weekdays, japanese_holidays::iter_holidays())
        } else {
            Calendar::new(settings.calendar.working_weekdays, [])
        };
        let configured_dates = settings.calendar.get_configured_holiday_dates().iter().copied();
        let calendar = public_calendar
            .with_holidays(configured_dates.chain(rest_days.iter().map(|rest_day| rest_day.day)));
        let added_count = calendar.count_holidays() - public_calendar.count_holidays();
        let holidays_description = match (includes_japanese_holidays, added_count) {
            (true, 0) => "Japan's public holidays".to_owned(),
            (true, _) => format!("Japan's public holidays and {added_count} more"),
            (false, _) => format!("{added_count} holidays"),
        };
        Self { calendar, holidays_description, holidays_error }
    }

    /// The calendar for writing dates. See `require_holidays`.
    pub fn require_calendar(self) -> Result<Calendar> {
        require_holidays(self.holidays_error.as_ref())?;
        Ok(self.calendar)
    }
}

/// A transient error must not cause work to be scheduled on a holiday. A permanent denial of access is ignored.
pub fn require_holidays(holidays_error: Option<&Error>) -> Result<()> {
    match holidays_error {
        Some(error) if !error.is_access_denied_or_not_found() => {
            Err(error.clone().add_context("Lychee's holidays could not be read, so nothing was written"))
        }
        _ => Ok(()),
    }
}
