//! Updates the text or privacy of an existing note.

use super::model::ExecutionMode;
use crate::redmine::journals::NoteUpdate;
use crate::redmine::model::{Issue, Journal, JournalDetail};
use crate::redmine::{RedmineClient, journals, permissions};
use crate::util::error::{Result, WriteState, build_validation_error};
use crate::util::text::are_texts_equivalent;
use crate::util::text::truncation_check::is_truncated_with_ellipsis;

/// The maximum size of the old text in the output, from which a caller can undo the update.
pub const MAX_RETURNED_NOTE_BYTES: usize = 6000;
const MAX_LISTED_CHANGES: usize = 10;

pub struct UpdateNoteRequest {
    pub issue_id: u64,
    pub note_id: u64,
    pub update: NoteUpdate,
    /// Confirms a new text that omits much of the old one.
    pub allows_shorter: bool,
}

/// Returns the issue and the note before the update.
pub fn update_note(
    redmine: RedmineClient,
    request: &UpdateNoteRequest,
    mode: ExecutionMode,
) -> Result<(Issue, Journal)> {
    let (issue, note) = journals::fetch_issue_and_note(redmine, request.issue_id, request.note_id)?;
    let project_id = issue.project.id;
    let is_author = note.user.id == redmine.fetch_current_user()?.id;
    permissions::require_any_permission(
        redmine,
        project_id,
        if is_author { &["edit_issue_notes", "edit_own_issue_notes"] } else { &["edit_issue_notes"] },
    )?;
    let privacy_change = request.update.get_privacy_change(&note);
    match privacy_change {
        Some(true) => {
            reject_journal_with_changes(&note)?;
            permissions::require_privacy_permission(redmine, project_id, "note", &["set_notes_private"])?;
        }
        Some(false) => permissions::require_permission(redmine, project_id, "set_notes_private")?,
        None => {}
    }
    if !request.allows_shorter {
        reject_truncated_note_text(&note, &request.update.text)?;
    }
    if mode == ExecutionMode::Write {
        let stored = journals::update_note(redmine, request.issue_id, &note, &request.update)?;
        if !are_texts_equivalent(&stored.notes, &request.update.text)
            || privacy_change.is_some_and(|expected| stored.private_notes != expected)
        {
            let message = format!(
                "Redmine accepted note_id={}, but the stored note differs from the request.",
                note.id
            );
            return Err(build_validation_error(message).set_write_state(WriteState::Partial));
        }
    }
    Ok((issue, note))
}

fn reject_truncated_note_text(note: &Journal, new_text: &str) -> Result<()> {
    if is_truncated_with_ellipsis(&note.notes, new_text) {
        return Err(build_validation_error(format!(
            "`notes` contains note_id={} as an output shortened it. Read the full note, or give allow_shorter=true.",
            note.id
        )));
    }
    if note.notes.len() > MAX_RETURNED_NOTE_BYTES && new_text.len() < note.notes.len() / 2 {
        return Err(build_validation_error(format!(
            "`notes` has {} bytes, so most of the {} bytes of note_id={} would be lost, and Redmine keeps no \
             earlier text. Give allow_shorter=true to confirm.",
            new_text.len(),
            note.notes.len(),
            note.id
        )));
    }
    Ok(())
}

/// Redmine hides a private journal entirely, and splits a note from its field changes only when it creates the journal.
fn reject_journal_with_changes(journal: &Journal) -> Result<()> {
    if journal.details.is_empty() {
        return Ok(());
    }
    let names: Vec<String> = journal.details.iter().take(MAX_LISTED_CHANGES).map(describe_change).collect();
    Err(build_validation_error(format!(
        "private_notes=true is refused for note_id={}, because its journal also records changes ({}). Redmine would \
         hide them with the note, so other users' history and baselines would be wrong. Nothing was written. \
         Replace this note's text instead, and add the confidential text as a new note with private_notes=true.",
        journal.id,
        names.join(", ")
    )))
}

fn describe_change(detail: &JournalDetail) -> String {
    match detail.property.as_str() {
        "attr" => detail.name.clone(),
        "cf" => format!("custom field {}", detail.name),
        property => property.to_owned(),
    }
}
