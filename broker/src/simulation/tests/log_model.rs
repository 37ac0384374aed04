//! One `Log` on the simulated disk, against a plain list of its batches.

use std::{cell::RefCell, path::PathBuf, rc::Rc, time::Duration};

use bytes::Bytes;
use corelane_protocol::{
    LeaderEpoch, Offset, Uuid,
    batch::{Batch, BatchBuilder},
};
use corelane_storage::{
    FileCache, LastStop, Log, LogSettings, PartitionId, ReadLimit, StorageError, folder,
    journal::{self, Durability, Frame, JournalFile},
};
use futures_lite::future;

use crate::{
    platform::{
        Io,
        sim::{DiskFault, Host, Sim},
    },
    simulation::{consumer::whole_batches, seeds::for_each_seed, topics::pick},
};

const ID: PartitionId = PartitionId { topic: Uuid([7; 16]), index: 0 };
const LOG_DIR: &str = "/data";
const DIR: &str = "/data/t-0";

struct Model {
    rng: fastrand::Rng,
    settings: LogSettings,
    /// From the start of the log, or before it.
    batches: Vec<Batch>,
    start: i64,
    epoch: i32,
    /// What must survive a kill, and what must survive power loss.
    written_end: i64,
    synced_end: i64,
    /// Retention may have been deleting when the process died.
    may_start_up_to: i64,
    /// So may `restart_at`, which leaves the old log, none, or an empty one at this offset.
    restarting_at: Option<i64>,
}

impl Model {
    fn draw(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(!seed);
        let settings = LogSettings {
            segment_bytes: pick(&mut rng, &[1000, 6000, 1 << 20]),
            segment_ms: i64::MAX,
            segment_jitter_ms: 0,
            index_interval_bytes: pick(&mut rng, &[0, 400, 4096]),
            max_index_bytes: 1 << 20,
            retention_ms: None,
            retention_bytes: Some(rng.u64(..8000)),
            producer_expiry_ms: i64::MAX,
        };
        let (batches, start, epoch, written_end, synced_end, may_start_up_to, restarting_at) =
            Default::default();
        Self {
            rng,
            settings,
            batches,
            start,
            epoch,
            written_end,
            synced_end,
            may_start_up_to,
            restarting_at,
        }
    }

    fn end(&self) -> i64 {
        self.batches.last().map_or(self.start, |batch| batch.header.next_offset().0)
    }

    fn next_batch(&mut self) -> Batch {
        let mut builder = BatchBuilder::new();
        for _ in 0..self.rng.usize(1..4) {
            let size = if self.rng.u8(..40) == 0 { 9000 } else { self.rng.usize(..200) };
            let timestamp = self.end() * 10 + self.rng.i64(0..200);
            builder.push(timestamp, None, Some(&vec![self.rng.u8(..); size]));
        }
        let mut batch = builder.build();
        self.epoch += i32::from(self.rng.u8(..10) == 0);
        (batch.header.base_offset, batch.header.leader_epoch) =
            (Offset(self.end()), LeaderEpoch(self.epoch));
        self.batches.push(batch.clone());
        batch
    }

    fn within(&self, from: i64, below: i64) -> impl Iterator<Item = &Batch> {
        let reaches =
            move |batch: &&Batch| (from + 1..=below).contains(&batch.header.next_offset().0);
        self.batches.iter().filter(reaches)
    }

    fn end_at(&mut self, end: i64) {
        self.batches.retain(|batch| batch.header.next_offset().0 <= end);
    }
}

/// One life of the process.
struct Session {
    io: Io,
    log: Log<Io>,
    model: Rc<RefCell<Model>>,
    journal: JournalFile<Io>,
    /// Whether all of the log is in synced files or in the journal.
    has_no_fragile_part: bool,
}

impl Session {
    fn with<R>(&self, f: impl FnOnce(&mut Model) -> R) -> R {
        f(&mut self.model.borrow_mut())
    }

    async fn open(io: Io, model: Rc<RefCell<Model>>) -> Result<Self, StorageError> {
        let (settings, log_dir) = (model.borrow().settings, PathBuf::from(LOG_DIR));
        let files = Rc::new(FileCache::new(io.clone(), 4));
        let log = match folder::discover(&io, &log_dir).await?.partitions.pop() {
            Some((_, dir)) => Log::open(files, dir, ID, settings, LastStop::Unknown, 0).await?,
            None => Log::new(files, DIR.into(), ID, settings, 0),
        };
        let entries = journal::read_all(&io, &log_dir).await?.remove(&ID).unwrap_or_default();
        log.replay(entries, 0).await?;
        journal::remove_all(&io, &log_dir).await?;
        let random = [io.random(), io.random()];
        let journal = JournalFile::create(io.clone(), &log_dir, Durability::Synced, random).await?;
        Ok(Self { io, log, model, journal, has_no_fragile_part: false })
    }

    /// Accepts any outcome that the crash allows, and makes it the model's.
    async fn check_recovered(&self) {
        let (start, end) = self.log.with(|log| (log.start_offset().0, log.end_offset().0));
        tracing::info!("recovered {start}..{end}");
        self.with(|model| {
            if let Some(offset) = model.restarting_at.take() {
                (model.written_end, model.synced_end) = (0, 0);
                if start == 0 || (start, end) == (offset, offset) {
                    // Without a folder, the journal may bring back any older log from its front.
                    model.start = start;
                    model.batches.clear();
                    model.restarting_at = (end > start).then_some(offset);
                    return;
                }
            }
            assert!(start <= model.may_start_up_to.max(model.start), "it starts at {start}");
            assert!((model.written_end..=model.end()).contains(&end), "it ends at {end}");
            model.end_at(end);
            (model.start, model.written_end) = (start, end);
        });
        if let Some(offset) = self.with(|model| model.restarting_at) {
            self.restart_at(offset).await;
        }
        let (mut from, end) = self.with(|model| (model.start, model.end()));
        while from < end {
            let read = self.check_read(from, end, usize::MAX / 2, true).await;
            from = whole_batches(read).last().unwrap().header.next_offset().0;
        }
    }

    async fn check_read(
        &self,
        from: i64,
        below: i64,
        max_bytes: usize,
        at_least_one: bool,
    ) -> Bytes {
        let limit = ReadLimit { below: Offset(below), max_bytes, at_least_one };
        let slice = self.log.read(Offset(from), limit).await.unwrap();
        let stops_early = slice.more_in_next_segment;
        let read = self.log.load(slice).await.unwrap();
        let all: Vec<_> =
            self.with(|model| model.within(from, below).map(Batch::to_bytes).collect());
        let (first, all) = (all.first().map_or(0, Bytes::len), all.concat());
        let wanted = match first > max_bytes {
            true => first * usize::from(at_least_one),
            false => all.len().min(max_bytes),
        };
        assert!(all.starts_with(&read), "other bytes from {from}");
        assert!(read.len() == wanted || (stops_early && (first..wanted).contains(&read.len())));
        read
    }

    async fn check_any_read(&self) {
        let (from, below, max_bytes, at_least_one) = self.with(|model| {
            let (from, end) = (model.rng.i64(model.start..=model.end()), model.end());
            let max_bytes = pick(&mut model.rng, &[0, 100, 1000, 100_000]);
            (from, model.rng.i64(from..=end), max_bytes, model.rng.bool())
        });
        self.check_read(from, below, max_bytes, at_least_one).await;
    }

    async fn check_search(&self) {
        let (wanted, expected) = self.with(|model| {
            let wanted = model.rng.i64(model.start * 10..model.end() * 10 + 250);
            let first = model.within(model.start, i64::MAX).find_map(|batch| {
                let records = batch.records(usize::MAX).unwrap();
                let found = records.iter().flatten().find(|record| record.timestamp >= wanted);
                found.map(|record| (record.offset, record.timestamp, batch.header.leader_epoch))
            });
            (wanted, first)
        });
        let found = self.log.find_timestamp(wanted, usize::MAX).await.unwrap();
        assert_eq!(found.map(|it| (it.offset, it.timestamp, it.leader_epoch)), expected);
    }

    async fn append(&mut self, journalled: bool) {
        let mut frame = Frame::default();
        for _ in 0..self.with(|model| model.rng.usize(1..12)) {
            let batch = self.with(Model::next_batch);
            frame.push(
                ID,
                self.log.with(|log| (log.append(&batch, 0), log.generation()).1),
                &batch,
            );
        }
        self.has_no_fragile_part &= journalled;
        if journalled {
            self.journal.append(&mut frame).await.unwrap();
            self.note_stored(self.has_no_fragile_part, self.has_no_fragile_part);
        }
    }

    fn note_stored(&self, is_written: bool, is_synced: bool) {
        self.with(|model| {
            model.written_end = if is_written { model.end() } else { model.written_end };
            model.synced_end = if is_synced { model.end() } else { model.synced_end };
        });
    }

    async fn apply_retention(&self) {
        let limit = self.with(|model| {
            model.may_start_up_to = model.rng.i64(model.start..=model.end());
            model.may_start_up_to
        });
        self.log.apply_retention(Offset(limit), 0).await.unwrap();
        let start = self.log.with(|log| log.start_offset().0);
        self.with(|model| {
            let kept = model.within(start, i64::MAX).map(|it| it.header.size() as u64).sum();
            assert!(start <= limit);
            assert!(start == model.start || Some(kept) >= model.settings.retention_bytes);
            (model.start, model.may_start_up_to) = (start, start);
        });
    }

    async fn cut(&self) {
        let Some((offset, end, was_offered)) = self.with(|model| {
            let offset = model.rng.i64(model.start..=model.end());
            let end = model.within(offset, i64::MAX).next()?.header.base_offset.0;
            (model.written_end, model.synced_end) =
                (model.written_end.min(end), model.synced_end.min(end));
            Some((offset, end, model.rng.bool()))
        }) else {
            return;
        };
        self.log.cut(Offset(offset), was_offered).await.unwrap();
        self.with(|model| model.end_at(end));
        self.note_stored(true, true);
    }

    async fn restart_at(&self, offset: i64) {
        self.with(|model| model.restarting_at = Some(offset));
        let old = self.log.restart_at(Offset(offset), self.io.random()).await.unwrap();
        self.with(|model| {
            (model.start, model.may_start_up_to, model.restarting_at) = (offset, offset, None);
            model.batches.clear();
        });
        self.note_stored(true, true);
        if let Some(old) = old {
            folder::remove(&self.io, &old).await.unwrap();
        }
    }

    async fn step(&mut self) {
        let choice = self.with(|model| model.rng.u8(..30));
        tracing::info!("step {choice} on {:?}", self.with(|model| model.start..model.end()));
        match choice {
            0..10 => self.append(choice < 7).await,
            10..14 => self.check_any_read().await,
            14..17 => self.check_search().await,
            17..20 => {
                future::zip(self.log.write_out(), self.check_any_read()).await.0.unwrap();
                self.note_stored(true, false);
            }
            20..25 => {
                let syncing = async {
                    if choice < 22 { self.log.sync().await } else { self.log.checkpoint().await }
                };
                future::zip(syncing, self.check_search()).await.0.unwrap();
                self.has_no_fragile_part = true;
                self.note_stored(true, true);
            }
            25..27 => self.apply_retention().await,
            27..29 => self.cut().await,
            _ => self.restart_at(self.with(|model| model.rng.i64(0..200))).await,
        }
        let ends = self.log.with(|log| (log.end_offset().0, log.last_epoch()));
        self.with(|model| {
            let last = model.within(model.start, i64::MAX).last();
            assert_eq!(ends, (model.end(), last.map(|batch| batch.header.leader_epoch)));
        });
    }
}

fn files_ending(host: &Host, suffix: &str) -> Vec<PathBuf> {
    let mut files = if host.disk().exists(DIR) { host.disk().files(DIR) } else { Vec::new() };
    files.retain(|path| path.to_string_lossy().ends_with(suffix));
    files
}

fn damage_an_index(host: &Host, rng: &mut fastrand::Rng) {
    let Some(index) = rng.choice(files_ending(host, "index")) else { return };
    let (how, place) = (rng.u8(..4), rng.usize(..));
    host.disk().edit(&index, |bytes| match (how, place % bytes.len().max(1)) {
        (0, place) => bytes.truncate(place),
        (1, place) if !bytes.is_empty() => bytes[place] ^= 0x10,
        _ => bytes.extend([0xff; 12]),
    });
    if how == 3 {
        host.disk().remove(index);
    }
}

/// Returns once the process is done, or dead after `lifetime`.
fn live(sim: &Sim, model: &Rc<RefCell<Model>>, steps: usize, lifetime: Duration) {
    let (host, model) = (sim.host("node"), model.clone());
    host.disk().create_dir(LOG_DIR);
    let exit = host.start(async move |io| {
        let mut session = Session::open(io, model).await.unwrap();
        session.check_recovered().await;
        for _ in 0..steps {
            session.step().await;
        }
    });
    sim.run(sim.io().timeout_at(sim.now() + lifetime, exit));
    host.kill();
}

#[test]
fn a_log_behaves_as_a_list_of_batches_through_crashes_and_damaged_indexes() {
    for_each_seed(0..100, |seed| {
        let (sim, model) = (Sim::new(seed), Rc::new(RefCell::new(Model::draw(seed))));
        let (host, mut rng) = (sim.host("node"), fastrand::Rng::with_seed(seed));
        for _ in 0..8 {
            let most_us = pick(&mut rng, &[5000, 60_000, 200_000]);
            live(&sim, &model, 40, Duration::from_micros(rng.u64(..most_us)));
            if rng.bool() {
                tracing::info!("power loss");
                host.power_loss();
                let model = &mut *model.borrow_mut();
                model.written_end = model.synced_end;
            }
            if rng.u8(..3) == 0 {
                damage_an_index(&host, &mut rng);
            }
        }
        live(&sim, &model, 10, Duration::from_secs(60));
    });
}

/// A log of several segments, all below its recovery point.
fn checkpointed_log(seed: u64) -> (Sim, Rc<RefCell<Model>>) {
    let (sim, model) = (Sim::new(seed), Rc::new(RefCell::new(Model::draw(seed))));
    model.borrow_mut().settings.segment_bytes = 1000;
    let (host, shared) = (sim.host("node"), model.clone());
    host.disk().create_dir(LOG_DIR);
    sim.run(host.start(async |io| {
        let mut session = Session::open(io, shared).await.unwrap();
        while session.with(|model| model.batches.len() < 30) {
            session.append(false).await;
        }
        session.log.checkpoint().await.unwrap();
        session.note_stored(true, true);
    }));
    (sim, model)
}

#[test]
fn a_damaged_or_missing_checkpoint_costs_no_record() {
    for_each_seed(0..10, |seed| {
        let (sim, model) = checkpointed_log(seed);
        let (host, path) = (sim.host("node"), format!("{DIR}/corelane.checkpoint"));
        match seed % 2 {
            0 => host.disk().edit(path, |bytes| bytes[20] ^= 1),
            _ => host.disk().remove(path),
        }
        live(&sim, &model, 30, Duration::from_secs(60));
    });
}

#[test]
fn damage_below_the_recovery_point_is_reported_and_nothing_is_cut() {
    for_each_seed(0..12, |seed| {
        let (sim, model) = checkpointed_log(seed);
        let host = sim.host("node");
        let segments = files_ending(&host, ".log");
        let victim = &segments[1 + seed as usize % (segments.len() - 2)];
        match seed % 3 {
            0 => host.disk().remove(victim),
            1 => host.disk().edit(victim, |bytes| _ = bytes.pop()),
            _ => {
                host.disk().edit(victim, |bytes| bytes[40] ^= 1);
                host.disk().edit(format!("{DIR}/corelane.checkpoint"), |bytes| bytes[20] ^= 1);
            }
        }
        let contents =
            || files_ending(&host, ".log").iter().map(|it| host.disk().read(it)).collect();
        let before: Vec<_> = contents();
        let opened = sim.run(host.start(async |io| Session::open(io, model).await.map(drop)));
        assert!(matches!(opened, Some(Err(StorageError::Damaged { .. }))), "{opened:?}");
        assert!(before == contents());
    });
}

#[test]
fn a_cut_that_meets_disk_errors_is_finished_by_a_later_call() {
    for_each_seed(0..30, |seed| {
        let (sim, model) = checkpointed_log(seed);
        let (host, shared) = (sim.host("node"), model.clone());
        let place = ["checkpoint", "index", ".log"][seed as usize % 3];
        let exit = sim.host("node").start(async move |io| {
            let session = Session::open(io, shared).await.unwrap();
            let end =
                session.with(|model| model.batches[model.rng.usize(1..25)].header.base_offset);
            host.disk().fail(DiskFault::Write, place);
            assert!(matches!(
                session.log.cut(end, seed % 2 == 0).await,
                Err(StorageError::Io { .. })
            ));
            host.disk().heal();
            session.log.cut(end, seed % 2 == 0).await.unwrap();
            session.with(|model| model.end_at(end.0));
            session.note_stored(true, true);
        });
        sim.run(exit);
        sim.host("node").power_loss();
        live(&sim, &model, 20, Duration::from_secs(60));
    });
}
