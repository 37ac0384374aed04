//! One life of a process that appends to a log, compacts it and reads it.

use std::{cell::RefCell, collections::BTreeSet, path::Path, rc::Rc, time::Duration};

use corelane_protocol::{
    Offset,
    batch::{Batch, Marker},
};
use corelane_storage::{Disk, FileCache, LastStop, Log, ReadLimit, StorageError, folder};
use futures_lite::{FutureExt, future};

use super::{
    DIR, ID, LOG_DIR,
    model::{DELETE_RETENTION_MS, Entries, Model, entries_of},
};
use crate::{
    platform::Io,
    simulation::{consumer::whole_batches, topics::pick},
};

pub(super) struct Session {
    io: Io,
    log: Log<Io>,
    model: Rc<RefCell<Model>>,
}

impl Session {
    fn with<R>(&self, f: impl FnOnce(&mut Model) -> R) -> R {
        f(&mut self.model.borrow_mut())
    }

    pub(super) async fn open(io: Io, model: Rc<RefCell<Model>>) -> Self {
        let (settings, now_ms) = (model.borrow().settings, model.borrow().now_ms);
        let files = Rc::new(FileCache::new(io.clone(), 4));
        let log = match folder::discover(&io, Path::new(LOG_DIR)).await.unwrap().partitions.pop() {
            Some((_, dir)) => Log::open(files, dir, ID, settings, LastStop::Unknown, now_ms).await,
            None => Ok(Log::new(files, DIR.into(), ID, settings, 0)),
        };
        let session = Self { io, log: log.unwrap(), model };
        let end = session.log.with(|log| log.end_offset().0);
        session.with(|model| {
            assert!((model.synced_end..=model.end()).contains(&end), "it ends at {end}");
            model.end_at(end);
            session.log.with(|log| log.note_high_watermark(Offset(model.high_watermark)));
        });
        session.check_any_read(true).await;
        session
    }

    pub(super) async fn append(&self, count: usize) {
        (0..count).for_each(|_| self.store(&self.with(Model::next_batch)));
        self.log.sync().await.unwrap();
        self.with(|model| model.synced_end = model.end());
    }

    fn store(&self, batch: &Batch) {
        self.log.with(|log| log.append(batch, self.with(|model| model.now_ms)));
    }

    /// Moves the high watermark, which may leave a few batches above it.
    pub(super) fn commit(&self, most_left: usize) {
        let end = self.with(|model| {
            let ends = model.batches.iter().rev().map(|batch| batch.header.next_offset().0);
            let end =
                ends.filter(|end| *end <= model.synced_end).nth(model.rng.usize(..=most_left));
            model.high_watermark = model.high_watermark.max(end.unwrap_or(0));
            model.high_watermark
        });
        self.log.with(|log| log.note_high_watermark(Offset(end)));
    }

    /// As when the slowest replica has compacted all but `lag` of what this one has.
    pub(super) fn agree(&self, lag: i64) {
        let (end, now_ms) =
            (self.log.with(|log| log.clean_end()) + -lag, self.with(|it| it.now_ms));
        self.with(|model| model.agreements.push((end.0, now_ms)));
        self.log.with(|log| log.note_agreed_end(end, now_ms));
    }

    /// Returns whether a pass was made.
    pub(super) async fn compact(&self) -> Result<bool, StorageError> {
        let (rules, now_ms) = self.with(|model| (model.rules.clone(), model.now_ms));
        self.log.prepare_compaction(&rules, now_ms);
        let pace = async |_| {
            self.io.pause().await;
            true
        };
        match self.log.compact(&rules, now_ms, [self.io.random(), self.io.random()], pace).await {
            Err(StorageError::Gone) => Ok(false),
            outcome => outcome.map(|compacted| compacted.is_some()),
        }
    }

    /// Reads as the Java consumer does with `read_committed`. Also gives the batches.
    async fn read(&self, from: i64, below: Offset) -> Result<(Entries, Vec<Batch>), StorageError> {
        let (mut next, mut seen, mut batches) = (Offset(from), Entries::new(), Vec::new());
        while next < below {
            let (mut aborts, _) = self.log.aborted(next, below).await?;
            aborts.sort_by_key(|abort| -abort.first_offset.0);
            let max_bytes = self.with(|model| pick(&mut model.rng, &[1, 500, 1 << 20, 1 << 20]));
            let slice =
                self.log.read(next, ReadLimit { below, max_bytes, at_least_one: true }).await?;
            let (read, mut aborting) =
                (whole_batches(self.log.load(slice).await?), BTreeSet::new());
            assert!(!read.is_empty(), "a consumer is stuck at {next}");
            for batch in read {
                let header = batch.header;
                assert!(header.last_offset() >= next);
                while let Some(abort) = aborts.pop_if(|it| it.first_offset <= header.last_offset())
                {
                    aborting.insert(abort.producer_id);
                }
                match Marker::of(&batch) {
                    Some(marker) if marker.commits => {}
                    Some(marker) => _ = aborting.remove(&marker.producer_id),
                    None if header.is_transactional() && aborting.contains(&header.producer_id) => {
                    }
                    None => seen.extend(entries_of(&batch).split_off(&next.0)),
                }
                next = header.next_offset();
                batches.push(batch);
            }
        }
        Ok((seen, batches))
    }

    pub(super) async fn check_any_read(&self, is_whole: bool) {
        let (start, below) = self.log.with(|log| (log.start_offset().0, log.stable_offset()));
        let from = if is_whole { start } else { self.with(|it| it.rng.i64(start..=below.0)) };
        match self.read(from, below).await {
            Err(StorageError::Gone) => assert!(self.log.with(|log| log.start_offset().0) > from),
            read => self.with(|model| model.check_allowed(&read.unwrap().0, from, below.0)),
        }
    }

    async fn cut_uncommitted(&self) {
        let (offset, end) = self.with(|model| (model.high_watermark, model.end()));
        if offset < end && offset > self.log.with(|log| log.start_offset().0) {
            self.with(|model| model.synced_end = offset);
            assert!(self.log.with(|log| log.can_cut_at(Offset(offset))));
            self.log.cut(Offset(offset), false).await.unwrap();
            self.with(|model| model.end_at(offset));
        }
    }

    async fn apply_retention(&self) {
        let (limit, now_ms) = self.with(|model| (Offset(model.high_watermark), model.now_ms));
        self.log.apply_retention(limit, now_ms).await.unwrap();
    }

    pub(super) async fn step(&self) {
        let (choice, delay_us) = self.with(|model| {
            model.now_ms += model.rng.i64(0..40);
            (model.rng.u8(..12), model.rng.u64(..20_000))
        });
        tracing::info!("step {choice}");
        let disturbance = async {
            self.io.sleep(Duration::from_micros(delay_us)).await;
            match choice {
                6 => self.cut_uncommitted().await,
                7 => self.apply_retention().await,
                8 => self.append(3).await,
                _ => {}
            }
        };
        let keep_reading = async {
            loop {
                self.check_any_read(false).await;
                self.io.sleep(Duration::from_micros(500)).await;
            }
        };
        match choice {
            0..4 => self.append(self.with(|model| model.rng.usize(1..10))).await,
            4..6 => self.agree(self.with(|model| pick(&mut model.rng, &[0, 0, 10]))),
            6..9 => _ = future::zip(self.compact(), disturbance).await.0.unwrap(),
            _ => _ = self.compact().or(keep_reading).await.unwrap(),
        }
        self.commit(3);
    }

    /// Ends all transactions and compacts until nothing is due. Exactly the newest values are left.
    pub(super) async fn check_settled(&self) {
        for producer in self.with(|model| model.open_producers()) {
            self.store(&self.with(|model| model.end_transaction(producer)));
        }
        self.append(0).await;
        self.commit(0);
        self.with(|model| model.rules.max_lag_ms = 1);
        for _ in 0..2 {
            self.with(|model| model.now_ms += DELETE_RETENTION_MS);
            while self.compact().await.unwrap() {}
            self.agree(0);
        }
        let (start, end) = self.log.with(|log| (log.start_offset(), log.end_offset()));
        let (seen, batches) = self.read(start.0, end).await.unwrap();
        assert_eq!(seen, self.with(|model| model.newest(start.0)));
        let (markers, data): (Vec<_>, Vec<_>) =
            batches.iter().map(|batch| batch.header).partition(|header| header.is_control());
        assert_eq!(data.iter().map(|it| it.record_count as usize).sum::<usize>(), seen.len());
        assert!(markers.len() <= self.log.with(|log| log.producers().len()), "{markers:?}");
        self.check_searches(&seen, markers.is_empty()).await;
        self.check_copy(start, batches).await;
    }

    async fn check_searches(&self, seen: &Entries, has_no_markers: bool) {
        for wanted in seen.values().map(|entry| entry.timestamp) {
            let first = seen.iter().find(|(_, entry)| entry.timestamp >= wanted).map(|it| *it.0);
            let found = self.log.find_timestamp(wanted, usize::MAX).await.unwrap();
            let found = found.map(|found| found.offset.0);
            assert!(found == first || (!has_no_markers && found.is_some() && found < first));
        }
        let newest = seen.values().map(|entry| entry.timestamp).max();
        assert!(!has_no_markers || self.log.with(|log| log.max_timestamp()) == newest);
    }

    /// A replica that copies the log learns its epochs and producers, and has no open transaction.
    async fn check_copy(&self, start: Offset, batches: Vec<Batch>) {
        let (files, settings) =
            (Rc::new(FileCache::new(self.io.clone(), 4)), self.with(|model| model.settings));
        let copy = Log::new(files, "/copy/t-0".into(), ID, settings, 0);
        copy.restart_at(start, 0).await.unwrap();
        self.log.with(|log| {
            copy.with(|copy| {
                log.without_gaps(start, batches).iter().for_each(|it| _ = copy.append(it, 0));
                copy.note_high_watermark(copy.end_offset());
                assert_eq!(copy.stable_offset(), log.end_offset());
                for offset in (start.0..log.end_offset().0).map(Offset) {
                    assert_eq!(copy.epoch_at(offset), log.epoch_at(offset), "at {offset}");
                }
                let never_forgets = start.0 == 0 && settings.producer_expiry_ms == i64::MAX;
                // A cut may leave the log itself without the producer's last batch.
                let known = log.producers().into_iter().filter(|it| it.last_sequence.is_some());
                for producer in known.filter(|_| never_forgets && log.generation() == 0) {
                    let learned = copy.producer(producer.id).and_then(|it| it.last_sequence);
                    assert_eq!(learned, producer.last_sequence);
                }
            });
        });
    }
}
