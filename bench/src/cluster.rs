//! A plain blocking client, for everything but the load itself.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use corelane_protocol::messages::api_versions::{ApiVersion, ApiVersionsRequest};
use corelane_protocol::messages::create_topics::{
    CreatableTopic, CreatableTopicConfig, CreateTopicsRequest,
};
use corelane_protocol::messages::delete_topics::DeleteTopicsRequest;
use corelane_protocol::messages::describe_quorum::request as quorum_request;
use corelane_protocol::messages::find_coordinator::FindCoordinatorRequest;
use corelane_protocol::messages::init_producer_id::InitProducerIdRequest;
use corelane_protocol::messages::list_offsets::{
    ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic,
};
use corelane_protocol::messages::metadata::{
    MetadataRequest, MetadataRequestTopic, MetadataResponse,
};
use corelane_protocol::{Encoder, ErrorCode, Request, frame};

use crate::interrupt::wait_for;
use crate::tls::{self, Channel};

pub const CLIENT_ID: &str = "bench";
/// No reply that the benchmark asks for comes near this.
pub const MAX_REPLY_BYTES: usize = 256 << 20;
const READ_BUFFER_BYTES: usize = 8 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
pub const REQUEST_TIMEOUT_MS: i32 = REQUEST_TIMEOUT.as_millis() as i32;
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// A connection to one broker, whose API versions are known.
pub struct Connection {
    stream: Channel<TcpStream>,
    versions: Vec<ApiVersion>,
}

impl Connection {
    pub fn open(address: &str) -> Result<Self> {
        let encrypted = address.strip_prefix(tls::SCHEME);
        let stream = connect(encrypted.unwrap_or(address))
            .with_context(|| format!("cannot connect to {address}"))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(REQUEST_TIMEOUT))?;
        let stream = match encrypted.and_then(|address| address.rsplit_once(':')) {
            Some((host, _)) => Channel::encrypted(stream, host.trim_matches(['[', ']']))?,
            None => Channel::plain(stream, READ_BUFFER_BYTES),
        };
        let mut connection = Self { stream, versions: Vec::new() };
        let reply = connection.exchange(0, &ApiVersionsRequest::default());
        connection.versions =
            reply.with_context(|| format!("{address} does not answer as Kafka does"))?.api_keys;
        Ok(connection)
    }

    /// The newest of the `wanted` versions that the broker serves.
    pub fn version<R: Request>(&self, wanted: RangeInclusive<i16>) -> Result<i16> {
        let served = self.versions.iter().find(|api| api.api_key == R::KEY.0);
        served
            .and_then(|api| {
                wanted.clone().rfind(|v| (api.min_version..=api.max_version).contains(v))
            })
            .with_context(|| format!("the broker does not serve {:?} {wanted:?}", R::KEY))
    }

    pub fn into_nonblocking(self) -> Result<Channel<mio::net::TcpStream>> {
        Ok(self.stream.convert(|stream| {
            stream.set_nonblocking(true)?;
            Ok(mio::net::TcpStream::from_std(stream))
        })?)
    }

    pub fn ask<R: Request>(
        &mut self,
        versions: RangeInclusive<i16>,
        request: &R,
    ) -> Result<R::Response> {
        self.exchange(self.version::<R>(versions)?, request)
    }

    fn exchange<R: Request>(&mut self, version: i16, request: &R) -> Result<R::Response> {
        self.send(version, request)?;
        self.receive::<R>(version)
    }

    pub fn send<R: Request>(&mut self, version: i16, request: &R) -> Result<()> {
        let mut out = Encoder::new();
        frame::encode_request(&mut out, 0, CLIENT_ID, version, request);
        self.stream.write_all(&out.take().0)?;
        Ok(self.stream.flush()?)
    }

    pub fn receive<R: Request>(&mut self, version: i16) -> Result<R::Response> {
        let mut size = [0; 4];
        self.stream.read_exact(&mut size)?;
        let size = u32::from_be_bytes(size) as usize;
        ensure!(size <= MAX_REPLY_BYTES, "a reply claims to be {size} bytes long");
        let mut reply = vec![0; size];
        self.stream.read_exact(&mut reply)?;
        Ok(frame::decode_response::<R>(reply.into(), version)?.1)
    }
}

fn connect(address: &str) -> Result<TcpStream> {
    let mut failure = anyhow!("the host has no address");
    for candidate in address.to_socket_addrs().context("expected a known HOST:PORT")? {
        match TcpStream::connect_timeout(&candidate, CONNECT_TIMEOUT) {
            Ok(stream) => return Ok(stream),
            Err(error) => failure = error.into(),
        }
    }
    Err(failure)
}

/// Where one partition lives.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// The leader's address.
    pub leader: Option<String>,
    pub in_sync_replicas: usize,
}

#[derive(Clone, Copy)]
pub enum CoordinatorOf {
    Group = 0,
    Transaction = 1,
}

pub struct Cluster {
    bootstrap: Vec<String>,
    /// Addresses by broker id, from the latest Metadata reply.
    brokers: BTreeMap<i32, String>,
    connections: BTreeMap<String, Connection>,
}

impl Cluster {
    pub fn new(bootstrap: &[String]) -> Self {
        Self {
            bootstrap: bootstrap.to_vec(),
            brokers: BTreeMap::new(),
            connections: BTreeMap::new(),
        }
    }

    /// The brokers that are up, as addresses by id.
    pub fn brokers(&mut self) -> Result<&BTreeMap<i32, String>> {
        self.metadata(Vec::new())?;
        Ok(&self.brokers)
    }

    /// One entry for each of the topic's `partitions`, without a leader if it is not known yet.
    pub fn placements(&mut self, topic: &str, partitions: usize) -> Result<Vec<Placement>> {
        let asked = MetadataRequestTopic { name: Some(topic.into()), ..Default::default() };
        let reply = self.metadata(vec![asked])?;
        let mut placements = vec![Placement::default(); partitions];
        for partition in reply.topics.iter().flat_map(|topic| &topic.partitions) {
            if let Some(placement) = placements.get_mut(partition.partition_index as usize) {
                placement.leader = self.brokers.get(&partition.leader_id).cloned();
                placement.in_sync_replicas = partition.isr_nodes.len();
            }
        }
        Ok(placements)
    }

    pub fn create_topic(
        &mut self,
        name: &str,
        partitions: usize,
        replicas: usize,
        settings: &BTreeMap<String, String>,
    ) -> Result<()> {
        let config = |(key, value): (&String, &String)| CreatableTopicConfig {
            name: key.as_str().into(),
            value: Some(value.as_str().into()),
        };
        let topic = CreatableTopic {
            name: name.into(),
            num_partitions: partitions.try_into()?,
            replication_factor: replicas.try_into()?,
            configs: settings.iter().map(config).collect(),
            ..Default::default()
        };
        let request = CreateTopicsRequest {
            topics: vec![topic],
            timeout_ms: REQUEST_TIMEOUT_MS,
            ..Default::default()
        };
        for topic in self.ask_any(2..=7, &request)?.topics {
            let (code, reason) = (topic.error_code, topic.error_message.unwrap_or_default());
            ensure!(code == ErrorCode::NONE, "cannot create topic {name}: {code} {reason}");
        }
        Ok(())
    }

    /// Returns once each leader serves its partitions, with all replicas in sync.
    pub fn wait_until_in_sync(
        &mut self,
        name: &str,
        partitions: usize,
        replicas: usize,
    ) -> Result<()> {
        self.end_offsets(name, partitions)?;
        wait_for("all replicas to be in sync", RETRY_PAUSE, || {
            let placements = self.placements(name, partitions)?;
            Ok(placements.iter().all(|p| p.in_sync_replicas == replicas).then_some(()))
        })
    }

    pub fn delete_topic(&mut self, name: &str) -> Result<()> {
        let request = DeleteTopicsRequest {
            topic_names: vec![name.into()],
            timeout_ms: REQUEST_TIMEOUT_MS,
            ..Default::default()
        };
        for topic in self.ask_any(1..=5, &request)?.responses {
            let code = topic.error_code;
            ensure!(code == ErrorCode::NONE, "cannot delete topic {name}: {code}");
        }
        Ok(())
    }

    /// Each partition's high watermark. Waits for partitions that have no leader.
    pub fn end_offsets(&mut self, topic: &str, partitions: usize) -> Result<Vec<i64>> {
        const LATEST: i64 = -1;
        wait_for("every partition to have a leader that answers ListOffsets", RETRY_PAUSE, || {
            let mut ends = vec![None; partitions];
            for (leader, led) in by_leader(&self.placements(topic, partitions)?) {
                let latest = |&partition: &u32| ListOffsetsPartition {
                    partition_index: partition as i32,
                    timestamp: LATEST,
                    ..Default::default()
                };
                let partitions = led.iter().map(latest).collect();
                let request = ListOffsetsRequest {
                    replica_id: -1,
                    topics: vec![ListOffsetsTopic { name: topic.into(), partitions }],
                    ..Default::default()
                };
                let Ok(reply) = self.ask(leader, 1..=7, &request) else { return Ok(None) };
                for found in reply.topics.iter().flat_map(|topic| &topic.partitions) {
                    if let Some(end) = ends.get_mut(found.partition_index as usize) {
                        *end = (found.error_code == ErrorCode::NONE).then_some(found.offset);
                    }
                }
            }
            Ok(ends.into_iter().collect())
        })
    }

    /// A fresh producer id and its epoch.
    pub fn new_producer_id(&mut self) -> Result<(i64, i16)> {
        let request = InitProducerIdRequest { transactional_id: None, ..Default::default() };
        wait_for("a producer id", RETRY_PAUSE, || {
            let reply = self.ask_any(0..=4, &request)?;
            match reply.error_code {
                ErrorCode::NONE => Ok(Some((reply.producer_id, reply.producer_epoch))),
                ErrorCode::COORDINATOR_LOAD_IN_PROGRESS => Ok(None),
                code => bail!("cannot get a producer id: {code}"),
            }
        })
    }

    /// The address of the broker in charge of `key`.
    pub fn coordinator(&mut self, of: CoordinatorOf, key: &str) -> Result<String> {
        let request =
            FindCoordinatorRequest { key: key.into(), key_type: of as i8, ..Default::default() };
        wait_for("a coordinator", RETRY_PAUSE, || {
            let reply = self.ask_any(1..=3, &request)?;
            match reply.error_code {
                ErrorCode::NONE => Ok(Some(self.address(&reply.host, reply.port))),
                ErrorCode::COORDINATOR_NOT_AVAILABLE => Ok(None),
                code => bail!("cannot find the coordinator of {key}: {code}"),
            }
        })
    }

    /// The node that leads the metadata quorum. Metadata's controller id is only a random broker.
    pub fn active_controller(&mut self) -> Result<i32> {
        let request = quorum_request::DescribeQuorumRequest {
            topics: vec![quorum_request::TopicData {
                topic_name: "__cluster_metadata".into(),
                partitions: vec![quorum_request::PartitionData::default()],
            }],
        };
        wait_for("an active controller", RETRY_PAUSE, || {
            let reply = self.ask_any(0..=1, &request)?;
            let quorum = reply.topics.iter().flat_map(|topic| &topic.partitions).next();
            let known = quorum.filter(|q| q.error_code == ErrorCode::NONE && q.leader_id >= 0);
            Ok(known.map(|quorum| quorum.leader_id))
        })
    }

    fn metadata(&mut self, topics: Vec<MetadataRequestTopic>) -> Result<MetadataResponse> {
        let request = MetadataRequest {
            topics: Some(topics),
            allow_auto_topic_creation: false,
            ..Default::default()
        };
        let reply = self.ask_any(4..=12, &request)?;
        let brokers = reply.brokers.iter();
        self.brokers = brokers.map(|b| (b.node_id, self.address(&b.host, b.port))).collect();
        Ok(reply)
    }

    /// Asks one broker after another, starting with those that answered before.
    pub fn ask_any<R: Request>(
        &mut self,
        versions: RangeInclusive<i16>,
        request: &R,
    ) -> Result<R::Response> {
        let known = self.connections.keys().chain(self.brokers.values()).chain(&self.bootstrap);
        let mut failure = anyhow!("no broker is known");
        for address in known.cloned().collect::<Vec<_>>() {
            match self.ask(&address, versions.clone(), request) {
                Ok(reply) => return Ok(reply),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    pub fn ask<R: Request>(
        &mut self,
        address: &str,
        versions: RangeInclusive<i16>,
        request: &R,
    ) -> Result<R::Response> {
        let connection = match self.connections.entry(address.to_owned()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(none) => none.insert(Connection::open(address)?),
        };
        let reply = connection.ask(versions, request);
        if reply.is_err() {
            self.connections.remove(address);
        }
        reply.with_context(|| format!("no answer to {:?} from {address}", R::KEY))
    }

    fn address(&self, host: &str, port: i32) -> String {
        let is_encrypted = self.bootstrap.iter().any(|first| first.starts_with(tls::SCHEME));
        let scheme = if is_encrypted { tls::SCHEME } else { "" };
        match host.contains(':') {
            true => format!("{scheme}[{host}]:{port}"),
            false => format!("{scheme}{host}:{port}"),
        }
    }
}

/// The partitions that each leader leads.
pub fn by_leader(placements: &[Placement]) -> BTreeMap<&str, Vec<u32>> {
    let mut led = BTreeMap::<_, Vec<_>>::new();
    for (partition, placement) in (0..).zip(placements) {
        if let Some(leader) = &placement.leader {
            led.entry(leader.as_str()).or_default().push(partition);
        }
    }
    led
}
