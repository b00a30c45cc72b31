//! Computes the slack and the critical path from the planned dates.

use jiff::civil::Date;

use super::events::{DependencyEdge, EdgeKind, get_finish_event, get_task_index, is_finish_event};
use super::{DependencyGraph, TaskRole};

pub struct SlackAnalysis {
    pub slack_days: Vec<Option<i64>>,
    /// Task indexes in chronological order.
    pub critical_path: Vec<usize>,
}

impl SlackAnalysis {
    pub fn from_graph(graph: &DependencyGraph) -> Self {
        let solver = CriticalPathSolver::new(graph);
        Self { slack_days: solver.compute_total_slack(), critical_path: solver.find_critical_path() }
    }
}

struct CriticalPathSolver<'a> {
    graph: &'a DependencyGraph<'a>,
    early_dates: Vec<Option<Date>>,
    /// For each open task that is not external, the workdays from its finish to the latest finish.
    days_to_project_finish: Vec<Option<i64>>,
}

impl<'a> CriticalPathSolver<'a> {
    fn new(graph: &'a DependencyGraph<'a>) -> Self {
        let early_dates = graph.compute_early_dates();
        let mut finish_days = vec![None; graph.roles.len()];
        for (index, task) in graph.plan.tasks.iter().enumerate() {
            if graph.roles[index].is_open() && !task.is_external {
                let event = get_finish_event(index);
                finish_days[index] =
                    early_dates[event].map(|date| graph.get_event_workday_index(event, date));
            }
        }
        let project_finish = finish_days.iter().flatten().copied().max();
        let days_to_project_finish =
            finish_days.into_iter().map(|day| Some(project_finish? - day?)).collect();
        Self { graph, early_dates, days_to_project_finish }
    }

    /// Returns the workdays by which the source of `edge` can be delayed without delaying its target.
    fn compute_edge_slack(&self, edge: &DependencyEdge) -> Option<i64> {
        let earliest_allowed =
            self.graph.compute_earliest_target_date(edge, self.early_dates[edge.source_event]?)?;
        let target_date = self.early_dates[edge.target_event]?;
        Some(
            self.graph.get_event_workday_index(edge.target_event, target_date)
                - self.graph.get_event_workday_index(edge.target_event, earliest_allowed),
        )
    }

    fn compute_total_slack(&self) -> Vec<Option<i64>> {
        let mut event_slack: Vec<Option<i64>> = vec![None; self.early_dates.len()];
        for (index, &days) in self.days_to_project_finish.iter().enumerate() {
            event_slack[get_finish_event(index)] = days;
        }
        for edge in self.graph.iter_edges_backward() {
            if let Some(edge_slack) = self.compute_edge_slack(edge)
                && let Some(target_slack) = event_slack[edge.target_event]
            {
                let source_slack = event_slack[edge.source_event].get_or_insert(i64::MAX);
                *source_slack = (edge_slack + target_slack).min(*source_slack);
            }
        }
        let roles = self.graph.roles.iter().enumerate();
        roles
            .map(|(index, role)| if role.is_open() { event_slack[get_finish_event(index)] } else { None })
            .collect()
    }

    fn find_critical_path(&self) -> Vec<usize> {
        let task_count = self.days_to_project_finish.len();
        // For each event, the task with the lowest id among those that determine its date.
        let mut driving_tasks = vec![None; self.early_dates.len()];
        // For each event, the task that represents it on the path.
        let mut representative_tasks = vec![None; self.early_dates.len()];
        for &event in &self.graph.topological_order {
            let index = get_task_index(event);
            let mut tight_edges =
                self.graph.iter_incoming_edges(event).filter(|edge| self.compute_edge_slack(edge) == Some(0));
            driving_tasks[event] =
                tight_edges.clone().filter_map(|edge| representative_tasks[edge.source_event]).min();
            // The path omits closed tasks, and parents whose finish is determined by a subtask.
            let represents_itself = is_finish_event(event)
                && self.graph.roles[index] == TaskRole::Active
                && tight_edges.all(|edge| edge.kind != EdgeKind::SubtaskFinish);
            representative_tasks[event] = if represents_itself { Some(index) } else { driving_tasks[event] };
        }
        let last_index = (0..task_count)
            .filter(|&index| self.days_to_project_finish[index] == Some(0))
            .filter_map(|index| representative_tasks[get_finish_event(index)])
            .min();
        let mut path: Vec<usize> =
            std::iter::successors(last_index, |&index| driving_tasks[get_finish_event(index)])
                .take(task_count)
                .collect();
        path.reverse();
        path
    }
}
