//! Nodes that pretend to be later releases, with more format levels than there are yet.

use std::{cell::RefCell, collections::BTreeMap};

use corelane_protocol::BrokerId;
use corelane_quorum::{Levels, log_file};

use super::cluster::*;

const LOG: &str = "/data/corelane-metadata/raft.log";

thread_local! {
    static PRETENDED: RefCell<BTreeMap<BrokerId, Levels>> = RefCell::default();
}

pub(in crate::controller) fn pretended_levels(node: BrokerId) -> Option<Levels> {
    PRETENDED.with_borrow(|all| all.get(&node).copied())
}

impl Cluster {
    fn install(&self, node: i32, oldest: u16, newest: u16) -> Ending {
        self.host(node).kill();
        PRETENDED.with_borrow_mut(|all| all.insert(BrokerId(node), Levels { oldest, newest }));
        self.restart(node)
    }

    fn level_on(&self, node: i32) -> u16 {
        let stored = log_file::recover(&self.host(node).disk().read(LOG)).unwrap().stored;
        stored.format_level().unwrap()
    }
}

#[test]
fn the_level_rises_only_once_every_node_knows_it_and_then_an_older_release_is_refused() {
    let cluster = Cluster::of_three(1, "");
    drop(cluster.start(4, BROKER));
    cluster.sim.run(async {
        cluster.until_brokers(1, &[1, 2, 3, 4]).await;
        cluster.host(4).kill();
        for node in 1..=3 {
            drop(cluster.install(node, 1, 3));
            cluster.until_brokers(node, &[1, 2, 3]).await;
            cluster.until_in_sync(node, 3).await;
            cluster.until(async || cluster.produce(node, 0).await).await;
        }
        cluster.sim.sleep(SESSION * 2).await;
        assert_eq!(cluster.level_on(1), 1, "a broker is away");
        drop(cluster.restart(4));
        cluster.until_brokers(1, &[1, 2, 3, 4]).await;
        assert_eq!(cluster.level_on(1), 1, "a broker is old");

        drop(cluster.install(4, 1, 2));
        cluster.until(async || (1..=4).all(|node| cluster.level_on(node) == 2).then_some(())).await;

        let named = "has format level 2, but this release knows only format level 1";
        let newcomer = cluster.start(5, BROKER).await.unwrap().unwrap_err();
        assert!(newcomer.contains(named), "{newcomer}");
        cluster.host(3).kill();
        let before = cluster.host(3).disk().read(LOG);
        let downgraded = cluster.install(3, 1, 1).await.unwrap().unwrap_err();
        assert!(downgraded.contains(named) && downgraded.contains(LOG), "{downgraded}");
        assert_eq!(cluster.host(3).disk().read(LOG), before);
    });
    PRETENDED.take();
}
