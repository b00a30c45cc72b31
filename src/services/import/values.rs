//! Converts each row's cells to field values. An empty cell requests no change.

use std::cmp::Ordering;
use std::collections::HashSet;

use super::cells::{self, DateOrder};
use super::columns::ColumnRole;
use super::table::{ImportSource, ImportTable, IssueRef, IssuesById};
use crate::config::Settings;
use crate::redmine::custom_fields::{self, CustomFieldFormat};
use crate::redmine::field_value::{FieldValue, MAX_SUBJECT_CHARS};
use crate::redmine::fields::{self as field, IssueField};
use crate::redmine::model::{Issue, NamedRef};
use crate::redmine::name_resolution::NameOrId;
use crate::redmine::{RedmineClient, projects};
use crate::services::change_set::unresolved_fields::UnresolvedFields;
use crate::util::error::{ErrorCategory, Result, build_validation_error};
use crate::util::sort::IndirectSort;

/// An estimate that is this close to the sum of the subtasks' is a subtotal.
const SUBTOTAL_TOLERANCE_HOURS: f64 = 0.05;

impl ImportTable {
    pub(super) fn resolve_row_field_values(
        &mut self,
        redmine: RedmineClient,
        settings: &Settings,
        source: &ImportSource,
        existing: &IssuesById,
    ) -> Result<()> {
        let date_order = source.date_order.or_else(|| self.infer_date_order(existing));
        for index in 0..self.items.len() {
            let issue = self.items[index].find_issue(existing);
            let project_id = issue.map_or(source.project_id, |issue| issue.project.id);
            self.validate_and_set_subject(index);
            for column_index in 0..self.columns.len() {
                let cell = self.items[index].row.get_cell(column_index);
                if cell.is_empty() {
                    continue;
                }
                let result = self.parse_cell(settings, column_index, cell, date_order);
                let Some(values) = self.collect_cell_error(index, column_index, result) else { continue };
                match values.resolve_fields(redmine, project_id, issue) {
                    Ok(resolved) => {
                        let updates = &mut self.items[index].updates;
                        updates.standard_fields.extend(resolved.standard_fields);
                        updates.custom_fields.extend(resolved.custom_fields);
                    }
                    Err(error) if error.category == ErrorCategory::Validation => {
                        self.add_error(index, column_index, error)
                    }
                    Err(error) => return Err(error),
                }
            }
            if issue.is_none() {
                self.validate_custom_fields(redmine, index, project_id)?;
            }
        }
        self.remove_subtotal_estimates(existing);
        self.reject_ambiguous_percentages();
        Ok(())
    }

    /// The error completes a sentence about `cell`.
    fn parse_cell(
        &self,
        settings: &Settings,
        column_index: usize,
        cell: &str,
        date_order: Option<DateOrder>,
    ) -> Result<UnresolvedFields, String> {
        let column = &self.columns[column_index];
        let is_date = self.is_date_column(column_index);
        let mut values = UnresolvedFields { clock: settings.clock, ..UnresolvedFields::default() };
        match (column.role, &column.custom_field) {
            (_, Some(field)) => {
                let text = if is_date {
                    cells::parse_date_cell(cell, date_order)?.to_string()
                } else {
                    cell.to_owned()
                };
                values.custom_fields.insert(format!("cf_{}", field.id), text.into());
            }
            (ColumnRole::Estimate(unit), _) => {
                let hours = cells::parse_hours_cell(cell, unit, settings.calendar.hours_per_day)?;
                values.resolved.set_value(&field::ESTIMATE, hours);
            }
            (ColumnRole::Field(field), _) if is_date => {
                values.resolved.set_value(field, cells::parse_date_cell(cell, date_order)?);
            }
            (ColumnRole::Field(field), _) => set_field(&mut values, field, cell)?,
            _ => {}
        }
        Ok(values)
    }

    fn is_date_column(&self, index: usize) -> bool {
        self.definitions[index].format == CustomFieldFormat::Date
            || [&field::START_DATE, &field::DUE_DATE]
                .map(ColumnRole::Field)
                .contains(&self.columns[index].role)
    }

    /// The custom fields whose format could not be determined.
    pub fn iter_unknown_format_fields(&self) -> impl Iterator<Item = &NamedRef> {
        self.columns
            .iter()
            .zip(&self.definitions)
            .filter(|(_, definition)| definition.format == CustomFieldFormat::Unknown)
            .filter_map(|(column, _)| column.custom_field.as_ref())
    }

    pub(super) fn may_be_float(&self, field: &NamedRef) -> bool {
        self.columns.iter().zip(&self.definitions).any(|(column, definition)| {
            column.custom_field.as_ref() == Some(field)
                && matches!(definition.format, CustomFieldFormat::Float | CustomFieldFormat::Unknown)
        })
    }

    fn validate_and_set_subject(&mut self, index: usize) {
        let column_index = self.find_subject_column(index);
        let item = &mut self.items[index];
        if item.subject.chars().count() > MAX_SUBJECT_CHARS {
            let reason = format!("is longer than Redmine's limit of {MAX_SUBJECT_CHARS} characters");
            self.add_cell_error(index, column_index, &reason);
        } else if !item.subject.is_empty() {
            item.updates.set_value(&field::SUBJECT, item.subject.clone());
        } else if item.issue_id.is_none() {
            self.add_error(index, column_index, build_validation_error("The row has values but no subject."));
        }
    }

    /// The order in which more dates are valid. On a tie, the one in which more equal the stored dates.
    fn infer_date_order(&self, existing: &IssuesById) -> Option<DateOrder> {
        let month_first_score = self.score_date_order(DateOrder::MonthFirst, existing);
        match month_first_score.cmp(&self.score_date_order(DateOrder::DayFirst, existing)) {
            Ordering::Greater => Some(DateOrder::MonthFirst),
            Ordering::Less => Some(DateOrder::DayFirst),
            Ordering::Equal => None,
        }
    }

    fn score_date_order(&self, order: DateOrder, existing: &IssuesById) -> (usize, usize) {
        let mut valid_count = 0;
        let mut equal_count = 0;
        for column_index in (0..self.columns.len()).filter(|&index| self.is_date_column(index)) {
            for item in &self.items {
                let cell = item.row.get_cell(column_index);
                if cells::is_date_order_ambiguous(cell)
                    && let Ok(date) = cells::parse_date_cell(cell, Some(order))
                {
                    valid_count += 1;
                    if let ColumnRole::Field(field) = self.columns[column_index].role
                        && let Some(issue) = item.find_issue(existing)
                    {
                        equal_count += usize::from((field.get_value)(issue) == FieldValue::Date(date));
                    }
                }
            }
        }
        (valid_count, equal_count)
    }

    /// Redmine silently drops a custom field that the new issue's tracker lacks.
    fn validate_custom_fields(
        &mut self,
        redmine: RedmineClient,
        index: usize,
        project_id: u64,
    ) -> Result<()> {
        let updates = &self.items[index].updates;
        if updates.custom_fields.is_empty() {
            return Ok(());
        }
        let project = projects::fetch_project(redmine, project_id)?;
        let default_tracker_id = project.trackers.iter().flatten().next().map(|tracker| tracker.id);
        let Some(tracker_id) = updates.get_id(&field::TRACKER).or(default_tracker_id) else { return Ok(()) };
        let Some(field_ids) = custom_fields::fetch_tracker_field_ids(redmine, project_id, tracker_id)? else {
            return Ok(());
        };
        for column_index in 0..self.columns.len() {
            if let Some(field) = &self.columns[column_index].custom_field
                && !field_ids.contains(&field.id)
                && !self.items[index].row.get_cell(column_index).is_empty()
            {
                let message =
                    format!("The row's tracker does not have the field {} in this project.", field.name);
                self.add_error(index, column_index, build_validation_error(message));
            }
        }
        Ok(())
    }

    /// A spreadsheet may save 100% as 1.
    fn reject_ambiguous_percentages(&mut self) {
        let Some(column_index) = self.find_column(ColumnRole::Field(&field::DONE_RATIO)) else { return };
        if !self.items.iter().all(|item| ["", "0", "1"].contains(&item.row.get_cell(column_index))) {
            return;
        }
        for index in 0..self.items.len() {
            if self.items[index].row.get_cell(column_index) == "1" {
                self.add_cell_error(
                    index,
                    column_index,
                    "may be 1% or 100%; format the column as percentages",
                );
            }
        }
    }

    /// Redmine adds a parent's estimate to its subtasks', so a subtotal would count twice.
    fn remove_subtotal_estimates(&mut self, existing: &IssuesById) {
        let mut descendant_hours = vec![0.0; self.items.len()];
        let old_parent_ids: HashSet<u64> = existing.values().filter_map(Issue::get_parent_id).collect();
        for &index in self.parents_first_order.iter().rev() {
            let item = &mut self.items[index];
            let mut hours = match item.updates.get_value(&field::ESTIMATE) {
                Some(FieldValue::Hours(hours)) => *hours,
                _ => 0.0,
            };
            if descendant_hours[index] > 0.0
                && (hours - descendant_hours[index]).abs() < SUBTOTAL_TOLERANCE_HOURS
            {
                item.updates.remove_field(&field::ESTIMATE);
                // An issue that is being split passes its estimate to its subtasks.
                if let Some(issue) = item.find_issue(existing)
                    && issue.estimated_hours.is_some()
                    && !old_parent_ids.contains(&issue.id)
                {
                    item.updates.set_value(&field::ESTIMATE, FieldValue::Empty);
                }
                self.subtotal_rows.push(item.row.number);
                hours = 0.0;
            }
            if let Some(IssueRef::Item(parent_index)) = item.parent {
                descendant_hours[parent_index] += descendant_hours[index] + hours;
            }
        }
        self.subtotal_rows.sort_indirectly();
    }
}

fn set_field(values: &mut UnresolvedFields, field: &'static IssueField, cell: &str) -> Result<(), String> {
    if field.entity_kind.is_some() {
        values.references.push((field, NameOrId(cell.to_owned())));
    } else if *field == field::DONE_RATIO {
        values.resolved.set_value(field, cells::parse_percent_cell(cell)?);
    } else if *field == field::IS_PRIVATE {
        values.resolved.set_value(field, cells::parse_boolean_cell(cell)?);
    } else if *field == field::DESCRIPTION {
        values.resolved.set_value(field, cell);
    }
    Ok(())
}
