//! The `read_context` tool.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::scope_arguments::{BranchArguments, DocsDirectoryArguments, UnavailableScopesOutput};
use crate::memory_bank::branch::parse_issue_id;
use crate::memory_bank::format::is_json_path;
use crate::memory_bank::json::{self, LazyJsonNode};
use crate::services::documents::context::{
    BRANCH_CORE_FILES, ContextDocument, list_branch_and_global_documents,
};
use crate::tools::FilesystemContext;
use crate::tools::framework::arguments::arguments;
use crate::tools::framework::output::{ToolOutput, get_byte_budget};
use crate::util::byte_budget::ByteBudget;
use crate::util::error::Result;
use crate::util::json::to_json;
use crate::util::sort::IndirectSort;
use crate::util::text::{truncate_to_json_escaped_bytes, truncate_with_ellipsis};

const MAX_TITLE_BYTES: usize = 80;
const MAX_SHORT_GLOBAL_FILE_BYTES: usize = 1000;
pub const OMISSION_MARKER: &str = " [… read_document has the rest …] ";
const TOO_LONG_NOTICE: &str = "Too long. Use read_document.";
/// The bytes of the budget that are reserved for the output's keys and page metadata.
const OUTPUT_OVERHEAD_BYTES: usize = 400;

arguments! {
    struct ReadContextArguments {
        /// Read on in a large bank
        offset: Option<usize>,
        /// Ignored
        _language: Option<String>,
        ..branch_arguments: BranchArguments,
        ..bank: DocsDirectoryArguments,
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct ReadContextOutput<'a> {
    branch: Option<&'a str>,
    #[serde(rename = "issue_id", skip_serializing_if = "Option::is_none")]
    issue_id: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unavailable: Option<UnavailableScopesOutput>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    to_start: Vec<String>,
    branch_memory: ScopeContentsOutput,
    global_memory: ScopeContentsOutput,
    #[serde(flatten)]
    page_metadata: Option<ContextPageMetadata>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct ScopeContentsOutput {
    available_files: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    titles: BTreeMap<String, String>,
    core_files: BTreeMap<String, Value>,
    /// The head and tail of each core file that exceeds the budget.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    excerpts: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    not_included: BTreeMap<String, String>,
}

#[derive(Serialize)]
struct ContextPageMetadata {
    partial: bool,
    total_files: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_offset: Option<usize>,
}

/// Adds documents to `output` while they fit. Each method leaves `reserved_bytes` unallocated.
struct ContextOutputBuilder<'a> {
    output: ReadContextOutput<'a>,
    budget: ByteBudget,
}

pub fn read_context(context: FilesystemContext, args: &ReadContextArguments) -> Result<ToolOutput> {
    let bank = args.bank.open_memory_bank(context)?;
    let listing = list_branch_and_global_documents(&bank, args.branch_arguments.get_name())?;
    let branch = listing.branch.as_deref();
    let mut output = ReadContextOutput {
        branch,
        issue_id: branch.and_then(parse_issue_id),
        unavailable: UnavailableScopesOutput::new(&listing.warnings),
        ..ReadContextOutput::default()
    };
    if listing.is_branch_uninitialized() {
        output.to_start =
            BRANCH_CORE_FILES.iter().map(|(stem, purpose)| format!("{stem}.md: {purpose}")).collect();
    }

    let max_bytes = match get_byte_budget(context.call) {
        Some(bytes) => bytes.saturating_sub(OUTPUT_OVERHEAD_BYTES + compute_serialized_size(&output)),
        None => usize::MAX,
    };
    let mut builder = ContextOutputBuilder { output, budget: ByteBudget::new(max_bytes) };
    let offset = args.offset.unwrap_or(0);
    let end = offset + builder.add_documents(listing.documents.get(offset..).unwrap_or_default());

    let mut output = builder.output;
    let total_files = listing.documents.len();
    let next_offset = (end < total_files).then_some(end);
    if offset > 0 || next_offset.is_some() {
        output.page_metadata = Some(ContextPageMetadata { partial: true, total_files, next_offset });
    }
    Ok(ToolOutput::serialize_unpruned(output))
}

impl ContextOutputBuilder<'_> {
    /// Adds names, titles and core files in order of priority. Returns the number of documents that were listed.
    fn add_documents(&mut self, documents: &[ContextDocument]) -> usize {
        let branch_core_files: Vec<&ContextDocument> =
            documents.iter().take_while(|document| document.is_core && !document.is_global).collect();

        // Names and titles have priority, but up to half of the budget is reserved for the branch's core files.
        let core_bytes: usize = branch_core_files.iter().copied().map(read_core_file_output_size).sum();
        let reserved_bytes = core_bytes.min(self.budget.get_remaining_bytes() / 2);
        let mut name_count = self.add_file_names(documents, reserved_bytes);
        let title_count = self.add_titles(&documents[..name_count], reserved_bytes);
        // A long log on the branch must not displace a short global rule.
        for document in iter_global_core_files(&documents[..name_count]) {
            let unusable_bytes =
                self.budget.get_remaining_bytes().saturating_sub(MAX_SHORT_GLOBAL_FILE_BYTES);
            self.try_add_full_content(document, reserved_bytes.max(unusable_bytes));
        }
        self.add_branch_core_files(branch_core_files);

        name_count += self.add_file_names(&documents[name_count..], 0);
        self.add_titles(&documents[title_count..name_count], 0);
        for document in iter_global_core_files(&documents[..name_count]) {
            self.try_add_full_content(document, 0);
        }
        name_count
    }

    /// Returns the number of names that fit. A core file is listed as too long until its content is added.
    fn add_file_names(&mut self, documents: &[ContextDocument], reserved_bytes: usize) -> usize {
        for (index, document) in documents.iter().enumerate() {
            let path = &document.entry.path;
            let mut bytes = compute_serialized_size(path);
            if document.is_core {
                bytes += compute_serialized_size(path) + compute_serialized_size(&TOO_LONG_NOTICE);
            }
            if !self.budget.try_allocate_bytes(bytes, reserved_bytes) {
                return index;
            }
            let contents = self.get_scope_contents_mut(document);
            contents.available_files.push(path.clone());
            if document.is_core {
                contents.not_included.insert(path.clone(), TOO_LONG_NOTICE.into());
            }
        }
        documents.len()
    }

    /// Returns the index of the first document whose title does not fit, or the number of documents.
    fn add_titles(&mut self, documents: &[ContextDocument], reserved_bytes: usize) -> usize {
        for (index, document) in documents.iter().enumerate() {
            let Some(title) = document.read_title() else { continue };
            let title = truncate_with_ellipsis(&title, MAX_TITLE_BYTES);
            let path = &document.entry.path;
            let bytes = compute_serialized_size(path) + compute_serialized_size(&title);
            if !self.budget.try_allocate_bytes(bytes, reserved_bytes) {
                return index;
            }
            self.get_scope_contents_mut(document).titles.insert(path.clone(), title);
        }
        documents.len()
    }

    /// Gives each file an equal share of the budget. The unused share of a short file goes to the longer ones.
    fn add_branch_core_files(&mut self, mut documents: Vec<&ContextDocument>) {
        documents.sort_indirectly_by_cached_key(|document| document.read_text().map_or(0, |text| text.len()));
        for (index, document) in documents.iter().enumerate() {
            let remaining_bytes = self.budget.get_remaining_bytes();
            let share_bytes = remaining_bytes / (documents.len() - index);
            if let Some(text) = self.try_add_full_content(document, remaining_bytes - share_bytes) {
                self.add_excerpt(document, &text, share_bytes);
            }
        }
    }

    fn add_excerpt(&mut self, document: &ContextDocument, text: &str, bytes: usize) {
        let path = &document.entry.path;
        // A JSON document usually starts with its metadata, which is less informative than its `content`.
        let content = if is_json_path(path) { extract_content_member(text) } else { None };
        let overhead_bytes = compute_serialized_size(path) + compute_serialized_size(&OMISSION_MARKER);
        let excerpt =
            build_head_tail_excerpt(content.as_deref().unwrap_or(text), bytes.saturating_sub(overhead_bytes));
        self.budget.allocate_bytes(bytes);
        self.get_scope_contents_mut(document).excerpts.insert(path.clone(), excerpt);
    }

    /// Adds the document's content or its read error. Returns the text if it does not fit.
    fn try_add_full_content(&mut self, document: &ContextDocument, reserved_bytes: usize) -> Option<String> {
        let path = &document.entry.path;
        if self.get_scope_contents_mut(document).core_files.contains_key(path) {
            return None;
        }
        let text = match document.read_text() {
            Ok(text) => text,
            Err(error) => {
                if self.budget.try_allocate_bytes(compute_serialized_size(&error.message), 0) {
                    self.get_scope_contents_mut(document)
                        .not_included
                        .insert(path.clone(), error.into_message());
                }
                return None;
            }
        };
        let bytes = if is_json_path(path) { text.len() } else { compute_serialized_size(&text) };
        if !self.budget.try_allocate_bytes(bytes, reserved_bytes) {
            return Some(text);
        }
        let content = if is_json_path(path)
            && let Ok(value) = json::parse_json(&text)
        {
            value
        } else {
            Value::String(text)
        };
        let contents = self.get_scope_contents_mut(document);
        contents.not_included.remove(path);
        contents.core_files.insert(path.clone(), content);
        None
    }

    fn get_scope_contents_mut(&mut self, document: &ContextDocument) -> &mut ScopeContentsOutput {
        if document.is_global { &mut self.output.global_memory } else { &mut self.output.branch_memory }
    }
}

fn iter_global_core_files(documents: &[ContextDocument]) -> impl Iterator<Item = &ContextDocument> {
    documents.iter().filter(|document| document.is_core && document.is_global)
}

fn read_core_file_output_size(document: &ContextDocument) -> usize {
    compute_serialized_size(&document.read_text().ok()) + 2 * compute_serialized_size(&document.entry.path)
}

/// Returns the bytes of `value` as JSON, including the separator after it.
fn compute_serialized_size(value: &impl Serialize) -> usize {
    to_json(value).to_string().len() + 1
}

fn extract_content_member(json_text: &str) -> Option<String> {
    Some(LazyJsonNode::Raw(json_text).get_member_mut("content")?.to_json_text().into_owned())
}

/// Includes the tail, because the latest entries of a log are at its end.
fn build_head_tail_excerpt(text: &str, max_bytes: usize) -> String {
    let head = truncate_to_json_escaped_bytes(text, max_bytes / 2);
    let reversed_tail: String = text[head.len()..].chars().rev().take(max_bytes).collect();
    let tail_length = truncate_to_json_escaped_bytes(&reversed_tail, max_bytes / 2).len();
    [head, OMISSION_MARKER, &text[text.len() - tail_length..]].concat()
}
