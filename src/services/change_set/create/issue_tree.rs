//! Builds the change set that creates an issue, its subtasks and the relations among them.

use crate::config::Settings;
use crate::planning::graph;
use crate::redmine::attachments::LocalFile;
use crate::redmine::field_value::FieldValue;
use crate::redmine::fields::{self as field, FieldUpdates};
use crate::redmine::name_resolution::NameOrId;
use crate::redmine::{RedmineClient, issue_writes, issues, projects};
use crate::services::change_set::model::ChangeSet;
use crate::services::change_set::side_effects::{AffectedIssues, fetch_downstream_issues};
use crate::services::change_set::steps::{ChangeStep, NewIssue, NewRelation, RelationEndpoint};
use crate::services::change_set::successors::PendingSuccessors;
use crate::services::change_set::unresolved_fields::{UnresolvedFields, resolve_users};
use crate::services::change_set::validation_errors::ValidationErrors;
use crate::util::error::{Result, build_usage_error, build_validation_error};
use crate::util::parallel::run_concurrently;
use crate::util::sort::IndirectSort;

/// Identifies a relation step in error messages.
pub const RELATION_LABEL: &str = "a link";

pub struct IssueTree<'a> {
    pub project_id: u64,
    pub values: UnresolvedFields,
    /// If set, only the subtasks are created, and `values` are their defaults.
    pub existing_root_id: Option<u64>,
    /// A copy of a public issue is public, even if its tracker is private by default.
    pub is_copy: bool,
    pub watchers: &'a [NameOrId],
    pub files: Vec<LocalFile>,
    pub checklist: &'a [String],
    pub subtasks: Vec<SubtaskRequest>,
    /// In addition to `SubtaskRequest::predecessor_indexes`. The endpoints are step indexes.
    pub relations: Vec<NewRelation>,
}

pub struct SubtaskRequest {
    pub values: UnresolvedFields,
    /// The indexes of the subtasks that precede this one.
    pub predecessor_indexes: Vec<usize>,
    /// The index of the earlier subtask that is the parent. `None` for a direct child of the root.
    pub parent_index: Option<usize>,
}

impl IssueTree<'_> {
    /// The subtasks follow the step that creates the root issue, if there is one.
    pub fn get_first_subtask_step_index(&self) -> usize {
        usize::from(self.existing_root_id.is_none())
    }

    /// The steps create the root issue, then each subtask, then the relations.
    pub fn build_change_set<'s>(
        &'s self,
        redmine: RedmineClient,
        settings: &'s Settings,
    ) -> Result<ChangeSet<'s>> {
        let subtask_order = sort_subtasks_topologically(&self.subtasks)?;
        let ((project, root), watermark) = run_concurrently(
            || {
                run_concurrently(
                    || projects::require_writable_project(redmine, self.project_id, "issue_tracking"),
                    || self.resolve_and_validate_root_issue(redmine, settings),
                )
            },
            || issue_writes::fetch_latest_authored_issue_id(redmine, self.project_id),
        );
        project?;
        let (root, affected_issues) = root?;

        let mut validation_errors = ValidationErrors::default();
        let mut steps = Vec::new();
        for index in 0..self.subtasks.len() {
            let subtask =
                self.resolve_subtask(redmine, settings, index, &root.updates, &mut validation_errors);
            steps.push(ChangeStep::Create(subtask));
        }
        if self.existing_root_id.is_none() {
            steps.insert(0, ChangeStep::Create(root));
        }
        for index in subtask_order {
            steps.extend(self.build_predecessor_relations(index).map(ChangeStep::AddRelation));
        }
        steps.extend(self.relations.iter().cloned().map(ChangeStep::AddRelation));
        Ok(ChangeSet {
            steps,
            affected_issues,
            successors: PendingSuccessors::default(),
            validation_errors,
            settings,
            watermark: Some(watermark?),
            stops_on_failure: false,
        })
    }

    /// Also returns the existing issues that Redmine may reschedule because a subtask or predecessor changes.
    fn resolve_and_validate_root_issue(
        &self,
        redmine: RedmineClient,
        settings: &Settings,
    ) -> Result<(NewIssue<'_>, AffectedIssues)> {
        let parent_id = self.values.resolved.get_id(&field::PARENT);
        let (updates, parent) = run_concurrently(
            || resolve_new_issue_fields(redmine, settings, self.project_id, &self.values),
            || parent_id.map(|id| issues::fetch_issue(redmine, id, "relations")).transpose(),
        );
        let mut updates = updates?;
        let mut affected_issues = AffectedIssues::default();
        if let Some(parent) = parent? {
            updates.inherit_privacy(&parent);
            if self.existing_root_id.is_some()
                && !updates.has_field(&field::TRACKER)
                && parent.project.id == self.project_id
            {
                updates.set_value(&field::TRACKER, parent.tracker.clone());
            }
            if parent.is_closed() && !updates.has_field(&field::STATUS) {
                return Err(build_validation_error(format!(
                    "`parent_id` #{} is closed, so it cannot have an open subtask.",
                    parent.id
                )));
            }
            affected_issues = fetch_downstream_issues(redmine, &[&parent], &[])?;
        }
        let root = NewIssue {
            project: self.project_id,
            updates,
            watchers: resolve_users(redmine, self.watchers, self.project_id)?,
            files: &self.files,
            checklist: self.checklist,
            is_public_by_default: self.is_copy,
            ..NewIssue::default()
        };
        Ok((root, affected_issues))
    }

    fn resolve_subtask(
        &self,
        redmine: RedmineClient,
        settings: &Settings,
        index: usize,
        root_updates: &FieldUpdates,
        validation_errors: &mut ValidationErrors,
    ) -> NewIssue<'_> {
        let subtask = &self.subtasks[index];
        let label = format!("children[{index}]");
        let values = match self.existing_root_id {
            Some(_) => &self.values.merge_overrides(subtask.values.clone()),
            None => &subtask.values,
        };
        let updates = resolve_new_issue_fields(redmine, settings, self.project_id, values);
        let mut updates = validation_errors.collect_error(&label, updates).unwrap_or_default();
        // Inherited now, so that the values are validated before the root issue is created.
        for field in [&field::TRACKER, &field::IS_PRIVATE] {
            if !updates.has_field(field) && root_updates.get_value(field) != Some(&false.into()) {
                updates.set_optional_value(field, root_updates.get_value(field).cloned());
            }
        }
        let first_step_index = self.get_first_subtask_step_index();
        let parent_step_index = match subtask.parent_index {
            Some(parent_index) => Some(first_step_index + parent_index),
            None => first_step_index.checked_sub(1),
        };
        NewIssue {
            is_public_by_default: self.is_copy,
            ..NewIssue::new(label, self.project_id, updates, parent_step_index)
        }
    }

    fn build_predecessor_relations(&self, index: usize) -> impl Iterator<Item = NewRelation> {
        let first_step_index = self.get_first_subtask_step_index();
        let mut predecessor_indexes = self.subtasks[index].predecessor_indexes.clone();
        predecessor_indexes.sort_indirectly();
        predecessor_indexes.dedup();
        predecessor_indexes.into_iter().map(move |predecessor_index| NewRelation {
            label: RELATION_LABEL.into(),
            project: self.project_id,
            relation_type: "precedes",
            from: RelationEndpoint::Step(first_step_index + predecessor_index),
            to: RelationEndpoint::Step(first_step_index + index),
            delay: None,
        })
    }
}

fn resolve_new_issue_fields(
    redmine: RedmineClient,
    settings: &Settings,
    project_id: u64,
    values: &UnresolvedFields,
) -> Result<FieldUpdates> {
    let mut updates = values.resolve_fields(redmine, project_id, None)?;
    let start_date = updates.get_value(&field::START_DATE).and_then(FieldValue::as_date);
    let due_date = updates.get_value(&field::DUE_DATE).and_then(FieldValue::as_date);
    match (start_date, due_date) {
        (Some(start_date), Some(due_date)) if due_date < start_date => {
            return Err(build_validation_error(format!(
                "`due_date` {due_date} is before `start_date` {start_date}."
            )));
        }
        // Redmine would default the start date to today, by its own clock, and then reject the due date.
        (None, Some(due_date)) if due_date <= settings.clock.get_today() => {
            updates.set_value(&field::START_DATE, FieldValue::Empty)
        }
        _ => {}
    }
    Ok(updates)
}

/// Returns the indexes of `subtasks`, each after those of its predecessors.
fn sort_subtasks_topologically(subtasks: &[SubtaskRequest]) -> Result<Vec<usize>> {
    let edges: Vec<(usize, usize)> = subtasks
        .iter()
        .enumerate()
        .flat_map(|(to, subtask)| subtask.predecessor_indexes.iter().map(move |&from| (from, to)))
        .collect();
    if let Some((from, to)) = edges.iter().find(|(from, _)| *from >= subtasks.len()) {
        return Err(build_usage_error(format!(
            "children[{to}].after contains {from}, but the indexes run from 0 to {}.",
            subtasks.len() - 1
        )));
    }
    let (order, components) = graph::sort_into_components(subtasks.len(), &edges);
    match edges.iter().find(|&&(from, to)| components[from] == components[to]) {
        Some((from, to)) => Err(build_usage_error(format!(
            "children[{to}].after contains {from}, which creates a cycle. Indexes start at 0."
        ))),
        None => Ok(order),
    }
}
