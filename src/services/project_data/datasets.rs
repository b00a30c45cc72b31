//! Fetches the issues and the datasets of a query concurrently.

use std::sync::Arc;
use std::thread;

use jiff::Timestamp;

use super::costs::{ActualCosts, fetch_hours_without_issue};
use super::milestones::ProjectVersions;
use super::open_tasks::fetch_open_tasks;
use super::query::{Dataset, IssueFilter, ProjectQuery};
use super::tasks::{TaskGraph, TaskMapper, get_planning_fields, list_incoming_dependencies};
use crate::config::Settings;
use crate::redmine::issues::build_issues_target;
use crate::redmine::lychee::{self, LycheeMilestone};
use crate::redmine::model::Project;
use crate::redmine::{ProjectScope, RedmineClient, csv_export, projects};
use crate::services::calendar::{self, CompanyCalendar};
use crate::services::visibility;
use crate::util::error::Result;
use crate::util::parallel::join_thread;

/// The data that all projects of a query share.
pub struct SharedDatasets {
    pub loaded_at: Timestamp,
    pub task_mapper: Arc<TaskMapper>,
    pub calendar: Option<CompanyCalendar>,
    pub costs: Arc<ActualCosts>,
}

/// The data of one root project.
#[derive(Clone)]
pub struct ProjectDatasets {
    pub root_id: Option<u64>,
    pub details: Option<ProjectDetails>,
    pub versions: ProjectVersions,
    /// The names of the projects in which issues are hidden from the current user.
    pub issues_hidden_in: Vec<String>,
}

#[derive(Clone)]
pub struct ProjectDetails {
    pub project: Arc<Project>,
    /// An error here is reported as missing data and does not fail the analysis.
    pub lychee_milestones: Result<Vec<LycheeMilestone>>,
}

pub struct FetchedDatasets {
    pub graph: Result<TaskGraph>,
    pub shared: Result<SharedDatasets>,
    /// In the order of `ProjectQuery::projects`.
    pub projects: Vec<Result<ProjectDatasets>>,
}

/// `project_scope` covers all projects of `query`. The results keep their errors, so that the caller decides which are
/// fatal and which to report first.
pub fn fetch_datasets(
    redmine: RedmineClient,
    settings: &Settings,
    query: &ProjectQuery,
    project_scope: &ProjectScope,
) -> Result<FetchedDatasets> {
    let task_mapper = TaskMapper::from_settings(redmine, settings)?.with_points_field(query.points_field_id);
    let loaded_at = Timestamp::now();
    let root_ids = query.projects.list_root_ids();
    let fetcher = DatasetFetcher { redmine, settings, query, project_scope, root_ids: &root_ids };
    let (graph, calendar, costs, projects) = thread::scope(|scope| {
        let calendar = scope.spawn(|| fetcher.fetch_calendar());
        let costs = scope.spawn(|| fetcher.fetch_costs());
        let hours_without_issue = scope.spawn(|| fetcher.fetch_hours_without_issue());
        let details = scope.spawn(|| fetcher.fetch_for_each_root(DatasetFetcher::fetch_details));
        let versions = scope.spawn(|| fetcher.fetch_for_each_root(DatasetFetcher::fetch_versions));
        let visibility = scope.spawn(|| fetcher.fetch_for_each_root(DatasetFetcher::fetch_issue_visibility));
        let members = scope.spawn(|| fetcher.fetch_for_each_root(DatasetFetcher::prefetch_members));
        let graph = fetcher.fetch_task_graph(&task_mapper);
        // Building the team repeats a failed prefetch and reports its error.
        drop(join_thread(members));
        (
            graph,
            join_thread(calendar),
            combine_costs(join_thread(costs), join_thread(hours_without_issue)),
            combine_by_project(
                &root_ids,
                join_thread(details),
                join_thread(versions),
                join_thread(visibility),
            ),
        )
    });
    let shared = costs.map(|costs| SharedDatasets {
        loaded_at,
        task_mapper: Arc::new(task_mapper),
        calendar,
        costs: Arc::new(costs),
    });
    Ok(FetchedDatasets { graph, shared, projects: projects? })
}

fn combine_costs(costs: Result<ActualCosts>, hours_without_issue: Result<f64>) -> Result<ActualCosts> {
    let mut costs = costs?;
    costs.hours_without_issue = hours_without_issue?;
    Ok(costs)
}

/// The inner results are those of the root projects, in their order.
type ResultsByProject<T> = Result<Vec<Result<T>>>;

fn combine_by_project(
    root_ids: &[Option<u64>],
    details: ResultsByProject<Option<ProjectDetails>>,
    versions: ResultsByProject<ProjectVersions>,
    visibility: ResultsByProject<Vec<String>>,
) -> ResultsByProject<ProjectDatasets> {
    let rows = root_ids.iter().zip(details?).zip(versions?).zip(visibility?);
    let projects = rows.map(|(((&root_id, details), versions), visibility)| {
        Ok(ProjectDatasets { root_id, details: details?, versions: versions?, issues_hidden_in: visibility? })
    });
    Ok(projects.collect())
}

/// Each method returns an empty value, without a request, if `query` does not select its dataset.
struct DatasetFetcher<'a> {
    redmine: RedmineClient<'a>,
    settings: &'a Settings,
    query: &'a ProjectQuery<'a>,
    project_scope: &'a ProjectScope,
    root_ids: &'a [Option<u64>],
}

impl DatasetFetcher<'_> {
    fn fetch_task_graph(&self, task_mapper: &TaskMapper) -> Result<TaskGraph> {
        let mut fields = get_planning_fields().merge_selection(self.query.fields.clone());
        if let IssueFilter::Open { search, period_end } = self.query.issue_filter {
            let tasks = fetch_open_tasks(self.redmine, search, &fields, Some(period_end), task_mapper)?;
            return Ok(TaskGraph { tasks, dependencies: vec![] });
        }
        let includes_dependencies = self.query.has_dataset(Dataset::Dependencies);
        if includes_dependencies {
            fields = fields.with_relations();
        }
        let target = build_issues_target(None).set_project_scope(self.project_scope.clone());
        let rows = csv_export::issues::scan_issues(self.redmine, target, &fields, |issue| {
            let dependencies =
                if includes_dependencies { list_incoming_dependencies(&issue) } else { vec![] };
            Some((task_mapper.build_task(&issue), dependencies))
        })?;
        let dependencies = rows.iter().flat_map(|(_, dependencies)| dependencies).copied().collect();
        Ok(TaskGraph { tasks: rows.into_iter().map(|(task, _)| task).collect(), dependencies })
    }

    fn fetch_calendar(&self) -> Option<CompanyCalendar> {
        if self.root_ids.is_empty() || !self.query.has_dataset(Dataset::Holidays) {
            return None;
        }
        Some(CompanyCalendar::fetch_calendar(self.redmine, self.settings))
    }

    fn fetch_costs(&self) -> Result<ActualCosts> {
        for dataset in &self.query.datasets {
            if let Dataset::ActualCosts { logged_after } = *dataset {
                return ActualCosts::fetch_costs(self.redmine, self.project_scope, logged_after);
            }
        }
        Ok(ActualCosts::default())
    }

    fn fetch_hours_without_issue(&self) -> Result<f64> {
        if !self.query.has_dataset(Dataset::HoursWithoutIssue) {
            return Ok(0.0);
        }
        fetch_hours_without_issue(self.redmine, self.project_scope, self.query.dates.today)
    }

    fn fetch_for_each_root<T: Send>(
        &self,
        fetch: fn(&Self, Option<u64>) -> Result<T>,
    ) -> ResultsByProject<T> {
        self.redmine.map_concurrently(self.root_ids, |&root_id| Ok(fetch(self, root_id)))
    }

    fn fetch_details(&self, root_id: Option<u64>) -> Result<Option<ProjectDetails>> {
        match root_id {
            Some(id) if self.query.has_dataset(Dataset::ProjectDetails) => {
                let project = projects::fetch_project(self.redmine, id)?;
                let milestones = lychee::fetch_milestones(self.redmine, &project);
                Ok(Some(ProjectDetails {
                    project,
                    lychee_milestones: milestones.map(Option::unwrap_or_default),
                }))
            }
            _ => Ok(None),
        }
    }

    fn fetch_versions(&self, root_id: Option<u64>) -> Result<ProjectVersions> {
        match root_id {
            Some(id) if self.query.has_dataset(Dataset::Versions) => {
                ProjectVersions::fetch_for_project_tree(self.redmine, id)
            }
            _ => Ok(ProjectVersions::default()),
        }
    }

    fn fetch_issue_visibility(&self, root_id: Option<u64>) -> Result<Vec<String>> {
        visibility::fetch_projects_with_hidden_issues(self.redmine, root_id)
    }

    /// Caches the memberships, which the team needs as soon as the assignees are known.
    fn prefetch_members(&self, root_id: Option<u64>) -> Result<()> {
        if self.query.has_dataset(Dataset::Team) {
            calendar::fetch_member_user_ids(self.redmine, root_id)?;
        }
        Ok(())
    }
}
