//! The steps of a change set.

use jiff::Timestamp;

use super::precondition::Precondition;
use crate::redmine::attachments::LocalFile;
use crate::redmine::fields::{self as field, FieldUpdates};
use crate::redmine::html_pages;
use crate::redmine::issue_form::IssueForm;
use crate::redmine::issue_writes::{ISSUE_INCLUDES, ISSUE_INCLUDES_WITH_JOURNALS, JournalCursor, NewNote};
use crate::redmine::model::{Issue, NamedRef};
use crate::redmine::{RedmineClient, issues};
use crate::util::error::Result;
use crate::util::text::edits::{TextEdit, apply_edits};

pub enum ChangeStep<'a> {
    Create(NewIssue<'a>),
    Update(Box<IssueUpdate<'a>>),
    AddRelation(NewRelation),
}

#[derive(Default)]
pub struct NewIssue<'a> {
    /// Identifies the step in error messages.
    pub(super) label: String,
    pub(super) project: u64,
    pub(super) updates: FieldUpdates,
    /// The index of the earlier step that creates the parent.
    pub(super) parent_step_index: Option<usize>,
    pub(super) watchers: Vec<NamedRef>,
    pub(super) files: &'a [LocalFile],
    pub(super) checklist: &'a [String],
    /// Overrides a tracker that is private by default, unless the issue sets or inherits `is_private`.
    pub(super) is_public_by_default: bool,
}

pub struct IssueUpdate<'a> {
    /// Identifies the step in error messages. The default is the issue id.
    pub(super) label: Option<String>,
    /// The issue before the first step of the change set.
    pub before: Issue,
    /// The latest fetched state, on which the write is based.
    pub(super) fetched: FetchedIssue,
    pub change: IssueChange<'a>,
    /// Earlier steps can change what is allowed, or already produce the new values, so the issue is refetched.
    pub(super) depends_on_earlier_steps: bool,
    /// Earlier steps can reschedule the issue, so its dates are sent even if they equal the fetched ones.
    pub(super) may_be_rescheduled: bool,
}

#[derive(Clone, Default)]
pub struct IssueChange<'a> {
    pub updates: FieldUpdates,
    pub(super) edits: &'a [TextEdit],
    pub(super) note: Option<NewNote>,
    pub(super) add_watchers: Vec<NamedRef>,
    pub(super) remove_watchers: Vec<NamedRef>,
    pub(super) files: &'a [LocalFile],
    pub(super) expected_updated_on: Option<Timestamp>,
    pub(super) precondition: Option<Precondition>,
}

/// Replaces an existing relation between the same issues that has a different delay.
#[derive(Clone)]
pub struct NewRelation {
    /// Identifies the step in error messages.
    pub label: String,
    pub project: u64,
    pub relation_type: &'static str,
    pub from: RelationEndpoint,
    pub to: RelationEndpoint,
    pub delay: Option<i32>,
}

#[derive(Clone, Copy)]
pub enum RelationEndpoint {
    /// The issue that the earlier step with this index creates.
    Step(usize),
    Issue(u64),
}

/// An issue that was fetched as the basis of a write.
pub(super) struct FetchedIssue {
    pub issue: Issue,
    /// Separates the existing journals from those that the write adds.
    pub since: JournalCursor,
    /// Fetched immediately before `issue`, so that its lock version is not newer.
    pub form: Option<IssueForm>,
    /// `false` for a list row, which has no subtasks, allowed statuses or journals.
    pub is_complete: bool,
}

/// What to fetch in addition to the issue record.
#[derive(Clone, Copy)]
pub(super) struct FetchOptions {
    /// Redmine sends all journals, so they are fetched only to find a note or a concurrent edit.
    pub includes_journals: bool,
    /// For a write that must not overwrite a concurrent edit.
    pub includes_lock_version: bool,
}

impl<'a> ChangeStep<'a> {
    pub fn as_update(&self) -> Option<&IssueUpdate<'a>> {
        if let Self::Update(update) = self { Some(update) } else { None }
    }

    pub(super) fn get_new_issue(&self) -> Option<&NewIssue<'a>> {
        if let Self::Create(new_issue) = self { Some(new_issue) } else { None }
    }

    pub(super) fn get_files(&self) -> &'a [LocalFile] {
        match self {
            Self::Create(new_issue) => new_issue.files,
            Self::Update(update) => update.change.files,
            Self::AddRelation(_) => &[],
        }
    }
}

impl NewIssue<'_> {
    pub fn new(label: String, project: u64, updates: FieldUpdates, parent_step_index: Option<usize>) -> Self {
        Self { label, project, updates, parent_step_index, ..Self::default() }
    }

    /// Returns the output names of the parts that are not fields.
    pub(super) fn list_non_field_changes(&self) -> Vec<&'static str> {
        select_present_names(&[
            ("attachments", !self.files.is_empty()),
            ("watchers", !self.watchers.is_empty()),
            ("checklist", !self.checklist.is_empty()),
        ])
    }
}

impl IssueChange<'_> {
    pub(super) fn get_fetch_options(&self) -> FetchOptions {
        FetchOptions {
            includes_journals: self.note.is_some() || self.precondition.is_some(),
            includes_lock_version: !self.edits.is_empty()
                || self.expected_updated_on.is_some()
                || self.precondition.is_some(),
        }
    }

    /// Returns `updates`, with the description that results from applying `edits` to `issue`.
    pub(super) fn build_updates_applying_text_edits(&self, issue: &Issue) -> Result<FieldUpdates> {
        let mut updates = self.updates.clone();
        if !self.edits.is_empty() {
            updates.set_value(&field::DESCRIPTION, apply_edits(&issue.description, self.edits)?);
        }
        Ok(updates)
    }

    /// Returns the output names of the parts that are not fields.
    pub(super) fn list_non_field_changes(&self) -> Vec<&'static str> {
        select_present_names(&[
            ("attachments", !self.files.is_empty()),
            ("notes", self.note.is_some()),
            ("watchers", !self.add_watchers.is_empty()),
            ("remove_watchers", !self.remove_watchers.is_empty()),
        ])
    }
}

fn select_present_names(parts: &[(&'static str, bool)]) -> Vec<&'static str> {
    parts.iter().filter(|(_, is_present)| *is_present).map(|(name, _)| *name).collect()
}

impl FetchedIssue {
    pub fn fetch_issue(redmine: RedmineClient, id: u64, options: FetchOptions) -> Result<Self> {
        let form =
            if options.includes_lock_version { html_pages::fetch_issue_form(redmine, id)? } else { None };
        let includes = if options.includes_journals { ISSUE_INCLUDES_WITH_JOURNALS } else { ISSUE_INCLUDES };
        let issue = issues::fetch_issue(redmine, id, includes)?;
        let since = if options.includes_journals {
            JournalCursor::JournalId(issue.journals.last().map_or(0, |journal| journal.id))
        } else {
            JournalCursor::Timestamp(issue.updated_on)
        };
        Ok(Self { issue, since, form, is_complete: true })
    }

    pub fn from_list_row(issue: Issue) -> Self {
        Self { since: JournalCursor::Timestamp(issue.updated_on), issue, form: None, is_complete: false }
    }
}
