//! Builds the plan that the import would leave, and finds the relations and dates in it that Redmine would refuse.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::columns::ColumnRole;
use super::table::{ImportTable, IssueRef, IssuesById, Predecessor};
use crate::config::Settings;
use crate::planning::{ParentDateMode, what_if};
use crate::planning::{Plan, Task, TaskRelation, TaskRelationKind, rescheduling};
use crate::redmine::field_value::FieldValue;
use crate::redmine::fields::{DUE_DATE, START_DATE};
use crate::redmine::{RedmineClient, issues};
use crate::services::calendar::build_team_without_holidays;
use crate::services::project_data::{convert_issue_to_task, list_incoming_dependencies};
use crate::util::error::{Result, build_validation_error};
use crate::util::sort::IndirectSort;

/// An item without an issue has a task id from here on, above every id of Redmine's.
const FIRST_PROVISIONAL_ID: u64 = 1 << 40;

impl ImportTable {
    pub(super) fn get_task_id(&self, reference: IssueRef) -> u64 {
        match self.resolve_issue_ref(reference) {
            IssueRef::Issue(id) => id,
            IssueRef::Item(index) => FIRST_PROVISIONAL_ID + index as u64,
        }
    }

    pub(super) fn index_items_by_task_id(&self) -> HashMap<u64, usize> {
        (0..self.items.len()).map(|index| (self.get_task_id(IssueRef::Item(index)), index)).collect()
    }

    /// The item's predecessors that Redmine lacks, or has with another delay.
    pub(super) fn list_new_predecessors(&self, index: usize, existing: &IssuesById) -> Vec<Predecessor> {
        let item = &self.items[index];
        let mut predecessors = item.predecessors.clone();
        if let Some(issue) = item.find_issue(existing) {
            predecessors.retain(|predecessor| {
                !issue.iter_incoming_relations("precedes").any(|relation| {
                    self.resolve_issue_ref(predecessor.issue) == IssueRef::Issue(relation.issue_id)
                        && predecessor.delay.is_none_or(|delay| delay == relation.delay.unwrap_or(0))
                })
            });
        }
        predecessors.sort_indirectly_by_key(|predecessor| self.get_task_id(predecessor.issue));
        predecessors.dedup_by_key(|predecessor| self.get_task_id(predecessor.issue));
        predecessors
    }

    pub(super) fn validate_and_build_resulting_plan(
        &mut self,
        redmine: RedmineClient,
        settings: &Settings,
        existing: &IssuesById,
    ) -> Result<Plan> {
        let mut external_ids = BTreeSet::new();
        for item in &self.items {
            let references = item.predecessors.iter().map(|predecessor| predecessor.issue).chain(item.parent);
            external_ids.extend(
                references.filter_map(IssueRef::get_issue_id).filter(|id| !existing.contains_key(id)),
            );
        }
        let external_issues =
            issues::fetch_issues_by_id_filter(redmine, "issue_id", &Vec::from_iter(external_ids))?;
        let mut tasks = BTreeMap::new();
        for issue in existing.values().chain(&external_issues) {
            tasks.insert(issue.id, convert_issue_to_task(issue));
        }
        let mut relations = BTreeMap::new();
        for relation in existing.values().flat_map(list_incoming_dependencies) {
            relations.insert((relation.predecessor_id, relation.successor_id), relation);
        }
        for index in 0..self.items.len() {
            self.reject_unknown_issue_references(index, existing, &tasks);
            let id = self.get_task_id(IssueRef::Item(index));
            let task =
                tasks.entry(id).or_insert_with(|| Task { id, parent_id: self.root_id, ..Task::default() });
            self.apply_item_to_task(index, task);
            for predecessor in self.list_new_predecessors(index, existing) {
                let predecessor_id = self.get_task_id(predecessor.issue);
                let kind = TaskRelationKind::Precedes(predecessor.delay.unwrap_or(0));
                relations
                    .insert((predecessor_id, id), TaskRelation { predecessor_id, successor_id: id, kind });
            }
        }
        Ok(build_plan(settings, tasks.into_values().collect(), relations.into_values().collect()))
    }

    fn reject_unknown_issue_references(
        &mut self,
        index: usize,
        existing: &IssuesById,
        tasks: &BTreeMap<u64, Task>,
    ) {
        if let Some(IssueRef::Issue(id)) = self.items[index].parent
            && !existing.contains_key(&id)
        {
            self.items[index].parent = None;
            let column_index = self.find_column(ColumnRole::Parent).unwrap_or(0);
            self.add_cell_error(index, column_index, "is not an issue of this project");
        }
        let mut predecessor_ids =
            self.items[index].predecessors.iter().filter_map(|predecessor| predecessor.issue.get_issue_id());
        if predecessor_ids.any(|id| !tasks.contains_key(&id)) {
            self.items[index].predecessors.clear();
            let reason = "names an issue that does not exist, or that you may not see";
            self.add_cell_error(index, self.find_predecessor_column(), reason);
        }
    }

    fn apply_item_to_task(&mut self, index: usize, task: &mut Task) {
        let item = &self.items[index];
        if let Some(parent) = item.parent {
            task.parent_id = Some(self.get_task_id(parent));
        } else if item.is_moved_to_top_level {
            task.parent_id = self.root_id;
        }
        let mut last_date_field = None;
        for (field, date) in [(&START_DATE, &mut task.start_date), (&DUE_DATE, &mut task.due_date)] {
            if let Some(value) = item.updates.get_value(field) {
                *date = value.as_date();
                last_date_field = Some(field);
            }
        }
        if let Some(field) = last_date_field
            && let (Some(start_date), Some(due_date)) = (task.start_date, task.due_date)
            && due_date < start_date
        {
            let column_index = self.find_column(ColumnRole::Field(field)).unwrap_or(0);
            self.add_cell_error(index, column_index, "would put the due date before the start date");
        }
    }

    fn find_predecessor_column(&self) -> usize {
        self.find_column(ColumnRole::Predecessors).or(self.find_column(ColumnRole::Relations)).unwrap_or(0)
    }

    pub(super) fn validate_relations(
        &mut self,
        settings: &Settings,
        plan: &Plan,
        existing: &IssuesById,
        parent_dates: ParentDateMode,
    ) {
        let circular_relations = rescheduling::find_circular_relations(plan);
        if circular_relations.is_empty() {
            return self.validate_start_dates(settings, plan, existing, parent_dates);
        }
        let item_indexes = self.index_items_by_task_id();
        let successor_indexes: BTreeSet<usize> = circular_relations
            .iter()
            .filter_map(|relation| item_indexes.get(&relation.successor_id))
            .copied()
            .collect();
        for index in successor_indexes {
            if self.items[index].issue_id.is_none() || !self.list_new_predecessors(index, existing).is_empty()
            {
                let reason = "creates a cycle of relations, or relates a row to its own parent or subtask. \
                              An import removes no existing relation";
                self.add_cell_error(index, self.find_predecessor_column(), reason);
            }
        }
    }

    fn validate_start_dates(
        &mut self,
        settings: &Settings,
        plan: &Plan,
        existing: &IssuesById,
        parent_dates: ParentDateMode,
    ) {
        let item_indexes = self.index_items_by_task_id();
        let old_plan = build_plan(
            settings,
            existing.values().map(convert_issue_to_task).collect(),
            existing.values().flat_map(list_incoming_dependencies).collect(),
        );
        let old_earliest_starts = rescheduling::compute_earliest_starts(&old_plan, parent_dates);
        // Redmine reschedules a dated issue whose row has no start, which may then conflict with a successor's row.
        let rescheduled_plan = what_if::enforce_relations(plan, parent_dates, |task| {
            let item = item_indexes.get(&task.id).map(|&index| &self.items[index]);
            task.start_date.is_some() && !item.is_some_and(|item| item.updates.has_field(&START_DATE))
        });
        let earliest_starts = rescheduling::compute_earliest_starts(&rescheduled_plan, parent_dates);
        for (task, earliest_start) in plan.tasks.iter().zip(earliest_starts) {
            let Some(&index) = item_indexes.get(&task.id) else { continue };
            let start_date = self.items[index].updates.get_value(&START_DATE).and_then(FieldValue::as_date);
            let is_unchanged = old_plan.find_task_index(task.id).is_some_and(|old_index| {
                old_plan.tasks[old_index].start_date == start_date
                    && old_earliest_starts[old_index] == earliest_start
            });
            if let (Some(start_date), Some(earliest_start)) = (start_date, earliest_start)
                && start_date < earliest_start
                && !is_unchanged
                && (task.is_leaf() || parent_dates == ParentDateMode::Independent)
            {
                let message = format!(
                    "Redmine would refuse this start date, {start_date}: its predecessors allow {earliest_start} at the earliest."
                );
                let column_index = self.find_column(ColumnRole::Field(&START_DATE)).unwrap_or(0);
                self.add_error(index, column_index, build_validation_error(message));
            }
        }
    }
}

fn build_plan(settings: &Settings, tasks: Vec<Task>, relations: Vec<TaskRelation>) -> Plan {
    Plan::new(tasks, relations, build_team_without_holidays(settings), settings.clock.get_today())
}
