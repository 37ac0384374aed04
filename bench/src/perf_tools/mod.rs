//! Load that this project did not write: `kafka-producer-perf-test` and `kafka-consumer-perf-test`.

mod output;
mod tool;

use anyhow::{Result, ensure};

use self::output::Totals;
use crate::cluster::Cluster;
use crate::figures::{Figures, Metric};
use crate::kafka::KafkaJars;
use crate::measure::{GIB, Plan, Subject, Topic, TopicGuard};
use crate::rounds::{Meter, Rounds};
use crate::workload::Workload;
use crate::{progress, segments};

/// The producer takes a count, not a time. This is about what it sends in a second on one CPU.
const RECORDS_PER_ROUND_SECOND: f64 = 128_000.0;
/// The consumer gives up after this long without a record. A cold broker can miss its usual 10 s.
const SILENCE_MS: u32 = 60_000;

pub struct PerfTools<'a> {
    subject: &'a Subject,
    workload: &'a Workload,
    plan: Plan,
    jars: KafkaJars,
    /// What the consumer reads in every round, if it is the one that is measured.
    filled: Option<Topic>,
    groups: usize,
}

impl<'a> PerfTools<'a> {
    pub fn new(subject: &'a Subject, workload: &'a Workload, plan: Plan) -> Result<Self> {
        let jars = KafkaJars::fetch()?;
        let fill = || Topic::filled(subject, workload, plan.round_bytes);
        let filled = workload.kind.only_reads().then(fill).transpose()?;
        Ok(Self { subject, workload, plan, jars, filled, groups: 0 })
    }

    fn produce(&self) -> Result<Figures> {
        let Self { subject, workload, plan, .. } = *self;
        let fitting = plan.round_bytes / (workload.record_bytes * workload.replicas) as u64;
        let records = (plan.round_time.as_secs_f64() * RECORDS_PER_ROUND_SECOND) as u64;
        let records = records.min(fitting).max(1);
        let topic = TopicGuard::create(subject, workload, plan)?;
        let mut ballast = subject.ballast(plan.round_bytes)?;
        ballast.as_mut().map(|ballast| ballast.refill()).transpose()?;
        let make_room = || {
            let stored = segments::bytes(&segments::find(&subject.data_dirs, &topic.name)?);
            Ok(ballast.as_mut().map_or(Ok(()), |ballast| ballast.make_room(stored))?)
        };
        let arguments = format!(
            "--topic {} --num-records {records} --record-size {} --throughput -1 \
             --producer-props bootstrap.servers={}",
            topic.name,
            workload.record_bytes,
            subject.bootstrap.join(","),
        );
        let figures = self.metered(records, || {
            let tool = ("ProducerPerformance", &arguments[..]);
            tool::run(&self.jars, tool, make_room, output::of_producer)
        })?;
        let ends =
            Cluster::new(&subject.bootstrap).end_offsets(&topic.name, workload.partitions)?;
        let stored: i64 = ends.iter().sum();
        ensure!(stored as u64 == records, "{records} records were sent, but {stored} are stored");
        topic.delete(subject)?;
        Ok(figures)
    }

    fn consume(&self, topic: &Topic) -> Result<Figures> {
        let (name, records) = (topic.name(), topic.load.tally().produced.records);
        let arguments = format!(
            "--topic {name} --group {name}-java-{} --messages {records} --timeout {SILENCE_MS} \
             --bootstrap-server {}",
            self.groups,
            self.subject.bootstrap.join(","),
        );
        self.metered(records, || {
            let tool = ("ConsumerPerformance", &arguments[..]);
            tool::run(&self.jars, tool, || Ok(()), output::of_consumer)
        })
    }

    /// The tool's own figures, and the brokers' CPU for each GiB of values.
    fn metered(&self, expected: u64, run: impl FnOnce() -> Result<Totals>) -> Result<Figures> {
        let meter = Meter::start(&self.subject.processes)?;
        let Totals { records, mut figures } = run()?;
        figures.extend(self.subject.processes.resident_mib()?.map(|mib| (Metric::LoadedMib, mib)));
        let cpu = meter.finish()?.broker;
        ensure!(records == expected, "the tool counted {records} records instead of {expected}");
        let gib = records as f64 * self.workload.record_bytes as f64 / GIB as f64;
        figures.extend(cpu.map(|cpu| (Metric::BrokerCpuSPerGib, cpu.as_secs_f64() / gib)));
        Ok(figures)
    }
}

impl Rounds for PerfTools<'_> {
    fn round(&mut self, title: &str, _flat_out: Option<u32>) -> Result<Figures> {
        progress::status(format_args!("{title}: running Kafka's tool"));
        self.groups += 1;
        self.filled.as_ref().map_or_else(|| self.produce(), |topic| self.consume(topic))
    }

    /// The tools' records are counted, but have no stamps to check.
    fn records_checked(&self) -> u64 {
        0
    }

    fn close(&mut self) -> Result<()> {
        self.filled.take().map_or(Ok(()), |topic| topic.delete(self.subject))
    }
}
