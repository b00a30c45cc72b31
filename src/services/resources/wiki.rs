//! Writes a wiki page without overwriting text that the caller has not read.

use crate::redmine::attachments::{self, LocalFile};
use crate::redmine::wiki::{self, WikiChange, WikiPage, normalize_and_validate_title};
use crate::redmine::{RedmineClient, permissions, projects};
use crate::services::change_set::ExecutionMode;
use crate::util::error::{ErrorCategory, Result};
use crate::util::text::edits::{TextEdit, apply_edits};
use crate::util::text::truncation_check::TruncationLimits;

pub struct WikiPageRequest<'a> {
    pub title: &'a str,
    pub text: Option<&'a str>,
    pub edits: &'a [TextEdit],
    /// The version that the caller read.
    pub version: Option<u64>,
    pub parent: Option<&'a str>,
    pub comments: Option<&'a str>,
    pub files: &'a [LocalFile],
    /// Present if the caller reads long pages in chunks.
    pub truncation: Option<TruncationLimits>,
}

/// A write that has passed validation.
pub struct ValidatedWikiChange<'a> {
    project_id: u64,
    pub title: String,
    pub stored_page: Option<WikiPage>,
    pub text: String,
    pub parent: Option<String>,
    request: &'a WikiPageRequest<'a>,
}

pub fn fetch_and_validate_page_change<'a>(
    redmine: RedmineClient,
    project_id: u64,
    request: &'a WikiPageRequest,
    mode: ExecutionMode,
) -> Result<ValidatedWikiChange<'a>> {
    projects::require_writable_project(redmine, project_id, "wiki")?;
    let title = normalize_and_validate_title(request.title)?;
    let can_create = request.text.is_some() && request.version.is_none_or(|version| version == 0);
    let stored_page = match wiki::fetch_wiki_page(redmine, project_id, &title, None) {
        Err(error) if error.code == 404 && can_create => None,
        result => Some(result?),
    };
    let text = match &stored_page {
        Some(page) => validate_and_revise_text(page, request)?,
        None => request.text.unwrap_or_default().to_owned(),
    };
    // The parent is fetched for its stored title, and because Redmine reports a missing one only as "invalid".
    let parent = match request.parent {
        Some(title) => Some(
            wiki::fetch_wiki_page(redmine, project_id, &normalize_and_validate_title(title)?, None)?.title,
        ),
        None => None,
    };
    if mode == ExecutionMode::Preview {
        permissions::require_permission(redmine, project_id, "edit_wiki_pages")?;
    }
    // Redmine would store the text and drop the new parent.
    if let Some(page) = &stored_page
        && parent.is_some()
        && parent.as_ref() != page.parent.as_ref().map(|stored_parent| &stored_parent.title)
    {
        permissions::require_permission(redmine, project_id, "rename_wiki_pages")?;
    }
    let title = stored_page.as_ref().map_or(title, |page| page.title.clone());
    Ok(ValidatedWikiChange { project_id, title, stored_page, text, parent, request })
}

impl ValidatedWikiChange<'_> {
    pub fn save_page(&self, redmine: RedmineClient) -> Result<WikiPage> {
        let change = WikiChange {
            text: &self.text,
            parent: self.parent.as_deref(),
            comments: self.request.comments,
            uploads: attachments::upload_files(redmine, self.request.files)?,
        };
        wiki::save_wiki_page(redmine, self.project_id, &self.title, self.stored_page.as_ref(), &change)
    }
}

fn validate_and_revise_text(page: &WikiPage, request: &WikiPageRequest) -> Result<String> {
    if let Some(version) = request.version
        && version != page.version
    {
        let message = format!(
            "The page is now at version {}, but `version` is {version}, so nothing was written. Read it again.",
            page.version
        );
        return Err(ErrorCategory::Conflict.build_error(message).add_detail("version", page.version));
    }
    match request.text {
        None => apply_edits(&page.text, request.edits),
        Some(text) if request.version.is_some() => {
            if let Some(limits) = request.truncation {
                limits.require_untruncated_text("The page", &page.text, text)?;
            }
            Ok(text.to_owned())
        }
        Some(_) => Err(ErrorCategory::Conflict.build_error(format!(
            "\"{}\" exists. Read it and give its `version` to replace the text, or use `edits`.",
            page.title
        ))),
    }
}
