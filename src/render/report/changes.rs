//! The section that lists the changes since the baseline date.

use super::html::{
    escape_html, format_number, format_optional_number, render_html_cell, render_late_highlight,
    render_muted_paragraph, render_table,
};
use super::issue_selection::MAX_LIST_ROWS;
use super::model::StatusReport;
use crate::planning::Task;
use crate::planning::history::baseline::sum_estimated_hours;
use crate::util::sort::IndirectSort;

/// A task, and the HTML content of its cells after the label and the assignee.
type IssueRow<'a> = (&'a Task, Vec<String>);

impl StatusReport<'_> {
    pub(super) fn render_changes_section(&self) -> String {
        let baseline = self.baseline;
        let mut html =
            self.render_slipped_list() + &self.render_overdue_list() + &self.render_due_date_removed_list();
        for (english, japanese, tasks) in [
            ("Finished", "完了", &baseline.finished),
            ("Reopened", "再開", &baseline.reopened),
            ("Added", "追加", &baseline.added),
            ("Moved elsewhere", "対象外へ移動", &baseline.moved_out),
            ("Dropped", "中止", &baseline.dropped),
        ] {
            html += &self.render_estimate_list(self.language.select_translation(english, japanese), tasks);
        }
        if html.is_empty() {
            return render_muted_paragraph(
                self.language.select_translation("Nothing.", "変化はありません。"),
            );
        }
        html
    }

    fn render_slipped_list(&self) -> String {
        let language = self.language;
        let slips = &self.baseline.slipped;
        let heading =
            self.format_list_heading(language.select_translation("Slipped", "期日の延期"), slips.len());
        let headers = language.select_translation(["Was due", "Due", "Days"], ["変更前", "期日", "日数"]);
        let rows = slips.iter().map(|slip| {
            let cells = vec![
                language.format_date(slip.old_due_date),
                language.format_optional_date(slip.task.rollup.due_date),
                render_late_highlight(format!("+{}", slip.slip_days)),
            ];
            (slip.task, cells)
        });
        self.render_issue_list(&heading, &headers, rows)
    }

    fn render_overdue_list(&self) -> String {
        let language = self.language;
        let tasks = &self.issue_selection.overdue_tasks;
        let heading =
            self.format_list_heading(language.select_translation("Overdue", "期日超過"), tasks.len());
        let headers = language.select_translation(["Done", "Due", "Days over"], ["進捗", "期日", "超過日数"]);
        let rows = tasks.iter().map(|&(task, overdue_days)| {
            let cells = vec![
                format!("{}%", task.get_percent_done()),
                language.format_optional_date(task.rollup.due_date),
                render_late_highlight(overdue_days),
            ];
            (task, cells)
        });
        self.render_issue_list(&heading, &headers, rows)
    }

    fn render_due_date_removed_list(&self) -> String {
        let language = self.language;
        let tasks = &self.baseline.due_date_removed;
        let heading = self
            .format_list_heading(language.select_translation("Due date removed", "期日の削除"), tasks.len());
        let rows =
            tasks.iter().map(|&task| (task, vec![language.format_optional_date(task.rollup.due_date)]));
        self.render_issue_list(&heading, &[language.select_translation("Was due", "変更前")], rows)
    }

    fn render_estimate_list(&self, title: &str, tasks: &[&Task]) -> String {
        let mut heading = self.format_list_heading(title, tasks.len());
        let public_tasks: Vec<&Task> =
            tasks.iter().copied().filter(|task| !self.disclosure.is_private(task)).collect();
        let total_hours = sum_estimated_hours(&public_tasks);
        if total_hours > 0.0 {
            heading += &format!(" ({} h)", format_number(total_hours));
        }
        let rows = tasks.iter().map(|&task| (task, vec![format_optional_number(task.estimated_hours)]));
        self.render_issue_list(&heading, &[self.language.select_translation("Hours", "予定工数")], rows)
    }

    fn format_list_heading(&self, title: &str, issue_count: usize) -> String {
        format!("{title}: {}", self.language.format_issue_count(issue_count))
    }

    /// Renders the first `MAX_LIST_ROWS` of `rows`. `value_headers` names the columns after the assignee.
    fn render_issue_list<'t>(
        &self,
        heading: &str,
        value_headers: &[&str],
        rows: impl ExactSizeIterator<Item = IssueRow<'t>>,
    ) -> String {
        let row_count = rows.len();
        if row_count == 0 {
            return String::new();
        }
        let mut row_markup = Vec::new();
        let mut withheld_tasks = Vec::new();
        for (task, values) in rows.take(MAX_LIST_ROWS) {
            if self.is_disclosed(task) {
                let assignee = escape_html(task.get_assignee_name().unwrap_or("–"));
                let cells = [self.render_issue_label(task), assignee].into_iter().chain(values);
                row_markup.push(cells.map(render_html_cell).collect());
            } else {
                withheld_tasks.push(task);
            }
        }
        // Their sort position would disclose their dates or hours, so they come last, sorted by id.
        withheld_tasks.sort_indirectly_by_key(|task| task.id);
        let empty_cells = render_html_cell("–").repeat(value_headers.len() + 1);
        for task in withheld_tasks {
            row_markup.push(render_html_cell(self.render_issue_label(task)) + &empty_cells);
        }
        let headers = [&["", self.language.select_translation("Assignee", "担当者")], value_headers].concat();
        let table = render_table("", &headers, row_markup.into_iter());
        let omission_note = self.render_omitted_count(row_count.saturating_sub(MAX_LIST_ROWS));
        format!("<div class=\"keep\"><h3>{heading}</h3>\n{table}{omission_note}</div>\n")
    }
}
