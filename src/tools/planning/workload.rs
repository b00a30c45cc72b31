//! `get_workload`.

use indexmap::IndexMap;
use jiff::civil::Date;
use serde::Serialize;
use serde_json::{Value, json};

use super::baseline_output::HistoryCaveatsOutput;
use super::missing_data::MissingDataOutput;
use super::rows::{format_user_calendars_suffix, round_if_positive};
use crate::planning::Plan;
use crate::planning::workload::{AssigneeLoad, UnallocatedWork, WeeklyLoad};
use crate::redmine::name_resolution::NameOrId;
use crate::services::analysis::workload::{self, WorkloadQuery};
use crate::services::project_data::AnalysisDates;
use crate::services::query::ValueFilter;
use crate::tools::ToolContext;
use crate::tools::framework::arguments::arguments;
use crate::tools::framework::output::{
    CountOutput, ToolOutput, build_list_output, get_count_if_truncated, take_first_items,
};
use crate::util::dates::{DatePeriod, DateTimeRange, add_days, count_days_between, get_week_start};
use crate::util::error::{Result, build_usage_error};
use crate::util::json::{RoundedNumber, is_false};
use crate::util::paging::PageParams;
use crate::util::sort::IndirectSort;

const DEFAULT_PERIOD_WEEKS: i64 = 4;
const MAX_PERIOD_WEEKS: i64 = 106;
const MAX_PEAK_ISSUES: usize = 3;

arguments! {
    struct GetWorkloadArguments {
        /// Default all
        project_id: Option<NameOrId>,
        user_id | assigned_to_id | assignee_id: ValueFilter<NameOrId>,
        /// Default today
        from: Option<DateTimeRange>,
        /// Default four weeks on
        to: Option<DateTimeRange>,
        today: Option<Date>,
        ..page: PageParams,
    }
}

#[derive(Serialize)]
struct WorkloadRow<'a> {
    user: &'a str,
    hours: RoundedNumber,
    #[serde(skip_serializing_if = "is_false")]
    overloaded: bool,
    /// The account is locked, so the capacity is 0.
    #[serde(skip_serializing_if = "is_false")]
    locked: bool,
    /// The number of active members, for a group.
    group_of: Option<usize>,
    undated_hours: Option<RoundedNumber>,
    weeks: Vec<WorkloadWeekRow>,
    peak: Option<PeakWeekOutput<'a>>,
}

/// The week that is most over capacity, and its largest issues.
#[derive(Serialize)]
struct PeakWeekOutput<'a> {
    start: Date,
    issues: Vec<IssueHoursRow<'a>>,
    issues_count: Option<usize>,
}

#[derive(Serialize)]
struct IssueHoursRow<'a> {
    id: u64,
    subject: &'a str,
    hours: RoundedNumber,
}

#[derive(Serialize)]
struct WorkloadWeekRow {
    start: Date,
    hours: RoundedNumber,
    capacity: Option<RoundedNumber>,
}

#[derive(Serialize)]
struct WorkloadMetadata<'a> {
    from: Date,
    to: Date,
    unassigned: UnallocatedWorkSummary,
    undated: UnallocatedWorkSummary,
    unestimated: CountOutput,
    source: String,
    past: Option<HistoryCaveatsOutput<'a>>,
    unavailable: MissingDataOutput<'a>,
}

#[derive(Serialize)]
struct UnallocatedWorkSummary {
    count: usize,
    hours: RoundedNumber,
}

pub fn get_workload(
    ToolContext { redmine, settings, call, .. }: ToolContext,
    args: &GetWorkloadArguments,
) -> Result<ToolOutput> {
    let dates = AnalysisDates::new(settings, args.today, None)?;
    let (from, to) = resolve_period(args, dates.today)?;
    let query =
        WorkloadQuery { project: &args.project_id, assignees: &args.user_id, dates, period: (from, to) };
    let data = workload::load_workload(redmine, settings, &query)?;
    let workload = data.compute_team_workload();
    let rows = args
        .page
        .paginate_rows(workload.assignee_loads.iter().collect())
        .map_rows(|load| WorkloadRow::new(&data.plan, load));
    let mut csv_rows: Vec<Value> = rows.rows.iter().map(WorkloadRow::to_csv_row).collect();
    let is_last_page = args.page.offset + rows.rows.len() >= rows.total_count;
    if is_last_page && workload.unassigned.hours > 0.0 {
        csv_rows.push(json!({"user": "(unassigned)", "hours": RoundedNumber(workload.unassigned.hours)}));
    }

    let metadata = WorkloadMetadata {
        from,
        to,
        unassigned: UnallocatedWorkSummary::new(&workload.unassigned),
        undated: UnallocatedWorkSummary::new(&workload.undated),
        unestimated: CountOutput { count: workload.unestimated.issue_count },
        source: format!(
            "computed; open issues' remaining estimates spread evenly; {} h a day, {}{}",
            settings.calendar.hours_per_day,
            data.holidays_description,
            format_user_calendars_suffix(&data.plan.team),
        ),
        past: data.uncertain_ids.as_deref().map(HistoryCaveatsOutput::new),
        unavailable: MissingDataOutput::new(&data.missing_data),
    };
    Ok(build_list_output(call, args.page, rows, metadata).with_csv_rows(csv_rows))
}

fn resolve_period(args: &GetWorkloadArguments, today: Date) -> Result<(Date, Date)> {
    let period = DatePeriod::from_bounds(args.from, args.to)?;
    let from = period.from.unwrap_or(today);
    let to = period.to.unwrap_or_else(|| add_days(get_week_start(from), DEFAULT_PERIOD_WEEKS * 7 - 1));
    if to < today {
        return Err(build_usage_error(format!(
            "`to` is {to}, but the period must reach today ({today}), because remaining work is in the future."
        )));
    }
    if count_days_between(from, to) > MAX_PERIOD_WEEKS * 7 {
        return Err(build_usage_error(format!(
            "`from` is {from} and `to` is {to}, but the period may be two years at most."
        )));
    }
    Ok((from, to))
}

impl UnallocatedWorkSummary {
    fn new(work: &UnallocatedWork) -> Self {
        Self { count: work.issue_count, hours: RoundedNumber(work.hours) }
    }
}

impl WorkloadWeekRow {
    fn new(week: &WeeklyLoad) -> Self {
        Self {
            start: week.start_date,
            hours: RoundedNumber(week.sum_hours()),
            capacity: week.capacity_hours.map(RoundedNumber),
        }
    }
}

impl<'a> WorkloadRow<'a> {
    fn new(plan: &Plan, load: &AssigneeLoad<'a>) -> Self {
        Self {
            user: load.name,
            hours: RoundedNumber(load.sum_hours()),
            overloaded: load.find_peak_overload().is_some(),
            locked: plan.team.is_locked(load.assignee_id),
            group_of: if plan.team.is_group(load.assignee_id) {
                Some(plan.team.list_active_user_ids(load.assignee_id).len())
            } else {
                None
            },
            undated_hours: round_if_positive(load.undated_hours),
            weeks: load.weeks.iter().map(WorkloadWeekRow::new).collect(),
            peak: load.find_peak_overload().map(PeakWeekOutput::new),
        }
    }

    /// With a column for each week's hours.
    fn to_csv_row(&self) -> Value {
        #[derive(Serialize)]
        struct WorkloadCsvRow<'a> {
            user: &'a str,
            hours: RoundedNumber,
            overloaded: bool,
            #[serde(flatten)]
            weeks: IndexMap<String, RoundedNumber>,
            capacity: RoundedNumber,
            undated_hours: RoundedNumber,
        }
        ToolOutput::serialize_unpruned(WorkloadCsvRow {
            user: self.user,
            hours: self.hours,
            overloaded: self.overloaded,
            weeks: self.weeks.iter().map(|week| (week.start.to_string(), week.hours)).collect(),
            capacity: RoundedNumber(
                self.weeks.iter().filter_map(|week| week.capacity).map(|hours| hours.0).sum(),
            ),
            undated_hours: self.undated_hours.unwrap_or_default(),
        })
        .into_json()
    }
}

impl<'a> PeakWeekOutput<'a> {
    fn new(week: &WeeklyLoad<'a>) -> Self {
        let mut task_hours = week.task_hours.clone();
        task_hours.sort_indirectly_by(|(_, left), (_, right)| right.total_cmp(left));
        Self {
            start: week.start_date,
            issues: take_first_items(&task_hours, MAX_PEAK_ISSUES)
                .iter()
                .map(|&(task, hours)| IssueHoursRow {
                    id: task.id,
                    subject: &task.subject,
                    hours: RoundedNumber(hours),
                })
                .collect(),
            issues_count: get_count_if_truncated(&task_hours, MAX_PEAK_ISSUES),
        }
    }
}
