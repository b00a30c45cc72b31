//! A project's schedule, with an optional baseline and an optional scenario.

use jiff::civil::Date;

use crate::config::Settings;
use crate::planning::what_if::{ScenarioChange, apply_scenario};
use crate::planning::{ParentDateMode, Plan};
use crate::redmine::name_resolution::{self, NameOrId};
use crate::redmine::{ProjectScope, RedmineClient};
use crate::services::project_data::{
    AnalysisDates, LoadedProject, PageCache, ProjectQuery, ProjectSelection, TaskFilterInput,
    fetch_parent_date_mode, load_project_data,
};
use crate::services::visibility::run_with_account_prefetch;
use crate::util::error::Result;

pub struct ScheduleQuery<'a> {
    pub project: &'a NameOrId,
    pub task_filter: &'a TaskFilterInput,
    pub dates: AnalysisDates,
    pub scenario_changes: &'a [ScenarioChangeInput<'a>],
    pub page_cache: Option<PageCache<'a>>,
}

/// A `ScenarioChange` whose user is not resolved yet.
pub enum ScenarioChangeInput<'a> {
    Slip { issue_id: u64, days: i64 },
    Reassignment { issue_id: u64, assignee: &'a NameOrId },
    Drop { issue_id: u64 },
    Absence { user: &'a NameOrId, dates: Vec<Date> },
}

pub struct Schedule {
    pub project: LoadedProject,
    /// `None` if the query has no scenario changes.
    pub scenario_plan: Option<Plan>,
}

pub fn load_schedule(redmine: RedmineClient, settings: &Settings, query: &ScheduleQuery) -> Result<Schedule> {
    let project = run_with_account_prefetch(redmine, || {
        let project_id = name_resolution::resolve_project_id(redmine, query.project)?;
        let project_query = ProjectQuery::new(ProjectSelection::Single(project_id), query.dates)
            .with_forecast_data()
            .with_task_filter(query.task_filter);
        match query.page_cache {
            Some(page_cache) => page_cache.load_project(redmine, settings, project_id, &project_query),
            None => load_project_data(redmine, settings, &project_query)?.into_single_project(),
        }
    })?;
    let scenario_plan = match query.scenario_changes {
        [] => None,
        changes => Some(load_scenario_plan(redmine, settings, &project, changes)?),
    };
    Ok(Schedule { project, scenario_plan })
}

fn load_scenario_plan(
    redmine: RedmineClient,
    settings: &Settings,
    project: &LoadedProject,
    inputs: &[ScenarioChangeInput],
) -> Result<Plan> {
    let lookup_scope = &ProjectScope::from_optional_root(project.snapshot.root_id);
    let mut changes = Vec::new();
    let mut named_users = Vec::new();
    for input in inputs {
        changes.push(match *input {
            ScenarioChangeInput::Slip { issue_id, days } => ScenarioChange::Slip { issue_id, days },
            ScenarioChangeInput::Drop { issue_id } => ScenarioChange::Drop { issue_id },
            ScenarioChangeInput::Reassignment { issue_id, assignee } => {
                let user = name_resolution::resolve_user_strictly(redmine, assignee, lookup_scope)?;
                named_users.push((user.id, user.name.clone()));
                ScenarioChange::Reassignment { issue_id, assignee: (user.id, user.name) }
            }
            ScenarioChangeInput::Absence { user, ref dates } => {
                let user = name_resolution::resolve_user_strictly(redmine, user, lookup_scope)?;
                named_users.push((user.id, user.name));
                ScenarioChange::Absence { user_id: user.id, dates: dates.clone() }
            }
        });
    }
    let mut plan = project.get_plan().clone();
    if !named_users.is_empty() {
        plan.team = project.snapshot.fetch_extended_team(redmine, settings, &named_users)?;
    }
    let has_slip = changes.iter().any(|change| matches!(change, ScenarioChange::Slip { .. }));
    let parent_date_mode =
        if has_slip { fetch_parent_date_mode(redmine, &plan)? } else { ParentDateMode::Derived };
    apply_scenario(&plan, &changes, parent_date_mode)
}
