//! `import_issues`.

use std::collections::BTreeMap;

use encoding_rs::Encoding;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::formats::sheet::MAX_IMPORT_BYTES;
use crate::redmine::field_diff::FieldChange;
use crate::redmine::name_resolution::{self, NameOrId};
use crate::services::change_set::ExecutionMode;
use crate::services::import::{
    ColumnOverrides, DateOrder, ErasedDates, ImportAction, ImportOutcome, ImportPreview, ImportResult,
    ImportSource, ImportTable, IssueRef, ItemChange, import_table,
};
use crate::tools::ToolContext;
use crate::tools::framework::argument_types::TrimmedString;
use crate::tools::framework::arguments::{arguments, choices};
use crate::tools::framework::files::read_permitted_file;
use crate::tools::framework::limits::OutputLimits;
use crate::tools::framework::output::{
    ToolOutput, build_list_output, get_count_if_truncated, take_first_items,
};
use crate::tools::issues::issue_output::{FieldChangeOutput, build_field_changes};
use crate::tools::issues::side_effects::SideEffectsOutput;
use crate::util::error::{
    Error, ErrorCategory, Result, WriteState, build_usage_error, build_validation_error,
};
use crate::util::paging::PageParams;
use crate::util::text::encoding::decode_text;
use crate::util::text::{parse_boolean, truncate_with_ellipsis};

const MAX_LISTED_ITEMS: usize = 20;
const MAX_SUBJECT_BYTES: usize = 120;
const MAX_SKIPPED_ROW_BYTES: usize = 60;
const MAX_FAILURE_BYTES: usize = 300;

choices! {
    impl DateOrder { MonthFirst = "mdy", DayFirst = "dmy" }
}

arguments! {
    struct ImportIssuesArguments {
        project_id | id: NameOrId,
        /// A path
        file: Option<TrimmedString>,
        /// Instead of file
        text: Option<String>,
        /// Import under this issue
        parent_id: Option<u64>,
        /// {header: field}, where a header is misread. Also row_key, parent, level, predecessors, person_days, ignore
        columns: Map<String, Value>,
        /// A custom field that identifies a row
        key: Option<TrimmedString>,
        /// {issue id: true or false}, for a probable rename
        renames: Map<String, Value>,
        encoding: Option<&'static Encoding>,
        date_order: Option<DateOrder>,
        /// Write; without it, a preview
        apply: bool,
        /// A preview's plan_hash: write only those changes
        expected_plan_hash: Option<TrimmedString>,
        ..page: PageParams,
    }
}

#[derive(Serialize)]
struct ImportMetadata<'a> {
    applied: bool,
    plan_hash: String,
    encoding: Option<&'static str>,
    header_row: usize,
    columns: IndexMap<String, String>,
    created: usize,
    changed: usize,
    unchanged: usize,
    links_added: usize,
    missing: usize,
    missing_issues: Vec<MissingIssueRow>,
    /// Totals and remarks.
    skipped_rows: IndexMap<String, String>,
    skipped_rows_count: Option<usize>,
    /// The parents whose estimate is only the sum of their subtasks'.
    subtotal_rows: &'a [usize],
    erased_parent_dates: &'a [ErasedDates],
    erased_parent_dates_count: Option<usize>,
    unavailable: Vec<String>,
    #[serde(flatten)]
    side_effects: SideEffectsOutput,
}

#[derive(Serialize)]
struct MissingIssueRow {
    id: u64,
    subject: String,
}

/// An item that is created or changed.
#[derive(Serialize)]
struct ImportActionRow {
    row: usize,
    action: &'static str,
    id: Option<u64>,
    subject: String,
    /// A new issue's, in a preview.
    #[serde(flatten)]
    values: IndexMap<String, Value>,
    changed: IndexMap<String, FieldChangeOutput>,
    under: Option<String>,
    after: Vec<String>,
}

#[derive(Serialize)]
struct ImportFailureRow {
    row: Option<usize>,
    id: Option<u64>,
    error: String,
}

pub fn import_issues(context: ToolContext, args: &ImportIssuesArguments) -> Result<ToolOutput> {
    let (text, encoding) = read_import_text(context, args)?;
    let source = ImportSource {
        project_id: name_resolution::resolve_project_id(context.redmine, &args.project_id)?,
        text: &text,
        parent_id: args.parent_id,
        overrides: parse_column_overrides(&args.columns),
        key_field: args.key.as_ref().map(|TrimmedString(key)| key.as_str()),
        date_order: args.date_order,
        renames: parse_renames(&args.renames)?,
        expected_plan_hash: args.expected_plan_hash.as_ref().map(|TrimmedString(hash)| hash.as_str()),
    };
    let mode = if args.apply { ExecutionMode::Write } else { ExecutionMode::Preview };
    let ImportResult { table, preview, outcome } =
        import_table(context.redmine, context.settings, &source, mode)?;
    let mut metadata =
        ImportMetadata { applied: args.apply, encoding, ..ImportMetadata::new(&table, &preview) };
    if let Some(outcome) = outcome {
        require_import_complete(&table, &outcome, &metadata)?;
        let side_effects = outcome.side_effects_error.map_or(Ok(outcome.rescheduled_issues), Err);
        metadata.side_effects =
            SideEffectsOutput::new(&side_effects, OutputLimits::from_detail_level(MAX_LISTED_ITEMS));
    }
    let changes: Vec<&ItemChange> = preview.changes.iter().collect();
    let rows = args.page.paginate_rows(changes).map_rows(|change| ImportActionRow::new(&table, change));
    Ok(build_list_output(context.call, args.page, rows, metadata))
}

impl<'a> ImportMetadata<'a> {
    fn new(table: &'a ImportTable, preview: &'a ImportPreview) -> Self {
        let created = preview.changes.iter().filter(|change| change.action == ImportAction::Create).count();
        let missing_issues =
            take_first_items(&preview.unmatched_issues, MAX_LISTED_ITEMS / 2).iter().map(|issue| {
                MissingIssueRow {
                    id: issue.id,
                    subject: truncate_with_ellipsis(&issue.name, MAX_SUBJECT_BYTES),
                }
            });
        let skipped_rows = take_first_items(&table.skipped_rows, MAX_LISTED_ITEMS).iter().map(|row| {
            (
                row.number.to_string(),
                truncate_with_ellipsis(row.cells.join(" ").trim(), MAX_SKIPPED_ROW_BYTES),
            )
        });
        let unavailable = table.iter_unknown_format_fields().take(MAX_LISTED_ITEMS).map(|field| {
            format!(
                "the format of {}, whose cells are checked only by `apply`, before its first write",
                field.name
            )
        });
        Self {
            applied: false,
            plan_hash: preview.plan_hash.clone(),
            encoding: None,
            header_row: table.header_row_number,
            columns: table.describe_columns(),
            created,
            changed: preview.changes.len() - created,
            unchanged: table.items.len() - preview.changes.len(),
            links_added: preview.changes.iter().map(|change| change.new_predecessors.len()).sum(),
            missing: preview.unmatched_issues.len(),
            missing_issues: missing_issues.collect(),
            skipped_rows: skipped_rows.collect(),
            skipped_rows_count: get_count_if_truncated(&table.skipped_rows, MAX_LISTED_ITEMS),
            subtotal_rows: take_first_items(&table.subtotal_rows, MAX_LISTED_ITEMS),
            erased_parent_dates: take_first_items(&preview.erased_parent_dates, MAX_LISTED_ITEMS),
            erased_parent_dates_count: get_count_if_truncated(&preview.erased_parent_dates, MAX_LISTED_ITEMS),
            unavailable: unavailable.collect(),
            side_effects: SideEffectsOutput::default(),
        }
    }
}

/// A header that maps to null, false or an empty string is ignored. Any other value must name a field.
fn parse_column_overrides(columns: &Map<String, Value>) -> ColumnOverrides {
    let mut overrides = Vec::new();
    for (header, value) in columns {
        let name = match value {
            Value::Null | Value::Bool(false) => "ignore".to_owned(),
            Value::String(name) if name.is_empty() => "ignore".to_owned(),
            Value::String(name) => name.clone(),
            other => other.to_string(),
        };
        overrides.push((header.clone(), name));
    }
    ColumnOverrides(overrides)
}

fn parse_renames(renames: &Map<String, Value>) -> Result<BTreeMap<u64, bool>> {
    let mut parsed = BTreeMap::new();
    for (key, value) in renames {
        let is_rename = value.as_bool().or_else(|| parse_boolean(value.as_str()?));
        let (Some(id), Some(is_rename)) = (NameOrId(key.clone()).parse_id(), is_rename) else {
            return Err(build_usage_error(format!(
                "`renames` maps an issue id to true or false, but has \"{}\": {}.",
                truncate_with_ellipsis(key, 80),
                truncate_with_ellipsis(&value.to_string(), 80)
            )));
        };
        parsed.insert(id, is_rename);
    }
    Ok(parsed)
}

fn read_import_text(
    context: ToolContext,
    args: &ImportIssuesArguments,
) -> Result<(String, Option<&'static str>)> {
    match (&args.file, &args.text) {
        (Some(TrimmedString(path)), None) => {
            let bytes = read_permitted_file(context, path, MAX_IMPORT_BYTES)?;
            if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
                return Err(build_validation_error(format!(
                    "`file` \"{path}\" is a workbook. Save the sheet as CSV, or paste its cells as `text`."
                )));
            }
            let (text, encoding) = decode_text(&bytes, args.encoding);
            match text.find(['\u{fffd}', '\0']) {
                Some(offset) => Err(build_validation_error(format!(
                    "Line {} is not text in {}. Give the file's `encoding`, or save it as CSV UTF-8.",
                    text[..offset].matches('\n').count() + 1,
                    encoding.name()
                ))),
                None => Ok((text, Some(encoding.name()))),
            }
        }
        (None, Some(text)) if text.len() as u64 <= MAX_IMPORT_BYTES => Ok((text.clone(), None)),
        (None, Some(_)) => {
            Err(build_validation_error(format!("`text` may have {} MiB at most.", MAX_IMPORT_BYTES >> 20)))
        }
        _ => Err(build_usage_error("Give either `file` or `text`.")),
    }
}

fn require_import_complete(
    table: &ImportTable,
    outcome: &ImportOutcome,
    metadata: &ImportMetadata,
) -> Result<()> {
    let failures: Vec<ImportFailureRow> = take_first_items(&outcome.failures, MAX_LISTED_ITEMS)
        .iter()
        .map(|(index, error)| ImportFailureRow::new(table, *index, error))
        .collect();
    let progress = format!(
        "{} of {} issues were created, and {} links or changes stored",
        outcome.created_count, metadata.created, outcome.other_write_count
    );
    let error = match failures.first() {
        Some(failure) => {
            let location = failure.row.map(|row| format!("Row {row}: ")).unwrap_or_default();
            let is_conflict = outcome.failures[0].1.category == ErrorCategory::Conflict;
            let category = if is_conflict { ErrorCategory::Conflict } else { ErrorCategory::Validation };
            category.build_error(format!(
                "{progress}. {location}{}. Correct that and import again; nothing is duplicated.",
                failure.error.trim_end_matches('.')
            ))
        }
        None if outcome.is_interrupted => ErrorCategory::Timeout.build_error(format!(
            "The call ended early; {progress}. Import again to finish; nothing is duplicated."
        )),
        None => return Ok(()),
    };
    let is_unknown = outcome.failures.iter().any(|(_, error)| error.is_outcome_unknown());
    Err(error
        .set_write_state(if is_unknown { WriteState::Unknown } else { WriteState::Partial })
        .add_detail("created", outcome.created_count)
        .add_detail("failures", failures)
        .add_detail("failures_count", outcome.failures.len())
        .add_detail("erased_parent_dates", metadata.erased_parent_dates))
}

impl ImportFailureRow {
    fn new(table: &ImportTable, item_index: Option<usize>, error: &Error) -> Self {
        let item = item_index.map(|index| &table.items[index]);
        Self {
            row: item.map(|item| item.row.number),
            id: item.and_then(|item| item.issue_id),
            error: truncate_with_ellipsis(&error.clone().scope_message_to_step().message, MAX_FAILURE_BYTES),
        }
    }
}

impl ImportActionRow {
    fn new(table: &ImportTable, change: &ItemChange) -> Self {
        let item = &table.items[change.item_index];
        let mut row = Self {
            row: item.row.number,
            action: "create",
            id: item.issue_id,
            subject: truncate_with_ellipsis(&item.subject, MAX_SUBJECT_BYTES),
            values: IndexMap::new(),
            changed: IndexMap::new(),
            under: None,
            after: vec![],
        };
        match change.action {
            // It has been created, so its id suffices.
            ImportAction::Create if item.issue_id.is_some() => return row,
            ImportAction::Create => {
                for difference in &change.differences {
                    if let FieldChange::Replaced { to, .. } = &difference.change
                        && !["subject", "row", "action", "id"].contains(&difference.name.as_str())
                    {
                        row.values.insert(difference.name.clone(), to.format_truncated_json());
                    }
                }
                row.under = item.parent.map(|parent| format_issue_ref(table, parent));
            }
            ImportAction::Update => {
                row.action = "change";
                row.changed = build_field_changes(&change.differences);
            }
        }
        for predecessor in &change.new_predecessors {
            let name = format_issue_ref(table, predecessor.issue);
            row.after.push(match predecessor.delay {
                None | Some(0) => name,
                Some(days) => format!("{name} {days:+} days"),
            });
        }
        row
    }
}

fn format_issue_ref(table: &ImportTable, reference: IssueRef) -> String {
    match reference {
        // A level that has no row of its own shares its row number with another item.
        IssueRef::Item(index) if table.items[index].row.cells.is_empty() => {
            truncate_with_ellipsis(&table.items[index].subject, MAX_SUBJECT_BYTES)
        }
        IssueRef::Item(index) => format!("row {}", table.items[index].row.number),
        IssueRef::Issue(id) => format!("#{id}"),
    }
}
