//! The operations that run on the ring.
//!
//! Each holds its socket or file as well as its buffers. Otherwise a descriptor could be closed
//! and its number reused while the entry still waits to be submitted.

use std::{
    io,
    os::fd::AsRawFd,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use bytes::{Bytes, BytesMut};
use io_uring::{
    cqueue, opcode,
    types::{Fd, FsyncFlags},
};

use super::{
    Interest, OpenFile, OpenSocket,
    gather::Gather,
    ring::{OnDrop, Ring},
};

/// IORING_RECVSEND_POLL_FIRST: wait for data rather than begin with an attempt.
const POLL_FIRST: u16 = 1;
const MAX_SPARE_VECTORS: usize = 256;

/// Where the kernel finds the pieces of a vectored operation.
pub(super) struct Vectors {
    header: libc::msghdr,
    iovecs: Vec<libc::iovec>,
}

/// Longer buffers get a short transfer, which callers handle anyway.
fn ring_len(len: usize) -> u32 {
    len.min(1 << 30) as u32
}

impl Ring {
    fn vectors_for(&self, pieces: &[Bytes]) -> Box<Vectors> {
        let mut vectors = self.spare_vectors.borrow_mut().pop().unwrap_or_else(|| {
            // SAFETY: all zeroes is a `msghdr` with no address, data or control message.
            Box::new(Vectors { header: unsafe { std::mem::zeroed() }, iovecs: Vec::new() })
        });
        vectors.iovecs.clear();
        vectors.iovecs.extend(pieces.iter().map(|piece| libc::iovec {
            iov_base: piece.as_ptr().cast_mut().cast(),
            iov_len: piece.len(),
        }));
        vectors.header.msg_iov = vectors.iovecs.as_mut_ptr();
        vectors.header.msg_iovlen = pieces.len() as _;
        vectors
    }

    fn recycle(&self, vectors: Option<Box<Vectors>>) {
        let mut spare = self.spare_vectors.borrow_mut();
        if spare.len() < MAX_SPARE_VECTORS {
            spare.extend(vectors);
        }
    }

    pub async fn recv(
        &self,
        socket: &Arc<OpenSocket>,
        mut buffer: BytesMut,
    ) -> (io::Result<usize>, BytesMut) {
        let spare = buffer.spare_capacity_mut();
        let (start, len) = (spare.as_mut_ptr().cast(), ring_len(spare.len()));
        let entry = opcode::Recv::new(Fd(socket.fd.as_raw_fd()), start, len)
            .ioprio(if socket.drained.load(Relaxed) { POLL_FIRST } else { 0 });
        // SAFETY: the entry names the held socket and the held buffer's heap memory.
        let receiving =
            unsafe { self.start(entry.build(), (socket.clone(), buffer), OnDrop::Cancel) };
        let (completion, (_, mut buffer)) = receiving.await;
        socket.drained.store(!cqueue::sock_nonempty(completion.flags), Relaxed);
        let count = completion.count();
        if let Ok(count) = count {
            // SAFETY: the kernel filled that many bytes of the spare capacity.
            unsafe { buffer.set_len(buffer.len() + count) };
        }
        (count, buffer)
    }

    pub async fn send(
        &self,
        socket: &Arc<OpenSocket>,
        mut gather: Gather,
        more: bool,
    ) -> io::Result<Gather> {
        let fd = Fd(socket.fd.as_raw_fd());
        while !gather.is_done() {
            let flags = gather.send_flags(more);
            let (entry, vectors) = match gather.bite() {
                [piece] => {
                    let send = opcode::Send::new(fd, piece.as_ptr(), ring_len(piece.len()));
                    (send.flags(flags).build(), None)
                }
                pieces => {
                    let vectors = self.vectors_for(pieces);
                    let send = opcode::SendMsg::new(fd, &raw const vectors.header);
                    (send.flags(flags as u32).build(), Some(vectors))
                }
            };
            // SAFETY: the entry names the held socket, the boxed vectors and the pieces' bytes.
            let sending =
                unsafe { self.start(entry, (socket.clone(), gather, vectors), OnDrop::Cancel) };
            let (completion, (_, rest, vectors)) = sending.await;
            self.recycle(vectors);
            gather = rest;
            gather.advance(completion.count()?)?;
        }
        Ok(gather)
    }

    pub async fn until_ready(
        &self,
        socket: &Arc<OpenSocket>,
        interest: Interest,
    ) -> io::Result<()> {
        let events = match interest {
            Interest::Read => libc::POLLIN,
            Interest::Write => libc::POLLOUT,
        };
        let entry = opcode::PollAdd::new(Fd(socket.fd.as_raw_fd()), events as u32).build();
        // SAFETY: the entry names only the held socket.
        let (completion, _) = unsafe { self.start(entry, socket.clone(), OnDrop::Cancel) }.await;
        completion.count().map(drop)
    }

    /// Appends up to `len` bytes to `buffer`, which must have room for them.
    pub async fn read(
        &self,
        file: &Arc<OpenFile>,
        position: u64,
        mut buffer: Vec<u8>,
        len: usize,
    ) -> io::Result<Vec<u8>> {
        let start = buffer.spare_capacity_mut()[..len].as_mut_ptr().cast();
        let entry = opcode::Read::new(Fd(file.fd().as_raw_fd()), start, ring_len(len));
        let entry = entry.offset(position).build();
        // SAFETY: the entry names the held file and the held buffer's heap memory.
        let reading = unsafe { self.start(entry, (file.clone(), buffer), OnDrop::LetFinish) };
        let (completion, (_, mut buffer)) = reading.await;
        let count = completion.count()?;
        // SAFETY: the kernel filled that many bytes of the spare capacity.
        unsafe { buffer.set_len(buffer.len() + count) };
        Ok(buffer)
    }

    pub async fn write(
        &self,
        file: &Arc<OpenFile>,
        mut position: u64,
        mut gather: Gather,
        synced: bool,
    ) -> io::Result<()> {
        while !gather.is_done() {
            let vectors = self.vectors_for(gather.bite());
            let (iovecs, count) = (vectors.iovecs.as_ptr(), vectors.iovecs.len() as u32);
            let entry = opcode::Writev::new(Fd(file.fd().as_raw_fd()), iovecs, count)
                .offset(position)
                .rw_flags(if synced { libc::RWF_DSYNC } else { 0 });
            let held = (file.clone(), gather, vectors);
            // SAFETY: the entry names the held file, the boxed vectors and the pieces' bytes.
            let writing = unsafe { self.start(entry.build(), held, OnDrop::LetFinish) };
            let (completion, (_, rest, vectors)) = writing.await;
            self.recycle(Some(vectors));
            let written = completion.count()?;
            gather = rest;
            gather.advance(written)?;
            position += written as u64;
        }
        Ok(())
    }

    pub async fn sync(&self, file: &Arc<OpenFile>) -> io::Result<()> {
        let entry = opcode::Fsync::new(Fd(file.fd().as_raw_fd())).flags(FsyncFlags::DATASYNC);
        // SAFETY: the entry names only the held file.
        let syncing = unsafe { self.start(entry.build(), file.clone(), OnDrop::LetFinish) };
        syncing.await.0.count().map(drop)
    }
}
