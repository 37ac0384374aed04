//! One file: what a reader sees, what is on the platter, and the changes in between.

use std::sync::{Arc, Mutex};

use bytes::Bytes;

const SECTOR_BYTES: usize = 512;

pub(super) type SharedInode = Arc<Mutex<Inode>>;

#[derive(Default)]
pub(super) struct Inode {
    pub cached: Vec<u8>,
    durable: Vec<u8>,
    /// How far it has been given room, which may be beyond its end.
    pub reserved_bytes: u64,
    /// Oldest first, each with its version.
    unsynced: Vec<(u64, Change)>,
    /// Counts changes, so that a sync covers only those made before it began.
    pub version: u64,
    /// The id of the process that locked it, which may be dead by now.
    pub locked_by: Option<u64>,
}

enum Change {
    /// A `synced` write is listed only to keep its place behind earlier changes.
    Write {
        at: usize,
        bytes: Bytes,
        synced: bool,
    },
    Resize(usize),
}

impl Change {
    fn apply(&self, content: &mut Vec<u8>) {
        match self {
            Self::Write { at, bytes, .. } => overwrite(content, *at, bytes),
            Self::Resize(size) => resize(content, *size),
        }
    }
}

/// `Vec::resize` fills byte by byte in a debug build.
pub(super) fn resize(content: &mut Vec<u8>, size: usize) {
    match size.checked_sub(content.len()) {
        Some(growth) => content.extend_from_slice(&vec![0; growth]),
        None => content.truncate(size),
    }
}

fn overwrite(content: &mut Vec<u8>, at: usize, bytes: &[u8]) {
    if at > content.len() {
        resize(content, at);
    }
    let (inside, beyond) = bytes.split_at(bytes.len().min(content.len() - at));
    content[at..at + inside.len()].copy_from_slice(inside);
    content.extend_from_slice(beyond);
}

impl Inode {
    /// The part of the range that is inside the file.
    pub fn read(&self, position: u64, len: usize) -> &[u8] {
        let rest = self.cached.get(position as usize..).unwrap_or_default();
        &rest[..len.min(rest.len())]
    }

    pub fn write(&mut self, position: u64, bytes: Bytes, synced: bool) {
        if bytes.is_empty() {
            return;
        }
        let change = Change::Write { at: position as usize, bytes, synced };
        if synced && self.unsynced.is_empty() {
            change.apply(&mut self.cached);
            change.apply(&mut self.durable);
        } else {
            self.change(change);
        }
    }

    pub fn used_bytes(&self) -> u64 {
        self.reserved_bytes.max(self.cached.len() as u64)
    }

    pub fn truncate(&mut self, size: u64) {
        self.reserved_bytes = 0;
        if size != self.cached.len() as u64 {
            self.change(Change::Resize(size as usize));
        }
    }

    fn change(&mut self, change: Change) {
        change.apply(&mut self.cached);
        self.version += 1;
        self.unsynced.push((self.version, change));
    }

    /// Like Linux, a failed sync forgets that its pages were dirty: no later sync writes them.
    pub fn finish_sync(&mut self, version: u64, succeeded: bool) {
        let covered = self.unsynced.partition_point(|(made, _)| *made <= version);
        for (_, change) in self.unsynced.drain(..covered) {
            if succeeded || !matches!(change, Change::Write { synced: false, .. }) {
                change.apply(&mut self.durable);
            }
        }
    }

    /// Changes the file behind the back of whoever has it open, and durably.
    pub fn edit(&mut self, edit: impl FnOnce(&mut Vec<u8>)) {
        edit(&mut self.cached);
        self.durable.clone_from(&self.cached);
        self.unsynced.clear();
    }

    /// Keeps none, all or some of the unsynced sectors, and any size that the file has had.
    pub fn lose_power(&mut self, rng: &mut fastrand::Rng) {
        let keep_percent = [0, 100, 50, 90, 99][rng.usize(..5)];
        let mut safe_size = self.durable.len();
        for (_, change) in std::mem::take(&mut self.unsynced) {
            match &change {
                Change::Write { at, bytes, synced: true } => {
                    change.apply(&mut self.durable);
                    safe_size = safe_size.max(at + bytes.len());
                }
                Change::Write { at, bytes, synced: false } => {
                    let (mut at, mut rest) = (*at, &bytes[..]);
                    while !rest.is_empty() {
                        let len = rest.len().min(SECTOR_BYTES - at % SECTOR_BYTES);
                        if rng.u8(..100) < keep_percent {
                            overwrite(&mut self.durable, at, &rest[..len]);
                        }
                        (at, rest) = (at + len, &rest[len..]);
                    }
                }
                Change::Resize(size) if rng.u8(..100) < keep_percent => {
                    change.apply(&mut self.durable);
                    safe_size = safe_size.min(*size);
                }
                Change::Resize(_) => {}
            }
        }
        // The size reaches the disk apart from the data, so it may be ahead of it or behind.
        if self.cached.len() > safe_size && rng.bool() {
            resize(&mut self.durable, rng.usize(safe_size..=self.cached.len()));
        }
        self.cached.clone_from(&self.durable);
    }
}
