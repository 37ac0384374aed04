//! Moves an encrypted connection's bytes between its record layer and its socket.

use std::{cell::RefCell, io, time::Duration};

use bytes::{Bytes, BytesMut};
use corelane_storage::Disk;

use super::{
    cipher::MAX_CONTENT_BYTES,
    records::{Opened, Records},
};
use crate::platform::{File, Io, Socket};

/// The most that is encrypted in one go. It is still in the core's cache when the kernel copies it.
const STEP_BYTES: usize = 16 * MAX_CONTENT_BYTES;
/// Fewer sealed bytes than this wait for what follows them.
const SEND_FROM_BYTES: usize = STEP_BYTES / 2;
const LONGEST_GOODBYE: Duration = Duration::from_secs(1);

/// While it is idle it holds no buffer.
pub(in crate::transport) struct Session(RefCell<Records>);

impl Session {
    pub(super) fn new(records: Records) -> Box<Self> {
        Box::new(Self(RefCell::new(records)))
    }

    pub(super) fn with<R>(&self, f: impl FnOnce(&mut Records) -> R) -> R {
        f(&mut self.0.borrow_mut())
    }

    /// Records are received straight into `buffer`, and decrypted there.
    pub(in crate::transport) async fn recv(
        &self,
        io: &Io,
        socket: &Socket,
        mut buffer: BytesMut,
    ) -> (io::Result<usize>, BytesMut) {
        let start = buffer.len();
        buffer.extend_from_slice(&self.with(|records| std::mem::take(&mut records.unopened)));
        let ended = loop {
            match self.with(|records| records.open(&mut buffer, start)) {
                Ok(Opened::Data(len)) => return (Ok(len), buffer),
                Ok(Opened::Lacking(len)) => buffer.reserve(len),
                Ok(Opened::Closed) => break Ok(0),
                Err(error) => break Err(error),
            }
            let received;
            (received, buffer) = io.recv(socket, buffer).await;
            // Frames carry their size, so an end without a goodbye cannot cut one short unnoticed.
            if !matches!(received, Ok(1..)) {
                break received;
            }
        };
        buffer.truncate(start);
        (ended, buffer)
    }

    pub(in crate::transport) async fn send(
        &self,
        io: &Io,
        socket: &Socket,
        pieces: &mut Vec<Bytes>,
        more: bool,
    ) -> io::Result<()> {
        let mut following: usize = pieces.iter().map(Bytes::len).sum();
        following += if more { MAX_CONTENT_BYTES } else { 0 };
        for piece in pieces.drain(..) {
            for step in piece.chunks(STEP_BYTES) {
                following -= step.len();
                self.with(|records| records.fit_sealer().map(|it| it.write(step, following)))?;
                self.send_sealed(io, socket, SEND_FROM_BYTES).await?;
            }
        }
        if more {
            return Ok(());
        }
        self.with(|records| records.sealer.end_record());
        self.send_sealed(io, socket, 1).await
    }

    /// Each step is encrypted in the buffer that it was read into.
    pub(in crate::transport) async fn send_file(
        &self,
        io: &Io,
        socket: &Socket,
        file: &File,
        mut position: u64,
        mut len: usize,
    ) -> io::Result<()> {
        while len > 0 {
            let wanted = len.min(STEP_BYTES + 1);
            let bytes = io.read_at(file, position, wanted).await?;
            if bytes.len() < wanted {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let taken = self.with(|records| {
                let sealer = records.fit_sealer()?;
                let rest = sealer.write_in_place(bytes.into());
                if wanted < len {
                    return Ok(wanted - rest.len());
                }
                sealer.write(&rest, MAX_CONTENT_BYTES);
                io::Result::Ok(wanted)
            })?;
            (position, len) = (position + taken as u64, len - taken);
            self.send_sealed(io, socket, SEND_FROM_BYTES).await?;
        }
        Ok(())
    }

    pub(in crate::transport) fn has_unsent(&self) -> bool {
        self.with(|records| !records.sealer.is_empty())
    }

    /// OpenSSL reports an end without this as an error.
    pub(in crate::transport) async fn say_goodbye(&self, io: &Io, socket: &Socket) {
        self.with(Records::write_close);
        io.timeout_at(io.now() + LONGEST_GOODBYE, self.send_sealed(io, socket, 1)).await;
    }

    async fn send_sealed(&self, io: &Io, socket: &Socket, from_bytes: usize) -> io::Result<()> {
        if self.with(|records| records.sealer.sealed_bytes()) < from_bytes {
            return Ok(());
        }
        io.send(socket, &mut self.with(|records| records.sealer.take_sealed()), false).await
    }
}
