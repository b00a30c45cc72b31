//! Matches each row to an issue: by its id, by the key field, or else by its subject and parent.

use std::collections::{HashMap, HashSet};

use super::cells::{self, normalize_subject};
use super::columns::{ColumnOverrides, ColumnRole};
use super::renames::RenameFinder;
use super::table::{ImportSource, ImportTable, IssueRef, IssuesById, MAX_QUOTED_BYTES};
use crate::redmine::fields::TRACKER;
use crate::redmine::model::Issue;
use crate::redmine::name_resolution::NameOrId;
use crate::util::error::{Error, ErrorCategory, Result, build_validation_error};
use crate::util::text::truncate_with_ellipsis;

/// How the rows' subjects compare with those of the issues that a column's numbers would name.
#[derive(Default)]
struct SubjectAgreement {
    are_all_found: bool,
    found_count: usize,
    /// Of those that are found, the rows that have a subject.
    compared_count: usize,
    equal_count: usize,
}

impl SubjectAgreement {
    fn is_majority(&self) -> bool {
        self.equal_count * 2 > self.compared_count
    }
}

fn parse_id(cell: &str) -> Option<u64> {
    NameOrId(cells::normalize_row_key(cell)).parse_id()
}

impl ImportTable {
    /// Another tool's ids or a sheet's own numbers would overwrite unrelated issues, so the subjects must confirm them.
    pub(super) fn detect_and_validate_id_column(
        &mut self,
        existing: &IssuesById,
        overrides: &ColumnOverrides,
    ) -> Result<()> {
        if let Some(index) = self.find_column(ColumnRole::Id) {
            let agreement = self.compare_subjects(index, existing);
            let is_declared = overrides.find_override(&self.columns[index].header).is_some();
            if !is_declared && agreement.compared_count > 0 && !agreement.is_majority() {
                return Err(self.build_ambiguous_id_column_error(index));
            }
            return Ok(());
        }
        let Some(index) = self.find_column(ColumnRole::IdOrRowKey) else { return Ok(()) };
        let agreement = self.compare_subjects(index, existing);
        let has_subjects = self.columns.iter().any(|column| column.role.is_subject());
        let is_redmine_export =
            self.columns[index].header == "#" && self.find_column(ColumnRole::Field(&TRACKER)).is_some();
        let is_confirmed_export = is_redmine_export && agreement.are_all_found && agreement.equal_count > 0;
        if !has_subjects || agreement.is_majority() || is_confirmed_export {
            self.columns[index].role = ColumnRole::Id;
        } else if agreement.found_count > 0 && (agreement.are_all_found || agreement.equal_count > 0) {
            return Err(self.build_ambiguous_id_column_error(index));
        }
        Ok(())
    }

    fn compare_subjects(&self, column_index: usize, existing: &IssuesById) -> SubjectAgreement {
        let mut agreement = SubjectAgreement { are_all_found: true, ..SubjectAgreement::default() };
        for item in self.items.iter().filter(|item| !item.row.get_cell(column_index).is_empty()) {
            let Some(issue) = parse_id(item.row.get_cell(column_index)).and_then(|id| existing.get(&id))
            else {
                agreement.are_all_found = false;
                continue;
            };
            agreement.found_count += 1;
            agreement.compared_count += usize::from(!item.subject.is_empty());
            agreement.equal_count +=
                usize::from(normalize_subject(&item.subject) == normalize_subject(&issue.subject));
        }
        agreement
    }

    fn build_ambiguous_id_column_error(&self, column_index: usize) -> Error {
        build_validation_error(format!(
            "The numbers in \"{}\" are also ids of issues here, whose subjects differ. Set it to id or row_key in `columns`.",
            self.columns[column_index].header
        ))
    }

    pub(super) fn match_issues(&mut self, existing: &IssuesById, source: &ImportSource, hours_per_day: f64) {
        self.match_issues_by_id(existing);
        self.match_issues_by_key(existing, source.project_id);
        // A probable rename is matched provisionally, so that its subtasks match and all renames are reported at once.
        loop {
            let ambiguities = self.match_issues_by_subject(existing, source);
            let pairs = RenameFinder::new(self, existing, source, hours_per_day).find_probable_renames();
            if pairs.is_empty() {
                for (index, message) in ambiguities {
                    self.add_error(index, self.find_subject_column(index), build_validation_error(message));
                }
                return;
            }
            for (index, id) in pairs {
                self.match_rename_requiring_confirmation(index, &existing[&id], source);
            }
        }
    }

    fn match_issues_by_id(&mut self, existing: &IssuesById) {
        let Some(column_index) = self.find_column(ColumnRole::Id) else { return };
        for index in 0..self.items.len() {
            let cell = self.items[index].row.get_cell(column_index);
            match parse_id(cell) {
                Some(id) if existing.contains_key(&id) => {
                    self.items[index].issue_id = Some(id);
                    self.items[index].has_explicit_id = true;
                }
                _ if cell.is_empty() => {}
                _ => self.add_cell_error(
                    index,
                    column_index,
                    "is not an issue of this project; empty the cell to create one",
                ),
            }
        }
    }

    fn match_issues_by_key(&mut self, existing: &IssuesById, project_id: u64) {
        let Some(column_index) = self.key_column_index else { return };
        let items_by_id: HashMap<u64, usize> =
            self.items.iter().enumerate().filter_map(|(index, item)| Some((item.issue_id?, index))).collect();
        let mut issues_by_key: HashMap<String, Vec<&Issue>> = HashMap::new();
        for issue in existing.values() {
            // An issue that gets a new key leaves its old one to another row.
            let gets_new_key =
                items_by_id.get(&issue.id).is_some_and(|&index| self.has_different_key(index, issue));
            if !gets_new_key && let Some(key) = self.get_issue_key(issue) {
                issues_by_key.entry(key).or_default().push(issue);
            }
        }
        let id_column = self.find_column(ColumnRole::Id);
        let mut seen_keys = HashSet::new();
        for index in 0..self.items.len() {
            let item = &self.items[index];
            let Some(key) = self.get_row_key(index) else { continue };
            if id_column.is_some_and(|column| !item.row.get_cell(column).is_empty()) {
                continue;
            }
            let mut issues = issues_by_key.get(&key).cloned().unwrap_or_default();
            // A subproject may use the same keys for its own work.
            issues.retain(|issue| {
                issue.project.id == project_id
                    || normalize_subject(&issue.subject) == normalize_subject(&item.subject)
            });
            let is_repeated = !seen_keys.insert(key) && self.columns[column_index].role != ColumnRole::RowKey;
            let result = match issues[..] {
                _ if is_repeated => Err("is also the key of an earlier row".to_owned()),
                [a, b, ..] => Err(format!("is the key of both #{} and #{}", a.id, b.id)),
                [issue] if items_by_id.contains_key(&issue.id) => {
                    Err(format!("is the key of #{}, which another row is", issue.id))
                }
                _ => Ok(issues.first().map(|issue| issue.id)),
            };
            self.items[index].issue_id = self.collect_cell_error(index, column_index, result).flatten();
        }
    }

    /// Matches within the target project only. Returns an error message for each item that is ambiguous.
    fn match_issues_by_subject(
        &mut self,
        existing: &IssuesById,
        source: &ImportSource,
    ) -> Vec<(usize, String)> {
        let mut issues_by_path: HashMap<_, Vec<&Issue>> = HashMap::new();
        for issue in existing.values().filter(|issue| issue.project.id == source.project_id) {
            let path = (issue.get_parent_id().map(IssueRef::Issue), normalize_subject(&issue.subject));
            issues_by_path.entry(path).or_default().push(issue);
        }
        let mut matched_ids: HashSet<u64> = self.items.iter().filter_map(|item| item.issue_id).collect();
        let mut items_by_path = HashMap::new();
        let mut ambiguities = Vec::new();
        for &index in &self.parents_first_order.clone() {
            let item = &self.items[index];
            if item.has_explicit_id || item.subject.is_empty() {
                continue;
            }
            let path = (self.get_parent(index), normalize_subject(&item.subject));
            let mut issues = issues_by_path.get(&path).cloned().unwrap_or_default();
            issues.retain(|issue| !matched_ids.contains(&issue.id) && !self.has_different_key(index, issue));
            let has_key = self.get_row_key(index).is_some();
            if has_key && item.issue_id.is_some() {
                continue;
            }
            match (items_by_path.insert(path, index), &issues[..]) {
                _ if item.issue_id.is_some() => {}
                (Some(other), _) if !has_key => ambiguities.push((index, format!(
                    "Row {} has the same subject and parent, so a later import could not tell them apart. Rename one, or use `key`.",
                    self.items[other].row.number
                ))),
                (_, [a, b, ..]) => ambiguities.push((index, format!(
                    "Both #{} and #{} have this subject and parent. Give the row an id, or rename one.",
                    a.id, b.id
                ))),
                (_, [issue]) => {
                    self.items[index].issue_id = Some(issue.id);
                    matched_ids.insert(issue.id);
                }
                (_, []) => {}
            }
        }
        ambiguities
    }

    fn match_rename_requiring_confirmation(&mut self, index: usize, issue: &Issue, source: &ImportSource) {
        let item = &mut self.items[index];
        item.issue_id = Some(issue.id);
        item.has_explicit_id = true;
        item.is_moved_to_top_level = item.parent.is_none() && issue.get_parent_id() != source.parent_id;
        if source.renames.contains_key(&issue.id) {
            return;
        }
        let error = ErrorCategory::Conflict.build_error(format!(
            "\"{}\" is probably #{id} \"{}\", renamed or moved. Give `renames` {{\"{id}\": true}} to update that issue, or false to create another.",
            truncate_with_ellipsis(&item.subject, MAX_QUOTED_BYTES),
            truncate_with_ellipsis(&issue.subject, MAX_QUOTED_BYTES),
            id = issue.id,
        ));
        self.add_error(index, self.find_subject_column(index), error);
        self.unconfirmed_renames.push(issue.id);
    }
}
