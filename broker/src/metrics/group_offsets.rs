//! One core's groups and their offsets, with the ends of the partitions that other brokers lead.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use corelane_protocol::{
    BrokerId, Str,
    messages::list_offsets::{ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic},
};
use corelane_quorum::Image;
use corelane_storage::{Disk, PartitionId};
use futures_util::future::join_all;

use super::sample::Table;
use crate::{group::GroupSample, platform::Instant, shard::Shard};

/// What the offsets of all cores may take in a scrape, counted as if each had a line on the page.
const MAX_BYTES: usize = 32 << 20;
const BYTES_PER_LINE: usize = 64;
const PARTITIONS_PER_REQUEST: usize = 256;
const LEADER_PATIENCE: Duration = Duration::from_secs(2);
const LATEST: i64 = -1;

#[derive(Default)]
pub(super) struct GroupsSample {
    pub table: Table,
    pub by_state: BTreeMap<&'static str, usize>,
    /// Those that have offsets, as far as there was room.
    pub listed: Vec<GroupSample>,
    pub unlisted_offsets: usize,
    pub remote_ends: Vec<(PartitionId, i64)>,
}

impl GroupsSample {
    pub async fn take(shard: &Shard) -> Self {
        let (mut sample, mut remote) = (Self::default(), BTreeMap::new());
        let mut room = MAX_BYTES / shard.node.cores.all().len();
        let image = shard.with_view(|view| view.image.clone());
        for coordinator in shard.coordinators.groups.loaded() {
            let (count, cap) = coordinator.peek(|groups| groups.count_and_cap());
            sample.table = sample.table.and(Table::of(count, cap));
            let mut last = None;
            loop {
                let slice = coordinator.peek(|groups| groups.sample_after(last.as_deref()));
                let Some(end) = slice.last() else { break };
                last = Some(end.id.clone());
                for group in slice {
                    *sample.by_state.entry(group.state).or_default() += 1;
                    let offsets = group.offset_count();
                    let longest_topic = group.offsets.iter().map(|(topic, _)| topic.len()).max();
                    let Some(longest_topic) = longest_topic else { continue };
                    let bytes = offsets * (BYTES_PER_LINE + group.id.len() + longest_topic);
                    let Some(left) = room.checked_sub(bytes) else {
                        sample.unlisted_offsets += offsets;
                        continue;
                    };
                    room = left;
                    note_remote(&group, &image, shard.node.config.node_id, &mut remote);
                    sample.listed.push(group);
                }
                shard.io.pause().await;
            }
        }
        let deadline = shard.io.now() + LEADER_PATIENCE;
        let asked = remote.into_iter().map(|(at, ids)| ask_ends(shard, &image, at, ids, deadline));
        sample.remote_ends = join_all(asked).await.concat();
        sample
    }
}

fn note_remote(
    group: &GroupSample,
    image: &Image,
    me: BrokerId,
    by_leader: &mut BTreeMap<BrokerId, BTreeSet<PartitionId>>,
) {
    for (name, offsets) in &group.offsets {
        let Some(topic) = image.topic_named(name) else { continue };
        for &(index, _) in offsets {
            let leader = topic.partition(index).and_then(|partition| partition.leader);
            if let Some(leader) = leader.filter(|leader| *leader != me) {
                by_leader.entry(leader).or_default().insert(PartitionId { topic: topic.id, index });
            }
        }
    }
}

/// As many high watermarks as the leader tells before the deadline.
async fn ask_ends(
    shard: &Shard,
    image: &Image,
    leader: BrokerId,
    ids: BTreeSet<PartitionId>,
    deadline: Instant,
) -> Vec<(PartitionId, i64)> {
    let (ids, mut ends) = (Vec::from_iter(ids), Vec::new());
    for ids in ids.chunks(PARTITIONS_PER_REQUEST) {
        let topics = ids.chunk_by(|a, b| a.topic == b.topic).map(|ids| ListOffsetsTopic {
            name: image.topic(ids[0].topic).map_or_else(Str::default, |topic| topic.name.clone()),
            partitions: Vec::from_iter(ids.iter().map(|id| ListOffsetsPartition {
                partition_index: id.index,
                timestamp: LATEST,
                ..Default::default()
            })),
        });
        let request =
            ListOffsetsRequest { replica_id: -1, topics: topics.collect(), ..Default::default() };
        let patience = deadline - shard.io.now();
        let Some(reply) = shard.call_broker(leader, &request, patience).await else {
            break;
        };
        for answer in reply.topics {
            let Some(topic) = image.topic_named(&answer.name) else { continue };
            let known = answer.partitions.iter().filter(|it| it.error_code.is_ok());
            ends.extend(
                known.map(|it| {
                    (PartitionId { topic: topic.id, index: it.partition_index }, it.offset)
                }),
            );
        }
    }
    ends
}
