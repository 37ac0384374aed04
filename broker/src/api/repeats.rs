//! Requests that name one thing several times.

use std::collections::BTreeMap;

use corelane_protocol::Str;

pub(super) const REPEATED_TOPIC: Str =
    Str::from_static("The request names this topic more than once.");

/// Splits off the items that share a key. Each such key is given once, so that a reply stays small.
pub(super) fn split_repeats<T, K: Ord>(
    mut items: Vec<T>,
    key: impl Fn(&T) -> K,
) -> (Vec<T>, Vec<K>) {
    let mut is_repeated = BTreeMap::new();
    for item in &items {
        is_repeated.entry(key(item)).and_modify(|repeated| *repeated = true).or_insert(false);
    }
    is_repeated.retain(|_, repeated| *repeated);
    items.retain(|item| !is_repeated.contains_key(&key(item)));
    (items, is_repeated.into_keys().collect())
}
