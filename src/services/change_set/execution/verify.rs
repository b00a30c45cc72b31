//! Reads writes back, and compares the stored values with the requested ones.

use std::collections::{BTreeMap, HashSet};

use super::result::StepResult;
use super::send_update::SentUpdate;
use crate::redmine::attachments::{Upload, compare_uploads};
use crate::redmine::compare::WriteComparison;
use crate::redmine::field_diff::FieldDiff;
use crate::redmine::fields::{self as field, FieldUpdates};
use crate::redmine::issue_writes::{ISSUE_INCLUDES, ISSUE_INCLUDES_WITH_JOURNALS, JournalCursor, NewNote};
use crate::redmine::model::{Issue, NamedRef};
use crate::redmine::{RedmineClient, issues};
use crate::services::change_set::steps::IssueUpdate;
use crate::services::issue_diff::compute_differences;
use crate::util::error::{Error, ErrorCategory, Result, WriteState, ignore_access_denied_or_not_found};

const NON_FIELD_NAMES: [&str; 4] = ["notes", "attachments", "watchers", "remove_watchers"];

/// How much of an issue is read back.
#[derive(Clone, Copy, PartialEq)]
enum ReadBackDepth {
    /// No request was sent.
    Skipped,
    /// In a list with the other issues, which costs one request per 100 issues.
    ListRow,
    Record,
    Journals,
}

struct ReadBack<'s, 'a> {
    update: &'s IssueUpdate<'a>,
    sent: SentUpdate,
    depth: ReadBackDepth,
}

#[derive(Clone, Copy)]
pub enum WatcherChange {
    Add,
    Remove,
}

/// Returns one result for each of `sent_updates`, in the same order.
pub fn verify_updates(
    redmine: RedmineClient,
    sent_updates: Vec<(&IssueUpdate, SentUpdate)>,
) -> Vec<Result<StepResult>> {
    let read_backs = plan_read_backs(sent_updates);
    let list_ids: Vec<u64> = read_backs
        .iter()
        .filter(|read_back| read_back.depth == ReadBackDepth::ListRow)
        .map(|read_back| read_back.update.before.id)
        .collect();
    let list_rows = issues::fetch_issues_with_includes(redmine, "issue_id", &list_ids, "attachments")
        .map(|rows| rows.into_iter().map(|issue| (issue.id, issue)).collect());
    let results = redmine
        .map_concurrently(&read_backs, |read_back| Ok(read_back.verify_update(redmine, &list_rows)))
        .unwrap_or_default();
    results
        .into_iter()
        .zip(read_backs)
        .map(|(result, read_back)| match result {
            Ok(result) => Ok(merge_non_field_results(result, read_back.sent.failures)),
            Err(error) => Err(convert_read_back_error(error)),
        })
        .collect()
}

fn plan_read_backs<'s, 'a>(sent_updates: Vec<(&'s IssueUpdate<'a>, SentUpdate)>) -> Vec<ReadBack<'s, 'a>> {
    let is_single_update = sent_updates.len() == 1;
    // Whether Redmine stores a public note depends only on the project and the tracker, so one per pair is read.
    let mut sampled_note_keys = HashSet::new();
    let mut read_backs = Vec::new();
    for (update, sent) in sent_updates {
        let issue = &update.before;
        let change = &update.change;
        let reads_note = change.note.as_ref().is_some_and(|note| {
            note.is_private || sampled_note_keys.insert((issue.project.id, issue.tracker.id))
        });
        let depth = if sent.is_noop && is_single_update && update.fetched.is_complete {
            ReadBackDepth::Skipped
        } else if reads_note || has_edits_without_lock_version(update) {
            ReadBackDepth::Journals
        } else if is_single_update || !change.add_watchers.is_empty() || !change.remove_watchers.is_empty() {
            ReadBackDepth::Record
        } else {
            ReadBackDepth::ListRow
        };
        read_backs.push(ReadBack { update, sent, depth });
    }
    read_backs
}

fn has_edits_without_lock_version(update: &IssueUpdate) -> bool {
    !update.change.edits.is_empty() && update.fetched.form.is_none()
}

/// Adds the failures of separate requests, and the differences of the parts that are not fields.
fn merge_non_field_results(mut result: StepResult, failures: WriteComparison) -> StepResult {
    result.comparison.merge_failures(failures);
    for name in &result.comparison.applied {
        if NON_FIELD_NAMES.contains(&name.as_str()) {
            result.differences.push(FieldDiff::from_name(name));
        }
    }
    result
}

fn convert_read_back_error(error: Error) -> Error {
    if error.write_state == WriteState::Partial {
        return error;
    }
    error
        .add_context("Redmine accepted the write, but reading it back failed. Read the issue before sending it again. Cause")
        .set_write_state(WriteState::Unknown)
}

impl ReadBack<'_, '_> {
    fn verify_update(
        &self,
        redmine: RedmineClient,
        list_rows: &Result<BTreeMap<u64, Issue>>,
    ) -> Result<StepResult> {
        let Self { update, sent, depth } = self;
        let id = update.before.id;
        let change = &update.change;
        let after = match depth {
            ReadBackDepth::Skipped => Some(update.fetched.issue.clone()),
            ReadBackDepth::ListRow => list_rows.as_ref().map_err(Error::clone)?.get(&id).cloned(),
            ReadBackDepth::Record => fetch_issue_if_visible(redmine, id, ISSUE_INCLUDES)?,
            ReadBackDepth::Journals => fetch_issue_if_visible(redmine, id, ISSUE_INCLUDES_WITH_JOURNALS)?,
        };
        let Some(after) = after else {
            let mut result = StepResult::from_id(id);
            result.comparison.unverified = sent.updates.list_field_names();
            result
                .comparison
                .unverified
                .extend(change.list_non_field_changes().into_iter().map(String::from));
            return Ok(result);
        };
        let before = Some(&update.fetched.issue);
        let mut comparison =
            compare_stored_fields(redmine, &sent.updates, &sent.uploads, sent.since, before, &after)?;
        match &change.note {
            Some(note) if *depth == ReadBackDepth::Journals => {
                compare_note(&mut comparison, note, sent.since, redmine.fetch_current_user()?.id, &after)
            }
            Some(_) => comparison.applied.push("notes".into()),
            None => {}
        }
        compare_watchers(&mut comparison, WatcherChange::Add, &change.add_watchers, &after);
        compare_watchers(&mut comparison, WatcherChange::Remove, &change.remove_watchers, &after);
        if has_edits_without_lock_version(update) {
            require_no_overwritten_edit(update, sent, &after)?;
        }
        let differences = compute_differences(redmine, &update.before, &after);
        Ok(StepResult { id, issue: Some(after), differences, comparison })
    }
}

/// Returns `None` if the issue is no longer visible to the current user.
pub fn fetch_issue_if_visible(redmine: RedmineClient, id: u64, includes: &str) -> Result<Option<Issue>> {
    redmine.retry_on_timeout(|| ignore_access_denied_or_not_found(issues::fetch_issue(redmine, id, includes)))
}

/// A value counts as stored if the journals show that a later edit replaced it.
pub fn compare_stored_fields(
    redmine: RedmineClient,
    updates: &FieldUpdates,
    uploads: &[Upload],
    since: JournalCursor,
    before: Option<&Issue>,
    after: &Issue,
) -> Result<WriteComparison> {
    let mut comparison = updates.compare_with_stored(after);
    if !comparison.is_complete()
        && let Some(issue_with_journals) = fetch_issue_if_visible(redmine, after.id, "journals")?
    {
        for name in since.list_overwritten_fields(updates, before, &issue_with_journals) {
            if comparison.is_unapplied(&name) {
                comparison.mark_overwritten(&name);
            }
        }
    }
    compare_uploads(&mut comparison, uploads, &after.attachments);
    Ok(comparison)
}

fn compare_note(
    comparison: &mut WriteComparison,
    note: &NewNote,
    since: JournalCursor,
    current_user_id: u64,
    after: &Issue,
) {
    let journals = since.find_matching_notes(note, current_user_id, after);
    comparison.record_result("notes", !journals.is_empty(), &note.text, ());
    if note.is_private && !journals.is_empty() {
        let is_stored_private = journals.iter().any(|journal| journal.private_notes);
        comparison.record_result("private_notes", is_stored_private, true, false);
    }
}

pub fn compare_watchers(
    comparison: &mut WriteComparison,
    change: WatcherChange,
    users: &[NamedRef],
    after: &Issue,
) {
    if users.is_empty() {
        return;
    }
    let (name, should_watch) = match change {
        WatcherChange::Add => ("watchers", true),
        WatcherChange::Remove => ("remove_watchers", false),
    };
    let Some(watchers) = &after.watchers else { return comparison.unverified.push(name.to_owned()) };
    let is_stored =
        users.iter().all(|user| watchers.iter().any(|watcher| watcher.id == user.id) == should_watch);
    comparison.record_result(name, is_stored, list_names(users), list_names(watchers));
}

fn list_names(users: &[NamedRef]) -> Vec<&str> {
    users.iter().map(|user| user.name.as_str()).collect()
}

/// Without a lock version, the write's journal shows whether it replaced the description that the edits were applied to.
fn require_no_overwritten_edit(update: &IssueUpdate, sent: &SentUpdate, after: &Issue) -> Result<()> {
    let Some(sent_text) = sent.updates.get_value(&field::DESCRIPTION) else { return Ok(()) };
    let base_text = (field::DESCRIPTION.get_value)(&update.fetched.issue);
    let changes = sent.since.find_field_changes(after, "attr", field::DESCRIPTION.key);
    let sent_change = changes.iter().rfind(|(_, detail)| sent_text.matches_journal_value(&detail.new_value));
    if sent_change.is_none_or(|(_, detail)| base_text.matches_journal_value(&detail.old_value)) {
        return Ok(());
    }
    let message = format!(
        "Your edit of #{} was stored, but it overwrote a concurrent edit of the description. \
         That edit is in the issue's history; apply it again.",
        after.id
    );
    Err(ErrorCategory::Conflict
        .build_error(message)
        .set_write_state(WriteState::Partial)
        .add_detail("applied", [field::DESCRIPTION.name]))
}
