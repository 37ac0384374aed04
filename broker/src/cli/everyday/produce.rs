//! `corelane produce`: idempotent, and acknowledged by all replicas in sync.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read},
    time::SystemTime,
};

use bytes::Bytes;
use corelane_protocol::{
    batch::{BatchBuilder, Compression},
    messages::{
        init_producer_id::InitProducerIdRequest,
        metadata::MetadataResponseTopic,
        produce::{PartitionProduceData, ProduceRequest, TopicProduceData},
    },
};

use super::output::{fields, print};
use crate::cli::client::{Client, ClientOptions, Failure, by_leader, check};

/// Lines are sent once this much has gathered, or the input pauses.
const ROUND_BYTES: usize = 256 * 1024;
const MAX_LINE_BYTES: u64 = 100 << 20;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub(in crate::cli) struct Arguments {
    topic: String,
    /// What stands before this in a line is the key, which picks the partition as in Kafka's client
    #[arg(short, long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    key_separator: Option<String>,
    /// Send everything to this partition
    #[arg(short, long, value_parser = clap::value_parser!(i32).range(0..))]
    partition: Option<i32>,
    /// none, gzip, snappy, lz4 or zstd
    #[arg(short = 'z', long, value_name = "CODEC", default_value = "none", value_parser = parse_codec)]
    compression: Compression,
}

fn parse_codec(name: &str) -> Result<Compression, &'static str> {
    let codec = if name == "none" { Some(Compression::None) } else { Compression::from_name(name) };
    codec.ok_or("the codecs are none, gzip, snappy, lz4 and zstd")
}

struct Producer<'a> {
    arguments: &'a Arguments,
    topic: MetadataResponseTopic,
    id: (i64, i16),
    next_sequences: BTreeMap<i32, i32>,
    open: BTreeMap<i32, BatchBuilder>,
    open_bytes: usize,
    /// Records without a key go to one partition in each round.
    round: usize,
    acknowledged: u64,
}

pub(super) fn run(arguments: &Arguments, options: &ClientOptions) -> Result<(), Failure> {
    let mut client = options.client()?;
    let mut producer = Producer {
        arguments,
        topic: client.retrying(|client| client.topic(&arguments.topic))?,
        id: client.retrying(new_producer_id)?,
        next_sequences: BTreeMap::new(),
        open: BTreeMap::new(),
        open_bytes: 0,
        round: now_ms() as usize,
        acknowledged: 0,
    };
    let outcome = producer.send_input(&mut client);
    let (topic, count) = (&arguments.topic, producer.acknowledged);
    outcome.map_err(|why| Failure::lasting(format!("{why}; {count} records were acknowledged")))?;
    Ok(print(&fields!("topic" => topic, "records" => count), options.json)?)
}

fn new_producer_id(client: &mut Client) -> Result<(i64, i16), Failure> {
    let request = InitProducerIdRequest { transactional_id: None, ..Default::default() };
    let reply = client.ask_any(&request)?;
    check(reply.error_code, None, format_args!("cannot get a producer id"))?;
    Ok((reply.producer_id, reply.producer_epoch))
}

fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64)
}

impl Producer<'_> {
    fn send_input(&mut self, client: &mut Client) -> Result<(), Failure> {
        let mut input = BufReader::with_capacity(ROUND_BYTES, io::stdin().lock());
        let mut line = Vec::new();
        loop {
            line.clear();
            let read = input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line);
            match read.map_err(|why| Failure::lasting(format!("cannot read the input: {why}")))? {
                0 => return self.send_round(client),
                len if len as u64 == MAX_LINE_BYTES => {
                    return Err(Failure::lasting("a line is longer than 100 MiB"));
                }
                len if self.open_bytes + len > ROUND_BYTES => self.send_round(client)?,
                _ => {}
            }
            let without_end = line.strip_suffix(b"\r\n").or_else(|| line.strip_suffix(b"\n"));
            self.push(without_end.unwrap_or(&line));
            if !input.buffer().contains(&b'\n') {
                self.send_round(client)?;
            }
        }
    }

    fn push(&mut self, line: &[u8]) {
        let split = self.arguments.key_separator.as_ref().and_then(|separator| {
            let at = line.windows(separator.len()).position(|it| it == separator.as_bytes())?;
            Some((Some(&line[..at]), &line[at + separator.len()..]))
        });
        let (key, value) = split.unwrap_or((None, line));
        let spread = key.map_or(self.round, |key| (murmur2(key) & 0x7fff_ffff) as usize);
        let index =
            self.arguments.partition.unwrap_or((spread % self.topic.partitions.len()) as i32);
        let batch = self.open.entry(index).or_insert_with(|| {
            let sequence = self.next_sequences.get(&index).copied().unwrap_or(0);
            let batch = BatchBuilder::new().compression(self.arguments.compression);
            batch.producer(self.id.0, self.id.1, sequence)
        });
        let size_before = batch.size();
        batch.push(now_ms(), key, Some(value));
        self.open_bytes += batch.size() - size_before;
    }

    fn send_round(&mut self, client: &mut Client) -> Result<(), Failure> {
        let mut unsent = BTreeMap::new();
        for (index, batch) in std::mem::take(&mut self.open) {
            let (count, sequence) =
                (batch.record_count(), self.next_sequences.entry(index).or_default());
            *sequence = sequence.wrapping_add(count) & i32::MAX;
            unsent.insert(index, (count, batch.build().to_bytes()));
        }
        (self.open_bytes, self.round) = (0, self.round.wrapping_add(1));
        client.retrying_afresh(|client, is_retry| {
            if is_retry {
                self.topic = client.topic(&self.arguments.topic)?;
            }
            self.offer(client, &mut unsent)
        })
    }

    /// Takes what is acknowledged out of `unsent`, which holds each batch with its record count.
    fn offer(
        &mut self,
        client: &mut Client,
        unsent: &mut BTreeMap<i32, (i32, Bytes)>,
    ) -> Result<(), Failure> {
        let name = self.arguments.topic.as_str();
        let batches = unsent.iter().map(|(&index, (_, batch))| {
            (index, PartitionProduceData { index, records: Some(batch.clone()) })
        });
        for (leader, partition_data) in by_leader(&self.topic, batches)? {
            let topic =
                TopicProduceData { name: name.into(), partition_data, ..Default::default() };
            let request = ProduceRequest {
                transactional_id: None,
                acks: -1,
                timeout_ms: client.timeout_ms(),
                topic_data: vec![topic],
            };
            let mut outcome = Ok(());
            for result in client
                .ask(leader, &request)?
                .responses
                .into_iter()
                .flat_map(|it| it.partition_responses)
            {
                let index = result.index;
                match check(
                    result.error_code,
                    result.error_message,
                    format_args!("cannot write to {name}-{index}"),
                ) {
                    Ok(()) => {
                        self.acknowledged +=
                            unsent.remove(&index).map_or(0, |(count, _)| count as u64)
                    }
                    refused => outcome = refused,
                }
            }
            outcome?;
        }
        match unsent.is_empty() {
            true => Ok(()),
            false => Err(Failure::Passing("a broker left a partition out of its reply".to_owned())),
        }
    }
}

/// The 32-bit MurmurHash2, with the seed that Kafka's clients use for keys.
fn murmur2(key: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    const FACTOR: u32 = 0x5bd1_e995;
    let (words, rest) = key.as_chunks();
    let mut hash = words.iter().fold(SEED ^ key.len() as u32, |hash, word| {
        let word = u32::from_le_bytes(*word).wrapping_mul(FACTOR);
        hash.wrapping_mul(FACTOR) ^ (word ^ (word >> 24)).wrapping_mul(FACTOR)
    });
    if !rest.is_empty() {
        let last = rest.iter().rev().fold(0, |word, byte| word << 8 | u32::from(*byte));
        hash = (hash ^ last).wrapping_mul(FACTOR);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(FACTOR);
    hash ^ (hash >> 15)
}
