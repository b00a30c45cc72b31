//! Reads and writes the file of one document, and its sidecar, at a resolved path.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::atomic_write::AtomicWriter;
use super::document::DocumentContents;
use super::format::BOM;
use super::limits::{MAX_DOCUMENT_BYTES, build_size_limit_error};
use super::sidecar;
use crate::util::error::{Error, Result, build_validation_error};
use crate::util::files::build_io_error_mapper;
use crate::util::text::strip_bom;

pub struct StoredDocument {
    pub contents: DocumentContents,
    pub modified_at: Timestamp,
}

/// A document under the write lock. Its contents are read on demand, so that a corrupt file can be replaced.
pub struct LockedDocument<'a> {
    resolved_path: &'a Path,
    /// `None` if the file does not exist.
    file_metadata: Option<fs::Metadata>,
}

/// A file that `DocumentStore::list_documents` found.
#[derive(Clone)]
pub struct DocumentEntry {
    pub path: String,
    resolved_path: Result<PathBuf>,
    /// False if the listing showed no sidecar, which saves a search one system call per document.
    may_have_sidecar: bool,
}

impl<'a> LockedDocument<'a> {
    /// Fails if `resolved_path` exists and is not a writable regular file.
    pub(super) fn open_writable(resolved_path: &'a Path) -> Result<Self> {
        match fs::metadata(resolved_path).ok() {
            Some(metadata) if !metadata.is_file() => Err(build_not_file_error()),
            Some(metadata) if metadata.permissions().readonly() => {
                Err(build_validation_error("The file is read-only, so nothing was changed."))
            }
            file_metadata => Ok(Self { resolved_path, file_metadata }),
        }
    }

    pub(super) fn get_file_metadata(&self) -> Option<&fs::Metadata> {
        self.file_metadata.as_ref()
    }

    /// Returns `None` if the document does not exist.
    pub fn get_modified_time(&self) -> Option<Timestamp> {
        self.file_metadata.as_ref().map(get_modified_time)
    }

    pub fn read_contents(&self) -> Result<Option<DocumentContents>> {
        Ok(read_stored_document(self.resolved_path)?.map(|document| document.contents))
    }

    /// Treats an unreadable text as empty, for a document that will be replaced.
    pub fn read_contents_or_empty(&self) -> Result<DocumentContents> {
        match self.read_contents() {
            Ok(contents) => Ok(contents.unwrap_or_default()),
            Err(_) => Ok(DocumentContents {
                sidecar_tags: sidecar::read_tags(self.resolved_path)?,
                ..DocumentContents::default()
            }),
        }
    }
}

impl DocumentEntry {
    pub(super) fn new(path: String, resolved_path: Result<PathBuf>) -> Self {
        Self { path, resolved_path, may_have_sidecar: false }
    }

    /// The sidecar is next to the symlink's `target`, which may be in a scope that was not listed.
    pub(super) fn from_symlink(path: String, target: Result<PathBuf>) -> Self {
        Self { path, resolved_path: target, may_have_sidecar: true }
    }

    pub(super) fn detect_sidecar(&mut self, hidden_files: &HashSet<PathBuf>) {
        if let Ok(resolved_path) = &self.resolved_path {
            self.may_have_sidecar |= hidden_files.contains(&sidecar::get_sidecar_path(resolved_path));
        }
    }

    pub fn read_sidecar_tags(&self) -> Result<Option<Vec<String>>> {
        match &self.resolved_path {
            Ok(resolved_path) if self.may_have_sidecar => sidecar::read_tags(resolved_path),
            _ => Ok(None),
        }
    }

    /// Reads the text into `buffer`, which a search reuses for each file.
    pub fn read_into_buffer<'a>(&self, buffer: &'a mut Vec<u8>) -> Result<&'a str> {
        let resolved_path = self.resolved_path.as_ref().map_err(Error::clone)?;
        let file = File::open(resolved_path).map_err(build_io_error_mapper("read it"))?;
        read_text(&file, buffer)
    }

    pub fn read_modified_time(&self) -> Option<Timestamp> {
        fs::metadata(self.resolved_path.as_ref().ok()?).ok().as_ref().map(get_modified_time)
    }
}

pub(super) fn read_stored_document(resolved_path: &Path) -> Result<Option<StoredDocument>> {
    // The file type is checked first, because opening a FIFO would block indefinitely.
    match fs::metadata(resolved_path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        Ok(metadata) if !metadata.is_file() => return Err(build_not_file_error()),
        _ => {}
    }
    let file = File::open(resolved_path).map_err(build_io_error_mapper("read the document"))?;
    let modified_at =
        get_modified_time(&file.metadata().map_err(build_io_error_mapper("read the document"))?);
    let mut buffer = Vec::new();
    let text = read_text(&file, &mut buffer)?.to_owned();
    let has_bom = buffer.starts_with(BOM.as_bytes());
    let contents = DocumentContents { text, has_bom, sidecar_tags: sidecar::read_tags(resolved_path)? };
    Ok(Some(StoredDocument { contents, modified_at }))
}

/// Returns the new modification time. `old_metadata` supplies the permissions.
pub(super) fn write_contents(
    writer: &AtomicWriter,
    resolved_path: &Path,
    contents: &DocumentContents,
    old_metadata: Option<&fs::Metadata>,
) -> Result<Timestamp> {
    let text: Cow<str> =
        if contents.has_bom { [BOM, &contents.text].concat().into() } else { (&contents.text).into() };
    if text.len() > MAX_DOCUMENT_BYTES {
        return Err(build_size_limit_error());
    }
    let metadata =
        sidecar::write_tags_and_document(writer, resolved_path, contents.sidecar_tags.as_deref(), || {
            writer
                .replace_file(resolved_path, &text, old_metadata)
                .map_err(build_io_error_mapper("write the document"))
        })?;
    Ok(get_modified_time(&metadata))
}

fn read_text<'a>(file: &File, buffer: &'a mut Vec<u8>) -> Result<&'a str> {
    buffer.clear();
    let byte_count = file
        .take(MAX_DOCUMENT_BYTES as u64 + 1)
        .read_to_end(buffer)
        .map_err(build_io_error_mapper("read the document"))?;
    if byte_count > MAX_DOCUMENT_BYTES {
        return Err(build_size_limit_error());
    }
    let text = std::str::from_utf8(buffer).map(strip_bom);
    text.map_err(|_| build_validation_error("The file is not UTF-8 text. Save it as UTF-8."))
}

fn get_modified_time(metadata: &fs::Metadata) -> Timestamp {
    metadata.modified().ok().and_then(|time| time.try_into().ok()).unwrap_or_default()
}

pub(super) fn build_not_file_error() -> Error {
    build_validation_error("Invalid path: it names a directory or a special file, not a document.")
}
