//! Finds the days on which users logged fewer hours than their working time.

use std::collections::{BTreeMap, HashMap};

use jiff::civil::Date;

use crate::config::Settings;
use crate::planning::Team;
use crate::redmine::csv_export::time_entries::TimeEntryIssueColumn;
use crate::redmine::model::NamedRef;
use crate::redmine::time_entries::{self, build_time_entries_target};
use crate::redmine::{ProjectScope, RedmineClient, users};
use crate::services::calendar::{self, CompanyCalendar};
use crate::services::query::ValueFilter;
use crate::services::visibility;
use crate::util::dates::{add_days, count_days_between};
use crate::util::error::{ErrorCategory, Result, build_usage_error};
use crate::util::parallel::run_concurrently;
use crate::util::sort::IndirectSort;

const MAX_PERIOD_DAYS: i64 = 366;
/// Redmine reports hours with two decimal places.
const ROUNDING_TOLERANCE_HOURS: f64 = 0.02;

pub struct TimesheetQuery<'a> {
    /// Only selects the users. Their hours in all projects are counted.
    pub project_id: Option<u64>,
    pub users: &'a ValueFilter<NamedRef>,
    pub from: Date,
    /// Inclusive.
    pub to: Date,
}

pub struct TimesheetReport {
    /// Sorted by descending missing hours.
    pub timesheets: Vec<Timesheet>,
    /// The names of the projects in which entries of these users may be hidden from the current user.
    pub restricted_projects: Vec<String>,
}

pub struct Timesheet {
    pub user: NamedRef,
    pub logged_hours: f64,
    pub expected_hours: f64,
    /// Each date with its missing hours.
    pub incomplete_days: Vec<(Date, f64)>,
}

/// Logged hours by user id and date.
type DailyHours = HashMap<(u64, Date), f64>;

impl Timesheet {
    fn new(user: NamedRef, team: &Team, daily_hours: &DailyHours, query: &TimesheetQuery) -> Self {
        let availability = team.get_availability(Some(user.id));
        let mut timesheet = Self { user, logged_hours: 0.0, expected_hours: 0.0, incomplete_days: vec![] };
        for offset in 0..=count_days_between(query.from, query.to) {
            let date = add_days(query.from, offset);
            let logged_hours = daily_hours.get(&(timesheet.user.id, date)).copied().unwrap_or(0.0);
            let expected_hours =
                availability.calendar.count_workdays(date, date) as f64 * availability.hours_per_day;
            timesheet.logged_hours += logged_hours;
            timesheet.expected_hours += expected_hours;
            if expected_hours - logged_hours > ROUNDING_TOLERANCE_HOURS {
                timesheet.incomplete_days.push((date, expected_hours - logged_hours));
            }
        }
        timesheet
    }

    pub fn sum_missing_hours(&self) -> f64 {
        self.incomplete_days.iter().map(|(_, hours)| hours).sum()
    }
}

pub fn check_timesheets(
    redmine: RedmineClient,
    settings: &Settings,
    query: &TimesheetQuery,
) -> Result<TimesheetReport> {
    let (timesheets, restricted_projects) = run_concurrently(
        || load_timesheets(redmine, settings, query),
        || visibility::fetch_projects_with_hidden_time(redmine, None),
    );
    let timesheets = timesheets?;
    let is_current_user_only =
        timesheets.iter().map(|timesheet| timesheet.user.id).eq([redmine.fetch_current_user()?.id]);
    let restricted_projects = if is_current_user_only { vec![] } else { restricted_projects? };
    Ok(TimesheetReport { timesheets, restricted_projects })
}

fn load_timesheets(
    redmine: RedmineClient,
    settings: &Settings,
    query: &TimesheetQuery,
) -> Result<Vec<Timesheet>> {
    if !(0..MAX_PERIOD_DAYS).contains(&count_days_between(query.from, query.to)) {
        return Err(build_usage_error(format!(
            "For view=missing the period must have begun, and may be a year at most, but it is {} to {}.",
            query.from, query.to
        )));
    }
    let (user_names, company) = run_concurrently(
        || fetch_selected_user_names(redmine, query),
        || CompanyCalendar::fetch_calendar(redmine, settings),
    );
    let user_names = user_names?;
    let is_current_user_only = user_names.keys().eq([&redmine.fetch_current_user()?.id]);
    if !is_current_user_only
        && let Some(project_id) = query.project_id
        && !visibility::can_view_all_time_entries(redmine, project_id)?
    {
        return Err(ErrorCategory::Authentication.build_error(format!(
            "Your role does not show others' time in project {project_id}, so all of it would seem to be missing."
        )));
    }
    if let Some(error) = company.holidays_error
        && !error.is_access_denied_or_not_found()
    {
        return Err(error);
    }
    let team = calendar::fetch_team(
        redmine,
        settings,
        company.calendar,
        query.project_id,
        Vec::from_iter(user_names.clone()).iter(),
    )?;
    let daily_hours = fetch_daily_hours(redmine, query, &Vec::from_iter(user_names.keys().copied()))?;
    let mut timesheets: Vec<Timesheet> = user_names
        .into_iter()
        .map(|(id, name)| Timesheet::new(NamedRef { id, name }, &team, &daily_hours, query))
        .collect();
    if query.users.included.is_empty() {
        remove_locked_users(redmine, &mut timesheets)?;
    }
    timesheets.sort_indirectly_by(|a, b| b.sum_missing_hours().total_cmp(&a.sum_missing_hours()));
    Ok(timesheets)
}

/// Returns the names of the selected users by id, with groups expanded.
fn fetch_selected_user_names(
    redmine: RedmineClient,
    query: &TimesheetQuery,
) -> Result<BTreeMap<u64, String>> {
    let filter = query.users.try_flat_map_values(|principal| {
        Ok(users::fetch_group_members(redmine, principal.id)?.unwrap_or(vec![principal.clone()]))
    })?;
    let candidates: Vec<NamedRef> = match query.project_id {
        _ if !filter.included.is_empty() => filter.included.iter().flatten().cloned().collect(),
        Some(project_id) => users::fetch_memberships(redmine.bypass_cache(), project_id)?
            .iter()
            .filter_map(|membership| membership.user.clone())
            .collect(),
        None => {
            return Err(build_usage_error(
                "view=missing needs `project_id` or `user_id`, to select the users to check.",
            ));
        }
    };
    Ok(candidates
        .into_iter()
        .filter(|user| filter.excluded.iter().flatten().all(|excluded| excluded.id != user.id))
        .map(|user| (user.id, user.name))
        .collect())
}

fn fetch_daily_hours(redmine: RedmineClient, query: &TimesheetQuery, user_ids: &[u64]) -> Result<DailyHours> {
    let mut target = build_time_entries_target(None, Some(query.from), Some(query.to));
    // The user filter is only an optimization, so it is omitted if the URL would be too long.
    if (1..=ProjectScope::MAX_PROJECTS_PER_URL).contains(&user_ids.len()) {
        target = target.with_filter("user_id", "=", user_ids);
    }
    let entries = time_entries::scan_entries_with_stored_hours(
        redmine,
        target,
        TimeEntryIssueColumn::Omitted,
        |entry| (entry.user.id, entry.spent_on),
    )?;
    let mut daily_hours = DailyHours::new();
    for (key, hours) in entries {
        *daily_hours.entry(key).or_default() += hours;
    }
    Ok(daily_hours)
}

/// A project still lists a member whose account is locked. Each lookup costs a request, so only users without
/// logged hours are looked up.
fn remove_locked_users(redmine: RedmineClient, timesheets: &mut Vec<Timesheet>) -> Result<()> {
    let locked_ids = redmine.map_concurrently(timesheets, |timesheet| {
        let is_locked = timesheet.logged_hours == 0.0 && users::is_user_locked(redmine, timesheet.user.id)?;
        Ok(is_locked.then_some(timesheet.user.id))
    })?;
    timesheets.retain(|timesheet| !locked_ids.contains(&Some(timesheet.user.id)));
    Ok(())
}
