//! Wiki pages and full-text search.

use jiff::Timestamp;
use jiff::civil::Date;
use serde::Serialize;

use super::issues::issue_output::{AttachmentRow, build_newest_attachment_rows};
use crate::redmine::RedmineClient;
use crate::redmine::model::NamedRef;
use crate::redmine::name_resolution::{self, NameOrId};
use crate::redmine::search::{RedmineSearchHit, SearchTerms};
use crate::redmine::wiki::{self, WikiPage, build_page_path, normalize_and_validate_title};
use crate::services::change_set::ExecutionMode;
use crate::services::resources::full_text_search::{FullTextQuery, search_full_text};
use crate::services::resources::wiki::{WikiPageRequest, fetch_and_validate_page_change};
use crate::tools::ToolContext;
use crate::tools::framework::argument_types::{FreeText, TrimmedString};
use crate::tools::framework::arguments::{EnumArgument, arguments, choices};
use crate::tools::framework::files::open_upload_files;
use crate::tools::framework::output::{
    ChunkMetadata, ToolOutput, build_list_output, fit_text_to_budget, format_project_list_notice,
    get_chunk_truncation_limits, get_count_if_truncated,
};
use crate::util::dates::to_local_date;
use crate::util::error::{Result, build_usage_error, build_validation_error};
use crate::util::paging::PageParams;
use crate::util::text::edits::TextEdit;
use crate::util::text::{are_texts_equivalent, normalize_text, truncate_with_ellipsis};

const MAX_EXCERPT_BYTES: usize = 160;
const MAX_TITLE_BYTES: usize = 200;
const MAX_LISTED_ATTACHMENTS: usize = 15;

choices! {
    enum SearchType {
        Wiki = "wiki" | "wiki_pages" | "wiki_page" | "wiki-page",
        Issues = "issues" | "issue",
        News = "news",
        Documents = "documents" | "document",
        Messages = "messages" | "message",
    }
}

arguments! {
    struct SearchArguments {
        /// Up to five words, all of which must occur
        query | q: String,
        project_id: Option<NameOrId>,
        types: Vec<SearchType>,
        ..page: PageParams,
    }

    struct GetWikiPageArguments {
        project_id: NameOrId,
        title: Option<String>,
        /// An earlier one
        version: Option<usize>,
        ..page: PageParams,
    }

    struct WriteWikiPageArguments {
        project_id: NameOrId,
        title: String,
        text: Option<FreeText>,
        /// Replace only these spans
        edits: Vec<TextEdit>,
        /// The version read; needed to replace the whole text
        version: Option<usize>,
        /// The parent page's title
        parent | parent_title: Option<FreeText>,
        comments | comment: Option<FreeText>,
        /// File paths
        attachments: Vec<TrimmedString>,
        /// Confirms a text that lacks the old one's later parts
        allow_shorter: bool,
        ..mode: ExecutionMode,
    }
}

#[derive(Serialize)]
struct SearchHitRow {
    r#type: String,
    id: Option<u64>,
    project: Option<String>,
    title: String,
    excerpt: Option<String>,
    date: Option<Date>,
    url: Option<String>,
}

#[derive(Serialize)]
struct WikiPageRow {
    title: String,
    parent: Option<String>,
    version: u64,
}

#[derive(Serialize)]
struct WikiPageOutput<'a> {
    title: &'a str,
    version: u64,
    parent: Option<&'a str>,
    author: Option<&'a NamedRef>,
    comments: &'a str,
    created_on: Option<Timestamp>,
    updated_on: Option<Timestamp>,
    url: String,
    attachments: Vec<AttachmentRow<'a>>,
    attachments_count: Option<usize>,
    created: Option<bool>,
    #[serde(flatten)]
    chunk: Option<ChunkMetadata>,
    text: Option<&'a str>,
}

#[derive(Serialize)]
struct WikiPagePreview<'a> {
    dry_run: bool,
    title: &'a str,
    created: bool,
    version: Option<u64>,
    text_changes: bool,
    chars_before: Option<usize>,
    chars_after: usize,
    parent: Option<&'a str>,
    attachments: Vec<&'a str>,
}

#[derive(Serialize)]
struct FullTextSearchMetadata {
    unavailable: Vec<String>,
}

pub fn search(ToolContext { redmine, call, .. }: ToolContext, args: &SearchArguments) -> Result<ToolOutput> {
    let terms = SearchTerms::from_query(&args.query)?;
    if !terms.ignored.is_empty() {
        let message = format!(
            "Redmine would ignore {:?} in `query`: it searches at most five words, and no single letters. \
             Remove them or put a phrase in double quotes. search_issues has no such limit.",
            terms.ignored
        );
        return Err(build_validation_error(message).add_detail("ignored_words", terms.ignored));
    }
    let types: Vec<&str> = if args.types.is_empty() {
        SearchType::OPTIONS.iter().map(|(search_type, _)| search_type.get_api_name()).collect()
    } else {
        args.types.iter().map(|search_type| search_type.get_api_name()).collect()
    };
    let project_id = name_resolution::resolve_optional_project_id(redmine, &args.project_id)?;
    let query =
        FullTextQuery { text: &args.query, terms: &terms, project_id, types: &types, page: args.page };
    let results = search_full_text(redmine, &query)?;
    let mut unavailable = Vec::new();
    for (search_type, projects) in &results.restricted_projects {
        unavailable.extend(format_project_list_notice(&format!("some or all {search_type}"), projects));
    }
    let rows = results.hits.map_rows(|hit| SearchHitRow::new(redmine, &hit, &terms));
    Ok(build_list_output(call, args.page, rows, FullTextSearchMetadata { unavailable }))
}

impl SearchType {
    fn get_api_name(self) -> &'static str {
        if self == Self::Wiki { "wiki_pages" } else { self.as_str() }
    }
}

impl SearchHitRow {
    fn new(redmine: RedmineClient, hit: &RedmineSearchHit, terms: &SearchTerms) -> Self {
        let row = Self {
            r#type: hit.kind.clone(),
            id: Some(hit.id),
            project: None,
            title: truncate_with_ellipsis(&hit.title, MAX_TITLE_BYTES),
            excerpt: find_excerpt_line(&hit.description, terms)
                .map(|line| truncate_with_ellipsis(line, MAX_EXCERPT_BYTES)),
            date: hit.datetime.map(to_local_date),
            url: None,
        };
        match hit.parse_wiki_page_path() {
            Some((project, title)) => {
                Self { r#type: "wiki".into(), id: None, project: Some(project.into()), title, ..row }
            }
            None if hit.is_issue() => Self { r#type: "issue".into(), ..row },
            None => Self { url: hit.get_path().map(|path| redmine.build_url(path)), ..row },
        }
    }
}

/// Returns the first line of `text` that contains a search term, or else its first non-blank line.
fn find_excerpt_line<'a>(text: &'a str, terms: &SearchTerms) -> Option<&'a str> {
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let first_line = lines.clone().next();
    lines
        .find(|line| terms.searched.iter().any(|term| normalize_text(line).contains(&normalize_text(term))))
        .or(first_line)
}

pub fn get_wiki_page(
    ToolContext { redmine, call, .. }: ToolContext,
    args: &GetWikiPageArguments,
) -> Result<ToolOutput> {
    let project_id = name_resolution::resolve_project_id(redmine, &args.project_id)?;
    let Some(title) = &args.title else {
        let pages = args.page.paginate_rows(wiki::fetch_wiki_index(redmine, project_id)?);
        return Ok(build_list_output(call, args.page, pages.map_rows(WikiPageRow::new), ()));
    };
    let page = wiki::fetch_wiki_page(
        redmine,
        project_id,
        &normalize_and_validate_title(title)?,
        args.version.map(|version| version as u64),
    )?;
    fit_text_to_budget(call, &page.text, "offset", args.page.offset, |text, chunk| {
        ToolOutput::serialize_pruned(WikiPageOutput {
            chunk,
            text: Some(text),
            ..WikiPageOutput::new(redmine, project_id, &page)
        })
    })
}

pub fn write_wiki_page(context: ToolContext, args: &WriteWikiPageArguments) -> Result<ToolOutput> {
    if args.text.is_some() && !args.edits.is_empty() {
        return Err(build_usage_error("Give either `text` or `edits`, not both."));
    }
    if args.text.is_none() && args.edits.is_empty() && args.parent.is_none() && args.attachments.is_empty() {
        return Err(build_usage_error(
            "There is nothing to write. Give `text`, `edits`, `parent` or `attachments`.",
        ));
    }
    let request = WikiPageRequest {
        title: &args.title,
        text: args.text.as_deref(),
        edits: &args.edits,
        version: args.version.map(|version| version as u64),
        parent: args.parent.as_deref(),
        comments: args.comments.as_deref(),
        files: &open_upload_files(context, &args.attachments)?,
        truncation: if args.allow_shorter { None } else { get_chunk_truncation_limits(context.call) },
    };
    let project_id = name_resolution::resolve_project_id(context.redmine, &args.project_id)?;
    let change = fetch_and_validate_page_change(context.redmine, project_id, &request, args.mode)?;
    let stored_page = change.stored_page.as_ref();
    if args.mode == ExecutionMode::Preview {
        return Ok(ToolOutput::serialize_pruned(WikiPagePreview {
            dry_run: true,
            title: &change.title,
            created: stored_page.is_none(),
            version: stored_page.map(|page| page.version),
            text_changes: stored_page.is_none_or(|page| !are_texts_equivalent(&page.text, &change.text)),
            chars_before: stored_page.map(|page| page.text.chars().count()),
            chars_after: change.text.chars().count(),
            parent: change.parent.as_deref(),
            attachments: request.files.iter().map(|file| file.name.as_str()).collect(),
        }));
    }
    let page = change.save_page(context.redmine)?;
    Ok(ToolOutput::serialize_pruned(WikiPageOutput {
        created: Some(stored_page.is_none()),
        ..WikiPageOutput::new(context.redmine, project_id, &page)
    }))
}

impl WikiPageRow {
    fn new(page: WikiPage) -> Self {
        Self { title: page.title, parent: page.parent.map(|parent| parent.title), version: page.version }
    }
}

impl<'a> WikiPageOutput<'a> {
    fn new(redmine: RedmineClient, project_id: u64, page: &'a WikiPage) -> Self {
        Self {
            title: &page.title,
            version: page.version,
            parent: page.parent.as_ref().map(|parent| parent.title.as_str()),
            author: page.author.as_ref(),
            comments: &page.comments,
            created_on: page.created_on,
            updated_on: page.updated_on,
            url: redmine.build_url(build_page_path(project_id, &page.title)),
            attachments: build_newest_attachment_rows(&page.attachments, MAX_LISTED_ATTACHMENTS),
            attachments_count: get_count_if_truncated(&page.attachments, MAX_LISTED_ATTACHMENTS),
            created: None,
            chunk: None,
            text: None,
        }
    }
}
