//! The `create_issue` tool.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::Serialize;

use super::batch_results::{BatchItemResult, OutcomeRow, require_all_writes_stored};
use super::fields::IssueFieldArguments;
use super::issue_output::{
    FieldChangeOutput, MAX_SUBTASK_SUBJECT_BYTES, build_field_changes, load_written_issue_output,
};
use super::side_effects::{DryRunMetadata, SideEffectsOutput};
use crate::redmine::name_resolution::NameOrId;
use crate::services::change_set::ExecutionMode;
use crate::services::change_set::create::{
    self, CreateIssueOutcome, CreateIssueRequest, CreatedIssue, CreationPreview, SubtaskRequest,
    SubtaskResult, TreeRoot,
};
use crate::tools::ToolContext;
use crate::tools::framework::argument_types::{FreeText, NestedObject, TrimmedString};
use crate::tools::framework::arguments::arguments;
use crate::tools::framework::files::open_upload_files;
use crate::tools::framework::limits::OutputLimits;
use crate::tools::framework::output::{
    ToolOutput, fit_to_budget, get_byte_budget, get_count_if_truncated, take_first_items,
};
use crate::util::error::{Result, build_usage_error};
use crate::util::text::truncate_with_ellipsis;

const MAX_SUBTASKS: usize = 100;
const SUBTASK_RESCHEDULING_NOTE: &str = "Redmine moves a linked subtask to the day after its predecessors, \
                             and by default takes a parent's dates and priority from its subtasks.";

arguments! {
    struct CreateIssueArguments {
        project_id: Option<NameOrId>,
        /// Leave out to add only children, under parent_id
        subject | title: Option<FreeText>,
        /// A template issue, with its subtasks and links. start_date moves them all
        copy_from: Option<u64>,
        parent_id | parent_issue_id: Option<u64>,
        watchers | watcher_user_ids: Vec<NameOrId>,
        /// File paths
        attachments: Vec<TrimmedString>,
        /// Lychee only
        checklist: Vec<String>,
        /// Subtasks. after: 0-based indexes of the siblings that precede it
        children: Vec<NestedObject<SubtaskArguments>>,
        ..fields: IssueFieldArguments,
        ..mode: ExecutionMode,
    }

    struct SubtaskArguments {
        subject | title: String,
        after: Vec<usize>,
        ..fields: IssueFieldArguments,
    }
}

#[derive(Serialize)]
struct CreateIssueMetadata<'a> {
    id: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    children: Vec<OutcomeRow<'a, SubtaskKey, CreatedSubtaskOutput>>,
    #[serde(flatten)]
    side_effects: SideEffectsOutput,
    unverified: &'a [String],
    overwritten: &'a [String],
    not_copied: &'a BTreeSet<String>,
    taken_from_subtasks: &'a [&'static str],
}

#[derive(Serialize)]
struct SubtaskKey {
    index: usize,
    id: Option<u64>,
}

#[derive(Serialize)]
struct CreatedSubtaskOutput {
    subject: String,
}

#[derive(Serialize)]
struct CreateIssuePreview<'a> {
    #[serde(flatten)]
    dry_run: DryRunMetadata,
    changed: IndexMap<String, FieldChangeOutput>,
    children: Vec<SubtaskPreviewRow>,
    children_count: Option<usize>,
    links: Option<usize>,
    required_unless_default: &'a [String],
    not_copied: &'a BTreeSet<String>,
    note: Option<&'static str>,
}

#[derive(Serialize)]
struct SubtaskPreviewRow {
    /// The index of the parent in `children`.
    under: Option<usize>,
    changed: IndexMap<String, FieldChangeOutput>,
}

pub fn create_issue(context: ToolContext, args: &CreateIssueArguments) -> Result<ToolOutput> {
    let request = args.build_request(context)?;
    let result = create::create_issue(context.redmine, context.settings, request, args.mode)?;
    match &result.outcome {
        CreateIssueOutcome::Preview(preview) => {
            Ok(build_preview_output(context, preview, &result.omitted_values))
        }
        CreateIssueOutcome::Created(created) => {
            verify_and_report_creation(context, created, &result.omitted_values)
        }
    }
}

impl CreateIssueArguments {
    fn build_request(&self, context: ToolContext) -> Result<CreateIssueRequest<'_>> {
        let root = self.parse_tree_root()?;
        if self.children.len() > MAX_SUBTASKS {
            return Err(build_usage_error(format!(
                "`children` has {} items, and may have {MAX_SUBTASKS} at most.",
                self.children.len()
            )));
        }
        let mut subtasks = Vec::new();
        for (index, NestedObject(child)) in self.children.iter().enumerate() {
            let values = child
                .fields
                .parse_unresolved_fields(Some(&child.subject), None)
                .map_err(|error| error.add_context(format!("children[{index}] (nothing was written)")))?;
            subtasks.push(SubtaskRequest {
                values,
                predecessor_indexes: child.after.clone(),
                parent_index: None,
            });
        }
        let mut values = self.fields.parse_unresolved_fields(self.subject.as_deref(), self.parent_id)?;
        // Some clients send the text "null" for an unset argument. It must not replace a template's description.
        values.resolved.standard_fields.retain(|(_, value)| value.as_text() != Some("null"));
        Ok(CreateIssueRequest {
            project: self.project_id.as_ref(),
            root,
            values,
            watchers: &self.watchers,
            files: open_upload_files(context, &self.attachments)?,
            checklist: &self.checklist,
            subtasks,
        })
    }

    fn parse_tree_root(&self) -> Result<TreeRoot> {
        if let Some(template_id) = self.copy_from {
            if !self.children.is_empty() {
                return Err(build_usage_error("Give either `copy_from` or `children`."));
            }
            return Ok(TreeRoot::Copy(template_id));
        }
        if self.subject.is_some() {
            return Ok(TreeRoot::New);
        }
        let parent_id = match self.parent_id {
            Some(id) if !self.children.is_empty() => id,
            _ => return Err(build_usage_error("`subject` is required.")),
        };
        if !self.watchers.is_empty() || !self.attachments.is_empty() || !self.checklist.is_empty() {
            return Err(build_usage_error(
                "`watchers`, `attachments` and `checklist` need a `subject`: subtasks do not take them.",
            ));
        }
        Ok(TreeRoot::Existing(parent_id))
    }
}

fn build_preview_output(
    context: ToolContext,
    preview: &CreationPreview,
    omitted_values: &BTreeSet<String>,
) -> ToolOutput {
    let subtasks = &preview.subtasks;
    fit_to_budget(get_byte_budget(context.call), subtasks.len(), |max_count| {
        ToolOutput::serialize_pruned(CreateIssuePreview {
            dry_run: DryRunMetadata::new(&preview.affected_ids),
            changed: build_field_changes(&preview.root_diffs),
            children: take_first_items(subtasks, max_count)
                .iter()
                .map(|subtask| SubtaskPreviewRow {
                    under: subtask.parent_index,
                    changed: build_field_changes(&subtask.diffs),
                })
                .collect(),
            children_count: get_count_if_truncated(subtasks, max_count),
            links: (preview.relation_count > 0).then_some(preview.relation_count),
            required_unless_default: &preview.missing_required_fields,
            not_copied: omitted_values,
            note: if subtasks.is_empty() { None } else { Some(SUBTASK_RESCHEDULING_NOTE) },
        })
    })
}

fn verify_and_report_creation(
    context: ToolContext,
    created: &CreatedIssue,
    omitted_values: &BTreeSet<String>,
) -> Result<ToolOutput> {
    let writes: Vec<_> = created
        .subtasks
        .iter()
        .enumerate()
        .map(|(index, subtask)| build_subtask_write_result(index, subtask))
        .collect();
    let advice =
        format!("Issue #{} and the stored subtasks exist; do not create them again.", created.root.id);
    require_all_writes_stored(context.call, &writes, &advice, |limits| {
        CreateIssueMetadata::new(created, &[], omitted_values, limits)
    })?;
    Ok(match &created.root.issue {
        Some(issue) => load_written_issue_output(context, issue, |limits| {
            CreateIssueMetadata::new(created, &writes, omitted_values, limits)
        }),
        None => ToolOutput::serialize_pruned(CreateIssueMetadata::new(
            created,
            &writes,
            omitted_values,
            OutputLimits::DEFAULT,
        )),
    })
}

fn build_subtask_write_result(
    index: usize,
    subtask: &SubtaskResult,
) -> BatchItemResult<SubtaskKey, CreatedSubtaskOutput> {
    let subject = truncate_with_ellipsis(&subtask.subject, MAX_SUBTASK_SUBJECT_BYTES);
    BatchItemResult {
        key: index as u64,
        key_fields: SubtaskKey { index, id: subtask.id },
        result: subtask.result.clone().map(|result| result.map(|()| CreatedSubtaskOutput { subject })),
        additional_errors: subtask.additional_errors.clone(),
    }
}

impl<'a> CreateIssueMetadata<'a> {
    fn new(
        created: &'a CreatedIssue,
        writes: &'a [BatchItemResult<SubtaskKey, CreatedSubtaskOutput>],
        omitted_values: &'a BTreeSet<String>,
        limits: OutputLimits,
    ) -> Self {
        Self {
            id: created.root.id,
            children: writes.iter().map(|write| write.build_outcome_row(limits)).collect(),
            side_effects: SideEffectsOutput::new(&created.side_effects, limits),
            unverified: &created.root.comparison.unverified,
            overwritten: &created.root.comparison.overwritten,
            not_copied: omitted_values,
            taken_from_subtasks: &created.derived_field_names,
        }
    }
}
