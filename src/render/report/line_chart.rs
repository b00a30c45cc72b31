//! A line chart over dates, as inline SVG.

use jiff::civil::Date;

use super::html::{format_number, render_legend};
use super::locale::ReportLanguage;
use super::svg::{DateAxis, GREY, GRID_COLOR, TODAY_COLOR};

const PLOT_LEFT: f64 = 46.0;
const PLOT_WIDTH: f64 = 660.0;
const PLOT_BOTTOM: f64 = 168.0;
const PLOT_HEIGHT: f64 = 158.0;

pub struct LineSeries {
    pub name: &'static str,
    pub color: &'static str,
    pub is_dashed: bool,
    pub points: Vec<(Date, f64)>,
}

impl LineSeries {
    /// Returns a solid line without points.
    pub fn new(name: &'static str, color: &'static str) -> Self {
        Self { name, color, is_dashed: false, points: vec![] }
    }
}

pub fn render_line_chart(language: ReportLanguage, lines: &[LineSeries], today: Date) -> String {
    let plot = Plot::new(lines, today);
    let mut shapes = plot.render_value_ticks() + &plot.render_date_ticks(language);
    let today_x = plot.compute_x(today);
    shapes += &format!("<path d=\"M{today_x:.1} {PLOT_BOTTOM}v-{PLOT_HEIGHT}\" stroke=\"{TODAY_COLOR}\"/>");
    shapes.extend(lines.iter().map(|line| plot.render_line(line)));
    let mut legend_entries: Vec<_> =
        lines.iter().filter(|line| !line.points.is_empty()).map(|line| (line.color, line.name)).collect();
    legend_entries.push((TODAY_COLOR, language.select_translation("Today", "本日")));
    let legend = render_legend(&legend_entries);
    format!("<figure>{legend}<svg viewBox=\"0 0 730 190\">{shapes}</svg></figure>\n")
}

/// Maps dates and values to SVG coordinates.
struct Plot {
    date_axis: DateAxis,
    /// The value axis ends at `interval_count * tick_interval`.
    tick_interval: f64,
    interval_count: f64,
}

impl Plot {
    fn new(lines: &[LineSeries], today: Date) -> Self {
        let points = lines.iter().flat_map(|line| &line.points);
        let dates = points.clone().map(|(date, _)| *date);
        let date_axis = DateAxis {
            start_date: dates.clone().min().unwrap_or(today),
            end_date: dates.max().unwrap_or(today),
        };
        let max_value = points.map(|(_, value)| *value).fold(1.0, f64::max);
        let tick_interval = round_up_tick_interval(max_value / 4.0);
        Self { date_axis, tick_interval, interval_count: (max_value / tick_interval).ceil() }
    }

    fn compute_x(&self, date: Date) -> f64 {
        PLOT_LEFT + PLOT_WIDTH * self.date_axis.compute_relative_position(date)
    }

    fn compute_y(&self, value: f64) -> f64 {
        PLOT_BOTTOM - PLOT_HEIGHT * value / (self.interval_count * self.tick_interval)
    }

    fn render_value_ticks(&self) -> String {
        let mut shapes = String::new();
        for index in 0..=self.interval_count as u32 {
            let value = f64::from(index) * self.tick_interval;
            let y = self.compute_y(value);
            shapes += &format!("<path d=\"M{PLOT_LEFT} {y:.1}h{PLOT_WIDTH}\" stroke=\"{GRID_COLOR}\"/>");
            shapes += &format!(
                "<text x=\"{}\" y=\"{:.1}\" text-anchor=\"end\">{}</text>",
                PLOT_LEFT - 6.0,
                y + 3.0,
                format_number(value)
            );
        }
        shapes
    }

    fn render_date_ticks(&self, language: ReportLanguage) -> String {
        let label_y = PLOT_BOTTOM + 16.0;
        let mut shapes = String::new();
        for (date, label) in self.date_axis.build_ticks(language) {
            let x = self.compute_x(date);
            shapes += &format!("<path d=\"M{x:.1} {PLOT_BOTTOM}v4\" stroke=\"{GREY}\"/>");
            shapes += &format!("<text x=\"{x:.1}\" y=\"{label_y}\" text-anchor=\"middle\">{label}</text>");
        }
        shapes
    }

    fn render_line(&self, line: &LineSeries) -> String {
        let coordinates: Vec<String> = line
            .points
            .iter()
            .map(|&(date, value)| format!("{:.1},{:.1}", self.compute_x(date), self.compute_y(value)))
            .collect();
        let dash_attribute = if line.is_dashed { " stroke-dasharray=\"5 4\"" } else { "" };
        format!(
            "<polyline points=\"{}\" fill=\"none\" stroke=\"{}\" stroke-width=\"2\"{dash_attribute}/>",
            coordinates.join(" "),
            line.color
        )
    }
}

/// Returns the smallest value in the sequence 1, 2, 5, 10, 20, ... that is at least `min_interval`.
fn round_up_tick_interval(min_interval: f64) -> f64 {
    let magnitude = 10_f64.powf(min_interval.max(1.0).log10().floor());
    let mut candidates = [1.0, 2.0, 5.0].into_iter().map(|factor| factor * magnitude);
    candidates.find(|&interval| interval >= min_interval).unwrap_or(10.0 * magnitude)
}
