//! Finds the journals that were written after an issue was read.

use jiff::Timestamp;
use serde_json::Value;

use crate::redmine::compare::are_custom_values_equal;
use crate::redmine::field_value::FieldValue;
use crate::redmine::fields::FieldUpdates;
use crate::redmine::model::{Issue, Journal, JournalDetail};
use crate::util::text::are_texts_equivalent;

#[derive(Clone)]
pub struct NewNote {
    pub text: String,
    pub is_private: bool,
}

/// The position in an issue's history at which it was read.
#[derive(Clone, Copy)]
pub enum JournalCursor {
    /// The newest journal's id, or 0.
    JournalId(u64),
    /// The issue's `updated_on`. A journal from the same second may be older or newer.
    Timestamp(Option<Timestamp>),
}

impl JournalCursor {
    /// Returns the journals by `author_id` that have the text of `note` and may be newer than the cursor.
    pub fn find_matching_notes<'a>(
        self,
        note: &NewNote,
        author_id: u64,
        issue: &'a Issue,
    ) -> Vec<&'a Journal> {
        self.iter_later_journals(issue)
            .filter(|journal| {
                journal.user.id == author_id && are_texts_equivalent(&journal.notes, &note.text)
            })
            .collect()
    }

    /// Returns the changes to one field that may be newer than the cursor.
    pub fn find_field_changes<'a>(
        self,
        issue: &'a Issue,
        property: &str,
        name: &str,
    ) -> Vec<(&'a Journal, &'a JournalDetail)> {
        self.iter_later_journals(issue)
            .flat_map(|journal| journal.details.iter().map(move |detail| (journal, detail)))
            .filter(|(_, detail)| detail.property == property && detail.name == name)
            .collect()
    }

    /// Returns the names of the `updates` that, according to the journals of `current`, were stored and then
    /// overwritten. `original` is `None` for a new issue.
    pub fn list_overwritten_fields(
        self,
        updates: &FieldUpdates,
        original: Option<&Issue>,
        current: &Issue,
    ) -> Vec<String> {
        // A journal that may be older than the cursor counts only if the field has changed since `original`.
        let mut names = Vec::new();
        for (field, value) in &updates.standard_fields {
            let has_changed =
                original.is_none_or(|original| (field.get_value)(original) != (field.get_value)(current));
            let journals = self.find_overwriting_journals(current, "attr", field.key, value);
            if journals.iter().any(|journal| has_changed || self.precedes_journal(journal)) {
                names.push(field.name.to_owned());
            }
        }
        for (field, value) in &updates.custom_fields {
            let has_changed = original.is_none_or(|original| {
                !are_custom_values_equal(
                    get_custom_json(original, field.id),
                    get_custom_json(current, field.id),
                )
            });
            let journals =
                self.find_overwriting_journals(current, "cf", &field.id.to_string(), &value.clone().into());
            if journals.iter().any(|journal| has_changed || self.precedes_journal(journal)) {
                names.push(field.name.clone());
            }
        }
        names
    }

    /// Whether `journal` is certainly newer than the cursor.
    pub(super) fn precedes_journal(self, journal: &Journal) -> bool {
        match self {
            Self::JournalId(id) => journal.id > id,
            Self::Timestamp(timestamp) => journal.created_on > timestamp,
        }
    }

    /// Iterates over the journals that may be newer than the cursor.
    fn iter_later_journals(self, issue: &Issue) -> impl Iterator<Item = &Journal> {
        issue.journals.iter().filter(move |journal| match self {
            Self::JournalId(id) => journal.id > id,
            Self::Timestamp(timestamp) => journal.created_on >= timestamp,
        })
    }

    fn find_overwriting_journals<'a>(
        self,
        issue: &'a Issue,
        property: &str,
        name: &str,
        old_value: &FieldValue,
    ) -> Vec<&'a Journal> {
        self.find_field_changes(issue, property, name)
            .into_iter()
            .filter(|(_, detail)| old_value.matches_journal_value(&detail.old_value))
            .map(|(journal, _)| journal)
            .collect()
    }
}

fn get_custom_json(issue: &Issue, field_id: u64) -> &Value {
    issue.get_custom_value(field_id).map_or(&Value::Null, |stored| &stored.value)
}
