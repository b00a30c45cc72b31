//! Decodes the rows of an issue export, using sample issues that were also fetched as JSON.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use csv::StringRecord;

use super::columns::{CellDecoder, ExportColumn, NameUniqueness, reject_escaped_cell};
use super::date_format::DateDecoder;
use super::rows::parse_hours_cell;
use crate::redmine::model::{CustomValue, Issue, Relation, format_custom_values};

/// `FieldSelection::build_export_columns` puts these columns after the id whenever another column depends on them.
const PROJECT_COLUMN_INDEX: usize = 1;
const TRACKER_COLUMN_INDEX: usize = 2;

/// A column index, and the cell contents that determine the decoding. One sample resolves all rows with the same key.
pub type SampleKey = (usize, String);

pub struct RowDecoder<'a> {
    pub columns: &'a [ExportColumn],
    /// The first sample for each key, or `None` if two samples conflict.
    samples: HashMap<SampleKey, Option<Arc<Issue>>>,
    /// The columns in which a sample had a value. Other columns are not trusted, because a plugin may change their units.
    verified_column_indexes: HashSet<usize>,
    date_decoder: DateDecoder,
    /// The relation type and delay for each label, or `None` if the label is not an incoming dependency.
    relations_by_label: HashMap<String, Option<(String, Option<i32>)>>,
}

enum CellDecodeError {
    MissingSample(String),
    RequiresJson,
}

/// Two decimals represent every multiple of three minutes exactly. Any other value may have been rounded.
pub fn is_exact_in_hundredths(hours: f64) -> bool {
    (hours * 100.0).round() % 5.0 == 0.0
}

impl<'a> RowDecoder<'a> {
    pub fn new(columns: &'a [ExportColumn]) -> Self {
        Self {
            columns,
            samples: HashMap::new(),
            verified_column_indexes: HashSet::new(),
            date_decoder: DateDecoder::default(),
            relations_by_label: HashMap::new(),
        }
    }

    /// The error lists the samples that `row` would supply. It is empty if the row can only be fetched as JSON.
    pub fn decode_row(&self, row: &StringRecord) -> Result<Issue, Vec<SampleKey>> {
        let mut issue = Issue::default();
        let mut missing_samples = Vec::new();
        let mut requires_json = false;
        for column_index in 0..self.columns.len() {
            match self.decode_cell(&mut issue, row, column_index) {
                Ok(())
                    if has_value(&row[column_index])
                        && !self.verified_column_indexes.contains(&column_index) =>
                {
                    missing_samples.push((column_index, String::new()))
                }
                Ok(()) => {}
                Err(CellDecodeError::MissingSample(key)) => missing_samples.push((column_index, key)),
                Err(CellDecodeError::RequiresJson) => requires_json = true,
            }
        }
        if requires_json || !missing_samples.is_empty() { Err(missing_samples) } else { Ok(issue) }
    }

    /// Returns the text that determines the cell's meaning, or `None` if decoding it needs no sample.
    fn build_sample_key(&self, row: &StringRecord, column_index: usize) -> Option<String> {
        let cell = &row[column_index];
        match self.columns[column_index].decoder {
            CellDecoder::SpentHours => Some(row[PROJECT_COLUMN_INDEX].to_owned()),
            CellDecoder::CustomText(_) => {
                Some(format!("{}\n{}", &row[PROJECT_COLUMN_INDEX], &row[TRACKER_COLUMN_INDEX]))
            }
            _ if cell.is_empty() => None,
            CellDecoder::Reference(_, NameUniqueness::PerProject) => {
                Some(format!("{}\n{cell}", &row[PROJECT_COLUMN_INDEX]))
            }
            CellDecoder::Reference(..) => Some(cell.to_owned()),
            CellDecoder::EstimatedHours
                if parse_hours_cell(cell).is_some_and(|hours| !is_exact_in_hundredths(hours)) =>
            {
                Some(cell.to_owned())
            }
            _ => None,
        }
    }

    fn decode_cell(
        &self,
        issue: &mut Issue,
        row: &StringRecord,
        column_index: usize,
    ) -> Result<(), CellDecodeError> {
        let sample = match self.build_sample_key(row, column_index) {
            Some(key) => match self.samples.get(&(column_index, key.clone())) {
                Some(sample) => Some(sample.as_deref().ok_or(CellDecodeError::RequiresJson)?),
                None => return Err(CellDecodeError::MissingSample(key)),
            },
            None => None,
        };
        let cell = &row[column_index];
        match (self.columns[column_index].decoder, sample) {
            (CellDecoder::Reference(copy_field, _), Some(sample)) => copy_field(issue, sample),
            (CellDecoder::EstimatedHours, Some(sample)) => issue.estimated_hours = sample.estimated_hours,
            // The export has 0 if the project hides its time entries.
            (CellDecoder::SpentHours, Some(sample)) if sample.spent_hours.is_some() => {
                let hours = parse_hours_cell(cell).filter(|&hours| is_exact_in_hundredths(hours));
                issue.spent_hours = Some(hours.ok_or(CellDecodeError::RequiresJson)?);
            }
            (CellDecoder::CustomText(id), Some(sample)) => {
                let value = reject_escaped_cell(cell).ok_or(CellDecodeError::RequiresJson)?;
                match sample.get_custom_value(id) {
                    Some(field) if field.multiple => return Err(CellDecodeError::RequiresJson),
                    Some(field) => {
                        issue.custom_fields.push(CustomValue { value: value.into(), ..field.clone() })
                    }
                    // The export also contains stale values of fields that no longer apply to the issue.
                    None => {}
                }
            }
            _ if cell.is_empty() => {}
            (CellDecoder::Literal(set_field), _) => {
                set_field(issue, cell).ok_or(CellDecodeError::RequiresJson)?
            }
            (CellDecoder::Date(get_field), _) => {
                *get_field(issue) =
                    Some(self.date_decoder.decode_date(cell).map_err(CellDecodeError::MissingSample)?)
            }
            (CellDecoder::EstimatedHours, None) => {
                issue.estimated_hours = Some(parse_hours_cell(cell).ok_or(CellDecodeError::RequiresJson)?)
            }
            (CellDecoder::Relations, _) => issue.relations = self.decode_relations(issue.id, cell)?,
            (CellDecoder::Reference(..) | CellDecoder::SpentHours | CellDecoder::CustomText(_), _) => {}
        }
        Ok(())
    }

    fn decode_relations(&self, issue_id: u64, cell: &str) -> Result<Vec<Relation>, CellDecodeError> {
        let mut relations = Vec::new();
        for (label, other_id) in parse_relations_cell(cell).ok_or(CellDecodeError::RequiresJson)? {
            if let Some((relation_type, delay)) = self
                .relations_by_label
                .get(label)
                .ok_or_else(|| CellDecodeError::MissingSample(label.to_owned()))?
            {
                relations.push(Relation {
                    id: 0,
                    issue_id: other_id,
                    issue_to_id: issue_id,
                    relation_type: relation_type.clone(),
                    delay: *delay,
                });
            }
        }
        Ok(relations)
    }

    /// `row` and `issue` must represent the same version of the same issue.
    pub fn add_sample(&mut self, row: &StringRecord, issue: &Arc<Issue>) {
        for (column_index, column) in self.columns.iter().enumerate() {
            if has_value(&row[column_index]) {
                self.verified_column_indexes.insert(column_index);
            }
            if let Some(key) = self.build_sample_key(row, column_index) {
                let first_sample =
                    self.samples.entry((column_index, key)).or_insert_with(|| Some(issue.clone()));
                if let (CellDecoder::Reference(..) | CellDecoder::EstimatedHours, Some(field)) =
                    (column.decoder, column.field)
                {
                    first_sample.take_if(|sample| (field.get_value)(sample) != (field.get_value)(issue));
                }
            }
            match (column.decoder, column.field.and_then(|field| (field.get_value)(issue).as_date())) {
                (CellDecoder::Date(_), Some(date)) => self.date_decoder.add_sample(&row[column_index], date),
                (CellDecoder::Relations, _) => self.add_relation_labels(&row[column_index], issue),
                _ => {}
            }
        }
    }

    fn add_relation_labels(&mut self, cell: &str, issue: &Issue) {
        for (label, other_id) in parse_relations_cell(cell).unwrap_or_default() {
            let mut relations = issue
                .relations
                .iter()
                .filter(|relation| relation.issue_id == other_id || relation.issue_to_id == other_id);
            // With two relations between the same issues, the label could belong to either.
            if let (Some(relation), None) = (relations.next(), relations.next()) {
                let dependency = if is_incoming_dependency(issue, relation) {
                    Some((relation.relation_type.clone(), relation.delay))
                } else {
                    None
                };
                self.relations_by_label.insert(label.to_owned(), dependency);
            }
        }
    }

    /// Returns whether `row` has the dates and the estimate of `issue`, or cannot be decoded.
    /// A duplicate name explains a different id, and rounding explains 0.01 hours, but nothing explains other differences.
    pub fn matches_dates_and_estimate(&self, row: &StringRecord, issue: &Issue) -> bool {
        let Ok(decoded) = self.decode_row(row) else { return true };
        self.columns
            .iter()
            .filter(|column| matches!(column.decoder, CellDecoder::EstimatedHours | CellDecoder::Date(_)))
            .all(|column| matches_column(column, &decoded, issue))
    }

    /// Returns whether `row` decodes to `issue`, or cannot be decoded. `false` means that the export format is unknown.
    pub fn matches_issue(&self, row: &StringRecord, issue: &Issue) -> bool {
        let Ok(decoded) = self.decode_row(row) else { return true };
        self.columns.iter().all(|column| matches_column(column, &decoded, issue))
    }
}

fn matches_column(column: &ExportColumn, decoded: &Issue, expected: &Issue) -> bool {
    match (column.decoder, column.field) {
        (_, Some(field)) => (field.get_value)(decoded).matches_stored_value(&(field.get_value)(expected)),
        (CellDecoder::CustomText(id), _) => {
            format_custom_field(decoded, id) == format_custom_field(expected, id)
        }
        _ => collect_incoming_dependencies(decoded) == collect_incoming_dependencies(expected),
    }
}

fn format_custom_field(issue: &Issue, field_id: u64) -> Option<Vec<String>> {
    issue.get_custom_value(field_id).map(|field| format_custom_values(&field.value))
}

/// Returns the source issue id, type and delay of each incoming dependency.
fn collect_incoming_dependencies(issue: &Issue) -> HashSet<(u64, &str, i32)> {
    issue
        .relations
        .iter()
        .filter(|relation| is_incoming_dependency(issue, relation))
        .map(|relation| (relation.issue_id, relation.relation_type.as_str(), relation.delay.unwrap_or(0)))
        .collect()
}

fn has_value(cell: &str) -> bool {
    !cell.is_empty() && parse_hours_cell(cell) != Some(0.0)
}

fn is_incoming_dependency(issue: &Issue, relation: &Relation) -> bool {
    relation.issue_to_id == issue.id && ["precedes", "blocks"].contains(&relation.relation_type.as_str())
}

/// Returns the label and issue id of each relation in a cell such as `Follows (2 days) #12, Blocks #7`.
fn parse_relations_cell(cell: &str) -> Option<Vec<(&str, u64)>> {
    let mut relations = Vec::new();
    let mut remaining = cell;
    while !remaining.is_empty() {
        let (label, suffix) = remaining.split_once('#')?;
        let (issue_id, next) = suffix.split_once(", ").unwrap_or((suffix, ""));
        relations.push((label, issue_id.parse().ok()?));
        remaining = next;
    }
    Some(relations)
}
