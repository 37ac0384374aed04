//! A core's counters. Only the core itself touches them.

use std::cell::Cell;

use super::Shard;
use crate::platform::CoreLoad;

#[derive(Default)]
pub(super) struct Counters {
    routed_requests: Cell<u64>,
    hopped_requests: Cell<u64>,
    pub(super) partitions_moved_in: Cell<u64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CoreStats {
    pub(crate) load: CoreLoad,
    /// Jobs from other cores that have not started.
    pub(crate) queued_jobs: usize,
    pub(crate) memory_used_bytes: usize,
    pub(crate) memory_limit_bytes: usize,
    pub(crate) reply_bytes: usize,
    pub(crate) partitions: usize,
    pub(crate) uncleanable_partitions: usize,
    /// Requests on this core that went to partitions or coordinators.
    pub(crate) routed_requests: u64,
    /// Those of them that needed another core.
    pub(crate) hopped_requests: u64,
    pub(crate) partitions_moved_in: u64,
}

impl Shard {
    pub(crate) fn count_routed(&self, hops: bool) {
        self.counters.routed_requests.update(|count| count + 1);
        self.counters.hopped_requests.update(|count| count + u64::from(hops));
    }

    pub(crate) fn stats(&self) -> CoreStats {
        let (used, limit) = self.connections.memory_use();
        CoreStats {
            load: self.io.load(),
            queued_jobs: self.node.cores.queued_jobs(self.core),
            memory_used_bytes: used + self.fetch_memory.used(),
            memory_limit_bytes: limit + self.fetch_memory.limit.get(),
            reply_bytes: self.connections.reply_bytes(),
            partitions: self.partitions.borrow().len(),
            uncleanable_partitions: self.uncleanable_partitions(),
            routed_requests: self.counters.routed_requests.get(),
            hopped_requests: self.counters.hopped_requests.get(),
            partitions_moved_in: self.counters.partitions_moved_in.get(),
        }
    }
}
