//! Test support for the files that `make docs` generates from the tool declarations.

use std::path::Path;

/// `path` is relative to the repository root. With `UPDATE_SNAPSHOTS` set, the file is rewritten first.
pub fn assert_snapshot_matches(path: &str, expected_text: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        std::fs::write(&file, expected_text).unwrap();
    }
    let stored_text = std::fs::read_to_string(file).unwrap_or_default().replace("\r\n", "\n");
    assert!(stored_text == expected_text, "{path} is stale. Run `make docs` and review the diff.");
}
