//! Time entries.

mod change;
mod reads;
mod stored_hours;
mod validation;
mod writes;

pub use self::change::TimeEntryChange;
pub use self::reads::*;
pub use self::stored_hours::scan_entries_with_stored_hours;
pub use self::validation::{InvalidAttribute, validate_entry_with_probe};
pub use self::writes::*;
pub use crate::redmine::model::TimeEntry;
