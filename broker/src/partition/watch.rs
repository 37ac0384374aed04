//! Tells a parked fetch when the partitions that it names have enough new records.

use std::{cell::Cell, rc::Rc};

use corelane_protocol::Offset;

use super::{Partition, State};
use crate::platform::ReplyTo;

/// One fetch's interest in the partitions of one core.
pub(crate) struct Watch {
    missing_bytes: Cell<usize>,
    wake: Cell<Option<ReplyTo<()>>>,
}

impl Watch {
    pub(crate) fn new(missing_bytes: usize, wake: ReplyTo<()>) -> Rc<Self> {
        Rc::new(Self { missing_bytes: Cell::new(missing_bytes), wake: Cell::new(Some(wake)) })
    }

    pub(crate) fn fire(&self) {
        if let Some(wake) = self.wake.take() {
            wake.send(());
        }
    }
}

impl Partition {
    /// Returns the key for `unwatch`. Fires at once if the fetch has already missed something.
    pub(crate) fn watch(&self, watch: &Rc<Watch>, seen_high_watermark: Offset) -> usize {
        self.with(|state| {
            if state.high_watermark != seen_high_watermark || state.check_replica(None).is_err() {
                watch.fire();
            }
            state.watches.insert(watch.clone())
        })
    }

    pub(crate) fn unwatch(&self, key: usize) {
        self.with(|state| state.watches.remove(key));
    }
}

impl State {
    /// Counting too many bytes only makes a fetch look again.
    pub(super) fn announce_records(&mut self) {
        let bytes = std::mem::take(&mut self.unannounced_bytes).max(1);
        for (_, watch) in &self.watches {
            watch.missing_bytes.set(watch.missing_bytes.get().saturating_sub(bytes));
            if watch.missing_bytes.get() == 0 {
                watch.fire();
            }
        }
    }

    pub(super) fn wake_watches(&self) {
        self.watches.iter().for_each(|(_, watch)| watch.fire());
    }
}
