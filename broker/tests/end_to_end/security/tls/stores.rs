//! Stores as OpenSSL and keytool write them, under the Java client and librdkafka.

use std::fs;
use std::process::Command;

use rcgen::{DnType, KeyPair};

use crate::harness::settings::BROKER;
use crate::harness::*;

#[track_caller]
fn run_in(node: &Node, line: &str, input: &str) -> String {
    let mut words = line.split_whitespace();
    run(Command::new(words.next().unwrap()).args(words).current_dir(node.dir()), input).stdout
}

#[track_caller]
fn keytool(node: &Node, arguments: &str) {
    run_in(
        node,
        &format!("keytool -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC -noprompt {arguments}"),
        "",
    );
}

/// A node with an RSA key in `node.pem`, which insists on certificates, and has no stores set.
fn prepare(node: &mut Node) {
    let authority = Authority::new();
    let key = KeyPair::from_pem(&run_in(node, "openssl genpkey -algorithm RSA", "")).unwrap();
    let identity = authority.issue_for(key, &[(DnType::CommonName, NODE_NAME)], LOOPBACK);
    node.with_tls(&authority).set("ssl.client.auth", "required");
    replace_file(&node.dir().join("node.pem"), identity.pem());
    for key in ["keystore.type", "keystore.location", "truststore.type", "truststore.location"] {
        node.unset(&format!("ssl.{key}"));
    }
}

/// Starts the node with these stores. A Java client with the same ones and kcat write and read.
fn serve_both_clients(node: &mut Node, stores: &[(&str, &str)], version: &str) {
    let dir = node.dir().display().to_string();
    let mut properties = format!("security.protocol=SSL\nssl.enabled.protocols={version}\n");
    for (key, value) in stores {
        let value =
            if key.ends_with("location") { format!("{dir}/{value}") } else { (*value).into() };
        node.set(key, &value);
        properties += &format!("{key}={}\n", value.replace('\n', " \\\n"));
    }
    fs::write(node.dir().join("client.properties"), properties).unwrap();
    node.set("ssl.enabled.protocols", version);
    let topic = node.start().client().new_topic(1, &[]).name;
    let (server, properties) = (node.address(), format!("{dir}/client.properties"));
    let kcat = format!(
        "kcat -b {server} -t {topic} -X security.protocol=SSL -X ssl.ca.location=authority.pem \
         -X ssl.key.location=node.pem -X ssl.certificate.location=node.pem -X fetch.wait.max.ms=10"
    );

    let lines: String = (0..3000).map(|n| format!("line {n} {}\n", "x".repeat(n % 300))).collect();
    run_in(node, &format!("{kcat} -P"), &lines);
    let read = console_consumer(&format!(
        "--bootstrap-server {server} --consumer.config {properties} --topic {topic} --partition 0 \
         --offset earliest --max-messages 3000"
    ));
    assert!(read == lines);

    let produce = format!(
        "--topic {topic} --num-records 300 --record-size 999 --throughput -1 \
         --producer.config {properties} --producer-props bootstrap.servers={server}"
    );
    assert_mentions(&tool("ProducerPerformance", &produce), &["300 records sent"]);
    let read = run_in(node, &format!("{kcat} -C -e -X check.crcs=true"), "");
    assert!(read.starts_with(&lines) && read.len() == lines.len() + 300 * 1000);
    node.stop();
}

#[track_caller]
fn assert_refused(node: &mut Node, key: &str, value: &str, complaint: &str) {
    let log = node.set(key, value).refusal();
    assert_mentions(&log, &[complaint]);
    assert!(!log.contains("secret"), "{log}");
}

#[test]
fn both_clients_work_with_pkcs12_and_jks_stores() {
    on_one_node(|node| {
        prepare(node);
        run_in(
            node,
            "openssl pkcs12 -export -in node.pem -certfile authority.pem -name node -out node.p12 -passout pass:store-secret",
            "",
        );
        let trust = "-importcert -file authority.pem -storepass trust-secret";
        keytool(node, &format!("{trust} -keystore trust.p12 -storetype PKCS12"));
        keytool(node, &format!("{trust} -keystore trust.jks -storetype JKS"));
        keytool(
            node,
            "-importkeystore -srckeystore node.p12 -srcstorepass store-secret -srcalias node \
             -destkeystore node.jks -deststoretype JKS -deststorepass store-secret -destkeypass key-secret",
        );
        let stores = |kind, keys, trust| {
            vec![
                ("ssl.keystore.type", kind),
                ("ssl.keystore.location", keys),
                ("ssl.keystore.password", "store-secret"),
                ("ssl.truststore.type", kind),
                ("ssl.truststore.location", trust),
                ("ssl.truststore.password", "trust-secret"),
            ]
        };

        serve_both_clients(node, &stores("PKCS12", "node.p12", "trust.p12"), "TLSv1.3");
        node.set("ssl.keystore.type", "JKS").start().stop();
        assert_refused(
            node,
            "ssl.keystore.password",
            "no-secret",
            "node.p12: the store's password is wrong",
        );

        let jks =
            [stores("JKS", "node.jks", "trust.jks"), vec![("ssl.key.password", "key-secret")]];
        serve_both_clients(node, &jks.concat(), "TLSv1.2");
        node.unset("ssl.truststore.password").start().stop();
        assert_refused(
            node,
            "ssl.truststore.password",
            "no-secret",
            "trust.jks: the store's password is wrong",
        );
        assert_refused(node, "ssl.key.password", "no-secret", "check ssl.key.password");
        assert_refused(node, "ssl.keystore.location", "trust.p12", "password is wrong");
        assert_refused(node, "ssl.keystore.location", "node.pem", "set the store's type to PEM");
        assert_refused(node, "ssl.keystore.location", "missing.jks", "missing.jks: cannot read it");
    });
}

#[test]
fn both_clients_work_with_pem_files_and_with_pem_text_and_encrypted_keys() {
    on_one_node(|node| {
        prepare(node);
        let types = [("ssl.keystore.type", "PEM"), ("ssl.truststore.type", "PEM")];
        let files =
            [("ssl.keystore.location", "node.pem"), ("ssl.truststore.location", "authority.pem")];
        serve_both_clients(node, &[types, files].concat(), "TLSv1.3");
        node.unset("ssl.keystore.location").unset("ssl.truststore.location");

        let encrypted = |node: &Node, scheme| {
            run_in(
                node,
                &format!("openssl pkcs8 -topk8 -in node.pem {scheme} -passout pass:key-secret"),
                "",
            )
        };
        let (key, chain) =
            (encrypted(node, "-v1 PBE-SHA1-3DES"), run_in(node, "openssl x509 -in node.pem", ""));
        let trusted = fs::read_to_string(node.dir().join("authority.pem")).unwrap();
        let text = [
            ("ssl.keystore.key", key.trim()),
            ("ssl.key.password", "key-secret"),
            ("ssl.keystore.certificate.chain", chain.trim()),
            ("ssl.truststore.certificates", trusted.trim()),
        ];
        serve_both_clients(node, &[&types[..], &text].concat(), "TLSv1.2");

        let key = encrypted(node, "-v2 aes-256-cbc");
        node.set("ssl.keystore.key", key)
            .set("listener.name.controller.ssl.key.password", "key-secret");
        let described =
            format!("{:?}", node.start().client().settings_of((BROKER, &NODE_ID.to_string())));
        assert!(described.contains("ssl.keystore.key"));
        assert!(!described.contains("key-secret") && !described.contains("PRIVATE KEY"));
        node.unset("listener.name.controller.ssl.key.password");
        assert_refused(node.stop(), "ssl.key.password", "no-secret", "check ssl.key.password");
        assert_refused(node, "ssl.key.password", "", "its key is encrypted");
    });
}
