//! The requests that the generator sends between rounds, answered just well enough for it.

use std::net::SocketAddr;

use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use corelane_protocol::messages::api_versions::{
    ApiVersion, ApiVersionsRequest, ApiVersionsResponse,
};
use corelane_protocol::messages::create_topics::{CreateTopicsRequest, CreateTopicsResponse};
use corelane_protocol::messages::delete_topics::{DeleteTopicsRequest, DeleteTopicsResponse};
use corelane_protocol::messages::list_offsets::{
    ListOffsetsPartition, ListOffsetsPartitionResponse, ListOffsetsRequest, ListOffsetsResponse,
    ListOffsetsTopic, ListOffsetsTopicResponse,
};
use corelane_protocol::messages::metadata::{
    MetadataRequest, MetadataResponse, MetadataResponseBroker, MetadataResponsePartition,
    MetadataResponseTopic,
};
use corelane_protocol::{ApiKey, Encoder, Request, RequestHeader, frame};

use super::produce;
use super::store::Store;

const NODE_ID: i32 = 1;
/// One version of each API.
const SERVED: [(ApiKey, i16); 7] = [
    (ApiKey::PRODUCE, produce::VERSION),
    (ApiKey::FETCH, 12),
    (ApiKey::LIST_OFFSETS, 7),
    (ApiKey::METADATA, 12),
    (ApiKey::API_VERSIONS, 0),
    (ApiKey::CREATE_TOPICS, 7),
    (ApiKey::DELETE_TOPICS, 5),
];

pub fn answer(
    header: &RequestHeader,
    body: Bytes,
    address: SocketAddr,
    store: &mut Store,
) -> Result<Bytes> {
    match header.api_key {
        ApiKey::API_VERSIONS => reply(header, body, |_: ApiVersionsRequest| Ok(versions())),
        ApiKey::METADATA => reply(header, body, |request| metadata(request, address, store)),
        ApiKey::CREATE_TOPICS => reply(header, body, |request| create(request, store)),
        ApiKey::DELETE_TOPICS => reply(header, body, |request: DeleteTopicsRequest| {
            request.topic_names.iter().try_for_each(|name| store.delete(name))?;
            Ok(DeleteTopicsResponse::default())
        }),
        ApiKey::LIST_OFFSETS => reply(header, body, |request| end_offsets(request, store)),
        other => bail!("the bare loop does not serve {other:?}"),
    }
}

fn reply<R: Request>(
    header: &RequestHeader,
    body: Bytes,
    handle: impl FnOnce(R) -> Result<R::Response>,
) -> Result<Bytes> {
    let response = handle(R::decode(body, header.api_version)?)?;
    let mut out = Encoder::new();
    frame::encode_response::<R>(&mut out, header.correlation_id, header.api_version, &response);
    Ok(out.take().0)
}

fn versions() -> ApiVersionsResponse {
    let api = |(key, version): (ApiKey, i16)| ApiVersion {
        api_key: key.0,
        min_version: version,
        max_version: version,
    };
    ApiVersionsResponse { api_keys: SERVED.map(api).into(), ..Default::default() }
}

fn metadata(request: MetadataRequest, at: SocketAddr, store: &Store) -> Result<MetadataResponse> {
    let partition = |index: usize| MetadataResponsePartition {
        partition_index: index as i32,
        leader_id: NODE_ID,
        replica_nodes: vec![NODE_ID],
        isr_nodes: vec![NODE_ID],
        ..Default::default()
    };
    let mut topics = Vec::new();
    for name in request.topics.into_iter().flatten().filter_map(|topic| topic.name) {
        let partitions = (0..store.topic(&name)?.logs.len()).map(partition).collect();
        topics.push(MetadataResponseTopic { name: Some(name), partitions, ..Default::default() });
    }
    let (host, port) = (at.ip().to_string().into(), at.port().into());
    let broker = MetadataResponseBroker { node_id: NODE_ID, host, port, ..Default::default() };
    Ok(MetadataResponse { brokers: vec![broker], topics, ..Default::default() })
}

fn create(request: CreateTopicsRequest, store: &mut Store) -> Result<CreateTopicsResponse> {
    for topic in request.topics {
        ensure!(topic.replication_factor == 1, "the bare loop keeps one copy only");
        let mut settings = topic.configs.iter();
        let is_synced =
            settings.any(|it| it.name == "flush.messages" && it.value.as_deref() == Some("1"));
        store.create(&topic.name, topic.num_partitions, is_synced)?;
    }
    Ok(CreateTopicsResponse::default())
}

fn end_offsets(request: ListOffsetsRequest, store: &Store) -> Result<ListOffsetsResponse> {
    let topic = |ListOffsetsTopic { name, partitions }| {
        let end = |&ListOffsetsPartition { partition_index, .. }| {
            let offset = store.log(&name, partition_index)?.end_offset();
            Ok(ListOffsetsPartitionResponse { partition_index, offset, ..Default::default() })
        };
        let partitions = partitions.iter().map(end).collect::<Result<_>>()?;
        Ok(ListOffsetsTopicResponse { name, partitions })
    };
    let topics = request.topics.into_iter().map(topic).collect::<Result<_>>()?;
    Ok(ListOffsetsResponse { topics, ..Default::default() })
}
