//! Keys and certificates, out of the three kinds of store that Kafka reads.

mod jks;
mod pem;
mod pkcs12;

use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::config::{Secret, TlsSettings};

pub(super) type Certificate = CertificateDer<'static>;

const WRONG_KEY_PASSWORD: &str = "its key cannot be decrypted; check ssl.key.password";

/// A private key, its certificate, and that one's issuers.
pub(super) struct Identity {
    pub key: PrivateKeyDer<'static>,
    pub chain: Vec<Certificate>,
}

/// `file` is what `ssl.keystore.location` holds. With no store at all, there are no identities.
pub(super) fn identities(
    settings: &TlsSettings,
    file: Option<&[u8]>,
) -> Result<Vec<Identity>, String> {
    let password = exposed(&settings.keystore_password);
    let key_password = exposed(&settings.key_password);
    let inline = exposed(&settings.keystore_key).zip(exposed(&settings.keystore_chain));
    let identities = match (inline, file) {
        (Some((key, chain)), _) => vec![pem::identity(key, chain, key_password)?],
        (None, None) => return Ok(Vec::new()),
        (None, Some(file)) => match format(&settings.keystore_type, file)? {
            Format::Pem(text) => vec![pem::identity(text, text, key_password)?],
            Format::Jks => {
                jks::identities(file, password, key_password.or(password).unwrap_or_default())?
            }
            Format::Pkcs12 => pkcs12::identities(file, password.unwrap_or_default())?,
        },
    };
    match identities.is_empty() {
        true => Err("it holds no private key with a certificate".into()),
        false => Ok(identities),
    }
}

/// `file` is what `ssl.truststore.location` holds. With no store at all, the system's is taken.
pub(super) fn trusted(
    settings: &TlsSettings,
    file: Option<&[u8]>,
) -> Result<Vec<Certificate>, String> {
    let password = exposed(&settings.truststore_password);
    let certificates = match (exposed(&settings.truststore_certificates), file) {
        (Some(text), _) => pem::certificates(text)?,
        (None, None) => return Ok(rustls_native_certs::load_native_certs().certs),
        (None, Some(file)) => match format(&settings.truststore_type, file)? {
            Format::Pem(text) => pem::certificates(text)?,
            Format::Jks => jks::trusted(file, password)?,
            Format::Pkcs12 => pkcs12::trusted(file, password.unwrap_or_default())?,
        },
    };
    match certificates.is_empty() {
        true => Err("it holds no certificate".into()),
        false => Ok(certificates),
    }
}

fn exposed(secret: &Option<Secret>) -> Option<&str> {
    secret.as_ref().map(Secret::expose)
}

enum Format<'a> {
    Pem(&'a str),
    Jks,
    Pkcs12,
}

/// As in Java, JKS and PKCS12 each stand for both: keytool writes PKCS12 into files named `.jks`.
fn format<'a>(declared: &str, file: &'a [u8]) -> Result<Format<'a>, String> {
    let text = str::from_utf8(file).ok().filter(|text| text.contains(pem::BEGIN));
    match (declared == "PEM", text) {
        (true, Some(text)) => Ok(Format::Pem(text)),
        (true, None) => Err("it is not PEM; set the store's type to JKS or PKCS12".into()),
        (false, Some(_)) => Err(format!("it is PEM, not {declared}; set the store's type to PEM")),
        (false, None) if file.starts_with(&jks::MAGIC) => Ok(Format::Jks),
        (false, None) => Ok(Format::Pkcs12),
    }
}
