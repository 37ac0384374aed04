//! How a cluster comes to be, and who may join it.

use std::fs;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use tempfile::TempDir;

use crate::harness::*;

const OTHER_CLUSTER_ID: &str = "YW5vdGhlci1jbHVzdGVyIQ";

fn format_command(node: &Node, flags: &str) -> Command {
    let mut command = match against_kafka() {
        true => java("kafka.tools.StorageTool"),
        false => Command::new(env!("CARGO_BIN_EXE_corelane")),
    };
    command.args(["format", "--config"]).arg(node.properties_file()).args(flags.split_whitespace());
    command
}

#[track_caller]
pub fn format(node: &Node, flags: &str) {
    run(&format_command(node, &format!("--cluster-id {CLUSTER_ID} {flags}")), "");
}

#[track_caller]
fn refused_format(node: &Node, flags: &str) -> String {
    let mut process = Process::spawn(&[], &format_command(node, flags), Stdio::null());
    assert!(process.wait().code().is_some_and(|code| code != 0), "`{flags}` was accepted");
    assert!(!process.stderr().contains("panicked"));
    process.stderr()
}

pub fn directory_id(node: &Node) -> String {
    let stored = fs::read_to_string(node.data_dir().join("meta.properties")).unwrap();
    only(stored.lines().filter_map(|line| line.strip_prefix("directory.id="))).to_owned()
}

pub fn voters(quorum: &Quorum) -> Vec<i32> {
    let mut ids: Vec<_> = quorum.current_voters.iter().map(|voter| voter.replica_id.0).collect();
    ids.sort_unstable();
    ids
}

#[test]
fn unformatted_nodes_agree_on_a_cluster_id_and_keep_it() {
    if against_kafka() {
        return;
    }
    for mut cluster in [Cluster::of_three(), Cluster::with_bootstrap_servers(&[Roles::Combined; 3])]
    {
        let id = cluster.start().client().cluster_id();
        assert_eq!(id.len(), CLUSTER_ID.len());
        cluster.await_quorum("all vote", |quorum| voters(quorum) == [1, 2, 3]);
        for node in 1..=3 {
            cluster[node].stop();
        }
        for node in cluster.start().brokers() {
            assert_eq!(node.client().cluster_id(), id);
        }
    }
}

#[test]
fn format_sets_the_cluster_id_and_leaves_a_formatted_folder_alone() {
    let mut cluster = Cluster::of_three();
    cluster.brokers().for_each(|node| format(node, ""));
    let formatted = snapshot(&cluster[1].data_dir());

    let again = refused_format(&cluster[1], &format!("--cluster-id {CLUSTER_ID}"));
    assert_mentions(&again, &["already formatted", "--ignore-formatted"]);
    format(&cluster[1], "--ignore-formatted");
    let other = format!("--cluster-id {OTHER_CLUSTER_ID} --ignore-formatted");
    assert_mentions(&refused_format(&cluster[1], &other), &[CLUSTER_ID, OTHER_CLUSTER_ID]);

    assert_eq!(snapshot(&cluster[1].data_dir()), formatted);
    assert_eq!(cluster.start().client().cluster_id(), CLUSTER_ID);
}

#[test]
fn format_refuses_bad_flags_and_writes_nothing() {
    if against_kafka() {
        return;
    }
    let cluster = Cluster::with_bootstrap_servers(&[Roles::Combined, Roles::Broker]);
    let stranger = format!("--initial-controllers 5@127.0.0.1:1:{OTHER_CLUSTER_ID}");
    assert_mentions(&refused_format(&cluster[1], ""), &["--cluster-id"]);
    for (node, flags, named) in [
        (1, "--initial-controllers nonsense", "--initial-controllers"),
        (1, &stranger, "--initial-controllers"),
        (1, &format!("--standalone {stranger}"), "--standalone"),
        (2, "--standalone", "--standalone"),
    ] {
        let said = refused_format(&cluster[node], &format!("--cluster-id {CLUSTER_ID} {flags}"));
        assert_mentions(&said, &[named]);
        assert!(!cluster[node].data_dir().join("meta.properties").exists(), "{flags}");
    }
}

#[test]
fn initial_controllers_get_the_given_directory_ids_and_start_with_a_majority() {
    let mut cluster = Cluster::with_bootstrap_servers(&[Roles::Combined; 3]);
    let directory = |node: &Node| format!("Y29yZWxhbmUtZGlzay{}AAA", node.id);
    let voters_given =
        cluster.controllers().map(|it| format!("{}:{}", it.as_voter(), directory(it)));
    let flag = format!("--initial-controllers {}", voters_given.collect::<Vec<_>>().join(","));
    for node in cluster.controllers() {
        format(node, &flag);
        assert_eq!(directory_id(node), directory(node));
    }

    cluster[1].launch();
    cluster[2].start();
    cluster[1].await_serving();

    assert_eq!(voters(&cluster.await_quorum("two of three elect a leader", |_| true)), [1, 2, 3]);
    assert_eq!(cluster.start()[3].client().cluster_id(), CLUSTER_ID);
}

#[test]
fn one_command_runs_three_nodes_and_stops_them_again() {
    if against_kafka() {
        return;
    }
    let (dir, ports) =
        (TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), Port::reserve_run(6));
    let mut command = corelane("start");
    command.args(["--nodes", "3", "--port", &ports[0].address().port().to_string()]);
    command.current_dir(&dir);
    let kcat = |flags: &str, input| {
        let broker = ports[2].address().to_string();
        run(Command::new("kcat").args(["-b", &broker, "-t", "trial"]).args(flags.split(' ')), input)
    };

    for (line, all_lines) in [("one\n", "one\n"), ("two\n", "one\ntwo\n")] {
        let mut launcher = Process::spawn(&[], &command, Stdio::null());
        wait_until("three brokers are listed", || {
            assert_eq!(launcher.exit_status(), None, "{}", launcher.stderr());
            Client::try_connect(ports[2].address()).is_ok_and(|mut it| it.broker_ids() == [1, 2, 3])
        });
        kcat("-P", line);
        assert_eq!(kcat("-C -e", "").stdout, all_lines);
        let trial =
            Client::try_connect(ports[2].address()).unwrap().describe(&Topic::named("trial"));
        assert_eq!(only(trial.partitions).replica_nodes.len(), 3);

        launcher.signal(Signal::INT);
        assert!(launcher.wait().success(), "{}", launcher.stderr());
        assert!(ports.iter().all(|port| Client::try_connect(port.address()).is_err()));
    }
    assert!(dir.path().join("corelane-cluster/node-3/meta.properties").is_file());
}

/// A broker with the quorum of `cluster`, in a folder of its own.
fn newcomer(cluster: &Cluster, id: i32) -> Node {
    let node = Node::without_quorum(id, Roles::Broker, Shape::ANY);
    let voters: Vec<_> = cluster.controllers().map(Node::as_voter).collect();
    node.write_setting("controller.quorum.voters", &voters.join(","));
    node
}

#[test]
fn a_broker_or_a_voter_of_another_cluster_is_refused() {
    if against_kafka() {
        return;
    }
    let mut cluster = Cluster::of_three();
    let id = cluster.start().client().cluster_id();
    let mut stranger = newcomer(&cluster, 4);
    format(&stranger, "");
    assert_mentions(&stranger.refusal(), &[CLUSTER_ID, &id]);

    format(cluster[3].stop().wipe(), "");
    assert_mentions(&cluster[3].refusal(), &[CLUSTER_ID, &id]);

    wait_until("only the members are listed", || cluster.client().broker_ids() == [1, 2]);
    cluster.append(&cluster.topic_on(&[1, 2], &[]), 0, &Batch::of(["undisturbed"]));
}

#[test]
fn a_second_node_with_a_live_nodes_id_is_refused() {
    if against_kafka() {
        return;
    }
    let mut cluster = Cluster::of(&[Roles::Combined, Roles::Broker]);
    cluster.set("broker.session.timeout.ms", 4000).set("broker.heartbeat.interval.ms", 500);
    let topic = cluster.start().topic_on(&[2], &[]);
    let epoch = |cluster: &Cluster| cluster.client().describe(&topic).partitions[0].leader_epoch;
    let epoch_before = epoch(&cluster);

    let mut double = newcomer(&cluster, 2);
    double.set("broker.session.timeout.ms", 4000);
    assert_mentions(&double.refusal(), &["node.id", "2"]);

    assert_eq!(epoch(&cluster), epoch_before);
    cluster.append(&topic, 0, &Batch::of(["undisturbed"]));
}

#[test]
fn a_voter_with_an_empty_disk_catches_up_and_then_counts_again() {
    if against_kafka() {
        return;
    }
    let mut cluster = Cluster::of_three();
    let topic = cluster.start().replicated_topic(1);
    cluster.append(&topic, 0, &Batch::of(["a", "b"]));
    let (id, wiped) = (cluster.client().cluster_id(), cluster.active_controller());
    let disk = |quorum: &Quorum| {
        let seat = quorum.current_voters.iter().find(|voter| voter.replica_id == wiped);
        seat.map(|voter| voter.replica_directory_id)
    };
    let old_disk = disk(&cluster.await_quorum("it votes", |quorum| disk(quorum).is_some()));

    cluster[wiped].kill().wipe();
    cluster.start().await_in_sync(&topic);
    cluster.await_quorum("it votes with its new disk", |quorum| {
        voters(quorum) == [1, 2, 3] && disk(quorum) != old_disk
    });
    cluster[wiped % 3 + 1].kill();

    cluster.await_in_sync(&topic);
    assert_eq!(cluster[wiped].client().cluster_id(), id);
    cluster.append(&topic, 0, &Batch::of(["c"]));
    wait_until("it holds the data", || {
        values(&cluster[wiped].stored_batches(&topic)) == ["a", "b", "c"]
    });
}
