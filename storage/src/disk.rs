//! The file operations that storage needs from whoever runs it.

use std::{io, path::Path};

use bytes::Bytes;

/// What opening does about a file that is, or is not, there. Files open for reading and writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpenMode {
    /// Fails with `NotFound` if the file is missing.
    Existing,
    /// Creates a missing file, and keeps the content of one that exists.
    Create,
    /// Creates a missing file, and empties one that exists.
    Replace,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DirEntry {
    pub name: String,
    pub is_dir: bool,
    pub size_bytes: u64,
}

/// A file system that never blocks its caller's thread.
///
/// A finished write survives the death of the process. It survives power loss only after `sync`,
/// and a new, renamed or removed name does so only after `sync_dir` on its folder.
#[allow(async_fn_in_trait, reason = "these futures stay on one core, so they need no Send bound")]
pub trait Disk: Clone + 'static {
    /// An open file. It stays readable after its name is removed, and closes with its last clone.
    type File: Clone + Send + Sync + 'static;

    async fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Self::File>;
    async fn size(&self, file: &Self::File) -> io::Result<u64>;
    /// Returns fewer than `len` bytes only at the end of the file.
    async fn read_at(&self, file: &Self::File, position: u64, len: usize) -> io::Result<Bytes>;
    /// Writes all of `pieces`, back to back. After an error, any part of them may be in the file.
    async fn write_at(
        &self,
        file: &Self::File,
        position: u64,
        pieces: Vec<Bytes>,
    ) -> io::Result<()>;
    /// As `write_at`, for a small write that clients wait for, to pages that are likely in memory.
    async fn write_promptly_at(
        &self,
        file: &Self::File,
        position: u64,
        pieces: Vec<Bytes>,
    ) -> io::Result<()> {
        self.write_at(file, position, pieces).await
    }
    /// As `write_at`, and these bytes also survive power loss once it returns.
    async fn write_synced_at(
        &self,
        file: &Self::File,
        position: u64,
        pieces: Vec<Bytes>,
    ) -> io::Result<()>;
    /// Makes the file's content and size survive power loss.
    async fn sync(&self, file: &Self::File) -> io::Result<()>;
    /// Hints that the file will grow into this range. Its size stays; `truncate` takes the hint back.
    async fn reserve(&self, file: &Self::File, position: u64, len: u64);
    async fn truncate(&self, file: &Self::File, size_bytes: u64) -> io::Result<()>;

    /// Creates the folder and its missing parents. One that exists is no error.
    async fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// Lists a folder in name order, following links and leaving out names that are not UTF-8.
    async fn list_dir(&self, path: &Path) -> io::Result<Vec<DirEntry>>;
    async fn sync_dir(&self, path: &Path) -> io::Result<()>;
    /// Renames a file or a folder, replacing a file at `to`. After an error it has its old name.
    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    async fn remove_file(&self, path: &Path) -> io::Result<()>;
    /// Fails with `DirectoryNotEmpty` rather than remove anything inside.
    async fn remove_dir(&self, path: &Path) -> io::Result<()>;

    /// Lets the core's other work run. Long jobs call it between slices.
    async fn pause(&self);

    /// As `pause`, for background work in a task of its own: while the core has other work, this
    /// also rests for long enough to keep all such tasks to their share of its time.
    async fn pace(&self);
}
