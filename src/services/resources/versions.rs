//! Creates a version, or updates one that is selected by id or name.

use crate::redmine::RedmineClient;
use crate::redmine::issues::{self, build_issues_target};
use crate::redmine::model::Version;
use crate::redmine::name_resolution::{EntityKind, NameOrId, select_candidate};
use crate::redmine::versions::{self, VersionChange};
use crate::util::error::{Result, build_usage_error};
use crate::util::text::normalize_text;

pub struct SavedVersion {
    pub version: Version,
    pub is_new: bool,
    pub unverified_fields: Vec<String>,
    /// `None` if the count request failed.
    pub open_issue_count: Option<usize>,
}

/// Without `selector`, `change.name` selects an existing version or names a new one.
pub fn save_version(
    redmine: RedmineClient,
    project_id: u64,
    selector: Option<&NameOrId>,
    mut change: VersionChange,
) -> Result<SavedVersion> {
    let versions = versions::fetch_project_versions(redmine.bypass_cache(), project_id)?;
    let existing = match (selector, &change.name) {
        (Some(selector), _) => {
            let candidates: Vec<_> =
                versions.iter().map(|version| version.build_named_ref().into()).collect();
            let id = select_candidate(EntityKind::Version, selector, &candidates)?.id;
            versions.iter().find(|version| version.id == id)
        }
        (None, Some(name)) => versions.iter().find(|version| {
            version.project.id == project_id && normalize_text(&version.name) == normalize_text(name)
        }),
        (None, None) => return Err(build_usage_error("Give `name`, or the `id` of the version to change.")),
    };
    if selector.is_none() && existing.is_some() {
        // A name that selects the version must not change its case or character width.
        change.name = None;
    }
    let (version, unverified_fields) = match existing {
        Some(unchanged) if change == VersionChange::default() => (unchanged.clone(), vec![]),
        _ => versions::save_version(redmine, project_id, existing, &change)?,
    };
    let open_issues = build_issues_target(None)
        .with_filter("fixed_version_id", "=", &[version.id])
        .with_unary_filter("status_id", "o");
    // The version is already saved, so a failed count must not fail the call.
    Ok(SavedVersion {
        version,
        unverified_fields,
        is_new: existing.is_none(),
        open_issue_count: issues::count_issues(redmine, &open_issues).ok(),
    })
}
