//! Finds the open issues that block or precede other issues.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::redmine::{RedmineClient, issues};
use crate::util::error::Result;
use crate::util::text::normalize_key;

static DEPENDENCY_COLUMNS: [DependencyColumn; 2] = [
    DependencyColumn { name: "blocked_by", relation_type: "blocks" },
    DependencyColumn { name: "predecessors", relation_type: "precedes" },
];

/// A column that lists the open issues with a relation of one type to the row's issue.
pub struct DependencyColumn {
    pub name: &'static str,
    relation_type: &'static str,
}

impl DependencyColumn {
    pub fn find_by_name(name: &str) -> Option<&'static Self> {
        DEPENDENCY_COLUMNS.iter().find(|column| normalize_key(column.name) == normalize_key(name))
    }

    /// Maps each of `issue_ids` to its value in this column.
    pub fn fetch_open_blocker_ids(
        &self,
        redmine: RedmineClient,
        issue_ids: &[u64],
    ) -> Result<HashMap<u64, Vec<u64>>> {
        let mut blockers_by_issue: HashMap<u64, Vec<u64>> = HashMap::new();
        for issue in issues::fetch_issues_by_id_filter(redmine, "issue_id", issue_ids)? {
            let relations = issue.iter_incoming_relations(self.relation_type);
            blockers_by_issue.insert(issue.id, relations.map(|relation| relation.issue_id).collect());
        }
        let blocker_ids = Vec::from_iter(BTreeSet::from_iter(blockers_by_issue.values().flatten().copied()));
        let closed_ids: HashSet<u64> =
            issues::fetch_issues_with_includes(redmine, "issue_id", &blocker_ids, "")?
                .iter()
                .filter(|issue| issue.is_closed())
                .map(|issue| issue.id)
                .collect();
        for ids in blockers_by_issue.values_mut() {
            ids.retain(|id| !closed_ids.contains(id));
        }
        Ok(blockers_by_issue)
    }
}
