//! Converts the step results of an issue tree to one result for the root issue and one for each subtask.

use super::issue_tree::IssueTree;
use crate::redmine::field_value::FieldValue;
use crate::redmine::issue_writes::ISSUE_INCLUDES;
use crate::redmine::model::Issue;
use crate::redmine::{RedmineClient, fields as field, issues};
use crate::services::batch::WriteResult;
use crate::services::change_set::execution::{AppliedChangeSet, StepResult};
use crate::services::change_set::side_effects::SideEffect;
use crate::services::change_set::steps::{ChangeStep, NewRelation, RelationEndpoint};
use crate::util::error::{Error, ErrorCategory, Result, WriteState, build_validation_error};

pub struct CreatedIssue {
    pub root: StepResult,
    pub subtasks: Vec<SubtaskResult>,
    pub side_effects: Result<Vec<SideEffect>>,
    /// The requested fields of the root issue that Redmine has replaced with values derived from the subtasks.
    pub derived_field_names: Vec<&'static str>,
}

pub struct SubtaskResult {
    /// `None` if the subtask was not created.
    pub id: Option<u64>,
    pub subject: String,
    /// Also an error if a relation of the subtask was not stored.
    pub result: WriteResult<()>,
    /// The relation errors after the error in `result`.
    pub additional_errors: Vec<Error>,
}

/// Fails if the root issue was not stored completely.
pub fn verify_and_collect_creation_results(
    redmine: RedmineClient,
    tree: &IssueTree,
    applied: AppliedChangeSet,
) -> Result<CreatedIssue> {
    let mut steps = applied.steps.into_iter();
    let root = match tree.existing_root_id {
        Some(id) => StepResult::from_id(id),
        None => require_root_created(redmine, tree, steps.next().and_then(|(_, result)| result))?,
    };
    let mut subtasks = Vec::new();
    for (step, result) in steps {
        match step {
            ChangeStep::AddRelation(relation) => {
                record_relation_result(tree, &relation, result, &mut subtasks)
            }
            _ => subtasks.push(build_subtask_result(redmine, tree, subtasks.len(), result)),
        }
    }
    let mut created =
        CreatedIssue { root, subtasks, side_effects: applied.side_effects, derived_field_names: vec![] };
    if !created.subtasks.is_empty() {
        created.refetch_root(redmine, tree);
    }
    Ok(created)
}

impl CreatedIssue {
    /// Subtasks and relations change the root issue. A failed request must not fail the stored writes.
    fn refetch_root(&mut self, redmine: RedmineClient, tree: &IssueTree) {
        let Ok(current_issue) = issues::fetch_issue(redmine, self.root.id, ISSUE_INCLUDES) else { return };
        for field in [&field::PRIORITY, &field::DONE_RATIO] {
            if tree.values.has_field(field)
                && let Some(initial_issue) = &self.root.issue
                && (field.get_value)(initial_issue) != (field.get_value)(&current_issue)
            {
                self.derived_field_names.push(field.name);
            }
        }
        self.root.issue = Some(Issue { children: vec![], ..current_issue });
    }
}

fn require_root_created(
    redmine: RedmineClient,
    tree: &IssueTree,
    result: WriteResult<StepResult>,
) -> Result<StepResult> {
    let Some(root) = result.transpose()? else {
        return Err(ErrorCategory::Timeout.build_error("The call ended before anything was written."));
    };
    let has_subtasks = !tree.subtasks.is_empty();
    let subtask_notice = if has_subtasks { " Its subtasks were not attempted." } else { "" };
    if let Err(error) = require_all_fields_stored(redmine, &root) {
        let message = format!("{}{subtask_notice}", error.message);
        return Err(error.with_message(message));
    }
    if has_subtasks && root.issue.is_none() {
        let message = format!("Issue #{} was created, but you may not see it.{subtask_notice}", root.id);
        return Err(build_validation_error(message).add_detail("id", root.id));
    }
    Ok(root)
}

fn require_all_fields_stored(redmine: RedmineClient, result: &StepResult) -> Result<()> {
    let id = result.id;
    result.comparison.require_complete(&format!("the new issue #{id}")).map_err(|error| {
        let message = format!("Issue #{id} was created; do not create it again. {}", error.message);
        error
            .with_message(message)
            .add_detail("id", id)
            .add_detail("url", redmine.build_url(format_args!("/issues/{id}")))
    })
}

fn build_subtask_result(
    redmine: RedmineClient,
    tree: &IssueTree,
    index: usize,
    result: WriteResult<StepResult>,
) -> SubtaskResult {
    let subject = tree.subtasks[index].values.resolved.get_value(&field::SUBJECT);
    SubtaskResult {
        id: if let Some(Ok(stored)) = &result { Some(stored.id) } else { None },
        subject: subject.and_then(FieldValue::as_text).unwrap_or_default().to_owned(),
        result: result.map(|result| require_all_fields_stored(redmine, &result?)),
        additional_errors: vec![],
    }
}

/// Attributes a failed relation to its target subtask, or to its source if the target is the root issue.
fn record_relation_result(
    tree: &IssueTree,
    relation: &NewRelation,
    result: WriteResult<StepResult>,
    subtasks: &mut [SubtaskResult],
) {
    let error = match result {
        Some(Ok(_)) => return,
        Some(Err(error)) => error,
        None => build_validation_error("The call ended before the relation was attempted."),
    };
    let source_index = find_subtask_index(tree, relation.from);
    let target_index = find_subtask_index(tree, relation.to);
    let other_endpoint = match (source_index, target_index) {
        (Some(index), Some(_)) if relation.relation_type == "precedes" => format!("after children[{index}]"),
        (Some(index), Some(_)) => format!("to children[{index}]"),
        _ => "to the new parent".to_owned(),
    };
    let subtask = &mut subtasks[target_index.or(source_index).unwrap_or_default()];
    let Some(id) = subtask.id else { return };
    let write_state = if error.is_outcome_unknown() { WriteState::Unknown } else { WriteState::Partial };
    let error = error
        .add_context(format!("Created as #{id}, but not linked {other_endpoint}"))
        .set_write_state(write_state);
    match subtask.result {
        Some(Err(_)) => subtask.additional_errors.push(error),
        _ => subtask.result = Some(Err(error.add_detail("applied", ["the issue"]))),
    }
}

/// Returns `None` for the root issue.
fn find_subtask_index(tree: &IssueTree, endpoint: RelationEndpoint) -> Option<usize> {
    let RelationEndpoint::Step(step_index) = endpoint else { return None };
    step_index.checked_sub(tree.get_first_subtask_step_index())
}
