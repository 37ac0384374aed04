//! `corelane consume`.

use std::{
    collections::BTreeMap,
    io::{self, BufWriter, StdoutLock, Write},
    thread,
    time::Duration,
};

use corelane_protocol::{
    ErrorCode,
    messages::{
        fetch::{FetchPartition, FetchRequest, FetchTopic, PartitionData},
        metadata::MetadataResponseTopic,
    },
};

use super::{membership::Membership, records};
use crate::{
    cli::client::{Client, ClientOptions, EARLIEST, Failure, LATEST, by_leader, check},
    platform,
};

/// Shared out among the leaders, which are asked in turn.
const ROUND_WAIT: Duration = Duration::from_millis(250);
const PARTITION_MAX_BYTES: i32 = 1 << 20;
const REPLY_MAX_BYTES: i32 = 16 << 20;
const MAX_INFLATED_BYTES: usize = 1 << 30;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub(in crate::cli) struct Arguments {
    topic: String,
    /// Start with the oldest record, and not with new ones
    #[arg(short, long)]
    from_beginning: bool,
    /// Read this partition alone
    #[arg(short, long, conflicts_with = "group")]
    partition: Option<i32>,
    /// Start at this offset of the partition
    #[arg(short, long, requires = "partition", conflicts_with = "from_beginning")]
    offset: Option<i64>,
    /// Share the topic within this group, and go on from its committed offsets
    #[arg(short, long)]
    group: Option<String>,
    /// Stop after this many records
    #[arg(short = 'n', long, value_name = "COUNT")]
    max_messages: Option<u64>,
    /// Stop when there is no more to read
    #[arg(short = 'e', long)]
    until_end: bool,
    /// Print each record's key first, and then this
    #[arg(short, long, value_name = "TEXT")]
    key_separator: Option<String>,
    /// Also print the records of open and aborted transactions
    #[arg(long)]
    read_uncommitted: bool,
}

struct Consumer<'a> {
    arguments: &'a Arguments,
    as_json: bool,
    out: BufWriter<StdoutLock<'static>>,
    topic: MetadataResponseTopic,
    membership: Option<Membership>,
    /// The next offset to print, for each partition that is being read.
    positions: BTreeMap<i32, i64>,
    records_left: u64,
}

pub(super) fn run(arguments: &Arguments, options: &ClientOptions) -> Result<(), Failure> {
    let mut client = options.client()?;
    let topic = client.retrying(|client| client.topic(&arguments.topic))?;
    let subject = (arguments.topic.as_str().into(), topic.topic_id);
    let membership = arguments.group.as_deref().map(|group| Membership::new(group, subject));
    let mut consumer = Consumer {
        arguments,
        as_json: options.json,
        out: BufWriter::new(io::stdout().lock()),
        topic,
        membership: membership.transpose()?,
        positions: BTreeMap::new(),
        records_left: arguments.max_messages.unwrap_or(u64::MAX),
    };
    // Lets a member commit and leave. Otherwise Ctrl-C may as well end the process at once.
    let is_interrupted = || arguments.group.is_some() && platform::has_shutdown_signal_come();
    let mut is_done = false;
    while !is_done && consumer.records_left > 0 && !is_interrupted() {
        let is_at_end = client.retrying_afresh(|client, is_retry| {
            if is_retry {
                consumer.topic = client.topic(&arguments.topic)?;
            }
            consumer.update_positions(client)?;
            consumer.read_round(client)
        })?;
        is_done = is_at_end && arguments.until_end;
    }
    let Consumer { membership, positions, .. } = consumer;
    membership.map_or(Ok(()), |member| client.retrying(|client| member.leave(client, &positions)))
}

impl Consumer<'_> {
    /// Drops the partitions that are no longer ours, and finds the start in new ones.
    fn update_positions(&mut self, client: &mut Client) -> Result<(), Failure> {
        let Arguments { topic, partition, offset, from_beginning, read_uncommitted, .. } =
            self.arguments;
        let mut ours: Vec<_> = match (&mut self.membership, partition) {
            (Some(member), _) => {
                if member.is_due() {
                    member.heartbeat(client, &self.positions)?;
                }
                member.partitions.iter().copied().collect()
            }
            (None, Some(index)) => vec![*index],
            (None, None) => (0..self.topic.partitions.len() as i32).collect(),
        };
        self.positions.retain(|index, _| ours.binary_search(index).is_ok());
        ours.retain(|index| !self.positions.contains_key(index));
        if ours.is_empty() {
            return Ok(());
        }
        self.topic = client.topic(topic)?;
        let committed = self.membership.as_ref().map(|member| client.committed(&member.group));
        let committed = committed.transpose()?.unwrap_or_default();
        let at = if *from_beginning { EARLIEST } else { LATEST };
        for (index, start) in client.offsets(&self.topic, ours, (at, !read_uncommitted))? {
            let known = committed.get(&(topic.clone(), index)).copied().or(*offset);
            self.positions.insert(index, known.unwrap_or(start));
        }
        Ok(())
    }

    /// Returns whether every partition is read to its end.
    fn read_round(&mut self, client: &mut Client) -> Result<bool, Failure> {
        let wanted = self.positions.iter().map(|(&partition, &fetch_offset)| {
            let (partition_max_bytes, blank) = (PARTITION_MAX_BYTES, FetchPartition::default());
            (partition, FetchPartition { partition, fetch_offset, partition_max_bytes, ..blank })
        });
        let shares = by_leader(&self.topic, wanted)?;
        if shares.is_empty() {
            thread::sleep(ROUND_WAIT);
            return Ok(false);
        }
        let wait = if self.arguments.until_end { Duration::ZERO } else { ROUND_WAIT };
        let max_wait_ms = (wait.as_millis() as usize / shares.len()) as i32;
        let mut is_at_end = true;
        for (leader, partitions) in shares {
            let topic = self.arguments.topic.as_str().into();
            let request = FetchRequest {
                max_wait_ms,
                min_bytes: 1,
                max_bytes: REPLY_MAX_BYTES,
                isolation_level: (!self.arguments.read_uncommitted).into(),
                topics: vec![FetchTopic { topic, partitions, ..Default::default() }],
                ..Default::default()
            };
            let reply = client.ask(leader, &request)?;
            check(reply.error_code, None, format_args!("cannot fetch from broker {leader}"))?;
            is_at_end &= !reply.responses.is_empty();
            for data in reply.responses.into_iter().flat_map(|topic| topic.partitions) {
                is_at_end &= self.take(client, data)?;
            }
            self.out.flush()?;
        }
        Ok(is_at_end)
    }

    /// Prints what is new in one partition, and returns whether that reached its end.
    fn take(&mut self, client: &mut Client, data: PartitionData) -> Result<bool, Failure> {
        let (Arguments { topic, key_separator, read_uncommitted, .. }, index) =
            (self.arguments, data.partition_index);
        let Some(position) = self.positions.get_mut(&index) else { return Ok(true) };
        if data.error_code == ErrorCode::OFFSET_OUT_OF_RANGE {
            let starts = client.offsets(&self.topic, [index], (EARLIEST, false))?;
            if let Some(&start) = starts.get(&index).filter(|start| **start > *position) {
                eprintln!("{topic}-{index} now starts at offset {start}; going on from there");
                *position = start;
                return Ok(false);
            }
        }
        check(
            data.error_code,
            None,
            format_args!("cannot read {topic}-{index} at offset {position}"),
        )?;
        let end = if *read_uncommitted { data.high_watermark } else { data.last_stable_offset };
        for (batch, is_visible) in records::batches(data) {
            let at = batch.header.base_offset;
            let damaged = |why: &dyn std::fmt::Display| {
                Failure::lasting(format!("{topic}-{index} is damaged at offset {at}: {why}"))
            };
            if !batch.header.crc_matches(&batch.to_bytes()) {
                return Err(damaged(&"the checksum is wrong"));
            }
            let records = is_visible.then(|| batch.records(MAX_INFLATED_BYTES));
            for record in records.transpose().map_err(|why| damaged(&why))?.iter().flatten() {
                let record = record.map_err(|why| damaged(&why))?;
                if record.offset.0 < *position {
                    continue;
                } else if self.records_left == 0 {
                    return Ok(false);
                }
                match self.as_json {
                    true => records::write_json(&mut self.out, &record, index)?,
                    false => records::write_text(&mut self.out, &record, key_separator.as_deref())?,
                }
                (*position, self.records_left) = (record.offset.0 + 1, self.records_left - 1);
            }
            *position = batch.header.next_offset().0.max(*position);
        }
        Ok(*position >= end)
    }
}
