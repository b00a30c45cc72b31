//! Reads large lists through Redmine's CSV export, which costs the server a fraction of what JSON does.
//!
//! The export has names instead of ids, rounded hours, and text in the account's language. JSON is therefore
//! authoritative: sample rows are fetched in both formats to derive a decoder, and any row that the decoder
//! cannot resolve is fetched as JSON.

mod ambiguity_check;
mod columns;
mod date_format;
pub mod issues;
mod range_scan;
mod row_decoder;
mod rows;
pub mod time_entries;

pub use self::columns::FieldSelection;
