//! The colors and the date axis that the SVG charts share.

use jiff::civil::Date;

use super::locale::ReportLanguage;
use crate::util::dates::{add_days, count_days_between, get_week_start};

pub const RED: &str = "#d1453b";
pub const GREEN: &str = "#2e8b57";
pub const BLUE: &str = "#3b78c3";
pub const GREY: &str = "#9aa5b1";
pub const PALE_RED: &str = "#f3b9b4";
pub const GRID_COLOR: &str = "#e8ebee";
pub const TODAY_COLOR: &str = "#b7791f";
const MAX_AXIS_TICKS: usize = 8;
/// A longer axis has monthly ticks.
const MAX_WEEKLY_AXIS_DAYS: i64 = 150;

#[derive(Clone, Copy)]
pub struct DateAxis {
    pub start_date: Date,
    pub end_date: Date,
}

impl DateAxis {
    /// Returns the position of the start of `date`, from 0 to 1.
    pub fn compute_relative_position(self, date: Date) -> f64 {
        (count_days_between(self.start_date, date) as f64 / self.count_days().max(1) as f64).clamp(0.0, 1.0)
    }

    /// Returns the date and label of each tick. Ticks are on Mondays or on the first day of a month.
    pub fn build_ticks(self, language: ReportLanguage) -> Vec<(Date, String)> {
        let mut dates = Vec::new();
        let mut date = self.find_next_tick(add_days(self.start_date, -1));
        while date < self.end_date {
            dates.push(date);
            date = self.find_next_tick(date);
        }
        let stride = dates.len().div_ceil(MAX_AXIS_TICKS).max(1);
        dates.into_iter().step_by(stride).map(|date| (date, self.format_tick_label(date, language))).collect()
    }

    fn count_days(self) -> i64 {
        count_days_between(self.start_date, self.end_date)
    }

    fn has_monthly_ticks(self) -> bool {
        self.count_days() > MAX_WEEKLY_AXIS_DAYS
    }

    fn find_next_tick(self, date: Date) -> Date {
        if self.has_monthly_ticks() {
            add_days(date.last_of_month(), 1)
        } else {
            add_days(get_week_start(date), 7)
        }
    }

    fn format_tick_label(self, date: Date, language: ReportLanguage) -> String {
        if self.has_monthly_ticks() {
            date.strftime(language.select_translation("%b %Y", "%Y/%-m")).to_string()
        } else {
            language.format_day_and_month(date)
        }
    }
}
