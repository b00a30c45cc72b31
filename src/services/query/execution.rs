//! Runs an issue query in the requested layout: a page of rows, or grouped totals.

use super::activity::{IssueActivity, fetch_activity};
use super::blockers::DependencyColumn;
use super::columns::IssueColumn;
use super::coverage::QueryCoverage;
use super::groups::{IssueGroup, IssueGrouping, fetch_groups};
use super::request::IssueQuery;
use super::rows::fetch_issue_page;
use super::sorting::IssueSort;
use crate::redmine::RedmineClient;
use crate::redmine::fields::{ASSIGNEE, DUE_DATE, IssueField, PRIORITY, STATUS, SUBJECT, TRACKER};
use crate::redmine::model::Issue;
use crate::util::error::{Result, build_usage_error};
use crate::util::paging::{PageParams, PageResult};

static DEFAULT_COLUMNS: [&IssueField; 6] = [&TRACKER, &STATUS, &PRIORITY, &SUBJECT, &ASSIGNEE, &DUE_DATE];

/// Unresolved column names. `group_by` and `sum` cannot be combined with `sort` or `fields`.
pub struct ResultLayout<'a> {
    pub sort: Option<&'a str>,
    /// If empty, the default columns and the sort columns are used.
    pub fields: Vec<&'a str>,
    pub group_by: Vec<&'a str>,
    pub sum: Option<&'a str>,
}

pub enum QueryResult {
    Rows(IssueList),
    Groups(GroupedIssues),
}

pub struct IssueList {
    /// The query's project, if it has exactly one.
    pub project_id: Option<u64>,
    pub columns: Vec<IssueColumn>,
    pub dependency_columns: Vec<&'static DependencyColumn>,
    pub rows: PageResult<IssueListRow>,
    pub coverage: QueryCoverage,
}

pub struct IssueListRow {
    pub issue: Issue,
    /// The name and value of each dependency column.
    pub blocker_ids: Vec<(&'static str, Vec<u64>)>,
    /// `None` unless the query has `changed_since`.
    pub activity: Option<IssueActivity>,
}

pub struct GroupedIssues {
    pub groupings: Vec<IssueGrouping>,
    /// All the groups, not only those of the requested page.
    pub groups: Vec<IssueGroup>,
    pub coverage: QueryCoverage,
}

pub fn execute_query(
    redmine: RedmineClient,
    query: &IssueQuery,
    layout: &ResultLayout,
    page: PageParams,
) -> Result<QueryResult> {
    let project_id = query.resolve_single_project(redmine)?;
    if layout.group_by.is_empty() && layout.sum.is_none() {
        list_issues(redmine, query, layout, project_id, page).map(QueryResult::Rows)
    } else {
        fetch_grouped_issues(redmine, query, layout, project_id).map(QueryResult::Groups)
    }
}

fn list_issues(
    redmine: RedmineClient,
    query: &IssueQuery,
    layout: &ResultLayout,
    project_id: Option<u64>,
    page: PageParams,
) -> Result<IssueList> {
    let sort = layout.sort.map(|keys| IssueSort::resolve_sort_keys(redmine, keys, project_id)).transpose()?;
    let mut columns = Vec::new();
    let mut dependency_columns = Vec::new();
    if layout.fields.is_empty() {
        columns.extend(DEFAULT_COLUMNS.map(IssueColumn::Standard));
        columns.extend(sort.iter().flat_map(IssueSort::iter_columns).cloned());
    }
    for name in &layout.fields {
        match DependencyColumn::find_by_name(name) {
            Some(column) => dependency_columns.push(column),
            None => columns.push(IssueColumn::from_name(redmine, name, project_id)?),
        }
    }

    let (issues, coverage) = fetch_issue_page(redmine, query, sort.as_ref(), &columns, page)?;
    let issue_ids: Vec<u64> = issues.rows.iter().map(|issue| issue.id).collect();
    let activities = match query.changed_since {
        Some(since) => redmine.map_concurrently(&issue_ids, |&id| fetch_activity(redmine, id, since))?,
        None => Vec::new(),
    };
    let blockers_by_column = redmine.map_concurrently(&dependency_columns, |column| {
        Ok((column.name, column.fetch_open_blocker_ids(redmine, &issue_ids)?))
    })?;

    let mut activities = activities.into_iter();
    let rows = issues.map_rows(|issue| IssueListRow {
        blocker_ids: blockers_by_column
            .iter()
            .map(|(name, blockers_by_issue)| {
                (*name, blockers_by_issue.get(&issue.id).cloned().unwrap_or_default())
            })
            .collect(),
        activity: activities.next(),
        issue,
    });
    Ok(IssueList { project_id, columns, dependency_columns, rows, coverage })
}

fn fetch_grouped_issues(
    redmine: RedmineClient,
    query: &IssueQuery,
    layout: &ResultLayout,
    project_id: Option<u64>,
) -> Result<GroupedIssues> {
    layout.validate_grouping()?;
    let groupings: Vec<IssueGrouping> = layout
        .group_by
        .iter()
        .map(|name| IssueGrouping::resolve_grouping(redmine, name, project_id))
        .collect::<Result<_>>()?;
    let sum_column = layout.sum.map(|name| IssueColumn::from_name(redmine, name, project_id)).transpose()?;
    let (groups, coverage) = fetch_groups(redmine, query, &groupings, sum_column.as_ref())?;
    Ok(GroupedIssues { groupings, groups, coverage })
}

impl ResultLayout<'_> {
    fn validate_grouping(&self) -> Result<()> {
        if self.group_by.is_empty() {
            return Err(build_usage_error("`sum` requires `group_by`."));
        }
        if self.sort.is_some() || !self.fields.is_empty() {
            return Err(build_usage_error(
                "`group_by` returns totals, the largest first. Omit `sort` and `fields`.",
            ));
        }
        if self.group_by.len() > 2 {
            return Err(build_usage_error(format!(
                "`group_by` takes one or two columns, but has {}.",
                self.group_by.len()
            )));
        }
        if let Some(column) = self.group_by.iter().copied().find_map(DependencyColumn::find_by_name) {
            return Err(build_usage_error(format!(
                "{} lists several issues, so it can be in `fields` but not in `group_by`.",
                column.name
            )));
        }
        Ok(())
    }
}
