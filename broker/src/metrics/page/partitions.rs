//! The node's replicas: all together, by topic, and one by one.

use std::collections::BTreeMap;

use corelane_storage::{MAX_PRODUCERS, PartitionId};

use super::Column;
use crate::{
    metrics::{
        Detail,
        ledger::{Ledger, Traffic},
        sample::{NodeSample, Table},
        text::Text,
    },
    partition::{Leading, PartitionSample},
};

fn if_leading(replica: &PartitionSample, value: impl Fn(&Leading) -> f64) -> f64 {
    replica.leading.as_ref().map_or(0.0, value)
}

/// Summed over the node.
const NODE: [Column<PartitionSample>; 6] = [
    ("replicas", "Replicas whose log is open.", |_| 1.0),
    ("leader_partitions", "Partitions that this node leads.", |it| it.leading.is_some().into()),
    ("under_replicated_partitions", "Those of them with a replica that is not in sync.", |it| {
        if_leading(it, |it| (it.in_sync < it.replicas).into())
    }),
    ("at_min_isr_partitions", "Those with just min.insync.replicas in sync.", |it| {
        if_leading(it, |it| (it.in_sync == it.min_in_sync).into())
    }),
    ("under_min_isr_partitions", "Those with fewer, which refuse acks=all.", |it| {
        if_leading(it, |it| (it.in_sync < it.min_in_sync).into())
    }),
    ("unwritable_replicas", "Replicas that refuse records because of their disk.", |it| {
        (!it.is_writable).into()
    }),
];

const TRAFFIC: [Column<Traffic>; 5] = [
    ("topic_batches_in_total", "Batches appended as leader.", |it| it.batches_in as f64),
    ("topic_records_in_total", "Records appended as leader.", |it| it.records_in as f64),
    ("topic_bytes_in_total", "Bytes appended as leader.", |it| it.bytes_in as f64),
    ("topic_replicated_bytes_total", "Bytes appended as follower.", |it| {
        it.replicated_bytes as f64
    }),
    ("topic_bytes_out_total", "Bytes read for consumers.", |it| it.bytes_out as f64),
];

/// Summed over a topic's replicas.
const TOPIC: [Column<PartitionSample>; 3] = [
    ("topic_size_bytes", "The size of this node's replicas.", |it| it.size_bytes as f64),
    ("topic_segments", "Their segments.", |it| it.segments as f64),
    ("topic_unstable_records", "What open transactions hide from read_committed readers.", |it| {
        if_leading(it, |_| (it.high_watermark - it.stable_offset).max(0) as f64)
    }),
];

const PARTITION: [Column<PartitionSample>; 6] = [
    ("partition_records_in_total", "Records appended.", |it| it.load.records_in as f64),
    ("partition_bytes_in_total", "Bytes appended.", |it| it.load.bytes_in as f64),
    ("partition_bytes_out_total", "Bytes read for consumers.", |it| it.load.bytes_out as f64),
    ("partition_size_bytes", "The size of the log.", |it| it.size_bytes as f64),
    ("partition_start_offset", "The log start offset.", |it| it.start_offset as f64),
    ("partition_high_watermark", "Where consumers' reads end.", |it| it.high_watermark as f64),
];

/// Each with its core. One that changed cores during the scrape is here once.
pub(super) struct Replicas<'a>(BTreeMap<PartitionId, (usize, &'a PartitionSample)>);

impl<'a> Replicas<'a> {
    pub fn of(node: &'a NodeSample) -> Self {
        let all = node.cores().flat_map(|(core, sample)| {
            sample.partitions.iter().map(move |replica| (replica.id, (core, replica)))
        });
        Self(all.collect())
    }

    fn all(&self) -> impl Iterator<Item = &'a PartitionSample> {
        self.0.values().map(|(_, replica)| *replica)
    }

    pub fn high_watermark(&self, id: PartitionId) -> Option<i64> {
        self.0.get(&id).map(|(_, replica)| replica.high_watermark)
    }

    pub fn producers(&self) -> Table {
        self.all().fold(Table::default(), |all, it| all.and(Table::of(it.producers, MAX_PRODUCERS)))
    }

    pub fn write(&self, text: &mut Text, node: &NodeSample, ledger: &Ledger, detail: Detail) {
        for (name, help, value) in NODE {
            text.gauge(name, help).set(self.all().fold(0.0, |sum, it| sum + value(it)));
        }
        text.gauge("offline_replicas", "Replicas whose log cannot be opened.")
            .set(node.cores().map(|(_, core)| core.offline.len()).sum::<usize>());
        let lags = self.all().filter_map(|it| Some(it.leading.as_ref()?.follower_lag));
        text.gauge("follower_max_lag_records", "The most that a follower of this node lacks.")
            .set(lags.max().unwrap_or(0));

        let Some(image) = &node.image else { return };
        let replicas: Vec<_> = self.0.values().copied().collect();
        let topics = replicas.chunk_by(|a, b| a.1.id.topic == b.1.id.topic);
        let mut topics: Vec<_> =
            topics.filter_map(|its| Some((image.topic(its[0].1.id.topic)?, its))).collect();
        topics.sort_by_key(|(topic, _)| &topic.name);
        for (name, help, value) in TRAFFIC {
            let mut family = text.counter(name, help);
            for (topic, _) in &topics {
                let traffic = ledger.topics.get(&topic.id).copied().unwrap_or_default();
                family.add(&[("topic", &topic.name)], value(&traffic));
            }
        }
        for (name, help, value) in TOPIC {
            let mut family = text.gauge(name, help);
            for (topic, replicas) in &topics {
                let sum = replicas.iter().fold(0.0, |sum, (_, it)| sum + value(it));
                family.add(&[("topic", &topic.name)], sum);
            }
        }
        if detail == Detail::Topics {
            return;
        }
        let each =
            || topics.iter().flat_map(|(topic, its)| its.iter().map(|it| (&topic.name, *it)));
        let mut family = text.gauge("partition_info", "Each replica's core and role.");
        for (topic, (core, it)) in each() {
            let (index, role) = (it.id.index, it.leading.as_ref().map_or("follower", |_| "leader"));
            family.add(
                &[("topic", topic), ("partition", &index), ("core", &core), ("role", &role)],
                1,
            );
        }
        for (name, help, value) in PARTITION {
            let mut family = text.metric(name, help);
            for (topic, (_, it)) in each() {
                family.add(&[("topic", topic), ("partition", &it.id.index)], value(it));
            }
        }
    }
}
