//! Loads the creation dates of a plan's relations.
//!
//! Redmine journals a relation on both issues and updates neither's `updated_on`, so no filter finds recent ones.
//! Relation ids increase over time, so journals are read in descending id order until the relations predate the range.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use jiff::civil::Date;

use crate::planning::Plan;
use crate::planning::history::PlanHistory;
use crate::planning::history::relations::RelationEvent;
use crate::redmine::model::{Issue, Relation, format_custom_values};
use crate::redmine::{RedmineClient, issues, journals};
use crate::util::dates::to_local_date;
use crate::util::error::Result;
use crate::util::sort::IndirectSort;

/// A plugin may create relations without journals, so the search ends only when an entire batch is old.
const BATCH_SIZE: usize = 8;

/// Fills `history.relation_events` for the relations of `current_plan`, for the range `first_date` to `last_date`.
pub fn load_relation_events(
    redmine: RedmineClient,
    current_plan: &Plan,
    history: &mut PlanHistory,
    (first_date, last_date): (Date, Date),
) -> Result<()> {
    let mut pairs: BTreeSet<(u64, u64)> = current_plan
        .relations
        .iter()
        .map(|relation| (relation.predecessor_id, relation.successor_id))
        .collect();
    pairs.retain(|&(predecessor_id, successor_id)| {
        current_plan.get_task(predecessor_id).is_some()
            && current_plan.get_task(successor_id).is_some()
            && !history.has_relation_issue_created_after((predecessor_id, successor_id), last_date)
    });
    let rows = issues::fetch_issues_by_id_filter(redmine, "issue_id", &select_covering_issues(&pairs))?;
    let mut relations = Vec::new();
    for row in &rows {
        for relation in &row.relations {
            let is_dependency = matches!(relation.relation_type.as_str(), "precedes" | "blocks");
            if is_dependency && pairs.remove(&(relation.issue_id, relation.issue_to_id)) {
                relations.push((relation, row));
            }
        }
    }
    relations.sort_indirectly_by_key(|(relation, _)| Reverse(relation.id));

    for batch in relations.chunks(BATCH_SIZE) {
        let mut batch_rows: Vec<Issue> = batch.iter().map(|&(_, row)| row.clone()).collect();
        batch_rows.sort_indirectly_by_key(|row| row.id);
        batch_rows.dedup_by_key(|row| row.id);
        let issues_with_journals = journals::fetch_issue_histories_including_unedited(redmine, batch_rows)?;
        let mut has_recent_relation = false;
        for (relation, row) in batch {
            let Some(issue) = issues_with_journals.iter().find(|issue| issue.id == row.id) else { continue };
            let pair = (relation.issue_id, relation.issue_to_id);
            let events = find_relation_events(issue, relation);
            // Copying a project or importing issues creates relations without journals, together with the issues.
            has_recent_relation |= events.iter().any(|(date, _)| *date > first_date)
                || history.has_relation_issue_created_after(pair, first_date);
            history.relation_events.insert(pair, events);
        }
        if !has_recent_relation {
            break;
        }
    }
    Ok(())
}

/// One issue of each pair, since both list the relation. A chain needs only every second issue.
fn select_covering_issues(pairs: &BTreeSet<(u64, u64)>) -> Vec<u64> {
    let mut selected_ids = HashSet::new();
    for (predecessor_id, successor_id) in pairs {
        if !selected_ids.contains(predecessor_id) {
            selected_ids.insert(*successor_id);
        }
    }
    let mut ids = Vec::from_iter(selected_ids);
    ids.sort_indirectly();
    ids
}

/// In chronological order.
fn find_relation_events(issue: &Issue, relation: &Relation) -> Vec<(Date, RelationEvent)> {
    let (relation_type, other_id) = relation.get_type_and_other_issue(issue.id);
    let other_id = other_id.to_string();
    let mut events = Vec::new();
    for journal in &issue.journals {
        let Some(date) = journal.created_on.map(to_local_date) else { continue };
        for detail in &journal.details {
            if detail.property != "relation" || detail.name != relation_type {
                continue;
            }
            if format_custom_values(&detail.new_value).contains(&other_id) {
                events.push((date, RelationEvent::Added));
            } else if format_custom_values(&detail.old_value).contains(&other_id) {
                events.push((date, RelationEvent::Removed));
            }
        }
    }
    events
}
