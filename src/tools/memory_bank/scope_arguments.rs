//! The arguments that select a Memory Bank and a scope in it.

use serde::Serialize;

use crate::services::documents::{DocumentScope, MemoryBank, ScopeWarnings};
use crate::tools::FilesystemContext;
use crate::tools::framework::argument_types::TrimmedString;
use crate::tools::framework::arguments::{arguments, choices};
use crate::tools::framework::files::resolve_permitted_path;
use crate::util::error::{Error, ErrorCategory, Result, build_usage_error, build_validation_error};
use crate::util::files::{expand_home_directory, format_path, resolve_path};

choices! {
    enum Scope { Branch = "branch", Global = "global" }
}

arguments! {
    struct DocsDirectoryArguments {
        /// The docs directory, unless the server is set to one
        docs: Option<TrimmedString>,
    }

    struct BranchArguments {
        /// Default: the one checked out
        branch: Option<TrimmedString>,
    }
}

/// The reasons why an output may omit a requested scope.
#[derive(Serialize)]
pub struct UnavailableScopesOutput {
    #[serde(skip_serializing_if = "Option::is_none")]
    branch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    docs: Option<String>,
}

impl Scope {
    pub fn with_branch(self, branch: Option<&str>) -> DocumentScope<'_> {
        match self {
            Self::Branch => DocumentScope::Branch(branch),
            Self::Global => DocumentScope::Global,
        }
    }
}

impl BranchArguments {
    pub fn get_name(&self) -> Option<&str> {
        self.branch.as_ref().map(|name| name.0.as_str())
    }
}

impl DocsDirectoryArguments {
    pub fn open_memory_bank(&self, context: FilesystemContext) -> Result<MemoryBank> {
        let configured_directory =
            context.settings.docs_directory.as_deref().map(resolve_path).transpose()?;
        let requested_directory = self.docs.as_ref().map(|TrimmedString(path)| expand_home_directory(path));
        let is_project_mode = configured_directory.is_some();
        let docs_directory = match (configured_directory, requested_directory) {
            (Some(configured), Some(requested))
                if resolve_path(&requested).ok().as_ref() != Some(&configured) =>
            {
                return Err(build_validation_error(format!(
                    "`docs` is {}, but must be the configured directory, {}, or be omitted.",
                    requested.display(),
                    format_path(&configured)
                )));
            }
            (Some(configured), _) => configured,
            (None, Some(requested)) => resolve_permitted_path(context.settings, context.call, &requested)?,
            (None, None) => {
                return Err(build_usage_error(
                    "`docs` is required, because neither --docs nor MEMORY_BANK_ROOT is set.",
                ));
            }
        };
        Ok(MemoryBank { docs_directory, is_project_mode })
    }
}

impl UnavailableScopesOutput {
    /// Returns `None` if there are no `warnings`.
    pub fn new(warnings: &ScopeWarnings) -> Option<Self> {
        if warnings.branch.is_none() && warnings.docs_directory.is_none() {
            return None;
        }
        Some(Self { branch: warnings.branch.clone(), docs: warnings.docs_directory.clone() })
    }
}

/// Adds the tools to use next to the error for a document that does not exist.
pub fn add_not_found_hint(mut error: Error) -> Error {
    if error.category == ErrorCategory::NotFound {
        error.message += " search_documents_by_tags lists the documents, and `content` creates one.";
    }
    error
}
