//! Runs a `ProjectQuery`: first the snapshot of each project, then its history.

use std::collections::{BTreeSet, HashSet};

use super::datasets::{ProjectDatasets, SharedDatasets, fetch_datasets};
use super::history::{self, ReconstructedPlans};
use super::private_issues::fetch_private_issue_ids;
use super::query::{Dataset, ProjectQuery, ProjectSelection};
use super::snapshot::ProjectSnapshot;
use super::tasks::TaskGraph;
use crate::config::Settings;
use crate::planning::Plan;
use crate::planning::analysis::PlanAnalysis;
use crate::planning::history::PlanHistory;
use crate::planning::history::baseline::{BaselineComparison, BaselinePlan};
use crate::planning::selection::TaskFilter;
use crate::redmine::model::NamedRef;
use crate::redmine::{Cache, ProjectScope, RedmineClient, UntilWrite, projects};
use crate::services::calendar::build_team_without_holidays;
use crate::util::error::{Error, ErrorCategory, Result, build_validation_error};
use crate::util::paging::PageParams;
use crate::util::parallel::run_concurrently;

#[derive(Default)]
pub struct ProjectData {
    /// In the order of `ProjectQuery::projects`.
    pub projects: Vec<LoadedProject>,
    /// Only for `ProjectSelection::Multiple`.
    pub unreadable_projects: Vec<UnreadableProject>,
}

pub struct LoadedProject {
    pub snapshot: ProjectSnapshot,
    pub task_filter: TaskFilter,
    /// Covers `ProjectQuery::history_range`.
    pub history: Option<PlanHistory>,
    pub private_issue_ids: HashSet<u64>,
    /// The plan on `dates.today`, if that is in the past.
    past_plan: Option<Plan>,
    baseline: Option<BaselinePlan>,
    /// The issues whose reconstructed state is an estimate. `None` if no plan was reconstructed.
    pub uncertain_ids: Option<Vec<u64>>,
}

pub struct UnreadableProject {
    /// `None` if `name` did not resolve to a project.
    pub id: Option<u64>,
    pub name: String,
    pub error: Error,
}

pub fn load_project_data(
    redmine: RedmineClient,
    settings: &Settings,
    query: &ProjectQuery,
) -> Result<ProjectData> {
    let loader = ProjectLoader { redmine, settings, query };
    let snapshot = match query.projects {
        ProjectSelection::All => loader.load_snapshot(None)?,
        ProjectSelection::Single(id) => loader.load_snapshot(Some(id))?,
        ProjectSelection::Multiple(projects) => return loader.load_multiple_projects(projects),
    };
    Ok(ProjectData {
        projects: vec![loader.load_single_project_from_snapshot(snapshot)?],
        unreadable_projects: vec![],
    })
}

impl ProjectData {
    /// For `ProjectSelection::All` and `ProjectSelection::Single`.
    pub fn into_single_project(self) -> Result<LoadedProject> {
        take_single_item(self.projects)
    }
}

impl LoadedProject {
    /// The plan as it was on `dates.today`.
    pub fn get_plan(&self) -> &Plan {
        self.past_plan.as_ref().unwrap_or(&self.snapshot.current_plan)
    }

    /// Analyses `plan`, which is `get_plan` or a variant of it, with this project's task filter and milestones.
    pub fn analyze_plan<'a>(&'a self, plan: &'a Plan) -> PlanAnalysis<'a> {
        PlanAnalysis::new(plan, self.task_filter, &self.snapshot.milestones)
    }

    /// `None` if the query has no baseline date.
    pub fn compare_with_baseline<'a>(
        &'a self,
        analysis: &PlanAnalysis<'a>,
    ) -> Option<BaselineComparison<'a>> {
        self.baseline.as_ref().map(|baseline| BaselineComparison::new(baseline, analysis))
    }
}

/// Snapshots by project id. All queries that use one cache must select the same fields and datasets.
pub type ProjectDataCache = Cache<u64, ProjectSnapshot, UntilWrite>;

/// For a paged list: the later pages reuse the snapshot of the first page, until the next write.
#[derive(Clone, Copy)]
pub struct PageCache<'a> {
    pub cache: &'a ProjectDataCache,
    pub page: PageParams,
}

impl PageCache<'_> {
    /// Like `load_project_data`, for a `query` that selects only `project_id`. The history is not cached here.
    pub fn load_project(
        self,
        redmine: RedmineClient,
        settings: &Settings,
        project_id: u64,
        query: &ProjectQuery,
    ) -> Result<LoadedProject> {
        let loader = ProjectLoader { redmine, settings, query };
        let lookup_client =
            if self.page.offset == 0 { redmine.bypass_cache() } else { redmine.enable_cache() };
        let cached =
            self.cache.get_or_fetch(lookup_client, project_id, || loader.load_snapshot(Some(project_id)))?;
        let mut snapshot = ProjectSnapshot::clone(&cached);
        if snapshot.current_plan.today != query.dates.today {
            snapshot.current_plan.today = query.dates.today;
            snapshot.current_plan = snapshot.current_plan.recompute_rollups();
        }
        loader.load_single_project_from_snapshot(snapshot)
    }
}

struct ProjectLoader<'a> {
    redmine: RedmineClient<'a>,
    settings: &'a Settings,
    query: &'a ProjectQuery<'a>,
}

/// The issues of all projects of a query, which are split by project afterwards.
struct SharedScan {
    datasets: SharedDatasets,
    plan: Plan,
    history: Option<PlanHistory>,
}

impl ProjectLoader<'_> {
    fn load_single_project_from_snapshot(&self, snapshot: ProjectSnapshot) -> Result<LoadedProject> {
        self.load_project_from_snapshot(snapshot, |snapshot| {
            self.query.history_range.map(|range| snapshot.load_history(self.redmine, range)).transpose()
        })
    }

    fn load_snapshot(&self, root_id: Option<u64>) -> Result<ProjectSnapshot> {
        let Self { redmine, settings, query } = *self;
        let fetched = fetch_datasets(redmine, settings, query, &ProjectScope::from_optional_root(root_id))?;
        // The error of the project's own record is the most specific, so it takes precedence over that of the scan.
        let datasets = take_single_item(fetched.projects)??;
        let graph = fetched.graph?;
        let shared = fetched.shared?;
        let mut snapshot =
            ProjectSnapshot::load_snapshot(redmine, settings, query, &shared, datasets, graph)?;
        shared.costs.clear_partial_spent_hours(redmine, &mut snapshot.current_plan.tasks)?;
        Ok(snapshot)
    }

    fn load_multiple_projects(&self, projects: &[NamedRef]) -> Result<ProjectData> {
        let mut subtrees: Vec<HashSet<u64>> = Vec::new();
        for project in projects {
            subtrees.push(HashSet::from_iter(projects::fetch_subtree_project_ids(
                self.redmine,
                Some(project.id),
            )?));
        }
        let project_ids: BTreeSet<u64> = subtrees.iter().flatten().copied().collect();
        let project_scope = ProjectScope::Ids(project_ids.into_iter().collect());
        let fetched = fetch_datasets(self.redmine, self.settings, self.query, &project_scope)?;
        let scan = self.load_shared_scan(&project_scope, fetched.graph?, fetched.shared?)?;

        let jobs: Vec<_> = subtrees.into_iter().zip(fetched.projects).collect();
        let results = self.redmine.map_concurrently(&jobs, |(subtree_ids, datasets)| {
            Ok(datasets
                .clone()
                .and_then(|datasets| self.load_project_from_scan(&scan, subtree_ids, datasets)))
        })?;
        let mut data = ProjectData::default();
        for (project, result) in projects.iter().zip(results) {
            match result {
                Ok(loaded) => data.projects.push(loaded),
                Err(error) if error.category == ErrorCategory::Timeout => return Err(error),
                Err(error) => {
                    let name = project.name.clone();
                    data.unreadable_projects.push(UnreadableProject { id: Some(project.id), name, error });
                }
            }
        }
        Ok(data)
    }

    fn load_shared_scan(
        &self,
        project_scope: &ProjectScope,
        mut graph: TaskGraph,
        datasets: SharedDatasets,
    ) -> Result<SharedScan> {
        datasets.costs.clear_partial_spent_hours(self.redmine, &mut graph.tasks)?;
        let team = build_team_without_holidays(self.settings);
        let plan = Plan::new(graph.tasks, graph.dependencies, team, self.query.dates.today);
        let history = match self.query.history_range {
            Some(range) => {
                Some(history::load_history(self.redmine, &datasets.task_mapper, project_scope, &plan, range)?)
            }
            None => None,
        };
        Ok(SharedScan { datasets, plan, history })
    }

    fn load_project_from_scan(
        &self,
        scan: &SharedScan,
        subtree_ids: &HashSet<u64>,
        datasets: ProjectDatasets,
    ) -> Result<LoadedProject> {
        let Self { redmine, settings, query } = *self;
        let tasks: Vec<_> =
            scan.plan.tasks.iter().filter(|task| subtree_ids.contains(&task.project_id)).cloned().collect();
        let dependencies =
            tasks.iter().flat_map(|task| scan.plan.iter_incoming_relations(task.id)).copied().collect();
        let graph = TaskGraph { tasks, dependencies };
        let snapshot =
            ProjectSnapshot::load_snapshot(redmine, settings, query, &scan.datasets, datasets, graph)?;
        require_visible_issues(&snapshot)?;
        self.load_project_from_snapshot(snapshot, |snapshot| {
            let Some(shared_history) = &scan.history else { return Ok(None) };
            let Some(range) = query.history_range else { return Ok(None) };
            let plan = &snapshot.current_plan;
            let mut history = shared_history.filter_by_projects(subtree_ids, &plan.tasks);
            history.issue_histories.extend(history::fetch_external_histories(
                redmine,
                &snapshot.task_mapper,
                plan,
                range,
            )?);
            Ok(Some(history))
        })
    }

    /// Adds the data that depends on the complete snapshot.
    fn load_project_from_snapshot(
        &self,
        snapshot: ProjectSnapshot,
        load_history: impl FnOnce(&ProjectSnapshot) -> Result<Option<PlanHistory>>,
    ) -> Result<LoadedProject> {
        let current_plan = &snapshot.current_plan;
        let task_filter = match self.query.task_filter {
            Some(input) => input.resolve_filter(self.redmine, current_plan, snapshot.root_id)?,
            None => TaskFilter::default(),
        };
        let (history, private_issue_ids) =
            run_concurrently(|| load_history(&snapshot), || self.fetch_private_issue_ids(&snapshot));
        let mut history = history?;
        let private_issue_ids = private_issue_ids?;
        let ReconstructedPlans { past_plan, baseline, uncertain_ids } = match &mut history {
            Some(history) => history::load_relations_and_reconstruct_plans(
                self.redmine,
                current_plan,
                history,
                self.query.dates,
            )?,
            None => ReconstructedPlans::default(),
        };
        Ok(LoadedProject {
            snapshot,
            task_filter,
            history,
            private_issue_ids,
            past_plan,
            baseline,
            uncertain_ids,
        })
    }

    fn fetch_private_issue_ids(&self, snapshot: &ProjectSnapshot) -> Result<HashSet<u64>> {
        if !self.query.has_dataset(Dataset::PrivateIssueIds) {
            return Ok(HashSet::new());
        }
        fetch_private_issue_ids(self.redmine, snapshot.root_id, &snapshot.current_plan)
    }
}

/// A scan of several projects silently omits a project whose issues the current user may not view.
fn require_visible_issues(snapshot: &ProjectSnapshot) -> Result<()> {
    if !snapshot.current_plan.tasks.is_empty() {
        return Ok(());
    }
    let project = snapshot.get_project()?;
    if project.is_module_disabled("issue_tracking") {
        return Err(build_validation_error("Its issue tracking is off."));
    }
    if snapshot.missing_data.issues_hidden_in.contains(&project.name) {
        return Err(build_validation_error("You may not see its issues, or only your own."));
    }
    Ok(())
}

fn take_single_item<T>(items: Vec<T>) -> Result<T> {
    match <[T; 1]>::try_from(items) {
        Ok([item]) => Ok(item),
        Err(items) => Err(ErrorCategory::Internal
            .build_error(format!("Expected the data of one project, but the query loaded {}.", items.len()))),
    }
}
