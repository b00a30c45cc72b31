//! Decodes the bytes of a user's file to text.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};

/// Returns the text and the encoding that was used. A byte order mark takes precedence over `encoding`.
pub fn decode_text(bytes: &[u8], encoding: Option<&'static Encoding>) -> (String, &'static Encoding) {
    let (text, actual_encoding, _) = encoding.unwrap_or_else(|| detect_encoding(bytes)).decode(bytes);
    (text.into_owned(), actual_encoding)
}

fn detect_encoding(bytes: &[u8]) -> &'static Encoding {
    if is_utf8_with_invalid_bytes(bytes) {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Allow);
    // `last` is false, because a log may be truncated in the middle of a character.
    detector.feed(bytes, false);
    detector.guess(None, Utf8Detection::Allow)
}

/// The detector rejects UTF-8 for a single invalid byte, which a truncated log may contain.
/// In any other encoding, most non-ASCII bytes are invalid as UTF-8.
fn is_utf8_with_invalid_bytes(bytes: &[u8]) -> bool {
    let invalid_count: usize = bytes.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
    invalid_count * 5 < bytes.iter().filter(|byte| !byte.is_ascii()).count()
}
