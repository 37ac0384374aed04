use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use corelane_protocol::{BrokerId, batch::Compression};

use super::{describe::SettingSource, table::ignored, *};
use crate::platform::EngineChoice;

const COMBINED_NODE: &str = "
process.roles=broker,controller
node.id=7
controller.quorum.bootstrap.servers=localhost:9093
listeners=PLAINTEXT://:9092,CONTROLLER://:9093
inter.broker.listener.name=PLAINTEXT
advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL
num.network.threads=3
socket.send.buffer.bytes=102400
log.dirs=/tmp/kraft-combined-logs
offsets.topic.replication.factor=1
log.retention.hours=168
";

fn config(text: &str) -> Config {
    Config::from_text(text).unwrap()
}

fn load(text: &str, overrides: &[(&str, &str)]) -> (Result<Config, ConfigError>, Vec<String>) {
    let file = SettingsFile { name: "f", content: text.as_bytes() };
    let overrides: Vec<_> = overrides.iter().map(|&(k, v)| (k.into(), v.into())).collect();
    let mut warnings = Vec::new();
    (Config::load(Some(file), &overrides, &mut warnings), warnings)
}

fn map(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}

#[track_caller]
fn assert_refused(text: &str, expected: &str) {
    let error = Config::from_text(text).expect_err(text).to_string();
    assert!(error.contains(expected), "{error}");
}

#[track_caller]
fn assert_warned(text: &str, expected: &str) {
    let (config, warnings) = load(text, &[]);
    config.unwrap();
    assert!(matches!(&warnings[..], [warning] if warning.contains(expected)), "{warnings:?}");
}

#[test]
fn without_a_file_one_node_listens_on_localhost() {
    let mut warnings = Vec::new();
    let config = Config::load(None, &[], &mut warnings).unwrap();

    assert_eq!(config.listeners, [Listener::parse("PLAINTEXT://localhost:9092").unwrap()]);
    assert_eq!(config.advertised_listeners, config.listeners);
    assert_eq!(config.log_dirs, [PathBuf::from("./corelane-data")]);
    assert_eq!(config.metadata_log_dir, config.log_dirs[0]);
    assert_eq!(config.process_roles, [Role::Broker, Role::Controller]);
    assert_eq!(config.socket_send_buffer_bytes, None);
    assert!(warnings.is_empty());
}

#[test]
fn a_combined_kafka_node_is_accepted_with_bootstrap_servers_or_as_the_one_voter() {
    for quorum in ["", "controller.quorum.voters=7@kafka:9093"] {
        let config = config(&format!("{COMBINED_NODE}{quorum}"));
        assert_eq!(config.node_id, BrokerId(7));
        assert_eq!(config.broker_listeners().map(|l| l.port).collect::<Vec<_>>(), [9092]);
        assert_eq!(config.socket_send_buffer_bytes, Some(102_400));
    }
}

#[test]
fn the_last_value_counts_and_overrides_come_after_the_file() {
    let text = "num.partitions=x\nnum.partitions=2\nnode.id=3";
    let config = load(text, &[("node.id", "4")]).0.unwrap();
    assert_eq!((config.num_partitions, config.node_id), (2, BrokerId(4)));
}

#[test]
fn values_are_trimmed_and_case_is_free_where_kafka_allows() {
    let config = config(
        "delete.topic.enable = FALSE \nio.engine=Epoll\nlog.dirs= a , b ,\nbroker.rack=\n\
         listeners=plaintext://[::1]:0\nsocket.receive.buffer.bytes=-1\nnum.partitions=+3\t",
    );
    assert!(!config.delete_topic_enable);
    assert_eq!(config.io_engine, EngineChoice::Epoll);
    assert_eq!(config.log_dirs, ["a", "b"].map(PathBuf::from));
    assert_eq!(config.listeners[0].to_string(), "PLAINTEXT://[::1]:0");
    assert_eq!((config.broker_rack, config.socket_receive_buffer_bytes), (None, None));
    assert_eq!(config.num_partitions, 3);
}

#[test]
fn a_choice_in_the_file_may_be_in_any_case() {
    let config =
        config("process.roles=Broker, CONTROLLER\nlog.message.timestamp.type=logappendtime");
    assert_eq!(config.process_roles, [Role::Broker, Role::Controller]);
    assert_eq!(config.values.get("log.message.timestamp.type"), Some("LogAppendTime"));
}

#[test]
fn a_bad_value_names_file_line_key_and_what_is_allowed() {
    assert_refused(
        "# partitions\nnum.partitions=0",
        "server.properties, line 2: num.partitions is \"0\", but must be a whole number from 1 to",
    );
    assert_refused("io.engine=aio", "one of auto, uring, epoll");
    assert_refused("num.partitions=3 # three", "only at the start of a line");
    assert_refused("listeners=localhost:9092", "NAME://host:port");
    assert_refused("listeners=PLAINTEXT://localhost:65536", "NAME://host:port");
    assert_refused("log.dirs=", "one or more folders");
    assert_refused("log.dirs=./a,a/", "appears twice");
    assert_refused("log.retention.minutes=0", "line 1: log.retention.minutes=0");
    assert_refused("a\0=\0b\0", "not text");
    let error = load("", &[("core.count", "0")]).0.unwrap_err().to_string();
    assert!(error.starts_with("--override: core.count"), "{error}");
}

#[test]
fn broker_id_stands_in_for_node_id_and_must_agree_with_it() {
    assert_eq!(config("broker.id=0").node_id, BrokerId(0));
    assert_eq!(config("broker.id=-1\nnode.id=5").node_id, BrokerId(5));
    assert_refused("broker.id=1\nnode.id=2", "line 1: broker.id=1: node.id is 2");
}

#[test]
fn an_ignored_key_gets_one_warning_with_its_reason_or_the_key_that_was_meant() {
    assert_warned("num.io.threads=8\nnum.io.threads=9", "line 2: num.io.threads is ignored: it");
    assert_warned("log.cleaner.threads=4", "each core compacts its own partitions");
    assert_warned("log.cleaner.enable=false", "nothing is compacted");
    assert_warned("zookeeper.connect=localhost:2181", "needs no ZooKeeper");
    assert_warned("listener.name.a.max.connections=1", "no listener of that name");
    assert_warned("segment.ms=1", "is log.roll.ms");
    assert_warned("segment.size=1", "is log.segment.bytes");
    assert_warned("replication.factor=1", "is default.replication.factor");
    assert_warned("num.partitons=1", "did you mean num.partitions?");
    assert_warned("retension.ms=1", "did you mean log.retention.ms?");
    assert_warned("KAFKA_LOG_DIRS=a", "did you mean log.dirs?");
    assert_eq!(load("colour=red", &[]).1, ["f, line 1: colour is ignored: it is unknown"]);
}

#[test]
fn warnings_survive_an_error_and_never_show_an_ignored_value() {
    let (config, warnings) = load("num.partitions=x\nsome.key.password=hunter2", &[]);
    assert!(config.is_err());
    assert!(matches!(&warnings[..], [warning] if !warning.contains("hunter2")));
}

#[test]
fn security_that_cannot_be_honoured_stops_the_start() {
    assert_refused("listeners=PLAINTEXT://:1,SSL://:2", "SSL uses SSL");
    assert_refused("listeners=A://:1\nlistener.security.protocol.map=a:sasl_ssl", "uses SASL_SSL");
    assert_refused("security.inter.broker.protocol=ssl", "no broker listener named SSL");
    assert_refused("authorizer.class.name=com.example.Authorizer", "loads no Java class");
    assert_refused("super.users=User:a;b", "needs its type");
    assert_eq!(config("authorizer.class.name=").node_id, BrokerId(1));
}

#[test]
fn listeners_that_cannot_work_are_refused_by_name() {
    assert_refused("listeners=PLAINTEXT://0.0.0.0:9092", "give advertised.listeners");
    assert_refused("advertised.listeners=PLAINTEXT://[::]:9092", "advertises ::");
    assert_refused("advertised.listeners=OTHER://a:1", "none named OTHER");
    assert_refused("listeners=PLAINTEXT://:1,plaintext://:2", "PLAINTEXT appears twice");
    assert_refused("listeners=A://:1,B://:1", "A and B share port 1");
    assert_refused("listeners=INSIDE://:1", "add INSIDE:PLAINTEXT");
    assert_refused("controller.listener.names=C", "none named C");
    assert_refused("controller.listener.names=PLAINTEXT", "no listener is left");
}

#[test]
fn a_node_advertises_its_own_name_and_port_where_the_settings_leave_them_open() {
    let advertised = |text| config(text).advertised("PLAINTEXT", 4000, "box").unwrap().to_string();
    assert_eq!(advertised("listeners=PLAINTEXT://:0"), "PLAINTEXT://box:4000");
    assert_eq!(
        advertised("listeners=PLAINTEXT://0.0.0.0:0\nadvertised.listeners=PLAINTEXT://nat:1"),
        "PLAINTEXT://nat:1"
    );
}

#[test]
fn roles_voters_and_listeners_must_fit_together() {
    let with = |line| format!("{COMBINED_NODE}{line}");
    assert_refused("process.roles=broker", "process.roles=broker: a broker needs a controller");
    assert_refused(&with("controller.quorum.voters=1@a:1"), "node.id is 7");
    assert_refused(&with("controller.quorum.voters=7@a:1,7@b:1"), "twice");
    assert_refused(&with("process.roles=controller"), "serves no clients");
    assert_refused("process.roles=broker\ncontroller.quorum.voters=1@a:1", "only a broker");
    assert_refused("controller.quorum.voters=1@a:1,2@b:1", "a listener of its own");
}

#[test]
fn a_node_runs_alone_unless_it_names_another_controller() {
    let runs_alone = |line| config(&format!("{COMBINED_NODE}{line}")).runs_alone();
    assert!(runs_alone("") && runs_alone("controller.quorum.voters=7@a:1"));
    for line in [
        "process.roles=broker",
        "controller.quorum.voters=7@a:1,8@b:1",
        "controller.quorum.bootstrap.servers=other:9093",
        "controller.quorum.bootstrap.servers=localhost:9093,localhost:9094",
    ] {
        assert!(!runs_alone(line), "{line}");
    }
}

#[test]
fn a_topic_takes_its_own_value_then_the_finest_broker_key_then_the_default() {
    let broker = config("log.retention.hours=1\nlog.retention.minutes=2\nlog.roll.hours=3");
    let topic = TopicConfig::resolve(&broker, &map(&[("segment.ms", " 5")]));
    assert_eq!((topic.segment_ms, topic.retention_ms, topic.segment_bytes), (5, 120_000, 1 << 30));
    assert_eq!(TopicConfig::resolve(&config("log.retention.hours=-1"), &map(&[])).retention_ms, -1);
}

#[test]
fn batch_rules_follow_the_topic() {
    let overrides = map(&[
        ("cleanup.policy", "compact"),
        ("compression.type", "zstd"),
        ("message.timestamp.type", "LogAppendTime"),
    ]);
    let topic = TopicConfig::resolve(&config("message.max.bytes=500"), &overrides);
    let rules = topic.batch_rules;
    assert!(topic.cleanup_compact && !topic.cleanup_delete);
    assert!(rules.requires_keys && rules.log_append_time);
    assert_eq!(rules.compression, Some(Compression::Zstd));
    assert_eq!((rules.max_batch_bytes, rules.max_inflated_bytes), (500, 64 << 20));
}

#[test]
fn topic_settings_are_checked_alone_and_against_each_other() {
    let broker = config("log.cleaner.max.compaction.lag.ms=10");
    let validate = |key, value| TopicConfig::validate(&broker, &map(&[(key, value)]));
    for (key, value, expected) in [
        ("log.retention.ms", "1", "did you mean retention.ms?"),
        ("segment.bytes", "1048575", "from 1048576"),
        ("retention.ms", "-2", "from -1"),
        ("cleanup.policy", "delete,Compact", "compact, delete"),
        ("min.cleanable.dirty.ratio", "NaN", "from 0 to 1"),
        ("compression.gzip.level", "0", "from 1 to 9"),
        ("leader.replication.throttled.replicas", "0:1,*", "partition:broker"),
        ("min.compaction.lag.ms", "11", "max.compaction.lag.ms (10)"),
        ("remote.storage.enable", "TRUE", "tiered storage"),
    ] {
        let error = validate(key, value).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    assert_eq!(validate("cleanup.policy", "compact, delete"), Ok(()));
    assert_eq!(validate("leader.replication.throttled.replicas", "0:1, 1:2"), Ok(()));
}

#[test]
fn only_the_topic_settings_that_do_nothing_are_reported() {
    let overrides = map(&[("cleanup.policy", "delete"), ("preallocate", "true")]);
    let reported = TopicConfig::without_effect(&overrides);
    assert!(matches!(&reported[..], [one] if one.starts_with("preallocate")), "{reported:?}");
}

#[test]
fn a_description_gives_the_source_and_every_synonym_strongest_first() {
    use SettingSource::{Default, StaticBroker, Topic};
    let broker = config("log.roll.hours=2\nlog.retention.ms=9");
    let topic = TopicConfig::describe(&broker, &map(&[("segment.ms", "5")]));
    let summary = |all: &[DescribedSetting], name: &str| {
        let found = all.iter().find(|setting| setting.name == name).unwrap();
        let row_name = |name: &str| table::broker_setting(name).map_or("segment.ms", |it| it.name);
        let synonyms: Vec<_> =
            found.synonyms.iter().map(|s| (row_name(&s.name), s.source)).collect();
        (found.value.clone().unwrap_or("null".into()), found.source, synonyms)
    };
    let hours = [("log.roll.hours", StaticBroker), ("log.roll.hours", Default)];

    assert_eq!(summary(&topic, "segment.ms"), ("5".into(), Topic, vec![("segment.ms", Topic)]));
    assert_eq!(summary(&topic, "flush.ms").2, []);
    assert_eq!(summary(&topic, "retention.ms").1, StaticBroker);
    assert_eq!(summary(&topic, "segment.bytes").2, [("log.segment.bytes", Default)]);
    let broker = broker.describe();
    assert_eq!(summary(&broker, "log.roll.hours"), ("2".into(), StaticBroker, hours.into()));
    assert_eq!(summary(&broker, "log.roll.ms"), ("null".into(), Default, vec![]));
    assert_eq!(summary(&broker, "log.retention.hours").1, Default);
}

#[test]
fn each_key_is_listed_once_and_each_default_is_allowed() {
    let mut seen = BTreeSet::new();
    for name in table::broker_settings().map(|setting| setting.name).chain(ignored::keys()) {
        assert!(seen.insert(name), "{name} is listed twice");
    }
    for setting in table::broker_settings().chain(table::topic_settings().map(|row| &row.setting)) {
        let normalized = setting.default.and_then(|default| setting.kind.normalize(default));
        assert_eq!(normalized.as_deref(), setting.default, "{}", setting.name);
    }
}

#[test]
fn every_value_that_is_accepted_fits_its_field() {
    let values = ["", ",", "-2", "-1", "0", "32768", "2147483647", "9223372036854775807", "é:@"];
    let defaults = config("");
    let mut accepted = 0;
    for value in values {
        for setting in table::broker_settings() {
            if let Ok(config) = load("", &[(setting.name, value)]).0 {
                assert!(TopicConfig::resolve(&config, &map(&[])).segment_ms > 0);
                accepted += 1;
            }
        }
        for row in table::topic_settings() {
            let topic = TopicConfig::resolve(&defaults, &map(&[(row.setting.name, value)]));
            assert!(topic.segment_bytes >= 1 << 20);
        }
    }
    assert!(accepted > 100);
}

#[test]
fn a_mangled_file_is_read_or_refused_with_a_place() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let mut content = COMBINED_NODE.as_bytes().to_vec();
        for _ in 0..3 {
            let at = random.usize(..content.len());
            content[at] = *random.choice(b"\\\n\r:=,[]@ #u0\xff").unwrap();
        }
        let file = SettingsFile { name: "f", content: &content };
        match Config::load(Some(file), &[], &mut Vec::new()) {
            Ok(config) => assert!(config.broker_listeners().next().is_some()),
            Err(error) => assert!(error.to_string().starts_with("f, line "), "{error}"),
        }
    }
}

#[test]
fn a_private_key_that_lacks_its_backslashes_stays_out_of_the_warnings() {
    let pasted = "ssl.keystore.key=-----BEGIN PRIVATE KEY-----\n\
                  MIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHBG0wawIBAQQg+hunter2/hunter2\n\
                  Zhunter2Q==\n\
                  -----END PRIVATE KEY-----";

    let warnings = load(pasted, &[]).1.join("\n");

    assert!(warnings.contains("line 3: this line is ignored"), "{warnings}");
    assert!(!warnings.contains("hunter2"), "{warnings}");
}

#[test]
fn an_address_with_a_password_is_not_described() {
    let key = "sasl.oauthbearer.token.endpoint.url";
    let described = |url: &str| {
        let all = config(&format!("{key}={url}\nlistener.name.other.{key}={url}")).describe();
        format!("{:?}", Vec::from_iter(all.iter().filter(|it| it.name.ends_with(key))))
    };

    assert!(described("https://issuer.example/token").contains("issuer.example"));
    assert!(!described("https://node:hunter2@issuer.example/token").contains("hunter2"));
    assert!(!described("https://issuer.example/token?key=hunter2").contains("hunter2"));
}

#[test]
fn settings_for_logins_are_not_passed_over_where_nobody_has_to_log_in() {
    for key in ["plain.sasl.jaas.config", "sasl.enabled.mechanisms", "connections.max.reauth.ms"] {
        assert_refused(&format!("listener.name.plaintext.{key}=1"), "which asks for no login");
    }
    assert_warned("sasl.enabled.mechanisms=GSSAPI", "no listener uses SASL_PLAINTEXT");
}
