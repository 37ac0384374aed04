//! A ready-made Produce request, patched in place before each send.

use bytes::Bytes;
use corelane_protocol::batch::BatchHeader;
use corelane_protocol::messages::produce::{
    PartitionProduceData, ProduceRequest, TopicProduceData,
};
use corelane_protocol::{Encoder, Request, crc32c, frame};

use super::sample::{Sample, find_all};
use crate::check::Stamp;
use crate::cluster::{CLIENT_ID, REQUEST_TIMEOUT_MS};
use crate::workload::Workload;

/// In a request: after the size, API key and version.
const CORRELATION_ID_AT: usize = 8;
// In a batch.
const CRC_AT: usize = 17;
const CRC_COVERS_FROM: usize = 21;
const BASE_TIMESTAMP_AT: usize = 27;
const MAX_TIMESTAMP_AT: usize = 35;
const PRODUCER_ID_AT: usize = 43;
const PRODUCER_EPOCH_AT: usize = 51;
const BASE_SEQUENCE_AT: usize = 53;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerId {
    pub id: i64,
    pub epoch: i16,
}

impl ProducerId {
    pub const NONE: Self = Self { id: -1, epoch: -1 };
}

/// All that differs between two batches.
pub struct BatchStamp {
    pub producer_id: ProducerId,
    pub first: Stamp,
}

pub struct Template {
    frame: Bytes,
    batch_bytes: usize,
    /// Where each batch starts in the frame.
    batches_at: Vec<usize>,
    /// How far before its batch a partition's index starts.
    index_before_batch: usize,
    records_per_batch: usize,
    /// Where the stamps go in a batch.
    stamps_at: Vec<usize>,
}

impl Template {
    pub fn new(
        workload: &Workload,
        Sample { batch, stamps_at }: Sample,
        topic: &str,
        batches: usize,
        version: i16,
    ) -> Self {
        let partition = PartitionProduceData { index: 0, records: Some(batch.clone()) };
        let topic = TopicProduceData {
            name: topic.into(),
            partition_data: vec![partition; batches],
            ..Default::default()
        };
        let request = ProduceRequest {
            transactional_id: None,
            acks: workload.acks as i16,
            timeout_ms: REQUEST_TIMEOUT_MS,
            topic_data: vec![topic],
        };
        let mut out = Encoder::new();
        frame::encode_request(&mut out, 0, CLIENT_ID, version, &request);
        let frame = out.take().0;
        let length_prefix = match version >= ProduceRequest::FIRST_FLEXIBLE {
            true => (batch.len() + 1).ilog2() as usize / 7 + 1,
            false => size_of::<i32>(),
        };
        Self {
            batch_bytes: batch.len(),
            batches_at: find_all(&frame, &batch[..BatchHeader::LEN], batch.len()),
            index_before_batch: size_of::<i32>() + length_prefix,
            records_per_batch: workload.records_per_batch,
            stamps_at,
            frame,
        }
    }

    pub fn frame(&self) -> &[u8] {
        &self.frame
    }

    pub fn batches(&self) -> usize {
        self.batches_at.len()
    }

    pub fn records(&self) -> usize {
        self.batches() * self.records_per_batch
    }

    /// The bytes that one request adds to the log.
    pub fn log_bytes(&self) -> usize {
        self.batches() * self.batch_bytes
    }

    /// Turns a copy of the frame, fresh or used, into the next request.
    pub fn patch(
        &self,
        frame: &mut [u8],
        correlation_id: i32,
        wall_ms: i64,
        mut next_batch: impl FnMut() -> BatchStamp,
    ) {
        put(frame, CORRELATION_ID_AT, correlation_id.to_be_bytes());
        for &at in &self.batches_at {
            let BatchStamp { producer_id, first } = next_batch();
            put(frame, at - self.index_before_batch, first.partition.to_be_bytes());
            let batch = &mut frame[at..at + self.batch_bytes];
            put(batch, BASE_TIMESTAMP_AT, wall_ms.to_be_bytes());
            put(batch, MAX_TIMESTAMP_AT, wall_ms.to_be_bytes());
            if producer_id != ProducerId::NONE {
                put(batch, PRODUCER_ID_AT, producer_id.id.to_be_bytes());
                put(batch, PRODUCER_EPOCH_AT, producer_id.epoch.to_be_bytes());
                put(batch, BASE_SEQUENCE_AT, (first.sequence as i32 & i32::MAX).to_be_bytes());
            }
            for (sequence, &stamp_at) in (first.sequence..).zip(&self.stamps_at) {
                Stamp { sequence, ..first }.write(&mut batch[stamp_at..]);
            }
            let crc = crc32c(&batch[CRC_COVERS_FROM..]);
            put(batch, CRC_AT, crc.to_be_bytes());
        }
    }
}

fn put<const N: usize>(into: &mut [u8], at: usize, bytes: [u8; N]) {
    into[at..at + N].copy_from_slice(&bytes);
}

#[cfg(test)]
mod tests {
    use corelane_protocol::batch::{BatchRules, validate};
    use corelane_protocol::{Message, RequestHeader};

    use super::*;
    use crate::load::sample::Shape;

    #[test]
    fn a_frame_patched_twice_decodes_to_valid_batches_with_the_latest_stamps() {
        let producer_id = ProducerId { id: 9, epoch: 2 };
        let stamp = |partition, sequence| Stamp { producer: 3, partition, sequence, due_ns: 77 };
        for (record_bytes, version) in [(24, 3), (24, 9), (1000, 8), (1000, 9), (9000, 9)] {
            let shape = Workload { record_bytes, records_per_batch: 2, ..Workload::named("tiny") };
            let sample = Sample::new(Shape::of(&shape), 0).unwrap();
            let template = Template::new(&shape, sample, "orders", 3, version);
            let mut frame = template.frame().to_vec();
            let mut partitions = 0..;
            for correlation_id in [1, 2] {
                template.patch(&mut frame, correlation_id, 5000, || BatchStamp {
                    producer_id,
                    first: stamp(partitions.next().unwrap(), 40),
                });
            }

            let (header, body) = RequestHeader::decode(Bytes::from(frame).slice(4..)).unwrap();
            assert_eq!(header.correlation_id, 2);
            let mut request = ProduceRequest::decode(body, version).unwrap();
            let partitions = request.topic_data.remove(0).partition_data;
            assert_eq!(partitions.iter().map(|p| p.index).collect::<Vec<_>>(), [3, 4, 5]);
            for PartitionProduceData { index, records } in partitions {
                let batch =
                    validate(records.unwrap(), &BatchRules::default(), version, 5000).unwrap();
                let header = batch.header;
                assert_eq!((header.producer_id, header.producer_epoch), (9, 2));
                assert_eq!((header.base_sequence, header.base_timestamp), (40, 5000));
                let records = batch.records(usize::MAX).unwrap();
                let stamps: Vec<_> =
                    records.iter().map(|r| Stamp::read(r.unwrap().value?)).collect();
                assert_eq!(stamps, [40, 41].map(|sequence| Some(stamp(index as u32, sequence))));
            }
        }
    }
}
