//! Creates, updates and deletes time entries.

use super::change::TimeEntryChange;
use super::reads::{fetch_time_entry, fetch_user_entries_on_date};
use crate::redmine::compare::build_concurrent_change_error;
use crate::redmine::http::HttpRequest;
use crate::redmine::model::{TimeEntry, get_optional_id};
use crate::redmine::write::{Idempotency, WriteOperation, find_unique_match};
use crate::redmine::{Method, RedmineClient, RequestTarget};
use crate::util::error::{Result, ignore_access_denied_or_not_found};

pub struct SavedTimeEntry {
    pub entry: TimeEntry,
    pub unverified: Vec<String>,
    /// The user's entries on the same date, if they were fetched before the write.
    pub existing_entries: Option<Vec<TimeEntry>>,
}

/// `change.spent_on` must be set.
pub fn create_time_entry(redmine: RedmineClient, change: &TimeEntryChange) -> Result<SavedTimeEntry> {
    // Redmine has no filter on id or creation time, so the watermark comes from the entries on that date.
    let user_id = get_optional_id(&change.user);
    let existing_entries = fetch_user_entries_on_date(redmine, user_id, change.spent_on)?;
    let watermark = existing_entries.iter().map(|entry| entry.id).max().unwrap_or(0);

    let request = HttpRequest::from_json(Method::POST, "/time_entries.json", &change.build_request_body());
    let write =
        WriteOperation::new(request, Idempotency::NonIdempotent, redmine.get_tool_hints().time_entries);
    let entry = redmine.execute_write(write, |response| {
        // The response contains the entry as it was saved, regardless of later changes.
        if let Some(response) = response
            && let Ok(entry) = response.parse_json_field("time_entry")
        {
            return Ok(Some(entry));
        }
        let entries = fetch_user_entries_on_date(redmine, user_id, change.spent_on)?;
        Ok(find_unique_match(
            entries.into_iter().filter(|entry| entry.id > watermark && change.matches_created_entry(entry)),
        ))
    })?;
    Ok(SavedTimeEntry {
        existing_entries: Some(existing_entries),
        ..verify_saved_entry(change, None, entry)?
    })
}

pub fn update_time_entry(
    redmine: RedmineClient,
    original: &TimeEntry,
    change: &TimeEntryChange,
) -> Result<SavedTimeEntry> {
    let path = format!("/time_entries/{}.json", original.id);
    let request = HttpRequest::from_json(Method::PUT, path, &change.build_request_body());
    let write = WriteOperation::new(request, Idempotency::Idempotent, redmine.get_tool_hints().time_entries);
    let entry = redmine.execute_write(write, |response| {
        let stored = fetch_time_entry(redmine, original.id)?;
        if response.is_some() || change.compare_with_stored(None, &stored).is_complete() {
            Ok(Some(stored))
        } else if stored == *original {
            Ok(None)
        } else {
            Err(build_concurrent_change_error())
        }
    })?;
    verify_saved_entry(change, Some(original), entry)
}

pub fn delete_time_entry(redmine: RedmineClient, id: u64) -> Result<()> {
    let request = HttpRequest::new(Method::DELETE, RequestTarget::new(format!("/time_entries/{id}.json")));
    let write = WriteOperation::new(request, Idempotency::Idempotent, redmine.get_tool_hints().time_entries);
    redmine.execute_write(write, |_| {
        let is_deleted = ignore_access_denied_or_not_found(fetch_time_entry(redmine, id))?.is_none();
        Ok(is_deleted.then_some(()))
    })
}

fn verify_saved_entry(
    change: &TimeEntryChange,
    original: Option<&TimeEntry>,
    entry: TimeEntry,
) -> Result<SavedTimeEntry> {
    let comparison = change.compare_with_stored(original, &entry);
    let record_label = format!("time entry {} (correct it with entry_id; do not log it again)", entry.id);
    comparison.require_complete(&record_label).map_err(|error| error.add_detail("id", entry.id))?;
    Ok(SavedTimeEntry { entry, unverified: comparison.unverified, existing_entries: None })
}
