//! Logged time, which is the actual cost in earned value.

use std::collections::BTreeSet;

use jiff::civil::Date;

use crate::planning::earned_value::{EarnedValueSeries, LoggedHoursByIssue};
use crate::planning::history::TaskInterval;
use crate::planning::selection::TaskSelection;
use crate::planning::{Plan, Task};
use crate::redmine::csv_export::time_entries::TimeEntryIssueColumn;
use crate::redmine::model::get_optional_id;
use crate::redmine::time_entries::{self, build_time_entries_target};
use crate::redmine::{ProjectScope, RedmineClient};
use crate::services::visibility;
use crate::util::dates::add_days;
use crate::util::error::{Result, ignore_access_denied_or_not_found};
use crate::util::parallel::run_concurrently;

#[derive(Default)]
pub struct ActualCosts {
    logged_hours: LoggedHoursByIssue,
    /// The names of the projects in which the current user sees only their own time entries, or none.
    pub restricted_projects: Vec<String>,
    /// 0 unless the query selected `Dataset::HoursWithoutIssue`.
    pub hours_without_issue: f64,
}

impl ActualCosts {
    /// An issue has its total spent hours, so the cost on a date needs only the entries after it (`logged_after`).
    pub(super) fn fetch_costs(
        redmine: RedmineClient,
        project_scope: &ProjectScope,
        logged_after: Option<Date>,
    ) -> Result<Self> {
        let target = build_time_entries_target(None, logged_after.map(|date| add_days(date, 1)), None)
            .set_project_scope(project_scope.clone());
        let root_id = target.get_root_project_id();
        let (entries, restricted_projects) = run_concurrently(
            || {
                time_entries::scan_entries_with_stored_hours(
                    redmine,
                    target,
                    TimeEntryIssueColumn::Included,
                    |entry| (get_optional_id(&entry.issue), entry.spent_on),
                )
            },
            || visibility::fetch_projects_with_hidden_time(redmine, root_id),
        );
        let mut logged_hours = LoggedHoursByIssue::new();
        for ((issue_id, date), hours) in ignore_access_denied_or_not_found(entries)?.unwrap_or_default() {
            if let Some(issue_id) = issue_id {
                logged_hours.entry(issue_id).or_default().push((date, hours));
            }
        }
        Ok(Self { logged_hours, restricted_projects: restricted_projects?, hours_without_issue: 0.0 })
    }

    /// In a restricted project, Redmine reports only the current user's hours as an issue's spent hours.
    pub(super) fn clear_partial_spent_hours(&self, redmine: RedmineClient, tasks: &mut [Task]) -> Result<()> {
        if self.restricted_projects.is_empty() {
            return Ok(());
        }
        let project_ids: BTreeSet<u64> = tasks.iter().map(|task| task.project_id).collect();
        for project_id in project_ids {
            if visibility::can_view_all_time_entries(redmine, project_id)? {
                continue;
            }
            for task in tasks.iter_mut().filter(|task| task.project_id == project_id) {
                task.spent_hours = None;
            }
        }
        Ok(())
    }

    /// Valid for the date of `selection.plan`, and for the planned value of later dates.
    pub fn build_selection_series(&self, selection: &TaskSelection) -> EarnedValueSeries {
        let intervals: Vec<_> =
            selection.iter_work_items().map(TaskInterval::build_unbounded_interval).collect();
        self.build_series(selection.plan, &intervals)
    }

    pub fn build_series(&self, plan: &Plan, intervals: &[TaskInterval]) -> EarnedValueSeries {
        EarnedValueSeries::new(plan, intervals, &self.logged_hours)
    }

    /// `None` if the spent hours of `task` are hidden.
    pub fn compute_spent_hours_as_of(&self, task: &Task, date: Date) -> Option<f64> {
        let entries = self.logged_hours.get(&task.id).into_iter().flatten();
        let later_hours: f64 = entries.filter(|(spent_on, _)| *spent_on > date).map(|(_, hours)| hours).sum();
        Some(task.spent_hours? - later_hours)
    }
}

pub fn fetch_hours_without_issue(
    redmine: RedmineClient,
    project_scope: &ProjectScope,
    last_date: Date,
) -> Result<f64> {
    let target = build_time_entries_target(None, None, Some(last_date))
        .set_project_scope(project_scope.clone())
        .with_unary_filter("issue_id", "!*");
    let entries =
        time_entries::scan_entries_with_stored_hours(redmine, target, TimeEntryIssueColumn::Omitted, |_| ());
    Ok(ignore_access_denied_or_not_found(entries)?.into_iter().flatten().map(|((), hours)| hours).sum())
}
