//! What a coordinator's state machine is, and all that it can do to the world. No I/O, no clock.

use std::{collections::VecDeque, rc::Rc};

use bytes::Bytes;
use corelane_protocol::{
    DecodeError, Encoder, LeaderEpoch,
    batch::{Batch, BatchBuilder, Marker},
};
use corelane_quorum::Image;

use super::{Coordinator, Coordinators, InternalTopic, Registry, deadlines::Deadlines};
use crate::{config::Config, platform::Instant};

/// A coordinator writes its batches uncompressed, so this limits only those of another writer.
const MAX_INFLATED_BYTES: usize = 256 << 20;
const LARGE_BATCH_BYTES: usize = 256 << 10;

pub(crate) trait Machine: Sized + 'static {
    const TOPIC: &'static str;

    type Record;
    /// Names a deadline.
    type Timer: Ord + Clone;
    /// The reply to a request that waits for other requests, or for a deadline.
    type Answer;

    fn topic(config: &Config) -> InternalTopic;

    fn registry(coordinators: &Coordinators) -> &Registry<Self>;

    /// `epoch` is the partition's leader epoch, and so the coordinator's.
    fn new(config: &Config, epoch: LeaderEpoch, seed: u64) -> Self;

    /// Leaves `value` empty for a tombstone.
    fn encode(record: &Self::Record, key: &mut Encoder, value: &mut Encoder);

    /// A kind of record that is unknown is `UnsupportedVersion`: skipping it would lose state.
    fn decode(key: Bytes, value: Option<Bytes>) -> Result<Self::Record, DecodeError>;

    /// The only writer of what is stored, both live and on load. `transaction` is the producer id
    /// of a record that counts only once that producer commits.
    fn replay(&mut self, record: Self::Record, transaction: Option<i64>);

    /// Applies the marker that ends a producer's transaction.
    fn replay_marker(&mut self, _producer_id: i64, _committed: bool) {}

    /// Called once, after the whole log was replayed.
    fn on_loaded(&mut self, step: &mut Step<'_, Self>);

    /// Called once the machine serves. Starts the tasks that do I/O on its behalf.
    fn on_started(_coordinator: &Rc<Coordinator<Self>>) {}

    fn on_timer(&mut self, timer: Self::Timer, step: &mut Step<'_, Self>);

    /// Called before any other decision sees an image newer than `older`.
    fn on_new_image(&mut self, _older: &Image, _step: &mut Step<'_, Self>) {}

    /// Writes a record and applies it.
    fn record(&mut self, record: Self::Record, step: &mut Step<'_, Self>) {
        step.write(&record);
        self.replay(record, None);
    }

    fn replay_batch(&mut self, batch: &Batch) -> Result<(), Damage> {
        let header = &batch.header;
        if header.is_control() {
            Marker::of(batch).inspect(|it| self.replay_marker(it.producer_id, it.commits));
            return Ok(());
        }
        for record in &batch.records(MAX_INFLATED_BYTES)? {
            let record = record?;
            let Some(key) = record.key else { continue };
            // Copies, or one string that stays would keep a whole read in memory.
            let value = record.value.map(Bytes::copy_from_slice);
            let record = Self::decode(Bytes::copy_from_slice(key), value)?;
            self.replay(record, header.is_transactional().then_some(header.producer_id));
        }
        Ok(())
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Damage {
    #[error(transparent)]
    Batch(#[from] corelane_protocol::batch::BatchError),
    #[error(transparent)]
    Record(#[from] DecodeError),
}

/// Stands for a request that waits for its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Ticket(pub(crate) u64);

/// What decisions have asked for, until it is carried out.
pub(crate) struct Effects<M: Machine> {
    pub(crate) batches: VecDeque<Batch>,
    pub(crate) answers: Vec<(Ticket, M::Answer)>,
    deadlines: Deadlines<M::Timer>,
    open_batch: BatchBuilder,
    key: Encoder,
    value: Encoder,
}

impl<M: Machine> Effects<M> {
    pub(crate) fn new() -> Self {
        Self {
            batches: VecDeque::new(),
            answers: Vec::new(),
            deadlines: Deadlines::new(),
            open_batch: BatchBuilder::new(),
            key: Encoder::new(),
            value: Encoder::new(),
        }
    }

    /// Runs one decision. Its records become one batch, so that all or none of them survive.
    pub(crate) fn step<R>(
        &mut self,
        now: Instant,
        wall_ms: i64,
        image: &Image,
        decide: impl FnOnce(&mut Step<'_, M>) -> R,
    ) -> R {
        let result = decide(&mut Step { now, wall_ms, image, effects: self });
        self.close_batch();
        result
    }

    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.earliest()
    }

    fn close_batch(&mut self) {
        if self.open_batch.record_count() > 0 {
            self.batches.push_back(std::mem::take(&mut self.open_batch).build());
        }
    }
}

/// The world as one decision sees it.
pub(crate) struct Step<'a, M: Machine> {
    pub(crate) now: Instant,
    pub(crate) wall_ms: i64,
    pub(crate) image: &'a Image,
    effects: &'a mut Effects<M>,
}

impl<M: Machine> Step<'_, M> {
    /// The caller applies the record too, as [`Machine::record`] does.
    pub(crate) fn write(&mut self, record: &M::Record) {
        let Effects { open_batch, key, value, .. } = &mut *self.effects;
        key.clear();
        value.clear();
        M::encode(record, key, value);
        let value = Some(value.as_slice()).filter(|value| !value.is_empty());
        open_batch.push(self.wall_ms, Some(key.as_slice()), value);
    }

    /// Writes a batch that was made elsewhere, and applies it as a load would.
    pub(crate) fn record_batch(&mut self, machine: &mut M, batch: Batch) {
        machine.replay_batch(&batch).expect("a coordinator can read what it writes");
        self.effects.close_batch();
        self.effects.batches.push_back(batch);
    }

    /// Starts another batch if this one has grown large. For records that need not survive together.
    pub(crate) fn split_if_large(&mut self) {
        if self.effects.open_batch.size() > LARGE_BATCH_BYTES {
            self.effects.close_batch();
        }
    }

    /// It leaves once this decision's records are committed.
    pub(crate) fn answer(&mut self, ticket: Ticket, answer: M::Answer) {
        self.effects.answers.push((ticket, answer));
    }

    /// Replaces the timer's deadline.
    pub(crate) fn wake_at(&mut self, timer: M::Timer, at: Instant) {
        self.effects.deadlines.set(timer, at);
    }

    /// Keeps the timer's deadline if that is earlier.
    pub(crate) fn wake_by(&mut self, timer: M::Timer, at: Instant) {
        if self.effects.deadlines.get(&timer).is_none_or(|set| at < set) {
            self.wake_at(timer, at);
        }
    }

    pub(crate) fn cancel(&mut self, timer: &M::Timer) {
        self.effects.deadlines.cancel(timer);
    }

    /// Returns whether one was due.
    pub(crate) fn run_due_timer(&mut self, machine: &mut M) -> bool {
        let due = self.effects.deadlines.pop_due(self.now);
        due.map(|timer| machine.on_timer(timer, self)).is_some()
    }
}
