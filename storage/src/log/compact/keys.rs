//! The newest offset of each key, within a fixed amount of memory.

use std::hash::{DefaultHasher, Hasher};

use corelane_protocol::Offset;
use rustc_hash::FxHashMap;

/// 96 bits of a keyed hash. The key is secret, so that no client can make one record pass for
/// another, and chance does so less than once in 10^12 passes over a billion records.
type Digest = [u32; 3];

/// An entry and its control byte, in a table that is at most seven eighths full.
const BYTES_PER_KEY: usize = 20;
/// Many small tables, so that growing one never holds up the core.
const TABLE_BYTES: usize = 32 * 1024;
const MAX_TABLES: usize = 1 << 16;

pub(super) struct Keys {
    secret: DefaultHasher,
    /// Offsets count from here.
    base_offset: Offset,
    tables: Vec<FxHashMap<Digest, u32>>,
    room_for_keys: usize,
}

impl Keys {
    /// Memory is taken as keys arrive, of which there are `most_keys` at most.
    pub(super) fn new(base_offset: Offset, most_keys: i64, limit_bytes: usize, seed: u64) -> Self {
        let mut secret = DefaultHasher::new();
        secret.write_u64(seed);
        let room_for_keys = (limit_bytes / BYTES_PER_KEY).max(4);
        let most_bytes = room_for_keys.min(most_keys.max(0) as usize) * BYTES_PER_KEY;
        let tables = vec![FxHashMap::default(); (most_bytes / TABLE_BYTES).clamp(1, MAX_TABLES)];
        Self { secret, base_offset, tables, room_for_keys }
    }

    /// Returns false if there is no room for it.
    pub(super) fn insert(&mut self, key: &[u8], offset: Offset) -> bool {
        let Ok(relative) = u32::try_from(offset - self.base_offset) else { return false };
        let (place, digest) = self.digest(key);
        let table = &mut self.tables[place];
        if let Some(newest) = table.get_mut(&digest) {
            *newest = relative;
            return true;
        }
        let before = table.capacity();
        // A full table doubles.
        if table.len() == before && self.room_for_keys <= before.max(3) {
            return false;
        }
        table.insert(digest, relative);
        self.room_for_keys = self.room_for_keys.saturating_sub(table.capacity() - before);
        true
    }

    pub(super) fn has_newer(&self, key: &[u8], offset: Offset) -> bool {
        let (place, digest) = self.digest(key);
        let newest = self.tables[place].get(&digest);
        newest.is_some_and(|relative| self.base_offset + i64::from(*relative) > offset)
    }

    fn digest(&self, key: &[u8]) -> (usize, Digest) {
        let mut hasher = self.secret.clone();
        hasher.write_usize(key.len());
        hasher.write(key);
        let first = hasher.finish();
        hasher.write_u8(0);
        let second = hasher.finish();
        let place = (second >> 32) as usize % self.tables.len();
        (place, [first as u32, (first >> 32) as u32, second as u32])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_fill_a_fair_part_of_their_memory_and_no_more() {
        for limit_bytes in [0, 1000, 100_000, 1_000_000] {
            let mut keys = Keys::new(Offset(5), i64::MAX, limit_bytes, 1);
            let fits = |offset: &i64| keys.insert(&offset.to_be_bytes(), Offset(*offset));
            let count = (5..).take_while(fits).count();

            let slots: usize = keys.tables.iter().map(|table| table.capacity()).sum();
            assert!(slots * BYTES_PER_KEY <= limit_bytes.max(100), "{slots} in {limit_bytes}");
            assert!(count > limit_bytes / BYTES_PER_KEY / 3, "{count} in {limit_bytes}");
            let known = 5_i64.to_be_bytes();
            assert!(!keys.has_newer(&known, Offset(5)));
            assert!(keys.insert(&known, Offset(1 << 30)) && keys.has_newer(&known, Offset(5)));
            assert!(!keys.insert(&known, Offset(1 << 33)));
        }
    }
}
