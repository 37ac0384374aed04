//! Draws the faults of a run from its seed.

use std::time::Duration;

use fastrand::Rng;

use crate::nodes::NODE_COUNT;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    KillOne,
    KillTwo,
    KillAll,
    Pause,
    TwoWayPartition,
    OneWayPartition,
    FullDisk,
    WipedDisk,
    TruncatedSegment,
    FlippedBit,
}

impl Kind {
    pub const ALL: [Self; 10] = [
        Self::KillOne,
        Self::KillTwo,
        Self::KillAll,
        Self::Pause,
        Self::TwoWayPartition,
        Self::OneWayPartition,
        Self::FullDisk,
        Self::WipedDisk,
        Self::TruncatedSegment,
        Self::FlippedBit,
    ];

    fn loses_data(self) -> bool {
        matches!(self, Self::WipedDisk | Self::TruncatedSegment | Self::FlippedBit)
    }
}

/// What the network drops. Nodes count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    Packets {
        from: usize,
        to: usize,
    },
    /// Only on the connections that `from` opens.
    Calls {
        from: usize,
        to: usize,
    },
    /// To the clients, whose requests still arrive.
    Replies {
        from: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    Truncate,
    FlipBit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Damage {
    pub harm: Harm,
    /// Whether it may hit records that were never synced. A node cannot know that it has lost
    /// those, so the others must be there to take over.
    pub may_hit_tail: bool,
    /// Chooses the segment and the place in it.
    pub seed: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Kill(Vec<usize>),
    Pause(usize),
    Cut(Vec<Cut>),
    FillDisk(usize),
    /// The node is killed for it, and started again at once.
    WipeDisk(usize),
    /// Likewise.
    Damage(usize, Damage),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: Kind,
    pub action: Action,
    /// Until the next fault, or until all are healed.
    pub wait: Duration,
}

/// The faults that pile up on a healthy cluster, before all are healed. `min.insync.replicas` is
/// 2, so at most one of them loses data.
pub type Episode = Vec<Fault>;

/// Each kind opens one of every ten episodes.
pub fn episodes(seed: u64) -> impl Iterator<Item = Episode> {
    let (mut random, mut deck) = (Rng::with_seed(seed), Vec::new());
    std::iter::from_fn(move || {
        if deck.is_empty() {
            deck.extend(Kind::ALL);
            random.shuffle(&mut deck);
        }
        Some(episode(deck.pop()?, &mut random))
    })
}

fn episode(first: Kind, random: &mut Rng) -> Episode {
    let mut kinds = vec![first];
    for _ in 0..random.usize(..3) {
        let has_loss = kinds.iter().any(|kind| kind.loses_data());
        let allowed: Vec<_> =
            Kind::ALL.into_iter().filter(|kind| !(has_loss && kind.loses_data())).collect();
        kinds.extend(random.choice(allowed));
    }
    let is_alone = kinds.len() == 1;
    let fault = |kind| {
        // On either side of the timeouts by which a silent node is given up.
        let wait = if random.u8(..3) == 0 { random.u64(..1000) } else { random.u64(1000..7000) };
        Fault { kind, action: action(kind, is_alone, random), wait: Duration::from_millis(wait) }
    };
    kinds.into_iter().map(fault).collect()
}

fn action(kind: Kind, is_alone: bool, random: &mut Rng) -> Action {
    let mut nodes: [usize; NODE_COUNT] = std::array::from_fn(|node| node);
    random.shuffle(&mut nodes);
    let [one, other, third] = nodes;
    let packets = |from, to| Cut::Packets { from, to };
    let apart = |a, b| vec![packets(a, b), packets(b, a)];
    let isolated = [apart(one, other), apart(one, third)].concat();
    let damage = Damage { harm: Harm::Truncate, may_hit_tail: is_alone, seed: random.u64(..) };
    match kind {
        Kind::KillOne => Action::Kill(vec![one]),
        Kind::KillTwo => Action::Kill(vec![one, other]),
        Kind::KillAll => Action::Kill(nodes.to_vec()),
        Kind::Pause => Action::Pause(one),
        Kind::TwoWayPartition => Action::Cut(match random.u8(..4) {
            0 => apart(one, other),
            1 => isolated,
            2 => [isolated, vec![Cut::Replies { from: one }]].concat(),
            _ => [isolated, apart(other, third)].concat(),
        }),
        Kind::OneWayPartition => Action::Cut(match random.u8(..6) {
            0 => vec![packets(one, other)],
            1 => vec![packets(one, other), packets(one, third)],
            2 => vec![packets(other, one), packets(third, one)],
            3 => [other, third].map(|to| Cut::Calls { from: one, to }).to_vec(),
            4 => [other, third].map(|from| Cut::Calls { from, to: one }).to_vec(),
            _ => vec![Cut::Replies { from: one }],
        }),
        Kind::FullDisk => Action::FillDisk(one),
        Kind::WipedDisk => Action::WipeDisk(one),
        Kind::TruncatedSegment => Action::Damage(one, damage),
        Kind::FlippedBit => Action::Damage(one, Damage { harm: Harm::FlipBit, ..damage }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_gives_the_same_faults_and_every_kind_within_ten_episodes() {
        let first_ten = |seed| episodes(seed).take(10).collect::<Vec<_>>();
        assert_eq!(first_ten(1), first_ten(1));
        assert_ne!(first_ten(1), first_ten(2));
        let mut openers: Vec<_> = first_ten(1).iter().map(|episode| episode[0].kind).collect();
        openers.sort();
        assert_eq!(openers, Kind::ALL);
    }

    #[test]
    fn no_episode_goes_beyond_the_guarantees() {
        for episode in episodes(3).take(2000) {
            let losses = episode.iter().filter(|fault| match fault.action {
                Action::Damage(_, damage) => {
                    assert!(!damage.may_hit_tail || episode.len() == 1, "{episode:?}");
                    true
                }
                ref other => matches!(other, Action::WipeDisk(_)),
            });
            assert!(losses.count() <= 1, "{episode:?}");
        }
    }
}
