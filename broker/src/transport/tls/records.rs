//! The record layer of a connection whose handshake is done, without any I/O.
//!
//! rustls would copy each byte twice more on its way, so it only derives the keys here.

use std::io;

use bytes::BytesMut;
use rustls::{
    AlertDescription, ExtractedSecrets, SupportedCipherSuite, client::ClientConnectionData,
    kernel::KernelConnection, server::ServerConnectionData,
};

use super::{
    cipher::{self, ALERT, Cipher, DATA, HANDSHAKE, HEADER_BYTES},
    invalid,
    sealer::Sealer,
};

const NEW_SESSION_TICKET: u8 = 4;
const KEY_UPDATE: u8 = 24;
const WARNING: u8 = 1;
const MAX_MESSAGE_BYTES: usize = 64 * 1024;
/// So that a peer cannot keep a core deriving keys without ever sending a request.
const MAX_RECORDS_WITHOUT_DATA: u32 = 64;
/// Keys are retired this many records early, which is more than one step of a send can seal.
const WEAR_MARGIN: u64 = 1024;

pub(super) enum KeySchedule {
    Client(KernelConnection<ClientConnectionData>),
    Server(KernelConnection<ServerConnectionData>),
}

macro_rules! on_side {
    ($schedule:expr, $side:ident => $call:expr) => {
        match $schedule {
            KeySchedule::Client($side) => $call,
            KeySchedule::Server($side) => $call,
        }
    };
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Opened {
    Data(usize),
    Closed,
    /// No data yet; the next record needs at least this many more bytes.
    Lacking(usize),
}

pub(super) struct Records {
    schedule: KeySchedule,
    pub(super) sealer: Sealer,
    pub(super) max_wear: u64,
    owes_key_update: bool,
    incoming: Cipher,
    /// Received and not yet decrypted: mostly the first part of a record.
    pub(super) unopened: Vec<u8>,
    /// The first part of a handshake message.
    message: Vec<u8>,
    records_without_data: u32,
    is_closed: bool,
}

impl Records {
    pub(super) fn new(
        secrets: ExtractedSecrets,
        schedule: KeySchedule,
        unopened: Vec<u8>,
    ) -> io::Result<Self> {
        let (is_tls13, limit) = match on_side!(&schedule, side => side.negotiated_cipher_suite()) {
            SupportedCipherSuite::Tls13(suite) => (true, suite.common.confidentiality_limit),
            SupportedCipherSuite::Tls12(suite) => (false, suite.common.confidentiality_limit),
        };
        Ok(Self {
            schedule,
            sealer: Sealer::new(Cipher::new(secrets.tx, is_tls13)?),
            max_wear: limit - WEAR_MARGIN,
            owes_key_update: false,
            incoming: Cipher::new(secrets.rx, is_tls13)?,
            unopened,
            message: Vec::new(),
            records_without_data: 0,
            is_closed: false,
        })
    }

    /// The sealer, with keys that are good for one more step of a send.
    pub(super) fn fit_sealer(&mut self) -> io::Result<&mut Sealer> {
        if std::mem::take(&mut self.owes_key_update) || self.sealer.wear() >= self.max_wear {
            if !self.incoming.is_tls13() {
                return Err(invalid("the keys are used up, and TLS 1.2 cannot change them"));
            }
            let secrets = on_side!(&mut self.schedule, side => side.update_tx_secret());
            let cipher = Cipher::new(secrets.map_err(invalid)?, true)?;
            self.sealer.write_control(HANDSHAKE, &[KEY_UPDATE, 0, 0, 1, 0]);
            self.sealer.change_keys(cipher);
        }
        Ok(&mut self.sealer)
    }

    pub(super) fn write_close(&mut self) {
        self.sealer.write_control(ALERT, &[WARNING, AlertDescription::CloseNotify.into()]);
    }

    /// Replaces the whole records in `buffer[start..]` with their data. If there is any, the rest
    /// moves to `unopened`; otherwise it stays, to be completed.
    pub(super) fn open(&mut self, buffer: &mut BytesMut, start: usize) -> io::Result<Opened> {
        let (mut data_end, mut next) = (start, start);
        let mut lacking = 0;
        while lacking == 0 && !self.is_closed {
            let end = next + cipher::record_len(&buffer[next..])?.unwrap_or(HEADER_BYTES);
            lacking = end.saturating_sub(buffer.len());
            if lacking == 0 {
                let (kind, len) =
                    self.incoming.open(&mut buffer[data_end..end], next - data_end)?;
                if kind == DATA && len > 0 && self.message.is_empty() {
                    (data_end, self.records_without_data) = (data_end + len, 0);
                } else {
                    self.obey(kind, &buffer[data_end..data_end + len])?;
                }
                next = end;
            }
        }
        if data_end > start || self.is_closed {
            self.unopened = buffer[next..].to_vec();
            buffer.truncate(data_end);
            return Ok(if data_end > start {
                Opened::Data(data_end - start)
            } else {
                Opened::Closed
            });
        }
        if next > start {
            buffer.copy_within(next.., start);
            buffer.truncate(buffer.len() - (next - start));
        }
        Ok(Opened::Lacking(lacking))
    }

    fn obey(&mut self, kind: u8, content: &[u8]) -> io::Result<()> {
        self.records_without_data += 1;
        if self.records_without_data > MAX_RECORDS_WITHOUT_DATA {
            return Err(invalid("the peer sends TLS records without data"));
        }
        match (kind, content) {
            (DATA, []) => Ok(()),
            (ALERT, &[_, description]) => match AlertDescription::from(description) {
                AlertDescription::CloseNotify => {
                    self.is_closed = true;
                    Ok(())
                }
                // Java says this before it closes.
                AlertDescription::UserCanceled => Ok(()),
                other => Err(invalid(format!("the peer ends TLS with the alert {other:?}"))),
            },
            (HANDSHAKE, [_, ..]) if self.incoming.is_tls13() => self.read_messages(content),
            (HANDSHAKE, _) => {
                Err(invalid("the peer wants to renegotiate TLS, which is not served"))
            }
            _ => Err(invalid("a TLS record is out of place")),
        }
    }

    fn read_messages(&mut self, content: &[u8]) -> io::Result<()> {
        let mut bytes = std::mem::take(&mut self.message);
        bytes.extend_from_slice(content);
        let mut rest = &bytes[..];
        while let Some((&[kind, high, middle, low], after)) = rest.split_first_chunk() {
            let len = u32::from_be_bytes([0, high, middle, low]) as usize;
            if len > MAX_MESSAGE_BYTES {
                return Err(invalid("a TLS message is too long"));
            }
            let Some((body, after)) = after.split_at_checked(len) else { break };
            match (kind, body, &self.schedule) {
                // Sessions are never resumed.
                (NEW_SESSION_TICKET, _, KeySchedule::Client(_)) => {}
                (KEY_UPDATE, &[is_mutual @ (0 | 1)], _) if after.is_empty() => {
                    let secrets = on_side!(&mut self.schedule, side => side.update_rx_secret());
                    self.incoming = Cipher::new(secrets.map_err(invalid)?, true)?;
                    self.owes_key_update |= is_mutual == 1;
                }
                _ => return Err(invalid("a TLS message is out of place")),
            }
            rest = after;
        }
        self.message = rest.to_vec();
        Ok(())
    }
}
