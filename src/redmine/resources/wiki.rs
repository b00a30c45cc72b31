//! Wiki pages.

use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::redmine::attachments::{Upload, compare_uploads};
use crate::redmine::compare::{WriteComparison, build_concurrent_change_error};
use crate::redmine::deserializers::{deserialize_invalid_as_default, deserialize_null_as_default};
use crate::redmine::http::HttpRequest;
use crate::redmine::model::{Attachment, NamedRef};
use crate::redmine::write::{Idempotency, WriteOperation};
use crate::redmine::{Method, RedmineClient, RequestTarget, encode_url_component};
use crate::util::error::{
    ErrorCategory, ErrorCause, Result, build_validation_error, ignore_access_denied_or_not_found,
};
use crate::util::text::{are_texts_equivalent, truncate_with_ellipsis};

const MAX_QUOTED_TITLE_BYTES: usize = 80;

#[derive(Clone, Default, Deserialize)]
pub struct WikiPage {
    pub title: String,
    pub parent: Option<Box<WikiPage>>,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub text: String,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub version: u64,
    pub author: Option<NamedRef>,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub comments: String,
    #[serde(default, deserialize_with = "deserialize_invalid_as_default")]
    pub created_on: Option<Timestamp>,
    #[serde(default, deserialize_with = "deserialize_invalid_as_default")]
    pub updated_on: Option<Timestamp>,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub attachments: Vec<Attachment>,
}

pub struct WikiChange<'a> {
    pub text: &'a str,
    pub parent: Option<&'a str>,
    pub comments: Option<&'a str>,
    pub uploads: Vec<Upload>,
}

/// Returns the title as Redmine stores it. Capitalization also keeps a page named "index" from matching
/// the route of the wiki index.
pub fn normalize_and_validate_title(raw_title: &str) -> Result<String> {
    let title = raw_title
        .split_ascii_whitespace()
        .collect::<Vec<_>>()
        .join("_")
        .replace([',', '.', '/', '?', ';', '|', ':'], "");
    let mut characters = title.chars();
    let Some(first_character) = characters.next() else {
        return Err(build_validation_error(format!(
            "The title \"{}\" is empty after Redmine removes the characters , . / ? ; | and :",
            truncate_with_ellipsis(raw_title, MAX_QUOTED_TITLE_BYTES)
        )));
    };
    Ok(first_character.to_uppercase().chain(characters).collect())
}

pub fn build_page_path(project: impl std::fmt::Display, title: &str) -> String {
    format!("/projects/{project}/wiki/{}", encode_url_component(title))
}

pub fn fetch_wiki_index(redmine: RedmineClient, project_id: u64) -> Result<Vec<WikiPage>> {
    let target = RequestTarget::new(format!("/projects/{project_id}/wiki/index.json"));
    redmine.fetch_record(target.set_resource_label("That project's wiki"), "wiki_pages")
}

/// Follows the redirect of a renamed page. `version` defaults to the latest.
pub fn fetch_wiki_page(
    redmine: RedmineClient,
    project_id: u64,
    title: &str,
    version: Option<u64>,
) -> Result<WikiPage> {
    let label = match version {
        Some(version) => format!("Wiki page \"{title}\" version {version}"),
        None => format!("Wiki page \"{title}\""),
    };
    let target = build_page_target(project_id, title, version).set_resource_label(&label);
    let result = redmine.fetch_record(target, "wiki_page");
    if let Err(error) = &result
        && let ErrorCause::Redirect(location) = &error.cause
        && let Some(new_title) = parse_redirect_title(location)
    {
        let target = build_page_target(project_id, &new_title, version).set_resource_label(label);
        return redmine.fetch_record(target, "wiki_page");
    }
    result
}

fn build_page_target(project_id: u64, title: &str, version: Option<u64>) -> RequestTarget {
    let version_suffix = version.map(|version| format!("/{version}")).unwrap_or_default();
    RequestTarget::new(format!("{}{version_suffix}.json", build_page_path(project_id, title)))
        .with_param("include", "attachments")
}

/// The redirect lacks `.json` and may name another host, so only its title is used.
fn parse_redirect_title(location: &str) -> Option<String> {
    let (_, encoded_title) = location.rsplit_once("/wiki/")?;
    if encoded_title.contains(['/', '.']) {
        return None;
    }
    Some(percent_decode_str(encoded_title).decode_utf8_lossy().into_owned())
}

/// Replaces the version in `original` and no other, or creates the page if `original` is `None`.
pub fn save_wiki_page(
    redmine: RedmineClient,
    project_id: u64,
    title: &str,
    original: Option<&WikiPage>,
    change: &WikiChange,
) -> Result<WikiPage> {
    let path = format!("{}.json", build_page_path(project_id, title));
    let request = HttpRequest::from_json(Method::PUT, path, &change.build_request_body(original));
    let idempotency =
        if change.uploads.is_empty() { Idempotency::Idempotent } else { Idempotency::NonIdempotent };
    let write = WriteOperation::new(request, idempotency, redmine.get_tool_hints().wiki_page);
    let page = redmine.execute_write(write, |response| {
        let Some(page) = fetch_written_page(redmine, project_id, title, original, change)? else {
            return Ok(None);
        };
        if response.is_some() || change.compare_with_stored(original, &page).is_complete() {
            Ok(Some(page))
        } else if original.is_some_and(|original| original.version == page.version) {
            Ok(None)
        } else {
            Err(build_concurrent_change_error())
        }
    })?;
    change.compare_with_stored(original, &page).require_complete(&format!("wiki page \"{}\"", page.title))?;
    if original.is_none() && page.version > 1 {
        return Err(ErrorCategory::Conflict.build_error(format!(
            "Another user created wiki page \"{}\" concurrently. Your text is stored as version {}; \
             merge their text from the previous version.",
            page.title, page.version
        )));
    }
    Ok(page)
}

/// Returns the latest version of the page, or the version that `change` created if it has been superseded.
fn fetch_written_page(
    redmine: RedmineClient,
    project_id: u64,
    title: &str,
    original: Option<&WikiPage>,
    change: &WikiChange,
) -> Result<Option<WikiPage>> {
    let Some(latest) = ignore_access_denied_or_not_found(fetch_wiki_page(redmine, project_id, title, None))?
    else {
        return Ok(None);
    };
    let expected_version = match original {
        None => 1,
        // Redmine creates no version for an unchanged text.
        Some(original) if original.text == change.text => original.version,
        Some(original) => original.version + 1,
    };
    if latest.version > expected_version {
        let written = fetch_wiki_page(redmine, project_id, title, Some(expected_version))?;
        if are_texts_equivalent(&written.text, change.text) {
            return Ok(Some(WikiPage { parent: latest.parent, attachments: latest.attachments, ..written }));
        }
    }
    Ok(Some(latest))
}

impl WikiChange<'_> {
    fn build_request_body(&self, original: Option<&WikiPage>) -> Value {
        let mut body = Map::new();
        body.insert("text".into(), self.text.into());
        if let Some(page) = original {
            body.insert("version".into(), page.version.into());
        }
        if let Some(parent) = self.parent {
            body.insert("parent_title".into(), parent.into());
        }
        if let Some(comments) = self.comments {
            body.insert("comments".into(), comments.into());
        }
        Upload::add_to_request_body(&mut body, &self.uploads);
        json!({"wiki_page": body})
    }

    fn compare_with_stored(&self, original: Option<&WikiPage>, stored: &WikiPage) -> WriteComparison {
        let mut comparison = WriteComparison::default();
        comparison.record_result(
            "text",
            are_texts_equivalent(self.text, &stored.text),
            self.text,
            &stored.text,
        );
        if let Some(expected_parent) = self.parent {
            let stored_parent = stored.parent.as_ref().map(|parent| parent.title.as_str());
            comparison.record_result(
                "parent",
                stored_parent == Some(expected_parent),
                expected_parent,
                stored_parent,
            );
        }
        // A comment belongs to a new version, and an unchanged text creates none.
        if let Some(comments) = self.comments
            && original.is_none_or(|original| original.version != stored.version)
        {
            comparison.compare_field("comments", &comments.into(), &stored.comments.as_str().into());
        }
        compare_uploads(&mut comparison, &self.uploads, &stored.attachments);
        comparison
    }
}
