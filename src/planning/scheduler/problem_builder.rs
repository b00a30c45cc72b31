//! Translates a plan into a `SchedulingProblem`.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::input::{SchedulerInput, SchedulingGoal};
use super::job::{
    JobSize, SchedulingJob, compute_forecast_end, compute_planned_duration, compute_planned_span,
};
use super::precedence::add_precedence_constraints;
use super::problem::{
    SchedulingNode, SchedulingNodeKind, SchedulingProblem, UNASSIGNED_WORKER_INDEX, URGENT_PRIORITY_RANK,
    UnscheduledReason,
};
use super::reservations::reserve_in_progress_work;
use super::worker::Worker;
use crate::planning::calendar::availability::convert_hours_to_minutes;
use crate::planning::selection::TaskSelection;
use crate::planning::{HierarchyKind, ParentDateMode, Plan, Task};

const MIN_BACKGROUND_TASK_WORKDAYS: i64 = 20;

/// Adjustments that prevent Redmine from rescheduling a fixed task.
#[derive(Default)]
pub struct SchedulingOverrides {
    /// The tasks that are scheduled before all others.
    pub urgent_indexes: HashSet<usize>,
    /// The tasks that must not move, each with the id of the fixed issue that it precedes.
    pub pinning_ids_by_index: HashMap<usize, u64>,
}

pub fn build_problem(
    selection: &TaskSelection,
    input: &SchedulerInput,
    overrides: &SchedulingOverrides,
) -> SchedulingProblem {
    let plan = selection.plan;
    let problem = SchedulingProblem {
        nodes: vec![],
        edges: vec![],
        workers: vec![Worker::new(plan, None)],
        unscheduled_reasons: BTreeMap::new(),
    };
    let mut builder = ProblemBuilder { plan, input, problem, worker_index_by_user: HashMap::new() };
    for (index, task) in plan.tasks.iter().enumerate() {
        let kind = if let Some(&pinning_id) = overrides.pinning_ids_by_index.get(&index) {
            builder.problem.unscheduled_reasons.insert(index, UnscheduledReason::PinnedBy(pinning_id));
            builder.classify_immovable_task(task)
        } else if selection.contains_index(index) && task.is_open() {
            builder.build_movable_node_kind(index)
        } else {
            builder.classify_immovable_task(task)
        };
        let priority_rank = if overrides.urgent_indexes.contains(&index) {
            URGENT_PRIORITY_RANK
        } else {
            input.priority_ids.iter().position(|&id| id == task.priority_id).unwrap_or(0)
        };
        let planned_span = compute_planned_span(plan, task);
        builder.problem.nodes.push(SchedulingNode { kind, planned_span, constraints: vec![], priority_rank });
    }
    builder.add_fixed_workloads();
    let mut problem = builder.problem;
    add_precedence_constraints(&mut problem, plan, input.parent_date_mode);
    reserve_in_progress_work(&mut problem, plan, input);
    problem
}

struct ProblemBuilder<'a> {
    plan: &'a Plan,
    input: &'a SchedulerInput<'a>,
    problem: SchedulingProblem,
    worker_index_by_user: HashMap<u64, usize>,
}

impl ProblemBuilder<'_> {
    fn classify_immovable_task(&self, task: &Task) -> SchedulingNodeKind {
        if !task.is_leaf() && self.input.parent_date_mode == ParentDateMode::Derived {
            return SchedulingNodeKind::DerivedParent;
        }
        let is_overdue =
            task.is_open_with_own_duration() && task.rollup.due_date.is_some_and(|due| due < self.plan.today);
        match compute_planned_span(self.plan, task) {
            None => SchedulingNodeKind::PassThrough,
            Some(_) if is_overdue => SchedulingNodeKind::Fixed(compute_forecast_end(self.plan, task)),
            Some(span) => SchedulingNodeKind::Fixed(span.end),
        }
    }

    fn build_movable_node_kind(&mut self, index: usize) -> SchedulingNodeKind {
        let task = &self.plan.tasks[index];
        let planned_span = compute_planned_span(self.plan, task);
        if !task.is_leaf() {
            if task.has_direct_work() {
                self.problem.unscheduled_reasons.insert(index, UnscheduledReason::ParentWithEstimate);
            }
            return match (self.input.parent_date_mode, self.input.goal) {
                (ParentDateMode::Derived, _) => SchedulingNodeKind::DerivedParent,
                (_, SchedulingGoal::Level) => SchedulingNodeKind::IndependentParent(planned_span),
                (_, SchedulingGoal::Earliest) => SchedulingNodeKind::IndependentParent(None),
            };
        }
        let passive_kind = if planned_span.is_some() {
            SchedulingNodeKind::Floating
        } else {
            SchedulingNodeKind::PassThrough
        };
        if task.rollup.done_fraction >= 1.0 || self.is_background_task(task) {
            return passive_kind;
        }
        if task.get_span().is_none() && task.estimated_hours.is_none() {
            self.problem.unscheduled_reasons.insert(index, UnscheduledReason::NoEstimateOrDuration);
            return passive_kind;
        }
        SchedulingNodeKind::Job(self.build_job(task))
    }

    /// A background task, such as project management, has a long span and a low load. Jobs may overlap it.
    fn is_background_task(&self, task: &Task) -> bool {
        let Some((start, due)) = task.get_span_with_due_date() else { return false };
        let Some(hours) = task.get_remaining_hours() else { return false };
        let availability = self.plan.team.get_availability(task.get_assignee_id());
        self.input.goal == SchedulingGoal::Level
            && availability.calendar.count_workdays(start, due) >= MIN_BACKGROUND_TASK_WORKDAYS
            && hours * 4.0 <= availability.compute_capacity_hours(start.max(self.plan.today), due)
            && !self.plan.has_dependencies(task)
    }

    fn build_job(&mut self, task: &Task) -> SchedulingJob {
        let candidate_workers = self.get_or_insert_candidate_workers(task);
        // An unassigned task may be intended for several users, so leveling does not extend its span.
        let keeps_duration = self.input.goal == SchedulingGoal::Level
            && candidate_workers == [UNASSIGNED_WORKER_INDEX]
            && task.rollup.start_date.is_some()
            && task.rollup.due_date.is_some();
        let size = match task.get_remaining_hours() {
            Some(hours) if hours > 0.0 && !keeps_duration => {
                JobSize::Minutes(convert_hours_to_minutes(hours))
            }
            _ => JobSize::Days(compute_planned_duration(self.plan, task)),
        };
        let calendar = self.plan.get_calendar();
        let planned_start = task.rollup.start_date.map(|date| calendar.get_workday_index(date));
        let (min_start, min_end) = match self.input.goal {
            SchedulingGoal::Level => {
                let planned_end = self.compute_planned_end(task);
                let min_duration = self.problem.workers[candidate_workers[0]].compute_min_duration(size);
                let implied_start = planned_end.map(|end| end - min_duration);
                (
                    planned_start.or(implied_start).or_else(|| self.find_independent_parent_start(task)),
                    planned_end,
                )
            }
            SchedulingGoal::Earliest if self.input.is_in_progress(task, self.plan.today) => {
                (planned_start, None)
            }
            SchedulingGoal::Earliest => (None, None),
        };
        let first_day = calendar.get_workday_index(self.input.start_date);
        SchedulingJob {
            size,
            candidate_workers,
            earliest_start: min_start.unwrap_or(first_day).max(first_day),
            earliest_end: min_end.unwrap_or(first_day),
        }
    }

    /// Returns the exclusive end day. An estimated task that is due on a holiday ends on the next workday.
    fn compute_planned_end(&self, task: &Task) -> Option<i64> {
        let calendar = self.plan.get_calendar();
        let due = task.rollup.due_date?;
        if calendar.is_holiday(due) && task.estimated_hours.is_some() {
            Some(calendar.get_workday_index(due) + 1)
        } else {
            Some(calendar.get_finish_workday_index(due) + 1)
        }
    }

    fn find_independent_parent_start(&self, task: &Task) -> Option<i64> {
        let mut ancestors = self.plan.iter_ancestors(task);
        let parent =
            ancestors.find(|ancestor| ancestor.rollup.hierarchy_kind == HierarchyKind::IndependentParent)?;
        Some(self.plan.get_calendar().get_workday_index(parent.rollup.start_date?))
    }

    fn get_or_insert_candidate_workers(&mut self, task: &Task) -> Vec<usize> {
        let team = &self.plan.team;
        let user_ids: Vec<u64> = match task.get_assignee_id() {
            _ if task.estimated_hours == Some(0.0) => vec![],
            Some(assignee_id) => team.list_active_user_ids(assignee_id),
            None => self
                .input
                .candidate_assignees
                .iter()
                .flat_map(|(id, _)| team.list_active_user_ids(*id))
                .collect(),
        };
        if user_ids.is_empty() {
            return vec![UNASSIGNED_WORKER_INDEX];
        }
        user_ids.into_iter().map(|id| self.get_or_insert_worker(id)).collect()
    }

    fn get_or_insert_worker(&mut self, user_id: u64) -> usize {
        *self.worker_index_by_user.entry(user_id).or_insert_with(|| {
            self.problem.workers.push(Worker::new(self.plan, Some(user_id)));
            self.problem.workers.len() - 1
        })
    }

    /// Allocates the workers' time to their open tasks that are not jobs.
    fn add_fixed_workloads(&mut self) {
        let plan = self.plan;
        let project_tasks = plan
            .tasks
            .iter()
            .zip(&self.problem.nodes)
            .filter(|(_, node)| !node.is_job())
            .map(|(task, _)| task);
        let external_tasks = self.input.external_tasks.iter().filter(|task| plan.get_task(task.id).is_none());
        for task in project_tasks.chain(external_tasks) {
            if task.is_open()
                && let Some(assignee_id) = task.get_assignee_id()
                && let Some(&worker_index) = self.worker_index_by_user.get(&assignee_id)
            {
                self.problem.workers[worker_index].add_fixed_workload(plan, task);
            }
        }
    }
}
