//! Forecasts the finish of each open task from today's date, its relations and its assignee's capacity.
//!
//! Each user's tasks are booked earliest deadline first, and later tasks backfill the gaps.
//! A feasible plan is therefore forecast to finish on its planned dates.

use std::collections::HashMap;

use jiff::civil::Date;

use super::events::{EdgeKind, get_finish_event, get_start_event, get_task_index, is_finish_event};
use super::graph::sort_topologically_by_priority;
use super::{DependencyGraph, TaskRole};
use crate::planning::Task;
use crate::planning::calendar::bookings::Bookings;
use crate::util::dates::add_days;
use crate::util::sort::IndirectSort;

pub struct PlanForecast {
    /// By task index. Set for each open task that has dates.
    pub finishes: Vec<Option<ForecastFinish>>,
    /// By task index, for estimated, undated tasks in a dated version. They are booked after all dated tasks.
    pub earliest_undated_finishes: HashMap<usize, Date>,
    /// By task index: whether the task transitively depends on an open, undated task.
    pub is_uncertain: Vec<bool>,
}

/// For equal dates, the value with `LimitingFactor::Relations` is the greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ForecastFinish {
    pub date: Date,
    pub limiting_factor: LimitingFactor,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LimitingFactor {
    /// The capacity of the assignee of the task with this index.
    AssigneeCapacity(usize),
    Relations,
}

impl PlanForecast {
    /// `version_dates` provides the deadline of a task without a due date.
    pub fn compute_forecast(graph: &DependencyGraph, version_dates: &HashMap<u64, Date>) -> Self {
        let mut simulation = ForecastSimulation {
            graph,
            bookings: Bookings::new(&graph.plan.team),
            event_times: vec![None; graph.event_graph.event_count],
        };
        let deadlines = compute_deadlines(graph, version_dates);
        for event in sort_topologically_by_priority(&graph.event_graph.list_event_pairs(), &deadlines) {
            simulation.simulate_event(event);
        }
        let mut finishes = vec![None; graph.roles.len()];
        for (index, role) in graph.roles.iter().enumerate() {
            if role.is_open() {
                finishes[index] = simulation.event_times[get_finish_event(index)];
            }
        }
        Self {
            finishes,
            earliest_undated_finishes: simulation.book_undated_tasks(version_dates),
            is_uncertain: compute_uncertainty_flags(graph),
        }
    }
}

fn get_version_date(task: &Task, version_dates: &HashMap<u64, Date>) -> Option<Date> {
    version_dates.get(&task.rollup.version_id?).copied()
}

/// Returns, for each event, the earliest due date among its task and the tasks that depend on it.
fn compute_deadlines(graph: &DependencyGraph, version_dates: &HashMap<u64, Date>) -> Vec<Date> {
    let mut deadlines = vec![Date::MAX; graph.event_graph.event_count];
    for (index, task) in graph.plan.tasks.iter().enumerate() {
        if task.is_open()
            && let Some(deadline) = task.rollup.due_date.or_else(|| get_version_date(task, version_dates))
        {
            deadlines[get_start_event(index)] = deadline;
            deadlines[get_finish_event(index)] = deadline;
        }
    }
    for edge in graph.iter_edges_backward() {
        deadlines[edge.source_event] = deadlines[edge.source_event].min(deadlines[edge.target_event]);
    }
    deadlines
}

fn compute_uncertainty_flags(graph: &DependencyGraph) -> Vec<bool> {
    let mut is_uncertain = vec![false; graph.event_graph.event_count];
    for &event in &graph.topological_order {
        let task = &graph.plan.tasks[get_task_index(event)];
        is_uncertain[event] = (task.is_open() && has_undated_dependency(graph, task))
            || graph.iter_incoming_edges(event).any(|edge| is_uncertain[edge.source_event]);
    }
    (0..graph.roles.len()).map(|index| is_uncertain[get_finish_event(index)]).collect()
}

fn has_undated_dependency(graph: &DependencyGraph, task: &Task) -> bool {
    let dependency_ids = graph.plan.list_open_dependency_ids(task.id).into_iter();
    dependency_ids
        .filter_map(|id| graph.plan.find_task_index(id))
        .any(|index| graph.roles[index] == TaskRole::Undated)
}

struct ForecastSimulation<'a> {
    graph: &'a DependencyGraph<'a>,
    bookings: Bookings<'a>,
    /// For a start event, only the lower bound that its incoming edges impose.
    event_times: Vec<Option<ForecastFinish>>,
}

impl ForecastSimulation<'_> {
    /// Sets `event_times[event]`. All predecessors of `event` must have been simulated.
    fn simulate_event(&mut self, event: usize) {
        let mut event_time = None;
        for edge in self.graph.iter_incoming_edges(event) {
            if edge.kind != EdgeKind::Duration
                && let Some(source_time) = self.event_times[edge.source_event]
                && let Some(date) = self.graph.compute_earliest_target_date(edge, source_time.date)
            {
                event_time = event_time.max(Some(ForecastFinish { date, ..source_time }));
            }
        }
        if is_finish_event(event) {
            event_time = event_time.max(self.book_task_and_compute_finish(get_task_index(event)));
        }
        self.event_times[event] = event_time;
    }

    /// Returns the finish of the task's direct work, ignoring its blockers and subtasks.
    fn book_task_and_compute_finish(&mut self, index: usize) -> Option<ForecastFinish> {
        let plan = self.graph.plan;
        let task = &plan.tasks[index];
        let earliest_start = self.event_times[get_start_event(index)];
        let finish_by_dates = match self.graph.roles[index] {
            TaskRole::Undated => return None,
            // It has zero duration, so its successors can start on its earliest start date.
            TaskRole::Finished => {
                return earliest_start
                    .map(|start| ForecastFinish { date: add_days(start.date, -1), ..start });
            }
            TaskRole::Summary => None,
            TaskRole::Active => {
                let finish_by_relations = earliest_start.and_then(|start| {
                    let date = self.compute_unconstrained_finish(task, Some(start.date))?;
                    Some(ForecastFinish { date, ..start })
                });
                self.compute_finish_from_planned_start(index).max(finish_by_relations)
            }
        };
        let mut start_date = plan.today.max(task.rollup.start_date.unwrap_or(plan.today));
        if let Some(start) = earliest_start {
            start_date = start_date.max(start.date);
        }
        let finish_by_capacity = self
            .book_remaining_hours(task, start_date)
            .map(|date| ForecastFinish { date, limiting_factor: LimitingFactor::AssigneeCapacity(index) });
        finish_by_dates.max(finish_by_capacity)
    }

    fn compute_finish_from_planned_start(&self, index: usize) -> Option<ForecastFinish> {
        let plan = self.graph.plan;
        let task = &plan.tasks[index];
        let (_, due) = task.get_span()?;
        let date = self.compute_unconstrained_finish(task, None)?;
        let user_calendar = &plan.team.get_availability(task.get_assignee_id()).calendar;
        let is_delayed_by_leave = date > due
            && user_calendar.count_workdays(plan.today, date)
                < plan.get_calendar().count_workdays(plan.today, date);
        let limiting_factor = if is_delayed_by_leave && task.estimated_hours.is_none() {
            LimitingFactor::AssigneeCapacity(index)
        } else {
            LimitingFactor::Relations
        };
        Some(ForecastFinish { date, limiting_factor })
    }

    /// Returns the finish date if the assignee had no other tasks. It is never before the due date.
    fn compute_unconstrained_finish(&self, task: &Task, earliest_allowed: Option<Date>) -> Option<Date> {
        let today = self.graph.plan.today;
        let company_calendar = self.graph.plan.get_calendar();
        let availability = self.graph.plan.team.get_availability(task.get_assignee_id());
        let (planned_start, due) = task.get_span()?;
        let start = self.graph.compute_constrained_start(planned_start, earliest_allowed);
        // `Bookings` accounts for leave if the task has an estimate.
        // Otherwise the duration must account for it.
        let calendar = if task.estimated_hours.is_some() { company_calendar } else { &availability.calendar };
        let duration_days = match availability.planned_calendar.count_workdays(planned_start, due) {
            user_days @ 1.. if task.estimated_hours.is_none() => user_days,
            _ => company_calendar.count_workdays(planned_start, due),
        };
        let is_on_non_working_day = duration_days == 0 && start == planned_start && today <= due;
        let is_determined_by_subtasks = task.rollup.has_open_dated_subtask && start == planned_start;
        if task.rollup.done_fraction >= 1.0 || is_on_non_working_day || is_determined_by_subtasks {
            return Some(due);
        }
        let mut remaining_days = task.compute_remaining_days(duration_days.max(1));
        // A started task needs only its remaining hours, regardless of its planned duration.
        if let Some(hours) = task.get_remaining_hours()
            && planned_start < today
            && start <= company_calendar.compute_finish_date(today, 1)
        {
            remaining_days = remaining_days.min(availability.convert_hours_to_workdays(hours));
        }
        Some(calendar.compute_finish_date(start.max(today), remaining_days).max(due))
    }

    /// Books the open, undated tasks in the order of their version dates.
    /// Returns the finish dates by task index.
    fn book_undated_tasks(&mut self, version_dates: &HashMap<u64, Date>) -> HashMap<usize, Date> {
        let plan = self.graph.plan;
        let mut undated_tasks: Vec<(Date, usize)> = (0..plan.tasks.len())
            .filter(|&index| self.graph.roles[index] == TaskRole::Undated && plan.tasks[index].is_open())
            .filter_map(|index| Some((get_version_date(&plan.tasks[index], version_dates)?, index)))
            .collect();
        undated_tasks.sort_indirectly();
        undated_tasks
            .into_iter()
            .filter_map(|(_, index)| {
                Some((index, self.book_remaining_hours(&plan.tasks[index], plan.today)?))
            })
            .collect()
    }

    fn book_remaining_hours(&mut self, task: &Task, start_date: Date) -> Option<Date> {
        self.bookings.book_hours(task.get_assignee_id()?, start_date, task.get_remaining_hours()?)
    }
}
