//! The input of the status report, and the helpers that its sections share.

use std::collections::HashMap;

use jiff::civil::Date;

use super::html::{escape_html, render_muted_paragraph};
use super::issue_selection::ReportIssueSelection;
use super::locale::ReportLanguage;
use crate::planning::Task;
use crate::planning::analysis::PlanAnalysis;
use crate::planning::disclosure::DisclosurePolicy;
use crate::planning::earned_value::EarnedValueSeries;
use crate::planning::history::baseline::BaselineComparison;
use crate::planning::history::trend::TrendSeries;
use crate::planning::workload::TeamWorkload;

pub struct StatusReport<'a> {
    pub language: ReportLanguage,
    pub title: &'a str,
    /// Free text written by the author.
    pub summary: Option<&'a str>,
    pub analysis: &'a PlanAnalysis<'a>,
    pub baseline: &'a BaselineComparison<'a>,
    pub issue_selection: &'a ReportIssueSelection<'a>,
    /// An issue without an entry is displayed only by its id.
    pub subjects_by_id: &'a HashMap<u64, String>,
    pub disclosure: &'a DisclosurePolicy,
    /// The project that the report describes.
    pub project_id: u64,
    /// The first date that `trend` and `earned_value` cover.
    pub history_start: Date,
    pub trend: &'a TrendSeries,
    pub earned_value: &'a EarnedValueSeries,
    pub workload: &'a TeamWorkload<'a>,
    pub caveats: ReportCaveats,
}

pub struct ReportCaveats {
    pub has_hidden_issues: bool,
    pub is_holiday_data_missing: bool,
    /// The number of issues whose reconstructed dates may be incorrect.
    pub uncertain_issue_count: usize,
}

impl StatusReport<'_> {
    pub(super) fn get_report_date(&self) -> Date {
        self.analysis.get_plan().today
    }

    pub(super) fn is_disclosed(&self, task: &Task) -> bool {
        self.disclosure.can_disclose_issue(task) && self.subjects_by_id.contains_key(&task.id)
    }

    pub(super) fn iter_public_work_items(&self) -> impl Iterator<Item = &Task> {
        self.analysis.selection.iter_work_items().filter(|task| !self.disclosure.is_private(task))
    }

    pub(super) fn format_private_placeholder(&self) -> String {
        self.language.select_translation("(private)", "（非公開）").to_owned()
    }

    pub(super) fn render_issue_label(&self, task: &Task) -> String {
        let subject = match self.subjects_by_id.get(&task.id) {
            Some(subject) if self.is_disclosed(task) => escape_html(subject),
            _ if self.disclosure.is_in_other_project(task) => {
                self.language.select_translation("(another project)", "（他のプロジェクト）").to_owned()
            }
            _ => self.format_private_placeholder(),
        };
        format!("<span class=\"clamp\">#{} {subject}</span>", task.id)
    }

    /// Returns an empty string if `omitted_count` is zero.
    pub(super) fn render_omitted_count(&self, omitted_count: usize) -> String {
        if omitted_count == 0 {
            return String::new();
        }
        render_muted_paragraph(self.language.format_omitted_count(omitted_count))
    }
}
