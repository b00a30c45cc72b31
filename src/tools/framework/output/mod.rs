//! Tool outputs, and the byte budget that limits their size over MCP.

mod budget;
mod error_output;
mod lists;
mod text_chunks;
mod tool_output;
mod validation_failures;

pub use self::budget::{MAX_OUTPUT_BYTES, fit_to_budget, get_byte_budget};
pub use self::lists::{
    CountOutput, DEFAULT_LIMIT, build_list_output, fit_rows_to_budget, format_project_list_notice,
    get_count_if_truncated, take_first_items, take_last_items,
};
pub use self::text_chunks::{ChunkMetadata, fit_text_to_budget, get_chunk_truncation_limits};
pub use self::tool_output::{ImageContent, ToolOutput};
