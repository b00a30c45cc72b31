//! The Gantt chart: an HTML table with one inline SVG element per row.

use jiff::civil::Date;

use super::html::{render_html_cell, render_legend, render_table};
use super::locale::ReportLanguage;
use super::svg::{BLUE, DateAxis, GREEN, GREY, GRID_COLOR, PALE_RED, RED, TODAY_COLOR};
use crate::util::dates::add_days;

/// A tick label beyond this position would be clipped.
const MAX_LABEL_POSITION_PERCENT: f64 = 92.0;
const TASK_LANE: Lane = Lane { y: 5, height: 13 };
const FORECAST_LANE: Lane = Lane { y: 9, height: 5 };
const BASELINE_LANE: Lane = Lane { y: 20, height: 4 };

/// The vertical extent of a rectangle in its row, in pixels.
struct Lane {
    y: u8,
    height: u8,
}

pub struct GanttBar {
    pub label_html: String,
    pub span: (Date, Date),
    pub baseline_span: Option<(Date, Date)>,
    pub forecast_finish: Option<Date>,
    pub done_fraction: f64,
    pub is_critical: bool,
}

pub fn render_gantt_chart(
    language: ReportLanguage,
    bars: &[GanttBar],
    axis: DateAxis,
    today: Date,
) -> String {
    let mut grid = String::new();
    let mut tick_labels = String::new();
    for (date, label) in axis.build_ticks(language) {
        let x = compute_x_percent(axis, date);
        grid += &render_vertical_line(x, GRID_COLOR, "");
        if x < MAX_LABEL_POSITION_PERCENT {
            tick_labels += &format!("<text x=\"{x:.2}%\" y=\"20\">{label}</text>");
        }
    }
    let today_x = compute_x_percent(axis, today).midpoint(compute_x_percent(axis, add_days(today, 1)));
    let today_line = render_vertical_line(today_x, TODAY_COLOR, "stroke-width=\"1.5\"");
    let rows = bars.iter().map(|bar| {
        render_html_cell(&bar.label_html)
            + &render_html_cell(format!("<svg>{grid}{}{today_line}</svg>", render_bar(bar, axis)))
    });
    let legend_labels = language.select_translation(
        ["Critical path", "Other (filled as far as done)", "Done", "Baseline", "Forecast delay", "Today"],
        ["クリティカルパス", "その他（塗りは進捗）", "完了", "基準日の計画", "遅れの見込み", "本日"],
    );
    let legend_colors = [RED, BLUE, GREEN, GREY, PALE_RED, TODAY_COLOR];
    render_legend(&Vec::from_iter(legend_colors.into_iter().zip(legend_labels)))
        + &render_table("gantt", &[String::new(), format!("<svg>{tick_labels}</svg>")], rows)
}

fn render_bar(bar: &GanttBar, axis: DateAxis) -> String {
    let color = if bar.done_fraction >= 1.0 {
        GREEN
    } else if bar.is_critical {
        RED
    } else {
        BLUE
    };
    let (_, due) = bar.span;
    let mut shapes = String::new();
    if let Some(forecast_finish) = bar.forecast_finish
        && forecast_finish > due
    {
        shapes += &render_rectangle(axis, (due, forecast_finish), 1.0, FORECAST_LANE, &format_fill(PALE_RED));
    }
    if let Some(baseline_span) = bar.baseline_span {
        shapes += &render_rectangle(axis, baseline_span, 1.0, BASELINE_LANE, &format_fill(GREY));
    }
    let outline = format!("fill=\"#fff\" stroke=\"{color}\" stroke-width=\"1.5\"");
    shapes += &render_rectangle(axis, bar.span, 1.0, TASK_LANE, &outline);
    shapes += &render_rectangle(axis, bar.span, bar.done_fraction, TASK_LANE, &format_fill(color));
    shapes
}

/// Renders the first `width_fraction` of the inclusive date range.
fn render_rectangle(
    axis: DateAxis,
    (first_date, last_date): (Date, Date),
    width_fraction: f64,
    Lane { y, height }: Lane,
    attributes: &str,
) -> String {
    let start_x = compute_x_percent(axis, first_date);
    let width = (compute_x_percent(axis, add_days(last_date, 1)) - start_x).max(0.5) * width_fraction;
    let x = start_x.min(99.5);
    format!(
        "<rect x=\"{x:.2}%\" width=\"{width:.2}%\" y=\"{y}\" height=\"{height}\" rx=\"1.5\" {attributes}/>"
    )
}

fn render_vertical_line(x: f64, color: &str, attributes: &str) -> String {
    format!("<line x1=\"{x:.2}%\" x2=\"{x:.2}%\" y1=\"0\" y2=\"100%\" stroke=\"{color}\" {attributes}/>")
}

fn format_fill(color: &str) -> String {
    format!("fill=\"{color}\"")
}

fn compute_x_percent(axis: DateAxis, date: Date) -> f64 {
    100.0 * axis.compute_relative_position(date)
}
