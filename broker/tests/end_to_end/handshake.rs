//! ApiVersions: what a client asks before anything else.

use bytes::{Buf, BufMut};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::Decodable;

use crate::harness::*;

/// Key, lowest and highest version: Kafka 4.1's ranges, for the APIs that Corelane serves.
const SERVED: &[(ApiKey, i16, i16)] = &[
    (ApiKey::Produce, 0, 13),
    (ApiKey::Fetch, 4, 18),
    (ApiKey::ListOffsets, 1, 10),
    (ApiKey::Metadata, 0, 13),
    (ApiKey::OffsetCommit, 2, 9),
    (ApiKey::OffsetFetch, 1, 9),
    (ApiKey::FindCoordinator, 0, 6),
    (ApiKey::JoinGroup, 0, 9),
    (ApiKey::Heartbeat, 0, 4),
    (ApiKey::LeaveGroup, 0, 5),
    (ApiKey::SyncGroup, 0, 5),
    (ApiKey::DescribeGroups, 0, 6),
    (ApiKey::ListGroups, 0, 5),
    (ApiKey::SaslHandshake, 0, 1),
    (ApiKey::SaslAuthenticate, 0, 2),
    (ApiKey::DescribeUserScramCredentials, 0, 0),
    (ApiKey::AlterUserScramCredentials, 0, 0),
    (ApiKey::ApiVersions, 0, 4),
    (ApiKey::CreateTopics, 2, 7),
    (ApiKey::DeleteTopics, 1, 6),
    (ApiKey::DeleteRecords, 0, 2),
    (ApiKey::AlterReplicaLogDirs, 1, 2),
    (ApiKey::DescribeLogDirs, 1, 4),
    (ApiKey::InitProducerId, 0, 5),
    (ApiKey::OffsetForLeaderEpoch, 2, 4),
    (ApiKey::AddPartitionsToTxn, 0, 5),
    (ApiKey::AddOffsetsToTxn, 0, 4),
    (ApiKey::EndTxn, 0, 5),
    (ApiKey::WriteTxnMarkers, 1, 1),
    (ApiKey::TxnOffsetCommit, 0, 5),
    (ApiKey::DescribeAcls, 1, 3),
    (ApiKey::CreateAcls, 1, 3),
    (ApiKey::DeleteAcls, 1, 3),
    (ApiKey::DescribeConfigs, 1, 4),
    (ApiKey::AlterConfigs, 0, 2),
    (ApiKey::IncrementalAlterConfigs, 0, 1),
    (ApiKey::ListConfigResources, 0, 1),
    (ApiKey::CreatePartitions, 0, 3),
    (ApiKey::DeleteGroups, 0, 2),
    (ApiKey::ElectLeaders, 0, 2),
    (ApiKey::AlterPartitionReassignments, 0, 1),
    (ApiKey::ListPartitionReassignments, 0, 0),
    (ApiKey::OffsetDelete, 0, 0),
    (ApiKey::AlterClientQuotas, 0, 1),
    (ApiKey::DescribeClientQuotas, 0, 1),
    (ApiKey::DescribeQuorum, 0, 2),
    (ApiKey::DescribeCluster, 0, 2),
    (ApiKey::DescribeProducers, 0, 0),
    (ApiKey::UnregisterBroker, 0, 0),
    (ApiKey::DescribeTransactions, 0, 0),
    (ApiKey::ListTransactions, 0, 2),
    (ApiKey::ConsumerGroupHeartbeat, 0, 1),
    (ApiKey::ConsumerGroupDescribe, 0, 1),
    (ApiKey::DescribeTopicPartitions, 0, 0),
    (ApiKey::AddRaftVoter, 0, 0),
    (ApiKey::RemoveRaftVoter, 0, 0),
];

fn api_versions(software: &str) -> ApiVersionsRequest {
    ApiVersionsRequest::default()
        .with_client_software_name(text(software))
        .with_client_software_version(text("1.0"))
}

fn ranges(reply: &ApiVersionsResponse) -> Vec<(i16, i16, i16)> {
    reply.api_keys.iter().map(|api| (api.api_key, api.min_version, api.max_version)).collect()
}

fn bare_header(key: i16, version: i16) -> Vec<u8> {
    let mut header = Vec::new();
    header.put_i16(key);
    header.put_i16(version);
    header.put_i32(42);
    header.put_slice(b"\0\x01c\0");
    with_size_prefix(&header)
}

#[test]
fn api_versions_advertises_exactly_what_is_served() {
    on_every_shape(|node| {
        let mut served: Vec<_> =
            SERVED.iter().map(|&(key, min, max)| (key as i16, min, max)).collect();
        served.sort();
        for version in 0..=4 {
            let reply = node.client().call(version, &api_versions("tests"));
            let mut advertised = ranges(&reply);
            advertised.sort();
            if against_kafka() {
                advertised.retain(|api| served.iter().any(|ours| ours.0 == api.0));
            }
            assert_eq!((reply.error_code, &advertised[..]), (NONE, &served[..]), "v{version}");
        }
    });
}

#[test]
fn api_versions_from_the_future_gets_a_version_0_refusal_and_the_connection_lives_on() {
    on_every_shape(|node| {
        let mut client = node.client();
        client.write(&bare_header(ApiKey::ApiVersions as i16, 99));

        let mut frame = client.read_frame().unwrap();
        assert_eq!(frame.get_i32(), 42);
        let reply = ApiVersionsResponse::decode(&mut frame, 0).unwrap();
        assert!(frame.is_empty());
        assert_eq!(reply.error_code, UNSUPPORTED_VERSION);
        assert!(ranges(&reply).contains(&(ApiKey::ApiVersions as i16, 0, 4)), "{reply:?}");
        assert_eq!(client.call(3, &api_versions("tests")).error_code, NONE);
    });
}

#[test]
fn api_versions_refuses_a_malformed_software_name() {
    on_every_shape(|node| {
        for name in ["", "two words", "-dash"] {
            let reply = node.client().call(3, &api_versions(name));
            assert_eq!(reply.error_code, INVALID_REQUEST, "{name:?}");
        }
    });
}

#[test]
fn a_version_that_is_not_served_closes_the_connection() {
    on_every_shape(|node| {
        let others = SERVED.iter().copied().filter(|api| api.0 != ApiKey::ApiVersions);
        let outside = others.flat_map(|(key, min, max)| [(key, min - 1), (key, max + 1)]);
        for (key, version) in outside.chain([(ApiKey::Produce, 0), (ApiKey::Produce, 2)]) {
            let mut client = node.client();
            client.write(&bare_header(key as i16, version));
            assert!(client.is_closed(), "{key:?} v{version}");
        }
    });
}
