//! Checks a partition's folder while no node uses it, and changes nothing.

#![expect(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "it runs without a node, and must work on a read-only disk"
)]

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufReader, ErrorKind, Read},
    path::{Path, PathBuf},
};

use bytes::Buf;
use corelane_protocol::{
    Offset,
    batch::{Batch, BatchHeader},
};

use crate::{
    LogSettings, LogState, StorageError,
    error::AtPath,
    names::{self, CHECKPOINT_FILE, FileKind, IDENTITY_FILE},
    state::segment::Segment,
    stored,
};

const MAX_INFLATED_BYTES: usize = 1 << 30;

/// Reading a checkpoint needs some, and none of them is used.
const ANY_SETTINGS: LogSettings = LogSettings {
    segment_bytes: u64::MAX,
    segment_ms: i64::MAX,
    segment_jitter_ms: 0,
    index_interval_bytes: u64::MAX,
    max_index_bytes: usize::MAX,
    retention_ms: None,
    retention_bytes: None,
    producer_expiry_ms: i64::MAX,
};

#[derive(Debug)]
pub struct Finding {
    pub path: PathBuf,
    pub what: String,
    /// Otherwise the next start repairs it.
    pub is_damage: bool,
}

#[derive(Debug, Default)]
pub struct Report {
    pub partitions: u64,
    pub records: u64,
    pub bytes: u64,
    pub findings: Vec<Finding>,
}

pub fn is_partition(dir: &Path) -> bool {
    let is_ours = |entry: fs::DirEntry| names::is_ours(&entry.file_name().to_string_lossy());
    fs::read_dir(dir).is_ok_and(|entries| entries.flatten().any(is_ours))
}

impl Report {
    pub fn damage(&mut self, path: &Path, what: impl Into<String>) {
        self.findings.push(Finding { path: path.to_owned(), what: what.into(), is_damage: true });
    }

    pub fn repairable(&mut self, path: &Path, what: impl Into<String>) {
        self.findings.push(Finding { path: path.to_owned(), what: what.into(), is_damage: false });
    }

    pub fn check_partition(&mut self, dir: &Path) {
        self.partitions += 1;
        match self.check_files(dir) {
            Ok(()) => {}
            Err(StorageError::Damaged { path, what }) => self.damage(&path, what),
            Err(error) => self.damage(dir, error.to_string()),
        }
    }

    fn check_files(&mut self, dir: &Path) -> Result<(), StorageError> {
        let checkpoint = self.read_checkpoint(dir)?;
        let mut listed = BTreeMap::new();
        for entry in fs::read_dir(dir).at(dir)? {
            let entry = entry.at(dir)?;
            if let Some((base, FileKind::Records)) =
                names::parse_segment_file(&entry.file_name().to_string_lossy())
            {
                listed.insert(base, entry.path());
            }
        }
        let synced = checkpoint.as_ref().map_or(&[][..], |state| &state.segments);
        let mut has_begun = false;
        for (nth, segment) in synced.iter().enumerate() {
            let path = current_file(dir, segment, FileKind::Records);
            // Retention deletes from the front without storing a checkpoint.
            has_begun |= path.exists() || nth + 1 == synced.len();
            if has_begun {
                self.check_segment(&path, segment.base_offset, Some(segment));
                self.check_indexes(dir, segment);
            }
        }
        let last_synced = synced.last().map(|segment| segment.base_offset);
        for (base_offset, path) in listed.iter().filter(|(base, _)| Some(**base) > last_synced) {
            self.check_segment(path, *base_offset, None);
        }
        Ok(())
    }

    fn read_checkpoint(&mut self, dir: &Path) -> Result<Option<LogState>, StorageError> {
        let path = dir.join(IDENTITY_FILE);
        let identity =
            read_if_there(&path)?.ok_or_else(|| StorageError::damaged(&path, "it is missing"))?;
        let id = stored::unseal(&path, &identity, |input| {
            stored::get_partition(input).and_then(|id| input.try_get_u64().map(|_| id))
        })?;
        let path = dir.join(CHECKPOINT_FILE);
        let Some(file) = read_if_there(&path)? else { return Ok(None) };
        match stored::unseal(&path, &file, |input| LogState::decode(input, id, ANY_SETTINGS)) {
            Err(StorageError::Damaged { what, .. }) => {
                self.damage(&path, format!("{what}; the next start reads all segments instead"));
                Ok(None)
            }
            state => state.map(Some),
        }
    }

    /// `synced` is what the checkpoint says of it. Anything beyond that may be a torn write.
    fn check_segment(&mut self, path: &Path, base_offset: Offset, synced: Option<&Segment>) {
        let mut scan = Scan { position: 0, next_offset: base_offset, records: 0 };
        let outcome = scan.run(path, synced.map_or(Offset(i64::MAX), |it| it.end_offset));
        (self.records, self.bytes) = (self.records + scan.records, self.bytes + scan.position);
        let Scan { position, next_offset, .. } = scan;
        let place = format!("at byte {position}, where offset {next_offset} should follow");
        let was_synced = synced.is_some_and(|segment| position < segment.size);
        match outcome {
            Err(error) if error.kind() == ErrorKind::NotFound => self.damage(path, "it is missing"),
            Err(error) => self.damage(path, format!("it cannot be read {place}: {error}")),
            Ok(None) if was_synced => self.damage(path, format!("it ends {place}")),
            Ok(None) => {}
            Ok(Some(fault)) if was_synced => self.damage(path, format!("{fault} {place}")),
            Ok(Some(fault)) => {
                self.repairable(
                    path,
                    format!("{fault} {place}; that part was never synced, and is cut off"),
                );
            }
        }
    }

    fn check_indexes(&mut self, dir: &Path, segment: &Segment) {
        let indexes = [&segment.offset_index, &segment.time_index, &segment.abort_index];
        for (kind, index) in FileKind::INDEXES.into_iter().zip(indexes) {
            let path = current_file(dir, segment, kind);
            let content = fs::read(&path).unwrap_or_default();
            if !content.get(..index.written_bytes).is_some_and(|synced| index.matches(synced)) {
                self.repairable(&path, "it does not match its segment, and is rebuilt");
            }
        }
    }
}

/// After a crash, compaction's file may not have its final name yet.
fn current_file(dir: &Path, segment: &Segment, kind: FileKind) -> PathBuf {
    let staged = dir.join(kind.staged_name(segment.base_offset, segment.revision));
    if staged.exists() { staged } else { dir.join(kind.file_name(segment.base_offset)) }
}

fn read_if_there(path: &Path) -> Result<Option<Vec<u8>>, StorageError> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        content => content.map(Some).at(path),
    }
}

/// How far a segment is known to be good.
struct Scan {
    position: u64,
    next_offset: Offset,
    records: u64,
}

impl Scan {
    /// Returns the first fault. Compaction may have left gaps in the offsets below `gaps_below`.
    fn run(&mut self, path: &Path, gaps_below: Offset) -> io::Result<Option<String>> {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        let mut file = BufReader::with_capacity(1 << 20, file);
        while self.position < size {
            let mut bytes = Vec::new();
            file.by_ref().take(BatchHeader::LEN as u64).read_to_end(&mut bytes)?;
            let header =
                BatchHeader::parse(&bytes).filter(|it| it.size() as u64 <= size - self.position);
            let Some(header) = header else { return Ok(Some("no whole batch starts".to_owned())) };
            bytes.resize(header.size(), 0);
            file.read_exact(&mut bytes[BatchHeader::LEN..])?;
            let may_skip =
                header.base_offset > self.next_offset && header.last_offset() < gaps_below;
            if !header.crc_matches(&bytes) {
                return Ok(Some("a batch has a wrong checksum".to_owned()));
            } else if header.base_offset != self.next_offset && !may_skip {
                return Ok(Some(format!("a batch has the offset {}", header.base_offset)));
            }
            let batch = Batch { header, body: bytes::Bytes::from(bytes).slice(BatchHeader::LEN..) };
            let records = batch.records(MAX_INFLATED_BYTES);
            if let Err(why) =
                records.and_then(|records| records.iter().try_for_each(|it| it.map(drop)))
            {
                return Ok(Some(why.to_string()));
            }
            self.records += if header.is_control() { 0 } else { header.record_count as u64 };
            (self.position, self.next_offset) =
                (self.position + header.size() as u64, header.next_offset());
        }
        Ok(None)
    }
}
