//! Runs one workload on one cluster, in rounds.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hdrhistogram::Histogram;
use serde::Serialize;

use crate::backlog::Backlog;
use crate::ballast::Ballast;
use crate::cluster::Cluster;
use crate::coordinated::{commits, settle, transactions};
use crate::figures::{Figures, Latency, Metric};
use crate::load::{Load, Tally, Traffic};
use crate::perf_tools::PerfTools;
use crate::rounds::{AFTERMATH, Meter, Rounds};
use crate::usage::Processes;
use crate::workload::{Compression, Driver, Kind, Workload};
use crate::{interrupt, progress, segments};

pub const MIB: f64 = (1 << 20) as f64;
pub const GIB: u64 = 1 << 30;
/// What the fetch workload reads over and over.
const FETCH_BYTES: u64 = 256 << 20;
const STATUS_EVERY_NS: u64 = 500_000_000;

/// The cluster under test, and what can be seen of it from this machine.
pub struct Subject {
    pub label: String,
    pub bootstrap: Vec<String>,
    pub processes: Processes,
    /// Empty unless the benchmark started the brokers itself.
    pub data_dirs: Vec<PathBuf>,
}

impl Subject {
    /// For rounds that store `bytes`, if the brokers' folders are known.
    pub fn ballast(&self, bytes: u64) -> Result<Option<Ballast>> {
        let dir = self.data_dirs.first().and_then(|dir| dir.parent());
        Ok(dir.map(|dir| Ballast::new(dir, bytes)).transpose()?)
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Plan {
    pub rounds: usize,
    pub round_time: Duration,
    /// A round ends early once it has stored this much, all replicas counted.
    pub round_bytes: u64,
}

/// A topic of the benchmark's own with the load connected to it. Dropping it deletes the topic.
pub struct Topic {
    pub load: Load,
    guard: TopicGuard,
    stored_bytes: u64,
}

/// An empty topic, which is deleted when this is dropped.
pub struct TopicGuard {
    pub name: String,
    cluster: Cluster,
}

impl Drop for TopicGuard {
    fn drop(&mut self) {
        if let Err(error) = self.cluster.delete_topic(&self.name) {
            progress::note(format_args!("topic {} may be left behind: {error:#}", self.name));
        }
    }
}

impl TopicGuard {
    pub fn create(subject: &Subject, workload: &Workload, plan: Plan) -> Result<Self> {
        // Of a fixed length, because the name is part of every request.
        let name = format!("bench-{:08x}", RandomState::new().hash_one(()) as u32);
        let retention = ("retention.bytes".to_owned(), plan.round_bytes.max(GIB).to_string());
        let mut settings = BTreeMap::from([retention]);
        settings.extend(workload.topic_settings.clone());
        let mut cluster = Cluster::new(&subject.bootstrap);
        cluster.create_topic(&name, workload.partitions, workload.replicas, &settings)?;
        let mut guard = Self { name, cluster };
        guard.cluster.wait_until_in_sync(&guard.name, workload.partitions, workload.replicas)?;
        Ok(guard)
    }

    /// Waits until the files are gone too, so that no round pays for removing them.
    pub fn delete(self, subject: &Subject) -> Result<()> {
        let name = self.name.clone();
        drop(self);
        interrupt::wait_for("the broker to remove a deleted topic's files", AFTERMATH / 5, || {
            for dir in &subject.data_dirs {
                let mut entries = std::fs::read_dir(dir)?.flatten();
                if entries.any(|entry| entry.file_name().to_string_lossy().starts_with(&name)) {
                    return Ok(None);
                }
            }
            Ok(Some(()))
        })
    }
}

impl Topic {
    pub fn create(subject: &Subject, workload: &Workload, plan: Plan) -> Result<Self> {
        let guard = TopicGuard::create(subject, workload, plan)?;
        let load = Load::connect(&subject.bootstrap, &guard.name, workload)?;
        Ok(Self { load, guard, stored_bytes: 0 })
    }

    pub fn name(&self) -> &str {
        &self.guard.name
    }

    /// A topic that stores `bytes`, all replicas counted. Its load's tally says what it holds.
    pub fn filled(subject: &Subject, workload: &Workload, bytes: u64) -> Result<Self> {
        progress::status(format_args!("{} {}: filling a topic", subject.label, workload.name));
        let plan = Plan { rounds: 1, round_time: Duration::MAX, round_bytes: bytes };
        let workload = Workload { groups: 0, group: None, ..workload.clone() };
        let (mut run, mut topic) =
            (Run::new(subject, &workload, plan)?, Self::create(subject, &workload, plan)?);
        run.produce(&mut topic, "filling", None, plan)?;
        Ok(topic)
    }

    pub fn delete(self, subject: &Subject) -> Result<()> {
        drop(self.load);
        self.guard.delete(subject)
    }
}

/// Connects `workload` to the cluster, ready for its first round.
pub fn open<'a>(
    subject: &'a Subject,
    workload: &'a Workload,
    plan: Plan,
) -> Result<Box<dyn Rounds + 'a>> {
    match workload.kind {
        Kind::Commits => commits::open(subject, workload, plan),
        Kind::Settle => settle::open(subject, workload, plan),
        Kind::Transactions => transactions::open(subject, workload, plan),
        _ if workload.driver == Driver::PerfTools => {
            Ok(Box::new(PerfTools::new(subject, workload, plan)?))
        }
        _ if workload.backlog_mib > 0 => Ok(Box::new(Backlog::new(subject, workload, plan)?)),
        _ => Ok(Box::new(Run::new(subject, workload, plan)?)),
    }
}

pub struct Run<'a> {
    subject: &'a Subject,
    workload: &'a Workload,
    plan: Plan,
    ballast: Option<Ballast>,
    topic: Option<Topic>,
    records_checked: u64,
    /// The highest that was seen while this round's load ran.
    resident_mib: Option<f64>,
    latencies: Vec<(Latency, Histogram<u64>)>,
}

impl Rounds for Run<'_> {
    fn round(&mut self, title: &str, rate: Option<u32>) -> Result<Figures> {
        self.round_with(title, rate, || Ok(()))
    }

    fn records_checked(&self) -> u64 {
        self.records_checked
    }

    fn take_latencies(&mut self) -> Vec<(Latency, Histogram<u64>)> {
        std::mem::take(&mut self.latencies)
    }

    /// The kernel would write a large topic back in the middle of someone else's round.
    fn make_way(&mut self) -> Result<()> {
        let is_large = |topic: &Topic| topic.stored_bytes >= self.plan.round_bytes / 4;
        match !self.workload.kind.only_reads() && self.topic.as_ref().is_some_and(is_large) {
            true => self.close(),
            false => Ok(()),
        }
    }

    fn close(&mut self) -> Result<()> {
        self.topic.take().map_or(Ok(()), |topic| topic.delete(self.subject))
    }
}

impl<'a> Run<'a> {
    pub fn new(subject: &'a Subject, workload: &'a Workload, plan: Plan) -> Result<Self> {
        Ok(Self {
            subject,
            workload,
            plan,
            ballast: subject.ballast(plan.round_bytes)?,
            resident_mib: None,
            topic: None,
            records_checked: 0,
            latencies: Vec::new(),
        })
    }

    pub fn plan(&self) -> Plan {
        self.plan
    }

    /// A round in which `at_start` is called just before the load begins.
    pub fn round_with(
        &mut self,
        title: &str,
        rate: Option<u32>,
        at_start: impl FnOnce() -> Result<()>,
    ) -> Result<Figures> {
        self.round_of(title, rate, |run, topic| {
            at_start()?;
            match run.workload.kind.only_reads() {
                true => run.fetch(topic),
                false => run.produce(topic, title, rate, run.plan),
            }
        })
    }

    /// A round that lasts as long as `work`, which must call its argument every few microseconds.
    /// The producers stop sooner if they have stored a round's bytes.
    pub fn round_beside(
        &mut self,
        title: &str,
        rate: u32,
        work: impl FnOnce(&mut dyn FnMut() -> Result<()>) -> Result<()>,
    ) -> Result<Figures> {
        self.round_of(title, Some(rate), |run, topic| {
            let limit = run.plan.round_bytes;
            topic.load.never_sleep();
            topic.load.start(Some(rate), Duration::MAX)?;
            work(&mut || match topic.load.is_producing() {
                true => run.turn(&mut topic.load, limit),
                false => Ok(()),
            })?;
            topic.load.stop();
            run.finish_producing(topic, title, limit)
        })
    }

    fn round_of(
        &mut self,
        title: &str,
        rate: Option<u32>,
        load: impl FnOnce(&mut Self, &mut Topic) -> Result<()>,
    ) -> Result<Figures> {
        progress::status(format_args!("{title}: preparing"));
        let is_fetch = self.workload.kind.only_reads();
        let mut topic = self.take_topic(title, rate)?;
        if let Some(ballast) = &mut self.ballast {
            ballast.refill()?;
            ballast.make_room(0)?;
        }
        self.resident_mib = None;

        let meter = Meter::start(&self.subject.processes)?;
        load(self, &mut topic)?;
        let elapsed = meter.elapsed();
        self.note_memory()?;
        if self.workload.has_live_consumer() {
            topic.load.read_and_check()?;
        }
        // A broker that gathers batches in a journal has yet to pay for writing the last of them.
        let due_bytes = topic.stored_bytes.saturating_sub(self.stored_bytes(&topic.load) / 100);
        let data_dirs = &self.subject.data_dirs;
        let cpu =
            meter.finish_after(|| segments::wait_for_bytes(data_dirs, topic.name(), due_bytes))?;

        let tally = topic.load.take_tally();
        let traffic = if is_fetch { &tally.fetched } else { &tally.produced };
        ensure!(traffic.requests > 0, "a round sent nothing; raise --rate or --round-seconds");
        let mut figures = figures(traffic, elapsed, cpu.broker, cpu.load);
        figures.extend(paced_and_live_figures(&tally, rate.is_some()));
        figures.extend(self.resident_mib.map(|mib| (Metric::LoadedMib, mib)));
        if self.workload.compression != Compression::None {
            let value_bytes = traffic.records as f64 * self.workload.record_bytes as f64;
            figures.insert(Metric::CompressionRatio, value_bytes / traffic.bytes as f64);
        }

        progress::status(format_args!("{title}: reading back"));
        topic.load.read_and_check()?;
        self.records_checked += tally.fetched.records + topic.load.take_tally().fetched.records;
        self.topic = Some(topic);
        self.latencies = vec![
            (Latency::Reply, traffic.latency_ns.clone()),
            (Latency::EndToEnd, tally.end_to_end_ns),
        ];
        Ok(figures)
    }

    /// The last round's topic, unless it has grown so large that it is better replaced.
    fn take_topic(&mut self, title: &str, rate: Option<u32>) -> Result<Topic> {
        let is_fetch = self.workload.kind.only_reads();
        match self.topic.take() {
            Some(topic) if is_fetch || topic.stored_bytes < self.plan.round_bytes => {
                return Ok(topic);
            }
            Some(topic) => topic.delete(self.subject)?,
            None => {}
        }
        let mut topic = Topic::create(self.subject, self.workload, self.plan)?;
        // The first write to a partition opens files and maps indexes, which no round should pay.
        let mut fill = Plan { round_time: AFTERMATH / 2, ..self.plan };
        if is_fetch {
            fill.round_time = Duration::MAX;
            fill.round_bytes = fill.round_bytes.min(FETCH_BYTES);
        }
        self.produce(&mut topic, title, rate, fill)?;
        topic.load.read_and_check()?;
        self.records_checked += topic.load.take_tally().fetched.records;
        Ok(topic)
    }

    fn produce(
        &mut self,
        topic: &mut Topic,
        title: &str,
        rate: Option<u32>,
        plan: Plan,
    ) -> Result<()> {
        topic.load.start(rate, plan.round_time)?;
        self.finish_producing(topic, title, plan.round_bytes)
    }

    fn finish_producing(&mut self, topic: &mut Topic, title: &str, limit: u64) -> Result<()> {
        let load = &mut topic.load;
        let started_ns = load.now_ns();
        let mut status_at_ns = started_ns + STATUS_EVERY_NS;
        while load.is_producing() {
            self.turn(load, limit)?;
            if load.now_ns() >= status_at_ns {
                self.note_memory()?;
                status_at_ns += STATUS_EVERY_NS;
                let seconds = (load.now_ns() - started_ns) as f64 / 1e9;
                let Traffic { records, bytes, .. } = load.tally().produced;
                let (records, mib) = (records as f64 / seconds, bytes as f64 / MIB / seconds);
                progress::status(format_args!(
                    "{title}: {seconds:.1} s, {records:.0} records/s, {mib:.1} MiB/s"
                ));
            }
        }
        topic.stored_bytes += self.stored_bytes(load);
        Ok(())
    }

    /// Ends the schedule once the round has stored `limit` bytes.
    fn turn(&mut self, load: &mut Load, limit: u64) -> Result<()> {
        load.turn()?;
        let stored = self.stored_bytes(load);
        if stored >= limit {
            load.stop();
        }
        Ok(self.ballast.as_mut().map_or(Ok(()), |ballast| ballast.make_room(stored))?)
    }

    fn stored_bytes(&self, load: &Load) -> u64 {
        load.tally().produced.bytes * self.workload.replicas as u64
    }

    fn note_memory(&mut self) -> Result<()> {
        let now = self.subject.processes.resident_mib()?;
        self.resident_mib = self.resident_mib.into_iter().chain(now).reduce(f64::max);
        Ok(())
    }

    fn fetch(&self, topic: &mut Topic) -> Result<()> {
        let started = Instant::now();
        while started.elapsed() < self.plan.round_time {
            topic.load.forget_what_was_read();
            topic.load.read_and_check()?;
        }
        Ok(())
    }
}

fn figures(
    traffic: &Traffic,
    elapsed: Duration,
    broker_cpu: Option<Duration>,
    load_cpu: Duration,
) -> Figures {
    let (seconds, requests) = (elapsed.as_secs_f64(), traffic.requests as f64);
    let mut figures = Figures::from([
        (Metric::MibPerS, traffic.bytes as f64 / MIB / seconds),
        (Metric::RecordsPerS, traffic.records as f64 / seconds),
        (Metric::RequestsPerS, requests / seconds),
        (Metric::LoadCpuUsPerRequest, load_cpu.as_secs_f64() * 1e6 / requests),
    ]);
    if let Some(cpu) = broker_cpu.map(|cpu| cpu.as_secs_f64()) {
        figures.insert(Metric::BrokerCpuSPerGib, cpu * GIB as f64 / traffic.bytes as f64);
        figures.insert(Metric::BrokerCpuUsPerRequest, cpu * 1e6 / requests);
    }
    let metrics = [Metric::ReplyP50Ms, Metric::ReplyP99Ms, Metric::ReplyP999Ms];
    figures.extend(metrics.into_iter().zip(percentiles_ms(&traffic.latency_ns)));
    figures
}

fn paced_and_live_figures(tally: &Tally, is_paced: bool) -> Figures {
    let mut figures = Figures::new();
    if is_paced {
        let [_, p99, p999] = percentiles_ms(&tally.send_delay_ns);
        figures.extend([(Metric::SendDelayP99Ms, p99), (Metric::SendDelayP999Ms, p999)]);
    }
    if !tally.end_to_end_ns.is_empty() {
        let metrics = [Metric::EndToEndP50Ms, Metric::EndToEndP99Ms, Metric::EndToEndP999Ms];
        figures.extend(metrics.into_iter().zip(percentiles_ms(&tally.end_to_end_ns)));
    }
    figures
}

pub fn percentiles_ms(latency_ns: &Histogram<u64>) -> [f64; 3] {
    [0.5, 0.99, 0.999].map(|quantile| latency_ns.value_at_quantile(quantile) as f64 / 1e6)
}
