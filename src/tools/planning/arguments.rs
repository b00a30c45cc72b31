//! The arguments that the planning tools share.

use crate::redmine::name_resolution::NameOrId;
use crate::services::project_data::TaskFilterInput;
use crate::tools::framework::arguments::{ArgumentInput, Arguments, Parameter, arguments};
use crate::util::error::Result;

arguments! {
    struct TaskFilterArguments {
        version_id | fixed_version_id: Option<NameOrId>,
        parent_id: Option<u64>,
        tracker_id: Option<NameOrId>,
    }
}

impl Arguments for TaskFilterInput {
    fn declare_parameters(parameters: &mut Vec<Parameter>) {
        TaskFilterArguments::declare_parameters(parameters);
    }

    fn from_input(input: &ArgumentInput) -> Result<Self> {
        let TaskFilterArguments { version_id, parent_id, tracker_id } =
            TaskFilterArguments::from_input(input)?;
        Ok(Self { version: version_id, parent_id, tracker: tracker_id })
    }
}
