//! Reads the topic, one connection for each leader, and passes every record to the checker.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, anyhow};
use bytes::{Buf, Bytes};
use corelane_protocol::messages::fetch::{FetchPartition, FetchRequest, FetchTopic};
use corelane_protocol::{Encoder, ErrorCode, Records, frame};
use mio::event::Event;
use mio::{Registry, Token};

use super::history::History;
use super::socket::Socket;
use super::{Clock, Failure, Tally};
use crate::check::Stamp;
use crate::cluster::{CLIENT_ID, Connection};

pub const VERSIONS: RangeInclusive<i16> = 4..=12;

// The Java consumer's defaults.
const PARTITION_MAX_BYTES: i32 = 1 << 20;
const MAX_BYTES: i32 = 50 << 20;
const MAX_WAIT_MS: i32 = 500;

// The inbox starts with room for what piles up in a stall, which growing it would lengthen.
const INBOX_BYTES_PER_PARTITION: usize = 256 << 10;
const MAX_FIRST_INBOX_BYTES: usize = 4 << 20;

/// A request for `partitions`, whose offsets are still to be set.
pub fn fetch_request(topic: &str, partitions: &[u32]) -> FetchRequest {
    let partition = |&partition: &u32| FetchPartition {
        partition: partition as i32,
        partition_max_bytes: PARTITION_MAX_BYTES,
        ..Default::default()
    };
    let topic = FetchTopic {
        topic: topic.into(),
        partitions: partitions.iter().map(partition).collect(),
        ..Default::default()
    };
    FetchRequest {
        max_wait_ms: MAX_WAIT_MS,
        min_bytes: 1,
        max_bytes: MAX_BYTES,
        topics: vec![topic],
        ..Default::default()
    }
}

/// Hands the batches of each partition in a reply to `on_batches`.
pub fn read_reply(
    frame: Bytes,
    version: i16,
    mut on_batches: impl FnMut(u32, Bytes) -> Result<()>,
) -> Result<(), Failure> {
    let (_, reply) = frame::decode_response::<FetchRequest>(frame, version)
        .context("a Fetch reply is malformed")?;
    if reply.error_code != ErrorCode::NONE {
        return Err(anyhow!("Fetch failed with {}", reply.error_code).into());
    }
    for found in reply.responses.into_iter().flat_map(|topic| topic.partitions) {
        if found.error_code != ErrorCode::NONE {
            return Err(Failure::refused("Fetch", found.partition_index, found.error_code));
        }
        if let Records::Inline(bytes) = found.records {
            on_batches(found.partition_index as u32, bytes)?;
        }
    }
    Ok(())
}

pub struct Consumer {
    socket: Socket,
    version: i16,
    request: FetchRequest,
    encoder: Encoder,
    unsent: Bytes,
    asked_at_ns: Option<u64>,
}

impl Consumer {
    pub fn connect(
        leader: &str,
        topic: &str,
        partitions: &[u32],
        (registry, token): (&Registry, Token),
    ) -> Result<Self> {
        let connection = Connection::open(leader)?;
        let inbox_bytes = MAX_FIRST_INBOX_BYTES.min(partitions.len() * INBOX_BYTES_PER_PARTITION);
        Ok(Self {
            version: connection.version::<FetchRequest>(VERSIONS)?,
            socket: Socket::register(connection, registry, token)?.with_inbox_of(inbox_bytes),
            request: fetch_request(topic, partitions),
            encoder: Encoder::new(),
            unsent: Bytes::new(),
            asked_at_ns: None,
        })
    }

    /// Asks for more, unless a request is out or no partition is `wanted` at its position.
    pub fn send(
        &mut self,
        history: &History,
        wanted: impl Fn(usize, i64) -> bool,
        clock: &Clock,
    ) -> Result<(), Failure> {
        if self.asked_at_ns.is_none() {
            let partitions = &mut self.request.topics[0].partitions;
            for asked in partitions.iter_mut() {
                asked.fetch_offset = history.positions[asked.partition as usize];
            }
            if !partitions.iter().any(|p| wanted(p.partition as usize, p.fetch_offset)) {
                return Ok(());
            }
            frame::encode_request(&mut self.encoder, 0, CLIENT_ID, self.version, &self.request);
            self.unsent = self.encoder.take().0;
            self.asked_at_ns = Some(clock.now_ns());
        }
        let sent = self.socket.send(&self.unsent)?;
        self.unsent.advance(sent);
        Ok(())
    }

    pub fn receive(
        &mut self,
        event: &Event,
        history: &mut History,
        is_live: bool,
        clock: &Clock,
        tally: &mut Tally,
    ) -> Result<(), Failure> {
        self.socket.note(event);
        self.socket.receive(|frame| {
            let now_ns = clock.now_ns();
            let asked_at_ns =
                self.asked_at_ns.take().context("a Fetch reply matches no request")?;
            let (mut all_records, mut all_bytes) = (0, 0);
            let mut time = |stamp: Stamp| {
                if is_live {
                    tally.end_to_end_ns.saturating_record(now_ns.saturating_sub(stamp.due_ns));
                }
            };
            read_reply(frame, self.version, |partition, mut bytes| {
                while let Some(header) = history.take_batch(partition, &mut bytes, &mut time)? {
                    all_records += header.record_count as usize;
                    all_bytes += header.size();
                }
                Ok(())
            })?;
            tally.fetched.add(all_records, all_bytes);
            tally.fetched.latency_ns.saturating_record(now_ns - asked_at_ns);
            Ok(())
        })
    }
}
