//! One handler for each Kafka API, and the table that leads to them.

mod acls;
mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod add_raft_voter;
mod alter_client_quotas;
mod alter_configs;
mod alter_partition_reassignments;
mod alter_replica_log_dirs;
mod alter_user_scram_credentials;
mod api_versions;
mod call;
mod cluster_view;
mod config_changes;
mod config_resources;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod controller_listener;
mod create_acls;
mod create_partitions;
mod create_topics;
mod delete_acls;
mod delete_groups;
mod delete_records;
mod delete_topics;
mod describe_acls;
mod describe_client_quotas;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod describe_log_dirs;
mod describe_producers;
mod describe_quorum;
mod describe_topic_partitions;
mod describe_transactions;
mod describe_user_scram_credentials;
mod elect_leaders;
mod end_txn;
mod fetch;
mod find_coordinator;
mod groups;
mod heartbeat;
mod incremental_alter_configs;
mod init_producer_id;
mod join_group;
mod leader_hint;
mod leave_group;
mod list_config_resources;
mod list_groups;
mod list_offsets;
mod list_partition_reassignments;
mod list_transactions;
mod metadata;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod offset_for_leader_epoch;
mod outcome;
mod produce;
mod remove_raft_voter;
mod repeats;
mod routing;
mod sasl_authenticate;
mod sasl_handshake;
mod sync_group;
mod txn_offset_commit;
mod unregister_broker;
mod write_txn_markers;

use std::{ops::RangeInclusive, pin::pin};

use bytes::Bytes;
use corelane_protocol::{
    ApiKey, Encoder, Request, RequestHeader, frame,
    messages::{
        self, api_versions::ApiVersionsRequest, fetch::FetchRequest, produce::ProduceRequest,
    },
};

pub(crate) use self::{
    call::Call, controller_listener::answer_on_controller, fetch::FetchSessions,
    produce::begin_produce,
};
use crate::{
    connection::{Closed, Output},
    shard::CoreId,
};

/// One list feeds both the dispatch and ApiVersions, so that they cannot disagree.
macro_rules! plain_apis {
    ($($module:ident::$request:ident,)*) => {
        const SERVED: &[(ApiKey, RangeInclusive<i16>)] = &[
            (ProduceRequest::KEY, ProduceRequest::VERSIONS),
            (FetchRequest::KEY, FetchRequest::VERSIONS),
            $((messages::$module::$request::KEY, messages::$module::$request::VERSIONS),)*
        ];

        #[cfg(any(test, feature = "fuzz"))]
        pub(crate) const CODECS: &[crate::fuzzing::Codec] = &[
            crate::fuzzing::Codec::of::<ProduceRequest>(),
            crate::fuzzing::Codec::of::<FetchRequest>(),
            $(crate::fuzzing::Codec::of::<messages::$module::$request>(),)*
        ];

        async fn answer_plain(call: &Call<'_>, header: &RequestHeader, body: Bytes, out: &mut Encoder) -> Result<(), Closed> {
            match header.api_key {
                $(messages::$module::$request::KEY => {
                    let response = call.metered(Box::pin($module::handle(call, decode_metered(call, header, body)?))).await;
                    frame::encode_response::<messages::$module::$request>(out, header.correlation_id, call.version, &response);
                    Ok(())
                })*
                key => Err(Closed::Unsupported { key, version: call.version }),
            }
        }
    };
}

plain_apis! {
    add_offsets_to_txn::AddOffsetsToTxnRequest,
    add_partitions_to_txn::AddPartitionsToTxnRequest,
    add_raft_voter::AddRaftVoterRequest,
    alter_client_quotas::AlterClientQuotasRequest,
    alter_configs::AlterConfigsRequest,
    alter_partition_reassignments::AlterPartitionReassignmentsRequest,
    alter_replica_log_dirs::AlterReplicaLogDirsRequest,
    alter_user_scram_credentials::AlterUserScramCredentialsRequest,
    api_versions::ApiVersionsRequest,
    consumer_group_describe::ConsumerGroupDescribeRequest,
    consumer_group_heartbeat::ConsumerGroupHeartbeatRequest,
    create_acls::CreateAclsRequest,
    create_partitions::CreatePartitionsRequest,
    create_topics::CreateTopicsRequest,
    delete_acls::DeleteAclsRequest,
    delete_groups::DeleteGroupsRequest,
    delete_records::DeleteRecordsRequest,
    delete_topics::DeleteTopicsRequest,
    describe_acls::DescribeAclsRequest,
    describe_client_quotas::DescribeClientQuotasRequest,
    describe_cluster::DescribeClusterRequest,
    describe_configs::DescribeConfigsRequest,
    describe_groups::DescribeGroupsRequest,
    describe_log_dirs::DescribeLogDirsRequest,
    describe_producers::DescribeProducersRequest,
    describe_quorum::DescribeQuorumRequest,
    describe_topic_partitions::DescribeTopicPartitionsRequest,
    describe_transactions::DescribeTransactionsRequest,
    describe_user_scram_credentials::DescribeUserScramCredentialsRequest,
    elect_leaders::ElectLeadersRequest,
    end_txn::EndTxnRequest,
    find_coordinator::FindCoordinatorRequest,
    heartbeat::HeartbeatRequest,
    incremental_alter_configs::IncrementalAlterConfigsRequest,
    init_producer_id::InitProducerIdRequest,
    join_group::JoinGroupRequest,
    leave_group::LeaveGroupRequest,
    list_config_resources::ListConfigResourcesRequest,
    list_groups::ListGroupsRequest,
    list_offsets::ListOffsetsRequest,
    list_partition_reassignments::ListPartitionReassignmentsRequest,
    list_transactions::ListTransactionsRequest,
    metadata::MetadataRequest,
    offset_commit::OffsetCommitRequest,
    offset_delete::OffsetDeleteRequest,
    offset_fetch::OffsetFetchRequest,
    offset_for_leader_epoch::OffsetForLeaderEpochRequest,
    remove_raft_voter::RemoveRaftVoterRequest,
    sasl_authenticate::SaslAuthenticateRequest,
    sasl_handshake::SaslHandshakeRequest,
    sync_group::SyncGroupRequest,
    txn_offset_commit::TxnOffsetCommitRequest,
    unregister_broker::UnregisterBrokerRequest,
    write_txn_markers::WriteTxnMarkersRequest,
}

/// Whether a small request may get a large reply, and answering it twice does no harm.
pub(crate) fn is_listing(key: ApiKey) -> bool {
    matches!(
        key,
        ApiKey::CONSUMER_GROUP_DESCRIBE
            | ApiKey::DESCRIBE_ACLS
            | ApiKey::DESCRIBE_CLIENT_QUOTAS
            | ApiKey::DESCRIBE_CONFIGS
            | ApiKey::DESCRIBE_GROUPS
            | ApiKey::DESCRIBE_LOG_DIRS
            | ApiKey::DESCRIBE_PRODUCERS
            | ApiKey::DESCRIBE_TOPIC_PARTITIONS
            | ApiKey::DESCRIBE_TRANSACTIONS
            | ApiKey::DESCRIBE_USER_SCRAM_CREDENTIALS
            | ApiKey::LIST_CONFIG_RESOURCES
            | ApiKey::LIST_GROUPS
            | ApiKey::LIST_PARTITION_REASSIGNMENTS
            | ApiKey::LIST_TRANSACTIONS
            | ApiKey::METADATA
            | ApiKey::OFFSET_FETCH
    )
}

/// Answers any request but a produce. Returns the core that owns all that it touched, if one does.
pub(crate) async fn answer(
    call: &Call<'_>,
    header: &RequestHeader,
    body: Bytes,
    sessions: &mut FetchSessions,
    output: &mut Output,
) -> Result<Option<CoreId>, Closed> {
    let Output { encoder, gap_fillers, .. } = output;
    match header.api_key {
        ApiKey::FETCH => {
            let fetch = pin!(fetch::handle(
                call,
                decode_metered(call, header, body)?,
                sessions,
                gap_fillers
            ));
            let (mut response, only_core) =
                call.throttle.timed_while_running(call.shard, fetch).await;
            response.throttle_time_ms = call.throttle.time_ms(call.io.now());
            frame::encode_response::<FetchRequest>(
                encoder,
                header.correlation_id,
                call.version,
                &response,
            );
            return Ok(only_core);
        }
        ApiKey::API_VERSIONS if !ApiVersionsRequest::VERSIONS.contains(&call.version) => {
            frame::encode_response::<ApiVersionsRequest>(
                encoder,
                header.correlation_id,
                0,
                &api_versions::refuse_version(),
            );
        }
        _ => answer_plain(call, header, body, encoder).await?,
    }
    Ok(call.only_core.get())
}

/// A large request that is denied costs little but this.
fn decode_metered<R: Request>(
    call: &Call<'_>,
    header: &RequestHeader,
    body: Bytes,
) -> Result<R, Closed> {
    call.throttle.timed(call.shard, || decode(header, body))
}

fn decode<R: Request>(header: &RequestHeader, body: Bytes) -> Result<R, Closed> {
    match R::VERSIONS.contains(&header.api_version) {
        true => Ok(R::decode(body, header.api_version)?),
        false => Err(Closed::Unsupported { key: R::KEY, version: header.api_version }),
    }
}
