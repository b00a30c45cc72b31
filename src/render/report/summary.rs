//! The top of the report: the project's health and its key metrics.

use super::html::{escape_html, render_late_highlight};
use super::model::StatusReport;
use crate::planning::project_health::{IssueCoverage, ProjectHealth};
use crate::planning::selection::TaskSelection;

impl StatusReport<'_> {
    /// Returns the CSS class and the text of the headline.
    pub fn build_headline_class_and_text(&self) -> (&'static str, String) {
        let language = self.language;
        let coverage =
            if self.caveats.has_hidden_issues { IssueCoverage::Partial } else { IssueCoverage::Complete };
        let (class, english, japanese) =
            match ProjectHealth::classify_project(self.analysis, self.baseline, coverage) {
                // A number of days would disclose the hidden date.
                ProjectHealth::Late(_)
                    if self.is_planned_finish_hidden() || self.is_forecast_finish_hidden() =>
                {
                    ("bad", "Forecast to finish late", "計画より遅れる見込みです")
                }
                ProjectHealth::Slipped(_) if self.is_slip_hidden() => {
                    ("warn", "The planned finish has moved later", "完了予定が後ろにずれました")
                }
                ProjectHealth::Late(days) => {
                    let days = language.format_workday_count(days);
                    return (
                        "bad",
                        language.select_translation(
                            format!("Forecast to finish {days} late"),
                            format!("計画より{days}遅れる見込みです"),
                        ),
                    );
                }
                ProjectHealth::Slipped(days) => {
                    let days = language.format_workday_count(days);
                    return (
                        "warn",
                        language.select_translation(
                            format!("The planned finish has moved {days} later"),
                            format!("完了予定が{days}後ろにずれました"),
                        ),
                    );
                }
                ProjectHealth::MilestoneAtRisk => {
                    ("bad", "A milestone is at risk", "期日に間に合わないマイルストーンがあります")
                }
                ProjectHealth::IssuesHidden => (
                    "open",
                    "The author may not see all issues, so there is no verdict",
                    "閲覧できないチケットがあるため判断できません",
                ),
                ProjectHealth::OnScheduleWithOverdueTasks => (
                    "warn",
                    "The finish holds, but some work is overdue",
                    "完了予定は守れる見込みですが、期日超過があります",
                ),
                ProjectHealth::DueDateRemoved => {
                    ("warn", "Some open work has lost its due date", "期日が削除された未完了の作業があります")
                }
                ProjectHealth::NoWork => ("open", "There is no work in this scope", "対象の作業がありません"),
                ProjectHealth::RemainingWorkMovedOut => (
                    "warn",
                    "The rest is done, but unfinished work was moved elsewhere",
                    "未完了の作業を対象外へ移し、残りは完了しました",
                ),
                ProjectHealth::Done => ("good", "All work is done", "すべて完了しました"),
                ProjectHealth::NoDueDates => {
                    ("open", "There are no due dates to judge by", "期日が未設定のため判断できません")
                }
                ProjectHealth::ScheduledPartOnTime => {
                    ("open", "The scheduled work is on time", "日程のある作業は計画どおりです")
                }
                ProjectHealth::OnSchedule => ("good", "On schedule", "計画どおりです"),
            };
        (class, language.select_translation(english, japanese).to_owned())
    }

    pub(super) fn render_health_details(&self) -> Vec<String> {
        let language = self.language;
        let analysis = self.analysis;
        let mut details = Vec::new();
        if let Some(old_finish) = self.baseline.planned_finish
            && let Some(new_finish) = analysis.compute_planned_finish()
            && old_finish != new_finish
            && !self.is_slip_hidden()
        {
            let old_date = language.format_date(old_finish);
            let new_date = language.format_date(new_finish);
            details.push(language.select_translation(
                format!("The planned finish went from {old_date} to {new_date}."),
                format!("完了予定は {old_date} から {new_date} に変わりました。"),
            ));
        }
        if let Some(task) = analysis.find_limiting_task()
            && self.disclosure.can_disclose_issue(task)
            && !self.is_forecast_finish_hidden()
            && let Some(name) = task.get_assignee_name().map(escape_html)
        {
            details.push(language.select_translation(
                format!("The hours of {name} set the forecast."),
                format!("{name} の稼働時間が完了見込みを決めています。"),
            ));
        }
        let late_milestone_count = analysis.milestones.iter().filter(|status| status.is_late()).count();
        let overloaded_count =
            self.workload.assignee_loads.iter().filter(|load| load.find_peak_overload().is_some()).count();
        for (count, english, japanese) in [
            (late_milestone_count, "Milestones at risk", "危険なマイルストーン"),
            (self.issue_selection.overdue_tasks.len(), "Overdue", "期日超過"),
            (overloaded_count, "People overloaded", "過負荷の担当者"),
            (analysis.selection.list_undated_open_work_items().len(), "Not yet scheduled", "日程未定"),
        ] {
            if count > 0 {
                details.push(
                    language
                        .select_translation(format!("{english}: {count}."), format!("{japanese}：{count}。")),
                );
            }
        }
        details
    }

    pub(super) fn render_key_metrics(&self) -> String {
        let language = self.language;
        let analysis = self.analysis;
        let planned_finish = if self.is_planned_finish_hidden() {
            self.format_private_placeholder()
        } else {
            language.format_optional_date(analysis.compute_planned_finish())
        };
        let mut forecast_finish = if self.is_forecast_finish_hidden() {
            self.format_private_placeholder()
        } else {
            language.format_optional_date(analysis.compute_forecast_finish())
        };
        if analysis.compute_forecast_delay_workdays() > Some(0) {
            forecast_finish = render_late_highlight(forecast_finish);
        }
        let old_progress = self.format_progress(&self.select_baseline_tasks());
        let new_progress = self.format_progress(&analysis.selection);
        let point = self.earned_value.compute_point(self.get_report_date());
        let metrics = [
            (language.select_translation("Progress", "進捗"), format!("{old_progress} → {new_progress}")),
            (language.select_translation("Planned finish", "完了予定"), planned_finish),
            (language.select_translation("Forecast finish", "完了見込み"), forecast_finish),
            (
                "SPI / CPI",
                format!("{} / {}", format_ratio(point.compute_spi()), format_ratio(point.compute_cpi())),
            ),
        ];
        let items: String = metrics
            .iter()
            .map(|(name, value)| format!("<div><span class=\"quiet\">{name}</span><b>{value}</b></div>"))
            .collect();
        format!("<div class=\"figures\">{items}</div>\n")
    }

    fn format_progress(&self, selection: &TaskSelection) -> String {
        if self.disclosure.has_only_private_work(selection) {
            return self.format_private_placeholder();
        }
        format!("{}%", selection.compute_progress().percent.round())
    }

    fn select_baseline_tasks(&self) -> TaskSelection<'_> {
        TaskSelection::new(self.baseline.baseline_plan, self.analysis.selection.filter)
    }

    fn is_planned_finish_hidden(&self) -> bool {
        self.disclosure.is_planned_finish_hidden(&self.analysis.selection)
    }

    fn is_forecast_finish_hidden(&self) -> bool {
        self.disclosure.is_forecast_finish_hidden(self.analysis)
    }

    fn is_slip_hidden(&self) -> bool {
        self.is_planned_finish_hidden()
            || self.disclosure.is_planned_finish_hidden(&self.select_baseline_tasks())
    }
}

fn format_ratio(ratio: Option<f64>) -> String {
    ratio.map_or("–".to_owned(), |ratio| format!("{ratio:.2}"))
}
