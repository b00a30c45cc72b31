//! Reads only the ids of the issues that match a filter or a saved query.

use std::collections::BTreeSet;
use std::fmt::Display;

use super::reads::{build_issues_target, build_saved_query_target, scan_issues_as_json};
use crate::redmine::csv_export::{self, FieldSelection};
use crate::redmine::{RedmineClient, RequestTarget};
use crate::util::error::Result;

pub fn fetch_issue_ids(redmine: RedmineClient, target: RequestTarget) -> Result<BTreeSet<u64>> {
    let ids =
        csv_export::issues::scan_issues(redmine, target, &FieldSelection::default(), |issue| Some(issue.id))?;
    Ok(ids.into_iter().collect())
}

pub fn fetch_issue_ids_by_filter(
    redmine: RedmineClient,
    root_id: Option<u64>,
    filter_name: &str,
    operator: &str,
    value: impl Display,
) -> Result<BTreeSet<u64>> {
    fetch_issue_ids(redmine, build_issues_target(root_id).with_filter(filter_name, operator, &[value]))
}

/// Uses JSON, because Redmine ignores the id range filters of the CSV export in a saved query.
pub fn fetch_saved_query_issue_ids(
    redmine: RedmineClient,
    project_id: Option<u64>,
    query_id: u64,
) -> Result<BTreeSet<u64>> {
    let ids =
        scan_issues_as_json(redmine, build_saved_query_target(project_id, query_id), |issue| Some(issue.id))?;
    Ok(ids.into_iter().collect())
}
