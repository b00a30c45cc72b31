//! The issue fields that a scan requires, and their columns in the export.

use std::collections::BTreeSet;

use jiff::civil::Date;

use crate::redmine::fields::{self as field, IssueField};
use crate::redmine::model::{Issue, NamedRef};

/// The issue fields that a scan populates. Other fields may be empty.
#[derive(Clone, Default)]
pub struct FieldSelection {
    fields: Vec<&'static IssueField>,
    /// Single-valued text custom fields, which the export contains verbatim.
    text_custom_field_ids: Vec<u64>,
    pub(super) includes_relations: bool,
    /// A required field is missing from the export.
    requires_json: bool,
}

/// How a cell is converted to its issue field.
#[derive(Clone, Copy)]
pub enum CellDecoder {
    /// The cell is independent of the language. The function returns `None` for an unreliable cell.
    Literal(fn(&mut Issue, &str) -> Option<()>),
    /// The cell is a name. The function copies the field from a sample issue that has the same name.
    Reference(fn(&mut Issue, &Issue), NameUniqueness),
    Date(fn(&mut Issue) -> &mut Option<Date>),
    EstimatedHours,
    SpentHours,
    CustomText(u64),
    Relations,
}

/// The scope in which a name identifies one record.
#[derive(Clone, Copy, PartialEq)]
pub enum NameUniqueness {
    Global,
    PerProject,
    NotUnique,
}

pub struct ExportColumn {
    /// The value of the `c[]` parameter.
    pub name: String,
    pub field: Option<&'static IssueField>,
    pub decoder: CellDecoder,
}

/// In column order. Decoding some later columns depends on the project and tracker columns.
static EXPORTED_FIELDS: [(&IssueField, CellDecoder); 16] = [
    (&field::ID, CellDecoder::Literal(|issue, cell| cell.parse().ok().map(|id| issue.id = id))),
    (
        &field::PROJECT,
        CellDecoder::Reference(
            |issue, sample| issue.project = sample.project.clone(),
            NameUniqueness::NotUnique,
        ),
    ),
    (
        &field::TRACKER,
        CellDecoder::Reference(
            |issue, sample| issue.tracker = sample.tracker.clone(),
            NameUniqueness::Global,
        ),
    ),
    (
        &field::STATUS,
        CellDecoder::Reference(|issue, sample| issue.status = sample.status.clone(), NameUniqueness::Global),
    ),
    (
        &field::PRIORITY,
        CellDecoder::Reference(
            |issue, sample| issue.priority = sample.priority.clone(),
            NameUniqueness::Global,
        ),
    ),
    (
        &field::SUBJECT,
        CellDecoder::Literal(|issue, cell| {
            reject_escaped_cell(cell).map(|text| issue.subject = text.to_owned())
        }),
    ),
    (
        &field::ASSIGNEE,
        CellDecoder::Reference(
            |issue, sample| issue.assigned_to = sample.assigned_to.clone(),
            NameUniqueness::NotUnique,
        ),
    ),
    (
        &field::AUTHOR,
        CellDecoder::Reference(
            |issue, sample| issue.author = sample.author.clone(),
            NameUniqueness::NotUnique,
        ),
    ),
    (
        &field::VERSION,
        CellDecoder::Reference(
            |issue, sample| issue.fixed_version = sample.fixed_version.clone(),
            NameUniqueness::NotUnique,
        ),
    ),
    (
        &field::CATEGORY,
        CellDecoder::Reference(
            |issue, sample| issue.category = sample.category.clone(),
            NameUniqueness::PerProject,
        ),
    ),
    (
        &field::PARENT,
        CellDecoder::Literal(|issue, cell| {
            cell.parse().ok().map(|id| issue.parent = Some(NamedRef { id, name: String::new() }))
        }),
    ),
    (&field::START_DATE, CellDecoder::Date(|issue| &mut issue.start_date)),
    (&field::DUE_DATE, CellDecoder::Date(|issue| &mut issue.due_date)),
    (&field::ESTIMATE, CellDecoder::EstimatedHours),
    (
        &field::DONE_RATIO,
        CellDecoder::Literal(|issue, cell| {
            cell.parse().ok().filter(|&ratio| ratio <= 100).map(|ratio| issue.done_ratio = ratio)
        }),
    ),
    (&field::SPENT, CellDecoder::SpentHours),
];

/// Redmine may prefix a quote to a cell that a spreadsheet would evaluate as a formula, so a leading quote is ambiguous.
pub fn reject_escaped_cell(cell: &str) -> Option<&str> {
    if cell.starts_with('\'') { None } else { Some(cell) }
}

impl FieldSelection {
    pub fn from_fields(fields: &[&'static IssueField]) -> Self {
        Self { fields: fields.to_vec(), ..Self::default() }
    }

    pub fn select_all_fields() -> Self {
        Self { requires_json: true, ..Self::default() }
    }

    pub fn from_text_custom_field(custom_field_id: u64) -> Self {
        Self { text_custom_field_ids: vec![custom_field_id], ..Self::from_fields(&[&field::TRACKER]) }
    }

    /// Adds each issue's incoming `precedes` and `blocks` relations, without relation ids.
    pub fn with_relations(self) -> Self {
        Self { includes_relations: true, ..self }
    }

    pub fn merge_selection(mut self, other: Self) -> Self {
        self.fields.extend(other.fields);
        self.text_custom_field_ids.extend(other.text_custom_field_ids);
        Self {
            includes_relations: self.includes_relations || other.includes_relations,
            requires_json: self.requires_json || other.requires_json,
            ..self
        }
    }

    /// Returns `None` if the export lacks a selected field.
    pub(super) fn build_export_columns(&self) -> Option<Vec<ExportColumn>> {
        if self.requires_json || !self.fields.iter().all(|field| is_exported_field(field)) {
            return None;
        }
        let mut columns = Vec::new();
        for &(field, decoder) in EXPORTED_FIELDS.iter().filter(|(field, _)| self.requires_field(field)) {
            columns.push(ExportColumn {
                name: field.get_column_name().to_owned(),
                field: Some(field),
                decoder,
            });
        }
        for id in BTreeSet::from_iter(self.text_custom_field_ids.iter().copied()) {
            columns.push(ExportColumn {
                name: format!("cf_{id}"),
                field: None,
                decoder: CellDecoder::CustomText(id),
            });
        }
        if self.includes_relations {
            columns.push(ExportColumn {
                name: "relations".into(),
                field: None,
                decoder: CellDecoder::Relations,
            });
        }
        Some(columns)
    }

    fn requires_field(&self, field: &IssueField) -> bool {
        *field == field::ID
            || self.fields.contains(&field)
            || (*field == field::PROJECT && self.depends_on_project())
    }

    /// Returns whether decoding a selected column requires the project column.
    fn depends_on_project(&self) -> bool {
        !self.text_custom_field_ids.is_empty()
            || [&field::CATEGORY, &field::SPENT].iter().any(|field| self.fields.contains(field))
    }
}

fn is_exported_field(field: &IssueField) -> bool {
    EXPORTED_FIELDS.iter().any(|(exported_field, _)| *exported_field == field)
}
