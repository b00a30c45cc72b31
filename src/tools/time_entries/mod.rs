//! The tools for time entries.

mod log;
mod query;

pub use self::log::{LogTimeArguments, log_time};
pub use self::query::{GetTimeEntriesArguments, get_time_entries};
