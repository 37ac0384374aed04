//! A log's state as its checkpoint stores it.

use bytes::{Buf, BufMut};
use corelane_protocol::Offset;

use super::{Compaction, EpochHistory, LogSettings, LogState, Producers, Segment, Transactions};
use crate::{
    PartitionId,
    stored::{self, Decoded},
};

/// Beyond any offset that a log reaches, with room left to count on.
const MAX_OFFSET: Offset = Offset(i64::MAX / 4 * 3);

impl LogState {
    /// Whether a decoded state holds what all code on it relies on. A checksum does not show that.
    pub(crate) fn fits_together(&self) -> bool {
        let follows = |one: &Segment, next: &Segment| {
            one.base_offset < next.base_offset && one.end_offset <= next.base_offset
        };
        self.segments.iter().all(Segment::fits_together)
            && self.segments.is_sorted_by(follows)
            && [Offset(0), self.start_offset, self.end_offset(), MAX_OFFSET].is_sorted()
    }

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::tests::{ID, SETTINGS, batch_at};

    #[test]
    fn a_state_that_no_log_can_have_is_noticed() {
        let fits = |change: fn(&mut LogState)| {
            let mut state = LogState::new(ID, SETTINGS, Offset(0), 0);
            state.append(&batch_at(0, &[0], 10), 0);
            state.roll();
            state.append(&batch_at(1, &[0], 10), 0);
            change(&mut state);
            state.fits_together()
        };
        assert!(fits(|_| ()));
        let changes: [fn(&mut LogState); 7] = [
            |it| it.start_offset = Offset(3),
            |it| it.segments.reverse(),
            |it| it.segments[0].base_offset = Offset(-1),
            |it| it.segments[0].size = u64::MAX,
            |it| it.segments[1].end_offset = Offset(1),
            |it| it.segments[1].end_offset = Offset(i64::MAX),
            |it| it.segments[1].aborts_end = Offset(3),
        ];
        for (nth, change) in changes.into_iter().enumerate() {
            assert!(!fits(change), "change {nth}");
        }
    }
}
