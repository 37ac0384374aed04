//! The rounds of a workload that produces or fetches with the benchmark's own generator.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hdrhistogram::Histogram;

use super::tallied::{figures, paced_and_live_figures};
use super::{MIB, Plan, Subject, Topic};
use crate::ballast::Ballast;
use crate::figures::{Figures, Latency, Metric};
use crate::load::{Load, Traffic};
use crate::rounds::{AFTERMATH, Meter, Rounds};
use crate::workload::{Compression, Workload};
use crate::{progress, segments};

/// What the fetch workload reads over and over.
const FETCH_BYTES: u64 = 256 << 20;
const STATUS_EVERY_NS: u64 = 500_000_000;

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

    pub(super) fn produce(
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
