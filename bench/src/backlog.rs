//! What a reader that drains a backlog from disk does to the latency of producers.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use hdrhistogram::Histogram;

use crate::figures::{Figures, Latency, Metric};
use crate::load::Traffic;
use crate::measure::{MIB, Plan, Run, Subject, Topic};
use crate::rounds::Rounds;
use crate::workload::Workload;
use crate::{progress, segments};

/// Leaves room for what a broker holds in memory of its own.
const LEAST_SHARE_FROM_DISK: f64 = 0.9;

/// The backlog is a topic of its own, of the same shape as the one that the producers write to.
pub struct Backlog<'a> {
    subject: &'a Subject,
    producers: Run<'a>,
    topic: Option<Topic>,
    records_drained: u64,
}

impl<'a> Backlog<'a> {
    pub fn new(subject: &'a Subject, workload: &'a Workload, plan: Plan) -> Result<Self> {
        ensure!(
            !subject.data_dirs.is_empty(),
            "a backlog must be dropped from the brokers' page cache, so only brokers that \
             `compare` starts can run {}",
            workload.name
        );
        let stored_bytes = (workload.backlog_mib << 20).saturating_mul(workload.replicas as u64);
        let topic = Topic::filled(subject, workload, stored_bytes)?;
        let producers = Run::new(subject, workload, plan)?;
        Ok(Self { subject, producers, topic: Some(topic), records_drained: 0 })
    }

    fn drain_beside_producers(&mut self, title: &str, rate: u32) -> Result<Figures> {
        let (subject, topic) = (self.subject, self.topic.as_mut().context("the backlog is gone")?);
        progress::status(format_args!("{title}: evicting the backlog"));
        let files = segments::find(&subject.data_dirs, topic.name())?;
        let Traffic { records, bytes, .. } = topic.load.tally().produced;
        let drain = topic.load.prepare_to_drain()?;
        segments::evict(&files)?;
        // What comes from the disk needs fresh page cache, just as a write does.
        let mut ballast = subject.ballast(bytes)?;
        if let Some(ballast) = &mut ballast {
            ballast.refill()?;
            ballast.make_room(0)?;
        }
        let read_before = subject.processes.disk_read_bytes()?;
        let mut seconds = 0.0;
        let mut figures = self.producers.round_beside(title, rate, |turn| {
            let (started, mut drained) = (Instant::now(), 0);
            drain(&mut |received| {
                drained += received as u64;
                ballast.as_mut().map(|ballast| ballast.make_room(drained)).transpose()?;
                turn()
            })?;
            seconds = started.elapsed().as_secs_f64();
            Ok(())
        })?;
        let from_disk = subject.processes.disk_read_bytes()? - read_before;
        ensure_from_disk(from_disk, bytes)?;
        self.records_drained += records;

        // The CPU went into both, so it is spread over what was written and what was drained.
        let written = figures[&Metric::MibPerS] * MIB * seconds;
        figures.entry(Metric::BrokerCpuSPerGib).and_modify(|cost| {
            *cost *= written / (written + bytes as f64);
        });
        figures.remove(&Metric::BrokerCpuUsPerRequest);
        figures.remove(&Metric::LoadCpuUsPerRequest);
        figures.insert(Metric::DrainMibPerS, bytes as f64 / MIB / seconds);
        figures.insert(Metric::DiskReadMib, from_disk as f64 / MIB);
        Ok(figures)
    }
}

impl Rounds for Backlog<'_> {
    fn round(&mut self, title: &str, rate: Option<u32>) -> Result<Figures> {
        // Only to warm up, or to find the peak.
        let Some(rate) = rate else { return self.producers.round(title, None) };
        let length = self.producers.plan().round_time;
        let undisturbed = self.producers.round_beside(title, rate, |turn| {
            let started = Instant::now();
            while started.elapsed() < length {
                turn()?;
            }
            Ok(())
        })?[&Metric::ReplyP99Ms];
        let mut figures = self.drain_beside_producers(title, rate)?;
        figures.insert(Metric::UndisturbedReplyP99Ms, undisturbed);
        figures.insert(Metric::BacklogP99Factor, figures[&Metric::ReplyP99Ms] / undisturbed);
        Ok(figures)
    }

    fn records_checked(&self) -> u64 {
        self.producers.records_checked() + self.records_drained
    }

    fn take_latencies(&mut self) -> Vec<(Latency, Histogram<u64>)> {
        self.producers.take_latencies()
    }

    fn close(&mut self) -> Result<()> {
        self.producers.close()?;
        self.topic.take().map_or(Ok(()), |topic| topic.delete(self.subject))
    }
}

fn ensure_from_disk(read_bytes: u64, backlog_bytes: u64) -> Result<()> {
    let (read, backlog) = (read_bytes as f64 / MIB, backlog_bytes as f64 / MIB);
    ensure!(
        read >= backlog * LEAST_SHARE_FROM_DISK,
        "only {read:.0} of the backlog's {backlog:.0} MiB came from disk; \
         point --data-dir at a real disk, or raise --backlog-mib"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlog_that_came_from_memory_fails_the_round() {
        assert!(ensure_from_disk(95 << 20, 100 << 20).is_ok());
        let error = ensure_from_disk(80 << 20, 100 << 20).unwrap_err().to_string();
        assert!(error.contains("only 80 of the backlog's 100 MiB came from disk"), "{error}");
    }
}
