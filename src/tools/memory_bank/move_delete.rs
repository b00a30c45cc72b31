//! The `move_document` and `delete_document` tools.

use jiff::Timestamp;
use serde::Serialize;

use super::scope_arguments::{BranchArguments, DocsDirectoryArguments, Scope, add_not_found_hint};
use crate::services::documents::move_delete::{self, DocumentAddress};
use crate::tools::FilesystemContext;
use crate::tools::framework::argument_types::TrimmedString;
use crate::tools::framework::arguments::{EnumArgument, arguments};
use crate::tools::framework::output::ToolOutput;
use crate::util::error::{Result, build_usage_error};

arguments! {
    struct MoveDocumentArguments {
        scope: Scope,
        path: TrimmedString,
        /// Each of these three defaults to where it is
        to_scope: Option<Scope>,
        to_branch: Option<TrimmedString>,
        to_path: Option<TrimmedString>,
        ..branch_arguments: BranchArguments,
        ..bank: DocsDirectoryArguments,
    }

    struct DeleteDocumentArguments {
        scope: Scope,
        path: TrimmedString,
        /// Delete only if lastModified is still this
        expectedLastModified: Option<Timestamp>,
        ..branch_arguments: BranchArguments,
        ..bank: DocsDirectoryArguments,
    }
}

#[derive(Serialize)]
struct MoveOrDeleteOutput<'a> {
    path: &'a str,
    scope: &'static str,
    branch: Option<&'a str>,
    moved: Option<bool>,
    deleted: Option<bool>,
}

pub fn move_document(context: FilesystemContext, args: &MoveDocumentArguments) -> Result<ToolOutput> {
    let to_scope = match (args.to_scope, &args.to_branch, &args.to_path) {
        (None, None, None) => return Err(build_usage_error("Give `to_scope`, `to_branch` or `to_path`.")),
        (Some(Scope::Global), Some(_), _) => {
            return Err(build_usage_error("`to_branch` does not go with to_scope=global."));
        }
        (_, Some(_), _) => Scope::Branch,
        (scope, ..) => scope.unwrap_or(args.scope),
    };
    let branch = args.branch_arguments.get_name();
    let to_branch = args.to_branch.as_ref().map(|name| name.0.as_str()).or(branch);
    let source = DocumentAddress { scope: args.scope.with_branch(branch), path: &args.path.0 };
    let destination = DocumentAddress {
        scope: to_scope.with_branch(to_branch),
        path: &args.to_path.as_ref().unwrap_or(&args.path).0,
    };
    let bank = args.bank.open_memory_bank(context)?;
    let destination_branch =
        move_delete::move_document(&bank, source, destination).map_err(add_not_found_hint)?;
    Ok(ToolOutput::serialize_pruned(MoveOrDeleteOutput {
        path: destination.path,
        scope: to_scope.as_str(),
        branch: destination_branch.as_deref(),
        moved: Some(true),
        deleted: None,
    }))
}

pub fn delete_document(context: FilesystemContext, args: &DeleteDocumentArguments) -> Result<ToolOutput> {
    let branch = args.branch_arguments.get_name();
    if args.scope == Scope::Global && branch.is_some() {
        return Err(build_usage_error("`branch` does not go with scope=global, so nothing was deleted."));
    }
    let address = DocumentAddress { scope: args.scope.with_branch(branch), path: &args.path.0 };
    let bank = args.bank.open_memory_bank(context)?;
    let resolved_branch = move_delete::delete_document(&bank, address, args.expectedLastModified)
        .map_err(add_not_found_hint)?;
    Ok(ToolOutput::serialize_pruned(MoveOrDeleteOutput {
        path: address.path,
        scope: args.scope.as_str(),
        branch: resolved_branch.as_deref(),
        moved: None,
        deleted: Some(true),
    }))
}
