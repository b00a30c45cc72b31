//! The building blocks of a tool: its declaration, arguments, context and output.

pub mod argument_types;
pub mod arguments;
pub mod blank_values;
pub mod context;
pub mod files;
pub mod limits;
pub mod output;
pub mod parameter;
#[cfg(test)]
pub mod snapshots;
pub mod tool;
