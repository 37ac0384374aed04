//! The files that one core keeps open, up to a limit.

use std::{cell::RefCell, io, path::Path};

use corelane_protocol::Offset;
use rustc_hash::FxHashMap;

use crate::{Disk, OpenMode, PartitionId, names::FileKind};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct FileKey {
    pub(crate) partition: PartitionId,
    pub(crate) base_offset: Offset,
    pub(crate) kind: FileKind,
}

pub struct FileCache<D: Disk> {
    pub(crate) disk: D,
    limit: usize,
    inner: RefCell<Inner<D::File>>,
}

struct Inner<File> {
    /// Each file with the number of its last use.
    open: FxHashMap<FileKey, (File, u64)>,
    uses: u64,
    uses_at_last_sweep: u64,
    forgotten: u64,
}

impl<D: Disk> FileCache<D> {
    pub fn new(disk: D, limit: usize) -> Self {
        let inner =
            Inner { open: FxHashMap::default(), uses: 0, uses_at_last_sweep: 0, forgotten: 0 };
        Self { disk, limit: limit.max(1), inner: RefCell::new(inner) }
    }

    pub(crate) async fn get(
        &self,
        dir: &Path,
        key: FileKey,
        mode: OpenMode,
    ) -> io::Result<D::File> {
        let forgotten = {
            let inner = &mut *self.inner.borrow_mut();
            inner.uses += 1;
            if let Some((file, last_use)) = inner.open.get_mut(&key) {
                *last_use = inner.uses;
                return Ok(file.clone());
            }
            inner.forgotten
        };
        let file = self.disk.open(&dir.join(key.kind.file_name(key.base_offset)), mode).await?;
        let inner = &mut *self.inner.borrow_mut();
        // A file that was removed or replaced while it was being opened must not be kept.
        if inner.forgotten == forgotten {
            if inner.open.len() >= self.limit {
                inner.close_least_recent_quarter();
            }
            inner.uses += 1;
            inner.open.insert(key, (file.clone(), inner.uses));
        }
        Ok(file)
    }

    /// Call after removing or replacing a file.
    pub(crate) fn forget(&self, key: FileKey) {
        let mut inner = self.inner.borrow_mut();
        inner.forgotten += 1;
        inner.open.remove(&key);
    }

    /// Closes the files that were not used since the previous call.
    pub fn close_idle(&self) {
        let inner = &mut *self.inner.borrow_mut();
        let idle_through = std::mem::replace(&mut inner.uses_at_last_sweep, inner.uses);
        inner.open.retain(|_, (_, last_use)| *last_use > idle_through);
    }
}

impl<File> Inner<File> {
    fn close_least_recent_quarter(&mut self) {
        let mut uses: Vec<u64> = self.open.values().map(|(_, last_use)| *last_use).collect();
        let (_, &mut newest_closed, _) = uses.select_nth_unstable(self.open.len() / 4);
        self.open.retain(|_, (_, last_use)| *last_use > newest_closed);
    }
}
