//! One transactional id's state, and the rules by which each request changes it.

use std::collections::{BTreeMap, BTreeSet};

use corelane_protocol::{ErrorCode, Str, batch::BatchHeader};

/// The last epoch that a producer is given. The one above is kept for the marker that fences it.
const LAST_EPOCH: i16 = i16::MAX - 1;

/// Partition indexes by topic name.
pub(crate) type Partitions = BTreeMap<Str, BTreeSet<i32>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Producer {
    pub(crate) id: i64,
    pub(crate) epoch: i16,
}

impl Producer {
    pub(crate) fn of(batch: &BatchHeader) -> Self {
        Self { id: batch.producer_id, epoch: batch.producer_epoch }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    /// The client adds partitions itself, and keeps its epoch from one transaction to the next.
    Old,
    /// KIP-890: a write adds its partition, and every transaction has an epoch of its own.
    Version2,
}

impl Protocol {
    pub(crate) fn of(version: i16, first_of_version_2: i16) -> Self {
        if version >= first_of_version_2 { Self::Version2 } else { Self::Old }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Empty,
    Ongoing,
    /// The outcome is fixed, and its markers are being written.
    Prepared {
        commits: bool,
    },
    Complete {
        commits: bool,
    },
}

impl Phase {
    /// In the order of their stored numbers, with the names that clients know.
    pub(crate) const ALL: [(Self, &str); 6] = [
        (Self::Empty, "Empty"),
        (Self::Ongoing, "Ongoing"),
        (Self::Prepared { commits: true }, "PrepareCommit"),
        (Self::Prepared { commits: false }, "PrepareAbort"),
        (Self::Complete { commits: true }, "CompleteCommit"),
        (Self::Complete { commits: false }, "CompleteAbort"),
    ];

    pub(super) fn number(self) -> usize {
        Self::ALL.iter().position(|(phase, _)| *phase == self).expect("every phase is listed")
    }

    pub(crate) fn name(self) -> &'static str {
        Self::ALL[self.number()].1
    }
}

/// Why a request is not granted now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Denial {
    Refused(ErrorCode),
    /// It can be decided once the markers of the last transaction are written.
    StillEnding,
    /// It can be decided once the caller brings an unused producer id.
    NeedsProducerId,
}

const FENCED: Denial = Denial::Refused(ErrorCode::PRODUCER_FENCED);
const WRONG_STATE: Denial = Denial::Refused(ErrorCode::INVALID_TXN_STATE);
pub(super) const WRONG_PRODUCER: Denial = Denial::Refused(ErrorCode::INVALID_PRODUCER_ID_MAPPING);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Transaction {
    pub(crate) producer: Producer,
    /// Who may repeat the request that last raised the epoch or replaced the id.
    pub(super) previous: Option<Producer>,
    /// Takes over once the markers of an exhausted producer id are written.
    pub(super) next_id: Option<i64>,
    pub(crate) phase: Phase,
    pub(super) protocol: Protocol,
    pub(crate) partitions: Partitions,
    pub(crate) timeout_ms: i32,
    /// -1 before a producer's first transaction.
    pub(crate) started_ms: i64,
    pub(super) updated_ms: i64,
}

/// Each rule only reads, and returns the next state. `None` grants a request that changes nothing.
impl Transaction {
    pub(super) fn new(producer_id: i64, timeout_ms: i32, now_ms: i64) -> Self {
        Self {
            producer: Producer { id: producer_id, epoch: 0 },
            previous: None,
            next_id: None,
            phase: Phase::Empty,
            protocol: Protocol::Old,
            partitions: Partitions::new(),
            timeout_ms,
            started_ms: -1,
            updated_ms: now_ms,
        }
    }

    /// A producer starts, or recovers as `claimed`. An open transaction is aborted first.
    pub(super) fn init(
        &self,
        claimed: Option<Producer>,
        timeout_ms: i32,
        unused_id: Option<i64>,
        now_ms: i64,
    ) -> Result<Self, Denial> {
        let is_repeat = claimed.is_some() && claimed == self.previous;
        let is_current = claimed.is_none_or(|claimed| claimed == self.producer);
        let (producer, previous) = match self.phase {
            Phase::Prepared { .. } if is_current || is_repeat || self.is_successor(claimed) => {
                return Err(Denial::StillEnding);
            }
            Phase::Ongoing if is_current => return Ok(self.fence(now_ms)),
            Phase::Prepared { .. } | Phase::Ongoing => return Err(FENCED),
            _ if is_repeat => (self.producer, self.previous),
            _ if !is_current => return Err(FENCED),
            _ if self.producer.epoch >= LAST_EPOCH => {
                (Producer { id: unused_id.ok_or(Denial::NeedsProducerId)?, epoch: 0 }, claimed)
            }
            _ => (Producer { epoch: self.producer.epoch + 1, ..self.producer }, claimed),
        };
        Ok(Self {
            producer,
            previous,
            protocol: self.protocol,
            ..Self::new(producer.id, timeout_ms, now_ms)
        })
    }

    /// Whether `producer` may write now, or add partitions.
    pub(super) fn check_writer(&self, producer: Producer) -> Result<(), Denial> {
        match self.phase {
            _ if self.is_successor(Some(producer)) => Err(Denial::StillEnding),
            _ if producer.id != self.producer.id => Err(WRONG_PRODUCER),
            _ if producer.epoch != self.producer.epoch => Err(FENCED),
            Phase::Prepared { .. } => Err(Denial::StillEnding),
            _ => Ok(()),
        }
    }

    pub(super) fn contains(&self, topic: &str, index: i32) -> bool {
        self.partitions.get(topic).is_some_and(|indexes| indexes.contains(&index))
    }

    pub(super) fn add(
        &self,
        producer: Producer,
        added: &Partitions,
        protocol: Protocol,
        now_ms: i64,
    ) -> Result<Option<Self>, Denial> {
        self.check_writer(producer)?;
        let is_ongoing = self.phase == Phase::Ongoing;
        if is_ongoing && each_partition(added).all(|(topic, index)| self.contains(topic, index)) {
            return Ok(None);
        }
        let mut next = Self {
            phase: Phase::Ongoing,
            previous: None,
            protocol,
            started_ms: if is_ongoing { self.started_ms } else { now_ms },
            updated_ms: now_ms,
            ..self.clone()
        };
        for (topic, indexes) in added {
            // A copy, or the name would keep its whole request in memory.
            next.partitions.entry(Str::from(&**topic)).or_default().extend(indexes);
        }
        Ok(Some(next))
    }

    pub(super) fn end(
        &self,
        producer: Producer,
        commits: bool,
        protocol: Protocol,
        unused_id: Option<i64>,
        now_ms: i64,
    ) -> Result<Option<Self>, Denial> {
        let is_repeat = match protocol {
            Protocol::Old => producer == self.producer,
            Protocol::Version2 => self.was_ended_by(producer),
        };
        match self.phase {
            Phase::Prepared { commits: decided } | Phase::Complete { commits: decided }
                if is_repeat =>
            {
                return match self.phase {
                    _ if decided != commits => Err(WRONG_STATE),
                    Phase::Prepared { .. } => Err(Denial::StillEnding),
                    _ => Ok(None),
                };
            }
            _ => self.check_writer(producer)?,
        }
        let is_ongoing = self.phase == Phase::Ongoing;
        // In version 2 a client cannot know whether a failed write began a transaction.
        if !is_ongoing && (commits || protocol == Protocol::Old) {
            return Err(WRONG_STATE);
        }
        let mut next = self.prepare(commits, protocol, now_ms);
        if !is_ongoing {
            next.started_ms = now_ms;
        }
        if next.is_exhausted() {
            next.next_id = Some(unused_id.ok_or(Denial::NeedsProducerId)?);
        }
        Ok(Some(next))
    }

    /// Aborts without the producer's consent. The higher epoch shuts it out of every partition.
    pub(super) fn fence(&self, now_ms: i64) -> Self {
        self.prepare(false, Protocol::Version2, now_ms)
    }

    /// All markers are written.
    pub(super) fn complete(
        &self,
        unused_id: Option<i64>,
        now_ms: i64,
    ) -> Result<Option<Self>, Denial> {
        let Phase::Prepared { commits } = self.phase else { return Ok(None) };
        let producer = match self.is_exhausted() {
            true => {
                let id = self.next_id.or(unused_id).ok_or(Denial::NeedsProducerId)?;
                Producer { id, epoch: 0 }
            }
            false => self.producer,
        };
        Ok(Some(Self {
            producer,
            next_id: None,
            phase: Phase::Complete { commits },
            partitions: Partitions::new(),
            updated_ms: now_ms,
            ..*self
        }))
    }

    /// What the client goes on with.
    pub(super) fn successor(&self) -> Producer {
        self.next_id.map_or(self.producer, |id| Producer { id, epoch: 0 })
    }

    /// The record has no field for the previous epoch, but most phases imply it.
    pub(super) fn implied_previous(&self, previous_id: Option<i64>) -> Option<Producer> {
        let Producer { id, epoch } = self.producer;
        let has_ended = matches!(self.phase, Phase::Prepared { .. } | Phase::Complete { .. });
        match previous_id.filter(|previous_id| *previous_id != id) {
            Some(id) => Some(Producer { id, epoch: LAST_EPOCH }),
            None => (has_ended && self.protocol == Protocol::Version2 && epoch > 0)
                .then(|| Producer { id, epoch: epoch - 1 }),
        }
    }

    fn prepare(&self, commits: bool, protocol: Protocol, now_ms: i64) -> Self {
        let mut next = Self {
            phase: Phase::Prepared { commits },
            protocol,
            updated_ms: now_ms,
            ..self.clone()
        };
        if protocol == Protocol::Version2 {
            next.previous = Some(self.producer);
            next.producer.epoch = self.producer.epoch.saturating_add(1);
        }
        next
    }

    fn was_ended_by(&self, producer: Producer) -> bool {
        self.protocol == Protocol::Version2 && self.previous == Some(producer)
    }

    fn is_successor(&self, producer: Option<Producer>) -> bool {
        self.next_id.is_some() && producer == Some(self.successor())
    }

    fn is_exhausted(&self) -> bool {
        self.producer.epoch > LAST_EPOCH
    }
}

pub(crate) fn each_partition(partitions: &Partitions) -> impl Iterator<Item = (&Str, i32)> {
    partitions.iter().flat_map(|(topic, indexes)| indexes.iter().map(move |index| (topic, *index)))
}
