//! `kafka-metadata-quorum` and `kafka-cluster`, through brokers and straight to controllers.

use super::founding::{directory_id, format, voters};
use crate::harness::*;

const QUORUM: &str = "MetadataQuorumCommand";
const CLUSTER: &str = "ClusterTool";

fn through_broker(node: &Node) -> String {
    format!("--bootstrap-server {}", node.address())
}

fn through_controller(node: &Node) -> String {
    format!("--bootstrap-controller {}", node.controller_address())
}

#[track_caller]
fn field<'a>(status: &'a str, name: &str) -> &'a str {
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value.unwrap_or_else(|| panic!("no {name} in:\n{status}")).trim()
}

#[test]
fn kafka_metadata_quorum_describes_voters_and_observers_through_any_node() {
    let mut cluster =
        Cluster::of(&[Roles::Combined, Roles::Combined, Roles::Controller, Roles::Broker]);
    cluster.start().await_quorum("all have caught up", |quorum| {
        let all = quorum.current_voters.iter().chain(&quorum.observers);
        all.filter(|it| it.log_end_offset > 0).count() == 4
    });
    let routes = [1, 2, 4].map(|id| through_broker(&cluster[id]));

    for route in routes.into_iter().chain([1, 2, 3].map(|id| through_controller(&cluster[id]))) {
        let status = tool(QUORUM, &format!("{route} describe --status"));
        assert_eq!(field(&status, "ClusterId"), cluster.client().cluster_id());
        let leader = cluster.active_controller();
        assert_eq!(field(&status, "LeaderId"), leader.to_string());
        for node in cluster.controllers() {
            let endpoint = format!("CONTROLLER://{}", node.controller_address());
            assert_mentions(field(&status, "CurrentVoters"), &[&endpoint]);
        }
        assert_mentions(field(&status, "CurrentObservers"), &["\"id\": 4"]);

        let replication = tool(QUORUM, &format!("{route} describe --replication"));
        let expected = [1, 2, 3, 4].map(|id| match id {
            4 => "4 Observer".to_owned(),
            _ if id == leader => format!("{id} Leader"),
            _ => format!("{id} Follower"),
        });
        assert_eq!(columns(&replication, "NodeId Status"), expected);
        tool(QUORUM, &format!("{route} describe --replication --human-readable"));
    }
}

#[test]
fn kafka_metadata_quorum_grows_a_quorum_and_then_removes_its_founder() {
    let mut cluster = Cluster::with_bootstrap_servers(&[Roles::Combined; 3]);
    format(&cluster[1], "--standalone");
    format(&cluster[2], "--no-initial-controllers");
    format(&cluster[3], "");
    let topic = cluster.start().topic_on(&[2, 3], &[]);
    let quorum = cluster.await_quorum("two nodes observe", |it| it.observers.len() == 2);
    assert_eq!(voters(&quorum), [1]);
    let add = |route: String, node: &Node| {
        let file = node.properties_file();
        start_tool(QUORUM, &format!("{route} --command-config {} add-controller", file.display()))
    };
    let remove = |route: String, id: i32, directory: &str| {
        let voter = format!("--controller-id {id} --controller-directory-id={directory}");
        start_tool(QUORUM, &format!("{route} remove-controller {voter}"))
    };

    assert_mentions(
        &add(through_broker(&cluster[3]), &cluster[2]).output(),
        &["Added controller 2"],
    );
    add(through_controller(&cluster[1]), &cluster[3]).output();
    cluster.await_quorum("three nodes vote", |it| voters(it) == [1, 2, 3]);
    assert_mentions(
        &add(through_broker(&cluster[1]), &cluster[3]).complaint(),
        &["DuplicateVoter"],
    );

    let founder = directory_id(&cluster[1]);
    let wrong_disk = remove(through_broker(&cluster[2]), 2, &founder);
    assert_mentions(&wrong_disk.complaint(), &["VoterNotFound"]);
    remove(through_controller(&cluster[2]), 1, &founder).output();
    cluster.await_quorum("the founder has left", |it| voters(it) == [2, 3] && it.leader_id != 1);
    remove(through_broker(&cluster[2]), 3, &directory_id(&cluster[3])).output();
    cluster.await_quorum("one node votes", |it| voters(it) == [2]);

    cluster[1].kill();
    cluster[3].kill();
    cluster.await_in_sync(&topic);
    cluster.append(&topic, 0, &Batch::of(["decided by node 2 alone"]));
}

#[test]
fn kafka_cluster_shows_the_id_and_the_endpoints_and_unregisters_brokers() {
    let mut cluster = Cluster::of(&[
        Roles::Combined,
        Roles::Combined,
        Roles::Controller,
        Roles::Broker,
        Roles::Broker,
    ]);
    cluster[4].set("broker.rack", "east");
    cluster.start();
    let (broker, controller) = (through_broker(&cluster[2]), through_controller(&cluster[3]));
    for route in [&broker, &controller] {
        let printed = tool(CLUSTER, &format!("cluster-id {route}"));
        assert_eq!(field(&printed, "Cluster ID"), cluster.client().cluster_id());
    }

    let brokers = tool(CLUSTER, &format!("list-endpoints {broker}"));
    let expected = cluster.brokers().map(|node| format!("{} {}", node.id, node.address().port()));
    assert_eq!(columns(&brokers, "ID PORT"), expected.collect::<Vec<_>>());
    assert_eq!(columns(&brokers, "ID RACK")[2], "4 east");
    let controllers = tool(CLUSTER, &format!("list-endpoints {controller}"));
    let expected = [1, 2, 3].map(|id| format!("{id} {}", cluster[id].controller_address().port()));
    assert_eq!(columns(&controllers, "ID PORT"), expected);

    cluster[4].stop();
    cluster[5].kill();
    let await_states = |expected: &[&str]| {
        wait_until(&format!("the brokers are {expected:?}"), || {
            let arguments = format!("list-endpoints {broker} --include-fenced-brokers");
            columns(&tool(CLUSTER, &arguments), "ID STATE") == expected
        });
    };
    await_states(&["1 unfenced", "2 unfenced", "4 fenced", "5 fenced"]);
    for (route, id) in [(&broker, 4), (&controller, 5)] {
        let printed = tool(CLUSTER, &format!("unregister {route} --id {id}"));
        assert_mentions(&printed, &["no longer registered"]);
    }
    await_states(&["1 unfenced", "2 unfenced"]);
    let again = start_tool(CLUSTER, &format!("unregister {broker} --id 4"));
    assert_mentions(&again.complaint(), &["BrokerIdNotRegistered"]);
}
