//! A `server.properties`, through the syntax and through every check of the settings.

use super::{Target, load_settings};
use crate::config::properties::{decode, parse};

pub(super) const TARGET: Target = Target { name: "properties", run, seeds, max_mib: 16 };

const SECURED: &str = r#"
listeners=IN://[::1]:1,OUT://h:2,CONTROLLER://:3
listener.security.protocol.map=IN:PLAINTEXT,OUT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
controller.listener.names=CONTROLLER
inter.broker.listener.name=IN
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256
listener.name.out.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule \
  required /* a */ user_a="b\u00e9" user_c='d';
ssl.principal.mapping.rules=RULE:^CN=(.*?),.*$/$1/L,DEFAULT
max.connections.per.ip.overrides=192.0.2.1:5
super.users=User:a;User:b
"#;

fn run(input: &[u8]) {
    let pairs = |text: &str| {
        Some(Vec::from_iter(parse(text).ok()?.into_iter().map(|it| (it.key, it.value))))
    };
    if let Some(entries) = pairs(&decode(input)) {
        let escape =
            |text: &str| String::from_iter(text.encode_utf16().map(|it| format!("\\u{it:04x}")));
        let lines =
            entries.iter().map(|(key, value)| format!("{}={}\n", escape(key), escape(value)));
        assert_eq!(pairs(&String::from_iter(lines)), Some(entries));
    }
    match load_settings(input) {
        Ok(config) => assert!(config.logins().is_ok(), "a node starts with these unchecked"),
        Err(error) => assert!(error.to_string().contains(": "), "it names no place: {error}"),
    }
}

fn seeds() -> Vec<Vec<u8>> {
    let defaults = load_settings(b"").expect("valid defaults").describe();
    let lines = defaults.chunks(8).map(|settings| {
        let lines = settings
            .iter()
            .map(|it| format!("{}={}\n", it.name, it.value.as_deref().unwrap_or("1")));
        String::from_iter(lines)
    });
    let files = [include_str!("../../../deploy/config/combined.properties"), SECURED];
    let utf16 = b"\xff\xfea\0=\0\xe9\0".to_vec();
    lines.chain(files.map(String::from)).map(Vec::from).chain([utf16]).collect()
}
