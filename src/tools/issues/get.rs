//! The `get_issue` tool.

use jiff::Timestamp;
use serde::Serialize;

use super::issue_output::{
    IssueContinuationHints, IssueOutput, JournalChangesOutput, MAX_DESCRIPTION_BYTES,
    MAX_ECHOED_DESCRIPTION_BYTES, UNTRUNCATED_ISSUE_HINT,
};
use crate::redmine::model::Journal;
use crate::redmine::{RedmineClient, issues};
use crate::services::journal_diff::JournalDiffer;
use crate::services::query::{LabeledIssue, fetch_issue_details};
use crate::tools::ToolContext;
use crate::tools::framework::arguments::arguments;
use crate::tools::framework::limits::{OutputLimits, fit_limits_to_budget};
use crate::tools::framework::output::{
    ChunkMetadata, ToolOutput, fit_text_to_budget, get_byte_budget, take_last_items,
};
use crate::util::error::Result;
use crate::util::json::is_false;
use crate::util::text::{truncate_to_json_escaped_bytes, truncate_with_ellipsis};

const DEFAULT_NOTE_COUNT: usize = 10;
const DEFAULT_CHANGE_COUNT: usize = 5;

arguments! {
    struct GetIssueArguments {
        id | issue_id: u64,
        /// So many notes, unshortened
        notes_limit: Option<usize>,
        /// Skip this many of the newest notes
        notes_offset: Option<usize>,
        /// Read on in a long description
        description_offset: Option<usize>,
        /// Shorten nothing
        whole: bool,
    }
}

#[derive(Serialize)]
struct GetIssueOutput<'a> {
    #[serde(flatten)]
    record: IssueOutput<'a>,
    notes_total: usize,
    notes: Vec<JournalRow<'a>>,
    changes: Vec<JournalRow<'a>>,
    more: IssueContinuationHints,
}

#[derive(Serialize)]
struct JournalRow<'a> {
    id: Option<u64>,
    user: &'a str,
    created_on: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_false")]
    private: bool,
    notes: String,
    #[serde(flatten)]
    changes: JournalChangesOutput,
}

#[derive(Serialize)]
struct DescriptionChunkOutput<'a> {
    id: u64,
    updated_on: Option<Timestamp>,
    next_description_offset: Option<usize>,
    #[serde(flatten)]
    chunk_metadata: Option<ChunkMetadata>,
    description: &'a str,
}

/// An issue with the journals that the arguments select, from which outputs of different sizes are built.
struct IssueView<'a> {
    redmine: RedmineClient<'a>,
    args: &'a GetIssueArguments,
    labeled_issue: &'a LabeledIssue,
    differ: JournalDiffer<'a>,
    /// The newest notes before `notes_offset`.
    notes: Vec<&'a Journal>,
    total_note_count: usize,
    /// The newest journals that have changes but no note.
    changes: Vec<&'a Journal>,
    total_change_count: usize,
    max_description_bytes: usize,
}

pub fn get_issue(context: ToolContext, args: &GetIssueArguments) -> Result<ToolOutput> {
    if let Some(offset) = args.description_offset.filter(|&offset| offset > 0) {
        return fetch_description_chunk(context, args.id, offset);
    }
    let byte_budget = if args.whole { None } else { get_byte_budget(context.call) };
    let max_subtasks = select_limit_if_budgeted(byte_budget, OutputLimits::DEFAULT.max_items);
    let labeled_issue = fetch_issue_details(context.redmine, args.id, max_subtasks)?;
    let view = IssueView::new(context.redmine, args, &labeled_issue, byte_budget)?;
    // An explicit `notes_limit` overrides the byte budget.
    if byte_budget.is_some() && args.notes_limit.is_some_and(|limit| limit > 0) {
        return Ok(view.build_output(OutputLimits::DEFAULT));
    }
    Ok(fit_limits_to_budget(byte_budget, |limits| view.build_output(limits)))
}

/// Returns `limit` if there is a `byte_budget`, and otherwise no limit.
fn select_limit_if_budgeted(byte_budget: Option<usize>, limit: usize) -> usize {
    if byte_budget.is_some() { limit } else { usize::MAX }
}

impl<'a> IssueView<'a> {
    fn new(
        redmine: RedmineClient<'a>,
        args: &'a GetIssueArguments,
        labeled_issue: &'a LabeledIssue,
        byte_budget: Option<usize>,
    ) -> Result<Self> {
        let issue = &labeled_issue.issue;
        let (all_notes, mut all_changes): (Vec<&Journal>, Vec<&Journal>) =
            issue.journals.iter().partition(|journal| journal.has_note());
        all_changes.retain(|journal| !journal.details.is_empty());
        let notes_offset = args.notes_offset.unwrap_or(0);
        let max_notes = args.notes_limit.unwrap_or(select_limit_if_budgeted(byte_budget, DEFAULT_NOTE_COUNT));
        let notes = take_last_items(&all_notes[..all_notes.len().saturating_sub(notes_offset)], max_notes);
        let changes =
            take_last_items(&all_changes, select_limit_if_budgeted(byte_budget, DEFAULT_CHANGE_COUNT));
        // A client that pages through the notes has already received the description.
        let max_description_bytes =
            if notes_offset > 0 { MAX_ECHOED_DESCRIPTION_BYTES } else { MAX_DESCRIPTION_BYTES };
        Ok(Self {
            redmine,
            args,
            labeled_issue,
            differ: JournalDiffer::new(redmine, issue, &[notes, changes].concat())?,
            notes: notes.to_vec(),
            total_note_count: all_notes.len(),
            changes: changes.to_vec(),
            total_change_count: all_changes.len(),
            max_description_bytes: select_limit_if_budgeted(byte_budget, max_description_bytes),
        })
    }

    fn build_output(&self, limits: OutputLimits) -> ToolOutput {
        let note_limits = if self.args.notes_limit.is_some() { OutputLimits::UNLIMITED } else { limits };
        let max_note_bytes = note_limits.max_note_bytes;
        let notes = take_last_items(&self.notes, note_limits.max_journals.max(1));
        let changes = take_last_items(&self.changes, limits.max_journals);

        let (record, mut hints) =
            IssueOutput::new(self.redmine, self.labeled_issue, self.max_description_bytes, limits);
        let next_notes_offset = self.args.notes_offset.unwrap_or(0).saturating_add(notes.len());
        if next_notes_offset < self.total_note_count {
            hints.older_notes = Some(format!("notes_offset={next_notes_offset}"));
        }
        if notes
            .iter()
            .any(|journal| truncate_to_json_escaped_bytes(&journal.notes, max_note_bytes) != journal.notes)
        {
            hints.shortened_notes = Some(format!("notes_limit={}", notes.len()));
        }
        if notes.iter().chain(changes).any(|journal| journal.details.len() > limits.max_items) {
            hints.shortened = Some(UNTRUNCATED_ISSUE_HINT);
        }
        if changes.len() < self.total_change_count {
            hints.older_changes = Some(format!("whole=true for all {}", self.total_change_count));
        }
        ToolOutput::serialize_pruned(GetIssueOutput {
            record,
            notes_total: self.total_note_count,
            notes: self.build_journal_rows(notes, max_note_bytes, limits.max_items),
            changes: self.build_journal_rows(changes, max_note_bytes, limits.max_items),
            more: hints,
        })
    }

    fn build_journal_rows(
        &self,
        journals: &[&'a Journal],
        max_note_bytes: usize,
        max_changes: usize,
    ) -> Vec<JournalRow<'a>> {
        journals
            .iter()
            .map(|&journal| JournalRow {
                id: journal.has_note().then_some(journal.id),
                user: &journal.user.name,
                created_on: journal.created_on,
                private: journal.private_notes,
                notes: truncate_with_ellipsis(&journal.notes, max_note_bytes),
                changes: JournalChangesOutput::new(&self.differ.compute_differences(&[journal]), max_changes),
            })
            .collect()
    }
}

fn fetch_description_chunk(context: ToolContext, id: u64, offset: usize) -> Result<ToolOutput> {
    let issue = issues::fetch_issue(context.redmine, id, "")?;
    fit_text_to_budget(
        context.call,
        &issue.description,
        "description_offset",
        offset,
        |description, chunk_metadata| {
            let next_description_offset = chunk_metadata.and_then(|metadata| metadata.next_offset);
            ToolOutput::serialize_pruned(DescriptionChunkOutput {
                id,
                updated_on: issue.updated_on,
                next_description_offset,
                chunk_metadata,
                description,
            })
        },
    )
}
