//! Keeps a batch of a producer that the log does not know from overtaking an earlier one.
//!
//! Such a batch need not start at sequence 0, since the log may have forgotten its producer. But the
//! batch before it may also have been refused, or have gone to an earlier leader. Clients retry in
//! order, so it is turned away once, and taken if no earlier one has come by its return.

use std::collections::BTreeMap;

use corelane_protocol::batch::BatchHeader;

const MAX_WAITING: usize = 1000;
/// After this long, a producer is taken to have given its batch up.
const PATIENCE_MS: i64 = 30_000;

pub(super) struct Strangers {
    /// Whether a batch may have been refused here, or sent to another leader.
    is_wary: bool,
    /// For each producer id and epoch, the earliest batch that was turned away.
    waiting: BTreeMap<(i64, i16), Waiting>,
}

struct Waiting {
    sequence: i32,
    since_ms: i64,
}

impl Strangers {
    pub(super) fn new(is_wary: bool) -> Self {
        Self { is_wary, waiting: BTreeMap::new() }
    }

    /// Any batch may have missed its turn, so one that returns proves nothing any more.
    pub(super) fn note_disruption(&mut self) {
        *self = Self::new(true);
    }

    pub(super) fn admit(&mut self, batch: &BatchHeader, now_ms: i64) -> bool {
        self.admit_sequence((batch.producer_id, batch.producer_epoch), batch.base_sequence, now_ms)
    }

    fn admit_sequence(&mut self, producer: (i64, i16), sequence: i32, now_ms: i64) -> bool {
        if !self.is_wary || self.waiting.get(&producer).is_some_and(|it| it.sequence == sequence) {
            self.waiting.remove(&producer);
            return true;
        }
        self.waiting.retain(|_, it| now_ms.abs_diff(it.since_ms) < PATIENCE_MS as u64);
        let is_earliest = match self.waiting.get(&producer) {
            Some(waiting) => precedes(sequence, waiting.sequence),
            None => self.waiting.len() < MAX_WAITING,
        };
        if is_earliest {
            self.waiting.insert(producer, Waiting { sequence, since_ms: now_ms });
        }
        false
    }
}

/// Sequences wrap from `i32::MAX` to 0.
fn precedes(one: i32, other: i32) -> bool {
    other.wrapping_sub(one) & i32::MAX < i32::MAX / 2
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONE: [i32; 0] = [];

    fn admitted(strangers: &mut Strangers, sequences: &[i32], now_ms: i64) -> Vec<i32> {
        let admit = |sequence: &i32| strangers.admit_sequence((1, 0), *sequence, now_ms);
        sequences.iter().copied().filter(admit).collect()
    }

    #[test]
    fn only_the_earliest_batch_is_taken_and_only_on_its_return() {
        for (first, second) in [(100, 105), (i32::MAX - 1, 3)] {
            let strangers = &mut Strangers::new(true);
            assert_eq!(admitted(strangers, &[second, first, second], 0), NONE);
            assert_eq!(admitted(strangers, &[second, first], 0), [first]);
        }
    }

    #[test]
    fn a_batch_is_taken_at_once_until_a_disruption_and_each_one_starts_the_wait_anew() {
        let strangers = &mut Strangers::new(false);
        assert_eq!(admitted(strangers, &[7], 0), [7]);
        for _ in 0..2 {
            strangers.note_disruption();
            assert_eq!(admitted(strangers, &[7], 0), NONE);
        }
        assert_eq!(admitted(strangers, &[7], 0), [7]);
    }

    #[test]
    fn a_batch_that_never_returns_holds_up_neither_its_successor_nor_the_table_for_good() {
        let strangers = &mut Strangers::new(true);
        for id in 1..2 * MAX_WAITING as i64 {
            assert!(!strangers.admit_sequence((id, 0), 5, 0));
        }
        assert_eq!(strangers.waiting.len(), MAX_WAITING);
        assert_eq!(admitted(strangers, &[9, 9], PATIENCE_MS - 1), NONE);
        assert_eq!(admitted(strangers, &[9, 9], PATIENCE_MS), [9]);
        assert!(strangers.waiting.is_empty());
    }
}
