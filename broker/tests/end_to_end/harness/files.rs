//! Looks into a node's data folders.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Batch, Node, Topic};

impl Node {
    /// The files of a topic's partition 0 that have this extension, oldest segment first.
    pub fn segment_files(&self, topic: &Topic, extension: &str) -> Vec<PathBuf> {
        let folder = self.data_dir().join(format!("{}-0", topic.name));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut files: Vec<_> = entries.map(|entry| entry.path()).collect();
        files.retain(|file| file.extension().is_some_and(|it| it == extension));
        files.sort();
        files
    }

    /// The batches that have reached the segment files of a topic's partition 0.
    pub fn stored_batches(&self, topic: &Topic) -> Vec<Batch> {
        self.segment_files(topic, "log").iter().flat_map(|file| batches_in(file)).collect()
    }
}

pub fn batches_in(segment: &Path) -> Vec<Batch> {
    Batch::decode_all(fs::read(segment).unwrap().into())
}

pub fn edit(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    change(&mut bytes);
    fs::write(file, bytes).unwrap();
}

pub fn base_offset_of(segment: &Path) -> i64 {
    segment.file_stem().unwrap().to_str().unwrap().parse().unwrap()
}

/// Every file and folder below `dir`, with the contents of each file.
pub fn snapshot(dir: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let mut all = BTreeMap::new();
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            all.extend(snapshot(&path));
        }
        all.insert(path.clone(), fs::read(path).ok());
    }
    all
}
