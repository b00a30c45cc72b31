//! The `update_issue` tool with `note_id`.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::ignored_arguments::{find_populated_clearable_fields, format_ignored_fields_notice};
use super::issue_output::FieldChangeOutput;
use super::update_arguments::UpdateIssueArguments;
use crate::redmine::field_value::FieldValue;
use crate::redmine::journals::NoteUpdate;
use crate::services::change_set::ExecutionMode;
use crate::services::change_set::notes::{self, UpdateNoteRequest};
use crate::tools::ToolContext;
use crate::tools::framework::argument_types::TrimmedString;
use crate::tools::framework::arguments::is_blank;
use crate::tools::framework::output::ToolOutput;
use crate::util::error::{Result, build_usage_error};
use crate::util::json::is_false;
use crate::util::text::{normalize_key, truncate_with_ellipsis};

const ALLOWED_ARGUMENTS: [&str; 7] =
    ["id", "note_id", "notes", "private_notes", "clear", "allow_shorter", "dry_run"];
/// Models send `false` for booleans that they do not mean to set, so that value must not publish a note.
const PRIVATE_NOTES_IGNORED_NOTICE: &str = "private_notes=false was ignored, and the note is still private. To publish it, add clear=[\"private_notes\"].";

#[derive(Serialize)]
struct NoteUpdateOutput {
    #[serde(skip_serializing_if = "is_false")]
    dry_run: bool,
    id: u64,
    note_id: u64,
    private: bool,
    changed: IndexMap<String, FieldChangeOutput>,
    ignored: String,
}

pub fn update_note(context: ToolContext, args: &UpdateIssueArguments, note_id: u64) -> Result<ToolOutput> {
    let request = build_request(args, note_id)?;
    let (issue, old_note) = notes::update_note(context.redmine, &request, args.mode)?;
    // The old text has a higher limit than other values, because Redmine keeps no copy of it.
    let text_change = FieldChangeOutput::Replaced {
        from: truncate_with_ellipsis(&old_note.notes, notes::MAX_RETURNED_NOTE_BYTES).into(),
        to: FieldValue::from(request.update.text).format_truncated_json(),
    };
    let mut changed = IndexMap::from([("notes".to_owned(), text_change)]);
    let is_private = request.update.is_private.unwrap_or(old_note.private_notes);
    if is_private != old_note.private_notes {
        changed.insert(
            "private_notes".to_owned(),
            FieldChangeOutput::Replaced { from: old_note.private_notes.into(), to: is_private.into() },
        );
    }
    let mut notices = Vec::new();
    if is_private && args.private_notes == Some(false) {
        notices.push(PRIVATE_NOTES_IGNORED_NOTICE.to_owned());
    }
    notices.extend(format_ignored_fields_notice(&find_populated_clearable_fields(
        &args.blank_arguments,
        &issue,
    )));
    Ok(ToolOutput::serialize_pruned(NoteUpdateOutput {
        dry_run: args.mode == ExecutionMode::Preview,
        id: request.issue_id,
        note_id,
        private: is_private,
        changed,
        ignored: notices.join(" "),
    }))
}

fn build_request(args: &UpdateIssueArguments, note_id: u64) -> Result<UpdateNoteRequest> {
    if let Some(issue_id) = args.id
        && let Some(text) = &args.values.notes
        && !has_other_changes(args)
    {
        let update = NoteUpdate { text: text.to_string(), is_private: parse_note_privacy(args)? };
        return Ok(UpdateNoteRequest { issue_id, note_id, update, allows_shorter: args.allow_shorter });
    }
    Err(build_usage_error("`note_id` takes `id` and the note's new text in `notes`, and no other change."))
}

fn has_other_changes(args: &UpdateIssueArguments) -> bool {
    let sets_other_argument = args
        .raw_arguments
        .0
        .iter()
        .any(|(name, value)| !ALLOWED_ARGUMENTS.contains(&name.as_str()) && !is_unset(value));
    let clears_field = args
        .values
        .clear
        .iter()
        .any(|TrimmedString(name)| normalize_key(name) != normalize_key("private_notes"));
    sets_other_argument || clears_field
}

fn is_unset(value: &Value) -> bool {
    is_blank(value) || *value == json!([]) || *value == json!({})
}

/// Returns the note's new `private_notes` value, or `None` to keep the current one.
fn parse_note_privacy(args: &UpdateIssueArguments) -> Result<Option<bool>> {
    let publishes_note = !args.values.clear.is_empty();
    match (args.private_notes, publishes_note) {
        (Some(true), true) => {
            Err(build_usage_error("private_notes=true contradicts clear=[\"private_notes\"]. Give only one."))
        }
        (Some(true), false) => Ok(Some(true)),
        (_, true) => Ok(Some(false)),
        (_, false) => Ok(None),
    }
}
