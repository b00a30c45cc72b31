//! Local file paths.

use std::path::{Component, Path, PathBuf};
use std::{env, io};

use super::error::{Error, ErrorCategory, Result, build_validation_error};

/// Expands a leading `~/`, because MCP clients pass paths without a shell.
pub fn expand_home_directory(path: &str) -> PathBuf {
    if let Some(relative_path) = path.strip_prefix("~/")
        && let Some(home_directory) = env::home_dir()
    {
        return home_directory.join(relative_path);
    }
    path.into()
}

/// Returns the absolute path with every symlink resolved. Its trailing components need not exist.
pub fn resolve_path(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path).map_err(build_io_error_mapper("resolve the path"))?;
    let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok()).unwrap_or(&path);
    let Ok(canonical) = existing.canonicalize() else {
        // Errors name only the offending components, because the rest of the path may be the server's own.
        let name = existing.file_name().unwrap_or_default().display();
        return Err(build_validation_error(format!("Invalid path: \"{name}\" is a dangling symlink.")));
    };
    let missing = path.strip_prefix(existing).unwrap_or(&path);
    if missing.components().any(|component| component == Component::ParentDir) {
        return Err(build_validation_error(format!(
            "Invalid path: \"{}\" has `..` after a directory that does not exist.",
            missing.display()
        )));
    }
    Ok(canonical.components().chain(missing.components()).collect())
}

pub fn build_io_error_mapper(action: &str) -> impl FnOnce(io::Error) -> Error {
    move |error| ErrorCategory::Internal.build_error(format!("Storage error: cannot {action}: {error}."))
}

/// Omits the `\\?\` prefix that a canonical path has on Windows.
pub fn format_path(path: &Path) -> String {
    dunce::simplified(path).display().to_string()
}
