//! Reads a topic as a consumer with `read_committed` does.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use bytes::Buf;
use corelane_protocol::batch::{Batch, Marker};
use corelane_protocol::messages::fetch::{FetchPartition, FetchRequest, FetchTopic, PartitionData};
use corelane_protocol::{ErrorCode, Records};

use crate::check::{Checker, Stamp};
use crate::cluster::{Cluster, MAX_REPLY_BYTES};

const READ_COMMITTED: i8 = 1;
const FETCH_BYTES: i32 = 1 << 20;

pub struct CommittedReader {
    positions: Vec<i64>,
    pub checker: Checker,
    pub records: u64,
}

impl CommittedReader {
    pub fn new(producers: usize, partitions: usize) -> Self {
        let checker = Checker::new(producers, partitions);
        Self { positions: vec![0; partitions], checker, records: 0 }
    }

    /// Reads all that is stable, and says whether that was the whole topic.
    pub fn read(&mut self, cluster: &mut Cluster, topic: &str) -> Result<bool> {
        let mut is_whole = true;
        for (partition, placement) in
            cluster.placements(topic, self.positions.len())?.iter().enumerate()
        {
            let leader = placement.leader.as_ref().context("a partition has no leader")?;
            loop {
                let from = self.positions[partition];
                let reply = cluster.ask(leader, 4..=12, &request(topic, partition, from))?;
                let found = reply.responses.into_iter().flat_map(|t| t.partitions).next();
                let found = found.context("a Fetch reply is empty")?;
                let end = found.high_watermark;
                self.take(partition, found)?;
                if self.positions[partition] == from {
                    is_whole &= from == end;
                    break;
                }
            }
        }
        Ok(is_whole)
    }

    fn take(&mut self, partition: usize, found: PartitionData) -> Result<()> {
        ensure!(found.error_code == ErrorCode::NONE, "Fetch failed with {}", found.error_code);
        let Records::Inline(mut bytes) = found.records else { return Ok(()) };
        let mut aborted = found.aborted_transactions.unwrap_or_default();
        aborted.sort_by_key(|transaction| -transaction.first_offset);
        let mut aborting = BTreeSet::new();
        while let Some(batch) = Batch::parse(bytes.clone()) {
            let (header, offset) = (batch.header, batch.header.base_offset.0);
            let position = self.positions[partition];
            ensure!(offset == position, "offset {offset} came where {position} was due");
            ensure!(header.crc_matches(&bytes[..header.size()]), "bad CRC at offset {offset}");
            while let Some(begun) = aborted.pop_if(|t| t.first_offset <= header.last_offset().0) {
                aborting.insert(begun.producer_id);
            }
            if let Some(marker) = Marker::of(&batch) {
                aborting.remove(&marker.producer_id);
            } else if !aborting.contains(&header.producer_id) {
                for record in batch.records(MAX_REPLY_BYTES)?.iter() {
                    self.checker.observe(partition as u32, record?.value.and_then(Stamp::read));
                    self.records += 1;
                }
            }
            self.positions[partition] = header.next_offset().0;
            bytes.advance(header.size());
        }
        Ok(())
    }
}

fn request(topic: &str, partition: usize, fetch_offset: i64) -> FetchRequest {
    let partition = FetchPartition {
        partition: partition as i32,
        fetch_offset,
        partition_max_bytes: FETCH_BYTES,
        ..Default::default()
    };
    let topic =
        FetchTopic { topic: topic.into(), partitions: vec![partition], ..Default::default() };
    FetchRequest { isolation_level: READ_COMMITTED, topics: vec![topic], ..Default::default() }
}

#[cfg(test)]
mod tests {
    use corelane_protocol::Offset;
    use corelane_protocol::batch::BatchBuilder;
    use corelane_protocol::messages::fetch::AbortedTransaction;

    use super::*;

    /// Producer 7 aborts one record, and then commits one.
    fn records_read(aborted: Vec<AbortedTransaction>) -> u64 {
        let mut log = Vec::new();
        for (commits, offset) in [(false, 0), (true, 2)] {
            let mut builder = BatchBuilder::new().producer(7, 0, 0).transactional();
            builder.push(0, None, Some(b"value"));
            let marker =
                Marker { producer_id: 7, producer_epoch: 0, commits, coordinator_epoch: 0 };
            for (mut batch, offset) in
                [builder.build(), marker.to_batch(0)].into_iter().zip(offset..)
            {
                batch.header.base_offset = Offset(offset);
                log.extend(batch.to_bytes());
            }
        }
        let (records, aborted_transactions) = (Records::Inline(log.into()), Some(aborted));
        let mut reader = CommittedReader::new(1, 1);
        reader
            .take(0, PartitionData { records, aborted_transactions, ..Default::default() })
            .unwrap();
        reader.records
    }

    #[test]
    fn an_aborted_record_is_skipped_only_if_the_broker_lists_its_transaction() {
        assert_eq!(records_read(vec![AbortedTransaction { producer_id: 7, first_offset: 0 }]), 1);
        assert_eq!(records_read(Vec::new()), 2);
    }
}
