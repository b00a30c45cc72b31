//! Applies a validated change set, step by step, until it is complete or the call must end.

mod new_issue;
mod result;
mod send_update;
mod verify;

use self::new_issue::IssueCreator;
pub use self::result::{AppliedChangeSet, StepResult};
use self::send_update::{SentUpdate, send_update};
use super::model::ChangeSet;
use super::relations::replace_relation;
use super::side_effects::fetch_side_effects;
use super::steps::{ChangeStep, NewIssue, NewRelation, RelationEndpoint};
use super::validation::ValidatedChangeSet;
use crate::redmine::attachments::{self, Upload};
use crate::redmine::relations::{self, CanonicalRelation};
use crate::redmine::{RedmineClient, fields as field, issues};
use crate::services::batch::{WriteBatch, WriteResult, execute_batch};
use crate::util::error::{Result, build_validation_error};
use crate::util::parallel::run_concurrently;

enum ExecutedStep {
    /// An update. All updates are read back together after the last step.
    Sent(Box<SentUpdate>),
    Verified(Box<StepResult>),
}

struct StepExecutor<'s, 'a> {
    change_set: &'s mut ChangeSet<'a>,
    creator: IssueCreator,
    /// The uploads of the first step that has files, until that step takes them.
    first_uploads: Option<Vec<Upload>>,
}

impl<'a> ValidatedChangeSet<'a> {
    /// An error means that nothing was written.
    pub fn apply_steps(self, redmine: RedmineClient) -> Result<AppliedChangeSet<'a>> {
        let mut change_set = self.into_change_set();
        let executed_steps = execute_steps(redmine, &mut change_set)?;
        let restoration =
            change_set.successors.write_back_concurrent_date_edits(redmine, &mut change_set.affected_issues);
        let existing_affected_issues = change_set.affected_issues.clone();
        if change_set.steps.len() > 1 && !change_set.stops_on_failure {
            // Subtasks and relations also reschedule the new issues.
            let new_issues =
                executed_steps.iter().filter_map(|step| get_verified_step_result(step)?.issue.clone());
            change_set.affected_issues.add_issues(new_issues.collect());
        }

        let mut results = Vec::new();
        let mut sent_updates = Vec::new();
        let mut sent_indexes = Vec::new();
        for (index, executed_step) in executed_steps.into_iter().enumerate() {
            results.push(match executed_step {
                Some(Ok(ExecutedStep::Sent(sent))) => {
                    if let Some(update) = change_set.steps[index].as_update() {
                        sent_indexes.push(index);
                        sent_updates.push((update, *sent));
                    }
                    None
                }
                Some(Ok(ExecutedStep::Verified(result))) => Some(Ok(*result)),
                Some(Err(error)) => Some(Err(error)),
                None => None,
            });
        }
        let written_ids: Vec<u64> = sent_updates.iter().map(|(update, _)| update.before.id).collect();
        let (update_results, side_effects) = run_concurrently(
            || verify::verify_updates(redmine, sent_updates),
            || fetch_side_effects(redmine, change_set.settings, &change_set.affected_issues, &written_ids),
        );
        for (index, result) in sent_indexes.into_iter().zip(update_results) {
            results[index] = Some(result);
        }
        Ok(AppliedChangeSet {
            steps: change_set.steps.into_iter().zip(results).collect(),
            side_effects: restoration.and(side_effects),
            existing_affected_issues,
        })
    }
}

fn execute_steps(
    redmine: RedmineClient,
    change_set: &mut ChangeSet,
) -> Result<Vec<WriteResult<ExecutedStep>>> {
    // A file that Redmine rejects must stop the change set before its first write.
    let first_files = change_set.steps.iter().map(ChangeStep::get_files).find(|files| !files.is_empty());
    let first_uploads = first_files.map(|files| attachments::upload_files(redmine, files)).transpose()?;
    let creator = IssueCreator::from_watermark(change_set.watermark);
    let mut executor = StepExecutor { change_set, creator, first_uploads };
    // A single write reports no progress, and its error describes the entire call.
    if executor.count_writes() == 1 {
        return Ok(vec![executor.execute_write(redmine, 0, &[]).transpose()]);
    }
    Ok(execute_batch(redmine, &mut executor))
}

impl WriteBatch for StepExecutor<'_, '_> {
    type Output = ExecutedStep;

    const PROGRESS_MESSAGE: &'static str = "Writing issues";

    fn count_writes(&self) -> usize {
        self.change_set.steps.len()
    }

    fn execute_write(
        &mut self,
        redmine: RedmineClient,
        index: usize,
        earlier_results: &[WriteResult<ExecutedStep>],
    ) -> Result<Option<ExecutedStep>> {
        let uploads = self.upload_step_files(redmine, index)?;
        let result = match &mut self.change_set.steps[index] {
            ChangeStep::Update(update) => {
                let successors = &mut self.change_set.successors;
                successors.remove_issue(update.before.id);
                let sent = send_update(redmine, update, uploads, successors)?;
                return Ok(Some(ExecutedStep::Sent(Box::new(sent))));
            }
            ChangeStep::Create(new_issue) => {
                if !assign_created_parent(new_issue, earlier_results) {
                    return Ok(None);
                }
                if new_issue.is_public_by_default && !new_issue.updates.has_field(&field::IS_PRIVATE) {
                    new_issue.updates.set_value(&field::IS_PRIVATE, false);
                }
                Some(self.creator.create_issue(redmine, new_issue, &uploads)?)
            }
            ChangeStep::AddRelation(relation) => write_relation(redmine, relation, earlier_results)?,
        };
        Ok(result.map(|result| ExecutedStep::Verified(Box::new(result))))
    }

    fn should_stop_after(&self, result: &WriteResult<ExecutedStep>) -> bool {
        let is_successful = match result {
            Some(Ok(ExecutedStep::Sent(_))) => true,
            Some(Ok(ExecutedStep::Verified(result))) => result.comparison.is_complete(),
            Some(Err(_)) | None => false,
        };
        self.change_set.stops_on_failure && !is_successful
    }
}

impl StepExecutor<'_, '_> {
    /// An upload token is valid once, so the files are uploaded again for each further issue.
    fn upload_step_files(&mut self, redmine: RedmineClient, index: usize) -> Result<Vec<Upload>> {
        let files = self.change_set.steps[index].get_files();
        if files.is_empty() {
            return Ok(vec![]);
        }
        match self.first_uploads.take() {
            Some(uploads) => Ok(uploads),
            None => attachments::upload_files(redmine, files),
        }
    }
}

fn get_verified_step_result(result: &WriteResult<ExecutedStep>) -> Option<&StepResult> {
    if let Some(Ok(ExecutedStep::Verified(result))) = result { Some(result) } else { None }
}

/// Returns `false` if the step that creates the parent was not stored completely.
fn assign_created_parent(new_issue: &mut NewIssue, earlier_results: &[WriteResult<ExecutedStep>]) -> bool {
    let Some(index) = new_issue.parent_step_index else { return true };
    if let Some(result) = get_verified_step_result(&earlier_results[index])
        && result.comparison.is_complete()
        && let Some(parent) = &result.issue
    {
        new_issue.updates.set_value(&field::PARENT, parent.id);
        // A tracker can be private by default, which only the stored parent shows.
        new_issue.updates.inherit_privacy(parent);
        return true;
    }
    false
}

/// Returns `None` if the target issue was not created.
fn write_relation(
    redmine: RedmineClient,
    relation: &NewRelation,
    earlier_results: &[WriteResult<ExecutedStep>],
) -> Result<Option<StepResult>> {
    let Some(target_id) = find_endpoint_issue_id(relation.to, earlier_results) else { return Ok(None) };
    let Some(source_id) = find_endpoint_issue_id(relation.from, earlier_results) else {
        return Err(build_validation_error(format!(
            "The source issue of the {} relation to #{target_id} was not created.",
            relation.relation_type
        )));
    };
    let canonical = CanonicalRelation::new(source_id, relation.relation_type, target_id);
    let existing = match (relation.from, relation.to, relation.delay) {
        (RelationEndpoint::Issue(_), RelationEndpoint::Issue(_), Some(_)) => {
            canonical.find_matching_relation(&issues::fetch_issue(redmine, target_id, "relations")?.relations)
        }
        _ => None,
    };
    let stored = match existing {
        Some(existing) => replace_relation(redmine, &existing, &canonical, relation.delay)?,
        None => relations::create_relation(redmine, &canonical, relation.delay)?,
    };
    Ok(Some(StepResult::from_id(stored.id)))
}

fn find_endpoint_issue_id(
    endpoint: RelationEndpoint,
    earlier_results: &[WriteResult<ExecutedStep>],
) -> Option<u64> {
    match endpoint {
        RelationEndpoint::Step(index) => {
            get_verified_step_result(&earlier_results[index]).map(|result| result.id)
        }
        RelationEndpoint::Issue(id) => Some(id),
    }
}
