//! A leader's orders to a running follower. Each part of the input is a byte of choices, and the
//! body of a request whose sealed value lacks its checksum.

use bytes::Bytes;
use corelane_protocol::batch::{Batch, BatchBuilder, Marker};
use corelane_quorum::{Levels, seal, unseal};

use super::{
    Target,
    node::{Kept, Rig, Wire},
    target::{joined, mend_batches, parts, with_checksum},
};
use crate::replication::wire::{self, Compaction, Hello, Order, Position, Push, Status};

pub(super) const TARGET: Target = Target { name: "leader_pushes", run, seeds, max_mib: 64 };

const REPORT: Order = Order::Report(Compaction { wanted_end: 0, agreed_end: 0 });
const ANYWHERE: Position = Position { end: 0, last_epoch: 0 };

thread_local!(static RIG: Kept = const { Kept::new(None) });

fn run(input: &[u8]) {
    Rig::reuse(
        &RIG,
        || Rig::start(&[2, 1], ""),
        async |rig| {
            lead(rig, input).await;
        },
    );
}

async fn lead(rig: &Rig, input: &[u8]) -> Option<()> {
    let mut link = Wire::dial(&rig.sim.io(), 1).await?;
    let hello =
        Hello { cluster_id: rig.cluster_id.0, from: 2, to: 1, core: 0, levels: Levels::KNOWN };
    link.exchange(&wire::request_head(wire::HELLO, &seal(&hello), 0)[4..])
        .await
        .expect("a welcome");
    for part in parts(input).into_iter().take(8) {
        let (&choices, body) = part.split_first()?;
        let mut records = Bytes::copy_from_slice(body);
        let mut pushes: Vec<Push> =
            unseal(&with_checksum(&wire::take_sealed(&mut records).ok()?)).ok()?;
        let mut records = records.to_vec();
        if let [Status::At(position)] = order(rig, &mut link, vec![push(REPORT, 0)], &[]).await?[..]
            && choices & 1 == 0
        {
            aim(&mut pushes, &mut records, position);
        }
        mend_batches(&mut records);
        order(rig, &mut link, pushes, &records).await?;
    }
    Some(())
}

/// Where the follower's log ends depends on earlier inputs.
fn aim(pushes: &mut [Push], records: &mut [u8], position: Position) {
    for push in pushes {
        if let Order::Append { expected, .. }
        | Order::Cut { expected, .. }
        | Order::Restart { expected, .. } = &mut push.order
        {
            *expected = position;
        }
    }
    if let Some(base_offset) = records.first_chunk_mut() {
        *base_offset = position.end.to_be_bytes();
    }
}

async fn order(
    rig: &Rig,
    link: &mut Wire,
    mut pushes: Vec<Push>,
    records: &[u8],
) -> Option<Vec<Status>> {
    pushes.iter_mut().for_each(|push| push.topic = rig.topic_id.0);
    let head = wire::request_head(wire::PUSHES, &seal(&pushes), records.len());
    let answer = link.exchange(&[&head[4..], records].concat()).await?;
    let statuses: Vec<Status> = unseal(&answer).expect("a follower's answer can be read");
    assert_eq!(statuses.len(), pushes.len());
    Some(statuses)
}

fn push(order: Order, record_bytes: usize) -> Push {
    let record_bytes = record_bytes as u32;
    Push { topic: [0; 16], index: 0, leader_epoch: 0, log_start: 0, order, record_bytes }
}

fn seeds() -> Vec<Vec<u8>> {
    let part = |order, batch: Option<Batch>| {
        let records = batch.map(|batch| batch.to_bytes()).unwrap_or_default();
        let sealed = seal(&vec![push(order, records.len())]);
        [&[0], &wire::answer(&sealed[4..])[..], &records].concat()
    };
    let mut data = BatchBuilder::new().producer(1, 0, 0).transactional();
    data.push(0, Some(b"k"), Some(b"v"));
    let marker = Marker { producer_id: 1, producer_epoch: 0, commits: false, coordinator_epoch: 0 };
    let append = Order::Append { expected: ANYWHERE, high_watermark: 3 };
    let mut seeds = vec![
        part(append, Some(data.build())),
        part(append, Some(marker.to_batch(0))),
        part(Order::Compare(Compaction { wanted_end: 2, agreed_end: 1 }), None),
        part(Order::Cut { expected: ANYWHERE, epoch: 0, end: 1 }, None),
        part(Order::Restart { expected: ANYWHERE, start: 5 }, None),
    ];
    seeds.push(joined(seeds.clone()));
    seeds
}
