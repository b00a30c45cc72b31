//! Analyses a project, renders its status report and saves it.

mod destination;
mod disclosure;

use jiff::civil::Date;

pub use self::destination::ReportDestination;
use self::disclosure::{build_report_filename, fetch_public_subjects, fetch_report_title};
use crate::config::Settings;
use crate::planning::disclosure::DisclosurePolicy;
use crate::planning::earned_value::{EarnedValuePoint, EarnedValueSeries};
use crate::planning::history::monte_carlo::THROUGHPUT_WINDOW_WEEKS;
use crate::planning::history::trend::{TrendMeasure, TrendSeries};
use crate::planning::workload::compute_workload;
use crate::redmine::RedmineClient;
use crate::redmine::fields::SPENT;
use crate::redmine::name_resolution::{self, NameOrId};
use crate::render::report::{ReportCaveats, ReportIssueSelection, ReportLanguage, StatusReport};
use crate::services::project_data::{
    AnalysisDates, Dataset, LoadedProject, MissingData, ProjectQuery, ProjectSelection, TaskFilterInput,
    load_project_data,
};
use crate::util::dates::{add_days, get_week_start, is_japan_time_zone};
use crate::util::error::{Error, ErrorCategory, Result};

const DEFAULT_BASELINE_AGE_DAYS: i64 = 7;
const WORKLOAD_WINDOW_WEEKS: i64 = 4;

pub struct ReportRequest<'a> {
    pub project: &'a NameOrId,
    pub task_filter: &'a TaskFilterInput,
    pub today: Option<Date>,
    pub baseline: Option<Date>,
    /// The default depends on the time zone.
    pub language: Option<ReportLanguage>,
    pub summary: Option<&'a str>,
    pub destination: ReportDestination<'a>,
}

pub struct SavedReport {
    /// `None` if the report was attached to an issue.
    pub path: Option<String>,
    pub filename: String,
    pub byte_count: usize,
    pub headline: String,
    pub baseline_date: Date,
    pub private_issue_count: usize,
    pub other_project_issue_count: usize,
    pub current_point: EarnedValuePoint,
    /// See `LoadedProject::uncertain_ids`.
    pub uncertain_ids: Vec<u64>,
    pub missing_data: MissingData,
}

pub fn save_report(
    redmine: RedmineClient,
    settings: &Settings,
    request: &ReportRequest,
) -> Result<SavedReport> {
    let current_date = settings.clock.get_today();
    let today = request.today.unwrap_or(current_date);
    let baseline_date =
        request.baseline.unwrap_or(add_days(today.min(current_date), -DEFAULT_BASELINE_AGE_DAYS));
    let dates = AnalysisDates::new(settings, Some(today), Some(baseline_date))?;
    let history_start = add_days(today, -7 * THROUGHPUT_WINDOW_WEEKS).min(baseline_date);
    let project_id = name_resolution::resolve_project_id(redmine, request.project)?;
    let audience_project_id = request.destination.fetch_audience_project_id(redmine)?;
    let query = ProjectQuery {
        history_range: Some((history_start, today)),
        ..ProjectQuery::new(ProjectSelection::Single(project_id), dates)
    }
    .with_forecast_data()
    .with_fields(&[&SPENT])
    .with_datasets(&[Dataset::ActualCosts { logged_after: Some(history_start) }, Dataset::PrivateIssueIds])
    .with_task_filter(request.task_filter);
    let project = load_project_data(redmine, settings, &query)?.into_single_project()?;
    let snapshot = &project.snapshot;

    let disclosure =
        DisclosurePolicy::new(&snapshot.current_plan, project.private_issue_ids.clone(), audience_project_id);
    let (trend, earned_value) = build_chart_series(&project, &disclosure, history_start, dates)?;
    let analysis = project.analyze_plan(project.get_plan());
    let baseline = project.compare_with_baseline(&analysis).ok_or_else(build_missing_history_error)?;
    let issue_selection = ReportIssueSelection::new(&analysis, &baseline, &disclosure);
    let subjects_by_id =
        fetch_public_subjects(redmine, &issue_selection.list_issue_ids(&baseline), &disclosure)?;
    let disclosed_tasks = analysis.selection.iter_tasks().filter(|task| disclosure.can_disclose_issue(task));
    let workload_period = (today, add_days(get_week_start(today), 7 * WORKLOAD_WINDOW_WEEKS - 1));
    let uncertain_ids = project.uncertain_ids.clone().unwrap_or_default();
    let report = StatusReport {
        language: request.language.unwrap_or_else(detect_default_language),
        title: &fetch_report_title(redmine, snapshot.get_project()?, request.task_filter, &disclosure)?,
        summary: request.summary,
        analysis: &analysis,
        baseline: &baseline,
        issue_selection: &issue_selection,
        subjects_by_id: &subjects_by_id,
        disclosure: &disclosure,
        project_id,
        history_start,
        trend: &trend,
        earned_value: &earned_value,
        workload: &compute_workload(project.get_plan(), disclosed_tasks, std::iter::empty(), workload_period),
        caveats: ReportCaveats {
            has_hidden_issues: !snapshot.missing_data.issues_hidden_in.is_empty(),
            is_holiday_data_missing: snapshot.missing_data.lychee_holidays_error.is_some(),
            uncertain_issue_count: uncertain_ids.len(),
        },
    };

    let html = report.to_html();
    let filename = build_report_filename(snapshot.get_project()?, today, &disclosure);
    Ok(SavedReport {
        path: request.destination.save_html(redmine, settings, &filename, &html)?,
        filename,
        byte_count: html.len(),
        headline: report.build_headline_class_and_text().1,
        baseline_date,
        private_issue_count: analysis
            .selection
            .iter_tasks()
            .filter(|task| disclosure.is_private(task))
            .count(),
        other_project_issue_count: analysis
            .selection
            .iter_tasks()
            .filter(|task| disclosure.is_in_other_project(task))
            .count(),
        current_point: earned_value.compute_point(today),
        uncertain_ids,
        missing_data: snapshot.missing_data.clone(),
    })
}

fn build_chart_series(
    project: &LoadedProject,
    disclosure: &DisclosurePolicy,
    history_start: Date,
    dates: AnalysisDates,
) -> Result<(TrendSeries, EarnedValueSeries)> {
    let history = project.history.as_ref().ok_or_else(build_missing_history_error)?;
    let current_plan = &project.snapshot.current_plan;
    let history_end = if dates.is_past { dates.today } else { Date::MAX };
    let mut intervals =
        history.build_task_intervals(current_plan, project.task_filter, (history_start, history_end));
    let trend = TrendSeries::new(history, &intervals, TrendMeasure::Count);
    // The earned value curves would disclose the hours and dates of private issues.
    intervals.retain(|interval| !disclosure.is_private(&interval.task));
    Ok((trend, project.snapshot.costs.build_series(current_plan, &intervals)))
}

fn detect_default_language() -> ReportLanguage {
    if is_japan_time_zone() { ReportLanguage::Japanese } else { ReportLanguage::English }
}

fn build_missing_history_error() -> Error {
    ErrorCategory::Internal.build_error("The history for the report's `baseline` was not loaded.")
}
