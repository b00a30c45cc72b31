//! The working time of one user. The forecast, the workload and the scheduler all read it from here.

use jiff::civil::Date;

use super::Calendar;

#[derive(Clone)]
pub struct UserAvailability {
    pub hours_per_day: f64,
    minutes_per_day: i64,
    /// The company calendar, with the user's leave added as holidays.
    pub calendar: Calendar,
    /// `calendar` without the absences of a what-if scenario, which the planned dates do not account for.
    pub planned_calendar: Calendar,
}

impl UserAvailability {
    pub fn new(calendar: Calendar, hours_per_day: f64) -> Self {
        let minutes_per_day = convert_hours_to_minutes(hours_per_day);
        Self { hours_per_day, minutes_per_day, planned_calendar: calendar.clone(), calendar }
    }

    pub fn get_minutes_per_day(&self) -> i64 {
        self.minutes_per_day
    }

    /// Returns the working hours from `first_date` to `last_date`, inclusive.
    pub fn compute_capacity_hours(&self, first_date: Date, last_date: Date) -> f64 {
        self.calendar.count_workdays(first_date, last_date) as f64 * self.hours_per_day
    }

    /// Returns the number of workdays that `hours` require, rounded up.
    pub fn convert_hours_to_workdays(&self, hours: f64) -> i64 {
        self.convert_minutes_to_workdays(convert_hours_to_minutes(hours))
    }

    /// Returns the number of workdays that `minutes` require, rounded up. `minutes` must not be negative.
    pub fn convert_minutes_to_workdays(&self, minutes: i64) -> i64 {
        (minutes + self.minutes_per_day - 1) / self.minutes_per_day
    }

    /// Returns the index of the first working minute on or after `date`.
    /// Working minutes have consecutive indexes.
    pub fn get_minute_index(&self, date: Date) -> i64 {
        self.calendar.get_workday_index(date) * self.minutes_per_day
    }

    /// Returns the date of `minute_index`, and the number of earlier working minutes on that date.
    pub fn get_date_and_minute(&self, minute_index: i64) -> (Date, i64) {
        let date = self.calendar.get_workday_date(minute_index.div_euclid(self.minutes_per_day));
        (date, minute_index.rem_euclid(self.minutes_per_day))
    }

    /// Returns the user's leave from `first_date` on, as ascending workday indexes of `company_calendar`.
    pub fn list_leave_workday_indexes(&self, company_calendar: &Calendar, first_date: Date) -> Vec<i64> {
        self.calendar
            .iter_holidays_from(first_date)
            .filter(|&date| !company_calendar.is_holiday(date))
            .map(|date| company_calendar.get_workday_index(date))
            .collect()
    }
}

/// Integer minutes sum exactly, whereas fractional hours accumulate rounding errors.
pub fn convert_hours_to_minutes(hours: f64) -> i64 {
    (hours.clamp(0.0, 1e9) * 60.0).round() as i64
}
