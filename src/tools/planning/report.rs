//! `save_report`.

use jiff::civil::Date;
use serde::Serialize;

use super::baseline_output::HistoryCaveatsOutput;
use super::missing_data::MissingDataOutput;
use super::rows::omit_zero_count;
use crate::redmine::name_resolution::NameOrId;
use crate::render::report::ReportLanguage;
use crate::services::analysis::report::{self, ReportDestination, ReportRequest};
use crate::services::project_data::TaskFilterInput;
use crate::tools::ToolContext;
use crate::tools::framework::argument_types::{FreeText, TrimmedString};
use crate::tools::framework::arguments::{arguments, choices};
use crate::tools::framework::files::{create_output_file, resolve_permitted_path};
use crate::tools::framework::output::ToolOutput;
use crate::util::error::{Result, build_usage_error, build_validation_error};
use crate::util::files::expand_home_directory;

choices! {
    impl ReportLanguage { English = "en" | "english", Japanese = "ja" | "jp" | "japanese" | "日本語" }
}

arguments! {
    struct SaveReportArguments {
        project_id | id: NameOrId,
        /// Default a week ago
        baseline: Option<Date>,
        today: Option<Date>,
        language: Option<ReportLanguage>,
        /// The author's own words, as plain text
        summary: Option<FreeText>,
        /// A new .html file or a directory
        save_to: Option<TrimmedString>,
        /// An issue
        attach_to: Option<u64>,
        ..task_filter: TaskFilterInput,
    }
}

#[derive(Serialize)]
struct SaveReportOutput<'a> {
    path: Option<String>,
    attached_to: Option<u64>,
    filename: &'a str,
    url: Option<String>,
    bytes: usize,
    verdict: String,
    baseline: Date,
    private_issues_unnamed: Option<usize>,
    other_project_issues_unnamed: Option<usize>,
    past: Option<HistoryCaveatsOutput<'a>>,
    unavailable: MissingDataOutput<'a>,
}

pub fn save_report(context: ToolContext, args: &SaveReportArguments) -> Result<ToolOutput> {
    let ToolContext { redmine, settings, .. } = context;
    let request = ReportRequest {
        project: &args.project_id,
        task_filter: &args.task_filter,
        today: args.today,
        baseline: args.baseline,
        language: args.language,
        summary: args.summary.as_deref(),
        destination: resolve_report_destination(context, args)?,
    };
    let report = report::save_report(redmine, settings, &request)?;
    Ok(ToolOutput::serialize_pruned(SaveReportOutput {
        filename: if report.path.is_some() { "" } else { &report.filename },
        path: report.path,
        attached_to: args.attach_to,
        url: args.attach_to.map(|id| redmine.build_url(format_args!("/issues/{id}"))),
        bytes: report.byte_count,
        verdict: report.headline,
        baseline: report.baseline_date,
        private_issues_unnamed: omit_zero_count(report.private_issue_count),
        other_project_issues_unnamed: omit_zero_count(report.other_project_issue_count),
        past: match report.uncertain_ids.as_slice() {
            [] => None,
            uncertain_ids => Some(HistoryCaveatsOutput::new(uncertain_ids)),
        },
        unavailable: MissingDataOutput::new(&report.missing_data)
            .with_actual_cost_visibility(&report.current_point),
    }))
}

fn resolve_report_destination<'a>(
    context: ToolContext<'a>,
    args: &SaveReportArguments,
) -> Result<ReportDestination<'a>> {
    match (&args.save_to, args.attach_to) {
        (Some(TrimmedString(save_to)), None) => {
            let output_path = resolve_output_path(context, save_to)?;
            Ok(ReportDestination::File {
                create_file: Box::new(move |filename| create_output_file(context, &output_path, filename)),
            })
        }
        (None, Some(issue_id)) => Ok(ReportDestination::Attachment { issue_id }),
        _ => Err(build_usage_error("Exactly one of `save_to` and `attach_to` is required.")),
    }
}

/// Returns `save_to` if it names a directory or an HTML file, and adds `.html` if it has no extension.
fn resolve_output_path(context: ToolContext, save_to: &str) -> Result<String> {
    let path = resolve_permitted_path(context.settings, context.call, &expand_home_directory(save_to))?;
    if path.is_dir() {
        return Ok(save_to.to_owned());
    }
    if save_to.ends_with(std::path::is_separator) {
        return Err(build_validation_error(format!(
            "`save_to` is \"{save_to}\", but that directory does not exist."
        )));
    }
    let Some(extension) = path.extension() else { return Ok(format!("{save_to}.html")) };
    if extension.eq_ignore_ascii_case("html") || extension.eq_ignore_ascii_case("htm") {
        return Ok(save_to.to_owned());
    }
    Err(build_validation_error(format!(
        "`save_to` is \"{save_to}\", but the report is HTML and cannot have the extension \".{}\". \
         Use .html or .htm, or an existing directory.",
        extension.display()
    )))
}
