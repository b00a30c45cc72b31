//! Proposes new dates for a project's issues, and validates or applies the updates that store them.

use std::collections::BTreeMap;
use std::thread;

use jiff::civil::Date;

use crate::config::Settings;
use crate::planning::scheduler::{self, ScheduleProposal, SchedulerInput, SchedulingGoal};
use crate::planning::{ParentDateMode, Task, rescheduling};
use crate::redmine::fields::{
    ASSIGNEE, DONE_RATIO, DUE_DATE, ESTIMATE, FieldUpdates, PRIORITY, START_DATE, STATUS,
};
use crate::redmine::model::NamedRef;
use crate::redmine::name_resolution::{self, NameOrId};
use crate::redmine::{ProjectScope, RedmineClient, enumerations, permissions, users};
use crate::services::calendar::require_holidays;
use crate::services::change_set::precondition::Precondition;
use crate::services::change_set::update::{UpdateBatch, UpdateIssueRequest};
use crate::services::change_set::{AppliedChangeSet, ExecutionMode};
use crate::services::project_data::{
    AnalysisDates, LoadedProject, ProjectQuery, ProjectSelection, TaskFilterInput, fetch_external_workload,
    fetch_parent_date_mode, load_external_successors, load_project_data,
};
use crate::util::error::Result;
use crate::util::parallel::join_thread;
use crate::util::plan_hash::{compute_plan_hash, require_matching_plan_hash};

/// Validation fetches each issue again, so a larger preview checks only the permission.
const MAX_PREVIEW_VALIDATED_ISSUES: usize = 500;

pub struct SchedulingQuery<'a> {
    pub project: &'a NameOrId,
    pub task_filter: &'a TaskFilterInput,
    pub goal: SchedulingGoal,
    pub start_date: Option<Date>,
    /// The users and groups who may be assigned unassigned work.
    pub team: &'a [NameOrId],
    pub mode: ExecutionMode,
    pub expected_plan_hash: Option<&'a str>,
}

pub struct SchedulingResult {
    /// Its plan includes the external successors, and has the same task indexes as `proposal.plan`.
    pub project: LoadedProject,
    pub start_date: Date,
    pub proposal: ScheduleProposal,
    /// The open work in other projects of the users who have work in this one.
    pub external_tasks: Vec<Task>,
    parent_date_mode: ParentDateMode,
}

/// The change set is `None` if nothing was written: in a preview, or if no issue changes.
pub fn schedule_issues<'a>(
    redmine: RedmineClient,
    settings: &'a Settings,
    query: &SchedulingQuery,
) -> Result<(SchedulingResult, Option<AppliedChangeSet<'a>>)> {
    let project_id = name_resolution::resolve_project_id(redmine, query.project)?;
    let result = load_and_propose_schedule(redmine, settings, project_id, query)?;
    require_matching_plan_hash(query.expected_plan_hash, &result.compute_plan_hash())?;
    let updates = result.build_updates();
    if updates.requests.is_empty() {
        return Ok((result, None));
    }
    if query.mode == ExecutionMode::Preview && updates.requests.len() > MAX_PREVIEW_VALIDATED_ISSUES {
        permissions::require_any_permission(redmine, project_id, &["edit_issues", "edit_own_issues"])?;
        return Ok((result, None));
    }
    let change_set = updates.build_change_set(redmine, settings)?.validate_steps(redmine, query.mode)?;
    if query.mode == ExecutionMode::Preview {
        return Ok((result, None));
    }
    Ok((result, Some(change_set.apply_steps(redmine)?)))
}

fn load_and_propose_schedule(
    redmine: RedmineClient,
    settings: &Settings,
    project_id: u64,
    query: &SchedulingQuery,
) -> Result<SchedulingResult> {
    let dates = AnalysisDates::new(settings, None, None)?;
    let project_query = ProjectQuery::new(ProjectSelection::Single(project_id), dates)
        .with_forecast_data()
        .with_fields(&[&PRIORITY])
        .with_task_filter(query.task_filter);
    let (data, candidates, priorities, default_status_ids) = thread::scope(|scope| {
        let candidates = scope.spawn(|| resolve_team_members(redmine, project_id, query.team));
        let priorities = scope.spawn(|| enumerations::fetch_priorities(redmine));
        let default_status_ids = scope.spawn(|| enumerations::fetch_default_status_ids(redmine));
        let data = load_project_data(redmine, settings, &project_query);
        (data, join_thread(candidates), join_thread(priorities), join_thread(default_status_ids))
    });
    let mut project = data?.into_single_project()?;
    let candidates = candidates?;
    require_holidays(project.snapshot.missing_data.lychee_holidays_error.as_ref())?;

    let team = project.snapshot.fetch_extended_team(redmine, settings, &candidates)?;
    let mut plan = project.snapshot.current_plan;
    plan.team = team;
    let external_tasks = fetch_external_workload(redmine, &plan, &candidates, &project.snapshot.task_mapper)?;
    project.snapshot.current_plan = load_external_successors(redmine, plan, &project.snapshot.task_mapper)?;

    let start_date = query.start_date.unwrap_or(dates.today);
    let parent_date_mode = fetch_parent_date_mode(redmine, project.get_plan())?;
    let input = SchedulerInput {
        goal: query.goal,
        filter: project.task_filter,
        start_date,
        candidate_assignees: &candidates,
        priority_ids: &Vec::from_iter(priorities?.iter().map(|priority| priority.id)),
        initial_status_by_tracker: &*default_status_ids?,
        external_tasks: &external_tasks,
        parent_date_mode,
    };
    let proposal = scheduler::propose_schedule(project.get_plan(), &input);
    Ok(SchedulingResult { project, start_date, proposal, external_tasks, parent_date_mode })
}

/// Expands each group to its members. The result is ordered by id.
fn resolve_team_members(
    redmine: RedmineClient,
    project_id: u64,
    names: &[NameOrId],
) -> Result<Vec<(u64, String)>> {
    let member_lists = redmine.map_concurrently(names, |name| {
        let principal =
            name_resolution::resolve_user_strictly(redmine, name, &ProjectScope::Subtree(project_id))?;
        Ok(users::fetch_group_members(redmine, principal.id)?.unwrap_or(vec![principal]))
    })?;
    let names_by_id: BTreeMap<u64, String> =
        member_lists.into_iter().flatten().map(|user| (user.id, user.name)).collect();
    Ok(names_by_id.into_iter().collect())
}

impl SchedulingResult {
    pub fn get_original_task(&self, index: usize) -> &Task {
        &self.project.get_plan().tasks[index]
    }

    /// The assignee that the proposal gives to an unassigned task.
    pub fn get_new_assignee(&self, index: usize) -> Option<&(u64, String)> {
        if self.get_original_task(index).assignee.is_some() {
            return None;
        }
        self.proposal.plan.tasks[index].assignee.as_ref()
    }

    /// Covers the old and new dates and assignee of each issue that changes.
    pub fn compute_plan_hash(&self) -> String {
        let mut changes = Vec::new();
        for &index in &self.proposal.changed_indexes {
            for task in [self.get_original_task(index), &self.proposal.plan.tasks[index]] {
                changes.push((task.id, task.start_date, task.due_date, task.get_assignee_id()));
            }
        }
        compute_plan_hash(changes)
    }

    /// Redmine reschedules successors after each write, so every issue that it can reach is written, even an unchanged one.
    fn build_updates(&self) -> UpdateBatch<'static> {
        let plan = &self.proposal.plan;
        let mut requests = BTreeMap::new();
        for index in
            rescheduling::find_affected_tasks(plan, &self.proposal.changed_indexes, self.parent_date_mode)
        {
            let task = &plan.tasks[index];
            let mut request = UpdateIssueRequest::default();
            request.values.resolved.set_value(&START_DATE, task.start_date);
            request.values.resolved.set_value(&DUE_DATE, task.due_date);
            if let Some((id, name)) = self.get_new_assignee(index).cloned() {
                request.values.resolved.set_value(&ASSIGNEE, NamedRef { id, name });
            }
            request.precondition = Some(build_precondition(self.get_original_task(index)));
            requests.insert(task.id, request);
        }
        UpdateBatch { requests, shift_days: None }
    }
}

/// Expects every value that the new dates of `task` were computed from.
fn build_precondition(task: &Task) -> Precondition {
    let mut expected = FieldUpdates::default();
    expected.set_value(&START_DATE, task.start_date);
    expected.set_value(&DUE_DATE, task.due_date);
    expected.set_value(&ESTIMATE, task.estimated_hours);
    expected.set_value(&DONE_RATIO, task.done_ratio);
    expected.set_value(&STATUS, NamedRef::from_id(task.status_id));
    expected.set_value(&ASSIGNEE, task.get_assignee_id().map(NamedRef::from_id));
    Precondition { expected, ..Precondition::default() }
}
