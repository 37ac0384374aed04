//! The transactional ids of one partition of `__transaction_state`.

use std::{rc::Rc, time::Duration};

use bytes::Bytes;
use corelane_protocol::{DecodeError, Encoder, ErrorCode, LeaderEpoch, Str, batch::Marker};
use rustc_hash::FxHashMap;

use super::{
    ending,
    record::Record,
    transaction::{Denial, Partitions, Phase, Producer, Protocol, Transaction, WRONG_PRODUCER},
};
use crate::{
    config::Config,
    coordinator::{Coordinator, Coordinators, InternalTopic, Machine, Registry, Step, Ticket},
};

pub(crate) const TOPIC: &str = "__transaction_state";
const COMMIT_TIMEOUT: Duration = Duration::from_secs(5);
/// What an id costs in memory, besides its text.
const BYTES_PER_ID: usize = 300;

pub(crate) struct Transactions {
    by_id: FxHashMap<Str, Transaction>,
    used_bytes: usize,
    max_bytes: usize,
    coordinator_epoch: LeaderEpoch,
    timeout_check_ms: i64,
    expiry_ms: i64,
    expiry_check_ms: i64,
    /// At most one for each id. They wait here until `courier` is there to take them.
    endings: Vec<Ending>,
    courier: Option<Ticket>,
}

/// A decided transaction, and the markers that it lacks.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Ending {
    pub(super) id: Str,
    pub(super) marker: Marker,
    pub(super) protocol: Protocol,
    pub(super) partitions: Partitions,
}

impl Transactions {
    pub(crate) fn get(&self, id: &str) -> Option<&Transaction> {
        self.by_id.get(id)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Str, &Transaction)> {
        self.by_id.iter()
    }

    pub(crate) fn count(&self) -> usize {
        self.by_id.len()
    }

    pub(crate) fn share_of_memory_used(&self) -> f64 {
        self.used_bytes as f64 / self.max_bytes as f64
    }

    pub(super) fn init(
        &mut self,
        id: &str,
        claimed: Option<Producer>,
        timeout_ms: i32,
        unused_id: Option<i64>,
        step: &mut Step<'_, Self>,
    ) -> Result<Producer, Denial> {
        let next = match self.get(id) {
            Some(known) => known.init(claimed, timeout_ms, unused_id, step.wall_ms)?,
            None if self.used_bytes + weight(id) > self.max_bytes => {
                return Err(Denial::Refused(ErrorCode::POLICY_VIOLATION));
            }
            None => {
                let producer_id = unused_id.ok_or(Denial::NeedsProducerId)?;
                Transaction::new(producer_id, timeout_ms, step.wall_ms)
            }
        };
        let granted = (next.phase == Phase::Empty).then_some(next.producer);
        self.store(id, Some(next), step);
        granted.ok_or(Denial::StillEnding)
    }

    /// The transaction that `producer` may write in.
    pub(super) fn verify(&self, id: &str, producer: Producer) -> Result<&Transaction, Denial> {
        let known = self.known(id)?;
        known.check_writer(producer).map(|()| known)
    }

    pub(super) fn add(
        &mut self,
        id: &str,
        producer: Producer,
        added: &Partitions,
        protocol: Protocol,
        step: &mut Step<'_, Self>,
    ) -> Result<(), Denial> {
        let next = self.known(id)?.add(producer, added, protocol, step.wall_ms)?;
        self.store(id, next, step);
        Ok(())
    }

    pub(super) fn end(
        &mut self,
        id: &str,
        producer: Producer,
        commits: bool,
        protocol: Protocol,
        unused_id: Option<i64>,
        step: &mut Step<'_, Self>,
    ) -> Result<Producer, Denial> {
        let next = self.known(id)?.end(producer, commits, protocol, unused_id, step.wall_ms)?;
        self.store(id, next, step);
        Ok(self.known(id)?.successor())
    }

    pub(super) fn complete(
        &mut self,
        id: &str,
        unused_id: Option<i64>,
        step: &mut Step<'_, Self>,
    ) -> Result<(), Denial> {
        let next = self.known(id)?.complete(unused_id, step.wall_ms)?;
        self.store(id, next, step);
        Ok(())
    }

    /// Answers `ticket` as soon as there are endings that nobody has taken.
    pub(super) fn take_endings(&mut self, step: &mut Step<'_, Self>, ticket: Ticket) {
        self.courier = Some(ticket);
        self.hand_over_endings(step);
    }

    fn hand_over_endings(&mut self, step: &mut Step<'_, Self>) {
        if let Some(ticket) = self.courier.take_if(|_| !self.endings.is_empty()) {
            step.answer(ticket, std::mem::take(&mut self.endings));
        }
    }

    fn known(&self, id: &str) -> Result<&Transaction, Denial> {
        self.get(id).ok_or(WRONG_PRODUCER)
    }

    fn store(&mut self, id: &str, next: Option<Transaction>, step: &mut Step<'_, Self>) {
        if next.is_some() {
            let id = self.by_id.get_key_value(id).map_or_else(|| id.into(), |(id, _)| id.clone());
            self.record(Record { id: id.clone(), transaction: next }, step);
            self.plan(id, step);
        }
    }

    /// Arranges for what happens to an id if no request comes.
    fn plan(&mut self, id: Str, step: &mut Step<'_, Self>) {
        let transaction = &self.by_id[&id];
        if let Phase::Prepared { commits } = transaction.phase {
            let marker = Marker {
                producer_id: transaction.producer.id,
                producer_epoch: transaction.producer.epoch,
                commits,
                coordinator_epoch: self.coordinator_epoch.0,
            };
            let (protocol, partitions) = (transaction.protocol, transaction.partitions.clone());
            self.endings.push(Ending { id, marker, protocol, partitions });
            self.hand_over_endings(step);
        } else if let Some(due_ms) = self.due_ms(transaction) {
            let wait_ms = due_ms.saturating_sub(step.wall_ms).max(0);
            step.wake_by(id, step.now + Duration::from_millis(wait_ms as u64));
        }
    }

    /// When it times out or expires: at the next tick of its check interval, as in Kafka.
    fn due_ms(&self, transaction: &Transaction) -> Option<i64> {
        let (since_ms, limit_ms, tick_ms) = match transaction.phase {
            Phase::Prepared { .. } => return None,
            Phase::Ongoing => {
                (transaction.started_ms, transaction.timeout_ms.into(), self.timeout_check_ms)
            }
            _ => (transaction.updated_ms, self.expiry_ms, self.expiry_check_ms),
        };
        Some((since_ms.saturating_add(limit_ms) / tick_ms * tick_ms).saturating_add(tick_ms))
    }
}

fn weight(id: &str) -> usize {
    BYTES_PER_ID + id.len()
}

impl Machine for Transactions {
    const TOPIC: &'static str = TOPIC;

    type Record = Record;
    type Timer = Str;
    type Answer = Vec<Ending>;

    fn topic(config: &Config) -> InternalTopic {
        InternalTopic {
            name: TOPIC,
            partitions: config.transaction_state_log_num_partitions,
            replication_factor: config
                .is_given("transaction.state.log.replication.factor")
                .then_some(config.transaction_state_log_replication_factor),
            configs: vec![
                ("cleanup.policy", "compact".to_owned()),
                ("compression.type", "uncompressed".to_owned()),
                ("min.insync.replicas", config.transaction_state_log_min_isr.to_string()),
                ("segment.bytes", config.transaction_state_log_segment_bytes.to_string()),
                ("unclean.leader.election.enable", "false".to_owned()),
            ],
            commit_timeout: COMMIT_TIMEOUT,
        }
    }

    fn registry(coordinators: &Coordinators) -> &Registry<Self> {
        &coordinators.transactions
    }

    fn new(config: &Config, coordinator_epoch: LeaderEpoch, _seed: u64) -> Self {
        Self {
            by_id: FxHashMap::default(),
            used_bytes: 0,
            max_bytes: config.transaction_state_max_bytes,
            coordinator_epoch,
            timeout_check_ms: config.transaction_timeout_check_ms,
            expiry_ms: config.transactional_id_expiration_ms,
            expiry_check_ms: config.transactional_id_expiry_check_ms,
            endings: Vec::new(),
            courier: None,
        }
    }

    fn on_started(coordinator: &Rc<Coordinator<Self>>) {
        ending::start_courier(coordinator);
    }

    fn encode(record: &Record, key: &mut Encoder, value: &mut Encoder) {
        record.encode(key, value);
    }

    fn decode(key: Bytes, value: Option<Bytes>) -> Result<Record, DecodeError> {
        Record::decode(key, value)
    }

    fn replay(&mut self, Record { id, transaction }: Record, _: Option<i64>) {
        let (weight, stays) = (weight(&id), transaction.is_some());
        let replaced = match transaction {
            Some(transaction) => self.by_id.insert(id, transaction),
            None => self.by_id.remove(&id),
        };
        self.used_bytes += weight * usize::from(stays);
        self.used_bytes -= weight * usize::from(replaced.is_some());
    }

    fn on_loaded(&mut self, step: &mut Step<'_, Self>) {
        let ids: Vec<Str> = self.by_id.keys().cloned().collect();
        ids.into_iter().for_each(|id| self.plan(id, step));
    }

    fn on_timer(&mut self, id: Str, step: &mut Step<'_, Self>) {
        let Some(transaction) = self.get(&id) else { return };
        match self.due_ms(transaction) {
            None => {}
            Some(due_ms) if due_ms > step.wall_ms => self.plan(id, step),
            Some(_) if transaction.phase == Phase::Ongoing => {
                let timeout_ms = transaction.timeout_ms;
                tracing::info!(
                    "aborting the transaction of {id:?}: it is over {timeout_ms} ms old"
                );
                self.store(&id, Some(transaction.fence(step.wall_ms)), step);
            }
            Some(_) => self.record(Record { id, transaction: None }, step),
        }
    }
}
