//! Drives one journal: a write for each turn's batches, and a fresh file when one is full.

use std::{cell::RefCell, collections::BTreeMap, path::PathBuf, rc::Rc, time::Duration};

use corelane_protocol::batch::Batch;
use corelane_storage::{
    PartitionId, StorageError,
    journal::{Durability, Frame, JournalFile},
};
use futures_util::{StreamExt, stream};
use rustc_hash::FxHashMap;

use super::Partition;
use crate::platform::{Instant, Io};

/// With this many full files waiting for their segments, batches go straight to segments instead.
const MAX_RETIRING_FILES: usize = 2;
const MAX_CONCURRENT_RETIREMENTS: usize = 16;
const RETIREMENT_TURNS: usize = 12;
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(5);
/// Journalled batches go to their segment after this long, however few have gathered.
const LINGER: Duration = Duration::from_secs(1);
const PARTITIONS_PER_STRETCH: usize = 1000;
const MAX_STRETCH: usize = 10;

/// How many times the usual size and time a file gets that so many partitions write to. Each full
/// file costs a write for each of them, which would otherwise get smaller as they get more.
fn stretch(partitions: usize) -> u32 {
    (partitions / PARTITIONS_PER_STRETCH).clamp(1, MAX_STRETCH) as u32
}

/// The threads that write share the core's CPU, and give it back only when all are done. So writes
/// are spread over several turns. Syncs wait for the disk instead, and go together.
fn concurrent_retirements(durability: Durability, partitions: usize) -> usize {
    match durability {
        Durability::Written => (partitions / RETIREMENT_TURNS).clamp(1, MAX_CONCURRENT_RETIREMENTS),
        Durability::Synced => MAX_CONCURRENT_RETIREMENTS,
    }
}

pub(super) struct Journal {
    io: Io,
    log_dir: PathBuf,
    durability: Durability,
    file_bytes: u64,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    frame: Frame,
    frame_number: u64,
    /// The partitions with a batch in `frame`.
    members: Vec<Rc<Partition>>,
    /// The buffers of the frame before, for the one after.
    emptied: (Frame, Vec<Rc<Partition>>),
    /// `None` while no file is open, and while the writing task has it.
    current: Option<JournalFile<Io>>,
    /// The partitions with a batch in that file.
    in_file: Members,
    /// How many had one in the file before.
    in_previous_file: usize,
    spare: Option<JournalFile<Io>>,
    is_writing: bool,
    retiring: usize,
    paused_until: Option<Instant>,
}

type Members = FxHashMap<PartitionId, Rc<Partition>>;

impl Journal {
    pub(super) fn new(
        io: Io,
        log_dir: PathBuf,
        durability: Durability,
        file_bytes: u64,
    ) -> Rc<Self> {
        Rc::new(Self { io, log_dir, durability, file_bytes, state: RefCell::default() })
    }

    fn with<R>(&self, f: impl FnOnce(&mut State) -> R) -> R {
        f(&mut self.state.borrow_mut())
    }

    /// Returns the number of the frame that took the batch, or `None` if there is no room.
    pub(super) fn add(
        self: &Rc<Self>,
        partition: PartitionId,
        generation: u64,
        batch: &Batch,
    ) -> Option<u64> {
        self.with(|state| {
            state.paused_until.take_if(|until| *until <= self.io.now());
            let is_full =
                state.retiring >= MAX_RETIRING_FILES || state.frame.len() as u64 >= self.file_bytes;
            if is_full || state.paused_until.is_some() {
                return None;
            }
            state.frame.push(partition, generation, batch);
            if !std::mem::replace(&mut state.is_writing, true) {
                self.io.spawn(self.clone().write_frames());
            }
            Some(state.frame_number)
        })
    }

    /// How long a batch that has just been added may wait for others of its partition.
    pub(super) fn linger(&self) -> Duration {
        LINGER * self.with(|state| stretch(state.in_file.len().max(state.in_previous_file)))
    }

    /// Has `partition` told what became of the frame that it has just added to.
    pub(super) fn report_to(&self, partition: Rc<Partition>) {
        self.with(|state| state.members.push(partition));
    }

    /// Whether the file in use has a batch of `partition`.
    pub(super) fn holds(&self, partition: PartitionId) -> bool {
        self.with(|state| state.in_file.contains_key(&partition))
    }

    /// Call it once all the partition's batches are as safe in their segments.
    pub(super) fn forget(&self, partition: PartitionId) {
        self.with(|state| state.in_file.remove(&partition));
    }

    async fn write_frames(self: Rc<Self>) {
        let (mut frame, mut members) = self.with(|state| std::mem::take(&mut state.emptied));
        while self.with(|state| !state.frame.is_empty()) {
            self.io.end_of_turn().await;
            let mut current = self.take_file().await;
            let number = self.with(|state| {
                std::mem::swap(&mut state.frame, &mut frame);
                std::mem::swap(&mut state.members, &mut members);
                state.frame_number += 1;
                state.frame_number - 1
            });
            let written = match &mut current {
                Ok(current) => {
                    current.append(&mut frame).await.map_err(|error| self.pause(&error)).is_ok()
                }
                Err(_) => false,
            };
            frame.clear();
            for partition in members.drain(..) {
                partition.frame_finished(self.durability, number, written);
                if current.is_ok() {
                    // The entry may be of a replica that was removed, and has since come back.
                    self.with(|state| state.in_file.insert(partition.id, partition));
                }
            }
            let stretch = self.with(|state| stretch(state.in_file.len()));
            let full_bytes = self.file_bytes.saturating_mul(stretch.into());
            match current {
                Ok(current) if written && current.used_bytes() < full_bytes => {
                    self.with(|state| state.current = Some(current));
                }
                Ok(current) => {
                    self.with(|state| state.retiring += 1);
                    let members = self.with(|state| std::mem::take(&mut state.in_file));
                    self.with(|state| state.in_previous_file = members.len());
                    self.io.spawn(self.clone().retire(current, members));
                }
                Err(error) => self.pause(&error),
            }
        }
        self.with(|state| (state.is_writing, state.emptied) = (false, (frame, members)));
    }

    async fn take_file(&self) -> Result<JournalFile<Io>, StorageError> {
        if let Some(current) = self.with(|state| state.current.take()) {
            return Ok(current);
        }
        let file = match self.with(|state| state.spare.take()) {
            Some(spare) => spare,
            None => {
                let random = [self.io.random(), self.io.random()];
                Box::pin(JournalFile::create(
                    self.io.clone(),
                    &self.log_dir,
                    self.durability,
                    random,
                ))
                .await?
            }
        };
        Ok(file)
    }

    fn pause(&self, error: &StorageError) {
        tracing::warn!("writing straight to segments for a while: {error}");
        self.with(|state| state.paused_until = Some(self.io.now() + PAUSE_AFTER_ERROR));
    }

    /// Makes a file's batches as safe in their segments, so that the file can be used again.
    async fn retire(self: Rc<Self>, mut file: JournalFile<Io>, members: Members) {
        let in_order: BTreeMap<_, _> = members.into_iter().collect();
        let outcomes =
            stream::iter(in_order.values()).map(|partition| partition.make_safe(self.durability));
        let all_safe = outcomes
            .buffer_unordered(concurrent_retirements(self.durability, in_order.len()))
            .fold(true, async |all, safe| all && safe)
            .await;
        if all_safe {
            let emptied = file.empty().await.is_ok();
            if emptied && self.with(|state| state.spare.is_none()) {
                self.with(|state| state.spare = Some(file));
            } else if let Err(error) = file.remove().await {
                tracing::warn!("a spent journal file stays until the next start: {error}");
            }
        }
        self.with(|state| state.retiring -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_grows_with_its_partitions_but_not_without_limit() {
        assert_eq!([0, 1999, 2000, 10_000, 100_000].map(stretch), [1, 1, 2, 10, 10]);
    }
}
