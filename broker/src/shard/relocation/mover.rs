//! The task that makes one move: it copies the replica while it serves, then reopens it.

use std::{path::PathBuf, rc::Rc, time::Duration};

use corelane_storage::{Disk, FolderCopy, LastStop, Log, StorageError, folder};

use super::Relocation;
use crate::{
    disks::DirState,
    partition::{Partition, log_settings},
    platform::Io,
    shard::{Opening, Recovery, Shard, discard_folder},
};

const STEP_BYTES: u64 = 512 << 10;
/// After a round this small or this short, the rest is copied with the partition closed.
const SMALL_ROUND_BYTES: u64 = 64 << 10;
const SHORT_ROUND: Duration = Duration::from_millis(200);
const RETRY_AFTER: Duration = Duration::from_secs(1);
const CHECK_RATE_AFTER: Duration = Duration::from_millis(100);

struct Mover {
    shard: Rc<Shard>,
    partition: Rc<Partition>,
    relocation: Rc<Relocation>,
    copy: FolderCopy<Io>,
}

pub(super) fn start(shard: &Rc<Shard>, partition: Rc<Partition>, relocation: Rc<Relocation>) {
    let copy = FolderCopy::new(&relocation.to.dir.path, shard.io.random());
    shard.io.spawn(Mover { shard: shard.clone(), partition, relocation, copy }.run());
}

impl Mover {
    async fn run(mut self) {
        let (shard, id, to) = (self.shard.clone(), self.partition.id, self.relocation.to.clone());
        let (name, path) = (self.partition.name().to_owned(), to.dir.path.display());
        tracing::info!("moving {name} to {path}");
        let mut has_moved = false;
        while !has_moved && self.should_go_on() {
            match self.attempt().await {
                Ok(()) => has_moved = true,
                Err(StorageError::Gone) => shard.io.sleep(CHECK_RATE_AFTER).await,
                Err(error @ StorageError::Foreign { .. }) => {
                    tracing::error!("cannot move {name}: {error}");
                    break;
                }
                Err(error) => {
                    tracing::warn!("moving {name} will be tried again: {error}");
                    self.note_error(&error);
                    shard.io.sleep(RETRY_AFTER).await;
                }
            }
        }
        shard.relocations.end(id, &self.relocation);
        if has_moved {
            tracing::info!("{name} is now in {path}");
        } else if !self.relocation.is_suspended.get() {
            match to.state() {
                DirState::Online => tracing::info!("{name} no longer moves to {path}"),
                _ => tracing::error!("{name} stays where it is: {path} is full or does not work"),
            }
            // What stays is removed at the next start.
            _ = folder::remove(&shard.io, self.copy.dir()).await;
        }
    }

    fn should_go_on(&self) -> bool {
        self.shard.relocations.is_current(self.partition.id, &self.relocation)
            && !self.relocation.is_suspended.get()
            && self.relocation.to.state() == DirState::Online
            && !(self.partition.is_closed() || self.partition.has_failed())
    }

    fn note_error(&self, error: &StorageError) {
        match error {
            StorageError::SyncFailed { path, .. } | StorageError::Io { path, .. }
                if !path.starts_with(&self.relocation.to.dir.path) =>
            {
                self.shard.stores[self.partition.log_dir()].note_error(error)
            }
            _ => self.relocation.to.note_error(error),
        }
    }

    async fn attempt(&mut self) -> Result<(), StorageError> {
        let (shard, partition) = (self.shard.clone(), self.partition.clone());
        let _no_compaction = partition.hold_files_still();
        partition.log().begin_copy(&self.copy).await?;
        let _turn = shard.relocations.copies.acquire(1).await;
        while !self.copy_a_round().await? {}
        // Leaves little to sync while the partition takes no records.
        partition.log().checkpoint().await?;
        self.copy_a_round().await?;
        if !self.should_go_on() {
            return Err(StorageError::Gone);
        }
        shard.relocations.switching.borrow_mut().push(partition.id);
        let switched = self.switch().await;
        shard.relocations.switching.borrow_mut().retain(|id| *id != partition.id);
        shard.relocations.switched.notify_all();
        switched
    }

    /// Returns whether the copy has as good as caught up.
    async fn copy_a_round(&mut self) -> Result<bool, StorageError> {
        let (io, log, began) = (&self.shard.io, self.partition.log(), self.shard.io.now());
        let bytes = log.begin_round(&mut self.copy).await?;
        while self.should_go_on() {
            let rate = self.shard.config().disks.move_bytes_per_second;
            if rate == Some(0) {
                io.sleep(CHECK_RATE_AFTER).await;
                continue;
            }
            let max_bytes = rate.map_or(STEP_BYTES, |rate| (rate / 10).clamp(1, STEP_BYTES));
            let step = log.copy_step(&mut self.copy, max_bytes as usize).await?;
            self.relocation.copied.set((self.copy.size_bytes(), self.copy.end_offset()));
            let Some(copied) = step else {
                return Ok(bytes <= SMALL_ROUND_BYTES || io.now() < began + SHORT_ROUND);
            };
            self.relocation.to.count_written(copied);
            if let Some(rate) = rate {
                io.sleep_until(self.shard.node.log_dirs.moves.charge(copied, rate, io.now())).await;
            }
            io.pace().await;
        }
        Err(StorageError::Gone)
    }

    /// Whatever happens, the partition serves again afterwards or is known to be offline.
    async fn switch(&mut self) -> Result<(), StorageError> {
        let (shard, old) = (self.shard.clone(), self.partition.clone());
        let original = old.close_to_switch(&mut self.copy).await?;
        let finished = match shard.stores[old.log_dir()].dir.state() {
            DirState::Failed => Err(StorageError::Gone),
            _ => old.log().finish_copy(&mut self.copy).await,
        };
        let Ok(dir) = &finished else {
            self.reopen(old.log_dir(), original).await;
            return finished.map(drop);
        };
        let adopted = Log::adopt_copy(&shard.io, dir).await;
        if let Err(error) = &adopted {
            self.relocation.to.note_error(error);
        }
        self.reopen(self.relocation.to.place, Some(dir.clone())).await;
        if let (Ok(()), Some(original)) = (adopted, original) {
            discard_folder(&shard.io, &original).await;
        }
        Ok(())
    }

    /// The closed partition has gone on hearing of metadata changes.
    async fn reopen(&mut self, log_dir: usize, folder: Option<PathBuf>) {
        let (shard, old, id) = (&self.shard, &self.partition, self.partition.id);
        let (name, (config, assignment)) = (old.name().to_owned(), old.terms());
        let recovery = Recovery { folder, last_stop: LastStop::Clean, ..Recovery::default() };
        let mut opening = Opening { name, log_dir, is_new: false, config, assignment, recovery };
        let recovered = shard.recover_log(id, &mut opening).await;
        (opening.config, opening.assignment) = old.terms();
        if let Ok(log) = &recovered {
            log.with(|log| {
                log.settings = log_settings(&opening.config);
                log.note_high_watermark(old.offsets().1.max(log.high_watermark()));
            });
        }
        if log_dir == self.relocation.to.place {
            shard.relocations.end(id, &self.relocation);
        }
        shard.host(id, opening, recovered);
        if let Ok(new) = shard.partition(id) {
            new.succeed(&self.partition);
            self.partition = new;
        }
    }
}
