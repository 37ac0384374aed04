//! The assignors. Members are known here only by their place in a list.

use std::collections::{BTreeMap, BTreeSet};

use corelane_protocol::TopicId;

use super::{Partitions, member::TopicPartition};

/// With mixed subscriptions, evening one pool out can unbalance another. This many rounds are tried.
const MAX_BALANCING_ROUNDS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Assignor {
    /// Evens out the members' partition counts, and moves as few partitions as that takes.
    Uniform,
    /// Gives each member one run of each topic, so that equal topics are split equally.
    Range,
}

/// Topics that have exactly the same subscribers.
pub(super) struct Pool {
    /// In order, and never empty.
    pub members: Vec<usize>,
    /// With their partition counts.
    pub topics: Vec<(TopicId, i32)>,
}

impl Assignor {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Uniform, Self::Range].into_iter().find(|assignor| assignor.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }

    /// `before` has each member's last target.
    pub(super) fn assign(self, pools: &[Pool], before: &[&Partitions]) -> Vec<Partitions> {
        match self {
            Self::Uniform => uniform(pools, before),
            Self::Range => range(pools, before.len()),
        }
    }
}

fn range(pools: &[Pool], member_count: usize) -> Vec<Partitions> {
    let mut targets = vec![Partitions::default(); member_count];
    for Pool { members, topics } in pools {
        for &(topic, size) in topics {
            let (each, extra) = (size as usize / members.len(), size as usize % members.len());
            let mut partitions = (0..size).map(|index| (topic, index));
            for (place, member) in members.iter().enumerate().take(size as usize) {
                targets[*member]
                    .0
                    .extend(partitions.by_ref().take(each + usize::from(place < extra)));
            }
        }
    }
    targets
}

fn uniform(pools: &[Pool], before: &[&Partitions]) -> Vec<Partitions> {
    let owners = before.iter().enumerate().flat_map(|(m, old)| old.0.iter().map(move |p| (*p, m)));
    let owners: BTreeMap<TopicPartition, usize> = owners.collect();
    let mut loads = vec![0; before.len()];
    let mut shares: Vec<_> =
        pools.iter().map(|pool| Shares::kept(pool, &owners, &mut loads)).collect();
    // Those with the least choice go first.
    shares.sort_by_key(|shares| shares.members.len());
    for _ in 0..MAX_BALANCING_ROUNDS {
        let moves: usize = shares.iter_mut().map(|shares| shares.even_out(&mut loads)).sum();
        if moves == 0 {
            break;
        }
    }
    let mut targets = vec![Partitions::default(); before.len()];
    for Shares { members, held, .. } in shares {
        members.iter().zip(held).for_each(|(member, held)| targets[*member].0.extend(held));
    }
    targets
}

/// Who has what of one pool.
struct Shares<'a> {
    members: &'a [usize],
    /// For each of `members`. What it got last is given away first.
    held: Vec<Vec<TopicPartition>>,
    unowned: Vec<TopicPartition>,
}

impl<'a> Shares<'a> {
    fn kept(pool: &'a Pool, owners: &BTreeMap<TopicPartition, usize>, loads: &mut [usize]) -> Self {
        let (mut held, mut unowned) = (vec![Vec::new(); pool.members.len()], Vec::new());
        for partition in pool.topics.iter().flat_map(|&(id, size)| (0..size).map(move |i| (id, i)))
        {
            match owners.get(&partition).and_then(|owner| pool.members.binary_search(owner).ok()) {
                Some(place) => {
                    held[place].push(partition);
                    loads[pool.members[place]] += 1;
                }
                None => unowned.push(partition),
            }
        }
        unowned.reverse();
        Self { members: &pool.members, held, unowned }
    }

    /// Gives the least loaded member what nobody has, and then what the most loaded has, for as long
    /// as they differ by more than one. Returns how many partitions moved.
    fn even_out(&mut self, loads: &mut [usize]) -> usize {
        let mut by_load: BTreeSet<(usize, usize)> = self
            .members
            .iter()
            .enumerate()
            .map(|(place, member)| (loads[*member], place))
            .collect();
        let mut moves = 0;
        while let Some(&(least, taker)) = by_load.first() {
            let mut change_load = |by_load: &mut BTreeSet<_>, place: usize, change: isize| {
                let load = &mut loads[self.members[place]];
                by_load.remove(&(*load, place));
                *load = load.wrapping_add_signed(change);
                by_load.insert((*load, place));
            };
            let partition = self.unowned.pop().or_else(|| {
                let mut heavy = by_load.iter().rev().take_while(|(load, _)| *load > least + 1);
                let &(_, giver) = heavy.find(|(_, place)| !self.held[*place].is_empty())?;
                change_load(&mut by_load, giver, -1);
                self.held[giver].pop()
            });
            let Some(partition) = partition else { break };
            self.held[taker].push(partition);
            change_load(&mut by_load, taker, 1);
            moves += 1;
        }
        moves
    }
}

#[cfg(test)]
mod tests {
    use corelane_protocol::Uuid;

    use super::*;

    fn pool(members: impl IntoIterator<Item = usize>, topics: &[(u8, i32)]) -> Pool {
        let topics = topics.iter().map(|(id, size)| (Uuid([*id; 16]), *size)).collect();
        Pool { members: members.into_iter().collect(), topics }
    }

    fn sizes(targets: &[Partitions]) -> Vec<usize> {
        targets.iter().map(|target| target.0.len()).collect()
    }

    #[test]
    fn range_splits_equal_topics_equally() {
        let targets = range(&[pool(0..3, &[(1, 4), (2, 4)])], 3);

        let indexes: Vec<Vec<_>> =
            targets.iter().map(|t| t.0.iter().map(|p| p.1).collect()).collect();
        assert_eq!(indexes, [vec![0, 1, 0, 1], vec![2, 2], vec![3, 3]]);
    }

    #[test]
    fn with_uniform_a_newcomer_gets_its_share_and_nothing_else_moves() {
        let mut targets: Vec<Partitions> = Vec::new();
        for count in 1..40 {
            targets.push(Partitions::default());
            let before: Vec<_> = targets.iter().collect();

            let after = uniform(&[pool(0..count, &[(1, 17), (2, 64), (3, 1)])], &before);

            assert!(sizes(&after).iter().all(|size| (82 / count..=82 / count + 1).contains(size)));
            assert_eq!(
                after.iter().flat_map(|target| &target.0).collect::<BTreeSet<_>>().len(),
                82
            );
            assert_eq!(sizes(&after).iter().sum::<usize>(), 82);
            assert!((0..count - 1).all(|member| after[member].0.is_subset(&before[member].0)));
            targets = after;
        }
    }

    #[test]
    fn uniform_evens_out_mixed_subscriptions_within_what_each_member_reads() {
        let pools = [pool(0..3, &[(1, 6)]), pool([2], &[(2, 3)])];
        let all_on_the_last =
            uniform(&[pool([2], &[(1, 6), (2, 3)])], &[&Partitions::default(); 3]);

        let targets = uniform(&pools, &all_on_the_last.iter().collect::<Vec<_>>());

        assert_eq!(sizes(&targets), [3, 3, 3]);
        assert!(targets[2].0.iter().all(|(topic, _)| *topic == Uuid([2; 16])));
    }
}
