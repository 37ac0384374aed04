//! A disk that never waits and never fails. The simulator's has faults, and is far slower.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    io::{self, ErrorKind::NotFound},
    path::{Path, PathBuf},
    rc::Rc,
};

use bytes::Bytes;
use corelane_storage::{DirEntry, Disk, OpenMode};

/// Beyond any file that an input can describe truthfully.
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_READS: u32 = 100_000;

/// Folders are implied by the paths of their files.
#[derive(Clone, Default)]
pub struct MemoryDisk(Rc<RefCell<State>>);

#[derive(Default)]
struct State {
    names: BTreeMap<PathBuf, usize>,
    contents: Vec<Vec<u8>>,
    reads: u32,
}

impl MemoryDisk {
    pub fn put(&self, path: &Path, content: Vec<u8>) -> usize {
        let State { names, contents, .. } = &mut *self.0.borrow_mut();
        names.insert(path.to_owned(), contents.len());
        contents.push(content);
        contents.len() - 1
    }

    pub fn files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let State { names, contents, .. } = &*self.0.borrow();
        names.iter().map(|(path, file)| (path.clone(), contents[*file].clone())).collect()
    }

    fn with<R>(&self, file: usize, f: impl FnOnce(&mut Vec<u8>) -> R) -> io::Result<R> {
        Ok(f(&mut self.0.borrow_mut().contents[file]))
    }
}

impl Disk for MemoryDisk {
    type File = usize;

    async fn open(&self, path: &Path, mode: OpenMode) -> io::Result<usize> {
        let known = self.0.borrow().names.get(path).copied();
        match (known, mode) {
            (None, OpenMode::Existing) => Err(NotFound.into()),
            (None, _) => Ok(self.put(path, Vec::new())),
            (Some(file), OpenMode::Replace) => self.with(file, Vec::clear).map(|()| file),
            (Some(file), _) => Ok(file),
        }
    }

    async fn size(&self, file: &usize) -> io::Result<u64> {
        self.with(*file, |content| content.len() as u64)
    }

    async fn read_at(&self, file: &usize, position: u64, len: usize) -> io::Result<Bytes> {
        assert!(len as u64 <= MAX_FILE_BYTES, "a real disk would allocate all {len} bytes");
        self.0.borrow_mut().reads += 1;
        assert!(self.0.borrow().reads < MAX_READS, "the reading never ends");
        self.with(*file, |content| {
            let rest = content.get(position as usize..).unwrap_or_default();
            Bytes::copy_from_slice(&rest[..len.min(rest.len())])
        })
    }

    async fn write_at(&self, file: &usize, position: u64, pieces: Vec<Bytes>) -> io::Result<()> {
        assert!(position <= MAX_FILE_BYTES, "a write at byte {position} leaves a hole");
        let (start, bytes) = (position as usize, pieces.concat());
        self.with(*file, |content| {
            content.resize(content.len().max(start + bytes.len()), 0);
            content[start..start + bytes.len()].copy_from_slice(&bytes);
        })
    }

    async fn write_synced_at(&self, file: &usize, at: u64, pieces: Vec<Bytes>) -> io::Result<()> {
        self.write_at(file, at, pieces).await
    }

    async fn sync(&self, _: &usize) -> io::Result<()> {
        Ok(())
    }

    async fn reserve(&self, _: &usize, _: u64, _: u64) {}

    async fn truncate(&self, file: &usize, size_bytes: u64) -> io::Result<()> {
        self.with(*file, |content| content.truncate(size_bytes as usize))
    }

    async fn create_dir(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    async fn list_dir(&self, dir: &Path) -> io::Result<Vec<DirEntry>> {
        let State { names, contents, .. } = &*self.0.borrow();
        let inside = names.iter().filter(|(path, _)| path.parent() == Some(dir));
        let entries = inside.map(|(path, file)| DirEntry {
            name: path.file_name().unwrap_or_default().to_string_lossy().into(),
            is_dir: false,
            size_bytes: contents[*file].len() as u64,
        });
        Ok(entries.collect())
    }

    async fn sync_dir(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let names = &mut self.0.borrow_mut().names;
        let file = names.remove(from).ok_or(NotFound)?;
        names.insert(to.to_owned(), file);
        Ok(())
    }

    async fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.0.borrow_mut().names.remove(path).map(drop).ok_or(NotFound.into())
    }

    async fn remove_dir(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    async fn pause(&self) {}

    async fn pace(&self) {}
}
