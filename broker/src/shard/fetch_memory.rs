//! What fetches may hold for as long as their clients please: sessions, parked requests, and records
//! copied into replies. It is apart from the memory for frames, so that they cannot starve produces.

use std::{
    cell::Cell,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use bytes::Bytes;

/// Only its own core takes from it, and nobody waits for it.
#[derive(Default)]
pub(crate) struct FetchMemory {
    used: Arc<AtomicUsize>,
    pub(super) limit: Cell<usize>,
}

/// Dropping it, on any core, gives it back.
pub(crate) struct Share {
    used: Arc<AtomicUsize>,
    pub(crate) bytes: usize,
}

struct Counted {
    bytes: Bytes,
    _share: Share,
}

impl FetchMemory {
    pub(super) fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub(crate) fn has_room_for(&self, bytes: usize) -> bool {
        self.used() + bytes <= self.limit.get()
    }

    pub(crate) fn claim(&self, bytes: usize) -> Option<Share> {
        self.has_room_for(bytes).then(|| self.take(bytes))
    }

    /// Counts `bytes` until the last part of them is dropped, even beyond the limit.
    pub(crate) fn count(&self, bytes: Bytes) -> Bytes {
        Bytes::from_owner(Counted { _share: self.take(bytes.len()), bytes })
    }

    fn take(&self, bytes: usize) -> Share {
        self.used.fetch_add(bytes, Relaxed);
        Share { used: self.used.clone(), bytes }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.used.fetch_sub(self.bytes, Relaxed);
    }
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copied_records_count_until_their_last_piece_is_sent() {
        let memory = FetchMemory { limit: Cell::new(100), ..FetchMemory::default() };
        let mut reply = memory.count(vec![7; 80].into());
        let last_piece = reply.split_off(70);
        drop(reply);
        assert!(memory.claim(21).is_none() && memory.claim(20).is_some());

        drop(last_piece);
        assert!(memory.claim(100).is_some());
    }
}
