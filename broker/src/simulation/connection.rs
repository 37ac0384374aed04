//! A client's connection, in the newest version of each API. `None` means that it is of no more use.

use std::time::Duration;

use bytes::{Buf, BytesMut};
use corelane_protocol::{Encoder, Request, frame};

use super::cluster::{CLIENT_PORT, host_name};
use crate::platform::{Io, Socket};

const PATIENCE: Duration = Duration::from_millis(1500);

pub(super) struct Connection {
    io: Io,
    socket: Socket,
    unread: BytesMut,
    sent: i32,
    received: i32,
}

impl Connection {
    pub(super) async fn open(io: &Io, node: i32) -> Option<Self> {
        let host = host_name(node);
        let socket = io.timeout_at(io.now() + PATIENCE, io.connect(&host, CLIENT_PORT)).await?;
        let (io, socket) = (io.clone(), socket.ok()?);
        Some(Self { io, socket, unread: BytesMut::new(), sent: 0, received: 0 })
    }

    pub(super) async fn send<R: Request>(&mut self, request: &R) -> Option<()> {
        let mut out = Encoder::new();
        self.sent += 1;
        frame::encode_request(&mut out, self.sent, "simulation", *R::VERSIONS.end(), request);
        let mut pieces = vec![out.take().0];
        let sending = self.io.send(&self.socket, &mut pieces, false);
        self.io.timeout_at(self.io.now() + PATIENCE, sending).await?.ok()
    }

    pub(super) async fn receive<R: Request>(&mut self) -> Option<R::Response> {
        let deadline = self.io.now() + PATIENCE;
        let size = loop {
            let size = self.unread.first_chunk().map(|size| u32::from_be_bytes(*size) as usize);
            if let Some(size) = size.filter(|size| self.unread.len() >= 4 + size) {
                break size;
            }
            self.unread.reserve(size.unwrap_or(4096));
            let receiving = self.io.recv(&self.socket, std::mem::take(&mut self.unread));
            let (count, unread) = self.io.timeout_at(deadline, receiving).await?;
            self.unread = unread;
            count.ok().filter(|count| *count > 0)?;
        };
        self.unread.advance(4);
        let frame = self.unread.split_to(size).freeze();
        let (correlation_id, response) =
            frame::decode_response::<R>(frame, *R::VERSIONS.end()).expect("a well-formed response");
        self.received += 1;
        assert_eq!(correlation_id, self.received, "responses come in the order of the requests");
        Some(response)
    }
}
