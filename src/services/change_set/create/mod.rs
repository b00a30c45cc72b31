//! Creates an issue with its subtasks and relations, optionally as a copy of a template issue.

mod copied_values;
mod issue_tree;
mod results;
mod template;

use std::collections::BTreeSet;

use self::issue_tree::IssueTree;
pub use self::issue_tree::SubtaskRequest;
pub use self::results::{CreatedIssue, SubtaskResult};
use self::template::{IssueCopy, IssueTemplate, write_back_copied_dates};
use super::model::ExecutionMode;
use super::unresolved_fields::UnresolvedFields;
use super::validation::ValidatedChangeSet;
use crate::config::Settings;
use crate::redmine::attachments::LocalFile;
use crate::redmine::field_diff::FieldDiff;
use crate::redmine::name_resolution::{self, NameOrId};
use crate::redmine::{RedmineClient, fields as field, issues};
use crate::services::visibility::run_with_roles_prefetch;
use crate::util::error::{Result, build_usage_error};

pub struct CreateIssueRequest<'a> {
    /// The default is the project of the parent, or else of the template.
    pub project: Option<&'a NameOrId>,
    pub root: TreeRoot,
    /// Override the values of a template. For `TreeRoot::Existing`, the defaults of every subtask.
    pub values: UnresolvedFields,
    pub watchers: &'a [NameOrId],
    pub files: Vec<LocalFile>,
    pub checklist: &'a [String],
    /// Ignored for `TreeRoot::Copy`, which uses the subtasks of the template.
    pub subtasks: Vec<SubtaskRequest>,
}

/// The issue under which the subtasks are created.
#[derive(Clone, Copy)]
pub enum TreeRoot {
    New,
    /// A copy of the template issue with this id.
    Copy(u64),
    /// The existing issue with this id. Only the subtasks are created.
    Existing(u64),
}

pub struct CreateIssueResult {
    pub outcome: CreateIssueOutcome,
    /// The template's values that the target project does not allow, such as "version Beta".
    pub omitted_values: BTreeSet<String>,
}

pub enum CreateIssueOutcome {
    Preview(CreationPreview),
    Created(Box<CreatedIssue>),
}

pub struct CreationPreview {
    /// Empty for `TreeRoot::Existing`.
    pub root_diffs: Vec<FieldDiff>,
    pub subtasks: Vec<SubtaskPreview>,
    pub relation_count: usize,
    /// The required fields that the first new issue omits. Redmine rejects it unless they have defaults.
    pub missing_required_fields: Vec<String>,
    /// The existing issues that Redmine may reschedule.
    pub affected_ids: Vec<u64>,
}

pub struct SubtaskPreview {
    pub parent_index: Option<usize>,
    pub diffs: Vec<FieldDiff>,
}

/// Fails if the root issue is not stored completely. The failures of subtasks are in the result.
pub fn create_issue(
    redmine: RedmineClient,
    settings: &Settings,
    mut request: CreateIssueRequest,
    mode: ExecutionMode,
) -> Result<CreateIssueResult> {
    let template = match request.root {
        TreeRoot::Copy(id) => Some(IssueTemplate::fetch_issue_tree(redmine, id)?),
        TreeRoot::New | TreeRoot::Existing(_) => None,
    };
    let project_id = resolve_project_id(redmine, &request, template.as_ref())?;
    let copy = match &template {
        Some(template) => template.build_copy(redmine, settings, project_id, &mut request.values)?,
        None => IssueCopy { subtasks: request.subtasks, ..IssueCopy::default() },
    };
    let tree = IssueTree {
        project_id,
        values: copy.values.merge_overrides(request.values),
        existing_root_id: if let TreeRoot::Existing(id) = request.root { Some(id) } else { None },
        is_copy: template.is_some(),
        watchers: request.watchers,
        files: request.files,
        checklist: request.checklist,
        subtasks: copy.subtasks,
        relations: copy.relations,
    };
    let change_set = tree.build_change_set(redmine, settings)?.validate_steps(redmine, mode)?;
    if mode == ExecutionMode::Preview {
        let outcome = CreateIssueOutcome::Preview(build_preview(redmine, &tree, &change_set)?);
        return Ok(CreateIssueResult { outcome, omitted_values: copy.omitted_values });
    }
    let mut applied = run_with_roles_prefetch(redmine, Some(project_id), || change_set.apply_steps(redmine))?;
    if let Some(parent_dates) = copy.parent_dates
        && !tree.relations.is_empty()
    {
        write_back_copied_dates(redmine, settings, parent_dates, &mut applied);
    }
    let outcome = CreateIssueOutcome::Created(Box::new(results::verify_and_collect_creation_results(
        redmine, &tree, applied,
    )?));
    Ok(CreateIssueResult { outcome, omitted_values: copy.omitted_values })
}

fn resolve_project_id(
    redmine: RedmineClient,
    request: &CreateIssueRequest,
    template: Option<&IssueTemplate>,
) -> Result<u64> {
    match (request.project, request.values.resolved.get_id(&field::PARENT), template) {
        (Some(name), ..) => name_resolution::resolve_project_id(redmine, name),
        (None, Some(parent_id), _) => Ok(issues::fetch_issue(redmine, parent_id, "")?.project.id),
        (None, None, Some(template)) => Ok(template.get_project_id()),
        (None, None, None) => Err(build_usage_error("`project_id` is required.")),
    }
}

fn build_preview(
    redmine: RedmineClient,
    tree: &IssueTree,
    change_set: &ValidatedChangeSet,
) -> Result<CreationPreview> {
    let steps = change_set.get_steps();
    let (root_step, other_steps) = steps.split_at(tree.get_first_subtask_step_index());
    let root_diffs = match root_step.first() {
        Some(step) => step.preview_differences(redmine)?,
        None => vec![],
    };
    let mut subtasks = Vec::new();
    for (subtask, step) in tree.subtasks.iter().zip(other_steps) {
        let diffs = step.preview_differences(redmine)?;
        subtasks.push(SubtaskPreview { parent_index: subtask.parent_index, diffs });
    }
    Ok(CreationPreview {
        root_diffs,
        relation_count: other_steps.len() - subtasks.len(),
        subtasks,
        missing_required_fields: steps[0].fetch_missing_required_field_labels(redmine)?,
        affected_ids: change_set.list_other_affected_ids(),
    })
}
