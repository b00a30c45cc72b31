//! Finds the rows whose cells equal a sample's but have another meaning: a different user, version or project with
//! the same name, or a different estimate that rounds to the same two decimals. Redmine's filters use the real values.

use std::collections::{BTreeMap, BTreeSet};

use super::columns::{CellDecoder, ExportColumn, NameUniqueness};
use super::row_decoder::is_exact_in_hundredths;
use crate::redmine::field_value::FieldValue;
use crate::redmine::fields::{ESTIMATE, IssueField, PROJECT};
use crate::redmine::model::Issue;
use crate::redmine::{ProjectScope, RedmineClient, RequestTarget, issues, projects};
use crate::util::error::Result;
use crate::util::parallel::run_concurrently;

/// Fetching this many issues as JSON is faster than verifying their count.
const MAX_DIRECT_FETCH_ISSUES: usize = 8;

/// Returns the ids of all issues that match a target.
type IdScanner<'a> = &'a (dyn Fn(RequestTarget) -> Result<Vec<u64>> + Sync);

/// Issue ids by the name and id of the referenced record.
type IssueIdsByReference = BTreeMap<(String, u64), Vec<u64>>;

/// The decoded values of the fields that can be ambiguous, with the issues that appear to have each value.
#[derive(Default)]
pub struct AmbiguityIndex {
    /// By field name.
    references: BTreeMap<&'static str, (&'static IssueField, IssueIdsByReference)>,
    issue_ids_by_project_name: BTreeMap<String, Vec<u64>>,
    /// By the estimate, formatted as a filter value.
    estimates: BTreeMap<String, EstimateGroup>,
    /// If one value has irregular precision, values that appear exact may also have been rounded.
    has_irregular_estimate: bool,
    has_irregular_spent_hours: bool,
    issue_ids_with_spent_hours: Vec<u64>,
}

struct EstimateGroup {
    is_exact: bool,
    issue_ids: Vec<u64>,
}

/// A claim to verify with Redmine: exactly the issues in `expected_ids` have one of `values` in `field`.
struct FilterAssertion {
    field: &'static IssueField,
    values: Vec<String>,
    expected_ids: BTreeSet<u64>,
}

impl AmbiguityIndex {
    pub fn add_issue(&mut self, columns: &[ExportColumn], issue: &Issue) {
        for column in columns {
            match (column.decoder, column.field) {
                (_, Some(field)) if *field == PROJECT => {
                    self.issue_ids_by_project_name
                        .entry(issue.project.name.clone())
                        .or_default()
                        .push(issue.id);
                }
                (CellDecoder::Reference(_, NameUniqueness::NotUnique), Some(field)) => {
                    let (_, issue_ids) =
                        self.references.entry(field.name).or_insert((field, BTreeMap::new()));
                    if let FieldValue::Reference(reference) = (field.get_value)(issue) {
                        issue_ids.entry((reference.name, reference.id)).or_default().push(issue.id);
                    }
                }
                (CellDecoder::EstimatedHours, _) => {
                    let Some(hours) = issue.estimated_hours else { continue };
                    self.has_irregular_estimate |= has_irregular_precision(hours);
                    let empty_group =
                        EstimateGroup { is_exact: is_exact_in_hundredths(hours), issue_ids: vec![] };
                    self.estimates
                        .entry(format!("{hours:.6}"))
                        .or_insert(empty_group)
                        .issue_ids
                        .push(issue.id);
                }
                (CellDecoder::SpentHours, _) => {
                    if let Some(hours) = issue.spent_hours
                        && hours != 0.0
                    {
                        self.has_irregular_spent_hours |= has_irregular_precision(hours);
                        self.issue_ids_with_spent_hours.push(issue.id);
                    }
                }
                _ => {}
            }
        }
    }

    /// Returns the ids of the issues that must be fetched as JSON.
    /// `target` must match the issues that were added to this index, and no newer ones.
    pub fn fetch_ambiguous_issue_ids(
        &self,
        redmine: RedmineClient,
        target: &RequestTarget,
        scan_ids: IdScanner,
    ) -> Result<BTreeSet<u64>> {
        let (unconfirmed_ids, ids_in_ambiguous_projects) = run_concurrently(
            || {
                redmine.map_concurrently(&self.build_assertions(), |assertion| {
                    assertion.fetch_unconfirmed_issue_ids(redmine, target, scan_ids)
                })
            },
            || self.fetch_ids_in_ambiguous_projects(redmine, target),
        );
        let mut ids: BTreeSet<u64> = unconfirmed_ids?.into_iter().flatten().collect();
        ids.extend(ids_in_ambiguous_projects?);
        ids.extend(self.list_unverifiable_ids());
        Ok(ids)
    }

    fn fetch_ids_in_ambiguous_projects(
        &self,
        redmine: RedmineClient,
        target: &RequestTarget,
    ) -> Result<Vec<u64>> {
        let names = Vec::from_iter(self.issue_ids_by_project_name.keys());
        let ambiguous_names =
            projects::fetch_ambiguous_project_names(redmine, target.get_root_project_id(), &names)?;
        Ok(ambiguous_names
            .iter()
            .filter_map(|name| self.issue_ids_by_project_name.get(name))
            .flatten()
            .copied()
            .collect())
    }

    /// No count can verify these issues. The combined count of two records with the same name is independent of
    /// which issue has which record, and Redmine has no exact filter on spent hours.
    fn list_unverifiable_ids(&self) -> Vec<u64> {
        let mut ids = Vec::new();
        if self.has_irregular_spent_hours {
            ids.extend(&self.issue_ids_with_spent_hours);
        }
        for (_, issue_ids_by_reference) in self.references.values() {
            let entries = Vec::from_iter(issue_ids_by_reference);
            for same_name_entries in entries.chunk_by(|((a, _), _), ((b, _), _)| a == b) {
                if same_name_entries.len() > 1 {
                    ids.extend(same_name_entries.iter().flat_map(|(_, issue_ids)| *issue_ids));
                }
            }
        }
        ids
    }

    fn build_assertions(&self) -> Vec<FilterAssertion> {
        let mut assertions = Vec::new();
        for (field, issue_ids_by_reference) in self.references.values() {
            for chunk in Vec::from_iter(issue_ids_by_reference).chunks(ProjectScope::MAX_PROJECTS_PER_URL) {
                assertions.push(FilterAssertion {
                    field,
                    values: chunk.iter().map(|((_, id), _)| id.to_string()).collect(),
                    expected_ids: chunk.iter().flat_map(|(_, issue_ids)| issue_ids.iter().copied()).collect(),
                });
            }
        }
        for (hours, group) in &self.estimates {
            if !group.is_exact || self.has_irregular_estimate {
                assertions.push(FilterAssertion {
                    field: &ESTIMATE,
                    values: vec![hours.clone()],
                    expected_ids: group.issue_ids.iter().copied().collect(),
                });
            }
        }
        assertions
    }
}

impl FilterAssertion {
    fn fetch_unconfirmed_issue_ids(
        &self,
        redmine: RedmineClient,
        target: &RequestTarget,
        scan_ids: IdScanner,
    ) -> Result<BTreeSet<u64>> {
        if self.expected_ids.len() <= MAX_DIRECT_FETCH_ISSUES {
            return Ok(self.expected_ids.clone());
        }
        // This may replace a filter on the same field. That is safe, because `values` is a subset of its values.
        let target = target.clone().with_filter(self.field.key, "=", &self.values);
        if issues::count_issues(redmine, &target)? == self.expected_ids.len() {
            return Ok(BTreeSet::new());
        }
        let actual_ids = BTreeSet::from_iter(scan_ids(target)?);
        Ok(&self.expected_ids - &actual_ids)
    }
}

/// Returns whether `hours` is a multiple of neither a minute nor a hundredth of an hour.
fn has_irregular_precision(hours: f64) -> bool {
    !is_nearly_integer(hours * 60.0) && !is_nearly_integer(hours * 100.0)
}

fn is_nearly_integer(number: f64) -> bool {
    (number - number.round()).abs() < 1e-3
}
