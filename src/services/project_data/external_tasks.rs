//! The issues of other projects that affect a plan, or that it affects.

use std::collections::{BTreeSet, HashSet};

use super::milestones::ProjectVersions;
use super::open_tasks::{fetch_descendants_as_external_tasks, fetch_open_tasks, get_workload_fields};
use super::tasks::{TaskGraph, TaskMapper, list_incoming_dependencies};
use crate::planning::{Plan, Task};
use crate::redmine::fields::{ASSIGNEE, PROJECT, STATUS, VERSION};
use crate::redmine::issues::{self, build_issues_target};
use crate::redmine::{ProjectScope, RedmineClient, RequestTarget};
use crate::services::query::{IssueSearch, ValueFilter};
use crate::util::error::Result;

/// Adds the open issues of other projects in shared versions, and the external predecessors of all issues.
pub fn load_external_dependencies(
    redmine: RedmineClient,
    graph: &mut TaskGraph,
    versions: &ProjectVersions,
    task_mapper: &TaskMapper,
) -> Result<()> {
    let project_ids = versions.list_project_ids();
    let shared_version_ids = versions.list_shared_version_ids();
    let batches: Vec<&[u64]> = shared_version_ids.chunks(ProjectScope::MAX_PROJECTS_PER_URL).collect();
    let mut external_issues = redmine
        .map_concurrently(&batches, |version_ids| {
            let target = build_external_issues_target(&project_ids)
                .with_filter(VERSION.key, "=", version_ids)
                .with_unary_filter(STATUS.key, "o");
            issues::scan_issues_as_json(redmine, target, Some)
        })?
        .concat();
    let mut seen_ids: HashSet<u64> = graph.tasks.iter().map(|task| task.id).collect();
    external_issues.retain(|issue| seen_ids.insert(issue.id));

    let external_dependencies = external_issues.iter().flat_map(list_incoming_dependencies);
    let dependencies = graph.dependencies.iter().copied().chain(external_dependencies);
    let missing_ids: BTreeSet<u64> = dependencies
        .map(|dependency| dependency.predecessor_id)
        .filter(|id| !seen_ids.contains(id))
        .collect();
    external_issues.extend(issues::fetch_issues_by_id_filter(
        redmine,
        "issue_id",
        &Vec::from_iter(missing_ids),
    )?);

    for issue in &external_issues {
        graph.dependencies.extend(list_incoming_dependencies(issue));
        graph.tasks.push(task_mapper.build_external_task(issue));
    }
    Ok(())
}

/// Adds the successors in other projects and their descendants, because Redmine reschedules those too.
pub fn load_external_successors(
    redmine: RedmineClient,
    mut plan: Plan,
    task_mapper: &TaskMapper,
) -> Result<Plan> {
    let project_ids = list_internal_project_ids(&plan);
    let mut successors = redmine
        .map_concurrently(&project_ids, |project_id| {
            let target =
                build_external_issues_target(&project_ids).with_filter("follows", "=p", &[project_id]);
            issues::scan_issues_as_json(redmine, target, Some)
        })?
        .concat();
    let mut seen_ids: HashSet<u64> = plan.tasks.iter().map(|task| task.id).collect();
    successors.retain(|issue| seen_ids.insert(issue.id));
    let successor_ids: Vec<u64> = successors.iter().map(|issue| issue.id).collect();
    let mut descendants = fetch_descendants_as_external_tasks(redmine, &successor_ids, task_mapper)?;
    descendants.retain(|task| seen_ids.insert(task.id));

    plan.relations.extend(successors.iter().flat_map(list_incoming_dependencies));
    plan.tasks.extend(successors.iter().map(|issue| task_mapper.build_external_task(issue)));
    plan.tasks.extend(descendants);
    Ok(plan.recompute_rollups())
}

/// The open work in other projects of the users who have open work in `plan`, and of `additional_users`.
pub fn fetch_external_workload(
    redmine: RedmineClient,
    plan: &Plan,
    additional_users: &[(u64, String)],
    task_mapper: &TaskMapper,
) -> Result<Vec<Task>> {
    let assignee_ids = plan.tasks.iter().filter(|task| task.is_open()).filter_map(Task::get_assignee_id);
    let mut user_ids: BTreeSet<u64> =
        assignee_ids.flat_map(|id| plan.team.list_active_user_ids(id)).collect();
    user_ids.extend(additional_users.iter().map(|(id, _)| *id));
    if user_ids.is_empty() {
        return Ok(vec![]);
    }
    let mut search = IssueSearch::new(None);
    search.add_unary_filter(STATUS.key, "o", |issue| !issue.is_closed());
    search.add_reference_filter(
        &ASSIGNEE,
        ValueFilter { included: user_ids.into_iter().map(Some).collect(), excluded: vec![] },
    );
    search.add_reference_filter(
        &PROJECT,
        ValueFilter {
            included: vec![],
            excluded: list_internal_project_ids(plan).into_iter().map(Some).collect(),
        },
    );
    let tasks = fetch_open_tasks(redmine, &search, &get_workload_fields(), None, task_mapper)?;
    // The tasks that are marked as external here are needed only for the rollups of their ancestors.
    let mut tasks = Plan::new(tasks, vec![], plan.team.clone(), plan.today).tasks;
    tasks.retain(|task| !task.is_external);
    Ok(tasks)
}

/// Sorted by id.
fn list_internal_project_ids(plan: &Plan) -> Vec<u64> {
    let internal_tasks = plan.tasks.iter().filter(|task| !task.is_external);
    BTreeSet::from_iter(internal_tasks.map(|task| task.project_id)).into_iter().collect()
}

/// Excluding `project_ids` is only an optimisation, so the filter has as many of them as fit in a URL.
fn build_external_issues_target(project_ids: &[u64]) -> RequestTarget {
    let excluded_ids = &project_ids[..project_ids.len().min(ProjectScope::MAX_PROJECTS_PER_URL)];
    build_issues_target(None).with_filter(PROJECT.key, "!", excluded_ids).with_param("include", "relations")
}
