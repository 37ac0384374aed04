//! A partition's folder as a whole: making it, finding it again and removing it.

use std::{
    cmp::Ordering,
    io,
    path::{Path, PathBuf},
};

use bytes::{Buf, BufMut};
use corelane_protocol::Offset;

use crate::{
    DirEntry, Disk, OpenMode, PartitionId, StorageError,
    error::{AtPath, ignore_missing},
    names::{self, FileKind, IDENTITY_FILE},
    read_whole, replace_whole, roster, stored,
};

const DELETED_SUFFIX: &str = ".corelane-deleted";
const STRAY_SUFFIX: &str = ".corelane-stray";
pub(crate) const FUTURE_SUFFIX: &str = ".corelane-future";

/// Our folders inside one log folder.
#[derive(Debug, Default)]
pub struct Found {
    pub partitions: Vec<(PartitionId, PathBuf)>,
    /// Those among them whose copy in another log folder may have taken over.
    pub leaving: Vec<PathBuf>,
    /// Folders with segments but without a readable identity. They are never touched.
    pub unidentified: Vec<PathBuf>,
    /// Removals that a crash interrupted.
    pub set_aside: Vec<PathBuf>,
    /// The partitions that were on their way here. Their unfinished copies are among `set_aside`.
    pub arriving: Vec<PartitionId>,
}

/// Whose records a folder holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Identity {
    pub(crate) id: PartitionId,
    /// The log's generation is at least this.
    pub(crate) generation: u64,
    /// A complete copy of the same generation was about to take its place.
    pub(crate) is_leaving: bool,
}

pub fn name(topic: &str, index: i32) -> String {
    format!("{topic}-{index}")
}

/// The topic and partition that a folder is named after.
pub fn parse_name(name: &str) -> Option<(&str, i32)> {
    let (topic, index) = name.rsplit_once('-')?;
    Some((topic, index.parse().ok()?))
}

pub async fn discover(disk: &impl Disk, log_dir: &Path) -> Result<Found, StorageError> {
    let mut found = Found::default();
    for entry in disk.list_dir(log_dir).await.at(log_dir)?.iter().filter(|entry| entry.is_dir) {
        let path = log_dir.join(&entry.name);
        if entry.name.ends_with(DELETED_SUFFIX) {
            found.set_aside.push(path);
        } else if entry.name.ends_with(FUTURE_SUFFIX) {
            match identity(disk, &path).await {
                Err(error @ StorageError::NewerFormat { .. }) => return Err(error),
                read => found.arriving.extend(read.ok().flatten().map(|it| it.id)),
            }
            found.set_aside.push(path);
        } else if parse_name(&entry.name).is_some() {
            match identity(disk, &path).await {
                Ok(Some(Identity { id, is_leaving, .. })) => {
                    found.leaving.extend(is_leaving.then(|| path.clone()));
                    found.partitions.push((id, path));
                }
                Ok(None) if holds_segments(disk, &path).await.is_ok_and(|holds| !holds) => {}
                Err(error @ StorageError::NewerFormat { .. }) => return Err(error),
                _ => found.unidentified.push(path),
            }
        }
    }
    Ok(found)
}

pub(crate) async fn identity(
    disk: &impl Disk,
    dir: &Path,
) -> Result<Option<Identity>, StorageError> {
    let path = dir.join(IDENTITY_FILE);
    let file = read_whole(disk, &path).await.at(&path)?;
    let read = |input: &mut &[u8]| {
        let (id, generation) = (stored::get_partition(input)?, input.try_get_u64()?);
        Ok(Identity { id, generation, is_leaving: input.try_get_u8()? != 0 })
    };
    file.map(|file| stored::unseal(&path, &file, read)).transpose()
}

pub(crate) async fn write_identity(
    disk: &impl Disk,
    dir: &Path,
    identity: Identity,
) -> Result<(), StorageError> {
    let content = stored::seal(|out| {
        stored::put_partition(out, identity.id);
        out.put_u64(identity.generation);
        out.put_u8(identity.is_leaving.into());
    });
    replace_whole(disk, dir, IDENTITY_FILE, content).await.at(dir)
}

/// Orders two folders of one partition by age. A move between log folders leaves both for a moment.
pub async fn compare(disk: &impl Disk, one: &Path, other: &Path) -> Result<Ordering, StorageError> {
    let rank = |found: Option<Identity>| found.map(|it| (it.generation, !it.is_leaving));
    Ok(rank(identity(disk, one).await?).cmp(&rank(identity(disk, other).await?)))
}

async fn holds_segments(disk: &impl Disk, dir: &Path) -> Result<bool, StorageError> {
    let entries = disk.list_dir(dir).await.at(dir)?;
    Ok(entries
        .iter()
        .any(|entry| entry.size_bytes > 0 && names::parse_segment_file(&entry.name).is_some()))
}

/// The identity and the first segment's name are durable before any record is written, so that
/// neither a segment's topic nor the start of the log is ever in doubt.
pub(crate) async fn create(
    disk: &impl Disk,
    dir: &Path,
    identity: Identity,
    first_offset: Offset,
) -> Result<(), StorageError> {
    disk.create_dir(dir).await.at(dir)?;
    // A deleted namesake's folder may be waiting to be set aside.
    let is_anothers = self::identity(disk, dir).await?.is_some_and(|found| found != identity);
    if is_anothers || holds_segments(disk, dir).await? {
        return Err(StorageError::Foreign { path: dir.to_owned() });
    }
    // An attempt that a crash ended may have left a first segment for another offset.
    if remove_our_files(disk, dir).await? > 0 {
        disk.sync_dir(dir).await.at(dir)?;
    }
    let first_segment = dir.join(FileKind::Records.file_name(first_offset));
    disk.open(&first_segment, OpenMode::Create).await.at(&first_segment)?;
    write_identity(disk, dir, identity).await?;
    roster::add(disk, dir).await
}

/// Removes what an interrupted [`create`] has left at `dir`. Fails if anything else is there.
pub(crate) async fn clear_name(disk: &impl Disk, dir: &Path) -> Result<(), StorageError> {
    let entries = match disk.list_dir(dir).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        listed => listed.at(dir)?,
    };
    let is_debris = |DirEntry { name, is_dir, size_bytes }: &DirEntry| {
        let has_records = *size_bytes > 0 && names::parse_segment_file(name).is_some();
        !is_dir && names::is_ours(name) && name != IDENTITY_FILE && !has_records
    };
    match entries.iter().all(is_debris) {
        true => remove(disk, dir).await,
        false => Err(StorageError::Foreign { path: dir.to_owned() }),
    }
}

/// Frees a folder's name for good, and returns the path to hand to [`remove`].
pub async fn set_aside(disk: &impl Disk, dir: &Path, unique: u64) -> Result<PathBuf, StorageError> {
    rename(disk, dir, format!("{unique:016x}{DELETED_SUFFIX}")).await
}

/// Frees a folder's name, and leaves its files to the operator at the path that it returns.
pub async fn keep_as_stray(
    disk: &impl Disk,
    dir: &Path,
    unique: u64,
) -> Result<PathBuf, StorageError> {
    roster::remove(disk, dir).await?;
    rename(disk, dir, format!("{unique:016x}{STRAY_SUFFIX}")).await
}

async fn rename(disk: &impl Disk, dir: &Path, name: String) -> Result<PathBuf, StorageError> {
    let renamed = dir.with_file_name(name);
    disk.rename(dir, &renamed).await.at(dir)?;
    sync_parent(disk, dir).await?;
    Ok(renamed)
}

/// Makes the name of `dir` survive power loss.
pub async fn sync_parent(disk: &impl Disk, dir: &Path) -> Result<(), StorageError> {
    let parent = dir.parent().unwrap_or(dir);
    disk.sync_dir(parent).await.syncing(parent)
}

/// Returns how many there were.
async fn remove_our_files(disk: &impl Disk, dir: &Path) -> Result<usize, StorageError> {
    let mut entries = disk.list_dir(dir).await.at(dir)?;
    entries.retain(|entry| !entry.is_dir && names::is_ours(&entry.name));
    for path in entries.iter().map(|entry| dir.join(&entry.name)) {
        ignore_missing(disk.remove_file(&path).await).at(&path)?;
    }
    Ok(entries.len())
}

/// Removes our files from a folder that was set aside, and the folder if nothing else is in it.
pub async fn remove(disk: &impl Disk, dir: &Path) -> Result<(), StorageError> {
    remove_our_files(disk, dir).await?;
    match disk.remove_dir(dir).await {
        Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {
            tracing::warn!(
                "{} is kept: it holds files that Corelane did not create",
                dir.display()
            );
            Ok(())
        }
        removal => removal.at(dir),
    }
}
