//! Times a group from the arrival of many members until each has its share.

use std::sync::{Barrier, Mutex, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::in_parallel;
use super::ledger::Ledger;
use super::member::{Group, Member, Next};
use crate::cluster::Cluster;
use crate::figures::{Figures, Metric, median};
use crate::interrupt;
use crate::measure::{Plan, Subject, TopicGuard};
use crate::rounds::{Meter, Rounds};
use crate::workload::{GroupProtocol, Workload};

/// Far below the usual seconds, which would hide the coordinator's work behind the members' sleep.
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(60);

pub fn open<'a>(
    subject: &'a Subject,
    workload: &'a Workload,
    plan: Plan,
) -> Result<Box<dyn Rounds + 'a>> {
    let topic = TopicGuard::create(subject, workload, plan)?;
    let cluster = Cluster::new(&subject.bootstrap);
    Ok(Box::new(Settle { subject, workload, plan, topic, cluster, groups: 0 }))
}

struct Settle<'a> {
    subject: &'a Subject,
    workload: &'a Workload,
    plan: Plan,
    topic: TopicGuard,
    cluster: Cluster,
    groups: u32,
}

impl Rounds for Settle<'_> {
    fn round(&mut self, _: &str, _: Option<u32>) -> Result<Figures> {
        let wanted = |protocol| self.workload.group.is_none_or(|only| only == protocol);
        let mut protocols = vec![
            (GroupProtocol::Classic, Metric::ClassicSettlingMs),
            (GroupProtocol::Consumer, Metric::ConsumerSettlingMs),
        ];
        protocols.retain(|&(protocol, _)| wanted(protocol));
        let mut times = Vec::new();
        let meter = Meter::start(&self.subject.processes)?;
        while times.is_empty() || meter.elapsed() < self.plan.round_time {
            for &(protocol, metric) in &protocols {
                let time = self.fill_a_group(protocol)?;
                times.push(Figures::from([(metric, time.as_secs_f64() * 1e3)]));
            }
        }
        let ms_each = |cpu: Duration| cpu.as_secs_f64() * 1e3 / times.len() as f64;
        let mut figures = median(&times);
        let cpu = meter.finish()?.broker;
        figures.extend(cpu.map(|cpu| (Metric::BrokerCpuMsPerSettling, ms_each(cpu))));
        Ok(figures)
    }

    fn records_checked(&self) -> u64 {
        0
    }
}

impl Settle<'_> {
    fn fill_a_group(&mut self, protocol: GroupProtocol) -> Result<Duration> {
        self.groups += 1;
        let Workload { connections: count, partitions, .. } = *self.workload;
        let id = format!("{}-{}", self.topic.name, self.groups);
        let group = Group::find(&mut self.cluster, &id, protocol, (&self.topic.name, partitions))?;
        let mut members: Vec<_> =
            (0..count).map(|_| Member::connect(&group)).collect::<Result<_>>()?;
        // Without a member to take partitions from, the time would depend on who happens to be first.
        members[0].join_alone()?;
        let mut ledger = Ledger::new(count, partitions);
        ledger.record(0, members[0].owned())?;

        let race = Race {
            ledger: Mutex::new(ledger),
            start_line: Barrier::new(count),
            started: OnceLock::new(),
            ended: OnceLock::new(),
        };
        let times = in_parallel(&mut members, |nth, member| {
            let result = race.run(nth, member);
            // A failure calls the race off.
            let ended = *race.ended.get_or_init(Instant::now);
            result.map(|started| ended - started)
        })?;
        in_parallel(&mut members, |_, member| member.leave())?;
        Ok(times[0])
    }
}

struct Race {
    ledger: Mutex<Ledger>,
    start_line: Barrier,
    started: OnceLock<Instant>,
    ended: OnceLock<Instant>,
}

impl Race {
    /// Plays one member until the group has settled, and says when the race started.
    fn run(&self, nth: usize, member: &mut Member) -> Result<Instant> {
        self.start_line.wait();
        let started = *self.started.get_or_init(Instant::now);
        let mut next = if nth == 0 { Next::AfterTheHeartbeatInterval } else { Next::AtOnce };
        loop {
            if next == Next::AfterTheHeartbeatInterval {
                std::thread::sleep(HEARTBEAT_INTERVAL);
            }
            if self.ended.get().is_some() {
                return Ok(started);
            }
            interrupt::check()?;
            ensure!(started.elapsed() < PATIENCE, "a group did not settle within {PATIENCE:?}");
            next = member.step()?;
            let mut ledger = self.ledger.lock().expect("no member panics");
            ledger.record(nth, member.owned())?;
            if ledger.is_settled() {
                self.ended.get_or_init(Instant::now);
            }
        }
    }
}
