//! A journal takes the batches of many partitions in one write, and in one sync where they need it.
//!
//! A batch in the journal can be acknowledged while its segment write waits for more to gather.
//! Entries name their partition and offset, so files can be replayed in any order by any core.

mod file;
mod frame;

pub use self::{
    file::{Durability, JournalFile, list, read_all, remove, remove_all},
    frame::{Entry, Frame},
};
