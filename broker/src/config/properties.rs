//! Java's properties syntax, as `java.util.Properties.load` reads it.

use std::{borrow::Cow, str::Chars};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Property {
    pub key: String,
    pub value: String,
    /// Where the entry starts, counted from 1.
    pub line: usize,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("\\u must be followed by four hex digits; write \\\\ for a plain backslash")]
pub(crate) struct BadEscape {
    pub line: usize,
}

const BLANKS: [char; 3] = [' ', '\t', '\x0c'];

/// Reads UTF-16 by its byte order mark, UTF-8 where that is valid, and ISO-8859-1 otherwise.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
        Cow::Owned(String::from_utf16_lossy(&units))
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => match str::from_utf8(rest) {
            Ok(text) => Cow::Borrowed(text),
            Err(_) => rest.iter().copied().map(char::from).collect(),
        },
    }
}

/// Returns the entries in order, repeated keys included.
pub(crate) fn parse(text: &str) -> Result<Vec<Property>, BadEscape> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let mut lines = text.split(['\n', '\r']).map(|line| line.trim_start_matches(BLANKS)).zip(1..);
    let mut properties = Vec::new();
    while let Some((mut piece, line)) = lines.next() {
        // A comment never continues, and a lone backslash continues nothing.
        if piece.is_empty() || piece.starts_with(['#', '!']) || piece == "\\" {
            continue;
        }
        let mut entry = String::new();
        while let Some(head) = without_continuation(piece) {
            entry.push_str(head);
            piece = lines.next().map_or("", |(next, _)| next);
        }
        entry.push_str(piece);
        let (key, value) = split_entry(&entry);
        let (key, value) = unescape(key).zip(unescape(value)).ok_or(BadEscape { line })?;
        properties.push(Property { key, value, line });
    }
    Ok(properties)
}

fn without_continuation(line: &str) -> Option<&str> {
    let backslashes = line.len() - line.trim_end_matches('\\').len();
    (backslashes % 2 == 1).then(|| &line[..line.len() - 1])
}

fn split_entry(entry: &str) -> (&str, &str) {
    let mut escaped = false;
    let key_end = entry.find(|c| {
        let ends_key = !escaped && (c == '=' || c == ':' || BLANKS.contains(&c));
        escaped = !escaped && c == '\\';
        ends_key
    });
    let (key, rest) = entry.split_at(key_end.unwrap_or(entry.len()));
    let rest = rest.trim_start_matches(BLANKS);
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANKS))
}

fn unescape(text: &str) -> Option<String> {
    // Two \u escapes may form one surrogate pair, so the result is gathered as UTF-16.
    let mut units = Vec::new();
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        let plain = match (c == '\\').then(|| chars.next()).flatten() {
            None => c,
            Some('t') => '\t',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('f') => '\x0c',
            Some('u') => {
                units.push(four_hex_digits(&mut chars)?);
                continue;
            }
            Some(other) => other,
        };
        units.extend_from_slice(plain.encode_utf16(&mut [0; 2]));
    }
    Some(String::from_utf16_lossy(&units))
}

fn four_hex_digits(chars: &mut Chars<'_>) -> Option<u16> {
    (0..4).try_fold(0, |unit, _| Some(unit << 4 | chars.next()?.to_digit(16)? as u16))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_entries(text: &str, expected: &[(&str, &str)]) {
        let parsed = parse(text).unwrap();
        let pairs: Vec<_> = parsed.iter().map(|p| (&*p.key, &*p.value)).collect();
        assert_eq!(pairs, expected);
    }

    #[test]
    fn an_equals_sign_a_colon_or_a_blank_ends_the_key() {
        for text in ["a=b", "a:b", "a b", "  a = b", "a\t:\tb", "\x0ca\x0c b"] {
            assert_entries(text, &[("a", "b")]);
        }
        assert_entries("a==b\nc\nd : :e \n=f", &[("a", "=b"), ("c", ""), ("d", ":e "), ("", "f")]);
    }

    #[test]
    fn a_comment_takes_a_whole_line_and_does_not_continue() {
        assert_entries("# a=1\\\nb=2 # kept\n  ! c=3", &[("b", "2 # kept")]);
    }

    #[test]
    fn an_odd_number_of_backslashes_continues_the_line() {
        assert_entries(
            "a=1,\\\r\n   2,\\\n#3\nb=x\\\\\nc=y\\",
            &[("a", "1,2,#3"), ("b", "x\\"), ("c", "y")],
        );
        assert_entries("a=1\\\n\nb=2", &[("a", "1"), ("b", "2")]);
    }

    #[test]
    fn escapes_work_in_keys_and_values() {
        assert_entries(r"a\=\ b\:=\t\n\q\u00e9\uD83D\uDE00", &[("a= b:", "\t\nqé😀")]);
    }

    #[test]
    fn a_short_unicode_escape_is_refused_with_its_line() {
        assert_eq!(parse("a=1\nb=C:\\users"), Err(BadEscape { line: 2 }));
    }

    #[test]
    fn lines_are_counted_under_every_line_ending() {
        let parsed = parse("a=1\r\n\rb=\\\n2\rc=3").unwrap();
        assert_eq!(parsed.iter().map(|p| p.line).collect::<Vec<_>>(), [1, 3, 5]);
    }

    #[test]
    fn every_common_encoding_gives_the_same_text() {
        let encoded: [&[u8]; 5] = [
            b"a=\xc3\xa9",
            b"\xef\xbb\xbfa=\xc3\xa9",
            b"a=\xe9",
            b"\xff\xfea\0=\0\xe9\0",
            b"\xfe\xff\0a\0=\0\xe9",
        ];
        for bytes in encoded {
            assert_eq!(decode(bytes), "a=é");
        }
    }
}
