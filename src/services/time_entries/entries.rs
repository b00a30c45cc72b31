//! Creates, corrects and deletes time entries, singly or as a batch.

use super::probe::probe_entries;
pub use super::validation::TimeEntryRequest;
use super::validation::{ValidatedTimeEntry, require_edit_permission, resolve_and_validate_entry};
use super::warnings::{build_warnings, predict_warnings};
use crate::redmine::field_diff::FieldDiff;
use crate::redmine::model::format_custom_values;
use crate::redmine::time_entries::{self, TimeEntry};
use crate::redmine::{RedmineClient, custom_fields};
use crate::services::batch::{WriteBatch, WriteResult, execute_batch};
use crate::services::change_set::{ExecutionMode, ValidationErrors};
use crate::services::custom_fields::LabelResolver;
use crate::util::error::Result;

pub struct PreviewedEntry {
    /// `None` for a new entry.
    pub id: Option<u64>,
    pub diffs: Vec<FieldDiff>,
    pub warnings: Vec<String>,
}

pub struct LoggedEntry {
    pub entry: TimeEntry,
    /// Empty for a new entry.
    pub diffs: Vec<FieldDiff>,
    pub unverified: Vec<String>,
    pub warnings: Vec<String>,
}

pub enum EntryOutcome {
    Preview(PreviewedEntry),
    Logged(Box<LoggedEntry>),
}

pub struct BatchResult {
    /// The hours of all requested entries, whether or not they were stored.
    pub total_hours: f64,
    pub outcome: BatchOutcome,
}

/// One item for each request.
pub enum BatchOutcome {
    Preview(Vec<PreviewedEntry>),
    Logged(Vec<WriteResult<LoggedEntry>>),
}

pub fn create_or_update_entry(
    redmine: RedmineClient,
    request: &TimeEntryRequest,
    mode: ExecutionMode,
) -> Result<EntryOutcome> {
    let entry = resolve_and_validate_entry(redmine, request, mode)?;
    Ok(match mode {
        ExecutionMode::Preview => EntryOutcome::Preview(preview_entries(redmine, &[entry])?.remove(0)),
        ExecutionMode::Write => EntryOutcome::Logged(Box::new(save_entry(redmine, &entry)?)),
    })
}

/// Validates all `requests` before the first write. An error means that nothing was written.
pub fn create_or_update_entries(
    redmine: RedmineClient,
    requests: &[TimeEntryRequest],
    mode: ExecutionMode,
) -> Result<BatchResult> {
    // A write also runs the validations of a preview, so that it rarely fails midway.
    let results = redmine.map_concurrently(requests, |request| {
        Ok(resolve_and_validate_entry(redmine, request, ExecutionMode::Preview))
    })?;
    let entries = require_all_valid(results)?;
    let total_hours = entries.iter().filter_map(ValidatedTimeEntry::get_resulting_hours).sum();
    if mode == ExecutionMode::Preview {
        return Ok(BatchResult {
            total_hours,
            outcome: BatchOutcome::Preview(preview_entries(redmine, &entries)?),
        });
    }
    // A single entry cannot be stored partially.
    if entries.len() > 1 {
        require_all_valid(probe_entries(redmine, &entries)?)?;
    }
    let results = execute_batch(redmine, &mut TimeEntryBatch(entries));
    Ok(BatchResult { total_hours, outcome: BatchOutcome::Logged(results) })
}

/// Returns the entry before its deletion.
pub fn delete_entry(redmine: RedmineClient, id: u64, mode: ExecutionMode) -> Result<TimeEntry> {
    let entry = resolve_entry_labels(redmine, time_entries::fetch_time_entry(redmine, id)?);
    require_edit_permission(redmine, &entry)?;
    if mode == ExecutionMode::Write {
        time_entries::delete_time_entry(redmine, id)?;
    }
    Ok(entry)
}

/// Identifies an entry of a batch in errors and warnings.
pub fn format_entry_label(index: usize) -> String {
    format!("entries[{index}]")
}

struct TimeEntryBatch(Vec<ValidatedTimeEntry>);

impl WriteBatch for TimeEntryBatch {
    type Output = LoggedEntry;

    const PROGRESS_MESSAGE: &'static str = "Logging time";

    fn count_writes(&self) -> usize {
        self.0.len()
    }

    fn execute_write(
        &mut self,
        redmine: RedmineClient,
        index: usize,
        _: &[WriteResult<LoggedEntry>],
    ) -> Result<Option<LoggedEntry>> {
        save_entry(redmine, &self.0[index]).map(Some)
    }
}

fn require_all_valid<T>(results: Vec<Result<T>>) -> Result<Vec<T>> {
    let mut errors = ValidationErrors::default();
    let mut values = Vec::new();
    for (index, result) in results.into_iter().enumerate() {
        values.extend(errors.collect_error(&format_entry_label(index), result));
    }
    errors.into_result()?;
    Ok(values)
}

fn preview_entries(redmine: RedmineClient, entries: &[ValidatedTimeEntry]) -> Result<Vec<PreviewedEntry>> {
    let previews = entries.iter().zip(predict_warnings(redmine, entries)?).map(|(entry, warnings)| {
        PreviewedEntry { id: entry.get_existing_id(), diffs: entry.list_differences(), warnings }
    });
    Ok(previews.collect())
}

fn save_entry(redmine: RedmineClient, validated: &ValidatedTimeEntry) -> Result<LoggedEntry> {
    let result = match &validated.existing {
        Some(existing) => time_entries::update_time_entry(redmine, existing, &validated.change),
        None => time_entries::create_time_entry(redmine, &validated.change),
    };
    let saved = match result {
        // Redmine requires an activity unless one is the default.
        Err(error) if error.code == 422 && validated.change.activity.is_none() => {
            return Err(error.add_detail("activities", &validated.activities));
        }
        result => result?,
    };
    let entry = resolve_entry_labels(redmine, saved.entry);
    // The entry is stored, so a failure to fetch the other entries must not be reported as a failure to write.
    let same_day_entries = saved.existing_entries.unwrap_or_else(|| {
        time_entries::fetch_user_entries_on_date(redmine, Some(entry.user.id), Some(entry.spent_on))
            .unwrap_or_default()
    });
    Ok(LoggedEntry {
        diffs: if validated.existing.is_some() { validated.list_differences() } else { vec![] },
        unverified: saved.unverified,
        warnings: build_warnings(&entry, &same_day_entries, validated.today),
        entry,
    })
}

/// Replaces the ids in custom values with names.
fn resolve_entry_labels(redmine: RedmineClient, mut entry: TimeEntry) -> TimeEntry {
    for field in &mut entry.custom_fields {
        if format_custom_values(&field.value).iter().any(|text| text.parse::<u64>().is_ok()) {
            let definition =
                custom_fields::fetch_time_entry_field_definition(redmine, field.id).unwrap_or_default();
            let mut resolver = LabelResolver::from_definition(redmine, field.id, definition);
            field.value = resolver.resolve_labels(field.id, &field.value, entry.project.id, None);
        }
    }
    entry
}
