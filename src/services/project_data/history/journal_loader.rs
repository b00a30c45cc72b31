//! Fetches the journals that a date range requires.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::thread;

use jiff::civil::Date;

use super::issue_history::{IssueHistoryBuilder, iter_field_changes, parse_journal_value};
use crate::planning::Plan;
use crate::planning::history::{IssueHistory, PlanHistory};
use crate::redmine::fields::{ASSIGNEE, CREATED_ON, PROJECT, UPDATED_ON};
use crate::redmine::model::Issue;
use crate::redmine::name_resolution::EntityKind;
use crate::redmine::{
    ProjectScope, RedmineClient, RequestTarget, enumerations, issues, journals, name_candidates, projects,
};
use crate::services::project_data::parent_dates::fetch_parent_date_mode;
use crate::services::project_data::tasks::TaskMapper;
use crate::util::dates::{DateOrTimestamp, add_days};
use crate::util::error::Result;
use crate::util::parallel::join_thread;
use crate::util::sort::IndirectSort;

/// The history that reconstructs `current_plan` at the end of any date in the inclusive `range`.
/// `current_plan` contains the issues of `project_scope`.
pub fn load_history(
    redmine: RedmineClient,
    task_mapper: &TaskMapper,
    project_scope: &ProjectScope,
    current_plan: &Plan,
    range: (Date, Date),
) -> Result<PlanHistory> {
    let loader = JournalLoader { redmine, task_mapper, project_scope, current_plan, range };
    let target = issues::build_issues_target(None).set_project_scope(project_scope.clone());
    thread::scope(|scope| {
        let external_histories =
            scope.spawn(|| fetch_external_histories(redmine, task_mapper, current_plan, range));
        let parent_date_mode = scope.spawn(|| fetch_parent_date_mode(redmine, current_plan));
        let histories = loader.fetch_issue_histories(&target)?;
        Ok(PlanHistory {
            issue_histories: histories.into_iter().chain(join_thread(external_histories)?).collect(),
            parent_date_mode: join_thread(parent_date_mode)?,
            relation_events: HashMap::new(),
        })
    })
}

/// The histories of the external tasks in `current_plan`.
pub fn fetch_external_histories(
    redmine: RedmineClient,
    task_mapper: &TaskMapper,
    current_plan: &Plan,
    range: (Date, Date),
) -> Result<Vec<(u64, IssueHistory)>> {
    let loader =
        JournalLoader { redmine, task_mapper, project_scope: &ProjectScope::All, current_plan, range };
    let external_ids: Vec<u64> =
        current_plan.tasks.iter().filter(|task| task.is_external).map(|task| task.id).collect();
    let mut histories = Vec::new();
    for ids in external_ids.chunks(issues::MAX_IDS_PER_URL) {
        let target = issues::build_issues_target(None).with_id_filter("issue_id", ids);
        histories.extend(loader.fetch_issue_histories(&target)?);
    }
    Ok(histories)
}

struct JournalLoader<'a> {
    redmine: RedmineClient<'a>,
    task_mapper: &'a TaskMapper,
    /// An issue counts as absent while it was outside this scope.
    project_scope: &'a ProjectScope,
    current_plan: &'a Plan,
    range: (Date, Date),
}

impl JournalLoader<'_> {
    /// The histories of the issues of `target` that were created or updated after the first date of `range`.
    fn fetch_issue_histories(&self, target: &RequestTarget) -> Result<Vec<(u64, IssueHistory)>> {
        let redmine = self.redmine;
        let (changed_issues, newer_ids, statuses, default_status_ids) = thread::scope(|scope| {
            let newer_ids = scope.spawn(|| self.fetch_ids_created_after_range(target));
            let statuses = scope.spawn(|| enumerations::fetch_statuses(redmine));
            let default_status_ids = scope.spawn(|| enumerations::fetch_default_status_ids(redmine));
            let changed_issues = self.fetch_changed_issues(target);
            (changed_issues, join_thread(newer_ids), join_thread(statuses), join_thread(default_status_ids))
        });
        let mut changed_issues = changed_issues?;
        let default_status_ids = default_status_ids?;
        let newer_ids = newer_ids?;
        fetch_and_add_newer_ancestors(redmine, &mut changed_issues, &newer_ids)?;

        let builder = IssueHistoryBuilder {
            task_mapper: self.task_mapper,
            user_names: self.fetch_assignee_names(&changed_issues)?,
            project_ids: self.fetch_scope_project_ids(&changed_issues)?,
            states_by_status_id: statuses?
                .iter()
                .map(|status| (status.id, self.task_mapper.classify_status(status)))
                .collect(),
            default_status_by_tracker: &default_status_ids,
            issues_by_id: changed_issues.iter().map(|issue| (issue.id, &**issue)).collect(),
            first_date: self.range.0,
        };
        let mut histories = Vec::new();
        for id in newer_ids {
            let history =
                IssueHistory { created_date: Date::MAX, updated_date: Date::MAX, ..IssueHistory::default() };
            histories.push((id, history));
        }
        histories.extend(changed_issues.iter().map(|issue| (issue.id, builder.build_issue_history(issue))));
        Ok(histories)
    }

    fn fetch_changed_issues(&self, target: &RequestTarget) -> Result<Vec<Arc<Issue>>> {
        let (first_date, last_date) = self.range;
        let mut target = target
            .clone()
            .with_filter(UPDATED_ON.key, ">=", &[get_next_day(first_date).to_start_timestamp()])
            .with_filter(CREATED_ON.key, "<=", &[get_next_day(last_date).to_start_timestamp()]);
        // With the relations included, `load_relation_events` can reuse the cached journals.
        if !self.current_plan.relations.is_empty() {
            target = target.with_param("include", "relations");
        }
        let issues = issues::scan_issues_as_json(self.redmine, target, |issue| {
            Some(Issue { description: String::new(), ..issue })
        })?;
        journals::fetch_issues_with_change_history(self.redmine, issues)
    }

    fn fetch_ids_created_after_range(&self, target: &RequestTarget) -> Result<BTreeSet<u64>> {
        let range_end = get_next_day(self.range.1).to_start_timestamp();
        issues::fetch_issue_ids(self.redmine, target.clone().with_filter(CREATED_ON.key, ">=", &[range_end]))
    }

    /// A journal has only the id of a former assignee. Users are fetched only if no current task supplies the name.
    fn fetch_assignee_names(&self, changed_issues: &[Arc<Issue>]) -> Result<HashMap<u64, String>> {
        let mut names: HashMap<u64, String> =
            self.current_plan.tasks.iter().filter_map(|task| task.assignee.clone()).collect();
        let changes = changed_issues.iter().flat_map(|issue| iter_field_changes(issue, &ASSIGNEE));
        let mut former_ids = changes.filter_map(|(_, detail)| parse_journal_value::<u64>(&detail.old_value));
        if former_ids.all(|id| names.contains_key(&id)) {
            return Ok(names);
        }
        let lookup_scope = match self.project_scope {
            ProjectScope::Subtree(id) => &ProjectScope::Subtree(*id),
            _ => &ProjectScope::All,
        };
        for user in name_candidates::fetch_default_candidates(self.redmine, EntityKind::User, lookup_scope)? {
            names.insert(user.reference.id, user.reference.name);
        }
        Ok(names)
    }

    /// `None` if no issue can have been outside `project_scope`.
    fn fetch_scope_project_ids(&self, changed_issues: &[Arc<Issue>]) -> Result<Option<HashSet<u64>>> {
        let has_moved_issue =
            changed_issues.iter().any(|issue| iter_field_changes(issue, &PROJECT).next().is_some());
        Ok(match self.project_scope {
            ProjectScope::Subtree(id) if has_moved_issue => {
                Some(projects::fetch_subtree_project_ids(self.redmine, Some(*id))?.into_iter().collect())
            }
            ProjectScope::Ids(ids) => Some(ids.iter().copied().collect()),
            _ => None,
        })
    }
}

fn get_next_day(date: Date) -> DateOrTimestamp {
    DateOrTimestamp::Date(add_days(date, 1))
}

/// A subtask's move to another project is journalled only on its ancestor, which may be among `newer_ids`.
fn fetch_and_add_newer_ancestors(
    redmine: RedmineClient,
    changed_issues: &mut Vec<Arc<Issue>>,
    newer_ids: &BTreeSet<u64>,
) -> Result<()> {
    let mut unfetched_ids = newer_ids.clone();
    loop {
        let parent_ids = changed_issues.iter().filter_map(|issue| issue.get_parent_id());
        let mut parent_ids: Vec<u64> = parent_ids.filter(|id| unfetched_ids.remove(id)).collect();
        if parent_ids.is_empty() {
            return Ok(());
        }
        parent_ids.sort_indirectly();
        let parents = issues::fetch_issues_by_id_filter(redmine, "issue_id", &parent_ids)?;
        changed_issues.extend(journals::fetch_issues_with_change_history(redmine, parents)?);
    }
}
