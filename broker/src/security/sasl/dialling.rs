//! Runs a [`Login`] on a connection, and again before its session ends.

use std::{
    cell::Cell,
    io::{self, Read, Write},
    sync::Arc,
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use ring::rand::{SecureRandom, SystemRandom};

use super::{
    Credentials,
    credentials::Proof,
    login::{CORRELATION_ID, Login, Progress},
};
use crate::{
    platform::{Instant, Io, sync::Notify},
    transport::{Stream, frame_size},
};

const MAX_ANSWER_BYTES: usize = 64 * 1024;
/// Renewals come ever faster while a token runs out without a successor.
const SHORTEST_RENEWAL: Duration = Duration::from_millis(50);

/// Leaves time for slow answers.
fn renew_after(lifetime: Duration) -> Duration {
    (lifetime / 3 * 2).max(SHORTEST_RENEWAL)
}

/// Each way to log in needs a connection with no request under way. It tells after how long to do
/// so again, unless the session has no end.
impl Credentials {
    pub(crate) async fn log_in(&self, io: &Io, stream: &Stream) -> io::Result<Option<Duration>> {
        let round_trip = async |frame| {
            stream.send(io, &mut vec![frame], false).await?;
            stream.read_frame(io, &mut BytesMut::new(), MAX_ANSWER_BYTES).await
        };
        self.log_in_through(io, round_trip).await
    }

    pub(crate) fn log_in_blocking(
        &self,
        stream: &mut (impl Read + Write),
    ) -> io::Result<Option<Duration>> {
        let secret = match &self.proof {
            Proof::Password(password) => password.clone(),
            Proof::Token(source) => source.fetch_blocking()?,
        };
        let mut random = [0; 16];
        SystemRandom::new().fill(&mut random).map_err(|_| io::Error::other("no randomness"))?;
        let (mut login, mut frame) = Login::begin(self, secret, random);
        loop {
            stream.write_all(&frame)?;
            stream.flush()?;
            let mut size = [0; 4];
            stream.read_exact(&mut size)?;
            let mut answer = vec![0; frame_size(size, MAX_ANSWER_BYTES)?];
            stream.read_exact(&mut answer)?;
            match login.receive(answer.into())? {
                Progress::Send(next) => frame = next,
                Progress::LoggedIn(lifetime) => return Ok(lifetime.map(renew_after)),
            }
        }
    }

    async fn log_in_through(
        &self,
        io: &Io,
        round_trip: impl AsyncFn(Bytes) -> io::Result<Bytes>,
    ) -> io::Result<Option<Duration>> {
        let secret = match &self.proof {
            Proof::Password(password) => password.clone(),
            Proof::Token(source) => source.current(io).await?,
        };
        let (mut login, mut frame) = Login::begin(self, secret, io.random_uuid().0);
        loop {
            let (answer, is_slow) = (round_trip(frame).await?, login.is_slow());
            let step = move || (login.receive(answer), login);
            let progress;
            (progress, login) = if is_slow { io.run_blocking(step).await? } else { step() };
            if let (Err(_), Proof::Token(source)) = (&progress, &self.proof) {
                source.doubt();
            }
            match progress? {
                Progress::Send(next) => frame = next,
                Progress::LoggedIn(lifetime) => return Ok(lifetime.map(renew_after)),
            }
        }
    }
}

/// A session that ends, as the side that dialled knows it.
#[derive(Clone)]
pub(crate) struct Lease {
    pub(super) credentials: Arc<Credentials>,
    pub(super) renew_at: Instant,
}

impl Lease {
    pub(crate) fn is_due(&self, now: Instant) -> bool {
        now >= self.renew_at
    }
}

/// Renews the session of a link between nodes, whose own frames keep flowing meanwhile.
#[derive(Default)]
pub(crate) struct Renewal {
    is_waiting: Cell<bool>,
    answer: Cell<Option<Bytes>>,
    answered: Notify,
}

impl Renewal {
    /// Takes a frame, without its size, if it is the answer that a renewal waits for.
    pub(crate) fn takes(&self, frame: &Bytes) -> bool {
        let is_ours = frame.starts_with(&CORRELATION_ID.to_be_bytes()) && self.is_waiting.take();
        if is_ours {
            self.answer.set(Some(frame.clone()));
            self.answered.notify_all();
        }
        is_ours
    }

    /// Ends only by failing. `send` queues a frame between two of the link's own.
    pub(crate) async fn run(
        &self,
        io: &Io,
        stream: &Stream,
        send: impl Fn(Bytes),
    ) -> io::Result<()> {
        let round_trip = async |frame| {
            self.is_waiting.set(true);
            send(frame);
            loop {
                match self.answer.take() {
                    Some(answer) => return Ok(answer),
                    None => self.answered.notified().await,
                }
            }
        };
        if let Some(Lease { credentials, renew_at }) = &stream.lease {
            io.sleep_until(*renew_at).await;
            while let Some(pause) = Box::pin(credentials.log_in_through(io, &round_trip)).await? {
                io.sleep(pause).await;
            }
        }
        std::future::pending().await
    }
}
