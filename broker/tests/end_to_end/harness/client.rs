//! A blocking connection that speaks through the `kafka-protocol` crate.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};
use rustls::{ClientConfig, ClientConnection};

use super::PATIENCE;

pub struct Client {
    stream: TcpStream,
    tls: Option<Box<ClientConnection>>,
    next_correlation_id: i32,
}

trait Duplex: Read + Write {}

impl<T: Read + Write> Duplex for T {}

/// A request whose reply has not been read.
#[must_use]
pub struct Pending<R> {
    correlation_id: i32,
    version: i16,
    request: std::marker::PhantomData<R>,
}

pub fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

pub fn with_size_prefix(frame: &[u8]) -> Vec<u8> {
    [&(frame.len() as i32).to_be_bytes(), frame].concat()
}

impl Client {
    pub fn try_connect(address: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect_timeout(&address, PATIENCE)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self { stream, tls: None, next_correlation_id: 1 })
    }

    pub fn over_tls(address: SocketAddr, config: &Arc<ClientConfig>) -> io::Result<Self> {
        let mut client = Self::try_connect(address)?;
        let mut tls = ClientConnection::new(config.clone(), address.ip().into()).unwrap();
        tls.complete_io(&mut client.stream)?;
        Ok(Self { tls: Some(tls.into()), ..client })
    }

    pub fn tls(&self) -> &ClientConnection {
        self.tls.as_ref().expect("the connection is not encrypted")
    }

    fn with_bytes<T>(&mut self, work: impl FnOnce(&mut dyn Duplex) -> T) -> T {
        match &mut self.tls {
            Some(tls) => work(&mut rustls::Stream::new(&mut **tls, &mut self.stream)),
            None => work(&mut self.stream),
        }
    }

    fn try_write(&mut self, wire: &[u8]) -> io::Result<()> {
        self.with_bytes(|bytes| bytes.write_all(wire).and_then(|()| bytes.flush()))
    }

    #[track_caller]
    pub fn call<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        let pending = self.send(version, request);
        self.receive(pending)
    }

    pub fn try_call<R: Request>(&mut self, version: i16, request: &R) -> io::Result<R::Response> {
        let pending = self.try_send(version, request)?;
        self.try_receive(pending)
    }

    #[track_caller]
    pub fn send<R: Request>(&mut self, version: i16, request: &R) -> Pending<R> {
        self.try_send(version, request).unwrap()
    }

    pub fn try_send<R: Request>(&mut self, version: i16, request: &R) -> io::Result<Pending<R>> {
        let mut wire = Vec::new();
        let pending = self.encode(version, request, &mut wire);
        self.try_write(&wire)?;
        Ok(pending)
    }

    /// Appends the request's frame to `wire`, for a later [`Client::write`].
    pub fn encode<R: Request>(
        &mut self,
        version: i16,
        request: &R,
        wire: &mut Vec<u8>,
    ) -> Pending<R> {
        let correlation_id = self.next_correlation_id;
        self.next_correlation_id += 1;
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(correlation_id)
            .with_client_id(Some(text("end-to-end")));
        let mut frame = Vec::new();
        header.encode(&mut frame, R::header_version(version)).unwrap();
        request.encode(&mut frame, version).unwrap();
        wire.extend_from_slice(&with_size_prefix(&frame));
        Pending { correlation_id, version, request: std::marker::PhantomData }
    }

    pub fn write(&mut self, wire: &[u8]) {
        self.try_write(wire).unwrap();
    }

    pub fn finish_writing(&mut self) {
        self.stream.shutdown(Shutdown::Write).unwrap();
    }

    #[track_caller]
    pub fn receive<R: Request>(&mut self, pending: Pending<R>) -> R::Response {
        let version = pending.version;
        match self.try_receive(pending) {
            Ok(reply) => reply,
            Err(error) => panic!("no reply to API {} v{version}: {error}", R::KEY),
        }
    }

    /// Fails only if the connection does. A reply that is out of turn or malformed panics.
    pub fn try_receive<R: Request>(&mut self, pending: Pending<R>) -> io::Result<R::Response> {
        let mut frame = self.read_frame()?;
        let header_version = R::Response::header_version(pending.version);
        let header = ResponseHeader::decode(&mut frame, header_version).unwrap();
        assert_eq!(header.correlation_id, pending.correlation_id, "a reply out of turn");
        let reply = R::Response::decode(&mut frame, pending.version).unwrap();
        assert!(frame.is_empty(), "bytes left after API {} v{}", R::KEY, pending.version);
        Ok(reply)
    }

    pub fn read_frame(&mut self) -> io::Result<Bytes> {
        let mut size = [0; 4];
        self.with_bytes(|bytes| bytes.read_exact(&mut size))?;
        let mut frame = vec![0; u32::from_be_bytes(size) as usize];
        self.with_bytes(|bytes| bytes.read_exact(&mut frame))?;
        Ok(frame.into())
    }

    /// Whether nothing at all arrives for this long.
    pub fn stays_silent_for(&mut self, duration: Duration) -> bool {
        self.stream.set_read_timeout(Some(duration)).unwrap();
        let peeked = self.stream.peek(&mut [0]);
        self.stream.set_read_timeout(Some(PATIENCE)).unwrap();
        peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    /// Whether the node's next move is to close the connection.
    pub fn is_closed(&mut self) -> bool {
        match self.with_bytes(|bytes| bytes.read(&mut [0])) {
            Ok(read) => read == 0,
            Err(error) => error.kind() == ErrorKind::ConnectionReset,
        }
    }
}
