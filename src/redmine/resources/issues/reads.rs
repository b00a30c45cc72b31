//! Reads issues as JSON.

use std::collections::BTreeSet;

use crate::redmine::model::Issue;
use crate::redmine::paging::MAX_PAGE_SIZE;
use crate::redmine::{ProjectScope, RedmineClient, RequestTarget, enumerations};
use crate::util::error::{Error, ErrorCategory, ErrorCause, Result, ignore_access_denied_or_not_found};
use crate::util::paging::{PageParams, PageResult};
use crate::util::sort::IndirectSort;

/// Redmine stores a list's filters in its session cookie, and returns 500 when they exceed about 2 KB.
pub const MAX_IDS_PER_URL: usize = 150;
const MIN_BATCH_SIZE: usize = 40;

/// Returns a target for the issues in the subtree of `root_id`, or in all projects. It includes closed issues,
/// because the long form of filters has no default status filter.
pub fn build_issues_target(root_id: Option<u64>) -> RequestTarget {
    RequestTarget::new("/issues.json")
        .with_param("f[]", "")
        .set_project_scope(ProjectScope::from_optional_root(root_id))
        .set_resource_label("That project")
}

/// Returns a target for the open and closed issues of one project, without its subprojects.
pub fn build_project_issues_target(project_id: u64) -> RequestTarget {
    build_issues_target(None).set_project_scope(ProjectScope::Project(project_id))
}

/// Redmine ignores any filter that is added to this target.
pub fn build_saved_query_target(project_id: Option<u64>, query_id: u64) -> RequestTarget {
    let target = RequestTarget::new("/issues.json").with_param("query_id", query_id);
    match project_id {
        Some(id) => target.with_param("project_id", id).set_resource_label("That project"),
        None => target,
    }
}

/// `includes` is the comma-separated value of Redmine's `include` parameter.
pub fn fetch_issue(redmine: RedmineClient, id: u64, includes: &str) -> Result<Issue> {
    let mut target =
        RequestTarget::new(format!("/issues/{id}.json")).set_resource_label(format!("Issue #{id}"));
    if !includes.is_empty() {
        target = target.with_param("include", includes);
    }
    let mut issue: Issue = redmine.fetch_record(target, "issue")?;
    // A user preference can reverse the order of journals.
    issue.journals.sort_indirectly_by_key(|journal| journal.id);
    populate_closed_flag(redmine, issue)
}

/// Returns the error for an issue that is missing from a list response.
pub fn build_issue_not_found_error(id: u64) -> Error {
    ErrorCategory::NotFound.build_error(format!("Issue #{id} does not exist, or you may not see it."))
}

pub fn fetch_issue_page(
    redmine: RedmineClient,
    target: &RequestTarget,
    page: PageParams,
) -> Result<PageResult<Issue>> {
    populate_page_closed_flags(redmine, redmine.fetch_page(target, page)?)
}

/// Like `fetch_issue_page`, but does not fall back to the subprojects if Redmine refuses the root project.
pub(in crate::redmine) fn fetch_unsplit_issue_page(
    redmine: RedmineClient,
    target: &RequestTarget,
    page: PageParams,
) -> Result<PageResult<Issue>> {
    populate_page_closed_flags(redmine, redmine.fetch_unsplit_page(target, page)?)
}

/// Returns the first match of `target`, which by default is the newest. `None` if access is denied.
pub(in crate::redmine) fn fetch_first_visible_issue(
    redmine: RedmineClient,
    target: &RequestTarget,
) -> Result<Option<Issue>> {
    let page =
        ignore_access_denied_or_not_found(fetch_issue_page(redmine, target, PageParams::from_limit(1)))?;
    Ok(page.and_then(|page| page.rows.into_iter().next()))
}

pub fn count_issues(redmine: RedmineClient, target: &RequestTarget) -> Result<usize> {
    redmine.fetch_with_split_targets(target, |parts| {
        let counts = redmine.map_concurrently(parts, |part| {
            Ok(fetch_unsplit_issue_page(redmine, part, PageParams::from_limit(1))?.total_count)
        })?;
        Ok(counts.into_iter().sum())
    })
}

/// Applies `filter_map_issue` to every match. The scan is sorted by id, so that a new issue shifts no page.
pub fn scan_issues_as_json<R: Send>(
    redmine: RedmineClient,
    target: RequestTarget,
    filter_map_issue: impl Fn(Issue) -> Option<R> + Sync,
) -> Result<Vec<R>> {
    let results = redmine.scan_rows(&target.with_param("sort", "id"), |issue| {
        populate_closed_flag(redmine, issue).map(&filter_map_issue)
    })?;
    results.into_iter().filter_map(Result::transpose).collect()
}

/// Returns the visible issues whose `field` (`issue_id` or `parent_id`) is among `ids`, with their relations.
pub fn fetch_issues_by_id_filter(redmine: RedmineClient, field: &str, ids: &[u64]) -> Result<Vec<Issue>> {
    fetch_issues_with_includes(redmine, field, ids, "relations")
}

/// Like `fetch_issues_by_id_filter`. `includes` may name only `relations` and `attachments`.
pub fn fetch_issues_with_includes(
    redmine: RedmineClient,
    field: &str,
    ids: &[u64],
    includes: &str,
) -> Result<Vec<Issue>> {
    // Two concurrent requests take little more than half the time if Redmine has two workers.
    let batch_size = ids.len().div_ceil(2).clamp(MIN_BATCH_SIZE, MAX_PAGE_SIZE);
    let batches: Vec<&[u64]> = ids.chunks(batch_size).collect();
    let issue_lists = redmine.map_concurrently(&batches, |batch| {
        let target = build_issues_target(None).with_id_filter(field, batch).with_param("include", includes);
        scan_issues_as_json(redmine, target, Some)
    })?;
    Ok(issue_lists.into_iter().flatten().collect())
}

/// Returns the visible descendants of `root_ids` that are not roots themselves, with their relations, ordered by
/// depth and then by id. No further level is fetched once their count exceeds `max_count`.
pub fn fetch_descendants(redmine: RedmineClient, root_ids: &[u64], max_count: usize) -> Result<Vec<Issue>> {
    let mut seen_ids: BTreeSet<u64> = root_ids.iter().copied().collect();
    let mut parent_ids = root_ids.to_vec();
    let mut descendants = Vec::new();
    while !parent_ids.is_empty() && descendants.len() <= max_count {
        let mut children = fetch_issues_by_id_filter(redmine, "parent_id", &parent_ids)?;
        children.retain(|issue| seen_ids.insert(issue.id));
        children.sort_indirectly_by_key(|issue| issue.id);
        parent_ids = children.iter().map(|issue| issue.id).collect();
        descendants.extend(children);
    }
    Ok(descendants)
}

/// Whether Redmine supports the filter. It rejects a supported filter without a value, and ignores any other.
pub fn is_filter_available(redmine: RedmineClient, root_id: Option<u64>, filter_name: &str) -> Result<bool> {
    let key = (root_id, filter_name.to_owned());
    let is_available = redmine.caches.filter_availability.get_or_fetch(redmine, key, || {
        let target = build_issues_target(root_id).with_unary_filter(filter_name, "=");
        match fetch_issue_page(redmine, &target, PageParams::from_limit(1)) {
            Ok(_) => Ok(false),
            Err(error) if error.cause == ErrorCause::TooManyProjects => Ok(false),
            Err(error) if error.code == 422 => Ok(true),
            Err(error) => Err(error),
        }
    })?;
    Ok(*is_available)
}

fn populate_page_closed_flags(redmine: RedmineClient, page: PageResult<Issue>) -> Result<PageResult<Issue>> {
    let rows =
        page.rows.into_iter().map(|issue| populate_closed_flag(redmine, issue)).collect::<Result<_>>()?;
    Ok(PageResult { rows, total_count: page.total_count })
}

/// Before Redmine 5.0, an issue's status has no `is_closed`.
fn populate_closed_flag(redmine: RedmineClient, mut issue: Issue) -> Result<Issue> {
    if issue.status.is_closed.is_none() {
        let statuses = enumerations::fetch_statuses(redmine)?;
        issue.status.is_closed =
            statuses.iter().find(|status| status.id == issue.status.id).and_then(|status| status.is_closed);
    }
    Ok(issue)
}
