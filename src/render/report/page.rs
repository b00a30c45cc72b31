//! The page layout: header, sections and footnotes.

use super::html::{escape_html, format_number, render_muted_paragraph};
use super::model::StatusReport;

impl StatusReport<'_> {
    pub fn to_html(&self) -> String {
        let language = self.language;
        let today = self.get_report_date();
        let name = language.select_translation("Status report", "進捗報告");
        let report_date = language.format_date(today);
        let baseline_date = language.format_date(self.baseline.baseline_plan.today);
        let subtitle = language.select_translation(
            format!("{name} of {report_date}, compared with {baseline_date}"),
            format!("{name}　{report_date} 時点（基準日 {baseline_date}）"),
        );
        let summary = match self.summary {
            Some(text) => format!("<p class=\"summary\">{}</p>\n", escape_html(text.trim())),
            None => String::new(),
        };
        let (class, headline) = self.build_headline_class_and_text();
        let details = self.render_health_details().join(language.select_translation(" ", ""));
        format!(
            "<!DOCTYPE html>\n<html lang=\"{}\">\n<head>\n<meta charset=\"utf-8\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <meta name=\"viewport\" content=\"width=device-width\">\n<title>{title} – {name} {today}</title>\n<style>\n{}</style>\n</head>\n\
             <body>\n<h1>{title}</h1>\n{}<div class=\"verdict {class}\"><strong>{headline}</strong><p>{details}</p></div>\n{summary}{}{}\
             <footer>{}</footer>\n</body>\n</html>\n",
            language.select_translation("en", "ja"),
            include_str!("style.css"),
            render_muted_paragraph(subtitle),
            self.render_key_metrics(),
            self.render_sections(),
            self.render_footnotes(),
            title = escape_html(self.title),
        )
    }

    fn render_sections(&self) -> String {
        let sections = [
            ("What changed", "基準日からの変化", "", self.render_changes_section()),
            ("Milestones", "マイルストーン", "keep", self.render_milestones_section()),
            ("Schedule", "ガントチャート", "", self.render_gantt_section()),
            ("Burn-up (issues)", "バーンアップ（件数）", "keep", self.render_burn_up_section()),
            ("Earned value (hours)", "EVM（時間）", "keep", self.render_earned_value_section()),
            (
                "Workload (hours a week, of those available)",
                "負荷（週ごとの残作業時間 / 稼働可能時間）",
                "keep",
                self.render_workload_section(),
            ),
        ];
        let mut html = String::new();
        for (english, japanese, class, body) in sections {
            if !body.is_empty() {
                let heading = self.language.select_translation(english, japanese);
                html += &format!("<section class=\"{class}\">\n<h2>{heading}</h2>\n{body}</section>\n");
            }
        }
        html
    }

    fn render_footnotes(&self) -> String {
        let language = self.language;
        let mut notes = vec![
            language
                .select_translation(
                    "Days are working days. The forecast allows for links and for people's hours in this project. Earlier days are rebuilt \
                     from the issues' history, in which issues that were deleted or moved to another project leave no trace.",
                    "日数は営業日です。完了見込みは、先行関係とこのプロジェクト内の稼働時間を考慮しています。\
                     過去の値はチケットの履歴から復元したもので、削除されたチケットや、他のプロジェクトへ移動したチケットは含みません。",
                )
                .to_owned(),
        ];
        let progress = self.analysis.selection.compute_progress();
        if progress.unestimated_count > 0 {
            let issues = language.format_issue_count(progress.unestimated_count);
            let percent = format_number(progress.unestimated_percent);
            notes.push(language.select_translation(
                format!("Without an estimate: {issues}, making up {percent}% of progress, and in neither earned value nor workload."),
                format!("予定工数のないチケットが{issues}あります。進捗の{percent}%を占め、EVMと負荷には含みません。"),
            ));
        }
        let undated_tasks =
            self.iter_public_work_items().filter(|task| task.get_span_with_due_date().is_none());
        let undated_hours: f64 = undated_tasks.filter_map(|task| task.estimated_hours).sum();
        if undated_hours > 0.0 {
            let hours = format_number(undated_hours);
            notes.push(language.select_translation(
                format!("{hours} h have no due date, so they are in neither the planned value nor the divisor of SPI."),
                format!("期日のない{hours}時間は、計画値（PV）とSPIの分母に含みません。"),
            ));
        }
        if self.caveats.uncertain_issue_count > 0 {
            let issues = language.format_issue_count(self.caveats.uncertain_issue_count);
            notes.push(language.select_translation(
                format!(
                    "The earlier dates of {issues} are not certain, since Redmine does not record every move."
                ),
                format!(
                    "{issues}のチケットは履歴に残らない変更の可能性があり、過去の日付が確実ではありません。"
                ),
            ));
        }
        let conditional_notes = [
            (
                self.analysis.selection.iter_tasks().any(|task| self.disclosure.is_private(task)),
                "Private issues are shown only by number. They are left out of hours, the Gantt chart, earned value and workload.",
                "非公開チケットは番号のみ表示し、工数・ガントチャート・EVM・負荷には含みません。",
            ),
            (
                self.analysis.selection.iter_tasks().any(|task| self.disclosure.is_in_other_project(task)),
                "Issues of other projects are shown only by number. They are left out of the Gantt chart and workload.",
                "他のプロジェクトのチケットは番号のみ表示し、ガントチャート・負荷には含みません。",
            ),
            (
                self.caveats.has_hidden_issues,
                "The author may not see all issues, so the figures cover only a part.",
                "作成者が閲覧できないチケットは含みません。",
            ),
            (
                self.caveats.is_holiday_data_missing,
                "The company's holidays could not be read.",
                "会社の休日を読み込めませんでした。",
            ),
        ];
        for (is_applicable, english, japanese) in conditional_notes {
            if is_applicable {
                notes.push(language.select_translation(english, japanese).to_owned());
            }
        }
        notes.iter().map(|note| format!("<p>{note}</p>")).collect()
    }
}
