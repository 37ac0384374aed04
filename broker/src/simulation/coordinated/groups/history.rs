//! What the members of one group owned and committed, and the rules that it must obey.

use std::collections::BTreeSet;

use corelane_protocol::Str;

use crate::platform::Instant;

/// A span in which a member could rely on owning some partitions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Holding {
    pub(super) member: Str,
    pub(super) partitions: BTreeSet<i32>,
    pub(super) from: Instant,
    pub(super) until: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Unknown,
    Acknowledged(Instant),
    Refused,
}

/// A commit by the partition's owner. Its place in the history is the offset that it commits.
#[derive(Clone, Debug)]
pub(super) struct Commit {
    pub(super) member: Str,
    pub(super) partition: i32,
    pub(super) made_at: Instant,
    pub(super) outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Lookup {
    pub(super) partition: i32,
    pub(super) asked_at: Instant,
    pub(super) offset: i64,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Violation {
    TwoOwners(Box<[Holding; 2]>),
    LostCommit { acknowledged: i64, lookup: Lookup },
    NeverCommitted(Lookup),
}

#[derive(Default)]
pub(super) struct History {
    pub(super) holdings: Vec<Holding>,
    pub(super) commits: Vec<Commit>,
    pub(super) lookups: Vec<Lookup>,
}

impl History {
    pub(super) fn judge(&self) -> Result<(), Violation> {
        for (place, one) in self.holdings.iter().enumerate() {
            let clashes = |other: &&Holding| {
                one.from.max(other.from) < one.until.min(other.until)
                    && !one.partitions.is_disjoint(&other.partitions)
            };
            if let Some(other) = self.holdings[..place].iter().find(clashes) {
                return Err(Violation::TwoOwners(Box::new([other.clone(), one.clone()])));
            }
        }
        self.lookups.iter().try_for_each(|lookup| self.judge_lookup(*lookup))
    }

    fn judge_lookup(&self, lookup: Lookup) -> Result<(), Violation> {
        let found = usize::try_from(lookup.offset).ok().and_then(|place| self.commits.get(place));
        let found =
            found.filter(|it| it.partition == lookup.partition && it.outcome != Outcome::Refused);
        if found.is_none() && lookup.offset != -1 {
            return Err(Violation::NeverCommitted(lookup));
        }
        let is_acknowledged_by = |commit: &Commit, time| matches!(commit.outcome, Outcome::Acknowledged(at) if at <= time);
        for (acknowledged, later) in (0..).zip(&self.commits).skip((lookup.offset + 1) as usize) {
            // Only a member's own commit that was still under way may overtake its later ones.
            let may_be_overtaken = found.is_some_and(|found| {
                found.member == later.member && !is_acknowledged_by(found, later.made_at)
            });
            if later.partition == lookup.partition
                && is_acknowledged_by(later, lookup.asked_at)
                && !may_be_overtaken
            {
                return Err(Violation::LostCommit { acknowledged, lookup });
            }
        }
        Ok(())
    }

    /// Whether `members` members have held fair shares of all partitions from `since` until `now`.
    pub(super) fn is_settled(
        &self,
        members: usize,
        partitions: usize,
        (since, now): (Instant, Instant),
    ) -> bool {
        let steady = self.holdings.iter().filter(|it| it.from <= since && now < it.until);
        let shares: Vec<_> = steady.map(|holding| holding.partitions.len()).collect();
        let fair = partitions / members..=partitions.div_ceil(members);
        shares.len() == members
            && shares.iter().sum::<usize>() == partitions
            && shares.iter().all(|share| fair.contains(share))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time: u64) -> Instant {
        Instant::from_nanos(time)
    }

    fn holdings(spans: &[(&[i32], u64, u64)]) -> History {
        let holding = |&(partitions, from, until): &(&[i32], u64, u64)| Holding {
            member: Str::new(),
            partitions: partitions.iter().copied().collect(),
            from: at(from),
            until: at(until),
        };
        History { holdings: spans.iter().map(holding).collect(), ..History::default() }
    }

    /// Member `a` commits offset 0 at time 1, and `second` has its commit of 1 acknowledged at 4.
    fn look_up(first: Outcome, second: &str, asked_at: u64, offset: i64) -> Result<(), Violation> {
        let commit = |member: &str, made_at, outcome| Commit {
            member: member.into(),
            partition: 0,
            made_at: at(made_at),
            outcome,
        };
        let commits = vec![commit("a", 1, first), commit(second, 3, Outcome::Acknowledged(at(4)))];
        let lookups = vec![Lookup { partition: 0, asked_at: at(asked_at), offset }];
        History { commits, lookups, ..History::default() }.judge()
    }

    #[test]
    fn holdings_may_touch_but_not_overlap() {
        assert_eq!(holdings(&[(&[0, 1], 0, 5), (&[1], 5, 9), (&[2], 0, 9)]).judge(), Ok(()));
        let verdict = holdings(&[(&[0, 1], 0, 6), (&[1], 5, 9)]).judge();
        assert!(matches!(verdict, Err(Violation::TwoOwners(_))));
    }

    #[test]
    fn an_offset_below_one_that_was_acknowledged_before_the_lookup_is_a_loss() {
        let first = Outcome::Acknowledged(at(2));
        assert_eq!((look_up(first, "a", 3, 0), look_up(first, "a", 5, 1)), (Ok(()), Ok(())));
        for offset in [-1, 0] {
            assert!(matches!(look_up(first, "a", 5, offset), Err(Violation::LostCommit { .. })));
        }
    }

    #[test]
    fn a_delayed_commit_may_overwrite_its_own_members_but_not_the_next_owners() {
        assert_eq!(look_up(Outcome::Unknown, "a", 5, 0), Ok(()));
        let verdict = look_up(Outcome::Unknown, "b", 5, 0);
        assert!(matches!(verdict, Err(Violation::LostCommit { acknowledged: 1, .. })));
    }

    #[test]
    fn a_refused_or_invented_offset_is_never_found() {
        for offset in [0, 2] {
            let verdict = look_up(Outcome::Refused, "a", 3, offset);
            assert!(matches!(verdict, Err(Violation::NeverCommitted(_))));
        }
    }

    #[test]
    fn a_group_with_an_unowned_partition_an_unfair_share_or_a_recent_change_has_not_settled() {
        let is_settled = |spans| holdings(spans).is_settled(2, 4, (at(3), at(6)));
        assert!(is_settled(&[(&[0, 1], 0, 9), (&[2, 3], 1, 9)]));
        assert!(!is_settled(&[(&[0, 1], 0, 9), (&[2], 1, 9)]));
        assert!(!is_settled(&[(&[0], 0, 9), (&[1, 2, 3], 1, 9)]));
        assert!(!is_settled(&[(&[0, 1], 0, 9), (&[2, 3], 4, 9)]));
        assert!(!is_settled(&[(&[0, 1], 0, 9), (&[2, 3], 1, 5)]));
    }
}
