//! Sprint velocity, and the time that issues spend in each status.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::civil::Date;

use super::trend::TrendMeasure;
use super::{PlanHistory, TaskInterval};
use crate::planning::TaskState;
use crate::planning::milestones::{Milestone, MilestoneSource};
use crate::util::dates::add_days;
use crate::util::sort::IndirectSort;

/// The duration of a project's first sprint. Redmine stores no start date for a version.
const DEFAULT_SPRINT_DAYS: i64 = 14;
const SECONDS_PER_DAY: f64 = 86_400.0;

pub struct Sprint<'a> {
    pub version: &'a Milestone,
    /// The day after the due date of the project's previous version.
    pub start_date: Date,
}

#[derive(Default)]
pub struct SprintVelocity {
    /// The work that was in the version on any day of the sprint, excluding `dropped`.
    pub committed: f64,
    /// The work that was done by the last day of the sprint.
    pub completed: f64,
    /// The work that was unfinished on the last day.
    /// For a running sprint, only the work moved out of the version.
    pub carried_over: f64,
    pub dropped: f64,
}

/// Returns the sprints that overlap the period. `milestones` must be sorted by date.
pub fn list_sprints(milestones: &[Milestone], (first_date, last_date): (Date, Date)) -> Vec<Sprint<'_>> {
    let mut sprints = Vec::new();
    let mut previous_spans_by_project: HashMap<u64, (Date, Date)> = HashMap::new();
    for version in milestones.iter().filter(|milestone| milestone.source == MilestoneSource::Version) {
        let start_date = match previous_spans_by_project.get(&version.project_id) {
            Some(&(start, end)) if end == version.date => start,
            Some(&(_, end)) => add_days(end, 1),
            None => add_days(version.date, 1 - DEFAULT_SPRINT_DAYS),
        };
        previous_spans_by_project.insert(version.project_id, (start_date, version.date));
        if version.date >= first_date && start_date <= last_date {
            sprints.push(Sprint { version, start_date });
        }
    }
    sprints
}

impl Sprint<'_> {
    pub fn is_running(&self, today: Date) -> bool {
        self.version.date >= today
    }

    pub fn compute_velocity(
        &self,
        intervals: &[TaskInterval],
        measure: TrendMeasure,
        today: Date,
    ) -> SprintVelocity {
        let mut velocity = SprintVelocity::default();
        for task_intervals in intervals.chunk_by(|left, right| left.task.id == right.task.id) {
            let mut version_intervals = task_intervals
                .iter()
                .filter(|interval| interval.task.rollup.version_id == Some(self.version.id));
            let last_interval = version_intervals.clone().rfind(|interval| {
                interval.valid_from <= self.version.date && interval.valid_until > self.start_date
            });
            let Some(TaskInterval { task, .. }) = last_interval else { continue };
            let size = measure.measure_task(task).unwrap_or(0.0);
            if task.state == TaskState::Dropped {
                velocity.dropped += size;
                continue;
            }
            velocity.committed += size;
            let is_still_in_version = version_intervals.any(|interval| interval.valid_until == Date::MAX);
            if task.state == TaskState::Done {
                velocity.completed += size;
            } else if !self.is_running(today) || !is_still_in_version {
                velocity.carried_over += size;
            }
        }
        velocity
    }
}

/// Returns, by open status id, the calendar days that an issue spent in it each time that it left it in the
/// period.
/// Each list is in ascending order.
pub fn compute_status_durations(
    history: &PlanHistory,
    intervals: &[TaskInterval],
    (first_date, last_date): (Date, Date),
) -> BTreeMap<u64, Vec<f64>> {
    let issue_ids: HashSet<u64> = intervals.iter().map(|interval| interval.task.id).collect();
    let mut durations_by_status: BTreeMap<u64, Vec<f64>> = BTreeMap::new();
    for issue_history in issue_ids.iter().filter_map(|id| history.issue_histories.get(id)) {
        let mut entered_at = issue_history.created_at;
        for change in &issue_history.status_changes {
            if change.old_state == TaskState::Open && (first_date..=last_date).contains(&change.date) {
                let seconds = change.changed_at.duration_since(entered_at).as_secs_f64().max(0.0);
                durations_by_status.entry(change.old_status_id).or_default().push(seconds / SECONDS_PER_DAY);
            }
            entered_at = change.changed_at;
        }
    }
    for durations in durations_by_status.values_mut() {
        durations.sort_indirectly_by(f64::total_cmp);
    }
    durations_by_status
}
