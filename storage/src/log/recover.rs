//! Opens a log after any kind of stop: the checkpoint, then the tail after it, then the journal.

use std::{collections::BTreeMap, io, path::PathBuf, rc::Rc};

use corelane_protocol::Offset;

use super::Log;
use crate::{
    Disk, FileCache, LogSettings, LogState, OpenMode, PartitionId, StorageError,
    error::AtPath,
    folder::{self, Identity},
    journal::Entry,
    names::{self, CHECKPOINT_FILE, FileKind},
    read_whole,
    scan::Scanner,
    state::index::PAGE_BYTES,
    stored,
};

/// How the run that last used a log ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LastStop {
    Clean,
    /// The process died, but the kernel still has all that it was given.
    Killed,
    /// Power may have failed, or a sync.
    #[default]
    Unknown,
}

/// The sizes of the files of each segment that has records, by base offset.
type Listing = BTreeMap<Offset, FileSizes>;

#[derive(Clone, Copy, Default)]
struct FileSizes {
    records: Option<u64>,
    offset_index: Option<u64>,
    time_index: Option<u64>,
    abort_index: Option<u64>,
}

impl<D: Disk> Log<D> {
    /// Opens the log in `dir`. The work follows what was appended since the last checkpoint.
    pub async fn open(
        files: Rc<FileCache<D>>,
        dir: PathBuf,
        id: PartitionId,
        settings: LogSettings,
        last_stop: LastStop,
        now_ms: i64,
    ) -> Result<Self, StorageError> {
        let log = Self::new(files, dir, id, settings, 0);
        let Some(mut identity) =
            folder::identity(log.disk(), &log.dir).await?.filter(|identity| identity.id == id)
        else {
            return Err(StorageError::Foreign { path: log.dir });
        };
        if identity.is_leaving {
            // It is about to take records again, so from now on it must outrank its copy.
            identity = Identity {
                id,
                generation: identity.generation.saturating_add(1),
                is_leaving: false,
            };
            folder::write_identity(log.disk(), &log.dir, identity).await?;
        }
        log.has_folder.set(true);
        match log.recover(identity.generation, last_stop, now_ms).await {
            Ok(()) => Ok(log),
            Err(error) => {
                log.close().await;
                Err(error)
            }
        }
    }

    async fn recover(
        &self,
        generation: u64,
        last_stop: LastStop,
        now_ms: i64,
    ) -> Result<(), StorageError> {
        let (id, settings) = (self.id, self.with(|state| state.settings));
        if last_stop != LastStop::Clean {
            // The process may have died between changing a name and syncing it.
            self.disk().sync_dir(&self.dir).await.at(&self.dir)?;
        }
        let checkpoint = match self.load_checkpoint(settings).await {
            Err(error) if !matches!(error, StorageError::Damaged { .. }) => return Err(error),
            loaded => loaded,
        };
        let stored = checkpoint.as_ref().ok().and_then(Option::as_ref);
        let listing = self.list_segments(stored).await?;
        let first_base = listing.keys().next().copied().unwrap_or(Offset(0));
        let last_base = listing.keys().next_back().copied().unwrap_or(Offset(0));
        self.with(|state| *state = LogState::new(id, settings, first_base, generation));
        let mut may_cut_from = first_base;
        // The tail after a checkpoint is never compacted, and neither is the last segment.
        let gaps_below = if stored.is_some() { Offset(0) } else { last_base };
        match checkpoint {
            Ok(Some(state)) => self.resume(state, &listing).await?,
            Ok(None) => {}
            Err(StorageError::Damaged { path, what }) => {
                tracing::warn!(
                    "reading all segments, because {} is damaged: {what}",
                    path.display()
                );
                // The recovery point is unknown, so only the last segment can be a torn tail.
                may_cut_from = last_base;
                self.with(|state| state.changed = true);
            }
            Err(error) => return Err(error),
        }
        self.with(|state| state.generation = state.generation.max(generation));
        let is_suspect = last_stop == LastStop::Killed && self.finds_sync_note().await?;
        self.scan_tail(&listing, may_cut_from, gaps_below, last_stop, is_suspect, now_ms).await?;
        if last_stop == LastStop::Unknown || is_suspect {
            self.rewrite_tail().await?;
        }
        if is_suspect || self.sync_is_noted.get() {
            self.drop_sync_note().await?;
        }
        Ok(())
    }

    /// Appends the journal's batches that did not reach a segment. Afterwards the log is as safe
    /// as the journal was, so that the journal can go.
    pub async fn replay(&self, mut entries: Vec<Entry>, now_ms: i64) -> Result<(), StorageError> {
        let needs_sync = entries.iter().any(|entry| entry.was_synced);
        entries.sort_by_key(|entry| entry.batch.header.base_offset);
        let has_gap = self.with(|state| {
            // Without a folder, the entries are all that is known of the log.
            let stored = self.has_folder.get().then_some(state.generation);
            let generation = entries
                .iter()
                .map(|entry| entry.generation)
                .chain(stored)
                .max()
                .unwrap_or(state.generation);
            state.generation = generation;
            for Entry { batch, .. } in entries.iter().filter(|entry| entry.generation == generation)
            {
                let header = &batch.header;
                let is_next = header.base_offset == state.end_offset();
                let is_sound =
                    || header.last_offset_delta >= 0 && header.crc_of(&batch.body) == header.crc;
                if header.base_offset > state.end_offset() || (is_next && !is_sound()) {
                    return true;
                } else if is_next {
                    state.append(batch, now_ms);
                }
            }
            false
        });
        if !has_gap {
            return if needs_sync { self.sync().await } else { self.write_out().await };
        }
        // What follows a lost batch was never acknowledged, and must never come back. The new
        // generation voids the entries before it too, so those must be safe first.
        self.sync().await?;
        self.with(|state| {
            (state.generation, state.changed) = (state.generation.saturating_add(1), true)
        });
        self.checkpoint().await
    }

    async fn list_segments(&self, checkpoint: Option<&LogState>) -> Result<Listing, StorageError> {
        let mut entries = self.disk().list_dir(&self.dir).await.at(&self.dir)?;
        if self.settle_staged(&entries, checkpoint).await? {
            entries = self.disk().list_dir(&self.dir).await.at(&self.dir)?;
        }
        let mut listing = Listing::new();
        for entry in entries {
            if let Some((base_offset, kind)) = names::parse_segment_file(&entry.name) {
                let sizes = listing.entry(base_offset).or_default();
                *match kind {
                    FileKind::Records => &mut sizes.records,
                    FileKind::OffsetIndex => &mut sizes.offset_index,
                    FileKind::TimeIndex => &mut sizes.time_index,
                    FileKind::AbortIndex => &mut sizes.abort_index,
                } = Some(entry.size_bytes);
            }
        }
        listing.retain(|_, sizes| sizes.records.is_some());
        Ok(listing)
    }

    async fn load_checkpoint(
        &self,
        settings: LogSettings,
    ) -> Result<Option<LogState>, StorageError> {
        let path = self.dir.join(CHECKPOINT_FILE);
        let file = read_whole(self.disk(), &path).await.at(&path)?;
        file.map(|file| {
            let state =
                stored::unseal(&path, &file, |input| LogState::decode(input, self.id, settings))?;
            match state.fits_together() {
                true => Ok(state),
                false => Err(StorageError::damaged(&path, "its offsets and sizes do not fit")),
            }
        })
        .transpose()
    }

    /// Takes the checkpoint's state, once the files below the recovery point are seen to fit it.
    async fn resume(&self, mut state: LogState, listing: &Listing) -> Result<(), StorageError> {
        let active_base = state.active().base_offset;
        // Retention deletes from the front without storing a checkpoint.
        let deleted = state
            .segments
            .iter()
            .take_while(|s| s.base_offset < active_base && !listing.contains_key(&s.base_offset));
        state.drop_oldest_segments(deleted.count());
        let mut to_check = Vec::new();
        for segment in &state.segments {
            let is_active = segment.base_offset == active_base;
            let found = listing.get(&segment.base_offset).copied().unwrap_or_default();
            // A write that failed may have left bytes beyond those that count.
            if found.records.is_none_or(|size| size < segment.size) {
                let has = found
                    .records
                    .map_or("is missing".to_owned(), |size| format!("has {size} bytes"));
                let what = format!("it {has}, but {} bytes had been synced", segment.size);
                return Err(StorageError::damaged(
                    &self.path(segment.base_offset, FileKind::Records),
                    what,
                ));
            }
            let expected =
                [&segment.offset_index, &segment.time_index].map(|index| Some(index.len() as u64));
            if is_active
                || [found.offset_index, found.time_index] != expected
                || found.abort_index.unwrap_or(0) != segment.abort_index.len() as u64
            {
                to_check.push(segment.base_offset);
            }
        }
        state.durable_start = state.start_offset;
        self.with(|slot| *slot = state);
        self.name_synced_through.set(Some(active_base));
        for base_offset in to_check {
            self.check_indexes(base_offset).await?;
        }
        // What retention has dropped, or compaction has merged into an earlier segment.
        for (base_offset, _) in listing.range(..active_base) {
            if self.with_segment(*base_offset, |_| ()).is_err() {
                self.remove_segment_files(*base_offset).await?;
            }
        }
        Ok(())
    }

    /// Takes in the batches above the recovery point, and cuts the log at the first bad one.
    async fn scan_tail(
        &self,
        listing: &Listing,
        may_cut_from: Offset,
        gaps_below: Offset,
        last_stop: LastStop,
        is_suspect: bool,
        now_ms: i64,
    ) -> Result<(), StorageError> {
        let mut tail = listing.range(self.with(|state| state.active().base_offset)..).peekable();
        let mut torn = false;
        while let Some((&base_offset, sizes)) = tail.next_if(|(base_offset, _)| {
            !torn
                && self.with(|state| {
                    [state.active().base_offset, state.end_offset()].contains(base_offset)
                })
        }) {
            self.with(|state| (base_offset > state.active().base_offset).then(|| state.roll()));
            let size = sizes.records.unwrap_or(0);
            torn = !self.scan_segment(base_offset, size, gaps_below, now_ms).await?;
            let end = self.with(|state| state.end_offset());
            let is_merged = |base: Offset| !torn && base < end && listing.contains_key(&end);
            while let Some((&merged, _)) = tail.next_if(|(base, _)| is_merged(**base)) {
                self.remove_segment_files(merged).await?;
            }
        }
        let beyond: Vec<Offset> = tail.map(|(base_offset, _)| *base_offset).collect();
        if !torn && beyond.is_empty() {
            return Ok(());
        }
        let (base_offset, size, end_offset) = self
            .with(|state| (state.active().base_offset, state.active().size, state.end_offset()));
        let path = self.path(base_offset, FileKind::Records);
        // A segment with gaps was synced by compaction. As the last one, it would not open again.
        let has_gaps = base_offset < gaps_below
            && self.with(|state| state.compaction.thinned_end > base_offset);
        if base_offset < may_cut_from || has_gaps {
            return Err(StorageError::damaged(
                &path,
                format!("no valid batch starts at byte {size}"),
            ));
        }
        if last_stop != LastStop::Unknown {
            let is_cut_short = self.is_only_cut_short(base_offset, size).await?;
            if is_suspect && !is_cut_short {
                let what =
                    format!("what the last run wrote at byte {size} has not reached the disk");
                return Err(io::Error::other(what)).syncing(&path);
            }
            // The node has told the controller that it lost nothing.
            if !is_cut_short || beyond.iter().any(|later| listing[later].records > Some(0)) {
                return Err(StorageError::LostTail { path, position: size });
            }
        }
        self.note_sync().await?;
        tracing::warn!(
            "cutting an unfinished write off {}: the log now ends at offset {end_offset}",
            path.display()
        );
        for later in beyond.into_iter().rev() {
            self.remove_segment_files(later).await?;
        }
        let file = self.file(base_offset, FileKind::Records, OpenMode::Existing).await?;
        self.disk().truncate(&file, size).await.at(&path)?;
        // Or power loss could bring the cut bytes back among newer ones.
        self.disk().sync(&file).await.syncing(&path)
    }

    /// Returns whether the whole file was good.
    async fn scan_segment(
        &self,
        base_offset: Offset,
        file_size: u64,
        gaps_below: Offset,
        now_ms: i64,
    ) -> Result<bool, StorageError> {
        let (position, next_offset) = self.with_segment(base_offset, |segment| {
            segment.has_file = true;
            (segment.size, segment.end_offset)
        })?;
        if position == file_size {
            return Ok(true);
        }
        let file = self.file(base_offset, FileKind::Records, OpenMode::Existing).await?;
        let mut scanner = Scanner::new(self.disk(), file, position, file_size, Some(next_offset))
            .with_gaps_below(gaps_below);
        while let Some(batch) =
            scanner.next().await.map_err(self.io_error(base_offset, FileKind::Records))?
        {
            self.with(|state| {
                if batch.header.base_offset > state.end_offset() {
                    state.compaction.thin_to(batch.header.next_offset());
                }
                state.observe(&batch, now_ms);
                state.active_mut().mark_written(scanner.position);
                state.written_end = state.end_offset();
            });
        }
        let path = self.path(base_offset, FileKind::Records);
        if let Some(magic) = scanner.newer_magic().await.at(&path)? {
            return Err(StorageError::NewerFormat { path, version: magic.into() });
        }
        self.write_indexes(base_offset, PAGE_BYTES).await?;
        Ok(scanner.position == file_size)
    }
}
