//! Redmine's full-text search, extended with a lookup by issue id.

use crate::redmine::RedmineClient;
use crate::redmine::search::{self, RedmineSearchHit, SearchTerms};
use crate::services::visibility;
use crate::util::error::Result;
use crate::util::paging::{PageParams, PageResult};

pub struct FullTextQuery<'a> {
    pub text: &'a str,
    /// The terms that Redmine extracts from `text`.
    pub terms: &'a SearchTerms,
    pub project_id: Option<u64>,
    /// Redmine's names of the types to search, such as "wiki_pages".
    pub types: &'a [&'static str],
    pub page: PageParams,
}

pub struct FullTextResults {
    pub hits: PageResult<RedmineSearchHit>,
    /// For each type, the names of the projects in which the user cannot see all of its records.
    pub restricted_projects: Vec<(&'static str, Vec<String>)>,
}

pub fn search_full_text(redmine: RedmineClient, query: &FullTextQuery) -> Result<FullTextResults> {
    let hits = fetch_hits(redmine, query)?;
    let mut restricted_projects = Vec::new();
    for &search_type in query.types {
        let names = visibility::fetch_projects_with_hidden_results(redmine, query.project_id, search_type)?;
        restricted_projects.push((search_type, names));
    }
    Ok(FullTextResults { hits, restricted_projects })
}

/// If the query is an issue id, that issue is the first hit.
fn fetch_hits(redmine: RedmineClient, query: &FullTextQuery) -> Result<PageResult<RedmineSearchHit>> {
    let &FullTextQuery { text, terms, project_id, types, page } = query;
    if types.contains(&"issues")
        && let Some(issue_id) = search::parse_issue_id(text)
        && let Some(issue) = search::fetch_issue_as_hit(redmine, issue_id, project_id)?
    {
        let all_pages = PageParams::from_limit(PageParams::UNLIMITED);
        let mut hits = search::fetch_search_hits(redmine, terms, project_id, types, all_pages)?.rows;
        hits.retain(|hit| !hit.is_issue() || hit.id != issue.id);
        hits.insert(0, issue);
        return Ok(page.paginate_rows(hits));
    }
    search::fetch_search_hits(redmine, terms, project_id, types, page)
}
