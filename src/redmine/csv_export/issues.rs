//! Scans issues through the CSV export where it is faster, and as JSON otherwise.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use csv::StringRecord;

use super::ambiguity_check::AmbiguityIndex;
use super::columns::{CellDecoder, ExportColumn, FieldSelection};
use super::range_scan::{RangeScan, parse_row_id};
use super::row_decoder::RowDecoder;
use super::rows::fetch_csv_rows;
use crate::redmine::model::Issue;
use crate::redmine::paging::{MAX_PAGE_SIZE, MAX_SCAN_ROWS, concatenate_lists};
use crate::redmine::{RedmineClient, RequestTarget, issues};
use crate::util::error::Result;
use crate::util::paging::PageParams;
use crate::util::row_store::{RowIndex, RowStore};

/// The first request returns the total count, and also every row of a list up to this length.
const FIRST_PAGE_ROWS: usize = 12;
/// For fewer rows, the export's additional requests take longer than JSON.
const MIN_EXPORT_ROWS: usize = 60;
/// Redmine's default export limit.
const ROWS_PER_REQUEST: usize = 500;
/// Redmine's time for the relations column is quadratic in the row count.
const ROWS_PER_REQUEST_WITH_RELATIONS: usize = 150;
const MAX_SAMPLING_ROUNDS: usize = 3;

/// Returns the result of `convert` for each issue of `target`, sorted by id within a project tree.
/// Only the fields in `field_selection` are guaranteed to be populated.
pub fn scan_issues<R: Send>(
    redmine: RedmineClient,
    target: RequestTarget,
    field_selection: &FieldSelection,
    convert: impl Fn(Issue) -> Option<R> + Sync,
) -> Result<Vec<R>> {
    let store = RowStore::new();
    let indexes = fetch_and_consume_issues(redmine, &target, field_selection, &|issue| {
        Some(store.insert_row(convert(issue)?))
    })?;
    Ok(store.into_selected_rows(&indexes))
}

/// Converts an issue, stores the result and returns its index. Returns `None` to skip the issue.
type IssueConsumer<'a> = &'a (dyn Fn(Issue) -> Option<RowIndex> + Sync);

fn fetch_and_consume_issues(
    redmine: RedmineClient,
    target: &RequestTarget,
    field_selection: &FieldSelection,
    consume: IssueConsumer,
) -> Result<Vec<RowIndex>> {
    redmine.fetch_with_split_targets(target, |parts| {
        let lists = redmine.map_concurrently(parts, |part| {
            let scan = IssueScan { redmine, target: part, field_selection };
            match scan.fetch_and_consume_export(consume)? {
                Some(indexes) => Ok(indexes),
                None => issues::scan_issues_as_json(redmine, scan.build_json_target(), consume),
            }
        })?;
        Ok(concatenate_lists(lists))
    })
}

struct IssueScan<'a> {
    redmine: RedmineClient<'a>,
    target: &'a RequestTarget,
    field_selection: &'a FieldSelection,
}

/// The issues that were fetched as JSON. The value is `None` for an issue that no longer matches the target.
type JsonIssuesById = BTreeMap<u64, Option<Arc<Issue>>>;

/// The rows of an export, and the means to convert them to issues.
struct IssueExport<'a> {
    rows: Vec<StringRecord>,
    decoder: RowDecoder<'a>,
    /// These take precedence over the decoded rows.
    json_issues: JsonIssuesById,
}

impl IssueScan<'_> {
    /// Returns `None`, without calling `consume`, if the issues must be scanned as JSON.
    fn fetch_and_consume_export(&self, consume: IssueConsumer) -> Result<Option<Vec<RowIndex>>> {
        if self.target.has_issue_id_filter() {
            return Ok(None);
        }
        let Some(columns) = self.field_selection.build_export_columns() else { return Ok(None) };
        let newest_page = issues::fetch_unsplit_issue_page(
            self.redmine,
            &self.build_json_target().with_param("sort", "id:desc"),
            PageParams::from_limit(FIRST_PAGE_ROWS),
        )?;
        if newest_page.rows.len() == newest_page.total_count {
            return Ok(Some(newest_page.rows.into_iter().rev().filter_map(consume).collect()));
        }
        if !(MIN_EXPORT_ROWS..=MAX_SCAN_ROWS).contains(&newest_page.total_count) {
            return Ok(None);
        }
        let Some(max_id) = newest_page.rows.first().map(|issue| issue.id) else { return Ok(None) };
        let Some(rows) = self.fetch_export_rows(&columns, max_id, newest_page.total_count)? else {
            return Ok(None);
        };
        let mut export =
            IssueExport { rows, decoder: RowDecoder::new(&columns), json_issues: JsonIssuesById::new() };
        if !self.fetch_and_verify_samples(&mut export)?
            || !self.refetch_and_verify_ambiguous_rows(&mut export, max_id)?
        {
            return Ok(None);
        }
        Ok(Some(export.consume_rows(consume)))
    }

    fn build_json_target(&self) -> RequestTarget {
        if self.field_selection.includes_relations {
            self.target.clone().with_param("include", "relations")
        } else {
            self.target.clone()
        }
    }

    /// Excludes the issues that are created during the scan.
    fn build_bounded_target(&self, max_id: u64) -> RequestTarget {
        self.target.clone().with_filter("issue_id", "<=", &[max_id])
    }

    fn fetch_export_rows(
        &self,
        columns: &[ExportColumn],
        max_id: u64,
        total_count: usize,
    ) -> Result<Option<Vec<StringRecord>>> {
        let ascending_target = self.target.clone().with_param("sort", "id");
        let oldest_page =
            issues::fetch_issue_page(self.redmine, &ascending_target, PageParams::from_limit(1))?;
        let Some(min_id) = oldest_page.rows.first().map(|issue| issue.id.min(max_id)) else {
            return Ok(None);
        };
        let rows_per_request = if self.field_selection.includes_relations {
            ROWS_PER_REQUEST_WITH_RELATIONS
        } else {
            ROWS_PER_REQUEST
        };
        let rows = export_with_spent_hours_fallback(columns, &|column_names| {
            RangeScan {
                target: self.target,
                column_names,
                id_range: min_id..=max_id,
                total_count,
                rows_per_request,
            }
            .fetch_all_rows(self.redmine)
        })?;
        let Some(rows) = rows else { return Ok(None) };
        // If a gateway strips the API key from the export request, the rows are those of the anonymous user.
        let is_complete = rows.len() == total_count
            || rows.len() == issues::count_issues(self.redmine, &self.build_bounded_target(max_id))?;
        Ok(is_complete.then_some(rows))
    }

    /// Adds samples to `export.decoder`. Returns `false` if a sample row does not decode to its JSON issue.
    fn fetch_and_verify_samples(&self, export: &mut IssueExport) -> Result<bool> {
        let IssueExport { rows, decoder, json_issues } = export;
        for _ in 0..MAX_SAMPLING_ROUNDS {
            let sample_rows = select_sample_rows(decoder, rows, json_issues);
            if sample_rows.is_empty() {
                break;
            }
            let sample_ids: Vec<u64> = sample_rows.keys().copied().collect();
            json_issues.extend(self.fetch_json_issues(&sample_ids)?);
            // An issue that changed between its CSV and its JSON request would be a false sample.
            let mut samples = Vec::new();
            for row in self.fetch_rows_by_id(decoder.columns, &sample_ids)? {
                let id = parse_row_id(&row);
                if sample_rows.get(&id) == Some(&&row)
                    && let Some(issue) = &json_issues[&id]
                {
                    decoder.add_sample(&row, issue);
                    samples.push((row, issue));
                }
            }
            if !samples.iter().all(|(row, issue)| decoder.matches_issue(row, issue)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Fetches as JSON each row that cannot be decoded or is ambiguous.
    /// Returns `false` if one differs from its JSON in a way that ambiguity does not explain.
    fn refetch_and_verify_ambiguous_rows(&self, export: &mut IssueExport, max_id: u64) -> Result<bool> {
        let IssueExport { rows, decoder, json_issues } = export;
        let mut ambiguity_index = AmbiguityIndex::default();
        let mut undecodable_ids = Vec::new();
        for row in rows.iter().filter(|row| !json_issues.contains_key(&parse_row_id(row))) {
            match decoder.decode_row(row) {
                Ok(issue) => ambiguity_index.add_issue(decoder.columns, &issue),
                Err(_) => undecodable_ids.push(parse_row_id(row)),
            }
        }
        json_issues.extend(self.fetch_json_issues(&undecodable_ids)?);
        for issue in json_issues.values().flatten() {
            ambiguity_index.add_issue(decoder.columns, issue);
        }
        let redmine = self.redmine;
        let mut ambiguous_ids = ambiguity_index.fetch_ambiguous_issue_ids(
            redmine,
            &self.build_bounded_target(max_id),
            &|target| scan_issues(redmine, target, &FieldSelection::default(), |issue| Some(issue.id)),
        )?;
        ambiguous_ids.retain(|id| !json_issues.contains_key(id));
        let ambiguous_issues = self.fetch_json_issues(&Vec::from_iter(ambiguous_ids))?;
        for row in rows {
            if let Some(Some(issue)) = ambiguous_issues.get(&parse_row_id(row))
                && !decoder.matches_dates_and_estimate(row, issue)
            {
                return Ok(false);
            }
        }
        json_issues.extend(ambiguous_issues);
        Ok(true)
    }

    /// Omits the rows of any request that Redmine rejects.
    fn fetch_rows_by_id(&self, columns: &[ExportColumn], ids: &[u64]) -> Result<Vec<StringRecord>> {
        let responses =
            self.redmine.map_concurrently(&Vec::from_iter(ids.chunks(MAX_PAGE_SIZE)), |chunk| {
                let target = self.target.clone().with_id_filter("issue_id", chunk);
                export_with_spent_hours_fallback(columns, &|column_names| {
                    fetch_csv_rows(self.redmine, &target, column_names)
                })
            })?;
        Ok(responses.into_iter().flatten().flatten().collect())
    }

    /// The result has an entry for each of `ids`. Descriptions are dropped to save memory.
    fn fetch_json_issues(&self, ids: &[u64]) -> Result<JsonIssuesById> {
        let responses =
            self.redmine.map_concurrently(&Vec::from_iter(ids.chunks(MAX_PAGE_SIZE)), |chunk| {
                let target = self.build_json_target().with_id_filter("issue_id", chunk);
                issues::scan_issues_as_json(self.redmine, target, |issue| {
                    Some(Arc::new(Issue { description: String::new(), ..issue }))
                })
            })?;
        let mut issues_by_id = JsonIssuesById::new();
        issues_by_id.extend(ids.iter().map(|&id| (id, None)));
        issues_by_id.extend(responses.into_iter().flatten().map(|issue| (issue.id, Some(issue))));
        Ok(issues_by_id)
    }
}

impl IssueExport<'_> {
    fn consume_rows(mut self, consume: IssueConsumer) -> Vec<RowIndex> {
        let mut indexes = Vec::new();
        for row in &self.rows {
            let issue = match self.json_issues.remove(&parse_row_id(row)) {
                Some(json_issue) => json_issue.map(Arc::unwrap_or_clone),
                None => self.decoder.decode_row(row).ok(),
            };
            indexes.extend(issue.and_then(consume));
        }
        indexes
    }
}

/// Greedily selects rows, by id, that together cover every sample that `decoder` lacks.
fn select_sample_rows<'r>(
    decoder: &RowDecoder,
    rows: &'r [StringRecord],
    json_issues: &JsonIssuesById,
) -> BTreeMap<u64, &'r StringRecord> {
    let mut covered_keys = HashSet::new();
    let mut sample_rows = BTreeMap::new();
    for row in rows.iter().filter(|row| !json_issues.contains_key(&parse_row_id(row))) {
        let previous_count = covered_keys.len();
        covered_keys.extend(decoder.decode_row(row).err().unwrap_or_default());
        if covered_keys.len() > previous_count {
            sample_rows.insert(parse_row_id(row), row);
        }
    }
    sample_rows
}

/// Exports the named columns.
type RowExporter<'a> = &'a dyn Fn(&[String]) -> Result<Option<Vec<StringRecord>>>;

/// Redmine omits the spent hours column for a user who may not view time entries.
/// The export is then repeated without that column, and each row gets an empty cell for it.
fn export_with_spent_hours_fallback(
    columns: &[ExportColumn],
    export: RowExporter,
) -> Result<Option<Vec<StringRecord>>> {
    let mut column_names: Vec<String> = columns.iter().map(|column| column.name.clone()).collect();
    if let Some(rows) = export(&column_names)? {
        return Ok(Some(rows));
    }
    let Some(index) = columns.iter().position(|column| matches!(column.decoder, CellDecoder::SpentHours))
    else {
        return Ok(None);
    };
    column_names.remove(index);
    let Some(rows) = export(&column_names)? else { return Ok(None) };
    Ok(Some(rows.into_iter().map(|row| insert_empty_cell(&row, index)).collect()))
}

fn insert_empty_cell(row: &StringRecord, index: usize) -> StringRecord {
    row.iter().take(index).chain([""]).chain(row.iter().skip(index)).collect()
}
