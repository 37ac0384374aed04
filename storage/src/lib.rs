//! A partition's log on disk: segments, indexes, the journal and recovery.

mod disk;
mod small_file;

pub use disk::{DirEntry, Disk, OpenMode};
pub use small_file::{UNFINISHED_SUFFIX, read_whole, replace_whole};
