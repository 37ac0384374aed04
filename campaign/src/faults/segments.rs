//! The segment files of a node that is down: damaging them, and comparing them with another's.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use corelane_protocol::batch::BatchHeader;
use fastrand::Rng;

use super::plan::{Damage, Harm};

/// The segment that is written to, and the one whose checkpoint may still be under way.
const TAIL_SEGMENTS: usize = 2;
/// A batch's base offset and leader epoch, for which Kafka's format has no checksum.
const UNCHECKED_BYTES: [Range<usize>; 2] = [0..8, 12..16];

fn sorted_entries(dir: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(dir).with_context(|| format!("cannot list {}", dir.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// The oldest comes first.
fn segments(partition: &Path) -> Result<Vec<PathBuf>> {
    let mut files = sorted_entries(partition)?;
    files.retain(|file| file.extension().is_some_and(|it| it == "log"));
    Ok(files)
}

/// Returns the file, or nothing if no segment qualifies yet. Internal topics are not spared.
pub fn damage(data_dir: &Path, damage: Damage) -> Result<Option<PathBuf>> {
    let mut random = Rng::with_seed(damage.seed);
    let is_partition =
        |dir: &PathBuf| dir.to_string_lossy().ends_with(|last: char| last.is_ascii_digit());
    let mut partitions = sorted_entries(data_dir)?;
    partitions.retain(is_partition);
    random.shuffle(&mut partitions);
    for partition in partitions {
        let mut files = segments(&partition)?;
        let tail = files.split_off(files.len().saturating_sub(TAIL_SEGMENTS));
        let mut files = if damage.may_hit_tail && random.bool() { tail } else { files };
        random.shuffle(&mut files);
        for file in files {
            let mut bytes = fs::read(&file)?;
            if harm(&mut bytes, damage.harm, &mut random).is_some() {
                fs::write(&file, bytes)?;
                return Ok(Some(file));
            }
        }
    }
    Ok(None)
}

/// Does nothing to a segment without a whole batch.
fn harm(segment: &mut Vec<u8>, harm: Harm, random: &mut Rng) -> Option<()> {
    let mut batches: Vec<Range<usize>> = Vec::new();
    let mut start = 0;
    while let Some(header) = BatchHeader::parse(&segment[start..]) {
        if start + header.size() > segment.len() {
            break;
        }
        batches.push(start..start + header.size());
        start += header.size();
    }
    let batch = random.choice(batches)?;
    match harm {
        // A cut between two batches leaves nothing that looks torn.
        Harm::Truncate if random.bool() => segment.truncate(batch.start),
        Harm::Truncate => segment.truncate(random.usize(batch)),
        Harm::FlipBit => {
            let is_checked = |at: &usize| !UNCHECKED_BYTES.iter().any(|it| it.contains(at));
            let at = std::iter::repeat_with(|| random.usize(..batch.len())).find(is_checked)?;
            segment[batch.start + at] ^= 1 << random.u8(..8);
        }
    }
    Some(())
}

/// Replicas roll at times of their own, so each log is taken as a whole. Returns its size.
pub fn ensure_equal(replicas: &[PathBuf]) -> Result<usize> {
    let whole_log = |partition: &PathBuf| -> Result<Vec<u8>> {
        Ok(segments(partition)?.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?.concat())
    };
    let first = whole_log(&replicas[0])?;
    for replica in &replicas[1..] {
        let log = whole_log(replica)?;
        ensure!(
            log == first,
            "{} and {} differ after {} bytes",
            replicas[0].display(),
            replica.display(),
            log.iter().zip(&first).take_while(|(one, other)| one == other).count()
        );
    }
    Ok(first.len())
}

#[cfg(test)]
mod tests {
    use corelane_protocol::batch::BatchBuilder;

    use super::*;

    #[test]
    fn every_harm_leaves_a_batch_that_is_short_or_fails_its_checks() {
        let mut builder = BatchBuilder::new();
        builder.push(0, None, Some(b"value"));
        let sound = builder.build().to_bytes().to_vec();
        let is_sound = |bytes: &[u8]| {
            BatchHeader::parse(bytes)
                .is_some_and(|header| header.size() == bytes.len() && header.crc_matches(bytes))
        };
        assert!(is_sound(&sound));
        let mut random = Rng::with_seed(0);
        for kind in [Harm::Truncate, Harm::FlipBit].repeat(500) {
            let mut segment = sound.clone();
            harm(&mut segment, kind, &mut random).unwrap();
            assert!(!is_sound(&segment), "{kind:?}: {segment:?}");
        }
    }

    #[test]
    fn replicas_may_roll_apart_but_must_hold_the_same_bytes() {
        let dir = tempfile::tempdir().unwrap();
        let replica = |name: &str, contents: &[&str]| {
            let path = dir.path().join(name);
            fs::create_dir(&path).unwrap();
            for (nth, content) in contents.iter().enumerate() {
                fs::write(path.join(format!("{nth}.log")), content).unwrap();
            }
            path
        };
        let first = replica("first", &["ab", "c"]);
        assert_eq!(ensure_equal(&[first.clone(), replica("same", &["a", "bc"])]).unwrap(), 3);
        assert!(ensure_equal(&[first.clone(), replica("short", &["ab"])]).is_err());
        assert!(ensure_equal(&[first, replica("other", &["abd"])]).is_err());
    }
}
