//! What all cores share of moves between log folders: their speed, and wishes for new replicas.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use crate::{
    platform::Instant,
    rate::{PaidUntil, cost},
};

/// Beyond this, a replica is placed as usual, and moved when the tool asks again.
const MAX_WISHES: usize = 10_000;

#[derive(Default)]
pub(crate) struct Moves {
    /// By a partition's folder name, a place in `log.dirs`.
    wishes: Mutex<BTreeMap<String, usize>>,
    paid_until: PaidUntil,
}

impl Moves {
    fn wishes(&self) -> MutexGuard<'_, BTreeMap<String, usize>> {
        self.wishes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes where a replica that is not here yet should go.
    pub(crate) fn wish(&self, name: String, log_dir: usize) {
        let mut wishes = self.wishes();
        if wishes.len() >= MAX_WISHES {
            wishes.pop_first();
        }
        wishes.insert(name, log_dir);
    }

    pub(crate) fn take_wish(&self, name: &str) -> Option<usize> {
        self.wishes().remove(name)
    }

    /// Returns when the caller may copy more.
    pub(crate) fn charge(&self, bytes: usize, bytes_per_second: u64, now: Instant) -> Instant {
        self.paid_until.charge(now, cost(bytes as f64, bytes_per_second.max(1) as f64))
    }
}
