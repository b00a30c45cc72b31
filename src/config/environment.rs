//! Environment variables.

use std::env;

use super::keys::{KEYS, redact_inline_value};
use crate::util::error::{Result, build_usage_error};
use crate::util::text::format_unknown_name_error;

const VARIABLE_PREFIX: &str = "LYCHEE_REDMINE_";
pub const CONFIG_VARIABLE: &str = "LYCHEE_REDMINE_CONFIG";

/// Treats a blank variable as unset, because MCP client configs often contain empty values.
pub fn read_environment_variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

pub fn reject_unknown_variables() -> Result<()> {
    for (name, _) in env::vars_os() {
        let name = name.to_string_lossy();
        if name.starts_with(VARIABLE_PREFIX) && !iter_variable_names().any(|valid_name| valid_name == name) {
            let message =
                format_unknown_name_error("setting", &redact_inline_value(&name), iter_variable_names());
            return Err(build_usage_error(message));
        }
    }
    Ok(())
}

fn iter_variable_names() -> impl Iterator<Item = &'static str> {
    KEYS.iter().map(|key| key.environment_variable).chain([CONFIG_VARIABLE]).filter(|name| !name.is_empty())
}
