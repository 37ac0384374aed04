//! Waits for a healed cluster to be whole again.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use corelane_bench::cluster::{Cluster, by_leader};
use corelane_protocol::ErrorCode;
use corelane_protocol::messages::describe_quorum::request::{
    DescribeQuorumRequest, PartitionData, TopicData,
};
use corelane_protocol::messages::list_offsets::{
    ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic,
};

use super::{PARTITIONS, TOPIC};
use crate::clock::Clock;
use crate::nodes::{self, Node};

/// Copying a whole log to a wiped node takes minutes on a crowded machine.
pub const LIMIT: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
enum End {
    HighWatermark = 0,
    StableOffset = 1,
}

/// Every partition must take new records and get past the transactions that were open, with all
/// replicas in sync and all nodes voting. Returns how long that took.
pub fn await_whole(clock: &Clock, nodes: &[Node]) -> Result<Duration> {
    let (start, bootstrap) = (clock.now(), nodes::addresses(nodes));
    let (cluster, deadline) = (&mut Cluster::new(&bootstrap), start + LIMIT);
    let before = clock.retry(deadline, || ends(cluster, End::HighWatermark))?;
    clock.retry(deadline, || {
        let stable = ends(cluster, End::StableOffset)?;
        let has_moved = stable.iter().zip(&before).all(|(stable, before)| stable > before);
        ensure!(has_moved, "the stable offsets {stable:?} have not all passed {before:?}");
        nodes::ensure_in_sync(nodes)?;
        ensure_all_vote(cluster)
    })?;
    Ok(clock.now() - start)
}

fn ends(cluster: &mut Cluster, end: End) -> Result<Vec<i64>> {
    const LATEST: i64 = -1;
    let mut ends = vec![None; PARTITIONS];
    for (leader, led) in by_leader(&cluster.placements(TOPIC, PARTITIONS)?) {
        let latest = |index: u32| ListOffsetsPartition {
            partition_index: index as i32,
            timestamp: LATEST,
            ..Default::default()
        };
        let partitions = led.into_iter().map(latest).collect();
        let request = ListOffsetsRequest {
            replica_id: -1,
            isolation_level: end as i8,
            topics: vec![ListOffsetsTopic { name: TOPIC.into(), partitions }],
            ..Default::default()
        };
        let reply = cluster.ask(leader, 5..=7, &request)?;
        for found in reply.topics.iter().flat_map(|topic| &topic.partitions) {
            let (index, code) = (found.partition_index, found.error_code);
            ensure!(code == ErrorCode::NONE, "{leader} answers {code} for {TOPIC}-{index}");
            *ends.get_mut(index as usize).context("no such partition")? = Some(found.offset);
        }
    }
    ends.into_iter().collect::<Option<_>>().context("a partition has no leader")
}

/// A node with a new disk is an observer until it has its seat back.
fn ensure_all_vote(cluster: &mut Cluster) -> Result<()> {
    let partitions = vec![PartitionData::default()];
    let topics = vec![TopicData { topic_name: "__cluster_metadata".into(), partitions }];
    let reply = cluster.ask_any(0..=2, &DescribeQuorumRequest { topics })?;
    let quorum = reply.topics.iter().flat_map(|topic| &topic.partitions).next();
    let quorum = quorum.filter(|it| it.error_code == ErrorCode::NONE).context("no controller")?;
    let voters = &quorum.current_voters;
    let caught_up = voters.iter().filter(|it| it.log_end_offset >= quorum.high_watermark).count();
    ensure!(
        caught_up == nodes::NODE_COUNT && quorum.observers.is_empty(),
        "not all nodes vote and have caught up: {quorum:?}"
    );
    Ok(())
}
