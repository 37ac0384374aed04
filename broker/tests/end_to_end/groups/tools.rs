//! `kafka-console-consumer` and `kafka-consumer-groups`, unmodified.

use std::fs;

use super::group::Kind::Java;
use super::group::*;
use crate::harness::*;

#[track_caller]
fn groups(cluster: &Cluster, arguments: &str) -> String {
    let arguments = format!("--bootstrap-server {} --timeout 30000 {arguments}", cluster.servers());
    tool("consumer.group.ConsumerGroupCommand", &arguments)
}

#[track_caller]
fn consume(cluster: &Cluster, arguments: &str) -> String {
    console_consumer(&format!("--bootstrap-server {} {arguments}", cluster.servers()))
}

#[test]
fn the_console_consumer_resumes_where_its_group_stopped_even_after_a_crash() {
    let mut cluster = one_node();
    let topic = cluster.replicated_topic(1);
    cluster.append(&topic, 0, &Batch::of(["a", "b", "c", "d", "e", "f"]));
    let two = format!("--topic {} --from-beginning --max-messages 2", topic.name);

    assert_eq!(consume(&cluster, &two), "a\nb\n");
    assert_eq!(consume(&cluster, &format!("{two} --group g")), "a\nb\n");
    let new_protocol = format!("{two} --group g --consumer-property group.protocol=consumer");
    assert_eq!(consume(&cluster, &new_protocol), "c\nd\n");
    cluster[1].kill().start();
    assert_eq!(consume(&cluster, &format!("{two} --group g")), "e\nf\n");
}

#[test]
fn kafka_consumer_groups_lists_describes_and_deletes_groups_of_both_protocols() {
    let cluster = started(Cluster::of_three());
    for (protocol, kind, assignor) in
        [("classic", "Classic", "range"), ("consumer", "Consumer", "uniform")]
    {
        let mut group = Group::new(&cluster);
        let (name, topic) = (group.name.clone(), group.topics[0].name.clone());
        for id in ["ada", "bob"] {
            let settings =
                format!("group.protocol={protocol} client.id={id} auto.commit.interval.ms=100");
            group.join(&cluster, Java(&settings));
            group.settle_and_read(&cluster);
        }
        wait_until("all is committed", || group.committed(&cluster) == [2; PARTITIONS]);
        let on_group = |flags: &str| groups(&cluster, &format!("--group {name} {flags}"));

        assert_eq!(groups(&cluster, "--list"), format!("{name}\n"));
        let listed = groups(&cluster, &format!("--list --state stable --type {protocol}"));
        assert_eq!(columns(&listed, "GROUP TYPE STATE"), [format!("{name} {kind} Stable")]);
        assert_eq!(columns(&groups(&cluster, "--list --state empty"), "GROUP"), [""; 0]);
        let offsets = columns(&on_group("--describe"), "TOPIC PARTITION CURRENT-OFFSET LAG HOST");
        assert_eq!(
            offsets,
            [0, 1, 2, 3, 4, 5].map(|index| format!("{topic} {index} 2 0 /127.0.0.1"))
        );
        let members = on_group("--describe --members --verbose");
        assert_eq!(columns(&members, "CLIENT-ID #PARTITIONS"), ["ada 3", "bob 3"]);
        assert!(columns(&members, "CURRENT-ASSIGNMENT").iter().all(|it| it.starts_with(&topic)));
        let state =
            columns(&on_group("--describe --state"), "(ID) ASSIGNMENT-STRATEGY STATE #MEMBERS");
        assert_eq!(state, [format!("({}) {assignor} Stable 2", group.coordinator(&cluster))]);

        assert_mentions(&on_group("--delete"), &["GroupNotEmptyException"]);
        let delete_offsets = format!("--delete-offsets --topic {topic}:0,1");
        assert_mentions(&on_group(&delete_offsets), &["subscribed"]);
        on_group("--reset-offsets --all-topics --to-earliest --execute");
        group.leave(0);
        group.leave(1);
        group.write(&cluster);
        assert_eq!(columns(&on_group("--describe"), "CURRENT-OFFSET LAG"), ["2 1"; PARTITIONS]);
        assert_mentions(&on_group("--describe --state"), &["Empty"]);

        assert_eq!(columns(&on_group(&delete_offsets), "STATUS"), ["Successful"; 2]);
        assert_eq!(group.committed(&cluster), [-1, -1, 2, 2, 2, 2]);
        assert_mentions(&on_group("--delete"), &["was successful"]);
        assert_eq!(group.committed(&cluster), [-1; PARTITIONS]);
        assert_eq!(groups(&cluster, "--list"), "");
        assert_mentions(&on_group("--delete"), &["GroupIdNotFoundException"]);
    }
}

#[test]
fn kafka_consumer_groups_resets_offsets_in_every_mode() {
    const NEW_YEAR_2020_MS: i64 = 1_577_836_800_000;
    let mut cluster = Cluster::of(&[Roles::Combined]);
    cluster.set("log.retention.ms", -1);
    let cluster = started(cluster);
    let group = Group::new(&cluster);
    let topic = &group.topics[0];
    let old = (0..4).map(|days| NEW_YEAR_2020_MS + days * DAY_MS);
    let dates = old.chain((1..=6).rev().map(|days| now_ms() - days * DAY_MS));
    let batch = Batch::dated(dates.map(|date| (date, "record")));
    for index in 0..PARTITIONS {
        cluster.append(topic, index as i32, &batch);
    }
    let reset =
        |flags: &str| groups(&cluster, &format!("--group {} --reset-offsets {flags}", group.name));
    let topic = format!("--topic {}", topic.name);

    for (mode, offset) in [
        ("--to-latest", 10),
        ("--to-earliest", 0),
        ("--to-offset 99", 10),
        ("--to-offset 7", 7),
        ("--shift-by -2", 5),
        ("--to-current", 5),
        ("--to-datetime 2020-01-02T12:00:00.000Z", 2),
        ("--by-duration P2DT12H", 8),
    ] {
        let printed = reset(&format!("{topic} {mode} --execute"));
        assert_eq!(columns(&printed, "NEW-OFFSET"), vec![offset.to_string(); PARTITIONS], "{mode}");
        assert_eq!(group.committed(&cluster), [offset; PARTITIONS], "{mode}");
    }

    let plan = cluster[1].dir().join("plan.csv");
    fs::write(&plan, reset(&format!("{topic}:1,4 --to-offset 3 --dry-run --export"))).unwrap();
    assert_eq!(group.committed(&cluster), [8; PARTITIONS]);
    reset(&format!("--from-file {} --execute", plan.display()));
    assert_eq!(group.committed(&cluster), [8, 3, 8, 8, 3, 8]);
    groups(&cluster, "--all-groups --reset-offsets --all-topics --shift-by 1 --execute");
    assert_eq!(group.committed(&cluster), [9, 4, 9, 9, 4, 9]);
}

#[test]
fn the_stock_formatters_read_the_offsets_topic() {
    let mut cluster = Cluster::of(&[Roles::Combined]);
    cluster.set("offsets.topic.num.partitions", 1);
    let cluster = started(cluster);
    let [classic, new] = ["classic", "consumer"].map(|protocol| {
        let mut group = Group::new(&cluster);
        group.join(&cluster, Java(&format!("group.protocol={protocol} client.id=ada")));
        group.settle_and_read(&cluster);
        group.leave(0);
        group
    });
    let records = cluster.client().offset(&Topic::named("__consumer_offsets"), 0, LATEST);
    let formatted = |formatter: &str| {
        let all =
            format!("--topic __consumer_offsets --partition 0 --offset 0 --max-messages {records}");
        consume(&cluster, &format!("{all} --formatter org.apache.kafka.tools.consumer.{formatter}"))
    };

    let offsets = formatted("OffsetsMessageFormatter");
    for group in [&classic, &new] {
        let (name, topic) = (&group.name, &group.topics[0].name);
        let key = format!(r#"{{"group":"{name}","topic":"{topic}","partition":5}}"#);
        let (_, newest) = offsets.rsplit_once(&key).expect(&offsets);
        assert!(newest.split("\"key\"").next().unwrap().contains(r#""offset":1,"#), "{newest}");
    }
    let parts = [&classic.name, r#""protocol":"range""#, r#""clientId":"ada""#];
    assert_mentions(&formatted("GroupMetadataMessageFormatter"), &parts);
}
