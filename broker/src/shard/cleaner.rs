//! Compacts a core's partitions, one pass at a time and the dirtiest first.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, time::Duration};

use corelane_storage::{Disk, PartitionId};

use super::Shard;
use crate::{
    metrics::events,
    platform::Instant,
    rate::{PaidUntil, cost},
};

const SHORTEST_BACKOFF: Duration = Duration::from_millis(10);
const LONGEST_RETRY: Duration = Duration::from_secs(600);
/// A pass that is ahead of its byte rate by less than this goes on.
const SHORTEST_REST: Duration = Duration::from_millis(10);
const LONGEST_REST: Duration = Duration::from_secs(60);
/// Partitions that are looked at before other work gets a turn.
const SLICE: usize = 128;

#[derive(Default)]
pub(super) struct Cleaner {
    /// The partitions whose last pass failed: when to try again, and how long that pause is.
    failing: RefCell<BTreeMap<PartitionId, (Instant, Duration)>>,
    /// When the byte rate will have allowed all that was read and written.
    paid_until: PaidUntil,
}

impl Shard {
    /// How many of this core's partitions failed in their last pass of compaction.
    pub(super) fn uncleanable_partitions(&self) -> usize {
        self.cleaner.failing.borrow().len()
    }

    pub(super) async fn compact_logs(self: Rc<Self>) {
        if !self.node.config.cleaner.is_enabled {
            return;
        }
        loop {
            let mut has_worked = false;
            for id in self.due_for_compaction().await {
                has_worked |= self.compact_once(id).await;
            }
            if !has_worked {
                self.io
                    .timeout_at(self.io.now() + self.cleaner_backoff(), self.next_config())
                    .await;
            }
        }
    }

    fn cleaner_backoff(&self) -> Duration {
        let set = Duration::from_millis(self.config().cleaner.backoff_ms);
        set.clamp(SHORTEST_BACKOFF, Duration::from_secs(u32::MAX.into()))
    }

    async fn due_for_compaction(&self) -> Vec<PartitionId> {
        let all: Vec<PartitionId> = self.partitions.borrow().keys().copied().collect();
        let mut due = BTreeMap::new();
        for slice in all.chunks(SLICE) {
            let ratio =
                |id: &PartitionId| Some((*id, self.partition(*id).ok()?.prepare_compaction()?));
            due.extend(slice.iter().filter_map(ratio));
            self.io.pause().await;
        }
        let (mut failing, now) = (self.cleaner.failing.borrow_mut(), self.io.now());
        failing.retain(|id, _| due.contains_key(id));
        let may_try = |id: &PartitionId| failing.get(id).is_none_or(|(at, _)| *at <= now);
        let mut ids: Vec<PartitionId> = due.keys().copied().filter(may_try).collect();
        ids.sort_by(|one, other| due[other].total_cmp(&due[one]));
        ids
    }

    /// Returns whether a pass was completed.
    async fn compact_once(&self, id: PartitionId) -> bool {
        let Ok(partition) = self.partition(id) else { return false };
        let key_memory_bytes = self.config().cleaner.key_memory_bytes / self.node.cores.all().len();
        let pace = async |io_bytes| self.pace_cleaner(io_bytes).await;
        let outcome = partition.compact(key_memory_bytes, pace).await;
        let mut failing = self.cleaner.failing.borrow_mut();
        match outcome {
            Ok(None) => false,
            Ok(Some(compacted)) => {
                events::CLEANER_PASSES.add(1);
                events::CLEANER_FREED_BYTES.add(compacted.bytes_removed);
                events::CLEANER_READ_BYTES.add(compacted.bytes_read);
                failing.remove(&id);
                true
            }
            Err(why) => {
                events::CLEANER_FAILURES.add(1);
                let doubled = failing.get(&id).map(|(_, pause)| *pause * 2);
                let pause = doubled.unwrap_or(self.cleaner_backoff()).min(LONGEST_RETRY);
                tracing::warn!("{why}; the next attempt is in {pause:?}");
                failing.insert(id, (self.io.now() + pause, pause));
                false
            }
        }
    }

    async fn pace_cleaner(&self, io_bytes: usize) {
        let rate = self.with_view(|view| view.config.cleaner.max_bytes_per_second);
        let cost = cost((io_bytes * self.node.cores.all().len()) as f64, rate).min(LONGEST_REST);
        let (now, paid_until) = (self.io.now(), &self.cleaner.paid_until);
        let until = paid_until.charge(now - SHORTEST_REST, cost);
        // A new rate starts without the debts of the old one.
        if until > now + SHORTEST_REST
            && self.io.timeout_at(until, self.next_config()).await.is_some()
        {
            paid_until.forgive();
        }
        self.io.pace().await;
    }
}
