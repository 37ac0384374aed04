//! What one producer connection has to send, and when. No I/O and no clock.

use std::collections::{BTreeMap, VecDeque};

use anyhow::Result;

use super::template::{BatchStamp, ProducerId};
use crate::check::{Stamp, Written};
use crate::cluster::{Placement, by_leader};
use crate::workload::Workload;

/// The time during which requests are scheduled.
#[derive(Clone, Copy, Debug, Default)]
pub struct Schedule {
    /// Requests a second over all lanes; flat out if `None`.
    pub rate: Option<u32>,
    pub until_ns: u64,
}

/// The records of one producer in one partition, counted from 0.
#[derive(Debug, Default)]
struct Stream {
    partition: u32,
    next: u64,
    acknowledged: u64,
    sent: u64,
    /// When the newest acknowledged batch was due.
    acknowledged_due_ns: u64,
}

/// One producer's streams to one leader. Requests go round them in turn.
#[derive(Debug)]
pub struct Lane {
    producer: u32,
    producer_id: ProducerId,
    records_per_batch: u64,
    /// This lane's part of the whole rate.
    share: f64,
    streams: Vec<Stream>,
    next_to_send: usize,
    next_to_acknowledge: usize,
    next_due_ns: u64,
    /// When each unanswered request was due.
    in_flight: VecDeque<u64>,
}

impl Lane {
    fn new(
        producer: u32,
        producer_id: ProducerId,
        records_per_batch: usize,
        share: f64,
        partitions: impl Iterator<Item = u32>,
    ) -> Self {
        Self {
            producer,
            producer_id,
            records_per_batch: records_per_batch as u64,
            share,
            streams: partitions
                .map(|partition| Stream { partition, ..Stream::default() })
                .collect(),
            next_to_send: 0,
            next_to_acknowledge: 0,
            next_due_ns: 0,
            in_flight: VecDeque::new(),
        }
    }

    pub fn producer(&self) -> u32 {
        self.producer
    }

    pub fn partitions(&self) -> usize {
        self.streams.len()
    }

    pub fn in_flight(&self) -> usize {
        self.in_flight.len()
    }

    pub fn start_at(&mut self, first_due_ns: u64) {
        self.next_due_ns = first_due_ns;
    }

    /// When the next request is due, if the schedule holds another. A paced lane that has
    /// fallen behind keeps its times, so the wait counts as latency.
    pub fn next_due(&self, schedule: Schedule, now_ns: u64) -> Option<u64> {
        let due_ns = if schedule.rate.is_some() { self.next_due_ns } else { now_ns };
        (due_ns < schedule.until_ns).then_some(due_ns)
    }

    pub fn begin_request(&mut self, schedule: Schedule, due_ns: u64) {
        self.in_flight.push_back(due_ns);
        if let Some(rate) = schedule.rate {
            self.next_due_ns = due_ns + (1e9 / (f64::from(rate) * self.share)).ceil() as u64;
        }
    }

    pub fn next_batch(&mut self, due_ns: u64) -> BatchStamp {
        let stream = take_turn(&mut self.streams, &mut self.next_to_send);
        let (partition, sequence) = (stream.partition, stream.next);
        stream.next += self.records_per_batch;
        stream.sent = stream.sent.max(stream.next);
        let first = Stamp { producer: self.producer, partition, sequence, due_ns };
        BatchStamp { producer_id: self.producer_id, first }
    }

    /// Acknowledges the oldest request, and says when it was due.
    pub fn acknowledge(&mut self, batches: usize) -> Option<u64> {
        let due_ns = self.in_flight.pop_front()?;
        for _ in 0..batches {
            let stream = take_turn(&mut self.streams, &mut self.next_to_acknowledge);
            stream.acknowledged += self.records_per_batch;
            stream.acknowledged_due_ns = due_ns;
        }
        Some(due_ns)
    }

    /// Goes back to the oldest unanswered request, to send all again on another connection.
    pub fn rewind(&mut self) {
        self.next_due_ns = self.in_flight.front().copied().unwrap_or(self.next_due_ns);
        self.in_flight.clear();
        self.next_to_send = self.next_to_acknowledge;
        self.streams.iter_mut().for_each(|stream| stream.next = stream.acknowledged);
    }

    /// Divides a lane with nothing in flight into one for each leader.
    pub fn split<L: Ord>(self, leader_of: impl Fn(u32) -> L) -> BTreeMap<L, Lane> {
        let share_of_one = self.share / self.streams.len() as f64;
        let mut lanes = BTreeMap::new();
        for stream in self.streams {
            let lane = lanes.entry(leader_of(stream.partition)).or_insert_with(|| Lane {
                share: 0.0,
                streams: Vec::new(),
                next_to_send: 0,
                next_to_acknowledge: 0,
                in_flight: VecDeque::new(),
                ..self
            });
            lane.share += share_of_one;
            lane.streams.push(stream);
        }
        lanes
    }

    pub fn has_written_everywhere_since(&self, time_ns: u64) -> bool {
        self.streams.iter().all(|stream| stream.acknowledged_due_ns > time_ns)
    }

    pub fn written(&self) -> impl Iterator<Item = Written> {
        self.streams.iter().map(|&Stream { partition, acknowledged, sent, .. }| Written {
            producer: self.producer,
            partition,
            acknowledged,
            sent,
        })
    }
}

/// Deals the connections out to the leaders. Each covers all of its leader's partitions, and
/// starts at another one.
pub fn plan_lanes(
    workload: &Workload,
    placements: &[Placement],
    mut new_producer_id: impl FnMut() -> Result<ProducerId>,
) -> Result<Vec<Lane>> {
    let leaders = by_leader(placements);
    let count = workload.connections.max(leaders.len());
    let lane = |(nth, led): (usize, &Vec<u32>)| {
        let partitions = led.iter().copied().cycle().skip(nth * led.len() / count).take(led.len());
        let share = 1.0 / count as f64;
        Ok(Lane::new(nth as u32, new_producer_id()?, workload.records_per_batch, share, partitions))
    };
    (0..count).zip(leaders.values().cycle()).map(lane).collect()
}

fn take_turn<'a>(streams: &'a mut [Stream], turn: &mut usize) -> &'a mut Stream {
    let taken = *turn;
    *turn = if taken + 1 == streams.len() { 0 } else { taken + 1 };
    &mut streams[taken]
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;
    const PACED: Schedule = Schedule { rate: Some(1000), until_ns: 5 * MS };

    fn lane() -> Lane {
        Lane::new(0, ProducerId::NONE, 10, 1.0, 0..2)
    }

    fn send(lane: &mut Lane, now_ns: u64) -> Option<Stamp> {
        let due_ns = lane.next_due(PACED, now_ns)?;
        lane.begin_request(PACED, due_ns);
        Some(lane.next_batch(due_ns).first)
    }

    #[test]
    fn a_stalled_lane_still_sends_every_request_under_its_scheduled_time() {
        let mut lane = lane();
        let sent = std::iter::from_fn(|| send(&mut lane, 900 * MS));
        assert_eq!(sent.map(|stamp| stamp.due_ns / MS).collect::<Vec<_>>(), [0, 1, 2, 3, 4]);
    }

    #[test]
    fn a_rewound_lane_repeats_exactly_the_unanswered_batches() {
        let mut lane = lane();
        let sent = [(); 4].map(|()| send(&mut lane, 0));
        assert_eq!(lane.acknowledge(1), Some(0));
        lane.rewind();
        assert_eq!([(); 3].map(|()| send(&mut lane, 0)), sent[1..]);
        let counts: Vec<_> = lane.written().map(|w| (w.acknowledged, w.sent)).collect();
        assert_eq!(counts, [(10, 20), (0, 20)]);
    }

    #[test]
    fn the_halves_of_a_split_lane_each_run_at_half_its_rate() {
        let halves = lane().split(|partition| partition);
        assert_eq!(halves.len(), 2);
        for (partition, mut half) in halves {
            let second = [(); 2].map(|()| send(&mut half, 0).unwrap())[1];
            assert_eq!((second.partition, second.due_ns), (partition, 2 * MS));
        }
    }
}
