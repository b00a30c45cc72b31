//! Saves a report as a local file or as an attachment.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use crate::config::Settings;
use crate::redmine::attachments::{LocalFile, UploadContent};
use crate::redmine::{RedmineClient, issues};
use crate::services::change_set::ExecutionMode;
use crate::services::change_set::update::{UpdateBatch, UpdateIssueRequest};
use crate::util::error::{ErrorCategory, Result};
use crate::util::files::{build_io_error_mapper, format_path};

/// Creates the output file, given the default filename. The front end supplies it, because the permitted directories
/// depend on the interface.
type FileCreator<'a> = Box<dyn Fn(&str) -> Result<(PathBuf, File)> + 'a>;

pub enum ReportDestination<'a> {
    File { create_file: FileCreator<'a> },
    Attachment { issue_id: u64 },
}

impl ReportDestination<'_> {
    /// The project whose members can read the report. `None` for a local file.
    pub(super) fn fetch_audience_project_id(&self, redmine: RedmineClient) -> Result<Option<u64>> {
        match *self {
            Self::File { .. } => Ok(None),
            Self::Attachment { issue_id } => Ok(Some(issues::fetch_issue(redmine, issue_id, "")?.project.id)),
        }
    }

    /// Returns the path of a local file.
    pub(super) fn save_html(
        &self,
        redmine: RedmineClient,
        settings: &Settings,
        filename: &str,
        html: &str,
    ) -> Result<Option<String>> {
        match self {
            Self::File { create_file } => write_report_file(create_file, filename, html).map(Some),
            Self::Attachment { issue_id } => {
                attach_report(redmine, settings, *issue_id, filename, html).map(|()| None)
            }
        }
    }
}

fn write_report_file(create_file: &FileCreator, filename: &str, html: &str) -> Result<String> {
    let (path, mut file) = create_file(filename)?;
    if let Err(error) = file.write_all(html.as_bytes()) {
        // A truncated file could be mistaken for a complete report.
        let _ = std::fs::remove_file(&path);
        return Err(build_io_error_mapper("write the report")(error));
    }
    Ok(format_path(&path))
}

fn attach_report(
    redmine: RedmineClient,
    settings: &Settings,
    issue_id: u64,
    filename: &str,
    html: &str,
) -> Result<()> {
    let files = [LocalFile {
        name: filename.to_owned(),
        size: html.len() as u64,
        content: UploadContent::InMemory(html.into()),
    }];
    let updates = UpdateBatch {
        requests: [(issue_id, UpdateIssueRequest { files: &files, ..UpdateIssueRequest::default() })].into(),
        shift_days: None,
    };
    let applied = updates
        .build_change_set(redmine, settings)?
        .validate_steps(redmine, ExecutionMode::Write)?
        .apply_steps(redmine)?;
    let Some(result) = applied.steps.into_iter().find_map(|(_, result)| result) else {
        return Err(ErrorCategory::Timeout
            .build_error(format!("The call ended before the report was attached to issue #{issue_id}.")));
    };
    result?.comparison.require_complete(&format!("issue #{issue_id}"))
}
