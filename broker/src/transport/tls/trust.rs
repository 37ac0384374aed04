//! Decides whether a peer's certificate is to be believed.
//!
//! rustls checks ordinary chains. Three kinds of certificate that it refuses are common in Kafka
//! clusters, since Java takes them: one that is itself in the trust store, one of X.509 version 1,
//! and one that names its host only in its common name.

use std::sync::Arc;

use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore,
    SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime},
    server::{
        ParsedCertificate, WebPkiClientVerifier,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
};
use x509_parser::{certificate::X509Certificate, extensions::GeneralName, x509::X509Version};

use super::{der, stores::Certificate};

#[derive(Debug)]
pub(super) struct Trust {
    certificates: Vec<Certificate>,
    subjects: Vec<DistinguishedName>,
    /// Those of `certificates` that may vouch for others.
    authorities: Arc<RootCertStore>,
    /// `None` without any authority.
    client_chains: Option<Arc<dyn ClientCertVerifier>>,
    algorithms: WebPkiSupportedAlgorithms,
    pub(super) checks_host_name: bool,
    pub(super) requires_client_certificate: bool,
}

impl Trust {
    pub(super) fn new(certificates: Vec<Certificate>, provider: &Arc<CryptoProvider>) -> Self {
        let parsed: Vec<_> = certificates.iter().filter_map(|it| der::certificate(it)).collect();
        let subjects = parsed.iter().map(|it| it.subject().as_raw().to_vec().into()).collect();
        let mut authorities = RootCertStore::empty();
        let vouching = parsed.iter().filter(|it| may_vouch(it));
        authorities.add_parsable_certificates(vouching.map(|it| it.as_raw().into()));
        let authorities = Arc::new(authorities);
        let client_chains =
            WebPkiClientVerifier::builder_with_provider(authorities.clone(), provider.clone());
        Self {
            certificates,
            subjects,
            authorities,
            client_chains: client_chains.build().ok(),
            algorithms: provider.signature_verification_algorithms,
            checks_host_name: true,
            requires_client_certificate: true,
        }
    }

    pub(super) fn verify_server_chain(
        &self,
        leaf: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        self.verify_chain(leaf, now, || {
            let (leaf, all) = (ParsedCertificate::try_from(leaf)?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&leaf, &self.authorities, issuers, now, all)
        })
    }

    fn verify_chain(
        &self,
        leaf: &CertificateDer<'_>,
        now: UnixTime,
        verify_ordinary: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let parsed = parse(leaf)?;
        let is_listed = self.certificates.iter().any(|listed| listed[..] == leaf[..]);
        if !is_listed && !is_version_1(&parsed) {
            return verify_ordinary();
        }
        let (now, validity) = (now.as_secs() as i64, parsed.validity());
        if now < validity.not_before.timestamp() {
            Err(CertificateError::NotValidYet.into())
        } else if now > validity.not_after.timestamp() {
            Err(CertificateError::Expired.into())
        } else if is_listed || self.has_issuer_of(&parsed) {
            Ok(())
        } else {
            Err(CertificateError::UnknownIssuer.into())
        }
    }

    fn has_issuer_of(&self, leaf: &X509Certificate<'_>) -> bool {
        let scheme = der::inside(leaf.as_raw()).nth(1).map(|element| element.content);
        let algorithms = self.algorithms.all.iter();
        let fitting: Vec<_> = algorithms
            .filter(|it| Some(it.signature_alg_id().as_ref()) == scheme)
            .copied()
            .collect();
        let (signed, signature) = (leaf.tbs_certificate.as_ref(), &leaf.signature_value.data);
        self.certificates.iter().filter_map(|it| der::certificate(it)).any(|issuer| {
            issuer.subject().as_raw() == leaf.issuer().as_raw()
                && may_vouch(&issuer)
                && !limits_names(&issuer)
                && has_signed(&issuer, &fitting, signed, signature)
        })
    }

    fn verify_tls12(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let parsed = parse(leaf)?;
        if !is_version_1(&parsed) {
            return crypto::verify_tls12_signature(message, leaf, signed, &self.algorithms);
        }
        let mut schemes = self.algorithms.mapping.iter().filter(|(it, _)| *it == signed.scheme);
        match schemes.any(|(_, fitting)| has_signed(&parsed, fitting, message, signed.signature()))
        {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let parsed = parse(leaf)?;
        if !is_version_1(&parsed) {
            return crypto::verify_tls13_signature(message, leaf, signed, &self.algorithms);
        }
        let key = parsed.public_key().raw.into();
        crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    /// rustls holds an issuer's limits against alternative names only.
    fn is_named_by_common_name(
        &self,
        leaf: &X509Certificate<'_>,
        issuers: &[CertificateDer<'_>],
        host: &str,
    ) -> bool {
        let has_host_names = !leaf.subject_alternative_name().is_ok_and(|names| {
            let mut names = names.iter().flat_map(|it| &it.value.general_names);
            !names.any(|name| matches!(name, GeneralName::DNSName(_)))
        });
        let common_name = leaf.subject().iter_common_name().last().and_then(|it| it.as_str().ok());
        if has_host_names || !common_name.is_some_and(|name| covers(name, host)) {
            return false;
        }
        let chain: Vec<_> = issuers.iter().filter_map(|it| der::certificate(it)).collect();
        let is_above = |subject: &[u8]| {
            let mut issuers = chain.iter().chain([leaf]).map(|it| it.issuer().as_raw());
            issuers.any(|issuer| der::elements(issuer).any(|name| name.content == subject))
        };
        let mut anchors = self.authorities.roots.iter().filter(|it| is_above(&it.subject));
        chain.len() == issuers.len()
            && !chain.iter().any(limits_names)
            && anchors.all(|anchor| anchor.name_constraints.is_none())
    }
}

fn parse<'a>(certificate: &'a CertificateDer<'_>) -> Result<X509Certificate<'a>, Error> {
    der::certificate(certificate).ok_or(CertificateError::BadEncoding.into())
}

fn is_version_1(certificate: &X509Certificate<'_>) -> bool {
    certificate.version() == X509Version::V1 && certificate.extensions().is_empty()
}

/// A peer's own certificate in the trust store must not let that peer make up others.
fn may_vouch(certificate: &X509Certificate<'_>) -> bool {
    let is_self_issued = certificate.subject().as_raw() == certificate.issuer().as_raw();
    certificate.is_ca() || (is_version_1(certificate) && is_self_issued)
}

fn limits_names(issuer: &X509Certificate<'_>) -> bool {
    !matches!(issuer.name_constraints(), Ok(None))
}

fn has_signed(
    signer: &X509Certificate<'_>,
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = signer.public_key();
    let kind = der::inside(key.raw).next().map(|element| element.content);
    algorithms.iter().any(|it| {
        Some(it.public_key_alg_id().as_ref()) == kind
            && it.verify_signature(&key.subject_public_key.data, message, signature).is_ok()
    })
}

fn covers(name: &str, host: &str) -> bool {
    match (name.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, rest))) => {
            domain.contains('.') && domain.eq_ignore_ascii_case(rest)
        }
        _ => name.eq_ignore_ascii_case(host),
    }
}

/// The part that the two verifiers have in common.
macro_rules! handshake_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            leaf: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self.verify_tls12(message, leaf, signed)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            leaf: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self.verify_tls13(message, leaf, signed)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.verify_server_chain(leaf, issuers, now)?;
        let parsed = parse(leaf)?;
        match name {
            _ if !self.checks_host_name => {}
            ServerName::DnsName(host)
                if self.is_named_by_common_name(&parsed, issuers, host.as_ref()) => {}
            _ if is_version_1(&parsed) => return Err(CertificateError::NotValidForName.into()),
            _ => verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?,
        }
        Ok(ServerCertVerified::assertion())
    }

    handshake_signatures!();
}

impl ClientCertVerifier for Trust {
    fn client_auth_mandatory(&self) -> bool {
        self.requires_client_certificate
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.subjects
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.verify_chain(leaf, now, || {
            let chains = self.client_chains.as_ref().ok_or(CertificateError::UnknownIssuer)?;
            chains.verify_client_cert(leaf, issuers, now).map(drop)
        })?;
        Ok(ClientCertVerified::assertion())
    }

    handshake_signatures!();
}
