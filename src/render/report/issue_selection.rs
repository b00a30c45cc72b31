//! Selects the bounded set of issues that the report lists individually.

use std::collections::{BTreeSet, HashSet};

use crate::planning::Task;
use crate::planning::analysis::PlanAnalysis;
use crate::planning::disclosure::DisclosurePolicy;
use crate::planning::history::baseline::BaselineComparison;
use crate::util::dates::count_days_between;
use crate::util::sort::IndirectSort;

pub const MAX_LIST_ROWS: usize = 6;
const MAX_GANTT_BARS: usize = 28;
/// Prevents a long critical path from using all of `MAX_GANTT_BARS`.
const MAX_CRITICAL_BARS: usize = 14;

pub struct ReportIssueSelection<'a> {
    /// Sorted by span.
    pub gantt_tasks: Vec<&'a Task>,
    pub dated_count: usize,
    pub overdue_tasks: Vec<(&'a Task, i64)>,
}

impl<'a> ReportIssueSelection<'a> {
    /// Selects the critical path first, then slipped and overdue tasks, then the open tasks that start
    /// nearest today.
    pub fn new(
        analysis: &PlanAnalysis<'a>,
        baseline: &BaselineComparison<'a>,
        disclosure: &DisclosurePolicy,
    ) -> Self {
        let today = analysis.get_plan().today;
        let mut overdue_tasks = analysis.selection.list_overdue_tasks();
        overdue_tasks.retain(|(task, _)| task.has_direct_work());
        let mut dated_tasks: Vec<&Task> =
            analysis.selection.iter_work_items().filter(|task| task.get_span().is_some()).collect();
        let dated_count = dated_tasks.len();
        dated_tasks.sort_indirectly_by_key(|task| {
            (!task.is_open(), task.get_span().map(|(start, _)| count_days_between(today, start).abs()))
        });
        let mut seen_ids = HashSet::new();
        let mut gantt_tasks: Vec<&Task> = analysis
            .get_critical_path()
            .into_iter()
            .take(MAX_CRITICAL_BARS)
            .chain(baseline.slipped.iter().take(MAX_LIST_ROWS).map(|slip| slip.task))
            .chain(overdue_tasks.iter().take(MAX_LIST_ROWS).map(|(task, _)| *task))
            .chain(dated_tasks)
            .filter(|task| disclosure.can_disclose_issue(task))
            .filter(|task| task.get_span().is_some() && !task.is_external && seen_ids.insert(task.id))
            .take(MAX_GANTT_BARS)
            .collect();
        gantt_tasks.sort_indirectly_by_key(|task| (task.get_span(), task.id));
        Self { gantt_tasks, dated_count, overdue_tasks }
    }

    /// Returns the ids of all issues that the report lists, in ascending order.
    pub fn list_issue_ids(&self, baseline: &BaselineComparison) -> Vec<u64> {
        let mut ids: BTreeSet<u64> = self.gantt_tasks.iter().map(|task| task.id).collect();
        for tasks in [
            &baseline.finished,
            &baseline.added,
            &baseline.dropped,
            &baseline.moved_out,
            &baseline.reopened,
            &baseline.due_date_removed,
        ] {
            ids.extend(tasks.iter().take(MAX_LIST_ROWS).map(|task| task.id));
        }
        ids.extend(baseline.slipped.iter().take(MAX_LIST_ROWS).map(|slip| slip.task.id));
        ids.extend(self.overdue_tasks.iter().take(MAX_LIST_ROWS).map(|(task, _)| task.id));
        Vec::from_iter(ids)
    }
}
