//! Members of groups commit offsets flat out.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hdrhistogram::Histogram;

use super::member::{Group, Member};
use super::{commit_figures, in_parallel};
use crate::cluster::Cluster;
use crate::figures::{Figures, Latency};
use crate::interrupt;
use crate::load::histogram;
use crate::measure::{Plan, Subject, TopicGuard};
use crate::rounds::{Meter, Rounds};
use crate::workload::{GroupProtocol, Workload};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);

pub fn open<'a>(
    subject: &'a Subject,
    workload: &'a Workload,
    plan: Plan,
) -> Result<Box<dyn Rounds + 'a>> {
    let topic = TopicGuard::create(subject, workload, plan)?;
    let mut cluster = Cluster::new(&subject.bootstrap);
    let protocol = workload.group.unwrap_or(GroupProtocol::Consumer);
    let connect = |nth| {
        let id = format!("{}-{nth}", topic.name);
        let group = Group::find(&mut cluster, &id, protocol, (&topic.name, workload.partitions))?;
        Member::connect(&group)
    };
    let mut members: Vec<_> = (0..workload.connections).map(connect).collect::<Result<_>>()?;
    in_parallel(&mut members, |_, member| member.join_alone())?;
    let committer = |member| Committer {
        member,
        partitions: workload.partitions,
        offset: 0,
        sent_at: Instant::now(),
        last_heartbeat: Instant::now(),
    };
    let committers = members.into_iter().map(committer).collect();
    Ok(Box::new(Commits {
        subject,
        plan,
        committers,
        offsets_checked: 0,
        latency_ns: None,
        _topic: topic,
    }))
}

struct Committer {
    member: Member,
    partitions: usize,
    /// That of partition 0 in the latest commit. Each further partition is one ahead.
    offset: i64,
    sent_at: Instant,
    last_heartbeat: Instant,
}

impl Committer {
    fn send(&mut self) -> Result<()> {
        if self.last_heartbeat.elapsed() >= HEARTBEAT_INTERVAL {
            self.member.stay_alone()?;
            self.last_heartbeat = Instant::now();
        }
        self.offset += 1;
        self.sent_at = Instant::now();
        self.member.start_commit((self.offset..).take(self.partitions))
    }

    fn check(&mut self) -> Result<()> {
        let acknowledged: Vec<_> = (self.offset..).take(self.partitions).collect();
        let found = self.member.committed_offsets()?;
        ensure!(found == acknowledged, "offsets {acknowledged:?} were read back as {found:?}");
        Ok(())
    }
}

struct Commits<'a> {
    subject: &'a Subject,
    plan: Plan,
    committers: Vec<Committer>,
    offsets_checked: u64,
    latency_ns: Option<Histogram<u64>>,
    _topic: TopicGuard,
}

impl Rounds for Commits<'_> {
    fn round(&mut self, _: &str, _: Option<u32>) -> Result<Figures> {
        let mut latency_ns = histogram();
        let meter = Meter::start(&self.subject.processes)?;
        self.committers.iter_mut().try_for_each(Committer::send)?;
        let mut goes_on = true;
        while goes_on {
            interrupt::check()?;
            goes_on = meter.elapsed() < self.plan.round_time;
            for committer in &mut self.committers {
                committer.member.finish_commit()?;
                latency_ns.saturating_record(committer.sent_at.elapsed().as_nanos() as u64);
                if goes_on {
                    committer.send()?;
                }
            }
        }
        let elapsed = meter.elapsed();
        let figures = commit_figures(&latency_ns, elapsed, &meter.finish()?);
        for committer in &mut self.committers {
            committer.check()?;
            self.offsets_checked += committer.partitions as u64;
        }
        self.latency_ns = Some(latency_ns);
        Ok(figures)
    }

    fn records_checked(&self) -> u64 {
        self.offsets_checked
    }

    fn take_latencies(&mut self) -> Vec<(Latency, Histogram<u64>)> {
        self.latency_ns.take().map(|times| (Latency::Commit, times)).into_iter().collect()
    }

    fn close(&mut self) -> Result<()> {
        self.committers.iter_mut().try_for_each(|committer| committer.member.leave())
    }
}
