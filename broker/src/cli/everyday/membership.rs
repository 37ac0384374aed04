//! The place of `corelane consume` in a group, by the consumer protocol.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use corelane_protocol::{
    ErrorCode, Str, Uuid,
    messages::{
        consumer_group_heartbeat::{ConsumerGroupHeartbeatRequest, TopicPartitions},
        offset_commit::{
            OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic,
        },
    },
};
use ring::rand::{SecureRandom, SystemRandom};

use crate::cli::client::{Client, Failure, check};

const JOINING: i32 = 0;
const LEAVING: i32 = -1;
const REBALANCE_TIMEOUT_MS: i32 = 300_000;
/// A member that waits for partitions asks this often, whatever the broker suggests.
const EAGER_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Membership {
    pub group: String,
    topic: (Str, Uuid),
    member_id: Str,
    epoch: i32,
    pub partitions: BTreeSet<i32>,
    next_heartbeat: Instant,
}

impl Membership {
    pub(super) fn new(group: &str, topic: (Str, Uuid)) -> Result<Self, Failure> {
        let mut id = [0; 16];
        SystemRandom::new().fill(&mut id).map_err(|_| Failure::lasting("no random numbers"))?;
        Ok(Self {
            group: group.to_owned(),
            topic,
            member_id: Uuid(id).to_string().into(),
            epoch: JOINING,
            partitions: BTreeSet::new(),
            next_heartbeat: Instant::now(),
        })
    }

    pub(super) fn is_due(&self) -> bool {
        Instant::now() >= self.next_heartbeat
    }

    /// Commits, and then takes whatever partitions the coordinator assigns.
    pub(super) fn heartbeat(
        &mut self,
        client: &mut Client,
        positions: &BTreeMap<i32, i64>,
    ) -> Result<(), Failure> {
        let coordinator = client.coordinator(&self.group)?;
        self.commit(client, coordinator, positions)?;
        let reply = client.ask(coordinator, &self.request())?;
        if [ErrorCode::FENCED_MEMBER_EPOCH, ErrorCode::UNKNOWN_MEMBER_ID]
            .contains(&reply.error_code)
        {
            (self.epoch, self.partitions) = (JOINING, BTreeSet::new());
            return Ok(());
        }
        check(
            reply.error_code,
            reply.error_message,
            format_args!("cannot stay in group {}", self.group),
        )?;
        self.epoch = reply.member_epoch;
        let assigned: Option<BTreeSet<_>> = reply.assignment.map(|assignment| {
            assignment.topic_partitions.into_iter().flat_map(|topic| topic.partitions).collect()
        });
        let interval = match assigned.filter(|assigned| *assigned != self.partitions) {
            // The next heartbeat confirms the change.
            Some(assigned) => {
                self.partitions = assigned;
                Duration::ZERO
            }
            None if self.partitions.is_empty() => EAGER_INTERVAL,
            None => Duration::from_millis(reply.heartbeat_interval_ms.max(0) as u64),
        };
        self.next_heartbeat = Instant::now() + interval;
        Ok(())
    }

    pub(super) fn leave(
        &self,
        client: &mut Client,
        positions: &BTreeMap<i32, i64>,
    ) -> Result<(), Failure> {
        let coordinator = client.coordinator(&self.group)?;
        self.commit(client, coordinator, positions)?;
        let request = ConsumerGroupHeartbeatRequest { member_epoch: LEAVING, ..self.request() };
        client.ask(coordinator, &request).map(drop)
    }

    fn request(&self) -> ConsumerGroupHeartbeatRequest {
        let partitions = Vec::from_iter(self.partitions.iter().copied());
        let owned = Some(TopicPartitions { topic_id: self.topic.1, partitions });
        ConsumerGroupHeartbeatRequest {
            group_id: self.group.as_str().into(),
            member_id: self.member_id.clone(),
            member_epoch: self.epoch,
            rebalance_timeout_ms: REBALANCE_TIMEOUT_MS,
            subscribed_topic_names: Some(vec![self.topic.0.clone()]),
            topic_partitions: Some(
                owned.into_iter().filter(|it| !it.partitions.is_empty()).collect(),
            ),
            ..Default::default()
        }
    }

    fn commit(
        &self,
        client: &mut Client,
        coordinator: i32,
        positions: &BTreeMap<i32, i64>,
    ) -> Result<(), Failure> {
        if positions.is_empty() {
            return Ok(());
        }
        let partitions = positions.iter().map(|(&partition_index, &committed_offset)| {
            OffsetCommitRequestPartition { partition_index, committed_offset, ..Default::default() }
        });
        let (name, partitions) = (self.topic.0.clone(), partitions.collect());
        let request = OffsetCommitRequest {
            group_id: self.group.as_str().into(),
            generation_id_or_member_epoch: self.epoch,
            member_id: self.member_id.clone(),
            topics: vec![OffsetCommitRequestTopic { name, partitions, ..Default::default() }],
            ..Default::default()
        };
        let results =
            client.ask(coordinator, &request)?.topics.into_iter().flat_map(|it| it.partitions);
        // The heartbeat that follows sorts these out.
        let outdated = [ErrorCode::STALE_MEMBER_EPOCH, ErrorCode::UNKNOWN_MEMBER_ID];
        results.filter(|result| !outdated.contains(&result.error_code)).try_for_each(|result| {
            check(result.error_code, None, format_args!("cannot commit for group {}", self.group))
        })
    }
}
