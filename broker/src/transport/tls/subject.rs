//! A certificate's subject, spelt as Java spells it, since that is what ACLs name.

use super::der::{self, Element};

const KEYWORDS: &[(&str, &str)] = &[
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

const UTF8_STRING: u8 = 12;
const PRINTABLE_STRING: u8 = 19;
const TELETEX_STRING: u8 = 20;
const IA5_STRING: u8 = 22;
const BMP_STRING: u8 = 30;

/// In the form of RFC 2253, such as `CN=orders,OU=Shop,O=Example`.
pub(super) fn of(certificate: &[u8]) -> Option<String> {
    spell(der::certificate(certificate)?.subject().as_raw())
}

fn spell(name: &[u8]) -> Option<String> {
    let parts = der::inside(name).map(|part| {
        let attributes: Option<Vec<_>> = der::elements(part.content).map(attribute).collect();
        Some(attributes?.join("+"))
    });
    let mut parts: Vec<_> = parts.collect::<Option<_>>()?;
    parts.reverse();
    Some(parts.join(","))
}

fn attribute(pair: Element<'_>) -> Option<String> {
    let mut elements = der::elements(pair.content);
    let (oid, value) = (dotted(elements.next()?.content)?, elements.next()?);
    let keyword = KEYWORDS.iter().find(|(known, _)| *known == oid).map(|(_, keyword)| *keyword);
    Some(match keyword.zip(text(value)) {
        Some((keyword, text)) => format!("{keyword}={}", escaped(&text)),
        None => {
            let hex: String = value.whole.iter().map(|byte| format!("{byte:02x}")).collect();
            format!("{}=#{hex}", keyword.unwrap_or(&oid))
        }
    })
}

fn dotted(oid: &[u8]) -> Option<String> {
    let mut arcs = oid.split_inclusive(|byte| byte & 0x80 == 0).map(|digits| {
        digits
            .iter()
            .try_fold(0u128, |arc, digit| Some(arc.checked_mul(128)? | u128::from(digit & 0x7f)))
    });
    let both = arcs.next()??;
    let first = (both / 40).min(2);
    arcs.try_fold(format!("{first}.{}", both - first * 40), |text, arc| {
        Some(format!("{text}.{}", arc?))
    })
}

/// `None` rather than a lossy text, so that two subjects never share a name.
fn text(value: Element<'_>) -> Option<String> {
    match value.tag {
        UTF8_STRING | PRINTABLE_STRING | IA5_STRING => String::from_utf8(value.content.into()).ok(),
        TELETEX_STRING => Some(value.content.iter().copied().map(char::from).collect()),
        BMP_STRING => match value.content.as_chunks() {
            (units, []) => char::decode_utf16(units.iter().copied().map(u16::from_be_bytes))
                .map(Result::ok)
                .collect(),
            _ => None,
        },
        _ => None,
    }
}

fn escaped(text: &str) -> String {
    const BLANKS: [char; 2] = [' ', '\r'];
    let inner =
        text.len() - text.trim_start_matches(BLANKS).len()..text.trim_end_matches(BLANKS).len();
    let characters = text.char_indices().map(|(at, character)| match character {
        '\0' => "\\00".to_owned(),
        _ if ",=+<>#;\"\\".contains(character) || !inner.contains(&at) => format!("\\{character}"),
        _ => character.to_string(),
    });
    characters.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CN: &[u8] = &[0x55, 4, 3];
    const O: &[u8] = &[0x55, 4, 10];
    const EMAIL: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x09\x01";

    type Attribute<'a> = (&'a [u8], u8, &'a [u8]);

    fn spelt(parts: &[&[Attribute<'_>]]) -> String {
        let pair = |(oid, tag, value): &Attribute<'_>| {
            der::encode(
                der::SEQUENCE,
                &[&der::encode(der::OID, &[oid]), &der::encode(*tag, &[value])],
            )
        };
        let set = |part: &&[Attribute<'_>]| {
            der::encode(0x31, &[&part.iter().flat_map(pair).collect::<Vec<_>>()])
        };
        spell(&der::encode(der::SEQUENCE, &[&parts.iter().flat_map(set).collect::<Vec<_>>()]))
            .unwrap()
    }

    #[test]
    fn parts_come_last_first_and_unknown_ones_in_hex() {
        let name = spelt(&[
            &[(O, PRINTABLE_STRING, b"Shop")],
            &[(CN, BMP_STRING, b"\0a\0\xe9"), (O, TELETEX_STRING, b"\xe9")],
            &[(EMAIL, IA5_STRING, b"a@b")],
        ]);
        assert_eq!(name, "1.2.840.113549.1.9.1=#1603614062,CN=aé+O=é,O=Shop");
    }

    #[test]
    fn a_value_cannot_pose_as_further_parts() {
        assert_eq!(spelt(&[&[(CN, UTF8_STRING, b" a,O=b c\0 ")]]), r"CN=\ a\,O\=b c\00\ ");
        assert_eq!(spelt(&[&[(CN, UTF8_STRING, b"\xff")]]), "CN=#0c01ff");
    }
}
