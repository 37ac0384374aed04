//! Answers one partition's part of a fetch.

use std::rc::Rc;

use bytes::Bytes;
use corelane_protocol::{BrokerId, ErrorCode, LeaderEpoch, Offset, Str, batch::Batch};
use corelane_storage::{Aborted, LogState, ReadLimit, Slice, StorageError};

use super::{Partition, State};
use crate::{
    platform::{File, Instant},
    quota::Claim,
    shard::FetchMemory,
};

/// Below this size, a copy that joins the reply's other bytes costs less than a `sendfile`.
const COPY_BELOW_BYTES: usize = 8 * 1024;
/// What one fetch may copy on one core. Bytes that stay in files cost no memory.
const MAX_COPIED_BYTES: usize = 1024 * 1024;
/// It may copy this much without counting against the core's memory, even when that is spent.
const UNCOUNTED_BYTES: usize = 64 * 1024;

#[derive(Clone, Copy, Debug)]
pub(crate) struct FetchQuery {
    pub(crate) offset: Offset,
    pub(crate) max_bytes: usize,
    pub(crate) leader_epoch: Option<LeaderEpoch>,
    pub(crate) last_fetched_epoch: Option<LeaderEpoch>,
}

/// Who fetches, and how much.
#[derive(Clone, Debug)]
pub(crate) struct Reader {
    pub(crate) max_bytes: usize,
    pub(crate) may_use_followers: bool,
    pub(crate) is_read_committed: bool,
    /// Set if the client should be sent to a replica in its rack.
    pub(crate) rack: Option<Str>,
}

/// What a fetch has taken from one core so far.
pub(crate) struct Taken<'a> {
    bytes: usize,
    copied_bytes: usize,
    memory: &'a FetchMemory,
}

impl<'a> Taken<'a> {
    pub(crate) fn nothing(memory: &'a FetchMemory) -> Self {
        Self { bytes: 0, copied_bytes: 0, memory }
    }

    fn may_copy(&self) -> usize {
        if self.memory.has_room_for(UNCOUNTED_BYTES) { MAX_COPIED_BYTES } else { UNCOUNTED_BYTES }
    }
}

pub(crate) struct Fetched {
    pub(crate) high_watermark: Offset,
    pub(crate) stable_offset: Offset,
    pub(crate) log_start_offset: Offset,
    /// Where the client's idea of the log parts from it.
    pub(crate) diverging: Option<(LeaderEpoch, Offset)>,
    pub(crate) nearer_replica: Option<BrokerId>,
    pub(crate) records: Slice<File>,
    /// Those that overlap `records`, for a `read_committed` reader.
    pub(crate) aborted: Vec<Aborted>,
    /// Whether waiting would not make the reply larger, although there is more to read.
    pub(crate) is_cut_short: bool,
    _lent_file: Option<Claim>,
}

impl Fetched {
    fn readable_end(&self, reader: &Reader) -> Offset {
        if reader.is_read_committed { self.stable_offset } else { self.high_watermark }
    }
}

impl Partition {
    pub(crate) async fn fetch(
        self: &Rc<Self>,
        query: FetchQuery,
        reader: &Reader,
        taken: &mut Taken<'_>,
        deadline: Instant,
    ) -> Result<Fetched, ErrorCode> {
        let check = |state: &mut State| match reader.may_use_followers {
            true => state.check_replica(query.leader_epoch),
            false => state.check_leader(query.leader_epoch),
        };
        let (epoch, is_leader, high_watermark) = self.with(|state| {
            Ok::<_, ErrorCode>((check(state)?, state.leadership.is_some(), state.high_watermark))
        })?;
        // Only the leader's log can show that the client's position is wrong.
        let out_of_range = if is_leader {
            ErrorCode::OFFSET_OUT_OF_RANGE
        } else {
            ErrorCode::NOT_LEADER_OR_FOLLOWER
        };
        let (log_start_offset, stable_offset, position) = self
            .log
            .with(|log| (log.start_offset(), log.stable_offset(), check_position(log, query)));
        if is_leader && position != Some(None) && query.offset >= log_start_offset {
            self.vouch_for_end(epoch, deadline).await?;
        }
        let diverging =
            position.filter(|diverging| is_leader || diverging.is_none()).ok_or(out_of_range)?;
        let nearer_replica = reader
            .rack
            .as_ref()
            .and_then(|rack| self.with(|state| self.replica_in_rack(state, rack, query.offset)));
        let mut fetched = Fetched {
            nearer_replica,
            high_watermark,
            log_start_offset,
            diverging,
            stable_offset,
            records: Slice::default(),
            aborted: Vec::new(),
            is_cut_short: false,
            _lent_file: None,
        };
        if diverging.is_none()
            && nearer_replica.is_none()
            && query.offset < fetched.readable_end(reader)
        {
            let read = self.read_records(query, reader, taken, &mut fetched).await;
            // A change of leader may have cut the log meanwhile.
            if self.with(check)? != epoch {
                return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER);
            }
            read.map_err(|error| {
                if let StorageError::Gone = error {
                    out_of_range
                } else {
                    self.report_read_error(&error)
                }
            })?;
        }
        Ok(fetched)
    }

    /// The in-sync follower in `rack` that has the most, unless the leader is in that rack itself.
    fn replica_in_rack(&self, state: &State, rack: &str, offset: Offset) -> Option<BrokerId> {
        let is_in_rack = |id| {
            self.replicator().with_image(|image| {
                image.broker(id).is_some_and(|broker| broker.rack.as_deref() == Some(rack))
            })
        };
        let leadership =
            state.leadership.as_ref().filter(|_| !is_in_rack(self.store.core.config.node_id))?;
        let followers = leadership.followers.iter().map(|follower| &follower.progress);
        let able = followers.filter(|it| {
            it.stored >= Some(offset) && state.assignment.isr.contains(&it.id) && is_in_rack(it.id)
        });
        able.max_by_key(|it| it.stored).map(|it| it.id)
    }

    /// Whole batches from `from` towards the end of the log, at least one if there is any.
    /// Placeholders stand for the offsets that compaction has removed.
    pub(crate) async fn read_batches(
        self: &Rc<Self>,
        from: Offset,
        max_bytes: usize,
    ) -> Result<Vec<Batch>, ErrorCode> {
        self.log.read_batches(from, max_bytes).await.map_err(|error| match error {
            StorageError::Gone => ErrorCode::OFFSET_OUT_OF_RANGE,
            error => self.report_read_error(&error),
        })
    }

    async fn read_records(
        &self,
        query: FetchQuery,
        reader: &Reader,
        taken: &mut Taken<'_>,
        fetched: &mut Fetched,
    ) -> Result<(), StorageError> {
        let may_copy = taken.may_copy();
        if taken.copied_bytes >= may_copy {
            fetched.is_cut_short = true;
            return Ok(());
        }
        let at_least_one = taken.bytes == 0;
        let max_bytes = query.max_bytes.min(reader.max_bytes.saturating_sub(taken.bytes));
        let mut limit = ReadLimit { below: fetched.readable_end(reader), max_bytes, at_least_one };
        if reader.is_read_committed && (at_least_one || max_bytes > 0) {
            let earlier_end;
            (fetched.aborted, earlier_end) = self.log.aborted(query.offset, limit.below).await?;
            limit.below = earlier_end.unwrap_or(limit.below);
            fetched.is_cut_short = earlier_end.is_some();
        }
        let mut records = self.log.read(query.offset, limit).await?;
        fetched.is_cut_short |= records.more_in_next_segment;
        if let Some(range) = &records.in_file {
            fetched._lent_file = (range.len >= COPY_BELOW_BYTES)
                .then(|| self.store.core.lent_files.claim())
                .flatten();
            if fetched._lent_file.is_none() {
                fetched.is_cut_short |= records.len() > may_copy;
                records.limit(may_copy, true);
                let first_batch_bytes = records.first_batch_bytes;
                records = Slice {
                    in_memory: self.log.load(records).await?,
                    first_batch_bytes,
                    ..Slice::default()
                };
            }
        }
        if records.in_memory.len() > may_copy.max(records.first_batch_bytes) {
            records.limit(records.len() - records.in_memory.len() + may_copy, true);
            // A part of a buffer would keep all of it.
            records.in_memory = Bytes::copy_from_slice(&records.in_memory);
            fetched.is_cut_short = true;
        }
        self.with(|state| state.load.count_fetch(records.len()));
        taken.bytes += records.len();
        taken.copied_bytes += records.in_memory.len();
        if taken.copied_bytes > UNCOUNTED_BYTES && !records.in_memory.is_empty() {
            records.in_memory = taken.memory.count(std::mem::take(&mut records.in_memory));
        }
        fetched.records = records;
        Ok(())
    }

    /// Damage does not pass, so a leader that meets some lets a follower in sync serve instead.
    pub(super) fn report_read_error(self: &Rc<Self>, error: &StorageError) -> ErrorCode {
        tracing::error!("cannot read {}: {error}", self.name);
        if let StorageError::Damaged { .. } = error {
            self.with(|state| self.seek_successor(state));
        }
        ErrorCode::KAFKA_STORAGE_ERROR
    }
}

/// `None` if the offset is out of range. Otherwise the end of the epoch in which the client left
/// this log's history, if it has.
fn check_position(log: &LogState, query: FetchQuery) -> Option<Option<(LeaderEpoch, Offset)>> {
    if query.offset < log.start_offset() {
        return None;
    }
    if let Some(last_fetched) = query.last_fetched_epoch {
        let (epoch, end) = log.end_of_epoch(last_fetched)?;
        if epoch < last_fetched || end < query.offset {
            return Some(Some((epoch, end)));
        }
    }
    (query.offset <= log.end_offset()).then_some(None)
}
