//! `get_trend`.

use jiff::civil::Date;
use serde::Serialize;

use super::baseline_output::DELETED_ISSUES_NOTE;
use super::missing_data::MissingDataOutput;
use super::rows::omit_zero_count;
use crate::planning::Task;
use crate::planning::earned_value::{SeriesInterval, build_series_dates, downsample_dates};
use crate::planning::history::monte_carlo::{
    MIN_CLOSED_ISSUES, MIN_HISTORY_WEEKS, THROUGHPUT_WINDOW_WEEKS, ThroughputForecastError,
};
use crate::planning::history::sprints::{compute_status_durations, list_sprints};
use crate::planning::history::trend::TrendSeries;
use crate::redmine::name_resolution::NameOrId;
use crate::render::mermaid::render_trend_chart;
use crate::services::analysis::trend::{self, TrendData, TrendKind, TrendQuery};
use crate::services::project_data::TaskFilterInput;
use crate::tools::ToolContext;
use crate::tools::framework::arguments::{arguments, choices};
use crate::tools::framework::output::{ToolOutput, build_list_output};
use crate::util::dates::{DatePeriod, DateTimeRange, add_days, count_days_between};
use crate::util::error::{Result, build_usage_error};
use crate::util::json::{RoundedNumber, is_false};
use crate::util::paging::PageParams;

const DEFAULT_VELOCITY_WEEKS: i64 = 26;
const MAX_PERIOD_DAYS: i64 = 11_000;
const MAX_CHART_POINTS: usize = 12;

choices! {
    enum TrendView { Summary = "summary", Series = "series", Chart = "chart", Velocity = "velocity", TimeInStatus = "time_in_status" }
}

arguments! {
    struct GetTrendArguments {
        project_id | id: NameOrId,
        /// Default 12 weeks ago; 26 for velocity
        from: Option<DateTimeRange>,
        to: Option<DateTimeRange>,
        today: Option<Date>,
        /// Default weekly
        unit: Option<SeriesInterval>,
        /// count (default), hours, or a numeric custom field
        measure: Option<NameOrId>,
        /// Default summary; chart is Mermaid
        view: Option<TrendView>,
        ..task_filter: TaskFilterInput,
        ..page: PageParams,
    }
}

#[derive(Serialize)]
struct TrendMetadata<'a> {
    from: Date,
    to: Date,
    measure: &'a str,
    /// The number of open issues that have no value for the measure and count as 0.
    unmeasured: Option<usize>,
    note: &'static str,
    unavailable: MissingDataOutput<'a>,
}

#[derive(Serialize)]
struct TrendSummary<'a> {
    mermaid: Option<String>,
    opened: RoundedNumber,
    reopened: Option<RoundedNumber>,
    closed: RoundedNumber,
    dropped: RoundedNumber,
    adjusted: Option<RoundedNumber>,
    remaining: RoundedNumber,
    opened_per_week: RoundedNumber,
    closed_per_week: RoundedNumber,
    forecast: Option<TrendForecastOutput>,
    no_forecast: Option<String>,
    #[serde(flatten)]
    metadata: TrendMetadata<'a>,
}

#[derive(Serialize)]
struct TrendForecastOutput {
    p50: Date,
    p85: Option<Date>,
    p95: Option<Date>,
    assumes: String,
}

#[derive(Serialize)]
struct TrendSeriesRow {
    date: Date,
    opened: RoundedNumber,
    closed: RoundedNumber,
    dropped: Option<RoundedNumber>,
    adjusted: Option<RoundedNumber>,
    remaining: RoundedNumber,
}

#[derive(Serialize)]
struct SprintRow<'a> {
    id: u64,
    name: &'a str,
    start_date: Date,
    due_date: Date,
    committed: RoundedNumber,
    completed: RoundedNumber,
    carried_over: RoundedNumber,
    dropped: Option<RoundedNumber>,
    #[serde(skip_serializing_if = "is_false")]
    running: bool,
}

#[derive(Serialize)]
struct TimeInStatusRow<'a> {
    status: &'a str,
    /// The number of times that an issue left this status in the period.
    count: usize,
    median_days: Option<RoundedNumber>,
    mean_days: Option<RoundedNumber>,
    #[serde(rename = "longest_days")]
    max_days: Option<RoundedNumber>,
    #[serde(rename = "issues_now")]
    current_issue_count: usize,
}

pub fn get_trend(
    ToolContext { redmine, settings, call, .. }: ToolContext,
    args: &GetTrendArguments,
) -> Result<ToolOutput> {
    let view = args.view.unwrap_or(TrendView::Summary);
    let page = args.page;
    let today = args.today.unwrap_or_else(|| settings.clock.get_today());
    let period @ (from, to) = resolve_period(args, view, today)?;
    let query = TrendQuery {
        project: &args.project_id,
        task_filter: &args.task_filter,
        measure: args.measure.as_ref(),
        period,
        // A forecast starts where the period ends.
        today: if view == TrendView::Velocity { today } else { to },
        kind: match view {
            TrendView::Summary | TrendView::Chart => TrendKind::Forecast,
            TrendView::Velocity => TrendKind::Sprints,
            TrendView::Series | TrendView::TimeInStatus => TrendKind::Period,
        },
    };
    let data = trend::load_trend_data(redmine, settings, &query)?;
    let trend = TrendSeries::new(&data.history, &data.intervals, data.measure);
    let metadata = TrendMetadata::new(&data, from, to);
    let interval = args.unit.unwrap_or(SeriesInterval::Week);
    Ok(match view {
        TrendView::Summary => ToolOutput::serialize_pruned(TrendSummary::new(&trend, metadata)),
        TrendView::Chart => {
            let dates = downsample_dates(&build_series_dates(period, interval, to), to, MAX_CHART_POINTS);
            let points: Vec<_> =
                dates.into_iter().map(|date| (date, trend.compute_flow(from, date))).collect();
            ToolOutput::serialize_pruned(TrendSummary {
                mermaid: Some(render_trend_chart(&points, &data.measure_name)),
                ..TrendSummary::new(&trend, metadata)
            })
        }
        TrendView::Series => {
            let rows = build_series_rows(&trend, from, build_series_dates(period, interval, to));
            build_list_output(call, page, page.paginate_rows(rows), metadata)
        }
        TrendView::Velocity => build_list_output(
            call,
            page,
            page.paginate_rows(build_velocity_rows(&data, period, today)),
            metadata,
        ),
        TrendView::TimeInStatus => {
            let metadata = TrendMetadata { measure: "calendar days", unmeasured: None, ..metadata };
            build_list_output(
                call,
                page,
                page.paginate_rows(build_time_in_status_rows(&data, period)),
                metadata,
            )
        }
    })
}

fn resolve_period(args: &GetTrendArguments, view: TrendView, today: Date) -> Result<(Date, Date)> {
    let period = DatePeriod::from_bounds(args.from, args.to)?;
    let to = period.to.unwrap_or(today).min(today);
    let default_weeks =
        if view == TrendView::Velocity { DEFAULT_VELOCITY_WEEKS } else { THROUGHPUT_WINDOW_WEEKS };
    let from = period.from.unwrap_or(add_days(to, 1 - 7 * default_weeks));
    if from > to {
        return Err(build_usage_error(format!("`from` is {from}, which is after `today` ({today}).")));
    }
    if count_days_between(from, to) >= MAX_PERIOD_DAYS {
        return Err(build_usage_error(format!(
            "The period from `from` ({from}) to `to` ({to}) is longer than the maximum of 30 years."
        )));
    }
    Ok((from, to))
}

fn iter_open_tasks(data: &TrendData, date: Date) -> impl Iterator<Item = &Task> {
    let intervals = data.intervals.iter().filter(move |interval| interval.contains_date(date));
    intervals.map(|interval| &interval.task).filter(|task| task.is_open())
}

impl<'a> TrendMetadata<'a> {
    fn new(data: &'a TrendData, from: Date, to: Date) -> Self {
        let unmeasured_tasks =
            iter_open_tasks(data, to).filter(|task| data.measure.measure_task(task).is_none());
        Self {
            from,
            to,
            measure: &data.measure_name,
            unmeasured: omit_zero_count(unmeasured_tasks.count()),
            note: DELETED_ISSUES_NOTE,
            unavailable: MissingDataOutput::new(&data.missing_data),
        }
    }
}

impl<'a> TrendSummary<'a> {
    fn new(trend: &TrendSeries, metadata: TrendMetadata<'a>) -> Self {
        let flow = trend.compute_flow(metadata.from, metadata.to);
        let forecast = trend.forecast_finish_dates(metadata.to);
        let weeks = trend.count_weeks_since_first_activity(metadata.from, metadata.to);
        let assumes = format!(
            "Nothing is added, and the pace is that of the last {THROUGHPUT_WINDOW_WEEKS} weeks. So these are not \
             dates for the very issues that are open: new work has come at {:.1} a week.",
            flow.opened / weeks
        );
        Self {
            mermaid: None,
            opened: RoundedNumber(flow.opened),
            reopened: round_if_nonzero(flow.reopened),
            closed: RoundedNumber(flow.closed),
            dropped: RoundedNumber(flow.dropped),
            adjusted: round_if_nonzero(flow.adjusted),
            remaining: RoundedNumber(flow.remaining),
            opened_per_week: RoundedNumber(flow.opened / weeks),
            closed_per_week: RoundedNumber(flow.closed / weeks),
            forecast: forecast.ok().map(|dates| TrendForecastOutput {
                p50: dates.p50,
                p85: dates.p85,
                p95: dates.p95,
                assumes,
            }),
            no_forecast: forecast.err().map(|error| format_forecast_error(error, &metadata)),
            metadata,
        }
    }
}

fn format_forecast_error(error: ThroughputForecastError, metadata: &TrendMetadata) -> String {
    match error {
        ThroughputForecastError::NoRemainingWork if metadata.unmeasured.is_some() => {
            "The open work has no value for this measure.".to_owned()
        }
        ThroughputForecastError::NoRemainingWork => "Nothing remains.".to_owned(),
        ThroughputForecastError::HorizonExceeded => {
            "At the recent pace it would take over ten years.".to_owned()
        }
        ThroughputForecastError::InsufficientHistory => format!(
            "Too little history: it takes {MIN_HISTORY_WEEKS} weeks, and {MIN_CLOSED_ISSUES} issues closed in \
             the last {THROUGHPUT_WINDOW_WEEKS}."
        ),
    }
}

fn round_if_nonzero(amount: f64) -> Option<RoundedNumber> {
    (amount.abs() > 0.005).then_some(RoundedNumber(amount))
}

fn build_series_rows(trend: &TrendSeries, from: Date, dates: Vec<Date>) -> Vec<TrendSeriesRow> {
    let mut rows = Vec::new();
    let mut interval_start = from;
    for date in dates {
        let flow = trend.compute_flow(interval_start, date);
        rows.push(TrendSeriesRow {
            date,
            opened: RoundedNumber(flow.opened),
            closed: RoundedNumber(flow.closed),
            dropped: round_if_nonzero(flow.dropped),
            adjusted: round_if_nonzero(flow.adjusted),
            remaining: RoundedNumber(flow.remaining),
        });
        interval_start = add_days(date, 1);
    }
    rows
}

fn build_velocity_rows(data: &TrendData, period: (Date, Date), today: Date) -> Vec<SprintRow<'_>> {
    let mut rows = Vec::new();
    for sprint in list_sprints(&data.milestones, period) {
        let version = sprint.version;
        if data.version_id.is_some_and(|id| id != version.id) {
            continue;
        }
        let velocity = sprint.compute_velocity(&data.intervals, data.measure, today);
        rows.push(SprintRow {
            id: version.id,
            name: &version.name,
            start_date: sprint.start_date,
            due_date: version.date,
            committed: RoundedNumber(velocity.committed),
            completed: RoundedNumber(velocity.completed),
            carried_over: RoundedNumber(velocity.carried_over),
            dropped: round_if_nonzero(velocity.dropped),
            running: sprint.is_running(today),
        });
    }
    rows
}

fn build_time_in_status_rows(data: &TrendData, period: (Date, Date)) -> Vec<TimeInStatusRow<'_>> {
    let durations_by_status = compute_status_durations(&data.history, &data.intervals, period);
    let mut rows = Vec::new();
    for status in data.statuses.iter() {
        let sorted_days = durations_by_status.get(&status.id).map(Vec::as_slice).unwrap_or_default();
        let current_issue_count =
            iter_open_tasks(data, period.1).filter(|task| task.status_id == status.id).count();
        if !sorted_days.is_empty() || current_issue_count > 0 {
            rows.push(TimeInStatusRow::new(&status.name, sorted_days, current_issue_count));
        }
    }
    rows
}

impl<'a> TimeInStatusRow<'a> {
    fn new(status: &'a str, sorted_days: &[f64], current_issue_count: usize) -> Self {
        let count = sorted_days.len();
        let mut row =
            Self { status, count, median_days: None, mean_days: None, max_days: None, current_issue_count };
        if count > 0 {
            row.median_days =
                Some(RoundedNumber((sorted_days[(count - 1) / 2] + sorted_days[count / 2]) / 2.0));
            row.mean_days = Some(RoundedNumber(sorted_days.iter().sum::<f64>() / count as f64));
            row.max_days = Some(RoundedNumber(sorted_days[count - 1]));
        }
        row
    }
}
