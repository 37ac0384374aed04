//! A partition as a follower: it carries out its leader's orders.

use std::rc::Rc;

use bytes::{Buf, Bytes};
use corelane_protocol::{BrokerId, LeaderEpoch, Offset, batch::Batch};
use corelane_storage::StorageError;

use super::{Health, Outcome, Partition, Receipts, State, unstored::Unstored, writer::RETRY_AFTER};
use crate::{
    replication::wire::{Order, Position, Push, Status},
    shard::remove_in_background,
};

#[derive(Clone, Copy)]
enum Repair {
    CutAt(Offset),
    RestartAt(Offset),
}

impl Partition {
    /// The epoch of the last record, and the offset after it.
    pub(crate) fn log_position(&self) -> (Option<LeaderEpoch>, Offset) {
        self.log.with(|log| (log.last_epoch(), log.end_offset()))
    }

    pub(super) fn position(&self) -> Position {
        let (last_epoch, end) = self.log_position();
        Position { end: end.0, last_epoch: last_epoch.map_or(-1, |epoch| epoch.0) }
    }

    /// Pushes exactly one outcome onto `receipts`. The status holds once that is confirmed.
    pub(crate) fn obey(
        self: &Rc<Self>,
        leader: BrokerId,
        push: &Push,
        records: Bytes,
        receipts: &Rc<Receipts>,
    ) -> Status {
        self.with(|state| {
            let is_current = state.assignment.leader == Some(leader)
                && state.assignment.leader_epoch.0 == push.leader_epoch;
            // Until it has had to refuse records, a follower without room is as good as any.
            state.lacks_room =
                (state.lacks_room || !records.is_empty()) && !self.has_room_to_follow();
            let status = match state.health {
                Health::CannotWrite | Health::Failed => Status::Broken,
                _ if state.lacks_room || !self.store.state().is_usable() => Status::Broken,
                _ if state.is_switching => Status::NotReady,
                Health::Good if is_current && state.leadership.is_none() && !state.is_repairing => {
                    self.carry_out(state, push.order, records)
                }
                _ => Status::NotReady,
            };
            if is_current && !state.is_switching && state.check_replica(None).is_ok() {
                self.follow_start(state, Offset(push.log_start));
            }
            match status {
                Status::Stored { end, .. } | Status::At(Position { end, .. }) => {
                    state.await_stored(Offset(end), Outcome::unknown(), receipts)
                }
                _ => receipts.push(Outcome::unknown()),
            }
            status
        })
    }

    fn carry_out(self: &Rc<Self>, state: &mut State, order: Order, records: Bytes) -> Status {
        let position = self.position();
        // Retention may have emptied either log, and then only the offset can be compared.
        let follows = |expected: Position| {
            expected.end == position.end
                && (expected == position || expected.last_epoch.min(position.last_epoch) < 0)
        };
        let repair = match order {
            Order::Append { expected, high_watermark } if follows(expected) => {
                let stored = self.append_from_leader(state, records);
                state.leaders_high_watermark = Offset(high_watermark).min(self.log_position().1);
                self.settle(state);
                return stored;
            }
            Order::Report(leaders) | Order::Compare(leaders)
                if !self.follow_compaction(leaders) =>
            {
                Repair::RestartAt(self.log.with(|log| log.start_offset()))
            }
            Order::Compare(_) => return Status::Compacted(self.log.with(|log| log.clean_end()).0),
            Order::Cut { expected, epoch, end } if expected == position => {
                let own_end = self
                    .log
                    .with(|log| log.end_of_epoch(LeaderEpoch(epoch)))
                    .map_or(end, |(_, end)| end.0);
                match Offset(end.min(own_end)) {
                    offset if offset.0 >= position.end || offset.0 < 0 => return Status::NotReady,
                    offset if offset <= self.log.with(|log| log.start_offset()) => {
                        Repair::RestartAt(offset)
                    }
                    offset if !self.log.with(|log| log.can_cut_at(offset)) => {
                        Repair::RestartAt(self.log.with(|log| log.start_offset()))
                    }
                    offset => Repair::CutAt(offset),
                }
            }
            Order::Restart { expected, start }
                if expected == position && (0..i64::MAX / 2).contains(&start) =>
            {
                Repair::RestartAt(Offset(start))
            }
            _ => return Status::At(position),
        };
        self.begin_repair(state, repair);
        Status::NotReady
    }

    /// Also a follower that takes no records deletes them, since that may be what makes room.
    fn follow_start(self: &Rc<Self>, state: &mut State, leaders: Offset) {
        let (start, end) = self.log.with(|log| (log.start_offset(), log.end_offset()));
        if leaders <= start {
            return;
        }
        // Records beyond the high watermark may not be the leader's, which a log that is
        // emptied could no longer show.
        let committed = state.leaders_high_watermark;
        let is_stuck = (state.lacks_room || state.health != Health::Good) && committed < end;
        if is_stuck && (end.0..i64::MAX / 2).contains(&leaders.0) {
            self.begin_repair(state, Repair::RestartAt(leaders));
        } else {
            self.advance_start(state, leaders.min(committed));
        }
    }

    fn begin_repair(self: &Rc<Self>, state: &mut State, repair: Repair) {
        state.is_repairing = true;
        self.io().spawn(self.clone().repair(repair));
    }

    fn append_from_leader(self: &Rc<Self>, state: &mut State, mut records: Bytes) -> Status {
        let (now_ms, mut end) = (self.io().wall_ms(), self.log_position().1);
        while !records.is_empty() {
            let is_sound = |batch: &Batch| {
                let header = &batch.header;
                header.base_offset == end
                    && header.last_offset_delta >= 0
                    && header.crc_matches(&records[..header.size()])
            };
            let Some(batch) = Batch::parse(records.clone()).filter(is_sound) else {
                tracing::error!(
                    "the leader of {} sent a damaged batch for offset {end}",
                    self.name
                );
                return Status::NotReady;
            };
            records.advance(batch.header.size());
            end = batch.header.next_offset();
            self.store_batch(state, &batch, now_ms);
        }
        let start = self.log.with(|log| log.durable_start());
        Status::Stored { end: end.0, start: start.0, has_room: self.has_room_to_follow() }
    }

    /// Until it ends the partition neither follows nor leads.
    async fn repair(self: Rc<Self>, repair: Repair) {
        let (end, high_watermark) =
            (self.log_position().1, self.with(|state| state.high_watermark));
        match repair {
            Repair::CutAt(offset) => tracing::info!(
                "cutting {} from offset {end} back to {offset}, where it parts from its leader",
                self.name
            ),
            Repair::RestartAt(offset) => tracing::info!(
                "{} starts afresh at offset {offset}, since its leader's log cannot continue it",
                self.name
            ),
        }
        let result = loop {
            let result = match repair {
                Repair::CutAt(offset) => self.log.cut(offset, offset < high_watermark).await,
                Repair::RestartAt(offset) => {
                    let old = self.log.restart_at(offset, self.io().random()).await;
                    old.map(|old| {
                        old.into_iter().for_each(|dir| remove_in_background(self.io(), dir))
                    })
                }
            };
            // A full disk may get room again.
            let Err(StorageError::Io { .. }) = result else { break result };
            if self.note_result(result) != Err(Health::CannotWrite) {
                break Err(StorageError::Gone);
            }
            self.io().sleep(RETRY_AFTER).await;
        };
        let has_worked = result.is_ok();
        self.with(|state| {
            match result {
                Ok(()) | Err(StorageError::Gone) => {}
                Err(error) => self.take_offline(state, &error),
            }
            let (end, high_watermark) =
                self.log.with(|log| (log.end_offset(), log.high_watermark()));
            state.unstored = Unstored::new(end);
            (state.high_watermark, state.leaders_high_watermark, state.is_repairing) =
                (high_watermark, high_watermark, false);
            self.take_role(state);
        });
        if has_worked {
            _ = self.note_result(Ok(()));
        }
    }
}
