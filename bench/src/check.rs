//! Checks a history of consumed records for loss, duplication and order.
//!
//! A stream is what one producer writes to one partition. Its records are numbered from 0.

use std::collections::BTreeMap;

/// The first bytes of every record's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub producer: u32,
    pub partition: u32,
    pub sequence: u64,
    /// When the record was scheduled to be sent, on the load's clock.
    pub due_ns: u64,
}

impl Stamp {
    pub const LEN: usize = 24;

    pub fn write(self, value: &mut [u8]) {
        let value = &mut value[..Self::LEN];
        value[..4].copy_from_slice(&self.producer.to_le_bytes());
        value[4..8].copy_from_slice(&self.partition.to_le_bytes());
        value[8..16].copy_from_slice(&self.sequence.to_le_bytes());
        value[16..].copy_from_slice(&self.due_ns.to_le_bytes());
    }

    pub fn read(value: &[u8]) -> Option<Self> {
        let (producer, rest) = value.split_first_chunk()?;
        let (partition, rest) = rest.split_first_chunk()?;
        let (sequence, rest) = rest.split_first_chunk()?;
        Some(Self {
            producer: u32::from_le_bytes(*producer),
            partition: u32::from_le_bytes(*partition),
            sequence: u64::from_le_bytes(*sequence),
            due_ns: u64::from_le_bytes(*rest.first_chunk()?),
        })
    }
}

/// What the producer knows of one stream. Records between the two counts may be in the log or not.
#[derive(Clone, Copy, Debug)]
pub struct Written {
    pub producer: u32,
    pub partition: u32,
    pub acknowledged: u64,
    pub sent: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Faults {
    /// Acknowledged, or followed by a later record of the stream, yet never read.
    pub lost: u64,
    pub duplicated: u64,
    /// Read after a later record of the stream.
    pub reordered: u64,
    /// Never sent, or not to the partition it was read from.
    pub foreign: u64,
}

impl std::fmt::Display for Faults {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { lost, duplicated, reordered, foreign } = self;
        write!(f, "{lost} lost, {duplicated} duplicated, {reordered} reordered, {foreign} foreign")
    }
}

pub struct Checker {
    producers: usize,
    /// For each stream, one past the highest sequence read.
    next: Vec<u64>,
    /// Sequences that were skipped and have not turned up: (stream, first) to one past the last.
    gaps: BTreeMap<(usize, u64), u64>,
    faults: Faults,
}

impl Checker {
    pub fn new(producers: usize, partitions: usize) -> Self {
        let next = vec![0; producers * partitions];
        Self { producers, next, gaps: BTreeMap::new(), faults: Faults::default() }
    }

    /// Takes the next record of `partition`; `None` is a record without a stamp.
    pub fn observe(&mut self, partition: u32, stamp: Option<Stamp>) {
        let ours = |stamp: &Stamp| {
            stamp.partition == partition && (stamp.producer as usize) < self.producers
        };
        let Some(Stamp { producer, sequence, .. }) = stamp.filter(ours) else {
            self.faults.foreign += 1;
            return;
        };
        let stream = self.stream(producer, partition);
        let expected = self.next[stream];
        if sequence < expected {
            return self.observe_late(stream, sequence);
        }
        if sequence > expected {
            self.gaps.insert((stream, expected), sequence);
        }
        self.next[stream] = sequence.saturating_add(1);
    }

    fn observe_late(&mut self, stream: usize, sequence: u64) {
        let gap = self.gaps.range((stream, 0)..=(stream, sequence)).next_back();
        let Some((&(_, start), &end)) = gap.filter(|&(_, &end)| sequence < end) else {
            self.faults.duplicated += 1;
            return;
        };
        self.faults.reordered += 1;
        self.gaps.remove(&(stream, start));
        for (start, end) in [(start, sequence), (sequence + 1, end)] {
            if start < end {
                self.gaps.insert((stream, start), end);
            }
        }
    }

    /// The faults of the history so far, taken as the whole of it.
    pub fn verdict(&self, written: impl Iterator<Item = Written>) -> Faults {
        let mut faults = self.faults;
        let mut unaccounted = self.next.clone();
        for Written { producer, partition, acknowledged, sent } in written {
            let stream = self.stream(producer, partition);
            let next = std::mem::take(&mut unaccounted[stream]);
            let gaps = self.gaps.range((stream, 0)..(stream + 1, 0));
            let skipped: u64 =
                gaps.map(|(&(_, start), &end)| end.min(sent) - start.min(sent)).sum();
            faults.lost += skipped + acknowledged.saturating_sub(next);
            faults.foreign += u64::from(next > sent);
        }
        faults.foreign += unaccounted.iter().filter(|&&next| next > 0).count() as u64;
        faults
    }

    fn stream(&self, producer: u32, partition: u32) -> usize {
        partition as usize * self.producers + producer as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONE: Faults = Faults { lost: 0, duplicated: 0, reordered: 0, foreign: 0 };

    fn stamp(producer: u32, partition: u32, sequence: u64) -> Option<Stamp> {
        Some(Stamp { producer, partition, sequence, due_ns: 0 })
    }

    fn judge(read: &[u64], acknowledged: u64, sent: u64) -> Faults {
        let mut checker = Checker::new(2, 2);
        read.iter().for_each(|&sequence| checker.observe(1, stamp(1, 1, sequence)));
        checker.verdict([Written { producer: 1, partition: 1, acknowledged, sent }].into_iter())
    }

    #[test]
    fn unacknowledged_records_may_be_in_the_log_or_not() {
        assert_eq!(judge(&[0, 1], 2, 4), NONE);
        assert_eq!(judge(&[0, 1, 2, 3], 2, 4), NONE);
    }

    #[test]
    fn a_missing_head_middle_or_tail_is_loss() {
        assert_eq!(judge(&[1, 2, 3], 4, 4), Faults { lost: 1, ..NONE });
        assert_eq!(judge(&[0, 3], 4, 4), Faults { lost: 2, ..NONE });
        assert_eq!(judge(&[0], 4, 4), Faults { lost: 3, ..NONE });
        assert_eq!(judge(&[], 4, 4), Faults { lost: 4, ..NONE });
    }

    #[test]
    fn a_duplicate_does_not_make_up_for_a_loss() {
        assert_eq!(judge(&[0, 2, 2, 3], 4, 4), Faults { lost: 1, duplicated: 1, ..NONE });
    }

    #[test]
    fn a_late_record_is_reordered_once_and_then_a_duplicate() {
        assert_eq!(judge(&[0, 2, 1, 1], 3, 3), Faults { reordered: 1, duplicated: 1, ..NONE });
    }

    #[test]
    fn a_sequence_that_was_never_sent_is_foreign() {
        assert_eq!(judge(&[0, 1, u64::MAX], 2, 2), Faults { foreign: 1, ..NONE });
    }

    #[test]
    fn records_in_the_wrong_place_or_from_strangers_are_foreign() {
        let mut checker = Checker::new(2, 2);
        for stamp in [stamp(0, 1, 0), stamp(2, 0, 0), stamp(1, 0, 0), Stamp::read(b"short")] {
            checker.observe(0, stamp);
        }
        assert_eq!(checker.verdict(std::iter::empty()), Faults { foreign: 4, ..NONE });
    }

    #[test]
    fn random_bad_histories_are_counted_as_a_plain_set_counts_them() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let read: Vec<u64> = (0..random.usize(..30)).map(|_| random.u64(..20)).collect();
            let mut seen = std::collections::BTreeSet::new();
            let mut expected = NONE;
            for &sequence in &read {
                let late = seen.last() > Some(&sequence);
                match seen.insert(sequence) {
                    true => expected.reordered += u64::from(late),
                    false => expected.duplicated += 1,
                }
            }
            expected.lost = 20 - seen.len() as u64;
            assert_eq!(judge(&read, 20, 20), expected, "{read:?}");
        }
    }
}
