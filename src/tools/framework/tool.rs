//! The declaration of a tool, and the invocation of its handler.

use serde_json::{Map, Value};

use super::context::{FilesystemContext, ToolContext};
use super::output::ToolOutput;
use super::parameter::{Parameter, ParseContext};
use crate::config::Settings;
use crate::redmine::SharedClient;
use crate::services::project_data::ProjectDataCache;
use crate::util::call_context::CallContext;
use crate::util::dates::validate_time_zone;
use crate::util::error::{Error, Result, build_usage_error};

pub struct Tool {
    pub name: &'static str,
    pub toolset: Toolset,
    pub effect: ToolEffect,
    pub description: &'static str,
    pub list_parameters: fn() -> Vec<Parameter>,
    /// Parses the arguments. It sends no request and opens no file.
    pub(in crate::tools) prepare_call: fn(&Map<String, Value>, ParseContext) -> Result<PreparedCall>,
}

/// A handler that is bound to its parsed arguments.
type PreparedCall = Box<dyn FnOnce(ToolRunner) -> Result<ToolOutput>>;

#[derive(Clone, Copy, PartialEq)]
pub enum ToolEffect {
    Reads,
    /// Only reads, and computes results that must not depend on cached data.
    Analyzes,
    /// Changes nothing in Redmine, but can create a local file.
    Downloads,
    /// Only creates records or files.
    Adds,
    /// May replace or delete existing data.
    Changes,
}

impl ToolEffect {
    pub fn is_write(self) -> bool {
        matches!(self, Self::Adds | Self::Changes)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Toolset {
    Core,
    Plan,
    Time,
    Wiki,
    Lychee,
    Raw,
    Memory,
    LycheeWrite,
    RawWrite,
    MemoryScoped,
}

impl Toolset {
    pub fn get_name(self) -> &'static str {
        match self {
            Self::Core => "core",
            Self::Plan => "plan",
            Self::Time => "time",
            Self::Wiki => "wiki",
            Self::Lychee => "lychee",
            Self::Raw => "raw",
            Self::Memory => "memory",
            Self::LycheeWrite => "lychee-write",
            Self::RawWrite => "raw-write",
            Self::MemoryScoped => "memory-scoped",
        }
    }

    pub fn requires_redmine(self) -> bool {
        !matches!(self, Self::Memory | Self::MemoryScoped)
    }

    pub fn is_opt_in(self) -> bool {
        matches!(self, Self::LycheeWrite | Self::RawWrite | Self::MemoryScoped)
    }
}

/// Builds the context for one call of a handler.
pub struct ToolRunner<'a> {
    pub settings: &'a Settings,
    pub client: Option<&'a SharedClient<'a>>,
    pub project_data_cache: &'a ProjectDataCache,
    pub call: &'a CallContext,
    pub effect: ToolEffect,
}

impl ToolRunner<'_> {
    pub fn run_redmine_tool(self, handler: &dyn Fn(ToolContext) -> Result<ToolOutput>) -> Result<ToolOutput> {
        validate_time_zone()?;
        let Self { settings, client, project_data_cache, call, effect } = self;
        let client = client.ok_or_else(build_redmine_not_configured_error)?;
        client.run_with_key_check(call, |mut redmine| {
            // Since it was cached, a name may have moved to another record or a role may have lost permissions.
            if effect.is_write() || effect == ToolEffect::Analyzes {
                redmine = redmine.bypass_cache();
            }
            handler(ToolContext { redmine, project_data_cache, settings, call })
        })
    }

    pub fn run_filesystem_tool(
        self,
        handler: &dyn Fn(FilesystemContext) -> Result<ToolOutput>,
    ) -> Result<ToolOutput> {
        handler(FilesystemContext { settings: self.settings, call: self.call })
    }
}

pub fn build_redmine_not_configured_error() -> Error {
    build_usage_error("Redmine is not configured. Set LYCHEE_REDMINE_URL and LYCHEE_REDMINE_API_KEY.")
}
