//! Validates an issue's version. Redmine assigns only open versions, and reopens no issue in a closed one.

use super::status::is_target_status_closed;
use crate::redmine::fields::{self as field, FieldUpdates};
use crate::redmine::model::{Issue, get_optional_id};
use crate::redmine::{RedmineClient, versions};
use crate::util::error::{Result, build_validation_error, ignore_access_denied_or_not_found};

/// `issue` is `None` for a new issue.
pub fn validate_version(
    redmine: RedmineClient,
    project_id: u64,
    issue: Option<&Issue>,
    updates: &FieldUpdates,
) -> Result<()> {
    let reopens_issue = issue.is_some_and(Issue::is_closed)
        && updates.has_field(&field::STATUS)
        && !is_target_status_closed(redmine, updates)?;
    let version_id = match (updates.get_value(&field::VERSION), issue) {
        (Some(version), _) => version.as_id(),
        (None, Some(issue)) if reopens_issue => get_optional_id(&issue.fixed_version),
        (None, _) => None,
    };
    let Some(version_id) = version_id else { return Ok(()) };
    redmine.retry_uncached_on_validation_error(|redmine| {
        let versions =
            ignore_access_denied_or_not_found(versions::fetch_project_versions(redmine, project_id))?
                .unwrap_or_default();
        match versions.iter().find(|version| version.id == version_id) {
            Some(version) if updates.has_field(&field::VERSION) && version.status != "open" => {
                Err(build_validation_error(format!(
                    "Version \"{}\" is {}, so no issue can be assigned to it. Nothing was written.",
                    version.name, version.status
                )))
            }
            Some(version) if version.status == "closed" => Err(build_validation_error(format!(
                "Version \"{}\" is closed, so its issues cannot be reopened. Nothing was written.",
                version.name
            ))),
            _ => Ok(()),
        }
    })
}
