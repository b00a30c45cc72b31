//! Finds the private issues of a plan, which the CSV export does not mark.

use std::collections::{BTreeSet, HashSet};

use crate::planning::Plan;
use crate::redmine::fields::{ASSIGNEE, AUTHOR, IS_PRIVATE};
use crate::redmine::model::Issue;
use crate::redmine::{RedmineClient, RequestTarget, issues, permissions};
use crate::util::error::Result;

pub fn fetch_private_issue_ids(
    redmine: RedmineClient,
    root_id: Option<u64>,
    plan: &Plan,
) -> Result<HashSet<u64>> {
    let targets = resolve_private_issue_targets(redmine, root_id, plan)?;
    let id_lists = redmine.map_concurrently(&targets, |target| {
        issues::scan_issues_as_json(redmine, target.clone(), get_id_if_private)
    })?;
    let mut private_ids: HashSet<u64> = id_lists.into_iter().flatten().collect();
    let external_ids: Vec<u64> =
        plan.tasks.iter().filter(|task| task.is_external).map(|task| task.id).collect();
    let external_issues = issues::fetch_issues_by_id_filter(redmine, "issue_id", &external_ids)?;
    private_ids.extend(external_issues.into_iter().filter_map(get_id_if_private));
    Ok(private_ids)
}

/// The narrowest searches that include every private issue that is visible in the project.
fn resolve_private_issue_targets(
    redmine: RedmineClient,
    root_id: Option<u64>,
    plan: &Plan,
) -> Result<Vec<RequestTarget>> {
    if plan.tasks.is_empty() {
        return Ok(vec![]);
    }
    let target = issues::build_issues_target(root_id);
    // Redmine offers this filter only to users who may make issues private.
    if issues::is_filter_available(redmine, None, IS_PRIVATE.key)? {
        return Ok(vec![target.with_filter(IS_PRIVATE.key, "=", &[1])]);
    }
    if can_view_all_private_issues(redmine, plan)? {
        return Ok(vec![target]);
    }
    Ok(vec![
        target.clone().with_filter(AUTHOR.key, "=", &["me"]),
        target.with_filter(ASSIGNEE.key, "=", &["me"]),
    ])
}

fn get_id_if_private(issue: Issue) -> Option<u64> {
    issue.is_private.then_some(issue.id)
}

/// If false, the current user sees only the private issues of which they are the author or the assignee.
/// True for a non-member, whose role is unknown.
fn can_view_all_private_issues(redmine: RedmineClient, plan: &Plan) -> Result<bool> {
    let project_ids: BTreeSet<u64> =
        plan.tasks.iter().filter(|task| !task.is_external).map(|task| task.project_id).collect();
    for project_id in project_ids {
        if permissions::has_matching_member_role(redmine, project_id, |role| role.issues_visibility == "all")?
            != Some(false)
        {
            return Ok(true);
        }
    }
    Ok(false)
}
