//! Mermaid charts.

use jiff::civil::Date;

use crate::planning::Task;
use crate::planning::earned_value::EarnedValuePoint;
use crate::planning::history::trend::PeriodFlow;
use crate::util::dates::add_days;
use crate::util::text::truncate_with_ellipsis;

const MAX_TODAY_MARKER_DISTANCE_DAYS: i64 = 30;
const MAX_LABEL_LENGTH: usize = 72;
/// The distance from an ASCII character to its full-width form.
const FULL_WIDTH_OFFSET: u32 = 0xfee0;
const GREY: &str = "#888888";
const GREEN: &str = "#1a8f3c";
const RED: &str = "#d1342f";

pub struct MermaidGantt<'a> {
    pub title: &'a str,
    pub today: Date,
    pub critical_tasks: Vec<&'a Task>,
    pub noncritical_tasks: Vec<&'a Task>,
    pub milestones: Vec<(&'a str, Date)>,
}

impl MermaidGantt<'_> {
    pub fn to_mermaid(&self) -> String {
        let mut lines = vec![
            "gantt".to_owned(),
            // Labels are illegible on Mermaid's default red.
            r##"%%{init: {"themeVariables": {"critBkgColor": "#ffb3ad", "critBorderColor": "#d1342f"}}}%%"##
                .to_owned(),
            format!("title {}", sanitize_label(self.title)),
            "dateFormat YYYY-MM-DD".to_owned(),
            "axisFormat %m/%d".to_owned(),
            // Mermaid's marker shows the rendering date instead of `today`.
            "todayMarker off".to_owned(),
        ];
        for (section, tasks, tag) in
            [("Critical", &self.critical_tasks, "crit, "), ("Other", &self.noncritical_tasks, "")]
        {
            if !tasks.is_empty() {
                lines.push(format!("section {section}"));
            }
            lines.extend(tasks.iter().filter_map(|task| render_task_line(task, tag)));
        }
        lines.push("section Dates".to_owned());
        let mut markers = self.milestones.clone();
        if self.should_mark_today() {
            markers.insert(0, ("Today", self.today));
        }
        for (index, (name, date)) in markers.into_iter().enumerate() {
            lines.push(format!("· {} :milestone, m{index}, {date}, 0d", sanitize_label(name)));
        }
        lines.join("\n")
    }

    /// A marker far from every bar would extend the axis and make the bars too narrow.
    fn should_mark_today(&self) -> bool {
        let tasks = self.critical_tasks.iter().chain(&self.noncritical_tasks);
        let mut spans = tasks.filter_map(|task| task.get_span()).peekable();
        spans.peek().is_none()
            || spans.any(|(start, due)| {
                start <= add_days(self.today, MAX_TODAY_MARKER_DISTANCE_DAYS)
                    && self.today <= add_days(due, MAX_TODAY_MARKER_DISTANCE_DAYS)
            })
    }
}

/// Returns `None` if `task` has no span.
fn render_task_line(task: &Task, tag: &str) -> Option<String> {
    let (start, due) = task.get_span()?;
    let state = if !task.is_open() {
        "done, "
    } else if task.done_ratio > 0 {
        "active, "
    } else {
        ""
    };
    let label = sanitize_label(&task.subject);
    // Mermaid's end date is exclusive.
    let end = add_days(due, 1);
    // The id comes first, so that no subject is parsed as a keyword.
    Some(format!("{id} {label} :{tag}{state}i{id}, {start}, {end}", id = task.id))
}

/// `points` must not be empty.
pub fn render_earned_value_chart(points: &[EarnedValuePoint], budget: f64) -> String {
    let series = [
        (GREY, points.iter().map_while(|point| point.planned_value).collect()),
        (GREEN, points.iter().map_while(|point| point.earned_value).collect()),
        (RED, points.iter().map_while(|point| point.actual_cost).collect()),
    ];
    let dates = Vec::from_iter(points.iter().map(|point| point.date));
    render_xy_chart("Planned (grey), earned (green), actual (red)", &dates, "Hours", budget, &series)
}

/// The flow of each of `points` is cumulative from the start of the period.
pub fn render_trend_chart(points: &[(Date, PeriodFlow)], measure: &str) -> String {
    let series = [
        (RED, points.iter().map(|(_, flow)| flow.remaining).collect()),
        (GREY, points.iter().map(|(_, flow)| flow.opened).collect()),
        (GREEN, points.iter().map(|(_, flow)| flow.closed).collect()),
    ];
    let dates = Vec::from_iter(points.iter().map(|(date, _)| *date));
    let title = "Remaining (red), opened so far (grey), closed so far (green)";
    render_xy_chart(title, &dates, &sanitize_label(measure), 0.0, &series)
}

/// `series` pairs a color with its values. The y axis extends to at least `min_axis_limit`.
fn render_xy_chart(
    title: &str,
    dates: &[Date],
    axis_label: &str,
    min_axis_limit: f64,
    series: &[(&str, Vec<f64>)],
) -> String {
    let series: Vec<_> = series.iter().filter(|(_, values)| !values.is_empty()).collect();
    let axis_limit =
        series.iter().flat_map(|(_, values)| values).copied().fold(min_axis_limit.max(1.0), f64::max);
    let palette = Vec::from_iter(series.iter().map(|(color, _)| *color)).join(",");
    let date_labels = Vec::from_iter(dates.iter().map(|date| format!("\"{date}\"")));
    let mut lines = vec![
        "xychart-beta".to_owned(),
        format!(
            r#"%%{{init: {{"xyChart": {{"width": 1100, "xAxis": {{"labelFontSize": 11}}}}, "themeVariables": {{"xyChart": {{"plotColorPalette": "{palette}"}}}}}}}}%%"#
        ),
        format!("title \"{title}\""),
        format!("x-axis [{}]", date_labels.join(", ")),
        format!("y-axis \"{axis_label}\" 0 --> {}", axis_limit.ceil()),
    ];
    for (_, values) in series {
        let formatted_values = Vec::from_iter(values.iter().map(|value| format!("{value:.1}")));
        lines.push(format!("line [{}]", formatted_values.join(", ")));
    }
    lines.join("\n")
}

fn sanitize_label(text: &str) -> String {
    let label: String =
        truncate_with_ellipsis(text.trim(), MAX_LABEL_LENGTH).chars().map(sanitize_character).collect();
    if label.trim().is_empty() { "-".to_owned() } else { label }
}

/// Mermaid's Gantt syntax has no quoting, so each metacharacter is replaced by its full-width form.
fn sanitize_character(character: char) -> char {
    match character {
        ':' | ';' | '#' | '%' | '<' | '>' | '&' | '"' | '`' | '\\' | '$' => {
            char::from_u32(u32::from(character) + FULL_WIDTH_OFFSET).unwrap_or(' ')
        }
        _ if character.is_control() || character.is_whitespace() => ' ',
        _ => character,
    }
}
