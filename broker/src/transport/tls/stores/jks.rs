//! Java's own store: a list of entries, and a SHA-1 of the password and that list.

use ring::digest::{Context, Digest, SHA1_FOR_LEGACY_USE_ONLY, SHA1_OUTPUT_LEN};
use rustls::pki_types::PrivateKeyDer;
use subtle::ConstantTimeEq;

use super::{Certificate, Identity, WRONG_KEY_PASSWORD};
use crate::transport::tls::der;

pub(super) const MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const VERSION: usize = 2;
const KEY_ENTRY: usize = 1;
const CERTIFICATE_ENTRY: usize = 2;
const DATE_BYTES: usize = 8;
/// The format puts these words between the password and the entries.
const CHECKSUM_SALT: &[u8] = b"Mighty Aphrodite";
const DAMAGED: &str = "the JKS store is damaged or cut short";

struct Entry<'a> {
    encrypted_key: Option<&'a [u8]>,
    /// Never empty.
    chain: Vec<Certificate>,
}

pub(super) fn identities(
    file: &[u8],
    password: Option<&str>,
    key_password: &str,
) -> Result<Vec<Identity>, String> {
    let keys =
        open(file, password)?.into_iter().filter_map(|it| Some((it.encrypted_key?, it.chain)));
    keys.map(|(encrypted, chain)| {
        let key = decrypt(encrypted, key_password).ok_or(WRONG_KEY_PASSWORD)?;
        Ok(Identity { key: PrivateKeyDer::Pkcs8(key.into()), chain })
    })
    .collect()
}

/// As in Java, a key's own certificate is trusted too.
pub(super) fn trusted(file: &[u8], password: Option<&str>) -> Result<Vec<Certificate>, String> {
    Ok(open(file, password)?.into_iter().map(|mut entry| entry.chain.swap_remove(0)).collect())
}

/// Without a password the checksum is not looked at, as in Java.
fn open<'a>(file: &'a [u8], password: Option<&str>) -> Result<Vec<Entry<'a>>, String> {
    let (body, checksum) = file.split_last_chunk::<SHA1_OUTPUT_LEN>().ok_or(DAMAGED)?;
    let entries = Reader(body).entries().ok_or(DAMAGED)?;
    match password.is_none_or(|it| is_equal(sha1(it, &[CHECKSUM_SALT, body]), checksum)) {
        true => Ok(entries),
        false => Err("the store's password is wrong, or the file is damaged".into()),
    }
}

/// A salt, the key under a stream of chained digests, and a digest of the key.
fn decrypt(encrypted: &[u8], password: &str) -> Option<Vec<u8>> {
    let (salt, rest) =
        der::inside(encrypted).nth(1)?.content.split_first_chunk::<SHA1_OUTPUT_LEN>()?;
    let (key, checksum) = rest.split_last_chunk::<SHA1_OUTPUT_LEN>()?;
    let (mut key, mut mask) = (key.to_vec(), sha1(password, &[salt]));
    for block in key.chunks_mut(SHA1_OUTPUT_LEN) {
        block.iter_mut().zip(mask.as_ref()).for_each(|(byte, mask)| *byte ^= mask);
        mask = sha1(password, &[mask.as_ref()]);
    }
    is_equal(sha1(password, &[&key]), checksum).then_some(key)
}

fn sha1(password: &str, parts: &[&[u8]]) -> Digest {
    let mut context = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
    password.encode_utf16().for_each(|unit| context.update(&unit.to_be_bytes()));
    parts.iter().for_each(|part| context.update(part));
    context.finish()
}

fn is_equal(digest: Digest, stored: &[u8]) -> bool {
    digest.as_ref().ct_eq(stored).into()
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn entries(mut self) -> Option<Vec<Entry<'a>>> {
        if self.take(MAGIC.len())? != MAGIC || self.number(4)? != VERSION {
            return None;
        }
        (0..self.number(4)?).map(|_| self.entry()).collect()
    }

    fn entry(&mut self) -> Option<Entry<'a>> {
        let (kind, _alias, _date) = (self.number(4)?, self.sized(2)?, self.take(DATE_BYTES)?);
        let (encrypted_key, certificates) = match kind {
            KEY_ENTRY => (Some(self.sized(4)?), self.number(4).filter(|count| *count > 0)?),
            CERTIFICATE_ENTRY => (None, 1),
            _ => return None,
        };
        let chain = (0..certificates).map(|_| {
            let _certificate_type = self.sized(2)?;
            Some(Certificate::from(self.sized(4)?.to_vec()))
        });
        Some(Entry { encrypted_key, chain: chain.collect::<Option<_>>()? })
    }

    fn sized(&mut self, size_bytes: usize) -> Option<&'a [u8]> {
        let len = self.number(size_bytes)?;
        self.take(len)
    }

    fn number(&mut self, len: usize) -> Option<usize> {
        Some(self.take(len)?.iter().fold(0, |number, digit| number << 8 | usize::from(*digit)))
    }

    fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }
}
