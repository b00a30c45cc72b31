//! Builds the tree of items from level columns, a parent column, a depth column or outline numbers.

use std::collections::{BTreeSet, HashMap};

use super::cells::{self, is_ditto, is_placeholder, normalize_subject};
use super::columns::ColumnRole;
use super::table::{ImportItem, ImportTable, IssueRef, IssuesById};
use crate::formats::sheet::SourceRow;
use crate::planning::graph;
use crate::redmine::fields::{ASSIGNEE, IS_PRIVATE, SUBJECT, TRACKER};
use crate::redmine::model::Issue;
use crate::redmine::{RedmineClient, issues};
use crate::util::error::{Result, build_validation_error};
use crate::util::sort::IndirectSort;
use crate::util::text::normalize_text;

const TOTAL_ROW_KEYWORDS: [&str; 9] =
    ["合計", "小計", "総計", "総合計", "計", "total", "subtotal", "grand total", "sum"];

/// The state of reading a table that has one column for each level.
#[derive(Default)]
struct LevelState {
    /// The level and item index of each ancestor of the current row.
    ancestors: Vec<(usize, usize)>,
    /// Item indexes by parent index and normalized subject.
    items_by_path: HashMap<(Option<usize>, String), usize>,
}

impl LevelState {
    fn get_parent_index(&self) -> Option<usize> {
        self.ancestors.last().map(|&(_, index)| index)
    }
}

impl ImportTable {
    /// Adds an item for each row that is an issue, and for each level that a row only names.
    pub(super) fn parse_items(&mut self, rows: Vec<SourceRow>) {
        let mut level_columns: Vec<usize> = (0..self.columns.len()).collect();
        level_columns.retain(|&index| self.columns[index].role == ColumnRole::Level);
        level_columns.sort_indirectly_by_key(|&index| parse_header_depth(&self.columns[index].header));
        let has_levels = !level_columns.is_empty();
        level_columns.extend(self.find_column(ColumnRole::Field(&SUBJECT)));
        let mut state = LevelState::default();
        let mut previous_cells = Vec::new();
        for mut row in rows {
            // A dash skips its level, whereas an empty cell continues the one above.
            let skipped_level = level_columns
                .iter()
                .position(|&index| !row.get_cell(index).is_empty() && is_placeholder(row.get_cell(index)));
            self.replace_placeholders(&mut row, &previous_cells);
            previous_cells.clone_from(&row.cells);
            if self.is_non_issue_row(&row, &level_columns) {
                self.skipped_rows.push(row);
                continue;
            }
            let mut subjects = Vec::new();
            for (level, &index) in level_columns.iter().enumerate() {
                if !row.get_cell(index).is_empty() {
                    subjects.push((level, join_lines(row.get_cell(index))));
                }
            }
            match subjects.pop() {
                Some((level, subject)) if has_levels => {
                    let first_level = subjects.first().map_or(level, |&(first, _)| first);
                    let first_level = first_level.min(skipped_level.unwrap_or(usize::MAX));
                    state.ancestors.retain(|&(ancestor_level, _)| ancestor_level < first_level);
                    self.add_ancestor_items(&mut state, row.number, subjects);
                    self.add_level_item(&mut state, row, level, subject);
                }
                Some((_, subject)) => self.items.push(ImportItem::new(row, subject, None)),
                None => self.items.push(ImportItem::new(row, String::new(), None)),
            }
        }
    }

    fn replace_placeholders(&self, row: &mut SourceRow, previous_cells: &[String]) {
        for (index, cell) in row.cells.iter_mut().enumerate() {
            if is_ditto(cell) {
                *cell = previous_cells.get(index).cloned().unwrap_or_default();
            } else if is_placeholder(cell) && !self.definitions[index].has_option_label(cell) {
                cell.clear();
            }
        }
    }

    fn add_ancestor_items(
        &mut self,
        state: &mut LevelState,
        row_number: usize,
        subjects: Vec<(usize, String)>,
    ) {
        for (level, subject) in subjects {
            let parent_index = state.get_parent_index();
            let path = (parent_index, normalize_subject(&subject));
            let index = *state.items_by_path.entry(path).or_insert(self.items.len());
            if index == self.items.len() {
                let row = SourceRow { number: row_number, cells: vec![] };
                self.items.push(ImportItem::new(row, subject, parent_index));
            }
            state.ancestors.push((level, index));
        }
    }

    fn add_level_item(&mut self, state: &mut LevelState, row: SourceRow, level: usize, subject: String) {
        let parent_index = state.get_parent_index();
        let path = (parent_index, normalize_subject(&subject));
        let index = match state.items_by_path.get(&path) {
            // An earlier row has only named this level.
            Some(&index) if self.items[index].row.cells.is_empty() => {
                self.items[index].row = row;
                index
            }
            _ => {
                self.items.push(ImportItem::new(row, subject, parent_index));
                self.items.len() - 1
            }
        };
        state.items_by_path.insert(path, index);
        state.ancestors.push((level, index));
    }

    /// Whether the row is a total, a remark, or only a pre-filled number.
    fn is_non_issue_row(&self, row: &SourceRow, level_columns: &[usize]) -> bool {
        let mut filled_roles = Vec::new();
        for (column, cell) in self.columns.iter().zip(&row.cells) {
            if !cell.is_empty() {
                filled_roles.push(column.role);
            }
        }
        let subject =
            level_columns.iter().rev().map(|&index| row.get_cell(index)).find(|cell| !cell.is_empty());
        let Some(subject) = subject else {
            let has_total_label = row
                .cells
                .iter()
                .any(|cell| is_total_keyword(cell) || cell.replace(['\u{3000}', ' '], "") == "合計");
            return has_total_label || !filled_roles.iter().any(|role| role.is_issue_value());
        };
        let subject = remove_letter_spacing(subject);
        if (subject.starts_with('※') || subject.starts_with("```")) && filled_roles.len() == 1 {
            return true;
        }
        let issue_roles = [ColumnRole::Id, ColumnRole::Field(&ASSIGNEE), ColumnRole::Field(&TRACKER)];
        if issue_roles.iter().any(|role| filled_roles.contains(role)) {
            return false;
        }
        let words: Vec<&str> = subject.split([' ', '\u{3000}', '(', '（']).collect();
        let is_total = is_total_keyword(&subject)
            || subject == "以上"
            || ["小計", "合計"].contains(&words[0])
            || words.last().is_some_and(|last| !last.is_ascii() && is_total_keyword(last));
        // 売上合計 is a task if its row has a key.
        let has_total_suffix = ["合計", "小計"].iter().any(|suffix| words.concat().ends_with(suffix));
        let has_key =
            filled_roles.iter().any(|role| matches!(role, ColumnRole::RowKey | ColumnRole::IdOrRowKey));
        is_total || (has_total_suffix && !has_key)
    }

    /// Sets the parent of each item that has none from a level column.
    pub(super) fn parse_parents(&mut self) {
        let parent_column = self.find_column(ColumnRole::Parent);
        let depth_column = self.find_column(ColumnRole::Depth);
        let outline_column = match (parent_column, self.find_column(ColumnRole::Level)) {
            (None, None) => self.find_column(ColumnRole::RowKey),
            _ => None,
        };
        let row_keys = self.item_indexes_by_key.keys().filter(|key| !key.starts_with('#'));
        let min_outline_depth = row_keys.map(|key| key.matches('.').count()).min().unwrap_or(0);
        let mut ancestors = Vec::new();
        for index in 0..self.items.len() {
            if self.items[index].parent.is_some() {
                continue;
            }
            let row = &self.items[index].row;
            let (column, parent) = match (parent_column, depth_column, outline_column) {
                (Some(column), ..) if !row.get_cell(column).is_empty() => {
                    (column, self.parse_issue_ref(row.get_cell(column)).map(Some))
                }
                (_, Some(column), _) => {
                    (column, push_item_and_get_parent(&mut ancestors, row.get_cell(column), index))
                }
                (.., Some(column)) => {
                    (column, self.find_parent_by_outline(row.get_cell(column), min_outline_depth))
                }
                _ => continue,
            };
            self.items[index].parent = self.collect_cell_error(index, column, parent).flatten();
        }
    }

    fn find_parent_by_outline(&self, cell: &str, min_depth: usize) -> Result<Option<IssueRef>, String> {
        let key = cells::normalize_row_key(cell);
        match key.rsplit_once('.') {
            Some((parent_key, _)) if key.matches('.').count() > min_depth => {
                match self.item_indexes_by_key.get(parent_key) {
                    Some(&index) => Ok(Some(IssueRef::Item(index))),
                    None => Err(format!("has the parent {parent_key}, which is not the key of any row")),
                }
            }
            _ => Ok(None),
        }
    }

    /// Sets `parents_first_order`. An item that is its own ancestor gets an error and loses its parent.
    pub(super) fn sort_parents_first(&mut self) {
        let mut edges = Vec::new();
        for (index, item) in self.items.iter().enumerate() {
            if let Some(IssueRef::Item(parent_index)) = item.parent {
                edges.push((parent_index, index));
            }
        }
        let (_, components) = graph::sort_into_components(self.items.len(), &edges);
        let parent_column = self.find_column(ColumnRole::Parent).unwrap_or(0);
        for (_, index) in edges.extract_if(.., |&mut (parent, index)| components[parent] == components[index])
        {
            self.items[index].parent = None;
            self.add_cell_error(index, parent_column, "would make the row its own ancestor");
        }
        self.parents_first_order = graph::sort_topologically_by_priority(&edges, &vec![(); self.items.len()]);
    }

    /// Reads `is_private`, which the CSV scan omits, of the existing issues that get new subtasks.
    pub(super) fn load_parent_privacy(
        &self,
        redmine: RedmineClient,
        existing: &mut IssuesById,
    ) -> Result<()> {
        let mut parent_ids = BTreeSet::from_iter(self.root_id);
        for index in (0..self.items.len()).filter(|&index| self.items[index].issue_id.is_none()) {
            parent_ids.extend(self.get_parent(index).and_then(IssueRef::get_issue_id));
        }
        for parent in issues::fetch_issues_by_id_filter(redmine, "issue_id", &Vec::from_iter(parent_ids))? {
            existing.entry(parent.id).and_modify(|issue| issue.is_private = parent.is_private);
        }
        Ok(())
    }

    /// Makes a new issue private if its parent is private, or if this import makes an ancestor private.
    /// A Private cell in its own row takes precedence.
    pub(super) fn inherit_privacy(&mut self, existing: &IssuesById) {
        let mut private_ids: BTreeSet<u64> =
            existing.values().filter(|issue| issue.is_private).map(|issue| issue.id).collect();
        private_ids.extend(
            self.items
                .iter()
                .filter(|item| item.updates.sets_private_flag())
                .filter_map(|item| item.issue_id),
        );
        let mut has_private_subtasks = vec![false; self.items.len()];
        for &index in &self.parents_first_order {
            let inherits_from_row = match self.items[index].parent {
                Some(IssueRef::Item(parent_index)) => has_private_subtasks[parent_index],
                _ => false,
            };
            let parent_id = self.get_parent(index).and_then(IssueRef::get_issue_id);
            let has_private_parent = parent_id.is_some_and(|id| private_ids.contains(&id));
            let item = &mut self.items[index];
            if item.updates.has_field(&IS_PRIVATE) {
                has_private_subtasks[index] = item.updates.sets_private_flag();
            } else if item.issue_id.is_some() {
                has_private_subtasks[index] = inherits_from_row;
            } else if inherits_from_row || has_private_parent {
                item.updates.set_value(&IS_PRIVATE, true);
                has_private_subtasks[index] = true;
            }
        }
    }

    /// A new issue is created open, before any row can reopen its parent.
    pub(super) fn reject_closed_parents(&mut self, existing: &IssuesById) {
        for index in 0..self.items.len() {
            if self.items[index].issue_id.is_none()
                && let Some(IssueRef::Issue(id)) = self.get_parent(index)
                && existing.get(&id).is_some_and(Issue::is_closed)
            {
                let message = format!("#{id} is closed, so it cannot take a new subtask. Reopen it first.");
                self.add_error(index, self.find_subject_column(index), build_validation_error(message));
            }
        }
    }
}

/// `ancestors` has the depth and item index of each ancestor of the previous row, and of that row.
fn push_item_and_get_parent(
    ancestors: &mut Vec<(u32, usize)>,
    cell: &str,
    index: usize,
) -> Result<Option<IssueRef>, String> {
    let depth: u32 = cells::normalize_row_key(cell).parse().map_err(|_| "must be the number of its level")?;
    ancestors.retain(|&(ancestor_depth, _)| ancestor_depth < depth);
    let parent = ancestors.last().map(|&(_, parent_index)| IssueRef::Item(parent_index));
    ancestors.push((depth, index));
    Ok(parent)
}

/// Orders the level columns. A header that names no depth, such as Phase, comes first.
fn parse_header_depth(header: &str) -> usize {
    let header = normalize_text(header);
    match ["大", "中", "小", "細"].iter().position(|size| header.contains(size)) {
        Some(index) => index + 1,
        None => header.trim_start_matches(|c: char| !c.is_ascii_digit()).parse().unwrap_or(0),
    }
}

/// A subject in Redmine has one line.
fn join_lines(cell: &str) -> String {
    cell.lines().map(str::trim).collect::<Vec<_>>().join(" ").replace('\t', " ")
}

/// A Japanese heading may have a space between its characters, as in 設　計.
fn remove_letter_spacing(subject: &str) -> String {
    if subject.split_whitespace().all(|word| !word.is_ascii() && word.chars().count() == 1) {
        subject.split_whitespace().collect()
    } else {
        subject.to_owned()
    }
}

fn is_total_keyword(cell: &str) -> bool {
    TOTAL_ROW_KEYWORDS.contains(&normalize_subject(cell).trim_matches(['【', '】', '[', ']', ':', '(', ')']))
}
