//! Writes one document, with protection against concurrent edits and accidental overwrites.

use jiff::Timestamp;
use serde_json::Value;

use super::bank::{DocumentScope, MemoryBank, build_not_found_error, require_unchanged_document};
use crate::memory_bank::document::{DocumentChange, DocumentContents, revise_document};
use crate::memory_bank::document_file::{LockedDocument, StoredDocument};
use crate::memory_bank::format::is_json_path;
use crate::memory_bank::json;
use crate::memory_bank::store::DocumentStore;
use crate::util::error::{Error, Result, build_validation_error};
use crate::util::text::truncation_check::TruncationLimits;

pub struct WriteRequest<'a> {
    pub scope: DocumentScope<'a>,
    pub path: &'a str,
    pub change: DocumentChange<'a>,
    /// Already validated. `None` retains the stored tags.
    pub tags: Option<Vec<String>>,
    pub expected_modified_at: Option<Timestamp>,
    /// `None` if the caller has confirmed that the new content may drop text.
    pub overwrite_protection: Option<OverwriteProtection>,
}

/// Prevents a `DocumentChange::Content` from dropping text unintentionally.
pub struct OverwriteProtection {
    /// Whether the content is a value that clients send for an omitted argument.
    pub is_content_blank: bool,
    /// `None` if the caller always reads complete documents.
    pub truncation_limits: Option<TruncationLimits>,
    /// The text that replaces the omitted part of an excerpt.
    pub omission_marker: &'static str,
}

pub struct WriteOutcome {
    pub document: StoredDocument,
    pub is_created: bool,
    pub branch_warning: Option<String>,
}

pub fn write_document(bank: &MemoryBank, request: &WriteRequest) -> Result<WriteOutcome> {
    let store = bank.open_store(request.scope)?;
    // Determined first, because the write creates the branch's directory.
    let branch_warning = bank.find_unknown_branch_warning(request.scope)?;
    let mut is_created = false;
    let document = store.update_document(request.path, |current| {
        require_unchanged_document(current, request.expected_modified_at)?;
        is_created = current.get_modified_time().is_none();
        let old_contents = request.read_old_contents(&store, current)?;
        let change = request.resolve_effective_change(&old_contents.text)?;
        revise_document(request.path, &old_contents, change, request.tags.as_deref())
    })?;
    Ok(WriteOutcome { document, is_created, branch_warning })
}

impl WriteRequest<'_> {
    fn read_old_contents(
        &self,
        store: &DocumentStore,
        document: &LockedDocument,
    ) -> Result<DocumentContents> {
        let may_be_omitted =
            self.overwrite_protection.as_ref().is_some_and(|protection| protection.is_content_blank);
        match self.change {
            // A corrupt file can be replaced, but not by a `content` that the client may have meant to omit.
            DocumentChange::Content(_) if !may_be_omitted => document.read_contents_or_empty(),
            DocumentChange::Content(_) | DocumentChange::Append(_) => {
                Ok(document.read_contents()?.unwrap_or_default())
            }
            _ => document.read_contents()?.ok_or_else(|| build_not_found_error(store, self.path)),
        }
    }

    /// Returns the change to apply to `old_text`. A blank `content` with `tags` changes only the tags.
    fn resolve_effective_change(&self, old_text: &str) -> Result<DocumentChange<'_>> {
        if let DocumentChange::Content(content) = self.change
            && let Some(protection) = &self.overwrite_protection
            && !old_text.trim().is_empty()
        {
            match (protection.is_content_blank, &self.tags) {
                (true, Some(_)) => return Ok(DocumentChange::Unchanged),
                (true, None) => return Err(build_overwrite_error("blank")),
                (false, _) => protection.require_complete_content(self.path, old_text, content)?,
            }
        }
        Ok(self.change)
    }
}

impl OverwriteProtection {
    /// Fails if `content` appears to be a chunk or an excerpt of `old_text`.
    fn require_complete_content(&self, path: &str, old_text: &str, content: &Value) -> Result<()> {
        let Some(limits) = self.truncation_limits else { return Ok(()) };
        let old_text = format_as_output(path, old_text);
        let new_text = match content {
            Value::String(text) => format_as_output(path, text),
            value => value.to_string(),
        };
        limits.require_untruncated_text("The document", &old_text, &new_text)?;
        if new_text.contains(self.omission_marker) && !old_text.contains(self.omission_marker) {
            return Err(build_overwrite_error("an excerpt of the document"));
        }
        Ok(())
    }
}

/// Returns `text` as a read returns it: valid JSON is compact.
fn format_as_output(path: &str, text: &str) -> String {
    if is_json_path(path) && json::parse_and_validate_json(text).is_ok() {
        json::format_compact_json(text)
    } else {
        text.to_owned()
    }
}

fn build_overwrite_error(description: &str) -> Error {
    build_validation_error(format!(
        "`content` is {description}, so nothing was written. Give allow_shorter=true to replace the document with it."
    ))
}
