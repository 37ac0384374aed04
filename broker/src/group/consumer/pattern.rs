//! A subscription's regular expression, in RE2 syntax. It must match a topic's whole name.

use corelane_protocol::ErrorCode;
use corelane_quorum::Refusal;
use regex_lite::{Regex, RegexBuilder};

/// Matching takes time in proportion to the compiled size.
const MAX_COMPILED_BYTES: usize = 256 << 10;
const MAX_SOURCE_BYTES: usize = 8 << 10;

pub(crate) struct Pattern(Regex);

impl Pattern {
    pub fn new(source: &str) -> Result<Self, Refusal> {
        let refuse = |why: &dyn std::fmt::Display| {
            let why = format!("The subscription's regular expression is not usable: {why}.");
            Refusal::new(ErrorCode::INVALID_REGULAR_EXPRESSION, why)
        };
        if source.len() > MAX_SOURCE_BYTES {
            return Err(refuse(&"it is longer than 8192 bytes"));
        }
        let compile = |source: &str| {
            RegexBuilder::new(source).size_limit(MAX_COMPILED_BYTES).build().map_err(|e| refuse(&e))
        };
        // On its own first, or `a)(b` would pass.
        let source = escape_quotations(source);
        compile(&source)?;
        compile(&format!("^(?:{source})$")).map(Self)
    }

    pub fn matches(&self, topic: &str) -> bool {
        self.0.is_match(topic)
    }
}

/// RE2 takes what stands between `\Q` and `\E` literally. The library lacks that.
fn escape_quotations(mut rest: &str) -> String {
    let mut escaped = String::new();
    while let Some((before, after)) = rest.split_once('\\') {
        escaped.push_str(before);
        if let Some(quoted) = after.strip_prefix('Q') {
            let literal;
            (literal, rest) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
            escaped.push_str(&regex_lite::escape(literal));
        } else {
            let mut characters = after.chars();
            escaped.push('\\');
            escaped.extend(characters.next());
            rest = characters.as_str();
        }
    }
    escaped + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_must_match_the_whole_name() {
        for (source, name, expected) in [
            ("a|ab", "ab", true),
            ("orders", "orders-eu", false),
            (r"\Qa.b\E-\d+", "a.b-12", true),
            (r"\Qa.b\E-\d+", "axb-12", false),
        ] {
            assert_eq!(Pattern::new(source).unwrap().matches(name), expected, "{source} {name}");
        }
    }

    #[test]
    fn broken_and_enormous_patterns_are_refused() {
        for source in ["[", "a)(b", "(?=a)", "\\", "((a{100}){100}){100}"] {
            let code = Pattern::new(source).err().map(|refusal| refusal.code);
            assert_eq!(code, Some(ErrorCode::INVALID_REGULAR_EXPRESSION), "{source}");
        }
    }
}
