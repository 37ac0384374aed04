//! Reads the topic, one connection for each leader, and passes every record to the checker.

use anyhow::{Context, Result, anyhow, ensure};
use bytes::{Buf, Bytes};
use corelane_protocol::batch::Batch;
use corelane_protocol::messages::fetch::{FetchPartition, FetchRequest, FetchTopic};
use corelane_protocol::{Encoder, ErrorCode, Records, frame};
use mio::event::Event;
use mio::{Registry, Token};

use super::socket::Socket;
use super::{Clock, Failure, Tally};
use crate::check::{Checker, Stamp};
use crate::cluster::{CLIENT_ID, Connection};

// The Java consumer's defaults.
const PARTITION_MAX_BYTES: i32 = 1 << 20;
const MAX_BYTES: i32 = 50 << 20;
const MAX_WAIT_MS: i32 = 500;

const MAX_INFLATED_BYTES: usize = 256 << 20;

/// How far each partition has been read, and what was found there.
pub struct History {
    pub positions: Vec<i64>,
    pub checker: Checker,
}

impl History {
    pub fn new(producers: usize, partitions: usize) -> Self {
        Self { positions: vec![0; partitions], checker: Checker::new(producers, partitions) }
    }

    /// Takes the whole batches in `bytes`, and says how many records and bytes they held.
    fn extend(
        &mut self,
        partition: u32,
        mut bytes: Bytes,
        mut on_stamp: impl FnMut(Stamp),
    ) -> Result<(usize, usize)> {
        let position = self.positions.get_mut(partition as usize).context("no such partition")?;
        let (mut records, offered) = (0, bytes.len());
        while let Some(batch) = Batch::parse(bytes.clone()) {
            let (header, offset) = (batch.header, batch.header.base_offset.0);
            ensure!(offset == *position, "offset {offset} came where {position} was due");
            ensure!(header.crc_matches(&bytes[..header.size()]), "bad CRC at offset {offset}");
            for record in batch.records(MAX_INFLATED_BYTES)?.iter() {
                let stamp = record?.value.and_then(Stamp::read);
                self.checker.observe(partition, stamp);
                stamp.map(&mut on_stamp);
                records += 1;
            }
            *position = header.next_offset().0;
            bytes.advance(header.size());
        }
        Ok((records, offered - bytes.len()))
    }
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
        Ok(Self {
            version: connection.version::<FetchRequest>(4..=12)?,
            socket: Socket::register(connection, registry, token)?,
            request: FetchRequest {
                max_wait_ms: MAX_WAIT_MS,
                min_bytes: 1,
                max_bytes: MAX_BYTES,
                topics: vec![topic],
                ..Default::default()
            },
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
            let (_, reply) = frame::decode_response::<FetchRequest>(frame, self.version)
                .context("a Fetch reply is malformed")?;
            if reply.error_code != ErrorCode::NONE {
                return Err(anyhow!("Fetch failed with {}", reply.error_code).into());
            }
            let (mut all_records, mut all_bytes) = (0, 0);
            for found in reply.responses.into_iter().flat_map(|topic| topic.partitions) {
                let partition = found.partition_index;
                if found.error_code != ErrorCode::NONE {
                    return Err(Failure::refused("Fetch", partition, found.error_code));
                }
                let Records::Inline(bytes) = found.records else { continue };
                let time = |stamp: Stamp| {
                    if is_live {
                        tally.end_to_end_ns.saturating_record(now_ns.saturating_sub(stamp.due_ns));
                    }
                };
                let (records, bytes) = history
                    .extend(partition as u32, bytes, time)
                    .with_context(|| format!("partition {partition} is damaged"))?;
                all_records += records;
                all_bytes += bytes;
            }
            tally.fetched.add(all_records, all_bytes);
            tally.fetched.latency_ns.saturating_record(now_ns - asked_at_ns);
            Ok(())
        })
    }
}
