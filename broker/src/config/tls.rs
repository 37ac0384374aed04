//! The TLS settings of each listener and of a client, as far as they can be checked without files.

use super::{
    Config, ConfigError, SecurityProtocol, TlsSettings, per_listener, table,
    values::{Assignment, Origin, Values},
};
use crate::transport::TlsPolicy;

const CLIENT_AUTH: &str = "ssl.client.auth";

/// Keys that name Java code, with the values that ask for nothing but what Corelane does.
const JAVA_ONLY: &[(&str, &[&str])] = &[
    ("ssl.engine.factory.class", &["org.apache.kafka.common.security.ssl.DefaultSslEngineFactory"]),
    ("ssl.provider", &["SunJSSE"]),
    ("ssl.secure.random.implementation", &["NativePRNG", "NativePRNGNonBlocking"]),
    ("security.providers", &[]),
];

impl Config {
    /// The settings of TLS, with the listener's own in place of the node's.
    pub(crate) fn tls_of(&self, listener: &str) -> TlsSettings {
        let values = self.values.overlaid(&per_listener::prefix(listener));
        let mut settings = TlsSettings::read(&values.expect("a listener's values are checked"));
        if !self.heeds_client_auth(listener) {
            settings.client_auth = "none".to_owned();
        }
        settings
    }

    /// Whether this node takes connections there, as against only calling other nodes' listeners.
    pub(crate) fn opens(&self, listener: &str) -> bool {
        self.broker_listeners().chain(self.controller_listener()).any(|it| it.name == listener)
    }

    fn heeds_client_auth(&self, listener: &str) -> bool {
        let prefix = per_listener::prefix(listener);
        self.security_protocol(listener) != SecurityProtocol::SaslSsl
            || self.values.with_prefix(&prefix).any(|(key, ..)| key == CLIENT_AUTH)
    }
}

impl TlsSettings {
    /// Reads the `ssl.*` keys of a Kafka client's properties.
    pub(crate) fn of_client(property: &dyn Fn(&str) -> Option<String>) -> Result<Self, String> {
        let given = ssl_keys().filter_map(|key| {
            Some(Assignment {
                key: key.to_owned(),
                value: property(key)?,
                origin: Origin::Override,
            })
        });
        let values = Values::check(&given.collect::<Vec<_>>(), &mut Vec::new());
        values.and_then(|values| checked(&values, &mut Vec::new())).map_err(|error| error.problem)
    }
}

fn ssl_keys() -> impl Iterator<Item = &'static str> {
    table::broker_settings().map(|row| row.name).filter(|key| key.starts_with("ssl."))
}

pub(super) fn check(config: &Config, warnings: &mut Vec<String>) -> Result<(), ConfigError> {
    refuse_java(&config.values)?;
    // Not an error, since one file may serve nodes whose roles give them different listeners.
    if !config.listeners_in_use().iter().any(|name| config.security_protocol(name).has_tls()) {
        warnings.extend(ssl_keys().filter(|key| config.is_given(key)).map(|key| {
            let origin = config.values.origin(key);
            format!("{origin}: {key} is ignored: no listener uses SSL or SASL_SSL")
        }));
    }
    for listener in config.listeners_in_use() {
        let protocol = config.security_protocol(listener);
        let prefix = per_listener::prefix(listener);
        let values = config.values.overlaid(&prefix)?;
        let mut notes = Vec::new();
        if protocol.has_tls() {
            let settings = checked(&values, &mut notes).map_err(|error| ConfigError {
                problem: format!("for the listener {listener}, {}", error.problem),
                ..error
            })?;
            let has_key = settings.keystore_location.is_some() || settings.keystore_key.is_some();
            if config.opens(listener) && !has_key {
                let problem = format!(
                    "{listener} uses {} and has no certificate; set ssl.keystore.location",
                    protocol.name()
                );
                return Err(values.refuse("listeners", problem));
            }
            let has_trust = settings.truststore_location.is_some()
                || settings.truststore_certificates.is_some();
            let asks = settings.client_auth != "none" && config.heeds_client_auth(listener);
            if asks && config.opens(listener) && !has_trust {
                notes.push(format!(
                    "{}: {listener} takes a client's certificate from any authority that the \
                     system trusts; set ssl.truststore.location",
                    values.origin(CLIENT_AUTH)
                ));
            }
            if settings.client_auth != "none" && !config.heeds_client_auth(listener) {
                notes.push(format!(
                    "{}: {CLIENT_AUTH} is ignored for {listener}, which uses SASL_SSL; \
                     set {prefix}{CLIENT_AUTH} to ask its clients for certificates",
                    values.origin(CLIENT_AUTH)
                ));
            }
        } else if let Some((key, _, origin)) =
            config.values.with_prefix(&prefix).find(|(key, ..)| key.starts_with("ssl."))
        {
            let problem = format!(
                "{prefix}{} cannot be honoured, since {listener} uses {}; \
                 change that in listener.security.protocol.map, or remove the setting",
                key.escape_debug(),
                protocol.name()
            );
            return Err(ConfigError { origin: origin.clone(), problem });
        }
        notes.retain(|note| !warnings.contains(note));
        warnings.append(&mut notes);
    }
    Ok(())
}

fn checked(values: &Values, warnings: &mut Vec<String>) -> Result<TlsSettings, ConfigError> {
    refuse_java(values)?;
    let settings = TlsSettings::read(values);
    let refuse = |(key, problem): (&str, String)| values.refuse(key, problem);
    check_stores(&settings).map_err(|(key, problem)| refuse((key, problem.to_owned())))?;
    if settings.endpoint_identification.as_ref().is_some_and(|it| !it.eq_ignore_ascii_case("https"))
    {
        let problem = "make it https, or empty to check no host names";
        return Err(values.refuse("ssl.endpoint.identification.algorithm", problem));
    }
    for (key, item) in TlsPolicy::read(&settings).map_err(refuse)?.left_out {
        let (origin, item) = (values.origin(key), item.escape_debug());
        warnings.push(format!("{origin}: {key} allows {item}, which Corelane never uses"));
    }
    Ok(settings)
}

fn refuse_java(values: &Values) -> Result<(), ConfigError> {
    let asks_for_more = |(key, usual): &&(&str, &[&str])| {
        values.given(key).is_some_and(|value| !value.is_empty() && !usual.contains(&value))
    };
    JAVA_ONLY.iter().find(asks_for_more).map_or(Ok(()), |(key, _)| {
        Err(values.refuse(key, "Corelane runs no Java code, and its TLS is rustls; remove this"))
    })
}

fn check_stores(settings: &TlsSettings) -> Result<(), (&'static str, &'static str)> {
    const NOT_PEM: &str = "text in the settings is PEM; set this to PEM";
    const TWICE: &str = "the store is also given as text; remove one, or make it empty";
    const NO_FILE: &str = "the store has a password and no location; set that too";
    let is_key_pem = settings.keystore_type == "PEM";
    let (key, chain) = (settings.keystore_key.is_some(), settings.keystore_chain.is_some());
    let key_file = settings.keystore_location.is_some();
    let key_password = settings.keystore_password.is_some();
    let is_trust_pem = settings.truststore_type == "PEM";
    let trust_text = settings.truststore_certificates.is_some();
    let trust_file = settings.truststore_location.is_some();
    let trust_password = settings.truststore_password.is_some();
    let faults = [
        (key && !chain, "ssl.keystore.key", "set ssl.keystore.certificate.chain too"),
        (chain && !key, "ssl.keystore.certificate.chain", "set ssl.keystore.key too"),
        (key && !is_key_pem, "ssl.keystore.type", NOT_PEM),
        (key && key_file, "ssl.keystore.location", TWICE),
        (key_password && is_key_pem, "ssl.keystore.password", "PEM has none; use ssl.key.password"),
        (key_password && !key_file, "ssl.keystore.password", NO_FILE),
        (trust_text && !is_trust_pem, "ssl.truststore.type", NOT_PEM),
        (trust_text && trust_file, "ssl.truststore.location", TWICE),
        (trust_password && is_trust_pem, "ssl.truststore.password", "PEM has none; remove this"),
        (trust_password && !trust_file, "ssl.truststore.password", NO_FILE),
    ];
    faults.into_iter().find(|(holds, ..)| *holds).map_or(Ok(()), |(_, key, why)| Err((key, why)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::SettingsFile;

    const SSL: &str = "listeners=SSL://:1,PLAINTEXT://:2\nssl.keystore.location=k\n";

    fn load(more: &str) -> (Result<Config, ConfigError>, String) {
        let text = format!("{SSL}{more}");
        let (file, mut warnings) =
            (SettingsFile { name: "f", content: text.as_bytes() }, Vec::new());
        (Config::load(Some(file), &[], &mut warnings), warnings.join("\n"))
    }

    #[test]
    fn a_setting_that_cannot_be_honoured_stops_the_start() {
        for (line, complaint) in [
            ("ssl.keystore.location=", "SSL uses SSL and has no certificate"),
            ("ssl.provider=BCJSSE", "no Java code"),
            ("listener.name.ssl.ssl.engine.factory.class=a.B", "no Java code"),
            ("ssl.secure.random.implementation=SHA1PRNG", "no Java code"),
            ("security.providers=a.B", "no Java code"),
            ("ssl.keystore.type=PKCS11", "one of JKS, PKCS12, PEM"),
            ("ssl.trustmanager.algorithm=Spiffe", "one of PKIX"),
            ("listener.name.ssl.ssl.client.auth=true", "listener.name.ssl.ssl.client.auth is"),
            ("listener.name.SSL.ssl.client.auth=required", "lower case"),
            ("listener.name.plaintext.ssl.client.auth=required", "PLAINTEXT uses PLAINTEXT"),
            ("ssl.enabled.protocols=TLSv1.1", "TLSv1.2 or TLSv1.3"),
            ("ssl.cipher.suites=TLS_RSA_WITH_AES_128_CBC_SHA", "TLS_AES_128_GCM_SHA256"),
            ("ssl.enabled.protocols=TLSv1.2\nssl.cipher.suites=TLS_AES_128_GCM_SHA256", "ECDHE"),
            ("ssl.endpoint.identification.algorithm=ldaps", "https"),
            ("ssl.principal.mapping.rules=RULE:a", "neither DEFAULT nor"),
            ("ssl.keystore.key=hunter2", "ssl.keystore.certificate.chain"),
            ("ssl.keystore.type=PEM\nssl.keystore.password=hunter2", "use ssl.key.password"),
            ("ssl.truststore.certificates=hunter2", "set this to PEM"),
            ("ssl.truststore.password=hunter2", "no location"),
            ("inter.broker.listener.name=SSL\nsecurity.inter.broker.protocol=SSL", "only one"),
            (
                "listeners=SSL://:1,C://:2\ncontroller.listener.names=C",
                "C has no security protocol",
            ),
        ] {
            let error = load(line).0.expect_err(line).to_string();
            assert!(error.contains(complaint) && !error.contains("hunter2"), "{line}: {error}");
        }
    }

    #[test]
    fn what_is_left_unused_is_warned_about() {
        for (line, warning) in [
            ("ssl.enabled.protocols=TLSv1.2,TLSv1", "allows TLSv1, which"),
            ("ssl.cipher.suites=TLS_AES_256_GCM_SHA384,TLS_X", "allows TLS_X, which"),
            ("listeners=PLAINTEXT://:1", "ssl.keystore.location is ignored: no listener uses SSL"),
            ("ssl.client.auth=required", "any authority that the system trusts"),
            ("listener.name.other.ssl.client.auth=none", "no listener of that name"),
            ("listener.name.ssl.num.partitions=2", "no such setting"),
        ] {
            let (config, warnings) = load(line);
            assert!(config.is_ok() && warnings.contains(warning), "{line}: {warnings}");
        }
    }

    #[test]
    fn a_sasl_listener_asks_for_certificates_only_by_its_own_setting() {
        let sasl = "listeners=PLAINTEXT://:1,SASL_SSL://:2\nssl.client.auth=required\n\
                    sasl.enabled.mechanisms=SCRAM-SHA-256\n";
        let (config, warnings) = load(sasl);
        assert_eq!(config.unwrap().tls_of("SASL_SSL").client_auth, "none");
        assert!(warnings.contains("set listener.name.sasl_ssl.ssl.client.auth"), "{warnings}");

        let config = load(&format!("{sasl}listener.name.sasl_ssl.ssl.client.auth=required")).0;
        assert_eq!(config.unwrap().tls_of("SASL_SSL").client_auth, "required");
    }

    #[test]
    fn a_listeners_own_value_wins_and_picks_the_listener_between_brokers() {
        let more = "ssl.client.auth=requested\nlistener.name.ssl.ssl.keystore.location=own\n\
                    security.inter.broker.protocol=ssl";
        let config = load(more).0.unwrap();

        let settings = config.tls_of("SSL");
        assert_eq!(settings.keystore_location.unwrap().to_str(), Some("own"));
        assert_eq!(settings.client_auth, "requested");
        assert_eq!(config.inter_broker_listener(), "SSL");
        assert_eq!(load("").0.unwrap().inter_broker_listener(), "PLAINTEXT");
    }
}
