//! How far one reader has read each partition, and what it found there.

use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes};
use corelane_protocol::batch::{Batch, BatchHeader};

use super::sample::StampReader;
use crate::check::{Checker, Stamp};

const MAX_INFLATED_BYTES: usize = 256 << 20;

pub struct History {
    pub positions: Vec<i64>,
    pub checker: Checker,
}

impl History {
    pub fn new(producers: usize, partitions: usize) -> Self {
        Self { positions: vec![0; partitions], checker: Checker::new(producers, partitions) }
    }

    /// Checks the first batch of `bytes` and takes it off them, if all of it is there.
    pub fn take_batch(
        &mut self,
        partition: u32,
        bytes: &mut Bytes,
        on_stamp: impl FnMut(Stamp),
    ) -> Result<Option<BatchHeader>> {
        let Some(batch) = Batch::parse(bytes.clone()) else { return Ok(None) };
        self.check(partition, &batch, bytes, on_stamp)
            .with_context(|| format!("partition {partition} is damaged"))?;
        bytes.advance(batch.header.size());
        Ok(Some(batch.header))
    }

    fn check(
        &mut self,
        partition: u32,
        batch: &Batch,
        encoded: &[u8],
        mut on_stamp: impl FnMut(Stamp),
    ) -> Result<()> {
        let position = self.positions.get_mut(partition as usize).context("no such partition")?;
        let offset = batch.header.base_offset.0;
        ensure!(offset == *position, "offset {offset} came where {position} was due");
        ensure!(batch.header.crc_matches(encoded), "bad CRC at offset {offset}");
        let mut stamps = StampReader::default();
        for record in batch.records(MAX_INFLATED_BYTES)?.iter() {
            let stamp = record?.value.and_then(|value| stamps.read(value));
            self.checker.observe(partition, stamp);
            stamp.map(&mut on_stamp);
        }
        *position = batch.header.next_offset().0;
        Ok(())
    }
}
