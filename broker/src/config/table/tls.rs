//! The settings of TLS.

use super::area::area;
use crate::config::setting::Reason;

area! {
    TlsSettings, "TLS", prefixes [];
}

const IGNORED: &[(Reason, &str)] = &[(
    Reason::NotBuilt("TLS"),
    "security.providers ssl.allow.dn.changes ssl.allow.san.changes ssl.cipher.suites
     ssl.client.auth ssl.enabled.protocols ssl.endpoint.identification.algorithm
     ssl.engine.factory.class ssl.key.password ssl.keymanager.algorithm
     ssl.keystore.certificate.chain ssl.keystore.key ssl.keystore.location ssl.keystore.password
     ssl.keystore.type ssl.principal.mapping.rules ssl.protocol ssl.provider
     ssl.secure.random.implementation ssl.trustmanager.algorithm ssl.truststore.certificates
     ssl.truststore.location ssl.truststore.password ssl.truststore.type",
)];
