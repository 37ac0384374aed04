//! Many connections that send ready-made requests, and need not wait for replies or read them.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use mio::{Events, Poll, Token};

use super::node::Node;
use crate::cluster::Connection;
use crate::interrupt;
use crate::load::Socket;

const TICK: Duration = Duration::from_millis(1);
const LONGEST_SILENCE: Duration = Duration::from_secs(120);

/// Requests that are sent in a circle.
pub trait Script {
    fn frames(&self) -> &[Bytes];
    fn take_reply(&mut self, reply: Bytes) -> Result<()>;
}

/// One request, whose replies nobody looks into.
impl Script for Bytes {
    fn frames(&self) -> &[Bytes] {
        std::slice::from_ref(self)
    }

    fn take_reply(&mut self, _: Bytes) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub enum Pace {
    /// So many requests a second fall due, on each connection in turn, whatever the node does.
    Rate(f64),
    /// Each connection keeps so many unanswered.
    InFlight(usize),
}

#[derive(Clone, Copy)]
pub enum Until {
    Elapsed(Duration),
    Requests(usize),
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub due: usize,
    pub begun: usize,
    pub answered: usize,
}

struct Client {
    socket: Socket,
    /// Requests that are due and not yet begun.
    owed: usize,
    /// The rest of the request that is being sent.
    unsent: Bytes,
}

pub struct Crowd {
    poll: Poll,
    events: Events,
    clients: Vec<Client>,
    counts: Counts,
    /// The next frame of the script, for whichever client is next.
    cursor: usize,
    /// Whether each client instead repeats the frame of its own number.
    pub is_sticky: bool,
    /// Whether clients leave their replies unread.
    pub is_deaf: bool,
}

impl Crowd {
    pub fn connect(node: &Node<'_>, connections: usize) -> Result<Self> {
        let poll = Poll::new()?;
        let client = |nth| {
            interrupt::check()?;
            let connection = Connection::open(node.address())?;
            let socket = Socket::register(connection, poll.registry(), Token(nth))?;
            Ok(Client { socket, owed: 0, unsent: Bytes::new() })
        };
        let clients = (0..connections).map(client).collect::<Result<_>>()?;
        let (events, counts) = (Events::with_capacity(1024), Counts::default());
        Ok(Self { poll, events, clients, counts, cursor: 0, is_sticky: false, is_deaf: false })
    }

    /// Offers requests, and then waits for the replies to all that were begun.
    pub fn run(&mut self, script: &mut impl Script, pace: Pace, until: Until) -> Result<usize> {
        self.offer(script, pace, until)?;
        self.finish(script)
    }

    /// Ends with requests half sent and unanswered. Those that are due but not begun are dropped.
    pub fn offer(&mut self, script: &mut impl Script, pace: Pace, until: Until) -> Result<Counts> {
        self.counts = Counts::default();
        let (started, mut progress) = (Instant::now(), Progress::new());
        let (span, most) = match until {
            Until::Elapsed(span) => (span, usize::MAX),
            Until::Requests(most) => (Duration::MAX, most),
        };
        let refills_until = if let Pace::InFlight(_) = pace { most } else { 0 };
        loop {
            let elapsed = started.elapsed().min(span);
            let due = match pace {
                Pace::Rate(rate) => (rate * elapsed.as_secs_f64()).ceil() as usize,
                Pace::InFlight(each) => each * self.clients.len(),
            };
            while self.counts.due < due.min(most) {
                let nth = self.counts.due % self.clients.len();
                self.counts.due += 1;
                self.clients[nth].owed += 1;
                self.send(nth, script)?;
            }
            if elapsed == span || self.counts.begun >= most {
                self.clients.iter_mut().for_each(|client| client.owed = 0);
                return Ok(self.counts);
            }
            self.turn(script, refills_until)?;
            progress.check(self.counts.begun)?;
        }
    }

    /// Has every request that was begun sent and answered. Returns how many there were.
    pub fn finish(&mut self, script: &mut impl Script) -> Result<usize> {
        self.is_deaf = false;
        (0..self.clients.len()).try_for_each(|nth| self.receive(nth, script).map(drop))?;
        let mut progress = Progress::new();
        while self.counts.answered < self.counts.begun {
            self.turn(script, 0)?;
            progress.check(self.counts.answered)?;
        }
        Ok(self.counts.answered)
    }

    /// Each reply makes another request due, until `refills_until` have been.
    fn turn(&mut self, script: &mut impl Script, refills_until: usize) -> Result<()> {
        match self.poll.poll(&mut self.events, Some(TICK)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            polled => polled?,
        }
        let noted = self.events.iter().map(|event| {
            self.clients[event.token().0].socket.note(event);
            event.token().0
        });
        for nth in noted.collect::<Vec<_>>() {
            let answered = if self.is_deaf { 0 } else { self.receive(nth, script)? };
            let refills = answered.min(refills_until.saturating_sub(self.counts.due));
            self.counts.due += refills;
            self.clients[nth].owed += refills;
            self.send(nth, script)?;
        }
        Ok(())
    }

    fn receive(&mut self, nth: usize, script: &mut impl Script) -> Result<usize> {
        let before = self.counts.answered;
        self.clients[nth].socket.receive(|reply| {
            self.counts.answered += 1;
            script.take_reply(reply)
        })?;
        Ok(self.counts.answered - before)
    }

    fn send(&mut self, nth: usize, script: &impl Script) -> Result<()> {
        let (client, frames) = (&mut self.clients[nth], script.frames());
        loop {
            if client.unsent.is_empty() {
                if client.owed == 0 {
                    return Ok(());
                }
                let frame = if self.is_sticky { nth } else { self.cursor };
                client.unsent = frames[frame % frames.len()].clone();
                client.owed -= 1;
                self.cursor += 1;
                self.counts.begun += 1;
            }
            let sent = client.socket.send(&client.unsent)?;
            bytes::Buf::advance(&mut client.unsent, sent);
            if !client.unsent.is_empty() {
                return Ok(());
            }
        }
    }
}

/// Ends a wait for a node that has stopped serving.
struct Progress {
    count: usize,
    since: Instant,
}

impl Progress {
    fn new() -> Self {
        Self { count: 0, since: Instant::now() }
    }

    fn check(&mut self, count: usize) -> Result<()> {
        if count != self.count {
            *self = Self { count, since: Instant::now() };
        }
        ensure!(self.since.elapsed() < LONGEST_SILENCE, "no progress for {LONGEST_SILENCE:?}");
        interrupt::check()
    }
}
