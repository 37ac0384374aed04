//! Which partition folders a log folder should have: one empty file for each, of the same name.
//!
//! A partition gets its folder only with its first record, so without this list a folder that has
//! gone missing could not be told from an empty log. Nothing here is synced: after power loss, a
//! node trusts none of its logs anyway.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use crate::{
    Disk, OpenMode, StorageError,
    error::{AtPath, ignore_missing},
};

const FOLDER: &str = "corelane-replicas";

fn entry_for(dir: &Path) -> PathBuf {
    dir.with_file_name(FOLDER).join(dir.file_name().unwrap_or_default())
}

/// Call once the partition folder `dir` exists, and before it gets a record.
pub async fn add(disk: &impl Disk, dir: &Path) -> Result<(), StorageError> {
    let entry = entry_for(dir);
    match disk.open(&entry, OpenMode::Create).await {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            disk.create_dir(&dir.with_file_name(FOLDER)).await.at(&entry)?;
            disk.open(&entry, OpenMode::Create).await
        }
        opened => opened,
    }
    .map(drop)
    .at(&entry)
}

/// Call before the partition folder `dir` goes for good.
pub async fn remove(disk: &impl Disk, dir: &Path) -> Result<(), StorageError> {
    let entry = entry_for(dir);
    ignore_missing(disk.remove_file(&entry).await).at(&entry)
}

/// The partition folders that should be in `log_dir`.
pub async fn list(disk: &impl Disk, log_dir: &Path) -> Result<Vec<PathBuf>, StorageError> {
    let folder = log_dir.join(FOLDER);
    let entries = match disk.list_dir(&folder).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        listed => listed.at(&folder)?,
    };
    Ok(entries.iter().map(|entry| log_dir.join(&entry.name)).collect())
}
