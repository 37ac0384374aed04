//! How much a partition has been used on this node.

use corelane_protocol::batch::BatchHeader;

use super::Partition;

/// Handling a batch or a fetch costs a core about as much as moving this many bytes.
const BYTES_PER_REQUEST: u64 = 4096;

/// Totals since the replica was opened. A follower counts what its leader sends.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PartitionLoad {
    pub(crate) batches_in: u64,
    pub(crate) records_in: u64,
    pub(crate) bytes_in: u64,
    /// Those that found records.
    pub(crate) fetches: u64,
    pub(crate) bytes_out: u64,
    /// `weight` at the last `take_weight`.
    pub(crate) weighed: u64,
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

    /// Bytes that go out are not checked and seldom copied, so they count half.
    fn weight(&self) -> u64 {
        (self.batches_in + self.fetches) * BYTES_PER_REQUEST + self.bytes_in + self.bytes_out / 2
    }
}

impl Partition {
    /// As in `orders-3`.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn load(&self) -> PartitionLoad {
        self.with(|state| state.load)
    }

    /// A measure of the CPU time that the partition has cost since the previous call.
    pub(crate) fn take_weight(&self) -> u64 {
        self.with(|state| {
            let weight = state.load.weight();
            let since = weight - std::mem::replace(&mut state.load.weighed, weight);
            // A leader also sends each batch on.
            since + since / 2 * state.followers().len() as u64
        })
    }
}
