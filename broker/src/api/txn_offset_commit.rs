//! TxnOffsetCommit: a transactional write to `__consumer_offsets`, admitted as a produce is.

use std::rc::Rc;

use corelane_protocol::{
    ErrorCode,
    messages::{
        offset_commit::{
            OffsetCommitRequestPartition, OffsetCommitRequestTopic, OffsetCommitResponseTopic,
        },
        txn_offset_commit::*,
    },
};

use super::{
    Call,
    offset_commit::{check_topic, is_all_final, is_final, only_denial},
};
use crate::{
    coordinator::{Coordinator, visit},
    group::{Commit, Groups, Identity},
    security::{Operation, Resource},
    shard::Route,
    txn::{self, Producer, Protocol, Writer},
};

const FIRST_WITH_LOAD_IN_PROGRESS: i16 = 2;
const FIRST_WITH_ABORTABLE: i16 = 4;
const FIRST_WITH_IMPLICIT_ADDING: i16 = 5;

pub(super) async fn handle(
    call: &Call<'_>,
    request: TxnOffsetCommitRequest,
) -> TxnOffsetCommitResponse {
    let mut offsets = Vec::new();
    let may_write =
        call.check(Operation::Write, Resource::TransactionalId(&request.transactional_id));
    let route =
        may_write.and_then(|()| call.route_to_named_group(Operation::Read, &request.group_id));
    let admitted = may_write.and(route.map(drop).or_else(only_denial));
    let checked = request
        .topics
        .into_iter()
        .map(|topic| check_topic(call, admitted, as_plain(topic), &mut offsets));
    let checked: Vec<_> = checked.collect();
    let writer = Writer {
        transactional_id: request.transactional_id,
        producer: Producer { id: request.producer_id, epoch: request.producer_epoch },
        protocol: Protocol::of(call.version, FIRST_WITH_IMPLICIT_ADDING),
        knows_abortable: call.version >= FIRST_WITH_ABORTABLE,
    };
    let commit = Commit {
        group: request.group_id,
        member: Identity {
            member_id: request.member_id,
            instance_id: request.group_instance_id,
            generation: request.generation_id,
        },
        knows_member_epochs: true,
        retention_ms: None,
        offsets,
    };
    let stored = match is_all_final(&checked) {
        true => Ok(()),
        false => store(call, route, writer, commit).await,
    };
    let refusal = stored.err().map(|code| match code {
        ErrorCode::COORDINATOR_LOAD_IN_PROGRESS if call.version < FIRST_WITH_LOAD_IN_PROGRESS => {
            ErrorCode::COORDINATOR_NOT_AVAILABLE
        }
        ErrorCode::NOT_ENOUGH_REPLICAS | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => {
            ErrorCode::COORDINATOR_NOT_AVAILABLE
        }
        ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::KAFKA_STORAGE_ERROR => {
            ErrorCode::NOT_COORDINATOR
        }
        code => code,
    });
    let topics = checked.into_iter().map(|topic| answer(topic, refusal));
    TxnOffsetCommitResponse { topics: topics.collect(), ..Default::default() }
}

async fn store(
    call: &Call<'_>,
    route: Result<Route, ErrorCode>,
    writer: Writer,
    commit: Commit,
) -> Result<(), ErrorCode> {
    let route = route?;
    visit(call.shard, route, move |coordinator: Rc<Coordinator<Groups>>| async move {
        let shard = coordinator.shard();
        let pass = txn::admit(shard, &writer, &[(route, 0)]).await.remove(0)?;
        let partition = shard.partition(route.partition)?;
        let stored = coordinator.run(|groups, step| {
            partition.check_pass(writer.producer, pass)?;
            groups.commit_in_transaction(commit, writer.producer, step)
        });
        stored.await?
    })
    .await
}

fn as_plain(topic: TxnOffsetCommitRequestTopic) -> OffsetCommitRequestTopic {
    let partitions = topic.partitions.into_iter().map(|given| OffsetCommitRequestPartition {
        partition_index: given.partition_index,
        committed_offset: given.committed_offset,
        committed_leader_epoch: given.committed_leader_epoch,
        committed_metadata: given.committed_metadata,
    });
    OffsetCommitRequestTopic {
        name: topic.name,
        partitions: partitions.collect(),
        ..Default::default()
    }
}

fn answer(
    topic: OffsetCommitResponseTopic,
    refusal: Option<ErrorCode>,
) -> TxnOffsetCommitResponseTopic {
    let partitions = topic.partitions.into_iter().map(|checked| TxnOffsetCommitResponsePartition {
        partition_index: checked.partition_index,
        error_code: refusal.filter(|_| !is_final(checked.error_code)).unwrap_or(checked.error_code),
    });
    TxnOffsetCommitResponseTopic { name: topic.name, partitions: partitions.collect() }
}
