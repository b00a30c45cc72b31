//! The milestone and workload sections.

use super::html::{
    escape_html, format_number, format_optional_number, render_html_cell, render_late_highlight,
    render_muted_paragraph, render_table,
};
use super::model::StatusReport;
use crate::planning::analysis::MilestoneStatus;
use crate::planning::milestones::MilestoneSource;
use crate::planning::workload::{AssigneeLoad, WeeklyLoad};
use crate::util::sort::IndirectSort;

const MAX_MILESTONE_ROWS: usize = 8;
const MAX_WORKLOAD_ROWS: usize = 20;

impl StatusReport<'_> {
    pub(super) fn render_milestones_section(&self) -> String {
        let mut statuses = self.analysis.list_milestones_by_urgency();
        let milestone_count = statuses.len();
        statuses.retain(|status| {
            self.disclosure.can_disclose_project(match status.milestone.source {
                MilestoneSource::Version => status.milestone.project_id,
                MilestoneSource::Lychee => self.project_id,
            })
        });
        if statuses.is_empty() {
            return String::new();
        }
        statuses.truncate(MAX_MILESTONE_ROWS);
        statuses.sort_indirectly_by_key(|status| status.milestone.date);
        let headers = self.language.select_translation(
            ["", "Due", "Forecast", "Open issues", "Outlook"],
            ["", "期日", "完了見込み", "未完了", "状況"],
        );
        render_table("", &headers, statuses.iter().map(|status| self.render_milestone_row(status)))
            + &self.render_omitted_count(milestone_count - statuses.len())
    }

    fn render_milestone_row(&self, status: &MilestoneStatus) -> String {
        let language = self.language;
        let milestone = status.milestone;
        let projection = status.projection.unwrap_or_default();
        let is_forecast_hidden = self.disclosure.is_milestone_forecast_hidden(self.analysis, status);
        let forecast = if is_forecast_hidden {
            self.format_private_placeholder()
        } else {
            language.format_optional_date(status.get_forecast_date())
        };
        let state = match self.analysis.compute_milestone_delay_workdays(status) {
            Some(_) if is_forecast_hidden => {
                render_late_highlight(language.select_translation("Late", "遅れ"))
            }
            Some(days) => render_late_highlight(
                language.select_translation(format!("{days} d late"), format!("{days}日遅れ")),
            ),
            None if projection.open_count == 0 && projection.start_date.is_some() => {
                language.select_translation("Done", "完了").to_owned()
            }
            None if projection.open_count > 0 && projection.is_at_risk(milestone.date).is_some() => {
                language.select_translation("On time", "順調").to_owned()
            }
            None => language.select_translation("Not known", "不明").to_owned(),
        };
        let cells = [
            escape_html(&milestone.name),
            language.format_date(milestone.date),
            forecast,
            projection.open_count.to_string(),
            state,
        ];
        cells.map(render_html_cell).concat()
    }

    pub(super) fn render_workload_section(&self) -> String {
        let language = self.language;
        let mut loads: Vec<&AssigneeLoad> =
            self.workload.assignee_loads.iter().filter(|load| load.sum_hours() > 0.0).collect();
        loads.sort_indirectly_by_key(|load| load.find_peak_overload().is_none());
        let Some(first_load) = loads.first() else { return String::new() };
        let mut headers = vec![String::new()];
        for week in &first_load.weeks {
            headers.push(
                language.format_day_and_month(week.start_date) + language.select_translation("", " の週"),
            );
        }
        let rows = loads.iter().take(MAX_WORKLOAD_ROWS).map(|load| render_workload_row(load));
        let mut html = render_table("", &headers, rows);
        html += &self.render_omitted_count(loads.len().saturating_sub(MAX_WORKLOAD_ROWS));
        if self.workload.unassigned.hours + self.workload.undated.hours > 0.0 {
            let unassigned = format_number(self.workload.unassigned.hours);
            let undated = format_number(self.workload.undated.hours);
            html += &render_muted_paragraph(language.select_translation(
                format!("Not in the table: {unassigned} h unassigned, and {undated} h without a due date."),
                format!("表に含まない作業：担当者未定 {unassigned} 時間、期日未定 {undated} 時間"),
            ));
        }
        html
    }
}

fn render_workload_row(load: &AssigneeLoad) -> String {
    render_html_cell(escape_html(load.name)) + &load.weeks.iter().map(render_week_cell).collect::<String>()
}

fn render_week_cell(week: &WeeklyLoad) -> String {
    let class = if week.is_overloaded() { "over" } else { "" };
    let hours = format_number(week.sum_hours());
    let capacity = format_optional_number(week.capacity_hours);
    format!("<td class=\"{class}\">{hours} <span class=\"quiet\">/ {capacity}</span></td>")
}
