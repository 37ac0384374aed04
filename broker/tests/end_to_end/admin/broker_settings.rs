//! Changing a broker's settings, and the defaults of all brokers.

use super::*;
use crate::harness::settings::*;

const THIS_BROKER: Resource = (BROKER, "7");
const LIMIT: &str = "message.max.bytes";

/// Which of the sizes 1500, 2500, 3500 and 4500 a topic takes.
fn sizes_taken(node: &Node, topic: &Topic) -> usize {
    let mut client = node.client();
    let offered = [1500, 2500, 3500, 4500].map(|size| Batch::filler(size).encode());
    offered.into_iter().filter(|it| client.offer(topic, 0, it.clone()).error_code == NONE).count()
}

#[test]
fn a_topic_beats_its_broker_which_beats_the_default_for_all_which_beats_the_file() {
    on_own_nodes(|node| {
        // Snapshots must hold the settings too.
        node.set("metadata.log.max.record.bytes.between.snapshots", 1);
        let mut client = node.set(LIMIT, 2000).start().client();
        let plain = client.new_topic(1, &[]);
        let other = client.new_topic(1, &[("segment.ms", "5000")]);
        let own = client.new_topic(1, &[("max.message.bytes", "5000")]);
        let expect = |node: &Node, taken| {
            settles("the limits hold", || {
                [&plain, &other, &own].map(|topic| sizes_taken(node, topic)) == [taken, taken, 4]
            });
        };
        expect(node, 1);
        client.edit(ALL_BROKERS, &[(SET, LIMIT, "3000")]);
        expect(node, 2);
        client.edit(THIS_BROKER, &[(SET, LIMIT, "4000")]);
        expect(node, 3);

        let mut client = node.kill().start().client();
        expect(node, 3);
        let synonyms = client.setting(own.resource(), "max.message.bytes").synonyms;
        let synonyms: Vec<_> =
            synonyms.iter().map(|it| (it.value.as_deref().unwrap(), it.source)).collect();
        assert_eq!(
            synonyms,
            [
                ("5000", FROM_TOPIC),
                ("4000", FROM_THIS_BROKER),
                ("3000", FROM_ALL_BROKERS),
                ("2000", FROM_FILE),
                ("1048588", FROM_DEFAULT),
            ]
        );
        assert_eq!(client.value_and_source(THIS_BROKER, LIMIT), ("4000".into(), FROM_THIS_BROKER));
        assert!(!client.setting(THIS_BROKER, LIMIT).read_only);
        assert_eq!(client.value_and_source(ALL_BROKERS, LIMIT), ("3000".into(), FROM_ALL_BROKERS));

        client.edit(THIS_BROKER, &[(DELETE, LIMIT, "")]);
        expect(node, 2);
        client.edit(ALL_BROKERS, &[(DELETE, LIMIT, "")]);
        expect(node, 1);
    });
}

#[test]
fn a_default_reaches_every_broker_and_one_brokers_setting_no_other() {
    let mut cluster = brokers_and_a_controller(2);
    cluster.start();
    let topics = [1, 2].map(|id| cluster.topic_on(&[id], &[]));
    cluster[1].client().edit((BROKER, "1"), &[(SET, LIMIT, "4000")]);
    cluster[1].client().edit(ALL_BROKERS, &[(SET, LIMIT, "2000")]);
    wait_until("each has its limit", || {
        (sizes_taken(&cluster[1], &topics[0]), sizes_taken(&cluster[2], &topics[1])) == (3, 1)
    });
}

#[test]
fn a_change_that_cannot_work_is_refused_with_what_to_do_instead() {
    on_one_node(|node| {
        let mut client = node.set("log.cleaner.max.compaction.lag.ms", 10).start().client();
        client.edit(THIS_BROKER, &[(SET, LIMIT, "4000")]);
        for (resource, key, value, advice) in [
            (THIS_BROKER, "node.id", "8", "restart"),
            (THIS_BROKER, "log.retention.hours", "1", "restart"),
            (THIS_BROKER, "num.io.threads", "8", "core.count"),
            (THIS_BROKER, "retention.ms", "1", "log.retention.ms"),
            (THIS_BROKER, "min.insync.replicas", "2", "all brokers"),
            (THIS_BROKER, "log.cleaner.min.compaction.lag.ms", "11", "max.compaction.lag.ms"),
            (ALL_BROKERS, LIMIT, "-1", "from 0"),
            ((BROKER, "8"), LIMIT, "1", "This is broker 7"),
        ] {
            let (code, message) = client.try_edit(resource, &[(SET, key, value)]);
            let is_misplaced = key == "min.insync.replicas";
            assert_eq!(code, if is_misplaced { INVALID_CONFIG } else { INVALID_REQUEST }, "{key}");
            assert_mentions(&message, &[advice]);
        }
        assert!(client.settings_of(ALL_BROKERS).is_empty());
        let all = client.settings_of(THIS_BROKER).into_iter();
        assert_eq!(&*only(all.filter(|it| it.config_source == FROM_THIS_BROKER)).name, LIMIT);
    });
}

#[test]
fn a_secret_is_never_shown_or_stored() {
    const SECRET: &str = "hunter2-hunter2";
    const KEYS: [&str; 3] = [
        "ssl.keystore.password",
        "listener.name.outside.ssl.key.password",
        "listener.name.outside.plain.sasl.jaas.config",
    ];
    on_one_node(|node| {
        let mut client = node.set(KEYS[0], SECRET).set(KEYS[1], SECRET).start().client();
        for key in KEYS {
            let (code, message) = client.try_edit(THIS_BROKER, &[(SET, key, SECRET)]);
            assert_eq!(code, INVALID_REQUEST);
            assert!(!message.contains(SECRET));
        }
        assert!(!format!("{:?}", client.settings_of(THIS_BROKER)).contains(SECRET));
        node.stop();
        assert!(!node.log().contains(SECRET));
        for content in snapshot(&node.data_dir()).into_values().flatten() {
            assert!(!String::from_utf8_lossy(&content).contains(SECRET));
        }
    });
}

#[test]
fn a_change_that_no_longer_fits_the_file_is_left_out_with_a_warning_and_the_rest_applies() {
    on_one_node(|node| {
        let mut client = node.start().client();
        let topic = client.new_topic(1, &[]);
        let lag = "log.cleaner.min.compaction.lag.ms";
        client.edit(ALL_BROKERS, &[(SET, lag, "11"), (SET, LIMIT, "3000")]);

        node.stop().set("log.cleaner.max.compaction.lag.ms", 10).start();

        assert_mentions(&node.log(), &["does not apply to this broker", lag]);
        assert_eq!(sizes_taken(node, &topic), 2);
        let mut client = node.client();
        assert_eq!(client.value_and_source(THIS_BROKER, lag), ("0".into(), FROM_DEFAULT));
        client.edit(ALL_BROKERS, &[(SET, LIMIT, "4000")]);
        assert_eq!(sizes_taken(node, &topic), 3);
    });
}

#[test]
fn a_changed_expiry_makes_live_partitions_forget_their_producers() {
    on_one_node(|node| {
        let mut client = node.start().client();
        let (topic, producer) = (client.new_topic(1, &[]), client.new_producer_id());
        client.append(&topic, 0, &Batch::of(["a"]).sent_by(producer, 0, 0));
        let offer_after_gap = |client: &mut Client| {
            client.offer(&topic, 0, Batch::of(["b"]).sent_by(producer, 0, 9).encode()).error_code
        };
        assert_eq!(offer_after_gap(&mut client), OUT_OF_ORDER_SEQUENCE_NUMBER);

        client.edit(ALL_BROKERS, &[(SET, "producer.id.expiration.ms", "1")]);

        wait_until("the producer is forgotten", || offer_after_gap(&mut client) == NONE);
    });
}

#[test]
fn a_log_level_changes_at_once_and_until_the_next_start() {
    const OURS: Resource = (LOGGERS, "7");
    on_one_node(|node| {
        let mut client = node.start().client();
        let logs_creation = |client: &mut Client| {
            let name = client.new_topic(1, &[]).name;
            node.log().contains(&format!("created topic {name}"))
        };
        client.edit(OURS, &[(SET, "api", "WARN")]);
        assert!(!logs_creation(&mut client));
        client.edit(OURS, &[(DELETE, "api", "")]);
        let dry = edit_request(OURS, &[(SET, "api", "WARN")]).with_validate_only(true);
        assert_eq!(only(client.call(1, &dry).responses).error_code, NONE);
        for (bad, code) in [
            ((SET, "kafka.server", "INFO"), INVALID_CONFIG),
            ((SET, "group", "LOUD"), INVALID_CONFIG),
            ((DELETE, "root", ""), INVALID_REQUEST),
            ((APPEND, "group", "INFO"), INVALID_REQUEST),
        ] {
            assert_eq!(client.try_edit(OURS, &[(SET, "api", "WARN"), bad]).0, code, "{bad:?}");
        }
        assert!(logs_creation(&mut client));

        client.edit(OURS, &[(SET, "root", "ERROR")]);
        assert_eq!(client.value_and_source(OURS, "group"), ("ERROR".into(), 6));
        assert_eq!(node.stop().start().client().value_and_source(OURS, "group").0, "INFO");
    });
}
