//! Time entries: logging, searching and totalling them.

pub mod entries;
mod probe;
pub mod search;
pub mod timesheet_check;
pub mod totals;
mod validation;
mod warnings;
