//! PEM text. As Kafka does, it needs no line breaks, so that it fits a line of a properties file.

use base64::{Engine, engine::general_purpose::STANDARD};
use pkcs8::EncryptedPrivateKeyInfoRef;
use rustls::pki_types::PrivateKeyDer;

use super::{Certificate, Identity, WRONG_KEY_PASSWORD, pkcs12};

pub(super) const BEGIN: &str = "-----BEGIN ";
const DASHES: &str = "-----";

pub(super) fn certificates(text: &str) -> Result<Vec<Certificate>, String> {
    let found = sections(text, "CERTIFICATE")?;
    Ok(found.into_iter().map(|(_, bytes)| bytes.into()).collect())
}

pub(super) fn identity(key: &str, chain: &str, password: Option<&str>) -> Result<Identity, String> {
    let [(label, bytes)] = <[_; 1]>::try_from(sections(key, "PRIVATE KEY")?)
        .map_err(|keys| format!("it holds {} private keys, and must hold one", keys.len()))?;
    let key = match label {
        "RSA PRIVATE KEY" => PrivateKeyDer::Pkcs1(bytes.into()),
        "EC PRIVATE KEY" => PrivateKeyDer::Sec1(bytes.into()),
        "ENCRYPTED PRIVATE KEY" => {
            let password = password.ok_or("its key is encrypted; set ssl.key.password")?;
            PrivateKeyDer::Pkcs8(decrypt(&bytes, password).ok_or(WRONG_KEY_PASSWORD)?.into())
        }
        _ => PrivateKeyDer::Pkcs8(bytes.into()),
    };
    let chain = certificates(chain)?;
    match chain.is_empty() {
        true => Err("it holds no certificate; put the key and its chain in one file".into()),
        false => Ok(Identity { key, chain }),
    }
}

fn decrypt(encrypted: &[u8], password: &str) -> Option<Vec<u8>> {
    match EncryptedPrivateKeyInfoRef::try_from(encrypted) {
        Ok(info) if info.encryption_algorithm.pbes2().is_some() => {
            Some(info.decrypt(password).ok()?.as_bytes().to_vec())
        }
        _ => pkcs12::decrypt_key(encrypted, password),
    }
}

/// The label and the content of each section whose label ends with `kind`.
fn sections<'a>(text: &'a str, kind: &str) -> Result<Vec<(&'a str, Vec<u8>)>, String> {
    let labelled = text.split(BEGIN).skip(1).map(|it| it.split_once(DASHES).unwrap_or((it, "")));
    let wanted =
        labelled.filter(|(label, _)| label.ends_with(kind) && !label.starts_with("TRUSTED"));
    let decoded = wanted.map(|(label, rest)| {
        if rest.contains("Proc-Type:") {
            return Err("its key is encrypted in OpenSSL's old way; \
                        convert it with `openssl pkcs8 -topk8`"
                .to_owned());
        }
        let body = rest.split_once(&format!("{DASHES}END {label}")).map(|(body, _)| body);
        let bytes = body.and_then(|it| STANDARD.decode(it.replace(char::is_whitespace, "")).ok());
        Ok((label, bytes.ok_or(format!("a {kind} section is damaged or cut short"))?))
    });
    decoded.collect()
}
