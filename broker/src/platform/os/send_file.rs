//! Zero-copy sends. `sendfile` blocks on pages that are not cached, so each range is checked first.

use std::{
    io::{self, ErrorKind},
    os::fd::AsRawFd,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use rustix::io::Errno;

use super::{Interest, OpenFile, OpenSocket, OsCore};

/// The most that one call sends, which bounds how long it holds the core.
const STEP_BYTES: u64 = 256 * 1024;
/// A step that comes from disk also pays for read-ahead, and its reader is in no hurry.
const COLD_STEP_BYTES: u64 = 64 * 1024;
/// Then the reader has caught up, and those at the file's end get full steps again.
const COLD_FOR: Duration = Duration::from_secs(2);
/// After a longer wait for the peer, pages that were cached may have been evicted.
const WARM_FOR: Duration = Duration::from_millis(100);
/// The same on every architecture. Linux has it from 6.5.
const SYS_CACHESTAT: libc::c_long = 451;

static HAS_CACHESTAT: AtomicBool = AtomicBool::new(true);

/// False also where the kernel cannot tell.
fn is_cached(file: &OpenFile, start: u64, end: u64) -> bool {
    if !HAS_CACHESTAT.load(Relaxed) {
        return false;
    }
    let range = [start, end - start];
    let mut counts = [0u64; 5];
    // SAFETY: the arrays have the layouts of `cachestat_range` and `cachestat`, and outlive the call.
    if unsafe { libc::syscall(SYS_CACHESTAT, file.fd().as_raw_fd(), &range, &mut counts, 0) } != 0 {
        if matches!(io::Error::last_os_error().raw_os_error(), Some(libc::ENOSYS | libc::EPERM)) {
            HAS_CACHESTAT.store(false, Relaxed);
        }
        return false;
    }
    let page_bytes = rustix::param::page_size() as u64;
    let all_present = counts[0] >= end.div_ceil(page_bytes) - start / page_bytes;
    // Pages that read-ahead is still filling count as present, so try the last one.
    let last_is_filled = || {
        matches!(file.read_into(end - 1, &mut Vec::with_capacity(1), 1, libc::RWF_NOWAIT), Ok(1))
    };
    all_present && (file.last_miss().is_none() || last_is_filled())
}

impl OsCore {
    pub async fn send_file(
        &self,
        socket: &Arc<OpenSocket>,
        file: &Arc<OpenFile>,
        mut position: u64,
        len: usize,
    ) -> io::Result<()> {
        let end = position.checked_add(len as u64).ok_or(ErrorKind::InvalidInput)?;
        let mut warm_end = position;
        while position < end {
            let is_cold = file.last_miss().is_some_and(|miss| self.now() < miss + COLD_FOR);
            if position >= warm_end {
                let step = if is_cold { COLD_STEP_BYTES } else { STEP_BYTES };
                warm_end = end.min(position.saturating_add(step));
                if !is_cached(file, position, warm_end) {
                    // A read waits off the core for whatever is cold, and leaves it cached.
                    self.read_at(file, position, (warm_end - position) as usize).await?;
                }
            }
            let step = (warm_end - position) as usize;
            match rustix::fs::sendfile(&socket.fd, file.fd(), Some(&mut position), step) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(_) if is_cold => self.scheduler.visited.notified().await,
                Ok(_) | Err(Errno::INTR) => self.yield_if_turn_is_over().await,
                Err(Errno::AGAIN) => {
                    let blocked_at = self.now();
                    self.until_ready(socket, Interest::Write).await?;
                    if self.now() > blocked_at + WARM_FOR {
                        warm_end = position;
                    }
                }
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }
}
