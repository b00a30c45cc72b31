//! The milestones of a project and its subprojects.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use crate::planning::Task;
use crate::planning::milestones::{Milestone, MilestoneSource};
use crate::redmine::lychee::LycheeMilestone;
use crate::redmine::model::Version;
use crate::redmine::{RedmineClient, projects, versions};
use crate::util::error::{Result, ignore_access_denied_or_not_found};
use crate::util::parallel::run_concurrently;
use crate::util::sort::IndirectSort;

/// The versions of a set of projects, including the versions that are shared with them.
#[derive(Clone, Default)]
pub struct ProjectVersions {
    project_ids: BTreeSet<u64>,
    pub versions: Vec<Version>,
    /// Whether the current user may not list the versions of the root project.
    pub are_hidden: bool,
}

impl ProjectVersions {
    /// A project's list of versions does not include the unshared versions of its subprojects.
    pub fn fetch_for_project_tree(redmine: RedmineClient, root_id: u64) -> Result<Self> {
        let (root_versions, descendant_ids) = run_concurrently(
            || fetch_visible_versions(redmine, root_id),
            || projects::fetch_descendant_ids(redmine, root_id),
        );
        let root_versions = root_versions?;
        let mut versions = Self {
            project_ids: [root_id].into(),
            are_hidden: root_versions.is_none(),
            versions: root_versions.unwrap_or_default().to_vec(),
        };
        versions.fetch_and_add_project_versions(redmine, descendant_ids?)?;
        Ok(versions)
    }

    fn fetch_and_add_project_versions(
        &mut self,
        redmine: RedmineClient,
        mut project_ids: Vec<u64>,
    ) -> Result<()> {
        project_ids.retain(|&id| self.project_ids.insert(id));
        let lists = redmine.map_concurrently(&project_ids, |&id| fetch_visible_versions(redmine, id))?;
        self.versions.extend(lists.iter().flatten().flat_map(|list| list.iter().cloned()));
        Ok(())
    }

    /// Retains the versions that Redmine's roadmap shows: those of the projects, and the shared ones that `tasks` use.
    pub fn load_roadmap_versions(&mut self, redmine: RedmineClient, tasks: &[Task]) -> Result<()> {
        // A task's project may be a descendant of a project that is hidden from the current user.
        self.fetch_and_add_project_versions(redmine, tasks.iter().map(|task| task.project_id).collect())?;
        let used_ids: HashSet<u64> = tasks.iter().filter_map(|task| task.version_id).collect();
        self.versions.retain(|version| {
            self.project_ids.contains(&version.project.id) || used_ids.contains(&version.id)
        });
        self.versions.sort_indirectly_by_key(|version| version.id);
        self.versions.dedup_by_key(|version| version.id);
        Ok(())
    }

    /// The dated versions that may contain issues of other projects.
    pub fn list_shared_version_ids(&self) -> Vec<u64> {
        let shared_versions =
            self.versions.iter().filter(|version| version.due_date.is_some() && is_shared(version));
        shared_versions.map(|version| version.id).collect()
    }

    pub fn list_project_ids(&self) -> Vec<u64> {
        self.project_ids.iter().copied().collect()
    }
}

/// `None` if the current user may not list them.
fn fetch_visible_versions(redmine: RedmineClient, project_id: u64) -> Result<Option<Arc<Vec<Version>>>> {
    ignore_access_denied_or_not_found(versions::fetch_project_versions(redmine.bypass_cache(), project_id))
}

fn is_shared(version: &Version) -> bool {
    version.sharing != "none"
}

/// The versions and Lychee milestones that have a date, ordered by date.
pub fn build_milestones(versions: &[Version], lychee_milestones: Vec<LycheeMilestone>) -> Vec<Milestone> {
    let mut milestones: Vec<Milestone> = versions.iter().filter_map(convert_version).collect();
    milestones.extend(lychee_milestones.into_iter().filter_map(convert_lychee_milestone));
    milestones.sort_indirectly_by_key(|milestone| (milestone.date, milestone.source, milestone.id));
    milestones
}

fn convert_version(version: &Version) -> Option<Milestone> {
    Some(Milestone {
        id: version.id,
        project_id: version.project.id,
        date: version.due_date?,
        name: version.name.clone(),
        source: MilestoneSource::Version,
        status: Some(version.status.clone()),
        version_id: Some(version.id),
        issue_id: None,
        is_shared: is_shared(version),
    })
}

fn convert_lychee_milestone(milestone: LycheeMilestone) -> Option<Milestone> {
    Some(Milestone {
        id: milestone.id,
        project_id: 0,
        date: milestone.date?,
        name: milestone.name,
        source: MilestoneSource::Lychee,
        status: None,
        version_id: milestone.version_id,
        issue_id: milestone.issue_id,
        is_shared: false,
    })
}
