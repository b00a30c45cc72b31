//! The notes and field changes of issues. Journals cost one request for each issue, so they are cached.

use std::sync::Arc;
use std::time::Instant;

use serde_json::json;

use super::reads::fetch_issue;
use crate::redmine::compare::AttributeUpdates;
use crate::redmine::fields::DESCRIPTION;
use crate::redmine::http::HttpRequest;
use crate::redmine::model::{Issue, Journal};
use crate::redmine::write::{Idempotency, WriteOperation};
use crate::redmine::{Method, RedmineClient};
use crate::util::error::{ErrorCategory, Result, ignore_access_denied_or_not_found};

/// Returns each of `rows` that is still visible, with its journals. Notes and descriptions are removed from
/// the issues that are fetched. An issue that was never edited needs no request.
pub fn fetch_issues_with_change_history(redmine: RedmineClient, rows: Vec<Issue>) -> Result<Vec<Arc<Issue>>> {
    let (unedited, edited): (Vec<Issue>, Vec<Issue>) =
        rows.into_iter().partition(|row| row.updated_on <= row.created_on);
    let mut issues: Vec<Arc<Issue>> = unedited.into_iter().map(Arc::new).collect();
    issues.extend(fetch_issue_histories_including_unedited(redmine, edited)?);
    Ok(issues)
}

/// Like `fetch_issues_with_change_history`, but also fetches issues that were never edited, whose journals can only record relations.
pub fn fetch_issue_histories_including_unedited(
    redmine: RedmineClient,
    rows: Vec<Issue>,
) -> Result<Vec<Arc<Issue>>> {
    let total_count = rows.len();
    let mut issues = Vec::new();
    let mut uncached_rows = Vec::new();
    for row in rows {
        match redmine.caches.journals.find_unchanged_issue(&row) {
            Some(issue) => issues.push(issue),
            None => uncached_rows.push(row),
        }
    }

    let steps = redmine.call.track_steps(uncached_rows.len(), Instant::now(), "Reading issues' history");
    let fetched_issues = redmine.map_concurrently(&uncached_rows, |row| {
        if let Some(required_time) = steps.predict_resumable_overrun() {
            return Err(ErrorCategory::Timeout.build_error(format!(
                "The history of {} of {total_count} issues has been read. The rest takes about {} s, which exceeds \
                 the call's timeout. Call again: it goes on from there.",
                issues.len() + steps.get_completed_count(),
                required_time.as_secs()
            )));
        }
        let issue = fetch_and_cache_issue_history(redmine, row)?;
        steps.complete_step();
        Ok(issue)
    })?;
    issues.extend(fetched_issues.into_iter().flatten());
    Ok(issues)
}

fn fetch_and_cache_issue_history(redmine: RedmineClient, row: &Issue) -> Result<Option<Arc<Issue>>> {
    let Some(mut issue) = ignore_access_denied_or_not_found(fetch_issue(redmine, row.id, "journals"))? else {
        return Ok(None);
    };
    issue.relations = row.relations.clone();
    strip_notes_and_description(&mut issue);
    Ok(Some(redmine.caches.journals.insert_issue(issue)))
}

fn strip_notes_and_description(issue: &mut Issue) {
    issue.description = String::new();
    for journal in &mut issue.journals {
        journal.notes = String::new();
        journal.details.retain(|detail| detail.name != DESCRIPTION.key);
    }
}

pub fn fetch_issue_and_note(redmine: RedmineClient, issue_id: u64, note_id: u64) -> Result<(Issue, Journal)> {
    let issue = fetch_issue(redmine, issue_id, "journals")?;
    match issue.journals.iter().find(|journal| journal.id == note_id && journal.has_note()).cloned() {
        Some(note) => Ok((issue, note)),
        None => Err(ErrorCategory::NotFound
            .build_error(format!("Issue #{issue_id} has no note with the id {note_id} that you may see."))),
    }
}

pub struct NoteUpdate {
    pub text: String,
    /// `None` keeps the current value.
    pub is_private: Option<bool>,
}

impl NoteUpdate {
    /// Returns the new `private_notes` value if it differs from that of `original`.
    pub fn get_privacy_change(&self, original: &Journal) -> Option<bool> {
        self.is_private.filter(|&is_private| is_private != original.private_notes)
    }
}

/// Returns the note as it is stored.
pub fn update_note(
    redmine: RedmineClient,
    issue_id: u64,
    original: &Journal,
    update: &NoteUpdate,
) -> Result<Journal> {
    let attributes = AttributeUpdates::<Journal>::new()
        .with_attribute("notes", Some(update.text.as_str()), |note| note.notes.as_str().into())
        .with_attribute("private_notes", update.get_privacy_change(original), |note| {
            note.private_notes.into()
        });
    let body = json!({"journal": attributes.build_request_body()});
    let request = HttpRequest::from_json(Method::PUT, format!("/journals/{}.json", original.id), &body);
    let write = WriteOperation::new(request, Idempotency::Idempotent, redmine.get_tool_hints().issue);
    redmine.execute_write(write, |response| {
        let (_, stored) = fetch_issue_and_note(redmine, issue_id, original.id)?;
        match response {
            Some(_) => Ok(Some(stored)),
            None => attributes.verify_unacknowledged_write(Some(original), stored),
        }
    })
}
