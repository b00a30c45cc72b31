//! The `get_time_entries` tool.

use indexmap::IndexMap;
use jiff::civil::Date;
use serde::Serialize;

use crate::redmine::model::{NamedRef, get_optional_id};
use crate::redmine::name_resolution::{self, NameOrId};
use crate::redmine::time_entries::TimeEntry;
use crate::services::query::ValueFilter;
use crate::services::time_entries::search::{TimeEntryQuery, TimeEntrySearch};
use crate::services::time_entries::timesheet_check::{Timesheet, TimesheetQuery, check_timesheets};
use crate::services::time_entries::totals::{TimeEntryGrouping, TimeEntryTotal, fetch_hour_totals};
use crate::tools::ToolContext;
use crate::tools::framework::arguments::{EnumArgument, arguments, choices};
use crate::tools::framework::output::{
    ToolOutput, build_list_output, format_project_list_notice, get_count_if_truncated, take_first_items,
};
use crate::util::dates::{DatePeriod, DateTimeRange};
use crate::util::error::{Result, build_usage_error};
use crate::util::json::RoundedNumber;
use crate::util::paging::PageParams;
use crate::util::parallel::run_concurrently;
use crate::util::text::truncate_with_ellipsis;

/// Enough for Redmine's maximum of 1,024 characters.
const MAX_COMMENT_BYTES: usize = 3100;
const MAX_LISTED_DAYS: usize = 31;

choices! {
    impl TimeEntryGrouping {
        User = "user" | "user_id" | "person",
        Activity = "activity" | "activity_id",
        Issue = "issue" | "issue_id",
        Project = "project" | "project_id",
        Version = "version" | "version_id",
        Tracker = "tracker" | "tracker_id",
        Day = "day",
        Week = "week",
        Month = "month",
    }
}

choices! {
    enum TimeView { Entries = "entries", Missing = "missing" }
}

arguments! {
    struct GetTimeEntriesArguments {
        project_id: Option<NameOrId>,
        /// With its subtasks
        issue_id: Option<u64>,
        /// Default everyone
        user_id: ValueFilter<NameOrId>,
        /// A date, or a period such as last_month
        from: Option<DateTimeRange>,
        to: Option<DateTimeRange>,
        /// One or two
        group_by: Vec<TimeEntryGrouping>,
        activity_id: ValueFilter<NameOrId>,
        /// missing: who has logged too little, on which days
        view: Option<TimeView>,
        ..page: PageParams,
    }
}

#[derive(Serialize)]
struct TimeEntryRow {
    id: u64,
    spent_on: Date,
    hours: RoundedNumber,
    user: String,
    activity: String,
    project: String,
    issue_id: Option<u64>,
    comments: String,
}

#[derive(Serialize)]
struct TimeTotalRow {
    name: String,
    hours: RoundedNumber,
    /// With two groupings, the name in each, keyed by the grouping.
    #[serde(flatten)]
    parts: IndexMap<String, String>,
}

#[derive(Serialize)]
struct TimeEntriesMetadata {
    total_hours: Option<RoundedNumber>,
    from: Option<Date>,
    to: Option<Date>,
    period: Option<&'static str>,
    users: String,
    note: Option<&'static str>,
    unavailable: Vec<String>,
}

#[derive(Serialize)]
struct MissingHoursRow {
    #[serde(flatten)]
    user: NamedRef,
    hours: RoundedNumber,
    expected_hours: RoundedNumber,
    missing_hours: RoundedNumber,
    short_days: IndexMap<String, RoundedNumber>,
    short_days_count: Option<usize>,
}

pub fn get_time_entries(context: ToolContext, args: &GetTimeEntriesArguments) -> Result<ToolOutput> {
    let ToolContext { redmine, call, .. } = context;
    if args.group_by.len() > 2 {
        return Err(build_usage_error(format!(
            "`group_by` takes one or two groupings, but has {}.",
            args.group_by.len()
        )));
    }
    let period = DatePeriod::from_bounds(args.from, args.to)?;
    let query = TimeEntryQuery {
        project_id: name_resolution::resolve_optional_project_id(redmine, &args.project_id)?,
        issue_id: args.issue_id,
        users: &args.user_id,
        activities: &args.activity_id,
        period,
    };
    let search = TimeEntrySearch::new(redmine, &query)?;
    if args.view == Some(TimeView::Missing) {
        return fetch_missing_hours_report(context, args, &query, &search.users);
    }
    if args.group_by.is_empty() {
        let (entries, restricted_projects) = run_concurrently(
            || search.fetch_entry_page(redmine, args.page),
            || search.list_restricted_projects(redmine),
        );
        let rows = entries?.map_rows(TimeEntryRow::new);
        let metadata = TimeEntriesMetadata::new(period, &search.users, &restricted_projects?);
        return Ok(build_list_output(call, args.page, rows, metadata));
    }
    let (totals, restricted_projects) = run_concurrently(
        || fetch_hour_totals(redmine, &search, &args.group_by),
        || search.list_restricted_projects(redmine),
    );
    let totals = totals?;
    let metadata = TimeEntriesMetadata {
        total_hours: Some(RoundedNumber(totals.iter().map(|total| total.hours).sum())),
        ..TimeEntriesMetadata::new(period, &search.users, &restricted_projects?)
    };
    let rows = args.page.paginate_rows(totals).map_rows(|total| TimeTotalRow::new(total, &args.group_by));
    Ok(build_list_output(call, args.page, rows, metadata))
}

fn fetch_missing_hours_report(
    context: ToolContext,
    args: &GetTimeEntriesArguments,
    query: &TimeEntryQuery,
    users: &ValueFilter<NamedRef>,
) -> Result<ToolOutput> {
    if args.issue_id.is_some() || !args.activity_id.is_empty() || !args.group_by.is_empty() {
        return Err(build_usage_error(
            "view=missing counts all of a user's time. Omit `issue_id`, `activity_id` and `group_by`.",
        ));
    }
    let today = context.settings.clock.get_today();
    let to = query.period.to.unwrap_or(today).min(today);
    let from = query.period.from.unwrap_or(to.first_of_month());
    let query = TimesheetQuery { project_id: query.project_id, users, from, to };
    let report = check_timesheets(context.redmine, context.settings, &query)?;
    let metadata = TimeEntriesMetadata {
        total_hours: Some(RoundedNumber(
            report.timesheets.iter().map(|timesheet| timesheet.logged_hours).sum(),
        )),
        from: Some(from),
        to: Some(to),
        period: None,
        users: format_user_filter(users),
        note: Some(
            "Time on every project that you may see counts. short_days has the hours that each lacks.",
        ),
        unavailable: Vec::from_iter(format_project_list_notice("others' time", &report.restricted_projects)),
    };
    let rows = args.page.paginate_rows(report.timesheets).map_rows(MissingHoursRow::new);
    Ok(build_list_output(context.call, args.page, rows, metadata))
}

impl TimeEntriesMetadata {
    fn new(period: DatePeriod, users: &ValueFilter<NamedRef>, restricted_projects: &[String]) -> Self {
        Self {
            total_hours: None,
            from: period.from,
            to: period.to,
            period: if period.from.is_none() && period.to.is_none() { Some("all") } else { None },
            users: format_user_filter(users),
            note: None,
            unavailable: Vec::from_iter(format_project_list_notice("some or all time", restricted_projects)),
        }
    }
}

fn format_user_filter(users: &ValueFilter<NamedRef>) -> String {
    let names: Vec<&str> = users.iter_values().flatten().map(|user| user.name.as_str()).collect();
    if users.is_empty() {
        "all".to_owned()
    } else if users.included.is_empty() {
        format!("all but {}", names.join(", "))
    } else {
        names.join(", ")
    }
}

impl TimeEntryRow {
    fn new(entry: TimeEntry) -> Self {
        Self {
            id: entry.id,
            spent_on: entry.spent_on,
            hours: RoundedNumber(entry.hours.0),
            user: entry.user.name,
            activity: entry.activity.name,
            project: entry.project.name,
            issue_id: get_optional_id(&entry.issue),
            comments: truncate_with_ellipsis(&entry.comments, MAX_COMMENT_BYTES),
        }
    }
}

impl TimeTotalRow {
    fn new(total: TimeEntryTotal, groupings: &[TimeEntryGrouping]) -> Self {
        let name = total.names.join(" / ");
        let parts = match groupings {
            [_] => IndexMap::new(),
            _ => groupings.iter().map(|grouping| grouping.as_str().to_owned()).zip(total.names).collect(),
        };
        Self { name, hours: RoundedNumber(total.hours), parts }
    }
}

impl MissingHoursRow {
    fn new(timesheet: Timesheet) -> Self {
        Self {
            hours: RoundedNumber(timesheet.logged_hours),
            expected_hours: RoundedNumber(timesheet.expected_hours),
            missing_hours: RoundedNumber(timesheet.sum_missing_hours()),
            short_days: take_first_items(&timesheet.incomplete_days, MAX_LISTED_DAYS)
                .iter()
                .map(|(date, hours)| (date.to_string(), RoundedNumber(*hours)))
                .collect(),
            short_days_count: get_count_if_truncated(&timesheet.incomplete_days, MAX_LISTED_DAYS),
            user: timesheet.user,
        }
    }
}
