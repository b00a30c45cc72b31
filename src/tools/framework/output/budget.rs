//! The size limit of an output over MCP.

use super::tool_output::ToolOutput;
use crate::util::call_context::{CallContext, Interface};

/// Some clients truncate the middle of a longer output.
pub const MAX_OUTPUT_BYTES: usize = 10_000;

/// Returns `None` on the command line, which prints everything.
pub fn get_byte_budget(call: &CallContext) -> Option<usize> {
    (call.interface == Interface::Mcp).then_some(MAX_OUTPUT_BYTES)
}

/// Returns the largest of `build(0)` to `build(max_count)` that fits in `max_bytes`, or `build(0)` if none does.
pub fn fit_to_budget(
    max_bytes: Option<usize>,
    max_count: usize,
    build: impl Fn(usize) -> ToolOutput,
) -> ToolOutput {
    bisect_output_size(max_bytes, max_count, &build)
}

/// Not generic, so that the binary contains one copy of the search.
fn bisect_output_size(
    max_bytes: Option<usize>,
    max_count: usize,
    build: &dyn Fn(usize) -> ToolOutput,
) -> ToolOutput {
    let full_output = build(max_count);
    if full_output.fits_in_bytes(max_bytes) {
        return full_output;
    }
    let mut fitting_count = 0;
    let mut oversized_count = max_count;
    while oversized_count - fitting_count > 1 {
        let count = fitting_count.midpoint(oversized_count);
        if build(count).fits_in_bytes(max_bytes) { fitting_count = count } else { oversized_count = count }
    }
    build(fitting_count)
}

impl ToolOutput {
    pub fn is_within_budget(&self, call: &CallContext) -> bool {
        self.fits_in_bytes(get_byte_budget(call))
    }

    fn fits_in_bytes(&self, max_bytes: Option<usize>) -> bool {
        max_bytes.is_none_or(|max_bytes| self.to_json_text().len() <= max_bytes)
    }
}
