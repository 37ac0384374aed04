//! Clients that come and go, each under a name that was never used before. Some leave in good
//! order, and the others just vanish.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::io::Write;
use std::net::TcpStream;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use corelane_bench::cluster::{Cluster, Connection, CoordinatorOf, REQUEST_TIMEOUT_MS};
use corelane_bench::interrupt::wait_for;
use corelane_bench::{Group, GroupProtocol, Member};
use corelane_protocol::batch::BatchBuilder;
use corelane_protocol::messages::end_txn::EndTxnRequest;
use corelane_protocol::messages::fetch::{FetchPartition, FetchRequest, FetchTopic};
use corelane_protocol::messages::init_producer_id::InitProducerIdRequest;
use corelane_protocol::messages::produce::{
    PartitionProduceData, ProduceRequest, TopicProduceData,
};
use corelane_protocol::{ErrorCode, Str};

use crate::nodes::NODE_COUNT;

pub const LASTING_TOPIC: &str = "lasting";
pub const PARTITIONS: usize = 3;
const ROUNDS_PER_TOPIC: u32 = 5;
const PASSING_TOPICS: usize = 8;
const TRANSACTION_TIMEOUT_MS: i32 = 2000;

#[derive(Default)]
pub struct Tally {
    topics: u32,
    producers: u32,
    transactional_ids: u32,
    classic_groups: u32,
    consumer_groups: u32,
    dropped_connections: u32,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} topics, {} idempotent producers, {} transactional ids, {} classic groups, \
             {} consumer groups, {} connections dropped during a request",
            self.topics,
            self.producers,
            self.transactional_ids,
            self.classic_groups,
            self.consumer_groups,
            self.dropped_connections,
        )
    }
}

pub struct Churn {
    bootstrap: Vec<String>,
    /// The oldest comes first.
    passing_topics: VecDeque<String>,
    random: fastrand::Rng,
    writes: u64,
    pub tally: Tally,
}

impl Churn {
    pub fn begin(bootstrap: Vec<String>) -> Result<Self> {
        create_topic(&mut Cluster::new(&bootstrap), LASTING_TOPIC)?;
        let random = fastrand::Rng::with_seed(0);
        Ok(Self {
            bootstrap,
            passing_topics: VecDeque::new(),
            random,
            writes: 0,
            tally: Tally::default(),
        })
    }

    /// Each round has connections of its own.
    pub fn round(&mut self, round: u32) -> Result<()> {
        self.bootstrap.rotate_left(1);
        let cluster = &mut Cluster::new(&self.bootstrap);
        if round.is_multiple_of(ROUNDS_PER_TOPIC) {
            self.replace_topic(cluster, format!("passing-{round:07}"))?;
        }
        // Half of what is left behind goes with its topic, and the other half must expire.
        let passing = self.random.choice(&self.passing_topics).filter(|_| round.is_multiple_of(2));
        let topic = passing.map_or(LASTING_TOPIC, String::as_str).to_owned();
        let index = self.random.usize(..PARTITIONS);
        let leader = cluster.placements(&topic, PARTITIONS)?.remove(index).leader;
        let leader = leader.context("a partition has no leader")?;
        let target = Target { topic: topic.as_str().into(), index: index as i32, leader };

        let (id, epoch) = cluster.new_producer_id()?;
        let batch = BatchBuilder::new().producer(id, epoch, 0);
        let offset = self.produce(cluster, &target, None, batch)?;
        self.tally.producers += 1;
        self.transact(cluster, &target, format!("transactor-{round:07}").into())?;
        self.consume(cluster, &topic, &format!("group-{round:07}"), offset)?;
        self.drop_connections(&target, offset)
    }

    fn replace_topic(&mut self, cluster: &mut Cluster, name: String) -> Result<()> {
        if self.passing_topics.len() >= PASSING_TOPICS {
            self.passing_topics.pop_front().map(|old| cluster.delete_topic(&old)).transpose()?;
        }
        let created = create_topic(cluster, &name);
        self.passing_topics.push_back(name);
        self.tally.topics += u32::from(created.is_ok());
        created
    }

    /// Returns the record's offset.
    fn produce(
        &mut self,
        cluster: &mut Cluster,
        target: &Target,
        transactional_id: Option<Str>,
        mut batch: BatchBuilder,
    ) -> Result<i64> {
        self.writes += 1;
        // Each size takes another way to the disk. They take turns, so that the volume is even.
        let value = match self.writes % 41 {
            0 => vec![0; 70_000],
            turn if turn % 8 == 0 => vec![0; 9000],
            _ => vec![0; 100],
        };
        batch.push(SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as i64, None, Some(&value));
        let records = Some(batch.build().to_bytes());
        let topic = TopicProduceData {
            name: target.topic.clone(),
            partition_data: vec![PartitionProduceData { index: target.index, records }],
            ..Default::default()
        };
        let request = ProduceRequest {
            transactional_id,
            acks: -1,
            timeout_ms: REQUEST_TIMEOUT_MS,
            topic_data: vec![topic],
        };
        let reply = cluster.ask(&target.leader, 12..=12, &request)?;
        let stored = reply.responses.iter().flat_map(|topic| &topic.partition_responses).next();
        let stored = stored.context("a Produce reply is empty")?;
        ensure!(stored.error_code == ErrorCode::NONE, "Produce failed with {}", stored.error_code);
        Ok(stored.base_offset)
    }

    /// Commits, aborts, or leaves the transaction to time out.
    fn transact(&mut self, cluster: &mut Cluster, target: &Target, id: Str) -> Result<()> {
        let request = InitProducerIdRequest {
            transactional_id: Some(id.clone()),
            transaction_timeout_ms: TRANSACTION_TIMEOUT_MS,
            ..Default::default()
        };
        let (coordinator, given) = wait_for("a coordinator", Duration::from_millis(50), || {
            let coordinator = cluster.coordinator(CoordinatorOf::Transaction, &id)?;
            let reply = cluster.ask(&coordinator, 5..=5, &request)?;
            match reply.error_code {
                ErrorCode::NONE => Ok(Some((coordinator, reply))),
                ErrorCode::COORDINATOR_LOAD_IN_PROGRESS | ErrorCode::NOT_COORDINATOR => Ok(None),
                code => bail!("InitProducerId failed with {code}"),
            }
        })?;
        let (producer_id, producer_epoch) = (given.producer_id, given.producer_epoch);
        let batch = BatchBuilder::new().producer(producer_id, producer_epoch, 0).transactional();
        self.produce(cluster, target, Some(id.clone()), batch)?;
        if let Some(committed) = [Some(true), Some(false), None][self.random.usize(..3)] {
            let end =
                EndTxnRequest { transactional_id: id, producer_id, producer_epoch, committed };
            let code = cluster.ask(&coordinator, 5..=5, &end)?.error_code;
            ensure!(code == ErrorCode::NONE, "EndTxn failed with {code}");
        }
        self.tally.transactional_ids += 1;
        Ok(())
    }

    /// Joins a group and commits. Then it leaves, or lets its session run out.
    fn consume(&mut self, cluster: &mut Cluster, topic: &str, id: &str, offset: i64) -> Result<()> {
        let (protocol, count) = match self.random.bool() {
            true => (GroupProtocol::Classic, &mut self.tally.classic_groups),
            false => (GroupProtocol::Consumer, &mut self.tally.consumer_groups),
        };
        let mut member =
            Member::connect(&Group::find(cluster, id, protocol, (topic, PARTITIONS))?)?;
        member.join_alone()?;
        member.start_commit([offset; PARTITIONS].into_iter())?;
        member.finish_commit()?;
        *count += 1;
        if self.random.bool() { member.leave() } else { Ok(()) }
    }

    /// One goes in the middle of a frame, and one while the fetch that opens its session waits.
    fn drop_connections(&mut self, target: &Target, fetch_offset: i64) -> Result<()> {
        const CLAIMED_BYTES: u32 = 100_000;
        TcpStream::connect(&target.leader)?.write_all(&CLAIMED_BYTES.to_be_bytes())?;
        let partition = FetchPartition {
            partition: target.index,
            fetch_offset,
            partition_max_bytes: i32::MAX,
            ..Default::default()
        };
        let topic = FetchTopic {
            topic: target.topic.clone(),
            partitions: vec![partition],
            ..Default::default()
        };
        let request = FetchRequest {
            max_wait_ms: 10_000,
            min_bytes: 1 << 20,
            session_epoch: 0,
            topics: vec![topic],
            ..Default::default()
        };
        Connection::open(&target.leader)?.send(12, &request)?;
        self.tally.dropped_connections += 2;
        Ok(())
    }
}

/// The partition that a round writes to.
struct Target {
    topic: Str,
    index: i32,
    leader: String,
}

fn create_topic(cluster: &mut Cluster, name: &str) -> Result<()> {
    cluster.create_topic(name, PARTITIONS, NODE_COUNT, &BTreeMap::new())?;
    cluster.wait_until_in_sync(name, PARTITIONS, NODE_COUNT)
}
