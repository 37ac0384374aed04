//! The one seam to the outside: disk, network, clock, tasks, randomness and cross-core queues.
//!
//! Each core has one [`Io`]. Behind it is either the operating system (through io_uring or epoll)
//! or the simulator. Tasks, timers and mailboxes are the same code under all three.

mod handles;
mod io;
mod mailbox;
mod meter;
mod os;
mod prefetch;
mod scheduler;
#[cfg(any(test, feature = "sim"))]
pub mod sim;
pub mod sync;
mod tasks;
#[cfg(test)]
mod tests;
mod time;

pub use handles::{File, FileLock, Listener, Socket};
pub use io::Io;
pub use mailbox::{Receiver, Reply, ReplyTo, Sender};
pub use meter::CoreLoad;
pub(crate) use os::has_shutdown_signal_come;
pub use os::{CpuPlace, FolderFacts, HostCpus, HostFacts, available_cpus, run_main_core};
pub use prefetch::prefetch;
pub use time::{Instant, Sleep};

/// The size of a core's submission queue, unless it is given one.
const DEFAULT_RING_ENTRIES: u32 = 256;

/// The size of a file system, and how much of it this user can still fill.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space {
    pub free_bytes: u64,
    pub total_bytes: u64,
}

/// How a core talks to the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EngineKind {
    Uring,
    Epoll,
}

/// The engine that the user asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EngineChoice {
    /// io_uring where the host allows it, else epoll.
    #[default]
    Auto,
    Uring,
    Epoll,
}

/// A core's thread name, and the CPU that it and its workers are held to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CoreSpec {
    pub name: String,
    pub cpu: Option<usize>,
}
