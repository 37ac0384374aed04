//! Producers commit small transactions, in version 2 of the transaction protocol.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use corelane_protocol::batch::BatchBuilder;
use corelane_protocol::messages::end_txn::EndTxnRequest;
use corelane_protocol::messages::init_producer_id::InitProducerIdRequest;
use corelane_protocol::messages::produce::{
    PartitionProduceData, ProduceRequest, TopicProduceData,
};
use corelane_protocol::{ErrorCode, Str};
use hdrhistogram::Histogram;

use super::committed_reader::CommittedReader;
use super::{RETRY_PAUSE, commit_figures, in_parallel, is_starting};
use crate::check::{Faults, Stamp, Written};
use crate::cluster::{Cluster, CoordinatorOf, REQUEST_TIMEOUT_MS};
use crate::figures::{Figures, Latency, Metric};
use crate::interrupt::{self, wait_for};
use crate::load::histogram;
use crate::measure::{Plan, Subject, TopicGuard, percentiles_ms};
use crate::rounds::{Meter, Rounds};
use crate::workload::{Acks, Workload};

const TRANSACTION_TIMEOUT_MS: i32 = 60_000;
/// The wait for a transaction whose markers are still being written.
const BACKOFF: Duration = Duration::from_millis(1);
/// Lets every producer's thread start before the first transaction is due.
const HEAD_START: Duration = Duration::from_millis(5);

pub fn open<'a>(
    subject: &'a Subject,
    workload: &'a Workload,
    plan: Plan,
) -> Result<Box<dyn Rounds + 'a>> {
    let topic = TopicGuard::create(subject, workload, plan)?;
    let connect = |nth| Producer::connect(subject, workload, &topic.name, nth as u32);
    let mut transactions = Transactions {
        subject,
        plan,
        producers: (0..workload.connections).map(connect).collect::<Result<_>>()?,
        reader: CommittedReader::new(workload.connections, workload.partitions),
        latency_ns: None,
        topic,
    };
    transactions.abort_and_check()?;
    Ok(Box::new(transactions))
}

struct Transactions<'a> {
    subject: &'a Subject,
    plan: Plan,
    producers: Vec<Producer>,
    reader: CommittedReader,
    latency_ns: Option<Histogram<u64>>,
    topic: TopicGuard,
}

impl Rounds for Transactions<'_> {
    fn round(&mut self, _: &str, rate: Option<u32>) -> Result<Figures> {
        let meter = Meter::start(&self.subject.processes)?;
        let (start, count) = (Instant::now() + HEAD_START, self.producers.len());
        let end = start + self.plan.round_time;
        let timings = in_parallel(&mut self.producers, |nth, producer| {
            let due = |turn: usize| match rate {
                Some(rate) => start + Duration::from_secs(turn as u64) / rate,
                None => Instant::now(),
            };
            let schedule = (nth..).step_by(count).map(due).take_while(|&due| due < end);
            schedule.map(|due| producer.commit_at(due)).collect::<Result<Vec<_>>>()
        })?;
        let elapsed = meter.elapsed().saturating_sub(HEAD_START);
        let cpu = meter.finish()?;

        let (mut latency_ns, mut send_delay_ns) = (histogram(), histogram());
        for Timing { sent, committed } in timings.into_iter().flatten() {
            send_delay_ns.saturating_record(sent.as_nanos() as u64);
            latency_ns.saturating_record(committed.as_nanos() as u64);
        }
        ensure!(!latency_ns.is_empty(), "a round sent nothing; raise --round-seconds");
        let mut figures = commit_figures(&latency_ns, elapsed, &cpu);
        let [_, p99, _] = percentiles_ms(&send_delay_ns);
        figures.extend(rate.map(|_| (Metric::SendDelayP99Ms, p99)));
        self.abort_and_check()?;
        self.latency_ns = Some(latency_ns);
        Ok(figures)
    }

    fn records_checked(&self) -> u64 {
        self.reader.records
    }

    fn take_latencies(&mut self) -> Vec<(Latency, Histogram<u64>)> {
        self.latency_ns.take().map(|times| (Latency::Commit, times)).into_iter().collect()
    }
}

impl Transactions<'_> {
    /// The aborted records bear no stamp, so one that is read counts as foreign.
    fn abort_and_check(&mut self) -> Result<()> {
        in_parallel(&mut self.producers, |_, producer| producer.transact(b"aborted", false))?;
        let mut cluster = Cluster::new(&self.subject.bootstrap);
        wait_for("the last stable offsets to reach the ends", RETRY_PAUSE, || {
            Ok(self.reader.read(&mut cluster, &self.topic.name)?.then_some(()))
        })?;
        let faults = self.reader.checker.verdict(self.producers.iter().map(Producer::written));
        ensure!(faults == Faults::default(), "the records read back are wrong: {faults}");
        Ok(())
    }
}

/// How long after it was due a transaction reached each stage.
struct Timing {
    sent: Duration,
    committed: Duration,
}

/// Writes to one partition. As in Kafka's clients, it has one connection for each broker.
struct Producer {
    cluster: Cluster,
    coordinator: String,
    leader: String,
    topic: Str,
    transactional_id: Str,
    id: i64,
    epoch: i16,
    /// That of the next record to be committed.
    stamp: Stamp,
    value: Vec<u8>,
}

impl Producer {
    fn connect(subject: &Subject, workload: &Workload, topic: &str, nth: u32) -> Result<Self> {
        let mut cluster = Cluster::new(&subject.bootstrap);
        let partition = nth % workload.partitions as u32;
        let placement = cluster.placements(topic, workload.partitions)?.remove(partition as usize);
        let transactional_id = Str::from(format!("{topic}-{nth}"));
        let request = InitProducerIdRequest {
            transactional_id: Some(transactional_id.clone()),
            transaction_timeout_ms: TRANSACTION_TIMEOUT_MS,
            ..Default::default()
        };
        let (coordinator, reply) = wait_for("a transactional producer id", RETRY_PAUSE, || {
            let coordinator = cluster.coordinator(CoordinatorOf::Transaction, &transactional_id)?;
            let reply = cluster.ask(&coordinator, 0..=5, &request)?;
            Ok((!is_starting(reply.error_code)).then_some((coordinator, reply)))
        })?;
        let code = reply.error_code;
        ensure!(code == ErrorCode::NONE, "InitProducerId failed with {code}");
        let mut value = vec![0; workload.record_bytes];
        fastrand::Rng::with_seed(0).fill(&mut value);
        Ok(Self {
            cluster,
            coordinator,
            leader: placement.leader.context("a partition has no leader")?,
            topic: topic.into(),
            transactional_id,
            id: reply.producer_id,
            epoch: reply.producer_epoch,
            stamp: Stamp { producer: nth, partition, sequence: 0, due_ns: 0 },
            value,
        })
    }

    fn written(&self) -> Written {
        let Stamp { producer, partition, sequence, .. } = self.stamp;
        Written { producer, partition, acknowledged: sequence, sent: sequence }
    }

    fn commit_at(&mut self, due: Instant) -> Result<Timing> {
        interrupt::check()?;
        let mut value = self.value.clone();
        self.stamp.write(&mut value);
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        let sent = due.elapsed();
        self.transact(&value, true)?;
        self.stamp.sequence += 1;
        Ok(Timing { sent, committed: due.elapsed() })
    }

    fn transact(&mut self, value: &[u8], committed: bool) -> Result<()> {
        let produce = self.produce_request(value);
        until_accepted("Produce", || {
            let reply = self.cluster.ask(&self.leader, 12..=12, &produce)?;
            let partition = reply.responses.iter().flat_map(|t| &t.partition_responses).next();
            Ok(partition.context("a Produce reply is empty")?.error_code)
        })?;
        let end = EndTxnRequest {
            transactional_id: self.transactional_id.clone(),
            producer_id: self.id,
            producer_epoch: self.epoch,
            committed,
        };
        until_accepted("EndTxn", || {
            let reply = self.cluster.ask(&self.coordinator, 5..=5, &end)?;
            (self.id, self.epoch) = (reply.producer_id, reply.producer_epoch);
            Ok(reply.error_code)
        })
    }

    fn produce_request(&self, value: &[u8]) -> ProduceRequest {
        // Each transaction has an epoch of its own, so its sequence starts again.
        let mut batch = BatchBuilder::new().producer(self.id, self.epoch, 0).transactional();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        batch.push(now.as_millis() as i64, None, Some(value));
        let records = Some(batch.build().to_bytes());
        let topic = TopicProduceData {
            name: self.topic.clone(),
            partition_data: vec![PartitionProduceData {
                index: self.stamp.partition as i32,
                records,
            }],
            ..Default::default()
        };
        ProduceRequest {
            transactional_id: Some(self.transactional_id.clone()),
            acks: Acks::All as i16,
            timeout_ms: REQUEST_TIMEOUT_MS,
            topic_data: vec![topic],
        }
    }
}

fn until_accepted(api: &str, mut send: impl FnMut() -> Result<ErrorCode>) -> Result<()> {
    wait_for("the previous transaction to end", BACKOFF, || match send()? {
        ErrorCode::NONE => Ok(Some(())),
        ErrorCode::CONCURRENT_TRANSACTIONS => Ok(None),
        code => bail!("{api} failed with {code}"),
    })
}
