//! Computes what each row changes in Redmine.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use super::table::{ImportSource, ImportTable, IssueRef, IssuesById, Predecessor};
use crate::config::Settings;
use crate::planning::ParentDateMode;
use crate::planning::Plan;
use crate::planning::rescheduling::{self, WriteEffects};
use crate::redmine::field_value::FieldValue;
use crate::redmine::fields::{self as field, FieldUpdates};
use crate::redmine::model::{Issue, format_custom_values};
use crate::services::change_set::precondition::DATE_FIELDS;
use crate::services::change_set::update::{UpdateBatch, UpdateIssueRequest};
use crate::services::change_set::{ChangeSet, ChangeStep, NewIssue, NewRelation, RelationEndpoint};

/// A parsed table, with the project's issues before the import.
pub struct IssueImport<'a> {
    pub source: &'a ImportSource<'a>,
    pub table: ImportTable,
    pub existing_issues: IssuesById,
    /// The project after the import. A new issue has a provisional id.
    pub plan: Plan,
    /// The index in `plan` of each item.
    pub task_indexes: Vec<usize>,
    pub parent_dates: ParentDateMode,
}

impl<'a> IssueImport<'a> {
    pub fn new(
        source: &'a ImportSource<'a>,
        table: ImportTable,
        existing_issues: IssuesById,
        plan: Plan,
        parent_dates: ParentDateMode,
    ) -> Self {
        let task_indexes = (0..table.items.len())
            .filter_map(|index| plan.find_task_index(table.get_task_id(IssueRef::Item(index))))
            .collect();
        Self { source, table, existing_issues, plan, task_indexes, parent_dates }
    }

    /// The issue of that item as it was before the import.
    pub fn find_existing_issue(&self, index: usize) -> Option<&Issue> {
        self.table.items[index].find_issue(&self.existing_issues)
    }

    pub fn format_row_label(&self, index: usize) -> String {
        format!("row {}", self.table.items[index].row.number)
    }

    pub fn list_new_predecessors(&self, index: usize) -> Vec<Predecessor> {
        self.table.list_new_predecessors(index, &self.existing_issues)
    }

    pub fn has_uncreated_parent(&self, index: usize) -> bool {
        matches!(self.table.get_parent(index), Some(IssueRef::Item(_)))
    }

    pub fn has_changes(&self, index: usize, issue: &Issue) -> bool {
        !self.compute_changed_fields(index, issue).is_empty()
            || self.has_uncreated_parent(index)
            || !self.list_new_predecessors(index).is_empty()
    }

    /// The row's values that differ from those of `issue`, except for those that Redmine derives for a parent.
    pub fn compute_changed_fields(&self, index: usize, issue: &Issue) -> FieldUpdates {
        let item = &self.table.items[index];
        let mut updates = item.updates.clone();
        updates
            .standard_fields
            .retain(|(field, value)| !matches_text_after_export(value, &(field.get_value)(issue)));
        updates.custom_fields.retain(|(field, value)| match issue.get_custom_value(field.id) {
            Some(stored)
                if self.table.may_be_float(field) && matches_float_after_export(value, &stored.value) =>
            {
                false
            }
            Some(stored) => !is_lossy_copy(
                &format_custom_values(value).concat(),
                &format_custom_values(&stored.value).concat(),
            ),
            None => true,
        });
        if self.is_parent(index) {
            updates.remove_field(&field::PRIORITY);
            updates.remove_field(&field::DONE_RATIO);
        }
        if self.has_derived_dates(index) {
            updates.remove_field(&field::START_DATE);
            updates.remove_field(&field::DUE_DATE);
        }
        match item.parent.map(|parent| self.table.resolve_issue_ref(parent)) {
            Some(IssueRef::Issue(parent_id)) if parent_id != issue.id => {
                updates.set_value(&field::PARENT, parent_id)
            }
            None if item.is_moved_to_top_level => updates.set_value(&field::PARENT, self.source.parent_id),
            _ => {}
        }
        updates.filter_changed_fields(issue)
    }

    fn is_parent(&self, index: usize) -> bool {
        !self.plan.tasks[self.task_indexes[index]].is_leaf()
    }

    fn has_derived_dates(&self, index: usize) -> bool {
        self.is_parent(index) && self.parent_dates == ParentDateMode::Derived
    }

    /// The dates that the issue must have afterwards, however Redmine reschedules it.
    /// Redmine dates an undated successor, so a date that neither the row nor the issue had is cleared again.
    pub fn build_final_dates(&self, index: usize) -> FieldUpdates {
        let mut dates = FieldUpdates::default();
        if self.has_derived_dates(index) {
            return dates;
        }
        for field in DATE_FIELDS {
            if let Some(date) = self.table.items[index].updates.get_value(field) {
                dates.set_value(field, date.clone());
            } else if self
                .find_existing_issue(index)
                .is_none_or(|issue| (field.get_value)(issue) == FieldValue::Empty)
            {
                dates.set_value(field, FieldValue::Empty);
            }
        }
        dates
    }

    /// The plan indexes of the items that are new, or that get other dates, predecessors or another parent.
    pub fn list_schedule_changing_task_indexes(&self) -> Vec<usize> {
        let mut task_indexes = Vec::new();
        for (index, &task_index) in self.task_indexes.iter().enumerate() {
            let is_moved = self.find_existing_issue(index).is_none_or(|issue| {
                self.build_update_request(index, self.compute_changed_fields(index, issue)).can_affect_dates()
                    || !self.list_new_predecessors(index).is_empty()
            });
            if is_moved {
                task_indexes.push(task_index);
            }
        }
        task_indexes
    }

    pub fn build_update_request(&self, index: usize, updates: FieldUpdates) -> UpdateIssueRequest<'static> {
        let mut request =
            UpdateIssueRequest { label: Some(self.format_row_label(index)), ..Default::default() };
        request.values.resolved = updates;
        request
    }

    /// `baseline` has each issue as it was before the import, or as it was created. A field that already had
    /// the row's value there is not written, so a concurrent edit of it survives. The dates of the issues at
    /// the plan indexes in `affected_tasks` are the exception, because new relations may have moved them.
    pub fn build_updates(
        &self,
        current_issues: &IssuesById,
        baseline: &IssuesById,
        affected_tasks: &HashSet<usize>,
    ) -> UpdateBatch<'static> {
        let mut requests = BTreeMap::new();
        for (index, item) in self.table.items.iter().enumerate() {
            let Some(issue) = item.find_issue(current_issues) else { continue };
            let mut updates = self.compute_changed_fields(index, baseline.get(&issue.id).unwrap_or(issue));
            if affected_tasks.contains(&self.task_indexes[index]) {
                for (field, date) in self.build_final_dates(index).standard_fields {
                    updates.set_value(field, date);
                }
            }
            let updates = updates.filter_changed_fields(issue);
            if !updates.is_empty() {
                requests.insert(issue.id, self.build_update_request(index, updates));
            }
        }
        UpdateBatch { requests, shift_days: None }
    }

    /// Creates the new issues, parents first, and then the new relations, predecessors first.
    /// Also returns the item index of each step.
    pub fn build_issue_and_relation_additions<'s>(
        &self,
        settings: &'s Settings,
    ) -> (ChangeSet<'s>, Vec<usize>) {
        let mut steps = Vec::new();
        let mut item_indexes = Vec::new();
        let mut step_indexes_by_item = HashMap::new();
        for &index in &self.table.parents_first_order {
            if self.table.items[index].issue_id.is_none() {
                step_indexes_by_item.insert(index, steps.len());
                steps.push(ChangeStep::Create(self.build_new_issue(index, &step_indexes_by_item)));
                item_indexes.push(index);
            }
        }
        let item_indexes_by_id = self.table.index_items_by_task_id();
        let task_ids = item_indexes_by_id.keys().copied().collect();
        let effects = WriteEffects { changes_dates: true, ..WriteEffects::default() };
        for task_id in rescheduling::compute_write_order(&self.plan, &task_ids, effects) {
            let index = item_indexes_by_id[&task_id];
            for predecessor in self.list_new_predecessors(index) {
                steps.push(ChangeStep::AddRelation(NewRelation {
                    relation_type: "precedes",
                    label: self.format_row_label(index),
                    project: self.source.project_id,
                    from: self.build_endpoint(predecessor.issue, &step_indexes_by_item),
                    to: self.build_endpoint(IssueRef::Item(index), &step_indexes_by_item),
                    delay: predecessor.delay,
                }));
                item_indexes.push(index);
            }
        }
        (ChangeSet::build_fail_fast(steps, settings), item_indexes)
    }

    fn build_new_issue<'s>(
        &self,
        index: usize,
        step_indexes_by_item: &HashMap<usize, usize>,
    ) -> NewIssue<'s> {
        let mut values = self.table.items[index].updates.clone();
        // The workflow allows few statuses for a new issue, so the status is set afterwards.
        values.remove_field(&field::STATUS);
        for field in DATE_FIELDS {
            // Otherwise Redmine would apply its default dates.
            if !values.has_field(field) {
                values.set_value(field, FieldValue::Empty);
            }
        }
        let mut parent_step_index = None;
        match self.table.get_parent(index) {
            Some(IssueRef::Item(parent_index)) => {
                parent_step_index = step_indexes_by_item.get(&parent_index).copied()
            }
            Some(IssueRef::Issue(parent_id)) => values.set_value(&field::PARENT, parent_id),
            None => {}
        }
        NewIssue::new(self.format_row_label(index), self.source.project_id, values, parent_step_index)
    }

    fn build_endpoint(
        &self,
        reference: IssueRef,
        step_indexes_by_item: &HashMap<usize, usize>,
    ) -> RelationEndpoint {
        match self.table.resolve_issue_ref(reference) {
            IssueRef::Item(index) => RelationEndpoint::Step(step_indexes_by_item[&index]),
            IssueRef::Issue(id) => RelationEndpoint::Issue(id),
        }
    }
}

/// Whether `cell` is the `stored` text after an export: trimmed, or in an encoding that lacks some characters.
fn matches_text_after_export(cell: &FieldValue, stored: &FieldValue) -> bool {
    let Some(text) = cell.as_text() else { return false };
    cell.matches_after_normalization(stored) || is_lossy_copy(text, stored.as_text().unwrap_or_default())
}

/// Redmine's export rounds a float to two decimal places.
fn matches_float_after_export(cell: &Value, stored: &Value) -> bool {
    let stored = format_custom_values(stored).concat();
    stored.contains('.')
        && stored
            .parse::<f64>()
            .is_ok_and(|number| format!("{number:.2}") == format_custom_values(cell).concat())
}

/// Redmine's export writes `?` for each character that its encoding lacks.
pub fn is_lossy_copy(cell: &str, stored: &str) -> bool {
    let stored = stored.trim().replace("\r\n", "\n");
    cell != stored
        && cell.chars().count() == stored.chars().count()
        && cell
            .chars()
            .zip(stored.chars())
            .all(|(copy, original)| copy == original || (copy == '?' && !original.is_ascii()))
}
