//! The `summary` view of `get_schedule`: the project's status, and the most severe rows of each list.

use jiff::civil::Date;
use serde::Serialize;

use super::metadata::{SCENARIO_DATES_NOTE, ScheduleMetadata};
use crate::planning::Task;
use crate::planning::analysis::PlanAnalysis;
use crate::planning::history::baseline::BaselineComparison;
use crate::redmine::RedmineClient;
use crate::redmine::model::Project;
use crate::services::project_data::ProjectSnapshot;
use crate::tools::framework::output::{
    MAX_OUTPUT_BYTES, ToolOutput, fit_to_budget, get_count_if_truncated, take_first_items,
};
use crate::tools::planning::baseline_output::BaselineSummary;
use crate::tools::planning::rows::{
    self, DroppedWorkSummary, MilestoneRow, MovedTaskRow, ScheduleConflictRow, TaskRow,
    format_user_calendars_suffix, omit_zero_count, round_if_positive,
};
use crate::util::error::Result;
use crate::util::json::RoundedNumber;
use crate::util::paging::{PageParams, PageResult};
use crate::util::sort::IndirectSort;

/// The detail level decreases from this value until the summary fits the byte budget.
const MAX_DETAIL_LEVEL: usize = 10;
const MAX_LISTED_PREDECESSORS: usize = 20;

/// The maximum length of each list.
#[derive(Clone, Copy)]
struct SummaryLimits {
    max_milestones: usize,
    max_critical_path_ids: usize,
    max_critical_issues: usize,
    max_dependencies: usize,
    max_ranked_rows: usize,
    max_moved_tasks: usize,
}

impl SummaryLimits {
    fn from_detail_level(detail_level: usize) -> Self {
        Self {
            max_milestones: detail_level,
            max_critical_path_ids: detail_level * 3,
            max_critical_issues: detail_level,
            max_dependencies: detail_level,
            max_ranked_rows: detail_level / 2,
            max_moved_tasks: detail_level * 3,
        }
    }
}

#[derive(Serialize)]
struct ScheduleSummary<'a> {
    #[serde(flatten)]
    project_status: &'a ScheduleStatusOutput<'a>,
    baseline: Option<BaselineSummary<'a>>,
    milestones: Vec<MilestoneRow<'a>>,
    milestones_count: Option<usize>,
    critical_path: &'a [u64],
    critical_path_count: Option<usize>,
    critical_issues: Vec<TaskRow<'a>>,
    dependencies: Vec<DependencyRow>,
    dependencies_count: Option<usize>,
    overdue: RankedListSummary<'a, TaskRow<'a>>,
    behind: RankedListSummary<'a, TaskRow<'a>>,
    unscheduled: RankedListSummary<'a, TaskRow<'a>>,
    conflicts: RankedListSummary<'a, ScheduleConflictRow<'a>>,
    #[serde(rename = "what_if")]
    scenario: Option<ScenarioSummary<'a>>,
    #[serde(flatten)]
    metadata: &'a ScheduleMetadata<'a>,
    source: String,
    url: String,
    more: Option<&'static str>,
}

#[derive(Serialize)]
struct ScheduleStatusOutput<'a> {
    project_id: u64,
    project: &'a str,
    start_date: Option<Date>,
    end_date: Option<Date>,
    planned_finish: Option<Date>,
    forecast_end_date: Option<Date>,
    late_days: Option<i64>,
    limited_by: Option<&'a str>,
    unassigned_hours: Option<RoundedNumber>,
    progress: RoundedNumber,
    unestimated: Option<UnestimatedWorkSummary>,
    dropped: Option<DroppedWorkSummary<'a>>,
    total_issues: usize,
    completed_issues: usize,
    issues_with_one_date: Option<usize>,
}

/// The issues whose weight in `progress` is assumed, because they have no estimate.
#[derive(Serialize)]
struct UnestimatedWorkSummary {
    count: usize,
    percent_of_weight: RoundedNumber,
}

#[derive(Serialize)]
struct DependencyRow {
    issue_id: u64,
    depends_on: Vec<u64>,
    count: Option<usize>,
}

#[derive(Serialize)]
struct RankedListSummary<'a, R> {
    count: usize,
    hours: Option<RoundedNumber>,
    worst: &'a [R],
}

#[derive(Serialize)]
struct ScenarioSummary<'a> {
    planned_finish: Option<Date>,
    forecast_end_date: Option<Date>,
    limited_by: Option<&'a str>,
    end_moves_days: Option<i64>,
    moved: Vec<MovedTaskRow<'a>>,
    moved_count: usize,
    milestones: Vec<MilestoneRow<'a>>,
    milestones_count: Option<usize>,
    note: &'static str,
}

pub fn build_schedule_summary<'a>(
    redmine: RedmineClient,
    snapshot: &ProjectSnapshot,
    actual: &PlanAnalysis<'a>,
    scenario: Option<&PlanAnalysis<'a>>,
    baseline: Option<&BaselineComparison<'a>>,
    metadata: &ScheduleMetadata,
) -> Result<ToolOutput> {
    let project = snapshot.get_project()?;
    let project_status = ScheduleStatusOutput::new(project, &snapshot.dropped_statuses, actual);
    let milestones = actual.list_milestones_by_urgency();
    let critical_tasks = actual.get_critical_path();
    let critical_ids: Vec<u64> = critical_tasks.iter().map(|task| task.id).collect();
    let dependent_tasks = actual.list_tasks_by_slack(|task| {
        task.is_open() && !actual.get_plan().list_open_dependency_ids(task.id).is_empty()
    });
    let page = PageParams::from_limit(SummaryLimits::from_detail_level(MAX_DETAIL_LEVEL).max_ranked_rows);
    let overdue = rows::build_overdue_rows(actual, page);
    let behind = rows::build_behind_schedule_rows(actual, page);
    let unscheduled = rows::build_unscheduled_rows(actual, page);
    let conflicts = rows::build_conflict_rows(actual, page);
    let hours_unscheduled = actual
        .selection
        .list_undated_open_work_items()
        .iter()
        .filter_map(|task| task.get_remaining_hours())
        .sum();
    let hours_overdue = actual.selection.sum_overdue_hours();
    let hours_behind = actual.selection.sum_hours_behind_schedule();
    let max_row_count =
        overdue.total_count.max(behind.total_count).max(unscheduled.total_count).max(conflicts.total_count);

    // The budget also applies on the command line, because a summary should be short.
    Ok(fit_to_budget(Some(MAX_OUTPUT_BYTES), MAX_DETAIL_LEVEL, |detail_level| {
        let limits = SummaryLimits::from_detail_level(detail_level);
        let mut displayed_milestones = take_first_items(&milestones, limits.max_milestones).to_vec();
        displayed_milestones.sort_indirectly_by_key(|status| status.milestone.date);
        let mut summary = ScheduleSummary {
            project_status: &project_status,
            baseline: baseline.map(|baseline| BaselineSummary::new(baseline, limits.max_ranked_rows)),
            milestones: displayed_milestones
                .into_iter()
                .map(|status| MilestoneRow::new(actual, status))
                .collect(),
            milestones_count: get_count_if_truncated(&milestones, limits.max_milestones),
            critical_path: take_first_items(&critical_ids, limits.max_critical_path_ids),
            critical_path_count: get_count_if_truncated(&critical_ids, limits.max_critical_path_ids),
            critical_issues: take_first_items(&critical_tasks, limits.max_critical_issues)
                .iter()
                .map(|task| TaskRow::build_minimal_row(task))
                .collect(),
            dependencies: take_first_items(&dependent_tasks, limits.max_dependencies)
                .iter()
                .map(|task| DependencyRow::new(actual, task))
                .collect(),
            dependencies_count: get_count_if_truncated(&dependent_tasks, limits.max_dependencies),
            overdue: RankedListSummary::from_page(&overdue, hours_overdue, limits),
            behind: RankedListSummary::from_page(&behind, hours_behind, limits),
            unscheduled: RankedListSummary::from_page(&unscheduled, hours_unscheduled, limits),
            conflicts: RankedListSummary::from_page(&conflicts, 0.0, limits),
            scenario: scenario.map(|scenario| ScenarioSummary::new(actual, scenario, limits)),
            metadata,
            source: format!(
                "computed; working days, {}{}",
                snapshot.holidays_description,
                format_user_calendars_suffix(&actual.get_plan().team)
            ),
            url: redmine.build_url(format_args!("/projects/{}/issues/gantt", project.identifier)),
            more: None,
        };
        let counts = [summary.milestones_count, summary.critical_path_count, summary.dependencies_count];
        if counts.iter().any(Option::is_some) || max_row_count > limits.max_ranked_rows || scenario.is_some()
        {
            summary.more = Some("view=<a list's name> has it in full; view=issues has all dependencies");
        }
        ToolOutput::serialize_pruned(summary)
    }))
}

impl<'a> ScheduleStatusOutput<'a> {
    fn new(project: &'a Project, dropped_statuses: &'a [String], analysis: &PlanAnalysis<'a>) -> Self {
        let selection = &analysis.selection;
        let period = analysis.compute_date_range();
        let tasks_with_one_date = selection.iter_tasks().filter(|task| {
            task.is_leaf() && task.is_open() && task.start_date.is_some() != task.due_date.is_some()
        });
        let progress = selection.compute_progress();
        Self {
            project_id: project.id,
            project: &project.name,
            start_date: period.map(|(first, _)| first),
            end_date: period.map(|(_, last)| last),
            planned_finish: analysis.compute_planned_finish(),
            forecast_end_date: analysis.compute_forecast_finish(),
            late_days: analysis.compute_forecast_delay_workdays(),
            limited_by: get_limiting_factor(analysis),
            unassigned_hours: round_if_positive(selection.sum_unassigned_or_locked_hours()),
            progress: RoundedNumber(progress.percent),
            unestimated: (progress.unestimated_count > 0).then_some(UnestimatedWorkSummary {
                count: progress.unestimated_count,
                percent_of_weight: RoundedNumber(progress.unestimated_percent),
            }),
            dropped: DroppedWorkSummary::new(
                selection.dropped_tasks.len(),
                selection.sum_dropped_hours(),
                dropped_statuses,
            ),
            total_issues: selection.indexes.len(),
            completed_issues: selection.iter_tasks().filter(|task| !task.is_open()).count(),
            issues_with_one_date: omit_zero_count(tasks_with_one_date.count()),
        }
    }
}

impl<'a> ScenarioSummary<'a> {
    fn new(actual: &PlanAnalysis<'a>, scenario: &PlanAnalysis<'a>, limits: SummaryLimits) -> Self {
        let moved = rows::build_rescheduled_task_rows(
            actual,
            scenario,
            PageParams::from_limit(limits.max_moved_tasks),
        );
        let milestones = actual.list_changed_milestones(scenario);
        Self {
            planned_finish: scenario.compute_planned_finish(),
            forecast_end_date: scenario.compute_forecast_finish(),
            limited_by: get_limiting_factor(scenario),
            end_moves_days: actual.compute_finish_delay_workdays(
                actual.compute_forecast_finish(),
                scenario.compute_forecast_finish(),
            ),
            moved: moved.rows,
            moved_count: moved.total_count,
            milestones: take_first_items(&milestones, limits.max_milestones)
                .iter()
                .map(|&status| MilestoneRow::new(scenario, status))
                .collect(),
            milestones_count: get_count_if_truncated(&milestones, limits.max_milestones),
            note: SCENARIO_DATES_NOTE,
        }
    }
}

fn get_limiting_factor<'a>(analysis: &PlanAnalysis<'a>) -> Option<&'a str> {
    analysis.compute_forecast_finish()?;
    Some(analysis.find_limiting_assignee().unwrap_or("links"))
}

impl DependencyRow {
    fn new(analysis: &PlanAnalysis, task: &Task) -> Self {
        let ids = analysis.get_plan().list_open_dependency_ids(task.id);
        Self {
            issue_id: task.id,
            depends_on: take_first_items(&ids, MAX_LISTED_PREDECESSORS).to_vec(),
            count: get_count_if_truncated(&ids, MAX_LISTED_PREDECESSORS),
        }
    }
}

impl<'a, R> RankedListSummary<'a, R> {
    fn from_page(list: &'a PageResult<R>, hours: f64, limits: SummaryLimits) -> Self {
        Self {
            count: list.total_count,
            hours: round_if_positive(hours),
            worst: take_first_items(&list.rows, limits.max_ranked_rows),
        }
    }
}
