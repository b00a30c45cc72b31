//! The `update_issue` tool, for one issue or a batch.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value};

use super::batch_results::{BatchItemResult, OutcomeRow, build_outcome_rows, require_all_writes_stored};
use super::ignored_arguments::describe_ignored_blanks;
use super::issue_output::{
    FieldChangeOutput, build_field_changes, build_limited_field_changes, load_written_issue_output,
};
use super::notes::update_note;
use super::side_effects::{DryRunMetadata, IssueChangesRow, SideEffectsOutput};
use super::update_arguments::UpdateIssueArguments;
use super::update_retry::{RetryTarget, ShiftTargetDates, build_retry_arguments};
use crate::services::batch::WriteResult;
use crate::services::change_set::side_effects::SideEffect;
use crate::services::change_set::{
    AppliedChangeSet, ExecutionMode, IssueUpdate, StepResult, ValidatedChangeSet,
};
use crate::services::visibility::run_with_roles_prefetch;
use crate::tools::ToolContext;
use crate::tools::framework::files::open_upload_files;
use crate::tools::framework::limits::{OutputLimits, fit_limits_to_budget};
use crate::tools::framework::output::{
    ToolOutput, fit_to_budget, get_byte_budget, get_count_if_truncated, take_first_items,
};
use crate::util::error::{ErrorCategory, Result, WriteState};

#[derive(Serialize)]
struct UpdatedFieldsOutput {
    changed: IndexMap<String, FieldChangeOutput>,
    changed_count: Option<usize>,
    unverified: Vec<String>,
    /// The fields that were stored, and that a later edit replaced.
    overwritten: Vec<String>,
}

#[derive(Serialize)]
struct SingleUpdateOutput<'a> {
    id: u64,
    ignored: Option<&'a str>,
    note: Option<&'static str>,
    #[serde(flatten)]
    changed: UpdatedFieldsOutput,
    #[serde(flatten)]
    side_effects: SideEffectsOutput,
}

#[derive(Serialize)]
struct BatchUpdateOutput<'a> {
    data: Vec<OutcomeRow<'a, IssueUpdateKey, UpdatedFieldsOutput>>,
    total_count: usize,
    /// The ids of the issues, if the rows of `data` exceed the budget.
    stored: Vec<u64>,
    ignored: Option<&'a str>,
    #[serde(flatten)]
    side_effects: SideEffectsOutput,
}

#[derive(Serialize)]
struct IssueUpdateKey {
    id: u64,
    /// The dates of a shift that was not stored.
    target: Option<ShiftTargetDates>,
}

#[derive(Serialize)]
struct IncompleteUpdateDetails<'a> {
    /// The arguments of the call that finishes the batch.
    finish: &'a Map<String, Value>,
    ignored: Option<&'a str>,
    #[serde(flatten)]
    side_effects: SideEffectsOutput,
}

#[derive(Serialize)]
#[serde(untagged)]
enum UpdateIssuePreview<'a> {
    Single {
        #[serde(flatten)]
        dry_run: DryRunMetadata,
        #[serde(flatten)]
        issue: &'a IssueChangesRow,
        ignored: Option<&'a str>,
    },
    Batch {
        #[serde(flatten)]
        dry_run: DryRunMetadata,
        data: &'a [IssueChangesRow],
        total_count: usize,
        more: Option<&'static str>,
        ignored: Option<&'a str>,
    },
}

pub fn update_issue(context: ToolContext, args: &UpdateIssueArguments) -> Result<ToolOutput> {
    let ToolContext { redmine, settings, call, .. } = context;
    if let Some(note_id) = args.note_id {
        return update_note(context, args, note_id);
    }
    let files = open_upload_files(context, &args.attachments)?;
    let batch = args.parse_update_batch(call, &files)?;
    let change_set = batch.build_change_set(redmine, settings)?.validate_steps(redmine, args.mode)?;
    let ignored = describe_ignored_blanks(args, change_set.get_steps());
    let ignored = ignored.as_deref();
    if args.mode == ExecutionMode::Preview {
        return load_update_preview(context, args, &change_set, ignored);
    }
    let single_project_id = find_single_update(args, &change_set).map(|update| update.before.project.id);
    let AppliedChangeSet { steps, side_effects, .. } =
        run_with_roles_prefetch(redmine, single_project_id, || change_set.apply_steps(redmine))?;
    if single_project_id.is_some()
        && let [(_, Some(result))] = steps.as_slice()
    {
        let result = result.as_ref().map_err(Clone::clone)?;
        return verify_and_report_single_update(context, result, &side_effects, ignored);
    }
    let writes: Vec<_> = steps
        .into_iter()
        .filter_map(|(step, result)| Some(build_update_write_result(args, step.as_update()?, result)))
        .collect();
    verify_and_report_batch_update(context, args, &writes, &side_effects, ignored)
}

/// Returns the only update of a call with `id`, whose output is a record instead of a table.
fn find_single_update<'s, 'a>(
    args: &UpdateIssueArguments,
    change_set: &'s ValidatedChangeSet<'a>,
) -> Option<&'s IssueUpdate<'a>> {
    match change_set.get_steps() {
        [step] if args.id.is_some() => step.as_update(),
        _ => None,
    }
}

fn load_update_preview(
    context: ToolContext,
    args: &UpdateIssueArguments,
    change_set: &ValidatedChangeSet,
    ignored: Option<&str>,
) -> Result<ToolOutput> {
    let mut rows = Vec::new();
    for step in change_set.get_steps() {
        rows.push(IssueChangesRow {
            id: step.as_update().map(|update| update.before.id),
            changed: build_field_changes(&step.preview_differences(context.redmine)?),
        });
    }
    let affected_ids = change_set.list_other_affected_ids();
    if find_single_update(args, change_set).is_some() {
        return Ok(ToolOutput::serialize_pruned(UpdateIssuePreview::Single {
            dry_run: DryRunMetadata::new(&affected_ids),
            issue: &rows[0],
            ignored,
        }));
    }
    Ok(fit_to_budget(get_byte_budget(context.call), rows.len(), |max_count| {
        ToolOutput::serialize_pruned(UpdateIssuePreview::Batch {
            dry_run: DryRunMetadata::new(&affected_ids),
            data: take_first_items(&rows, max_count),
            total_count: rows.len(),
            more: (rows.len() > max_count).then_some("All were checked; only the first are shown."),
            ignored,
        })
        .into_table("data")
    }))
}

impl UpdatedFieldsOutput {
    fn new(result: &StepResult, max_count: usize) -> Self {
        Self {
            changed: build_limited_field_changes(&result.differences, max_count),
            changed_count: get_count_if_truncated(&result.differences, max_count),
            unverified: result.comparison.unverified.clone(),
            overwritten: result.comparison.overwritten.clone(),
        }
    }
}

impl<'a> SingleUpdateOutput<'a> {
    fn new(
        result: &StepResult,
        side_effects: &Result<Vec<SideEffect>>,
        ignored: Option<&'a str>,
        limits: OutputLimits,
    ) -> Self {
        Self {
            id: result.id,
            ignored,
            note: None,
            changed: UpdatedFieldsOutput::new(result, limits.max_items),
            side_effects: SideEffectsOutput::new(side_effects, limits),
        }
    }
}

fn verify_and_report_single_update(
    context: ToolContext,
    result: &StepResult,
    side_effects: &Result<Vec<SideEffect>>,
    ignored: Option<&str>,
) -> Result<ToolOutput> {
    let default_output = SingleUpdateOutput::new(result, side_effects, ignored, OutputLimits::DEFAULT);
    if let Err(error) = require_all_fields_stored(result) {
        return Err(error.with_details(default_output));
    }
    Ok(match &result.issue {
        Some(issue) => load_written_issue_output(context, issue, |limits| {
            SingleUpdateOutput::new(result, side_effects, ignored, limits)
        }),
        None => ToolOutput::serialize_pruned(SingleUpdateOutput {
            note: Some("Redmine accepted it, and you may no longer see the issue."),
            ..default_output
        }),
    })
}

fn require_all_fields_stored(result: &StepResult) -> Result<()> {
    result.comparison.require_complete(&format!("issue #{}", result.id))
}

fn build_update_write_result(
    args: &UpdateIssueArguments,
    update: &IssueUpdate,
    result: WriteResult<StepResult>,
) -> BatchItemResult<IssueUpdateKey, UpdatedFieldsOutput> {
    let result: WriteResult<_> = result.map(|result| {
        let result = result?;
        require_all_fields_stored(&result)?;
        Ok(UpdatedFieldsOutput::new(&result, usize::MAX))
    });
    let target = match &result {
        _ if args.shift_days.is_none() => None,
        Some(Ok(_)) => None,
        // Finishing the shift of a conflicting issue would overwrite the concurrent edit.
        Some(Err(error)) if error.category == ErrorCategory::Conflict => None,
        _ => ShiftTargetDates::from_update(update),
    };
    let id = update.before.id;
    BatchItemResult { key: id, key_fields: IssueUpdateKey { id, target }, result, additional_errors: vec![] }
}

fn verify_and_report_batch_update(
    context: ToolContext,
    args: &UpdateIssueArguments,
    writes: &[BatchItemResult<IssueUpdateKey, UpdatedFieldsOutput>],
    side_effects: &Result<Vec<SideEffect>>,
    ignored: Option<&str>,
) -> Result<ToolOutput> {
    let retry_targets: Vec<RetryTarget> = writes.iter().map(build_retry_target).collect();
    let retry_arguments = build_retry_arguments(args, &retry_targets);
    let advice = match (retry_arguments.is_empty(), args.shift_days.is_some()) {
        (true, false) => "Repeat only what was not stored.",
        (true, true) => "Do not shift again. Check the dates of the issues that were not stored.",
        (false, false) => {
            "To finish, fix what was rejected and call update_issue with details.finish as its arguments."
        }
        // Redmine may already have rescheduled an issue that was not written.
        (false, true) => {
            "Do not shift again. To finish, call update_issue with details.finish as its arguments."
        }
    };
    require_all_writes_stored(context.call, writes, advice, |limits| IncompleteUpdateDetails {
        finish: &retry_arguments,
        ignored,
        side_effects: SideEffectsOutput::new(side_effects, limits),
    })?;
    Ok(fit_limits_to_budget(get_byte_budget(context.call), |limits| {
        ToolOutput::serialize_pruned(BatchUpdateOutput {
            data: build_outcome_rows(writes, limits),
            total_count: writes.len(),
            ignored,
            stored: if limits.includes_outcomes {
                vec![]
            } else {
                writes.iter().map(|write| write.key).collect()
            },
            side_effects: SideEffectsOutput::new(side_effects, limits),
        })
        .into_table("data")
    }))
}

fn build_retry_target(write: &BatchItemResult<IssueUpdateKey, UpdatedFieldsOutput>) -> RetryTarget {
    let is_unwritten = match &write.result {
        Some(Ok(_)) => false,
        Some(Err(error)) => error.write_state == WriteState::NotWritten,
        None => true,
    };
    RetryTarget { id: write.key, is_unwritten, dates: write.key_fields.target }
}
