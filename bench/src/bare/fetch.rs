//! Answers a Fetch request with parts of the partitions' files.

use anyhow::Result;
use bytes::Bytes;
use corelane_protocol::messages::fetch::{
    FetchRequest, FetchResponse, FetchableTopicResponse, PartitionData,
};
use corelane_protocol::{Encoder, Message, Records, RequestHeader, frame};

use super::outbox::Outbox;
use super::store::Store;

pub struct Fetch {
    correlation_id: i32,
    version: i16,
    request: FetchRequest,
}

impl Fetch {
    pub fn decode(header: &RequestHeader, body: Bytes) -> Result<Self> {
        let (correlation_id, version) = (header.correlation_id, header.api_version);
        Ok(Self { correlation_id, version, request: FetchRequest::decode(body, version)? })
    }

    /// Queues the reply if any partition has something to read, and says whether it did.
    pub fn answer(&self, store: &Store, outbox: &mut Outbox) -> Result<bool> {
        let (mut responses, mut extents) = (Vec::new(), Vec::new());
        let mut room = self.request.max_bytes.max(1) as u64;
        for topic in &self.request.topics {
            let mut partitions = Vec::new();
            for asked in &topic.partitions {
                let log = store.log(&topic.topic, asked.partition)?;
                let max_bytes = room.min(asked.partition_max_bytes.max(0) as u64);
                let found = log.read(asked.fetch_offset, max_bytes).filter(|_| room > 0);
                let Some(extent) = found else { continue };
                let len = extent.range.end - extent.range.start;
                room = room.saturating_sub(len);
                extents.push(extent);
                partitions.push(PartitionData {
                    partition_index: asked.partition,
                    high_watermark: log.end_offset(),
                    records: Records::Gap(len as usize),
                    ..Default::default()
                });
            }
            if !partitions.is_empty() {
                let topic = topic.topic.clone();
                responses.push(FetchableTopicResponse { topic, partitions, ..Default::default() });
            }
        }
        if extents.is_empty() {
            return Ok(false);
        }
        let (mut out, reply) = (Encoder::new(), FetchResponse { responses, ..Default::default() });
        frame::encode_response::<FetchRequest>(&mut out, self.correlation_id, self.version, &reply);
        let (bytes, gaps) = out.take();
        let mut queued = 0;
        for (gap, extent) in gaps.iter().zip(extents) {
            outbox.bytes().extend_from_slice(&bytes[queued..gap.at]);
            outbox.push_extent(extent);
            queued = gap.at;
        }
        outbox.bytes().extend_from_slice(&bytes[queued..]);
        Ok(true)
    }
}
