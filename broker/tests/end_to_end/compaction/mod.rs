//! Compacted topics.

mod internal_topics;
mod one_node;
mod replicas;

use crate::harness::*;

/// Everything is compacted as soon as it is written, and tombstones stay.
const PROMPT: [(&str, &str); 2] = [("cleanup.policy", "compact"), ("max.compaction.lag.ms", "1")];
const BACKOFF: &str = "log.cleaner.backoff.ms";

/// `a=1 b` is a value and a tombstone.
pub fn keyed(records: &str) -> Batch {
    let timestamp = now_ms();
    let records = (0..).zip(records.split(' ')).map(|(offset, text)| {
        let mut parts = text.split('=').map(|part| part.to_owned().into());
        Record { offset, timestamp, key: parts.next(), value: parts.next(), headers: Vec::new() }
    });
    Batch::of_records(&records.collect::<Vec<_>>())
}

/// The data records, as `keyed` takes them and each after its offset: `0:a=1 1:b`.
pub fn shown(batches: &[Batch]) -> String {
    let data = batches.iter().filter(|batch| batch.attributes & CONTROL_BIT == 0);
    let records = data.flat_map(Batch::records).map(|record| {
        let parts = record.key.iter().chain(&record.value).map(|it| String::from_utf8_lossy(it));
        format!("{}:{}", record.offset, parts.collect::<Vec<_>>().join("="))
    });
    records.collect::<Vec<_>>().join(" ")
}

/// Partition 0 up to its high watermark, which every consumer must be able to reach.
#[track_caller]
pub fn read_with_gaps(client: &mut Client, topic: &Topic) -> Vec<Batch> {
    let (mut all, mut next) = (Vec::new(), client.offset(topic, 0, EARLIEST));
    loop {
        let data = client.fetch(topic, 0, next);
        let Some(last) = batches(&data).pop() else {
            assert_eq!(next, data.high_watermark, "no batch leads to the high watermark");
            return all;
        };
        next = last.next_offset();
        all.extend(batches(&data));
    }
}

#[track_caller]
pub fn await_records(client: &mut Client, topic: &Topic, expected: &str) {
    let what = format!("compaction has left {expected}");
    wait_until(&what, || shown(&read_with_gaps(client, topic)) == expected);
}
