//! A partition's log on disk: segments, indexes, the journal and recovery.
//!
//! `state` decides, without I/O. `log` carries those decisions out through a [`Disk`].
//! `docs/storage.md` describes the formats and the order of writes that makes them crash-safe.

mod disk;
mod error;
mod file_cache;
pub mod folder;
pub mod journal;
mod lane;
mod log;
mod names;
pub mod roster;
mod scan;
mod small_file;
mod state;
mod stored;
pub mod verify;

pub use disk::{DirEntry, Disk, OpenMode};
pub use error::StorageError;
pub use file_cache::FileCache;
pub use log::{
    Compacted, DetachedLog, FileRange, FolderCopy, LastStop, Log, ReadLimit, Slice, TimedOffset,
};
pub use names::PartitionId;
pub use small_file::{UNFINISHED_SUFFIX, read_whole, replace_whole};
pub use state::{
    LogSettings, LogState, MAX_PRODUCERS, ProducerSummary, SequenceCheck,
    compaction::{CompactionMarks, CompactionRules},
    transactions::{Aborted, OpenTransaction},
};
