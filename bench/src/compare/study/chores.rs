//! Piles up work for compaction and retention, and sets them going as a round starts.

use std::collections::BTreeMap;
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use corelane_protocol::batch::BatchBuilder;
use corelane_protocol::messages::describe_log_dirs::DescribeLogDirsRequest;
use corelane_protocol::messages::incremental_alter_configs::{
    AlterConfigsResource, AlterableConfig, IncrementalAlterConfigsRequest,
};
use corelane_protocol::messages::produce::{
    PartitionProduceData, ProduceRequest, TopicProduceData,
};

use crate::cluster::{Cluster, REQUEST_TIMEOUT_MS};
use crate::measure::Subject;

/// Each topic, with the setting that makes the broker clean it.
const TOPICS: [(&str, (&str, &str)); 2] = [
    ("chores-compacted", ("cleanup.policy", "compact")),
    ("chores-expiring", ("retention.bytes", "1")),
];
const PARTITIONS: usize = 16;
const SEGMENT_BYTES: usize = 4 << 20;
const KEYS_PER_PARTITION: u32 = 10_000;
const RECORDS_PER_BATCH: usize = 128;
const VALUE_BYTES: usize = 240;
/// Makes 256 MiB of each topic.
const BATCHES_PER_PARTITION: usize = 512;
const TOPIC_RESOURCE: i8 = 2;

pub struct Chores {
    bootstrap: Vec<String>,
    cluster: Cluster,
    piled_bytes: [i64; 2],
    are_done: bool,
    bytes_at_end: Option<JoinHandle<Result<[i64; 2]>>>,
}

impl Chores {
    pub fn pile_up(subject: &Subject) -> Result<Self> {
        let mut cluster = Cluster::new(&subject.bootstrap);
        let settings = BTreeMap::from([("segment.bytes".to_owned(), SEGMENT_BYTES.to_string())]);
        for (topic, _) in TOPICS {
            cluster.create_topic(topic, PARTITIONS, 1, &settings)?;
            cluster.wait_until_in_sync(topic, PARTITIONS, 1)?;
            fill(&mut cluster, topic)?;
        }
        // Or the round would measure the kernel writing all that back.
        rustix::fs::sync();
        let piled_bytes = sizes(&mut cluster)?;
        Ok(Self {
            bootstrap: subject.bootstrap.clone(),
            cluster,
            piled_bytes,
            are_done: false,
            bytes_at_end: None,
        })
    }

    /// Has the topics cleaned if `are_done`, and notes their sizes once `length` has passed.
    pub fn begin(&mut self, are_done: bool, length: Duration) -> Result<()> {
        self.are_done = are_done;
        let resources = TOPICS.map(|(topic, (key, value))| AlterConfigsResource {
            resource_type: TOPIC_RESOURCE,
            resource_name: topic.into(),
            configs: vec![AlterableConfig {
                name: key.into(),
                value: Some(value.into()),
                ..Default::default()
            }],
        });
        let request = IncrementalAlterConfigsRequest {
            resources: resources.into(),
            validate_only: !are_done,
        };
        for result in self.cluster.ask_any(0..=1, &request)?.responses {
            ensure!(result.error_code.is_ok(), "cannot change a topic: {}", result.error_code);
        }
        let mut cluster = Cluster::new(&self.bootstrap);
        self.bytes_at_end = Some(thread::spawn(move || {
            thread::sleep(length);
            sizes(&mut cluster)
        }));
        Ok(())
    }

    /// What compaction removed during the round. Fails unless both chores made progress.
    pub fn cleaned_mib(&mut self) -> Result<f64> {
        let watcher = self.bytes_at_end.take().context("the round has not begun")?;
        let left = watcher.join().map_err(|_| anyhow!("a thread has panicked"))??;
        let removed = [0, 1].map(|topic| self.piled_bytes[topic] - left[topic]);
        ensure!(
            !self.are_done || removed.iter().all(|bytes| *bytes > 0),
            "compaction and retention removed {removed:?} bytes; raise --round-seconds"
        );
        Ok(removed[0] as f64 / f64::from(1 << 20))
    }
}

impl Drop for Chores {
    fn drop(&mut self) {
        for (topic, _) in TOPICS {
            // The next round fails by name if one is left.
            _ = self.cluster.delete_topic(topic);
        }
    }
}

fn fill(cluster: &mut Cluster, topic: &str) -> Result<()> {
    let now_ms = SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as i64;
    let mut random = fastrand::Rng::with_seed(0);
    for _ in 0..BATCHES_PER_PARTITION {
        let mut batch = BatchBuilder::new();
        for _ in 0..RECORDS_PER_BATCH {
            let key = random.u32(..KEYS_PER_PARTITION).to_be_bytes();
            batch.push(now_ms, Some(&key), Some(&[b'v'; VALUE_BYTES]));
        }
        let records = Some(batch.build().to_bytes());
        let each = (0..PARTITIONS as i32)
            .map(|index| PartitionProduceData { index, records: records.clone() });
        let data = TopicProduceData {
            name: topic.into(),
            partition_data: each.collect(),
            ..Default::default()
        };
        let request = ProduceRequest {
            acks: 1,
            timeout_ms: REQUEST_TIMEOUT_MS,
            topic_data: vec![data],
            transactional_id: None,
        };
        for result in cluster
            .ask_any(3..=9, &request)?
            .responses
            .iter()
            .flat_map(|it| &it.partition_responses)
        {
            ensure!(result.error_code.is_ok(), "cannot fill {topic}: {}", result.error_code);
        }
    }
    Ok(())
}

fn sizes(cluster: &mut Cluster) -> Result<[i64; 2]> {
    let dirs = cluster.ask_any(1..=4, &DescribeLogDirsRequest { topics: None })?.results;
    Ok(TOPICS.map(|(name, _)| {
        let topics = dirs.iter().flat_map(|dir| &dir.topics).filter(|topic| topic.name == name);
        topics.flat_map(|topic| &topic.partitions).map(|partition| partition.partition_size).sum()
    }))
}
