//! What a connection may do before, during and after its login.

use std::time::{Duration, Instant};

use bytes::Buf;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::Decodable;

use super::*;

#[test]
fn before_the_login_only_api_versions_and_sasl_are_served() {
    on_own_nodes(|node| {
        let topic = node.with_sasl(&["ann"]).start().client().new_topic(1, &[]);

        node.client_as("ann").assert_is_served();
        let mut client = node.stranger();
        client.write(&with_size_prefix(b"\0\x12\0\x63\0\0\0\x2a\0\x01c\0"));
        let mut frame = client.read_frame().unwrap();
        assert_eq!(frame.get_i32(), 42);
        let refusal = ApiVersionsResponse::decode(&mut frame, 0).unwrap();
        assert_eq!(refusal.error_code, UNSUPPORTED_VERSION);
        let served = client.call(0, &ApiVersionsRequest::default()).api_keys;
        assert!(served.iter().any(|api| api.api_key == ApiKey::SaslHandshake as i16));
        assert_eq!(client.log_in("ann"), 0);
        client.append(&topic, 0, &Batch::of(["after"]));

        assert!(node.stranger().try_call(12, &no_topics()).is_err());
        let produce = topic.produce([(0, Batch::of(["before"]).encode())]);
        assert!(node.stranger().try_call(9, &produce).is_err());
        let mut halfway = node.stranger();
        assert_eq!(halfway.call(1, &sasl_handshake("PLAIN")).error_code, NONE);
        halfway.try_call(9, &produce).ok();
        assert!(halfway.is_closed());
        assert_eq!(values(&client.read_all(&topic, 0)), ["after"]);
    });
}

#[test]
fn both_handshakes_work_even_with_a_request_right_behind_them() {
    on_own_nodes(|node| {
        node.with_sasl(&["ann"]).start();
        let message = plain_message("ann", &password_of("ann"));

        let (mut bare, mut wire) = (node.stranger(), with_size_prefix(message.as_bytes()));
        assert_eq!(bare.call(0, &sasl_handshake("PLAIN")).mechanisms, [text("PLAIN")]);
        let behind = bare.encode(12, &no_topics(), &mut wire);
        bare.write(&wire);
        assert!(bare.read_frame().unwrap().is_empty());
        assert_eq!(bare.receive(behind).brokers.len(), 1);

        let mut wrong = node.stranger();
        wrong.call(0, &sasl_handshake("PLAIN"));
        wrong.write(&with_size_prefix(plain_message("ann", "wrong").as_bytes()));
        assert!(wrong.is_closed());

        for version in 0..=2 {
            let mut client = node.stranger();
            client.call(1, &sasl_handshake("PLAIN"));
            assert_eq!(client.call(version, &sasl_message(&message)).error_code, NONE);
            assert_eq!(client.call(1, &sasl_handshake("PLAIN")).error_code, ILLEGAL_SASL_STATE);
            assert_eq!(client.call(2, &sasl_message(&message)).error_code, ILLEGAL_SASL_STATE);
            client.assert_is_served();
        }

        let mut other = node.stranger();
        let reply = other.call(1, &sasl_handshake("GSSAPI"));
        assert_eq!(
            (reply.error_code, reply.mechanisms),
            (UNSUPPORTED_SASL_MECHANISM, vec![text("PLAIN")])
        );
        assert!(other.is_closed());
    });
}

#[test]
fn a_failed_login_is_delayed_closed_and_audited_on_one_line() {
    on_one_node(|node| {
        node.with_sasl(&["ann"]).set("connection.failed.authentication.delay.ms", 300).start();
        let refusal = |message: &str| {
            let (mut client, began) = (node.stranger(), Instant::now());
            let reply = client.try_log_in("PLAIN", message).unwrap();
            assert!(began.elapsed() >= Duration::from_millis(300));
            assert!(reply.error_code == SASL_AUTHENTICATION_FAILED && client.is_closed());
            reply
        };

        let wrong = refusal(&plain_message("ann", "not-hunter2"));
        assert_eq!(refusal(&plain_message("eve\nforged", &password_of("ann"))), wrong);
        assert_eq!(refusal(&format!("{ADMIN}\0ann\0{}", password_of("ann"))), wrong);

        await_line(node, &["audit", "login failed", "ann", "127.0.0.1", "PLAIN", "is wrong"]);
        await_line(node, &["audit", "eve", "forged", "no such user"]);
        await_line(node, &["audit", "act as another"]);
    });
}

#[test]
fn a_stranger_gets_a_small_frame_and_a_deadline_and_a_user_gets_neither() {
    on_one_node(|node| {
        let topic = node.with_sasl(&[]).start().client().new_topic(1, &[]);
        let mut large = node.stranger();
        large.write(&65_537_i32.to_be_bytes());
        assert!(large.is_closed());
        await_line(node, &["audit", "sasl.server.max.receive.size"]);

        node.stop().set("sasl.server.login.timeout.ms", 1500).start();
        let mut user = None;
        wait_until("a login is quick enough", || user.insert(node.try_client()).is_ok());
        let (mut silent, mut chatty) = (node.stranger(), node.stranger());
        wait_until("asking for versions buys no time", || {
            chatty.try_call(0, &ApiVersionsRequest::default()).is_err()
        });
        assert!(silent.is_closed());
        await_line(node, &["audit", "sasl.server.login.timeout.ms"]);
        user.unwrap().unwrap().append(&topic, 0, &Batch::of(["x".repeat(100_000).as_str()]));
    });
}

#[test]
fn a_session_that_is_not_renewed_or_is_renewed_by_another_user_is_closed() {
    on_one_node(|node| {
        let key = "listener.name.plaintext.scram-sha-256.connections.max.reauth.ms";
        format_with_users(node, "", &["ann", "bob"]);
        node.with_sasl(&[]).set("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256").set(key, 500);
        let topic = node.start().client().new_topic(1, &[]);
        let log_in = |client: &mut Client, user| client.scram(SCRAM_256, user, &password_of(user));
        let [mut idle, mut turncoat, mut lazy] = [(); 3].map(|()| node.stranger());
        let began = Instant::now();
        for client in [&mut idle, &mut turncoat, &mut lazy] {
            assert_eq!(log_in(client, "ann").session_lifetime_ms, 500);
        }

        let produce = topic.produce([(0, Batch::of(["a"]).encode())]);
        wait_until("the session ends", || lazy.try_call(9, &produce).is_err());
        assert!(began.elapsed() >= Duration::from_millis(500));
        await_line(node, &["audit", "ann", "unrenewed"]);

        assert_eq!(log_in(&mut turncoat, "bob").error_code, SASL_AUTHENTICATION_FAILED);
        assert!(turncoat.is_closed());
        assert_eq!(log_in(&mut idle, "ann").session_lifetime_ms, 500, "it was only idle");
    });
}

#[test]
fn describe_configs_shows_no_password() {
    on_one_node(|node| {
        node.with_sasl(&["ann"]).set("sasl.jaas.config", jaas("PLAIN", &jaas_user("bob")));
        node.set("sasl.oauthbearer.client.credentials.client.secret", "hunter2").start();
        let broker = describe_configs_request::DescribeConfigsResource::default()
            .with_resource_type(4)
            .with_resource_name(text(&NODE_ID.to_string()))
            .with_configuration_keys(None);
        let request = DescribeConfigsRequest::default()
            .with_resources(vec![broker])
            .with_include_synonyms(true);

        let configs = only(node.client().call(4, &request).results).configs;

        assert!(configs.iter().any(|it| &*it.name == "sasl.jaas.config" && it.is_sensitive));
        assert!(!format!("{configs:?}").contains("hunter2"));
    });
}

#[test]
fn a_listener_without_sasl_says_so_and_goes_on() {
    on_one_node(|node| {
        node.start();
        for address in [node.address(), node.controller_address()] {
            let mut client = Client::try_connect(address).unwrap();
            assert_eq!(client.call(1, &sasl_handshake("PLAIN")).error_code, ILLEGAL_SASL_STATE);
            assert_eq!(client.call(2, &sasl_message("")).error_code, ILLEGAL_SASL_STATE);
        }
    });
}
