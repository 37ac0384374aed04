//! Journal files: written from the front, emptied once their batches are in segments, and reused.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use bytes::Bytes;

use super::frame::{self, Entry, Frame, HEADER_BYTES};
use crate::{
    Disk, OpenMode, PartitionId, StorageError,
    error::{AtPath, ignore_missing},
    folder, read_whole,
};

const FOLDER: &str = "corelane-journal";
const SUFFIX: &str = ".journal";

/// What a batch must survive before it is acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// The death of the process.
    Written,
    /// Power loss.
    Synced,
}

/// Reusing a file keeps its pages and blocks, so a write allocates nothing and a sync has no
/// file-system metadata to commit.
pub struct JournalFile<D: Disk> {
    disk: D,
    path: PathBuf,
    file: D::File,
    durability: Durability,
    /// Tells this use's frames from older ones. It starts at random, so records cannot forge one.
    file_use: u64,
    len: u64,
}

impl<D: Disk> JournalFile<D> {
    /// `random` must be fresh for each file.
    pub async fn create(
        disk: D,
        log_dir: &Path,
        durability: Durability,
        random: [u64; 2],
    ) -> Result<Self, StorageError> {
        let dir = log_dir.join(FOLDER);
        let path = dir.join(format!("{:016x}{SUFFIX}", random[0]));
        disk.create_dir(&dir).await.at(&dir)?;
        let file = disk.open(&path, OpenMode::Replace).await.at(&path)?;
        if durability == Durability::Synced {
            disk.sync_dir(&dir).await.syncing(&dir)?;
            folder::sync_parent(&disk, &dir).await?;
        }
        Ok(Self { disk, path, file, durability, file_use: random[1], len: 0 })
    }

    pub fn used_bytes(&self) -> u64 {
        self.len
    }

    /// Writes and empties `frame`. After an error, append no more.
    pub async fn append(&mut self, frame: &mut Frame) -> Result<(), StorageError> {
        let position = self.len;
        self.len += frame.len() as u64;
        let sealed = frame.seal(self.file_use, self.durability == Durability::Synced);
        let written = match self.durability {
            Durability::Written => self.disk.write_promptly_at(&self.file, position, sealed).await,
            Durability::Synced => self.disk.write_synced_at(&self.file, position, sealed).await,
        };
        written.at(&self.path)
    }

    /// Call once every batch in the file is as safe in its segment.
    pub async fn empty(&mut self) -> Result<(), StorageError> {
        (self.file_use, self.len) = (self.file_use.wrapping_add(1), 0);
        // Only saves recovery some reading: replaying the old entries would change nothing.
        self.disk
            .write_at(&self.file, 0, vec![Bytes::from_static(&[0; HEADER_BYTES])])
            .await
            .at(&self.path)
    }

    /// Call once every batch in the file is as safe in its segment.
    pub async fn remove(self) -> Result<(), StorageError> {
        self.disk.remove_file(&self.path).await.at(&self.path)
    }
}

/// The journal files that are in one log folder now.
pub async fn list(disk: &impl Disk, log_dir: &Path) -> Result<Vec<PathBuf>, StorageError> {
    let dir = log_dir.join(FOLDER);
    let listing = match disk.list_dir(&dir).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        listing => listing.at(&dir)?,
    };
    Ok(listing
        .iter()
        .filter(|file| file.name.ends_with(SUFFIX))
        .map(|file| dir.join(&file.name))
        .collect())
}

/// The entries of all the journals that earlier runs left in one log folder.
pub async fn read_all(
    disk: &impl Disk,
    log_dir: &Path,
) -> Result<BTreeMap<PartitionId, Vec<Entry>>, StorageError> {
    let mut entries = BTreeMap::<_, Vec<_>>::new();
    for path in list(disk, log_dir).await? {
        let content = read_whole(disk, &path).await.at(&path)?.unwrap_or_default();
        frame::parse(content, |partition, entry| entries.entry(partition).or_default().push(entry))
            .map_err(|version| StorageError::NewerFormat { path, version: version.into() })?;
    }
    Ok(entries)
}

/// Call once every entry is as safe in its segment, or its partition is gone.
pub async fn remove_all(disk: &impl Disk, log_dir: &Path) -> Result<(), StorageError> {
    remove(disk, &list(disk, log_dir).await?).await
}

/// As [`remove_all`], for some files of one log folder.
pub async fn remove(disk: &impl Disk, paths: &[PathBuf]) -> Result<(), StorageError> {
    for path in paths {
        ignore_missing(disk.remove_file(path).await).at(path)?;
    }
    match paths.first() {
        Some(path) => folder::sync_parent(disk, path).await,
        None => Ok(()),
    }
}
