//! PKCS12 stores, as keytool and OpenSSL write them.

use p12_keystore::{CertificateBag, Pkcs12Archive, PrivateKeyBag, error::Error};
use rustls::pki_types::PrivateKeyDer;

use super::{Certificate, Identity};
use crate::transport::tls::der::{self, OCTET_STRING, OID, SEQUENCE};

pub(super) fn identities(file: &[u8], password: &str) -> Result<Vec<Identity>, String> {
    let archive = open(file, password)?;
    let identities = archive.keys.iter().filter_map(|key| {
        let mut chain = vec![own_certificate(&archive, key)?];
        while let Some(issuer) = archive.certs.iter().find(|bag| {
            bag.cert.subject() == chain[chain.len() - 1].cert.issuer()
                && chain.iter().all(|taken| taken.cert.subject() != bag.cert.subject())
        }) {
            chain.push(issuer);
        }
        let key = PrivateKeyDer::Pkcs8(key.key.as_der().to_vec().into());
        Some(Identity { key, chain: chain.into_iter().map(certificate).collect() })
    });
    Ok(identities.collect())
}

/// As in Java, a key's own certificate is trusted, and the issuers in its chain are not.
pub(super) fn trusted(file: &[u8], password: &str) -> Result<Vec<Certificate>, String> {
    let archive = open(file, password)?;
    let entries = archive.certs.iter().filter(|bag| bag.trusted || archive.keys.is_empty());
    let of_keys = archive.keys.iter().filter_map(|key| own_certificate(&archive, key));
    Ok(entries.chain(of_keys).map(certificate).collect())
}

/// Decrypts a PKCS8 key under one of PKCS12's own schemes, such as PBE-SHA1-3DES, the one that
/// older Java can read. The crate that knows them takes whole stores, so the key gets one.
pub(super) fn decrypt_key(encrypted: &[u8], password: &str) -> Option<Vec<u8>> {
    const DATA: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01";
    const SHROUDED_KEY_BAG: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01\x02";
    const VERSION_3: &[u8] = &[2, 1, 3];
    const EXPLICIT_0: u8 = 0xa0;
    let typed = |oid: &[u8], value: &[u8]| {
        der::encode(SEQUENCE, &[&der::encode(OID, &[oid]), &der::encode(EXPLICIT_0, &[value])])
    };
    let data_of =
        |only: &[u8]| typed(DATA, &der::encode(OCTET_STRING, &[&der::encode(SEQUENCE, &[only])]));
    let safes = data_of(&data_of(&typed(SHROUDED_KEY_BAG, encrypted)));
    let archive = open(&der::encode(SEQUENCE, &[VERSION_3, &safes]), password).ok()?;
    Some(archive.keys.first()?.key.as_der().to_vec())
}

fn open(file: &[u8], password: &str) -> Result<Pkcs12Archive, String> {
    Pkcs12Archive::from_pkcs12(file, password).map_err(|error| match error {
        Error::MacError(_) => "the store's password is wrong, or the file is damaged".to_owned(),
        other => format!(
            "it is not a JKS store, nor a PKCS12 store with one password for all its parts ({other})"
        ),
    })
}

fn own_certificate<'a>(
    archive: &'a Pkcs12Archive,
    key: &PrivateKeyBag,
) -> Option<&'a CertificateBag> {
    let id = key.local_key_id.as_ref().map(|id| &id.0);
    archive.certs.iter().find(|bag| bag.local_key_id.as_ref() == id)
}

fn certificate(bag: &CertificateBag) -> Certificate {
    bag.cert.as_der().to_vec().into()
}
