//! Handshakes, names and records on one node.

use kafka_protocol::messages::ApiVersionsRequest;
use rcgen::{DnType, KeyPair};

use super::{await_log, is_served};
use crate::harness::*;

#[test]
fn pipelined_records_of_any_size_come_back_whole_while_the_connection_changes_cores() {
    on_both_engines(|node| {
        let mut client = node.with_tls(&Authority::new()).start().client();
        let topic = client.new_topic(4, &[]);
        let lens = [10, 900, 16_300, 16_400, 40_000, 300_000].into_iter().chain([5; 30]);
        let values: Vec<String> = lens
            .map(|len| {
                (0..)
                    .flat_map(|n: u32| n.to_string().into_bytes())
                    .take(len)
                    .map(char::from)
                    .collect()
            })
            .collect();
        // A run of requests for one partition takes the connection to that partition's core.
        for index in 0..4 {
            let mut wire = Vec::new();
            let requests =
                values.iter().map(|it| topic.produce([(index, Batch::of([it]).encode())]));
            let pending: Vec<_> = requests.map(|it| client.encode(9, &it, &mut wire)).collect();
            client.write(&wire);
            for (offset, pending) in (0..).zip(pending) {
                let reply = only(produced(client.receive(pending)));
                assert_eq!((reply.error_code, reply.base_offset), (NONE, offset));
            }
        }
        // After a restart all of it comes from files, and version 11 ends with the records.
        let mut client = node.stop().start().client();
        client.await_leader(&topic, 3);
        for version in [11, 12] {
            let reply = client.call(version, &topic.fetch((0..4).map(|index| (index, 0))));
            let partitions = fetched(reply);
            assert_eq!(partitions.len(), 4);
            assert!(partitions.iter().all(|it| crate::harness::values(&batches(it)) == values));
        }
    });
}

#[test]
fn a_client_certificate_is_checked_whenever_it_is_asked_for() {
    on_one_node(|node| {
        let authority = Authority::new();
        let (known, forged) = (authority.issue("alice"), Authority::new().issue("alice"));
        node.with_tls(&authority);
        for (mode, expected) in [
            ("none", [true; 3]),
            ("requested", [true, true, false]),
            ("required", [false, true, false]),
        ] {
            node.set("listener.name.plaintext.ssl.client.auth", mode).start();
            let served =
                [None, Some(&known), Some(&forged)].map(|it| is_served(node, &authority, it));
            assert_eq!(served, expected, "{mode}");
            node.stop();
        }
    });
}

#[test]
fn the_mapping_rules_make_the_name_that_is_authorized() {
    on_one_node(|node| {
        let authority = Authority::new();
        node.with_tls(&authority)
            .set(
                "ssl.principal.mapping.rules",
                "RULE:CN=(.*),OU=Staff/$1/L,RULE:^(CN=node|.*O=Shop)$/$1/",
            )
            .set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
            .set("super.users", r"User:CN=node;User:alice;User:CN=a\,b,O=Shop")
            .start();
        let identity = |unit: (DnType, &str), name| {
            authority.issue_for(
                KeyPair::generate().unwrap(),
                &[unit, (DnType::CommonName, name)],
                "x",
            )
        };
        let may_create = |identity: Option<&Identity>| {
            let mut client =
                Client::over_tls(node.address(), &authority.client_config(identity)).unwrap();
            let request = create_topics(vec![Topic::unknown().creatable(1, &[])]);
            only(client.call(7, &request).topics).error_code == NONE
        };

        assert!(may_create(Some(&identity((DnType::OrganizationalUnitName, "Staff"), "Alice"))));
        assert!(may_create(Some(&identity((DnType::OrganizationName, "Shop"), "a,b"))));
        assert!(!may_create(Some(&identity((DnType::OrganizationalUnitName, "Staff"), "Bob"))));
        await_log(node, "User:bob");
        assert!(!may_create(None));
        await_log(node, "User:ANONYMOUS");
        assert!(!is_served(node, &authority, Some(&authority.issue("alice"))));
        await_log(node, "matches CN=alice");
    });
}

#[test]
fn a_client_that_stalls_or_speaks_no_tls_is_closed_and_logged() {
    on_one_node(|node| {
        node.with_tls(&Authority::new())
            .set("listener.name.controller.ssl.handshake.timeout.ms", 50);
        node.start();

        let mut plain = Client::try_connect(node.address()).unwrap();
        assert!(plain.try_call(0, &ApiVersionsRequest::default()).is_err());
        await_log(node, "does not speak TLS");

        let mut stalling = Client::try_connect(node.controller_address()).unwrap();
        stalling.write(&[22, 3, 1]);
        assert!(stalling.is_closed());
        await_log(node, "ssl.handshake.timeout.ms");

        let mut rude = node.client();
        rude.write(&i32::MAX.to_be_bytes());
        assert!(rude.is_closed(), "the node says goodbye before it closes");
        node.client().assert_is_served();
    });
}

#[test]
fn the_node_picks_the_cheapest_cipher_unless_its_settings_say_otherwise() {
    on_one_node(|node| {
        let suite = |node: &mut Node| {
            let suite = node.start().client().tls().negotiated_cipher_suite().unwrap().suite();
            node.stop();
            format!("{suite:?}")
        };
        assert_eq!(suite(node.with_tls(&Authority::new())), "TLS13_AES_128_GCM_SHA256");
        node.set("ssl.enabled.protocols", "TLSv1.2");
        assert_eq!(suite(node), "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256");
        let chosen = "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256";
        assert_eq!(
            suite(node.unset("ssl.enabled.protocols").set("ssl.cipher.suites", chosen)),
            chosen
        );
    });
}
