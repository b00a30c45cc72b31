//! Scans time entries through the CSV export. It has neither pages nor ids, so rows are paired with JSON entries by index.

use std::collections::{HashMap, HashSet};

use csv::StringRecord;

use super::date_format::DateDecoder;
use super::rows::{fetch_csv_rows, parse_hours_cell};
use crate::redmine::model::{LoggedHours, NamedRef, TimeEntry, get_optional_id};
use crate::redmine::paging::{MAX_PAGE_SIZE, MAX_SCAN_ROWS, concatenate_lists};
use crate::redmine::{ProjectScope, RedmineClient, RequestTarget, build_date_range_filter, projects};
use crate::util::dates::add_days;
use crate::util::error::{ErrorCategory, Result};
use crate::util::paging::{PageParams, PageResult};
use crate::util::sort::IndirectSort;

/// For fewer rows, the export's additional requests take longer than JSON.
const MIN_EXPORT_ROWS: usize = 3 * MAX_PAGE_SIZE;
/// Redmine exports about 2,000 rows a second.
const MAX_ROWS_PER_REQUEST: usize = 2500;
/// After a timeout, each request is this many times smaller.
const TIMEOUT_SPLIT_FACTOR: usize = 5;
const MAX_SAMPLING_ROUNDS: usize = 3;
const EXPORT_COLUMNS: [&str; 6] = ["project", "user", "activity", "spent_on", "hours", "issue"];
const PROJECT_COLUMN: usize = 0;
const USER_COLUMN: usize = 1;
const ACTIVITY_COLUMN: usize = 2;
const DATE_COLUMN: usize = 3;
const HOURS_COLUMN: usize = 4;
const ISSUE_COLUMN: usize = 5;

/// The issue column takes Redmine as long as all other columns together.
#[derive(Clone, Copy, PartialEq)]
pub enum TimeEntryIssueColumn {
    Included,
    Omitted,
}

struct TimeEntryExport {
    /// Lists the entries as JSON in the order of `rows`.
    sorted_target: RequestTarget,
    first_page: PageResult<TimeEntry>,
    rows: Vec<StringRecord>,
}

#[derive(Default)]
struct TimeEntryDecoder {
    /// By column index and name.
    references: HashMap<SampleKey, NamedRef>,
    date_decoder: DateDecoder,
}

/// Identifies a missing sample by a column index and a key. One sample resolves all rows with the same key.
type SampleKey = (usize, String);

/// Returns the result of `convert` for each entry, or `None` if the entries must be fetched as JSON.
/// The entries lack ids, comments and custom fields.
/// `target` must have no sort order, and `first_page` must be its first page when sorted by `created_on`.
pub fn scan_time_entries<R>(
    redmine: RedmineClient,
    target: &RequestTarget,
    first_page: &PageResult<TimeEntry>,
    issue_column: TimeEntryIssueColumn,
    convert: impl Fn(TimeEntry) -> R,
) -> Result<Option<Vec<R>>> {
    let Some(export) = fetch_complete_export(redmine, target, first_page, issue_column)? else {
        return Ok(None);
    };
    let Some(decoder) = fetch_samples_and_build_decoder(redmine, &export)? else { return Ok(None) };
    Ok(export.rows.iter().map(|row| decoder.decode_row(row).ok().map(&convert)).collect())
}

/// Returns `None` if JSON is faster, or if the export is rejected, times out twice, or has another row count than `first_page`.
fn fetch_complete_export(
    redmine: RedmineClient,
    target: &RequestTarget,
    first_page: &PageResult<TimeEntry>,
    issue_column: TimeEntryIssueColumn,
) -> Result<Option<TimeEntryExport>> {
    let total_count = first_page.total_count;
    if !(MIN_EXPORT_ROWS..=MAX_SCAN_ROWS).contains(&total_count) {
        return Ok(None);
    }
    let mut columns = EXPORT_COLUMNS.map(String::from).to_vec();
    if issue_column == TimeEntryIssueColumn::Omitted {
        columns.remove(ISSUE_COLUMN);
    }
    let rows_per_request = total_count.min(MAX_ROWS_PER_REQUEST);
    // If the call itself has timed out or is cancelled, the second attempt fails immediately.
    let result = match fetch_export(redmine, target, first_page, &columns, rows_per_request) {
        Err(error) if error.category == ErrorCategory::Timeout => {
            fetch_export(redmine, target, first_page, &columns, rows_per_request / TIMEOUT_SPLIT_FACTOR)
        }
        result => result,
    };
    match result {
        Ok(Some(export))
            if export.rows.len() == total_count && export.first_page.total_count == total_count =>
        {
            Ok(Some(export))
        }
        Err(error) if error.category != ErrorCategory::Timeout => Err(error),
        _ => Ok(None),
    }
}

/// Reads the export in ranges of `spent_on` with about `rows_per_request` rows each. Returns `None` if Redmine rejects it.
fn fetch_export(
    redmine: RedmineClient,
    target: &RequestTarget,
    created_on_page: &PageResult<TimeEntry>,
    columns: &[String],
    rows_per_request: usize,
) -> Result<Option<TimeEntryExport>> {
    if created_on_page.total_count <= rows_per_request {
        let sorted_target = target.clone().with_param("sort", "created_on");
        let first_page =
            PageResult { rows: created_on_page.rows.clone(), total_count: created_on_page.total_count };
        let rows = fetch_csv_rows(redmine, &sorted_target, columns)?;
        return Ok(rows.map(|rows| TimeEntryExport { sorted_target, first_page, rows }));
    }
    let sorted_target = target.clone().with_param("sort", "spent_on");
    let first_page = redmine.fetch_page(&sorted_target, PageParams::from_limit(MAX_PAGE_SIZE))?;
    let ranges =
        fetch_date_range_targets(redmine, &sorted_target, created_on_page.total_count, rows_per_request)?;
    redmine.call.add_expected_steps(ranges.len());
    let parts = redmine.map_concurrently(&ranges, |range| {
        let rows = fetch_csv_rows(redmine, range, columns)?;
        redmine.call.report_progress("Reading time entries from Redmine");
        Ok(rows)
    })?;
    let parts: Option<Vec<Vec<StringRecord>>> = parts.into_iter().collect();
    Ok(parts.map(|parts| TimeEntryExport { sorted_target, first_page, rows: concatenate_lists(parts) }))
}

/// Splits `target`, which is sorted by `spent_on`, at the date of every `rows_per_request`th entry.
fn fetch_date_range_targets(
    redmine: RedmineClient,
    target: &RequestTarget,
    row_count: usize,
    rows_per_request: usize,
) -> Result<Vec<RequestTarget>> {
    let offsets: Vec<usize> = (0..row_count).step_by(rows_per_request).chain([row_count - 1]).collect();
    let pages = redmine.map_concurrently(&offsets, |&offset| {
        redmine.fetch_page::<TimeEntry>(target, PageParams { limit: 1, offset })
    })?;
    let mut start_dates =
        Vec::from_iter(pages.iter().flat_map(|page| &page.rows).map(|entry| entry.spent_on));
    let Some(last_date) = start_dates.pop() else { return Ok(vec![]) };
    start_dates.dedup();
    let end_dates = start_dates.iter().skip(1).map(|&date| add_days(date, -1)).chain([last_date]);
    let filters = start_dates
        .iter()
        .zip(end_dates)
        .filter_map(|(&from, to)| build_date_range_filter(Some(from), Some(to)));
    Ok(filters.map(|(operator, dates)| target.clone().with_filter("spent_on", operator, &dates)).collect())
}

/// Returns `None` if the rows cannot be decoded reliably.
fn fetch_samples_and_build_decoder(
    redmine: RedmineClient,
    export: &TimeEntryExport,
) -> Result<Option<TimeEntryDecoder>> {
    let mut decoder = TimeEntryDecoder::default();
    let mut samples: Vec<(usize, TimeEntry)> = export.first_page.rows.iter().cloned().enumerate().collect();
    for _ in 0..=MAX_SAMPLING_ROUNDS {
        if !samples.iter().all(|(index, entry)| decoder.add_sample(&export.rows[*index], entry)) {
            return Ok(None);
        }
        let sample_indexes = decoder.select_sample_indexes(&export.rows);
        if sample_indexes.is_empty() {
            let is_ambiguous = decoder.has_ambiguous_names(redmine, export)?;
            return Ok(if is_ambiguous { None } else { Some(decoder) });
        }
        let responses =
            redmine.map_concurrently(&sample_indexes, |&index| fetch_sample(redmine, export, index))?;
        let Some(next_samples) = responses.into_iter().collect() else { return Ok(None) };
        samples = next_samples;
    }
    Ok(None)
}

/// Fetches the row at `index` as JSON. Returns `None` if the total count has changed, because then rows have shifted.
fn fetch_sample(
    redmine: RedmineClient,
    export: &TimeEntryExport,
    index: usize,
) -> Result<Option<(usize, TimeEntry)>> {
    let mut page = redmine.fetch_page(&export.sorted_target, PageParams { limit: 1, offset: index })?;
    if page.total_count != export.rows.len() {
        return Ok(None);
    }
    Ok(page.rows.pop().map(|entry| (index, entry)))
}

impl TimeEntryDecoder {
    /// The error identifies the first sample that decoding `row` requires.
    fn decode_row(&self, row: &StringRecord) -> Result<TimeEntry, SampleKey> {
        Ok(TimeEntry {
            project: self.decode_reference(row, PROJECT_COLUMN)?,
            user: self.decode_reference(row, USER_COLUMN)?,
            activity: self.decode_reference(row, ACTIVITY_COLUMN)?,
            spent_on: self.date_decoder.decode_date(&row[DATE_COLUMN]).map_err(|key| (DATE_COLUMN, key))?,
            hours: LoggedHours(parse_hours_cell(&row[HOURS_COLUMN]).ok_or((HOURS_COLUMN, String::new()))?),
            issue: row
                .get(ISSUE_COLUMN)
                .and_then(parse_issue_cell)
                .map(|id| NamedRef { id, name: String::new() }),
            ..TimeEntry::default()
        })
    }

    fn decode_reference(&self, row: &StringRecord, column_index: usize) -> Result<NamedRef, SampleKey> {
        let key = (column_index, row[column_index].to_owned());
        self.references.get(&key).cloned().ok_or(key)
    }

    /// Returns the index of the first row for each missing sample.
    fn select_sample_indexes(&self, rows: &[StringRecord]) -> Vec<usize> {
        let mut covered_keys = HashSet::new();
        let mut indexes = Vec::new();
        for (index, row) in rows.iter().enumerate() {
            if let Err(key) = self.decode_row(row)
                && covered_keys.insert(key)
            {
                indexes.push(index);
            }
        }
        indexes
    }

    /// Returns whether `row` decodes to `entry` after the sample is added.
    fn add_sample(&mut self, row: &StringRecord, entry: &TimeEntry) -> bool {
        for (column_index, reference) in
            [(PROJECT_COLUMN, &entry.project), (USER_COLUMN, &entry.user), (ACTIVITY_COLUMN, &entry.activity)]
        {
            self.references
                .entry((column_index, reference.name.clone()))
                .or_insert_with(|| reference.clone());
        }
        if self.date_decoder.decode_date(&row[DATE_COLUMN]).is_err() {
            self.date_decoder.add_sample(&row[DATE_COLUMN], entry.spent_on);
        }
        let Ok(decoded) = self.decode_row(row) else { return false };
        decoded.project == entry.project
            && decoded.user == entry.user
            // A project's override of an activity has another id, but is the same activity.
            && decoded.activity.name == entry.activity.name
            && decoded.spent_on == entry.spent_on
            && decoded.hours == entry.hours
            && (row.get(ISSUE_COLUMN).is_none() || get_optional_id(&decoded.issue) == get_optional_id(&entry.issue))
    }

    /// Returns whether a user or project name in `export` may refer to another record than its sample.
    fn has_ambiguous_names(&self, redmine: RedmineClient, export: &TimeEntryExport) -> Result<bool> {
        let target = &export.sorted_target;
        let mut user_ids: Vec<u64> = self.iter_references(USER_COLUMN).map(|user| user.id).collect();
        user_ids.sort_indirectly();
        let user_id_chunks = Vec::from_iter(user_ids.chunks(ProjectScope::MAX_PROJECTS_PER_URL));
        let entry_counts = redmine.map_concurrently(&user_id_chunks, |chunk| {
            let target = target.clone().with_filter("user_id", "=", chunk);
            Ok(redmine.fetch_page::<TimeEntry>(&target, PageParams::from_limit(1))?.total_count)
        })?;
        if entry_counts.iter().sum::<usize>() != export.rows.len() {
            return Ok(true);
        }
        let mut project_names: Vec<&String> =
            self.iter_references(PROJECT_COLUMN).map(|project| &project.name).collect();
        project_names.sort_indirectly();
        Ok(!projects::fetch_ambiguous_project_names(redmine, target.get_root_project_id(), &project_names)?
            .is_empty())
    }

    fn iter_references(&self, column_index: usize) -> impl Iterator<Item = &NamedRef> {
        self.references
            .iter()
            .filter(move |((index, _), _)| *index == column_index)
            .map(|(_, reference)| reference)
    }
}

/// Returns the id in a cell such as `Bug #12: Subject`, or `#12` for an issue that the user may not view.
fn parse_issue_cell(cell: &str) -> Option<u64> {
    cell.split('#').skip(1).find_map(|suffix| suffix.split(':').next()?.parse().ok())
}
