//! Resolves the keys, ids and subjects by which one row names another.

use super::cells::{self, normalize_subject};
use super::columns::ColumnRole;
use super::table::{ImportTable, IssueRef, Predecessor};
use crate::redmine::name_resolution::NameOrId;
use crate::util::text::normalize_text;

impl ImportTable {
    /// The column whose values other rows refer to.
    fn find_reference_column(&self) -> Option<usize> {
        self.find_column(ColumnRole::RowKey)
            .or(self.key_column_index)
            .or(self.find_column(ColumnRole::IdOrRowKey))
    }

    pub(super) fn build_key_indexes(&mut self) {
        for column_index in
            [self.find_reference_column(), self.find_column(ColumnRole::Id)].into_iter().flatten()
        {
            for index in 0..self.items.len() {
                let key = match self.items[index].row.get_cell(column_index) {
                    "" => continue,
                    cell if self.columns[column_index].role == ColumnRole::Id => {
                        format!("#{}", normalize_text(cell).trim_start_matches('#'))
                    }
                    cell => cells::normalize_row_key(cell),
                };
                if let Some(other_index) = self.item_indexes_by_key.insert(key, index) {
                    let reason = format!(
                        "is also the key of row {}. If a key such as 1.10 was saved as a number, format the column as text",
                        self.items[other_index].row.number
                    );
                    self.add_cell_error(index, column_index, &reason);
                }
            }
        }
        for (index, item) in self.items.iter().enumerate() {
            self.item_indexes_by_subject.entry(normalize_subject(&item.subject)).or_default().push(index);
        }
    }

    /// Resolves a row key, an `#id`, or a subject that only one row has. The error completes a sentence about `text`.
    pub(super) fn parse_issue_ref(&self, text: &str) -> Result<IssueRef, String> {
        if let Some(&index) = self.item_indexes_by_key.get(&cells::normalize_row_key(text)) {
            return Ok(IssueRef::Item(index));
        }
        if let Some(id) = NameOrId(text.to_owned()).parse_id() {
            let is_issue_id =
                normalize_text(text).starts_with('#') || self.find_column(ColumnRole::Id).is_some();
            if is_issue_id && let Some(&index) = self.item_indexes_by_key.get(&format!("#{id}")) {
                return Ok(IssueRef::Item(index));
            }
            // A copy of another project's export names its rows by that project's ids.
            let has_foreign_ids = self
                .find_reference_column()
                .is_some_and(|index| self.columns[index].role == ColumnRole::IdOrRowKey);
            if has_foreign_ids && let Some(&index) = self.item_indexes_by_key.get(&id.to_string()) {
                return Ok(IssueRef::Item(index));
            }
            if is_issue_id {
                return Ok(IssueRef::Issue(id));
            }
        }
        match self.item_indexes_by_subject.get(&normalize_subject(text)).map(Vec::as_slice) {
            Some(&[index]) => Ok(IssueRef::Item(index)),
            Some(_) => Err("is the subject of several rows; give them row keys".to_owned()),
            None => {
                Err("names no row; write a row's key or subject, or #id for an existing issue".to_owned())
            }
        }
    }

    pub(super) fn parse_predecessors(&mut self) {
        for index in 0..self.items.len() {
            for column_index in 0..self.columns.len() {
                for reference in self.split_predecessor_cell(index, column_index) {
                    let predecessor = reference.and_then(|(text, delay)| {
                        Ok(Predecessor { issue: self.parse_issue_ref(&text)?, delay })
                    });
                    let predecessor = self.collect_cell_error(index, column_index, predecessor);
                    self.items[index].predecessors.extend(predecessor);
                }
            }
        }
    }

    /// Returns the text and delay of each predecessor in the cell.
    fn split_predecessor_cell(
        &self,
        index: usize,
        column_index: usize,
    ) -> Vec<Result<(String, Option<i32>), String>> {
        let cell = self.items[index].row.get_cell(column_index);
        match self.columns[column_index].role {
            _ if cell.is_empty() => vec![],
            // A subject may contain a separator.
            ColumnRole::Predecessors if self.parse_issue_ref(cell).is_ok() => {
                vec![Ok((cell.to_owned(), None))]
            }
            ColumnRole::Predecessors => {
                self.split_reference_list(cell).iter().map(|text| cells::parse_predecessor(text)).collect()
            }
            ColumnRole::Relations => cells::parse_relation_predecessors(cell).into_iter().map(Ok).collect(),
            _ => vec![],
        }
    }

    /// Spaces separate keys, but not the words of a subject.
    fn split_reference_list(&self, cell: &str) -> Vec<String> {
        let mut references = Vec::new();
        for part in
            normalize_text(cell).split([',', '、', ';', '\n']).map(str::trim).filter(|part| !part.is_empty())
        {
            let is_key_list = self.parse_issue_ref(part).is_err()
                && part.split_whitespace().all(|word| self.parse_issue_ref(word).is_ok());
            if is_key_list {
                references.extend(part.split_whitespace().map(String::from));
            } else {
                references.push(part.to_owned());
            }
        }
        references
    }
}
