//! Decides which data a report may show to readers who have fewer permissions than its author.

use std::collections::HashSet;

use jiff::civil::Date;

use super::analysis::{MilestoneStatus, PlanAnalysis};
use super::selection::TaskSelection;
use super::{Plan, Task};

pub struct DisclosurePolicy {
    /// The issues that are currently private, regardless of the report date.
    private_issue_ids: HashSet<u64>,
    /// The issues in projects that the readers may not be permitted to view.
    other_project_issue_ids: HashSet<u64>,
    /// The project of the issue that the report is attached to.
    pub audience_project_id: Option<u64>,
}

impl DisclosurePolicy {
    /// `current_plan` must contain the current state of the issues, even for a report on a past date.
    pub fn new(
        current_plan: &Plan,
        private_issue_ids: HashSet<u64>,
        audience_project_id: Option<u64>,
    ) -> Self {
        let mut policy =
            Self { private_issue_ids, other_project_issue_ids: HashSet::new(), audience_project_id };
        let other_project_tasks =
            current_plan.tasks.iter().filter(|task| !policy.can_disclose_project(task.project_id));
        policy.other_project_issue_ids = other_project_tasks.map(|task| task.id).collect();
        policy
    }

    pub fn can_disclose_project(&self, project_id: u64) -> bool {
        self.audience_project_id.is_none_or(|id| id == project_id)
    }

    /// Whether fields of `task` other than its id may be displayed.
    pub fn can_disclose_issue(&self, task: &Task) -> bool {
        !self.is_private(task) && !self.is_in_other_project(task)
    }

    pub fn is_private(&self, task: &Task) -> bool {
        self.private_issue_ids.contains(&task.id)
    }

    pub fn is_in_other_project(&self, task: &Task) -> bool {
        self.other_project_issue_ids.contains(&task.id)
    }

    /// Whether an aggregate over `selection` would consist only of private issues.
    pub fn has_only_private_work(&self, selection: &TaskSelection) -> bool {
        selection.iter_work_items().next().is_some()
            && selection.iter_work_items().all(|task| self.is_private(task))
    }

    pub fn is_planned_finish_hidden(&self, selection: &TaskSelection) -> bool {
        let tasks = iter_tasks_with_descendants(selection);
        self.is_private_date(selection.compute_planned_finish(), tasks, |task| task.rollup.due_date)
    }

    pub fn is_forecast_finish_hidden(&self, analysis: &PlanAnalysis) -> bool {
        let tasks = iter_tasks_with_descendants(&analysis.selection);
        self.is_private_date(analysis.compute_forecast_finish(), tasks, |task| {
            analysis.get_task_forecast_finish(task)
        })
    }

    pub fn is_milestone_forecast_hidden(&self, analysis: &PlanAnalysis, status: &MilestoneStatus) -> bool {
        let milestone = status.milestone;
        let tasks = analysis.get_plan().tasks.iter().filter(|task| {
            milestone.issue_id == Some(task.id)
                || (milestone.version_id.is_some() && milestone.version_id == task.rollup.version_id)
        });
        self.is_private_date(status.get_forecast_date(), tasks, |task| analysis.get_earliest_finish(task))
    }

    /// Whether `date` belongs to a private task in `tasks`, and to no public task that has an open duration.
    fn is_private_date<'a>(
        &self,
        date: Option<Date>,
        tasks: impl Iterator<Item = &'a Task>,
        get_date: impl Fn(&Task) -> Option<Date>,
    ) -> bool {
        let source_tasks: Vec<&Task> =
            tasks.filter(|task| task.is_open() && get_date(task) == date).collect();
        date.is_some()
            && source_tasks.iter().any(|task| self.is_private(task))
            && source_tasks.iter().all(|task| self.is_private(task) || !task.is_open_with_own_duration())
    }
}

/// The dates of a selected parent can come from its descendants, so those are included.
fn iter_tasks_with_descendants<'a>(selection: &TaskSelection<'a>) -> impl Iterator<Item = &'a Task> {
    let plan = selection.plan;
    plan.expand_to_descendants(selection.indexes.clone()).into_iter().map(|index| &plan.tasks[index])
}
