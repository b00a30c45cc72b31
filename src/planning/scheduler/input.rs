//! The parameters of a scheduler run.

use std::collections::HashMap;

use jiff::civil::Date;

use crate::planning::selection::TaskFilter;
use crate::planning::{ParentDateMode, Task};

#[derive(Clone, Copy, PartialEq)]
pub enum SchedulingGoal {
    /// Keeps the planned dates where possible, and only moves tasks later.
    Level,
    Earliest,
}

pub struct SchedulerInput<'a> {
    pub goal: SchedulingGoal,
    pub filter: TaskFilter,
    /// No work is scheduled before this date.
    pub start_date: Date,
    /// The ids and names of those who may receive unassigned tasks.
    pub candidate_assignees: &'a [(u64, String)],
    /// In ascending order of priority.
    pub priority_ids: &'a [u64],
    /// An issue in any other status has been started.
    pub initial_status_by_tracker: &'a HashMap<u64, u64>,
    /// The assignees' tasks in other projects.
    pub external_tasks: &'a [Task],
    pub parent_date_mode: ParentDateMode,
}

impl SchedulerInput<'_> {
    pub(super) fn is_in_progress(&self, task: &Task, today: Date) -> bool {
        let Some(start_date) = task.rollup.start_date else { return false };
        let has_status_changed =
            self.initial_status_by_tracker.get(&task.tracker_id).is_some_and(|&id| id != task.status_id);
        task.done_ratio > 0 || (has_status_changed && start_date <= today)
    }
}
