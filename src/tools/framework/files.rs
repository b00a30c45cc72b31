//! Local files. Over MCP only the `--files` directories are accessible, so that text in an issue
//! cannot make an assistant upload or overwrite the user's other files.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::argument_types::TrimmedString;
use super::context::ToolContext;
use crate::config::Settings;
use crate::redmine::attachments::{LocalFile, UploadContent};
use crate::util::call_context::{CallContext, Interface};
use crate::util::error::{Error, ErrorCategory, Result, build_validation_error};
use crate::util::files::{build_io_error_mapper, expand_home_directory, format_path, resolve_path};

/// Resolves the symlinks in `raw_path`, and fails if `call` may not access the result. The path need not exist.
pub fn resolve_permitted_path(settings: &Settings, call: &CallContext, raw_path: &Path) -> Result<PathBuf> {
    if call.interface != Interface::Mcp {
        return resolve_path(raw_path);
    }
    // A client starts the server in an arbitrary directory, so a relative path is resolved against the allowed ones.
    let directories = &settings.allowed_directories;
    let candidates: Vec<PathBuf> = directories.iter().map(|directory| directory.join(raw_path)).collect();
    if let Some(candidate) = candidates.iter().find(|path| path.exists()).or(candidates.first())
        && let Ok(path) = resolve_path(candidate)
        && directories.iter().any(|directory| path.starts_with(directory))
    {
        return Ok(path);
    }
    let message = format!(
        "{} is outside the directories that the server's --files setting permits.",
        raw_path.display()
    );
    let directory_names: Vec<String> = directories.iter().map(|directory| format_path(directory)).collect();
    Err(build_validation_error(message).with_code(403).add_detail("folders", directory_names))
}

pub fn open_upload_files(context: ToolContext, raw_paths: &[TrimmedString]) -> Result<Vec<LocalFile>> {
    let mut files = Vec::new();
    for TrimmedString(raw_path) in raw_paths {
        let (file, size) = open_regular_file(context, raw_path, "attached")?;
        let name = Path::new(raw_path).file_name().unwrap_or_default().to_string_lossy().into_owned();
        files.push(LocalFile { name, content: UploadContent::OnDisk(file), size });
    }
    Ok(files)
}

pub fn read_permitted_file(context: ToolContext, raw_path: &str, max_bytes: u64) -> Result<Vec<u8>> {
    let (mut file, size) = open_regular_file(context, raw_path, "read")?;
    if size > max_bytes {
        return Err(build_validation_error(format!(
            "{raw_path} has {size} bytes, but the maximum is {} MiB.",
            max_bytes >> 20
        )));
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map_err(build_io_error_mapper("read the file"))?;
    Ok(bytes)
}

/// Returns the file and its size. `action` completes "cannot be …" in an error message.
fn open_regular_file(context: ToolContext, raw_path: &str, action: &str) -> Result<(File, u64)> {
    let path = resolve_permitted_path(context.settings, context.call, &expand_home_directory(raw_path))?;
    // The type is checked first, because opening a pipe would block indefinitely.
    let metadata = path.metadata().map_err(|error| build_open_error(raw_path, action, &error))?;
    if !metadata.is_file() {
        return Err(build_open_error(raw_path, action, &"it is not a file"));
    }
    let file = File::open(&path).map_err(|error| build_open_error(raw_path, action, &error))?;
    Ok((file, metadata.len()))
}

fn build_open_error(raw_path: &str, action: &str, reason: &dyn Display) -> Error {
    build_validation_error(format!("{raw_path} cannot be {action}: {reason}. Nothing was written."))
}

/// Creates the file `raw_path`, or `filename` in it if it is a directory. Fails if the file exists.
pub fn create_output_file(context: ToolContext, raw_path: &str, filename: &str) -> Result<(PathBuf, File)> {
    let mut path = resolve_permitted_path(context.settings, context.call, &expand_home_directory(raw_path))?;
    if path.is_dir() {
        path.push(sanitize_filename(filename));
    }
    match File::create_new(&path) {
        Ok(file) => Ok((path, file)),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Err(ErrorCategory::Conflict
            .build_error(format!(
                "{} exists, and nothing is overwritten. Choose another name.",
                format_path(&path)
            ))),
        Err(error) => {
            Err(build_validation_error(format!("{} cannot be created: {error}.", format_path(&path))))
        }
    }
}

/// The name of an attachment is untrusted input.
fn sanitize_filename(filename: &str) -> String {
    let filename = filename.replace(|c: char| c.is_control() || "/\\:<>\"|?*".contains(c), "_");
    match filename.trim_start_matches('.') {
        "" => "attachment".to_owned(),
        name => name.to_owned(),
    }
}
