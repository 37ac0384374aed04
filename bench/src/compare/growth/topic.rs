//! A topic, ready-made produces for it, and the record of which batch was given which offset.
//!
//! A batch is known by its checksum, so a request is sent as it is, however many clients send it.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};
use bytes::{Buf, Bytes};
use corelane_protocol::batch::{BatchBuilder, BatchHeader};
use corelane_protocol::messages::fetch::{FetchPartition, FetchRequest, FetchTopic};
use corelane_protocol::messages::produce::{
    PartitionProduceData, ProduceRequest, TopicProduceData,
};
use corelane_protocol::{Encoder, Records, Request, frame};

use super::crowd::Script;
use super::node::Node;
use crate::cluster::{CLIENT_ID, REQUEST_TIMEOUT_MS};
use crate::interrupt;

const PRODUCE_VERSION: i16 = 9;
pub const FETCH_VERSION: i16 = 12;
const PARTITIONS_PER_FETCH: usize = 500;

/// What one produce holds.
#[derive(Clone, Copy)]
pub struct Shape {
    pub batches: usize,
    pub records_per_batch: usize,
    pub record_bytes: usize,
}

impl Shape {
    pub const TINY: Self = Self { batches: 1, records_per_batch: 1, record_bytes: 100 };
    pub const BATCH_16K: Self = Self { batches: 1, records_per_batch: 16, record_bytes: 1000 };
    pub const KEYED: Self = Self { batches: 100, records_per_batch: 4, record_bytes: 100 };

    pub fn records(self) -> usize {
        self.batches * self.records_per_batch
    }
}

/// A batch's base offset and checksum.
type Receipt = (i64, u32);

pub struct Topic {
    name: String,
    /// Between them they write to every partition.
    frames: Vec<Bytes>,
    /// The partition and checksum of each batch of each frame.
    contents: Vec<Vec<(usize, u32)>>,
    acknowledged: Vec<Vec<Receipt>>,
}

impl Topic {
    pub fn create(
        node: &Node<'_>,
        name: &str,
        partitions: usize,
        settings: &[(&str, &str)],
    ) -> Result<Self> {
        let settings: BTreeMap<_, _> =
            settings.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
        let mut cluster = node.cluster();
        cluster.create_topic(name, partitions, 1, &settings)?;
        cluster.end_offsets(name, partitions)?;
        let (frames, contents) = Default::default();
        let acknowledged = vec![Vec::new(); partitions];
        Ok(Self { name: name.to_owned(), frames, contents, acknowledged })
    }

    /// Makes the produces, of which none may be in flight.
    pub fn with_shape(mut self, shape: Shape) -> Result<Self> {
        let now_ms = SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis() as i64;
        let mut value = vec![0; shape.record_bytes];
        fastrand::Rng::with_seed(0).fill(&mut value);
        let partitions: Vec<usize> = (0..self.acknowledged.len()).collect();
        (self.frames, self.contents) = Default::default();
        for (nth, partitions) in partitions.chunks(shape.batches).enumerate() {
            let (mut partition_data, mut content) = (Vec::new(), Vec::new());
            for &partition in partitions {
                value[..size_of::<usize>()].copy_from_slice(&partition.to_le_bytes());
                let mut builder = BatchBuilder::new();
                (0..shape.records_per_batch).for_each(|_| builder.push(now_ms, None, Some(&value)));
                let batch = builder.build();
                content.push((partition, batch.header.crc));
                let (index, records) = (partition as i32, Some(batch.to_bytes()));
                partition_data.push(PartitionProduceData { index, records });
            }
            let name = self.name.as_str().into();
            let request = ProduceRequest {
                transactional_id: None,
                acks: -1,
                timeout_ms: REQUEST_TIMEOUT_MS,
                topic_data: vec![TopicProduceData { name, partition_data, ..Default::default() }],
            };
            self.frames.push(encode(nth as i32, PRODUCE_VERSION, &request));
            self.contents.push(content);
        }
        Ok(self)
    }

    pub fn fetch_from(&self, positions: impl Iterator<Item = (usize, i64)>) -> FetchRequest {
        let partitions = positions.map(|(partition, fetch_offset)| FetchPartition {
            partition: partition as i32,
            fetch_offset,
            partition_max_bytes: 1 << 20,
            ..Default::default()
        });
        let (topic, partitions) = (self.name.as_str().into(), partitions.collect());
        let topics = vec![FetchTopic { topic, partitions, ..Default::default() }];
        FetchRequest { max_bytes: 16 << 20, topics, ..Default::default() }
    }

    /// Fails unless every acknowledged batch is whole, and at the offset that it was given.
    pub fn read_back(&mut self, node: &Node<'_>) -> Result<()> {
        let mut cluster = node.cluster();
        let ends = cluster.end_offsets(&self.name, self.acknowledged.len())?;
        let all: Vec<usize> = (0..ends.len()).collect();
        for group in all.chunks(PARTITIONS_PER_FETCH) {
            let mut found: BTreeMap<_, _> =
                group.iter().map(|&it| (it, Found::default())).collect();
            while found.iter().any(|(&partition, found)| found.end < ends[partition]) {
                interrupt::check()?;
                let behind = found.iter().filter(|&(&it, found)| found.end < ends[it]);
                let request = self.fetch_from(behind.map(|(&it, found)| (it, found.end)));
                let reply = cluster.ask_any(FETCH_VERSION..=FETCH_VERSION, &request)?;
                let mut batches = 0;
                for data in reply.responses.into_iter().flat_map(|topic| topic.partitions) {
                    ensure!(data.error_code.is_ok(), "a fetch got {}", data.error_code);
                    let Records::Inline(bytes) = data.records else { continue };
                    let found = found.get_mut(&(data.partition_index as usize));
                    batches += found.context("a fetch gave another partition")?.take(bytes)?;
                }
                ensure!(batches > 0, "a fetch below the end of {} gave nothing", self.name);
            }
            for (partition, found) in found {
                let checked = found.check(&mut self.acknowledged[partition]);
                checked.with_context(|| format!("{}-{partition} has lost records", self.name))?;
            }
        }
        Ok(())
    }
}

impl Script for Topic {
    fn frames(&self) -> &[Bytes] {
        &self.frames
    }

    fn take_reply(&mut self, reply: Bytes) -> Result<()> {
        let (nth, reply) = frame::decode_response::<ProduceRequest>(reply, PRODUCE_VERSION)?;
        let content = self.contents.get(nth as usize).context("a reply answers no request")?;
        let answers = reply.responses.first().map_or(&[][..], |it| &it.partition_responses);
        ensure!(answers.len() == content.len(), "a reply leaves partitions out");
        for (answer, &(partition, crc)) in answers.iter().zip(content) {
            ensure!(answer.error_code.is_ok(), "a produce got {}", answer.error_code);
            self.acknowledged[partition].push((answer.base_offset, crc));
        }
        Ok(())
    }
}

pub fn encode<R: Request>(correlation_id: i32, version: i16, request: &R) -> Bytes {
    let mut out = Encoder::new();
    frame::encode_request(&mut out, correlation_id, CLIENT_ID, version, request);
    out.take().0
}

/// What has been read of one partition.
#[derive(Default)]
struct Found {
    end: i64,
    batches: Vec<Receipt>,
}

impl Found {
    /// Takes the whole batches in `bytes`, and says how many there were.
    fn take(&mut self, mut bytes: Bytes) -> Result<usize> {
        let before = self.batches.len();
        while let Some(header) = BatchHeader::parse(&bytes).filter(|it| it.size() <= bytes.len()) {
            let is_next = header.base_offset.0 == self.end;
            let is_whole = header.crc_matches(&bytes[..header.size()]);
            ensure!(is_next && is_whole, "the batch at offset {} is damaged or missing", self.end);
            self.batches.push((self.end, header.crc));
            self.end = header.next_offset().0;
            bytes.advance(header.size());
        }
        Ok(self.batches.len() - before)
    }

    /// Batches whose replies were never read may lie between the acknowledged ones.
    fn check(&self, acknowledged: &mut [Receipt]) -> Result<()> {
        acknowledged.sort_unstable();
        let mut stored = self.batches.iter();
        match acknowledged.iter().find(|&receipt| !stored.any(|batch| batch == receipt)) {
            Some((offset, _)) => bail!("a batch that was given offset {offset} is not there"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_that_is_missing_replaced_or_shares_its_offset_is_lost() {
        let found = Found { end: 12, batches: vec![(0, 7), (4, 7), (8, 7)] };
        assert!(found.check(&mut [(8, 7), (0, 7)]).is_ok());
        for mut acknowledged in [[(0, 7), (12, 7)], [(0, 7), (4, 9)], [(4, 7), (4, 7)]] {
            assert!(found.check(&mut acknowledged).is_err(), "{acknowledged:?}");
        }
    }

    #[test]
    fn a_damaged_or_repeated_batch_fails_the_reading() {
        let mut builder = BatchBuilder::new();
        builder.push(0, None, Some(b"value"));
        let whole = builder.build().to_bytes();
        let mut damaged = whole.to_vec();
        damaged[BatchHeader::LEN + 7] ^= 1;
        assert_eq!(Found::default().take(whole.clone()).unwrap(), 1);
        assert!(Found::default().take(damaged.into()).is_err());
        assert!(Found::default().take([whole.clone(), whole].concat().into()).is_err());
    }
}
