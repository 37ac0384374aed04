//! A topic's segment files, in the folders of brokers on this machine.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::fs::{Advice, fadvise};

use crate::interrupt;

/// Twice as long as Corelane holds a batch back.
const LONGEST_LINGER: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(50);

/// Both brokers keep them as `<topic>-<partition>/<offset>.log`, and the bare loop has one file
/// in the folder's place.
pub fn find(data_dirs: &[PathBuf], topic: &str) -> io::Result<Vec<PathBuf>> {
    let (prefix, mut segments) = (format!("{topic}-"), Vec::new());
    for dir in data_dirs {
        for partition in fs::read_dir(dir)?.flatten() {
            if partition.file_name().to_string_lossy().starts_with(&prefix) {
                segments.extend(Some(partition.path()).filter(|path| path.is_file()));
                // A folder that is being made may have been renamed since.
                let files = fs::read_dir(partition.path()).into_iter().flatten().flatten();
                let paths = files.map(|file| file.path());
                segments
                    .extend(paths.filter(|path| path.extension().is_some_and(|it| it == "log")));
            }
        }
    }
    Ok(segments)
}

pub fn bytes(segments: &[PathBuf]) -> u64 {
    segments.iter().flat_map(fs::metadata).map(|file| file.len()).sum()
}

/// Waits a while for the topic's segments to hold `least_bytes`, if the folders are known.
pub fn wait_for_bytes(data_dirs: &[PathBuf], topic: &str, least_bytes: u64) -> Result<()> {
    let started = Instant::now();
    interrupt::wait_for("batches to reach their segments", LOOK_EVERY, || {
        let is_over = data_dirs.is_empty() || started.elapsed() >= LONGEST_LINGER;
        Ok((is_over || bytes(&find(data_dirs, topic)?) >= least_bytes).then_some(()))
    })
}

/// Drops the files from the page cache. They are synced first, as dirty pages would stay.
pub fn evict(segments: &[PathBuf]) -> Result<()> {
    segments.iter().try_for_each(|path| {
        let evicted = File::open(path).and_then(|file| {
            file.sync_data()?;
            Ok(fadvise(&file, 0, None, Advice::DontNeed)?)
        });
        evicted.with_context(|| format!("cannot evict {}", path.display()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_topics_own_segments_count() {
        let dir = tempfile::tempdir().unwrap();
        for (name, len) in
            [("a-0/0.log", 1), ("a-1/7.log", 2), ("a-1/7.index", 4), ("ab-0/0.log", 8), ("a-2", 16)]
        {
            let path = dir.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, vec![0; len]).unwrap();
        }
        assert_eq!(bytes(&find(&[dir.path().to_owned()], "a").unwrap()), 19);
    }
}
