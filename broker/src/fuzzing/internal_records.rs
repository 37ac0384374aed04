//! The records of the internal topics, as a coordinator loads them. The input's first byte picks
//! the topic. Each part is a record: a byte of choices, the key's length, the key and the value.

use std::{sync::LazyLock, time::Duration};

use bytes::Bytes;
use corelane_protocol::{
    Encoder, LeaderEpoch, Uuid,
    batch::{Batch, BatchBuilder, Marker},
    records::{Prefixed, groups::*, transactions::*},
};
use corelane_quorum::Image;

use super::{
    Target, load_settings,
    messages::filled,
    target::{joined, parts},
};
use crate::{
    config::Config,
    coordinator::{Effects, Machine},
    group::Groups,
    platform::Instant,
    txn::Transactions,
};

pub(super) const TARGET: Target = Target { name: "internal_records", run, seeds, max_mib: 8 };

static CONFIG: LazyLock<Config> = LazyLock::new(|| load_settings(b"").expect("valid defaults"));

fn run(input: &[u8]) {
    match input.split_first() {
        Some((0, records)) => load::<Groups>(records),
        Some((_, records)) => load::<Transactions>(records),
        None => {}
    }
}

fn load<M: Machine>(input: &[u8]) {
    let mut machine = M::new(&CONFIG, LeaderEpoch(0), 1);
    for part in parts(input) {
        let [choices, key_len, rest @ ..] = part else { continue };
        let (key, value) = rest.split_at(rest.len().min(usize::from(*key_len)));
        let value = Some(value).filter(|value| !value.is_empty());
        if let Some(written) = recode::<M>(key, value) {
            assert_eq!(recode::<M>(&written.0, written.1.as_deref()), Some(written.clone()));
        }
        machine.replay_batch(&batch(*choices, key, value)).ok();
    }

    let (mut effects, image) = (Effects::<M>::new(), Image::empty(Uuid::ZERO));
    effects.step(Instant::ZERO, 0, &image, |step| machine.on_loaded(step));
    for days in [1, 30] {
        let later = Duration::from_secs(days * 86_400);
        effects.step(Instant::ZERO + later, later.as_millis() as i64, &image, |step| {
            (0..20).take_while(|_| step.run_due_timer(&mut machine)).count()
        });
    }
    let mut next = M::new(&CONFIG, LeaderEpoch(1), 1);
    for batch in &effects.batches {
        next.replay_batch(batch).expect("a coordinator can read what it writes");
    }
}

fn recode<M: Machine>(key: &[u8], value: Option<&[u8]>) -> Option<(Bytes, Option<Bytes>)> {
    let record = M::decode(Bytes::copy_from_slice(key), value.map(Bytes::copy_from_slice)).ok()?;
    let (mut key, mut value) = (Encoder::new(), Encoder::new());
    M::encode(&record, &mut key, &mut value);
    Some((key.take().0, Some(value.take().0).filter(|value| !value.is_empty())))
}

fn batch(choices: u8, key: &[u8], value: Option<&[u8]>) -> Batch {
    let (producer_id, commits) = (i64::from(choices >> 7), choices & 4 != 0);
    let mut builder = match choices & 3 {
        1 => BatchBuilder::new().producer(producer_id, 0, 0).transactional(),
        2 => {
            return Marker { producer_id, producer_epoch: 0, commits, coordinator_epoch: 0 }
                .to_batch(0);
        }
        _ => BatchBuilder::new(),
    };
    builder.push(0, Some(key), value);
    builder.build()
}

/// Every key is a list of strings and numbers, and bytes after its last field are ignored.
fn record<K: Prefixed, V: Prefixed>(flexible_version: i16) -> Vec<u8> {
    let prefix = flexible_version.to_be_bytes();
    let value = filled(&|body| {
        let mut out = Encoder::new();
        V::decode(&[&prefix, body].concat().into()).ok()?.encode_as(&mut out, flexible_version);
        Some(out.as_slice()[prefix.len()..].to_vec())
    });
    let key = [&K::PREFIX.to_be_bytes()[..], b"\0\x01t\0\x01t\0\0\0\0"].concat();
    [&[0, key.len() as u8][..], &key, &prefix, &value.expect("any bytes fit its fields")].concat()
}

fn seeds() -> Vec<Vec<u8>> {
    let offset = record::<OffsetCommitKey, OffsetCommitValue>(4);
    let pending = [&[1], &offset[1..]].concat();
    let classic = vec![record::<GroupMetadataKey, GroupMetadataValue>(4), pending, vec![6, 0]];
    let consumer = vec![
        record::<ConsumerGroupMetadataKey, ConsumerGroupMetadataValue>(0),
        record::<ConsumerGroupMemberMetadataKey, ConsumerGroupMemberMetadataValue>(0),
        record::<ConsumerGroupRegularExpressionKey, ConsumerGroupRegularExpressionValue>(0),
        record::<ConsumerGroupTargetAssignmentMemberKey, ConsumerGroupTargetAssignmentMemberValue>(
            0,
        ),
        record::<
            ConsumerGroupTargetAssignmentMetadataKey,
            ConsumerGroupTargetAssignmentMetadataValue,
        >(0),
        record::<ConsumerGroupCurrentMemberAssignmentKey, ConsumerGroupCurrentMemberAssignmentValue>(
            0,
        ),
        offset,
    ];
    let transaction = vec![record::<TransactionLogKey, TransactionLogValue>(1)];
    let topics = [(0, classic), (0, consumer), (1, transaction)];
    topics.map(|(topic, records)| [vec![topic], joined(records)].concat()).into()
}
