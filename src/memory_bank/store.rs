//! The documents of one scope, addressed by relative path. No path can escape the Memory Bank.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::atomic_write::AtomicWriter;
use super::document::DocumentContents;
use super::document_file::{
    DocumentEntry, LockedDocument, StoredDocument, build_not_file_error, read_stored_document, write_contents,
};
use super::paths::{INDEX_FILES, find_path_error, require_portable_path, resolve_unicode_path};
use super::{branch, sidecar};
use crate::util::error::{ErrorCategory, Result, build_validation_error};
use crate::util::files::{build_io_error_mapper, resolve_path};
use crate::util::sort::IndirectSort;
use crate::util::text::truncate_with_ellipsis;

const GLOBAL_DIRECTORY: &str = "global-memory-bank";
const BRANCH_DIRECTORY: &str = "branch-memory-bank";

pub struct DocumentStore {
    /// With symlinks resolved.
    docs_directory: PathBuf,
    scope_directory: PathBuf,
    pub branch: Option<String>,
}

impl DocumentStore {
    /// `docs_directory` must be a result of `resolve_path`. A `branch` of `None` selects the global scope.
    pub fn new(docs_directory: &Path, branch: Option<String>) -> Result<Self> {
        let scope_directory = match &branch {
            Some(branch) => resolve_unicode_path(
                &docs_directory.join(BRANCH_DIRECTORY),
                &branch::validate_and_flatten_branch_name(branch)?,
            ),
            None => docs_directory.join(GLOBAL_DIRECTORY),
        };
        Ok(Self { docs_directory: docs_directory.to_owned(), scope_directory, branch })
    }

    /// Returns one store per branch directory, with the git branch's name if that branch still exists.
    pub fn list_branch_stores(docs_directory: &Path) -> Vec<Self> {
        let branches_by_directory: HashMap<String, String> = branch::list_local_branches(docs_directory)
            .into_iter()
            .map(|name| (branch::flatten_branch_name(&name), name))
            .collect();
        let children = fs::read_dir(docs_directory.join(BRANCH_DIRECTORY)).into_iter().flatten().flatten();
        let mut stores: Vec<Self> = children
            .filter(|child| child.file_type().is_ok_and(|kind| kind.is_dir()))
            .filter_map(|child| child.file_name().into_string().ok())
            .map(|name| branches_by_directory.get(&name).cloned().unwrap_or(name))
            .filter_map(|branch| Self::new(docs_directory, Some(branch)).ok())
            .collect();
        stores.sort_indirectly_by(|a, b| a.branch.cmp(&b.branch));
        stores
    }

    pub fn has_directory(&self) -> bool {
        self.scope_directory.exists()
    }

    pub fn has_same_directory(&self, other: &Self) -> bool {
        self.scope_directory == other.scope_directory
    }

    pub fn read_document(&self, path: &str) -> Result<Option<StoredDocument>> {
        read_stored_document(&self.resolve_document_path(path)?)
    }

    /// Replaces the document at `path` with the result of `revise`, which runs under the write lock.
    pub fn update_document(
        &self,
        path: &str,
        revise: impl FnOnce(&LockedDocument) -> Result<DocumentContents>,
    ) -> Result<StoredDocument> {
        let writer = self.validate_path_and_acquire_writer(path)?;
        let resolved_path = self.resolve_document_path(path)?;
        require_portable_path(&self.scope_directory, path)?;
        let document = LockedDocument::open_writable(&resolved_path)?;
        let contents = revise(&document)?;
        let modified_at = write_contents(&writer, &resolved_path, &contents, document.get_file_metadata())?;
        Ok(StoredDocument { contents, modified_at })
    }

    /// Deletes the document if `validate`, which runs under the write lock, succeeds.
    /// For a symlink, only the link is deleted.
    pub fn delete_document(
        &self,
        path: &str,
        validate: impl FnOnce(&LockedDocument) -> Result<()>,
    ) -> Result<()> {
        let writer = self.validate_path_and_acquire_writer(path)?;
        let resolved_path = self.resolve_document_path(path)?;
        let entry_path = self.resolve_path_nofollow(path)?;
        validate(&LockedDocument::open_writable(&resolved_path)?)?;
        fs::remove_file(&entry_path)
            .and_then(|()| sidecar::write_tags(&writer, &entry_path, None))
            .and_then(|()| writer.remove_empty_directories(&entry_path, &self.docs_directory))
            .map_err(build_io_error_mapper("delete the document"))
    }

    /// Moves the document if `convert`, which runs under the write lock, succeeds. If it returns contents, they
    /// are stored at `new_path` instead of the current ones. An existing document is never overwritten.
    pub fn move_document(
        &self,
        path: &str,
        destination: &Self,
        new_path: &str,
        convert: impl FnOnce(&LockedDocument) -> Result<Option<DocumentContents>>,
    ) -> Result<()> {
        destination.require_unshared_directory()?;
        let writer = self.validate_path_and_acquire_writer(path)?;
        let from = self.resolve_document_path(path)?;
        let to = destination.resolve_document_path(new_path)?;
        let document = LockedDocument::open_writable(&from)?;
        let converted_contents = convert(&document)?;
        if self.resolve_path_nofollow(path)?.is_symlink() {
            return Err(build_validation_error(format!(
                "{path} is a symlink, which a move would break. Move its target instead."
            )));
        }
        if self.has_same_directory(destination)
            && path != new_path
            && path.to_lowercase() == new_path.to_lowercase()
        {
            return Err(build_validation_error(format!(
                "{path} and {new_path} differ only in case, which Windows and macOS ignore. \
                 Move the document to another name first."
            )));
        }
        require_portable_path(&destination.scope_directory, new_path)?;
        if to.exists() {
            return Err(ErrorCategory::Conflict.build_error(format!(
                "{new_path} exists there, so nothing was moved. Give another `to_path`."
            )));
        }
        if let Some(contents) = converted_contents {
            write_contents(&writer, &to, &contents, document.get_file_metadata())?;
            fs::remove_file(&from)
                .map_err(build_io_error_mapper("remove the moved document's source file"))?;
        } else {
            let tags = sidecar::read_tags(&from)?;
            sidecar::write_tags_and_document(&writer, &to, tags.as_deref(), || {
                writer.rename_file(&from, &to).map_err(build_io_error_mapper("move the document"))
            })?;
        }
        sidecar::write_tags(&writer, &from, None)
            .and_then(|()| writer.remove_empty_directories(&from, &self.docs_directory))
            .map_err(build_io_error_mapper("move the document"))
    }

    /// Lists every document, unsorted. It walks the directories, so there is no index that could become stale.
    pub fn list_documents(&self) -> Result<Vec<DocumentEntry>> {
        let mut entries = Vec::new();
        let mut hidden_files = HashSet::new();
        let mut pending_directories =
            vec![(String::new(), self.resolve_confined_path(&self.scope_directory)?)];
        while let Some((prefix, directory)) = pending_directories.pop() {
            let children = match fs::read_dir(&directory) {
                Ok(children) => children,
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                Err(error) if prefix.is_empty() => {
                    return Err(build_io_error_mapper("list the documents")(error));
                }
                Err(error) => {
                    entries.push(DocumentEntry::new(
                        prefix,
                        Err(build_io_error_mapper("list the directory")(error)),
                    ));
                    continue;
                }
            };
            for child in children.flatten() {
                let name = child.file_name();
                let path = [&prefix, &*name.to_string_lossy()].concat();
                if name.as_encoded_bytes().starts_with(b".") {
                    hidden_files.insert(child.path());
                    continue;
                }
                if INDEX_FILES.contains(&path.as_str()) {
                    continue;
                }
                match child.file_type() {
                    Ok(kind) if kind.is_dir() => pending_directories.push((path + "/", child.path())),
                    Ok(_) if find_path_error(&path).is_some() => {
                        entries.push(DocumentEntry::new(
                            path,
                            Err(build_validation_error("Its name is not allowed. Rename the file.")),
                        ));
                    }
                    Ok(kind) if kind.is_file() => entries.push(DocumentEntry::new(path, Ok(child.path()))),
                    _ => entries.push(DocumentEntry::from_symlink(path, self.resolve_symlink(&child.path()))),
                }
            }
        }
        if !hidden_files.is_empty() {
            for entry in &mut entries {
                entry.detect_sidecar(&hidden_files);
            }
        }
        Ok(entries)
    }

    fn resolve_symlink(&self, path: &Path) -> Result<PathBuf> {
        let target = self.resolve_confined_path(path)?;
        if target.is_file() { Ok(target) } else { Err(build_not_file_error()) }
    }

    /// Resolves the symlinks in `path`, and fails if the result is outside the Memory Bank.
    fn resolve_confined_path(&self, path: &Path) -> Result<PathBuf> {
        let resolved_path = resolve_path(path)?;
        if [GLOBAL_DIRECTORY, BRANCH_DIRECTORY]
            .iter()
            .any(|directory| resolved_path.starts_with(self.docs_directory.join(directory)))
        {
            return Ok(resolved_path);
        }
        Err(build_validation_error("Invalid path: a symlink leads outside the memory bank."))
    }

    fn resolve_document_path(&self, path: &str) -> Result<PathBuf> {
        if let Some(reason) = find_path_error(path) {
            return Err(build_validation_error(format!(
                "Invalid path \"{}\": {reason}. Use a path such as core/notes.json.",
                truncate_with_ellipsis(path, 120)
            )));
        }
        self.resolve_confined_path(&resolve_unicode_path(&self.scope_directory, path))
    }

    /// Like `resolve_document_path`, but does not follow a symlink in the last component.
    fn resolve_path_nofollow(&self, path: &str) -> Result<PathBuf> {
        let full_path = resolve_unicode_path(&self.scope_directory, path);
        let parent = self.resolve_confined_path(full_path.parent().unwrap_or(&full_path))?;
        Ok(parent.join(full_path.file_name().unwrap_or_default()))
    }

    fn validate_path_and_acquire_writer(&self, path: &str) -> Result<AtomicWriter> {
        self.resolve_document_path(path)?;
        self.require_unshared_directory()?;
        AtomicWriter::acquire_lock(&self.docs_directory)
    }

    fn require_unshared_directory(&self) -> Result<()> {
        let Some(branch) = &self.branch else { return Ok(()) };
        let directory_name = branch::validate_and_flatten_branch_name(branch)?;
        let colliding_branches: Vec<String> = branch::list_local_branches(&self.docs_directory)
            .into_iter()
            .filter(|other| branch::flatten_branch_name(other) == directory_name)
            .collect();
        if colliding_branches.len() < 2 {
            return Ok(());
        }
        Err(ErrorCategory::Conflict.build_error(format!(
            "The git branches {} share the directory {directory_name}, and would overwrite each other's documents. \
             Rename one.",
            colliding_branches.join(" and ")
        )))
    }
}

pub fn has_memory_bank(docs_directory: &Path) -> bool {
    [GLOBAL_DIRECTORY, BRANCH_DIRECTORY].iter().any(|directory| docs_directory.join(directory).exists())
}
