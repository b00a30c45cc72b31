//! The tools that write and read one document.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::context::OMISSION_MARKER;
use super::scope_arguments::{BranchArguments, DocsDirectoryArguments, Scope, add_not_found_hint};
use crate::memory_bank::document::DocumentChange;
use crate::memory_bank::format::is_json_path;
use crate::memory_bank::json::{self, LazyJsonNode};
use crate::memory_bank::limits::{MAX_DOCUMENT_BYTES, build_size_limit_error};
use crate::memory_bank::metadata::normalize_and_validate_tags;
use crate::memory_bank::patch::JsonPointer;
use crate::services::documents::write::{OverwriteProtection, WriteRequest};
use crate::services::documents::{self, DocumentScope};
use crate::tools::FilesystemContext;
use crate::tools::framework::argument_types::{
    FreeText, JsonContainer, RawJsonValue, RawText, TrimmedString,
};
use crate::tools::framework::arguments::{arguments, is_blank};
use crate::tools::framework::output::{ChunkMetadata, ToolOutput, fit_text_to_budget, get_byte_budget};
use crate::util::error::{Result, build_usage_error, build_validation_error};
use crate::util::json::is_false;
use crate::util::text::edits::TextEdit;
use crate::util::text::truncate_with_ellipsis;
use crate::util::text::truncation_check::TruncationLimits;

const MAX_LISTED_KEYS: usize = 30;
const MAX_KEY_BYTES: usize = 40;
/// The typical maximum size of an output without its content.
const OUTPUT_OVERHEAD_BYTES: usize = 1000;
/// Longer JSON is printed without being parsed.
const MAX_PARSED_JSON_BYTES: usize = 200_000;

arguments! {
    struct CommonWriteArguments {
        /// Such as core/notes.json or design.md
        path: TrimmedString,
        /// The whole document: JSON or text
        content: Option<RawJsonValue>,
        /// Text to add at the end, on a new line
        append: Option<FreeText>,
        /// RFC 6902 operations, each {op, path, value or from}
        patches: Option<Vec<JsonContainer>>,
        /// Replace only these spans of the text
        edits: Vec<TextEdit>,
        /// Replaces the tags; leave out to keep them
        tags: Option<Vec<String>>,
        returnContent: bool,
        /// Confirms a content that drops most of the document
        allow_shorter: bool,
        /// Write only if lastModified is still this
        expectedLastModified: Option<Timestamp>,
        ..bank: DocsDirectoryArguments,
    }

    struct CommonReadArguments {
        path: TrimmedString,
        /// A JSON Pointer to one part, such as /content/steps
        pointer: Option<RawText>,
        /// Read on in a long document
        offset: Option<usize>,
        ..bank: DocsDirectoryArguments,
    }

    struct WriteBranchDocumentArguments {
        ..write_arguments: CommonWriteArguments,
        ..branch_arguments: BranchArguments,
    }

    struct ReadBranchDocumentArguments {
        ..read_arguments: CommonReadArguments,
        ..branch_arguments: BranchArguments,
    }

    struct WriteDocumentArguments {
        scope: Scope,
        ..write_arguments: CommonWriteArguments,
        ..branch_arguments: BranchArguments,
    }

    struct ReadDocumentArguments {
        scope: Scope,
        ..read_arguments: CommonReadArguments,
        ..branch_arguments: BranchArguments,
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WriteDocumentOutput<'a> {
    path: &'a str,
    last_modified: Timestamp,
    created: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tags: Option<&'a [String]>,
    #[serde(flatten)]
    content: Option<DocumentContentOutput<'a>>,
}

#[derive(Serialize)]
struct ReadDocumentOutput<'a> {
    document: DocumentOutput<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct DocumentOutput<'a> {
    path: &'a str,
    tags: &'a [String],
    last_modified: Timestamp,
    #[serde(skip_serializing_if = "is_false")]
    partial: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pointer: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    #[serde(flatten)]
    content: DocumentContentOutput<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum DocumentContentOutput<'a> {
    Complete {
        content: &'a Value,
    },
    Chunk {
        #[serde(flatten)]
        metadata: Option<ChunkMetadata>,
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        keys: &'a [String],
        content: &'a str,
    },
}

pub fn write_document(context: FilesystemContext, args: &WriteDocumentArguments) -> Result<ToolOutput> {
    args.write_arguments.execute_write(context, args.scope.with_branch(args.branch_arguments.get_name()))
}

pub fn read_document(context: FilesystemContext, args: &ReadDocumentArguments) -> Result<ToolOutput> {
    args.read_arguments.execute_read(context, args.scope.with_branch(args.branch_arguments.get_name()))
}

pub fn write_branch_memory_bank(
    context: FilesystemContext,
    args: &WriteBranchDocumentArguments,
) -> Result<ToolOutput> {
    args.write_arguments.execute_write(context, DocumentScope::Branch(args.branch_arguments.get_name()))
}

pub fn read_branch_memory_bank(
    context: FilesystemContext,
    args: &ReadBranchDocumentArguments,
) -> Result<ToolOutput> {
    args.read_arguments.execute_read(context, DocumentScope::Branch(args.branch_arguments.get_name()))
}

pub fn write_global_memory_bank(
    context: FilesystemContext,
    args: &CommonWriteArguments,
) -> Result<ToolOutput> {
    args.execute_write(context, DocumentScope::Global)
}

pub fn read_global_memory_bank(context: FilesystemContext, args: &CommonReadArguments) -> Result<ToolOutput> {
    args.execute_read(context, DocumentScope::Global)
}

impl CommonWriteArguments {
    fn execute_write(&self, context: FilesystemContext, scope: DocumentScope) -> Result<ToolOutput> {
        let path = self.path.0.as_str();
        let patches: Vec<Value> =
            self.patches.iter().flatten().map(|operation| operation.0.clone()).collect();
        let change = self.parse_document_change(&patches)?;
        let request = WriteRequest {
            scope,
            path,
            change,
            tags: self.tags.as_deref().map(normalize_and_validate_tags).transpose()?,
            expected_modified_at: self.expectedLastModified,
            overwrite_protection: self.build_overwrite_protection(context),
        };
        let bank = self.bank.open_memory_bank(context)?;
        let outcome = documents::write::write_document(&bank, &request).map_err(add_not_found_hint)?;

        let output = WriteDocumentOutput {
            path,
            last_modified: outcome.document.modified_at,
            created: outcome.is_created,
            note: outcome.branch_warning.as_deref(),
            tags: None,
            content: None,
        };
        if !self.returnContent {
            return Ok(ToolOutput::serialize_unpruned(output));
        }
        let contents = &outcome.document.contents;
        let tags = contents.get_tags(path);
        DocumentBody::parse_text(path, &contents.text)?.fit_to_budget(context, 0, |content| {
            ToolOutput::serialize_unpruned(WriteDocumentOutput {
                tags: Some(&tags),
                content: Some(content),
                ..output
            })
        })
    }

    fn parse_document_change<'a>(&'a self, patches: &'a [Value]) -> Result<DocumentChange<'a>> {
        let mut changes = Vec::new();
        if !patches.is_empty() {
            changes.push(DocumentChange::Patches(patches));
        }
        if !self.edits.is_empty() {
            changes.push(DocumentChange::Edits(&self.edits));
        }
        if let Some(addition) = self.append.as_deref() {
            changes.push(DocumentChange::Append(addition));
        }
        // A blank `content` counts as omitted if another change is given.
        if let Some(RawJsonValue(content)) = &self.content
            && (changes.is_empty() || !is_blank(content))
        {
            if content.as_str().is_some_and(|text| text.len() > MAX_DOCUMENT_BYTES) {
                return Err(build_size_limit_error());
            }
            changes.push(DocumentChange::Content(content));
        }
        match changes[..] {
            [change] => Ok(change),
            // An empty patch is valid.
            [] if self.tags.is_some() || self.patches.is_some() => Ok(DocumentChange::Unchanged),
            [] => Err(build_usage_error(
                "There is nothing to write. Give `content`, `append`, `patches`, `edits` or `tags`.",
            )),
            _ => Err(build_usage_error(
                "`content`, `append`, `patches` and `edits` cannot be used together. Give one.",
            )),
        }
    }

    fn build_overwrite_protection(&self, context: FilesystemContext) -> Option<OverwriteProtection> {
        if self.allow_shorter {
            return None;
        }
        Some(OverwriteProtection {
            is_content_blank: self.content.as_ref().is_some_and(|content| is_blank(&content.0)),
            truncation_limits: get_byte_budget(context.call).map(|bytes| TruncationLimits {
                max_unpaged_bytes: bytes - OUTPUT_OVERHEAD_BYTES,
                truncation_offsets: &[],
            }),
            omission_marker: OMISSION_MARKER.trim(),
        })
    }
}

impl CommonReadArguments {
    fn execute_read(&self, context: FilesystemContext, scope: DocumentScope) -> Result<ToolOutput> {
        let path = self.path.0.as_str();
        let document =
            self.bank.open_memory_bank(context)?.read_document(scope, path).map_err(add_not_found_hint)?;

        let text = &document.contents.text;
        let pointer =
            self.pointer.as_ref().map(|pointer| pointer.0.as_str()).filter(|pointer| !pointer.is_empty());
        let mut parse_error = None;
        let body = match (DocumentBody::parse_text(path, text), pointer) {
            (body, Some(pointer)) => body?.select_node(pointer)?,
            (Ok(body), None) => body,
            (Err(error), None) => {
                parse_error = Some(format!(
                    "{} `content` is its text. Mend it with `edits`, all in one call.",
                    error.message
                ));
                DocumentBody::Text(text)
            }
        };
        let tags = document.contents.get_tags(path);
        body.fit_to_budget(context, self.offset.unwrap_or(0), |content| {
            ToolOutput::serialize_unpruned(ReadDocumentOutput {
                document: DocumentOutput {
                    path,
                    tags: &tags,
                    last_modified: document.modified_at,
                    partial: pointer.is_some(),
                    pointer,
                    error: parse_error.as_deref(),
                    content,
                },
            })
        })
    }
}

enum DocumentBody<'a> {
    Text(&'a str),
    Json(LazyJsonNode<'a>),
}

impl<'a> DocumentBody<'a> {
    fn parse_text(path: &str, text: &'a str) -> Result<Self> {
        if is_json_path(path) {
            json::parse_and_validate_json(text).map(Self::Json)
        } else {
            Ok(Self::Text(text))
        }
    }

    fn select_node(self, pointer: &str) -> Result<Self> {
        let Self::Json(mut root) = self else {
            return Err(build_validation_error(
                "`pointer` requires a .json document. Use `offset` for text.",
            ));
        };
        let node = JsonPointer::parse_pointer(pointer)?
            .find_node(&mut root)
            .map_err(|error| error.add_context("`pointer`"))?;
        Ok(Self::Json(node.clone()))
    }

    /// Calls `build_output` with the complete content or, if that exceeds the budget, with a chunk of its text.
    fn fit_to_budget(
        self,
        context: FilesystemContext,
        offset: usize,
        build_output: impl Fn(DocumentContentOutput) -> ToolOutput,
    ) -> Result<ToolOutput> {
        let is_json = matches!(self, Self::Json(_));
        let text = match &self {
            Self::Text(text) => Cow::Borrowed(*text),
            Self::Json(node) => json::format_compact_json(&node.to_json_text()).into(),
        };
        if offset == 0 && text.len() <= get_byte_budget(context.call).unwrap_or(usize::MAX) {
            if is_json && text.len() > MAX_PARSED_JSON_BYTES {
                let output = build_output(DocumentContentOutput::Complete { content: &Value::Null });
                return Ok(output.with_raw_json("content", &text));
            }
            let content = if is_json { json::parse_json(&text)? } else { Value::from(&*text) };
            let output = build_output(DocumentContentOutput::Complete { content: &content });
            if output.is_within_budget(context.call) {
                return Ok(output);
            }
        }
        let keys = if is_json { list_top_level_keys(&text) } else { Vec::new() };
        fit_text_to_budget(context.call, &text, "offset", offset, |content, metadata| {
            build_output(DocumentContentOutput::Chunk { metadata, keys: &keys, content })
        })
    }
}

fn list_top_level_keys(json_text: &str) -> Vec<String> {
    let mut root = LazyJsonNode::Raw(json_text);
    let Some(members) = root.get_members_mut() else { return Vec::new() };
    members.keys().take(MAX_LISTED_KEYS).map(|key| truncate_with_ellipsis(key, MAX_KEY_BYTES)).collect()
}
