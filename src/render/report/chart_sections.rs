//! The Gantt, burn-up and earned value sections.

use jiff::civil::Date;

use super::gantt_chart::{GanttBar, render_gantt_chart};
use super::html::{format_number, render_muted_paragraph};
use super::line_chart::{LineSeries, render_line_chart};
use super::model::StatusReport;
use super::svg::{BLUE, DateAxis, GREEN, GREY, RED};
use crate::planning::Task;
use crate::planning::earned_value::{SeriesInterval, build_series_dates, compute_planned_period};
use crate::planning::history::monte_carlo::{FinishPercentiles, ThroughputForecastError};
use crate::planning::history::trend::PeriodFlow;
use crate::util::dates::{add_days, count_days_between};

/// These limit the date axes, so that the dates near today remain legible.
const MAX_PAST_DAYS: i64 = 60;
const MAX_FUTURE_DAYS: i64 = 365;

impl StatusReport<'_> {
    pub(super) fn render_gantt_section(&self) -> String {
        let today = self.get_report_date();
        let critical_path = self.analysis.get_critical_path();
        let bars: Vec<GanttBar> = self
            .issue_selection
            .gantt_tasks
            .iter()
            .filter(|task| self.is_disclosed(task))
            .filter_map(|task| self.build_gantt_bar(task, &critical_path))
            .collect();
        let Some(axis) = compute_gantt_axis(&bars, today) else { return String::new() };
        let mut html = render_gantt_chart(self.language, &bars, axis, today);
        let bar_count = bars.len();
        let dated_count = self.issue_selection.dated_count;
        if dated_count > bar_count {
            html += &render_muted_paragraph(self.language.select_translation(
                format!("{bar_count} of {dated_count} dated issues: the critical path, the late ones, and those nearest today."),
                format!("日程のある{dated_count}件のうち、クリティカルパス・遅延・直近の{bar_count}件を表示しています。"),
            ));
        }
        html
    }

    fn build_gantt_bar(&self, task: &Task, critical_path: &[&Task]) -> Option<GanttBar> {
        Some(GanttBar {
            label_html: self.render_issue_label(task),
            span: task.get_span()?,
            baseline_span: self.baseline.baseline_plan.get_task(task.id).and_then(Task::get_span),
            forecast_finish: self.analysis.get_task_forecast_finish(task),
            done_fraction: task.rollup.done_fraction,
            is_critical: critical_path.iter().any(|critical_task| critical_task.id == task.id),
        })
    }

    pub(super) fn render_burn_up_section(&self) -> String {
        let language = self.language;
        let today = self.get_report_date();
        let current_flow = self.trend.compute_flow(today, today);
        if current_flow.done + current_flow.remaining == 0.0
            || self.disclosure.has_only_private_work(&self.analysis.selection)
        {
            return String::new();
        }
        let first_date = self.trend.first_activity_date.map_or(self.history_start, |date| add_days(date, -1));
        let mut scope_line = LineSeries::new(language.select_translation("Scope", "総数"), GREY);
        let mut done_line = LineSeries::new(language.select_translation("Done", "完了"), GREEN);
        for date in build_series_dates((first_date, today), SeriesInterval::Day, today) {
            let flow = self.trend.compute_flow(date, date);
            scope_line.points.push((date, flow.done + flow.remaining));
            done_line.points.push((date, flow.done));
        }
        let mut lines = vec![scope_line, done_line];
        let caption = match self.trend.forecast_finish_dates(today) {
            Ok(percentiles) => {
                lines.push(build_projection_line("50%", BLUE, &current_flow, today, percentiles.p50));
                if let Some(finish_date) = percentiles.p85 {
                    lines.push(build_projection_line("85%", RED, &current_flow, today, finish_date));
                }
                self.format_throughput_forecast(percentiles, current_flow.remaining.round() as usize)
            }
            Err(ThroughputForecastError::NoRemainingWork) => String::new(),
            Err(_) => language
                .select_translation(
                    "Too little has been finished lately to forecast from the pace.",
                    "最近の完了実績が少ないため、ペースからの予測はできません。",
                )
                .to_owned(),
        };
        render_line_chart(language, &lines, today) + &format!("<p>{caption}</p>\n")
    }

    fn format_throughput_forecast(&self, percentiles: FinishPercentiles, remaining_count: usize) -> String {
        let language = self.language;
        let p50 = language.format_date(percentiles.p50);
        let p85 = language.format_optional_date(percentiles.p85);
        let p95 = language.format_optional_date(percentiles.p95);
        let issues = language.format_issue_count(remaining_count);
        language.select_translation(
            format!("At the recent pace, and if nothing is added, the {issues} left will be done by {p50} (50% sure), {p85} (85%) or {p95} (95%)."),
            format!("最近のペースで追加がなければ、残り{issues}は {p50}（確度50%）、{p85}（85%）、{p95}（95%）までに完了します。"),
        )
    }

    pub(super) fn render_earned_value_section(&self) -> String {
        let language = self.language;
        let today = self.get_report_date();
        let budget = self.earned_value.get_budget_hours();
        if budget < 0.005 {
            return String::new();
        }
        let (first_date, last_date) = compute_planned_period(self.iter_public_work_items(), today);
        let period = (
            add_days(first_date, -1).max(self.history_start),
            last_date.min(add_days(today, MAX_FUTURE_DAYS)),
        );
        let mut planned_line =
            LineSeries::new(language.select_translation("Planned (PV)", "計画（PV）"), GREY);
        let mut earned_line =
            LineSeries::new(language.select_translation("Earned (EV)", "出来高（EV）"), GREEN);
        let mut cost_line = LineSeries::new(language.select_translation("Spent (AC)", "実績（AC）"), RED);
        for date in build_series_dates(period, SeriesInterval::Day, today) {
            let point = self.earned_value.compute_point(date);
            planned_line.points.extend(point.planned_value.map(|hours| (date, hours)));
            earned_line.points.extend(point.earned_value.map(|hours| (date, hours)));
            cost_line.points.extend(point.actual_cost.map(|hours| (date, hours)));
        }
        let current_point = self.earned_value.compute_point(today);
        let metrics = [
            ("BAC", Some(budget)),
            ("PV", current_point.planned_value),
            ("EV", current_point.earned_value),
            ("AC", current_point.actual_cost),
            ("EAC", current_point.compute_eac(budget)),
        ];
        let labels: Vec<String> = metrics
            .into_iter()
            .filter_map(|(name, hours)| Some(format!("{name} {} h", format_number(hours?))))
            .collect();
        render_line_chart(language, &[planned_line, earned_line, cost_line], today)
            + &format!("<p>{}</p>\n", labels.join(" · "))
    }
}

/// Returns `None` if `bars` is empty.
fn compute_gantt_axis(bars: &[GanttBar], today: Date) -> Option<DateAxis> {
    let spans = bars.iter().flat_map(|bar| bar.baseline_span.into_iter().chain([bar.span]));
    let first_date = spans.clone().map(|(start, _)| start).min()?;
    let last_date = spans
        .map(|(_, due)| due)
        .chain(bars.iter().filter_map(|bar| bar.forecast_finish))
        .fold(today, Date::max);
    Some(DateAxis {
        start_date: add_days(first_date.clamp(add_days(today, -MAX_PAST_DAYS), today), -1),
        end_date: add_days(last_date.min(add_days(first_date.max(today), MAX_FUTURE_DAYS)), 2),
    })
}

/// Returns a dashed line from the work done `today` to the total at `finish_date`, clipped to
/// `MAX_FUTURE_DAYS`.
fn build_projection_line(
    name: &'static str,
    color: &'static str,
    flow: &PeriodFlow,
    today: Date,
    finish_date: Date,
) -> LineSeries {
    let end_date = finish_date.min(add_days(today, MAX_FUTURE_DAYS));
    let end_value = flow.done
        + flow.remaining * count_days_between(today, end_date) as f64
            / count_days_between(today, finish_date) as f64;
    LineSeries { name, color, is_dashed: true, points: vec![(today, flow.done), (end_date, end_value)] }
}
