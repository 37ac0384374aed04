//! Decides whether a core may make a write itself, rather than hand it to another thread.
//!
//! Linux cannot say whether a buffered write to ext4 would block, so the core finds out by trying,
//! and keeps away for a while from a disk that made it wait.

use std::{cell::Cell, time::Duration};

use crate::platform::Instant;

/// Beyond this, the handover is a small part of the cost, and the copy alone would overrun a turn.
const MAX_BYTES: usize = 2 << 20;
/// Longer than the scheduler lets another thread have the CPU at a stretch.
const SLOW: Duration = Duration::from_millis(5);
/// So slow writes take about a two-hundredth of the core's time.
const REST_FACTOR: u32 = 200;
const MAX_REST: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct InlineWrites {
    pub enabled: Cell<bool>,
    rests_until: Cell<Instant>,
}

impl InlineWrites {
    pub fn allows(&self, bytes: usize, now: Instant) -> bool {
        self.enabled.get() && bytes <= MAX_BYTES && now >= self.rests_until.get()
    }

    pub fn note(&self, began: Instant, ended: Instant) {
        let took = ended - began;
        if took >= SLOW {
            self.rests_until.set(ended + (took * REST_FACTOR).min(MAX_REST));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(ms: u64) -> Instant {
        Instant::ZERO + Duration::from_millis(ms)
    }

    #[test]
    fn a_slow_write_sends_later_ones_elsewhere_in_proportion() {
        let inline = InlineWrites::default();
        assert!(!inline.allows(100, at(0)));
        inline.enabled.set(true);
        inline.note(at(0), at(4));
        assert!(inline.allows(100, at(4)) && !inline.allows(MAX_BYTES + 1, at(4)));
        inline.note(at(10), at(20));
        assert!(!inline.allows(100, at(2019)) && inline.allows(100, at(2020)));
        inline.note(at(3000), at(60_000));
        assert!(!inline.allows(100, at(659_999)) && inline.allows(100, at(660_000)));
    }
}
