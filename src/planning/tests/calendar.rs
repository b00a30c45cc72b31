use jiff::civil::Date;

use super::builders::*;
use crate::planning::Calendar;
use crate::util::dates::add_days;

#[test]
fn calendar_arithmetic_matches_daily_iteration() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let mut working_weekdays: [bool; 7] = std::array::from_fn(|_| rng.bool());
        working_weekdays[rng.usize(..7)] = true;
        let holidays: Vec<Date> = (0..rng.usize(..30)).map(|_| generate_random_date(&mut rng)).collect();
        let calendar = Calendar::new(working_weekdays, holidays.clone());
        let workdays: Vec<Date> = (-30..400)
            .map(|offset| add_days(build_march_date(1), offset))
            .filter(|date| working_weekdays[date.weekday().to_monday_zero_offset() as usize])
            .filter(|date| !holidays.contains(date))
            .collect();
        for (offset, &date) in workdays.iter().enumerate() {
            assert_eq!(
                calendar.get_workday_index(date),
                calendar.get_workday_index(workdays[0]) + offset as i64
            );
            assert_eq!(calendar.get_workday_date(calendar.get_workday_index(date)), date);
        }
        let first_date = generate_random_date(&mut rng);
        let last_date = generate_random_date(&mut rng);
        let expected_count = workdays.iter().filter(|date| (first_date..=last_date).contains(date)).count();
        assert_eq!(calendar.count_workdays(first_date, last_date), expected_count as i64);
    }
}

fn generate_random_date(rng: &mut fastrand::Rng) -> Date {
    add_days(build_march_date(1), rng.i64(-20..60))
}

#[test]
fn add_workdays_matches_redmine_at_weekend_boundaries() {
    let calendar = Calendar::new(MONDAY_TO_FRIDAY, []);
    assert_eq!(calendar.add_workdays(build_march_date(7), 1), build_march_date(10));
    assert_eq!(calendar.add_workdays(build_march_date(8), 1), build_march_date(10));
    assert_eq!(calendar.add_workdays(build_march_date(8), 4), build_march_date(13));
    // Saturday plus a full week is a Saturday, which Redmine advances to Monday.
    assert_eq!(calendar.add_workdays(build_march_date(8), 5), build_march_date(17));
    assert_eq!(calendar.add_workdays(build_march_date(8), -2), build_march_date(8));
}
