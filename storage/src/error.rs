//! What can go wrong with stored data.

use std::{
    io,
    path::{Path, PathBuf},
};

#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    /// Nothing is lost, and the operation may be tried again.
    #[error("cannot use {path}: {source}")]
    Io { path: PathBuf, source: io::Error },
    /// The kernel may have dropped the pages, so a second sync would prove nothing.
    #[error("cannot sync {path}: {source}; check the disk, then restart the node")]
    SyncFailed { path: PathBuf, source: io::Error },
    #[error(
        "{path} is damaged: {what}; restore the partition's folder from a copy, \
         or move it out of the log folder to start the partition empty"
    )]
    Damaged { path: PathBuf, what: String },
    /// Opening the log again as after power loss cuts it there.
    #[error(
        "{path} is damaged at byte {position}, although the machine did not go down; it is cut \
         there once the controller knows that this replica may have lost records"
    )]
    LostTail { path: PathBuf, position: u64 },
    #[error(
        "{path} has format version {version}, which is newer than this Corelane; upgrade Corelane"
    )]
    NewerFormat { path: PathBuf, version: u16 },
    #[error(
        "{path} holds segments that Corelane did not write for this topic; move it out of the log folder"
    )]
    Foreign { path: PathBuf },
    /// The log was removed or cut, or retention took the segment, while the operation waited.
    #[error("that part of the log is gone")]
    Gone,
}

impl StorageError {
    /// Whether the files may hold less than was written to them, so that trying again is no cure.
    pub fn may_have_lost_data(&self) -> bool {
        match self {
            Self::Io { source, .. } => source.kind() == io::ErrorKind::NotFound,
            other => matches!(other, Self::SyncFailed { .. }),
        }
    }

    pub(crate) fn damaged(path: &Path, what: impl Into<String>) -> Self {
        Self::Damaged { path: path.to_owned(), what: what.into() }
    }
}

/// Names the file in an I/O error.
pub(crate) trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T, StorageError>;
    fn syncing(self, path: &Path) -> Result<T, StorageError>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, StorageError> {
        self.map_err(|source| StorageError::Io { path: path.to_owned(), source })
    }

    fn syncing(self, path: &Path) -> Result<T, StorageError> {
        self.map_err(|source| StorageError::SyncFailed { path: path.to_owned(), source })
    }
}

/// Counts a file that is already missing as removed.
pub(crate) fn ignore_missing(removal: io::Result<()>) -> io::Result<()> {
    match removal {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
