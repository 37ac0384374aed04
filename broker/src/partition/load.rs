//! How much a partition has been used on this node.

use corelane_protocol::batch::BatchHeader;

use super::Partition;

/// Totals since the replica was opened. A follower counts what its leader sends.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PartitionLoad {
    pub(crate) batches_in: u64,
    pub(crate) records_in: u64,
    pub(crate) bytes_in: u64,
    /// Those that found records.
    pub(crate) fetches: u64,
    pub(crate) bytes_out: u64,
}

impl PartitionLoad {
    pub(super) fn count_batch(&mut self, batch: &BatchHeader) {
        self.batches_in += 1;
        self.records_in += batch.record_count.max(0) as u64;
        self.bytes_in += batch.size() as u64;
    }

    pub(super) fn count_fetch(&mut self, bytes: usize) {
        self.fetches += u64::from(bytes > 0);
        self.bytes_out += bytes as u64;
    }
}

#[allow(dead_code)]
impl Partition {
    /// As in `orders-3`.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn load(&self) -> PartitionLoad {
        self.with(|state| state.load)
    }
}
