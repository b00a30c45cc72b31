//! The contexts that tool handlers receive.

use crate::config::Settings;
use crate::redmine::RedmineClient;
use crate::services::project_data::ProjectDataCache;
use crate::util::call_context::CallContext;

/// The context of a tool that uses Redmine.
#[derive(Clone, Copy)]
pub struct ToolContext<'a> {
    pub redmine: RedmineClient<'a>,
    pub project_data_cache: &'a ProjectDataCache,
    pub settings: &'a Settings,
    pub call: &'a CallContext,
}

/// The context of a tool that uses only the file system.
#[derive(Clone, Copy)]
pub struct FilesystemContext<'a> {
    pub settings: &'a Settings,
    pub call: &'a CallContext,
}
