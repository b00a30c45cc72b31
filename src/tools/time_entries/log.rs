//! The `log_time` tool.

use std::collections::HashSet;

use indexmap::IndexMap;
use jiff::civil::Date;
use serde::Serialize;

use crate::redmine::RedmineClient;
use crate::redmine::model::{NamedRef, get_optional_id};
use crate::redmine::name_resolution::NameOrId;
use crate::redmine::time_entries::TimeEntry;
use crate::services::batch::WriteResult;
use crate::services::change_set::ExecutionMode;
use crate::services::time_entries::entries::{
    self, BatchOutcome, EntryOutcome, LoggedEntry, PreviewedEntry, TimeEntryRequest, format_entry_label,
};
use crate::tools::ToolContext;
use crate::tools::framework::argument_types::{CustomFieldInput, FreeText, HoursArgument, NestedObject};
use crate::tools::framework::arguments::arguments;
use crate::tools::framework::limits::{OutputLimits, fit_limits_to_budget};
use crate::tools::framework::output::{
    ToolOutput, fit_to_budget, get_byte_budget, get_count_if_truncated, take_first_items,
};
use crate::tools::issues::batch_results::{BatchItemResult, build_outcome_rows, require_all_writes_stored};
use crate::tools::issues::issue_output::{
    CustomValueRow, FieldChangeOutput, IdOutput, build_custom_value_rows, build_field_changes,
};
use crate::util::call_context::CallContext;
use crate::util::dates::Clock;
use crate::util::error::{Result, build_usage_error};
use crate::util::json::{RoundedNumber, is_false};

const MAX_LISTED_CUSTOM_FIELDS: usize = 20;
const MAX_BATCH_ENTRIES: usize = 100;
const MAX_LISTED_WARNINGS: usize = 20;

arguments! {
    struct LogTimeArguments {
        ..values: TimeEntryArguments,
        ..operation: TimeEntryOperationArguments,
        ..mode: ExecutionMode,
    }

    struct TimeEntryOperationArguments {
        /// Up to 100 at once. The other arguments are their defaults
        entries: Vec<NestedObject<TimeEntryArguments>>,
        /// Delete entry_id
        remove | delete: bool,
    }

    struct TimeEntryArguments {
        issue_id: Option<u64>,
        /// Instead of an issue
        project_id: Option<NameOrId>,
        /// 1.5, 1:30 or 1h30m
        hours: Option<HoursArgument>,
        activity_id: Option<NameOrId>,
        /// Default today
        spent_on | date: Option<Date>,
        comments | comment | notes: Option<FreeText>,
        /// Default me
        user_id: Option<NameOrId>,
        custom_fields: CustomFieldInput,
        /// The entry to correct
        entry_id: Option<u64>,
    }
}

#[derive(Serialize)]
struct TimeEntryOutput<'a> {
    #[serde(skip_serializing_if = "is_false")]
    dry_run: bool,
    #[serde(skip_serializing_if = "is_false")]
    removed: bool,
    id: u64,
    project: &'a NamedRef,
    issue: Option<IdOutput>,
    user: &'a NamedRef,
    activity: &'a NamedRef,
    hours: RoundedNumber,
    spent_on: Date,
    comments: &'a str,
    custom_fields: Vec<CustomValueRow<'a>>,
    changed: IndexMap<String, FieldChangeOutput>,
    unverified: Vec<String>,
    warnings: Vec<String>,
    url: String,
}

#[derive(Serialize)]
struct TimeEntryPreview {
    dry_run: Option<bool>,
    id: Option<u64>,
    changed: IndexMap<String, FieldChangeOutput>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct BatchTimeEntryOutput<'a, R> {
    dry_run: Option<bool>,
    data: &'a [R],
    total_count: usize,
    total_hours: RoundedNumber,
    warnings: &'a [String],
    warnings_count: Option<usize>,
}

#[derive(Serialize)]
struct TimeEntryKey {
    index: usize,
    id: Option<u64>,
}

#[derive(Serialize)]
struct SavedTimeEntryOutput {
    spent_on: Date,
    hours: RoundedNumber,
    changed: IndexMap<String, FieldChangeOutput>,
    unverified: Vec<String>,
}

#[derive(Serialize)]
struct TimeEntryWarningDetails<'a> {
    warnings: &'a [String],
}

pub fn log_time(context: ToolContext, args: &LogTimeArguments) -> Result<ToolOutput> {
    if args.operation.remove {
        return remove_entry(context.redmine, args);
    }
    if !args.operation.entries.is_empty() {
        return log_time_batch(context, args);
    }
    let request = args.values.build_request(&args.values, context.settings.clock);
    Ok(match entries::create_or_update_entry(context.redmine, &request, args.mode)? {
        EntryOutcome::Preview(preview) => ToolOutput::serialize_pruned(TimeEntryPreview {
            dry_run: Some(true),
            warnings: preview.warnings.clone(),
            ..TimeEntryPreview::new(&preview)
        }),
        EntryOutcome::Logged(logged) => ToolOutput::serialize_pruned(TimeEntryOutput {
            changed: build_field_changes(&logged.diffs),
            unverified: logged.unverified,
            warnings: logged.warnings,
            ..TimeEntryOutput::new(context.redmine, &logged.entry)
        }),
    })
}

fn remove_entry(redmine: RedmineClient, args: &LogTimeArguments) -> Result<ToolOutput> {
    let entry_id = match args.values.entry_id {
        Some(id) if args.operation.entries.is_empty() && args.values.hours.is_none() => id,
        _ => return Err(build_usage_error("`remove` needs `entry_id`, and no `hours` or `entries`.")),
    };
    let entry = entries::delete_entry(redmine, entry_id, args.mode)?;
    Ok(ToolOutput::serialize_pruned(TimeEntryOutput {
        dry_run: args.mode == ExecutionMode::Preview,
        removed: true,
        url: String::new(),
        ..TimeEntryOutput::new(redmine, &entry)
    }))
}

fn log_time_batch(context: ToolContext, args: &LogTimeArguments) -> Result<ToolOutput> {
    let requests = args.parse_batch_requests(context.settings.clock)?;
    let result = entries::create_or_update_entries(context.redmine, &requests, args.mode)?;
    match result.outcome {
        BatchOutcome::Preview(previews) => {
            Ok(build_batch_preview(context.call, &previews, result.total_hours))
        }
        BatchOutcome::Logged(results) => {
            verify_and_report_logged_entries(context.call, results, result.total_hours)
        }
    }
}

impl LogTimeArguments {
    fn parse_batch_requests(&self, clock: Clock) -> Result<Vec<TimeEntryRequest>> {
        let items = &self.operation.entries;
        if items.len() > MAX_BATCH_ENTRIES {
            return Err(build_usage_error(format!(
                "`entries` has {} items, and may have {MAX_BATCH_ENTRIES} at most.",
                items.len()
            )));
        }
        if let Some(id) = self.values.entry_id {
            return Err(build_usage_error(format!(
                "With `entries`, `entry_id` {id} must be inside an item."
            )));
        }
        let mut seen_ids = HashSet::new();
        let mut requests = Vec::new();
        for NestedObject(item) in items {
            if let Some(id) = item.entry_id
                && !seen_ids.insert(id)
            {
                return Err(build_usage_error(format!("`entries` names entry {id} twice.")));
            }
            requests.push(item.build_request(&self.values, clock));
        }
        Ok(requests)
    }
}

impl TimeEntryArguments {
    fn build_request(&self, defaults: &Self, clock: Clock) -> TimeEntryRequest {
        // `issue_id` and `project_id` are inherited only together.
        let target = if self.issue_id.is_some() || self.project_id.is_some() { self } else { defaults };
        let mut custom_fields = defaults.custom_fields.0.clone();
        custom_fields.extend(self.custom_fields.0.clone());
        TimeEntryRequest {
            entry_id: self.entry_id,
            issue_id: target.issue_id,
            project: target.project_id.clone(),
            user: self.user_id.clone().or(defaults.user_id.clone()),
            hours: self.hours.as_ref().or(defaults.hours.as_ref()).map(|hours| hours.0),
            activity: self.activity_id.clone().or(defaults.activity_id.clone()),
            spent_on: self.spent_on.or(defaults.spent_on),
            comments: self.comments.as_deref().or(defaults.comments.as_deref()).map(String::from),
            custom_fields,
            clock,
        }
    }
}

fn build_batch_preview(call: &CallContext, previews: &[PreviewedEntry], total_hours: f64) -> ToolOutput {
    let rows: Vec<TimeEntryPreview> = previews.iter().map(TimeEntryPreview::new).collect();
    let warnings: Vec<String> = previews
        .iter()
        .enumerate()
        .flat_map(|(index, preview)| prefix_warnings_with_index(index, &preview.warnings))
        .collect();
    fit_to_budget(get_byte_budget(call), rows.len(), |max_count| {
        ToolOutput::serialize_pruned(BatchTimeEntryOutput {
            dry_run: Some(true),
            ..BatchTimeEntryOutput::new(
                take_first_items(&rows, max_count),
                rows.len(),
                total_hours,
                &warnings,
            )
        })
        .into_table("data")
    })
}

fn verify_and_report_logged_entries(
    call: &CallContext,
    results: Vec<WriteResult<LoggedEntry>>,
    total_hours: f64,
) -> Result<ToolOutput> {
    let mut writes = Vec::new();
    let mut warnings = Vec::new();
    for (index, result) in results.into_iter().enumerate() {
        let mut key_fields = TimeEntryKey { index, id: None };
        if let Some(Ok(logged)) = &result {
            key_fields.id = Some(logged.entry.id);
            warnings.extend(prefix_warnings_with_index(index, &logged.warnings));
        }
        let result = result.map(|result| result.map(SavedTimeEntryOutput::new));
        writes.push(BatchItemResult { key: index as u64, key_fields, result, additional_errors: vec![] });
    }
    require_all_writes_stored(call, &writes, "Send again only the entries that were not stored.", |_| {
        TimeEntryWarningDetails { warnings: take_first_items(&warnings, MAX_LISTED_WARNINGS) }
    })?;
    Ok(fit_limits_to_budget(get_byte_budget(call), |limits| {
        let rows = build_outcome_rows(&writes, limits);
        ToolOutput::serialize_pruned(BatchTimeEntryOutput::new(&rows, writes.len(), total_hours, &warnings))
            .into_table("data")
    }))
}

fn prefix_warnings_with_index(index: usize, warnings: &[String]) -> impl Iterator<Item = String> {
    warnings.iter().map(move |warning| format!("{}: {warning}", format_entry_label(index)))
}

impl<'a, R> BatchTimeEntryOutput<'a, R> {
    fn new(data: &'a [R], total_count: usize, total_hours: f64, warnings: &'a [String]) -> Self {
        let warnings_count = get_count_if_truncated(warnings, MAX_LISTED_WARNINGS);
        Self {
            dry_run: None,
            data,
            total_count,
            total_hours: RoundedNumber(total_hours),
            warnings: take_first_items(warnings, MAX_LISTED_WARNINGS),
            warnings_count,
        }
    }
}

impl<'a> TimeEntryOutput<'a> {
    fn new(redmine: RedmineClient, entry: &'a TimeEntry) -> Self {
        Self {
            dry_run: false,
            removed: false,
            warnings: vec![],
            changed: IndexMap::new(),
            unverified: vec![],
            id: entry.id,
            project: &entry.project,
            issue: get_optional_id(&entry.issue).map(|id| IdOutput { id }),
            user: &entry.user,
            activity: &entry.activity,
            hours: RoundedNumber(entry.hours.0),
            spent_on: entry.spent_on,
            comments: &entry.comments,
            custom_fields: build_custom_value_rows(
                &entry.custom_fields,
                OutputLimits::from_detail_level(MAX_LISTED_CUSTOM_FIELDS),
            ),
            url: redmine.build_url(format_args!("/time_entries/{}/edit", entry.id)),
        }
    }
}

impl TimeEntryPreview {
    /// Without the warnings, which a batch lists separately.
    fn new(preview: &PreviewedEntry) -> Self {
        Self { dry_run: None, id: preview.id, changed: build_field_changes(&preview.diffs), warnings: vec![] }
    }
}

impl SavedTimeEntryOutput {
    fn new(logged: LoggedEntry) -> Self {
        Self {
            spent_on: logged.entry.spent_on,
            hours: RoundedNumber(logged.entry.hours.0),
            changed: build_field_changes(&logged.diffs),
            unverified: logged.unverified,
        }
    }
}
