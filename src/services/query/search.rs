//! An issue search in which every filter is either verifiably applied by Redmine or applied locally.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Display;
use std::sync::Arc;

use jiff::civil::Date;

use super::value_filter::ValueFilter;
use crate::redmine::csv_export::FieldSelection;
use crate::redmine::field_value::FieldValue;
use crate::redmine::fields::{
    ASSIGNEE, CATEGORY, DUE_DATE, FIELDS, IssueField, PRIORITY, START_DATE, VERSION,
};
use crate::redmine::issues::{MAX_IDS_PER_URL, build_issues_target};
use crate::redmine::model::Issue;
use crate::redmine::search::SearchTerms;
use crate::redmine::{
    ProjectScope, RedmineClient, RequestTarget, build_date_range_filter, csv_export, estimate_filter_bytes,
    issues, search,
};
use crate::util::dates::DatePeriod;
use crate::util::error::{ErrorCause, Result, build_validation_error};
use crate::util::paging::{PageParams, PageResult};
use crate::util::parallel::run_concurrently;
use crate::util::text::{normalize_text, truncate_with_ellipsis};

type IssuePredicate = Arc<dyn Fn(&Issue) -> bool + Send + Sync>;

/// Redmine ignores a filter on one of these fields if every tracker disables it.
static DISABLEABLE_FIELDS: [&IssueField; 6] =
    [&ASSIGNEE, &VERSION, &CATEGORY, &START_DATE, &DUE_DATE, &PRIORITY];
/// Keeps a URL below the 8 KB that web servers accept.
const MAX_VALUES_PER_URL: usize = 100;
/// The share of Redmine's session cookie for the caller's filters. Pagination and scans use the remainder.
const MAX_FILTER_BYTES: usize = 1400;

/// A possible cause of a `total_count` that is too high although every row of the page matches.
#[derive(Clone)]
enum OvercountCheck {
    FilterIgnored(&'static str),
    ExcessRows(RequestTarget),
}

#[derive(Clone)]
pub struct IssueSearch {
    pub(super) project: Option<u64>,
    target: RequestTarget,
    /// Also checked for the filters sent to Redmine, because it ignores a filter on a disabled field.
    predicates: Vec<IssuePredicate>,
    /// Whether a predicate is only local, so that Redmine's pages and count are not the result.
    needs_scan: bool,
    allowed_ids: Option<BTreeSet<u64>>,
    overcount_checks: Vec<OvercountCheck>,
    /// The fields that `predicates` read.
    field_selection: FieldSelection,
}

impl IssueSearch {
    pub fn new(project: Option<u64>) -> Self {
        Self {
            project,
            target: build_issues_target(project),
            predicates: vec![],
            needs_scan: false,
            allowed_ids: None,
            overcount_checks: vec![],
            field_selection: FieldSelection::default(),
        }
    }

    /// Adds a Redmine filter, with the `predicate` that verifies the returned rows.
    pub fn add_filter(
        &mut self,
        field: &str,
        operator: &str,
        values: &[impl Display],
        predicate: impl Fn(&Issue) -> bool + Send + Sync + 'static,
    ) {
        self.target = self.target.clone().with_filter(field, operator, values);
        let standard_fields =
            Vec::from_iter(FIELDS.iter().copied().filter(|standard_field| standard_field.key == field));
        self.extend_field_selection(FieldSelection::from_fields(&standard_fields));
        if let Some(standard_field) =
            DISABLEABLE_FIELDS.iter().find(|standard_field| standard_field.key == field)
        {
            self.overcount_checks.push(OvercountCheck::FilterIgnored(standard_field.key));
        }
        self.predicates.push(Arc::new(predicate));
    }

    /// Returns whether one more filter fits in the URL and in Redmine's session cookie.
    pub fn can_add_filter(&self, field: &str, values: &[impl Display]) -> bool {
        let values = Vec::from_iter(values.iter().map(ToString::to_string));
        values.len() <= MAX_VALUES_PER_URL
            && self.target.estimate_session_bytes() + estimate_filter_bytes(field, &values)
                <= MAX_FILTER_BYTES
    }

    pub fn get_operator(&self, field: &str) -> Option<&str> {
        self.target.get_operator(field)
    }

    /// For a filter that is wider than its predicate: `excess_target` finds the additional issues that it matches.
    pub fn add_overcount_check(&mut self, excess_target: RequestTarget) {
        self.overcount_checks.push(OvercountCheck::ExcessRows(excess_target));
    }

    pub fn restrict_to_projects(&mut self, projects: Vec<u64>) {
        self.target = self.target.clone().set_project_scope(ProjectScope::Ids(projects));
    }

    /// Adds a filter that Redmine cannot apply. `selection` contains the fields that `predicate` reads.
    pub fn add_local_filter(
        &mut self,
        selection: FieldSelection,
        predicate: impl Fn(&Issue) -> bool + Send + Sync + 'static,
    ) {
        self.needs_scan = true;
        self.extend_field_selection(selection);
        self.predicates.push(Arc::new(predicate));
    }

    fn extend_field_selection(&mut self, selection: FieldSelection) {
        self.field_selection = std::mem::take(&mut self.field_selection).merge_selection(selection);
    }

    /// Like `add_filter`, for an operator without values.
    pub fn add_unary_filter(
        &mut self,
        field: &str,
        operator: &str,
        predicate: impl Fn(&Issue) -> bool + Send + Sync + 'static,
    ) {
        self.add_filter(field, operator, &[""; 0], predicate);
    }

    pub fn with_empty_field(mut self, field: &'static IssueField) -> Self {
        self.add_unary_filter(field.key, "!*", |issue| (field.get_value)(issue) == FieldValue::Empty);
        self
    }

    /// `from` and `to` are inclusive.
    pub fn add_date_range_filter(
        &mut self,
        field: &'static IssueField,
        from: Option<Date>,
        to: Option<Date>,
    ) {
        let (operator, values) = build_date_range_filter(from, to).unwrap_or(("*", vec![]));
        self.add_filter(field.key, operator, &values, move |issue| {
            (field.get_value)(issue).as_date().is_some_and(|date| DatePeriod { from, to }.contains_date(date))
        });
    }

    /// Filters by the ID that `field` refers to, in Redmine if one filter can express `ids`.
    pub fn add_reference_filter(&mut self, field: &'static IssueField, ids: ValueFilter<u64>) {
        if ids.is_empty() {
            return;
        }
        let filter = ids
            .to_redmine_filter()
            .map(|(operator, values)| (operator, values.into_iter().copied().collect::<Vec<u64>>()));
        let predicate = build_reference_predicate(field, ids);
        // Without a project, Redmine ignores a category.
        let is_ignored = *field == CATEGORY && self.project.is_none();
        match filter {
            Some((operator, values)) if !is_ignored && self.can_add_filter(field.key, &values) => {
                self.add_filter(field.key, operator, &values, predicate)
            }
            _ => self.add_local_filter(FieldSelection::from_fields(&[field]), predicate),
        }
    }

    pub fn restrict_to_ids(&mut self, ids: BTreeSet<u64>) {
        self.allowed_ids = Some(match &self.allowed_ids {
            Some(current_ids) => current_ids & &ids,
            None => ids,
        });
    }

    fn matches_issue(&self, issue: &Issue) -> bool {
        self.allowed_ids.as_ref().is_none_or(|ids| ids.contains(&issue.id))
            && self.predicates.iter().all(|predicate| predicate(issue))
    }

    /// Returns no targets if `allowed_ids` is empty.
    fn build_request_targets(&self) -> Vec<RequestTarget> {
        let Some(ids) = &self.allowed_ids else { return vec![self.target.clone()] };
        let ids: Vec<u64> = ids.iter().copied().collect();
        ids.chunks(MAX_IDS_PER_URL).map(|ids| self.target.clone().with_id_filter("issue_id", ids)).collect()
    }

    /// Returns false if `fetch_page` is certain to return `None`.
    pub fn can_fetch_page(&self, page: PageParams) -> bool {
        !self.needs_scan && !page.is_unlimited() && self.build_request_targets().len() == 1
    }

    /// Fetches one of Redmine's pages. Returns `None` if it may be incorrect, in which case the caller must scan.
    pub fn fetch_page(
        &self,
        redmine: RedmineClient,
        sort: &str,
        page: PageParams,
    ) -> Result<Option<PageResult<Issue>>> {
        if !self.can_fetch_page(page) {
            return Ok(None);
        }
        let target = &self.build_request_targets()[0];
        let (result, check_results) = run_concurrently(
            || issues::fetch_issue_page(redmine, &target.clone().with_param("sort", sort), page),
            || redmine.map_concurrently(&self.overcount_checks, |check| self.may_overcount(redmine, check)),
        );
        let (result, check_results) = match result.and_then(|result| Ok((result, check_results?))) {
            Err(error) if error.cause == ErrorCause::TooManyProjects => return Ok(None),
            results => results?,
        };
        let is_count_exact = result.rows.len() == result.total_count || !check_results.contains(&true);
        if !is_count_exact || !result.rows.iter().all(|issue| self.matches_issue(issue)) {
            return Ok(None);
        }
        Ok(Some(result))
    }

    fn may_overcount(&self, redmine: RedmineClient, check: &OvercountCheck) -> Result<bool> {
        Ok(match check {
            OvercountCheck::FilterIgnored(filter) => {
                !issues::is_filter_available(redmine, self.project, filter)?
            }
            OvercountCheck::ExcessRows(excess_target) => issues::count_issues(redmine, excess_target)? > 0,
        })
    }

    /// Returns `convert_issue` of every match. `selection` contains the fields that it reads.
    pub fn scan_issues<R: Send>(
        &self,
        redmine: RedmineClient,
        selection: FieldSelection,
        convert_issue: impl Fn(Issue) -> R + Sync,
    ) -> Result<Vec<R>> {
        let selection = selection.merge_selection(self.field_selection.clone());
        let rows_by_target = redmine.map_concurrently(&self.build_request_targets(), |target| {
            csv_export::issues::scan_issues(redmine, target.clone(), &selection, |issue| {
                if self.matches_issue(&issue) { Some((issue.id, convert_issue(issue))) } else { None }
            })
        })?;
        // If Redmine drops a filter that was split across requests, each of them returns the same issues.
        let mut seen_ids = HashSet::new();
        Ok(rows_by_target
            .into_iter()
            .flatten()
            .filter(|(id, _)| seen_ids.insert(*id))
            .map(|(_, row)| row)
            .collect())
    }

    /// Matches the issues whose subject, description or notes contain every term. `#6` also matches issue 6.
    pub fn search_and_add_text_filter(&mut self, redmine: RedmineClient, query: &str) -> Result<()> {
        let terms = SearchTerms::from_query(query)?;
        if !terms.searched.is_empty() {
            let ids = search::search_issue_ids(redmine, &terms, self.project)?;
            self.restrict_to_ids(ids.into_iter().chain(search::parse_issue_id(query)).collect());
        }
        if !terms.ignored.is_empty() && !issues::is_filter_available(redmine, self.project, "notes")? {
            return Err(build_validation_error(format!(
                "This Redmine cannot search for {:?} in `query`: it ignores single letters and terms after the fifth. \
                 Omit them.",
                terms.ignored
            )));
        }
        terms.ignored.iter().try_for_each(|term| self.search_and_add_term_filter(redmine, term))
    }

    /// Filters by a `term` that Redmine's search ignores: in notes with a Redmine filter, and locally in other text.
    fn search_and_add_term_filter(&mut self, redmine: RedmineClient, term: &str) -> Result<()> {
        let values =
            [if term.contains(char::is_whitespace) { format!("\"{term}\"") } else { term.to_owned() }];
        let unfiltered = Self::new(self.project);
        if !unfiltered.can_add_filter("notes", &values) {
            return Err(build_validation_error(format!(
                "The term {:?} in `query` is too long for a Redmine filter. Make it one of the first five terms.",
                truncate_with_ellipsis(term, 60)
            )));
        }
        let base_search = if self.can_add_filter("notes", &values) { &*self } else { &unfiltered };
        let note_matches = redmine.map_concurrently(&base_search.build_request_targets(), |target| {
            issues::fetch_issue_ids(redmine, target.clone().with_filter("notes", "~", &values))
        })?;
        let term = normalize_text(term);
        self.add_local_filter(FieldSelection::select_all_fields(), move |issue| {
            note_matches.iter().any(|ids| ids.contains(&issue.id))
                || [&issue.subject, &issue.description]
                    .iter()
                    .any(|text| normalize_text(text).contains(&term))
        });
        Ok(())
    }
}

fn build_reference_predicate(field: &'static IssueField, ids: ValueFilter<u64>) -> impl Fn(&Issue) -> bool {
    move |issue| ids.matches_value(|id| id.copied() == (field.get_value)(issue).as_id())
}
