//! Several log folders: describing them, moving replicas between them, and losing one.

use std::fs;
use std::path::PathBuf;

use kafka_protocol::messages::alter_replica_log_dirs_request::*;
use kafka_protocol::messages::describe_log_dirs_request::DescribableLogDirTopic;
use kafka_protocol::messages::*;
use serde_json::{Value, json};

use super::*;
use crate::harness::settings::*;

const REPLICA_NOT_AVAILABLE: i16 = 9;
const LOG_DIR_NOT_FOUND: i16 = 57;
const RATE: &str = "replica.alter.log.dirs.io.max.bytes.per.second";

/// Gives the node two log folders, named relative to its working directory.
fn two_folders(node: &mut Node) -> [PathBuf; 2] {
    node.set("log.dirs", "./data,more");
    ["data", "more"].map(|name| node.dir().canonicalize().unwrap().join(name))
}

fn alter(client: &mut Client, version: i16, topic: &Topic, path: &std::path::Path) -> i16 {
    let topic = AlterReplicaLogDirTopic::default().with_name(topic.wire_name());
    let dir = AlterReplicaLogDir::default()
        .with_path(text(path.to_str().unwrap()))
        .with_topics(vec![topic.with_partitions(vec![0])]);
    let request = AlterReplicaLogDirsRequest::default().with_dirs(vec![dir]);
    only(only(client.call(version, &request).results).partitions).error_code
}

/// For each copy of the topic's partition 0, its place in `log.dirs` and whether it is a future one.
fn copies(client: &mut Client, topic: &Topic) -> Vec<(usize, bool)> {
    let wanted = DescribableLogDirTopic::default().with_topic(topic.wire_name());
    let request = DescribeLogDirsRequest::default()
        .with_topics(Some(vec![wanted.with_partitions(vec![0, 0])]));
    let dirs = client.call(4, &request).results.into_iter().enumerate();
    dirs.flat_map(|(place, dir)| {
        dir.topics.into_iter().flat_map(|it| it.partitions).map(move |it| (place, it.is_future_key))
    })
    .collect()
}

#[test]
fn kafka_log_dirs_shows_each_replica_with_its_folder_and_size() {
    on_one_node(|node| {
        let dirs = two_folders(node);
        let mut client = node.start().client();
        let ([topic, _], batch) = ([(); 2].map(|()| client.new_topic(2, &[])), Batch::filler(1000));
        client.append(&topic, 1, &batch);

        let arguments =
            format!("--bootstrap-server {} --describe --topic-list {}", node.address(), topic.name);
        let printed = tool("LogDirsCommand", &arguments);

        let printed: Value = serde_json::from_str(printed.lines().last().unwrap()).unwrap();
        let listed = printed["brokers"][0]["logDirs"].as_array().unwrap();
        for (index, size) in [0, batch.size()].into_iter().enumerate() {
            let dir = listed.iter().find(|it| it["logDir"] == json!(dirs[index])).unwrap();
            let partition = format!("{}-{index}", topic.name);
            let replica =
                json!({"partition": partition, "size": size, "offsetLag": 0, "isFuture": false});
            assert_eq!((&dir["error"], &dir["partitions"]), (&Value::Null, &json!([replica])));
        }
        for version in 1..=4 {
            let all = client.call(version, &DescribeLogDirsRequest::default().with_topics(None));
            for dir in all.results {
                assert_eq!(dir.topics.len(), 2);
                assert_eq!((1..=dir.total_bytes).contains(&dir.usable_bytes), version == 4);
            }
        }
    });
}

#[test]
fn a_replica_serves_while_it_moves_and_the_move_outlives_kill_9() {
    on_both_engines(|node| {
        let dirs = two_folders(node);
        let mut client = node.start().client();
        let topic = client.new_topic(1, &[("segment.bytes", "1048576")]);
        (0..5).for_each(|_| _ = client.append(&topic, 0, &Batch::filler(500_000)));
        assert_eq!(alter(&mut client, 1, &topic, &dirs[1].join("other")), LOG_DIR_NOT_FOUND);
        assert_eq!(alter(&mut client, 2, &Topic::unknown(), &dirs[1]), UNKNOWN_TOPIC_OR_PARTITION);
        client.edit(ALL_BROKERS, &[(SET, RATE, "0")]);

        assert_eq!(alter(&mut client, 1, &topic, &dirs[1]), NONE);

        client.append(&topic, 0, &Batch::of(["during"]));
        let before = values(&client.read_all(&topic, 0));
        wait_until("the copy has begun", || {
            snapshot(&dirs[1]).keys().any(|file| file.ends_with("corelane.partition"))
        });
        let mut client = node.kill().start().client();
        assert_eq!(copies(&mut client, &topic), [(0, false), (1, true)]);
        client.edit(ALL_BROKERS, &[(DELETE, RATE, "")]);
        wait_until("it has moved", || copies(&mut client, &topic) == [(1, false)]);
        assert!(values(&client.read_all(&topic, 0)) == before);
        wait_until("the original is gone", || node.segment_files(&topic, "log").is_empty());
        assert_eq!(client.append(&topic, 0, &Batch::of(["after"])), 6);
        assert_eq!(node.kill().start().client().read_all(&topic, 0).len(), 7);
    });
}

#[test]
fn kafka_reassign_partitions_places_a_new_replica_and_moves_an_old_one() {
    let mut cluster = Cluster::of(&[Roles::Combined, Roles::Broker]);
    let dirs = [1, 2].map(|id| two_folders(&mut cluster[id]));
    let topic = cluster.start().topic_on(&[1], &[]);
    cluster.append(&topic, 0, &Batch::of(["a"]));
    assert_eq!(alter(&mut cluster[2].client(), 2, &topic, &dirs[1][0]), REPLICA_NOT_AVAILABLE);
    let log_dirs = dirs.each_ref().map(|[_, more]| more);
    let partition =
        json!({"topic": topic.name, "partition": 0, "replicas": [1, 2], "log_dirs": log_dirs});
    let file = cluster[1].dir().join("plan.json");
    fs::write(&file, json!({"version": 1, "partitions": [partition]}).to_string()).unwrap();
    let reassign = |flags: &str| {
        let (servers, file) = (cluster.servers(), file.display());
        let arguments =
            format!("--bootstrap-server {servers} --reassignment-json-file {file} {flags}");
        tool("reassign.ReassignPartitionsCommand", &arguments)
    };

    reassign("--execute --timeout 50000 --replica-alter-log-dirs-throttle 1000000");

    for id in [1, 2] {
        wait_until("it is in place", || copies(&mut cluster[id].client(), &topic) == [(1, false)]);
    }
    cluster.await_partitions("both are in sync", &topic, |it| it.isr_nodes.len() == 2);
    wait_until("the tool sees the end", || reassign("--verify").contains("Clearing broker-level"));
    assert_eq!(cluster.values(&topic, 0), ["a"]);
}

#[test]
fn a_log_folder_that_breaks_takes_only_its_own_partitions_offline_even_across_a_restart() {
    on_one_node(|node| {
        let [_, more] = two_folders(node);
        let mut client = node.start().client();
        let topic = client.new_topic(2, &[]);
        (0..2).for_each(|index| _ = client.append(&topic, index, &Batch::of(["a"])));
        // A replica without a folder might be in the broken one, for all that the next start knows.
        wait_until("partition 0 has a segment", || !node.segment_files(&topic, "log").is_empty());
        let away = more.with_extension("away");

        fs::rename(&more, &away).unwrap();
        fs::write(&more, "no longer a folder").unwrap();

        for _ in 0..2 {
            wait_until("partition 1 is offline", || {
                let partitions = client.describe(&topic).partitions;
                partitions
                    .iter()
                    .map(|it| (it.leader_id.0, it.offline_replicas.len()))
                    .eq([(NODE_ID, 0), (-1, 1)])
            });
            let dirs = client.call(4, &DescribeLogDirsRequest::default()).results;
            assert!(dirs.iter().map(|it| it.error_code).eq([NONE, KAFKA_STORAGE_ERROR]));
            client.append(&topic, 0, &Batch::of(["b"]));
            let new = client.new_topic(2, &[]);
            (0..2).for_each(|index| _ = client.append(&new, index, &Batch::of(["c"])));
            client = node.kill().start().client();
        }
        node.stop();
        fs::remove_file(&more).unwrap();
        fs::rename(&away, &more).unwrap();
        let mut client = node.start().client();
        assert_eq!(values(&client.read_all(&topic, 0)), ["a", "b", "b"]);
        assert_eq!(values(&client.read_all(&topic, 1)), ["a"]);
    });
}
