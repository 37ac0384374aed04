use std::collections::BTreeSet;

use corelane_protocol::{
    BrokerId, ErrorCode, Uuid,
    messages::{
        add_raft_voter::*, describe_cluster::*, remove_raft_voter::*, unregister_broker::*,
    },
};
use corelane_quorum::{MemberId, log_file};

use super::cluster::*;
use crate::{
    config::Address,
    node::format::{FirstVoters, format},
};

const LOG: &str = "/data/corelane-metadata/raft.log";
const SERVERS: &str = "controller.quorum.bootstrap.servers=n1:9093,n2:9093,n3:9093";
const CLUSTER: Uuid = Uuid([7; 16]);

fn format_node(cluster: &Cluster, node: i32, id: Uuid, voters: FirstVoters) -> Result<(), String> {
    let config = cluster.config(node, COMBINED);
    let formatted = cluster.host(node).start(async move |io| {
        format(&io, &config, id, voters, &[]).await.map_err(|error| error.to_string())
    });
    cluster.sim.run(formatted).unwrap()
}

#[test]
fn a_cluster_takes_the_id_that_one_node_was_formatted_with() {
    let cluster = Cluster::new(1, THREE_VOTERS);
    let format = |id| format_node(&cluster, 2, id, FirstVoters::NotYetKnown);
    assert_eq!(format(CLUSTER), Ok(()));
    assert!(format(CLUSTER).unwrap_err().contains("--ignore-formatted"));
    assert!(format(Uuid([8; 16])).unwrap_err().contains(&CLUSTER.to_string()));

    (1..=3).for_each(|node| drop(cluster.start(node, COMBINED)));

    let metadata = cluster.sim.run(cluster.until(async || cluster.metadata(3).await));
    assert_eq!(metadata.cluster_id.unwrap(), CLUSTER.to_string());
}

#[test]
fn initial_controllers_need_only_a_majority_and_outlive_a_wiped_bootstrap_server() {
    let cluster = Cluster::new(1, "controller.quorum.bootstrap.servers=n1:9093");
    for node in 2..=3 {
        let listed = (1..=3).map(|id| {
            let member = MemberId { node: BrokerId(id), directory: Uuid([id as u8; 16]) };
            (member, Address { host: format!("n{id}"), port: CONTROLLERS })
        });
        assert_eq!(
            format_node(&cluster, node, CLUSTER, FirstVoters::Listed(listed.collect())),
            Ok(())
        );
        cluster.start(node, COMBINED);
    }
    cluster.sim.run(async {
        cluster.until_brokers(2, &[2, 3]).await;

        cluster.start(1, COMBINED);
        cluster.until_brokers(1, &[1]).await;
        cluster.sim.sleep(SESSION).await;

        assert_eq!(cluster.create(2, "t", 1, 2).await, Some(ErrorCode::NONE));
    });
}

#[test]
fn a_cluster_is_founded_only_once_every_configured_voter_answers() {
    for (seed, quorum) in (0..12).zip([THREE_VOTERS, SERVERS].into_iter().cycle()) {
        let (cluster, late) = (Cluster::new(seed, quorum), seed as i32 % 3 + 1);
        others(late).into_iter().for_each(|node| drop(cluster.start(node, COMBINED)));
        cluster.sim.run(async {
            cluster.sim.sleep(SESSION * 2).await;
            assert!(others(late).iter().all(|node| !cluster.host(*node).disk().exists(LOG)));

            cluster.start(late, COMBINED);

            let mut ids = BTreeSet::new();
            for node in 1..=3 {
                cluster.until_brokers(node, &[1, 2, 3]).await;
                ids.insert(cluster.metadata(node).await.unwrap().cluster_id.unwrap());
            }
            assert_eq!((ids.len(), cluster.voters(late).await.len()), (1, 3));
        });
    }
}

#[test]
fn a_wiped_voter_founds_nothing_has_no_vote_and_replaces_its_old_self() {
    for seed in 0..9 {
        let (cluster, wiped) = (Cluster::of_three(seed, ""), seed as i32 % 3 + 1);
        let [stays, stops] = others(wiped);
        cluster.sim.run(async {
            let before = cluster.voters(stays).await;
            cluster.host(wiped).kill();
            cluster.host(wiped).disk().wipe();
            cluster.host(stops).kill();
            cluster.restart(wiped);
            cluster.sim.sleep(SESSION * 2).await;
            assert_eq!(cluster.create(stays, "without-majority", 1, 1).await, None);

            cluster.restart(stops);
            let is_renewed = |now: Vec<_>| now.len() == 3 && now != before;
            cluster.until(async || is_renewed(cluster.voters(stays).await).then_some(())).await;
            cluster.until_in_sync(wiped, 3).await;
            cluster.host(stops).kill();

            assert_eq!(cluster.create(wiped, "with-its-vote", 1, 1).await, Some(ErrorCode::NONE));
        });
    }
}

#[test]
fn a_voter_and_an_observer_that_fell_behind_a_snapshot_catch_up() {
    let cluster = Cluster::of_three(1, "metadata.log.max.record.bytes.between.snapshots=2000");
    cluster.start(4, BROKER);
    cluster.sim.run(async {
        cluster.until_brokers(4, &[1, 2, 3, 4]).await;
        let snapshot_index = |node| {
            log_file::recover(&cluster.host(node).disk().read(LOG)).unwrap().stored.snapshot.index
        };
        let last_seen = cluster.quorum(1, CLIENTS).await.high_watermark as u64;
        (3..=4).for_each(|node| cluster.host(node).kill());
        for topic in 0..30 {
            assert_eq!(cluster.create(1, &topic.to_string(), 1, 1).await, Some(ErrorCode::NONE));
        }
        assert!(snapshot_index(1) > last_seen + 10);

        for node in 3..=4 {
            cluster.restart(node);
            let listed = cluster.until(async || cluster.metadata(node).await).await;
            assert_eq!(listed.topics.len(), 31);
        }
    });
}

#[test]
fn a_standalone_controller_grows_to_three_voters_and_then_leaves_them() {
    for seed in 0..6 {
        let cluster = Cluster::new(seed, SERVERS);
        let id = CLUSTER;
        assert_eq!(format_node(&cluster, 1, id, FirstVoters::ThisNode), Ok(()));
        (1..=3).for_each(|node| drop(cluster.start(node, COMBINED)));
        cluster.sim.run(async {
            cluster.until_brokers(2, &[1, 2, 3]).await;
            let quorum = cluster.quorum(2, CLIENTS).await;
            assert_eq!((quorum.current_voters.len(), quorum.observers.len()), (1, 2));
            let add = async |voter_id, voter_directory_id| {
                let host = format!("n{voter_id}").into();
                let request = AddRaftVoterRequest {
                    cluster_id: Some(id.to_string().into()),
                    voter_id,
                    voter_directory_id,
                    listeners: vec![Listener {
                        name: "CONTROLLER".into(),
                        host,
                        port: CONTROLLERS,
                    }],
                    ..Default::default()
                };
                cluster.ask(3, CLIENTS, &request).await.unwrap().error_code
            };
            let voter_directory_id = quorum.current_voters[0].replica_directory_id;
            let remove =
                RemoveRaftVoterRequest { cluster_id: None, voter_id: 1, voter_directory_id };
            let remove = async || cluster.ask(2, CONTROLLERS, &remove).await.unwrap().error_code;

            assert_eq!(remove().await, ErrorCode::VOTER_NOT_FOUND);
            assert_eq!(add(9, id).await, ErrorCode::REQUEST_TIMED_OUT);
            for observer in &quorum.observers {
                let (node, directory) = (observer.replica_id, observer.replica_directory_id);
                assert_eq!(add(node, directory).await, ErrorCode::NONE);
                assert_eq!(add(node, directory).await, ErrorCode::DUPLICATE_VOTER);
            }
            assert_eq!(remove().await, ErrorCode::NONE);
            assert_eq!(remove().await, ErrorCode::VOTER_NOT_FOUND);

            assert_eq!(cluster.create(1, "as-an-observer", 1, 1).await, Some(ErrorCode::NONE));
            cluster.host(1).kill();
            assert_eq!(cluster.create(2, "without-it", 1, 1).await, Some(ErrorCode::NONE));
            let describe = DescribeClusterRequest { endpoint_type: 2, ..Default::default() };
            let described = cluster.ask(3, CONTROLLERS, &describe).await.unwrap();
            assert!(described.brokers.iter().map(|voter| &*voter.host).eq(["n2", "n3"]));
            assert_eq!(described.cluster_id, id.to_string());
        });
    }
}

#[test]
fn a_second_node_with_a_live_nodes_id_is_turned_away() {
    let cluster = Cluster::of_three(1, "");
    cluster.start(4, BROKER);
    cluster.sim.run(async {
        cluster.until_brokers(1, &[1, 2, 3, 4]).await;
        let before = (cluster.voters(1).await, cluster.metadata(1).await);

        for (id, role) in [(1, COMBINED), (2, COMBINED), (3, CONTROLLER), (4, BROKER)] {
            let ending = cluster.start(10 + id, &format!("{role}\nnode.id={id}"));
            let error = ending.await.unwrap().unwrap_err();
            assert!(error.contains(&format!("another node with node.id={id}")), "{error}");
        }

        assert_eq!((cluster.voters(1).await, cluster.metadata(1).await), before);
    });
}

#[test]
fn a_node_with_another_clusters_data_is_turned_away() {
    let cluster = Cluster::of_three(1, "");
    cluster.sim.run(async {
        cluster.start(4, &format!("{COMBINED}\ncontroller.quorum.voters=4@n4:9093"));
        cluster.until_brokers(4, &[4]).await;
        cluster.host(4).kill();

        let error = cluster.start(4, BROKER).await.unwrap().unwrap_err();

        assert!(
            error.contains("belongs to cluster") && error.contains("empty log.dirs"),
            "{error}"
        );
        cluster.until_brokers(1, &[1, 2, 3]).await;
    });
}

#[test]
fn an_unregistered_broker_is_forgotten_unless_it_still_runs() {
    let cluster = Cluster::of_three(1, "");
    cluster.sim.run(async {
        let unregister = async |broker_id| {
            cluster
                .ask(1, CLIENTS, &UnregisterBrokerRequest { broker_id })
                .await
                .unwrap()
                .error_code
        };

        assert_eq!(unregister(2).await, ErrorCode::NONE);
        cluster.until_in_sync(1, 3).await;
        cluster.host(2).kill();
        assert_eq!(unregister(2).await, ErrorCode::NONE);

        assert_eq!(unregister(2).await, ErrorCode::BROKER_ID_NOT_REGISTERED);
    });
}
