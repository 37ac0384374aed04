//! The differences that are there on purpose.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(not(test), expect(dead_code, reason = "the words are for the docs"))]
struct Entry {
    case: String,
    kafka: String,
    corelane: String,
    reason: String,
    /// Patterns for the lines that the suite prints, in which `*` stands for any text.
    seen: Vec<String>,
    /// Whether the two hold different states afterwards.
    #[serde(default)]
    lasts: bool,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Unlisted,
    Listed,
    ListedAndLasting,
}

pub struct Known {
    entries: Vec<Entry>,
    used: BTreeSet<String>,
}

impl Known {
    pub fn load(file: &Path) -> Result<Self> {
        let loaded = fs::read_to_string(file).map_err(Into::into).and_then(|it| Self::parse(&it));
        loaded.with_context(|| format!("cannot read {}", file.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        Ok(Self { entries: serde_norway::from_str(text)?, used: BTreeSet::new() })
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    /// Also notes that the difference has occurred.
    pub fn judge(&mut self, line: &str) -> Verdict {
        for entry in &self.entries {
            if let Some(pattern) = entry.seen.iter().find(|pattern| matches(pattern, line)) {
                self.used.insert(pattern.clone());
                return if entry.lasts { Verdict::ListedAndLasting } else { Verdict::Listed };
            }
        }
        Verdict::Unlisted
    }

    pub fn never_seen(&self) -> Vec<&String> {
        let patterns = self.entries.iter().flat_map(|entry| &entry.seen);
        patterns.filter(|pattern| !self.used.contains(*pattern)).collect()
    }
}

pub fn matches(pattern: &str, line: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == line };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = line.strip_prefix(start).and_then(|line| line.strip_suffix(end));
    let after = |line, piece| str::split_once(line, piece).map(|(_, after)| after);
    inner.and_then(|inner| middle.split('*').try_fold(inner, after)).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_the_whole_line() {
        assert!(matches("a*c*e", "abcde") && matches("*", "") && matches("a*", "a"));
        assert!(!matches("a*c", "abcd") && !matches("b*", "ab") && !matches("ab*b", "ab"));
    }

    #[test]
    fn an_unlisted_difference_and_a_listed_one_that_is_gone_both_show() {
        let list = "[{case: a, kafka: b, corelane: c, reason: d, seen: ['x: 1 / *', 'y: 1 / 2']}]";
        let mut known = Known::parse(list).unwrap();
        assert_eq!(known.judge("x: 1 / 5"), Verdict::Listed);
        assert_eq!(known.judge("x: 2 / 5"), Verdict::Unlisted);
        assert_eq!(known.never_seen(), ["y: 1 / 2"]);
    }

    #[test]
    fn the_compatibility_page_has_the_same_list() {
        const HEADER: &str = "| Case | Kafka | Corelane | Why |\n|---|---|---|---|\n";
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        let row = |it: &Entry| {
            format!("| {} | {} | {} | {} |", it.case, it.kafka, it.corelane, it.reason)
        };
        let entries = Known::load(&root.join("differences.yaml")).unwrap().entries;
        let rows = entries.iter().map(row).collect::<Vec<_>>().join("\n");

        let file = root.join("../docs/compatibility.md");
        let page = fs::read_to_string(&file).unwrap();
        let (before, rest) = page.split_once(HEADER).expect("the page has lost its table");
        let (listed, after) = rest.split_once("\n\n").unwrap();
        match std::env::var_os("UPDATE_DOCS") {
            Some(_) => fs::write(file, format!("{before}{HEADER}{rows}\n\n{after}")).unwrap(),
            None => assert_eq!(listed, rows, "run this test with UPDATE_DOCS=1"),
        }
    }
}
