//! The arithmetic under every rate limit. Each limit has its own rule for bursts.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use crate::platform::Instant;

/// The time at which all use so far is paid for. One word, so that cores need no lock.
#[derive(Debug, Default)]
pub(crate) struct PaidUntil(AtomicU64);

impl PaidUntil {
    pub(crate) fn get(&self) -> Instant {
        Instant::from_nanos(self.0.load(Relaxed))
    }

    /// Adds use that takes `cost` to pay for, and returns the new time. Idle time before
    /// `earliest` pays for nothing.
    pub(crate) fn charge(&self, earliest: Instant, cost: Duration) -> Instant {
        let after = |paid| Instant::from_nanos(paid).max(earliest) + cost;
        let nanos_after = |paid| Some((after(paid) - Instant::ZERO).as_nanos() as u64);
        let (Ok(before) | Err(before)) = self.0.fetch_update(Relaxed, Relaxed, nanos_after);
        after(before)
    }

    pub(crate) fn forgive(&self) {
        self.0.store(0, Relaxed);
    }
}

/// The time that `amount` takes at `per_second`.
pub(crate) fn cost(amount: f64, per_second: f64) -> Duration {
    Duration::try_from_secs_f64(amount / per_second).unwrap_or(Duration::MAX)
}
