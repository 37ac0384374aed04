//! OAUTHBEARER: which tokens pass, for how long, and with which keys.

use super::issuer::*;
use super::*;

const KEYS: &str = "sasl.oauthbearer.jwks.endpoint";

fn with_tokens<'a>(node: &'a mut Node, keys_url: &str) -> &'a mut Node {
    node.with_sasl(&[]).trust_issuer(keys_url).set("sasl.enabled.mechanisms", "PLAIN,OAUTHBEARER");
    node.set("connection.failed.authentication.delay.ms", 0)
}

/// Takes a refusal through to its end.
#[track_caller]
fn passes(node: &Node, token: &str) -> bool {
    let mut client = node.stranger();
    let reply = client.try_log_in("OAUTHBEARER", &bearer_message(token)).unwrap();
    assert_eq!(reply.error_code, NONE);
    if reply.auth_bytes.is_empty() {
        client.assert_is_served();
        return true;
    }
    assert_eq!(reply.auth_bytes, r#"{"status":"invalid_token"}"#);
    assert_eq!(client.call(2, &sasl_message("\x01")).error_code, SASL_AUTHENTICATION_FAILED);
    assert!(client.is_closed());
    false
}

#[test]
fn a_token_needs_the_right_signature_issuer_audience_and_time() {
    on_one_node(|node| {
        let key = Key::new("one");
        let url = key.publish_to(node);
        with_tokens(node, &url).set("sasl.oauthbearer.clock.skew.seconds", 600).start();

        assert!(passes(node, &key.token("ann")));
        let forged = Key::new("one").token("ann");
        assert!(!passes(node, &forged) && !passes(node, "nonsense"));
        assert!(!passes(node, &key.sign(&claims("late", -HOUR_MS))));
        for claim in ["iss", "aud"] {
            let mut foreign = claims("ann", HOUR_MS);
            foreign[claim] = "foreign".into();
            assert!(!passes(node, &key.sign(&foreign)));
        }
        await_line(node, &["audit", "late", "OAUTHBEARER", "expired"]);
        await_line(node, &["audit", "expected.audience"]);
        assert!(!node.log().contains(&forged[forged.len() - 20..]));

        let mut refused = node.stranger();
        refused.try_log_in("OAUTHBEARER", &bearer_message(&forged)).unwrap();
        assert!(refused.try_call(12, &no_topics()).is_err());

        let mut client = node.stranger();
        let mut renew = |lifetime_ms| {
            let message = bearer_message(&key.sign(&claims("ann", lifetime_ms)));
            client.try_log_in("OAUTHBEARER", &message).unwrap().session_lifetime_ms
        };
        assert!((HOUR_MS / 2..=HOUR_MS).contains(&renew(HOUR_MS)));
        assert!((1..=500).contains(&renew(500)));
        wait_until("the session ends with its token", || {
            client.try_call(12, &no_topics()).is_err()
        });

        let next = Key::new("two");
        next.publish_to(node);
        wait_until("the old key is dropped", || !passes(node, &key.token("ann")));
        assert!(passes(node, &next.token("ann")));
    });
}

#[test]
fn a_new_key_is_fetched_for_the_login_that_needs_it_but_strangers_cause_no_flood() {
    on_one_node(|node| {
        let issuer = Issuer::start();
        with_tokens(node, &format!("{}/keys", issuer.url));
        node.set(&format!("{KEYS}.retry.backoff.max.ms"), HOUR_MS).start();
        let old = issuer.token("ann");
        assert!(passes(node, &old));

        issuer.with(|state| state.key = Some(Key::new("second")));
        assert!(passes(node, &issuer.token("ann")));
        assert!((0..5).all(|_| !passes(node, &old)));
        assert_eq!(issuer.with(|state| state.key_requests), 2);
    });
}

#[test]
fn a_node_needs_keys_to_start_and_then_keeps_them_while_the_issuer_is_away() {
    on_one_node(|node| {
        let issuer = Issuer::start();
        with_tokens(node, &format!("{}/keys", issuer.url));
        node.set(&format!("{KEYS}.refresh.ms"), 50)
            .set(&format!("{KEYS}.retry.backoff.max.ms"), 50);
        let token = issuer.token("ann");
        let key = issuer.with(|state| state.key.take());
        assert_mentions(&node.refusal(), &[&issuer.url, "503"]);

        issuer.with(|state| state.key = key);
        node.start();
        issuer.with(|state| state.key = None);
        await_line(node, &["keeping the keys", "503"]);
        assert!(passes(node, &token));

        issuer.with(|state| state.key = Some(Key::new("second")));
        wait_until("the withdrawn key is dropped", || !passes(node, &token));
    });
}

#[test]
fn keys_come_over_https_only_from_an_issuer_that_the_trust_store_vouches_for() {
    on_one_node(|node| {
        let authority = Authority::new();
        let (issuer, store) = (Issuer::over_tls(&authority.issue("issuer")), node.dir().join("ca"));
        let options =
            format!("ssl.truststore.type=PEM ssl.truststore.location=\"{}\"", store.display());
        with_tokens(node, &format!("{}/keys", issuer.url))
            .set(&format!("{KEYS}.retry.backoff.max.ms"), 50)
            .set(
                "listener.name.plaintext.oauthbearer.sasl.jaas.config",
                jaas("OAUTHBEARER", &options),
            );

        replace_file(&store, Authority::new().pem());
        assert_mentions(&node.refusal(), &[&issuer.url, "certificate"]);
        replace_file(&store, authority.pem());
        assert!(passes(node.start(), &issuer.token("ann")));
    });
}
