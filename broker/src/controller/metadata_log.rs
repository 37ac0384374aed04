//! The file that holds this member's snapshot, log entries and vote.

use std::{
    io,
    path::{Path, PathBuf},
};

use corelane_quorum::{Append, Levels, Stored, log_file};
use corelane_storage::{Disk, OpenMode, replace_whole};

use super::ControllerError;
use crate::{
    node::data_dir::METADATA_LOG_FOLDER,
    platform::{File, Io},
};

pub(crate) const FILE: &str = "raft.log";

/// Below this, replaying the entries costs a start less than a snapshot would.
const MIN_BYTES_BETWEEN_SNAPSHOTS: u64 = 1 << 20;

pub(super) fn path_in(metadata_dir: &Path) -> PathBuf {
    metadata_dir.join(METADATA_LOG_FOLDER).join(FILE)
}

pub(super) struct MetadataLog {
    io: Io,
    folder: PathBuf,
    file: File,
    /// The size of the part that was written whole, with the snapshot in it.
    base_bytes: u64,
    size_bytes: u64,
    synced_bytes: u64,
}

impl MetadataLog {
    /// Reads the log, if there is one, and cuts off a torn tail.
    pub async fn open(
        io: &Io,
        metadata_dir: &Path,
        levels: Levels,
    ) -> Result<Option<(Self, Stored)>, ControllerError> {
        let (folder, path) = (metadata_dir.join(METADATA_LOG_FOLDER), path_in(metadata_dir));
        let failed = |source| ControllerError::Io { path: path.clone(), source };
        let file = match io.open(&path, OpenMode::Existing).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(failed)?,
        };
        let size_bytes = io.size(&file).await.map_err(failed)?;
        let content = io.read_at(&file, 0, size_bytes as usize).await.map_err(failed)?;
        let log_file::Recovered { stored, base_bytes, valid_bytes } =
            log_file::recover(&content)
                .map_err(|damage| ControllerError::damaged(&path, damage))?;
        let known = stored.format_level().and_then(|level| levels.check(level));
        known.map_err(|cause| ControllerError::unreadable(&path, cause))?;
        if valid_bytes < size_bytes {
            let torn_bytes = size_bytes - valid_bytes;
            tracing::warn!(
                "cutting {torn_bytes} bytes of an unfinished write off {}",
                path.display()
            );
            io.truncate(&file, valid_bytes).await.map_err(failed)?;
        }
        // A failed sync leaves pages in the cache that count as clean, until they are written again.
        let appended = content.slice(base_bytes as usize..valid_bytes as usize);
        io.write_at(&file, base_bytes, vec![appended]).await.map_err(failed)?;
        // A killed process may have left the content, or the name, in the page cache alone.
        io.sync(&file).await.map_err(failed)?;
        io.sync_dir(&folder).await.map_err(failed)?;
        let (io, size_bytes, synced_bytes) = (io.clone(), valid_bytes, valid_bytes);
        Ok(Some((Self { io, folder, file, base_bytes, size_bytes, synced_bytes }, stored)))
    }

    pub async fn create(io: &Io, metadata_dir: &Path, stored: &Stored) -> io::Result<Self> {
        let folder = metadata_dir.join(METADATA_LOG_FOLDER);
        io.create_dir(&folder).await?;
        io.sync_dir(metadata_dir).await?;
        Self::write_whole(io.clone(), folder, stored).await
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(FILE)
    }

    /// After an error, only [`Self::replace`] makes the log usable again.
    pub async fn append(&mut self, append: &Append, must_sync: bool) -> io::Result<()> {
        let frame = log_file::encode_append(append, self.size_bytes, self.synced_bytes);
        let end = self.size_bytes + frame.len() as u64;
        self.io.write_at(&self.file, self.size_bytes, vec![frame.into()]).await?;
        self.size_bytes = end;
        if must_sync {
            self.io.sync(&self.file).await?;
            self.synced_bytes = end;
        }
        Ok(())
    }

    /// A crash leaves either the old content or the new.
    pub async fn replace(&mut self, stored: &Stored) -> io::Result<()> {
        *self = Self::write_whole(self.io.clone(), self.folder.clone(), stored).await?;
        Ok(())
    }

    /// A snapshot is due once the entries outweigh the last one, which keeps starts short.
    pub fn wants_snapshot(&self, max_bytes_between: u64) -> bool {
        let limit = self.base_bytes.max(MIN_BYTES_BETWEEN_SNAPSHOTS).min(max_bytes_between);
        self.size_bytes - self.base_bytes >= limit
    }

    async fn write_whole(io: Io, folder: PathBuf, stored: &Stored) -> io::Result<Self> {
        let content = log_file::encode(stored);
        let size_bytes = content.len() as u64;
        replace_whole(&io, &folder, FILE, content.into()).await?;
        let file = io.open(&folder.join(FILE), OpenMode::Existing).await?;
        Ok(Self { io, folder, file, base_bytes: size_bytes, size_bytes, synced_bytes: size_bytes })
    }
}
