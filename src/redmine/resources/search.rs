//! Full-text search. Redmine silently ignores some terms, so `SearchTerms` separates them.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use crate::redmine::deserializers::{deserialize_invalid_as_default, deserialize_null_as_default};
use crate::redmine::issues::build_issues_target;
use crate::redmine::paging::PagedResource;
use crate::redmine::{RedmineClient, RequestTarget, issues};
use crate::util::error::{Result, build_validation_error};
use crate::util::paging::{PageParams, PageResult};
use crate::util::sort::IndirectSort;
use crate::util::text::normalize_width;

const MAX_SEARCHED_TERMS: usize = 5;
const MAX_QUERY_TERMS: usize = 20;

#[derive(Clone, Default, Deserialize)]
pub struct RedmineSearchHit {
    pub id: u64,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub title: String,
    #[serde(rename = "type", default, deserialize_with = "deserialize_null_as_default")]
    pub kind: String,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub url: String,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub description: String,
    #[serde(default, deserialize_with = "deserialize_invalid_as_default")]
    pub datetime: Option<Timestamp>,
}

impl RedmineSearchHit {
    /// Returns `url` relative to the base URL. Its host is the one that Redmine received, which a proxy may have changed.
    pub fn get_path(&self) -> Option<&str> {
        let prefixes = ["/projects/", "/issues/", "/news/", "/documents/", "/boards/"];
        prefixes.iter().find_map(|prefix| self.url.rfind(prefix)).map(|index| &self.url[index..])
    }

    /// Returns the project's identifier and the page's title, which a hit contains only in `url`.
    pub fn parse_wiki_page_path(&self) -> Option<(&str, String)> {
        let (identifier, title) = self.get_path()?.strip_prefix("/projects/")?.split_once("/wiki/")?;
        Some((identifier, percent_decode_str(title).decode_utf8_lossy().into()))
    }

    /// A closed issue has a different type with the same prefix.
    pub fn is_issue(&self) -> bool {
        self.kind.starts_with("issue")
    }
}

impl PagedResource for RedmineSearchHit {
    const LIST_KEY: &str = "results";

    fn get_unique_key(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.id, &self.kind).hash(&mut hasher);
        hasher.finish()
    }
}

#[derive(Default)]
pub struct SearchTerms {
    pub searched: Vec<String>,
    /// Single characters other than kanji, and the terms after the fifth.
    pub ignored: Vec<String>,
}

impl SearchTerms {
    /// Splits `query` at whitespace, including full-width spaces. A "quoted phrase" is one term.
    pub fn from_query(query: &str) -> Result<Self> {
        let segments: Vec<&str> = query.split('"').collect();
        let mut terms = Self::default();
        for (index, segment) in segments.iter().enumerate() {
            let is_quoted = index % 2 == 1 && index + 1 < segments.len();
            if is_quoted {
                terms.add_term(segment.trim())?;
            } else {
                segment.split_whitespace().try_for_each(|term| terms.add_term(term))?;
            }
        }
        if terms.searched.is_empty() && terms.ignored.is_empty() {
            return Err(build_validation_error("The search query contains no terms."));
        }
        Ok(terms)
    }

    fn add_term(&mut self, term: &str) -> Result<()> {
        if term.is_empty() || self.searched.iter().chain(&self.ignored).any(|existing| existing == term) {
            return Ok(());
        }
        let is_searchable = term.chars().count() > 1 || term.chars().any(is_kanji);
        if is_searchable && self.searched.len() < MAX_SEARCHED_TERMS {
            self.searched.push(term.to_owned());
        } else {
            self.ignored.push(term.to_owned());
        }
        if self.ignored.len() > MAX_QUERY_TERMS - MAX_SEARCHED_TERMS {
            return Err(build_validation_error(format!(
                "The search query has too many terms. The limit is {MAX_QUERY_TERMS}."
            )));
        }
        Ok(())
    }

    /// Returns the query with normalized character widths and, if it differs, as entered.
    /// The searched text may contain either form.
    fn list_query_variants(&self) -> Vec<String> {
        let query = self.searched.iter().map(|term| quote_phrase(term)).collect::<Vec<_>>().join(" ");
        let mut variants = vec![normalize_width(&query), query];
        variants.dedup();
        variants
    }
}

fn quote_phrase(term: &str) -> String {
    if term.contains(char::is_whitespace) { format!("\"{term}\"") } else { term.to_owned() }
}

fn is_kanji(character: char) -> bool {
    matches!(
        character,
        '々' | '\u{3400}'..='\u{4dbf}' | '\u{4e00}'..='\u{9fff}' | '\u{f900}'..='\u{fad9}' | '\u{20000}'..='\u{2fa1d}'
    )
}

/// Searches only for `terms.searched`.
pub fn fetch_search_hits(
    redmine: RedmineClient,
    terms: &SearchTerms,
    root_id: Option<u64>,
    result_types: &[&str],
    page: PageParams,
) -> Result<PageResult<RedmineSearchHit>> {
    let targets: Vec<RequestTarget> = terms
        .list_query_variants()
        .iter()
        .map(|query| build_search_target(query, root_id, result_types))
        .collect();
    if let [target] = targets.as_slice() {
        return redmine.fetch_page(target, page);
    }
    let mut hits = redmine
        .map_concurrently(&targets, |target| redmine.scan_rows(target, |hit: RedmineSearchHit| hit))?
        .concat();
    hits.sort_indirectly_by_key(|hit| (Reverse(hit.datetime), hit.get_unique_key()));
    hits.dedup_by_key(|hit| hit.get_unique_key());
    Ok(page.paginate_rows(hits))
}

/// Parses a query such as `#6`. A number without `#` is text, such as an error code.
pub fn parse_issue_id(query: &str) -> Option<u64> {
    normalize_width(query.trim()).strip_prefix('#')?.parse::<u32>().ok().map(u64::from)
}

/// Redmine's search covers only text, so it does not find an issue by its id.
pub fn fetch_issue_as_hit(
    redmine: RedmineClient,
    id: u64,
    root_id: Option<u64>,
) -> Result<Option<RedmineSearchHit>> {
    let target = build_issues_target(root_id).with_id_filter("issue_id", &[id]);
    Ok(issues::scan_issues_as_json(redmine, target, Some)?.pop().map(|issue| RedmineSearchHit {
        id,
        title: format!("{} #{id} ({}): {}", issue.tracker.name, issue.status.name, issue.subject),
        kind: "issue".into(),
        description: issue.description,
        datetime: issue.created_on,
        ..RedmineSearchHit::default()
    }))
}

pub fn search_issue_ids(
    redmine: RedmineClient,
    terms: &SearchTerms,
    root_id: Option<u64>,
) -> Result<BTreeSet<u64>> {
    let id_lists = redmine.map_concurrently(&terms.list_query_variants(), |query| {
        redmine.scan_rows(&build_search_target(query, root_id, &["issues"]), |hit: RedmineSearchHit| hit.id)
    })?;
    Ok(id_lists.into_iter().flatten().collect())
}

fn build_search_target(query: &str, root_id: Option<u64>, result_types: &[&str]) -> RequestTarget {
    // Redmine ignores a `project_id` parameter here.
    let target = match root_id {
        Some(id) => RequestTarget::new(format!("/projects/{id}/search.json"))
            .with_param("scope", "subprojects")
            .set_resource_label("That project"),
        None => RequestTarget::new("/search.json"),
    };
    result_types
        .iter()
        .fold(target.with_param("q", query), |target, result_type| target.with_param(result_type, 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn from_query_separates_terms_that_redmine_ignores() {
        let terms = SearchTerms::from_query("a　猫 \"two words\" cc dd ee ee ff").unwrap();
        assert_eq!(terms.searched, ["猫", "two words", "cc", "dd", "ee"]);
        assert_eq!(terms.ignored, ["a", "ff"]);
    }
}
