//! Issues with their journals. An entry has no TTL: it is revalidated against the issue's current list row.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::redmine::fields::{DESCRIPTION, IssueField};
use crate::redmine::model::Issue;
use crate::util::parallel::lock_mutex;

const MAX_CACHED_ISSUES: usize = 100_000;

#[derive(Default)]
pub struct JournalCache(Mutex<HashMap<u64, Arc<Issue>>>);

impl JournalCache {
    pub fn clear(&self) {
        lock_mutex(&self.0).clear();
    }

    /// Returns the cached issue if `row` shows no change since it was fetched.
    pub fn find_unchanged_issue(&self, row: &Issue) -> Option<Arc<Issue>> {
        lock_mutex(&self.0).get(&row.id).filter(|cached| is_unchanged(cached, row)).cloned()
    }

    pub fn insert_issue(&self, issue: Issue) -> Arc<Issue> {
        let issue = Arc::new(issue);
        let mut issues_by_id = lock_mutex(&self.0);
        if issues_by_id.len() >= MAX_CACHED_ISSUES {
            issues_by_id.clear();
        }
        issues_by_id.insert(issue.id, issue.clone());
        issue
    }
}

/// `updated_on` has a resolution of one second, and a new relation does not change it,
/// so the fields and the relations are compared too.
fn is_unchanged(cached: &Issue, row: &Issue) -> bool {
    cached.updated_on == row.updated_on
        && row.relations.iter().all(|relation| cached.relations.iter().any(|old| old.id == relation.id))
        && IssueField::iter_writable_fields()
            .all(|field| *field == DESCRIPTION || (field.get_value)(cached) == (field.get_value)(row))
}
