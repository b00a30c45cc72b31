//! The requests that write an issue, each with the read-back that detects it after a lost response.

use serde_json::{Value, json};

pub use super::journal_cursor::{JournalCursor, NewNote};
use super::reads::{build_issues_target, fetch_first_visible_issue, fetch_issue, scan_issues_as_json};
use crate::redmine::attachments::Upload;
use crate::redmine::compare::build_concurrent_change_error;
use crate::redmine::field_value::FieldValue;
use crate::redmine::fields::{DESCRIPTION, ESTIMATE, FieldUpdates, PARENT};
use crate::redmine::http::HttpRequest;
use crate::redmine::model::{Issue, NamedRef};
use crate::redmine::write::{Idempotency, WriteOperation, find_unique_match};
use crate::redmine::{Method, RedmineClient, RequestTarget};
use crate::util::error::{Result, ignore_access_denied_or_not_found};

/// The associations that the output for a single issue shows.
pub const ISSUE_INCLUDES: &str = "relations,children,attachments,watchers,allowed_statuses";
pub const ISSUE_INCLUDES_WITH_JOURNALS: &str =
    "relations,children,attachments,watchers,allowed_statuses,journals";

#[derive(Clone, Copy)]
pub struct IssuePostRequest<'a> {
    pub project_id: u64,
    pub updates: &'a FieldUpdates,
    pub watchers: &'a [NamedRef],
    pub checklist: &'a [String],
    pub uploads: &'a [Upload],
    /// The new issue's id is greater than this id.
    pub watermark: u64,
}

#[derive(Clone, Copy)]
pub struct IssuePutRequest<'a> {
    pub original_issue: &'a Issue,
    pub journal_cursor: JournalCursor,
    /// Every update is sent, even if `original_issue` already has its value.
    pub updates: &'a FieldUpdates,
    pub note: Option<&'a NewNote>,
    pub uploads: &'a [Upload],
    /// If it is set, Redmine refuses the write when the issue has changed since that version.
    pub lock_version: Option<u64>,
}

/// Returns the id of the current user's newest issue in the project's subtree, or 0.
pub fn fetch_latest_authored_issue_id(redmine: RedmineClient, project_id: u64) -> Result<u64> {
    let target = build_authored_issues_target(project_id).with_param("sort", "id:desc");
    Ok(fetch_first_visible_issue(redmine, &target)?.map_or(0, |issue| issue.id))
}

fn build_authored_issues_target(project_id: u64) -> RequestTarget {
    build_issues_target(Some(project_id)).with_filter("author_id", "=", &["me"])
}

/// Returns the new issue's id, and the issue if it is visible to the current user.
pub fn post_issue(redmine: RedmineClient, post: IssuePostRequest) -> Result<(u64, Option<Issue>)> {
    let request = HttpRequest::from_json(Method::POST, "/issues.json", &post.build_body());
    let write =
        WriteOperation::new(request, Idempotency::NonIdempotent, redmine.get_tool_hints().newest_issues);
    redmine.execute_write(write, |response| {
        let id = match response.map(|response| response.parse_json_field::<NamedRef>("issue")) {
            Some(Ok(created)) => Some(created.id),
            _ => post.fetch_created_issue_id(redmine)?,
        };
        let Some(id) = id else { return Ok(None) };
        let issue = ignore_access_denied_or_not_found(fetch_issue(redmine, id, ISSUE_INCLUDES))
            .map_err(|error| error.add_detail("id", id))?;
        Ok(Some((id, issue)))
    })
}

impl IssuePostRequest<'_> {
    fn build_body(&self) -> Value {
        let mut body = self.updates.build_creation_body(self.project_id);
        if !self.watchers.is_empty() {
            body.insert("watcher_user_ids".into(), self.watchers.iter().map(|watcher| watcher.id).collect());
        }
        if !self.checklist.is_empty() {
            let items = self.checklist.iter().map(|content| json!({"content": content}));
            body.insert("checklist_items".into(), items.collect());
        }
        Upload::add_to_request_body(&mut body, self.uploads);
        json!({"issue": body})
    }

    fn fetch_created_issue_id(&self, redmine: RedmineClient) -> Result<Option<u64>> {
        let newer_issues = build_authored_issues_target(self.project_id)
            .with_filter("issue_id", ">=", &[self.watermark + 1])
            .with_param("include", "attachments");
        let matching_ids = scan_issues_as_json(redmine, newer_issues, |issue| {
            self.matches_created_issue(&issue).then_some(issue.id)
        })?;
        Ok(find_unique_match(matching_ids))
    }

    /// Another client with the same API key may have used the same subject, so every value is compared.
    fn matches_created_issue(&self, issue: &Issue) -> bool {
        // Redmine has no default for these fields.
        let are_omitted_fields_empty = [&DESCRIPTION, &PARENT, &ESTIMATE].into_iter().all(|field| {
            self.updates.has_field(field)
                || FieldValue::Empty.matches_after_normalization(&(field.get_value)(issue))
        });
        issue.id > self.watermark
            && issue.project.id == self.project_id
            && self.updates.compare_with_stored(issue).is_complete()
            && are_omitted_fields_empty
            && issue.attachments.len() == self.uploads.len()
            && self.uploads.iter().all(|upload| upload.is_attached_in(&issue.attachments))
    }
}

/// Succeeds when Redmine has accepted the write. Redmine may still have ignored some of its fields.
pub fn put_issue(redmine: RedmineClient, put: IssuePutRequest) -> Result<()> {
    let id = put.original_issue.id;
    let current_user_id = redmine.fetch_current_user()?.id;
    let idempotency = if put.note.is_none() && put.uploads.is_empty() {
        Idempotency::Idempotent
    } else {
        Idempotency::NonIdempotent
    };
    let request = HttpRequest::from_json(Method::PUT, format!("/issues/{id}.json"), &put.build_body());
    let write = WriteOperation::new(request, idempotency, redmine.get_tool_hints().issue);
    redmine.execute_write(write, |response| {
        let is_stored = response.is_some()
            || put.is_stored(current_user_id, &fetch_issue(redmine, id, "attachments,journals")?)?;
        Ok(is_stored.then_some(()))
    })
}

impl IssuePutRequest<'_> {
    fn build_body(&self) -> Value {
        let mut body = self.updates.build_request_body();
        if let Some(note) = self.note {
            body.insert("notes".into(), note.text.as_str().into());
            if note.is_private {
                body.insert("private_notes".into(), true.into());
            }
        }
        if let Some(version) = self.lock_version {
            body.insert("lock_version".into(), version.into());
        }
        Upload::add_to_request_body(&mut body, self.uploads);
        json!({"issue": body})
    }

    /// Whether `current` shows this write. Fails with a conflict if a retry could overwrite a concurrent edit.
    fn is_stored(&self, author_id: u64, current: &Issue) -> Result<bool> {
        let cursor = self.journal_cursor;
        // Redmine saves a note or an attachment in the same transaction as the fields.
        if let Some(note) = self.note {
            let journal = find_unique_match(cursor.find_matching_notes(note, author_id, current));
            return Ok(journal.is_some_and(|journal| cursor.precedes_journal(journal)));
        }
        if let Some(upload) = self.uploads.first() {
            return Ok(upload.is_attached_in(&current.attachments));
        }
        let comparison = self.updates.compare_with_stored(current);
        let overwritten_names =
            cursor.list_overwritten_fields(self.updates, Some(self.original_issue), current);
        let field_names = self.updates.list_field_names();
        if field_names.iter().all(|name| !comparison.is_unapplied(name) || overwritten_names.contains(name)) {
            Ok(true)
        } else if self.has_concurrent_change(current) {
            Err(build_concurrent_change_error())
        } else {
            Ok(false)
        }
    }

    /// Whether a journal that may be newer than the cursor changes one of the updated fields.
    fn has_concurrent_change(&self, current: &Issue) -> bool {
        let standard_keys =
            self.updates.standard_fields.iter().map(|(field, _)| ("attr", field.key.to_owned()));
        let custom_keys = self.updates.custom_fields.iter().map(|(field, _)| ("cf", field.id.to_string()));
        standard_keys.chain(custom_keys).any(|(property, name)| {
            !self.journal_cursor.find_field_changes(current, property, &name).is_empty()
        })
    }
}

pub fn delete_issue(redmine: RedmineClient, id: u64) -> Result<()> {
    let request = HttpRequest::new(Method::DELETE, RequestTarget::new(format!("/issues/{id}.json")));
    let write = WriteOperation::new(request, Idempotency::Idempotent, redmine.get_tool_hints().issue);
    redmine.execute_write(write, |response| {
        let is_deleted =
            response.is_some() || ignore_access_denied_or_not_found(fetch_issue(redmine, id, ""))?.is_none();
        Ok(is_deleted.then_some(()))
    })
}

pub fn add_watchers(redmine: RedmineClient, issue_id: u64, watchers: &[NamedRef]) -> Result<()> {
    let user_ids: Vec<u64> = watchers.iter().map(|watcher| watcher.id).collect();
    let body = json!({"watcher": {"user_ids": user_ids}});
    let path = format!("/issues/{issue_id}/watchers.json");
    send_watcher_request(redmine, HttpRequest::from_json(Method::POST, path, &body))
}

pub fn remove_watcher(redmine: RedmineClient, issue_id: u64, watcher: &NamedRef) -> Result<()> {
    let target = RequestTarget::new(format!("/issues/{issue_id}/watchers/{}.json", watcher.id));
    send_watcher_request(redmine, HttpRequest::new(Method::DELETE, target))
}

/// A watcher request is idempotent, so it is repeated until Redmine responds.
fn send_watcher_request(redmine: RedmineClient, request: HttpRequest) -> Result<()> {
    let write = WriteOperation::new(request, Idempotency::Idempotent, redmine.get_tool_hints().issue);
    redmine.execute_write_without_read_back(write)
}
