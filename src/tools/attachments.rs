//! `get_attachment`.

use encoding_rs::{Encoding, UTF_8};
use imagesize::ImageSize;
use jiff::Timestamp;
use serde::Serialize;

use crate::redmine::attachments::fetch_attachment;
use crate::redmine::model::NamedRef;
use crate::services::resources::attachments::{
    self, AttachmentContent, AttachmentText, MAX_INLINE_FILE_BYTES,
};
use crate::tools::ToolContext;
use crate::tools::framework::argument_types::TrimmedString;
use crate::tools::framework::arguments::arguments;
use crate::tools::framework::files::create_output_file;
use crate::tools::framework::output::{ChunkMetadata, ImageContent, ToolOutput, fit_text_to_budget};
use crate::util::call_context::Interface;
use crate::util::error::Result;
use crate::util::files::format_path;

/// Models accept images of up to 5 MB after Base64 encoding.
const MAX_IMAGE_BYTES: usize = 3_750_000;
/// A model rejects a larger image, and with it every later request of that conversation.
const MAX_IMAGE_DIMENSION_PIXELS: usize = 8000;

arguments! {
    struct GetAttachmentArguments {
        id | attachment_id: u64,
        /// Only the lines that hold this, with two around each
        find: Option<String>,
        /// Default detected
        encoding: Option<&'static Encoding>,
        /// Read on in a long text
        offset: Option<usize>,
        /// A new file, or a directory
        save_to: Option<TrimmedString>,
    }
}

#[derive(Clone, Copy, Serialize)]
struct AttachmentOutput<'a> {
    id: u64,
    filename: &'a str,
    filesize: u64,
    content_type: Option<&'a str>,
    description: &'a str,
    author: Option<&'a NamedRef>,
    created_on: Option<Timestamp>,
    url: &'a str,
    saved_to: Option<&'a str>,
    #[serde(rename = "not_shown")]
    omission_reason: Option<&'a str>,
    /// Omitted for UTF-8.
    encoding: Option<&'a str>,
    matching_lines: Option<usize>,
    #[serde(flatten)]
    chunk: Option<ChunkMetadata>,
    text: Option<&'a str>,
}

pub fn get_attachment(context: ToolContext, args: &GetAttachmentArguments) -> Result<ToolOutput> {
    let ToolContext { redmine, call, .. } = context;
    let attachment = fetch_attachment(redmine, args.id)?;
    let record = AttachmentOutput {
        id: attachment.id,
        filename: &attachment.filename,
        filesize: attachment.filesize,
        content_type: attachment.content_type.as_deref(),
        description: &attachment.description,
        author: attachment.author.as_ref(),
        created_on: attachment.created_on,
        url: &redmine.build_url(format_args!("/attachments/{}", attachment.id)),
        saved_to: None,
        omission_reason: None,
        encoding: None,
        matching_lines: None,
        chunk: None,
        text: None,
    };
    if let Some(TrimmedString(raw_path)) = &args.save_to {
        let (path, file) = create_output_file(context, raw_path, &attachment.filename)?;
        attachments::save_attachment(redmine, &attachment, &path, file)?;
        return Ok(ToolOutput::serialize_pruned(AttachmentOutput {
            saved_to: Some(&format_path(&path)),
            ..record
        }));
    }
    let omission_reason =
        match attachments::fetch_content(redmine, &attachment, args.encoding, args.find.as_deref())? {
            AttachmentContent::Text(AttachmentText { text, encoding, matching_line_count }) => {
                return fit_text_to_budget(call, &text, "offset", args.offset.unwrap_or(0), |text, chunk| {
                    ToolOutput::serialize_pruned(AttachmentOutput {
                        encoding: (encoding != UTF_8).then_some(encoding.name()),
                        matching_lines: matching_line_count,
                        chunk,
                        text: Some(text),
                        ..record
                    })
                });
            }
            AttachmentContent::Image { mime_type, size, bytes } => {
                match explain_image_omission(size, bytes.len(), call.interface) {
                    Some(reason) => reason,
                    None => {
                        return Ok(ToolOutput::serialize_pruned(record)
                            .with_image(ImageContent { mime_type, bytes }));
                    }
                }
            }
            AttachmentContent::CorruptImage => "The image is damaged.".to_owned(),
            AttachmentContent::Binary => {
                "It is neither an image nor text. If it is UTF-16 without a mark, give `encoding`.".to_owned()
            }
            AttachmentContent::Oversized => format!("It is over {} MiB.", MAX_INLINE_FILE_BYTES >> 20),
        };
    Ok(ToolOutput::serialize_pruned(AttachmentOutput {
        omission_reason: Some(&format!("{omission_reason} Use save_to.")),
        ..record
    }))
}

/// Returns `None` if the image can be included in the output.
fn explain_image_omission(size: ImageSize, byte_count: usize, interface: Interface) -> Option<String> {
    let ImageSize { width, height } = size;
    if width.max(height) > MAX_IMAGE_DIMENSION_PIXELS {
        Some(format!(
            "The image is {width} by {height} pixels, and models take {MAX_IMAGE_DIMENSION_PIXELS} a side."
        ))
    } else if interface != Interface::Mcp {
        Some("It is an image.".to_owned())
    } else if byte_count > MAX_IMAGE_BYTES {
        Some("The image is over 3.75 MB.".to_owned())
    } else {
        None
    }
}
