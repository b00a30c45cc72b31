//! Finds the issues that Redmine changes as a consequence of writes to other issues.
//!
//! Its responses mention none of these changes, and its journals only some, so the issues are fetched before and after.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;

use crate::config::Settings;
use crate::redmine::field_diff::FieldDiff;
use crate::redmine::issues::build_issues_target;
use crate::redmine::model::Issue;
use crate::redmine::{RedmineClient, issues};
use crate::services::calendar::CompanyCalendar;
use crate::services::issue_diff::compute_differences;
use crate::util::error::Result;
use crate::util::parallel::run_concurrently;

/// In this round of following relations, all successors in the project are fetched in one scan.
const MAX_ROUNDS_BEFORE_SCAN: usize = 3;

/// The issues that are written or that Redmine may change as a consequence.
#[derive(Clone, Default)]
pub struct AffectedIssues {
    /// Each issue before the first write, by id.
    pub before: BTreeMap<u64, Issue>,
}

impl AffectedIssues {
    pub fn from_issues(issues: Vec<Issue>) -> Self {
        let mut affected_issues = Self::default();
        affected_issues.add_issues(issues);
        affected_issues
    }

    pub fn add_issues(&mut self, issues: Vec<Issue>) {
        self.before.extend(issues.into_iter().map(|issue| (issue.id, issue)));
    }
}

/// An issue that changed without being written.
pub struct SideEffect {
    /// The start date and the due date.
    pub old_dates: (Option<Date>, Option<Date>),
    pub was_closed: bool,
    pub current_issue: Issue,
    /// The holidays between the new dates. Redmine's rescheduling ignores holidays.
    pub overlapping_holidays: Vec<Date>,
    /// The changes of a subtask that moved to another project with its parent.
    pub project_move_differences: Vec<FieldDiff>,
}

impl SideEffect {
    pub fn has_date_change(&self) -> bool {
        self.old_dates != (self.current_issue.start_date, self.current_issue.due_date)
    }
}

/// How a date change reaches an issue.
#[derive(Clone, Copy, PartialEq)]
enum Propagation {
    /// The issue is rescheduled, and so are its subtasks.
    Rescheduled,
    /// The issue's dates are derived from a subtask, which does not reschedule its other subtasks.
    Derived,
}

/// Returns every issue that a date change can reach, transitively: successors, their subtasks, and parents.
///
/// The traversal starts from `start_issues`, which must include relations and children, and from `start_ids`.
/// Each round fetches relation targets and one level of subtasks concurrently.
pub fn fetch_downstream_issues(
    redmine: RedmineClient,
    start_issues: &[&Issue],
    start_ids: &[u64],
) -> Result<AffectedIssues> {
    let mut issues_by_id: BTreeMap<u64, Issue> =
        start_issues.iter().map(|&issue| (issue.id, issue.clone())).collect();
    let mut reached_ids = BTreeSet::new();
    let mut expanded_ids: BTreeSet<u64> =
        start_issues.iter().filter(|issue| issue.children.is_empty()).map(|issue| issue.id).collect();
    let mut stack: Vec<(u64, Propagation)> =
        issues_by_id.keys().chain(start_ids).map(|&id| (id, Propagation::Rescheduled)).collect();
    for round in 1.. {
        let mut missing_ids = BTreeSet::new();
        let mut parent_ids = Vec::new();
        while let Some((id, propagation)) = stack.pop() {
            if propagation == Propagation::Rescheduled && expanded_ids.insert(id) {
                parent_ids.push(id);
            }
            let Some(issue) = issues_by_id.get(&id) else {
                missing_ids.insert(id);
                continue;
            };
            if reached_ids.insert(id) {
                stack.extend(iter_successor_ids(issue).map(|id| (id, Propagation::Rescheduled)));
                stack.extend(issue.get_parent_id().map(|id| (id, Propagation::Derived)));
            }
        }
        if missing_ids.is_empty() && parent_ids.is_empty() {
            break;
        }
        let missing_ids = Vec::from_iter(missing_ids);
        let (issues, subtasks) = run_concurrently(
            || issues::fetch_issues_by_id_filter(redmine, "issue_id", &missing_ids),
            || issues::fetch_issues_by_id_filter(redmine, "parent_id", &parent_ids),
        );
        let mut issues = issues?;
        let subtasks = subtasks?;
        // A rescheduled one among `issues` is already in `expanded_ids`.
        stack.extend(issues.iter().map(|issue| (issue.id, Propagation::Derived)));
        stack.extend(subtasks.iter().map(|subtask| (subtask.id, Propagation::Rescheduled)));
        if round == MAX_ROUNDS_BEFORE_SCAN
            && let Some(issue) = issues.first()
        {
            let successors = build_issues_target(Some(issue.project.id))
                .with_unary_filter("follows", "*")
                .with_param("include", "relations");
            issues.extend(issues::scan_issues_as_json(redmine, successors, Some)?);
        }
        for issue in issues.into_iter().chain(subtasks) {
            issues_by_id.entry(issue.id).or_insert(issue);
        }
    }
    issues_by_id.retain(|id, _| reached_ids.contains(id));
    Ok(AffectedIssues { before: issues_by_id })
}

fn iter_successor_ids(issue: &Issue) -> impl Iterator<Item = u64> {
    issue
        .relations
        .iter()
        .filter(|relation| relation.relation_type == "precedes" && relation.issue_id == issue.id)
        .map(|relation| relation.issue_to_id)
}

/// Returns the transitive duplicates of `originals`, which Redmine closes with them.
pub fn fetch_duplicates(redmine: RedmineClient, originals: &[&Issue]) -> Result<Vec<Issue>> {
    let mut pending_ids: Vec<u64> = originals.iter().copied().flat_map(iter_duplicate_ids).collect();
    let mut seen_ids = BTreeSet::new();
    let mut duplicates = Vec::new();
    while !pending_ids.is_empty() {
        let issues = issues::fetch_issues_by_id_filter(redmine, "issue_id", &pending_ids)?;
        seen_ids.extend(pending_ids);
        pending_ids =
            issues.iter().flat_map(iter_duplicate_ids).filter(|id| !seen_ids.contains(id)).collect();
        duplicates.extend(issues);
    }
    Ok(duplicates)
}

fn iter_duplicate_ids(issue: &Issue) -> impl Iterator<Item = u64> {
    issue.iter_incoming_relations("duplicates").map(|relation| relation.issue_id)
}

/// Returns those of `affected_issues`, except `written_ids`, whose dates, closed state or project have changed.
pub fn fetch_side_effects(
    redmine: RedmineClient,
    settings: &Settings,
    affected_issues: &AffectedIssues,
    written_ids: &[u64],
) -> Result<Vec<SideEffect>> {
    let written_ids = BTreeSet::from_iter(written_ids);
    let other_ids: Vec<u64> =
        affected_issues.before.keys().copied().filter(|id| !written_ids.contains(id)).collect();
    if other_ids.is_empty() {
        return Ok(vec![]);
    }
    let (current_issues, company) = run_concurrently(
        || issues::fetch_issues_by_id_filter(redmine, "issue_id", &other_ids),
        || CompanyCalendar::fetch_calendar(redmine, settings),
    );
    let parent_ids: BTreeSet<u64> =
        affected_issues.before.values().filter_map(Issue::get_parent_id).collect();
    let mut effects = Vec::new();
    for issue in current_issues? {
        let Some(old_issue) = affected_issues.before.get(&issue.id) else { continue };
        let Some(mut effect) = detect_side_effect(redmine, old_issue, issue) else { continue };
        let issue = &effect.current_issue;
        // A parent has no work of its own: it only spans its subtasks.
        if !issue.is_closed() && !parent_ids.contains(&issue.id) {
            effect.overlapping_holidays =
                company.calendar.list_first_holidays_between(issue.start_date, issue.due_date);
        }
        effects.push(effect);
    }
    Ok(effects)
}

fn detect_side_effect(redmine: RedmineClient, old_issue: &Issue, current_issue: Issue) -> Option<SideEffect> {
    let project_move_differences = if old_issue.project.id == current_issue.project.id {
        vec![]
    } else {
        compute_differences(redmine, old_issue, &current_issue)
    };
    let effect = SideEffect {
        old_dates: (old_issue.start_date, old_issue.due_date),
        was_closed: old_issue.is_closed(),
        current_issue,
        overlapping_holidays: vec![],
        project_move_differences,
    };
    let has_changed = effect.has_date_change()
        || effect.was_closed != effect.current_issue.is_closed()
        || !effect.project_move_differences.is_empty();
    has_changed.then_some(effect)
}
