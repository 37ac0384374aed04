//! Lists of CPUs in Linux's notation: `2-5,8`.

use std::collections::BTreeSet;

use super::setting::items;

/// The most that Linux can be built for.
pub(super) const MAX_CPUS: usize = 8192;

/// Keeps the order given. An empty list, a falling range and a repeated CPU give `None`.
pub(super) fn parse(list: &str) -> Option<Vec<usize>> {
    let number = |text: &str| text.trim().parse().ok().filter(|&cpu: &usize| cpu < MAX_CPUS);
    let mut cpus = Vec::new();
    let mut seen = BTreeSet::new();
    for item in items(list) {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let range = number(first)?..=number(last)?;
        if range.is_empty() || !range.clone().all(|cpu| seen.insert(cpu)) {
            return None;
        }
        cpus.extend(range);
    }
    (!cpus.is_empty()).then_some(cpus)
}

pub(crate) fn format(cpus: &[usize]) -> String {
    let ranges = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    ranges.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_and_single_cpus_keep_their_order() {
        assert_eq!(parse("8, 2 - 5"), Some(vec![8, 2, 3, 4, 5]));
        assert_eq!(format(&[8, 2, 3, 4, 5]), "8,2-5");
    }

    #[test]
    fn a_list_that_is_empty_falling_repeated_or_huge_is_refused() {
        for list in ["", "5-2", "1,0-2", "-1", "one", "0-99999999999"] {
            assert_eq!(parse(list), None, "{list}");
        }
    }
}
