//! The lines of a client's history.

use anyhow::{Context, Result};

pub type Partition = u32;

/// A value's name holds a checksum of all its bytes, so an altered value has another name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    /// A new producer takes over. What the last one sent may still arrive.
    Restart,
    Begin,
    /// Unless it is acknowledged, the value may be stored or not.
    Send {
        partition: Partition,
        value: &'a str,
    },
    /// The broker need not tell the offset of a batch that was sent twice.
    Ack {
        value: &'a str,
        offset: Option<u64>,
    },
    /// From here on the transaction may take effect.
    Commit,
    Committed,
    Aborted,
    Seek {
        partition: Partition,
        offset: u64,
    },
    Read {
        partition: Partition,
        offset: u64,
        value: &'a str,
    },
    /// The broker has denied an offset that the log had reached.
    OutOfRange {
        partition: Partition,
        offset: u64,
    },
    /// The reader has read all of the partition, after the last write.
    End {
        partition: Partition,
    },
}

/// Lines that start with `#` are remarks.
pub fn parse(history: &str) -> Result<Vec<Event<'_>>> {
    let lines = (1..).zip(history.lines()).filter(|(_, line)| !line.starts_with('#'));
    let event =
        |(number, line)| parse_line(line).with_context(|| format!("line {number} is `{line}`"));
    lines.map(event).collect()
}

fn parse_line(line: &str) -> Option<Event<'_>> {
    Some(match line.split(' ').collect::<Vec<_>>()[..] {
        ["restart"] => Event::Restart,
        ["begin"] => Event::Begin,
        ["send", partition, value] => Event::Send { partition: partition.parse().ok()?, value },
        ["ack", value, "-1"] => Event::Ack { value, offset: None },
        ["ack", value, offset] => Event::Ack { value, offset: Some(offset.parse().ok()?) },
        ["commit"] => Event::Commit,
        ["committed"] => Event::Committed,
        ["aborted"] => Event::Aborted,
        ["seek", partition, offset] => {
            Event::Seek { partition: partition.parse().ok()?, offset: offset.parse().ok()? }
        }
        ["read", partition, offset, value] => {
            Event::Read { partition: partition.parse().ok()?, offset: offset.parse().ok()?, value }
        }
        ["out-of-range", partition, offset] => {
            Event::OutOfRange { partition: partition.parse().ok()?, offset: offset.parse().ok()? }
        }
        ["end", partition] => Event::End { partition: partition.parse().ok()? },
        _ => return None,
    })
}
