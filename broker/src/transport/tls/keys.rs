//! The certificates that this end can show, with their private keys.

use std::sync::Arc;

use rustls::{
    SignatureScheme,
    client::ResolvesClientCert,
    crypto::CryptoProvider,
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use x509_parser::certificate::X509Certificate;

use super::{der, stores::Identity};
use crate::config::TlsSettings;

#[derive(Debug)]
pub(super) struct Keys(pub(super) Vec<Arc<CertifiedKey>>);

impl Keys {
    pub(super) fn new(
        identities: Vec<Identity>,
        provider: &CryptoProvider,
    ) -> Result<Self, String> {
        let keys = identities.into_iter().map(|Identity { key, chain }| {
            let key = provider.key_provider.load_private_key(key).map_err(
                |_| "its key is not RSA of 2048 to 4096 bits, ECDSA on P-256 or P-384, or Ed25519",
            )?;
            let leaf = der::certificate(&chain[0]).ok_or("its certificate cannot be read")?;
            if key.public_key().is_none_or(|public| *public != *leaf.public_key().raw) {
                return Err("its key does not match the first certificate of its chain".to_owned());
            }
            Ok(Arc::new(CertifiedKey::new(chain, key)))
        });
        Ok(Self(keys.collect::<Result<_, _>>()?))
    }

    pub(super) fn leaves(&self) -> impl Iterator<Item = X509Certificate<'_>> {
        self.0.iter().filter_map(|key| der::certificate(&key.cert[0]))
    }

    /// Whether these may take the place of `earlier` while the node runs.
    pub(super) fn check_succession(
        &self,
        earlier: &Self,
        settings: &TlsSettings,
    ) -> Result<(), String> {
        let alternative_names = |leaf: &X509Certificate<'_>| -> Vec<String> {
            let names = leaf.subject_alternative_name().ok().flatten();
            names.iter().flat_map(|it| &it.value.general_names).map(ToString::to_string).collect()
        };
        let kept: Vec<_> = self.leaves().flat_map(|leaf| alternative_names(&leaf)).collect();
        for old in earlier.leaves() {
            let subject = old.subject().to_string();
            if !settings.allow_dn_changes
                && self.leaves().all(|new| new.subject().to_string() != subject)
            {
                return Err("its subject has changed, and ssl.allow.dn.changes is false".into());
            }
            let lost = alternative_names(&old).into_iter().find(|name| !kept.contains(name));
            if let Some(lost) = lost.filter(|_| !settings.allow_san_changes) {
                return Err(format!("it lacks {lost}, and ssl.allow.san.changes is false"));
            }
        }
        Ok(())
    }

    fn able_to_sign(
        &self,
        schemes: &[SignatureScheme],
    ) -> impl Iterator<Item = &Arc<CertifiedKey>> {
        self.0.iter().filter(|key| key.key.choose_scheme(schemes).is_some())
    }
}

impl ResolvesServerCert for Keys {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.able_to_sign(hello.signature_schemes()).next().cloned()
    }
}

impl ResolvesClientCert for Keys {
    /// Prefers a chain from an issuer that the server names.
    fn resolve(&self, trusted: &[&[u8]], schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        let is_wanted = |key: &&Arc<CertifiedKey>| {
            let mut chain = key.cert.iter().filter_map(|it| der::certificate(it));
            chain.any(|certificate| trusted.contains(&certificate.issuer().as_raw()))
        };
        self.able_to_sign(schemes).find(is_wanted).or(self.able_to_sign(schemes).next()).cloned()
    }

    fn has_certs(&self) -> bool {
        !self.0.is_empty()
    }
}
