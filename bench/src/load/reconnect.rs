//! Connects a load to its leaders, at the start and after failures.

use anyhow::{Context, Result, bail, ensure};
use mio::Token;

use super::{Consumer, FIRST_CONSUMER, Failure, Load, Producer};
use crate::cluster::{Placement, by_leader};

/// How often leaders are looked up while a connection is missing.
const RECONNECT_EVERY_NS: u64 = 10_000_000;

impl Load {
    pub(super) fn producer_failed(&mut self, token: usize, failure: Failure) -> Result<()> {
        let (mut lane, _) = self.producers[token].take().context("a connection failed twice")?;
        match failure {
            Failure::Fatal(error) => return Err(error),
            Failure::Passing(error) if !self.workload.idempotent && lane.in_flight() > 0 => {
                bail!("{error:#}; only with --idempotent can it be sent again without duplicates")
            }
            Failure::Passing(error) => self.last_failure = Some(error),
        }
        lane.rewind();
        self.unconnected.push(lane);
        Ok(())
    }

    pub(super) fn consumer_failed(&mut self, failure: Failure) -> Result<()> {
        self.consumers.clear();
        match failure {
            Failure::Fatal(error) => return Err(error),
            Failure::Passing(error) => self.last_failure = Some(error),
        }
        Ok(())
    }

    /// Failures are only remembered: they are reported if the load stalls for good.
    pub(super) fn reconnect(&mut self) {
        if !self.lacks_connections() || self.clock.now_ns() < self.reconnect_at_ns {
            return;
        }
        let placements = self.cluster.placements(&self.topic, self.workload.partitions);
        let connected = placements.and_then(|placements| {
            self.connect_producers(&placements);
            self.connect_consumers(&placements)
        });
        if let Err(error) = connected {
            self.last_failure = Some(error);
        }
        self.reconnect_at_ns = self.clock.now_ns() + RECONNECT_EVERY_NS;
    }

    pub(super) fn connect_producers(&mut self, placements: &[Placement]) {
        let leader_of = |partition: u32| placements[partition as usize].leader.as_deref();
        let lanes = std::mem::take(&mut self.unconnected);
        for (leader, lane) in lanes.into_iter().flat_map(|lane| lane.split(leader_of)) {
            let free = self.producers.iter().position(Option::is_none);
            let token = free.unwrap_or_else(|| {
                self.producers.push(None);
                self.producers.len() - 1
            });
            let registration = (self.waiter.registry(), Token(token));
            let producer = leader.context("a partition has no leader").and_then(|leader| {
                Producer::connect(leader, &self.topic, &self.workload, &lane, registration)
            });
            match producer {
                Ok(producer) => self.producers[token] = Some((lane, producer)),
                Err(error) => {
                    self.last_failure = Some(error);
                    self.unconnected.push(lane);
                }
            }
        }
    }

    pub(super) fn connect_consumers(&mut self, placements: &[Placement]) -> Result<()> {
        if self.consumers.is_empty() {
            ensure!(placements.iter().all(|p| p.leader.is_some()), "a partition has no leader");
            let mut consumers = Vec::new();
            for (leader, led) in by_leader(placements) {
                for reader in 0..self.readers.len() {
                    let token = Token(FIRST_CONSUMER + consumers.len());
                    let registration = (self.waiter.registry(), token);
                    let consumer = Consumer::connect(leader, &self.topic, &led, registration)?;
                    consumers.push((reader, consumer));
                }
            }
            self.consumers = consumers;
        }
        Ok(())
    }
}
