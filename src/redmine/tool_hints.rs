//! The tool names that error messages recommend. A higher layer supplies them.

/// The tool that shows each kind of record, for error messages that recommend one.
pub struct ToolHints {
    pub issue: &'static str,
    pub newest_issues: &'static str,
    pub project: &'static str,
    pub time_entries: &'static str,
    pub wiki_page: &'static str,
    pub lychee: &'static str,
    pub raw: &'static str,
}
