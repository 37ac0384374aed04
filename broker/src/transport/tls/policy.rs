//! What the settings allow: versions, cipher suites, and the names that certificates map to.

use std::sync::Arc;

use rustls::{
    SupportedCipherSuite, SupportedProtocolVersion,
    crypto::{CryptoProvider, ring, ring::cipher_suite::*},
    version::{TLS12, TLS13},
};

use super::mapping::MappingRules;
use crate::config::TlsSettings;

const PROTOCOLS: &str = "ssl.enabled.protocols";
const CIPHER_SUITES: &str = "ssl.cipher.suites";

/// By their standard names, cheapest first.
fn suites() -> [(&'static str, SupportedCipherSuite); 9] {
    macro_rules! named {
        ($suite:ident) => {
            (stringify!($suite), $suite)
        };
    }
    [
        ("TLS_AES_128_GCM_SHA256", TLS13_AES_128_GCM_SHA256),
        ("TLS_AES_256_GCM_SHA384", TLS13_AES_256_GCM_SHA384),
        ("TLS_CHACHA20_POLY1305_SHA256", TLS13_CHACHA20_POLY1305_SHA256),
        named!(TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256),
        named!(TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256),
        named!(TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384),
        named!(TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384),
        named!(TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256),
        named!(TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256),
    ]
}

pub(crate) struct TlsPolicy {
    pub(super) provider: Arc<CryptoProvider>,
    /// Each has a cipher suite.
    pub(super) versions: Vec<&'static SupportedProtocolVersion>,
    pub(super) client_versions: Vec<&'static SupportedProtocolVersion>,
    pub(super) rules: MappingRules,
    /// What a key allows and Corelane does not have.
    pub(crate) left_out: Vec<(&'static str, String)>,
}

impl TlsPolicy {
    /// An error names the key at fault.
    pub(crate) fn read(settings: &TlsSettings) -> Result<Self, (&'static str, String)> {
        let mut left_out = Vec::new();
        let known_versions = [("TLSv1.3", &TLS13), ("TLSv1.2", &TLS12)];
        let mut versions =
            choose(PROTOCOLS, &settings.enabled_protocols, &known_versions, &mut left_out);
        if versions.is_empty() {
            return Err((PROTOCOLS, "add TLSv1.2 or TLSv1.3".to_owned()));
        }
        let mut cipher_suites =
            choose(CIPHER_SUITES, &settings.cipher_suites, &suites(), &mut left_out);
        cipher_suites.retain(|suite| versions.contains(&suite.version()));
        if cipher_suites.is_empty() {
            let fitting = suites().into_iter().filter(|(_, it)| versions.contains(&it.version()));
            let names: Vec<_> = fitting.map(|(name, _)| name).collect();
            return Err((CIPHER_SUITES, format!("add one of {}", names.join(", "))));
        }
        versions.retain(|version| cipher_suites.iter().any(|suite| suite.version() == *version));
        let mut client_versions = versions.clone();
        client_versions.retain(|version| settings.protocol != "TLSv1.2" || **version == TLS12);
        if client_versions.is_empty() {
            let problem = format!("{PROTOCOLS} or {CIPHER_SUITES} rules that version out");
            return Err(("ssl.protocol", problem));
        }
        let rules = MappingRules::parse(&settings.principal_mapping_rules);
        #[expect(deprecated, reason = "ring has no post-quantum key exchange; the manual says so")]
        let provider = CryptoProvider { cipher_suites, ..ring::default_provider() };
        Ok(Self {
            provider: provider.into(),
            versions,
            client_versions,
            rules: rules.map_err(|problem| ("ssl.principal.mapping.rules", problem))?,
            left_out,
        })
    }
}

/// In the order of `wanted`. Wanting nothing means all.
fn choose<T: Copy>(
    key: &'static str,
    wanted: &[String],
    known: &[(&str, T)],
    left_out: &mut Vec<(&'static str, String)>,
) -> Vec<T> {
    if wanted.is_empty() {
        return known.iter().map(|(_, value)| *value).collect();
    }
    let mut chosen = Vec::new();
    for item in wanted {
        match known.iter().find(|(name, _)| name == item) {
            Some((_, value)) => chosen.push(*value),
            None => left_out.push((key, item.clone())),
        }
    }
    chosen
}
