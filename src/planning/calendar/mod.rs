//! Workday arithmetic. Without holidays, the results equal Redmine's.

pub mod availability;
pub mod bookings;
pub mod interval_set;
pub mod japanese_holidays;
pub mod team;

use std::sync::Arc;

use jiff::civil::{Date, date};

use crate::util::dates::{add_days, count_days_between};
use crate::util::sort::IndirectSort;

const EPOCH_MONDAY: Date = date(2001, 1, 1);
const MAX_LISTED_HOLIDAYS: usize = 10;

#[derive(Clone)]
pub struct Calendar {
    /// The working weekdays as ascending offsets from Monday. Never empty.
    weekday_offsets: Arc<[i64]>,
    /// The ascending workday indexes of the holidays in a calendar without holidays.
    holiday_indexes: Arc<[i64]>,
    /// For each holiday, the index of the next workday.
    next_workday_indexes: Arc<[i64]>,
}

impl Calendar {
    /// `working_weekdays` starts on Monday and must contain at least one `true`.
    pub fn new(working_weekdays: [bool; 7], holidays: impl IntoIterator<Item = Date>) -> Self {
        let weekday_offsets = (0..7).filter(|&offset| working_weekdays[offset as usize]).collect();
        Self { weekday_offsets, holiday_indexes: Arc::default(), next_workday_indexes: Arc::default() }
            .with_holidays(holidays)
    }

    /// Returns a copy in which `dates` are also holidays.
    pub fn with_holidays(&self, dates: impl IntoIterator<Item = Date>) -> Self {
        let weekday_calendar = self.to_calendar_without_holidays();
        let mut holiday_indexes: Vec<i64> = dates
            .into_iter()
            .filter(|&date| !weekday_calendar.is_weekend(date))
            .map(|date| weekday_calendar.get_workday_index(date))
            .chain(self.holiday_indexes.iter().copied())
            .collect();
        holiday_indexes.sort_indirectly();
        holiday_indexes.dedup();
        let next_workday_indexes = holiday_indexes
            .iter()
            .enumerate()
            .map(|(earlier_count, index)| index - earlier_count as i64)
            .collect();
        Self { holiday_indexes: holiday_indexes.into(), next_workday_indexes, ..weekday_calendar }
    }

    /// Returns a copy without holidays, which counts days as Redmine does.
    pub fn to_calendar_without_holidays(&self) -> Self {
        Self {
            weekday_offsets: self.weekday_offsets.clone(),
            holiday_indexes: Arc::default(),
            next_workday_indexes: Arc::default(),
        }
    }

    pub fn count_holidays(&self) -> usize {
        self.holiday_indexes.len()
    }

    /// Returns `false` for a holiday that falls on a weekend.
    pub fn is_holiday(&self, date: Date) -> bool {
        !self.is_weekend(date) && self.count_workdays(date, date) == 0
    }

    /// Returns at most `MAX_LISTED_HOLIDAYS` holidays from `start` to `due`. Each defaults to the other.
    pub fn list_first_holidays_between(&self, start: Option<Date>, due: Option<Date>) -> Vec<Date> {
        let Some(first_date) = start.or(due) else { return vec![] };
        let last_date = due.unwrap_or(first_date);
        self.iter_holidays_from(first_date)
            .take_while(|&date| date <= last_date)
            .take(MAX_LISTED_HOLIDAYS)
            .collect()
    }

    /// Yields the holidays on or after `first_date`, in ascending order.
    pub fn iter_holidays_from(&self, first_date: Date) -> impl Iterator<Item = Date> {
        let weekday_calendar = self.to_calendar_without_holidays();
        let first_index = weekday_calendar.get_workday_index(first_date);
        let offset = self.holiday_indexes.partition_point(|&index| index < first_index);
        self.holiday_indexes[offset..].iter().map(move |&index| weekday_calendar.get_workday_date(index))
    }

    fn is_weekend(&self, date: Date) -> bool {
        !self.weekday_offsets.contains(&count_days_between(EPOCH_MONDAY, date).rem_euclid(7))
    }

    /// Workdays have consecutive indexes. A non-working day maps to the index of the next workday.
    pub fn get_workday_index(&self, date: Date) -> i64 {
        self.convert_offset_to_workday_index(count_days_between(EPOCH_MONDAY, date))
    }

    /// Like `get_workday_index`, but a non-working day maps to the index of the previous workday.
    pub fn get_finish_workday_index(&self, date: Date) -> i64 {
        self.convert_offset_to_workday_index(count_days_between(EPOCH_MONDAY, date) + 1) - 1
    }

    fn convert_offset_to_workday_index(&self, day_offset: i64) -> i64 {
        let index_in_week = self.weekday_offsets.partition_point(|&offset| offset < day_offset.rem_euclid(7));
        let weekday_index =
            day_offset.div_euclid(7) * self.weekday_offsets.len() as i64 + index_in_week as i64;
        weekday_index - self.holiday_indexes.partition_point(|&index| index < weekday_index) as i64
    }

    pub fn get_workday_date(&self, workday_index: i64) -> Date {
        let holiday_count = self.next_workday_indexes.partition_point(|&index| index <= workday_index) as i64;
        let weekday_index = workday_index + holiday_count;
        let days_per_week = self.weekday_offsets.len() as i64;
        let offset_in_week = self.weekday_offsets[weekday_index.rem_euclid(days_per_week) as usize];
        add_days(EPOCH_MONDAY, weekday_index.div_euclid(days_per_week) * 7 + offset_in_week)
    }

    /// Counts the workdays from `first_date` to `last_date`, inclusive.
    pub fn count_workdays(&self, first_date: Date, last_date: Date) -> i64 {
        (self.get_finish_workday_index(last_date) - self.get_workday_index(first_date) + 1).max(0)
    }

    /// Returns the last date of `workday_count` workdays from `first_date`. The minimum count is 1.
    pub fn compute_finish_date(&self, first_date: Date, workday_count: i64) -> Date {
        self.get_workday_date(self.get_workday_index(first_date) + workday_count.max(1) - 1)
    }

    /// Redmine's `add_working_days`. Returns `date` unchanged if `workday_count` is not positive.
    pub fn add_workdays(&self, date: Date, workday_count: i64) -> Date {
        if workday_count <= 0 {
            return date;
        }
        // Adding full weeks to a weekend date yields a weekend date, which Redmine advances to the next
        // workday.
        let ends_on_weekend = self.is_weekend(date) && workday_count % self.weekday_offsets.len() as i64 == 0;
        self.get_workday_date(
            self.get_finish_workday_index(date) + workday_count + i64::from(ends_on_weekend),
        )
    }

    /// Returns the earliest start that a `precedes` relation with `delay` allows after `finish_date`.
    pub(super) fn compute_successor_start(&self, finish_date: Date, delay: i32) -> Date {
        self.add_workdays(finish_date, 1 + i64::from(delay))
    }

    /// Shifts `start` and `due` by `workday_count`, so that satisfied relations remain satisfied.
    pub fn shift_dates(
        &self,
        start: Option<Date>,
        due: Option<Date>,
        workday_count: i64,
    ) -> (Option<Date>, Option<Date>) {
        let start = start.map(|date| self.get_workday_date(self.get_workday_index(date) + workday_count));
        let due = due.map(|date| self.get_workday_date(self.get_finish_workday_index(date) + workday_count));
        (start, due.map(|date| date.max(start.unwrap_or(Date::MIN))))
    }

    /// Returns the fraction of the span's workdays that are on or before `date`.
    pub fn compute_elapsed_fraction(&self, (first_date, last_date): (Date, Date), date: Date) -> f64 {
        if date >= last_date {
            return 1.0;
        }
        self.count_workdays(first_date, date) as f64
            / self.count_workdays(first_date, last_date).max(1) as f64
    }
}
