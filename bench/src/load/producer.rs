//! One producer connection.

use std::ops::Range;

use anyhow::{Result, anyhow};
use corelane_protocol::messages::produce::ProduceRequest;
use mio::event::Event;
use mio::{Registry, Token};

use super::ack::{self, Ack};
use super::lane::{Lane, Schedule};
use super::sample::{Sample, Shape};
use super::socket::Socket;
use super::template::Template;
use super::{Clock, Failure, Tally};
use crate::cluster::Connection;
use crate::workload::Workload;

/// Requests are gathered into one write up to this size, beyond which they leave the CPU's cache.
const WRITE_BYTES: usize = 256 << 10;

pub struct Producer {
    socket: Socket,
    version: i16,
    template: Template,
    max_in_flight: usize,
    /// As many copies of the template as one write may carry.
    frames: Vec<u8>,
    unsent: Range<usize>,
    /// Since when the broker has not held the next request back; `None` while it does.
    has_room_since_ns: Option<u64>,
    next_correlation_id: i32,
    awaited_correlation_id: i32,
}

impl Producer {
    pub fn connect(
        leader: &str,
        topic: &str,
        workload: &Workload,
        lane: &Lane,
        (registry, token): (&Registry, Token),
    ) -> Result<Self> {
        let connection = Connection::open(leader)?;
        let version = connection.version::<ProduceRequest>(3..=9)?;
        let batches = workload.batches_per_request.min(lane.partitions());
        // If all sent the same batch, a CPU would learn its decompression by heart.
        let sample = Sample::new(Shape::of(workload), lane.producer().into())?;
        let template = Template::new(workload, sample, topic, batches, version);
        let copies = (WRITE_BYTES / template.frame().len()).clamp(1, workload.in_flight);
        Ok(Self {
            socket: Socket::register(connection, registry, token)?,
            version,
            frames: template.frame().repeat(copies),
            template,
            max_in_flight: workload.in_flight,
            unsent: 0..0,
            has_room_since_ns: None,
            next_correlation_id: 0,
            awaited_correlation_id: 0,
        })
    }

    /// Whether only the schedule holds back the next request.
    pub fn has_room(&self, lane: &Lane) -> bool {
        self.unsent.is_empty() && lane.in_flight() < self.max_in_flight
    }

    pub fn receive(
        &mut self,
        event: &Event,
        lane: &mut Lane,
        clock: &Clock,
        tally: &mut Tally,
    ) -> Result<(), Failure> {
        self.socket.note(event);
        self.socket.receive(|frame| {
            let unexpected = || Failure::Fatal(anyhow!("a Produce reply matches no request"));
            let (correlation_id, ack) = ack::scan(&frame, self.version).ok_or_else(unexpected)?;
            let batches = match ack {
                Ack::Accepted { batches } => batches,
                Ack::Refused { partition, code } => {
                    return Err(Failure::refused("Produce", partition, code));
                }
            };
            if (correlation_id, batches) != (self.awaited_correlation_id, self.template.batches()) {
                return Err(unexpected());
            }
            self.awaited_correlation_id = correlation_id.wrapping_add(1);
            let due_ns = lane.acknowledge(batches).ok_or_else(unexpected)?;
            tally.produced.add(self.template.records(), self.template.log_bytes());
            tally.produced.latency_ns.saturating_record(clock.now_ns() - due_ns);
            Ok(())
        })
    }

    /// Sends all that is due, as far as the limit in flight and the socket allow.
    pub fn send(
        &mut self,
        lane: &mut Lane,
        schedule: Schedule,
        clock: &Clock,
        tally: &mut Tally,
    ) -> Result<(), Failure> {
        loop {
            self.unsent.start += self.socket.send(&self.frames[self.unsent.clone()])?;
            if !self.has_room(lane) {
                self.has_room_since_ns = None;
                return Ok(());
            }
            let now_ns = clock.now_ns();
            let has_room_since_ns = *self.has_room_since_ns.get_or_insert(now_ns);
            self.unsent = 0..0;
            let room = self.max_in_flight - lane.in_flight();
            for frame in self.frames.chunks_exact_mut(self.template.frame().len()).take(room) {
                let due_ns = lane.next_due(schedule, now_ns);
                let Some(due_ns) = due_ns.filter(|&due_ns| due_ns <= now_ns) else { break };
                lane.begin_request(schedule, due_ns);
                let (id, wall_ms) = (self.next_correlation_id, clock.wall_ms(now_ns));
                self.template.patch(frame, id, wall_ms, || lane.next_batch(due_ns));
                self.next_correlation_id = id.wrapping_add(1);
                self.unsent.end += frame.len();
                tally.send_delay_ns.saturating_record(now_ns - due_ns.max(has_room_since_ns));
            }
            if self.unsent.is_empty() {
                return Ok(());
            }
        }
    }
}
