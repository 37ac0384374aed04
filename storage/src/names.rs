//! How partitions and their files are named.

use corelane_protocol::{Offset, TopicId};

use crate::UNFINISHED_SUFFIX;

pub(crate) const IDENTITY_FILE: &str = "corelane.partition";
pub(crate) const CHECKPOINT_FILE: &str = "corelane.checkpoint";
const STAGED_SUFFIX: &str = ".cleaned";

/// A partition, named so that a topic's namesake is never mistaken for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionId {
    pub topic: TopicId,
    pub index: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum FileKind {
    Records,
    OffsetIndex,
    TimeIndex,
    /// Exists only for a segment in which a transaction was aborted.
    AbortIndex,
}

impl FileKind {
    /// Indexes come first, so that an interrupted removal leaves no index without its records.
    pub(crate) const ALL: [Self; 4] =
        [Self::OffsetIndex, Self::TimeIndex, Self::AbortIndex, Self::Records];
    pub(crate) const INDEXES: [Self; 3] = [Self::OffsetIndex, Self::TimeIndex, Self::AbortIndex];

    fn extension(self) -> &'static str {
        match self {
            Self::Records => "log",
            Self::OffsetIndex => "index",
            Self::TimeIndex => "timeindex",
            Self::AbortIndex => "txnindex",
        }
    }

    pub(crate) fn file_name(self, base_offset: Offset) -> String {
        format!("{:020}.{}", base_offset.0, self.extension())
    }

    /// The name under which compaction writes the file.
    pub(crate) fn staged_name(self, base_offset: Offset, revision: u64) -> String {
        format!("{}.{revision:016x}{STAGED_SUFFIX}", self.file_name(base_offset))
    }
}

pub(crate) fn parse_segment_file(name: &str) -> Option<(Offset, FileKind)> {
    let (digits, extension) = name.split_once('.')?;
    let kind = FileKind::ALL.into_iter().find(|kind| kind.extension() == extension)?;
    let is_offset = digits.len() == 20 && digits.bytes().all(|byte| byte.is_ascii_digit());
    Some((Offset(digits.parse().ok().filter(|_| is_offset)?), kind))
}

pub(crate) fn parse_staged_file(name: &str) -> Option<(Offset, FileKind, u64)> {
    let (file, revision) = name.strip_suffix(STAGED_SUFFIX)?.rsplit_once('.')?;
    let ((base_offset, kind), revision) =
        (parse_segment_file(file)?, u64::from_str_radix(revision, 16).ok()?);
    (kind.staged_name(base_offset, revision) == name).then_some((base_offset, kind, revision))
}

/// Whether a file in a partition's folder is one that this crate makes.
pub(crate) fn is_ours(name: &str) -> bool {
    let name = name.strip_suffix(UNFINISHED_SUFFIX).unwrap_or(name);
    name == IDENTITY_FILE
        || name == CHECKPOINT_FILE
        || parse_segment_file(name).is_some()
        || parse_staged_file(name).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn segment_names_are_kafkas_and_other_files_are_not_ours() {
        assert_eq!(FileKind::Records.file_name(Offset(42)), "00000000000000000042.log");
        assert_eq!(
            parse_segment_file("00000000000000000042.timeindex"),
            Some((Offset(42), FileKind::TimeIndex))
        );
        for name in
            ["42.log", "00000000000000000042.log.bak", "+0000000000000000042.log", "notes.tmp"]
        {
            assert!(!is_ours(name), "{name}");
        }
    }
}
