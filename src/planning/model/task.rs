//! The planning representation of an issue and of a relation.

use jiff::civil::Date;

#[derive(Clone, Default, PartialEq, Debug)]
pub struct Task {
    pub id: u64,
    pub subject: String,
    pub project_id: u64,
    pub tracker_id: u64,
    pub status_id: u64,
    pub priority_id: u64,
    pub parent_id: Option<u64>,
    pub version_id: Option<u64>,
    pub assignee: Option<(u64, String)>,
    /// The dates stored in Redmine. Metrics use the dates in `rollup`.
    pub start_date: Option<Date>,
    pub due_date: Option<Date>,
    /// In percent.
    pub done_ratio: u8,
    /// Excludes the estimates of subtasks.
    pub estimated_hours: Option<f64>,
    /// The value of the numeric custom field that a trend measures, if any.
    pub points: Option<f64>,
    /// `None` if the current user may not view time entries.
    pub spent_hours: Option<f64>,
    pub state: TaskState,
    /// The issue is in another project, and was loaded only because an issue or version depends on it.
    pub is_external: bool,
    /// Computed by `Plan::new`.
    pub rollup: Rollup,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum TaskState {
    #[default]
    Open,
    Done,
    /// Closed without being completed.
    Dropped,
}

/// Values derived from a task's ancestors and subtasks. Dropped subtasks and mistyped dates are excluded.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rollup {
    pub hierarchy_kind: HierarchyKind,
    pub start_date: Option<Date>,
    pub due_date: Option<Date>,
    /// The first and last date of the work, inclusive.
    pub span: Option<(Date, Date)>,
    /// The completed fraction of `Task::estimated_hours`, from 0 to 1.
    pub done_fraction: f64,
    pub has_independent_percent: bool,
    /// The version of the task, or else of its nearest ancestor that has one.
    pub version_id: Option<u64>,
    pub has_open_dated_subtask: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum HierarchyKind {
    #[default]
    Leaf,
    /// A parent whose dates are derived from its subtasks, which is Redmine's default.
    Summary,
    IndependentParent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TaskRelationKind {
    /// Finish-to-start, with a delay in workdays.
    Precedes(i32),
    /// Finish-to-finish.
    Blocks,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TaskRelation {
    pub successor_id: u64,
    pub predecessor_id: u64,
    pub kind: TaskRelationKind,
}

impl Task {
    pub fn is_open(&self) -> bool {
        self.state == TaskState::Open
    }

    pub fn is_leaf(&self) -> bool {
        self.rollup.hierarchy_kind == HierarchyKind::Leaf
    }

    pub fn get_span(&self) -> Option<(Date, Date)> {
        self.rollup.span
    }

    /// Returns the span only if the task has a due date. Without one, no work is due by any date.
    pub fn get_span_with_due_date(&self) -> Option<(Date, Date)> {
        if self.rollup.due_date.is_some() { self.get_span() } else { None }
    }

    pub fn get_assignee_id(&self) -> Option<u64> {
        self.assignee.as_ref().map(|(id, _)| *id)
    }

    pub fn get_assignee_name(&self) -> Option<&str> {
        self.assignee.as_ref().map(|(_, name)| name.as_str())
    }

    /// A leaf reports `done_ratio`, even if it is closed. A parent's value is rounded down, as in Redmine.
    pub fn get_percent_done(&self) -> u8 {
        if self.is_leaf() {
            self.done_ratio
        } else {
            (self.rollup.done_fraction * 100.0 + 1e-9).floor() as u8
        }
    }

    pub fn get_remaining_hours(&self) -> Option<f64> {
        self.estimated_hours.map(|hours| hours * (1.0 - self.rollup.done_fraction))
    }

    /// Scales `total_days` by the unfinished fraction of the task, rounding up.
    pub(in crate::planning) fn compute_remaining_days(&self, total_days: i64) -> i64 {
        (total_days as f64 * (1.0 - self.rollup.done_fraction) - 1e-9).ceil() as i64
    }

    /// Whether the task has work in addition to that of its subtasks.
    pub fn has_direct_work(&self) -> bool {
        self.is_leaf() || self.estimated_hours.is_some_and(|hours| hours > 0.0)
    }

    /// Whether the task is open and its dates, not those of its subtasks, define its duration.
    pub fn is_open_with_own_duration(&self) -> bool {
        let is_summary_only = self.rollup.hierarchy_kind == HierarchyKind::Summary
            && (self.rollup.has_open_dated_subtask || !self.has_direct_work());
        self.is_open() && self.get_span().is_some() && !is_summary_only
    }

    /// Whether the stored start date or due date differs from that of `other`.
    pub(in crate::planning) fn has_different_dates(&self, other: &Self) -> bool {
        self.start_date != other.start_date || self.due_date != other.due_date
    }
}

/// Returns the smallest inclusive date range that contains both `left` and `right`.
pub fn merge_spans(left: (Date, Date), right: (Date, Date)) -> (Date, Date) {
    (left.0.min(right.0), left.1.max(right.1))
}
