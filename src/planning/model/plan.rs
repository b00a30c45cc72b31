//! `Plan` and its lookups. The public constructor, `Plan::new`, is in `rollup`.

use std::collections::HashSet;

use jiff::civil::Date;

use super::task::{Task, TaskRelation};
use crate::planning::{Calendar, Team};
use crate::util::ancestors::iter_ancestors;
use crate::util::sort::IndirectSort;

/// The tasks, relations and team as of the date `today`.
#[derive(Clone)]
pub struct Plan {
    /// Sorted by id.
    pub tasks: Vec<Task>,
    /// Sorted by successor id.
    pub relations: Vec<TaskRelation>,
    pub team: Team,
    pub today: Date,
    /// Sorted pairs of a parent id and a subtask index.
    parent_child_pairs: Vec<(u64, usize)>,
}

impl Plan {
    /// Sorts and indexes `tasks` and `relations`. Does not compute `Task::rollup`.
    pub(super) fn build_indexed_plan(
        mut tasks: Vec<Task>,
        mut relations: Vec<TaskRelation>,
        team: Team,
        today: Date,
    ) -> Self {
        tasks.sort_indirectly_by_key(|task| task.id);
        relations.sort_indirectly();
        relations.dedup();
        let mut parent_child_pairs: Vec<(u64, usize)> =
            tasks.iter().enumerate().filter_map(|(index, task)| Some((task.parent_id?, index))).collect();
        parent_child_pairs.sort_indirectly();
        Self { tasks, relations, team, today, parent_child_pairs }
    }

    pub fn get_calendar(&self) -> &Calendar {
        self.team.get_calendar()
    }

    pub fn find_task_index(&self, id: u64) -> Option<usize> {
        self.tasks.binary_search_by_key(&id, |task| task.id).ok()
    }

    pub fn get_task(&self, id: u64) -> Option<&Task> {
        Some(&self.tasks[self.find_task_index(id)?])
    }

    pub fn get_parent(&self, task: &Task) -> Option<&Task> {
        self.get_task(task.parent_id?)
    }

    pub(in crate::planning) fn find_parent_index(&self, index: usize) -> Option<usize> {
        self.find_task_index(self.tasks[index].parent_id?)
    }

    /// Yields the indexes of the direct subtasks of issue `id`.
    pub fn iter_subtask_indexes(&self, id: u64) -> impl Iterator<Item = usize> + Clone {
        let offset = self.parent_child_pairs.partition_point(|&(parent_id, _)| parent_id < id);
        self.parent_child_pairs[offset..]
            .iter()
            .take_while(move |&&(parent_id, _)| parent_id == id)
            .map(|&(_, index)| index)
    }

    /// Yields the direct subtasks of issue `id`.
    pub(in crate::planning) fn iter_subtasks(&self, id: u64) -> impl Iterator<Item = &Task> + Clone {
        self.iter_subtask_indexes(id).map(|index| &self.tasks[index])
    }

    /// Yields `task`, its parent, and so on up to the root.
    pub fn iter_ancestors<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Task> {
        iter_ancestors(task, self.tasks.len(), |task| self.get_parent(task))
    }

    /// Appends the descendants of `indexes`, without duplicates. Each appended index follows its parent.
    pub fn expand_to_descendants(&self, mut indexes: Vec<usize>) -> Vec<usize> {
        let mut seen_indexes: HashSet<usize> = indexes.iter().copied().collect();
        let mut cursor = 0;
        while let Some(&index) = indexes.get(cursor) {
            let subtask_indexes = self.iter_subtask_indexes(self.tasks[index].id);
            indexes.extend(subtask_indexes.filter(|&subtask_index| seen_indexes.insert(subtask_index)));
            cursor += 1;
        }
        indexes
    }

    /// Yields the indexes of the leaves in the subtree whose root is `index`.
    pub(in crate::planning) fn iter_leaf_indexes(&self, index: usize) -> impl Iterator<Item = usize> + Clone {
        self.expand_to_descendants(vec![index]).into_iter().filter(|&index| self.tasks[index].is_leaf())
    }

    pub fn list_indexes_top_down(&self) -> Vec<usize> {
        let root_indexes = (0..self.tasks.len()).filter(|&index| self.find_parent_index(index).is_none());
        self.expand_to_descendants(root_indexes.collect())
    }

    pub fn iter_incoming_relations(&self, id: u64) -> impl Iterator<Item = &TaskRelation> {
        let offset = self.relations.partition_point(|relation| relation.successor_id < id);
        self.relations[offset..].iter().take_while(move |relation| relation.successor_id == id)
    }

    /// Whether `task` or one of its ancestors has an incoming relation.
    pub(in crate::planning) fn has_dependencies(&self, task: &Task) -> bool {
        self.iter_ancestors(task).any(|ancestor| self.iter_incoming_relations(ancestor.id).next().is_some())
    }

    /// Returns the ids of the open issues that precede or block issue `id`.
    pub fn list_open_dependency_ids(&self, id: u64) -> Vec<u64> {
        let mut ids = self.list_dependency_ids(id);
        ids.retain(|&dependency_id| self.get_task(dependency_id).is_some_and(Task::is_open));
        ids
    }

    /// Returns the ids of the issues that precede or block issue `id`.
    pub fn list_dependency_ids(&self, id: u64) -> Vec<u64> {
        self.iter_incoming_relations(id).map(|relation| relation.predecessor_id).collect()
    }
}
