//! `schedule_issues`.

use jiff::civil::Date;
use serde::Serialize;

use super::missing_data::MissingDataOutput;
use super::rows::{MilestoneRow, format_user_calendars_suffix, omit_zero_count};
use crate::planning::Task;
use crate::planning::scheduler::{SchedulingGoal, UnscheduledReason};
use crate::planning::workload::list_overloaded_assignees;
use crate::redmine::name_resolution::NameOrId;
use crate::services::analysis::scheduling::{self, SchedulingQuery, SchedulingResult};
use crate::services::change_set::{AppliedChangeSet, ExecutionMode};
use crate::services::project_data::TaskFilterInput;
use crate::tools::ToolContext;
use crate::tools::framework::argument_types::TrimmedString;
use crate::tools::framework::arguments::{arguments, choices};
use crate::tools::framework::limits::OutputLimits;
use crate::tools::framework::output::{
    ToolOutput, build_list_output, get_count_if_truncated, take_first_items,
};
use crate::tools::issues::MAX_UPDATE_ITEMS;
use crate::tools::issues::batch_results::{BatchItemResult, require_all_writes_stored};
use crate::tools::issues::side_effects::SideEffectsOutput;
use crate::util::error::{ErrorCategory, Result};
use crate::util::paging::PageParams;
use crate::util::text::truncate_with_ellipsis;

const MAX_LISTED_ITEMS: usize = 10;
const MAX_SUBJECT_BYTES: usize = 60;

choices! {
    impl SchedulingGoal { Level = "level", Earliest = "earliest" }
}

arguments! {
    struct ScheduleIssuesArguments {
        project_id | id: NameOrId,
        /// level (default) keeps dates where it can and only moves work later; earliest finishes soonest
        goal: Option<SchedulingGoal>,
        /// Default today
        from: Option<Date>,
        /// People who may be given unassigned work
        team: Vec<NameOrId>,
        /// Write the dates; without it, a preview
        apply: bool,
        /// A preview's plan_hash: write only those changes
        expected_plan_hash: Option<TrimmedString>,
        ..task_filter: TaskFilterInput,
        ..page: PageParams,
    }
}

#[derive(Serialize)]
struct ProposedTaskValues<'a> {
    id: u64,
    start_date: Option<Date>,
    due_date: Option<Date>,
    assigned_to: Option<&'a str>,
}

#[derive(Serialize)]
struct ProposedTaskRow<'a> {
    #[serde(flatten)]
    values: ProposedTaskValues<'a>,
    old_due_date: Option<Date>,
    subject: String,
}

#[derive(Serialize)]
struct SchedulingMetadata<'a> {
    applied: bool,
    plan_hash: String,
    from: Date,
    finish_before: Option<Date>,
    forecast_before: Option<Date>,
    finish_after: Option<Date>,
    milestones_at_risk: Vec<MilestoneRow<'a>>,
    not_scheduled: Vec<UnscheduledTaskRow<'a>>,
    not_scheduled_count: Option<usize>,
    /// The `still_` fields describe the problems that remain because some issues could not be moved.
    still_late_days: Option<i64>,
    still_overloaded: Vec<&'a str>,
    still_conflicts: Option<usize>,
    #[serde(flatten)]
    side_effects: SideEffectsOutput,
    source: String,
    unavailable: MissingDataOutput<'a>,
}

#[derive(Serialize)]
struct UnscheduledTaskRow<'a> {
    id: u64,
    subject: &'a str,
    #[serde(rename = "why")]
    reason: String,
}

#[derive(Serialize)]
struct ScheduledIssueKey {
    id: u64,
}

#[derive(Serialize)]
struct IncompleteScheduleDetails<'a> {
    finish: Option<&'a ScheduleRetryArguments<'a>>,
}

/// The arguments of an `update_issue` call that completes an interrupted write.
#[derive(Serialize)]
struct ScheduleRetryArguments<'a> {
    updates: Vec<PendingScheduleUpdate<'a>>,
}

#[derive(Serialize)]
struct PendingScheduleUpdate<'a> {
    #[serde(flatten)]
    values: ProposedTaskValues<'a>,
    /// Replaces `values.assigned_to`, because a name may be ambiguous.
    assigned_to_id: Option<String>,
    clear: Vec<&'static str>,
}

pub fn schedule_issues(context: ToolContext, args: &ScheduleIssuesArguments) -> Result<ToolOutput> {
    let ToolContext { redmine, settings, call, .. } = context;
    let query = SchedulingQuery {
        project: &args.project_id,
        task_filter: &args.task_filter,
        goal: args.goal.unwrap_or(SchedulingGoal::Level),
        start_date: args.from,
        team: &args.team,
        mode: if args.apply { ExecutionMode::Write } else { ExecutionMode::Preview },
        expected_plan_hash: args.expected_plan_hash.as_ref().map(|TrimmedString(hash)| hash.as_str()),
    };
    let (schedule, applied) = scheduling::schedule_issues(redmine, settings, &query)?;
    let side_effects = match applied {
        Some(applied) => require_schedule_stored(context, &schedule, applied)?,
        None => SideEffectsOutput::default(),
    };
    let rows = args.page.paginate_rows(schedule.proposal.changed_indexes.clone()).map_rows(|index| {
        let original_task = schedule.get_original_task(index);
        ProposedTaskRow {
            values: ProposedTaskValues::new(&schedule, index),
            old_due_date: original_task.due_date,
            subject: truncate_with_ellipsis(&original_task.subject, MAX_SUBJECT_BYTES),
        }
    });
    let metadata =
        SchedulingMetadata { applied: args.apply, side_effects, ..SchedulingMetadata::new(&schedule) };
    Ok(build_list_output(call, args.page, rows, metadata))
}

/// Fails unless Redmine stored the proposed values of every issue.
fn require_schedule_stored(
    context: ToolContext,
    schedule: &SchedulingResult,
    mut applied: AppliedChangeSet,
) -> Result<SideEffectsOutput> {
    let plan = &schedule.proposal.plan;
    let mut writes = Vec::new();
    let mut pending_updates = Vec::new();
    let mut has_conflict = false;
    for (step, result) in applied.steps {
        let Some(id) = step.as_update().map(|update| update.before.id) else { continue };
        let result = result.map(|result| result?.comparison.require_complete(&format!("issue #{id}")));
        has_conflict |= matches!(&result, Some(Err(error)) if error.category == ErrorCategory::Conflict);
        if !matches!(result, Some(Ok(())))
            && let Some(index) = plan.find_task_index(id)
        {
            pending_updates.push(PendingScheduleUpdate::new(schedule, index));
        }
        writes.push(BatchItemResult {
            key: id,
            key_fields: ScheduledIssueKey { id },
            result,
            additional_errors: vec![],
        });
    }
    let mut retry_arguments = None;
    let advice = if has_conflict {
        "The plan is outdated. Preview again, and apply the new plan."
    } else if pending_updates.len() > MAX_UPDATE_ITEMS {
        "To finish, call again, preferably from the command line, which has no deadline."
    } else {
        retry_arguments = Some(ScheduleRetryArguments { updates: pending_updates });
        "To finish, call update_issue with details.finish as its arguments."
    };
    require_all_writes_stored(context.call, &writes, advice, |_| IncompleteScheduleDetails {
        finish: retry_arguments.as_ref(),
    })?;
    // A rescheduling that the proposal predicted is not a side effect.
    if let Ok(side_effects) = &mut applied.side_effects {
        side_effects.retain(|effect| {
            let issue = &effect.current_issue;
            plan.get_task(issue.id)
                .is_none_or(|task| task.start_date != issue.start_date || task.due_date != issue.due_date)
        });
    }
    Ok(SideEffectsOutput::new(&applied.side_effects, OutputLimits::DEFAULT))
}

impl<'a> ProposedTaskValues<'a> {
    fn new(schedule: &'a SchedulingResult, index: usize) -> Self {
        let task = &schedule.proposal.plan.tasks[index];
        let assigned_to = schedule.get_new_assignee(index).map(|(_, name)| name.as_str());
        Self { id: task.id, start_date: task.start_date, due_date: task.due_date, assigned_to }
    }
}

impl<'a> PendingScheduleUpdate<'a> {
    fn new(schedule: &'a SchedulingResult, index: usize) -> Self {
        let values = ProposedTaskValues { assigned_to: None, ..ProposedTaskValues::new(schedule, index) };
        let dates = [("start_date", values.start_date), ("due_date", values.due_date)];
        Self {
            values,
            assigned_to_id: schedule.get_new_assignee(index).map(|(id, _)| format!("#{id}")),
            clear: dates.iter().filter(|(_, date)| date.is_none()).map(|(key, _)| *key).collect(),
        }
    }
}

impl<'a> SchedulingMetadata<'a> {
    fn new(schedule: &'a SchedulingResult) -> Self {
        let SchedulingResult { project, proposal, .. } = schedule;
        let snapshot = &project.snapshot;
        let before = project.analyze_plan(project.get_plan());
        let after = project.analyze_plan(&proposal.plan);
        let late_milestones =
            after.list_milestones_by_urgency().into_iter().filter(|status| status.is_late());
        let unscheduled = Vec::from_iter(&proposal.unscheduled_reasons);
        let conflict_count = after.iter_cycles().count()
            + after.selection.list_violated_relations().len()
            + after.selection.list_holiday_conflicts().len();
        Self {
            applied: false,
            plan_hash: schedule.compute_plan_hash(),
            from: schedule.start_date,
            finish_before: before.compute_planned_finish(),
            forecast_before: before
                .compute_forecast_finish()
                .filter(|&date| Some(date) != before.compute_planned_finish()),
            finish_after: after.compute_planned_finish(),
            milestones_at_risk: late_milestones
                .take(MAX_LISTED_ITEMS)
                .map(|status| MilestoneRow::new(&after, status))
                .collect(),
            not_scheduled: take_first_items(&unscheduled, MAX_LISTED_ITEMS)
                .iter()
                .map(|&(&index, &reason)| UnscheduledTaskRow::new(&proposal.plan.tasks[index], reason))
                .collect(),
            not_scheduled_count: get_count_if_truncated(&unscheduled, MAX_LISTED_ITEMS),
            still_late_days: after.compute_forecast_delay_workdays().filter(|&days| days > 0),
            still_overloaded: list_overloaded_assignees(&after.selection, &schedule.external_tasks),
            still_conflicts: omit_zero_count(conflict_count),
            side_effects: SideEffectsOutput::default(),
            source: format!(
                "computed; people's work in other projects counts, in still_overloaded too; working days, {}{}",
                snapshot.holidays_description,
                format_user_calendars_suffix(&proposal.plan.team)
            ),
            unavailable: MissingDataOutput::new(&snapshot.missing_data),
        }
    }
}

impl<'a> UnscheduledTaskRow<'a> {
    fn new(task: &'a Task, reason: UnscheduledReason) -> Self {
        let reason = match reason {
            UnscheduledReason::NoEstimateOrDuration => {
                "It has neither an estimate nor a due date.".to_owned()
            }
            UnscheduledReason::BehindWithoutEstimate => {
                "It is under way and behind, and has no estimate to say what is left.".to_owned()
            }
            UnscheduledReason::ParentWithEstimate => {
                "A parent's dates follow its subtasks. Move its own hours to one.".to_owned()
            }
            UnscheduledReason::PinnedBy(id) => {
                format!(
                    "Redmine would push #{id}, which is closed or outside the scope. Unlink that, or widen the scope."
                )
            }
        };
        Self { id: task.id, subject: &task.subject, reason }
    }
}
