//! The status of several projects, from one scan.

use crate::config::Settings;
use crate::redmine::fields::SPENT;
use crate::redmine::model::NamedRef;
use crate::redmine::name_resolution::{self, EntityKind, NameOrId};
use crate::redmine::{ProjectScope, RedmineClient, projects, users};
use crate::services::project_data::{
    AnalysisDates, Dataset, ProjectData, ProjectQuery, ProjectSelection, UnreadableProject, load_project_data,
};
use crate::util::error::{ErrorCategory, Result, build_validation_error};
use crate::util::parallel::run_concurrently;

const MAX_PORTFOLIO_PROJECTS: usize = 200;

/// If `names` is empty, loads the active projects of which the current user is a member.
pub fn load_portfolio(
    redmine: RedmineClient,
    settings: &Settings,
    names: &[NameOrId],
    dates: AnalysisDates,
) -> Result<ProjectData> {
    let (projects, unresolved_projects) = resolve_portfolio_projects(redmine, names)?;
    let query = ProjectQuery::new(ProjectSelection::Multiple(&projects), dates)
        .with_forecast_data()
        .with_fields(&[&SPENT])
        .with_datasets(&[Dataset::ActualCosts { logged_after: Some(dates.today) }]);
    let mut data = load_project_data(redmine, settings, &query)?;
    data.unreadable_projects.splice(..0, unresolved_projects);
    Ok(data)
}

fn resolve_portfolio_projects(
    redmine: RedmineClient,
    names: &[NameOrId],
) -> Result<(Vec<NamedRef>, Vec<UnreadableProject>)> {
    if names.len() > MAX_PORTFOLIO_PROJECTS {
        return Err(build_validation_error(format!(
            "`project_id` has {} projects, but a portfolio may have {MAX_PORTFOLIO_PROJECTS} at most.",
            names.len()
        )));
    }
    // Also refreshes the cached list of projects, which resolves `names` and gives the subtrees.
    let member_projects = fetch_active_member_projects(redmine)?;
    if !names.is_empty() {
        return resolve_project_names(redmine, names);
    }
    if member_projects.len() > MAX_PORTFOLIO_PROJECTS {
        return Err(build_validation_error(format!(
            "You are a member of {} projects. Name up to {MAX_PORTFOLIO_PROJECTS} in `project_id`.",
            member_projects.len()
        )));
    }
    Ok((member_projects, vec![]))
}

fn fetch_active_member_projects(redmine: RedmineClient) -> Result<Vec<NamedRef>> {
    let (all_projects, member_project_ids) = run_concurrently(
        || projects::fetch_all_projects(redmine.bypass_cache()),
        || users::fetch_member_project_ids(redmine),
    );
    let all_projects = all_projects?;
    let member_project_ids = member_project_ids?;
    Ok(all_projects
        .iter()
        .filter(|project| {
            project.status == projects::STATUS_ACTIVE && member_project_ids.contains(&project.id)
        })
        .map(|project| project.build_named_ref())
        .collect())
}

fn resolve_project_names(
    redmine: RedmineClient,
    names: &[NameOrId],
) -> Result<(Vec<NamedRef>, Vec<UnreadableProject>)> {
    let mut projects = Vec::new();
    let mut unresolved_projects = Vec::new();
    for name in names {
        match name_resolution::resolve_name_strictly(redmine, EntityKind::Project, name, &ProjectScope::All) {
            Ok(project) if projects.contains(&project) => {}
            Ok(project) => projects.push(project),
            Err(error) if error.category == ErrorCategory::Validation => {
                let error = error
                    .with_message("This name or id does not match exactly one project that you may see.");
                unresolved_projects.push(UnreadableProject { id: None, name: name.0.clone(), error });
            }
            Err(error) => return Err(error),
        }
    }
    Ok((projects, unresolved_projects))
}
