//! Resolves a scope of a Memory Bank to its store.

use std::path::PathBuf;

use jiff::Timestamp;

use crate::memory_bank::branch::{detect_current_branch, list_local_branches};
use crate::memory_bank::document_file::{LockedDocument, StoredDocument};
use crate::memory_bank::store::{DocumentStore, has_memory_bank};
use crate::util::error::{Error, ErrorCategory, Result, build_usage_error};
use crate::util::files::format_path;
use crate::util::text::format_unknown_name_error;

pub struct MemoryBank {
    /// With symlinks resolved.
    pub docs_directory: PathBuf,
    /// Whether `docs_directory` comes from the settings. Only then does the branch default to the current one.
    pub is_project_mode: bool,
}

#[derive(Clone, Copy)]
pub enum DocumentScope<'a> {
    Global,
    /// `None` selects the current branch.
    Branch(Option<&'a str>),
}

/// The reasons why a read may return fewer documents than expected.
pub struct ScopeWarnings {
    pub branch: Option<String>,
    pub docs_directory: Option<String>,
}

pub(super) enum BranchLookup {
    Found(DocumentStore),
    /// The branch is unknown or cannot be detected, for this reason.
    Unavailable(String),
}

impl MemoryBank {
    pub fn read_document(&self, scope: DocumentScope, path: &str) -> Result<StoredDocument> {
        let store = self.open_store(scope)?;
        store.read_document(path)?.ok_or_else(|| build_not_found_error(&store, path))
    }

    pub(super) fn open_store(&self, scope: DocumentScope) -> Result<DocumentStore> {
        let branch = match scope {
            DocumentScope::Global => None,
            DocumentScope::Branch(Some(branch)) => Some(branch.to_owned()),
            DocumentScope::Branch(None) if self.is_project_mode => {
                Some(detect_current_branch(&self.docs_directory)?)
            }
            DocumentScope::Branch(None) => {
                return Err(build_usage_error(
                    "`branch` is required for the branch scope, because the server is not in project mode.",
                ));
            }
        };
        DocumentStore::new(&self.docs_directory, branch)
    }

    /// For a read that continues without the branch. A detached HEAD or a misspelled `branch` is reported,
    /// so that it is not mistaken for an empty scope. Fails only if `branch` is an invalid name.
    pub(super) fn find_branch_store(&self, branch: Option<&str>) -> Result<BranchLookup> {
        let store = match self.open_store(DocumentScope::Branch(branch)) {
            Ok(store) => store,
            Err(error) if branch.is_some() => return Err(error),
            Err(error) => return Ok(BranchLookup::Unavailable(error.into_message())),
        };
        if store.has_directory() {
            return Ok(BranchLookup::Found(store));
        }
        let name = store.branch.as_deref().unwrap_or_default();
        let mut branch_names = list_local_branches(&self.docs_directory);
        if branch_names.contains(name) {
            return Ok(BranchLookup::Found(store));
        }
        branch_names.extend(self.list_branch_stores().into_iter().filter_map(|store| store.branch));
        let message = format_unknown_name_error("branch", name, branch_names.iter().map(String::as_str));
        Ok(BranchLookup::Unavailable(message + " Neither the bank nor local git knew it."))
    }

    pub(super) fn list_branch_stores(&self) -> Vec<DocumentStore> {
        DocumentStore::list_branch_stores(&self.docs_directory)
    }

    /// Returns a warning if `scope` names a branch that may be misspelled.
    /// Outside a git repository there is no list of branches to compare with.
    pub(super) fn find_unknown_branch_warning(&self, scope: DocumentScope) -> Result<Option<String>> {
        let DocumentScope::Branch(Some(branch)) = scope else { return Ok(None) };
        if list_local_branches(&self.docs_directory).is_empty() {
            return Ok(None);
        }
        match self.find_branch_store(Some(branch))? {
            BranchLookup::Found(_) => Ok(None),
            BranchLookup::Unavailable(reason) => Ok(Some(reason)),
        }
    }

    pub(super) fn find_missing_bank_warning(&self) -> Option<String> {
        if has_memory_bank(&self.docs_directory) {
            return None;
        }
        let reason = if self.docs_directory.exists() { "holds no Memory Bank" } else { "does not exist" };
        Some(format!(
            "{} {reason}. If that is the right directory, the first write starts a bank there.",
            format_path(&self.docs_directory)
        ))
    }
}

pub(super) fn build_not_found_error(store: &DocumentStore, path: &str) -> Error {
    let scope = match &store.branch {
        Some(branch) => format!("branch {branch}"),
        None => "the global scope".to_owned(),
    };
    ErrorCategory::NotFound.build_error(format!("Document {path} does not exist in {scope}."))
}

/// Fails if `expected_modified_at` is given and differs from the modification time of `document`.
pub(super) fn require_unchanged_document(
    document: &LockedDocument,
    expected_modified_at: Option<Timestamp>,
) -> Result<()> {
    let modified_at = document.get_modified_time();
    if let Some(expected) = expected_modified_at
        && modified_at != Some(expected)
    {
        let message = format!(
            "The document has changed since `expectedLastModified` {expected}, so nothing was written. Read it again."
        );
        return Err(ErrorCategory::Conflict.build_error(message).add_detail("lastModified", modified_at));
    }
    Ok(())
}
