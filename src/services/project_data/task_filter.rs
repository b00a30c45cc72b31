//! Resolves the filter that limits an analysis to a part of a project.

use crate::planning::Plan;
use crate::planning::selection::TaskFilter;
use crate::redmine::model::{NamedRef, get_optional_id};
use crate::redmine::name_resolution::{self, EntityKind, NameOrId};
use crate::redmine::{ProjectScope, RedmineClient};
use crate::util::error::{Result, build_validation_error};

/// A `TaskFilter` whose names are not resolved yet.
#[derive(Default)]
pub struct TaskFilterInput {
    pub version: Option<NameOrId>,
    pub parent_id: Option<u64>,
    pub tracker: Option<NameOrId>,
}

impl TaskFilterInput {
    pub fn is_unfiltered(&self) -> bool {
        self.version.is_none() && self.parent_id.is_none() && self.tracker.is_none()
    }

    pub fn resolve_version(&self, redmine: RedmineClient, root_id: Option<u64>) -> Result<Option<NamedRef>> {
        resolve_filter_value(redmine, EntityKind::Version, self.version.as_ref(), root_id)
    }

    pub fn resolve_tracker(&self, redmine: RedmineClient, root_id: Option<u64>) -> Result<Option<NamedRef>> {
        resolve_filter_value(redmine, EntityKind::Tracker, self.tracker.as_ref(), root_id)
    }

    pub(super) fn resolve_filter(
        &self,
        redmine: RedmineClient,
        plan: &Plan,
        root_id: Option<u64>,
    ) -> Result<TaskFilter> {
        let version_id = get_optional_id(&self.resolve_version(redmine, root_id)?);
        let tracker_id = get_optional_id(&self.resolve_tracker(redmine, root_id)?);
        if let Some(parent_id) = self.parent_id
            && plan.get_task(parent_id).is_none()
        {
            return Err(build_validation_error(format!(
                "`parent_id` is {parent_id}, but issue #{parent_id} is not in this project."
            )));
        }
        Ok(TaskFilter { version_id, parent_id: self.parent_id, tracker_id })
    }
}

fn resolve_filter_value(
    redmine: RedmineClient,
    kind: EntityKind,
    name: Option<&NameOrId>,
    root_id: Option<u64>,
) -> Result<Option<NamedRef>> {
    let scope = &ProjectScope::from_optional_root(root_id);
    name.map(|name| name_resolution::resolve_name_strictly(redmine, kind, name, scope)).transpose()
}
