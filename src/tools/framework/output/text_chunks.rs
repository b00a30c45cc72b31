//! Long texts, which are served in chunks.

use serde::Serialize;

use super::budget::{fit_to_budget, get_byte_budget};
use super::tool_output::ToolOutput;
use crate::util::call_context::CallContext;
use crate::util::error::{Result, build_validation_error};
use crate::util::secret::mask_secrets;
use crate::util::text::truncation_check::TruncationLimits;

/// Guarantees progress through a text even if the record's other fields fill the budget.
const MIN_CHUNK_CHARS: usize = 200;

/// Marks a chunk, so that it is not mistaken for the full text. Offsets count characters.
#[derive(Clone, Copy, Serialize)]
pub struct ChunkMetadata {
    partial: bool,
    offset: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_offset: Option<usize>,
    total_chars: usize,
}

/// Calls `build` with the longest chunk of `text` that starts at `offset` and fits in the budget.
/// Its second argument is `None` if the chunk is the full text.
pub fn fit_text_to_budget(
    call: &CallContext,
    text: &str,
    offset_parameter: &str,
    offset: usize,
    build: impl Fn(&str, Option<ChunkMetadata>) -> ToolOutput,
) -> Result<ToolOutput> {
    fit_chunk_to_budget(call, text, offset_parameter, offset, &build)
}

/// Not generic, so that the binary contains one copy of it.
fn fit_chunk_to_budget(
    call: &CallContext,
    text: &str,
    offset_parameter: &str,
    offset: usize,
    build: &dyn Fn(&str, Option<ChunkMetadata>) -> ToolOutput,
) -> Result<ToolOutput> {
    let text = &*mask_secrets(text);
    let total_chars = text.chars().count();
    let Some(remaining_chars) = total_chars.checked_sub(offset) else {
        return Err(build_validation_error(format!(
            "`{offset_parameter}` {offset} is past the end: the text has {total_chars} characters."
        )));
    };
    let remaining_text = &text[find_byte_index(text, offset)..];
    let max_bytes = get_byte_budget(call);
    let max_chars = remaining_chars.min(max_bytes.unwrap_or(usize::MAX));
    Ok(fit_to_budget(max_bytes, max_chars, |char_count| {
        let char_count = char_count.max(MIN_CHUNK_CHARS).min(remaining_chars);
        let next_offset = (char_count < remaining_chars).then_some(offset + char_count);
        let metadata = ChunkMetadata { partial: true, offset, next_offset, total_chars };
        let chunk = &remaining_text[..find_byte_index(remaining_text, char_count)];
        build(chunk, (char_count < total_chars).then_some(metadata))
    }))
}

fn find_byte_index(text: &str, char_index: usize) -> usize {
    text.char_indices().nth(char_index).map_or(text.len(), |(byte_index, _)| byte_index)
}

/// Returns the limits at which `call` splits a text into chunks, or `None` if it returns full texts.
pub fn get_chunk_truncation_limits(call: &CallContext) -> Option<TruncationLimits> {
    // The record's other fields use part of the budget.
    get_byte_budget(call)
        .map(|bytes| TruncationLimits { max_unpaged_bytes: bytes / 2, truncation_offsets: &[] })
}
