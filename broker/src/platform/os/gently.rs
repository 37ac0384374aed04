//! Page-cache work for background tasks, in steps.
//!
//! Writing back or dropping a segment's pages in one call keeps the CPU in the kernel for a
//! millisecond for every few MiB, and a core that shares that CPU waits as long. All of this only
//! prepares the call that does the real work, so errors are left for that call to find.

use std::{
    fs::File,
    num::NonZeroU64,
    os::fd::AsRawFd,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use rustix::fs::{Advice, fadvise};

const FIRST_STEP_BYTES: u64 = 256 << 10;
const LARGEST_STEP_BYTES: u64 = 16 << 20;
/// Waiting longer for the CPU shows that the core is saturated. Larger steps then keep up with it.
const CROWDED: Duration = Duration::from_millis(1);

/// Starts the writes that a sync would.
pub(super) fn write_back(file: &File) {
    in_steps(file, |position, len| {
        let (fd, only_start) = (file.as_raw_fd(), libc::SYNC_FILE_RANGE_WRITE);
        // SAFETY: the call takes no pointer. Without a flag to wait, it consumes no write error.
        unsafe { libc::sync_file_range(fd, position as _, len as _, only_start) };
    });
}

/// Drops the pages of a file that is about to be removed or replaced.
pub(super) fn evict(path: &Path) {
    let Ok(file) = File::open(path) else { return };
    in_steps(&file, |position, len| {
        _ = fadvise(&file, position, NonZeroU64::new(len), Advice::DontNeed);
    });
}

fn in_steps(file: &File, step: impl Fn(u64, u64)) {
    let size = file.metadata().map_or(0, |found| found.len());
    let (mut position, mut len) = (0, FIRST_STEP_BYTES);
    while position + len < size {
        step(position, len);
        position += len;
        let before = Instant::now();
        thread::yield_now();
        len = match before.elapsed() > CROWDED {
            true => (len * 2).min(LARGEST_STEP_BYTES),
            false => (len / 2).max(FIRST_STEP_BYTES),
        };
    }
}
