//! Fetches open work without scanning closed issues.

use std::collections::BTreeMap;

use jiff::civil::Date;

use super::tasks::{TaskMapper, get_planning_fields};
use crate::planning::Task;
use crate::redmine::csv_export::FieldSelection;
use crate::redmine::field_value::FieldValue;
use crate::redmine::fields::{ASSIGNEE, DUE_DATE, ESTIMATE, PARENT, START_DATE, SUBJECT};
use crate::redmine::model::Issue;
use crate::redmine::{RedmineClient, issues};
use crate::services::query::IssueSearch;
use crate::util::dates::add_days;
use crate::util::error::Result;
use crate::util::paging::PageParams;
use crate::util::parallel::run_concurrently;

/// Up to this count, one request fetches the open issues.
const MAX_SINGLE_PAGE_ISSUES: usize = 25;

pub fn get_workload_fields() -> FieldSelection {
    get_planning_fields().merge_selection(FieldSelection::from_fields(&[&ASSIGNEE, &SUBJECT]))
}

/// The matches of `search` that have work of their own: leaves, and parents with an estimate. The other descendants of
/// those parents are included as external tasks. Leaves that are fully scheduled after `period_end` may be omitted.
pub fn fetch_open_tasks(
    redmine: RedmineClient,
    search: &IssueSearch,
    fields: &FieldSelection,
    period_end: Option<Date>,
    task_mapper: &TaskMapper,
) -> Result<Vec<Task>> {
    let scanner = OpenTaskScanner { redmine, fields, task_mapper };
    let (leaves, parent_trees) =
        run_concurrently(|| scanner.fetch_leaves(search, period_end), || scanner.fetch_parent_trees(search));
    let mut tasks_by_id: BTreeMap<u64, Task> = BTreeMap::new();
    for task in parent_trees?.into_iter().chain(leaves?) {
        // The first copy is kept, because a leaf's row may have no parent id.
        let is_external = task.is_external;
        tasks_by_id.entry(task.id).or_insert(task).is_external &= is_external;
    }
    Ok(tasks_by_id.into_values().collect())
}

/// The descendants of `root_ids`, as external tasks.
pub fn fetch_descendants_as_external_tasks(
    redmine: RedmineClient,
    root_ids: &[u64],
    task_mapper: &TaskMapper,
) -> Result<Vec<Task>> {
    let descendants = issues::fetch_descendants(redmine, root_ids, usize::MAX)?;
    Ok(descendants.iter().map(|issue| task_mapper.build_external_task(issue)).collect())
}

struct OpenTaskScanner<'a> {
    redmine: RedmineClient<'a>,
    fields: &'a FieldSelection,
    task_mapper: &'a TaskMapper,
}

impl OpenTaskScanner<'_> {
    fn fetch_leaves(&self, search: &IssueSearch, period_end: Option<Date>) -> Result<Vec<Task>> {
        let mut search = search.clone();
        // A row does not list its children, so it cannot be checked, but Redmine always offers this filter.
        search.add_unary_filter("child_id", "!*", |_| true);
        match period_end {
            Some(period_end) => self.fetch_tasks_starting_by(&search, period_end),
            None => self.scan_tasks_with_parent_ids(&search),
        }
    }

    /// A parent's progress and dates depend on all of its descendants.
    fn fetch_parent_trees(&self, search: &IssueSearch) -> Result<Vec<Task>> {
        let mut search = search.clone();
        search.add_unary_filter("child_id", "*", |_| true);
        search.add_unary_filter(ESTIMATE.key, "*", |issue| issue.estimated_hours.is_some());
        let mut tasks = self.scan_tasks_with_parent_ids(&search)?;
        let parent_ids: Vec<u64> = tasks.iter().map(|task| task.id).collect();
        tasks.extend(fetch_descendants_as_external_tasks(self.redmine, &parent_ids, self.task_mapper)?);
        Ok(tasks)
    }

    fn scan_tasks_with_parent_ids(&self, search: &IssueSearch) -> Result<Vec<Task>> {
        self.scan_tasks(search, self.fields.clone().merge_selection(FieldSelection::from_fields(&[&PARENT])))
    }

    fn scan_tasks(&self, search: &IssueSearch, fields: FieldSelection) -> Result<Vec<Task>> {
        search.scan_issues(self.redmine, fields, |issue| self.task_mapper.build_task(&issue))
    }

    /// Omits the issues that are fully scheduled after `period_end`, which are most of a long project.
    fn fetch_tasks_starting_by(&self, search: &IssueSearch, period_end: Date) -> Result<Vec<Task>> {
        if let Some(page) =
            search.fetch_page(self.redmine, "id", PageParams::from_limit(MAX_SINGLE_PAGE_ISSUES))?
            && page.rows.len() == page.total_count
        {
            let issues = page.rows.iter().filter(|issue| !is_fully_scheduled_after(issue, period_end));
            return Ok(issues.map(|issue| self.task_mapper.build_task(issue)).collect());
        }
        let searches = build_disjoint_searches(search, period_end);
        Ok(self
            .redmine
            .map_concurrently(&searches, |search| self.scan_tasks(search, self.fields.clone()))?
            .concat())
    }
}

fn is_fully_scheduled_after(issue: &Issue, date: Date) -> bool {
    issue.start_date.is_some_and(|start_date| start_date > date)
        && issue.assigned_to.is_some()
        && issue.estimated_hours.is_some()
        && issue.due_date.is_some()
}

/// The negation of `is_fully_scheduled_after`. Redmine's filters have no OR, so each condition is a separate search.
fn build_disjoint_searches(search: &IssueSearch, period_end: Date) -> Vec<IssueSearch> {
    let mut starting_by_end = search.clone();
    starting_by_end.add_date_range_filter(&START_DATE, None, Some(period_end));
    let mut searches = vec![starting_by_end, search.clone().with_empty_field(&START_DATE)];

    let mut starting_later = search.clone();
    starting_later.add_date_range_filter(&START_DATE, Some(add_days(period_end, 1)), None);
    for field in [&ESTIMATE, &DUE_DATE] {
        searches.push(starting_later.clone().with_empty_field(field));
        starting_later
            .add_unary_filter(field.key, "*", |issue| (field.get_value)(issue) != FieldValue::Empty);
    }
    searches.push(starting_later.with_empty_field(&ASSIGNEE));
    searches
}
