//! How fast replicas that are not in sync may be fed.
//!
//! Leaders push, so they enforce the followers' limits too: a follower's rate is split evenly
//! among the leaders that have throttled replicas to send it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use corelane_protocol::BrokerId;
use corelane_quorum::{Image, settings::Owner};

use crate::{
    config::{FOLLOWER_RATE, LEADER_RATE, ReplicaSet},
    platform::Instant,
    rate::{PaidUntil, cost},
};

/// What a late timer may make up for, and what is sent in one piece.
const BURST: Duration = Duration::from_millis(100);

/// A byte rate that all cores of this node share. Only catching up touches it.
#[derive(Debug)]
pub(crate) struct Pace {
    bytes_per_second: u64,
    paid_until: PaidUntil,
}

impl Pace {
    /// A new rate starts without the debts of the old one.
    fn keep_or_start(old: Option<&Arc<Self>>, bytes_per_second: u64) -> Arc<Self> {
        let kept = old.filter(|old| old.bytes_per_second == bytes_per_second).cloned();
        kept.unwrap_or_else(|| {
            Arc::new(Self { bytes_per_second, paid_until: PaidUntil::default() })
        })
    }

    pub(super) fn free_at(&self) -> Instant {
        match self.bytes_per_second {
            0 => Instant::MAX,
            _ => self.paid_until.get(),
        }
    }

    pub(super) fn piece_bytes(&self) -> usize {
        (self.bytes_per_second as f64 * BURST.as_secs_f64()) as usize
    }

    pub(super) fn charge(&self, bytes: usize, now: Instant) {
        self.paid_until.charge(now - BURST, cost(bytes as f64, self.bytes_per_second as f64));
    }
}

/// The limits on what this node sends.
#[derive(Clone, Debug, Default)]
pub(crate) struct Throttles {
    as_leader: Option<Arc<Pace>>,
    /// This node's share of each follower's rate.
    to_followers: BTreeMap<BrokerId, Arc<Pace>>,
}

impl Throttles {
    pub(crate) fn after(&self, image: &Image, me: BrokerId) -> Self {
        let limited: Vec<_> = (image.brokers())
            .filter_map(|broker| Some((broker.id, rate_of(image, broker.id, FOLLOWER_RATE)?)))
            .collect();
        let feeds = if limited.is_empty() { BTreeSet::new() } else { throttled_feeds(image) };
        let to_followers = limited.into_iter().map(|(id, rate)| {
            let others = feeds.iter().filter(|(leader, to)| *to == id && *leader != me).count();
            (id, Pace::keep_or_start(self.to_followers.get(&id), rate.div_ceil(others as u64 + 1)))
        });
        Self {
            as_leader: rate_of(image, me, LEADER_RATE)
                .map(|rate| Pace::keep_or_start(self.as_leader.as_ref(), rate)),
            to_followers: to_followers.collect(),
        }
    }

    /// The limits on feeding `follower`, given which of the topic's lists name the two replicas.
    pub(crate) fn paces(&self, follower: BrokerId, listed: Listed) -> Vec<Arc<Pace>> {
        let own = self.as_leader.as_ref().filter(|_| listed.leader);
        let followers = self.to_followers.get(&follower).filter(|_| listed.follower);
        own.into_iter().chain(followers).cloned().collect()
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Listed {
    pub leader: bool,
    pub follower: bool,
}

fn rate_of(image: &Image, broker: BrokerId, key: &str) -> Option<u64> {
    let set_for = |owner| image.settings(&owner)?.get(key)?.trim().parse().ok();
    set_for(Owner::Broker(broker)).or_else(|| set_for(Owner::AllBrokers))
}

/// Each leader with each throttled follower that it has to bring in sync.
fn throttled_feeds(image: &Image) -> BTreeSet<(BrokerId, BrokerId)> {
    let mut feeds = BTreeSet::new();
    for topic in image.topics() {
        let Some(listed) = ReplicaSet::followers_in(&topic.configs) else { continue };
        for (index, state) in (0..).zip(&topic.partitions) {
            let behind = (state.replicas.iter())
                .filter(|id| !state.isr.contains(id) && listed.contains(index, **id));
            feeds.extend(behind.filter_map(|follower| Some((state.leader?, *follower))));
        }
    }
    feeds
}

#[cfg(test)]
mod tests {
    use corelane_protocol::Uuid;
    use corelane_quorum::{PartitionState, Record, record};

    use super::*;

    const BOTH: Listed = Listed { leader: true, follower: true };

    #[test]
    fn senders_that_wait_their_turn_keep_to_the_rate_even_after_a_long_pause() {
        let pace = Pace::keep_or_start(None, 1000);
        let start = Instant::ZERO + Duration::from_secs(3600);
        let (mut now, mut sent) = (start, 0);
        while now < start + Duration::from_secs(10) {
            pace.charge(pace.piece_bytes(), now);
            sent += pace.piece_bytes();
            now = now.max(pace.free_at());
        }
        assert_eq!(sent, 10_100);
        assert_eq!(Pace::keep_or_start(Some(&pace), 1000).free_at(), now);
        assert_eq!(Pace::keep_or_start(Some(&pace), 1001).free_at(), Instant::ZERO);
        assert_eq!(Pace::keep_or_start(Some(&pace), 0).free_at(), Instant::MAX);
    }

    #[test]
    fn a_followers_rate_is_split_among_the_leaders_that_feed_it() {
        let topic = Uuid([1; 16]);
        let settings = |owner, key: &str, value: &str| {
            Record::Settings(record::Settings {
                owner,
                configs: [(key.into(), value.into())].into(),
            })
        };
        let follower = record::Broker {
            id: BrokerId(9),
            epoch: 1,
            incarnation: topic,
            endpoints: Vec::new(),
            rack: None,
            directories: Vec::new(),
            fenced: false,
            shutting_down: false,
        };
        let listed = ("follower.replication.throttled.replicas".into(), "0:9,1:9,2:9".into());
        let mut records = vec![
            Record::Broker(follower),
            Record::TopicCreated(record::TopicCreated { id: topic, name: "t".into() }),
            Record::TopicConfigs(record::TopicConfigs { id: topic, configs: [listed].into() }),
            settings(Owner::Broker(BrokerId(9)), FOLLOWER_RATE, "600"),
            settings(Owner::AllBrokers, LEADER_RATE, "5000"),
        ];
        // Broker 3's follower is in sync, and broker 4's is not listed.
        let isrs: [&[i32]; 4] = [&[1], &[2], &[3, 9], &[4]];
        records.extend((0..).zip(isrs).map(|(index, isr)| {
            let isr: Vec<_> = isr.iter().copied().map(BrokerId).collect();
            let state = PartitionState::new(vec![isr[0], BrokerId(9)], isr);
            Record::Partition(record::Partition { topic, index, state })
        }));
        let image = Image::empty(topic).after(1, records).unwrap();

        let throttles = Throttles::default().after(&image, BrokerId(1));

        let rates = |follower, listed| -> Vec<_> {
            let paces = throttles.paces(BrokerId(follower), listed);
            paces.iter().map(|pace| pace.bytes_per_second).collect()
        };
        assert_eq!(rates(9, BOTH), [5000, 300]);
        assert_eq!(rates(9, Listed { leader: false, ..BOTH }), [300]);
        assert_eq!(rates(8, BOTH), [5000]);
        assert!(rates(9, Listed::default()).is_empty());
    }
}
