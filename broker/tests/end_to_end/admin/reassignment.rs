//! `kafka-reassign-partitions`, unmodified.

use std::fs;

use super::*;
use crate::harness::settings::*;

const DONE: &str = "is completed";
const RATE: &str = "follower.replication.throttled.rate";
const LIST: &str = "follower.replication.throttled.replicas";

/// Runs the tool with `json` in the file that the last of the `flags` asks for.
fn start(cluster: &Cluster, flags: &str, json: &str) -> Hosted {
    let file = cluster[1].dir().join("plan.json");
    fs::write(&file, json).unwrap();
    let arguments = format!("--bootstrap-server {} {flags} {}", cluster.servers(), file.display());
    start_tool("reassign.ReassignPartitionsCommand", &arguments)
}

#[track_caller]
fn with_plan(cluster: &Cluster, flags: &str, plan: &str) -> String {
    start(cluster, &format!("{flags} --reassignment-json-file"), plan).output()
}

fn plan(topic: &Topic, replicas: &[i32]) -> String {
    let partition =
        format!(r#"{{"topic":"{}","partition":0,"replicas":{replicas:?}}}"#, topic.name);
    format!(r#"{{"version":1,"partitions":[{partition}]}}"#)
}

#[track_caller]
fn await_replicas(cluster: &Cluster, topic: &Topic, ids: &[i32]) {
    cluster.await_partitions(&format!("the replicas are {ids:?}"), topic, |partition| {
        partition.replica_nodes == ids && partition.isr_nodes.len() == ids.len()
    });
}

fn filled(cluster: &Cluster, replicas: &[i32]) -> (Topic, Vec<String>) {
    let topic = cluster.topic_on(replicas, &[]);
    let values: Vec<_> = (0..20).map(|n| format!("{n:01000}")).collect();
    values.iter().for_each(|value| _ = cluster.append(&topic, 0, &Batch::of([value])));
    (topic, values)
}

#[test]
fn a_generated_plan_empties_a_broker_and_others_change_the_replication_factor() {
    let mut cluster = Cluster::of_three();
    let (topic, values) = filled(cluster.start(), &[1, 2]);
    let is_on_broker_1 = || !cluster[1].segment_files(&topic, "log").is_empty();
    wait_until("broker 1 has a segment", is_on_broker_1);

    let topics = format!(r#"{{"version":1,"topics":[{{"topic":"{}"}}]}}"#, topic.name);
    let flags = "--generate --broker-list 2,3 --topics-to-move-json-file";
    let generated = start(&cluster, flags, &topics).output();
    let proposed = generated.lines().rfind(|line| line.starts_with('{')).unwrap();
    assert_mentions(&with_plan(&cluster, "--execute", proposed), &["Successfully started"]);
    wait_until("the tool sees the end", || {
        with_plan(&cluster, "--verify", proposed).contains(DONE)
    });
    wait_until("broker 1 has deleted its replica", || !is_on_broker_1());
    assert_eq!(cluster.values(&topic, 0), values);

    let fixed_width = "--execute --disallow-replication-factor-change --reassignment-json-file";
    let complaint = start(&cluster, fixed_width, &plan(&topic, &[3, 2, 1])).complaint();
    assert_mentions(&complaint, &["Error reassigning"]);
    for replicas in [&[3, 2, 1][..], &[1]] {
        with_plan(&cluster, "--execute", &plan(&topic, replicas));
        await_replicas(&cluster, &topic, replicas);
        assert_mentions(&with_plan(&cluster, "--verify", &plan(&topic, replicas)), &[DONE]);
    }
    assert_eq!(cluster.leader(&topic, 0), 1);
    assert_eq!(cluster.values(&topic, 0), values);
}

#[test]
fn a_throttled_move_is_listed_and_can_be_cancelled_or_sped_up() {
    let mut cluster = Cluster::of_three();
    let (topic, mut values) = filled(cluster.start(), &[1, 2]);
    let moved = plan(&topic, &[1, 3]);
    let await_throttle = |cluster: &Cluster, rate: &str, list: &str| {
        wait_until(&format!("the throttle is `{rate}` for `{list}`"), || {
            let mut client = cluster[3].client();
            let set = client.settings_of((BROKER, "3")).into_iter().find(|it| &*it.name == RATE);
            set.and_then(|it| it.value).unwrap_or_default().as_str() == rate
                && client.value_and_source(topic.resource(), LIST).0 == list
        });
    };

    assert_mentions(
        &with_plan(&cluster, "--execute --throttle 1", &moved),
        &["limit was set to 1"],
    );
    await_throttle(&cluster, "1", "0:3");
    cluster.append(&topic, 0, &Batch::of(["reaches the replicas in sync at once"]));
    values.push("reaches the replicas in sync at once".into());
    assert_mentions(&with_plan(&cluster, "--verify", &moved), &["is still in progress"]);
    let list = format!("--bootstrap-server {} --list", cluster.servers());
    let listed = tool("reassign.ReassignPartitionsCommand", &list);
    assert_mentions(&listed, &["replicas: 1,3,2. adding: 3. removing: 2."]);

    assert_mentions(&with_plan(&cluster, "--cancel", &moved), &["Successfully cancelled"]);
    await_replicas(&cluster, &topic, &[1, 2]);
    await_throttle(&cluster, "", "");

    with_plan(&cluster, "--execute --throttle 1", &moved);
    await_throttle(&cluster, "1", "0:3");
    with_plan(&cluster, "--execute --additional --throttle 10000000", &moved);
    await_replicas(&cluster, &topic, &[1, 3]);
    assert_mentions(&with_plan(&cluster, "--verify", &moved), &[DONE, "Clearing broker-level"]);
    await_throttle(&cluster, "", "");
    cluster[1].stop();
    assert_eq!(cluster.values(&topic, 0), values);
}
