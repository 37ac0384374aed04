//! Where each leader epoch starts in a log.

use bytes::{Buf, BufMut};
use corelane_protocol::{LeaderEpoch, Offset};

use crate::stored::{self, Decoded};

/// Epochs and their start offsets both rise strictly.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct EpochHistory {
    starts: Vec<(LeaderEpoch, Offset)>,
}

impl EpochHistory {
    pub(crate) fn latest(&self) -> Option<LeaderEpoch> {
        self.starts.last().map(|(epoch, _)| *epoch)
    }

    /// Where the latest epoch took over from another, or zero if the log knows no other.
    pub(crate) fn last_change(&self) -> Offset {
        match self.starts[..] {
            [_, .., (_, start)] => start,
            _ => Offset(0),
        }
    }

    /// Notes that `epoch` holds `offset`. An epoch that never got a record is forgotten.
    pub(crate) fn observe(&mut self, epoch: LeaderEpoch, offset: Offset) {
        if self.latest() != Some(epoch) {
            self.starts.retain(|(known, start)| *known <= epoch && *start < offset);
        }
        // The epoch before a forgotten one may go on, and then keeps its start.
        if self.latest() != Some(epoch) {
            self.starts.push((epoch, offset));
        }
    }

    pub(crate) fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        let begun = self.starts.partition_point(|(_, start)| *start <= offset);
        self.starts[..begun].last().map(|(epoch, _)| *epoch)
    }

    pub(crate) fn next_start(&self, after: Offset) -> Option<Offset> {
        self.starts.iter().map(|(_, start)| *start).find(|start| *start > after)
    }

    /// The largest epoch up to `wanted`, and the offset at which it ends, as in KIP-101.
    pub(crate) fn end_of(
        &self,
        wanted: LeaderEpoch,
        log_end: Offset,
    ) -> Option<(LeaderEpoch, Offset)> {
        if self.latest()? == wanted {
            return Some((wanted, log_end));
        }
        let later = self.starts.partition_point(|(epoch, _)| *epoch <= wanted);
        let (_, end) = self.starts.get(later)?;
        Some((later.checked_sub(1).map_or(wanted, |floor| self.starts[floor].0), *end))
    }

    pub(crate) fn drop_before(&mut self, log_start: Offset) {
        if let Some(first_kept) = self.starts.iter().rposition(|(_, start)| *start <= log_start) {
            self.starts.drain(..first_kept);
            self.starts[0].1 = log_start;
        }
    }

    pub(crate) fn drop_from(&mut self, log_end: Offset) {
        self.starts.retain(|(_, start)| *start < log_end);
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.put_u32(self.starts.len() as u32);
        for (epoch, start) in &self.starts {
            out.put_i32(epoch.0);
            out.put_i64(start.0);
        }
    }

    pub(crate) fn decode(input: &mut &[u8]) -> Decoded<Self> {
        let start = |input: &mut &[u8]| {
            Ok((LeaderEpoch(input.try_get_i32()?), Offset(input.try_get_i64()?)))
        };
        Ok(Self { starts: stored::get_list(input, start)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn history(starts: &[(i32, i64)]) -> EpochHistory {
        let mut history = EpochHistory::default();
        for (epoch, offset) in starts {
            history.observe(LeaderEpoch(*epoch), Offset(*offset));
        }
        history
    }

    #[test]
    fn an_epoch_ends_where_the_next_known_one_starts() {
        let history = history(&[(2, 0), (2, 5), (3, 10), (4, 10), (7, 20)]);
        let end_of =
            |epoch| history.end_of(LeaderEpoch(epoch), Offset(25)).map(|(e, o)| (e.0, o.0));
        assert_eq!(end_of(1), Some((1, 0)));
        assert_eq!(end_of(3), Some((2, 10)));
        assert_eq!(end_of(6), Some((4, 20)));
        assert_eq!(end_of(7), Some((7, 25)));
        assert_eq!(end_of(8), None);
    }

    /// A replica is elected, writes nothing, and then gets more of the epoch before from the next
    /// leader. A later start would let it accept a follower's stray records of epoch 1 as its own.
    #[test]
    fn an_epoch_that_goes_on_after_an_empty_one_keeps_its_start() {
        let resumed = history(&[(1, 0), (2, 10), (3, 20), (2, 20), (4, 25)]);
        assert_eq!(resumed, history(&[(1, 0), (2, 10), (4, 25)]));
        assert_eq!(resumed.end_of(LeaderEpoch(1), Offset(30)), Some((LeaderEpoch(1), Offset(10))));
    }

    #[test]
    fn retention_keeps_the_epoch_of_the_first_record() {
        let mut trimmed = history(&[(1, 0), (2, 10), (3, 20)]);
        trimmed.drop_before(Offset(15));
        assert_eq!(trimmed, history(&[(2, 15), (3, 20)]));
    }
}
