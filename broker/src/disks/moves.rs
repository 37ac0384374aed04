//! What all cores share of moves between log folders: their speed, and wishes for new replicas.

use std::{
    collections::BTreeMap,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use crate::platform::Instant;

/// Beyond this, a replica is placed as usual, and moved when the tool asks again.
const MAX_WISHES: usize = 10_000;

#[derive(Default)]
pub(crate) struct Moves {
    /// By a partition's folder name, a place in `log.dirs`.
    wishes: Mutex<BTreeMap<String, usize>>,
    /// When all that was copied will have been paid for, in nanoseconds.
    paid_until: AtomicU64,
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
        let cost = Duration::from_secs_f64(bytes as f64 / bytes_per_second.max(1) as f64);
        let now = now.duration_since(Instant::ZERO).as_nanos() as u64;
        let pay = |until: u64| until.max(now).saturating_add(cost.as_nanos() as u64);
        let (Ok(before) | Err(before)) =
            self.paid_until.fetch_update(Relaxed, Relaxed, |until| Some(pay(until)));
        Instant::from_nanos(pay(before))
    }
}
