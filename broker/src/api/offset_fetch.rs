//! OffsetFetch, for one group or, from version 8, for many.

use corelane_protocol::{ErrorCode, messages::offset_fetch::*};

use super::{Call, groups::ask_each};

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
    let queries =
        queries.into_iter().map(|query| (query.group_id.clone(), (query, require_stable)));
    let found = ask_each(call, queries, |groups, _, (query, require_stable), _| {
        groups.fetch_offsets(&query, require_stable)
    })
    .await;
    let groups = found.into_iter().map(|(group_id, found)| match found.flatten() {
        Ok(topics) => OffsetFetchResponseGroup { group_id, topics, error_code: ErrorCode::NONE },
        Err(error_code) => OffsetFetchResponseGroup { group_id, topics: Vec::new(), error_code },
    });
    groups.collect()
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
