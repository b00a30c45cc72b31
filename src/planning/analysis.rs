//! The analysis of a plan on one date: its finish, critical path and milestone statuses.

use std::collections::{BTreeSet, HashSet};

use jiff::civil::Date;

use super::dependency_graph::DependencyGraph;
use super::dependency_graph::critical_path::SlackAnalysis;
use super::dependency_graph::forecast::{ForecastFinish, LimitingFactor, PlanForecast};
use super::milestones::{
    Milestone, MilestoneProjection, collect_version_dates, compute_milestone_projections,
};
use super::model::task::merge_spans;
use super::selection::{TaskFilter, TaskSelection};
use super::{Plan, Task};
use crate::util::dates::count_days_between;
use crate::util::sort::IndirectSort;

pub struct PlanAnalysis<'a> {
    pub selection: TaskSelection<'a>,
    graph: DependencyGraph<'a>,
    slack_analysis: SlackAnalysis,
    forecast: PlanForecast,
    /// The milestones of the selected tasks, sorted by date.
    pub milestones: Vec<MilestoneStatus<'a>>,
}

#[derive(Clone, Copy)]
pub struct MilestoneStatus<'a> {
    pub milestone: &'a Milestone,
    pub projection: Option<MilestoneProjection>,
}

impl MilestoneStatus<'_> {
    pub fn is_late(&self) -> bool {
        self.projection.is_some_and(|projection| projection.is_late_for(self.milestone.date))
    }

    pub fn get_forecast_date(&self) -> Option<Date> {
        let projection = self.projection?;
        // Undated tasks provide only a lower bound, which is conclusive only if it is after the milestone
        // date.
        if self.is_late() {
            projection.earliest_finish.max(projection.forecast_finish)
        } else {
            projection.forecast_finish
        }
    }

    /// Returns a key that identifies the milestone and its projected dates.
    fn build_comparison_key(&self) -> impl Ord + use<> {
        let dates =
            self.projection.map(|projection| (projection.forecast_finish, projection.earliest_finish));
        (self.milestone.source, self.milestone.id, dates)
    }
}

impl<'a> PlanAnalysis<'a> {
    pub fn new(plan: &'a Plan, filter: TaskFilter, milestones: &'a [Milestone]) -> Self {
        let selection = TaskSelection::new(plan, filter);
        let graph = DependencyGraph::new(plan);
        let slack_analysis = SlackAnalysis::from_graph(&graph);
        let forecast = PlanForecast::compute_forecast(&graph, &collect_version_dates(milestones));
        let mut milestones: Vec<MilestoneStatus> = milestones
            .iter()
            .zip(compute_milestone_projections(milestones, plan, &forecast))
            .map(|(milestone, projection)| MilestoneStatus { milestone, projection })
            .collect();
        if selection.is_filtered() {
            let version_ids: HashSet<u64> = selection
                .iter_tasks()
                .filter_map(|task| task.rollup.version_id)
                .chain(filter.version_id)
                .collect();
            milestones.retain(|MilestoneStatus { milestone, .. }| {
                milestone.issue_id.is_some_and(|id| selection.contains_issue(id))
                    || milestone.version_id.is_some_and(|id| version_ids.contains(&id))
            });
        }
        Self { selection, graph, slack_analysis, forecast, milestones }
    }

    pub fn get_plan(&self) -> &'a Plan {
        self.selection.plan
    }

    pub fn get_slack_days(&self, task: &Task) -> Option<i64> {
        self.slack_analysis.slack_days[self.get_plan().find_task_index(task.id)?]
    }

    pub fn get_task_forecast_finish(&self, task: &Task) -> Option<Date> {
        Some(self.forecast.finishes[self.get_plan().find_task_index(task.id)?]?.date)
    }

    /// Returns the forecast of `task` or, if it is undated, the earliest date by which its hours can be
    /// booked.
    pub fn get_earliest_finish(&self, task: &Task) -> Option<Date> {
        let index = self.get_plan().find_task_index(task.id)?;
        self.get_task_forecast_finish(task).max(self.forecast.earliest_undated_finishes.get(&index).copied())
    }

    pub fn compute_planned_finish(&self) -> Option<Date> {
        self.selection.compute_planned_finish()
    }

    pub fn compute_forecast_finish(&self) -> Option<Date> {
        Some(self.find_latest_forecast_finish()?.date)
    }

    fn find_latest_forecast_finish(&self) -> Option<ForecastFinish> {
        self.selection.indexes.iter().filter_map(|&index| self.forecast.finishes[index]).max()
    }

    /// Returns the name of the assignee of `find_limiting_task`.
    pub fn find_limiting_assignee(&self) -> Option<&'a str> {
        self.find_limiting_task()?.get_assignee_name()
    }

    /// Returns the task whose assignee's capacity determines the forecast, unless relations and dates alone
    /// do.
    pub fn find_limiting_task(&self) -> Option<&'a Task> {
        match self.find_latest_forecast_finish()?.limiting_factor {
            LimitingFactor::AssigneeCapacity(index) => Some(&self.get_plan().tasks[index]),
            LimitingFactor::Relations => None,
        }
    }

    pub fn compute_forecast_delay_workdays(&self) -> Option<i64> {
        self.compute_finish_delay_workdays(self.compute_planned_finish(), self.compute_forecast_finish())
    }

    /// Returns the first and last date of the selected tasks and their milestones.
    pub fn compute_date_range(&self) -> Option<(Date, Date)> {
        let milestone_spans =
            self.milestones.iter().map(|status| (status.milestone.date, status.milestone.date));
        self.selection.iter_tasks().filter_map(Task::get_span).chain(milestone_spans).reduce(merge_spans)
    }

    /// Returns the signed number of workdays from `old_finish` to `new_finish`.
    pub fn compute_finish_delay_workdays(
        &self,
        old_finish: Option<Date>,
        new_finish: Option<Date>,
    ) -> Option<i64> {
        let calendar = self.get_plan().get_calendar();
        Some(calendar.get_finish_workday_index(new_finish?) - calendar.get_finish_workday_index(old_finish?))
    }

    pub fn compute_milestone_delay_workdays(&self, status: &MilestoneStatus) -> Option<i64> {
        if !status.is_late() {
            return None;
        }
        self.compute_finish_delay_workdays(Some(status.milestone.date), status.projection?.earliest_finish)
    }

    pub fn get_critical_path(&self) -> Vec<&'a Task> {
        let is_filtered = self.selection.is_filtered();
        let tasks = self.slack_analysis.critical_path.iter().map(|&index| &self.get_plan().tasks[index]);
        tasks.filter(|task| !is_filtered || self.selection.contains_issue(task.id)).collect()
    }

    /// Returns the selected tasks that satisfy `predicate`, in ascending order of slack.
    pub fn list_tasks_by_slack(&self, predicate: impl Fn(&Task) -> bool) -> Vec<&'a Task> {
        let mut tasks: Vec<&Task> = self.selection.iter_tasks().filter(|task| predicate(task)).collect();
        tasks.sort_indirectly_by_cached_key(|task| self.get_slack_days(task).unwrap_or(i64::MAX));
        tasks
    }

    /// Yields the issue ids of each cycle that contains a selected task.
    pub fn iter_cycles(&self) -> impl Iterator<Item = &Vec<u64>> {
        self.graph.cycles.iter().filter(|ids| ids.iter().any(|&id| self.selection.contains_issue(id)))
    }

    /// Returns the first milestone that is upcoming or late.
    pub fn find_late_or_upcoming_milestone(&self) -> Option<&MilestoneStatus<'a>> {
        self.milestones
            .iter()
            .find(|status| status.milestone.date >= self.get_plan().today || status.is_late())
    }

    /// Returns late milestones first, then upcoming ones, then past ones.
    /// Each group is sorted by distance from today.
    pub fn list_milestones_by_urgency(&self) -> Vec<MilestoneStatus<'a>> {
        let today = self.get_plan().today;
        let mut milestones = self.milestones.clone();
        milestones.sort_indirectly_by_key(|status| {
            let date = status.milestone.date;
            (!status.is_late(), date < today, count_days_between(today, date).abs())
        });
        milestones
    }

    /// Returns `(old_task, new_task)` for each task whose dates differ in `scenario`.
    pub fn list_rescheduled_tasks(&self, scenario: &Self) -> Vec<(&'a Task, &'a Task)> {
        let mut pairs: Vec<_> = std::iter::zip(&self.get_plan().tasks, &scenario.get_plan().tasks)
            .filter(|(old_task, new_task)| old_task.has_different_dates(new_task))
            .collect();
        pairs.sort_indirectly_by_key(|(_, new_task)| (new_task.get_span(), new_task.id));
        pairs
    }

    /// Returns the milestones of `scenario` whose projected dates differ from those in `self`, most urgent
    /// first.
    pub fn list_changed_milestones(&self, scenario: &Self) -> Vec<MilestoneStatus<'a>> {
        let original_keys: BTreeSet<_> =
            self.milestones.iter().map(MilestoneStatus::build_comparison_key).collect();
        let mut milestones = scenario.list_milestones_by_urgency();
        milestones.retain(|status| !original_keys.contains(&status.build_comparison_key()));
        milestones
    }
}
