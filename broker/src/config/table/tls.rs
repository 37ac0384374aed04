//! The settings of TLS.

use std::path::PathBuf;

use super::area::area;
use crate::config::{
    Secret,
    setting::{Kind::*, Reason, int_from},
};

const STORE_TYPES: &[&str] = &["JKS", "PKCS12", "PEM"];

area! {
    TlsSettings, "TLS", prefixes ["listener.name."];
    /// The format of the key store. JKS and PKCS12 each read both.
    "ssl.keystore.type": OneOfAnyCase(STORE_TYPES), default "JKS" => keystore_type: String;
    /// The file with the node's private key and certificate chain. It is read again when it changes.
    "ssl.keystore.location": Text => keystore_location: Option<PathBuf>;
    /// The password of a JKS or PKCS12 key store.
    "ssl.keystore.password": Password => keystore_password: Option<Secret>;
    /// The password of an encrypted PEM key, or of a JKS key that has its own.
    "ssl.key.password": Password => key_password: Option<Secret>;
    /// The private key as PEM text, in place of a file.
    "ssl.keystore.key": Password => keystore_key: Option<Secret>;
    /// That key's certificate and its issuers, as PEM text.
    "ssl.keystore.certificate.chain": Password => keystore_chain: Option<Secret>;
    /// The format of the trust store.
    "ssl.truststore.type": OneOfAnyCase(STORE_TYPES), default "JKS" => truststore_type: String;
    /// The file with the certificates to trust; by default, the system's. It is read again when
    /// it changes.
    "ssl.truststore.location": Text => truststore_location: Option<PathBuf>;
    /// The password of a JKS or PKCS12 trust store.
    "ssl.truststore.password": Password => truststore_password: Option<Secret>;
    /// The certificates to trust as PEM text, in place of a file.
    "ssl.truststore.certificates": Password => truststore_certificates: Option<Secret>;
    /// Whether clients must show a certificate. A SASL_SSL listener heeds only its own value.
    "ssl.client.auth": OneOfAnyCase(&["none", "requested", "required"]), default "none"
        => client_auth: String;
    /// How a certificate's subject becomes a user's name.
    "ssl.principal.mapping.rules": Text, default "DEFAULT" => principal_mapping_rules: String;
    /// With `https`, another node's certificate must name the host that was called. Empty turns
    /// that off.
    "ssl.endpoint.identification.algorithm": Text, default "https"
        => endpoint_identification: Option<String>;
    /// The versions that may be used. Those before TLSv1.2 never are.
    "ssl.enabled.protocols": SomeOf(&["TLSv1.3", "TLSv1.2", "TLSv1.1", "TLSv1", "SSLv3", "SSLv2Hello"]),
        default "TLSv1.2,TLSv1.3" => enabled_protocols: Vec<String>;
    /// With TLSv1.2, the node does not offer TLSv1.3 when it calls another.
    "ssl.protocol": OneOfAnyCase(&["TLSv1.3", "TLSv1.2", "TLS"]), default "TLSv1.3"
        => protocol: String;
    /// The cipher suites that may be used, best first. By default all, with AES-128-GCM first.
    "ssl.cipher.suites": Text => cipher_suites: Vec<String>;
    /// How long a client may take over its handshake.
    "ssl.handshake.timeout.ms": int_from(1), default "10000" => handshake_timeout_ms: u64;
    /// Whether a reloaded certificate may have another subject.
    "ssl.allow.dn.changes": Bool, default "true" => allow_dn_changes: bool;
    /// Whether a reloaded certificate may lack an alternative name of the one before it.
    "ssl.allow.san.changes": Bool, default "true" => allow_san_changes: bool;
    /// Java's standard names, which all mean the same here.
    "ssl.keymanager.algorithm": OneOfAnyCase(&["SunX509", "NewSunX509", "PKIX"]), default "SunX509";
    /// Java's standard names, which all mean the same here.
    "ssl.trustmanager.algorithm": OneOfAnyCase(&["PKIX", "SunPKIX", "SunX509", "X509"]), default "PKIX";
    /// Randomness comes from the kernel, so any value but NativePRNG stops the start.
    "ssl.secure.random.implementation": Text;
    /// Any class but Kafka's default stops the start.
    "ssl.engine.factory.class": Text;
    /// Any provider but SunJSSE stops the start.
    "ssl.provider": Text;
    /// Any value stops the start.
    "security.providers": Text;
}

const IGNORED: &[(Reason, &str)] = &[];
