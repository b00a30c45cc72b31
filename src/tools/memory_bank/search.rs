//! The `search_documents_by_tags` tool.

use jiff::Timestamp;
use serde::Serialize;

use super::scope_arguments::{BranchArguments, DocsDirectoryArguments, Scope, UnavailableScopesOutput};
use crate::memory_bank::search::{DocumentCriteria, DocumentHit, TagMatchMode};
use crate::services::documents::search::{
    BranchSelection, DocumentOrder, DocumentSearch, OtherBranchMatches, SearchScopes, search_documents,
};
use crate::tools::FilesystemContext;
use crate::tools::framework::arguments::{EnumArgument, arguments, choices};
use crate::tools::framework::output::{
    ToolOutput, fit_rows_to_budget, get_count_if_truncated, take_first_items,
};
use crate::util::error::Result;
use crate::util::paging::PageParams;
use crate::util::text::{normalize_text, truncate_with_ellipsis};

const MAX_LISTED_UNREADABLE_DOCUMENTS: usize = 10;
const MAX_LISTED_BRANCHES: usize = 5;
const MAX_TITLE_BYTES: usize = 200;
const MAX_REASON_BYTES: usize = 120;

choices! {
    enum SearchScope { Branch = "branch", Global = "global", All = "all" }
    enum Match { Or = "or" | "any", And = "and" | "all" }
    enum Order { Best = "best" | "relevance", Recent = "recent" }
}

arguments! {
    struct SearchDocumentsArguments {
        tags: Vec<String>,
        /// Default or
        r#match: Option<Match>,
        /// Words or a question. A "quoted phrase" must occur
        query: Option<String>,
        /// Default all
        scope: Option<SearchScope>,
        sort: Option<Order>,
        ..branch_arguments: BranchArguments,
        ..bank: DocsDirectoryArguments,
        ..page: PageParams,
    }
}

#[derive(Serialize)]
struct DocumentSearchOutput<'a> {
    results: &'a [DocumentRow<'a>],
    total_count: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_offset: Option<usize>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    other_branches: &'a [OtherBranchRow<'a>],
    #[serde(skip_serializing_if = "Option::is_none")]
    other_branches_count: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unavailable: Option<&'a UnavailableScopesOutput>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    unreadable: &'a [UnreadableDocumentRow<'a>],
    #[serde(skip_serializing_if = "Option::is_none")]
    unreadable_count: Option<usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct DocumentRow<'a> {
    path: &'a str,
    title: Option<String>,
    tags: &'a [String],
    last_modified: Option<Timestamp>,
    #[serde(flatten)]
    location: DocumentLocation<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    snippet: Option<String>,
}

#[derive(Serialize)]
struct DocumentLocation<'a> {
    scope: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    branch: Option<&'a str>,
}

#[derive(Serialize)]
struct OtherBranchRow<'a> {
    branch: Option<&'a str>,
    count: usize,
    best: &'a str,
}

#[derive(Serialize)]
struct UnreadableDocumentRow<'a> {
    path: &'a str,
    #[serde(flatten)]
    location: DocumentLocation<'a>,
    reason: String,
}

pub fn search_documents_by_tags(
    context: FilesystemContext,
    args: &SearchDocumentsArguments,
) -> Result<ToolOutput> {
    let tag_match_mode = if args.r#match == Some(Match::And) { TagMatchMode::All } else { TagMatchMode::Any };
    let criteria =
        DocumentCriteria::new(&args.tags, tag_match_mode, args.query.as_deref().unwrap_or_default())?;
    let branches = match args.branch_arguments.get_name() {
        Some(name) if normalize_text(name) == "*" => BranchSelection::All,
        name => BranchSelection::One(name),
    };
    let scopes = match args.scope.unwrap_or(SearchScope::All) {
        SearchScope::Branch => SearchScopes::Branches(branches),
        SearchScope::Global => SearchScopes::Global,
        SearchScope::All => SearchScopes::BranchesAndGlobal(branches),
    };
    let order =
        if args.sort == Some(Order::Recent) { DocumentOrder::Recency } else { DocumentOrder::Relevance };
    let search = search_documents(&args.bank.open_memory_bank(context)?, &criteria, scopes, order)?;

    let unavailable = UnavailableScopesOutput::new(&search.warnings);
    let other_branches: Vec<OtherBranchRow> =
        search.other_branches.iter().map(OtherBranchRow::from).collect();
    let unreadable: Vec<UnreadableDocumentRow> = search
        .results
        .unreadable_documents
        .iter()
        .map(|document| UnreadableDocumentRow {
            path: &document.path,
            location: DocumentLocation::new(search.get_branch(document.store_index), branches),
            reason: truncate_with_ellipsis(&document.error.message, MAX_REASON_BYTES),
        })
        .collect();
    let rows = args
        .page
        .paginate_rows(search.results.hits.iter().collect())
        .map_rows(|hit| DocumentRow::new(hit, &search, &criteria, branches));
    Ok(fit_rows_to_budget(context.call, args.page, &rows, |results, next_offset| {
        ToolOutput::serialize_unpruned(DocumentSearchOutput {
            results,
            total_count: rows.total_count,
            next_offset,
            other_branches: take_first_items(&other_branches, MAX_LISTED_BRANCHES),
            other_branches_count: get_count_if_truncated(&other_branches, MAX_LISTED_BRANCHES),
            unavailable: unavailable.as_ref(),
            unreadable: take_first_items(&unreadable, MAX_LISTED_UNREADABLE_DOCUMENTS),
            unreadable_count: get_count_if_truncated(&unreadable, MAX_LISTED_UNREADABLE_DOCUMENTS),
        })
        .into_table("results")
    }))
}

impl<'a> DocumentRow<'a> {
    fn new(
        hit: &'a DocumentHit,
        search: &'a DocumentSearch,
        criteria: &DocumentCriteria,
        branches: BranchSelection,
    ) -> Self {
        let title = hit.metadata.title.as_deref().or(hit.entry.path.rsplit('/').next());
        Self {
            path: &hit.entry.path,
            title: title.map(|title| truncate_with_ellipsis(title, MAX_TITLE_BYTES)),
            tags: &hit.metadata.tags,
            last_modified: hit.entry.read_modified_time(),
            location: DocumentLocation::new(search.get_branch(hit.store_index), branches),
            snippet: criteria.read_snippet(hit, &search.results),
        }
    }
}

impl<'a> DocumentLocation<'a> {
    /// The `branch` is included only if the search covers all branches.
    fn new(branch: Option<&'a str>, branches: BranchSelection) -> Self {
        let scope = if branch.is_some() { Scope::Branch } else { Scope::Global }.as_str();
        match branches {
            BranchSelection::All => Self { scope, branch },
            BranchSelection::One(_) => Self { scope, branch: None },
        }
    }
}

impl<'a> From<&'a OtherBranchMatches> for OtherBranchRow<'a> {
    fn from(matches: &'a OtherBranchMatches) -> Self {
        Self { branch: matches.branch.as_deref(), count: matches.hit_count, best: &matches.best_path }
    }
}
