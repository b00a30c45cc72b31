//! Describes what an import would change.

use std::collections::{BTreeMap, HashSet};

use jiff::civil::Date;
use serde::Serialize;
use serde_json::Map;

use super::changes::IssueImport;
use super::table::Predecessor;
use crate::planning::ParentDateMode;
use crate::redmine::RedmineClient;
use crate::redmine::field_diff::FieldDiff;
use crate::redmine::fields::PARENT;
use crate::redmine::model::{Issue, NamedRef};
use crate::services::change_set::precondition::Precondition;
use crate::services::issue_diff::predict_differences;
use crate::util::plan_hash::compute_plan_hash;

pub struct ImportPreview {
    pub plan_hash: String,
    /// One for each item that is created or changed.
    pub changes: Vec<ItemChange>,
    /// The id and subject of each issue of the project, or under the parent, that no row matches.
    pub unmatched_issues: Vec<NamedRef>,
    pub erased_parent_dates: Vec<ErasedDates>,
}

pub struct ItemChange {
    pub item_index: usize,
    pub action: ImportAction,
    pub differences: Vec<FieldDiff>,
    pub new_predecessors: Vec<Predecessor>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ImportAction {
    Create,
    Update,
}

#[derive(Serialize)]
pub struct ErasedDates {
    row: Option<usize>,
    id: Option<u64>,
    start_date: Option<Date>,
    due_date: Option<Date>,
}

impl IssueImport<'_> {
    pub fn build_preview(&self, redmine: RedmineClient) -> ImportPreview {
        let changes: Vec<ItemChange> = (0..self.table.items.len())
            .filter_map(|index| self.compute_item_change(redmine, index))
            .collect();
        ImportPreview {
            plan_hash: self.compute_plan_hash(&changes),
            changes,
            unmatched_issues: self.list_unmatched_issues(),
            erased_parent_dates: self.find_erased_parent_dates(),
        }
    }

    fn compute_item_change(&self, redmine: RedmineClient, item_index: usize) -> Option<ItemChange> {
        let new_predecessors = self.list_new_predecessors(item_index);
        let Some(issue) = self.find_existing_issue(item_index) else {
            let values = &self.table.items[item_index].updates;
            let differences = predict_differences(redmine, self.source.project_id, None, values);
            return Some(ItemChange {
                item_index,
                action: ImportAction::Create,
                differences,
                new_predecessors,
            });
        };
        if !self.has_changes(item_index, issue) {
            return None;
        }
        let updates = self.compute_changed_fields(item_index, issue);
        let mut differences = predict_differences(redmine, issue.project.id, Some(issue), &updates);
        if self.has_uncreated_parent(item_index) {
            differences.push(FieldDiff::from_name(PARENT.name));
        }
        Some(ItemChange { item_index, action: ImportAction::Update, differences, new_predecessors })
    }

    /// Covers the old and new values, the parent and the new predecessors of each change.
    fn compute_plan_hash(&self, changes: &[ItemChange]) -> String {
        let mut entries = Vec::new();
        for change in changes {
            let item = &self.table.items[change.item_index];
            let mut updates = item.updates.clone();
            let mut old_values = Map::new();
            if let Some(issue) = self.find_existing_issue(change.item_index) {
                updates = self.compute_changed_fields(change.item_index, issue);
                old_values = Precondition::build_for_updates(issue, &updates).expected.build_request_body();
            }
            let parent_id =
                self.table.get_parent(change.item_index).map(|parent| self.table.get_task_id(parent));
            let predecessors: Vec<_> = change
                .new_predecessors
                .iter()
                .map(|predecessor| (self.table.get_task_id(predecessor.issue), predecessor.delay))
                .collect();
            entries.push((item.issue_id, parent_id, predecessors, old_values, updates.build_request_body()));
        }
        compute_plan_hash((self.source.project_id, entries))
    }

    fn list_unmatched_issues(&self) -> Vec<NamedRef> {
        let mut issues: Vec<&Issue> = self.existing_issues.values().collect();
        let matched_ids: HashSet<u64> = self.table.items.iter().filter_map(|item| item.issue_id).collect();
        issues.retain(|issue| issue.project.id == self.source.project_id && !matched_ids.contains(&issue.id));
        if let Some(parent_id) = self.source.parent_id {
            let indexes =
                self.plan.expand_to_descendants(Vec::from_iter(self.plan.find_task_index(parent_id)));
            let descendant_ids: HashSet<u64> =
                indexes.into_iter().map(|index| self.plan.tasks[index].id).collect();
            issues.retain(|issue| issue.id != parent_id && descendant_ids.contains(&issue.id));
        }
        issues.into_iter().map(|issue| NamedRef { id: issue.id, name: issue.subject.clone() }).collect()
    }

    /// The new parents that lose a date, stored or in their row, because none of their subtasks has such a date.
    fn find_erased_parent_dates(&self) -> Vec<ErasedDates> {
        if self.parent_dates == ParentDateMode::Independent {
            return vec![];
        }
        let tasks = &self.plan.tasks;
        let mut has_start = vec![false; tasks.len()];
        let mut has_due = vec![false; tasks.len()];
        for index in self.plan.list_indexes_top_down().into_iter().rev() {
            let task = &tasks[index];
            if let Some(parent_index) = task.parent_id.and_then(|id| self.plan.find_task_index(id)) {
                has_start[parent_index] |= has_start[index] || (task.is_leaf() && task.start_date.is_some());
                has_due[parent_index] |= has_due[index] || (task.is_leaf() && task.due_date.is_some());
            }
        }
        let old_parent_ids: HashSet<u64> =
            self.existing_issues.values().filter_map(Issue::get_parent_id).collect();
        let items_by_task_index: BTreeMap<_, _> = self.task_indexes.iter().zip(&self.table.items).collect();
        let mut erased_dates = Vec::new();
        for (index, task) in tasks.iter().enumerate() {
            let dates = ErasedDates {
                row: items_by_task_index.get(&index).map(|item| item.row.number),
                id: self.existing_issues.get(&task.id).map(|issue| issue.id),
                start_date: if has_start[index] { None } else { task.start_date },
                due_date: if has_due[index] { None } else { task.due_date },
            };
            let is_new_parent = !task.is_leaf() && !old_parent_ids.contains(&task.id);
            if is_new_parent && dates.start_date.or(dates.due_date).is_some() {
                erased_dates.push(dates);
            }
        }
        erased_dates
    }
}
