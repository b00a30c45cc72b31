//! Loads a project's history from the journals of its issues.

mod issue_history;
mod journal_loader;
mod reconstruction;
mod relations;

pub use self::journal_loader::{fetch_external_histories, load_history};
pub use self::reconstruction::{ReconstructedPlans, load_relations_and_reconstruct_plans};
