//! The Memory Bank's tools.

mod context;
mod documents;
mod move_delete;
mod scope_arguments;
mod search;

pub use self::context::{ReadContextArguments, read_context};
pub use self::documents::*;
pub use self::move_delete::*;
pub use self::search::{SearchDocumentsArguments, search_documents_by_tags};
