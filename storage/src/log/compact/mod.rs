//! One pass of compaction: learn the newest offset of each key, then rewrite the segments without
//! the older records.

mod keys;
mod output;
mod rewrite;
mod source;
mod swap;

use std::cell::Cell;

use corelane_protocol::{
    Offset,
    batch::{Batch, BatchError, BatchRecords},
};

pub(super) use self::swap::Swap;
use self::{keys::Keys, source::Source};
use super::Log;
use crate::{CompactionRules, Disk, StorageError, state::compaction::Plan};

/// The work between two chances for the core to do something else, in bytes of records.
const SLICE_BYTES: usize = 32 * 1024;
/// What looking up a key costs, in the same unit.
const RECORD_COST_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Compacted {
    pub bytes_read: u64,
    pub bytes_removed: u64,
}

struct Pass<'a, D: Disk, Pace> {
    log: &'a Log<D>,
    rules: &'a CompactionRules,
    plan: Plan,
    now_ms: i64,
    generation: u64,
    pace: Pace,
    work_bytes: Cell<usize>,
    io_bytes: Cell<usize>,
    bytes_read: Cell<u64>,
}

impl<D: Disk> Log<D> {
    /// Closes the active segment if compaction waits for it. Gives the log's dirty share if a pass
    /// is due.
    pub fn prepare_compaction(&self, rules: &CompactionRules, now_ms: i64) -> Option<f64> {
        // A new segment might get the name of one that a cut has yet to remove.
        if self.cut_off_segments.borrow().is_some() {
            return None;
        }
        self.with(|state| {
            state.roll_for_compaction(rules, now_ms);
            state.compaction_due(rules, now_ms)
        })
    }

    /// Makes one pass, if one is due. Only one may run on a log at a time.
    ///
    /// `random` has two fresh numbers. `pace` is called between slices with the bytes read and
    /// written meanwhile, and ends the pass by returning false.
    pub async fn compact(
        &self,
        rules: &CompactionRules,
        now_ms: i64,
        random: [u64; 2],
        pace: impl AsyncFn(usize) -> bool,
    ) -> Result<Option<Compacted>, StorageError> {
        let planned = self.with(|state| {
            let plan = state.plan_compaction(rules, now_ms)?;
            if plan.takes_new_keys {
                state.compaction.thin_to(plan.limit);
            }
            Some((plan, state.generation))
        });
        let Some((plan, generation)) = planned else { return Ok(None) };
        let (work_bytes, io_bytes, bytes_read) = Default::default();
        let pass = Pass {
            log: self,
            rules,
            plan,
            now_ms,
            generation,
            pace,
            work_bytes,
            io_bytes,
            bytes_read,
        };
        let outcome = pass.run(random).await;
        (pass.pace)(pass.io_bytes.take()).await;
        // Any error may be the mere result of a cut or a removal.
        pass.check_wanted()?;
        outcome.map(Some)
    }
}

impl<D: Disk, Pace: AsyncFn(usize) -> bool> Pass<'_, D, Pace> {
    async fn run(&self, [secret, revision]: [u64; 2]) -> Result<Compacted, StorageError> {
        let (log, plan) = (self.log, self.plan);
        // A record may displace another only once it survives power loss.
        let is_durable = || log.with(|state| state.checkpointed_base >= plan.limit);
        if !is_durable() {
            log.checkpoint().await?;
        }
        if !is_durable() {
            return Err(StorageError::Gone);
        }
        log.finish_swap_in_turn().await?;

        let from = log.with(|state| state.clean_end()).min(plan.limit);
        let mut keys = Keys::new(from, plan.limit - from, self.rules.key_memory_bytes, secret);
        let end = if plan.takes_new_keys { self.learn_keys(&mut keys, from).await? } else { from };

        let (mut next, mut bytes_removed) = (Offset(0), 0);
        while let Some(group) = self.next_group(next, end)? {
            next = group.end_offset;
            if plan.takes_new_keys || group.has_to_purge {
                bytes_removed += self.rewrite(&group, &keys, revision.max(1)).await?;
            }
        }
        log.with(|state| {
            state.compaction.clean_end = state.compaction.clean_end.max(end);
            state.changed = true;
        });
        Ok(Compacted { bytes_read: self.bytes_read.get(), bytes_removed })
    }

    /// Returns the offset of the first record for which there was no room, or else the limit.
    async fn learn_keys(&self, keys: &mut Keys, from: Offset) -> Result<Offset, StorageError> {
        let mut source = Source::new(self.log, from..self.plan.limit);
        while let Some((batch, is_aborted)) = source.next().await? {
            self.spend_on_reading(&batch).await?;
            if is_aborted || batch.header.is_control() {
                continue;
            }
            for record in &self.records_of(&batch)? {
                let record = record.map_err(self.unreadable(&batch))?;
                let Some(key) = record.key.filter(|_| record.offset >= from) else { continue };
                if !keys.insert(key, record.offset) {
                    return Ok(record.offset);
                }
                self.spend(RECORD_COST_BYTES + key.len(), 0).await?;
            }
        }
        Ok(self.plan.limit)
    }

    fn records_of(&self, batch: &Batch) -> Result<BatchRecords, StorageError> {
        batch.records(self.rules.batches.max_inflated_bytes).map_err(self.unreadable(batch))
    }

    fn unreadable(&self, batch: &Batch) -> impl FnOnce(BatchError) -> StorageError {
        let (dir, offset) = (&self.log.dir, batch.header.base_offset);
        move |error| StorageError::damaged(dir, format!("batch {offset} is unreadable: {error}"))
    }

    async fn spend_on_reading(&self, batch: &Batch) -> Result<(), StorageError> {
        let size = batch.header.size();
        self.bytes_read.set(self.bytes_read.get() + size as u64);
        self.spend(size, size).await
    }

    async fn spend(&self, work_bytes: usize, io_bytes: usize) -> Result<(), StorageError> {
        self.work_bytes.set(self.work_bytes.get() + work_bytes);
        self.io_bytes.set(self.io_bytes.get() + io_bytes);
        if self.work_bytes.get() < SLICE_BYTES {
            return Ok(());
        }
        self.work_bytes.set(0);
        match (self.pace)(self.io_bytes.take()).await {
            true => self.check_wanted(),
            false => Err(StorageError::Gone),
        }
    }

    /// Fails once the log has been closed, cut or started afresh.
    fn check_wanted(&self) -> Result<(), StorageError> {
        self.log.check_open()?;
        let is_same = self.log.with(|state| state.generation == self.generation);
        is_same.then_some(()).ok_or(StorageError::Gone)
    }
}
