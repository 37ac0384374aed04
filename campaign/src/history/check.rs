//! Finds what no correct log could have shown to its clients.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::Result;

use super::event::{Event, Partition};
use super::writes::{Outcome, Writes};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// An acknowledged, committed or once read value is not in the final log.
    Lost,
    /// A value has two offsets.
    Duplicated,
    /// A producer's values are out of order, or a reader's offsets do not rise.
    Reordered,
    /// A value was read whose transaction was aborted, or never asked to commit.
    AbortedRead,
    /// The final log has some of a transaction's values, but not all.
    PartialTransaction,
    /// An offset has two values.
    Conflict,
    /// A value was read that no one sent to that partition.
    Corrupt,
    /// A reader was led past a value of the final log.
    Skipped,
    /// A reader was told that the log ends before what had been read.
    Truncated,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub sent: usize,
    pub acknowledged: usize,
    pub committed: usize,
    pub aborted: usize,
    pub undecided: usize,
    pub live_reads: usize,
    pub final_reads: usize,
}

#[derive(Debug, Default)]
pub struct Verdict {
    pub counts: Counts,
    pub anomalies: BTreeSet<(Kind, String)>,
    /// The partitions that were written, but not read whole in the end.
    unread: BTreeSet<Partition>,
}

impl Verdict {
    /// Why the histories prove too little, if they do.
    pub fn shortfall(&self, at_least: usize) -> Option<String> {
        if !self.unread.is_empty() {
            return Some(format!("partitions {:?} were not read to their end", self.unread));
        }
        let Counts { acknowledged, committed, aborted, live_reads, .. } = self.counts;
        let progress = [
            (acknowledged, "acknowledged records"),
            (committed, "commits"),
            (aborted, "aborts"),
            (live_reads, "live reads"),
        ];
        let (count, what) = progress.into_iter().find(|(count, _)| *count < at_least)?;
        Some(format!("there are {count} {what}, and there must be {at_least}"))
    }

    fn note(&mut self, kind: Kind, what: String) {
        self.anomalies.insert((kind, what));
    }
}

/// What was read of each partition after the last write, by offset.
type FinalLog<'a> = BTreeMap<Partition, BTreeMap<u64, &'a str>>;

#[derive(Clone, Copy)]
struct Sighting<'a> {
    partition: Partition,
    offset: u64,
    value: &'a str,
}

/// Fails only for histories that no client could have written.
pub fn check(histories: &[Vec<Event>]) -> Result<Verdict> {
    let mut writes = Writes::default();
    histories.iter().try_for_each(|history| writes.add(history))?;
    let log = final_log(histories);
    let reads: Vec<_> = histories.iter().flat_map(|history| reads(history)).collect();
    let written = writes.all.iter().map(|write| write.partition);
    let mut verdict = Verdict {
        counts: count(&writes, reads.len(), &log),
        anomalies: BTreeSet::new(),
        unread: written.filter(|partition| !log.contains_key(partition)).collect(),
    };
    let offsets = check_places(&writes, &reads, &mut verdict);
    check_order(&writes, &offsets, &mut verdict);
    check_origins(&writes, &reads, &mut verdict);
    check_survival(&writes, &reads, &log, &mut verdict);
    histories.iter().for_each(|history| check_reader(history, &log, &mut verdict));
    Ok(verdict)
}

fn reads<'a>(history: &[Event<'a>]) -> impl Iterator<Item = Sighting<'a>> {
    history.iter().filter_map(|event| match *event {
        Event::Read { partition, offset, value } => Some(Sighting { partition, offset, value }),
        _ => None,
    })
}

fn final_log<'a>(histories: &[Vec<Event<'a>>]) -> FinalLog<'a> {
    let mut log = FinalLog::new();
    for history in histories {
        for event in history {
            if let Event::End { partition } = *event {
                let own = reads(history).filter(|read| read.partition == partition);
                log.insert(partition, own.map(|read| (read.offset, read.value)).collect());
            }
        }
    }
    log
}

fn count(writes: &Writes, reads: usize, log: &FinalLog) -> Counts {
    let transactions = |outcome| writes.outcomes.iter().filter(|it| **it == outcome).count();
    let final_reads = log.values().map(BTreeMap::len).sum();
    Counts {
        sent: writes.all.len(),
        acknowledged: writes.all.iter().filter(|write| write.is_acknowledged).count(),
        committed: transactions(Outcome::Committed),
        aborted: transactions(Outcome::Aborted),
        undecided: transactions(Outcome::Unknown),
        live_reads: reads - final_reads,
        final_reads,
    }
}

/// Values and offsets must pair off, for writers and readers alike. Returns each value's offset.
fn check_places<'a>(
    writes: &Writes<'a>,
    reads: &[Sighting<'a>],
    verdict: &mut Verdict,
) -> HashMap<&'a str, u64> {
    let acks = writes.all.iter().filter_map(|write| {
        Some(Sighting { partition: write.partition, offset: write.offset?, value: write.value })
    });
    let (mut offsets, mut values) = (HashMap::new(), HashMap::new());
    for Sighting { partition, offset, value } in acks.chain(reads.iter().copied()) {
        let first = *offsets.entry(value).or_insert(offset);
        if first != offset {
            let what = format!("{value} is at {first} and at {offset} of partition {partition}");
            verdict.note(Kind::Duplicated, what);
        }
        let first = *values.entry((partition, offset)).or_insert(value);
        if first != value {
            let what = format!("{first} and {value} are at {offset} of partition {partition}");
            verdict.note(Kind::Conflict, what);
        }
    }
    offsets
}

fn check_order(writes: &Writes, offsets: &HashMap<&str, u64>, verdict: &mut Verdict) {
    let mut latest = HashMap::new();
    for write in &writes.all {
        let Some(&offset) = offsets.get(write.value) else { continue };
        let earlier = latest.insert((write.producer, write.partition), (offset, write.value));
        if let Some((_, earlier)) = earlier.filter(|(earlier, _)| *earlier > offset) {
            let what = format!("{} is stored before {earlier}, but was sent after", write.value);
            verdict.note(Kind::Reordered, what);
        }
    }
}

fn check_origins(writes: &Writes, reads: &[Sighting], verdict: &mut Verdict) {
    for Sighting { partition, offset, value } in reads {
        let kind = match writes.find(value).filter(|write| write.partition == *partition) {
            None => Kind::Corrupt,
            Some(write) if writes.outcome(write) == Outcome::Aborted => Kind::AbortedRead,
            Some(_) => continue,
        };
        verdict.note(kind, format!("{value} was read at {offset} of partition {partition}"));
    }
}

/// A value of unknown outcome may be missing, unless it was read or part of its transaction is there.
fn check_survival(writes: &Writes, reads: &[Sighting], log: &FinalLog, verdict: &mut Verdict) {
    let was_read: HashSet<_> = reads.iter().map(|read| read.value).collect();
    let kept: HashSet<_> = log.values().flat_map(BTreeMap::values).copied().collect();
    let (present, missing): (Vec<_>, Vec<_>) =
        writes.all.iter().partition(|write| kept.contains(write.value));
    let in_effect: HashSet<_> = present.iter().filter_map(|write| write.transaction).collect();
    for write in missing.into_iter().filter(|write| log.contains_key(&write.partition)) {
        let what = || format!("{} is not in partition {}", write.value, write.partition);
        let is_owed = match writes.outcome(write) {
            Outcome::Committed => true,
            Outcome::Unknown => was_read.contains(write.value),
            Outcome::Aborted => continue,
        };
        if is_owed {
            verdict.note(Kind::Lost, what());
        }
        if write.transaction.is_some_and(|transaction| in_effect.contains(&transaction)) {
            verdict.note(Kind::PartialTransaction, what());
        }
    }
}

fn check_reader(history: &[Event], log: &FinalLog, verdict: &mut Verdict) {
    let mut positions = HashMap::new();
    for &event in history {
        match event {
            Event::Seek { partition, offset } => _ = positions.insert(partition, offset),
            Event::Read { partition, offset, .. } => {
                let position = positions.insert(partition, offset + 1).unwrap_or(0);
                let what = || format!("from {position} of partition {partition} came {offset}");
                if offset < position {
                    verdict.note(Kind::Reordered, what());
                } else if log
                    .get(&partition)
                    .is_some_and(|it| it.range(position..offset).count() > 0)
                {
                    verdict.note(Kind::Skipped, what());
                }
            }
            Event::OutOfRange { partition, offset } => {
                verdict.note(Kind::Truncated, format!("{offset} of partition {partition}"));
            }
            _ => {}
        }
    }
}
