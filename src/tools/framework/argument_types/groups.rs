//! Argument groups that several tools include with `..field: Type`.

use serde_json::{Map, Value};

use crate::redmine::paging::MAX_PAGE_SIZE;
use crate::services::change_set::ExecutionMode;
use crate::tools::framework::arguments::{ArgumentInput, Arguments, Parameter, arguments};
use crate::tools::framework::output::DEFAULT_LIMIT;
use crate::util::call_context::Interface;
use crate::util::error::{Result, build_usage_error};
use crate::util::paging::PageParams;

arguments! {
    struct PagingArguments {
        /// Default 25, at most 100
        limit: Option<usize>,
        offset: Option<usize>,
    }

    struct DryRunArguments {
        /// Check and preview only
        dry_run | preview: bool,
    }
}

impl Arguments for PageParams {
    fn declare_parameters(parameters: &mut Vec<Parameter>) {
        PagingArguments::declare_parameters(parameters);
    }

    fn from_input(input: &ArgumentInput) -> Result<Self> {
        let PagingArguments { limit, offset } = PagingArguments::from_input(input)?;
        let mut limit = limit.unwrap_or(DEFAULT_LIMIT);
        if !(1..=MAX_PAGE_SIZE).contains(&limit) {
            return Err(build_usage_error(format!(
                "`limit` must be from 1 to {MAX_PAGE_SIZE}, but is {limit}. Use `offset` to get further pages."
            )));
        }
        if input.parse_context.interface == Interface::CommandLineAllPages {
            limit = Self::UNLIMITED;
        }
        Ok(Self { limit, offset: offset.unwrap_or(0) })
    }
}

impl Arguments for ExecutionMode {
    fn declare_parameters(parameters: &mut Vec<Parameter>) {
        DryRunArguments::declare_parameters(parameters);
    }

    fn from_input(input: &ArgumentInput) -> Result<Self> {
        Ok(if DryRunArguments::from_input(input)?.dry_run { Self::Preview } else { Self::Write })
    }
}

/// The unparsed arguments, keyed by their declared names, for an output that repeats some of them.
pub struct RawArguments(pub Map<String, Value>);

impl Arguments for RawArguments {
    fn declare_parameters(_: &mut Vec<Parameter>) {}

    fn from_input(input: &ArgumentInput) -> Result<Self> {
        Ok(Self(input.to_json_map()))
    }
}

/// The declared names of the arguments that were null or a blank string.
pub struct BlankArguments(pub Vec<&'static str>);

impl Arguments for BlankArguments {
    fn declare_parameters(_: &mut Vec<Parameter>) {}

    fn from_input(input: &ArgumentInput) -> Result<Self> {
        Ok(Self(input.blank_names.clone()))
    }
}
