//! File operations on a simulated core. Each takes effect at some point while it is in flight.

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;
use corelane_protocol::crc32c;
use corelane_storage::{DirEntry, OpenMode};

use super::{
    DiskFault::{self, Full, Hang, Read, RenameReply, Sync, Write},
    SimCore,
    folders::{Folders, Node},
    inode::SharedInode,
    latency, lock, mix,
};
use crate::platform::{Sleep, Space};

const CACHE_LATENCY_US: u64 = 10;
const SYNC_LATENCY_US: u64 = 400;
const HANG_POLL_US: u64 = 100_000;

pub(in crate::platform) struct OpenFile {
    pub(super) inode: SharedInode,
    /// The name that it was opened by, which faults are matched against.
    pub(super) path: PathBuf,
}

pub(in crate::platform) struct HeldLock {
    inode: SharedInode,
    process: u64,
}

impl Drop for HeldLock {
    fn drop(&mut self) {
        lock(&self.inode).locked_by.take_if(|holder| *holder == self.process);
    }
}

/// A write that the kernel has been given, so that it happens even if its future is dropped.
struct WriteInFlight<'a> {
    core: &'a SimCore,
    file: &'a OpenFile,
    position: u64,
    bytes: Bytes,
}

impl WriteInFlight<'_> {
    fn land(&mut self, synced: bool) -> io::Result<()> {
        let core = self.core;
        let mut bytes = std::mem::take(&mut self.bytes);
        let mut outcome = core.machine.disk.check(&[Write, Full], &self.file.path);
        if outcome.is_err() || core.process.ended.get() {
            bytes.truncate(core.world.rng.borrow_mut().usize(..=bytes.len()));
        }
        let room = core.room_for(self.file).saturating_sub(self.position);
        if outcome.is_ok() && bytes.len() as u64 > room {
            bytes.truncate(room as usize);
            outcome = Err(io::Error::from_raw_os_error(libc::ENOSPC));
        }
        core.world.record("write", mix(self.position, crc32c(&bytes).into()));
        lock(&self.file.inode).write(self.position, bytes, synced && outcome.is_ok());
        outcome
    }
}

impl Drop for WriteInFlight<'_> {
    fn drop(&mut self) {
        if !self.bytes.is_empty() {
            _ = self.land(false);
        }
    }
}

impl SimCore {
    pub(super) fn disk_delay(&self) -> Sleep {
        self.delay(CACHE_LATENCY_US)
    }

    fn delay(&self, typical_us: u64) -> Sleep {
        let delay = latency(&mut self.world.rng.borrow_mut(), typical_us);
        Sleep::new(&self.scheduler, self.now() + delay + self.machine.disk.extra_latency.get() / 2)
    }

    /// The wait before a call takes effect.
    async fn reach_disk(&self, path: &Path, is_sync: bool) {
        self.delay(if is_sync { SYNC_LATENCY_US } else { CACHE_LATENCY_US }).await;
        while self.machine.disk.check(&[Hang], path).is_err() {
            self.delay(HANG_POLL_US).await;
        }
    }

    /// Waits on both sides of `effect`, so that a crash can find it done but not yet reported.
    async fn operate<T>(
        &self,
        name: &str,
        path: &Path,
        faults: &[DiskFault],
        effect: impl FnOnce(&mut Folders) -> io::Result<T>,
    ) -> io::Result<T> {
        self.reach_disk(path, faults.contains(&Sync)).await;
        let disk = &self.machine.disk;
        let outcome =
            disk.check(faults, path).and_then(|()| effect(&mut disk.folders.borrow_mut()));
        self.world.record(name, crc32c(path.as_os_str().as_encoded_bytes()).into());
        self.disk_delay().await;
        outcome
    }

    pub async fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Arc<OpenFile>> {
        self.operate("open", path, &[], |folders| {
            let create = mode != OpenMode::Existing;
            if create && !folders.exists(path) {
                self.machine.disk.check(&[Write, Full], path)?;
            }
            let inode = folders.file(path, create)?;
            if mode == OpenMode::Replace {
                lock(&inode).truncate(0);
            }
            Ok(Arc::new(OpenFile { inode, path: path.to_owned() }))
        })
        .await
    }

    pub async fn lock_file(&self, path: &Path) -> io::Result<Arc<HeldLock>> {
        let inode = self.open(path, OpenMode::Create).await?.inode.clone();
        // A host runs one process at a time, so any other holder is dead.
        let process = self.process.id;
        if lock(&inode).locked_by.replace(process) == Some(process) {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(Arc::new(HeldLock { inode, process }))
    }

    pub fn size(&self, file: &Arc<OpenFile>) -> io::Result<u64> {
        Ok(lock(&file.inode).cached.len() as u64)
    }

    pub async fn read_at(
        &self,
        file: &Arc<OpenFile>,
        position: u64,
        len: usize,
    ) -> io::Result<Bytes> {
        let read = |_: &mut _| Ok(Bytes::copy_from_slice(lock(&file.inode).read(position, len)));
        self.operate("read", &file.path, &[Read], read).await
    }

    pub async fn write_at(
        &self,
        file: &Arc<OpenFile>,
        position: u64,
        pieces: Vec<Bytes>,
        synced: bool,
    ) -> io::Result<()> {
        let mut write = WriteInFlight { core: self, file, position, bytes: pieces.concat().into() };
        self.reach_disk(&file.path, synced).await;
        let synced = synced.then(|| self.machine.disk.check(&[Sync], &file.path));
        let written = write.land(matches!(synced, Some(Ok(()))));
        self.disk_delay().await;
        written.and(synced.unwrap_or(Ok(())))
    }

    /// As on a real core, it may end before any other task has run.
    pub async fn write_promptly_at(
        &self,
        file: &Arc<OpenFile>,
        position: u64,
        pieces: Vec<Bytes>,
    ) -> io::Result<()> {
        let disk = &self.machine.disk;
        let is_quick =
            disk.extra_latency.get().is_zero() && disk.check(&[Hang], &file.path).is_ok();
        if !(self.writes_inline.get() && is_quick && self.world.rng.borrow_mut().bool()) {
            return self.write_at(file, position, pieces, false).await;
        }
        WriteInFlight { core: self, file, position, bytes: pieces.concat().into() }.land(false)
    }

    pub async fn sync(&self, file: &Arc<OpenFile>) -> io::Result<()> {
        let version = lock(&file.inode).version;
        self.reach_disk(&file.path, true).await;
        let outcome = self.machine.disk.check(&[Sync], &file.path);
        lock(&file.inode).finish_sync(version, outcome.is_ok());
        self.world.record("sync", version);
        self.disk_delay().await;
        outcome
    }

    /// The size that `file` can grow to.
    fn room_for(&self, file: &OpenFile) -> u64 {
        let free_bytes = self.machine.disk.space(&file.path).free_bytes;
        free_bytes + lock(&file.inode).used_bytes()
    }

    pub async fn reserve(&self, file: &Arc<OpenFile>, position: u64, len: u64) {
        let (end, mut inode) = (self.room_for(file).min(position + len), lock(&file.inode));
        inode.reserved_bytes = inode.reserved_bytes.max(end);
    }

    pub async fn space(&self, path: &Path) -> io::Result<Space> {
        self.disk_delay().await;
        Ok(self.machine.disk.space(path))
    }

    pub async fn truncate(&self, file: &Arc<OpenFile>, size_bytes: u64) -> io::Result<()> {
        self.operate("truncate", &file.path, &[Write], |_| {
            lock(&file.inode).truncate(size_bytes);
            Ok(())
        })
        .await
    }

    pub async fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.operate("create folder", path, &[], |folders| {
            if !folders.exists(path) {
                self.machine.disk.check(&[Write, Full], path)?;
            }
            folders.create_dir(path)
        })
        .await
    }

    pub async fn list_dir(&self, path: &Path) -> io::Result<Vec<DirEntry>> {
        let entry = |(name, node): (&str, &Node)| match node {
            Node::Folder(_) => DirEntry { name: name.to_owned(), is_dir: true, size_bytes: 0 },
            Node::File(inode) => {
                let size_bytes = lock(inode).cached.len() as u64;
                DirEntry { name: name.to_owned(), is_dir: false, size_bytes }
            }
        };
        self.operate("list", path, &[Read], |folders| Ok(folders.list(path)?.map(entry).collect()))
            .await
    }

    pub async fn sync_dir(&self, path: &Path) -> io::Result<()> {
        self.operate("sync folder", path, &[Sync], |folders| folders.sync_dir(path)).await
    }

    pub async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.operate("rename", to, &[Write], |folders| folders.rename(from, to)).await?;
        self.machine.disk.check(&[RenameReply], to)
    }

    pub async fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.operate("remove file", path, &[Write], |folders| folders.remove_file(path)).await
    }

    pub async fn remove_dir(&self, path: &Path) -> io::Result<()> {
        self.operate("remove folder", path, &[Write], |folders| folders.remove_dir(path)).await
    }
}
