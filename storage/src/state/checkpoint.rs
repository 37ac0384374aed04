//! A log's state as its checkpoint stores it.

use bytes::{Buf, BufMut};
use corelane_protocol::Offset;

use super::{Compaction, EpochHistory, LogSettings, LogState, Producers, Segment, Transactions};
use crate::{
    PartitionId,
    stored::{self, Decoded},
};

impl LogState {
    /// The log as it will be once all that it holds now is written.
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.put_u64(self.generation);
        out.put_i64(self.high_watermark.0);
        out.put_i64(self.start_offset.0);
        let (active, rolled) = (self.active(), &self.segments[..self.segments.len() - 1]);
        out.put_u32(rolled.len() as u32);
        rolled.iter().chain([active]).for_each(|segment| segment.encode(out));
        self.epochs.encode(out);
        self.producers.encode(out);
        self.transactions.encode(out);
        self.compaction.encode(out);
    }

    pub(crate) fn decode(
        input: &mut &[u8],
        id: PartitionId,
        settings: LogSettings,
    ) -> Decoded<Self> {
        let generation = input.try_get_u64()?;
        let high_watermark = Offset(input.try_get_i64()?);
        let start_offset = Offset(input.try_get_i64()?);
        let mut segments: Vec<Segment> = stored::get_list(input, Segment::decode)?;
        let active = Segment::decode(input)?;
        let (checkpointed_base, end_offset) = (active.base_offset, active.end_offset);
        segments.push(active);
        Ok(Self {
            high_watermark,
            start_offset,
            durable_start: start_offset,
            checkpointed_base,
            segments,
            epochs: EpochHistory::decode(input)?,
            producers: Producers::decode(input)?,
            transactions: Transactions::decode(input)?,
            compaction: Compaction::decode(input)?,
            ..Self::new(id, settings, end_offset, generation)
        })
    }
}
