//! Quotas and connection limits.

use std::time::{Duration, Instant};

use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::*;

use crate::harness::settings::*;
use crate::harness::*;

const OUR_CLIENT: (&str, Option<&str>) = ("client-id", Some("end-to-end"));

pub fn alter(
    client: &mut Client,
    entity: &[(&str, Option<&str>)],
    key: &str,
    value: Option<f64>,
) -> i16 {
    let entity = entity.iter().map(|(kind, name)| {
        EntityData::default().with_entity_type(text(kind)).with_entity_name(name.map(text))
    });
    let op = OpData::default().with_key(text(key)).with_value(value.unwrap_or(0.0));
    let entry = EntryData::default()
        .with_entity(entity.collect())
        .with_ops(vec![op.with_remove(value.is_none())]);
    only(client.call(1, &AlterClientQuotasRequest::default().with_entries(vec![entry])).entries)
        .error_code
}

fn is_served(client: &mut Client) -> bool {
    client.try_call(0, &ApiVersionsRequest::default()).is_ok()
}

/// A connection, once the node has noticed that earlier ones were closed.
fn admitted(node: &Node) -> Client {
    let mut client = None;
    wait_until("a connection is taken", || is_served(client.insert(node.client())));
    client.unwrap()
}

#[test]
fn a_produce_quota_is_shared_by_connections_on_all_cores_and_goes_when_removed() {
    on_one_node(|node| {
        let mut admin = node.start().client();
        let topic = admin.new_topic(2, &[]);
        let throttle_ms = |index, bytes| {
            let reply =
                node.client().call(12, &topic.produce([(index, Batch::filler(bytes).encode())]));
            let throttle_ms = reply.throttle_time_ms;
            assert_eq!(only(produced(reply)).error_code, NONE);
            throttle_ms
        };
        assert_eq!(alter(&mut admin, &[("user", None)], "producer_byte_rate", Some(1000.0)), NONE);

        assert_eq!(throttle_ms(0, 5000), 0, "ten seconds of the rate are free");
        assert!(throttle_ms(0, 300_000) > 280_000);
        assert!([0, 1, 0].iter().all(|index| throttle_ms(*index, 100) > 0));

        assert_eq!(alter(&mut admin, &[("user", None)], "producer_byte_rate", None), NONE);
        assert_eq!(throttle_ms(1, 300_000), 0);
    });
}

#[test]
fn a_client_that_ignores_its_throttle_time_is_held_to_its_rate() {
    on_one_node(|node| {
        let mut client = node.set("quota.window.num", 2).start().client();
        let topic = client.new_topic(1, &[]);
        alter(&mut client, &[OUR_CLIENT], "producer_byte_rate", Some(100_000.0));

        let started = Instant::now();
        (0..5).for_each(|_| _ = client.append(&topic, 0, &Batch::filler(50_000)));

        // Two are the burst, and the last is answered before it is paid for.
        assert!(started.elapsed() >= Duration::from_millis(500));
    });
}

#[test]
fn a_consumer_in_debt_gets_no_records_on_any_connection() {
    on_one_node(|node| {
        let mut client = node.start().client();
        let topic = client.new_topic(1, &[]);
        client.append(&topic, 0, &Batch::filler(300_000));
        alter(
            &mut client,
            &[("user", Some("ANONYMOUS")), OUR_CLIENT],
            "consumer_byte_rate",
            Some(1000.0),
        );

        let replies = [(); 2].map(|()| node.client().call(12, &topic.fetch([(0, 0)])));

        assert!(replies.iter().all(|reply| reply.throttle_time_ms > 0));
        assert_eq!(replies.map(|reply| batches(&only(fetched(reply))).len()), [1, 0]);
        assert_eq!(
            client.call(12, &topic.produce([(0, Batch::filler(99).encode())])).throttle_time_ms,
            0
        );
    });
}

#[test]
fn request_time_is_throttled_for_the_client_that_has_the_quota() {
    on_one_node(|node| {
        let mut client = node.start().client();
        let throttle_ms = || node.client().call(12, &MetadataRequest::default()).throttle_time_ms;

        alter(&mut client, &[("client-id", Some("other"))], "request_percentage", Some(1e-9));
        assert_eq!(throttle_ms(), 0);
        alter(&mut client, &[("client-id", None)], "request_percentage", Some(1e-9));
        wait_until("a request is throttled", || throttle_ms() > 0);
    });
}

#[test]
fn quotas_that_make_no_sense_are_refused() {
    on_one_node(|node| {
        let mut client = node.start().client();
        let (user, ip) = (("user", Some("ann")), ("ip", Some("127.0.0.1")));
        let cases: [(&[_], _, _); 10] = [
            (&[], "producer_byte_rate", 1.0),
            (&[user, user], "producer_byte_rate", 1.0),
            (&[user, ip], "producer_byte_rate", 1.0),
            (&[("group", None)], "producer_byte_rate", 1.0),
            (&[("ip", Some("not an address"))], "connection_creation_rate", 1.0),
            (&[ip], "producer_byte_rate", 1.0),
            (&[user], "connection_creation_rate", 1.0),
            (&[user], "producer_byte_rate", 0.0),
            (&[user], "producer_byte_rate", 1.5),
            (&[user], "request_percentage", f64::NAN),
        ];
        for (entity, key, value) in cases {
            assert_eq!(
                alter(&mut client, entity, key, Some(value)),
                INVALID_REQUEST,
                "{entity:?} {key}"
            );
        }
        assert_eq!(
            client.call(1, &DescribeClientQuotasRequest::default()).entries,
            Some(Vec::new())
        );
    });
}

#[test]
fn kafka_configs_sets_and_describes_quotas_that_outlast_a_kill() {
    on_one_node(|node| {
        let server = format!("--bootstrap-server {}", node.start().address());
        let configs = |arguments: &str| {
            Hosted::start("kafka.admin.ConfigCommand", &format!("{server} {arguments}")).output()
        };
        configs(
            "--alter --user ann --client app --add-config producer_byte_rate=1024,request_percentage=50",
        );
        configs("--alter --client-defaults --add-config consumer_byte_rate=2048");
        configs("--alter --ip 10.1.2.3 --add-config connection_creation_rate=7");
        configs("--alter --user ann --client app --delete-config request_percentage");
        node.kill().start();

        let of_ann = configs("--describe --user ann --client app");
        assert_mentions(
            &of_ann,
            &["user-principal 'ann'", "client-id 'app'", "producer_byte_rate=1024"],
        );
        assert!(!of_ann.contains("request_percentage"), "{of_ann}");
        let of_clients = configs("--describe --entity-type clients");
        assert_eq!(
            of_clients.trim(),
            "Quota configs for the default client-id are consumer_byte_rate=2048.0"
        );
        assert_mentions(
            &configs("--describe --entity-type ips"),
            &["10.1.2.3", "connection_creation_rate=7"],
        );
    });
}

#[test]
fn connections_from_one_address_are_limited_and_the_limit_changes_while_running() {
    on_one_node(|node| {
        node.set("max.connections.per.ip", 2).start();
        let [mut first, second] = [(); 2].map(|()| admitted(node));
        assert!(!is_served(&mut node.client()));

        drop(second);
        let _second = admitted(node);
        first.edit((BROKER, ""), &[(SET, "max.connections.per.ip.overrides", "127.0.0.1:3")]);
        let _third = admitted(node);
        assert!(!is_served(&mut node.client()));
    });
}

#[test]
fn the_broker_and_each_listener_have_a_limit_on_connections() {
    for key in ["max.connections", "listener.name.plaintext.max.connections"] {
        on_one_node(|node| {
            let _only = admitted(node.set(key, 1).start());
            assert!(!is_served(&mut node.client()), "{key}");
        });
    }
}

#[test]
fn an_address_over_its_rate_of_new_connections_is_turned_away_for_a_while() {
    on_one_node(|node| {
        alter(&mut node.start().client(), &[("ip", None)], "connection_creation_rate", Some(1.0));
        wait_until("a connection is turned away", || !is_served(&mut node.client()));
        admitted(node);
    });
}
