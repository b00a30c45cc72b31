//! Protects concurrent edits of successors. Redmine reschedules a successor without checking its lock version.

use std::collections::{BTreeMap, BTreeSet};

use super::precondition::{DATE_FIELDS, Precondition};
use super::side_effects::AffectedIssues;
use crate::planning::ParentDateMode;
use crate::planning::{Plan, rescheduling};
use crate::redmine::fields::FieldUpdates;
use crate::redmine::issue_writes::{self, IssuePutRequest, JournalCursor};
use crate::redmine::issues::{self, build_issues_target};
use crate::redmine::model::Issue;
use crate::redmine::{RedmineClient, RequestTarget};
use crate::util::error::{ErrorCategory, Result};
use crate::util::sort::IndirectSort;

/// Each costs a request. Those that start first are nearest to the writes, and so are checked first.
const MAX_CHECKED_SUCCESSORS: usize = 50;

/// The issues that an update can reschedule, and that no later step has been attempted for yet.
#[derive(Default)]
pub struct PendingSuccessors {
    plan: Option<Plan>,
    preconditions: BTreeMap<u64, Precondition>,
    /// Those that no step writes.
    unwritten_ids: Vec<u64>,
}

impl PendingSuccessors {
    /// `preconditions` are those of the conditional updates. Other updates protect no successor.
    pub fn new(
        plan: Plan,
        mut preconditions: BTreeMap<u64, Precondition>,
        written_ids: &BTreeSet<u64>,
        affected_issues: &AffectedIssues,
    ) -> Self {
        if preconditions.is_empty() {
            return Self::default();
        }
        preconditions.retain(|_, precondition| precondition.may_be_rescheduled);
        let mut unwritten_ids = Vec::new();
        for issue in affected_issues.before.values() {
            if !written_ids.contains(&issue.id) && plan.iter_subtask_indexes(issue.id).next().is_none() {
                preconditions.insert(issue.id, Precondition::build_for_successor(issue));
                unwritten_ids.push(issue.id);
            }
        }
        Self { plan: Some(plan), preconditions, unwritten_ids }
    }

    pub fn remove_issue(&mut self, issue_id: u64) {
        self.preconditions.remove(&issue_id);
    }

    /// Fails if writing the dates of `issue_id` could reschedule an issue whose dates were edited during this call.
    pub fn require_successor_dates_unedited(&self, redmine: RedmineClient, issue_id: u64) -> Result<()> {
        for ids in self.find_affected_pending_issue_ids(issue_id).chunks(issues::MAX_IDS_PER_URL) {
            // Our own reschedulings are journalled under this user, so this usually matches nothing.
            let target =
                self.build_updated_since_request_target(ids).with_filter("last_updated_by", "!", &["me"]);
            for row in issues::scan_issues_as_json(redmine, target, Some)? {
                if self.fetch_concurrently_edited_dates(redmine, &row)?.is_some() {
                    return Err(ErrorCategory::Conflict.build_error(format!(
                        "Issue #{issue_id} was not moved, because Redmine would reschedule its successor #{}, \
                         whose dates were edited during this call.",
                        row.id
                    )));
                }
            }
        }
        Ok(())
    }

    /// After the last step, restores the edits of unwritten successors that arrived just before a write.
    /// The edited dates become the old dates in `affected_issues`, so an edit that Redmine refuses is reported there.
    pub fn write_back_concurrent_date_edits(
        &self,
        redmine: RedmineClient,
        affected_issues: &mut AffectedIssues,
    ) -> Result<()> {
        let mut rows = Vec::new();
        for ids in self.unwritten_ids.chunks(issues::MAX_IDS_PER_URL) {
            rows.extend(issues::scan_issues_as_json(
                redmine,
                self.build_updated_since_request_target(ids),
                Some,
            )?);
        }
        rows.sort_indirectly_by_key(|row| row.start_date);
        rows.truncate(MAX_CHECKED_SUCCESSORS);
        let edits =
            redmine.map_concurrently(&rows, |row| self.fetch_concurrently_edited_dates(redmine, row))?;
        for (row, dates) in rows.iter().zip(edits) {
            let Some(dates) = dates else { continue };
            if let Some(old_issue) = affected_issues.before.get_mut(&row.id) {
                [old_issue.start_date, old_issue.due_date] =
                    DATE_FIELDS.map(|field| dates.get_value(field)?.as_date());
            }
            let request = IssuePutRequest {
                original_issue: row,
                journal_cursor: JournalCursor::Timestamp(row.updated_on),
                updates: &dates,
                note: None,
                uploads: &[],
                lock_version: None,
            };
            if !dates.filter_changed_fields(row).is_empty()
                && let Err(error) = issue_writes::put_issue(redmine, request)
                && error.category != ErrorCategory::Validation
            {
                return Err(
                    error.add_context(format!("A concurrent edit of #{} could not be restored", row.id))
                );
            }
        }
        Ok(())
    }

    /// Matches those of `ids` that may have been updated since they were confirmed.
    fn build_updated_since_request_target(&self, ids: &[u64]) -> RequestTarget {
        let confirmed_at = ids.iter().filter_map(|id| self.preconditions.get(id)?.confirmed_at).max();
        build_issues_target(None).with_id_filter("issue_id", ids).with_filter(
            "updated_on",
            ">=",
            &[confirmed_at.unwrap_or_default()],
        )
    }

    fn fetch_concurrently_edited_dates(
        &self,
        redmine: RedmineClient,
        row: &Issue,
    ) -> Result<Option<FieldUpdates>> {
        let Some(precondition) = self.preconditions.get(&row.id) else { return Ok(None) };
        if row.updated_on == precondition.confirmed_at
            && precondition.expected.filter_changed_fields(row).is_empty()
        {
            return Ok(None);
        }
        precondition
            .find_concurrently_edited_dates(redmine, &issues::fetch_issue(redmine, row.id, "journals")?)
    }

    fn find_affected_pending_issue_ids(&self, issue_id: u64) -> Vec<u64> {
        let Some(plan) = &self.plan else { return vec![] };
        if self.preconditions.is_empty() {
            return vec![];
        }
        let mut ids = Vec::new();
        for parent_dates in [ParentDateMode::Derived, ParentDateMode::Independent] {
            let indexes = rescheduling::find_affected_tasks(
                plan,
                plan.find_task_index(issue_id).as_slice(),
                parent_dates,
            );
            ids.extend(indexes.into_iter().map(|index| plan.tasks[index].id));
        }
        ids.retain(|id| self.preconditions.contains_key(id));
        ids.sort_indirectly();
        ids.dedup();
        ids
    }
}
