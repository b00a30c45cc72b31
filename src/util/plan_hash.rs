//! Identifies a set of computed changes, so that `apply` can reject a set that differs from the preview.

use aws_lc_rs::digest::{SHA256, digest};
use serde::Serialize;

use super::error::{ErrorCategory, Result};
use super::json::to_json;

const HASH_BYTES: usize = 8;

pub fn compute_plan_hash(changes: impl Serialize) -> String {
    let hash = digest(&SHA256, to_json(changes).to_string().as_bytes());
    hash.as_ref()[..HASH_BYTES].iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn require_matching_plan_hash(expected: Option<&str>, actual: &str) -> Result<()> {
    match expected {
        Some(expected) if !expected.eq_ignore_ascii_case(actual) => Err(ErrorCategory::Conflict.build_error(format!(
            "`expected_plan_hash` is \"{expected}\", but the data or the arguments now produce different changes, \
             so nothing was written. Preview again."
        ))),
        _ => Ok(()),
    }
}
