//! Atomic, durable file operations under the Memory Bank's write lock.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use crate::util::error::{ErrorCategory, Result};
use crate::util::files::build_io_error_mapper;

const STATE_DIRECTORY: &str = ".memory-bank";
const RENAME_TIMEOUT: Duration = Duration::from_secs(2);
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

/// Holds the Memory Bank's exclusive lock until it is dropped.
pub struct AtomicWriter {
    temporary_path: PathBuf,
    _lock: File,
}

impl AtomicWriter {
    pub fn acquire_lock(docs_directory: &Path) -> Result<Self> {
        let state_directory = create_state_directory(docs_directory)
            .map_err(build_io_error_mapper("create the Memory Bank's state directory"))?;
        Ok(Self {
            temporary_path: state_directory.join("pending"),
            _lock: acquire_lock_file(&state_directory)?,
        })
    }

    pub fn replace_file(
        &self,
        path: &Path,
        text: &str,
        old_metadata: Option<&fs::Metadata>,
    ) -> io::Result<fs::Metadata> {
        // A killed process may have left the temporary file. If the removal fails, so does the creation.
        let _ = fs::remove_file(&self.temporary_path);
        let result = write_new_file(&self.temporary_path, text, old_metadata)
            .and_then(|metadata| self.rename_file(&self.temporary_path, path).map(|()| metadata));
        result.inspect_err(|_| drop(fs::remove_file(&self.temporary_path)))
    }

    pub fn rename_file(&self, from: &Path, to: &Path) -> io::Result<()> {
        let new_directory_count = to.ancestors().skip(1).take_while(|directory| !directory.exists()).count();
        fs::create_dir_all(to.parent().unwrap_or(to))?;
        // On Windows the rename fails while a reader or a virus scanner has either file open.
        let started_at = Instant::now();
        while let Err(error) = fs::rename(from, to) {
            if !cfg!(windows) || started_at.elapsed() > RENAME_TIMEOUT {
                return Err(error);
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        to.ancestors().skip(1).take(new_directory_count + 1).try_for_each(sync_directory)
    }

    /// Removes the empty ancestors of the deleted file `path`, up to but excluding `root`.
    pub fn remove_empty_directories(&self, path: &Path, root: &Path) -> io::Result<()> {
        let mut directories = path.ancestors().skip(1);
        directories
            .find(|directory| *directory == root || fs::remove_dir(directory).is_err())
            .map_or(Ok(()), sync_directory)
    }
}

/// A rename is durable only after its directory is synced. Windows cannot open a directory.
fn sync_directory(directory: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(directory)?.sync_all() } else { Ok(()) }
}

/// Creates the directory of the lock file and the temporary file, with a `.gitignore` that hides it.
fn create_state_directory(docs_directory: &Path) -> io::Result<PathBuf> {
    let state_directory = docs_directory.join(STATE_DIRECTORY);
    fs::create_dir_all(&state_directory)?;
    // A cloned repository could contain symlinks at these paths.
    if ["", "lock", ".git"].iter().any(|name| state_directory.join(name).components().as_path().is_symlink())
    {
        return Err(io::Error::other(format!("{STATE_DIRECTORY} is or contains a symlink")));
    }
    let gitignore_path = state_directory.join(".gitignore");
    if !fs::read(&gitignore_path).is_ok_and(|rules| rules.starts_with(b"*")) {
        // Git never lists a file named `.git`, so a crash before the rename leaves no untracked file.
        let staging_path = state_directory.join(".git");
        fs::write(&staging_path, "*\n")?;
        // Another process may have created the file concurrently.
        fs::rename(&staging_path, &gitignore_path)
            .or_else(|error| if gitignore_path.exists() { Ok(()) } else { Err(error) })?;
    }
    Ok(state_directory)
}

fn acquire_lock_file(state_directory: &Path) -> Result<File> {
    let file = File::options()
        .create(true)
        .truncate(false)
        .write(true)
        .open(state_directory.join("lock"))
        .map_err(build_io_error_mapper("open the lock file"))?;
    let started_at = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => {
                return Err(build_io_error_mapper("lock the Memory Bank")(error));
            }
            Err(TryLockError::WouldBlock) if started_at.elapsed() > LOCK_TIMEOUT => {
                return Err(ErrorCategory::Timeout.build_error(format!(
                    "Timed out after {} s waiting for another process to release the Memory Bank's lock.",
                    LOCK_TIMEOUT.as_secs()
                )));
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_micros(500)),
        }
    }
}

fn write_new_file(path: &Path, text: &str, old_metadata: Option<&fs::Metadata>) -> io::Result<fs::Metadata> {
    let mut file = File::create_new(path)?;
    file.write_all(text.as_bytes())?;
    if let Some(old_metadata) = old_metadata {
        file.set_permissions(old_metadata.permissions())?;
        // The modification time is the document's version, so it must increase at any timestamp resolution.
        let old_modified_at = old_metadata.modified()?;
        for increment in [Duration::from_millis(1), Duration::from_secs(2)] {
            if file.metadata()?.modified()? < old_modified_at + Duration::from_millis(1) {
                file.set_modified(SystemTime::now().max(old_modified_at + increment))?;
            }
        }
    }
    file.sync_all()?;
    file.metadata()
}
