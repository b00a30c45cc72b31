//! Sidecar files, which store the tags of documents whose format has no syntax for them.
//!
//! The tags of `deploy.sh` are in `.deploy.sh.tags`, one per line. A document's name cannot start
//! with a dot, so a sidecar is never listed, read or written as a document.

use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::atomic_write::AtomicWriter;
use super::limits::MAX_DOCUMENT_BYTES;
use crate::util::error::Result;
use crate::util::files::build_io_error_mapper;
use crate::util::text::strip_bom;

pub fn get_sidecar_path(document_path: &Path) -> PathBuf {
    let mut name = OsString::from(".");
    name.push(document_path.file_name().unwrap_or_default());
    name.push(".tags");
    document_path.with_file_name(name)
}

/// Returns `None` if the document has no sidecar. A symlink is not followed, because it could leave the Memory Bank.
pub fn read_tags(document_path: &Path) -> Result<Option<Vec<String>>> {
    let path = get_sidecar_path(document_path);
    if !path.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    match fs::File::open(&path).and_then(|file| file.take(MAX_DOCUMENT_BYTES as u64).read_to_end(&mut bytes))
    {
        Ok(_) => {}
        // Readers take no lock, so a writer may have just removed the file.
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(build_io_error_mapper("read the document's sidecar file")(error)),
    }
    let text = String::from_utf8_lossy(&bytes);
    let tags = strip_bom(&text).lines().map(str::trim).filter(|line| !line.is_empty());
    Ok(Some(tags.map(str::to_owned).collect()))
}

/// Replaces the sidecar of `document_path`, or removes it if `tags` is `None`.
pub fn write_tags(writer: &AtomicWriter, document_path: &Path, tags: Option<&[String]>) -> io::Result<()> {
    let path = get_sidecar_path(document_path);
    match tags {
        Some(tags) => {
            let text: String = tags.iter().flat_map(|tag| [tag, "\n"]).collect();
            writer.replace_file(&path, &text, None).map(drop)
        }
        None if path.symlink_metadata().is_ok() => fs::remove_file(path),
        None => Ok(()),
    }
}

/// Sets the sidecar to `tags`, runs `write_document`, and restores the sidecar if that fails.
/// The sidecar is written first, so that a crash cannot lose tags that are being moved out of the text.
pub fn write_tags_and_document<T>(
    writer: &AtomicWriter,
    document_path: &Path,
    tags: Option<&[String]>,
    write_document: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let old_tags = read_tags(document_path)?;
    if old_tags.as_deref() == tags {
        return write_document();
    }
    write_tags(writer, document_path, tags)
        .map_err(build_io_error_mapper("write the document's sidecar file"))?;
    let result = write_document();
    if result.is_err() {
        // The document's error is the one to report.
        let _ = write_tags(writer, document_path, old_tags.as_deref());
    }
    result
}
