//! The parsed table. The other files of this directory each fill in or check one aspect of it.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;

use super::cells::{DateOrder, normalize_row_key};
use super::columns::{ColumnOverrides, ColumnRole, ImportColumn};
use crate::formats::sheet::{Sheet, SourceRow};
use crate::redmine::RedmineClient;
use crate::redmine::csv_export::{self, FieldSelection};
use crate::redmine::custom_fields::{self, CustomFieldDefinition};
use crate::redmine::fields::{self as field, FieldUpdates};
use crate::redmine::issues::build_issues_target;
use crate::redmine::model::{Issue, NamedRef, format_custom_values};
use crate::services::change_set::ValidationErrors;
use crate::services::project_data::get_planning_fields;
use crate::util::error::{Error, Result, build_usage_error, build_validation_error};
use crate::util::sort::IndirectSort;
use crate::util::text::{normalize_text, truncate_with_ellipsis};

/// The length to which a header or cell is truncated in a message.
pub const MAX_QUOTED_BYTES: usize = 80;

pub type IssuesById = BTreeMap<u64, Issue>;

pub struct ImportSource<'a> {
    pub project_id: u64,
    pub text: &'a str,
    /// The parent of the table's top-level rows.
    pub parent_id: Option<u64>,
    pub overrides: ColumnOverrides,
    /// The name or column header of the custom field that identifies a row.
    pub key_field: Option<&'a str>,
    pub date_order: Option<DateOrder>,
    /// By issue id, whether a probable rename of that issue is one.
    pub renames: BTreeMap<u64, bool>,
    pub expected_plan_hash: Option<&'a str>,
}

#[derive(Default)]
pub struct ImportTable {
    pub header_row_number: usize,
    pub items: Vec<ImportItem>,
    /// Totals and remarks.
    pub skipped_rows: Vec<SourceRow>,
    /// The row numbers of parents whose estimate is only the sum of their subtasks'.
    pub subtotal_rows: Vec<usize>,
    /// The issues that rows probably rename or move, and that `ImportSource::renames` does not mention.
    pub(super) unconfirmed_renames: Vec<u64>,
    /// The parent of the top-level rows.
    pub(super) root_id: Option<u64>,
    pub(super) columns: Vec<ImportColumn>,
    /// One for each column. It is the default for a column that fills no custom field.
    pub(super) definitions: Vec<CustomFieldDefinition>,
    /// The column of `ImportSource::key_field`.
    pub(super) key_column_index: Option<usize>,
    pub(super) item_indexes_by_key: HashMap<String, usize>,
    pub(super) item_indexes_by_subject: HashMap<String, Vec<usize>>,
    /// The item indexes, each after its parent's.
    pub(super) parents_first_order: Vec<usize>,
    cell_errors: Vec<CellError>,
}

struct CellError {
    row_number: usize,
    column_index: usize,
    error: Error,
}

/// One issue of the table.
pub struct ImportItem {
    /// It has no cells for a level that another row only names.
    pub row: SourceRow,
    pub subject: String,
    pub parent: Option<IssueRef>,
    pub predecessors: Vec<Predecessor>,
    pub updates: FieldUpdates,
    /// The issue that it matches, or that was created for it.
    pub issue_id: Option<u64>,
    /// Whether the user has named that issue by its id.
    pub(super) has_explicit_id: bool,
    /// A row without a parent otherwise leaves its issue's parent as it is.
    pub(super) is_moved_to_top_level: bool,
}

#[derive(Clone, Copy)]
pub struct Predecessor {
    pub issue: IssueRef,
    /// `None` accepts the delay of an existing relation.
    pub delay: Option<i32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum IssueRef {
    /// An index into `ImportTable::items`.
    Item(usize),
    Issue(u64),
}

impl IssueRef {
    pub(super) fn get_issue_id(self) -> Option<u64> {
        if let Self::Issue(id) = self { Some(id) } else { None }
    }
}

impl ImportItem {
    pub(super) fn new(row: SourceRow, subject: String, parent_index: Option<usize>) -> Self {
        Self {
            row,
            subject,
            parent: parent_index.map(IssueRef::Item),
            predecessors: vec![],
            updates: FieldUpdates::default(),
            issue_id: None,
            has_explicit_id: false,
            is_moved_to_top_level: false,
        }
    }

    pub(super) fn find_issue<'a>(&self, issues: &'a IssuesById) -> Option<&'a Issue> {
        issues.get(&self.issue_id?)
    }
}

impl ImportTable {
    /// Reads the columns of `sheet`. `parse_items` reads its rows.
    pub(super) fn new(redmine: RedmineClient, source: &ImportSource, sheet: &Sheet) -> Result<Self> {
        let column_count = sheet.rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
        let project_id = Some(source.project_id);
        let custom_fields = custom_fields::fetch_issue_custom_fields(redmine, project_id)?;
        let mut columns =
            source.overrides.build_columns(&sheet.header.cells, column_count, &custom_fields)?;
        source.overrides.apply_title_unit(&sheet.title, &mut columns);
        let mut definitions = Vec::new();
        for column in &columns {
            definitions.push(match &column.custom_field {
                Some(field) => {
                    custom_fields::fetch_issue_field_definition(redmine, field.id, project_id, None)?
                }
                None => CustomFieldDefinition::default(),
            });
        }
        let key_column_index =
            source.key_field.map(|key| find_key_column(&columns, key, &custom_fields)).transpose()?;
        Ok(Self {
            header_row_number: sheet.header.number,
            root_id: source.parent_id,
            columns,
            definitions,
            key_column_index,
            ..Self::default()
        })
    }

    /// Fetches the issues of the project and its subprojects, with the fields that the table can be compared with.
    pub(super) fn fetch_existing_issues(
        &self,
        redmine: RedmineClient,
        project_id: u64,
    ) -> Result<IssuesById> {
        let identity_fields = [&field::PROJECT, &field::TRACKER, &field::SUBJECT, &field::PARENT];
        let mut selection = get_planning_fields()
            .merge_selection(FieldSelection::from_fields(&identity_fields))
            .with_relations();
        for column in &self.columns {
            if column.custom_field.is_some() {
                selection = selection.merge_selection(FieldSelection::select_all_fields());
            } else if let ColumnRole::Field(field) = column.role {
                selection = selection.merge_selection(FieldSelection::from_fields(&[field]));
            }
        }
        let target = build_issues_target(Some(project_id));
        let issues = csv_export::issues::scan_issues(redmine, target, &selection, Some)?;
        Ok(issues.into_iter().map(|issue| (issue.id, issue)).collect())
    }

    /// Maps each header to how its column is read.
    pub fn describe_columns(&self) -> IndexMap<String, String> {
        let mut descriptions = IndexMap::new();
        for column in &self.columns {
            descriptions
                .insert(truncate_with_ellipsis(&column.header, MAX_QUOTED_BYTES), column.describe_role());
        }
        descriptions
    }

    pub(super) fn find_column(&self, role: ColumnRole) -> Option<usize> {
        self.columns.iter().position(|column| column.role == role)
    }

    /// The column that has the item's subject, or that should have it.
    pub(super) fn find_subject_column(&self, item_index: usize) -> usize {
        let mut indexes: Vec<usize> = (0..self.columns.len()).collect();
        indexes.retain(|&index| self.columns[index].role.is_subject());
        let row = &self.items[item_index].row;
        let filled_index = indexes.iter().rfind(|&&index| !row.get_cell(index).is_empty());
        filled_index.or(indexes.last()).copied().unwrap_or(0)
    }

    /// Replaces an item by its issue, if it has one.
    pub(super) fn resolve_issue_ref(&self, reference: IssueRef) -> IssueRef {
        match reference {
            IssueRef::Item(index) => self.items[index].issue_id.map_or(reference, IssueRef::Issue),
            IssueRef::Issue(_) => reference,
        }
    }

    /// The resolved parent in the table, or else `root_id`.
    pub(super) fn get_parent(&self, item_index: usize) -> Option<IssueRef> {
        match self.items[item_index].parent {
            Some(parent) => Some(self.resolve_issue_ref(parent)),
            None => self.root_id.map(IssueRef::Issue),
        }
    }

    pub(super) fn get_row_key(&self, item_index: usize) -> Option<String> {
        match self.items[item_index].row.get_cell(self.key_column_index?) {
            "" => None,
            cell => Some(normalize_row_key(cell)),
        }
    }

    pub(super) fn get_issue_key(&self, issue: &Issue) -> Option<String> {
        let field = self.columns[self.key_column_index?].custom_field.as_ref()?;
        match format_custom_values(&issue.get_custom_value(field.id)?.value).concat().as_str() {
            "" => None,
            text => Some(normalize_row_key(text)),
        }
    }

    /// Whether the item and `issue` both have a key, and the keys differ.
    pub(super) fn has_different_key(&self, item_index: usize, issue: &Issue) -> bool {
        match (self.get_row_key(item_index), self.get_issue_key(issue)) {
            (Some(row_key), Some(issue_key)) => row_key != issue_key,
            _ => false,
        }
    }

    pub(super) fn add_error(&mut self, item_index: usize, column_index: usize, error: Error) {
        self.cell_errors.push(CellError {
            row_number: self.items[item_index].row.number,
            column_index,
            error,
        });
    }

    /// `reason` completes a sentence whose subject is the cell.
    pub(super) fn add_cell_error(&mut self, item_index: usize, column_index: usize, reason: &str) {
        let cell =
            truncate_with_ellipsis(self.items[item_index].row.get_cell(column_index), MAX_QUOTED_BYTES);
        self.add_error(item_index, column_index, build_validation_error(format!("\"{cell}\" {reason}.")));
    }

    /// Returns the value, or records the reason and returns `None`.
    pub(super) fn collect_cell_error<T>(
        &mut self,
        item_index: usize,
        column_index: usize,
        result: Result<T, String>,
    ) -> Option<T> {
        result.map_err(|reason| self.add_cell_error(item_index, column_index, &reason)).ok()
    }

    pub(super) fn build_validation_errors(&self) -> ValidationErrors {
        let mut cell_errors: Vec<&CellError> = self.cell_errors.iter().collect();
        cell_errors.sort_indirectly_by_key(|error| (error.row_number, error.column_index));
        let mut errors = ValidationErrors::default();
        for CellError { row_number, column_index, error } in cell_errors {
            errors.add_error(
                format!("row {row_number}, {}", self.columns[*column_index].header),
                error.clone(),
            );
        }
        errors
    }
}

fn find_key_column(columns: &[ImportColumn], key: &str, custom_fields: &[NamedRef]) -> Result<usize> {
    let normalized_key = normalize_text(key);
    for (index, column) in columns.iter().enumerate() {
        if let Some(field) = &column.custom_field
            && (normalize_text(&field.name) == normalized_key
                || normalize_text(&column.header) == normalized_key)
        {
            return Ok(index);
        }
    }
    let message = format!(
        "`key` is \"{}\", which is not a custom field that a column fills. Map a column to it in `columns`.",
        truncate_with_ellipsis(key, MAX_QUOTED_BYTES)
    );
    let names: Vec<&String> = custom_fields.iter().map(|field| &field.name).collect();
    Err(build_usage_error(message).add_detail("custom_fields", names))
}
