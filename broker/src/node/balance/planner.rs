//! Decides which partitions should change cores. No I/O, no clock: time is counted in rounds.

use std::collections::{BTreeMap, VecDeque};

use corelane_storage::PartitionId;

use crate::shard::{CoreId, Move};

/// Two cores must be uneven for this many rounds in a row, so that a burst moves nothing.
const ROUNDS_TO_CONFIRM: usize = 3;
/// A partition that was picked is left alone for this long, so that a wrong guess cannot swing.
const ROUNDS_OF_REST: u64 = 15;
/// A partition that costs more of the gap than this would only make its new core the busy one.
const LARGEST_PART_OF_GAP: f64 = 0.75;
/// Moves that together shift less than this part of the least gap are not worth their pause.
const LEAST_GAIN: f64 = 0.05;
pub(super) const MAX_MOVES: usize = 32;

/// What one core's partitions did during the latest round, in any one unit.
#[derive(Clone, Debug, Default)]
pub(super) struct Weights {
    pub total: u64,
    /// The heaviest of those that can move.
    pub heaviest: Vec<(PartitionId, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Next {
    Wait,
    /// Start weighing the partitions, since the next round may need their weights.
    Weigh,
    Plan,
}

#[derive(Default)]
pub(super) struct Planner {
    round: u64,
    /// Each core's busy share in the latest rounds, for as far back as they were uneven.
    uneven: VecDeque<Vec<f64>>,
    picked_in_round: BTreeMap<PartitionId, u64>,
}

impl Planner {
    /// Takes the share of the round for which each core was busy.
    pub fn observe(&mut self, busy: Vec<f64>, least_gap: f64) -> Next {
        self.round += 1;
        self.picked_in_round.retain(|_, picked| *picked + ROUNDS_OF_REST > self.round);
        let shares = busy.iter().copied();
        if shares.clone().fold(0.0, f64::max) - shares.fold(f64::MAX, f64::min) <= least_gap {
            self.uneven.clear();
            return Next::Wait;
        }
        self.uneven.push_back(busy);
        if self.uneven.len() > ROUNDS_TO_CONFIRM {
            self.uneven.pop_front();
        }
        match ROUNDS_TO_CONFIRM - self.uneven.len() {
            0 => Next::Plan,
            1 => Next::Weigh,
            _ => Next::Wait,
        }
    }

    /// Call it after `Next::Plan`. `allowed` gives the cores that a partition may live on.
    pub fn plan(
        &mut self,
        weights: &[Weights],
        least_gap: f64,
        allowed: impl Fn(PartitionId) -> Vec<CoreId>,
    ) -> Vec<Move> {
        // What the rounds so far have shown is used up, whatever comes of it.
        let rounds = std::mem::take(&mut self.uneven);
        let Some(mut busy) = rounds.back().cloned() else { return Vec::new() };
        let (mut moves, mut shifted) = (Vec::new(), 0.0);
        for (cost, partition, from) in costs(&busy, weights) {
            if self.picked_in_round.contains_key(&partition) {
                continue;
            }
            let is_always_cooler =
                |to: &CoreId| rounds.iter().all(|busy| busy[from.0] - busy[to.0] > least_gap);
            let cooler = allowed(partition).into_iter().filter(is_always_cooler);
            let Some(to) = cooler.min_by(|a, b| busy[a.0].total_cmp(&busy[b.0])) else { continue };
            // It stops well below the gap that starts it.
            let gap = busy[from.0] - busy[to.0];
            if gap > least_gap / 2.0 && cost <= gap * LARGEST_PART_OF_GAP {
                (busy[from.0], busy[to.0]) = (busy[from.0] - cost, busy[to.0] + cost);
                shifted += cost;
                moves.push(Move { partition, from, to });
            }
            if moves.len() == MAX_MOVES {
                break;
            }
        }
        if shifted < least_gap * LEAST_GAIN {
            return Vec::new();
        }
        self.picked_in_round.extend(moves.iter().map(|it| (it.partition, self.round)));
        moves
    }
}

/// The share of a core that each partition takes, the dearest first. A core also works for its
/// connections, so a unit of weight costs no more there than it does on the node as a whole.
fn costs(busy: &[f64], weights: &[Weights]) -> Vec<(f64, PartitionId, CoreId)> {
    let total: u64 = weights.iter().map(|core| core.total).sum();
    let usual_price = busy.iter().sum::<f64>() / total as f64;
    let mut costs = Vec::new();
    for (core, (busy, weights)) in busy.iter().zip(weights).enumerate() {
        let price = usual_price.min(busy / weights.total as f64);
        let active = weights.heaviest.iter().filter(|(_, weight)| *weight > 0);
        costs.extend(active.map(|&(id, weight)| (price * weight as f64, id, CoreId(core))));
    }
    costs.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    costs
}

#[cfg(test)]
mod tests {
    use corelane_protocol::Uuid;

    use super::*;

    const GAP: f64 = 0.2;

    /// Partitions, each with its core and the thousandths of a core that it takes.
    struct Node {
        cores: usize,
        partitions: Vec<(usize, u64)>,
        planner: Planner,
    }

    impl Node {
        fn new(cores: usize, partitions: &[(usize, u64)]) -> Self {
            Self { cores, partitions: partitions.to_vec(), planner: Planner::default() }
        }

        fn weights(&self) -> Vec<Weights> {
            let mut weights = vec![Weights::default(); self.cores];
            for (index, &(core, weight)) in (0..).zip(&self.partitions) {
                weights[core].total += weight;
                weights[core].heaviest.push((PartitionId { topic: Uuid([1; 16]), index }, weight));
            }
            weights
        }

        fn totals(&self) -> Vec<u64> {
            self.weights().iter().map(|core| core.total).collect()
        }

        /// Returns how many moves were made.
        fn run(&mut self, rounds: usize, allowed: &[usize]) -> usize {
            let mut count = 0;
            for _ in 0..rounds {
                let busy = self.totals().into_iter().map(|total| total as f64 / 1000.0).collect();
                if self.planner.observe(busy, GAP) == Next::Plan {
                    let allowed = |_| allowed.iter().copied().map(CoreId).collect();
                    for it in self.planner.plan(&self.weights(), GAP, allowed) {
                        self.partitions[it.partition.index as usize].0 = it.to.0;
                        count += 1;
                    }
                }
            }
            count
        }
    }

    #[test]
    fn load_is_evened_out_although_the_counts_were_even() {
        let busy = [(0, 200); 4];
        let mut node = Node::new(2, &[busy, [(1, 0); 4]].concat());

        assert_eq!(node.run(ROUNDS_TO_CONFIRM - 1, &[0, 1]), 0);
        assert_eq!(node.run(100, &[0, 1]), 2);
        assert_eq!(node.totals(), [400, 400]);
    }

    #[test]
    fn bursts_small_gaps_and_one_busy_partition_move_nothing() {
        let mut bursts = Node::new(2, &[(0, 0), (0, 0)]);
        for weight in [400, 0].repeat(10) {
            bursts.partitions = vec![(0, weight); 2];
            assert_eq!(bursts.run(ROUNDS_TO_CONFIRM - 1, &[0, 1]), 0);
        }
        assert_eq!(Node::new(2, &[(0, 50), (0, 50), (0, 50)]).run(100, &[0, 1]), 0);
        assert_eq!(Node::new(2, &[(0, 900), (0, 1)]).run(100, &[0, 1]), 0);
    }

    #[test]
    fn a_partition_goes_only_where_it_is_allowed() {
        let mut node = Node::new(3, &[(0, 300), (0, 300), (0, 300)]);
        node.run(100, &[0, 2]);
        assert_eq!(node.totals(), [600, 0, 300]);
    }

    #[test]
    fn a_partition_that_has_moved_rests_even_if_the_load_turns() {
        let mut node = Node::new(2, &[(0, 400), (0, 400), (1, 0)]);
        assert_eq!(node.run(ROUNDS_TO_CONFIRM, &[0, 1]), 1);
        (node.partitions[1].1, node.partitions[2].1) = (0, 1500);

        assert_eq!(node.run(ROUNDS_OF_REST as usize - 1, &[0, 1]), 0);
        assert_eq!(node.run(100, &[0, 1]), 1);
    }

    #[test]
    fn any_steady_load_settles_and_the_busiest_core_never_gets_busier() {
        for seed in 0..200 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let (cores, most) = (rng.usize(2..6), rng.u64(10..600));
            let partitions: Vec<_> =
                (0..rng.usize(1..40)).map(|_| (rng.usize(..2), rng.u64(..most))).collect();
            let (mut node, all) = (Node::new(cores, &partitions), Vec::from_iter(0..cores));
            for _ in 0..200 {
                let busiest = node.totals().into_iter().max();
                node.run(1, &all);
                assert!(node.totals().into_iter().max() <= busiest, "seed {seed}");
            }
            assert_eq!(node.run(50, &all), 0, "seed {seed}");
        }
    }
}
