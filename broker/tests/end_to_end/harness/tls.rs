//! Certificates, and nodes and clients that use them.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair,
};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::{ClientConfig, RootCertStore};

use super::{Cluster, Node};

/// The common name in the certificates of the nodes and of [`Node::client`].
pub const NODE_NAME: &str = "node";
pub const LOOPBACK: &str = "127.0.0.1";

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A private key and its certificate.
pub struct Identity {
    pub key: KeyPair,
    pub certificate: rcgen::Certificate,
}

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// For the subject `CN=name`, and for the loopback address.
    pub fn issue(&self, name: &str) -> Identity {
        self.issue_for(KeyPair::generate().unwrap(), &[(DnType::CommonName, name)], LOOPBACK)
    }

    pub fn issue_for(&self, key: KeyPair, subject: &[(DnType, &str)], host: &str) -> Identity {
        let mut params = CertificateParams::new([host.to_owned()]).unwrap();
        params.distinguished_name = DistinguishedName::new();
        for (part, value) in subject {
            params.distinguished_name.push(part.clone(), *value);
        }
        Identity { certificate: params.signed_by(&key, &self.0).unwrap(), key }
    }

    /// For [`super::Client::over_tls`]: trusts this authority, and shows `identity` if asked.
    pub fn client_config(&self, identity: Option<&Identity>) -> Arc<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        #[expect(deprecated, reason = "the node has no post-quantum key exchange either")]
        let provider = rustls::crypto::ring::default_provider();
        let config = ClientConfig::builder_with_provider(provider.into());
        let config =
            config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
        Arc::new(match identity {
            None => config.with_no_client_auth(),
            Some(identity) => {
                let key = PrivatePkcs8KeyDer::from(identity.key.serialize_der());
                config.with_client_auth_cert(vec![identity.der()], key.into()).unwrap()
            }
        })
    }
}

impl Identity {
    /// The key and then the certificate, as a key store of type PEM holds them.
    pub fn pem(&self) -> String {
        self.key.serialize_pem() + &self.certificate.pem()
    }

    pub fn der(&self) -> CertificateDer<'static> {
        self.certificate.der().clone()
    }
}

impl Node {
    /// Both listeners become SSL and ask for a certificate, which [`Node::client`] has. The
    /// stores are `node.pem` and `authority.pem` in the node's folder.
    pub fn with_tls(&mut self, authority: &Authority) -> &mut Self {
        let (keys, trust) = (self.dir().join("node.pem"), self.dir().join("authority.pem"));
        replace_file(&keys, authority.issue(NODE_NAME).pem());
        replace_file(&trust, authority.pem());
        self.tls = Some(authority.client_config(Some(&authority.issue(NODE_NAME))));
        self.set("listener.security.protocol.map", "PLAINTEXT:SSL,CONTROLLER:SSL")
            .set("ssl.client.auth", "requested")
            .set("ssl.keystore.type", "PEM")
            .set("ssl.keystore.location", keys.display())
            .set("ssl.truststore.type", "PEM")
            .set("ssl.truststore.location", trust.display())
    }

    /// Writes the properties of a Kafka client for [`Node::with_tls`], and returns their path.
    pub fn tls_properties(&self) -> String {
        let (dir, file) = (self.dir().display(), self.dir().join("tls-client.properties"));
        let properties = format!(
            "security.protocol=SSL\n\
             ssl.keystore.type=PEM\nssl.keystore.location={dir}/node.pem\n\
             ssl.truststore.type=PEM\nssl.truststore.location={dir}/authority.pem\n"
        );
        replace_file(&file, properties);
        file.display().to_string()
    }
}

impl Cluster {
    pub fn with_tls(&mut self, authority: &Authority) -> &mut Self {
        let ids: Vec<_> = self.brokers().chain(self.controllers()).map(|node| node.id).collect();
        for id in ids {
            self[id].with_tls(authority);
        }
        self
    }
}

/// In one step, so that no reader sees a part of it.
pub fn replace_file(path: &Path, content: impl AsRef<[u8]>) {
    let draft = path.with_extension("draft");
    fs::write(&draft, content).unwrap();
    fs::rename(draft, path).unwrap();
}
