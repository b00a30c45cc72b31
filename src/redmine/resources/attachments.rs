//! Uploads and downloads.

use std::fs::File;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::redmine::compare::WriteComparison;
pub use crate::redmine::http::UploadContent;
use crate::redmine::http::{HttpRequest, RequestBody, build_html_response_error};
use crate::redmine::model::Attachment;
use crate::redmine::write::{Idempotency, WriteOperation};
use crate::redmine::{Method, RedmineClient, RequestTarget};
use crate::util::error::{ErrorCategory, Result, WriteState};

/// A file opened for upload.
pub struct LocalFile {
    pub name: String,
    pub content: UploadContent,
    pub size: u64,
}

/// A file that Redmine has stored. It is invisible until a write uses its token, which is valid once.
pub struct Upload {
    token: String,
    pub filename: String,
    size: u64,
}

impl Upload {
    /// Compares the id at the start of the token. The filename may differ, because Redmine replaces some characters.
    pub(super) fn is_attached_in(&self, attachments: &[Attachment]) -> bool {
        let id = self.token.split('.').next().and_then(|id| id.parse().ok());
        attachments.iter().any(|attachment| Some(attachment.id) == id && attachment.filesize == self.size)
    }

    pub(super) fn add_to_request_body(body: &mut Map<String, Value>, uploads: &[Self]) {
        if !uploads.is_empty() {
            let entries =
                uploads.iter().map(|upload| json!({"token": upload.token, "filename": upload.filename}));
            body.insert("uploads".into(), entries.collect());
        }
    }
}

pub fn upload_files(redmine: RedmineClient, files: &[LocalFile]) -> Result<Vec<Upload>> {
    files.iter().map(|file| upload_file(redmine, file)).collect()
}

fn upload_file(redmine: RedmineClient, file: &LocalFile) -> Result<Upload> {
    #[derive(Deserialize)]
    struct UploadResponse {
        token: String,
    }
    let target = RequestTarget::new("/uploads.json").with_param("filename", &file.name);
    let request = HttpRequest {
        body: RequestBody::Upload(&file.content, file.size),
        ..HttpRequest::new(Method::POST, target)
    };
    // An unused token has no visible effect, so an upload may be repeated, and a failure leaves nothing written.
    let write = WriteOperation::new(request, Idempotency::Idempotent, redmine.get_tool_hints().issue);
    let UploadResponse { token } = redmine
        .execute_write(write, |response| {
            response.map(|response| response.parse_json_field("upload")).transpose()
        })
        .map_err(|error| {
            error
                .set_write_state(WriteState::NotWritten)
                .add_context(format!("Uploading {} failed, so nothing was attached or changed", file.name))
        })?;
    Ok(Upload { token, filename: file.name.clone(), size: file.size })
}

pub fn fetch_attachment(redmine: RedmineClient, id: u64) -> Result<Attachment> {
    let target = RequestTarget::new(format!("/attachments/{id}.json"));
    redmine.fetch_record(target.set_resource_label(format!("Attachment {id}")), "attachment")
}

/// Returns the attachment's bytes, or an empty vector if they are streamed to `output_file`.
pub fn download_attachment(
    redmine: RedmineClient,
    attachment: &Attachment,
    output_file: Option<&File>,
) -> Result<Vec<u8>> {
    // `content_url` echoes the Host header that Redmine received, and the API key must not go to another host.
    let target = RequestTarget::new(format!("/attachments/download/{}", attachment.id));
    let response = redmine.fetch_response(&HttpRequest {
        output_file: output_file.map(|file| (file, attachment.filesize)),
        ..HttpRequest::new(Method::GET, target)
    })?;
    // Redmine sets Content-Disposition on every download. A login or maintenance page lacks it.
    if response.get_header("content-type").starts_with("text/html")
        && response.get_header("content-disposition").is_empty()
    {
        return Err(build_html_response_error());
    }
    let received_bytes = match output_file {
        Some(file) => file.metadata().map_or(0, |metadata| metadata.len()),
        None => response.body.len() as u64,
    };
    if received_bytes != attachment.filesize {
        return Err(ErrorCategory::Server.build_error(format!(
            "The download of attachment {} has {received_bytes} bytes, but its `filesize` is {}.",
            attachment.id, attachment.filesize
        )));
    }
    Ok(response.body)
}

/// Records in `comparison` whether every upload is among `attachments`.
pub fn compare_uploads(comparison: &mut WriteComparison, uploads: &[Upload], attachments: &[Attachment]) {
    if uploads.is_empty() {
        return;
    }
    let expected_names: Vec<&str> = uploads.iter().map(|upload| upload.filename.as_str()).collect();
    let attached_names: Vec<&str> = uploads
        .iter()
        .filter(|upload| upload.is_attached_in(attachments))
        .map(|upload| upload.filename.as_str())
        .collect();
    comparison.record_result(
        "attachments",
        attached_names.len() == uploads.len(),
        expected_names,
        attached_names,
    );
}
