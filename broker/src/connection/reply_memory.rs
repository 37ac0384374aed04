//! What replies may hold until their clients have read them.

use crate::platform::sync::{Permit, Semaphore};

/// A connection may hold this much without asking, so that small replies never wait.
const UNCOUNTED_BYTES: usize = 16 * 1024;

pub(super) struct ReplyMemory {
    own: Semaphore,
    /// Takes the debt for replies that cannot wait, which holds back further requests.
    frames: Semaphore,
}

impl ReplyMemory {
    /// It has no memory until `resize`.
    pub(super) fn new(frames: Semaphore) -> Self {
        Self { own: Semaphore::new(0), frames }
    }

    pub(super) fn resize(&self, bytes: usize) {
        self.own.resize(bytes);
    }

    pub(super) fn used(&self) -> usize {
        self.own.used()
    }

    pub(super) fn is_short(&self) -> bool {
        self.own.has_waiters() || self.own.available() < self.own.total() / 3
    }

    pub(super) fn has_room_for(&self, bytes: usize) -> bool {
        bytes <= UNCOUNTED_BYTES || self.own.try_acquire(bytes).is_some()
    }

    /// For a reply that is yet to be made.
    pub(super) async fn reserve(&self, bytes: usize) -> Permit {
        self.own.acquire(bytes).await
    }

    /// For replies that exist already. `None` if they are too small to count.
    pub(super) fn count(&self, bytes: usize) -> Option<Permit> {
        (bytes > UNCOUNTED_BYTES)
            .then(|| self.own.try_acquire(bytes).unwrap_or_else(|| self.frames.overdraw(bytes)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_beyond_their_budget_hold_back_frames_and_small_ones_always_pass() {
        let frames = Semaphore::new(50_000);
        let memory = ReplyMemory::new(frames.clone());
        memory.resize(100_000);

        let within = memory.count(90_000);
        assert!(memory.is_short() && frames.used() == 0);
        assert!(!memory.has_room_for(20_000) && memory.has_room_for(UNCOUNTED_BYTES));
        let beyond = memory.count(60_000);
        assert!(frames.try_acquire(1).is_none());
        assert!(memory.count(UNCOUNTED_BYTES).is_none());

        drop((within, beyond));
        assert!(!memory.is_short() && memory.has_room_for(200_000) && frames.used() == 0);
    }
}
