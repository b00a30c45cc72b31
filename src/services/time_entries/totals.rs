//! Sums the hours of a time entry search by group.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::search::TimeEntrySearch;
use crate::redmine::csv_export::time_entries::TimeEntryIssueColumn;
use crate::redmine::model::{Issue, NamedRef, get_optional_id};
use crate::redmine::time_entries::{self, TimeEntry};
use crate::redmine::{RedmineClient, issues, users};
use crate::util::dates::CalendarUnit;
use crate::util::error::{Result, ignore_access_denied_or_not_found};
use crate::util::parallel::run_concurrently;
use crate::util::sort::IndirectSort;

#[derive(Clone, Copy, PartialEq)]
pub enum TimeEntryGrouping {
    User,
    Activity,
    Issue,
    Project,
    Version,
    Tracker,
    Day,
    Week,
    Month,
}

pub struct TimeEntryTotal {
    /// One for each grouping.
    pub names: Vec<String>,
    pub hours: f64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct GroupKey {
    name: String,
    /// Distinguishes records with the same name. 0 if the name is sufficient.
    id: u64,
}

/// What the scan retains of an entry.
struct EntryKeys {
    /// One for each grouping. `None` if the key is a field of the issue.
    keys: Vec<Option<GroupKey>>,
    issue_id: Option<u64>,
}

/// The totals are in chronological order if any grouping is a calendar unit, and otherwise by descending hours.
pub fn fetch_hour_totals(
    redmine: RedmineClient,
    search: &TimeEntrySearch,
    groupings: &[TimeEntryGrouping],
) -> Result<Vec<TimeEntryTotal>> {
    let needs_issue_fields = groupings.iter().any(|grouping| grouping.is_issue_field());
    let issue_column = if needs_issue_fields || groupings.contains(&TimeEntryGrouping::Issue) {
        TimeEntryIssueColumn::Included
    } else {
        TimeEntryIssueColumn::Omitted
    };
    let (entries, members) = run_concurrently(
        || {
            time_entries::scan_entries_with_stored_hours(
                redmine,
                search.target.clone(),
                issue_column,
                |entry| EntryKeys {
                    keys: groupings.iter().map(|grouping| grouping.compute_entry_key(entry)).collect(),
                    issue_id: get_optional_id(&entry.issue),
                },
            )
        },
        || fetch_members_for_zero_totals(redmine, search, groupings),
    );
    let entries = entries?;
    let issues_by_id =
        if needs_issue_fields { fetch_entry_issues(redmine, &entries)? } else { HashMap::new() };

    let mut hours_by_group: BTreeMap<Vec<GroupKey>, f64> = BTreeMap::new();
    for (entry, hours) in entries {
        let keys = entry.keys.into_iter().zip(groupings).map(|(key, grouping)| match (key, entry.issue_id) {
            (Some(key), _) => key,
            (None, Some(id)) => grouping.compute_issue_key(issues_by_id.get(&id)),
            (None, None) => GroupKey::from_name("none"),
        });
        *hours_by_group.entry(keys.collect()).or_default() += hours;
    }
    for member in members? {
        hours_by_group.entry(vec![GroupKey::from_reference(&member)]).or_default();
    }

    let versions: BTreeSet<GroupKey> = issues_by_id
        .values()
        .filter_map(|issue| issue.fixed_version.as_ref())
        .map(GroupKey::from_reference)
        .collect();
    let mut totals = Vec::new();
    for (keys, hours) in hours_by_group {
        let names =
            keys.into_iter().zip(groupings).map(|(key, grouping)| grouping.format_name(key, &versions));
        totals.push(TimeEntryTotal { names: names.collect(), hours });
    }
    if !groupings.iter().any(|grouping| grouping.is_calendar_unit()) {
        totals.sort_indirectly_by(|a, b| b.hours.total_cmp(&a.hours));
    }
    Ok(totals)
}

/// Returns the members that get a row even without entries. There are none if any entries may be hidden.
fn fetch_members_for_zero_totals(
    redmine: RedmineClient,
    search: &TimeEntrySearch,
    groupings: &[TimeEntryGrouping],
) -> Result<Vec<NamedRef>> {
    let project_id = match search.all_members_project_id {
        Some(id) if groupings == [TimeEntryGrouping::User] => id,
        _ => return Ok(vec![]),
    };
    let memberships =
        ignore_access_denied_or_not_found(users::fetch_memberships(redmine.bypass_cache(), project_id))?
            .unwrap_or_default();
    if !search.list_restricted_projects(redmine)?.is_empty() {
        return Ok(vec![]);
    }
    Ok(memberships.iter().filter_map(|membership| membership.user.clone()).collect())
}

fn fetch_entry_issues(redmine: RedmineClient, entries: &[(EntryKeys, f64)]) -> Result<HashMap<u64, Issue>> {
    let ids: BTreeSet<u64> = entries.iter().filter_map(|(entry, _)| entry.issue_id).collect();
    let issues = issues::fetch_issues_with_includes(redmine, "issue_id", &Vec::from_iter(ids), "")?;
    Ok(issues.into_iter().map(|issue| (issue.id, issue)).collect())
}

impl GroupKey {
    fn from_name(name: impl Into<String>) -> Self {
        Self { name: name.into(), id: 0 }
    }

    fn from_reference(reference: &NamedRef) -> Self {
        Self { name: reference.name.clone(), id: reference.id }
    }
}

impl TimeEntryGrouping {
    fn is_issue_field(self) -> bool {
        matches!(self, Self::Version | Self::Tracker)
    }

    fn is_calendar_unit(self) -> bool {
        matches!(self, Self::Day | Self::Week | Self::Month)
    }

    /// Returns `None` if the key is a field of the issue.
    fn compute_entry_key(self, entry: &TimeEntry) -> Option<GroupKey> {
        Some(match self {
            Self::Version | Self::Tracker => return None,
            Self::User => GroupKey::from_reference(&entry.user),
            Self::Project => GroupKey::from_reference(&entry.project),
            // A project's override of an activity has a different id, but belongs to the same group.
            Self::Activity => GroupKey::from_name(&entry.activity.name),
            Self::Issue => match get_optional_id(&entry.issue) {
                Some(id) => GroupKey::from_name(format!("#{id}")),
                None => GroupKey::from_name("none"),
            },
            Self::Day => GroupKey::from_name(entry.spent_on.to_string()),
            Self::Week => GroupKey::from_name(CalendarUnit::Week.format_period_label(entry.spent_on)),
            Self::Month => GroupKey::from_name(CalendarUnit::Month.format_period_label(entry.spent_on)),
        })
    }

    /// `issue` is `None` if it is not visible to the current user.
    fn compute_issue_key(self, issue: Option<&Issue>) -> GroupKey {
        let Some(issue) = issue else { return GroupKey::from_name("hidden issues") };
        match (self, &issue.fixed_version) {
            (Self::Version, Some(version)) => GroupKey::from_reference(version),
            (Self::Version, None) => GroupKey::from_name("none"),
            _ => GroupKey::from_reference(&issue.tracker),
        }
    }

    /// Appends the id to a version name that is not unique among `versions`.
    fn format_name(self, key: GroupKey, versions: &BTreeSet<GroupKey>) -> String {
        if self == Self::Version && versions.iter().any(|other| other.name == key.name && other.id != key.id)
        {
            return format!("{} (#{})", key.name, key.id);
        }
        key.name
    }
}
