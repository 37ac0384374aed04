//! Keeps a batch from opening a transaction that no marker will end.
//!
//! The first batch of a transaction gets a pass, and then the coordinator is asked. A marker that
//! arrives meanwhile voids the pass, for the coordinator's answer may be older than that marker.

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use corelane_protocol::{
    ErrorCode, LeaderEpoch,
    batch::{Batch, Marker, Rejection},
};
use corelane_storage::{ProducerSummary, SequenceCheck};

use super::{Acks, Outcome, Partition, Receipts};
use crate::{
    platform::Instant,
    txn::{Producer, Protocol},
};

const MAX_APPLICANTS: usize = 10_000;
/// Longer than any wait for a coordinator. Only a full table looks at it.
const APPLICANT_LIFETIME: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pass {
    number: u64,
    leader_epoch: LeaderEpoch,
    /// Of the producer's last marker here.
    coordinator_epoch: i32,
}

impl Pass {
    pub(crate) fn trusts(&self, coordinator_epoch: LeaderEpoch) -> bool {
        coordinator_epoch.0 >= self.coordinator_epoch
    }
}

/// The producers that were given a pass since their last marker.
#[derive(Default)]
pub(super) struct Applicants {
    by_id_and_epoch: BTreeMap<(i64, i16), Applicant>,
    last_number: u64,
    leader_epoch: Option<LeaderEpoch>,
}

struct Applicant {
    number: u64,
    /// Where the log knows no sequence, this keeps a batch from overtaking one that must retry.
    first_sequence: i32,
    last_seen: Instant,
}

impl Partition {
    /// Gives none if the producer's transaction is open here already.
    pub(crate) fn issue_pass(
        &self,
        producer: Producer,
        sequence: i32,
        protocol: Protocol,
    ) -> Result<Option<Pass>, ErrorCode> {
        let leader_epoch = self.with(|state| state.check_leader(None))?;
        let known = self.log.with(|log| log.producer(producer.id));
        if known.is_some_and(|known| known.epoch > producer.epoch) {
            return Err(ErrorCode::INVALID_PRODUCER_EPOCH);
        }
        if self.is_open_for(producer) {
            return Ok(None);
        }
        let first_sequence = if protocol == Protocol::Version2 { 0 } else { sequence };
        let now = self.io().now();
        let number =
            self.with(|state| state.applicants.note(producer, first_sequence, leader_epoch, now));
        Ok(Some(Pass {
            number: number.ok_or(ErrorCode::NOT_ENOUGH_REPLICAS)?,
            leader_epoch,
            coordinator_epoch: known.map_or(-1, |known| known.coordinator_epoch),
        }))
    }

    /// As `append`, for a batch whose pass the coordinator has confirmed, or that needed none.
    pub(crate) fn append_transactional(
        self: &Rc<Self>,
        batch: Batch,
        pass: Option<Pass>,
        acks: Acks,
        receipts: &Rc<Receipts>,
        now_ms: i64,
    ) {
        let producer = Producer::of(&batch.header);
        let would_open = !self.is_open_for(producer)
            && matches!(
                self.log.with(|log| log.check_sequence(&batch.header, now_ms)),
                SequenceCheck::Append | SequenceCheck::Stranger
            );
        if would_open && let Err(code) = self.check_pass(producer, pass) {
            return receipts.push(Outcome::refused(code));
        }
        if would_open
            && let Some(first) = self.overtaken_sequence(producer, batch.header.base_sequence)
        {
            let why = format!("producer {} must send sequence {first} first", producer.id);
            let rejection = Rejection::new(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER, why);
            let refusal = Outcome::refused(rejection);
            return self.with(|state| self.vouch_for_refusal(state, refusal, receipts));
        }
        self.append(batch, acks, receipts, now_ms);
    }

    /// Whether a transactional batch of `producer` may be appended at this moment.
    pub(crate) fn check_pass(
        &self,
        producer: Producer,
        pass: Option<Pass>,
    ) -> Result<(), ErrorCode> {
        let leader_epoch = self.with(|state| state.check_leader(None))?;
        let known = self.log.with(|log| log.producer(producer.id));
        let number = self.with(|state| Some(state.applicants.of(producer)?.number));
        match pass {
            _ if known.is_some_and(|known| known.epoch > producer.epoch) => {
                Err(ErrorCode::INVALID_PRODUCER_EPOCH)
            }
            _ if self.is_open_for(producer) => Ok(()),
            Some(pass) if pass.leader_epoch != leader_epoch => {
                Err(ErrorCode::NOT_LEADER_OR_FOLLOWER)
            }
            Some(pass) if Some(pass.number) == number => Ok(()),
            _ => Err(ErrorCode::INVALID_TXN_STATE),
        }
    }

    /// Returns whether the marker must be appended, which the caller does at once.
    /// `bumps_epoch` says that its epoch is above that of the transaction that it ends.
    pub(crate) fn accept_marker(
        &self,
        marker: Marker,
        bumps_epoch: bool,
    ) -> Result<bool, ErrorCode> {
        self.with(|state| state.check_leader(None))?;
        let producer = Producer { id: marker.producer_id, epoch: marker.producer_epoch };
        match self.log.with(|log| log.producer(producer.id)) {
            Some(known) if known.epoch > producer.epoch => Err(ErrorCode::INVALID_PRODUCER_EPOCH),
            Some(known) if known.coordinator_epoch > marker.coordinator_epoch => {
                Err(ErrorCode::TRANSACTION_COORDINATOR_FENCED)
            }
            // A late copy, which would end the producer's next transaction.
            _ if bumps_epoch && self.is_open_for(producer) => Ok(false),
            _ => {
                let last_ended_epoch = producer.epoch.saturating_sub(bumps_epoch.into());
                self.with(|state| state.applicants.void(producer.id, last_ended_epoch));
                Ok(true)
            }
        }
    }

    pub(crate) fn producers(&self) -> Result<Vec<ProducerSummary>, ErrorCode> {
        self.with(|state| state.check_replica(None))?;
        Ok(self.log.with(|log| log.producers()))
    }

    fn is_open_for(&self, producer: Producer) -> bool {
        let open = self.log.with(|log| log.open_transaction(producer.id));
        open.is_some_and(|open| open.producer_epoch == producer.epoch)
    }

    fn overtaken_sequence(&self, producer: Producer, sequence: i32) -> Option<i32> {
        let known = self.log.with(|log| log.producer(producer.id));
        let first = self.with(|state| Some(state.applicants.of(producer)?.first_sequence))?;
        (known.is_none() && sequence > first).then_some(first)
    }
}

impl Applicants {
    fn of(&self, producer: Producer) -> Option<&Applicant> {
        self.by_id_and_epoch.get(&(producer.id, producer.epoch))
    }

    /// Gives the number of its pass, unless there is no room.
    fn note(
        &mut self,
        producer: Producer,
        first_sequence: i32,
        leader_epoch: LeaderEpoch,
        now: Instant,
    ) -> Option<u64> {
        // Markers that came while this node was a follower have voided nothing.
        if self.leader_epoch.replace(leader_epoch) != Some(leader_epoch) {
            self.by_id_and_epoch.clear();
        }
        if self.of(producer).is_none() && self.by_id_and_epoch.len() >= MAX_APPLICANTS {
            self.by_id_and_epoch.retain(|_, known| known.last_seen + APPLICANT_LIFETIME > now);
            (self.by_id_and_epoch.len() < MAX_APPLICANTS).then_some(())?;
        }
        self.last_number += 1;
        let new = Applicant { number: self.last_number, first_sequence, last_seen: now };
        let applicant = self.by_id_and_epoch.entry((producer.id, producer.epoch)).or_insert(new);
        applicant.first_sequence = applicant.first_sequence.min(first_sequence);
        applicant.last_seen = now;
        Some(applicant.number)
    }

    fn void(&mut self, id: i64, through_epoch: i16) {
        let ended = (id, i16::MIN)..=(id, through_epoch);
        while let Some((&key, _)) = self.by_id_and_epoch.range(ended.clone()).next() {
            self.by_id_and_epoch.remove(&key);
        }
    }
}
