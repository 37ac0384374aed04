//! The bare loop: the least that a server can do with the benchmark's requests.
//!
//! It receives, checksums and writes batches, and sends them back with `sendfile`. It is a
//! yardstick and no broker: it never looks at a record, and forgets everything when it ends.

mod control;
mod fetch;
mod inbox;
mod outbox;
mod produce;
mod store;
#[cfg(test)]
mod tests;

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use corelane_protocol::{ApiKey, RequestHeader};
use mio::event::Event;
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};

use self::fetch::Fetch;
use self::inbox::Inbox;
use self::outbox::Outbox;
use self::produce::Appender;
use self::store::Store;
use crate::workload::{Driver, Kind, Workload};

pub const SUBCOMMAND: &str = "bare-loop";
const LISTENER: Token = Token(usize::MAX);

/// Whether the loop can take the load, once that is stripped of its `group`.
pub fn supports(workload: &Workload) -> bool {
    matches!(workload.kind, Kind::Produce | Kind::Fetch)
        && (workload.driver, workload.replicas, workload.backlog_mib) == (Driver::Own, 1, 0)
        && !(workload.tls || workload.idempotent)
}

/// Serves the first plain listener and the folder that a broker's properties name, until killed.
pub fn run(properties_file: &Path) -> Result<()> {
    let properties = std::fs::read_to_string(properties_file)
        .with_context(|| format!("cannot read {}", properties_file.display()))?;
    let (address, dir) = address_and_dir(&properties)?;
    let mut server = Server::bind(address, dir)?;
    loop {
        server.turn()?;
    }
}

fn address_and_dir(properties: &str) -> Result<(SocketAddr, PathBuf)> {
    let value = |key: &str| {
        let found = properties.lines().rev().find_map(|it| it.strip_prefix(key)?.strip_prefix('='));
        found.with_context(|| format!("the properties must set {key}"))
    };
    let plain = value("listeners")?.split(',').find_map(|it| it.strip_prefix("PLAINTEXT://"));
    let address = plain.and_then(|address| address.parse().ok());
    Ok((address.context("listeners must have PLAINTEXT://IP:PORT")?, value("log.dirs")?.into()))
}

struct Client {
    stream: TcpStream,
    inbox: Inbox,
    outbox: Outbox,
    /// Waits for as long as there is nothing to read.
    fetch: Option<Fetch>,
}

struct Server {
    poll: Poll,
    events: Events,
    listener: TcpListener,
    address: SocketAddr,
    store: Store,
    appender: Appender,
    /// Indexed by token.
    clients: Vec<Option<Client>>,
    /// The clients that may have something to be sent at the end of this turn.
    owed: Vec<usize>,
}

impl Server {
    fn bind(address: SocketAddr, dir: PathBuf) -> Result<Self> {
        let mut listener =
            TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        let poll = Poll::new()?;
        poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
        Ok(Self {
            poll,
            events: Events::with_capacity(1024),
            address: listener.local_addr()?,
            listener,
            store: Store::new(dir)?,
            appender: Appender::default(),
            clients: Vec::new(),
            owed: Vec::new(),
        })
    }

    /// Replies wait for the end of the turn, so that they share syncs and sends.
    fn turn(&mut self) -> Result<()> {
        match self.poll.poll(&mut self.events, None) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            result => result?,
        }
        let events = std::mem::replace(&mut self.events, Events::with_capacity(0));
        for event in &events {
            if event.token() == LISTENER {
                self.accept()?;
            } else if let Err(error) = self.receive(event) {
                self.hang_up(event.token().0, &error);
            }
        }
        self.events = events;
        self.store.sync()?;
        let mut owed = std::mem::take(&mut self.owed);
        owed.retain(|&token| {
            self.reply(token).inspect_err(|error| self.hang_up(token, error)).unwrap_or(false)
        });
        self.owed = owed;
        Ok(())
    }

    fn accept(&mut self) -> Result<()> {
        loop {
            let mut stream = match self.listener.accept() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                result => result?.0,
            };
            stream.set_nodelay(true)?;
            let token = self.clients.iter().position(Option::is_none).unwrap_or_else(|| {
                self.clients.push(None);
                self.clients.len() - 1
            });
            let interest = Interest::READABLE | Interest::WRITABLE;
            self.poll.registry().register(&mut stream, Token(token), interest)?;
            let (inbox, outbox) = (Inbox::new(), Outbox::default());
            self.clients[token] = Some(Client { stream, inbox, outbox, fetch: None });
        }
    }

    fn receive(&mut self, event: &Event) -> Result<()> {
        let token = event.token().0;
        if event.is_read_closed() || event.is_error() {
            self.clients[token] = None;
        }
        let Some(Client { stream, inbox, outbox, fetch }) = &mut self.clients[token] else {
            return Ok(());
        };
        if fetch.is_none() {
            self.owed.push(token);
        }
        if !event.is_readable() {
            return Ok(());
        }
        inbox.receive(stream, |frame| {
            ensure!(fetch.is_none(), "a request came before the reply to a Fetch");
            if frame.starts_with(&ApiKey::PRODUCE.0.to_be_bytes()) {
                return self.appender.produce(frame, &mut self.store, outbox.bytes());
            }
            let (header, body) = RequestHeader::decode(Bytes::copy_from_slice(frame))?;
            match header.api_key {
                ApiKey::FETCH => *fetch = Some(Fetch::decode(&header, body)?),
                _ => {
                    let reply = control::answer(&header, body, self.address, &mut self.store)?;
                    outbox.bytes().extend_from_slice(&reply);
                }
            }
            Ok(())
        })
    }

    /// Says whether a fetch still waits.
    fn reply(&mut self, token: usize) -> Result<bool> {
        let Some(client) = &mut self.clients[token] else { return Ok(false) };
        if let Some(fetch) = &client.fetch
            && fetch.answer(&self.store, &mut client.outbox)?
        {
            client.fetch = None;
        }
        client.outbox.send(&client.stream)?;
        Ok(client.fetch.is_some())
    }

    fn hang_up(&mut self, token: usize, error: &anyhow::Error) {
        eprintln!("closing a connection: {error:#}");
        self.clients[token] = None;
    }
}
