//! The current state of one project and its subprojects.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::Date;

use super::costs::ActualCosts;
use super::datasets::{ProjectDatasets, SharedDatasets};
use super::external_tasks::load_external_dependencies;
use super::history;
use super::milestones::build_milestones;
use super::query::{Dataset, ProjectQuery};
use super::tasks::{TaskGraph, TaskMapper};
use crate::config::Settings;
use crate::planning::history::PlanHistory;
use crate::planning::milestones::Milestone;
use crate::planning::{Plan, Task, Team};
use crate::redmine::model::Project;
use crate::redmine::{ProjectScope, RedmineClient};
use crate::services::calendar;
use crate::util::error::{Error, ErrorCategory, Result};

/// The fields of a dataset that the query did not select are empty.
#[derive(Clone)]
pub struct ProjectSnapshot {
    /// `None` for all projects.
    pub root_id: Option<u64>,
    project: Option<Arc<Project>>,
    /// The issues in their current state. Its `today` is that of the query, which may be in the past.
    pub current_plan: Plan,
    /// Ordered by date.
    pub milestones: Vec<Milestone>,
    /// Shared by all projects of the query.
    pub costs: Arc<ActualCosts>,
    /// See `CompanyCalendar::holidays_description`.
    pub holidays_description: String,
    /// The names of the statuses that were classified as dropped.
    pub dropped_statuses: Vec<String>,
    pub missing_data: MissingData,
    pub loaded_at: Timestamp,
    pub task_mapper: Arc<TaskMapper>,
}

/// The data that an analysis could not read, with the reasons.
#[derive(Clone, Default)]
pub struct MissingData {
    pub lychee_holidays_error: Option<Error>,
    pub lychee_milestones_error: Option<Error>,
    pub lychee_earned_value_error: Option<Error>,
    pub are_versions_hidden: bool,
    /// Project names.
    pub issues_hidden_in: Vec<String>,
    /// Project names.
    pub time_hidden_in: Vec<String>,
    pub is_actual_cost_missing: bool,
}

impl ProjectSnapshot {
    /// Fetches the data that depends on the issues in `graph`: further versions, external issues and the team.
    pub(super) fn load_snapshot(
        redmine: RedmineClient,
        settings: &Settings,
        query: &ProjectQuery,
        shared: &SharedDatasets,
        datasets: ProjectDatasets,
        mut graph: TaskGraph,
    ) -> Result<Self> {
        let ProjectDatasets { root_id, details, mut versions, issues_hidden_in } = datasets;
        if query.has_dataset(Dataset::Versions) {
            versions.load_roadmap_versions(redmine, &graph.tasks)?;
        }
        if query.has_dataset(Dataset::Dependencies) {
            load_external_dependencies(redmine, &mut graph, &versions, &shared.task_mapper)?;
        }

        let mut missing_data = MissingData {
            are_versions_hidden: versions.are_hidden,
            issues_hidden_in,
            ..MissingData::default()
        };
        let mut holidays_description = String::new();
        let mut team = calendar::build_team_without_holidays(settings);
        if let Some(company) = shared.calendar.clone() {
            missing_data.lychee_holidays_error = company.holidays_error;
            holidays_description = company.holidays_description;
            team = Team::new(company.calendar, settings.calendar.hours_per_day);
        }
        if query.has_dataset(Dataset::Team) {
            let assignees = iter_open_task_assignees(&graph.tasks);
            team = calendar::fetch_active_team(
                redmine,
                settings,
                team.get_calendar().clone(),
                root_id,
                assignees,
            )?;
        }

        let mut project = None;
        let mut lychee_milestones = Vec::new();
        if let Some(details) = details {
            project = Some(details.project);
            match details.lychee_milestones {
                Ok(milestones) => lychee_milestones = milestones,
                Err(error) => missing_data.lychee_milestones_error = Some(error),
            }
        }
        Ok(Self {
            root_id,
            project,
            current_plan: Plan::new(graph.tasks, graph.dependencies, team, query.dates.today),
            milestones: build_milestones(&versions.versions, lychee_milestones),
            costs: shared.costs.clone(),
            holidays_description,
            dropped_statuses: shared.task_mapper.list_seen_dropped_statuses(),
            missing_data,
            loaded_at: shared.loaded_at,
            task_mapper: shared.task_mapper.clone(),
        })
    }

    /// Fails unless the query selected `Dataset::ProjectDetails`.
    pub fn get_project(&self) -> Result<&Project> {
        self.project.as_deref().ok_or_else(|| {
            ErrorCategory::Internal.build_error("The project query did not select `Dataset::ProjectDetails`.")
        })
    }

    /// For a range that is known only after the snapshot is loaded. Otherwise use `ProjectQuery::history_range`.
    pub fn load_history(&self, redmine: RedmineClient, range: (Date, Date)) -> Result<PlanHistory> {
        let project_scope = ProjectScope::from_optional_root(self.root_id);
        history::load_history(redmine, &self.task_mapper, &project_scope, &self.current_plan, range)
    }

    /// The team, extended by `additional_users` who may be assigned work.
    pub fn fetch_extended_team(
        &self,
        redmine: RedmineClient,
        settings: &Settings,
        additional_users: &[(u64, String)],
    ) -> Result<Team> {
        let calendar = self.current_plan.get_calendar().clone();
        let assignees = iter_open_task_assignees(&self.current_plan.tasks).chain(additional_users);
        calendar::fetch_active_team(redmine, settings, calendar, self.root_id, assignees)
    }
}

fn iter_open_task_assignees(tasks: &[Task]) -> impl Iterator<Item = &(u64, String)> {
    tasks.iter().filter(|task| task.is_open()).filter_map(|task| task.assignee.as_ref())
}
