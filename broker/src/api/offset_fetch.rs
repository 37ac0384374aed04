//! OffsetFetch, for one group or, from version 8, for many.

use std::collections::BTreeMap;

use corelane_protocol::{ErrorCode, messages::offset_fetch::*};

use super::{Call, groups::ask_each};
use crate::security::{Operation, Resource};

const FIRST_WITH_GROUP_ERROR: i16 = 2;
const FIRST_WITH_MANY_GROUPS: i16 = 8;

pub(super) async fn handle(call: &Call<'_>, request: OffsetFetchRequest) -> OffsetFetchResponse {
    if call.version >= FIRST_WITH_MANY_GROUPS {
        let groups = fetch(call, request.groups, request.require_stable).await;
        return OffsetFetchResponse { groups, ..Default::default() };
    }
    let topics = request.topics.iter().flatten().map(|topic| OffsetFetchRequestTopics {
        name: topic.name.clone(),
        partition_indexes: topic.partition_indexes.clone(),
        ..Default::default()
    });
    let query = OffsetFetchRequestGroup {
        group_id: request.group_id,
        topics: request.topics.is_some().then(|| topics.collect()),
        ..Default::default()
    };
    let OffsetFetchResponseGroup { error_code, topics, .. } =
        fetch(call, vec![query], request.require_stable).await.remove(0);
    let topics = match error_code != ErrorCode::NONE && call.version < FIRST_WITH_GROUP_ERROR {
        true => request.topics.into_iter().flatten().map(|t| refused(t, error_code)).collect(),
        false => topics.into_iter().map(in_older_form).collect(),
    };
    OffsetFetchResponse { error_code, topics, ..Default::default() }
}

async fn fetch(
    call: &Call<'_>,
    queries: Vec<OffsetFetchRequestGroup>,
    require_stable: bool,
) -> Vec<OffsetFetchResponseGroup> {
    let mut lists_all = BTreeMap::new();
    for query in &queries {
        lists_all.entry(query.group_id.clone()).or_insert(query.topics.is_none());
    }
    let queries =
        queries.into_iter().map(|query| (query.group_id.clone(), (query, require_stable)));
    let found =
        ask_each(call, Operation::Describe, queries, |groups, _, (query, require_stable), _| {
            groups.fetch_offsets(&query, require_stable)
        })
        .await;
    let groups = found.into_iter().map(|(group_id, found)| match found.flatten() {
        Ok(mut topics) => {
            hide_denied(call, &mut topics, lists_all[&group_id]);
            OffsetFetchResponseGroup { group_id, topics, error_code: ErrorCode::NONE }
        }
        Err(error_code) => OffsetFetchResponseGroup { group_id, topics: Vec::new(), error_code },
    });
    groups.collect()
}

/// A topic that the request named gets an error, and any other is left out.
fn hide_denied(call: &Call<'_>, topics: &mut Vec<OffsetFetchResponseTopics>, lists_all: bool) {
    if lists_all {
        let access = call.access();
        return topics
            .retain(|it| access.may_quietly(Operation::Describe, Resource::Topic(&it.name)));
    }
    for topic in topics {
        let Err(error_code) = call.check(Operation::Describe, Resource::Topic(&topic.name)) else {
            continue;
        };
        for partition in &mut topic.partitions {
            *partition = OffsetFetchResponsePartitions {
                partition_index: partition.partition_index,
                committed_offset: -1,
                error_code,
                ..Default::default()
            };
        }
    }
}

fn in_older_form(topic: OffsetFetchResponseTopics) -> OffsetFetchResponseTopic {
    let partitions = topic.partitions.into_iter().map(|found| OffsetFetchResponsePartition {
        partition_index: found.partition_index,
        committed_offset: found.committed_offset,
        committed_leader_epoch: found.committed_leader_epoch,
        metadata: found.metadata,
        error_code: found.error_code,
    });
    OffsetFetchResponseTopic { name: topic.name, partitions: partitions.collect() }
}

fn refused(topic: OffsetFetchRequestTopic, error_code: ErrorCode) -> OffsetFetchResponseTopic {
    let partitions = topic.partition_indexes.into_iter().map(|partition_index| {
        let committed_offset = -1;
        OffsetFetchResponsePartition {
            partition_index,
            committed_offset,
            error_code,
            ..Default::default()
        }
    });
    OffsetFetchResponseTopic { name: topic.name, partitions: partitions.collect() }
}
