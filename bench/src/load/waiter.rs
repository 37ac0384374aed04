//! epoll with a timer beside it, since epoll's own timeout counts whole milliseconds.

use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

const TIMER: Token = Token(usize::MAX);
/// Keeps the progress line and the checks for stalls going while nothing happens.
const LONGEST_WAIT: Duration = Duration::from_millis(100);

pub struct Waiter {
    poll: Poll,
    timer: OwnedFd,
    armed_for_ns: u64,
}

impl Waiter {
    pub fn new() -> io::Result<Self> {
        let poll = Poll::new()?;
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        // Edge-triggered, so each expiry is reported without the timer ever being read.
        poll.registry().register(&mut SourceFd(&timer.as_raw_fd()), TIMER, Interest::READABLE)?;
        Ok(Self { poll, timer, armed_for_ns: 0 })
    }

    pub fn registry(&self) -> &Registry {
        self.poll.registry()
    }

    /// Sleeps until a socket is ready or `wake_at_ns` has come.
    pub fn wait(
        &mut self,
        events: &mut Events,
        now_ns: u64,
        wake_at_ns: Option<u64>,
    ) -> io::Result<()> {
        let mut timeout = LONGEST_WAIT;
        match wake_at_ns {
            Some(at_ns) if at_ns <= now_ns => timeout = Duration::ZERO,
            Some(at_ns) if at_ns != self.armed_for_ns => {
                let it_value = Duration::from_nanos(at_ns - now_ns).try_into();
                let once = Itimerspec {
                    it_interval: Timespec::default(),
                    it_value: it_value.map_err(io::Error::other)?,
                };
                timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once)?;
                self.armed_for_ns = at_ns;
            }
            _ => {}
        }
        match self.poll.poll(events, Some(timeout)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => Ok(()),
            result => result,
        }
    }
}
