//! The Java client, two releases of librdkafka, and kafka-python.

use std::fs;
use std::process::Command;

use super::issuer::Issuer;
use super::*;

/// A started node that offers every mechanism to ann, and a topic for her.
struct Offering<'a> {
    node: &'a Node,
    issuer: Issuer,
    topic: Topic,
}

impl<'a> Offering<'a> {
    fn start(node: &'a mut Node) -> Self {
        let issuer = Issuer::start();
        format_with_users(node, "", &["ann"]);
        node.with_sasl(&["ann"]).trust_issuer(&format!("{}/keys", issuer.url));
        node.set("sasl.enabled.mechanisms", MECHANISMS.join(",")).start();
        Self { topic: node.client().new_topic(1, &[]), node, issuer }
    }

    /// Writes a file of client settings, and returns its path.
    fn settings(&self, name: &str, mechanism: &str, more: &str) -> String {
        let (file, address) = (self.node.dir().join(name), self.node.address());
        let common =
            format!("bootstrap.servers={address}\nsecurity.protocol={}", self.node.sasl_protocol());
        fs::write(&file, format!("{common}\nsasl.mechanism={mechanism}\n{more}")).unwrap();
        file.display().to_string()
    }

    fn trust(&self, key: &str) -> String {
        let line = format!("\n{key}={}/authority.pem", self.node.dir().display());
        if self.node.tls.is_some() { line } else { String::new() }
    }

    fn for_java(&self, name: &str, mechanism: &str, user: &str) -> String {
        let (url, secret) = (&self.issuer.url, password_of(user));
        let more = match mechanism {
            "OAUTHBEARER" => format!(
                "sasl.jaas.config={}\n\
                 sasl.oauthbearer.token.endpoint.url={url}/token\n\
                 sasl.oauthbearer.client.credentials.client.id={user}\n\
                 sasl.oauthbearer.client.credentials.client.secret={secret}\n\
                 sasl.login.callback.handler.class=\
                 org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler",
                jaas(mechanism, "")
            ),
            _ => format!("sasl.jaas.config={}", jaas(mechanism, &jaas_user(user))),
        };
        self.settings(
            name,
            mechanism,
            &(more + &self.trust("ssl.truststore.type=PEM\nssl.truststore.location")),
        )
    }

    fn for_librdkafka(&self, mechanism: &str) -> String {
        let more = match mechanism {
            "OAUTHBEARER" => format!("token={}", self.issuer.token("ann")),
            _ => format!("sasl.username=ann\nsasl.password={}", password_of("ann")),
        };
        self.settings(mechanism, mechanism, &(more + &self.trust("ssl.ca.location")))
    }

    fn run_python(&self, library: &str, mechanisms: &[&str]) {
        let files: Vec<_> = mechanisms.iter().map(|it| self.for_librdkafka(it)).collect();
        let arguments = format!("{library} {} {}", self.topic.name, files.join(" "));
        let program = Standalone::python("logins.py", &arguments);
        wait_until("each has written", || program.lines().len() == mechanisms.len());
        assert_eq!(program.lines(), all_ok(mechanisms));
    }

    fn stored(&self) -> Vec<String> {
        values(&self.node.client().read_all(&self.topic, 0))
    }

    fn serves_java(&self) {
        let mut files = MECHANISMS.map(|it| self.for_java(it, it, "ann")).to_vec();
        files.push(self.for_java("stranger", SCRAM_256, "eve"));
        let arguments = format!("{} 0 {}", self.topic.name, files.join(" "));
        let printed = Hosted::start("Logins", &arguments).output();

        let expected = all_ok(&MECHANISMS).join("\n") + "\nstranger SaslAuthenticationException\n";
        assert_eq!(printed, expected);
        assert_eq!(self.stored(), MECHANISMS);
    }

    /// kcat's is older than 2.6.1, and so repeats its SCRAM nonce. It cannot send a signed token.
    fn serves_librdkafka(&self) {
        let before = self.stored().len();
        self.run_python("librdkafka", &MECHANISMS);
        for mechanism in &MECHANISMS[..3] {
            let arguments = ["-P", "-t", &self.topic.name, "-F", &self.for_librdkafka(mechanism)];
            run(Command::new("kcat").args(arguments), mechanism);
        }
        assert_eq!(self.stored()[before..], [&MECHANISMS[..], &MECHANISMS[..3]].concat());
    }
}

fn all_ok(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| format!("{name} ok")).collect()
}

#[test]
fn real_clients_log_in_with_every_mechanism() {
    on_one_node(|node| {
        let offering = Offering::start(node);
        offering.serves_java();
        offering.serves_librdkafka();
        // It shakes hands in version 0.
        offering.run_python("kafka-python", &MECHANISMS[..3]);
    });
}

#[test]
fn real_clients_log_in_with_every_mechanism_over_tls() {
    on_one_node(|node| {
        let offering = Offering::start(node.with_tls(&Authority::new()));
        offering.serves_java();
        offering.serves_librdkafka();
    });
}

#[test]
fn a_java_producer_renews_its_session_and_goes_on() {
    on_one_node(|node| {
        node.set("listener.name.plaintext.scram-sha-256.connections.max.reauth.ms", 1000);
        let offering = Offering::start(node);
        let file = offering.for_java("renewing", SCRAM_256, "ann");

        let printed =
            Hosted::start("Logins", &format!("{} 3 {file}", offering.topic.name)).output();

        assert_eq!(printed, "renewing ok\n");
    });
}
