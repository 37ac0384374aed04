//! All that clients saw of each partition, and the rules that it must obey.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
};

use bytes::Buf;

use super::{client::PartitionKey, tally, topics::TopicPlan};
use crate::platform::Instant;

pub(super) type Span = RangeInclusive<Instant>;

/// Unique in a run. A writer writes to one partition, with rising serials.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Value {
    pub(super) writer: u32,
    pub(super) serial: u32,
}

impl Value {
    pub(super) fn to_key(self) -> Vec<u8> {
        [self.writer.to_be_bytes(), self.serial.to_be_bytes()].concat()
    }

    pub(super) fn from_key(mut key: &[u8]) -> Self {
        Self { writer: key.get_u32(), serial: key.get_u32() }
    }

    /// Three values in a row share a key.
    pub(super) fn first_of_key(self) -> Self {
        Self { serial: self.serial / 3 * 3, ..self }
    }

    /// Every other key ends with one.
    pub(super) fn is_tombstone(self) -> bool {
        self.serial % 6 == 2
    }

    fn last_of_key(self) -> Self {
        Self { serial: self.first_of_key().serial + 2, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Event {
    NewWriter(u32),
    Acknowledged {
        offset: i64,
        value: Value,
    },
    Read {
        observer: u32,
        offset: i64,
        value: Value,
    },
    /// The answer to a question for the latest offset.
    End {
        observer: u32,
        offset: i64,
    },
    /// The answer to a question for the earliest offset.
    Start {
        offset: i64,
    },
    /// A DeleteRecords succeeded.
    Deleted {
        before: i64,
    },
    /// A fetch was refused, and the same leader then said that the log starts at `start`.
    OutOfRange {
        offset: i64,
        start: i64,
    },
    /// A leader said that what a consumer had read is not in its log.
    Diverged {
        offset: i64,
    },
    /// A producer that skipped nothing was told that it had.
    OutOfSequence {
        writer: u32,
    },
}

/// What a partition holds once the run is over.
#[derive(Clone, Debug, Default)]
pub(super) struct FinalLog {
    pub(super) start: i64,
    pub(super) end: i64,
    pub(super) values: BTreeMap<i64, Value>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Violation {
    AcknowledgedButLost { offset: i64, value: Value },
    ReadButVanished { offset: i64, value: Value },
    TwoValues { offset: i64, first: Value, second: Value },
    Duplicated { value: Value, offsets: [i64; 2] },
    Reordered { offset: i64, value: Value, after: Value },
    NeverSent { offset: i64, value: Value },
    EndFell { from: i64, to: i64 },
    FalseOutOfRange { offset: i64 },
    FalseDivergence { offset: i64 },
    FalseSequenceError { writer: u32 },
    DeletedWithoutRetention { start: i64 },
    Gap { start: i64, end: i64, records: usize },
    OutlivedItsTombstone { value: Value },
    DeletedButBack { before: i64, start: i64 },
}

#[derive(Default)]
pub(super) struct History {
    pub(super) events: BTreeMap<PartitionKey, Vec<(Span, Event)>>,
    /// By topic: the times whose records were struck harder than they are promised to survive.
    excused: BTreeMap<String, Vec<Span>>,
}

impl History {
    pub(super) fn record(&mut self, key: &PartitionKey, during: Span, event: Event) {
        self.events.entry(key.clone()).or_default().push((during, event));
    }

    /// What clients saw of this topic at any time `during` that span may be lost.
    pub(super) fn excuse(&mut self, topic: &str, during: Span) {
        self.excused.entry(topic.to_owned()).or_default().push(during);
    }

    /// `log` is `None` for a partition that was deleted.
    pub(super) fn judge(
        &self,
        key: &PartitionKey,
        plan: &TopicPlan,
        log: Option<&FinalLog>,
    ) -> Result<(), Violation> {
        let (has_retention, is_compacted) = (plan.has_retention, plan.is_compacted());
        let excused = self.excused.get(&*key.topic).map_or(&[][..], Vec::as_slice);
        let remembers_producers = excused.is_empty() && !has_retention;
        let remembers_deletions = excused.is_empty();
        let mut judge = Judge { log, remembers_producers, remembers_deletions, ..Judge::default() };
        judge.survivors =
            is_compacted.then(|| log.iter().flat_map(|log| log.values.values()).copied().collect());
        let (mut acknowledged, mut read, mut unchecked) = (0, 0, 0);
        for (during, event) in self.events.get(key).into_iter().flatten() {
            if let Event::NewWriter(writer) = event {
                judge.writers.insert(*writer);
            } else if excused
                .iter()
                .all(|it| during.end() < it.start() || during.start() > it.end())
            {
                judge.event(*event)?;
                acknowledged += usize::from(matches!(event, Event::Acknowledged { .. }));
                read += usize::from(matches!(event, Event::Read { .. }));
            } else {
                unchecked += usize::from(matches!(event, Event::Acknowledged { .. }));
            }
        }
        tally::add("records acknowledged and checked", acknowledged);
        tally::add("records acknowledged and struck harder than promised", unchecked);
        tally::add("records read and checked", read);
        match log {
            Some(log) if log.start > 0 && !has_retention => {
                Err(Violation::DeletedWithoutRetention { start: log.start })
            }
            Some(&FinalLog { start, end, ref values })
                if !is_compacted && values.len() as i64 != end - start =>
            {
                Err(Violation::Gap { start, end, records: values.len() })
            }
            Some(log) => judge.sequence(log.values.iter().map(|(offset, value)| (*offset, *value))),
            None => judge.sequence(judge.values.iter().map(|(offset, value)| (*offset, *value))),
        }
    }
}

#[derive(Default)]
struct Judge<'a> {
    log: Option<&'a FinalLog>,
    /// The values in the log, if it is compacted.
    survivors: Option<BTreeSet<Value>>,
    remembers_producers: bool,
    remembers_deletions: bool,
    deleted_before: i64,
    writers: BTreeSet<u32>,
    values: BTreeMap<i64, Value>,
    /// How far each observer knows the log to reach.
    known_ends: BTreeMap<u32, i64>,
}

impl Judge<'_> {
    fn event(&mut self, event: Event) -> Result<(), Violation> {
        match event {
            Event::Acknowledged { offset, value } if self.is_missing(offset, value) => {
                Err(Violation::AcknowledgedButLost { offset, value })
            }
            Event::Read { offset, value, .. } if self.is_missing(offset, value) => {
                Err(Violation::ReadButVanished { offset, value })
            }
            Event::Acknowledged { offset, value } => self.place(offset, value),
            Event::Read { observer, offset, value } => {
                let known = self.known_ends.entry(observer).or_default();
                *known = (offset + 1).max(*known);
                self.place(offset, value)
            }
            Event::End { observer, offset } => {
                let last = self.log.map(|log| log.end);
                match (self.known_ends.insert(observer, offset), last) {
                    (Some(from), _) if from > offset => {
                        Err(Violation::EndFell { from, to: offset })
                    }
                    (_, Some(to)) if offset > to => Err(Violation::EndFell { from: offset, to }),
                    _ => Ok(()),
                }
            }
            Event::OutOfRange { offset, start } if offset >= start => {
                Err(Violation::FalseOutOfRange { offset })
            }
            Event::Start { offset } => self.starts_at(offset),
            Event::Deleted { before } => {
                self.deleted_before = self.deleted_before.max(before);
                self.log.map_or(Ok(()), |log| self.starts_at(log.start))
            }
            Event::Diverged { offset } => Err(Violation::FalseDivergence { offset }),
            Event::OutOfSequence { writer } if self.remembers_producers => {
                Err(Violation::FalseSequenceError { writer })
            }
            Event::NewWriter(_) | Event::OutOfRange { .. } | Event::OutOfSequence { .. } => Ok(()),
        }
    }

    fn starts_at(&self, start: i64) -> Result<(), Violation> {
        match self.remembers_deletions && start < self.deleted_before {
            true => Err(Violation::DeletedButBack { before: self.deleted_before, start }),
            false => Ok(()),
        }
    }

    fn is_missing(&self, offset: i64, value: Value) -> bool {
        let last = value.last_of_key();
        let may_be_compacted = self.survivors.as_ref().is_some_and(|survivors| {
            last.is_tombstone() || survivors.range(value..=last).any(|later| *later > value)
        });
        self.log.is_some_and(|log| match log.values.get(&offset) {
            _ if offset < log.start => false,
            Some(found) => *found != value,
            None => offset >= log.end || !may_be_compacted,
        })
    }

    fn place(&mut self, offset: i64, second: Value) -> Result<(), Violation> {
        if let Some(survivors) = self.survivors.as_ref().filter(|_| second.is_tombstone())
            && let Some(&value) = survivors.range(second.first_of_key()..=second).next_back()
            && value != second
        {
            return Err(Violation::OutlivedItsTombstone { value });
        }
        match self.values.insert(offset, second) {
            Some(first) if first != second => Err(Violation::TwoValues { offset, first, second }),
            _ => Ok(()),
        }
    }

    /// Each value was sent, appears once, and follows its writer's earlier ones.
    fn sequence(&self, log: impl Iterator<Item = (i64, Value)>) -> Result<(), Violation> {
        let (mut offsets, mut newest) = (BTreeMap::new(), BTreeMap::new());
        for (offset, value) in log {
            if !self.writers.contains(&value.writer) {
                return Err(Violation::NeverSent { offset, value });
            }
            if let Some(first) = offsets.insert(value, offset) {
                return Err(Violation::Duplicated { value, offsets: [first, offset] });
            }
            if let Some(after) = newest.insert(value.writer, value).filter(|after| *after > value) {
                return Err(Violation::Reordered { offset, value, after });
            }
        }
        Ok(())
    }
}
