//! The control batches that end transactions.

use bytes::Buf;

use super::{Batch, BatchBuilder, header::CONTROL_BIT};

const FORMAT: [u8; 2] = 0_i16.to_be_bytes();
const ABORT: i16 = 0;
const COMMIT: i16 = 1;

/// Ends a producer's open transaction on one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker {
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub commits: bool,
    /// The leader epoch in which the coordinator sent it.
    pub coordinator_epoch: i32,
}

impl Marker {
    pub fn to_batch(self, now_ms: i64) -> Batch {
        let kind = if self.commits { COMMIT } else { ABORT };
        let key = [FORMAT, kind.to_be_bytes()];
        let value = [&FORMAT[..], &self.coordinator_epoch.to_be_bytes()].concat();
        let mut builder =
            BatchBuilder::new().producer(self.producer_id, self.producer_epoch, -1).transactional();
        builder.push(now_ms, Some(key.as_flattened()), Some(&value));
        let mut batch = builder.build();
        batch.header.attributes |= CONTROL_BIT;
        batch.seal();
        batch
    }

    /// `None` for any other kind of batch.
    pub fn of(batch: &Batch) -> Option<Self> {
        if !batch.header.is_control() {
            return None;
        }
        let records = batch.records(batch.body.len()).ok()?;
        let record = records.iter().next()?.ok()?;
        let commits = match record.key?.get(FORMAT.len()..)?.try_get_i16().ok()? {
            ABORT => false,
            COMMIT => true,
            _ => return None,
        };
        Some(Self {
            producer_id: batch.header.producer_id,
            producer_epoch: batch.header.producer_epoch,
            commits,
            coordinator_epoch: record.value?.get(FORMAT.len()..)?.try_get_i32().ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::records::RecordBatchDecoder;

    use super::*;

    #[test]
    fn a_marker_is_one_control_record_that_another_implementation_reads() {
        for commits in [false, true] {
            let marker =
                Marker { producer_id: 7, producer_epoch: 3, commits, coordinator_epoch: 9 };
            let batch = marker.to_batch(1000);
            assert_eq!(Marker::of(&batch), Some(marker));
            assert_eq!(batch.header.size(), 78);

            let theirs = RecordBatchDecoder::decode(&mut batch.to_bytes()).unwrap().records;
            assert!(theirs[0].control && theirs[0].transactional);
            assert_eq!(theirs[0].key.as_deref(), Some(&[0, 0, 0, u8::from(commits)][..]));
            assert_eq!(theirs[0].value.as_deref(), Some(&[0, 0, 0, 0, 0, 9][..]));
        }
    }

    #[test]
    fn a_data_batch_that_looks_like_a_marker_is_none() {
        let mut builder = BatchBuilder::new().producer(7, 3, 0).transactional();
        builder.push(1000, Some(&[0, 0, 0, 1]), Some(&[0; 6]));
        assert_eq!(Marker::of(&builder.build()), None);
    }
}
