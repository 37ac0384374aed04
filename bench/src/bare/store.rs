//! One file for each partition, and where each of its batches starts.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use corelane_protocol::batch::BatchHeader;

pub struct Extent {
    pub file: Rc<File>,
    pub range: Range<u64>,
}

/// The start of a batch, or the end of the log.
#[derive(Clone, Copy, Default)]
struct Boundary {
    offset: i64,
    position: u64,
}

pub struct Log {
    file: Rc<File>,
    /// Never empty: the last is the end.
    boundaries: Vec<Boundary>,
    is_unsynced: bool,
}

impl Log {
    fn end(&self) -> Boundary {
        self.boundaries[self.boundaries.len() - 1]
    }

    pub fn end_offset(&self) -> i64 {
        self.end().offset
    }

    /// Checksums the batch, gives it the offset that is returned, and writes it.
    pub fn append(&mut self, batch: &mut [u8]) -> Result<i64> {
        let header = BatchHeader::parse(batch).filter(|header| header.size() == batch.len());
        let header = header.filter(|header| header.record_count > 0 && header.crc_matches(batch));
        let records = header.context("a batch is damaged")?.record_count;
        let Boundary { offset, position } = self.end();
        batch[..size_of::<i64>()].copy_from_slice(&offset.to_be_bytes());
        self.file.write_all_at(batch, position)?;
        let position = position + batch.len() as u64;
        self.boundaries.push(Boundary { offset: offset + i64::from(records), position });
        self.is_unsynced = true;
        Ok(offset)
    }

    /// Whole batches from the one that holds `offset`: as many as fit, but at least one.
    pub fn read(&self, offset: i64, max_bytes: u64) -> Option<Extent> {
        if offset >= self.end_offset() {
            return None;
        }
        let next = self.boundaries.partition_point(|it| it.offset <= offset);
        let start = self.boundaries[next.checked_sub(1)?].position;
        let beyond = self.boundaries.partition_point(|it| it.position <= start + max_bytes);
        let end = self.boundaries[next.max(beyond - 1)].position;
        Some(Extent { file: Rc::clone(&self.file), range: start..end })
    }
}

pub struct Topic {
    name: String,
    pub logs: Vec<Log>,
    is_synced: bool,
}

pub struct Store {
    dir: PathBuf,
    topics: Vec<Topic>,
}

impl Store {
    pub fn new(dir: PathBuf) -> Result<Self> {
        fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
        Ok(Self { dir, topics: Vec::new() })
    }

    pub fn create(&mut self, name: &str, partitions: i32, is_synced: bool) -> Result<()> {
        ensure!(!name.contains('/'), "{name} is no name for a topic");
        let log = |partition| {
            let path = self.dir.join(format!("{name}-{partition}"));
            let file = File::create_new(&path)
                .with_context(|| format!("cannot create {}", path.display()))?;
            let boundaries = vec![Boundary::default()];
            Ok(Log { file: Rc::new(file), boundaries, is_unsynced: false })
        };
        let logs = (0..partitions).map(log).collect::<Result<_>>()?;
        self.topics.push(Topic { name: name.to_owned(), logs, is_synced });
        Ok(())
    }

    pub fn delete(&mut self, name: &str) -> Result<()> {
        let topic = self.topics.swap_remove(self.find(name.as_bytes())?);
        for partition in 0..topic.logs.len() {
            fs::remove_file(self.dir.join(format!("{name}-{partition}")))?;
        }
        Ok(())
    }

    pub fn topic(&self, name: &str) -> Result<&Topic> {
        Ok(&self.topics[self.find(name.as_bytes())?])
    }

    pub fn topic_mut(&mut self, name: &[u8]) -> Result<&mut Topic> {
        let index = self.find(name)?;
        Ok(&mut self.topics[index])
    }

    pub fn log(&self, topic: &str, partition: i32) -> Result<&Log> {
        self.topic(topic)?.logs.get(partition as usize).context("no such partition")
    }

    /// Syncs each file that was written to, in the topics that ask for that.
    pub fn sync(&mut self) -> Result<()> {
        let synced = self.topics.iter_mut().filter(|topic| topic.is_synced);
        for log in synced.flat_map(|topic| &mut topic.logs) {
            if std::mem::take(&mut log.is_unsynced) {
                log.file.sync_data()?;
            }
        }
        Ok(())
    }

    fn find(&self, name: &[u8]) -> Result<usize> {
        let found = self.topics.iter().position(|topic| topic.name.as_bytes() == name);
        found.with_context(|| format!("there is no topic {}", String::from_utf8_lossy(name)))
    }
}
