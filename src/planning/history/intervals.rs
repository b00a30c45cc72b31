//! Splits the history of each task into intervals in which its state is constant.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::civil::Date;

use super::model::PlanHistory;
use crate::planning::model::rollup::is_date_typo;
use crate::planning::selection::{TaskFilter, TaskSelection};
use crate::planning::{Plan, Task, graph};
use crate::util::sort::IndirectSort;

/// `task` is the state at the end of each date in `valid_from..valid_until`.
pub struct TaskInterval {
    pub task: Task,
    pub valid_from: Date,
    pub valid_until: Date,
}

impl TaskInterval {
    /// For callers that need no history.
    pub fn build_unbounded_interval(task: &Task) -> Self {
        Self { task: task.clone(), valid_from: Date::MIN, valid_until: Date::MAX }
    }

    pub fn contains_date(&self, date: Date) -> bool {
        self.valid_from <= date && date < self.valid_until
    }
}

/// Tasks that were in the same issue tree at any time.
#[derive(Default)]
struct TaskTree<'a> {
    tasks: Vec<&'a Task>,
    change_dates: BTreeSet<Date>,
}

impl PlanHistory {
    /// Returns the intervals of the work items that match `filter`, including dropped ones, sorted by id and
    /// date.
    /// An interval that reaches either end of the period is unbounded on that side.
    pub fn build_task_intervals(
        &self,
        current_plan: &Plan,
        filter: TaskFilter,
        (first_date, last_date): (Date, Date),
    ) -> Vec<TaskInterval> {
        let mut intervals: Vec<TaskInterval> = Vec::new();
        for tree in self.group_tasks_by_tree(current_plan, first_date, last_date) {
            let mut open_indexes_by_id: HashMap<u64, usize> = HashMap::new();
            for date in std::iter::once(first_date).chain(tree.change_dates) {
                let plan =
                    self.reconstruct_plan_without_relations(current_plan, tree.tasks.iter().copied(), date);
                let selection = TaskSelection::new(&plan, filter);
                let dropped_tasks =
                    selection.dropped_tasks.iter().copied().filter(|task| task.has_direct_work());
                let mut previous_indexes_by_id = std::mem::take(&mut open_indexes_by_id);
                for task in selection.iter_work_items().chain(dropped_tasks) {
                    if let Some(&index) = previous_indexes_by_id.get(&task.id)
                        && intervals[index].task == *task
                    {
                        previous_indexes_by_id.remove(&task.id);
                        open_indexes_by_id.insert(task.id, index);
                    } else {
                        open_indexes_by_id.insert(task.id, intervals.len());
                        let valid_from = if date == first_date { Date::MIN } else { date };
                        intervals.push(TaskInterval {
                            task: task.clone(),
                            valid_from,
                            valid_until: Date::MAX,
                        });
                    }
                }
                for index in previous_indexes_by_id.into_values() {
                    intervals[index].valid_until = date;
                }
            }
        }
        intervals.sort_indirectly_by_key(|interval| (interval.task.id, interval.valid_from));
        intervals
    }

    /// Grouping lets each change recompute only its tree instead of the entire plan.
    fn group_tasks_by_tree<'a>(
        &self,
        current_plan: &'a Plan,
        first_date: Date,
        last_date: Date,
    ) -> Vec<TaskTree<'a>> {
        let mut edges = Vec::new();
        for (index, task) in current_plan.tasks.iter().enumerate() {
            for parent_id in self.iter_task_states(task).filter_map(|state| state.parent_id) {
                if let Some(parent_index) = current_plan.find_task_index(parent_id) {
                    edges.extend([(parent_index, index), (index, parent_index)]);
                }
            }
        }
        let (_, component_ids) = graph::sort_into_components(current_plan.tasks.len(), &edges);
        let mut trees: BTreeMap<usize, TaskTree> = BTreeMap::new();
        for (task, component_id) in current_plan.tasks.iter().zip(component_ids) {
            let mut change_dates =
                self.find_typo_reclassification_dates(task, first_date, current_plan.today);
            if let Some(issue_history) = self.issue_histories.get(&task.id) {
                change_dates.extend(issue_history.previous_states.iter().map(|(date, _)| *date));
                change_dates.extend([issue_history.created_date, issue_history.updated_date]);
            }
            let tree = trees.entry(component_id).or_default();
            tree.tasks.push(task);
            tree.change_dates
                .extend(change_dates.into_iter().filter(|&date| first_date < date && date <= last_date));
        }
        trees.into_values().collect()
    }

    /// Yields the previous states of `task`, then `task`.
    fn iter_task_states<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Task> {
        let previous_states = self
            .issue_histories
            .get(&task.id)
            .into_iter()
            .flat_map(|issue_history| &issue_history.previous_states);
        previous_states.filter_map(|(_, state)| state.as_ref()).chain([task])
    }

    /// `is_date_typo` depends on the year.
    /// Returns each 1 January on which its result changes for a date of `task`.
    fn find_typo_reclassification_dates(&self, task: &Task, first_date: Date, last_date: Date) -> Vec<Date> {
        let mut boundaries = Vec::new();
        for date in self.iter_task_states(task).flat_map(|state| [state.start_date, state.due_date]).flatten()
        {
            for year in first_date.year()..last_date.year() {
                let next_year_start = jiff::civil::date(year + 1, 1, 1);
                if is_date_typo(date, jiff::civil::date(year, 1, 1)) != is_date_typo(date, next_year_start) {
                    boundaries.push(next_year_start);
                }
            }
        }
        boundaries
    }
}
