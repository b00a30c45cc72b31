//! Splits a list request whose filters exceed a size limit into requests with disjoint results.

use std::collections::BTreeSet;

use super::request::RequestTarget;
use crate::redmine::ProjectScope;

/// Web servers accept 8 KB. The rest is for the base path, paging and the export's columns.
const MAX_URL_BYTES: usize = 6000;
/// `IssuesController#index` stores its filters in the session cookie, and responds with 500 if that exceeds 4,096 bytes.
/// After the signature and two rounds of Base64 that leaves 2,250, of which the other session keys take up to 300.
const MAX_SESSION_BYTES: usize = 1900;

/// Filters on a column with one value per row, so that different values match different rows.
const SINGLE_VALUED_FILTERS: [&str; 10] = [
    "assigned_to_id",
    "author_id",
    "category_id",
    "fixed_version_id",
    "issue_id",
    "parent_id",
    "priority_id",
    "status_id",
    "tracker_id",
    "user_id",
];

/// An upper bound for a filter's size in the session, which Ruby's Marshal serializes.
pub fn estimate_filter_bytes(field: &str, values: &[String]) -> usize {
    const BYTES_PER_FILTER: usize = 40;
    const BYTES_PER_VALUE: usize = 8;
    BYTES_PER_FILTER + field.len() + values.iter().map(|value| BYTES_PER_VALUE + value.len()).sum::<usize>()
}

impl RequestTarget {
    /// Returns this target, or several targets within the size limits whose results partition this target's result.
    pub fn split_into_requests(&self) -> Vec<Self> {
        let ProjectScope::Ids(ids) = &self.project_scope else { return self.split_to_fit() };
        ids.chunks(ProjectScope::MAX_PROJECTS_PER_URL)
            .flat_map(|ids| self.clone().set_project_scope(ProjectScope::Ids(ids.to_vec())).split_to_fit())
            .collect()
    }

    /// For an oversized target with a `!` filter: the target without that filter, and the rows to remove from its result.
    pub fn split_oversized_exclusion_filter(&self) -> Option<(Self, Self)> {
        if !self.split_into_requests().iter().any(Self::is_oversized) {
            return None;
        }
        let (field, ids) = self.find_max_length_id_filter("!")?;
        let mut unfiltered = self.clone();
        unfiltered.filters.remove(field);
        Some((unfiltered, self.clone().with_filter(field, "=", &ids)))
    }

    /// The session size of the filters, without the list of projects.
    pub fn estimate_session_bytes(&self) -> usize {
        self.filters.iter().map(|(field, (_, values))| estimate_filter_bytes(field, values)).sum()
    }

    fn is_oversized(&self) -> bool {
        let uses_session = self.get_path() == "/issues.json";
        (uses_session && self.with_project_filter().estimate_session_bytes() > MAX_SESSION_BYTES)
            || self.build_path_and_query().len() > MAX_URL_BYTES
    }

    fn split_to_fit(&self) -> Vec<Self> {
        if self.is_oversized()
            && let Some(halves) = self.bisect_max_length_list()
        {
            return halves.iter().flat_map(Self::split_to_fit).collect();
        }
        vec![self.clone()]
    }

    fn bisect_max_length_list(&self) -> Option<Vec<Self>> {
        let filter = self.find_max_length_id_filter("=");
        if let ProjectScope::Ids(ids) = &self.project_scope
            && ids.len() > filter.as_ref().map_or(1, |(_, ids)| ids.len())
        {
            let halves = ids.chunks(ids.len().div_ceil(2));
            return Some(
                halves.map(|ids| self.clone().set_project_scope(ProjectScope::Ids(ids.to_vec()))).collect(),
            );
        }
        let (field, ids) = filter?;
        let is_comma_list = self.filters[field].1.len() == 1;
        let halves = ids.chunks(ids.len().div_ceil(2)).map(|ids| {
            if is_comma_list {
                self.clone().with_id_filter(field, ids)
            } else {
                self.clone().with_filter(field, "=", ids)
            }
        });
        Some(halves.collect())
    }

    /// Returns the filter with the most ids, among those with `operator` and several distinct ids.
    fn find_max_length_id_filter(&self, operator: &str) -> Option<(&'static str, Vec<u64>)> {
        SINGLE_VALUED_FILTERS
            .into_iter()
            .filter_map(|field| Some((field, self.parse_filter_ids(field, operator)?)))
            .filter(|(_, ids)| ids.len() > 1)
            .max_by_key(|(_, ids)| ids.len())
    }

    /// Returns the sorted, distinct ids of the filter on `field`, if it has `operator` and only numeric values.
    fn parse_filter_ids(&self, field: &str, operator: &str) -> Option<Vec<u64>> {
        let (actual_operator, values) = self.filters.get(field)?;
        if actual_operator != operator {
            return None;
        }
        let ids: BTreeSet<u64> = values
            .iter()
            .flat_map(|value| value.split(','))
            .map(|id| id.parse().ok())
            .collect::<Option<_>>()?;
        Some(Vec::from_iter(ids))
    }
}
