//! The rights that administration needs.

use kafka_protocol::messages::*;

use super::every_api::{HIDDEN, Row, row};
use super::rights::*;
use crate::harness::*;

const ILLEGAL_SASL_STATE: i16 = 34;
const RESOURCE_NOT_FOUND: i16 = 91;
const BROKER_ID_NOT_REGISTERED: i16 = 102;

const CLUSTER: &On = &On::Cluster;

#[derive(Clone, Copy, PartialEq)]
pub enum Listener {
    Broker,
    Controller,
}

/// The last row deletes the topic.
pub fn all(topic: &Topic, listener: Listener) -> Vec<Row> {
    let parts = [cluster(listener), security(), settings(topic), logs(topic), topics(topic)];
    parts.into_iter().flatten().collect()
}

fn cluster(listener: Listener) -> Vec<Row> {
    let log = message!(describe_quorum_request::TopicData {
        topic_name: TopicName(text("__cluster_metadata")),
        partitions: vec![Default::default()],
    });
    let describe = match listener {
        Listener::Broker => row(1, DescribeClusterRequest::default(), |it| it.error_code),
        Listener::Controller => {
            row(1, message!(DescribeClusterRequest { endpoint_type: 2 }), |it| it.error_code)
                .needs(ALTER, CLUSTER)
        }
    };
    vec![
        row(0, ApiVersionsRequest::default(), |it| it.error_code).open_before_login(),
        describe,
        row(2, message!(DescribeQuorumRequest { topics: vec![log] }), |it| it.error_code)
            .needs(DESCRIBE, CLUSTER),
        row(2, ElectLeadersRequest::default(), |it| it.error_code).needs(ALTER, CLUSTER),
        row(0, AlterPartitionReassignmentsRequest::default(), |it| it.error_code)
            .needs(ALTER, CLUSTER),
        row(0, ListPartitionReassignmentsRequest::default(), |it| it.error_code)
            .needs(DESCRIBE, CLUSTER),
        row(0, message!(UnregisterBrokerRequest { broker_id: BrokerId(99) }), |it| it.error_code)
            .needs(ALTER, CLUSTER)
            .gets(BROKER_ID_NOT_REGISTERED),
        row(0, message!(AddRaftVoterRequest { cluster_id: None }), |it| it.error_code)
            .needs(ALTER, CLUSTER)
            .gets(INVALID_REQUEST),
        row(0, message!(RemoveRaftVoterRequest { cluster_id: None }), |it| it.error_code)
            .needs(ALTER, CLUSTER)
            .gets(INVALID_REQUEST),
    ]
}

fn security() -> Vec<Row> {
    use {alter_client_quotas_request::*, alter_user_scram_credentials_request::*};
    let create = message!(CreateAclsRequest { creations: vec![allow("bob", READ, CLUSTER)] });
    let of_nobody = delete_everything().with_principal_filter(Some(text("User:nobody")));
    let deletions = vec![message!(ScramCredentialDeletion { name: text("nobody"), mechanism: 1 })];
    let quota = message!(EntryData {
        entity: vec![message!(EntityData { entity_type: text("user"), entity_name: None })],
        ops: vec![message!(OpData { key: text("producer_byte_rate"), remove: true })],
    });
    vec![
        // After a login, the listener's mechanism starts another, and anything else is out of turn.
        row(1, message!(SaslHandshakeRequest { mechanism: text("PLAIN") }), |it| {
            if it.error_code == ILLEGAL_SASL_STATE { NONE } else { it.error_code }
        })
        .open_before_login(),
        row(2, SaslAuthenticateRequest::default(), |it| it.error_code)
            .gets(ILLEGAL_SASL_STATE)
            .open_before_login(),
        row(3, describe_everything(), |it| it.error_code).needs(DESCRIBE, CLUSTER),
        row(3, create, |it| it.results[0].error_code).needs(ALTER, CLUSTER),
        row(3, message!(DeleteAclsRequest { filters: vec![of_nobody] }), |it| {
            it.filter_results[0].error_code
        })
        .needs(ALTER, CLUSTER),
        row(0, DescribeUserScramCredentialsRequest::default(), |it| it.error_code)
            .needs(DESCRIBE, CLUSTER),
        row(0, message!(AlterUserScramCredentialsRequest { deletions: deletions }), |it| {
            it.results[0].error_code
        })
        .needs(ALTER, CLUSTER)
        .gets(RESOURCE_NOT_FOUND),
        row(1, DescribeClientQuotasRequest::default(), |it| it.error_code)
            .needs(DESCRIBE_CONFIGS, CLUSTER),
        row(1, message!(AlterClientQuotasRequest { entries: vec![quota] }), |it| {
            it.entries[0].error_code
        })
        .needs(ALTER_CONFIGS, CLUSTER),
    ]
}

fn settings(topic: &Topic) -> Vec<Row> {
    let mut rows = vec![
        row(1, ListConfigResourcesRequest::default(), |it| it.error_code)
            .needs(DESCRIBE_CONFIGS, CLUSTER),
    ];
    for (kind, name, on) in [(2, &*topic.name, &On::topic(topic)), (4, "", CLUSTER)] {
        let described = message!(describe_configs_request::DescribeConfigsResource {
            resource_type: kind,
            resource_name: text(name),
        });
        let replaced = message!(alter_configs_request::AlterConfigsResource {
            resource_type: kind,
            resource_name: text(name),
        });
        let changed = message!(incremental_alter_configs_request::AlterConfigsResource {
            resource_type: kind,
            resource_name: text(name),
        });
        rows.extend([
            row(4, message!(DescribeConfigsRequest { resources: vec![described] }), |it| {
                it.results[0].error_code
            })
            .needs(DESCRIBE_CONFIGS, on),
            row(2, message!(AlterConfigsRequest { resources: vec![replaced] }), |it| {
                it.responses[0].error_code
            })
            .needs(ALTER_CONFIGS, on)
            // This would remove the `min.insync.replicas` that Kafka stores for all brokers.
            .gets(if kind == 4 && against_kafka() { INVALID_CONFIG } else { NONE }),
            row(1, message!(IncrementalAlterConfigsRequest { resources: vec![changed] }), |it| {
                it.responses[0].error_code
            })
            .needs(ALTER_CONFIGS, on),
        ]);
    }
    rows
}

fn logs(topic: &Topic) -> Vec<Row> {
    use {alter_replica_log_dirs_request::*, delete_records_request::*};
    const LOG_DIR_NOT_FOUND: i16 = 57;
    let (on, name) = (&On::topic(topic), topic.wire_name());
    let cut =
        message!(DeleteRecordsTopic { name: name.clone(), partitions: vec![Default::default()] });
    let cut = message!(DeleteRecordsRequest { topics: vec![cut], timeout_ms: TIMEOUT_MS });
    let moved = message!(AlterReplicaLogDirTopic { name: name.clone(), partitions: vec![0] });
    let dirs = vec![message!(AlterReplicaLogDir { path: text("/absent"), topics: vec![moved] })];
    let written = message!(describe_producers_request::TopicRequest {
        name: name,
        partition_indexes: vec![0],
    });
    vec![
        row(2, cut, |it| it.topics[0].partitions[0].error_code).needs(DELETE, on),
        row(4, DescribeLogDirsRequest::default(), |it| it.error_code).needs(DESCRIBE, CLUSTER),
        row(2, message!(AlterReplicaLogDirsRequest { dirs: dirs }), |it| {
            it.results[0].partitions[0].error_code
        })
        .needs(ALTER, CLUSTER)
        .gets(LOG_DIR_NOT_FOUND),
        row(0, message!(DescribeProducersRequest { topics: vec![written] }), |it| {
            it.topics[0].partitions[0].error_code
        })
        .needs(READ, on),
    ]
}

fn topics(topic: &Topic) -> Vec<Row> {
    let (on, name) = (&On::topic(topic), topic.wire_name());
    let create = create_topics(vec![topic.creatable(1, &[])]);
    let created = |reply: CreateTopicsResponse| reply.topics[0].error_code;
    let more = message!(create_partitions_request::CreatePartitionsTopic {
        name: name.clone(),
        count: 3,
        assignments: None,
    });
    let grow = message!(CreatePartitionsRequest { topics: vec![more], timeout_ms: TIMEOUT_MS });
    let named = message!(describe_topic_partitions_request::TopicRequest { name: name.clone() });
    let delete = DeleteTopicsRequest::default().with_timeout_ms(TIMEOUT_MS);
    let deleted = |reply: DeleteTopicsResponse| reply.responses[0].error_code;
    vec![
        row(7, create.clone(), created).needs(CREATE, on).gets(TOPIC_ALREADY_EXISTS),
        row(7, create, created)
            .needs(CREATE, CLUSTER)
            .denied_as(TOPIC_DENIED)
            .gets(TOPIC_ALREADY_EXISTS),
        row(3, grow, |it| it.results[0].error_code).needs(ALTER, on),
        row(0, message!(DescribeTopicPartitionsRequest { topics: vec![named] }), |it| {
            it.topics[0].error_code
        })
        .needs(DESCRIBE, on),
        row(0, DescribeTopicPartitionsRequest::default(), |it| {
            it.topics.first().map_or(HIDDEN, |topic| topic.error_code)
        })
        .needs(DESCRIBE, on)
        .denied_as(HIDDEN),
        row(5, delete.clone().with_topic_names(vec![TopicName(text("absent"))]), deleted)
            .needs(DELETE, CLUSTER)
            .denied_as(TOPIC_DENIED)
            .gets(UNKNOWN_TOPIC_OR_PARTITION),
        row(5, delete.with_topic_names(vec![name]), deleted).needs(DELETE, on),
    ]
}
