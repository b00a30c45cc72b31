//! Earned value: Lychee's figures if its plugin provides them, and computed figures otherwise.

use jiff::civil::Date;
use serde_json::Value;

use crate::config::Settings;
use crate::planning::earned_value::{
    EarnedValuePoint, SeriesInterval, build_series_dates, compute_planned_period, downsample_dates,
};
use crate::planning::selection::TaskSelection;
use crate::redmine::fields::{PARENT, SPENT, TRACKER, VERSION};
use crate::redmine::model::Project;
use crate::redmine::name_resolution::{self, NameOrId};
use crate::redmine::{RedmineClient, lychee, projects};
use crate::services::project_data::{
    AnalysisDates, Dataset, LoadedProject, MissingData, ProjectQuery, ProjectSelection, TaskFilterInput,
    load_project_data,
};
use crate::services::visibility::run_with_account_prefetch;
use crate::util::dates::{Clock, parse_date};
use crate::util::error::{Error, ErrorCategory, Result};
use crate::util::paging::{PageParams, PageResult};
use crate::util::parallel::run_concurrently;
use crate::util::sort::IndirectSort;

pub struct EarnedValueQuery<'a> {
    pub project: &'a NameOrId,
    pub task_filter: &'a TaskFilterInput,
    pub dates: AnalysisDates,
    /// `None` computes only the figures for `dates.today`.
    pub interval: Option<SeriesInterval>,
    pub date_selection: DateSelection,
}

/// The dates of the series for which points are computed.
#[derive(Clone, Copy)]
pub enum DateSelection {
    Page(PageParams),
    Sample { max_count: usize },
}

pub struct EarnedValue {
    pub budget: f64,
    pub current_point: EarnedValuePoint,
    pub series: PageResult<EarnedValuePoint>,
    /// `None` if the figures are Lychee's.
    pub exclusions: Option<EarnedValueExclusions>,
    pub missing_data: MissingData,
}

/// The work that computed figures do not cover.
pub struct EarnedValueExclusions {
    pub unestimated_count: usize,
    pub undated_count: usize,
    pub hours_on_other_issues: f64,
    pub hours_without_issue: f64,
    pub dropped_count: usize,
    pub dropped_hours: f64,
    pub dropped_statuses: Vec<String>,
    pub implausible_date_ids: Vec<u64>,
    /// See `LoadedProject::uncertain_ids`.
    pub uncertain_ids: Option<Vec<u64>>,
}

pub fn load_earned_value(
    redmine: RedmineClient,
    settings: &Settings,
    query: &EarnedValueQuery,
) -> Result<EarnedValue> {
    let project = run_with_account_prefetch(redmine, || {
        projects::fetch_project(redmine, name_resolution::resolve_project_id(redmine, query.project)?)
    })?;
    // A project without plugin modules rarely has Lychee's figures, so the computation does not wait for that request.
    let (lychee_result, computed_result) = run_concurrently(
        || fetch_lychee_earned_value(redmine, &project, query),
        || {
            if project.may_have_plugin_modules() {
                return None;
            }
            Some(compute_earned_value(redmine, settings, project.id, query))
        },
    );
    let lychee_error = match lychee_result {
        Ok(Some(earned_value)) => return Ok(earned_value),
        Ok(None) => None,
        Err(error) => Some(error),
    };
    let mut earned_value =
        computed_result.unwrap_or_else(|| compute_earned_value(redmine, settings, project.id, query))?;
    earned_value.missing_data.lychee_earned_value_error = lychee_error;
    Ok(earned_value)
}

impl DateSelection {
    fn select_dates(self, dates: Vec<Date>, today: Date) -> PageResult<Date> {
        match self {
            Self::Page(page) => page.paginate_rows(dates),
            Self::Sample { max_count } => PageParams::from_limit(PageParams::UNLIMITED)
                .paginate_rows(downsample_dates(&dates, today, max_count)),
        }
    }
}

struct LycheeRow {
    point: EarnedValuePoint,
    budget: Option<f64>,
}

fn fetch_lychee_earned_value(
    redmine: RedmineClient,
    project: &Project,
    query: &EarnedValueQuery,
) -> Result<Option<EarnedValue>> {
    // Lychee documents no way to filter its figures.
    if !query.task_filter.is_unfiltered() {
        return Ok(None);
    }
    let today = query.dates.today;
    // The summary needs a row for `today` itself, so the default is daily.
    let unit = match query.interval.unwrap_or(SeriesInterval::Day) {
        SeriesInterval::Day => "daily",
        SeriesInterval::Week => "weekly",
        SeriesInterval::Month => "monthly",
    };
    let Some(json_rows) = lychee::fetch_earned_value(redmine, project, today, unit)? else { return Ok(None) };
    let rows: Option<Vec<LycheeRow>> = json_rows.iter().map(parse_lychee_row).collect();
    let mut rows = rows.ok_or_else(|| build_unusable_figures_error(today))?;
    rows.sort_indirectly_by_key(|row| row.point.date);
    let Some(&LycheeRow { point: current_point, budget: Some(budget) }) = find_row_as_of(&rows, today) else {
        return Err(build_unusable_figures_error(today));
    };
    let dates = query
        .date_selection
        .select_dates(rows.iter().map(|row| row.point.date).collect(), current_point.date);
    let series = dates.map_rows(|date| find_row_as_of(&rows, date).map_or(current_point, |row| row.point));
    Ok(Some(EarnedValue {
        budget,
        current_point,
        series,
        exclusions: None,
        missing_data: MissingData::default(),
    }))
}

fn find_row_as_of(sorted_rows: &[LycheeRow], date: Date) -> Option<&LycheeRow> {
    sorted_rows.iter().rfind(|row| row.point.date <= date)
}

fn parse_lychee_row(row: &Value) -> Option<LycheeRow> {
    let point = EarnedValuePoint {
        date: parse_date(row["date"].as_str()?, Clock::default()).ok()?,
        planned_value: parse_number(&row["planned_value"]),
        earned_value: parse_number(&row["earned_value"]),
        actual_cost: parse_number(&row["actual_cost"]),
    };
    Some(LycheeRow { point, budget: parse_number(&row["bac"]) })
}

fn parse_number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

fn build_unusable_figures_error(date: Date) -> Error {
    ErrorCategory::Server.build_error(format!("Lychee EVM sent no usable figures for {date}."))
}

fn compute_earned_value(
    redmine: RedmineClient,
    settings: &Settings,
    project_id: u64,
    query: &EarnedValueQuery,
) -> Result<EarnedValue> {
    let today = query.dates.today;
    let project = load_project_data(redmine, settings, &build_project_query(project_id, query))?
        .into_single_project()?;
    let snapshot = &project.snapshot;
    let selection = TaskSelection::new(project.get_plan(), project.task_filter);
    let all_dates = match query.interval {
        Some(interval) => {
            build_series_dates(compute_planned_period(selection.iter_work_items(), today), interval, today)
        }
        None => vec![],
    };
    let dates = query.date_selection.select_dates(all_dates, today);
    let current_series = snapshot.costs.build_selection_series(&selection);
    let mut exclusions = compute_exclusions(&project, &selection);

    // Each past point uses the plan of its own date, and the first date is known only once the plan is loaded.
    let mut past_series = None;
    if let Some(&first_date) = dates.rows.first()
        && first_date < today
    {
        let current_plan = &snapshot.current_plan;
        let history = snapshot.load_history(redmine, (first_date, today))?;
        let first_plan = history.reconstruct_plan(current_plan, first_date);
        exclusions.uncertain_ids =
            Some(history.find_possibly_unjournaled_issue_ids(current_plan, &first_plan));
        let intervals = history.build_task_intervals(current_plan, project.task_filter, (first_date, today));
        past_series = Some(snapshot.costs.build_series(current_plan, &intervals));
    }

    let current_point = current_series.compute_point(today);
    Ok(EarnedValue {
        budget: current_series.get_budget_hours(),
        current_point,
        series: dates.map_rows(|date| match &past_series {
            Some(past_series) if date < today => past_series.compute_point(date),
            _ => current_series.compute_point(date),
        }),
        exclusions: Some(exclusions),
        missing_data: MissingData {
            time_hidden_in: snapshot.costs.restricted_projects.clone(),
            is_actual_cost_missing: current_point.actual_cost.is_none(),
            ..snapshot.missing_data.clone()
        },
    })
}

fn build_project_query<'a>(project_id: u64, query: &EarnedValueQuery<'a>) -> ProjectQuery<'a> {
    let logged_after = if query.interval.is_some() { None } else { Some(query.dates.today) };
    let project_query = ProjectQuery::new(ProjectSelection::Single(project_id), query.dates)
        .with_fields(&[&PARENT, &SPENT])
        .with_datasets(&[Dataset::Holidays, Dataset::ActualCosts { logged_after }])
        .with_task_filter(query.task_filter);
    if query.task_filter.is_unfiltered() {
        project_query.with_datasets(&[Dataset::HoursWithoutIssue])
    } else {
        project_query.with_fields(&[&VERSION, &TRACKER])
    }
}

fn compute_exclusions(project: &LoadedProject, selection: &TaskSelection) -> EarnedValueExclusions {
    let plan = project.get_plan();
    let costs = &project.snapshot.costs;
    let current_selection = TaskSelection::new(&project.snapshot.current_plan, project.task_filter);
    let unestimated_tasks = selection.iter_tasks().filter(|task| task.estimated_hours.is_none());
    let later_tasks = current_selection.iter_tasks().filter(|task| plan.get_task(task.id).is_none());
    let other_tasks = unestimated_tasks.chain(selection.dropped_tasks.iter().copied()).chain(later_tasks);
    EarnedValueExclusions {
        unestimated_count: selection.compute_progress().unestimated_count,
        undated_count: selection
            .iter_work_items()
            .filter(|task| task.estimated_hours.is_some() && task.get_span_with_due_date().is_none())
            .count(),
        hours_on_other_issues: other_tasks
            .filter_map(|task| costs.compute_spent_hours_as_of(task, plan.today))
            .sum(),
        hours_without_issue: costs.hours_without_issue,
        dropped_count: selection.dropped_tasks.len(),
        dropped_hours: selection.sum_dropped_hours(),
        dropped_statuses: project.snapshot.dropped_statuses.clone(),
        implausible_date_ids: selection.list_mistyped_dates().iter().map(|(task, _)| task.id).collect(),
        uncertain_ids: project.uncertain_ids.clone(),
    }
}
