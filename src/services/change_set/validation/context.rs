//! The data that the validations of all steps share.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Mutex;

use crate::redmine::RedmineClient;
use crate::redmine::fields::{self as field, IssueField};
use crate::redmine::issues::sample_forms::{FormKey, WorkflowKey};
use crate::redmine::issues::{self, build_issues_target};
use crate::redmine::model::Issue;
use crate::services::change_set::model::{ChangeSet, ExecutionMode};
use crate::services::change_set::steps::{ChangeStep, IssueUpdate};
use crate::util::ancestors::iter_ancestors;
use crate::util::error::Result;
use crate::util::parallel::lock_mutex;

/// By default, Redmine derives these fields of a parent from its subtasks.
pub static DERIVED_FIELDS: [&IssueField; 4] =
    [&field::START_DATE, &field::DUE_DATE, &field::PRIORITY, &field::DONE_RATIO];

#[derive(Clone, Copy, PartialEq)]
pub enum ValidationStatus {
    Complete,
    /// The step can be validated fully only after the earlier steps are written.
    Deferred,
}

pub struct ValidationContext<'a> {
    pub redmine: RedmineClient<'a>,
    pub steps: &'a [ChangeStep<'a>],
    pub updates_by_id: BTreeMap<u64, &'a IssueUpdate<'a>>,
    /// The updated and the affected issues, before the first write.
    pub issues_by_id: &'a BTreeMap<u64, Issue>,
    /// The updated issues that have subtasks.
    pub parent_ids: BTreeSet<u64>,
    /// Set if a dropped value would leave a batch partially written, or if no read-back would detect it.
    pub is_strict: bool,
    sample_ids_by_key: Mutex<HashMap<SampleKey, u64>>,
}

/// Redmine applies the same rules to issues with equal keys, so one of them is fetched as a sample.
#[derive(PartialEq, Eq, Hash)]
pub enum SampleKey {
    /// Determines the fields of the edit form.
    Form(FormKey),
    /// Determines the allowed statuses.
    Transition {
        workflow: WorkflowKey,
        may_be_blocked: bool,
        is_current_user_author: bool,
        /// The assignee, if it is the current user or a group that may contain the current user.
        assignee_id: Option<u64>,
    },
}

impl<'a> ValidationContext<'a> {
    pub fn new(
        redmine: RedmineClient<'a>,
        change_set: &'a ChangeSet<'a>,
        mode: ExecutionMode,
    ) -> Result<Self> {
        Ok(Self {
            redmine,
            steps: &change_set.steps,
            updates_by_id: change_set.iter_updates().map(|update| (update.before.id, update)).collect(),
            issues_by_id: &change_set.affected_issues.before,
            parent_ids: fetch_parent_ids(redmine, change_set)?,
            is_strict: mode == ExecutionMode::Preview
                || change_set.steps.len() > 1
                || !change_set.validation_errors.is_empty(),
            sample_ids_by_key: Mutex::default(),
        })
    }

    /// Yields `issue`, then its ancestors before the first write.
    pub fn iter_ancestors<'s>(&'s self, issue: &'s Issue) -> impl Iterator<Item = &'s Issue> {
        iter_ancestors(issue, self.issues_by_id.len() + 1, |issue| {
            self.issues_by_id.get(&issue.get_parent_id()?)
        })
    }

    /// Returns the lowest id of an updated issue with the same key as `issue`, so that the requests do not depend on
    /// the order of concurrent validations.
    pub fn find_sample_issue_id(
        &self,
        issue: &Issue,
        build_key: &dyn Fn(&Issue) -> Result<SampleKey>,
    ) -> Result<u64> {
        let key = build_key(issue)?;
        if let Some(&id) = lock_mutex(&self.sample_ids_by_key).get(&key) {
            return Ok(id);
        }
        for (&id, update) in &self.updates_by_id {
            if build_key(&update.before)? == key {
                lock_mutex(&self.sample_ids_by_key).insert(key, id);
                return Ok(id);
            }
        }
        Ok(issue.id)
    }
}

/// A list row does not show whether the issue has subtasks, so that is queried for the updates that depend on it.
fn fetch_parent_ids(redmine: RedmineClient, change_set: &ChangeSet) -> Result<BTreeSet<u64>> {
    let mut parent_ids = BTreeSet::new();
    let mut undetermined_ids = Vec::new();
    for update in change_set.iter_updates() {
        if !update.before.children.is_empty() {
            parent_ids.insert(update.before.id);
        }
        let depends_on_subtasks = DERIVED_FIELDS
            .into_iter()
            .chain([&field::STATUS])
            .any(|field| update.change.updates.has_field(field));
        if depends_on_subtasks && !update.fetched.is_complete {
            undetermined_ids.push(update.before.id);
        }
    }
    for ids in undetermined_ids.chunks(issues::MAX_IDS_PER_URL) {
        let target =
            build_issues_target(None).with_id_filter("issue_id", ids).with_unary_filter("child_id", "*");
        parent_ids.extend(issues::fetch_issue_ids(redmine, target)?);
    }
    Ok(parent_ids)
}
