//! Finds the rows that are probably an existing issue under a new subject or parent.
//! Importing such a row as a new issue would count its work twice.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::cells::{self, DateOrder, normalize_subject};
use super::columns::ColumnRole;
use super::table::{ImportSource, ImportTable, IssueRef, IssuesById};
use crate::redmine::field_value::FieldValue;
use crate::redmine::fields::{DUE_DATE, START_DATE};
use crate::redmine::model::Issue;
use crate::util::sort::IndirectSort;

/// The Sørensen-Dice coefficient from which two subjects count as similar.
const MIN_SUBJECT_SIMILARITY: f64 = 0.6;
/// Keeps the comparison linear in the number of rows.
const MAX_CANDIDATES_PER_ROW: usize = 100;
const MAX_EXHAUSTIVE_PAIRS: usize = 100_000;

/// The rows and the unmatched issues that have one parent.
#[derive(Default)]
struct SiblingGroup<'a> {
    row_count: usize,
    new_items: Vec<usize>,
    unmatched_issues: Vec<&'a Issue>,
}

impl SiblingGroup<'_> {
    /// Whether the table revises this group. A few rows beside many other issues only add to it.
    fn is_revised(&self) -> bool {
        self.unmatched_issues.len() <= self.row_count
    }
}

pub struct RenameFinder<'a> {
    table: &'a ImportTable,
    hours_per_day: f64,
    /// Whether any row matches an issue, which shows that the table was imported before.
    is_reimport: bool,
    groups: HashMap<Option<IssueRef>, SiblingGroup<'a>>,
    /// The normalized subjects of the subtasks of each new item and of each issue.
    subtask_subjects: HashMap<IssueRef, HashSet<String>>,
}

impl<'a> RenameFinder<'a> {
    pub fn new(
        table: &'a ImportTable,
        existing: &'a IssuesById,
        source: &ImportSource,
        hours_per_day: f64,
    ) -> Self {
        let is_reimport = table.items.iter().any(|item| item.issue_id.is_some());
        let mut finder = Self {
            table,
            hours_per_day,
            is_reimport,
            groups: HashMap::new(),
            subtask_subjects: HashMap::new(),
        };
        for (index, item) in table.items.iter().enumerate() {
            let parent = table.get_parent(index);
            let group = finder.groups.entry(parent).or_default();
            group.row_count += 1;
            if item.issue_id.is_none() && !item.subject.is_empty() {
                group.new_items.push(index);
            }
            finder.add_subtask_subject(parent, &item.subject);
        }
        finder.subtask_subjects.retain(|parent, _| matches!(parent, IssueRef::Item(_)));
        let matched_ids: HashSet<u64> = table.items.iter().filter_map(|item| item.issue_id).collect();
        for issue in existing.values().filter(|issue| issue.project.id == source.project_id) {
            let parent = issue.get_parent_id().map(IssueRef::Issue);
            finder.add_subtask_subject(parent, &issue.subject);
            let is_excluded = matched_ids.contains(&issue.id)
                || source.parent_id == Some(issue.id)
                || source.renames.get(&issue.id) == Some(&false);
            if !is_excluded {
                finder.groups.entry(parent).or_default().unmatched_issues.push(issue);
            }
        }
        finder
    }

    fn add_subtask_subject(&mut self, parent: Option<IssueRef>, subject: &str) {
        if let Some(parent) = parent {
            self.subtask_subjects.entry(parent).or_default().insert(normalize_subject(subject));
        }
    }

    /// Returns the issue id for each item index. Moves are sought only once no rename is left,
    /// because the subtasks of a renamed parent have not moved.
    pub fn find_probable_renames(&self) -> BTreeMap<usize, u64> {
        let mut scored_pairs = Vec::new();
        for group in self.groups.values() {
            self.score_renames(group, &mut scored_pairs);
        }
        if scored_pairs.is_empty() {
            self.score_moves(&mut scored_pairs);
        }
        scored_pairs.sort_indirectly_by(|a, b| b.0.total_cmp(&a.0).then((a.1, a.2).cmp(&(b.1, b.2))));
        let mut pairs = BTreeMap::new();
        let mut paired_ids = BTreeSet::new();
        for (_, index, id) in scored_pairs {
            if !pairs.contains_key(&index) && paired_ids.insert(id) {
                pairs.insert(index, id);
            }
        }
        pairs
    }

    fn score_renames(&self, group: &SiblingGroup, scored_pairs: &mut Vec<(f64, usize, u64)>) {
        let mut by_subject: Vec<(String, &Issue)> =
            group.unmatched_issues.iter().map(|&issue| (normalize_subject(&issue.subject), issue)).collect();
        by_subject.sort_indirectly_by(|a, b| a.0.cmp(&b.0));
        // A small job compares every pair. A large one compares the subjects that sort nearby.
        let window = MAX_CANDIDATES_PER_ROW.max(MAX_EXHAUSTIVE_PAIRS / group.new_items.len().max(1));
        for &index in &group.new_items {
            let subject = normalize_subject(&self.table.items[index].subject);
            let position = by_subject.partition_point(|(other, _)| *other < subject);
            for (other, issue) in by_subject.iter().skip(position.saturating_sub(window)).take(2 * window) {
                let similarity = compute_similarity(&subject, other);
                let is_similar = similarity >= MIN_SUBJECT_SIMILARITY;
                let has_same_values = self.has_same_values(index, issue);
                let has_same_subtasks = self.has_same_subtasks(index, issue);
                let evidence_count =
                    usize::from(is_similar) + usize::from(has_same_values) + usize::from(has_same_subtasks);
                // Unrelated tasks often have equal estimates, so those count alone only in a re-import.
                let is_one_sufficient =
                    group.is_revised() && (is_similar || has_same_subtasks || self.is_reimport);
                let required_count = if is_one_sufficient { 1 } else { 2 };
                if evidence_count >= required_count && !self.table.has_different_key(index, issue) {
                    scored_pairs.push((evidence_count as f64 + similarity, index, issue.id));
                }
            }
        }
    }

    /// In a re-import, a new row with the subject of an unmatched issue is probably that issue,
    /// which was moved either in the table or in Redmine.
    fn score_moves(&self, scored_pairs: &mut Vec<(f64, usize, u64)>) {
        if !self.is_reimport {
            return;
        }
        let mut issues_by_subject: HashMap<String, Vec<&Issue>> = HashMap::new();
        for &issue in self.groups.values().flat_map(|group| &group.unmatched_issues) {
            issues_by_subject.entry(normalize_subject(&issue.subject)).or_default().push(issue);
        }
        issues_by_subject.values_mut().for_each(|issues| issues.sort_indirectly_by_key(|issue| issue.id));
        for &index in self.groups.values().flat_map(|group| &group.new_items) {
            let Some(issues) = issues_by_subject.get(&normalize_subject(&self.table.items[index].subject))
            else {
                continue;
            };
            for issue in issues.iter().take(MAX_CANDIDATES_PER_ROW) {
                if !self.table.has_different_key(index, issue) {
                    scored_pairs.push((f64::from(self.has_same_values(index, issue)), index, issue.id));
                }
            }
        }
    }

    /// Whether the row has an estimate or a date, and each of those equals the issue's.
    fn has_same_values(&self, index: usize, issue: &Issue) -> bool {
        let mut has_value = false;
        for (column, cell) in self.table.columns.iter().zip(&self.table.items[index].row.cells) {
            let is_equal = match column.role {
                _ if cell.is_empty() => continue,
                ColumnRole::Estimate(unit) => cells::parse_hours_cell(cell, unit, self.hours_per_day)
                    .is_ok_and(|hours| {
                        FieldValue::Hours(hours).matches_stored_value(&issue.estimated_hours.into())
                    }),
                ColumnRole::Field(field) if *field == START_DATE || *field == DUE_DATE => {
                    [DateOrder::MonthFirst, DateOrder::DayFirst].into_iter().any(|order| {
                        cells::parse_date_cell(cell, Some(order))
                            .is_ok_and(|date| (field.get_value)(issue) == FieldValue::Date(date))
                    })
                }
                _ => continue,
            };
            if !is_equal {
                return false;
            }
            has_value = true;
        }
        has_value
    }

    /// Whether most of the row's subtasks have the subjects of the issue's.
    fn has_same_subtasks(&self, index: usize, issue: &Issue) -> bool {
        match (
            self.subtask_subjects.get(&IssueRef::Item(index)),
            self.subtask_subjects.get(&IssueRef::Issue(issue.id)),
        ) {
            (Some(row_subjects), Some(issue_subjects)) => {
                row_subjects.intersection(issue_subjects).count() * 2 >= row_subjects.len()
            }
            _ => false,
        }
    }
}

/// From 0 to 1, for two normalized subjects. "Sprint 1" and "Sprint 2" are a series, so their similarity is 0.
fn compute_similarity(a: &str, b: &str) -> f64 {
    if a.replace(char::is_numeric, "") == b.replace(char::is_numeric, "") {
        return 0.0;
    }
    let coefficient = strsim::sorensen_dice(a, b);
    if a.len().min(b.len()) > 3 && (a.contains(b) || b.contains(a)) {
        coefficient.max(MIN_SUBJECT_SIMILARITY)
    } else {
        coefficient
    }
}
