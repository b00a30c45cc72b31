//! How Redmine determines the dates of a parent issue.

use jiff::civil::Date;

use super::plan::Plan;
use super::task::{HierarchyKind, Task};

/// Redmine's setting for the dates of parent issues. The API does not expose it.
#[derive(Clone, Copy, PartialEq)]
pub enum ParentDateMode {
    Derived,
    Independent,
}

impl Plan {
    /// Whether a parent's dates fail to cover those of its subtasks.
    /// A wider range is no proof, because the parent may have a subtask that the current user cannot see.
    pub fn has_provably_independent_parents(&self) -> bool {
        self.tasks.iter().filter(|task| !task.is_leaf()).any(|parent| {
            let (derived_start, derived_due) = derive_parent_dates(self.iter_subtasks(parent.id));
            let starts_later =
                derived_start.is_some_and(|date| parent.start_date.is_none_or(|start| start > date));
            starts_later || parent.due_date < derived_due
        })
    }

    pub fn infer_parent_date_mode(&self) -> ParentDateMode {
        if self.tasks.iter().any(|task| task.rollup.hierarchy_kind == HierarchyKind::IndependentParent) {
            ParentDateMode::Independent
        } else {
            ParentDateMode::Derived
        }
    }
}

/// Returns the start date and due date of the parent of `subtasks` under `ParentDateMode::Derived`.
pub fn derive_parent_dates<'a>(
    subtasks: impl Iterator<Item = &'a Task> + Clone,
) -> (Option<Date>, Option<Date>) {
    let start = subtasks.clone().filter_map(|task| task.start_date).min();
    let due = subtasks.filter_map(|task| task.due_date).max();
    if due.is_some() && due < start { (due, start) } else { (start, due) }
}
