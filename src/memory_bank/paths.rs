//! The rules for a document's relative path: syntax, Unicode normalization and portability.

use std::fs;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use crate::util::error::{Result, build_validation_error};

/// memory-bank-mcp-server generates these files. They are not documents.
pub const INDEX_FILES: [&str; 3] = ["_index.json", "_global_index.json", "tags/index.json"];
const MAX_PATH_BYTES: usize = 1024;

/// Returns the reason why `path` is invalid, or `None` if it is valid.
pub fn find_path_error(path: &str) -> Option<&'static str> {
    if path.len() > MAX_PATH_BYTES {
        Some("it exceeds 1,024 bytes")
    } else if path.contains("..") {
        Some("it contains \"..\"")
    } else if path.contains(|c: char| c.is_control() || "\\<>:\"|?*".contains(c)) {
        Some("it contains a control character or one of \\ < > : \" | ? *")
    } else if path.split('/').any(str::is_empty) {
        Some("it must be relative, and name a file")
    } else if path.split('/').any(|component| component.starts_with('.')) {
        Some("no component may start with a dot")
    } else if INDEX_FILES.contains(&path) {
        Some("the name is reserved for a generated index")
    } else {
        None
    }
}

/// Joins `path` to `directory`. macOS may store が decomposed, so a name that exists in either Unicode form
/// refers to that file. A new name is composed (NFC).
pub fn resolve_unicode_path(directory: &Path, path: &str) -> PathBuf {
    path.split('/').fold(directory.to_owned(), |parent, name| resolve_unicode_name(&parent, name))
}

fn resolve_unicode_name(directory: &Path, name: &str) -> PathBuf {
    if name.is_ascii() || directory.join(name).symlink_metadata().is_ok() {
        return directory.join(name);
    }
    let mut children = fs::read_dir(directory).into_iter().flatten().flatten();
    match children.find(|child| child.file_name().to_string_lossy().nfc().eq(name.nfc())) {
        Some(child) => child.path(),
        None => directory.join(normalize_name_to_nfc(name)),
    }
}

fn normalize_name_to_nfc(name: &str) -> String {
    if name.is_ascii() { name.to_owned() } else { name.nfc().collect() }
}

/// Fails if a new component of `path` would be invalid in a checkout on Windows or macOS.
pub fn require_portable_path(scope_directory: &Path, path: &str) -> Result<()> {
    let mut parent = scope_directory.to_owned();
    for name in path.split('/') {
        if parent.is_file() {
            return Err(build_validation_error(format!(
                "Invalid path \"{path}\": the parent of {name} is a document, not a directory."
            )));
        }
        let child = resolve_unicode_path(&parent, name);
        // Only on Linux does existence prove that the case matches.
        if !(cfg!(target_os = "linux") && child.exists()) {
            require_portable_name(&parent, name)?;
        }
        parent = child;
    }
    Ok(())
}

fn require_portable_name(directory: &Path, name: &str) -> Result<()> {
    let name = normalize_name_to_nfc(name);
    let lowercase_name = name.to_lowercase();
    let children = fs::read_dir(directory).into_iter().flatten().flatten();
    let colliding_names: Vec<String> = children
        .map(|child| normalize_name_to_nfc(&child.file_name().to_string_lossy()))
        .filter(|other| other.to_lowercase() == lowercase_name)
        .collect();
    if colliding_names.contains(&name) {
        return Ok(());
    }
    if let Some(existing_name) = colliding_names.first() {
        return Err(build_validation_error(format!(
            "Invalid path: {existing_name} exists, and on Windows and macOS {name} is the same file. Use that spelling."
        )));
    }
    if is_reserved_on_windows(&lowercase_name) {
        return Err(build_validation_error(format!(
            "Invalid path: Windows cannot have a file named \"{name}\"."
        )));
    }
    Ok(())
}

fn is_reserved_on_windows(lowercase_name: &str) -> bool {
    let stem = lowercase_name.split('.').next().unwrap_or_default().trim_end();
    let is_port = ["com", "lpt"]
        .iter()
        .any(|port| stem.strip_prefix(port).is_some_and(|number| matches!(number.as_bytes(), [b'1'..=b'9'])));
    is_port || ["con", "prn", "aux", "nul"].contains(&stem) || lowercase_name.ends_with(['.', ' '])
}
