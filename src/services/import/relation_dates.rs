//! Redmine dates an undated issue when it gets a predecessor, and the import then clears those dates.
//! This finds the dates that an interrupted import left, so that the next run clears them.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::table::{ImportTable, IssueRef, IssuesById};
use crate::redmine::field_value::FieldValue;
use crate::redmine::fields::IssueField;
use crate::redmine::model::{Issue, Journal, format_custom_values};
use crate::redmine::{RedmineClient, issues};
use crate::services::change_set::precondition::{DATE_FIELDS, find_journal_field_detail, has_date_change};
use crate::util::error::Result;

/// Events further apart than this are not attributed to one import.
const MAX_IMPORT_DURATION: SignedDuration = SignedDuration::from_hours(1);

impl ImportTable {
    pub(super) fn plan_clearing_relation_assigned_dates(
        &mut self,
        redmine: RedmineClient,
        existing: &IssuesById,
    ) -> Result<()> {
        let parent_ids: BTreeSet<u64> = existing.values().filter_map(Issue::get_parent_id).collect();
        let mut candidates = Vec::new();
        for (index, item) in self.items.iter().enumerate() {
            // Redmine gives such an issue a length of one day.
            if let Some(issue) = item.find_issue(existing)
                && issue.start_date.is_some()
                && issue.start_date == issue.due_date
                && !issue.is_closed()
                && !DATE_FIELDS.iter().all(|field| item.updates.has_field(field))
                && !self.find_ids_with_predecessors(index).is_empty()
            {
                candidates.push((index, issue.id));
            }
        }
        let has_date_cells =
            self.items.iter().any(|item| DATE_FIELDS.iter().any(|field| item.updates.has_field(field)));
        let fields_by_candidate = redmine.map_concurrently(&candidates, |&(index, id)| {
            let issue = issues::fetch_issue(redmine, id, "journals")?;
            let mut fields = DATE_FIELDS.to_vec();
            if issue.journals.iter().any(has_date_change) {
                fields.retain(|field| is_dated_by_direct_relation(&issue, field));
            } else if parent_ids.contains(&id)
                || !has_date_cells
                || !self.is_dated_by_ancestor_relation(redmine, index, &issue)?
            {
                fields.clear();
            }
            Ok(fields)
        })?;
        for ((index, _), fields) in candidates.into_iter().zip(fields_by_candidate) {
            for field in fields {
                if !self.items[index].updates.has_field(field) {
                    self.items[index].updates.set_value(field, FieldValue::Empty);
                }
            }
        }
        Ok(())
    }

    /// The issues, among the item and its ancestors, whose rows have predecessors.
    fn find_ids_with_predecessors(&self, index: usize) -> Vec<u64> {
        let mut ids = Vec::new();
        let mut item = &self.items[index];
        loop {
            if !item.predecessors.is_empty() {
                ids.extend(item.issue_id);
            }
            let Some(IssueRef::Item(parent_index)) = item.parent else { return ids };
            item = &self.items[parent_index];
        }
    }

    /// Redmine journals nothing for a subtask that it dates through a relation on an ancestor.
    fn is_dated_by_ancestor_relation(
        &self,
        redmine: RedmineClient,
        index: usize,
        issue: &Issue,
    ) -> Result<bool> {
        for ancestor_id in self.find_ids_with_predecessors(index).into_iter().filter(|&id| id != issue.id) {
            let ancestor = issues::fetch_issue(redmine, ancestor_id, "journals")?;
            for journal in ancestor.journals.iter().filter(|journal| has_added_predecessor(journal)) {
                if issue.author.as_ref().is_some_and(|author| author.id == journal.user.id)
                    && issue.updated_on <= journal.created_on
                    && is_within_import_duration(issue.created_on, journal)
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

/// Whether `field` was empty until a relation set it, and has since been moved only by the same import.
fn is_dated_by_direct_relation(issue: &Issue, field: &IssueField) -> bool {
    let Some(index) = issue.journals.iter().rposition(|journal| {
        find_journal_field_detail(journal, field)
            .is_some_and(|detail| format_custom_values(&detail.old_value).is_empty())
    }) else {
        return false;
    };
    let relation_journal = &issue.journals[index];
    let mut later_moves = issue.journals[index + 1..]
        .iter()
        .filter(|journal| find_journal_field_detail(journal, field).is_some());
    has_added_predecessor(relation_journal)
        && later_moves.all(|journal| {
            journal.user.id == relation_journal.user.id
                && is_within_import_duration(relation_journal.created_on, journal)
        })
}

fn has_added_predecessor(journal: &Journal) -> bool {
    journal.details.iter().any(|detail| {
        detail.property == "relation"
            && detail.name == "follows"
            && !format_custom_values(&detail.new_value).is_empty()
    })
}

fn is_within_import_duration(start: Option<jiff::Timestamp>, journal: &Journal) -> bool {
    match (start, journal.created_on) {
        (Some(start), Some(end)) => end.duration_since(start) <= MAX_IMPORT_DURATION,
        _ => false,
    }
}
