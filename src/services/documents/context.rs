//! Lists the documents of one branch and of the global scope, with each scope's core files first.

use super::bank::{BranchLookup, DocumentScope, MemoryBank, ScopeWarnings};
use crate::memory_bank::document_file::DocumentEntry;
use crate::memory_bank::format::is_json_path;
use crate::memory_bank::json;
use crate::memory_bank::metadata::parse_metadata;
use crate::memory_bank::store::DocumentStore;
use crate::util::error::Result;
use crate::util::secret::mask_secrets;
use crate::util::sort::IndirectSort;
use crate::util::text::normalize_key;

/// The stem and purpose of each core file of a branch. Its extension may be `.json` or `.md`.
pub const BRANCH_CORE_FILES: [(&str, &str); 4] = [
    ("branchContext", "what the branch is for"),
    ("activeContext", "the task in hand, and recent decisions"),
    ("progress", "what is done, and what is next"),
    ("systemPatterns", "design decisions, with their reasons"),
];

pub struct ContextListing {
    /// `None` if the branch is unknown or cannot be detected.
    pub branch: Option<String>,
    /// The branch's documents, then the global ones.
    pub documents: Vec<ContextDocument>,
    pub warnings: ScopeWarnings,
}

pub struct ContextDocument {
    pub is_global: bool,
    pub is_core: bool,
    pub entry: DocumentEntry,
}

/// A `branch` of `None` selects the current branch.
pub fn list_branch_and_global_documents(bank: &MemoryBank, branch: Option<&str>) -> Result<ContextListing> {
    let warnings = ScopeWarnings { branch: None, docs_directory: bank.find_missing_bank_warning() };
    let mut listing = ContextListing { branch: None, documents: Vec::new(), warnings };
    match bank.find_branch_store(branch)? {
        BranchLookup::Found(store) => {
            listing.documents = list_context_documents(&store)?;
            listing.branch = store.branch;
        }
        BranchLookup::Unavailable(reason) => listing.warnings.branch = Some(reason),
    }
    listing.documents.extend(list_context_documents(&bank.open_store(DocumentScope::Global)?)?);
    Ok(listing)
}

fn list_context_documents(store: &DocumentStore) -> Result<Vec<ContextDocument>> {
    let is_global = store.branch.is_none();
    let mut documents: Vec<ContextDocument> = store
        .list_documents()?
        .into_iter()
        .map(|entry| ContextDocument { is_global, is_core: is_core_file(store, &entry.path), entry })
        .collect();
    documents.sort_indirectly_by(|a, b| (!a.is_core, &a.entry.path).cmp(&(!b.is_core, &b.entry.path)));
    Ok(documents)
}

fn is_core_file(store: &DocumentStore, path: &str) -> bool {
    let Some((stem, extension)) = path.rsplit_once('.') else { return false };
    if !is_json_path(path) && !extension.eq_ignore_ascii_case("md") {
        return false;
    }
    match store.branch {
        Some(_) => BRANCH_CORE_FILES.iter().any(|(core_stem, _)| *core_stem == stem),
        None => stem.starts_with("core/"),
    }
}

impl ContextListing {
    /// Returns whether the branch is available but has no core file.
    pub fn is_branch_uninitialized(&self) -> bool {
        self.branch.is_some()
            && !self.documents.iter().any(|document| document.is_core && !document.is_global)
    }
}

impl ContextDocument {
    /// Returns the text with secrets masked. JSON is validated and compacted.
    pub fn read_text(&self) -> Result<String> {
        let mut buffer = Vec::new();
        let text = self.entry.read_into_buffer(&mut buffer)?;
        let text = if is_json_path(&self.entry.path) {
            json::parse_and_validate_json(text).map(|_| json::format_compact_json(text))?
        } else {
            text.to_owned()
        };
        Ok(mask_secrets(&text).into_owned())
    }

    /// Returns `None` if there is no title, or if it only repeats the path.
    pub fn read_title(&self) -> Option<String> {
        let path = &self.entry.path;
        let title = parse_metadata(path, self.entry.read_into_buffer(&mut Vec::new()).ok()?).ok()?.title?;
        if normalize_key(path).contains(&normalize_key(&title)) { None } else { Some(title) }
    }
}
