//! Moves or deletes one document.

use jiff::Timestamp;

use super::bank::{DocumentScope, MemoryBank, build_not_found_error, require_unchanged_document};
use crate::memory_bank::document::{DocumentContents, convert_for_move, parse_inline_tags};
use crate::memory_bank::document_file::LockedDocument;
use crate::memory_bank::format::is_json_path;
use crate::memory_bank::json;
use crate::memory_bank::store::DocumentStore;
use crate::util::error::{Result, build_validation_error};

#[derive(Clone, Copy)]
pub struct DocumentAddress<'a> {
    pub scope: DocumentScope<'a>,
    pub path: &'a str,
}

/// Returns the branch of `destination`, or `None` for the global scope.
pub fn move_document(
    bank: &MemoryBank,
    source: DocumentAddress,
    destination: DocumentAddress,
) -> Result<Option<String>> {
    let source_store = bank.open_store(source.scope)?;
    let destination_store = bank.open_store(destination.scope)?;
    if let Some(warning) = bank.find_unknown_branch_warning(destination.scope)? {
        return Err(build_validation_error(warning));
    }
    source_store.move_document(source.path, &destination_store, destination.path, |document| {
        require_existing_document(document, &source_store, source.path)?;
        validate_and_convert_for_move(document, source.path, destination.path)
    })?;
    Ok(destination_store.branch)
}

/// Returns the branch of `address`, or `None` for the global scope.
pub fn delete_document(
    bank: &MemoryBank,
    address: DocumentAddress,
    expected_modified_at: Option<Timestamp>,
) -> Result<Option<String>> {
    let store = bank.open_store(address.scope)?;
    store.delete_document(address.path, |document| {
        require_existing_document(document, &store, address.path)?;
        require_unchanged_document(document, expected_modified_at)
    })?;
    Ok(store.branch)
}

fn require_existing_document(document: &LockedDocument, store: &DocumentStore, path: &str) -> Result<()> {
    match document.get_modified_time() {
        Some(_) => Ok(()),
        None => Err(build_not_found_error(store, path)),
    }
}

/// Returns the contents to store at `new_path`, or `None` if the file can be renamed unchanged.
/// Fails if the new file type would make the document invalid or lose its tags.
fn validate_and_convert_for_move(
    document: &LockedDocument,
    path: &str,
    new_path: &str,
) -> Result<Option<DocumentContents>> {
    match (is_json_path(path), is_json_path(new_path)) {
        // A file that is not UTF-8 text has no tag line, and is renamed unchanged.
        (false, false) => Ok(convert_for_move(path, new_path, document.read_contents_or_empty()?)),
        (false, true) => {
            json::parse_and_validate_json(&document.read_contents()?.unwrap_or_default().text)?;
            Ok(None)
        }
        (true, false) => {
            let contents = document.read_contents()?.unwrap_or_default();
            if contents.sidecar_tags.is_none() && !parse_inline_tags(path, &contents.text).is_empty() {
                return Err(build_validation_error(format!(
                    "The tags of {path} are readable only under a .json name, but `to_path` is {new_path}, \
                     so nothing was moved. Keep the extension, or first write the document with tags=[]."
                )));
            }
            Ok(None)
        }
        (true, true) => Ok(None),
    }
}
