//! Imports a table of issues. Every row is parsed and validated before the first write.

mod cells;
mod changes;
mod columns;
mod conflicts;
mod execution;
mod hierarchy;
mod matching;
mod preview;
mod references;
mod relation_dates;
mod relations;
mod renames;
mod table;
mod values;

use indexmap::IndexMap;

pub use self::cells::DateOrder;
use self::changes::IssueImport;
pub use self::columns::ColumnOverrides;
pub use self::execution::ImportOutcome;
pub use self::preview::{ErasedDates, ImportAction, ImportPreview, ItemChange};
pub use self::table::{ImportSource, ImportTable, IssueRef};
use super::project_data::fetch_issues_parent_date_mode;
use super::visibility::run_with_roles_prefetch;
use crate::config::Settings;
use crate::formats::sheet::Sheet;
use crate::redmine::{RedmineClient, projects};
use crate::services::change_set::ExecutionMode;
use crate::util::error::{Result, build_validation_error};
use crate::util::plan_hash::require_matching_plan_hash;

pub struct ImportResult {
    pub table: ImportTable,
    pub preview: ImportPreview,
    /// `None` if nothing was to be written.
    pub outcome: Option<ImportOutcome>,
}

pub fn import_table(
    redmine: RedmineClient,
    settings: &Settings,
    source: &ImportSource,
    mode: ExecutionMode,
) -> Result<ImportResult> {
    let mut import =
        run_with_roles_prefetch(redmine, Some(source.project_id), || load_import(redmine, settings, source))?;
    if let Err(error) = import.validate_rows(redmine, settings) {
        let renames: IndexMap<u64, bool> =
            import.table.unconfirmed_renames.iter().map(|&id| (id, true)).collect();
        return Err(error
            .add_detail("columns", import.table.describe_columns())
            .add_detail("renames", renames));
    }
    let preview = import.build_preview(redmine);
    require_matching_plan_hash(source.expected_plan_hash, &preview.plan_hash)?;
    let mut outcome = None;
    if mode == ExecutionMode::Write && !preview.changes.is_empty() {
        outcome = Some(import.apply_changes(redmine, settings)?);
    }
    Ok(ImportResult { table: import.table, preview, outcome })
}

/// Errors in cells are collected in the table, so that `validate_rows` can report all of them at once.
fn load_import<'a>(
    redmine: RedmineClient,
    settings: &Settings,
    source: &'a ImportSource,
) -> Result<IssueImport<'a>> {
    let sheet = Sheet::parse_csv(source.text, &|headers| source.overrides.score_header_row(headers))?;
    projects::require_writable_project(redmine, source.project_id, "issue_tracking")?;
    let mut table = ImportTable::new(redmine, source, &sheet)?;
    table.parse_items(sheet.rows);
    let mut existing = table.fetch_existing_issues(redmine, source.project_id)?;
    if let Some(id) = source.parent_id
        && !existing.contains_key(&id)
    {
        return Err(build_validation_error(format!(
            "`parent_id` is {id}, but issue #{id} is not in this project."
        )));
    }
    table.detect_and_validate_id_column(&existing, &source.overrides)?;
    table.build_key_indexes();
    table.parse_parents();
    table.parse_predecessors();
    table.sort_parents_first();
    table.match_issues(&existing, source, settings.calendar.hours_per_day);
    table.load_parent_privacy(redmine, &mut existing)?;
    table.resolve_row_field_values(redmine, settings, source, &existing)?;
    table.inherit_privacy(&existing);
    table.plan_clearing_relation_assigned_dates(redmine, &existing)?;
    table.reject_closed_parents(&existing);

    let parent_dates = fetch_issues_parent_date_mode(redmine, settings, existing.values())?;
    let plan = table.validate_and_build_resulting_plan(redmine, settings, &existing)?;
    table.validate_relations(settings, &plan, &existing, parent_dates);
    Ok(IssueImport::new(source, table, existing, plan, parent_dates))
}
