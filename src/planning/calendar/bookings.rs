//! Allocates working minutes to tasks, so that no user exceeds their daily hours.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use jiff::civil::Date;

use super::availability::convert_hours_to_minutes;
use super::interval_set::IntervalSet;
use super::team::Team;

/// A group's work is booked in chunks of full days, each on the member who is free first.
/// A chunk is at most one member's share divided by this value.
const CHUNKS_PER_MEMBER: i64 = 8;

pub struct Bookings<'a> {
    team: &'a Team,
    /// The values are indexes from `UserAvailability::get_minute_index`.
    booked_minutes_by_user: HashMap<u64, IntervalSet>,
}

impl<'a> Bookings<'a> {
    pub fn new(team: &'a Team) -> Self {
        Self { team, booked_minutes_by_user: HashMap::new() }
    }

    /// Books the first free `hours` on or after `start_date`, and returns the date on which they end.
    /// Returns `None` if `hours` is zero or `assignee_id` has no active user.
    pub fn book_hours(&mut self, assignee_id: u64, start_date: Date, hours: f64) -> Option<Date> {
        let user_ids = self.team.list_active_user_ids(assignee_id);
        let mut remaining_minutes = convert_hours_to_minutes(hours);
        let mut users_by_free_time: BinaryHeap<_> =
            user_ids.iter().map(|&id| Reverse((self.find_next_free_time(id, start_date), id))).collect();
        let mut finish_date = None;
        while remaining_minutes > 0 {
            let Reverse(((_, used_minutes), user_id)) = users_by_free_time.pop()?;
            let availability = self.team.get_availability(Some(user_id));
            let minutes_per_day = availability.get_minutes_per_day();
            let extra_days =
                remaining_minutes / (user_ids.len() as i64 * CHUNKS_PER_MEMBER * minutes_per_day);
            let chunk_minutes = if user_ids.len() > 1 {
                remaining_minutes.min(minutes_per_day - used_minutes + extra_days * minutes_per_day)
            } else {
                remaining_minutes
            };
            let booked_minutes = self.booked_minutes_by_user.entry(user_id).or_default();
            let end = booked_minutes.allocate_units(availability.get_minute_index(start_date), chunk_minutes);
            finish_date = finish_date.max(Some(availability.get_date_and_minute(end - 1).0));
            users_by_free_time.push(Reverse((self.find_next_free_time(user_id, start_date), user_id)));
            remaining_minutes -= chunk_minutes;
        }
        finish_date
    }

    fn find_next_free_time(&self, user_id: u64, start_date: Date) -> (Date, i64) {
        let availability = self.team.get_availability(Some(user_id));
        let mut minute_index = availability.get_minute_index(start_date);
        if let Some(booked_minutes) = self.booked_minutes_by_user.get(&user_id) {
            minute_index = booked_minutes.find_first_free(minute_index);
        }
        availability.get_date_and_minute(minute_index)
    }
}
