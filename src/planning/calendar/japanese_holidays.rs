//! Japan's public holidays, computed from the Act on National Holidays.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use jiff::civil::{Date, Weekday, date};

use crate::util::dates::add_days;

/// Monday holidays were introduced in 2000, and the equinox formula is valid until 2099.
pub const SUPPORTED_YEARS: RangeInclusive<i16> = 2000..=2099;

#[derive(Clone, Copy)]
enum HolidayRule {
    /// A month and a day.
    Fixed(i8, i8),
    /// A month and the ordinal of a Monday in it.
    Monday(i8, i8),
    /// A month and the fractional day of its equinox in 1980.
    Equinox(i8, f64),
}

impl HolidayRule {
    fn compute_date(self, year: i16) -> Option<Date> {
        match self {
            Self::Fixed(month, day) => Some(date(year, month, day)),
            Self::Monday(month, ordinal) => {
                date(year, month, 1).nth_weekday_of_month(ordinal, Weekday::Monday).ok()
            }
            // The government announces the date one year in advance. This is the standard approximation.
            Self::Equinox(month, day_in_1980) => {
                let elapsed_years = year - 1980;
                let day = day_in_1980 + 0.242_194 * f64::from(elapsed_years) - f64::from(elapsed_years / 4);
                Some(date(year, month, day as i8))
            }
        }
    }
}

pub fn iter_holidays() -> impl Iterator<Item = Date> {
    SUPPORTED_YEARS.flat_map(compute_year_holidays)
}

fn compute_year_holidays(year: i16) -> BTreeSet<Date> {
    let statutory_holidays = compute_statutory_holidays(year);
    let mut holidays = statutory_holidays.clone();
    for &holiday in &statutory_holidays {
        // A holiday on a Sunday is substituted by the next day that is not a holiday.
        if holiday.weekday() == Weekday::Sunday {
            let mut later_dates = (1..).map(|offset| add_days(holiday, offset));
            holidays.extend(later_dates.find(|date| !statutory_holidays.contains(date)));
        }
        // A day between two holidays is a citizens' holiday.
        let next_date = add_days(holiday, 1);
        if statutory_holidays.contains(&add_days(holiday, 2)) && next_date.weekday() != Weekday::Sunday {
            holidays.insert(next_date);
        }
    }
    holidays
}

fn compute_statutory_holidays(year: i16) -> BTreeSet<Date> {
    use HolidayRule::{Equinox, Fixed, Monday};

    let mut rules = vec![
        Fixed(1, 1),
        Monday(1, 2),
        Fixed(2, 11),
        Equinox(3, 20.8431),
        Fixed(4, 29),
        Fixed(5, 3),
        Fixed(5, 5),
        if year < 2003 { Fixed(9, 15) } else { Monday(9, 3) },
        Equinox(9, 23.2488),
        Fixed(11, 3),
        Fixed(11, 23),
    ];
    if year >= 2007 {
        rules.push(Fixed(5, 4));
    }
    // Marine Day, Mountain Day and Sports Day. They were moved for the Olympics in 2020 and 2021.
    rules.extend_from_slice(match year {
        ..2003 => &[Fixed(7, 20), Monday(10, 2)],
        2003..2016 => &[Monday(7, 3), Monday(10, 2)],
        2020 => &[Fixed(7, 23), Fixed(8, 10), Fixed(7, 24)],
        2021 => &[Fixed(7, 22), Fixed(8, 8), Fixed(7, 23)],
        _ => &[Monday(7, 3), Fixed(8, 11), Monday(10, 2)],
    });
    // The Emperor's Birthday, or the two enthronement holidays in 2019.
    rules.extend_from_slice(match year {
        ..2019 => &[Fixed(12, 23)],
        2019 => &[Fixed(5, 1), Fixed(10, 22)],
        _ => &[Fixed(2, 23)],
    });
    rules.into_iter().filter_map(|rule| rule.compute_date(year)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_month_holidays(year: i16, month: i8) -> Vec<i8> {
        compute_year_holidays(year).iter().filter(|day| day.month() == month).map(|day| day.day()).collect()
    }

    #[test]
    fn compute_year_holidays_includes_substitute_and_citizens_holidays() {
        assert_eq!(list_month_holidays(2026, 5), [3, 4, 5, 6]);
        assert_eq!(list_month_holidays(2026, 9), [21, 22, 23]);
        assert_eq!(list_month_holidays(2019, 5), [1, 2, 3, 4, 5, 6]);
        assert_eq!(list_month_holidays(2021, 8), [8, 9]);
        assert_eq!(list_month_holidays(2003, 5), [3, 5]);
        assert_eq!(list_month_holidays(2027, 3), [21, 22]);
    }
}
