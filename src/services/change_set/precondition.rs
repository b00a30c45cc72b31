//! Compare-and-set for an update that was computed from stored values.
//!
//! Redmine reschedules successors during our own writes, so a date that differs is not proof of a concurrent edit.
//! For such issues the journals identify who changed it.

use std::time::Duration;

use jiff::Timestamp;

use crate::redmine::RedmineClient;
use crate::redmine::compare::are_custom_values_equal;
use crate::redmine::field_value::FieldValue;
use crate::redmine::fields::{self as field, FieldUpdates, IssueField};
use crate::redmine::model::{Issue, Journal, JournalDetail, format_custom_values};
use crate::util::dates::add_days;
use crate::util::error::{Error, ErrorCategory, Result};

pub static DATE_FIELDS: [&IssueField; 2] = [&field::START_DATE, &field::DUE_DATE];

#[derive(Clone, Default)]
pub struct Precondition {
    /// The stored values that the update was computed from.
    pub expected: FieldUpdates,
    /// The issue's `updated_on` when `expected` was last confirmed. `None` until `confirm_expected_values` has run.
    pub confirmed_at: Option<Timestamp>,
    /// Whether an earlier write of this call can make Redmine change the issue's dates.
    pub may_be_rescheduled: bool,
}

impl Precondition {
    /// Expects the values that `issue` has in the fields of `updates`.
    /// Both dates are expected if either is written, because each is only valid beside the other.
    pub fn build_for_updates(issue: &Issue, updates: &FieldUpdates) -> Self {
        let mut expected = FieldUpdates::default();
        for (field, _) in &updates.standard_fields {
            expected.set_value(field, (field.get_value)(issue));
        }
        if DATE_FIELDS.iter().any(|field| updates.has_field(field)) {
            for field in DATE_FIELDS {
                expected.set_value(field, (field.get_value)(issue));
            }
        }
        for (field, _) in &updates.custom_fields {
            let stored = issue.get_custom_value(field.id).map(|stored| stored.value.clone());
            expected.custom_fields.push((field.clone(), stored.unwrap_or_default()));
        }
        Self { expected, ..Self::default() }
    }

    /// Expects the dates of an issue that the call does not write, but that Redmine may reschedule.
    pub fn build_for_successor(issue: &Issue) -> Self {
        let mut expected = FieldUpdates::default();
        for field in DATE_FIELDS {
            expected.set_value(field, (field.get_value)(issue));
        }
        Self { expected, confirmed_at: issue.updated_on, may_be_rescheduled: true }
    }

    /// Checks `issue` before the call's first write, when any difference is a concurrent edit.
    pub fn confirm_expected_values(&mut self, issue: &Issue) -> Result<()> {
        require_unchanged(issue, &self.expected)?;
        self.confirmed_at = issue.updated_on;
        Ok(())
    }

    /// Checks `issue`, which must include its journals, immediately before its write.
    pub fn validate_before_write(&self, redmine: RedmineClient, issue: &Issue) -> Result<()> {
        let mut expected = self.expected.clone();
        if self.may_be_rescheduled {
            if let Some(dates) = self.find_concurrently_edited_dates(redmine, issue)? {
                return Err(build_conflict_error(issue.id, &dates));
            }
            for field in DATE_FIELDS {
                expected.remove_field(field);
            }
        }
        require_unchanged(issue, &expected)
    }

    /// Returns both dates as the latest concurrent edit left them, or `None` if there was no such edit.
    pub fn find_concurrently_edited_dates(
        &self,
        redmine: RedmineClient,
        issue: &Issue,
    ) -> Result<Option<FieldUpdates>> {
        let user_id = redmine.fetch_current_user()?.id;
        let working_weekdays = redmine.get_working_weekdays();
        let mut edit_indexes = Vec::new();
        for (index, journal) in issue.journals.iter().enumerate() {
            if has_date_change(journal) && !self.is_rescheduling_by(journal, user_id, working_weekdays) {
                edit_indexes.push(index);
            }
        }
        let Some((&index, earlier_indexes)) = edit_indexes.split_last() else { return Ok(None) };
        // Of two edits after `confirmed_at`, at most one can be the write that was confirmed.
        let has_two_later_edits = earlier_indexes
            .last()
            .is_some_and(|&earlier_index| issue.journals[earlier_index].created_on > self.confirmed_at);
        let call_duration = redmine.call.started_at.elapsed();
        if !self.expected.has_field(&field::START_DATE)
            || !(has_two_later_edits || self.is_concurrent(issue, index, call_duration))
        {
            return Ok(None);
        }
        let mut dates = FieldUpdates::default();
        for field in DATE_FIELDS {
            dates.set_value(field, get_date_after_journal(issue, index, field));
        }
        Ok(Some(dates))
    }

    fn is_concurrent(&self, issue: &Issue, journal_index: usize, call_duration: Duration) -> bool {
        let journal = &issue.journals[journal_index];
        // Redmine saves a journal after it has rescheduled the successors, so it can be later than `updated_on`.
        // An edit that led to the expected dates is therefore the confirmed state, whatever its timestamp.
        if self.matches_new_dates(journal)
            || issue.journals[journal_index + 1..].iter().any(|later| self.matches_old_dates(later))
        {
            return false;
        }
        if journal.created_on != self.confirmed_at {
            return journal.created_on > self.confirmed_at;
        }
        // Timestamps have whole seconds, so a journal of the confirmed second may precede the confirmation.
        if issue.updated_on == self.confirmed_at && self.expected.filter_changed_fields(issue).is_empty() {
            return false;
        }
        let age = issue.updated_on.unwrap_or_default().duration_since(self.confirmed_at.unwrap_or_default());
        age.unsigned_abs() <= call_duration + Duration::from_secs(1)
    }

    fn matches_new_dates(&self, journal: &Journal) -> bool {
        DATE_FIELDS.iter().all(|field| {
            match (find_journal_field_detail(journal, field), self.expected.get_value(field)) {
                (Some(detail), Some(expected)) => expected.matches_journal_value(&detail.new_value),
                _ => true,
            }
        })
    }

    fn matches_old_dates(&self, journal: &Journal) -> bool {
        DATE_FIELDS.iter().all(|field| {
            match (find_journal_field_detail(journal, field), self.expected.get_value(field)) {
                (Some(detail), Some(expected)) => expected.matches_journal_value(&detail.old_value),
                _ => false,
            }
        })
    }

    /// Redmine journals a rescheduling under the user who caused it, and changes nothing but the dates.
    fn is_rescheduling_by(&self, journal: &Journal, user_id: u64, working_weekdays: [bool; 7]) -> bool {
        let has_only_dates = journal.details.iter().all(|detail| {
            detail.property == "relation" || DATE_FIELDS.iter().any(|field| detail.name == field.key)
        });
        journal.user.id == user_id
            && journal.notes.is_empty()
            && has_only_dates
            && (find_journal_field_detail(journal, &field::START_DATE).is_some()
                || self.is_due_date_normalization(journal, working_weekdays))
    }

    /// A rescheduling that keeps the start still sets a missing due date to the start,
    /// and moves a due date off a non-working day.
    fn is_due_date_normalization(&self, journal: &Journal, working_weekdays: [bool; 7]) -> bool {
        let Some(detail) = find_journal_field_detail(journal, &field::DUE_DATE) else { return false };
        let new_due_date = parse_journal_date(&detail.new_value);
        match parse_journal_date(&detail.old_value).as_date() {
            Some(old_due_date) => {
                let next_workday = (0..7)
                    .map(|day_count| add_days(old_due_date, day_count))
                    .find(|date| working_weekdays[date.weekday().to_monday_zero_offset() as usize]);
                new_due_date.as_date() == next_workday
            }
            None => self.expected.get_value(&field::START_DATE) == Some(&new_due_date),
        }
    }
}

pub fn find_journal_field_detail<'a>(journal: &'a Journal, field: &IssueField) -> Option<&'a JournalDetail> {
    journal.details.iter().find(|detail| detail.property == "attr" && detail.name == field.key)
}

pub fn has_date_change(journal: &Journal) -> bool {
    DATE_FIELDS.iter().any(|field| find_journal_field_detail(journal, field).is_some())
}

fn get_date_after_journal(issue: &Issue, index: usize, field: &IssueField) -> FieldValue {
    if let Some(detail) = find_journal_field_detail(&issue.journals[index], field) {
        return parse_journal_date(&detail.new_value);
    }
    match issue.journals[index + 1..].iter().find_map(|journal| find_journal_field_detail(journal, field)) {
        Some(detail) => parse_journal_date(&detail.old_value),
        None => (field.get_value)(issue),
    }
}

fn parse_journal_date(value: &serde_json::Value) -> FieldValue {
    format_custom_values(value).concat().parse::<jiff::civil::Date>().ok().into()
}

fn require_unchanged(issue: &Issue, expected: &FieldUpdates) -> Result<()> {
    let mut changed = FieldUpdates::default();
    for (field, value) in &expected.standard_fields {
        let stored = (field.get_value)(issue);
        if !value.matches_after_normalization(&stored) {
            changed.set_value(field, stored);
        }
    }
    for (field, value) in &expected.custom_fields {
        let stored = issue.get_custom_value(field.id).map(|stored| stored.value.clone()).unwrap_or_default();
        if !are_custom_values_equal(value, &stored) {
            changed.custom_fields.push((field.clone(), stored));
        }
    }
    if changed.is_empty() { Ok(()) } else { Err(build_conflict_error(issue.id, &changed)) }
}

fn build_conflict_error(issue_id: u64, changed: &FieldUpdates) -> Error {
    ErrorCategory::Conflict.build_error(format!(
        "Issue #{issue_id} was edited during this call ({}), so it was not overwritten.",
        format_field_values(changed)
    ))
}

/// For example `start_date is "2031-03-03", due_date is empty`.
pub fn format_field_values(values: &FieldUpdates) -> String {
    let mut parts = Vec::new();
    for (field, value) in &values.standard_fields {
        match value {
            FieldValue::Empty => parts.push(format!("{} is empty", field.name)),
            _ => parts.push(format!("{} is {}", field.name, value.format_truncated_json())),
        }
    }
    for (field, value) in &values.custom_fields {
        parts.push(format!(
            "{} is {}",
            field.name,
            FieldValue::Custom(value.clone()).format_truncated_json()
        ));
    }
    parts.join(", ")
}
