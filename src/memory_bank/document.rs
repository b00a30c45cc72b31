//! Computes a document's new contents from its stored contents and a requested change.

use std::path::Path;

use serde_json::Value;

use super::format::{BOM, detect_line_ending, has_extension, is_json_path, supports_inline_tags};
use super::json::{self, JsonMember, LazyJsonNode};
use super::metadata::{find_generated_tag_line, parse_metadata, replace_tags};
use super::patch;
use crate::util::dates::format_current_timestamp;
use crate::util::error::{Result, build_validation_error};
use crate::util::text::edits::{TextEdit, apply_edits};
use crate::util::text::strip_bom;

/// Everything that is stored for one document.
#[derive(Default)]
pub struct DocumentContents {
    /// Without the BOM.
    pub text: String,
    pub has_bom: bool,
    /// `None` if there is no sidecar file. Otherwise these override any tags in `text`.
    pub sidecar_tags: Option<Vec<String>>,
}

#[derive(Clone, Copy)]
pub enum DocumentChange<'a> {
    Content(&'a Value),
    Patches(&'a [Value]),
    Edits(&'a [TextEdit]),
    Append(&'a str),
    Unchanged,
}

impl DocumentContents {
    /// Returns the sidecar's tags if there is a sidecar, and otherwise the tags in the text.
    pub fn get_tags(&self, path: &str) -> Vec<String> {
        self.sidecar_tags.clone().unwrap_or_else(|| parse_inline_tags(path, &self.text))
    }
}

/// Applies `change` to `old`. If `tags` is `None`, the stored tags are retained unless `change` edits them.
pub fn revise_document(
    path: &str,
    old: &DocumentContents,
    change: DocumentChange,
    tags: Option<&[String]>,
) -> Result<DocumentContents> {
    let text = apply_document_change(path, &old.text, change)?;
    if !supports_inline_tags(path) {
        return Ok(build_contents_with_sidecar_tags(path, old, text, change, tags));
    }
    // A sidecar exists here only if the document was moved from another file type.
    if old.sidecar_tags.is_some() && !has_new_inline_tags(path, &old.text, &text) {
        let text = embed_inline_tags(path, "", text, change, None)?;
        let sidecar_tags = tags.map(<[String]>::to_vec).or(old.sidecar_tags.clone());
        return Ok(DocumentContents { text, has_bom: false, sidecar_tags });
    }
    Ok(DocumentContents {
        text: embed_inline_tags(path, &old.text, text, change, tags)?,
        ..DocumentContents::default()
    })
}

/// Returns the contents to store at `new_path`, or `None` if the file can be renamed unchanged.
/// A generated tag line would corrupt the new file type, so its tags move to the sidecar.
pub fn convert_for_move(
    path: &str,
    new_path: &str,
    mut contents: DocumentContents,
) -> Option<DocumentContents> {
    let keeps_extension = Path::new(path).extension() == Path::new(new_path).extension();
    if keeps_extension || supports_inline_tags(new_path) || contents.sidecar_tags.is_some() {
        return None;
    }
    let tag_line = find_generated_tag_line(path, &contents.text)?;
    contents.sidecar_tags = Some(parse_inline_tags(path, &contents.text));
    contents.text.replace_range(tag_line, "");
    Some(contents)
}

pub fn parse_inline_tags(path: &str, text: &str) -> Vec<String> {
    parse_metadata(path, text).unwrap_or_default().tags
}

fn has_new_inline_tags(path: &str, old_text: &str, new_text: &str) -> bool {
    let new_tags = parse_inline_tags(path, new_text);
    !new_tags.is_empty() && new_tags != parse_inline_tags(path, old_text)
}

/// Earlier releases wrote a tag line into every file type. Such tags are still read, and setting `tags` removes that line.
fn build_contents_with_sidecar_tags(
    path: &str,
    old: &DocumentContents,
    mut text: String,
    change: DocumentChange,
    tags: Option<&[String]>,
) -> DocumentContents {
    if tags.is_some()
        && old.sidecar_tags.is_none()
        && let Some(old_line) = find_generated_tag_line(path, &old.text)
        && let Some(new_line) = find_generated_tag_line(path, &text)
        && old.text[old_line] == text[new_line.clone()]
    {
        text.replace_range(new_line, "");
    }
    let has_inline_tags = !parse_inline_tags(path, &text).is_empty();
    let has_new_tag_line =
        find_generated_tag_line(path, &text).is_some() && has_new_inline_tags(path, &old.text, &text);
    let mut sidecar_tags = match (tags, &old.sidecar_tags, change) {
        (Some(tags), ..) => Some(tags.to_vec()),
        _ if has_new_tag_line => None,
        (None, Some(old_tags), _) => Some(old_tags.clone()),
        (None, None, DocumentChange::Content(_)) if !has_inline_tags => {
            Some(parse_inline_tags(path, &old.text))
        }
        _ => None,
    };
    // An empty sidecar is needed only to override tags in the text.
    sidecar_tags.take_if(|tags| tags.is_empty() && !has_inline_tags);
    // Excel and PowerShell detect UTF-8 by the BOM.
    let has_bom = match change {
        DocumentChange::Content(content) => content.as_str().is_some_and(|text| text.starts_with(BOM)),
        _ => old.has_bom,
    };
    DocumentContents { text, has_bom, sidecar_tags }
}

fn apply_document_change(path: &str, old_text: &str, change: DocumentChange) -> Result<String> {
    Ok(match change {
        DocumentChange::Content(Value::String(text)) => strip_bom(text).to_owned(),
        DocumentChange::Content(value) if has_extension(path, &["jsonl", "ndjson"]) => format!("{value}\n"),
        DocumentChange::Content(value) => format!("{value:#}"),
        DocumentChange::Patches(operations) if is_json_path(path) => {
            format_with_original_line_endings(old_text, &patch::apply_patch(old_text, operations)?)
        }
        DocumentChange::Patches(_) => {
            return Err(build_validation_error(format!(
                "`patches` requires a .json document, but `path` is {path}. Use `edits` for text."
            )));
        }
        DocumentChange::Edits(edits) => apply_edits(old_text, edits)?,
        DocumentChange::Append(_) if is_json_path(path) => {
            return Err(build_validation_error(format!(
                "`append` requires a text document, but `path` is {path}. \
                 To add to a JSON array, use `patches` with a path such as /steps/-."
            )));
        }
        DocumentChange::Append(addition) => append_text(old_text, addition),
        DocumentChange::Unchanged => old_text.to_owned(),
    })
}

fn embed_inline_tags(
    path: &str,
    old_text: &str,
    text: String,
    change: DocumentChange,
    tags: Option<&[String]>,
) -> Result<String> {
    // Only a full replacement inherits tags. Any other change retains them in the text, or removes them deliberately.
    let inherited_tags = match change {
        DocumentChange::Content(_) => match parse_metadata(path, old_text) {
            Ok(metadata) => metadata.tags,
            Err(_) => recover_tags_from_invalid_json(old_text).unwrap_or_default(),
        },
        _ => Vec::new(),
    };
    if is_json_path(path) {
        return Ok(match update_json_metadata(&text, tags, &inherited_tags)? {
            Some(updated_json) => format_with_original_line_endings(&text, &updated_json),
            None => text,
        });
    }
    Ok(match tags {
        Some(tags) => replace_tags(&text, tags),
        None if !inherited_tags.is_empty() && parse_inline_tags(path, &text).is_empty() => {
            replace_tags(&text, &inherited_tags)
        }
        None => text,
    })
}

/// Finds `metadata.tags` in JSON that does not parse, for example because of a merge conflict in another part.
fn recover_tags_from_invalid_json(text: &str) -> Option<Vec<String>> {
    let (_, list) = text.split_once("\"metadata\"")?.1.split_once("\"tags\":")?;
    serde_json::Deserializer::from_str(list).into_iter().next()?.ok()
}

/// Appends `addition` on new lines, with the line ending of `old_text`.
fn append_text(old_text: &str, addition: &str) -> String {
    let line_ending = detect_line_ending(old_text);
    let addition = strip_bom(addition).replace("\r\n", "\n").replace('\n', line_ending);
    let mut text = String::new();
    for part in [old_text, &addition] {
        text += part;
        if !part.is_empty() && !part.ends_with(['\n', '\r']) {
            text += line_ending;
        }
    }
    text
}

/// Updates `metadata.lastModified` and `metadata.tags`. Returns `None` if neither needs an update.
fn update_json_metadata(
    text: &str,
    tags: Option<&[String]>,
    inherited_tags: &[String],
) -> Result<Option<String>> {
    let timestamp_json = json::quote_string(&format_current_timestamp());
    let tags_json = Value::from(tags.unwrap_or(inherited_tags)).to_string();
    let mut document = json::parse_and_validate_json(text)?;
    let mut is_changed = false;
    if let Some(last_modified) = get_metadata_member(&mut document, "lastModified") {
        *last_modified = LazyJsonNode::Raw(&timestamp_json);
        is_changed = true;
    }
    let has_tags = get_metadata_member(&mut document, "tags").is_some();
    let writes_tags = match tags {
        Some(tags) => has_tags || !tags.is_empty(),
        None => !inherited_tags.is_empty() && !has_tags,
    };
    if writes_tags {
        let Some(metadata) = get_or_insert_metadata(&mut document) else {
            return Err(build_validation_error(
                "Tags are stored in metadata.tags, so the document and its `metadata` must be objects. \
                 Give tags=[] to store no tags.",
            ));
        };
        metadata.insert("tags".into(), JsonMember(Some(LazyJsonNode::Raw(&tags_json))));
    } else if !is_changed {
        return Ok(None);
    }
    Ok(Some(document.to_json_text().into_owned()))
}

fn get_metadata_member<'n, 't>(
    document: &'n mut LazyJsonNode<'t>,
    key: &str,
) -> Option<&'n mut LazyJsonNode<'t>> {
    document.get_member_mut("metadata")?.get_member_mut(key)
}

/// Returns `None` if `document` or its `metadata` is not an object.
fn get_or_insert_metadata<'n, 't>(
    document: &'n mut LazyJsonNode<'t>,
) -> Option<&'n mut json::JsonMembers<'t>> {
    let empty_object = JsonMember(Some(LazyJsonNode::Raw("{}")));
    let metadata = document.get_members_mut()?.entry("metadata".into()).or_insert(empty_object);
    metadata.0.as_mut()?.get_members_mut()
}

/// Formats `document` with the line endings of `old_text`, so that a diff shows only the change.
fn format_with_original_line_endings(old_text: &str, document: &str) -> String {
    let line_ending = if old_text.contains("\r\n") { "\r\n" } else { "\n" };
    json::format_pretty_json(document, line_ending) + if old_text.ends_with('\n') { line_ending } else { "" }
}
