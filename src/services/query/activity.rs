//! The changes and notes of one issue since a point in time.

use jiff::Timestamp;

use crate::redmine::field_diff::FieldDiff;
use crate::redmine::field_value::FieldValue;
use crate::redmine::model::Journal;
use crate::redmine::{RedmineClient, issues};
use crate::services::custom_fields::LabelResolver;
use crate::services::journal_diff::JournalDiffer;
use crate::util::error::{Result, ignore_access_denied_or_not_found};

pub enum IssueActivity {
    Available {
        is_created: bool,
        differences: Vec<FieldDiff>,
        /// The status before the first change, and the status after each change.
        status_history: Vec<FieldValue>,
        notes: Vec<Journal>,
    },
    /// The issue was deleted or became inaccessible after it was listed.
    Unavailable,
}

pub fn fetch_activity(redmine: RedmineClient, issue_id: u64, since: Timestamp) -> Result<IssueActivity> {
    let Some(mut issue) =
        ignore_access_denied_or_not_found(issues::fetch_issue(redmine, issue_id, "journals"))?
    else {
        return Ok(IssueActivity::Unavailable);
    };
    issue.journals.retain(|journal| journal.created_on >= Some(since));
    LabelResolver::new(redmine).resolve_journal_labels(&mut issue);
    let journals: Vec<&Journal> = issue.journals.iter().collect();
    let differ = JournalDiffer::new(redmine, &issue, &journals)?;
    Ok(IssueActivity::Available {
        is_created: issue.created_on >= Some(since),
        differences: differ.compute_differences(&journals),
        status_history: differ.list_status_history(&journals),
        notes: issue.journals.into_iter().filter(Journal::has_note).collect(),
    })
}
