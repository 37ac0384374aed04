//! Copies a log's folder to another log folder, in rounds, while the log is in use.
//!
//! The copy counts from the moment that it gets the partition's name. By then the original is marked
//! as leaving, so recovery knows which of the two to keep, even if it can see only one.

use std::{
    collections::{BTreeMap, VecDeque},
    io::ErrorKind,
    path::{Path, PathBuf},
};

use corelane_protocol::Offset;

use super::Log;
use crate::{
    Disk, OpenMode, StorageError,
    error::{AtPath, ignore_missing},
    folder::{self, FUTURE_SUFFIX, Identity},
    names::{self, CHECKPOINT_FILE, FileKind},
    read_whole, replace_whole, roster,
};

/// Keeps the copy from building up dirty pages that would hold up other syncs.
const SYNC_EVERY_BYTES: u64 = 32 << 20;
const LAST_STEP_BYTES: usize = 1 << 20;

/// While it stays the same, a log's files only grow or go.
type Edition = (u64, u64);

pub struct FolderCopy<D: Disk> {
    dir: PathBuf,
    edition: Option<Edition>,
    /// How much of each file is durable in the copy.
    synced: BTreeMap<String, u64>,
    /// What is left of this round: each file, with the size to reach.
    due: VecDeque<(String, u64)>,
    /// The first of those.
    open: Option<OpenPair<D>>,
    /// Where the log's files ended when this round began.
    round_end: Offset,
    end_offset: Offset,
}

struct OpenPair<D: Disk> {
    from: D::File,
    to: D::File,
    position: u64,
}

impl<D: Disk> FolderCopy<D> {
    pub fn new(log_dir: &Path, unique: u64) -> Self {
        Self {
            dir: log_dir.join(format!("{unique:016x}{FUTURE_SUFFIX}")),
            edition: None,
            synced: BTreeMap::new(),
            due: VecDeque::new(),
            open: None,
            round_end: Offset(0),
            end_offset: Offset(0),
        }
    }

    /// The path to hand to [`folder::remove`] if the copy is given up.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The copy has at least the records before this.
    pub fn end_offset(&self) -> Offset {
        self.end_offset
    }

    /// Counts the indexes too.
    pub fn size_bytes(&self) -> u64 {
        let current = self.open.as_ref().zip(self.due.front());
        let unsynced = current.map_or(0, |(open, (name, _))| open.position - self.synced[name]);
        self.synced.values().sum::<u64>() + unsynced
    }
}

impl<D: Disk> Log<D> {
    /// `None` while the files have yet to follow a cut or a compaction.
    fn edition(&self) -> Option<Edition> {
        let is_settled = self.cut_off_segments.borrow().is_none() && self.swap.borrow().is_none();
        is_settled.then(|| (self.with(|state| state.generation), self.rewrites()))
    }

    pub(super) fn identity(&self) -> Identity {
        Identity { id: self.id, generation: self.with(|state| state.generation), is_leaving: false }
    }

    /// Makes the copy's folder, by which a later run knows that the log was to move.
    pub async fn begin_copy(&self, copy: &FolderCopy<D>) -> Result<(), StorageError> {
        self.disk().create_dir(&copy.dir).await.at(&copy.dir)?;
        folder::write_identity(self.disk(), &copy.dir, self.identity()).await?;
        folder::sync_parent(self.disk(), &copy.dir).await
    }

    /// Works out what the copy lacks, and returns how many bytes that is. Also the way to go on
    /// after an error.
    pub async fn begin_round(&self, copy: &mut FolderCopy<D>) -> Result<u64, StorageError> {
        if self.swap.borrow().is_some() {
            let _turn = self.upkeep.enter().await;
            self.check_open()?;
            self.finish_swap().await?;
        }
        let edition = self.edition().ok_or(StorageError::Gone)?;
        (copy.open, copy.round_end) = (None, self.with(|state| state.written_end));
        copy.due.clear();
        let mut sizes = BTreeMap::new();
        if self.has_folder.get() {
            let entries = self.disk().list_dir(&self.dir).await.at(&self.dir)?.into_iter();
            let of_segments = entries.filter(|it| names::parse_segment_file(&it.name).is_some());
            sizes.extend(of_segments.map(|entry| (entry.name, entry.size_bytes)));
        }
        let is_same = copy.edition == Some(edition);
        let outdated =
            copy.synced.iter().filter(|(name, at)| !is_same || sizes.get(*name) < Some(at));
        for name in outdated.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            let path = copy.dir.join(&name);
            ignore_missing(self.disk().remove_file(&path).await).at(&path)?;
            copy.synced.remove(&name);
        }
        if !is_same {
            (copy.edition, copy.end_offset) =
                (Some(edition), self.with(|state| state.start_offset));
        }
        copy.due
            .extend(sizes.into_iter().filter(|(name, size)| copy.synced.get(name) != Some(size)));
        Ok(copy.due.iter().map(|(name, size)| size - copy.synced.get(name).unwrap_or(&0)).sum())
    }

    /// Copies up to `max_bytes`, and returns how many. `None` once the round is over.
    pub async fn copy_step(
        &self,
        copy: &mut FolderCopy<D>,
        max_bytes: usize,
    ) -> Result<Option<usize>, StorageError> {
        let Some((name, size)) = copy.due.front().cloned() else {
            copy.end_offset = copy.round_end;
            return Ok(None);
        };
        let (disk, from, to) = (self.disk(), self.dir.join(&name), copy.dir.join(&name));
        let mut open = match copy.open.take() {
            Some(open) => open,
            None => match disk.open(&from, OpenMode::Existing).await {
                // Retention was quicker.
                Err(error) if error.kind() == ErrorKind::NotFound && !self.closed.get() => {
                    copy.due.pop_front();
                    return Ok(Some(0));
                }
                opened => {
                    let (from, position) = (opened.at(&from)?, copy.synced.get(&name).copied());
                    let to = disk.open(&to, OpenMode::Create).await.at(&to)?;
                    copy.synced.entry(name.clone()).or_default();
                    OpenPair { from, to, position: position.unwrap_or(0) }
                }
            },
        };
        let wanted = (size - open.position).min(max_bytes as u64) as usize;
        let chunk = disk.read_at(&open.from, open.position, wanted).await.at(&from)?;
        if chunk.len() < wanted {
            return Err(StorageError::Gone);
        } else if wanted > 0 {
            disk.write_at(&open.to, open.position, vec![chunk]).await.at(&to)?;
        }
        open.position += wanted as u64;
        if open.position == size || open.position - copy.synced[&name] >= SYNC_EVERY_BYTES {
            disk.sync(&open.to).await.syncing(&to)?;
            copy.synced.insert(name.clone(), open.position);
        }
        match open.position == size {
            true => drop(copy.due.pop_front()),
            false => copy.open = Some(open),
        }
        if let Some((base_offset, FileKind::Records)) = names::parse_segment_file(&name) {
            copy.end_offset = copy.end_offset.max(base_offset);
        }
        Ok(Some(wanted))
    }

    /// Makes the folder hold everything, under a new generation. Call it once appends have stopped.
    /// They may go on after an error.
    pub async fn seal_for_move(&self, copy: &mut FolderCopy<D>) -> Result<(), StorageError> {
        // The journal's entries are about to be voided.
        self.sync().await?;
        if self.edition().is_none_or(|edition| Some(edition) != copy.edition) {
            return Err(StorageError::Gone);
        }
        self.with(|state| (state.generation, state.changed) = (state.generation + 1, true));
        copy.edition = self.edition();
        self.checkpoint().await
    }

    /// Completes the copy of a sealed and closed log, and gives it the log's name. After an error
    /// the original still counts. Otherwise only the copy does: [`Log::adopt_copy`] must follow.
    pub async fn finish_copy(&self, copy: &mut FolderCopy<D>) -> Result<PathBuf, StorageError> {
        let finished = self.complete_copy(copy).await;
        // A reopened log counts its rewrites anew, so editions can no longer be compared.
        copy.edition = None;
        finished
    }

    async fn complete_copy(&self, copy: &mut FolderCopy<D>) -> Result<PathBuf, StorageError> {
        if self.edition() != copy.edition {
            return Err(StorageError::Gone);
        }
        let named = copy.dir.with_file_name(self.dir.file_name().unwrap_or_default());
        folder::clear_name(self.disk(), &named).await?;
        self.begin_round(copy).await?;
        while self.copy_step(copy, LAST_STEP_BYTES).await?.is_some() {}
        let (disk, path) = (self.disk(), self.dir.join(CHECKPOINT_FILE));
        let checkpoint = read_whole(disk, &path).await.at(&path)?.ok_or(StorageError::Gone)?;
        replace_whole(disk, &copy.dir, CHECKPOINT_FILE, checkpoint).await.at(&copy.dir)?;
        folder::write_identity(disk, &copy.dir, self.identity()).await?;
        let leaving = Identity { is_leaving: true, ..self.identity() };
        folder::write_identity(disk, &self.dir, leaving).await?;
        disk.rename(&copy.dir, &named).await.at(&named)?;
        Ok(named)
    }

    /// Makes the name of a finished copy durable, so that the original can go.
    pub async fn adopt_copy(disk: &D, dir: &Path) -> Result<(), StorageError> {
        folder::sync_parent(disk, dir).await?;
        if let Err(error) = roster::add(disk, dir).await {
            tracing::warn!("the list of replicas stays out of date until the next start: {error}");
        }
        Ok(())
    }
}
