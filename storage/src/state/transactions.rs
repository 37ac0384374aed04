//! The transactions that keep a log's records from `read_committed` consumers.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bytes::{Buf, BufMut};
use corelane_protocol::{
    Offset,
    batch::{BatchHeader, Marker},
};

use crate::stored::{self, Decoded};

/// Reached only while recovery reads a long log, for which no high watermark is known.
const MAX_UNSETTLED: usize = 1 << 16;
/// Kafka's: a version, and then the four numbers of an [`Aborted`].
pub(crate) const ABORT_ENTRY_BYTES: usize = 34;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenTransaction {
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub first_offset: Offset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Aborted {
    pub producer_id: i64,
    pub first_offset: Offset,
    pub(crate) marker_offset: Offset,
    /// Every transaction that began below has ended by this one's marker.
    pub(crate) stable_offset: Offset,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Transactions {
    open: BTreeMap<i64, OpenTransaction>,
    open_starts: BTreeSet<Offset>,
    /// Ended by a marker that is not yet below the high watermark, in the order of those markers.
    unsettled: VecDeque<(OpenTransaction, Offset)>,
    unsettled_starts: BTreeSet<Offset>,
    /// Just past the last marker that has left `unsettled`.
    settled_end: Option<Offset>,
}

impl Transactions {
    /// As they stand at `offset`, where these are open.
    pub(crate) fn at(offset: Offset, open: &[OpenTransaction]) -> Self {
        let mut transactions = Self { settled_end: Some(offset), ..Self::default() };
        open.iter().for_each(|transaction| transactions.begin(*transaction));
        transactions
    }

    pub(crate) fn open(&self) -> impl ExactSizeIterator<Item = OpenTransaction> {
        self.open.values().copied()
    }

    pub(crate) fn of(&self, producer_id: i64) -> Option<OpenTransaction> {
        self.open.get(&producer_id).copied()
    }

    pub(crate) fn first_unstable(&self) -> Option<Offset> {
        self.open_starts.first().into_iter().chain(self.unsettled_starts.first()).min().copied()
    }

    /// Returns the transaction that this batch aborts.
    pub(crate) fn observe(
        &mut self,
        batch: &BatchHeader,
        marker: Option<Marker>,
    ) -> Option<Aborted> {
        let (producer_id, offset) = (batch.producer_id, batch.base_offset);
        let Some(marker) = marker else {
            let holds_data = batch.is_transactional() && !batch.is_control() && producer_id >= 0;
            if holds_data && self.of(producer_id).is_none() {
                let producer_epoch = batch.producer_epoch;
                self.begin(OpenTransaction { producer_id, producer_epoch, first_offset: offset });
            }
            return None;
        };
        let ended = self.open.remove(&producer_id)?;
        self.open_starts.remove(&ended.first_offset);
        self.await_settling(ended, offset);
        if self.unsettled.len() > MAX_UNSETTLED {
            self.settle(self.unsettled[0].1 + 1);
        }
        (!marker.commits).then(|| Aborted {
            producer_id,
            first_offset: ended.first_offset,
            marker_offset: offset,
            stable_offset: self.open_starts.first().copied().unwrap_or(offset + 1),
        })
    }

    /// Returns whether a marker has come below the high watermark.
    pub(crate) fn settle(&mut self, high_watermark: Offset) -> bool {
        let before = self.unsettled.len();
        while let Some((ended, marker)) =
            self.unsettled.pop_front_if(|(_, at)| *at < high_watermark)
        {
            self.unsettled_starts.remove(&ended.first_offset);
            self.settled_end = Some(marker + 1);
        }
        self.unsettled.len() < before
    }

    /// As they were when the log ended at `end`. `None` if only the log itself can tell.
    pub(crate) fn rewound(&self, end: Offset) -> Option<Self> {
        if self.settled_end > Some(end) {
            return None;
        }
        let mut earlier = Self { settled_end: self.settled_end, ..Self::default() };
        let ended = self.unsettled.iter().map(|(ended, marker)| (*ended, Some(*marker)));
        for (transaction, marker) in ended.chain(self.open().map(|open| (open, None))) {
            match marker.filter(|marker| *marker < end) {
                Some(marker) => earlier.await_settling(transaction, marker),
                None if transaction.first_offset < end => earlier.begin(transaction),
                None => {}
            }
        }
        Some(earlier)
    }

    fn begin(&mut self, transaction: OpenTransaction) {
        self.open.insert(transaction.producer_id, transaction);
        self.open_starts.insert(transaction.first_offset);
    }

    fn await_settling(&mut self, ended: OpenTransaction, marker: Offset) {
        self.unsettled.push_back((ended, marker));
        self.unsettled_starts.insert(ended.first_offset);
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        OpenTransaction::encode_all(self.open(), out);
        out.put_i64(self.settled_end.map_or(0, |end| end.0));
        out.put_u32(self.unsettled.len() as u32);
        for (ended, marker) in &self.unsettled {
            ended.encode(out);
            out.put_i64(marker.0);
        }
    }

    pub(crate) fn decode(input: &mut &[u8]) -> Decoded<Self> {
        let open: Vec<_> = stored::get_list(input, OpenTransaction::decode)?;
        let mut transactions = Self::at(Offset(input.try_get_i64()?), &open);
        for _ in 0..input.try_get_u32()? {
            let ended = OpenTransaction::decode(input)?;
            transactions.await_settling(ended, Offset(input.try_get_i64()?));
        }
        Ok(transactions)
    }
}

impl OpenTransaction {
    pub(crate) fn encode_all(all: impl ExactSizeIterator<Item = Self>, out: &mut Vec<u8>) {
        out.put_u32(all.len() as u32);
        all.for_each(|transaction| transaction.encode(out));
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_i64(self.producer_id);
        out.put_i16(self.producer_epoch);
        out.put_i64(self.first_offset.0);
    }

    pub(crate) fn decode(input: &mut &[u8]) -> Decoded<Self> {
        Ok(Self {
            producer_id: input.try_get_i64()?,
            producer_epoch: input.try_get_i16()?,
            first_offset: Offset(input.try_get_i64()?),
        })
    }
}

impl Aborted {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.put_i16(0);
        out.put_i64(self.producer_id);
        for offset in [self.first_offset, self.marker_offset, self.stable_offset] {
            out.put_i64(offset.0);
        }
    }

    /// The entries of a piece of an index.
    pub(crate) fn all_in(index: &[u8]) -> impl Iterator<Item = Self> {
        index.as_chunks::<ABORT_ENTRY_BYTES>().0.iter().map(|entry| {
            let mut numbers = &entry[2..];
            Self {
                producer_id: numbers.get_i64(),
                first_offset: Offset(numbers.get_i64()),
                marker_offset: Offset(numbers.get_i64()),
                stable_offset: Offset(numbers.get_i64()),
            }
        })
    }
}
