//! Users, groups and their availability.

use std::collections::{HashMap, HashSet};

use jiff::civil::Date;

use super::Calendar;
use super::availability::UserAvailability;

#[derive(Clone)]
pub struct Team {
    /// Applies to users without an entry in `availability_by_user`. Its calendar is the company calendar.
    default_availability: UserAvailability,
    availability_by_user: HashMap<u64, UserAvailability>,
    /// Contains only the members that the current user can see.
    members_by_group: HashMap<u64, Vec<u64>>,
    locked_user_ids: HashSet<u64>,
}

impl Team {
    pub fn new(calendar: Calendar, hours_per_day: f64) -> Self {
        Self {
            default_availability: UserAvailability::new(calendar, hours_per_day),
            availability_by_user: HashMap::new(),
            members_by_group: HashMap::new(),
            locked_user_ids: HashSet::new(),
        }
    }

    pub fn get_calendar(&self) -> &Calendar {
        &self.default_availability.calendar
    }

    pub fn get_availability(&self, user_id: Option<u64>) -> &UserAvailability {
        user_id.and_then(|id| self.availability_by_user.get(&id)).unwrap_or(&self.default_availability)
    }

    pub fn count_availability_overrides(&self) -> usize {
        self.availability_by_user.len()
    }

    pub fn override_user_availability(
        &mut self,
        user_id: u64,
        hours_per_day: Option<f64>,
        leave_dates: impl IntoIterator<Item = Date>,
    ) {
        let previous = self.get_availability(Some(user_id));
        let availability = UserAvailability::new(
            previous.calendar.with_holidays(leave_dates),
            hours_per_day.unwrap_or(previous.hours_per_day),
        );
        self.availability_by_user.insert(user_id, availability);
    }

    /// Unlike leave, an absence does not change `UserAvailability::planned_calendar`.
    pub fn add_scenario_absence(&mut self, assignee_id: u64, dates: &[Date]) {
        for user_id in self.list_active_user_ids(assignee_id) {
            let mut availability = self.get_availability(Some(user_id)).clone();
            availability.calendar = availability.calendar.with_holidays(dates.iter().copied());
            self.availability_by_user.insert(user_id, availability);
        }
    }

    pub fn add_group(&mut self, group_id: u64, member_ids: Vec<u64>) {
        self.members_by_group.insert(group_id, member_ids);
    }

    pub fn is_group(&self, assignee_id: u64) -> bool {
        self.members_by_group.contains_key(&assignee_id)
    }

    pub fn mark_users_locked(&mut self, user_ids: Vec<u64>) {
        self.locked_user_ids.extend(user_ids);
    }

    /// Whether `assignee_id` is a locked user, or a group whose members are all locked.
    pub fn is_locked(&self, assignee_id: u64) -> bool {
        match self.members_by_group.get(&assignee_id) {
            Some(member_ids) => !member_ids.is_empty() && self.list_active_user_ids(assignee_id).is_empty(),
            None => self.locked_user_ids.contains(&assignee_id),
        }
    }

    /// Returns `assignee_id`, or its members if it is a group. Locked users are excluded.
    pub fn list_active_user_ids(&self, assignee_id: u64) -> Vec<u64> {
        let mut user_ids =
            self.members_by_group.get(&assignee_id).cloned().unwrap_or_else(|| vec![assignee_id]);
        user_ids.retain(|id| !self.locked_user_ids.contains(id));
        user_ids
    }
}
