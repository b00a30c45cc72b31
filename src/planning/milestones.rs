//! Milestones and their projected finish dates.

use std::collections::HashMap;

use jiff::civil::Date;

use super::dependency_graph::forecast::PlanForecast;
use super::{Plan, Task, TaskState};

#[derive(Clone)]
pub struct Milestone {
    pub id: u64,
    pub project_id: u64,
    pub name: String,
    pub date: Date,
    pub source: MilestoneSource,
    pub status: Option<String>,
    pub version_id: Option<u64>,
    pub issue_id: Option<u64>,
    /// A shared version can contain issues of projects that the current user cannot see.
    pub is_shared: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum MilestoneSource {
    Lychee,
    Version,
}

/// Aggregates over the tasks of a milestone, from all projects.
#[derive(Clone, Copy, Default)]
pub struct MilestoneProjection {
    pub start_date: Option<Date>,
    /// The latest forecast among the dated tasks.
    pub forecast_finish: Option<Date>,
    /// A lower bound on the finish that also accounts for the undated tasks.
    pub earliest_finish: Option<Date>,
    pub open_count: usize,
    pub undated_count: usize,
    pub has_undated_dependency: bool,
}

impl MilestoneProjection {
    fn add_task(&mut self, plan: &Plan, index: usize, forecast: &PlanForecast) {
        let task = &plan.tasks[index];
        if task.state != TaskState::Dropped
            && let Some((start, _)) = task.get_span()
        {
            self.start_date = Some(self.start_date.map_or(start, |date| date.min(start)));
        }
        if !task.is_open() {
            return;
        }
        let finish_date = forecast.finishes[index].map(|finish| finish.date);
        self.forecast_finish = self.forecast_finish.max(finish_date);
        self.earliest_finish = self
            .earliest_finish
            .max(finish_date)
            .max(forecast.earliest_undated_finishes.get(&index).copied())
            .max(Some(plan.today));
        self.open_count += 1;
        self.has_undated_dependency |= forecast.is_uncertain[index];
        if task.get_span().is_none() && !plan.iter_subtasks(task.id).any(Task::is_open) {
            self.undated_count += 1;
        }
    }

    pub fn is_late_for(&self, date: Date) -> bool {
        self.earliest_finish > Some(date)
    }

    /// Returns `None` if open, undated tasks make the result indeterminate.
    pub fn is_at_risk(&self, date: Date) -> Option<bool> {
        if self.is_late_for(date) {
            Some(true)
        } else if self.undated_count == 0 && !self.has_undated_dependency {
            Some(false)
        } else {
            None
        }
    }
}

/// Returns the projection of each of `milestones`, or `None` for one that has neither an issue nor a version.
pub fn compute_milestone_projections(
    milestones: &[Milestone],
    plan: &Plan,
    forecast: &PlanForecast,
) -> Vec<Option<MilestoneProjection>> {
    let mut projections_by_version: HashMap<u64, MilestoneProjection> = HashMap::new();
    for (index, task) in plan.tasks.iter().enumerate() {
        if let Some(version_id) = task.rollup.version_id {
            projections_by_version.entry(version_id).or_default().add_task(plan, index, forecast);
        }
    }
    let mut projections = Vec::with_capacity(milestones.len());
    for milestone in milestones {
        let mut projection =
            milestone.version_id.map(|id| projections_by_version.get(&id).copied().unwrap_or_default());
        if let Some(index) = milestone.issue_id.and_then(|id| plan.find_task_index(id)) {
            projection.get_or_insert_default().add_task(plan, index, forecast);
        }
        projections.push(projection);
    }
    projections
}

/// Returns the date of each version's first milestone. `milestones` must be sorted by date.
pub fn collect_version_dates(milestones: &[Milestone]) -> HashMap<u64, Date> {
    milestones.iter().rev().filter_map(|milestone| Some((milestone.version_id?, milestone.date))).collect()
}
