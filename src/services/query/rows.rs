//! Fetches one page of a query's matches, from Redmine's pagination if possible and otherwise by a scan.

use super::columns::IssueColumn;
use super::conditions::SearchConditions;
use super::coverage::{QueryCoverage, run_with_visibility_coverage};
use super::request::IssueQuery;
use super::search::IssueSearch;
use super::sorting::{IssueSort, fetch_sorted_page};
use crate::redmine::csv_export::FieldSelection;
use crate::redmine::fields::{DESCRIPTION, PROJECT};
use crate::redmine::issues::{self, build_saved_query_target};
use crate::redmine::model::Issue;
use crate::redmine::name_resolution::{self, EntityKind};
use crate::redmine::{ProjectScope, RedmineClient};
use crate::services::custom_fields::LabelResolver;
use crate::util::error::Result;
use crate::util::paging::{PageParams, PageResult};

struct PageLoader<'a> {
    redmine: RedmineClient<'a>,
    /// The displayed columns and the sort columns.
    columns: &'a [&'a IssueColumn],
    label_resolver: LabelResolver<'a>,
}

/// Without `sort`, the newest issue is first, except that a standalone saved query retains its order.
/// The values of the custom fields in `columns` are replaced with their labels.
pub fn fetch_issue_page(
    redmine: RedmineClient,
    query: &IssueQuery,
    sort: Option<&IssueSort>,
    columns: &[IssueColumn],
    page: PageParams,
) -> Result<(PageResult<Issue>, QueryCoverage)> {
    let columns: Vec<&IssueColumn> =
        columns.iter().chain(sort.into_iter().flat_map(IssueSort::iter_columns)).collect();
    run_with_visibility_coverage(redmine, query, &columns, || {
        let mut loader =
            PageLoader { redmine, columns: &columns, label_resolver: LabelResolver::new(redmine) };
        let (issues, coverage) = loader.fetch_rows(query, sort, page)?;
        Ok((issues, QueryCoverage { has_unresolved_labels: loader.label_resolver.is_incomplete, ..coverage }))
    })
}

impl PageLoader<'_> {
    fn fetch_rows(
        &mut self,
        query: &IssueQuery,
        sort: Option<&IssueSort>,
        page: PageParams,
    ) -> Result<(PageResult<Issue>, QueryCoverage)> {
        let redmine = self.redmine;
        if let Some(name) = query.get_standalone_saved_query()
            && sort.is_none()
            && !page.is_unlimited()
        {
            let id =
                name_resolution::resolve_name(redmine, EntityKind::SavedQuery, name, &ProjectScope::All)?.id;
            let target = build_saved_query_target(query.resolve_single_project(redmine)?, id);
            let mut issues = issues::fetch_issue_page(redmine, &target, page)?;
            self.resolve_labels(&mut issues.rows);
            return Ok((issues, QueryCoverage::default()));
        }
        let SearchConditions { search, coverage } = SearchConditions::new(redmine, query)?;
        let newest_first = IssueSort::build_newest_first();
        let sort = sort.unwrap_or(&newest_first);
        if let Some(mut issues) = fetch_sorted_page(redmine, &search, sort, page)? {
            self.resolve_labels(&mut issues.rows);
            return Ok((issues, coverage));
        }
        // The labels are resolved first, because custom fields sort by label.
        let mut issues = self.scan_issues(&search)?;
        self.resolve_labels(&mut issues);
        Ok((page.paginate_rows(sort.fetch_order_and_sort_issues(redmine, issues)?), coverage))
    }

    fn scan_issues(&self, search: &IssueSearch) -> Result<Vec<Issue>> {
        let mut selection = FieldSelection::from_fields(&[&PROJECT]);
        for column in self.columns {
            selection =
                selection.merge_selection(column.build_field_selection(self.redmine, search.project)?);
        }
        let needs_description = self.columns.iter().any(|column| column.is_field(&DESCRIPTION));
        search.scan_issues(self.redmine, selection, |issue| {
            if needs_description { issue } else { Issue { description: String::new(), ..issue } }
        })
    }

    fn resolve_labels(&mut self, issues: &mut [Issue]) {
        for issue in issues {
            self.label_resolver.resolve_issue_labels(issue, |field_id| {
                self.columns.iter().any(|column| column.includes_custom_field(field_id))
            });
        }
    }
}
