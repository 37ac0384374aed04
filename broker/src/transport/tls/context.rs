//! From settings and the files that they name to what rustls needs.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    ClientConfig, ServerConfig,
    client::Resumption,
    pki_types::UnixTime,
    server::{NoClientAuth, NoServerSessionStorage, danger::ClientCertVerifier},
};

use super::{
    keys::Keys,
    mapping::MappingRules,
    policy::TlsPolicy,
    stores::{self, Certificate},
    trust::Trust,
};
use crate::config::TlsSettings;

const MAX_STORE_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct TlsError(pub(super) String);

/// What the two stores' files held at one moment.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct StoreFiles {
    pub keys: Option<Vec<u8>>,
    pub trust: Option<Vec<u8>>,
}

impl StoreFiles {
    /// Blocks.
    pub(super) fn read(settings: &TlsSettings) -> Result<Self, TlsError> {
        let read = |path: &Option<PathBuf>| {
            path.as_deref()
                .map(read_bounded)
                .transpose()
                .map_err(|it| format!("cannot read it: {it}"))
        };
        Ok(Self {
            keys: read(&settings.keystore_location).map_err(|it| in_key_store(settings, it))?,
            trust: read(&settings.truststore_location)
                .map_err(|it| in_trust_store(settings, it))?,
        })
    }
}

#[expect(clippy::disallowed_types, reason = "stores are often read-only, which `Disk` cannot open")]
fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    std::fs::File::open(path)?.take(MAX_STORE_BYTES + 1).read_to_end(&mut content)?;
    match content.len() as u64 > MAX_STORE_BYTES {
        true => Err(io::Error::other("it is over 16 MiB")),
        false => Ok(content),
    }
}

pub(super) fn in_key_store(settings: &TlsSettings, problem: String) -> TlsError {
    TlsError(match &settings.keystore_location {
        Some(path) => format!("ssl.keystore.location={}: {problem}", path.display()),
        None => format!("ssl.keystore.key with ssl.keystore.certificate.chain: {problem}"),
    })
}

fn in_trust_store(settings: &TlsSettings, problem: String) -> TlsError {
    TlsError(match &settings.truststore_location {
        Some(path) => format!("ssl.truststore.location={}: {problem}", path.display()),
        None => format!("ssl.truststore.certificates: {problem}"),
    })
}

/// Both ends of TLS, under one listener's settings and one state of its stores.
pub(super) struct Context {
    pub server: Arc<ServerConfig>,
    pub client: Arc<ClientConfig>,
    pub rules: MappingRules,
    pub keys: Arc<Keys>,
    trust: Arc<Trust>,
}

impl Context {
    /// Blocks, and takes long for a store under a password.
    pub(super) fn new(settings: &TlsSettings, files: &StoreFiles) -> Result<Self, TlsError> {
        let policy =
            TlsPolicy::read(settings).map_err(|(key, why)| TlsError(format!("{key}: {why}")))?;
        let provider = &policy.provider;
        let keys = stores::identities(settings, files.keys.as_deref());
        let keys = keys.and_then(|identities| Keys::new(identities, provider));
        let keys = Arc::new(keys.map_err(|problem| in_key_store(settings, problem))?);
        let trusted: Vec<Certificate> = stores::trusted(settings, files.trust.as_deref())
            .map_err(|problem| in_trust_store(settings, problem))?;
        let mut trust = Trust::new(trusted, provider);
        trust.checks_host_name = settings.endpoint_identification.is_some();
        trust.requires_client_certificate = settings.client_auth == "required";
        let trust = Arc::new(trust);
        let clients: Arc<dyn ClientCertVerifier> = match settings.client_auth.as_str() {
            "none" => Arc::new(NoClientAuth),
            _ => trust.clone(),
        };

        let unusable = |error: rustls::Error| TlsError(error.to_string());
        let mut server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&policy.versions)
            .map_err(unusable)?
            .with_client_cert_verifier(clients)
            .with_cert_resolver(keys.clone());
        // Clients would choose AES-256, which costs the node more.
        server.ignore_client_order = true;
        // Connections last long, and a resumed one would not be held against the present trust.
        server.session_storage = Arc::new(NoServerSessionStorage {});
        server.send_tls13_tickets = 0;
        server.enable_secret_extraction = true;

        let mut client = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&policy.client_versions)
            .map_err(unusable)?
            .dangerous()
            .with_custom_certificate_verifier(trust.clone())
            .with_client_cert_resolver(keys.clone());
        client.resumption = Resumption::disabled();
        client.enable_secret_extraction = true;
        Ok(Self { server: server.into(), client: client.into(), rules: policy.rules, keys, trust })
    }

    /// Whether another node with the same settings would take this one's certificates, in both roles.
    pub(super) fn check_own_chains(
        &self,
        settings: &TlsSettings,
        now: UnixTime,
    ) -> Result<(), TlsError> {
        let checked = self.keys.0.iter().try_for_each(|key| {
            let (leaf, issuers) = (&key.cert[0], &key.cert[1..]);
            self.trust.verify_server_chain(leaf, issuers, now)?;
            match settings.client_auth.as_str() {
                "none" => Ok(()),
                _ => self.trust.verify_client_cert(leaf, issuers, now).map(drop),
            }
        });
        checked.map_err(|error| {
            let problem = format!(
                "other brokers would refuse its certificate ({error}); it must be valid, and its \
                 issuer must be in the trust store"
            );
            in_key_store(settings, problem)
        })
    }
}
