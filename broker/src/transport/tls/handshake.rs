//! Runs rustls's handshake on a socket, and takes the keys that come of it.

use std::{io, sync::Arc};

use bytes::{Buf, BytesMut};
use rustls::{
    ClientConfig, ServerConfig,
    client::UnbufferedClientConnection,
    pki_types::{CertificateDer, ServerName},
    server::UnbufferedServerConnection,
    unbuffered::{ConnectionState, EncodeError, UnbufferedStatus},
};

use super::{
    cipher, invalid,
    records::{KeySchedule, Records},
    session::Session,
};
use crate::platform::{Io, Socket};

/// The most that a peer may send before it is known, with its whole chain of certificates.
const MAX_RECEIVED_BYTES: usize = 96 * 1024;
const READ_BYTES: usize = 2048;

/// Also returns the client's certificate, if it has shown one.
pub(super) async fn accept(
    io: &Io,
    socket: &Socket,
    config: Arc<ServerConfig>,
) -> io::Result<(Box<Session>, Option<CertificateDer<'static>>)> {
    let mut side = UnbufferedServerConnection::new(config).map_err(invalid)?;
    let unopened = run(io, socket, &mut side).await?;
    let certificate = side.peer_certificates().and_then(|chain| chain.first().cloned());
    let (secrets, schedule) = side.dangerous_into_kernel_connection().map_err(invalid)?;
    Ok((Session::new(Records::new(secrets, KeySchedule::Server(schedule), unopened)?), certificate))
}

pub(super) async fn connect(
    io: &Io,
    socket: &Socket,
    config: Arc<ClientConfig>,
    name: ServerName<'static>,
) -> io::Result<Box<Session>> {
    let mut side = UnbufferedClientConnection::new(config, name).map_err(invalid)?;
    let unopened = run(io, socket, &mut side).await?;
    let (secrets, schedule) = side.dangerous_into_kernel_connection().map_err(invalid)?;
    Ok(Session::new(Records::new(secrets, KeySchedule::Client(schedule), unopened)?))
}

enum Step {
    Again,
    NeedsRecord,
    Done,
}

trait Side {
    /// Also returns how much of `incoming` is used up.
    fn step(&mut self, incoming: &mut [u8], outgoing: &mut Vec<u8>) -> (usize, io::Result<Step>);
    fn has_output(&self) -> bool;
}

macro_rules! sides {
    ($($side:ty),*) => {$(
        impl Side for $side {
            fn step(&mut self, incoming: &mut [u8], outgoing: &mut Vec<u8>) -> (usize, io::Result<Step>) {
                let UnbufferedStatus { discard, state } = self.process_tls_records(incoming);
                (discard, state.map_err(invalid).and_then(|state| act_on(state, outgoing)))
            }

            fn has_output(&self) -> bool {
                self.wants_write()
            }
        }
    )*};
}
sides!(UnbufferedClientConnection, UnbufferedServerConnection);

fn act_on<Data>(state: ConnectionState<'_, '_, Data>, outgoing: &mut Vec<u8>) -> io::Result<Step> {
    match state {
        ConnectionState::EncodeTlsData(mut data) => {
            if let Err(EncodeError::InsufficientSize(needed)) = data.encode(&mut []) {
                let start = outgoing.len();
                outgoing.resize(start + needed.required_size, 0);
                data.encode(&mut outgoing[start..]).map_err(invalid)?;
            }
            Ok(Step::Again)
        }
        ConnectionState::TransmitTlsData(data) => {
            data.done();
            Ok(Step::Again)
        }
        ConnectionState::BlockedHandshake => Ok(Step::NeedsRecord),
        ConnectionState::WriteTraffic(_) => Ok(Step::Done),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

/// Returns what arrived behind the handshake. rustls is shown one record at a time, so that it
/// never sees any of that.
async fn run(io: &Io, socket: &Socket, side: &mut impl Side) -> io::Result<Vec<u8>> {
    let (mut incoming, mut outgoing) = (BytesMut::new(), Vec::new());
    let (mut shown, mut received) = (0, 0);
    loop {
        let (used, step) = side.step(&mut incoming[..shown], &mut outgoing);
        incoming.advance(used);
        shown -= used;
        match step {
            Ok(Step::Again) => continue,
            Ok(Step::NeedsRecord) => send(io, socket, &mut outgoing).await?,
            Ok(Step::Done) if shown > 0 => return Err(invalid("a TLS message is out of place")),
            Ok(Step::Done) => {
                send(io, socket, &mut outgoing).await?;
                return Ok(incoming.to_vec());
            }
            Err(error) => {
                // The alert tells the peer why.
                while side.has_output()
                    && side.step(&mut incoming[..shown], &mut outgoing).1.is_ok()
                {}
                send(io, socket, &mut outgoing).await.ok();
                return Err(error);
            }
        }
        shown += loop {
            match cipher::record_len(&incoming[shown..])? {
                Some(len) if shown + len <= incoming.len() => break len,
                _ if received > MAX_RECEIVED_BYTES => {
                    return Err(invalid("the TLS handshake is too long"));
                }
                _ => incoming.reserve(READ_BYTES),
            }
            let count;
            (count, incoming) = io.recv(socket, incoming).await;
            match count? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => received += count,
            }
        };
    }
}

async fn send(io: &Io, socket: &Socket, outgoing: &mut Vec<u8>) -> io::Result<()> {
    match outgoing.is_empty() {
        true => Ok(()),
        false => io.send(socket, &mut vec![std::mem::take(outgoing).into()], false).await,
    }
}
