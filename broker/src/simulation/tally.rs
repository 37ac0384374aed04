//! Counts what the runs on this thread have covered.

use std::{cell::RefCell, collections::BTreeMap, fmt::Display};

thread_local! {
    static COUNTS: RefCell<BTreeMap<String, u64>> = const { RefCell::new(BTreeMap::new()) };
}

pub(super) fn add(what: impl Display, count: usize) {
    COUNTS.with_borrow_mut(|counts| *counts.entry(what.to_string()).or_default() += count as u64);
}

pub(super) fn print() {
    COUNTS.with_borrow(|counts| {
        counts.iter().for_each(|(what, count)| println!("{count:12} {what}"))
    });
}
