//! Requests to a running node, through their handlers. The parts of the input are the frames of
//! one connection, without their sizes.

use bytes::Bytes;
use corelane_protocol::{
    ErrorCode, Request, RequestHeader, Uuid,
    batch::BatchBuilder,
    messages::{
        add_partitions_to_txn::AddPartitionsToTxnRequest,
        consumer_group_heartbeat::ConsumerGroupHeartbeatRequest, create_acls::*, create_topics::*,
        end_txn::EndTxnRequest, fetch::*, find_coordinator::FindCoordinatorRequest,
        incremental_alter_configs::*, init_producer_id::InitProducerIdRequest, join_group::*,
        offset_commit::*, produce::ProduceRequest, txn_offset_commit::TxnOffsetCommitRequest,
    },
};

use super::{
    Codec, Target,
    messages::request_frame,
    node::{Kept, Rig, Wire, insist, produce},
    target::{joined, mend_batches, parts},
};
use crate::api::CODECS;

/// One request may create 10,000 partitions.
pub(super) const TARGET: Target = Target { name: "requests", run, seeds, max_mib: 256 };

/// Stands for the id of the topic `t`.
const TOPIC_ID: Uuid = Uuid([0xAA; 16]);
const SETTINGS: &str = "
    core.count=2
    authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
    super.users=User:ANONYMOUS";

thread_local!(static RIG: Kept = const { Kept::new(None) });

/// The group `t` has a coordinator, and the transactional id `t` has the producer id 0.
fn start() -> Rig {
    let rig = Rig::start(&[1], SETTINGS);
    rig.sim.run(async {
        for key_type in [0, 1] {
            let find = FindCoordinatorRequest {
                key_type,
                coordinator_keys: vec!["t".into()],
                ..Default::default()
            };
            insist(&rig.sim.io(), 1, &find, |it| it.coordinators[0].error_code == ErrorCode::NONE)
                .await;
        }
        let transactional_id = Some("t".into());
        let init = InitProducerIdRequest {
            transactional_id,
            transaction_timeout_ms: 900_000,
            ..Default::default()
        };
        insist(&rig.sim.io(), 1, &init, |it| it.error_code == ErrorCode::NONE).await;
    });
    rig
}

fn run(input: &[u8]) {
    Rig::reuse(&RIG, start, async |rig| {
        let Some(mut wire) = Wire::dial(&rig.sim.io(), 1).await else { return };
        for frame in parts(input).into_iter().take(8) {
            let mut frame = frame.to_vec();
            while let Some(at) = frame.windows(16).position(|bytes| bytes == TOPIC_ID.0) {
                frame[at..at + 16].copy_from_slice(&rig.topic_id.0);
            }
            mend_batches(&mut frame);
            let Some(reply) = wire.exchange(&frame).await else { return };
            let (header, _) = RequestHeader::decode(frame.into()).expect("it was answered");
            // Otherwise it was a leader's greeting.
            let Some(codec) = Codec::find(header.api_key) else { return };
            let answered = (codec.read_response)(reply, header.api_version);
            assert_eq!(
                answered,
                Some(header.correlation_id),
                "the reply to {header:?} is malformed"
            );
        }
    });
}

fn newest<R: Request>(request: R) -> Vec<u8> {
    request_frame(&request, *R::VERSIONS.end())
}

fn sample<R: Request>() -> Vec<u8> {
    Codec::find(R::KEY).and_then(|codec| codec.samples().next_back()).expect("it is served")
}

fn seeds() -> Vec<Vec<u8>> {
    let ends =
        CODECS.iter().flat_map(|codec| [codec.samples().next(), codec.samples().next_back()]);
    let conversations = [records(), groups(), transaction(), administration()];
    let steps = conversations.iter().flatten().cloned().collect::<Vec<_>>();
    steps.into_iter().chain(conversations.map(joined)).chain(ends.flatten()).collect()
}

fn records() -> Vec<Vec<u8>> {
    let partitions = vec![FetchPartition { partition_max_bytes: 1000, ..Default::default() }];
    let topics = vec![FetchTopic { topic: "t".into(), topic_id: TOPIC_ID, partitions }];
    let fetch = FetchRequest { topics, session_epoch: 0, isolation_level: 1, ..Default::default() };
    let idempotent = produce(TOPIC_ID, 1, BatchBuilder::new().producer(7, 0, 0));
    vec![request_frame(&idempotent, 3), newest(idempotent), request_frame(&fetch, 4), newest(fetch)]
}

fn groups() -> Vec<Vec<u8>> {
    let subscription = Bytes::from_static(b"\0\0\0\0\0\x01\0\x01t\xff\xff\xff\xff");
    let join = JoinGroupRequest {
        group_id: "t".into(),
        session_timeout_ms: 10_000,
        rebalance_timeout_ms: 10,
        group_instance_id: Some("t".into()),
        protocol_type: "consumer".into(),
        protocols: vec![JoinGroupRequestProtocol { name: "t".into(), metadata: subscription }],
        ..Default::default()
    };
    let heartbeat = ConsumerGroupHeartbeatRequest {
        group_id: "t".into(),
        member_id: "t".into(),
        rebalance_timeout_ms: 10,
        subscribed_topic_names: Some(vec!["t".into()]),
        subscribed_topic_regex: Some("t.*".into()),
        topic_partitions: Some(Vec::new()),
        ..Default::default()
    };
    let topic = OffsetCommitRequestTopic {
        name: "t".into(),
        partitions: vec![Default::default()],
        ..Default::default()
    };
    let commit =
        OffsetCommitRequest { group_id: "t".into(), topics: vec![topic], ..Default::default() };
    vec![newest(commit), newest(join), newest(heartbeat)]
}

fn transaction() -> Vec<Vec<u8>> {
    let batch = BatchBuilder::new().producer(0, 0, 0).transactional();
    let write =
        ProduceRequest { transactional_id: Some("t".into()), ..produce(TOPIC_ID, -1, batch) };
    let (add, offsets) =
        (sample::<AddPartitionsToTxnRequest>(), sample::<TxnOffsetCommitRequest>());
    vec![newest(write), add, offsets, sample::<EndTxnRequest>()]
}

fn administration() -> Vec<Vec<u8>> {
    let configs =
        vec![CreatableTopicConfig { name: "cleanup.policy".into(), value: Some("compact".into()) }];
    let topic = CreatableTopic {
        name: "u".into(),
        num_partitions: 1,
        replication_factor: 1,
        configs,
        ..Default::default()
    };
    let edit = |resource_type, resource_name: &str, name: &str| AlterConfigsResource {
        resource_type,
        resource_name: resource_name.into(),
        configs: vec![AlterableConfig {
            name: name.into(),
            value: Some("9000".into()),
            ..Default::default()
        }],
    };
    let resources = vec![
        edit(2, "t", "segment.ms"),
        edit(4, "1", "message.max.bytes"),
        edit(32, "t", "consumer.heartbeat.interval.ms"),
    ];
    let acl = AclCreation {
        resource_type: 2,
        resource_name: "t".into(),
        resource_pattern_type: 3,
        principal: "User:t".into(),
        host: "*".into(),
        operation: 3,
        permission_type: 3,
    };
    vec![
        newest(CreateTopicsRequest { topics: vec![topic], ..Default::default() }),
        newest(IncrementalAlterConfigsRequest { resources, validate_only: false }),
        newest(CreateAclsRequest { creations: vec![acl] }),
    ]
}
