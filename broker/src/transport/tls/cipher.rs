//! Encrypts and decrypts single records, where they lie.

use std::io;

use ring::aead::{self, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use rustls::ConnectionTrafficSecrets;
use smallvec::SmallVec;

use super::invalid;

pub(super) const CHANGE_CIPHER_SPEC: u8 = 20;
pub(super) const ALERT: u8 = 21;
pub(super) const HANDSHAKE: u8 = 22;
pub(super) const DATA: u8 = 23;

pub(super) const HEADER_BYTES: usize = 5;
pub(crate) const MAX_CONTENT_BYTES: usize = 1 << 14;
pub(crate) const MAX_RECORD_BYTES: usize = HEADER_BYTES + MAX_CONTENT_BYTES + 256;
/// The most that sealing adds to the content.
pub(super) const OVERHEAD_BYTES: usize = HEADER_BYTES + SENT_NONCE_BYTES + TAG_BYTES;
const SENT_NONCE_BYTES: usize = 8;
const TAG_BYTES: usize = 16;
/// TLS 1.3 too writes 1.2 in its headers.
const VERSION: [u8; 2] = [3, 3];

/// The length of the record that starts `bytes`, once its header is there.
pub(super) fn record_len(bytes: &[u8]) -> io::Result<Option<usize>> {
    let Some(&[kind, major, _, high, low]) = bytes.first_chunk() else { return Ok(None) };
    if !(CHANGE_CIPHER_SPEC..=DATA).contains(&kind) || major != VERSION[0] {
        return Err(invalid("the peer does not speak TLS; check its security.protocol"));
    }
    match HEADER_BYTES + usize::from(u16::from_be_bytes([high, low])) {
        len if len > MAX_RECORD_BYTES => Err(invalid("a TLS record is too long")),
        len => Ok(Some(len)),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    /// The kind of content is encrypted, behind the content.
    Tls13,
    /// Part of the nonce comes before the content.
    Tls12Gcm,
    Tls12ChaCha,
}

/// What goes before or behind a record's content.
pub(super) type Edge = SmallVec<[u8; 24]>;

/// The keys of one direction.
pub(super) struct Cipher {
    key: LessSafeKey,
    iv: [u8; NONCE_LEN],
    sequence: u64,
    layout: Layout,
}

impl Cipher {
    pub(super) fn new(
        (sequence, secrets): (u64, ConnectionTrafficSecrets),
        is_tls13: bool,
    ) -> io::Result<Self> {
        use ConnectionTrafficSecrets::{Aes128Gcm, Aes256Gcm, Chacha20Poly1305};
        let unknown = || invalid("the cipher is unknown");
        let (algorithm, key, iv, layout) = match &secrets {
            Aes128Gcm { key, iv } => (&aead::AES_128_GCM, key, iv, Layout::Tls12Gcm),
            Aes256Gcm { key, iv } => (&aead::AES_256_GCM, key, iv, Layout::Tls12Gcm),
            Chacha20Poly1305 { key, iv } => {
                (&aead::CHACHA20_POLY1305, key, iv, Layout::Tls12ChaCha)
            }
            _ => return Err(unknown()),
        };
        Ok(Self {
            key: LessSafeKey::new(UnboundKey::new(algorithm, key.as_ref()).map_err(|_| unknown())?),
            iv: iv.as_ref().try_into().map_err(|_| unknown())?,
            sequence,
            layout: if is_tls13 { Layout::Tls13 } else { layout },
        })
    }

    pub(super) fn is_tls13(&self) -> bool {
        self.layout == Layout::Tls13
    }

    pub(super) fn head_len(&self) -> usize {
        HEADER_BYTES + if self.layout == Layout::Tls12Gcm { SENT_NONCE_BYTES } else { 0 }
    }

    /// Takes the next sequence number, so that no nonce is used twice.
    fn advance(&mut self) -> (u64, [u8; NONCE_LEN]) {
        let sequence = self.sequence;
        self.sequence = sequence.checked_add(1).expect("no connection carries 2^64 records");
        let mut nonce = self.iv;
        for (byte, mask) in nonce.iter_mut().rev().zip(sequence.to_le_bytes()) {
            *byte ^= mask;
        }
        (sequence, nonce)
    }

    /// Encrypts all of `bytes` but the last, which is only borrowed. Returns the head and the tail
    /// that make a record of them.
    pub(super) fn seal(&mut self, kind: u8, bytes: &mut [u8]) -> (Edge, Edge) {
        let len = bytes.len() - 1;
        assert!(len <= MAX_CONTENT_BYTES, "content fits a record");
        let (sequence, nonce) = self.advance();
        let encrypt = |authenticated: &[u8], bytes: &mut [u8]| {
            let (nonce, aad) = (Nonce::assume_unique_for_key(nonce), Aad::from(authenticated));
            let tag = self.key.seal_in_place_separate_tag(nonce, aad, bytes);
            Edge::from_slice(tag.expect("a record is not too long for its cipher").as_ref())
        };
        if self.is_tls13() {
            let head = header(DATA, len + 1 + TAG_BYTES);
            let borrowed = std::mem::replace(&mut bytes[len], kind);
            let mut tail = encrypt(&head, bytes);
            tail.insert(0, std::mem::replace(&mut bytes[len], borrowed));
            return (Edge::from_slice(&head), tail);
        }
        let sent_nonce = &nonce[NONCE_LEN - (self.head_len() - HEADER_BYTES)..];
        let mut head = Edge::from_slice(&header(kind, sent_nonce.len() + len + TAG_BYTES));
        head.extend_from_slice(sent_nonce);
        (head, encrypt(&tls12_authenticated(sequence, header(kind, len)), &mut bytes[..len]))
    }

    /// Decrypts the record that is `bytes[start..]` to the front of `bytes`, in one pass. Returns
    /// the kind and the length of its content.
    pub(super) fn open(&mut self, bytes: &mut [u8], start: usize) -> io::Result<(u8, usize)> {
        let forged = || invalid("a TLS record cannot be decrypted");
        let content = start + self.head_len();
        let len = bytes.len().checked_sub(content + TAG_BYTES).ok_or_else(forged)?;
        let mut head: [u8; HEADER_BYTES] = *bytes[start..].first_chunk().ok_or_else(forged)?;
        let (sequence, mut nonce) = self.advance();
        let sent_nonce = &bytes[start + HEADER_BYTES..content];
        nonce[NONCE_LEN - sent_nonce.len()..].copy_from_slice(sent_nonce);
        let mut decrypt = |authenticated: &[u8]| {
            let (nonce, aad) = (Nonce::assume_unique_for_key(nonce), Aad::from(authenticated));
            self.key.open_within(nonce, aad, bytes, content..).map(drop).map_err(|_| forged())
        };
        let (kind, len) = if self.is_tls13() {
            decrypt(&head)?;
            let padding_after = bytes[..len].iter().rposition(|byte| *byte != 0);
            padding_after
                .filter(|_| head[0] == DATA)
                .map(|at| (bytes[at], at))
                .ok_or_else(forged)?
        } else {
            head[3..].copy_from_slice(&(len as u16).to_be_bytes());
            decrypt(&tls12_authenticated(sequence, head))?;
            (head[0], len)
        };
        if len > MAX_CONTENT_BYTES {
            return Err(invalid("a TLS record is too long"));
        }
        Ok((kind, len))
    }
}

fn header(kind: u8, len: usize) -> [u8; HEADER_BYTES] {
    let [high, low] = (len as u16).to_be_bytes();
    [kind, VERSION[0], VERSION[1], high, low]
}

fn tls12_authenticated(sequence: u64, header: [u8; HEADER_BYTES]) -> [u8; 8 + HEADER_BYTES] {
    let mut bytes = [0; 8 + HEADER_BYTES];
    bytes[..8].copy_from_slice(&sequence.to_be_bytes());
    bytes[8..].copy_from_slice(&header);
    bytes
}
