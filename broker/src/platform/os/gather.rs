//! Progress through a list of buffers that the kernel may take in several bites.

use std::io;

use bytes::{Buf, Bytes};

const IOV_MAX: usize = libc::UIO_MAXIOV as usize;

pub(super) struct Gather {
    pieces: Vec<Bytes>,
    /// The first piece with bytes left.
    next: usize,
}

impl Gather {
    pub fn new(mut pieces: Vec<Bytes>) -> Self {
        pieces.retain(|piece| !piece.is_empty());
        Self { pieces, next: 0 }
    }

    pub fn is_done(&self) -> bool {
        self.next == self.pieces.len()
    }

    /// As many of the remaining pieces as one system call takes.
    pub fn bite(&self) -> &[Bytes] {
        &self.pieces[self.next..self.pieces.len().min(self.next + IOV_MAX)]
    }

    /// MSG_MORE is also set between bites, so that they do not each end in a small packet.
    pub fn send_flags(&self, more: bool) -> libc::c_int {
        let more = more || self.pieces.len() - self.next > IOV_MAX;
        libc::MSG_NOSIGNAL | if more { libc::MSG_MORE } else { 0 }
    }

    pub fn advance(&mut self, mut written: usize) -> io::Result<()> {
        if written == 0 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        while written > 0 {
            let piece = &mut self.pieces[self.next];
            if written < piece.len() {
                piece.advance(written);
                break;
            }
            written -= piece.len();
            self.next += 1;
        }
        Ok(())
    }

    /// Hands the list back empty, so that its allocation serves again.
    pub fn into_empty(mut self) -> Vec<Bytes> {
        self.pieces.clear();
        self.pieces
    }
}
