//! The size limit of a document.

use crate::util::error::{Error, build_validation_error};

pub const MAX_DOCUMENT_BYTES: usize = 8 << 20;

pub fn build_size_limit_error() -> Error {
    let message = format!("The document exceeds the limit of {} MiB. Split it.", MAX_DOCUMENT_BYTES >> 20);
    build_validation_error(message).with_code(413)
}
