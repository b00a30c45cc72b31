//! The remaining work of users over a period.

use jiff::civil::Date;

use crate::config::Settings;
use crate::planning::Plan;
use crate::planning::workload::{TeamWorkload, compute_workload};
use crate::redmine::fields::{ASSIGNEE, PARENT, STATUS};
use crate::redmine::model::NamedRef;
use crate::redmine::name_resolution::{self, EntityKind, NameOrId};
use crate::redmine::{ProjectScope, RedmineClient, users};
use crate::services::calendar;
use crate::services::project_data::{
    AnalysisDates, Dataset, IssueFilter, LoadedProject, MissingData, ProjectQuery, ProjectSelection,
    get_workload_fields, load_project_data,
};
use crate::services::query::{IssueSearch, ValueFilter};
use crate::util::error::{Result, ignore_access_denied_or_not_found};
use crate::util::parallel::run_concurrently;

pub struct WorkloadQuery<'a> {
    /// `None` for all projects.
    pub project: &'a Option<NameOrId>,
    pub assignees: &'a ValueFilter<NameOrId>,
    pub dates: AnalysisDates,
    pub period: (Date, Date),
}

pub struct WorkloadData {
    /// Tasks that are needed only for the rollups of their ancestors are marked as external.
    pub plan: Plan,
    /// The users who get a row even without work.
    included_users: Vec<(u64, String)>,
    period: (Date, Date),
    pub holidays_description: String,
    /// See `LoadedProject::uncertain_ids`.
    pub uncertain_ids: Option<Vec<u64>>,
    pub missing_data: MissingData,
}

impl WorkloadData {
    pub fn compute_team_workload(&self) -> TeamWorkload<'_> {
        let tasks = self.plan.tasks.iter().filter(|task| !task.is_external);
        let users = self.included_users.iter().map(|(id, name)| (*id, name.as_str()));
        compute_workload(&self.plan, tasks, users, self.period)
    }
}

pub fn load_workload(
    redmine: RedmineClient,
    settings: &Settings,
    query: &WorkloadQuery,
) -> Result<WorkloadData> {
    let project_id = name_resolution::resolve_optional_project_id(redmine, query.project)?;
    let lookup_scope = &ProjectScope::from_optional_root(project_id);
    let assignees =
        query.assignees.resolve_comma_split_names(redmine, EntityKind::User, lookup_scope)?.try_map_values(
            |name| name_resolution::resolve_name(redmine, EntityKind::User, name, lookup_scope),
        )?;
    let assignee_ids = assignees.map_values(|assignee| assignee.id);
    let (project, included_users) = run_concurrently(
        || load_assigned_work(redmine, settings, query, project_id, &assignee_ids),
        || fetch_included_users(redmine, project_id, &assignees),
    );
    let project = project?;
    let mut included_users = included_users?;

    let mut tasks = project.get_plan().tasks.clone();
    for task in &mut tasks {
        let has_selected_assignee = assignee_ids.matches_value(|id| id.copied() == task.get_assignee_id());
        task.is_external |= !task.is_open() || !has_selected_assignee;
    }
    let selected_tasks = tasks.iter().filter(|task| !task.is_external);
    let team = calendar::fetch_active_team(
        redmine,
        settings,
        project.get_plan().get_calendar().clone(),
        project_id,
        selected_tasks.clone().filter_map(|task| task.assignee.as_ref()).chain(&included_users),
    )?;
    if assignees.included.is_empty() {
        // A locked member has a row only while open issues are assigned to them.
        included_users.retain(|(id, _)| {
            !team.is_locked(*id) || selected_tasks.clone().any(|task| task.get_assignee_id() == Some(*id))
        });
    }
    Ok(WorkloadData {
        plan: Plan::new(tasks, vec![], team, query.dates.today),
        included_users,
        period: query.period,
        holidays_description: project.snapshot.holidays_description,
        uncertain_ids: project.uncertain_ids,
        missing_data: project.snapshot.missing_data,
    })
}

fn load_assigned_work(
    redmine: RedmineClient,
    settings: &Settings,
    query: &WorkloadQuery,
    project_id: Option<u64>,
    assignee_ids: &ValueFilter<u64>,
) -> Result<LoadedProject> {
    let mut search = IssueSearch::new(project_id);
    search.add_unary_filter(STATUS.key, "o", |issue| !issue.is_closed());
    search.add_reference_filter(&ASSIGNEE, assignee_ids.clone());
    let projects = project_id.map_or(ProjectSelection::All, ProjectSelection::Single);
    let mut project_query =
        ProjectQuery { fields: get_workload_fields(), ..ProjectQuery::new(projects, query.dates) }
            .with_datasets(&[Dataset::Holidays]);
    if query.dates.is_past {
        // Only the history shows the status and assignee on a past date, so all issues are needed.
        project_query = project_query.with_fields(&[&PARENT]);
    } else {
        project_query.issue_filter = IssueFilter::Open { search: &search, period_end: query.period.1 };
    }
    load_project_data(redmine, settings, &project_query)?.into_single_project()
}

/// The users that `assignees` includes, or else the project's members, without those that it excludes.
fn fetch_included_users(
    redmine: RedmineClient,
    project_id: Option<u64>,
    assignees: &ValueFilter<NamedRef>,
) -> Result<Vec<(u64, String)>> {
    let mut users: Vec<NamedRef> = match project_id {
        Some(id) if assignees.included.is_empty() => {
            let memberships = ignore_access_denied_or_not_found(users::fetch_memberships(redmine, id))?;
            memberships.unwrap_or_default().iter().filter_map(|membership| membership.user.clone()).collect()
        }
        _ => assignees.included.iter().flatten().cloned().collect(),
    };
    users.retain(|user| assignees.excluded.iter().flatten().all(|excluded| excluded.id != user.id));
    Ok(users.into_iter().map(|user| (user.id, user.name)).collect())
}
