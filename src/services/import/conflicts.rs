//! Refuses the rows that would publish an issue, change a closed one by accident, or revert a newer edit.

use jiff::civil::Time;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::cells;
use super::changes::{IssueImport, is_lossy_copy};
use super::columns::ColumnRole;
use super::table::MAX_QUOTED_BYTES;
use crate::redmine::field_value::FieldValue;
use crate::redmine::fields::{FieldUpdates, IS_PRIVATE};
use crate::redmine::model::{Issue, Journal, format_custom_values};
use crate::redmine::{RedmineClient, issues};
use crate::services::change_set::ValidationErrors;
use crate::services::change_set::precondition::DATE_FIELDS;
use crate::util::error::{ErrorCategory, Result, build_validation_error};
use crate::util::sort::IndirectSort;
use crate::util::text::truncate_with_ellipsis;

/// The range of UTC offsets, and the step between them.
const UTC_OFFSET_MINUTES: std::ops::RangeInclusive<i64> = -12 * 60..=14 * 60;
const UTC_OFFSET_STEP_MINUTES: i64 = 15;

/// A row that would change its issue, and that says when the issue was last updated.
struct DatedRow<'a> {
    index: usize,
    issue_id: u64,
    cell: &'a str,
    changes: FieldUpdates,
}

impl IssueImport<'_> {
    pub fn fetch_row_conflicts(&self, redmine: RedmineClient) -> Result<ValidationErrors> {
        let updated_column = self.table.find_column(ColumnRole::Updated);
        let is_lossy_export = self.is_lossy_export();
        let mut errors = ValidationErrors::default();
        let mut dated_rows = Vec::new();
        for (index, item) in self.table.items.iter().enumerate() {
            let Some(issue) = self.find_existing_issue(index) else { continue };
            if !self.has_changes(index, issue) {
                continue;
            }
            let changes = self.compute_changed_fields(index, issue);
            let id = issue.id;
            let message = if changes.get_value(&IS_PRIVATE) == Some(&FieldValue::Boolean(false)) {
                format!(
                    "#{id} is private, and an import makes no issue public. Empty the row's Private cell, or change the issue itself."
                )
            } else if issue.is_closed() && !item.has_explicit_id {
                format!(
                    "The row matches #{id}, which is {}. To change that issue, give the row its id; to create another, change the subject.",
                    issue.status.name
                )
            } else if is_lossy_export
                && list_text_pairs(&changes, issue)
                    .iter()
                    .any(|(cell, stored)| cell.contains('?') && !stored.is_ascii())
            {
                format!(
                    "The table's encoding has replaced characters with \"?\", which would be written to #{id}. Export it as UTF-8."
                )
            } else {
                let cell = updated_column.map_or("", |column| item.row.get_cell(column));
                if !cell.is_empty() {
                    dated_rows.push(DatedRow { index, issue_id: id, cell, changes });
                }
                continue;
            };
            errors.add_error(self.format_row_label(index), ErrorCategory::Conflict.build_error(message));
        }
        let results = redmine.map_concurrently(&dated_rows, |row| Ok(self.reject_stale_row(redmine, row)))?;
        for (row, result) in dated_rows.iter().zip(results) {
            errors.collect_error(&self.format_row_label(row.index), result);
        }
        Ok(errors)
    }

    /// Whether some cell shows that the table has `?` for characters that its encoding lacks.
    fn is_lossy_export(&self) -> bool {
        self.table.items.iter().any(|item| {
            item.find_issue(&self.existing_issues).is_some_and(|issue| {
                list_text_pairs(&item.updates, issue).iter().any(|(cell, stored)| {
                    is_lossy_copy(cell, stored) || (cell.contains("??") && !stored.contains("??"))
                })
            })
        })
    }

    fn reject_stale_row(&self, redmine: RedmineClient, row: &DatedRow) -> Result<()> {
        let candidates = parse_updated_cell(row.cell);
        if candidates.is_empty() {
            return Err(build_validation_error(format!(
                "The Updated cell \"{}\" is not a date and time. Correct it, or set that column to ignore in `columns`.",
                truncate_with_ellipsis(row.cell, MAX_QUOTED_BYTES)
            )));
        }
        let issue = issues::fetch_issue(redmine, row.issue_id, "journals")?;
        // If the order of year, month and day is ambiguous, the candidate that matches the issue's history is the true one.
        let candidate =
            candidates.iter().find(|candidate| candidate.find_first_later_journal(&issue).is_some());
        let history = RowHistory {
            issue: &issue,
            updated: *candidate.unwrap_or(&candidates[0]),
            changes: &row.changes,
            new_predecessor_ids: self
                .list_new_predecessors(row.index)
                .iter()
                .map(|predecessor| self.table.get_task_id(predecessor.issue))
                .collect(),
            current_user_id: redmine.fetch_current_user()?.id,
            has_id: self.table.items[row.index].has_explicit_id,
        };
        if !history.is_conflict() {
            return Ok(());
        }
        Err(ErrorCategory::Conflict.build_error(format!(
            "#{} was changed after this row (Updated is \"{}\"). Export it again, or empty that cell to overwrite the issue.",
            issue.id,
            truncate_with_ellipsis(row.cell, MAX_QUOTED_BYTES)
        )))
    }
}

/// Each text in `values`, with the text that `issue` has in that field.
fn list_text_pairs(values: &FieldUpdates, issue: &Issue) -> Vec<(String, String)> {
    let mut pairs = Vec::new();
    for (field, value) in &values.standard_fields {
        if let (FieldValue::Text(text), FieldValue::Text(stored)) = (value, (field.get_value)(issue)) {
            pairs.push((text.clone(), stored));
        }
    }
    for (field, value) in &values.custom_fields {
        if let Some(stored) = issue.get_custom_value(field.id) {
            pairs.push((format_custom_values(value).concat(), format_custom_values(&stored.value).concat()));
        }
    }
    pairs
}

/// An Updated cell. An export has it in the exporting account's time zone, which is not known, and without seconds.
#[derive(Clone, Copy)]
struct UpdatedCell {
    /// The cell's local time, read as if it were UTC.
    local_time: Timestamp,
    has_time_of_day: bool,
}

impl UpdatedCell {
    /// Whether the cell shows `time` in some time zone.
    fn matches_time(self, time: Option<Timestamp>) -> bool {
        let Some(time) = time else { return false };
        let offset_minutes = self.local_time.as_second() / 60 - time.as_second() / 60;
        self.has_time_of_day
            && UTC_OFFSET_MINUTES.contains(&offset_minutes)
            && offset_minutes % UTC_OFFSET_STEP_MINUTES == 0
    }

    /// The index of the first journal after the earliest event that the cell can show. `None` if it shows no event.
    fn find_first_later_journal(self, issue: &Issue) -> Option<usize> {
        if self.matches_time(issue.created_on) {
            return Some(0);
        }
        match issue.journals.iter().position(|journal| self.matches_time(journal.created_on)) {
            Some(index) => Some(index + 1),
            None => self.matches_time(issue.updated_on).then_some(issue.journals.len()),
        }
    }

    /// The earliest instant that the cell can mean.
    fn get_earliest_time(self) -> Timestamp {
        let offset = SignedDuration::from_mins(*UTC_OFFSET_MINUTES.end());
        self.local_time.checked_sub(offset).unwrap_or(Timestamp::MIN)
    }
}

fn parse_updated_cell(cell: &str) -> Vec<UpdatedCell> {
    let time_of_day = cells::parse_time_of_day(cell);
    let mut candidates = Vec::new();
    for date in cells::list_possible_dates(cell) {
        if let Ok(local_time) = TimeZone::UTC.to_timestamp(date.to_datetime(time_of_day.unwrap_or(Time::MIN)))
        {
            candidates.push(UpdatedCell { local_time, has_time_of_day: time_of_day.is_some() });
        }
    }
    candidates.sort_indirectly_by_key(|candidate| candidate.local_time);
    candidates
}

struct RowHistory<'a> {
    issue: &'a Issue,
    updated: UpdatedCell,
    changes: &'a FieldUpdates,
    new_predecessor_ids: Vec<u64>,
    current_user_id: u64,
    has_id: bool,
}

impl RowHistory<'_> {
    fn is_conflict(&self) -> bool {
        let journals = &self.issue.journals;
        let earliest_time = Some(self.updated.get_earliest_time());
        let first_later_index = match self.updated.find_first_later_journal(self.issue) {
            Some(index) => index,
            None if self.issue.updated_on < earliest_time => return false,
            None => journals.partition_point(|journal| journal.created_on < earliest_time),
        };
        let later_journals = &journals[first_later_index..];
        // Removing a relation does not change `updated_on`.
        if later_journals.iter().any(|journal| self.restores_relation(journal)) {
            return true;
        }
        if self.updated.matches_time(self.issue.updated_on) || self.is_on_day_of_last_update() {
            // The cell cannot tell the last update from an earlier one, so the values decide.
            return later_journals.iter().any(|journal| self.reverts_journal(journal));
        }
        // Redmine does not journal every change of dates.
        let has_unjournaled_change =
            later_journals.last().is_none_or(|last| last.created_on < self.issue.updated_on);
        let changes_dates = DATE_FIELDS.iter().any(|field| self.changes.has_field(field));
        if self.has_id && has_unjournaled_change && (changes_dates || later_journals.is_empty()) {
            return true;
        }
        // An interrupted import has itself updated the issue, and must be able to finish.
        later_journals
            .iter()
            .any(|journal| journal.user.id != self.current_user_id || self.overwrites_journal(journal))
    }

    fn is_on_day_of_last_update(&self) -> bool {
        let age = self.issue.updated_on.unwrap_or_default().duration_since(self.updated.local_time);
        !self.updated.has_time_of_day && age < SignedDuration::from_hours(24)
    }

    fn restores_relation(&self, journal: &Journal) -> bool {
        journal.details.iter().any(|detail| {
            let removed_id = format_custom_values(&detail.old_value).concat().parse();
            detail.property == "relation" && removed_id.is_ok_and(|id| self.new_predecessor_ids.contains(&id))
        })
    }

    fn overwrites_journal(&self, journal: &Journal) -> bool {
        journal.details.iter().any(|detail| self.changes.get_by_journal_detail(detail).is_some())
    }

    fn reverts_journal(&self, journal: &Journal) -> bool {
        journal.details.iter().any(|detail| match self.changes.get_by_journal_detail(detail) {
            // A field with several values has one detail for each, so any change to it counts.
            Some(FieldValue::Custom(value)) if value.is_array() => true,
            Some(value) => value.matches_journal_value(&detail.old_value),
            None => false,
        })
    }
}
