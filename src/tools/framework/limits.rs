//! Limits on the parts of a record. The detail level is lowered until the output fits in its budget.

use super::output::{ToolOutput, fit_to_budget};

/// The highest detail level for an issue or a batch of writes.
const DEFAULT_DETAIL_LEVEL: usize = 40;

#[derive(Clone, Copy)]
pub struct OutputLimits {
    /// Applies to each list.
    pub max_items: usize,
    pub max_custom_value_bytes: usize,
    pub max_project_description_bytes: usize,
    pub max_journals: usize,
    pub max_note_bytes: usize,
    pub max_error_bytes: usize,
    /// Whether each write of a batch has a row.
    pub includes_outcomes: bool,
    /// Whether that row lists the stored changes.
    pub includes_changes: bool,
    pub includes_error_details: bool,
}

impl OutputLimits {
    pub const UNLIMITED: Self = Self::from_detail_level(usize::MAX);
    pub const DEFAULT: Self = Self::from_detail_level(DEFAULT_DETAIL_LEVEL);

    pub const fn from_detail_level(level: usize) -> Self {
        Self {
            max_items: level,
            max_custom_value_bytes: level.saturating_mul(50),
            max_project_description_bytes: level.saturating_mul(40),
            max_journals: level.div_ceil(4),
            max_note_bytes: level.saturating_mul(100).saturating_add(500),
            max_error_bytes: if level > 2 { level.saturating_mul(15) } else { 30 },
            includes_outcomes: level > 0,
            includes_changes: level >= DEFAULT_DETAIL_LEVEL / 2,
            includes_error_details: level >= DEFAULT_DETAIL_LEVEL,
        }
    }
}

/// Builds the output at the highest detail level that fits in `max_bytes`, or without limits if that is `None`.
pub fn fit_limits_to_budget(
    max_bytes: Option<usize>,
    build: impl Fn(OutputLimits) -> ToolOutput,
) -> ToolOutput {
    fit_limits_from_level(DEFAULT_DETAIL_LEVEL, max_bytes, build)
}

pub fn fit_limits_from_level(
    max_level: usize,
    max_bytes: Option<usize>,
    build: impl Fn(OutputLimits) -> ToolOutput,
) -> ToolOutput {
    match max_bytes {
        Some(_) => fit_to_budget(max_bytes, max_level, |level| build(OutputLimits::from_detail_level(level))),
        None => build(OutputLimits::UNLIMITED),
    }
}
