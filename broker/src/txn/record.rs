//! A transactional id's state as a record of `__transaction_state`, in Kafka's format.

use bytes::Bytes;
use corelane_protocol::{
    DecodeError, Encoder, Str,
    records::{
        Prefixed,
        transactions::{PartitionsSchema, TransactionLogKey, TransactionLogValue},
    },
};

use super::transaction::{Phase, Producer, Protocol, Transaction};

const NO_PRODUCER: i64 = -1;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Record {
    pub(super) id: Str,
    /// `None` forgets the id.
    pub(super) transaction: Option<Transaction>,
}

impl Record {
    pub(super) fn encode(&self, key: &mut Encoder, value: &mut Encoder) {
        TransactionLogKey { transactional_id: self.id.clone() }.encode(key);
        if let Some(transaction) = &self.transaction {
            to_value(transaction).encode(value);
        }
    }

    pub(super) fn decode(key: Bytes, value: Option<Bytes>) -> Result<Self, DecodeError> {
        let id = TransactionLogKey::decode(&key)?.transactional_id;
        let value = value.as_ref().map(TransactionLogValue::decode).transpose()?;
        Ok(Self { id, transaction: value.map(from_value).transpose()? })
    }
}

fn to_value(transaction: &Transaction) -> TransactionLogValue {
    let Producer { id, epoch } = transaction.producer;
    let topics = transaction.partitions.iter().map(|(topic, indexes)| PartitionsSchema {
        topic: topic.clone(),
        partition_ids: indexes.iter().copied().collect(),
    });
    let previous_id = transaction.previous.map(|previous| previous.id).filter(|old| *old != id);
    TransactionLogValue {
        producer_id: id,
        producer_epoch: epoch,
        transaction_timeout_ms: transaction.timeout_ms,
        transaction_status: transaction.phase.number() as i8,
        transaction_partitions: (transaction.phase != Phase::Empty).then(|| topics.collect()),
        transaction_last_update_timestamp_ms: transaction.updated_ms,
        transaction_start_timestamp_ms: transaction.started_ms,
        previous_producer_id: previous_id.unwrap_or(NO_PRODUCER),
        next_producer_id: transaction.next_id.unwrap_or(NO_PRODUCER),
        client_transaction_version: if transaction.protocol == Protocol::Version2 { 2 } else { 0 },
    }
}

fn from_value(value: TransactionLogValue) -> Result<Transaction, DecodeError> {
    let status = value.transaction_status;
    let phase = usize::try_from(status).ok().and_then(|status| Phase::ALL.get(status));
    let present = |id| Some(id).filter(|id| *id != NO_PRODUCER);
    let topics = value.transaction_partitions.into_iter().flatten();
    let mut transaction = Transaction {
        producer: Producer { id: value.producer_id, epoch: value.producer_epoch },
        previous: None,
        next_id: present(value.next_producer_id),
        phase: phase.ok_or(DecodeError::UnsupportedVersion(status.into()))?.0,
        protocol: Protocol::of(value.client_transaction_version, 2),
        partitions: topics.map(|it| (it.topic, it.partition_ids.into_iter().collect())).collect(),
        timeout_ms: value.transaction_timeout_ms,
        started_ms: value.transaction_start_timestamp_ms,
        updated_ms: value.transaction_last_update_timestamp_ms,
    };
    transaction.previous = transaction.implied_previous(present(value.previous_producer_id));
    Ok(transaction)
}
