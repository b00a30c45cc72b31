//! The short global lists, in Redmine's sort order.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;

use crate::redmine::model::{IssueStatus, NamedRef, SavedQuery, get_optional_id};
use crate::redmine::{Cache, RedmineClient, RequestTarget};
use crate::util::error::Result;

pub fn fetch_statuses(redmine: RedmineClient) -> Result<Arc<Vec<IssueStatus>>> {
    redmine.caches.statuses.get_or_fetch(redmine, (), || {
        redmine.fetch_record(RequestTarget::new("/issue_statuses.json"), "issue_statuses")
    })
}

pub fn fetch_trackers(redmine: RedmineClient) -> Result<Vec<NamedRef>> {
    fetch_named_refs(redmine, &redmine.caches.trackers, "/trackers.json", "trackers")
}

/// Returns the id of the initial status by tracker id.
pub fn fetch_default_status_ids(redmine: RedmineClient) -> Result<Arc<HashMap<u64, u64>>> {
    #[derive(Deserialize)]
    struct TrackerResponse {
        id: u64,
        default_status: Option<NamedRef>,
    }
    redmine.caches.default_status_ids.get_or_fetch(redmine, (), || {
        let trackers: Vec<TrackerResponse> =
            redmine.fetch_record(RequestTarget::new("/trackers.json"), "trackers")?;
        Ok(trackers
            .iter()
            .filter_map(|tracker| Some((tracker.id, get_optional_id(&tracker.default_status)?)))
            .collect())
    })
}

pub fn fetch_priorities(redmine: RedmineClient) -> Result<Vec<NamedRef>> {
    let path = "/enumerations/issue_priorities.json";
    fetch_named_refs(redmine, &redmine.caches.priorities, path, "issue_priorities")
}

pub fn fetch_activities(redmine: RedmineClient) -> Result<Vec<NamedRef>> {
    let path = "/enumerations/time_entry_activities.json";
    fetch_named_refs(redmine, &redmine.caches.activities, path, "time_entry_activities")
}

pub fn fetch_saved_queries(redmine: RedmineClient) -> Result<Arc<Vec<SavedQuery>>> {
    redmine
        .caches
        .saved_queries
        .get_or_fetch(redmine, (), || redmine.scan_rows(&RequestTarget::new("/queries.json"), |query| query))
}

fn fetch_named_refs(
    redmine: RedmineClient,
    cache: &Cache<(), Vec<NamedRef>>,
    path: &str,
    list_key: &str,
) -> Result<Vec<NamedRef>> {
    Ok(cache.get_or_fetch(redmine, (), || redmine.fetch_record(RequestTarget::new(path), list_key))?.to_vec())
}
