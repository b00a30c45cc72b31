//! Downloads an attachment, to a file or for display.

use std::fs::File;
use std::path::Path;

use encoding_rs::Encoding;
use imagesize::{ImageSize, ImageType};

use crate::redmine::model::Attachment;
use crate::redmine::{RedmineClient, attachments};
use crate::util::error::Result;
use crate::util::secret::mask_secrets;
use crate::util::text::encoding::decode_text;
use crate::util::text::excerpts;

/// A larger attachment can only be saved to a file.
pub const MAX_INLINE_FILE_BYTES: u64 = 16 << 20;

pub enum AttachmentContent {
    Text(AttachmentText),
    Image {
        mime_type: &'static str,
        size: ImageSize,
        bytes: Vec<u8>,
    },
    CorruptImage,
    Binary,
    /// Larger than `MAX_INLINE_FILE_BYTES`, and not downloaded.
    Oversized,
}

pub struct AttachmentText {
    pub text: String,
    pub encoding: &'static Encoding,
    /// Present if `text` is reduced to the excerpts that match a search term.
    pub matching_line_count: Option<usize>,
}

/// Downloads `attachment` into `file`, which the caller has created at `path`. Removes the file on failure.
pub fn save_attachment(
    redmine: RedmineClient,
    attachment: &Attachment,
    path: &Path,
    file: File,
) -> Result<()> {
    let result = attachments::download_attachment(redmine, attachment, Some(&file));
    drop(file);
    if let Err(error) = result {
        // A partial download or a login page must not remain under the attachment's name.
        let _ = std::fs::remove_file(path);
        return Err(error);
    }
    Ok(())
}

/// `encoding` is detected if it is `None`. `search_term` selects the lines of a text.
pub fn fetch_content(
    redmine: RedmineClient,
    attachment: &Attachment,
    encoding: Option<&'static Encoding>,
    search_term: Option<&str>,
) -> Result<AttachmentContent> {
    if attachment.filesize > MAX_INLINE_FILE_BYTES {
        return Ok(AttachmentContent::Oversized);
    }
    let bytes = attachments::download_attachment(redmine, attachment, None)?;
    if let Some(mime_type) = detect_image_mime_type(&bytes) {
        return Ok(match imagesize::blob_size(&bytes) {
            Ok(size) => AttachmentContent::Image { mime_type, size, bytes },
            Err(_) => AttachmentContent::CorruptImage,
        });
    }
    let (text, encoding) = decode_text(&bytes, encoding);
    if text.contains('\0') {
        return Ok(AttachmentContent::Binary);
    }
    let mut content = AttachmentText { text, encoding, matching_line_count: None };
    if let Some(search_term) = search_term {
        let matches = excerpts::find_excerpts(&mask_secrets(&content.text), search_term);
        content.text = matches.text;
        content.matching_line_count = Some(matches.matching_line_count);
    }
    Ok(AttachmentContent::Text(content))
}

/// Uses the content, not the declared type: an image with an incorrect type can fail a model's request.
fn detect_image_mime_type(bytes: &[u8]) -> Option<&'static str> {
    match imagesize::image_type(bytes).ok()? {
        ImageType::Png => Some("image/png"),
        ImageType::Jpeg => Some("image/jpeg"),
        ImageType::Gif => Some("image/gif"),
        ImageType::Webp => Some("image/webp"),
        _ => None,
    }
}
