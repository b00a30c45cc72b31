//! Relations between issues.

use serde_json::json;

use super::reads::fetch_issue;
use crate::redmine::compare::WriteComparison;
use crate::redmine::http::HttpRequest;
use crate::redmine::model::Relation;
use crate::redmine::write::{Idempotency, WriteOperation};
use crate::redmine::{Method, RedmineClient, RequestTarget};
use crate::util::error::Result;

/// Each type that Redmine stores, with its inverse.
pub const RELATION_TYPES: [(&str, &str); 5] = [
    ("relates", "relates"),
    ("precedes", "follows"),
    ("blocks", "blocked"),
    ("duplicates", "duplicated"),
    ("copied_to", "copied_from"),
];

/// A relation in the direction that Redmine stores.
pub struct CanonicalRelation {
    pub source_id: u64,
    pub relation_type: &'static str,
    pub target_id: u64,
}

impl CanonicalRelation {
    /// Swaps the issues if `relation_type` is an inverse, such as `follows`.
    pub fn new(source_id: u64, relation_type: &'static str, target_id: u64) -> Self {
        match RELATION_TYPES.iter().find(|(stored, inverse)| *inverse == relation_type && stored != inverse) {
            Some((stored, _)) => Self { source_id: target_id, relation_type: stored, target_id: source_id },
            None => Self { source_id, relation_type, target_id },
        }
    }

    pub fn can_reschedule_issues(&self) -> bool {
        self.relation_type == "precedes"
    }

    pub fn find_matching_relation(&self, relations: &[Relation]) -> Option<Relation> {
        relations.iter().find(|relation| self.matches_relation(relation)).cloned()
    }

    fn matches_relation(&self, relation: &Relation) -> bool {
        let issue_ids = (relation.issue_id, relation.issue_to_id);
        relation.relation_type == self.relation_type
            && (issue_ids == (self.source_id, self.target_id)
                || (self.relation_type == "relates" && issue_ids == (self.target_id, self.source_id)))
    }
}

impl Relation {
    /// Returns the type from the perspective of `issue_id`, and the id of the other issue.
    pub fn get_type_and_other_issue(&self, issue_id: u64) -> (&str, u64) {
        if self.issue_id == issue_id {
            return (&self.relation_type, self.issue_to_id);
        }
        match RELATION_TYPES.iter().find(|(stored, _)| *stored == self.relation_type) {
            Some((_, inverse)) => (inverse, self.issue_id),
            None => (&self.relation_type, self.issue_id),
        }
    }
}

pub fn create_relation(
    redmine: RedmineClient,
    relation: &CanonicalRelation,
    delay: Option<i32>,
) -> Result<Relation> {
    let CanonicalRelation { source_id, relation_type, target_id } = *relation;
    let body =
        json!({"relation": {"issue_to_id": target_id, "relation_type": relation_type, "delay": delay}});
    let request = HttpRequest::from_json(Method::POST, format!("/issues/{source_id}/relations.json"), &body);
    // Redmine allows one relation for each pair of issues, so a retry cannot create a duplicate.
    let write = WriteOperation::new(request, Idempotency::Idempotent, redmine.get_tool_hints().issue);
    let stored = redmine.execute_write(write, |_| {
        Ok(relation.find_matching_relation(&fetch_relations(redmine, source_id)?))
    })?;

    let mut comparison = WriteComparison::default();
    comparison.applied.push("the link".into());
    comparison.record_result("delay", delay.unwrap_or(0) == stored.delay.unwrap_or(0), delay, stored.delay);
    comparison.require_complete(&format!("relation {}", stored.id))?;
    Ok(stored)
}

pub fn delete_relation(redmine: RedmineClient, relation: &Relation) -> Result<()> {
    let target = RequestTarget::new(format!("/relations/{}.json", relation.id));
    let request = HttpRequest::new(Method::DELETE, target);
    let write = WriteOperation::new(request, Idempotency::Idempotent, redmine.get_tool_hints().issue);
    redmine.execute_write(write, |_| {
        let is_deleted =
            fetch_relations(redmine, relation.issue_id)?.iter().all(|stored| stored.id != relation.id);
        Ok(is_deleted.then_some(()))
    })
}

fn fetch_relations(redmine: RedmineClient, issue_id: u64) -> Result<Vec<Relation>> {
    Ok(fetch_issue(redmine, issue_id, "relations")?.relations)
}
