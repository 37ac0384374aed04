//! Files on the real engines. Data moves on the ring if there is one; all else uses the helpers.

use std::{
    fs::{self, OpenOptions},
    io::{self, ErrorKind, IoSlice},
    os::{fd::AsRawFd, unix::fs::OpenOptionsExt},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use corelane_storage::{DirEntry, OpenMode};
use rustix::io::{ReadWriteFlags, pwritev2, retry_on_intr};

use super::{Driver, Helpers, OsCore, checked, gather::Gather, gently};
use crate::platform::{Instant, Space};

/// The most that is copied from the page cache between two looks at the turn's clock.
const READ_STEP_BYTES: usize = 512 * 1024;

pub(in crate::platform) struct OpenFile {
    /// `None` only while it is dropped.
    file: Option<fs::File>,
    closer: Arc<Helpers>,
    /// When a read last missed the page cache, in nanoseconds. Zero if none has.
    missed_at: AtomicU64,
}

impl OpenFile {
    pub(super) fn fd(&self) -> &fs::File {
        self.file.as_ref().expect("a file is open until it is dropped")
    }

    /// Once a read has missed the page cache, read-ahead may be in flight.
    pub(super) fn last_miss(&self) -> Option<Instant> {
        Some(self.missed_at.load(Relaxed)).filter(|nanos| *nanos > 0).map(Instant::from_nanos)
    }

    /// Appends up to `len` bytes to `buffer`, which must have room for them.
    pub(super) fn read_into(
        &self,
        position: u64,
        buffer: &mut Vec<u8>,
        len: usize,
        flags: libc::c_int,
    ) -> io::Result<usize> {
        let start = buffer.spare_capacity_mut()[..len].as_mut_ptr().cast();
        let iovec = libc::iovec { iov_base: start, iov_len: len };
        let fd = self.fd().as_raw_fd();
        // SAFETY: the one vector is `len` bytes of the buffer's spare capacity.
        let count = checked(unsafe { libc::preadv2(fd, &iovec, 1, position as i64, flags) })?;
        // SAFETY: the kernel filled that many of them.
        unsafe { buffer.set_len(buffer.len() + count) };
        Ok(count)
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        let file = self.file.take();
        // If no helper can start, the job is dropped and the file closes here.
        _ = self.closer.run(Box::new(move || drop(file)));
    }
}

pub(in crate::platform) struct HeldLock {
    _file: fs::File,
}

/// The kernel reads an offset of -1 as "the file's cursor".
fn check_position(position: u64) -> io::Result<()> {
    i64::try_from(position).map(drop).map_err(|_| ErrorKind::InvalidInput.into())
}

fn open_file(path: &Path, mode: OpenMode) -> io::Result<fs::File> {
    let mut options = OpenOptions::new();
    options.read(true).write(true);
    options.create(mode != OpenMode::Existing).truncate(false);
    // Updating the access time can block a read. Only a file's owner may turn it off.
    let file = match options.clone().custom_flags(libc::O_NOATIME).open(path) {
        Err(error) if error.raw_os_error() == Some(libc::EPERM) => options.open(path),
        opened => opened,
    }?;
    // Not O_TRUNC: ext4 writes a file back on close once it was cut to nothing, even an empty one.
    if mode == OpenMode::Replace && file.metadata()?.len() > 0 {
        file.set_len(0)?;
    }
    Ok(file)
}

/// An open-file lock conflicts with Java's process locks, and also with a second try from here.
fn lock(path: &Path) -> io::Result<HeldLock> {
    let file = open_file(path, OpenMode::Create)?;
    // SAFETY: all zeroes is a valid `flock`: the whole file, from its start.
    let mut range: libc::flock = unsafe { std::mem::zeroed() };
    range.l_type = libc::F_WRLCK as _;
    // SAFETY: this command reads one `flock`, which outlives the call.
    match checked(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &range) } as isize) {
        Ok(_) => Ok(HeldLock { _file: file }),
        Err(error) if error.raw_os_error() == Some(libc::EACCES) => {
            Err(ErrorKind::WouldBlock.into())
        }
        Err(error) => Err(error),
    }
}

fn write_all(
    file: &OpenFile,
    mut position: u64,
    mut gather: Gather,
    synced: bool,
) -> io::Result<()> {
    let flags = if synced { ReadWriteFlags::DSYNC } else { ReadWriteFlags::empty() };
    while !gather.is_done() {
        let slices: Vec<_> = gather.bite().iter().map(|piece| IoSlice::new(piece)).collect();
        let written = retry_on_intr(|| pwritev2(file.fd(), &slices, position, flags))?;
        gather.advance(written)?;
        position += written as u64;
    }
    Ok(())
}

fn list(path: &Path) -> io::Result<Vec<DirEntry>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let Ok(name) = entry.file_name().into_string() else { continue };
        match fs::metadata(entry.path()) {
            Ok(found) if found.is_dir() => {
                entries.push(DirEntry { name, is_dir: true, size_bytes: 0 });
            }
            Ok(found) => entries.push(DirEntry { name, is_dir: false, size_bytes: found.len() }),
            // Removed since it was listed, or a link to nothing.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(entries)
}

impl OsCore {
    async fn off_core_at<T: Send + 'static>(
        &self,
        path: &Path,
        call: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let path = path.to_owned();
        self.off_core(move || call(&path)).await
    }

    pub async fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Arc<OpenFile>> {
        let closer = self.helpers.clone();
        self.off_core_at(path, move |path| {
            let file = Some(open_file(path, mode)?);
            Ok(Arc::new(OpenFile { file, closer, missed_at: AtomicU64::new(0) }))
        })
        .await
    }

    pub async fn lock_file(&self, path: &Path) -> io::Result<Arc<HeldLock>> {
        self.off_core_at(path, lock).await.map(Arc::new)
    }

    /// An open file's inode is in memory, so this does not block.
    pub fn size(&self, file: &Arc<OpenFile>) -> io::Result<u64> {
        Ok(rustix::fs::fstat(file.fd())?.st_size as u64)
    }

    pub async fn read_at(
        &self,
        file: &Arc<OpenFile>,
        position: u64,
        mut len: usize,
    ) -> io::Result<Bytes> {
        check_position(position)?;
        if len > READ_STEP_BYTES {
            // A length read from a damaged file must not size the buffer.
            len = (len as u64).min(self.size(file)?.saturating_sub(position)) as usize;
        }
        let mut buffer = Vec::with_capacity(len);
        while buffer.len() < len {
            self.yield_if_turn_is_over().await;
            let filled = buffer.len();
            let (at, step) = (position + filled as u64, READ_STEP_BYTES.min(len - filled));
            match file.read_into(at, &mut buffer, step, libc::RWF_NOWAIT) {
                Ok(1..) => continue,
                // Some kernels report a cache miss as the end of the file.
                Ok(0) if at >= self.size(file)? => break,
                _ => file.missed_at.store((self.now() - Instant::ZERO).as_nanos() as u64, Relaxed),
            }
            buffer = self.read_cold(file, at, buffer, step).await?;
            if buffer.len() == filled {
                break;
            }
        }
        Ok(buffer.into())
    }

    async fn read_cold(
        &self,
        file: &Arc<OpenFile>,
        position: u64,
        mut buffer: Vec<u8>,
        len: usize,
    ) -> io::Result<Vec<u8>> {
        if let Driver::Ring(ring) = &self.driver {
            return ring.read(file, position, buffer, len).await;
        }
        let file = file.clone();
        self.off_core(move || file.read_into(position, &mut buffer, len, 0).map(|_| buffer)).await
    }

    pub async fn write_at(
        &self,
        file: &Arc<OpenFile>,
        position: u64,
        pieces: Vec<Bytes>,
        synced: bool,
    ) -> io::Result<()> {
        check_position(position)?;
        let gather = Gather::new(pieces);
        if let Driver::Ring(ring) = &self.driver {
            return ring.write(file, position, gather, synced).await;
        }
        let file = file.clone();
        self.off_core(move || write_all(&file, position, gather, synced)).await
    }

    pub async fn write_promptly_at(
        &self,
        file: &Arc<OpenFile>,
        position: u64,
        pieces: Vec<Bytes>,
    ) -> io::Result<()> {
        let began = self.read_clock();
        if !self.inline_writes.allows(pieces.iter().map(Bytes::len).sum(), began) {
            return self.write_at(file, position, pieces, false).await;
        }
        check_position(position)?;
        let written = write_all(file, position, Gather::new(pieces), false);
        self.inline_writes.note(began, self.read_clock());
        written
    }

    pub async fn sync(&self, file: &Arc<OpenFile>) -> io::Result<()> {
        if self.is_in_background() {
            let file = file.clone();
            let prepare = move || {
                gently::write_back(file.fd());
                Ok(())
            };
            _ = self.off_core(prepare).await;
        }
        let _permit = self.syncs.acquire(1).await;
        if let Driver::Ring(ring) = &self.driver {
            return ring.sync(file).await;
        }
        let file = file.clone();
        self.off_core(move || file.fd().sync_data()).await
    }

    pub async fn reserve(&self, file: &Arc<OpenFile>, position: u64, len: u64) {
        let (file, keep_size) = (file.clone(), rustix::fs::FallocateFlags::KEEP_SIZE);
        // Where it fails, the writes find their blocks as usual, or report what is wrong.
        _ = self
            .off_core(move || Ok(rustix::fs::fallocate(file.fd(), keep_size, position, len)?))
            .await;
    }

    pub async fn truncate(&self, file: &Arc<OpenFile>, size_bytes: u64) -> io::Result<()> {
        let file = file.clone();
        self.off_core(move || file.fd().set_len(size_bytes)).await
    }

    pub async fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.off_core_at(path, |path| fs::create_dir_all(path)).await
    }

    pub async fn list_dir(&self, path: &Path) -> io::Result<Vec<DirEntry>> {
        self.off_core_at(path, list).await
    }

    pub async fn space(&self, path: &Path) -> io::Result<Space> {
        let found = self.off_core_at(path, |path| Ok(rustix::fs::statvfs(path)?)).await?;
        let bytes = |blocks: u64| blocks.saturating_mul(found.f_frsize);
        Ok(Space { free_bytes: bytes(found.f_bavail), total_bytes: bytes(found.f_blocks) })
    }

    pub async fn sync_dir(&self, path: &Path) -> io::Result<()> {
        // The parent of a bare relative name is the empty path.
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        let _permit = self.syncs.acquire(1).await;
        self.off_core_at(path, |path| fs::File::open(path)?.sync_all()).await
    }

    pub async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.evict_if_in_background(to).await;
        let to = to.to_owned();
        self.off_core_at(from, move |from| fs::rename(from, to)).await
    }

    pub async fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.evict_if_in_background(path).await;
        self.off_core_at(path, |path| fs::remove_file(path)).await
    }

    fn is_in_background(&self) -> bool {
        self.scheduler.tasks.meter.is_running_background()
    }

    async fn evict_if_in_background(&self, path: &Path) {
        if self.is_in_background() {
            let evict = |path: &Path| {
                gently::evict(path);
                Ok(())
            };
            _ = self.off_core_at(path, evict).await;
        }
    }

    pub async fn remove_dir(&self, path: &Path) -> io::Result<()> {
        self.off_core_at(path, |path| fs::remove_dir(path)).await
    }
}
