//! The sort order of an issue list, converted to Redmine's keys or applied locally.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};

use jiff::civil::Date;

use super::sort_key::{SortDirection, SortKey};
use crate::redmine::field_value::FieldValue;
use crate::redmine::model::Issue;
use crate::redmine::name_resolution::EntityKind;
use crate::redmine::{ProjectScope, RedmineClient, fields, name_candidates, versions};
use crate::services::query::columns::IssueColumn;
use crate::util::error::{Result, build_usage_error, ignore_access_denied_or_not_found};
use crate::util::sort::IndirectSort;
use crate::util::text::{normalize_text, split_list, truncate_with_ellipsis};

/// Redmine ignores any additional keys.
const MAX_REDMINE_SORT_KEYS: usize = 3;

/// Empty values are last in both directions. Ties are ordered by descending ID.
pub struct IssueSort(Vec<(IssueColumn, SortDirection)>);

/// A value's position in ascending order.
#[derive(PartialEq, PartialOrd)]
enum SortRank {
    Number(f64),
    Text(String),
    Empty,
}

impl IssueSort {
    pub fn build_newest_first() -> Self {
        Self(vec![(IssueColumn::Standard(&fields::ID), SortDirection::Descending)])
    }

    /// Each key is `field`, `field:desc` or `-field`.
    pub fn resolve_sort_keys(redmine: RedmineClient, keys: &str, project: Option<u64>) -> Result<Self> {
        let mut columns = Vec::new();
        for key in split_list(keys) {
            let (name, direction) = parse_key(key)?;
            columns.push((
                IssueColumn::from_name(redmine, name.trim_end_matches([':', ' ']), project)?,
                direction,
            ));
        }
        Ok(Self(columns))
    }

    pub fn iter_columns(&self) -> impl Iterator<Item = &IssueColumn> {
        self.0.iter().map(|(column, _)| column)
    }

    /// Returns `None` if Redmine would ignore a key.
    pub(super) fn resolve_redmine_sort_keys(
        &self,
        redmine: RedmineClient,
        project: Option<u64>,
    ) -> Result<Option<Vec<SortKey>>> {
        if self.0.len() > MAX_REDMINE_SORT_KEYS {
            return Ok(None);
        }
        let mut keys = Vec::new();
        for (column, direction) in &self.0 {
            let Some(key) = SortKey::from_column(redmine, column, *direction, project)? else {
                return Ok(None);
            };
            keys.push(key);
        }
        Ok(Some(keys))
    }

    pub fn fetch_order_and_sort_issues(
        &self,
        redmine: RedmineClient,
        issues: Vec<Issue>,
    ) -> Result<Vec<Issue>> {
        let mut ranked_issues: Vec<(Vec<SortRank>, Issue)> =
            issues.into_iter().map(|issue| (vec![], issue)).collect();
        for column in self.iter_columns() {
            let order = if column.is_field(&fields::VERSION) {
                Some(fetch_version_order(redmine, &ranked_issues)?)
            } else {
                fetch_enumeration_order(redmine, column)?
            };
            for (ranks, issue) in &mut ranked_issues {
                ranks.push(compute_rank(column, issue, order.as_deref()));
            }
        }
        ranked_issues.sort_indirectly_by(|(a_ranks, a), (b_ranks, b)| {
            self.compare_ranks(a_ranks, b_ranks).then(b.id.cmp(&a.id))
        });
        Ok(ranked_issues.into_iter().map(|(_, issue)| issue).collect())
    }

    fn compare_ranks(&self, a: &[SortRank], b: &[SortRank]) -> Ordering {
        let orderings = a.iter().zip(b).zip(&self.0).map(|((a, b), (_, direction))| {
            let ascending = a.partial_cmp(b).unwrap_or(Ordering::Equal);
            let has_empty_value = *a == SortRank::Empty || *b == SortRank::Empty;
            if *direction == SortDirection::Descending && !has_empty_value {
                ascending.reverse()
            } else {
                ascending
            }
        });
        orderings.fold(Ordering::Equal, Ordering::then)
    }
}

fn parse_key(key: &str) -> Result<(&str, SortDirection)> {
    if let Some((name, suffix)) = key.rsplit_once([':', ' ']) {
        match normalize_text(suffix).as_str() {
            "asc" => return Ok((name, SortDirection::Ascending)),
            "desc" => return Ok((name, SortDirection::Descending)),
            _ => {}
        }
    }
    if key.contains(':') {
        return Err(build_usage_error(format!(
            "`sort` takes field, field:asc or field:desc, but has the key \"{}\".",
            truncate_with_ellipsis(key, 80)
        )));
    }
    Ok(match key.strip_prefix('-') {
        Some(name) => (name, SortDirection::Descending),
        None => (key, SortDirection::Ascending),
    })
}

/// Returns the IDs in their configured order, or `None` if `column` sorts by value.
fn fetch_enumeration_order(redmine: RedmineClient, column: &IssueColumn) -> Result<Option<Vec<u64>>> {
    let Some(kind @ (EntityKind::Status | EntityKind::Tracker | EntityKind::Priority)) =
        column.get_standard_field().and_then(|field| field.entity_kind)
    else {
        return Ok(None);
    };
    Ok(Some(
        name_candidates::fetch_default_candidates(redmine, kind, &ProjectScope::All)?
            .iter()
            .map(|candidate| candidate.reference.id)
            .collect(),
    ))
}

/// Returns the version IDs in Redmine's order: by due date, then the versions without one.
fn fetch_version_order(redmine: RedmineClient, ranked_issues: &[(Vec<SortRank>, Issue)]) -> Result<Vec<u64>> {
    let project_ids: BTreeSet<u64> = ranked_issues
        .iter()
        .filter(|(_, issue)| issue.fixed_version.is_some())
        .map(|(_, issue)| issue.project.id)
        .collect();
    let version_lists = redmine.map_concurrently(&Vec::from_iter(project_ids), |&id| {
        ignore_access_denied_or_not_found(versions::fetch_project_versions(redmine.bypass_cache(), id))
    })?;
    let due_dates: HashMap<u64, Option<Date>> = version_lists
        .iter()
        .flatten()
        .flat_map(|list| list.iter())
        .map(|version| (version.id, version.due_date))
        .collect();
    let mut keys = BTreeSet::new();
    for version in ranked_issues.iter().filter_map(|(_, issue)| issue.fixed_version.as_ref()) {
        let due_date = due_dates.get(&version.id).copied().flatten();
        keys.insert((due_date.is_none(), due_date, version.name.as_str(), version.id));
    }
    Ok(keys.into_iter().map(|(.., id)| id).collect())
}

fn compute_rank(column: &IssueColumn, issue: &Issue, order: Option<&[u64]>) -> SortRank {
    let value = column.get_value(issue);
    if let Some(order) = order {
        let index = order.iter().position(|&id| Some(id) == value.as_id());
        return index.map_or(SortRank::Empty, |index| SortRank::Number(index as f64));
    }
    match value {
        FieldValue::Reference(reference) => SortRank::Text(reference.name),
        FieldValue::Text(text) if text.is_empty() => SortRank::Empty,
        FieldValue::Text(text) => match text.parse::<f64>() {
            Ok(number) if number.is_finite() && matches!(column, IssueColumn::Custom(_)) => {
                SortRank::Number(number)
            }
            _ => SortRank::Text(text),
        },
        FieldValue::Number(number) => SortRank::Number(number as f64),
        FieldValue::Hours(hours) => SortRank::Number(hours),
        FieldValue::Boolean(boolean) => SortRank::Number(boolean.into()),
        FieldValue::Date(date) => SortRank::Text(date.to_string()),
        FieldValue::Timestamp(time) => SortRank::Text(time.to_string()),
        FieldValue::Empty | FieldValue::Custom(_) => SortRank::Empty,
    }
}
