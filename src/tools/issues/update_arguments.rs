//! Converts the arguments of `update_issue` to one request for each issue.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::fields::IssueFieldArguments;
use super::issue_output::DESCRIPTION_TRUNCATION_LIMITS;
use crate::planning::rescheduling::MAX_SHIFTED_ISSUES;
use crate::redmine::attachments::LocalFile;
use crate::redmine::issue_writes::NewNote;
use crate::redmine::name_resolution::NameOrId;
use crate::services::change_set::ExecutionMode;
use crate::services::change_set::update::{UpdateBatch, UpdateIssueRequest};
use crate::tools::framework::argument_types::{
    BlankArguments, DayCount, FreeText, NestedObject, RawArguments, TrimmedString,
};
use crate::tools::framework::arguments::arguments;
use crate::tools::framework::output::get_byte_budget;
use crate::util::call_context::CallContext;
use crate::util::error::{Result, build_usage_error};
use crate::util::text::edits::TextEdit;

const MAX_ISSUE_IDS: usize = 100;
/// Enough to finish or undo the largest shift, parents included.
pub const MAX_UPDATE_ITEMS: usize = 2 * MAX_SHIFTED_ISSUES;

arguments! {
    struct UpdateIssueArguments {
        id | issue_id: Option<u64>,
        /// Instead of id, up to 100
        ids | issue_ids: Vec<u64>,
        /// Other values for each issue. An earlier answer's from values undo it
        updates: Vec<NestedObject<PerIssueUpdateArguments>>,
        private_notes: Option<bool>,
        /// With notes, corrects that note
        note_id: Option<u64>,
        /// Replace only these spans
        description_edits: Vec<TextEdit>,
        /// Confirms a description that lacks the old one's later parts
        allow_shorter: bool,
        /// Move by working days, once each however linked; a parent moves its subtasks
        shift_days: Option<DayCount>,
        /// Write only if updated_on is still this
        expected_updated_on: Option<Timestamp>,
        /// To add
        watchers | watcher_user_ids: Vec<NameOrId>,
        remove_watchers: Vec<NameOrId>,
        /// File paths
        attachments: Vec<TrimmedString>,
        ..values: UpdateValueArguments,
        ..mode: ExecutionMode,
        ..blank_arguments: BlankArguments,
        ..raw_arguments: RawArguments,
    }

    struct PerIssueUpdateArguments {
        id | issue_id: u64,
        ..values: UpdateValueArguments,
        ..blank_arguments: BlankArguments,
        ..raw_arguments: RawArguments,
    }

    struct UpdateValueArguments {
        notes | note | comment: Option<FreeText>,
        subject | title: Option<String>,
        /// Moves the issue
        project_id: Option<NameOrId>,
        parent_id | parent_issue_id: Option<u64>,
        /// Fields to empty
        clear: Vec<TrimmedString>,
        ..fields: IssueFieldArguments,
    }
}

impl UpdateIssueArguments {
    /// Returns the ids of the issues to which the values outside `updates` apply.
    pub fn list_ids_for_shared_values(&self) -> Vec<u64> {
        let ids: Vec<u64> = self.id.iter().chain(&self.ids).copied().collect();
        if ids.is_empty() { self.updates.iter().map(|NestedObject(item)| item.id).collect() } else { ids }
    }

    pub fn find_update_item(&self, id: u64) -> Option<&PerIssueUpdateArguments> {
        self.updates.iter().map(|NestedObject(item)| item).find(|item| item.id == id)
    }

    pub fn parse_update_batch<'a>(
        &'a self,
        call: &CallContext,
        files: &'a [LocalFile],
    ) -> Result<UpdateBatch<'a>> {
        self.validate_issue_counts()?;
        let is_truncation_guarded = get_byte_budget(call).is_some() && !self.allow_shorter;
        let truncation = is_truncation_guarded.then_some(DESCRIPTION_TRUNCATION_LIMITS);
        let base = UpdateIssueRequest {
            edits: &self.description_edits,
            expected_updated_on: self.expected_updated_on,
            add_watchers: &self.watchers,
            remove_watchers: &self.remove_watchers,
            files,
            truncation,
            ..UpdateIssueRequest::default()
        };
        let shared_request = self.validate_and_merge_values(&base, &self.values)?;
        let mut requests: BTreeMap<u64, UpdateIssueRequest> =
            self.list_ids_for_shared_values().into_iter().map(|id| (id, shared_request.clone())).collect();
        for (index, NestedObject(item)) in self.updates.iter().enumerate() {
            if self.updates[..index].iter().any(|NestedObject(earlier)| earlier.id == item.id) {
                return Err(build_usage_error(format!("`updates` names #{} twice.", item.id)));
            }
            let request = requests
                .entry(item.id)
                .or_insert(UpdateIssueRequest { truncation, ..UpdateIssueRequest::default() });
            *request = self
                .validate_and_merge_values(request, &item.values)
                .map_err(|error| error.add_context(format!("updates[{index}]")))?;
        }
        if self.private_notes == Some(true) && requests.values().all(|request| request.note.is_none()) {
            return Err(build_usage_error("`private_notes` needs `notes`."));
        }
        if self.shift_days.is_some() && requests.values().any(UpdateIssueRequest::can_affect_dates) {
            return Err(build_usage_error(
                "`shift_days` cannot be combined with dates, `parent_id` or `project_id`.",
            ));
        }
        Ok(UpdateBatch { requests, shift_days: self.shift_days.as_ref().map(|days| days.0.into()) })
    }

    fn validate_issue_counts(&self) -> Result<()> {
        let count = self.list_ids_for_shared_values().len();
        if count == 0 || (self.id.is_some() && !self.ids.is_empty()) {
            return Err(build_usage_error("Give either `id`, `ids` or `updates`."));
        }
        if self.ids.len() > MAX_ISSUE_IDS || self.updates.len() > MAX_UPDATE_ITEMS {
            return Err(build_usage_error(format!(
                "`ids` may have {MAX_ISSUE_IDS} issues at most, and `updates` {MAX_UPDATE_ITEMS}, but they have {} and {}.",
                self.ids.len(),
                self.updates.len()
            )));
        }
        if count > 1 && self.expected_updated_on.is_some() {
            return Err(build_usage_error(format!(
                "`expected_updated_on` is for one issue, but the call names {count}."
            )));
        }
        Ok(())
    }

    fn validate_and_merge_values<'a>(
        &self,
        base: &UpdateIssueRequest<'a>,
        values: &'a UpdateValueArguments,
    ) -> Result<UpdateIssueRequest<'a>> {
        if values.fields.description.is_some() && !base.edits.is_empty() {
            return Err(build_usage_error("Give either `description` or `description_edits`."));
        }
        if [&values.subject, &values.fields.description].iter().any(|text| text.as_deref() == Some("null")) {
            return Err(build_usage_error(
                "Some clients send the text \"null\" for an argument that is not set, so it is not written over a \
                 subject or description. Omit the argument, or write \"Null\".",
            ));
        }
        let note = values
            .notes
            .clone()
            .map(|FreeText(text)| NewNote { text, is_private: self.private_notes == Some(true) });
        Ok(UpdateIssueRequest {
            values: base.values.merge_overrides(
                values.fields.parse_unresolved_fields(values.subject.as_deref(), values.parent_id)?,
            ),
            target_project: values.project_id.clone().or(base.target_project.clone()),
            fields_to_clear: base
                .fields_to_clear
                .iter()
                .copied()
                .chain(values.clear.iter().map(|TrimmedString(name)| name.as_str()))
                .collect(),
            note: note.or(base.note.clone()),
            ..base.clone()
        })
    }
}
