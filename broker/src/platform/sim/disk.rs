//! A host's disk as a test sees it: faults, and direct access to files.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    folders::{Folders, Node},
    lock,
};
use crate::platform::Space;

const UNLIMITED: Space = Space { free_bytes: 1 << 39, total_bytes: 1 << 40 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiskFault {
    /// Reads and `send_file` fail with EIO.
    Read,
    /// Writes fail with EIO after any part of them, and so does whatever else changes the disk.
    Write,
    /// Syncs and synced writes fail with EIO. No later sync saves what a failed one covered.
    Sync,
    /// Writes and new names fail with ENOSPC. Removing and cutting still work.
    Full,
    /// Renames take effect, and then report EIO.
    RenameReply,
    /// Calls do not return.
    Hang,
}

/// Direct changes take no time, ignore faults and are durable. They panic on a wrong path.
#[derive(Default)]
pub struct SimDisk {
    pub(super) folders: RefCell<Folders>,
    pub(super) extra_latency: Cell<Duration>,
    faults: RefCell<Vec<(DiskFault, String)>>,
    capacities: RefCell<BTreeMap<PathBuf, u64>>,
}

#[track_caller]
fn expect_at<T>(path: &Path, outcome: io::Result<T>) -> T {
    match outcome {
        Ok(value) => value,
        Err(error) => panic!("{}: {error}", path.display()),
    }
}

impl SimDisk {
    /// From now until `heal`, fails on every path that contains `path_part`.
    pub fn fail(&self, fault: DiskFault, path_part: &str) {
        self.faults.borrow_mut().push((fault, path_part.to_owned()));
    }

    /// Makes `folder` a file system of this size. Writes that do not fit fail with ENOSPC.
    pub fn set_capacity(&self, folder: impl Into<PathBuf>, bytes: u64) {
        self.capacities.borrow_mut().insert(folder.into(), bytes);
    }

    /// That of the file system which holds `path`.
    pub fn space(&self, path: impl AsRef<Path>) -> Space {
        let (capacities, path) = (self.capacities.borrow(), path.as_ref());
        let found = capacities.iter().find(|(folder, _)| path.starts_with(folder));
        let space = found.map_or(UNLIMITED, |(folder, &total_bytes)| Space {
            free_bytes: total_bytes.saturating_sub(self.folders.borrow().used_bytes(folder)),
            total_bytes,
        });
        self.check(&[DiskFault::Full], path).map_or(Space { free_bytes: 0, ..space }, |()| space)
    }

    /// Adds `latency` to every operation, until `heal`.
    pub fn slow_down(&self, latency: Duration) {
        self.extra_latency.set(latency);
    }

    pub fn heal(&self) {
        self.faults.take();
        self.extra_latency.take();
    }

    /// Replaces the disk with an empty one.
    pub fn wipe(&self) {
        self.folders.take();
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.folders.borrow().exists(path.as_ref())
    }

    /// Every file at any depth under `folder`, in name order.
    pub fn files(&self, folder: impl AsRef<Path>) -> Vec<PathBuf> {
        let (folders, folder) = (self.folders.borrow(), folder.as_ref());
        let children = expect_at(folder, folders.list(folder));
        let files = children.flat_map(|(name, node)| match node {
            Node::Folder(_) => self.files(folder.join(name)),
            Node::File(_) => vec![folder.join(name)],
        });
        files.collect()
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> Vec<u8> {
        let path = path.as_ref();
        let inode = expect_at(path, self.folders.borrow_mut().file(path, false));
        lock(&inode).cached.clone()
    }

    #[track_caller]
    pub fn create_dir(&self, path: impl AsRef<Path>) {
        let (mut folders, path) = (self.folders.borrow_mut(), path.as_ref());
        expect_at(path, folders.create_dir(path).and_then(|()| folders.sync_path(path)));
    }

    /// Creates or replaces a file, and creates the folders above it.
    #[track_caller]
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = path.as_ref();
        self.create_dir(path.parent().unwrap_or(path));
        expect_at(path, self.folders.borrow_mut().file(path, true));
        self.edit(path, |old| *old = content.as_ref().to_vec());
    }

    /// Changes a file in place, as in `edit(path, |bytes| bytes[70] ^= 1)` or to cut its tail.
    #[track_caller]
    pub fn edit(&self, path: impl AsRef<Path>, edit: impl FnOnce(&mut Vec<u8>)) {
        let path = path.as_ref();
        let inode = expect_at(path, self.folders.borrow_mut().file(path, false));
        expect_at(path, self.folders.borrow_mut().sync_path(path));
        lock(&inode).edit(edit);
    }

    /// Removes a file, or a folder with all that is in it.
    #[track_caller]
    pub fn remove(&self, path: impl AsRef<Path>) {
        let (mut folders, path) = (self.folders.borrow_mut(), path.as_ref());
        expect_at(path, folders.remove_tree(path).and_then(|()| folders.sync_path(path)));
    }

    pub(super) fn lose_power(&self, rng: &mut fastrand::Rng) {
        self.folders.borrow_mut().lose_power(rng);
    }

    /// Fails if one of the `possible` faults is set for `path`.
    pub(super) fn check(&self, possible: &[DiskFault], path: &Path) -> io::Result<()> {
        let faults = self.faults.borrow();
        let hit = faults.iter().find(|(fault, path_part)| {
            possible.contains(fault) && path.to_string_lossy().contains(path_part.as_str())
        });
        match hit {
            None => Ok(()),
            Some((DiskFault::Full, _)) => Err(io::Error::from_raw_os_error(libc::ENOSPC)),
            Some(_) => Err(io::Error::from_raw_os_error(libc::EIO)),
        }
    }
}
