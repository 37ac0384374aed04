//! `kafka-configs`, `kafka-features` and `kafka-broker-api-versions`, unmodified.

use super::*;

fn configs(node: &Node, arguments: &str) -> Hosted {
    let arguments = format!("--bootstrap-server {} {arguments}", node.address());
    Hosted::start("kafka.admin.ConfigCommand", &arguments)
}

#[test]
fn kafka_configs_alters_and_describes_topics_brokers_and_groups() {
    let mut node = Node::new(Shape::ANY);
    node.with_quick_groups().start().client().create(&Topic::named("orders"), 1, &[]);
    let run = |arguments: &str| configs(&node, arguments).output();

    for (entity, key, value, source) in [
        ("topics --entity-name orders", "retention.ms", "5000", "DYNAMIC_TOPIC_CONFIG"),
        ("brokers --entity-name 7", "log.retention.ms", "6000", "DYNAMIC_BROKER_CONFIG"),
        ("brokers --entity-default", "log.roll.ms", "7000", "DYNAMIC_DEFAULT_BROKER_CONFIG"),
        (
            "groups --entity-name billing",
            "consumer.session.timeout.ms",
            "50000",
            "DYNAMIC_GROUP_CONFIG",
        ),
    ] {
        let describe = || run(&format!("--entity-type {entity} --describe"));
        let line = format!("{key}={value} sensitive=false synonyms={{{source}:{key}={value}");
        let altered = run(&format!("--entity-type {entity} --alter --add-config {key}={value}"));
        assert_mentions(&altered, &["Completed updating"]);
        settles("the value is shown", || describe().contains(&line));
        let kind = entity.split(' ').next().unwrap();
        assert_mentions(&run(&format!("--entity-type {kind} --describe")), &[&line]);

        run(&format!("--entity-type {entity} --alter --delete-config {key}"));
        settles("the value is gone", || !describe().contains(key));
    }

    run("--topic orders --alter --add-config cleanup.policy=[compact,delete],segment.ms=9000");
    settles("all settings are shown", || {
        let all = run("--topic orders --describe --all");
        [
            "cleanup.policy=compact,delete ",
            "segment.ms=9000 ",
            "DEFAULT_CONFIG:log.retention.bytes=-1",
        ]
        .iter()
        .all(|part| all.contains(part))
    });
    assert_mentions(&run("--broker 7 --describe --all"), &["STATIC_BROKER_CONFIG:node.id=7"]);
    let complaint = configs(&node, "--topic orders --alter --add-config colour=red").complaint();
    assert_mentions(&complaint, &["InvalidConfigurationException", "colour"]);
}

#[test]
fn kafka_configs_changes_a_log_level() {
    on_one_node(|node| {
        let run =
            |node: &Node, flags| configs(node, &format!("--broker-logger 7 {flags}")).output();
        run(node.start(), "--alter --add-config txn=DEBUG");
        assert_mentions(&run(node, "--describe"), &["txn=DEBUG", "root=INFO"]);
        run(node, "--alter --delete-config txn");
        assert_mentions(&run(node, "--describe"), &["txn=INFO"]);
    });
}

#[test]
fn kafka_features_describes_the_levels_on_brokers_and_controllers() {
    on_one_node(|node| {
        node.start();
        for server in [
            format!("--bootstrap-server {}", node.address()),
            format!("--bootstrap-controller {}", node.controller_address()),
        ] {
            let printed = tool("FeatureCommand", &format!("{server} describe"));
            let levels = printed.lines().map(|line| {
                let words: Vec<_> = line.split_whitespace().collect();
                format!("{} {}", words[1], words[7])
            });
            assert_eq!(
                levels.collect::<Vec<_>>(),
                [
                    "eligible.leader.replicas.version 1",
                    "group.version 1",
                    "kraft.version 1",
                    "metadata.version 4.1-IV1",
                    "transaction.version 2",
                ]
            );
        }
    });
}

#[test]
fn kafka_broker_api_versions_lists_what_each_broker_serves() {
    let mut cluster = brokers_and_a_controller(2);
    let servers = format!("--bootstrap-server {}", cluster.start().servers());
    let printed = tool("BrokerApiVersionsCommand", &servers);
    for api in
        ["Produce(0): 0 to 13 [usable: 13]", "IncrementalAlterConfigs(44): 0 to 1 [usable: 1]"]
    {
        assert_eq!(printed.matches(api).count(), 2, "{printed}");
    }
}
