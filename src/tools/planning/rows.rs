//! The rows that the planning tools list.

use jiff::civil::Date;
use serde::Serialize;

use crate::planning::analysis::{MilestoneStatus, PlanAnalysis};
use crate::planning::milestones::MilestoneSource;
use crate::planning::{Task, TaskRelationKind, Team};
use crate::tools::framework::output::{get_count_if_truncated, take_first_items};
use crate::util::json::{RoundedNumber, is_false};
use crate::util::paging::{PageParams, PageResult};
use crate::util::sort::IndirectSort;
use crate::util::text::truncate_with_ellipsis;

const MAX_LISTED_CYCLE_IDS: usize = 30;
const MAX_NAME_BYTES: usize = 120;

/// Each list sets only the fields that are relevant to it.
#[derive(Default, Serialize)]
pub struct TaskRow<'a> {
    id: u64,
    subject: &'a str,
    assigned_to: Option<&'a str>,
    start_date: Option<Date>,
    due_date: Option<Date>,
    done_ratio: Option<u8>,
    #[serde(skip_serializing_if = "is_false")]
    closed: bool,
    #[serde(skip_serializing_if = "is_false")]
    other_project: bool,
    parent_id: Option<u64>,
    slack_days: Option<i64>,
    forecast_date: Option<Date>,
    depends_on: Vec<u64>,
    late_days: Option<i64>,
    expected: Option<u8>,
    estimated_hours: Option<RoundedNumber>,
}

impl<'a> TaskRow<'a> {
    pub fn build_minimal_row(task: &'a Task) -> Self {
        Self { id: task.id, subject: &task.subject, assigned_to: task.get_assignee_name(), ..Self::default() }
    }

    pub fn build_estimate_row(task: &'a Task) -> Self {
        Self { estimated_hours: task.estimated_hours.map(RoundedNumber), ..Self::build_minimal_row(task) }
    }

    pub fn build_due_date_row(task: &'a Task) -> Self {
        Self { due_date: task.rollup.due_date, ..Self::build_minimal_row(task) }
    }

    fn build_progress_row(task: &'a Task) -> Self {
        Self { done_ratio: Some(task.get_percent_done()), ..Self::build_due_date_row(task) }
    }

    fn build_full_row(analysis: &PlanAnalysis, task: &'a Task) -> Self {
        Self {
            start_date: task.rollup.start_date,
            closed: !task.is_open(),
            other_project: task.is_external,
            parent_id: task.parent_id,
            slack_days: analysis.get_slack_days(task),
            forecast_date: analysis
                .get_task_forecast_finish(task)
                .filter(|&forecast| Some(forecast) != task.rollup.due_date),
            depends_on: analysis.get_plan().list_dependency_ids(task.id),
            ..Self::build_progress_row(task)
        }
    }
}

pub fn build_issue_rows<'a>(analysis: &PlanAnalysis<'a>, page: PageParams) -> PageResult<TaskRow<'a>> {
    let mut tasks: Vec<&Task> = analysis.selection.iter_tasks().collect();
    tasks.sort_indirectly_by_key(|task| (task.get_span().is_none(), task.get_span(), task.id));
    page.paginate_rows(tasks).map_rows(|task| TaskRow::build_full_row(analysis, task))
}

pub fn build_critical_path_rows<'a>(
    analysis: &PlanAnalysis<'a>,
    page: PageParams,
) -> PageResult<TaskRow<'a>> {
    page.paginate_rows(analysis.get_critical_path()).map_rows(|task| TaskRow::build_full_row(analysis, task))
}

pub fn build_overdue_rows<'a>(analysis: &PlanAnalysis<'a>, page: PageParams) -> PageResult<TaskRow<'a>> {
    page.paginate_rows(analysis.selection.list_overdue_tasks()).map_rows(|(task, late_days)| TaskRow {
        late_days: Some(late_days),
        ..TaskRow::build_progress_row(task)
    })
}

pub fn build_behind_schedule_rows<'a>(
    analysis: &PlanAnalysis<'a>,
    page: PageParams,
) -> PageResult<TaskRow<'a>> {
    page.paginate_rows(analysis.selection.list_tasks_behind_schedule()).map_rows(
        |(task, expected_fraction)| TaskRow {
            expected: Some((expected_fraction * 100.0).round() as u8),
            ..TaskRow::build_progress_row(task)
        },
    )
}

pub fn build_unscheduled_rows<'a>(analysis: &PlanAnalysis<'a>, page: PageParams) -> PageResult<TaskRow<'a>> {
    page.paginate_rows(analysis.selection.list_undated_open_work_items())
        .map_rows(TaskRow::build_estimate_row)
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ScheduleConflictRow<'a> {
    Cycle {
        issue_ids: &'a [u64],
        issue_count: Option<usize>,
    },
    Precedes(ViolatedDependencyRow),
    Blocks(ViolatedDependencyRow),
    /// The analysis ignores this date.
    MistypedDate {
        issue_id: u64,
        date: Date,
    },
    /// Redmine has no holidays, so its rescheduling can move an issue onto one.
    Holiday {
        issue_id: u64,
        date: Date,
    },
}

#[derive(Serialize)]
pub struct ViolatedDependencyRow {
    issue_id: u64,
    depends_on: u64,
    short_by_days: i64,
}

pub fn build_conflict_rows<'a>(
    analysis: &'a PlanAnalysis,
    page: PageParams,
) -> PageResult<ScheduleConflictRow<'a>> {
    let cycles = analysis.iter_cycles().map(|ids| ScheduleConflictRow::Cycle {
        issue_ids: take_first_items(ids, MAX_LISTED_CYCLE_IDS),
        issue_count: get_count_if_truncated(ids, MAX_LISTED_CYCLE_IDS),
    });
    let violations =
        analysis.selection.list_violated_relations().into_iter().map(|(relation, short_by_days)| {
            let row = ViolatedDependencyRow {
                issue_id: relation.successor_id,
                depends_on: relation.predecessor_id,
                short_by_days,
            };
            match relation.kind {
                TaskRelationKind::Precedes(_) => ScheduleConflictRow::Precedes(row),
                TaskRelationKind::Blocks => ScheduleConflictRow::Blocks(row),
            }
        });
    let mistyped_dates = analysis
        .selection
        .list_mistyped_dates()
        .into_iter()
        .map(|(task, date)| ScheduleConflictRow::MistypedDate { issue_id: task.id, date });
    let holidays = analysis
        .selection
        .list_holiday_conflicts()
        .into_iter()
        .map(|(task, date)| ScheduleConflictRow::Holiday { issue_id: task.id, date });
    page.paginate_rows(mistyped_dates.chain(cycles).chain(violations).chain(holidays).collect())
}

#[derive(Serialize)]
pub struct MilestoneRow<'a> {
    id: u64,
    name: String,
    source: &'static str,
    start_date: Option<Date>,
    due_date: Date,
    status: Option<&'a str>,
    open_issues: Option<usize>,
    undated_issues: Option<usize>,
    forecast_date: Option<Date>,
    at_risk: Option<bool>,
    late_days: Option<i64>,
    note: Option<&'static str>,
}

impl<'a> MilestoneRow<'a> {
    pub fn new(analysis: &PlanAnalysis, status: MilestoneStatus<'a>) -> Self {
        let MilestoneStatus { milestone, projection } = status;
        Self {
            id: milestone.id,
            name: truncate_with_ellipsis(&milestone.name, MAX_NAME_BYTES),
            source: match milestone.source {
                MilestoneSource::Version => "version",
                MilestoneSource::Lychee => "lychee",
            },
            start_date: projection.and_then(|projection| projection.start_date),
            due_date: milestone.date,
            status: milestone.status.as_deref(),
            open_issues: projection.map(|projection| projection.open_count),
            undated_issues: projection.and_then(|projection| omit_zero_count(projection.undated_count)),
            forecast_date: status.get_forecast_date(),
            at_risk: projection.and_then(|projection| projection.is_at_risk(milestone.date)),
            late_days: analysis.compute_milestone_delay_workdays(&status),
            note: match projection {
                _ if status.is_late() => None,
                Some(projection) if projection.has_undated_dependency => Some("waits for work without dates"),
                _ => milestone.is_shared.then_some("shared; only the issues that you see count"),
            },
        }
    }
}

pub fn build_milestone_rows<'a>(
    analysis: &PlanAnalysis<'a>,
    page: PageParams,
) -> PageResult<MilestoneRow<'a>> {
    page.paginate_rows(analysis.milestones.clone()).map_rows(|status| MilestoneRow::new(analysis, status))
}

#[derive(Serialize)]
pub struct MovedTaskRow<'a> {
    id: u64,
    subject: &'a str,
    start_date: Option<Date>,
    due_date: Option<Date>,
    days: Option<i64>,
    on_holidays: Vec<Date>,
}

pub fn build_rescheduled_task_rows<'a>(
    actual: &PlanAnalysis<'a>,
    scenario: &PlanAnalysis<'a>,
    page: PageParams,
) -> PageResult<MovedTaskRow<'a>> {
    page.paginate_rows(actual.list_rescheduled_tasks(scenario)).map_rows(|(old, new)| MovedTaskRow {
        id: new.id,
        subject: &new.subject,
        start_date: new.start_date,
        due_date: new.due_date,
        days: actual.compute_finish_delay_workdays(get_effective_due_date(old), new.due_date),
        on_holidays: actual
            .get_plan()
            .get_calendar()
            .list_first_holidays_between(new.start_date, new.due_date),
    })
}

/// A leaf without a due date ends where its estimate does.
fn get_effective_due_date(task: &Task) -> Option<Date> {
    match task.get_span() {
        Some((_, due_date)) if task.is_leaf() => Some(due_date),
        _ => task.due_date,
    }
}

#[derive(Serialize)]
pub struct DroppedWorkSummary<'a> {
    count: usize,
    hours: RoundedNumber,
    statuses: &'a [String],
}

impl<'a> DroppedWorkSummary<'a> {
    pub fn new(count: usize, hours: f64, statuses: &'a [String]) -> Option<Self> {
        (count > 0).then_some(Self { count, hours: RoundedNumber(hours), statuses })
    }
}

pub fn omit_zero_count(count: usize) -> Option<usize> {
    (count > 0).then_some(count)
}

pub fn round_if_positive(hours: f64) -> Option<RoundedNumber> {
    (hours > 0.0).then_some(RoundedNumber(hours))
}

/// The suffix of an output's `source`.
pub fn format_user_calendars_suffix(team: &Team) -> String {
    match team.count_availability_overrides() {
        0 => String::new(),
        count => format!("; own hours or leave for {count}"),
    }
}
