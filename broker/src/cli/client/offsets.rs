//! Where partitions start and end, and how far a group has read them.

use std::collections::BTreeMap;

use corelane_protocol::messages::{
    list_offsets::{ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic},
    metadata::MetadataResponseTopic,
    offset_fetch::{OffsetFetchRequest, OffsetFetchRequestGroup},
};

use super::{Client, Failure, by_leader, check};

pub(in crate::cli) const LATEST: i64 = -1;
pub(in crate::cli) const EARLIEST: i64 = -2;

impl Client {
    /// The offset at `timestamp` in each of `partitions`.
    pub fn offsets(
        &mut self,
        topic: &MetadataResponseTopic,
        partitions: impl IntoIterator<Item = i32>,
        (timestamp, is_read_committed): (i64, bool),
    ) -> Result<BTreeMap<i32, i64>, Failure> {
        let name = topic.name.clone().unwrap_or_default();
        let queries = partitions.into_iter().map(|partition_index| {
            (
                partition_index,
                ListOffsetsPartition { partition_index, timestamp, ..Default::default() },
            )
        });
        let mut offsets = BTreeMap::new();
        for (leader, partitions) in by_leader(topic, queries)? {
            let request = ListOffsetsRequest {
                replica_id: -1,
                isolation_level: is_read_committed.into(),
                topics: vec![ListOffsetsTopic { name: name.clone(), partitions }],
                timeout_ms: self.timeout_ms(),
            };
            for found in self.ask(leader, &request)?.topics.into_iter().flat_map(|it| it.partitions)
            {
                let index = found.partition_index;
                check(found.error_code, None, format_args!("cannot look into {name}-{index}"))?;
                offsets.insert(index, found.offset);
            }
        }
        Ok(offsets)
    }

    /// The same for each partition whose leader answers.
    pub fn available_offsets(
        &mut self,
        topic: &MetadataResponseTopic,
        timestamp: i64,
    ) -> BTreeMap<i32, i64> {
        let led = topic.partitions.iter().filter(|partition| partition.leader_id >= 0);
        let indexes = led.map(|partition| (partition.partition_index, partition.partition_index));
        let shares = by_leader(topic, indexes).unwrap_or_default().into_values();
        shares.flat_map(|share| self.offsets(topic, share, (timestamp, false))).flatten().collect()
    }

    /// By topic and partition.
    pub fn committed(&mut self, group: &str) -> Result<BTreeMap<(String, i32), i64>, Failure> {
        let coordinator = self.coordinator(group)?;
        let groups = vec![OffsetFetchRequestGroup {
            group_id: group.into(),
            topics: None,
            ..Default::default()
        }];
        let reply = self.ask(coordinator, &OffsetFetchRequest { groups, ..Default::default() })?;
        let found = reply.groups.into_iter().next().unwrap_or_default();
        check(found.error_code, None, format_args!("cannot read the offsets of group {group}"))?;
        let mut committed = BTreeMap::new();
        for topic in found.topics {
            let partitions = topic.partitions.iter().filter(|it| it.committed_offset >= 0);
            committed.extend(
                partitions
                    .map(|it| ((topic.name.to_string(), it.partition_index), it.committed_offset)),
            );
        }
        Ok(committed)
    }
}
