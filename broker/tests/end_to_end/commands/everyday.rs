//! `topic`, `produce`, `consume`, `group`, `cluster` and `completions`.

use std::collections::BTreeSet;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::complaint;
use crate::harness::*;

fn command(servers: impl ToString, words: &str) -> Command {
    let mut words = words.split_whitespace();
    let mut command = corelane(words.next().unwrap());
    command.args(words).args(["--bootstrap-server", &servers.to_string()]);
    command
}

#[track_caller]
fn ask(servers: impl ToString, words: &str, input: &str) -> String {
    run(&command(servers, words), input).stdout
}

#[track_caller]
fn ask_json(servers: impl ToString, words: &str) -> Value {
    serde_json::from_str(&ask(servers, &format!("{words} --json"), "")).unwrap()
}

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort();
    lines
}

#[test]
fn a_topic_is_created_listed_described_and_deleted() {
    on_one_node(|node| {
        let at = node.start().address();
        ask(at, "topic create orders --partitions 2 --config retention.ms=-1", "");
        ask(at, "produce orders --partition 1", "a\nb\n");

        assert_eq!(columns(&ask(at, "topic list", ""), "TOPIC PARTITIONS"), ["orders 2"]);
        let table = columns(&ask(at, "topic describe orders", ""), "PARTITION LEADER END-OFFSET");
        assert_eq!(table, ["0 7 0", "1 7 2"]);
        assert_eq!(ask_json(at, "topic describe orders")["settings"], json!(["retention.ms=-1"]));
        assert_mentions(&complaint(&command(at, "topic create orders")), &["TOPIC_ALREADY_EXISTS"]);
        assert_mentions(&complaint(&command(at, "consume orders -p 2")), &["has 2 partitions"]);

        ask(at, "topic delete orders", "");
        assert_eq!(ask_json(at, "topic list"), json!([]));
        assert_mentions(&complaint(&command(at, "produce orders")), &["cannot find topic orders"]);
    });
}

#[test]
fn keys_go_to_the_partitions_that_librdkafka_picks_as_the_java_client_does() {
    on_one_node(|node| {
        let at = node.start().address();
        let lines: String = (1..40).map(|len| format!("{}é:{len}\n", "k".repeat(len))).collect();
        for topic in ["ours", "theirs"] {
            ask(at, &format!("topic create {topic} -p 7"), "");
        }
        ask(at, "produce ours -k : -z zstd", &lines);
        let arguments = format!("-b {at} -t theirs -P -K : -X partitioner=murmur2");
        run(Command::new("kcat").args(arguments.split(' ')), &lines);

        let [ours, theirs] = ["ours", "theirs"].map(|topic| {
            let printed = ask(at, &format!("consume {topic} -f -e --json"), "");
            let records = printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
            records
                .map(|it| format!("{} {} {}", it["partition"], it["key"], it["value"]))
                .collect::<BTreeSet<_>>()
        });
        assert_eq!((ours.len(), &ours), (39, &theirs));
        assert_eq!(sorted_lines(&ask(at, "consume ours -f -e -k :", "")), sorted_lines(&lines));
    });
}

#[test]
fn a_group_goes_on_where_it_stopped_and_shows_its_lag() {
    on_one_node(|node| {
        let at = node.with_quick_groups().start().address();
        ask(at, "topic create orders", "");
        ask(at, "produce orders", "a\nb\nc\r\nd\ne");

        assert_eq!(ask(at, "consume orders -p 0 --offset 3 -e", ""), "d\ne\n");
        assert_eq!(ask(at, "consume orders --group g -f -n 2", ""), "a\nb\n");
        assert_eq!(columns(&ask(at, "group list", ""), "GROUP STATE"), ["g Empty"]);
        assert_eq!(
            columns(&ask(at, "group describe g", ""), "TOPIC COMMITTED LAG"),
            ["orders 2 3"]
        );

        let mut member =
            Process::spawn(&[], &command(at, "consume orders --group g"), Stdio::null());
        wait_until("the rest is read", || member.stdout() == "c\nd\ne\n");
        assert_eq!(ask_json(at, "group describe g")["members"][0]["client_id"], "corelane");
        member.signal(Signal::INT);
        assert!(member.wait().success());
        let group = ask_json(at, "group describe g");
        assert_eq!((&group["lag"], &group["members"]), (&json!(0), &json!([])));
        assert_mentions(&complaint(&command(at, "group describe other")), &["GROUP_ID_NOT_FOUND"]);
    });
}

#[test]
fn a_classic_group_shows_who_owns_each_partition() {
    on_one_node(|node| {
        let at = node.with_quick_groups().start().address();
        ask(at, "topic create orders -p 2", "");
        let mut kcat = Command::new("kcat");
        kcat.args(["-b", &at.to_string(), "-G", "g", "orders"]);
        let _member = Process::spawn(&[], &kcat, Stdio::null());
        wait_until("the group is stable", || ask(at, "group list", "").contains("Stable"));

        let group = ask_json(at, "group describe g");
        let (member, owner) = (&group["members"][0]["member"], &group["partitions"][1]["member"]);
        assert!(group["protocol"] == "classic" && member.is_string() && member == owner, "{group}");
    });
}

#[test]
fn the_commands_find_leaders_in_a_cluster_and_the_status_shows_a_lost_broker() {
    let mut cluster = Cluster::of_three();
    let at = cluster.start().servers();
    let topic = cluster.replicated_topic(3);
    let lines: String = (0..50_000).map(|number| format!("{number}:value\n")).collect();
    let status = ask_json(&at, "cluster status");
    assert_eq!((&status["under_replicated"], &status["partitions"]), (&json!(0), &json!(3)));
    assert_eq!(columns(&ask(&at, "cluster status", ""), "VOTER").len(), 3);

    let leader = cluster.leader(&topic, 0);
    cluster[leader].kill();
    ask(&at, &format!("produce {} -k :", topic.name), &lines);

    let read = ask(&at, &format!("consume {} -f -n 50000 -k :", topic.name), "");
    assert!(sorted_lines(&read) == sorted_lines(&lines));
    wait_until("the loss shows", || ask_json(&at, "cluster status")["under_replicated"] == 3);
}

#[test]
fn an_address_where_nothing_listens_is_named() {
    let port = Port::reserve();
    let printed = complaint(&command(port.address(), "topic list"));
    assert_mentions(&printed, &["cannot connect", &port.address().to_string()]);
}

#[test]
fn bash_completes_the_commands() {
    let script = run(corelane("completions").arg("bash"), "").stdout;
    let trial = "COMP_WORDS=(corelane topic de); COMP_CWORD=2; _corelane corelane de topic; echo ${COMPREPLY[@]}";
    assert_eq!(
        run(&Command::new("bash"), &format!("{script}\n{trial}")).stdout,
        "describe delete\n"
    );
}

#[test]
fn a_clients_properties_give_tls_and_a_login() {
    on_one_node(|node| {
        let at = node.with_tls(&Authority::new()).with_sasl(&["ann"]).start().address();
        let file = node.dir().join("client.properties");
        let as_user = |user: &str| {
            let (dir, login) = (node.dir().display(), jaas("PLAIN", &jaas_user(user)));
            let properties = format!(
                "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nsasl.jaas.config={login}\n\
                 ssl.truststore.type=PEM\nssl.truststore.location={dir}/authority.pem\n"
            );
            std::fs::write(&file, properties).unwrap();
            format!("--command-config {}", file.display())
        };

        ask(at, &format!("topic create orders {}", as_user("ann")), "");
        ask(at, &format!("produce orders {}", as_user("ann")), "tea\n");
        assert_eq!(ask(at, &format!("consume orders -f -e {}", as_user("ann")), ""), "tea\n");

        let stranger = complaint(&command(at, &format!("topic list {}", as_user("eve"))));
        assert_mentions(&stranger, &["cannot log in"]);
        assert_mentions(&complaint(&command(at, "topic list")), &["--command-config"]);
    });
}
