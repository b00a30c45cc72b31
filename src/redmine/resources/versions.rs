//! Versions: releases, and Lychee's sprints.

use std::sync::Arc;

use serde_json::json;

use crate::redmine::compare::AttributeUpdates;
use crate::redmine::field_value::FieldValue;
use crate::redmine::http::HttpRequest;
use crate::redmine::model::Version;
use crate::redmine::write::{Idempotency, WriteOperation};
use crate::redmine::{Method, RedmineClient, RequestTarget};
use crate::util::error::Result;
use crate::util::sort::IndirectSort;
use crate::util::text::are_texts_equivalent;

/// A field that is `None` is not written.
#[derive(Default, PartialEq)]
pub struct VersionChange {
    pub due_date: Option<FieldValue>,
    pub status: Option<&'static str>,
    pub description: Option<FieldValue>,
    pub name: Option<String>,
}

impl VersionChange {
    fn build_attribute_updates(&self) -> AttributeUpdates<Version> {
        AttributeUpdates::<Version>::new()
            .with_attribute("due_date", self.due_date.clone(), |version| version.due_date.into())
            .with_attribute("status", self.status, |version| version.status.as_str().into())
            .with_attribute("description", self.description.clone(), |version| {
                version.description.as_str().into()
            })
            .with_attribute("name", self.name.as_deref(), |version| version.name.as_str().into())
    }
}

/// Returns the project's own versions and those shared with it, sorted by id.
pub fn fetch_project_versions(redmine: RedmineClient, project_id: u64) -> Result<Arc<Vec<Version>>> {
    redmine.caches.versions.get_or_fetch(redmine, project_id, || fetch_versions_uncached(redmine, project_id))
}

fn fetch_versions_uncached(redmine: RedmineClient, project_id: u64) -> Result<Vec<Version>> {
    let target = RequestTarget::new(format!("/projects/{project_id}/versions.json"));
    let mut versions: Vec<Version> = redmine.fetch_record(target, "versions")?;
    // Redmine's query has no ORDER BY, so PostgreSQL returns them in any order.
    versions.sort_indirectly_by_key(|version| version.id);
    Ok(versions)
}

/// Updates `original`, or creates a version if it is `None`. Also returns the names of the unverified attributes.
pub fn save_version(
    redmine: RedmineClient,
    project_id: u64,
    original: Option<&Version>,
    change: &VersionChange,
) -> Result<(Version, Vec<String>)> {
    let attributes = change.build_attribute_updates();
    let body = json!({"version": attributes.build_request_body()});
    let request = match original {
        Some(version) => HttpRequest::from_json(Method::PUT, format!("/versions/{}.json", version.id), &body),
        None => HttpRequest::from_json(Method::POST, format!("/projects/{project_id}/versions.json"), &body),
    };
    // Names are unique in a project, so a repeated POST cannot create a duplicate.
    let write = WriteOperation::new(request, Idempotency::Idempotent, redmine.get_tool_hints().project);
    let name = change.name.as_deref().unwrap_or_default();
    let result = redmine.execute_write(write, |response| {
        let stored =
            fetch_versions_uncached(redmine, project_id)?.into_iter().find(|version| match original {
                Some(original) => version.id == original.id,
                None => version.project.id == project_id && are_texts_equivalent(&version.name, name),
            });
        match stored {
            Some(version) if response.is_none() => attributes.verify_unacknowledged_write(original, version),
            _ => Ok(stored),
        }
    });
    redmine.clear_cache();
    let version = result?;
    let comparison = attributes.compare_with_baseline(original, &version);
    comparison.require_complete(&format!("version {}", version.id))?;
    Ok((version, comparison.unverified))
}
