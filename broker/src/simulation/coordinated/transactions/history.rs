//! What producers wrote in transactions and what readers saw, and the rules that it must obey.

use std::{collections::BTreeSet, ops::Range};

use crate::platform::Instant;

/// Names a record: its transaction's place in the history, and its own in the transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Write {
    pub(super) transaction: usize,
    pub(super) serial: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    /// No commit was sent while the producer had the right to.
    Doomed,
    InDoubt,
    Committed(Instant),
}

/// A transaction writes at least one record. The offset that it commits is its place in the history.
#[derive(Clone, Debug)]
pub(super) struct Transaction {
    /// The partition of each record.
    pub(super) writes: Vec<usize>,
    pub(super) offset_of_group: Option<usize>,
    pub(super) fate: Fate,
}

/// What `read_committed` gave for a range of offsets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Scan {
    pub(super) partition: usize,
    pub(super) offsets: Range<i64>,
    pub(super) found: Vec<(i64, Write)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Lookup {
    pub(super) group: usize,
    pub(super) asked_at: Instant,
    pub(super) offset: i64,
}

/// All that is visible once no transaction is open.
#[derive(Clone, Debug, Default)]
pub(super) struct Outcome {
    pub(super) partitions: Vec<Vec<(i64, Write)>>,
    pub(super) group_offsets: Vec<i64>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Violation {
    NeverSent(Write),
    Duplicated(Write),
    AbortedButVisible {
        transaction: usize,
    },
    CommittedButLost {
        transaction: usize,
    },
    Torn {
        transaction: usize,
    },
    /// A reader saw a record that turned out aborted, or missed one that turned out committed.
    ReadDiffers(Scan),
    UncommittedOffset(Lookup),
    LostOffset {
        committed: usize,
        lookup: Lookup,
    },
}

#[derive(Default)]
pub(super) struct History {
    pub(super) transactions: Vec<Transaction>,
    pub(super) scans: Vec<Scan>,
    pub(super) lookups: Vec<Lookup>,
}

impl History {
    pub(super) fn judge(&self, outcome: &Outcome) -> Result<(), Violation> {
        let committed = self.committed_in(outcome)?;
        for scan in &self.scans {
            let due = outcome.partitions[scan.partition].iter();
            if !due.filter(|(offset, _)| scan.offsets.contains(offset)).eq(&scan.found) {
                return Err(Violation::ReadDiffers(scan.clone()));
            }
        }
        let last = outcome.group_offsets.iter().enumerate();
        let last = last.map(|(group, &offset)| Lookup { group, asked_at: Instant::MAX, offset });
        let mut lookups = self.lookups.iter().copied().chain(last);
        lookups.try_for_each(|lookup| self.judge_lookup(lookup, &committed))
    }

    fn committed_in(&self, outcome: &Outcome) -> Result<BTreeSet<usize>, Violation> {
        let mut visible = BTreeSet::new();
        for (partition, records) in outcome.partitions.iter().enumerate() {
            for &(_, write) in records {
                let transaction = self.transactions.get(write.transaction);
                if transaction.and_then(|it| it.writes.get(write.serial)) != Some(&partition) {
                    return Err(Violation::NeverSent(write));
                } else if !visible.insert(write) {
                    return Err(Violation::Duplicated(write));
                }
            }
        }
        let mut committed = BTreeSet::new();
        for (transaction, Transaction { writes, fate, .. }) in self.transactions.iter().enumerate()
        {
            let is_visible =
                |serial: &usize| visible.contains(&Write { transaction, serial: *serial });
            match ((0..writes.len()).filter(is_visible).count(), fate) {
                (0, Fate::Committed(_)) => return Err(Violation::CommittedButLost { transaction }),
                (0, _) => {}
                (_, Fate::Doomed) => return Err(Violation::AbortedButVisible { transaction }),
                (count, _) if count < writes.len() => return Err(Violation::Torn { transaction }),
                _ => _ = committed.insert(transaction),
            }
        }
        Ok(committed)
    }

    fn judge_lookup(&self, lookup: Lookup, committed: &BTreeSet<usize>) -> Result<(), Violation> {
        let is_of_group =
            |place: &usize| self.transactions[*place].offset_of_group == Some(lookup.group);
        let mut offsets = committed.iter().copied().filter(is_of_group);
        if lookup.offset != -1 && !offsets.clone().any(|place| place as i64 == lookup.offset) {
            return Err(Violation::UncommittedOffset(lookup));
        }
        let was_due = |place: &usize| match self.transactions[*place].fate {
            Fate::Committed(at) => at <= lookup.asked_at,
            _ => lookup.asked_at == Instant::MAX,
        };
        match offsets.rfind(was_due).filter(|&place| place as i64 > lookup.offset) {
            Some(committed) => Err(Violation::LostOffset { committed, lookup }),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Violation::*, *};

    const COMMITTED: Fate = Fate::Committed(Instant::from_nanos(5));

    fn write(serial: usize) -> Write {
        Write { transaction: 0, serial }
    }

    /// One transaction with a record in each of two partitions, and an offset.
    fn history(fate: Fate) -> History {
        let transaction = Transaction { writes: vec![0, 1], offset_of_group: Some(0), fate };
        History { transactions: vec![transaction], ..History::default() }
    }

    fn outcome(serials: [&[usize]; 2], offset: i64) -> Outcome {
        let records = |serials: &[usize]| (0..).zip(serials.iter().map(|it| write(*it))).collect();
        Outcome { partitions: serials.map(records).into(), group_offsets: vec![offset] }
    }

    fn all() -> Outcome {
        outcome([&[0], &[1]], 0)
    }

    fn nothing() -> Outcome {
        outcome([&[], &[]], -1)
    }

    #[test]
    fn only_a_transaction_in_doubt_may_go_either_way() {
        let verdicts = |fate| [all(), nothing()].map(|outcome| history(fate).judge(&outcome));
        assert_eq!(verdicts(Fate::InDoubt), [Ok(()), Ok(())]);
        assert_eq!(verdicts(COMMITTED), [Ok(()), Err(CommittedButLost { transaction: 0 })]);
        assert_eq!(verdicts(Fate::Doomed), [Err(AbortedButVisible { transaction: 0 }), Ok(())]);
    }

    #[test]
    fn records_and_offsets_stand_or_fall_together() {
        let judge = |serials, offset| history(Fate::InDoubt).judge(&outcome(serials, offset));
        assert_eq!(judge([&[0], &[]], 0), Err(Torn { transaction: 0 }));
        assert!(matches!(judge([&[0], &[1]], -1), Err(LostOffset { .. })));
        assert!(matches!(judge([&[], &[]], 0), Err(UncommittedOffset(_))));
    }

    #[test]
    fn a_record_appears_once_and_where_it_was_sent() {
        let judge = |serials| history(COMMITTED).judge(&outcome(serials, 0));
        assert_eq!(judge([&[0, 0], &[1]]), Err(Duplicated(write(0))));
        assert_eq!(judge([&[1], &[0]]), Err(NeverSent(write(1))));
    }

    #[test]
    fn a_reader_neither_sees_an_aborted_record_nor_passes_a_committed_one() {
        for (found, outcome) in [(vec![(0, write(0))], nothing()), (Vec::new(), all())] {
            let scan = Scan { partition: 0, offsets: 0..2, found };
            let history = History { scans: vec![scan.clone()], ..history(Fate::InDoubt) };
            assert_eq!(history.judge(&outcome), Err(ReadDiffers(scan)));
        }
    }

    #[test]
    fn an_offset_is_due_from_the_moment_its_commit_is_acknowledged() {
        let judge = |time| {
            let lookup = Lookup { group: 0, asked_at: Instant::from_nanos(time), offset: -1 };
            History { lookups: vec![lookup], ..history(COMMITTED) }.judge(&all())
        };
        assert_eq!(judge(4), Ok(()));
        assert!(matches!(judge(6), Err(LostOffset { committed: 0, .. })));
    }
}
