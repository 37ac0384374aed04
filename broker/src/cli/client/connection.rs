//! A connection to one broker: encrypted, logged in, and with its API versions known.

use std::{
    io::{self, ErrorKind, Read, Write},
    net::{TcpStream, ToSocketAddrs},
    ops::RangeInclusive,
    time::{Duration, Instant},
};

use corelane_protocol::{
    ApiKey, Encoder, Request, frame,
    messages::api_versions::{ApiVersion, ApiVersionsRequest},
};
use rustls::{ClientConnection, StreamOwned};

use super::{Failure, options::Access};
use crate::transport;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Lets a broker's own timeout answer first.
const REPLY_GRACE: Duration = Duration::from_secs(5);
const MAX_REPLY_BYTES: usize = 256 << 20;

trait Stream: Read + Write {}

impl<S: Read + Write> Stream for S {}

pub(super) struct Connection {
    address: String,
    stream: Box<dyn Stream>,
    versions: Vec<ApiVersion>,
    log_in_again_at: Option<Instant>,
}

impl Connection {
    pub(super) fn open(address: &str, access: &Access, timeout: Duration) -> Result<Self, Failure> {
        let stream = connect(address, access, timeout)
            .map_err(|why| Failure::Passing(format!("cannot connect to {address}: {why}")))?;
        let log_in_again_at = Some(Instant::now());
        let mut connection =
            Self { address: address.to_owned(), stream, versions: Vec::new(), log_in_again_at };
        connection.versions =
            connection.exchange(access, 0, &ApiVersionsRequest::default())?.api_keys;
        Ok(connection)
    }

    pub(super) fn ask<R: Request>(
        &mut self,
        access: &Access,
        request: &R,
    ) -> Result<R::Response, Failure> {
        if let Some(credentials) = &access.credentials
            && self.log_in_again_at.is_some_and(|due| due <= Instant::now())
        {
            let lasts = credentials.log_in_blocking(&mut self.stream).map_err(|why| {
                Failure::lasting(format!("cannot log in to {}: {why}", self.address))
            })?;
            self.log_in_again_at = lasts.map(|lasts| Instant::now() + lasts);
        }
        let served = self.versions.iter().find(|api| api.api_key == R::KEY.0);
        let version = served.and_then(|api| {
            usable_versions::<R>().rfind(|it| (api.min_version..=api.max_version).contains(it))
        });
        let unserved = || Failure::lasting(format!("{} does not serve {:?}", self.address, R::KEY));
        let version = version.ok_or_else(unserved)?;
        self.exchange(access, version, request)
    }

    fn exchange<R: Request>(
        &mut self,
        access: &Access,
        version: i16,
        request: &R,
    ) -> Result<R::Response, Failure> {
        let mut out = Encoder::new();
        frame::encode_request(&mut out, 0, &access.client_id, version, request);
        let reply = self.round_trip(&out.take().0).map_err(|why| self.explain(&why))?;
        let decoded = frame::decode_response::<R>(reply.into(), version);
        let malformed =
            |why| Failure::lasting(format!("{} sent a malformed reply: {why}", self.address));
        Ok(decoded.map_err(malformed)?.1)
    }

    fn round_trip(&mut self, request: &[u8]) -> io::Result<Vec<u8>> {
        self.stream.write_all(request)?;
        self.stream.flush()?;
        let mut size = [0; 4];
        self.stream.read_exact(&mut size)?;
        let size = u32::from_be_bytes(size) as usize;
        if size > MAX_REPLY_BYTES {
            return Err(io::Error::new(
                ErrorKind::InvalidData,
                "its reply is not in Kafka's protocol",
            ));
        }
        let mut reply = vec![0; size];
        self.stream.read_exact(&mut reply)?;
        Ok(reply)
    }

    fn explain(&self, why: &io::Error) -> Failure {
        const HINT: &str = "if its listener needs TLS or SASL, check --command-config";
        let address = &self.address;
        match why.kind() {
            ErrorKind::InvalidData => {
                Failure::lasting(format!("cannot talk to {address}: {why}; {HINT}"))
            }
            ErrorKind::WouldBlock | ErrorKind::TimedOut => {
                Failure::Passing(format!("{address} did not answer in time"))
            }
            _ => Failure::Passing(format!("{address} closed the connection; {HINT}")),
        }
    }
}

/// The versions that have the fields which the commands fill in.
fn usable_versions<R: Request>() -> RangeInclusive<i16> {
    match R::KEY {
        ApiKey::PRODUCE => 3..=12,
        ApiKey::FETCH => 4..=12,
        ApiKey::METADATA => 4..=12,
        ApiKey::FIND_COORDINATOR => 4..=6,
        ApiKey::OFFSET_FETCH => 8..=9,
        ApiKey::DELETE_TOPICS => 1..=5,
        _ => R::VERSIONS,
    }
}

fn connect(address: &str, access: &Access, timeout: Duration) -> io::Result<Box<dyn Stream>> {
    let mut socket = Err(io::Error::other("the host has no address"));
    for candidate in address.to_socket_addrs()? {
        socket = socket.or_else(|_| TcpStream::connect_timeout(&candidate, CONNECT_TIMEOUT));
    }
    let socket = socket?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(timeout + REPLY_GRACE))?;
    socket.set_write_timeout(Some(timeout + REPLY_GRACE))?;
    let Some(tls) = &access.tls else { return Ok(Box::new(socket)) };
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
    let name = transport::server_name(host).map_err(io::Error::other)?;
    let session = ClientConnection::new(tls.clone(), name).map_err(io::Error::other)?;
    Ok(Box::new(StreamOwned::new(session, socket)))
}
