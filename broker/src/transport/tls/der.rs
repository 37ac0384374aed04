//! As much of ASN.1's DER as key stores and names need.

use x509_parser::certificate::X509Certificate;

pub(super) const OCTET_STRING: u8 = 0x04;
pub(super) const OID: u8 = 0x06;
pub(super) const SEQUENCE: u8 = 0x30;

#[derive(Clone, Copy)]
pub(super) struct Element<'a> {
    pub tag: u8,
    pub content: &'a [u8],
    /// With its tag and its length.
    pub whole: &'a [u8],
}

/// The elements that follow each other in `bytes`, up to the first that is damaged.
pub(super) fn elements(mut bytes: &[u8]) -> impl Iterator<Item = Element<'_>> {
    std::iter::from_fn(move || {
        let (&[tag, first], rest) = bytes.split_first_chunk()?;
        let (len, rest) = match first {
            0..=0x7f => (usize::from(first), rest),
            0x81..=0x83 => {
                let (digits, rest) = rest.split_at_checked(usize::from(first & 0x7f))?;
                (digits.iter().fold(0, |len, digit| len << 8 | usize::from(*digit)), rest)
            }
            _ => return None,
        };
        let (content, rest) = rest.split_at_checked(len)?;
        let whole = &bytes[..bytes.len() - rest.len()];
        bytes = rest;
        Some(Element { tag, content, whole })
    })
}

/// The elements inside the first element of `bytes`.
pub(super) fn inside(bytes: &[u8]) -> impl Iterator<Item = Element<'_>> {
    elements(elements(bytes).next().map_or(&[], |outer| outer.content))
}

pub(super) fn encode(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let len = content.len().to_be_bytes();
    let digits = &len[len.iter().take_while(|digit| **digit == 0).count()..];
    match content.len() {
        short @ 0..=0x7f => [&[tag, short as u8][..], &content].concat(),
        _ => [&[tag, 0x80 | digits.len() as u8][..], digits, &content].concat(),
    }
}

pub(super) fn certificate(bytes: &[u8]) -> Option<X509Certificate<'_>> {
    let (rest, certificate) = x509_parser::parse_x509_certificate(bytes).ok()?;
    rest.is_empty().then_some(certificate)
}
