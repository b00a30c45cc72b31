//! Parses the fields that are needed to verify a pinned certificate.
//! webpki supports neither common names nor X.509 version 1, and `x509-cert` would add seven crates.

use jiff::Timestamp;
use jiff::tz::Offset;
use rustls::pki_types::SubjectPublicKeyInfoDer;

const VERSION_TAG: u8 = 0xa0;
const UTC_TIME_TAG: u8 = 0x17;
const COMMON_NAME_OID: [u8; 3] = [0x55, 0x04, 0x03];

pub struct Certificate<'a> {
    pub is_version_1: bool,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
    subject: DerElement<'a>,
    pub public_key: SubjectPublicKeyInfoDer<'a>,
}

/// One DER tag-length-value element.
#[derive(Clone, Copy)]
struct DerElement<'a> {
    tag: u8,
    content: &'a [u8],
    encoded_bytes: &'a [u8],
}

impl<'a> Certificate<'a> {
    pub fn from_der(der: &'a [u8]) -> Option<Self> {
        let mut fields = DerElement::parse_prefix(der)?.iter_children().next()?.iter_children().peekable();
        let is_version_1 = fields.next_if(|field| field.tag == VERSION_TAG).is_none();
        // Skips the serial number, the signature algorithm and the issuer.
        let mut validity = fields.nth(3)?.iter_children();
        Some(Self {
            is_version_1,
            not_before: validity.next()?.parse_timestamp()?,
            not_after: validity.next()?.parse_timestamp()?,
            subject: fields.next()?,
            public_key: fields.next()?.encoded_bytes.into(),
        })
    }

    pub fn has_common_name(&self, host: &str) -> bool {
        self.subject.iter_children().flat_map(DerElement::iter_children).any(|attribute| {
            let mut children = attribute.iter_children();
            children.next().is_some_and(|oid| oid.content == COMMON_NAME_OID)
                && children.next().is_some_and(|name| name.content.eq_ignore_ascii_case(host.as_bytes()))
        })
    }
}

impl<'a> DerElement<'a> {
    fn parse_prefix(bytes: &'a [u8]) -> Option<Self> {
        let (tag, header_length, length) = match *bytes {
            [tag, length @ ..=0x7f, ..] => (tag, 2, length.into()),
            [tag, 0x81, length, ..] => (tag, 3, length.into()),
            [tag, 0x82, high, low, ..] => (tag, 4, usize::from(u16::from_be_bytes([high, low]))),
            _ => return None,
        };
        let encoded_bytes = bytes.get(..header_length + length)?;
        Some(Self { tag, content: &encoded_bytes[header_length..], encoded_bytes })
    }

    fn iter_children(self) -> impl Iterator<Item = Self> {
        let mut remaining = self.content;
        std::iter::from_fn(move || {
            let child = Self::parse_prefix(remaining)?;
            remaining = &remaining[child.encoded_bytes.len()..];
            Some(child)
        })
    }

    fn parse_timestamp(self) -> Option<Timestamp> {
        let text = std::str::from_utf8(self.content).ok()?;
        let century = match self.tag {
            UTC_TIME_TAG if text < "50" => "20",
            UTC_TIME_TAG => "19",
            _ => "",
        };
        let time = jiff::civil::DateTime::strptime("%Y%m%d%H%M%SZ", format!("{century}{text}")).ok()?;
        Some(Offset::UTC.to_timestamp(time).unwrap_or(Timestamp::MAX))
    }
}
