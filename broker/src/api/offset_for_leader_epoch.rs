//! OffsetForLeaderEpoch: where an epoch ends, so that a client can tell whether the log was cut.

use corelane_protocol::{
    ErrorCode, LeaderEpoch,
    messages::offset_for_leader_epoch::{
        EpochEndOffset, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse,
        OffsetForLeaderTopicResult,
    },
};

use super::{Call, routing::optional_epoch};
use crate::{
    partition::ROLL_CALL_PATIENCE,
    security::{Operation, Resource},
};

pub(super) async fn handle(
    call: &Call<'_>,
    request: OffsetForLeaderEpochRequest,
) -> OffsetForLeaderEpochResponse {
    let is_node = call.access().may_quietly(Operation::ClusterAction, Resource::Cluster);
    let queries: Vec<_> = call.shard.with_view(|view| {
        let asked = request.topics.iter().flat_map(|topic| {
            let is_allowed =
                is_node || call.may(Operation::Describe, Resource::Topic(&topic.topic));
            topic.partitions.iter().map(move |partition| (is_allowed, topic, partition))
        });
        let queries = asked.map(|(is_allowed, topic, partition)| {
            if !is_allowed {
                return Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
            }
            let route = view.topic_named(&topic.topic)?.route(partition.partition)?;
            Ok((
                route,
                (
                    LeaderEpoch(partition.leader_epoch),
                    optional_epoch(partition.current_leader_epoch),
                ),
            ))
        });
        queries.collect()
    });
    let answers = call.shard.scatter(queries, |shard, queries| async move {
        let (mut answers, deadline) = (Vec::new(), shard.io.now() + ROLL_CALL_PATIENCE);
        for (id, (epoch, believed)) in queries {
            let answer =
                async { shard.partition(id)?.end_of_epoch(epoch, believed, deadline).await };
            answers.push(answer.await);
        }
        answers
    });
    let mut answers = answers.await.into_iter();
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut answers).map(|(asked, answer)| {
            let blank = EpochEndOffset { partition: asked.partition, ..Default::default() };
            match answer {
                Ok(Some((epoch, end))) => {
                    EpochEndOffset { leader_epoch: epoch.0, end_offset: end.0, ..blank }
                }
                Ok(None) => blank,
                Err(error_code) => EpochEndOffset { error_code, ..blank },
            }
        });
        OffsetForLeaderTopicResult { partitions: partitions.collect(), topic: topic.topic }
    });
    OffsetForLeaderEpochResponse { topics: topics.collect(), ..Default::default() }
}
